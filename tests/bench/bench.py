"""Times mutuald beside the cost of reading its data, and beside the other ways to do its job."""

import argparse
import importlib
import os
import re
import shlex
import signal
import subprocess
import sys
import time
import traceback
from pathlib import Path

import installs
from dataset import SETS, Graph
from figures import Results
from measure import CORES, TOOLS, say
from programs import BUILD, MUTUALD, stop_all
from servers import MYSQLD, REDIS_SERVER, is_mariadb
from trial import CASES, SMALL, Case, Datasets, Trial

DEFAULT_GROUPS = ["main", "wide"]


def parse_arguments() -> argparse.Namespace:
    listing = "".join(f"  {case.name:15}{case.group:9}{case.body.__doc__}\n"
                      for case in sorted(CASES.values(), key=lambda case: case.group))
    parser = argparse.ArgumentParser(
        prog="make bench BENCH='...'", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter,
        epilog=f"cases and their groups:\n{listing}\nLoaded data is kept in BENCH_DIR; remove it to start afresh.")
    parser.add_argument("cases", nargs="*", default=DEFAULT_GROUPS, help="cases or groups (main wide)")
    parser.add_argument("--users", type=lambda text: [int(size) for size in text.split(",")], metavar="N,N",
                        help="sizes, in place of each case's own")
    parser.add_argument("--repeats", type=int, default=5, metavar="N", help="runs of each program (5)")
    parser.add_argument("--budget", type=float, default=10, metavar="SECONDS",
                        help="stop repeating a program whose runs have taken this long (10)")
    parser.add_argument("--no-rivals", action="store_true", help="time only mutuald and the floor")
    parser.add_argument("--server", choices=["mariadb", "mysql84"], default="mariadb")
    parser.add_argument("--out", type=Path, metavar="STEM", help="write STEM.md, .json and .svg (bench-SERVER)")
    parser.add_argument("--load", action="store_true", help="only load the ordinary graph")
    parser.add_argument("--hold", action="store_true", help="keep its servers running, for profiling")
    arguments = parser.parse_args()
    known = {*CASES, *(case.group for case in CASES.values())}
    for name in set(arguments.cases) - known:
        parser.error(f"no case or group is called {name}; there are {', '.join(sorted(known))}")
    if arguments.repeats < 1 or min(arguments.users or SMALL) < 500:
        parser.error("give at least 1 repeat and 500 users")
    return arguments


def describe_setting(program: str) -> dict[str, str]:
    def version(*command: str) -> str:
        printed = subprocess.check_output([*command, "--version"], text=True)
        return str(re.findall(r"\d+\.\d+\.\d+", printed)[0])

    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / (1 << 30)
    return {"command": f"make bench BENCH={shlex.quote(shlex.join(sys.argv[1:]))}",
            "machine": f"{CORES} cores of {model[1] if model else os.uname().machine}, {memory:.0f} GB",
            "servers": f"{'MariaDB' if is_mariadb(program) else 'MySQL'} {version(program, '--no-defaults')},"
                       f" Redis {version(REDIS_SERVER)}"}


def hold(datasets: Datasets, users: int) -> None:
    data = datasets.get(Graph(users))
    data.reset()
    spoil = data.folder / "spoil"
    spoil.write_text(f"#!/bin/sh\nkill -USR1 {os.getpid()} && read -r _ <{spoil}.done\n")
    spoil.chmod(0o700)
    done = spoil.with_suffix(".done")
    os.mkfifo(done)

    def on_request(*_: object) -> None:
        data.distrust()
        config = data.config.read_text()
        data.reset()
        data.config.write_text(config)
        data.spoil()
        done.write_text("\n")

    signal.signal(signal.SIGUSR1, on_request)
    (data.folder / "floor.txt").write_text("\n".join(data.range_queries("follow") + data.range_queries("friend")))
    print(f"mutuald:     {MUTUALD} -c {data.config} check",
          f"make drift:  {spoil}",
          f"the floor:   {TOOLS}/floor --mysql {data.mysql.socket} --redis {data.cache.socket} --database"
          f" {data.database} --queries {data.folder}/floor.txt --owners {data.home}/owners.txt"
          f" --command '{SETS}'",
          f"SQL:         mariadb -u root -S {data.mysql.socket} {data.database}",
          f"stop:        Ctrl-C, or kill {os.getpid()}", sep="\n", flush=True)
    while True:
        signal.pause()


def perform(case: Case, trial: Trial) -> None:
    say(f"{case.name}" + (f", {trial.users:,} users" if trial.users else ""))
    start = time.monotonic()
    try:
        case.body(trial)
    except installs.Unavailable as reason:
        trial.remark(str(reason), "skipped")
    except Exception as error:
        traceback.print_exc()
        trial.remark(" ".join(f"{type(error).__name__}: {error}".split())[:160], "failed")
        trial.datasets.close()
    stop_all()
    trial.datasets.close(but=Graph(trial.users))
    say(f"  ({time.monotonic() - start:.0f} s in all)")


def run_cases(arguments: argparse.Namespace, datasets: Datasets, results: Results) -> None:
    chosen = [case for case in CASES.values() if {case.name, case.group} & set(arguments.cases)]
    jobs = [(users, case) for case in chosen for users in (any(case.sizes) and arguments.users or case.sizes)]
    stem = arguments.out or BUILD / f"bench-{arguments.server}"
    # The Java job rewrites half of the friend table, so its case comes last.
    for users, case in sorted(jobs, key=lambda job: (job[0], job[1].name == "repair")):
        datasets.close(but=Graph(users))
        perform(case, Trial(case.name, users, arguments.repeats, arguments.budget, not arguments.no_rivals,
                            datasets, results))
        results.write(stem)
    print(results.markdown())
    say(f"Written to {stem}.*")


def main() -> int:
    for module in sorted(Path(__file__).parent.glob("case_*.py")):
        importlib.import_module(module.stem)
    arguments = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    program = str(installs.mysql84()) if arguments.server == "mysql84" else MYSQLD
    folder = Path(os.environ.get("BENCH_DIR") or installs.CACHE / "mutuald-bench").resolve()
    datasets = Datasets(folder / arguments.server, program)
    results = Results(describe_setting(program))
    try:
        if arguments.hold:
            hold(datasets, (arguments.users or SMALL)[0])
        elif arguments.load:
            for users in arguments.users or SMALL:
                datasets.get(Graph(users)).reset()
                datasets.close()
        else:
            run_cases(arguments, datasets, results)
    finally:
        datasets.close()
    return any(figure.verdict == "failed" for figure in results.figures)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except installs.Unavailable as reason:
        sys.exit(str(reason))
    except KeyboardInterrupt:
        sys.exit(130)
