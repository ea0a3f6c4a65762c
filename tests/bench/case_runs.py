"""Whole runs on the ordinary graph."""

import rivals
from measure import Sample
from trial import BOTH_SIZES, Contestant, Trial, case

FILLED = "scratch.friend"


@case("check", BOTH_SIZES)
def check(trial: Trial) -> None:
    """A check of the table and the cache, with no drift."""
    data = trial.data()
    times = trial.race({"floor": lambda: rivals.floor(data), "mutuald": data.time_check},
                       {"dump + DuckDB": lambda: rivals.duckdb(data), "anti-joins": lambda: rivals.anti_joins(data)})
    trial.compare(times, "floor", at_most=1.15)
    trial.outrun(times, "dump + DuckDB", 2)
    trial.outrun(times, "anti-joins", 2)
    trial.record_memory(times["mutuald"], data)
    trial.record_growth(times["mutuald"])


@case("recount", BOTH_SIZES)
def recount(trial: Trial) -> None:
    """A check of two counters, with no drift."""
    data = trial.data()
    data.configure({"table friend": None, "cache friends": None, **{
        f"counter {column}": {"holds": holds, "table": "user", "owner": "id", "column": column}
        for column, holds in (("follow_count", "following"), ("fan_count", "followers"))}})
    times = trial.race({"mutuald": data.time_check}, {"recount queries": lambda: rivals.recounts(data)})
    trial.outrun(times, "recount queries", 1.5)


@case("fill", BOTH_SIZES)
def fill(trial: Trial) -> None:
    """Filling an empty friend table."""
    data = trial.data()
    data.configure({"cache friends": None, "table friend": {"table": FILLED}})

    def filling(contestant: Contestant) -> Sample:
        data.sql(f"CREATE TABLE {FILLED} LIKE friend")
        sample = contestant()
        data.verify(FILLED)
        data.sql(f"DROP TABLE {FILLED}")
        return sample

    times = trial.race({"mutuald": lambda: filling(lambda: data.time("repair", outcome="repaired")[0])},
                       {"INSERT ... SELECT": lambda: filling(lambda: rivals.insert_select(data, FILLED))})
    trial.outrun(times, "INSERT ... SELECT", 1 if data.mysql.mariadb else 1 / 3)
    trial.record_memory(times["mutuald"], data)
    trial.record_growth(times["mutuald"])


@case("repair", BOTH_SIZES)
def repair(trial: Trial) -> None:
    """A repair with 1% of the rows and members wrong."""
    data = trial.data()
    data.configure({"mysql": {"socket": None, "host": "127.0.0.1", "port": data.mysql.port}})  # As the job must.
    times = trial.race({"mutuald": data.time_repair}, {"Java job": lambda: rivals.java_job(data)})
    trial.outrun(times, "Java job", 20 if data.mysql.mariadb else 12)
    trial.record_memory(times["mutuald"], data)
    trial.record_growth(times["mutuald"])
