"""The watch, beside an application that loses some of its derived writes."""

import time

from dataset import Dataset
from lossy_traffic import CHANGES_A_SECOND, COUNTERS, LossyTraffic
from measure import MB, process_cpu, process_memory
from trial import BOTH_SIZES, Trial, case
from watches import await_watch, history, watch_status

GOAL_SECONDS = 7
IDLE_SECONDS = 10


def record_healing(trial: Trial, what: str, times: list[float]) -> None:
    trial.record(f"{what}: healed within {GOAL_SECONDS} s, of {len(times):,} lost writes",
                 100 * sum(seconds <= GOAL_SECONDS for seconds in times) / len(times), "%", at_least=99)
    trial.record(f"{what}: healed within 15 s", 100 * sum(seconds <= 15 for seconds in times) / len(times), "%")


def measure_watch(trial: Trial, data: Dataset) -> None:
    traffic = LossyTraffic(data)
    data.configure({f"counter {column}": {"holds": holds, "table": "user", "owner": "id", "column": column}
                    for column, holds in COUNTERS.items()})
    data.repair(outcome="clean")  # The limits are shares of what the last full run read.
    data.configure({"watch": {"enabled": "yes"}, "repair": {"settle": None}, "daemon": {"schedule": "off"}})
    daemon = data.serve()
    await_watch(daemon, state="following")
    before = process_cpu(daemon.pid)
    time.sleep(IDLE_SECONDS)
    rested = process_cpu(daemon.pid)
    data.distrust()
    right = data.sql("CHECKSUM TABLE user")
    with data.altering():
        rate = traffic.run()
        busy, status = process_cpu(daemon.pid) - rested, watch_status(daemon)
        memory = process_memory(daemon.pid, "VmHWM")
        daemon.stop().expect(0)
        written = sum(report["targets"][name]["fixed"] for report in history(data) for name in ("friend", "friends"))
        data.configure({"watch": None, "repair": {"settle": "0s"}})
        data.run("repair", "--force").expect(0)
        assert data.sql("CHECKSUM TABLE user") == right, "the counters are wrong"
    data.verify()

    pairs = traffic.heal_times("table") + traffic.heal_times("cache")
    trial.record("follow changes a second", rate, "", at_least=CHANGES_A_SECOND * 0.98)
    trial.record("behind the log at the end", status["lag_seconds"] * 1000, "ms", at_most=1000)
    trial.record("gaps in the watch", status["gaps"], "", at_most=0)
    record_healing(trial, "table and sets", pairs)
    record_healing(trial, "counters", [seconds for column in COUNTERS for seconds in traffic.heal_times(column)])
    trial.record("table and sets: written beyond the lost writes", max(0, written - 2 * len(pairs)), "", at_most=0)
    trial.record("peak memory", memory / MB, "MB")
    trial.record("CPU under load, of one core", 100 * busy * rate / traffic.changes, "%")
    trial.record("CPU when nothing changes, of one core", 100 * (rested - before) / IDLE_SECONDS, "%", at_most=0.2)


@case("watch", BOTH_SIZES)
def watch(trial: Trial) -> None:
    """The watch beside 5,000 heavy-tailed follow changes a second; 1% of the derived writes are lost."""
    data = trial.data()
    data.mysql.binlog = True
    try:
        data.restart_mysql()
        data.warm()
        measure_watch(trial, data)
    finally:
        data.mysql.binlog = False
        data.restart_mysql()
        for log in data.mysql.data.glob("binlog.*"):
            log.unlink()
        data.warm()
