"""What systemd and Prometheus see of the daemon, and what it keeps hold of."""

import json
import os
import re
import signal
import socket
import stat
import tempfile
import time
from pathlib import Path

import pytest

import programs
from daemons import answer, ask, drift, run, samples, serve
from support import PROMTOOL, PATIENCE, ROOT, wait_until

UNIT = programs.BUILD / "systemd/mutuald.service"


def test_systemd_hears_of_readiness_with_no_database_and_then_of_life_and_the_end(app):
    app.configure({"mysql": {"socket": app.folder / "absent.sock"}})
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(app.folder / "notify"))
        systemd.settimeout(PATIENCE)
        daemon = serve(app, "0 2 29 2 *", env={"NOTIFY_SOCKET": systemd.getsockname(), "WATCHDOG_USEC": "600000"})
        heard = []
        while heard.count("WATCHDOG=1") < 3 or not any(word.startswith("STATUS=idle; next run") for word in heard):
            heard.append(systemd.recv(4096).decode())
        assert heard[0] == "READY=1"
        wait_until(lambda: daemon.status()["unreachable"])
        daemon.signal(signal.SIGTERM)
        while systemd.recv(4096) != b"STOPPING=1":
            pass
    assert sum("absent.sock" in line for line in daemon.wait().expect(0).err.splitlines()) == 1


def test_journal_lines_carry_their_priority(app):
    drift(app)
    with tempfile.TemporaryFile("a+") as journal:
        identity = os.fstat(journal.fileno())
        daemon = serve(app, stderr=journal, env={"JOURNAL_STREAM": f"{identity.st_dev}:{identity.st_ino}"})
        run(daemon, "--check", outcome="drift")
        run(daemon, outcome="repaired")
        daemon.stop().expect(0)
        journal.seek(0)
        assert [line[:3] for line in journal] == ["<6>", "<4>", "<6>"]


def test_the_unit_is_tightly_sandboxed():
    report = programs.run(["systemd-analyze", "security", "--offline=true", "--threshold=20", UNIT]).expect(0)
    assert float(re.search(r"Overall exposure level.*: ([\d.]+)", report.out)[1]) <= 2.0
    assert not re.search(r"Unknown|Invalid|Failed|ignoring", report.err)


def test_the_units_credentials_serve_as_password_files(app):
    app.mysql.sql(f"CREATE USER {app.database}@localhost IDENTIFIED BY 'sesame'")
    app.mysql.sql(f"GRANT ALL ON *.* TO {app.database}@localhost")
    name = re.search(r"^LoadCredential=(mysql.*?):", UNIT.read_text(), re.MULTILINE)[1]
    credentials = app.folder / "credentials"
    credentials.mkdir()
    (credentials / name).write_text("sesame\n")
    app.configure({"mysql": {"user": app.database, "password_file": name}})
    daemon = serve(app, env={"CREDENTIALS_DIRECTORY": str(credentials)})
    daemon.ctl("reload").expect(0)
    run(daemon, outcome="clean")
    assert "sesame" not in json.dumps(daemon.status()) + daemon.stop().err
    app.mysql.sql(f"DROP USER {app.database}@localhost")


@pytest.mark.threads
def test_metrics_tell_of_the_last_full_run_and_outlast_a_restart(app):
    app.fill()
    app.damage(missing=3, extra=2)
    path = app.folder / "mutuald.prom"
    app.configure({"daemon": {"metrics_file": path}})
    daemon = serve(app, "@yearly", umask=0o022)
    wait_until(path.exists)
    with path.open() as before:
        run(daemon, "--check", outcome="drift")
        assert samples(path.read_text())["mutuald_last_success_timestamp_seconds"] == 0
        began = int(time.time())
        run(daemon, outcome="repaired")
        assert "mutuald_drift" not in before.read(), "the file is replaced, never rewritten"
    assert stat.S_IMODE(path.stat().st_mode) == 0o644
    texts = [path.read_text(), daemon.ctl("metrics").expect(0).out]
    daemon.stop()
    texts.append(serve(app).ctl("metrics").expect(0).out)
    for text in texts:
        programs.run([PROMTOOL, "check", "metrics"], stdin=text.encode()).expect(0)
        found = samples(text)
        assert began - 1 <= found["mutuald_last_success_timestamp_seconds"] <= time.time()
        assert [found[f'mutuald_{name}{{target="friends"}}'] for name in ("drift", "fixed", "left")] == [5, 5, 0]
        assert found['mutuald_phase_duration_seconds{phase="load"}'] > 0
        assert found['mutuald_last_run_outcome{outcome="repaired"}'] == 1
    assert set(re.findall(r"mutuald_\w+", (ROOT / "conf/alerts.yml").read_text())) \
        <= set(re.findall(r"mutuald_\w+", texts[0]))
    manual = (ROOT / "docs/daemon.md").read_text()
    assert [name for name in re.findall(r"# TYPE mutuald_(\w+)", texts[0]) if f"`{name}" not in manual] == []


def test_an_unwritable_metrics_file_is_logged_once_and_harms_nothing(app):
    path = app.folder / "later/mutuald.prom"
    app.configure({"daemon": {"metrics_file": path}})
    daemon = serve(app)
    run(daemon, outcome="clean")
    run(daemon, outcome="clean")
    assert daemon.err.count("metrics_file") == 1
    path.parent.mkdir()
    wait_until(path.exists)


def test_the_alert_rules_fire_when_they_should():
    programs.run([PROMTOOL, "test", "rules", Path(__file__).with_name("alerts_test.yml")]).expect(0)


def held(daemon):
    """The least of many counts of descriptors and threads, since a survey comes and goes."""
    def count(what):
        time.sleep(0.01)
        return len(os.listdir(f"/proc/{daemon.pid}/{what}"))

    return [min(count(what) for _ in range(20)) for what in ("fd", "task")]


def resident_kib(daemon):
    return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{daemon.pid}/status").read_text())[1])


def test_descriptors_and_threads_stay_flat_over_many_runs(app):
    """`make soak` sets MUTUALD_SOAK, for 1,000 runs and a look at memory too."""
    runs = int(os.environ.get("MUTUALD_SOAK", 0))
    app.fill()
    pair = app.rows()[0]
    app.configure({"daemon": {"metrics_file": app.folder / "mutuald.prom"}})
    daemon = serve(app)

    def work(count):
        for turn in range(count):
            app.remove_rows([pair])
            app.remove_members([pair])
            how = [{"check": True}, {}, {"users": [str(pair[0])]}, {"users": ["no id"]}][turn % 4]
            assert answer(ask(daemon, command="run", wait=True, **how))["report"]["exit"] == [1, 0, 0, 2][turn % 4]
            answer(ask(daemon, command=["status", "metrics", "reload"][turn % 3]))
        return held(daemon), resident_kib(daemon)

    before, memory_before = work(runs // 5 or 4)
    _, memory_after = work(runs or 12)
    wait_until(lambda: all(now <= then for now, then in zip(held(daemon), before)), f"no more than {before}")
    if runs:
        print(f"\ndescriptors and threads {before} -> {held(daemon)}; KiB {memory_before} -> {memory_after}")
        assert memory_after < min(memory_before + 1024, 20 * 1024)
