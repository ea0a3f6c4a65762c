"""The commands other than check and repair."""

from daemons import Clock
from dataset import Dataset, Graph
from measure import Sample, Timing, time_program
from programs import MUTUALD, Result
from trial import FIXED, SMALL, Trial, case

NIGHTS = 365


def time_command(data: Dataset, *arguments: object, code: int = 0, mentions: object = "") -> tuple[Sample, Result]:
    sample, result = time_program([MUTUALD, "-c", data.config, *arguments])
    assert str(mentions) in result.expect(code).out, result
    return sample, result


@case("undo", SMALL, "wide")
def undo(trial: Trial) -> None:
    """Undoing a repair of 1% of the rows and members."""
    data = trial.data()
    data.spoil()
    spoiled = data.digests()
    repairs = []

    def repair() -> int:
        sample, report = data.time("repair", outcome="repaired")
        repairs.append(sample)
        data.verify()
        return int(report["run"])

    def repair_and_undo() -> Sample:
        number = repair()
        data.distrust()
        sample = time_command(data, "undo", number)[0]
        assert data.digests() == spoiled, "undo did not bring back the state before the repair"
        data.rest()
        return sample

    times = trial.race({"undo": repair_and_undo})
    repair()
    trial.compare({**times, "the repair": Timing(repairs)}, "the repair", ours="undo")


@case("list", SMALL, "wide")
def listing(trial: Trial) -> None:
    """`check --list` with 1% of the rows and members wrong."""
    data = trial.data()
    data.spoil()
    wanted = sorted(f"{target}\t{kind}\t{owner}\t{member}" for target in ("friend", "friends")
                    for kind in ("missing", "extra") for owner, member in data.fault_pairs(kind))

    def check_list() -> Sample:
        sample, result = time_command(data, "check", "--list", code=1)
        assert sorted(line for line in result.out.splitlines() if "\t" in line) == wanted, result
        return sample

    times = trial.race({"check": lambda: data.time("check", outcome="drift")[0], "check --list": check_list})
    trial.compare(times, "check", ours="check --list")
    data.repair()


@case("init", SMALL, "wide")
def init(trial: Trial) -> None:
    """`init`, whose configuration must then find the data right."""
    data = trial.data()

    def write_configuration() -> Sample:
        sample, result = time_program([MUTUALD, "init", "--database", data.database, "--socket", data.mysql.socket,
                                       "--user", "root", "--redis-socket", data.cache.socket])
        data.config.write_text(result.expect(0).out)
        return sample

    trial.record("init", trial.race({"mutuald": write_configuration})["mutuald"].seconds, "s")
    data.check()


@case("explain", SMALL, "wide")
def explain(trial: Trial) -> None:
    """`explain` for a pair and for a user, after a repair."""
    data = trial.data()
    data.time_repair()
    owner, member = data.fault_pairs("missing")[0]
    trial.record_times(trial.race({
        "explain A B": lambda: time_command(data, "explain", owner, member, mentions=member)[0],
        "explain A": lambda: time_command(data, "explain", owner, mentions=owner)[0]}))


@case("history", FIXED, "wide")
def history(trial: Trial) -> None:
    """`history` after a year of nightly repairs of 500 users."""
    data = trial.data(Graph(500))
    data.configure({"state": {"keep": f"{NIGHTS + 1}d"}})
    for days_ago in reversed(range(NIGHTS)):
        data.spoil(rest=False)
        data.run("repair", env=Clock(data.folder, f"-{days_ago}d").env).expect(0)
    data.verify()
    owner, member = data.fault_pairs("missing")[0]
    trial.record_times(trial.race({
        "history": lambda: time_command(data, "history", mentions=NIGHTS)[0],
        "history RUN": lambda: time_command(data, "history", 1, mentions=member)[0],
        "explain A B": lambda: time_command(data, "explain", owner, member, mentions=NIGHTS)[0]}))
