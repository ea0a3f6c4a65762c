"""Graphs that do not fit in memory_limit."""

from dataset import Dataset
from measure import MB, Sample
from trial import LARGE, Contestant, Trial, case

NO_LIMIT = "1024G"


def under(data: Dataset, limit: str, contestant: Contestant) -> Sample:
    data.configure({"repair": {"memory_limit": limit}})
    return contestant()


@case("memory", LARGE)
def memory(trial: Trial) -> None:
    """A check and a repair under the least memory_limit, 40M."""
    data = trial.data()
    times = trial.race({"unlimited check": lambda: under(data, NO_LIMIT, data.time_check),
                        "check": lambda: under(data, "40M", data.time_check),
                        "repair": lambda: under(data, "40M", data.time_repair)})
    for name in ("check", "repair"):
        trial.record(f"{name}: peak memory", times[name].memory / MB, "MB", at_most=40)
    trial.compare(times, "unlimited check", ours="check")


@case("huge", (2_500_000,), "long")
def huge(trial: Trial) -> None:
    """A check of 100M follows under 256M."""
    data = trial.data()
    times = trial.race({"unlimited check": lambda: under(data, NO_LIMIT, data.time_check),
                        "check": lambda: under(data, "256M", data.time_check)})
    trial.record("check: peak memory", times["check"].memory / MB, "MB", at_most=256)
    trial.compare(times, "unlimited check", at_most=3, ours="check")
