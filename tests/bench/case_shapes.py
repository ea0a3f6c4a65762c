"""Other graphs, ids, targets and indexes."""

import os
import statistics
from pathlib import Path

import rivals
from dataset import Dataset, Graph
from installs import Unavailable
from measure import CORES, Sample
from trial import FIXED, SMALL, Trial, case

SLASHDOT = "soc-Slashdot0902.txt.gz"
COUNTERS = {"follow_count": "following", "fan_count": "followers", "friend_count": "friends"}


def snap_graph(name: str) -> Graph:
    """A graph of the Stanford SNAP collection, from the folder MUTUALD_GRAPHS."""
    file = Path(os.environ.get("MUTUALD_GRAPHS", "")) / name
    if not os.environ.get("MUTUALD_GRAPHS") or not file.exists():
        raise Unavailable(f"set MUTUALD_GRAPHS to a folder that holds {name}")
    return Graph(file=file)


@case("slashdot", FIXED, "wide")
def slashdot(trial: Trial) -> None:
    """The Slashdot graph."""
    data = trial.data(snap_graph(SLASHDOT))
    times = trial.race_floor(lambda: rivals.floor(data), data.time_check, data.time_repair)
    trial.record_memory(times["repair"], data)


def hot_user(trial: Trial, graph: Graph) -> None:
    data = trial.data(graph)
    data.redis.config_set("slowlog-log-slower-than", 100)
    data.redis.config_set("slowlog-max-len", 100_000)
    longest: list[float] = []
    busy: list[float] = []

    def watched(command: str, outcome: str) -> Sample:
        data.redis.slowlog_reset()
        before = data.server_cpu()
        sample = data.time(command, outcome=outcome)[0]
        busy.append((data.server_cpu() - before + (sample.cpu or 0)) / sample.seconds / CORES)
        longest.append(max((entry["duration"] for entry in data.redis.slowlog_get(100_000)), default=0) / 1000)
        return sample

    def repair() -> Sample:
        data.spoil()
        sample = watched("repair", "repaired")
        data.verify()
        return sample

    times = trial.race({"floor": lambda: rivals.floor(data), "check": lambda: watched("check", "clean")})
    trial.compare(times, "floor", ours="check")
    trial.record("check: cores busy, servers included", 100 * statistics.median(busy), "%", at_least=80)
    trial.record_memory(trial.race({"repair": repair})["repair"], data)
    trial.record("longest Redis command", max(longest), "ms", at_most=10)


@case("hot-followers", SMALL, "wide")
def hot_followers(trial: Trial) -> None:
    """One user has 40 followers for each ordinary user: 2M."""
    hot_user(trial, Graph(trial.users, followers=40 * trial.users))


@case("hot-friends", SMALL, "wide")
def hot_friends(trial: Trial) -> None:
    """One user has 10 friends for each ordinary user: 500,000."""
    hot_user(trial, Graph(trial.users, friends=10 * trial.users))


@case("text", SMALL, "wide")
def text(trial: Trial) -> None:
    """Ids of 19 characters in VARCHAR columns."""
    numbers, words = trial.data(), trial.data(Graph(trial.users, text=True))
    times = trial.race({
        "integer check": numbers.time_check, "text check": words.time_check,
        "text floor": lambda: rivals.floor(words),
        "integer repair": numbers.time_repair, "text repair": words.time_repair})
    trial.compare(times, "integer check", at_most=2, ours="text check")
    trial.compare(times, "integer repair", at_most=2, ours="text repair")
    trial.compare(times, "text floor", ours="text check")


def race_columns(trial: Trial, data: Dataset, table: str, spoiling: str) -> None:
    def repair() -> Sample:
        right = data.sql(f"CHECKSUM TABLE {table}")
        with data.altering():
            data.sql(f"UPDATE {table} SET {spoiling} WHERE CRC32(id) MOD 100 = 0")
            data.rest()
            sample = data.time("repair", outcome="repaired")[0]
            assert data.sql(f"CHECKSUM TABLE {table}") == right, f"{table} is wrong"
        data.rest()
        return sample

    data.configure({"table friend": None, "cache friends": None})
    trial.race_floor(lambda: rivals.floor(data), data.time_check, repair)


@case("counters", SMALL, "wide")
def counters(trial: Trial) -> None:
    """Three counters for each user."""
    data = trial.data()
    data.configure({f"counter {column}": {"holds": holds, "table": "user", "owner": "id", "column": column}
                    for column, holds in COUNTERS.items()})
    race_columns(trial, data, "user",
                 "follow_count = follow_count + 1, fan_count = fan_count DIV 2, friend_count = friend_count + 2")


@case("flags", SMALL, "wide")
def flags(trial: Trial) -> None:
    """A "followed back" flag on each follow."""
    data = trial.data()
    data.configure({"flag mutual": {"column": "is_mutual"}})
    race_columns(trial, data, "follow", "is_mutual = 1 - is_mutual")


@case("sorted-sets", SMALL, "wide")
def sorted_sets(trial: Trial) -> None:
    """Sorted sets, scored by the time of the follow."""
    data = trial.data()
    data.distrust()
    data.pipe(f"ZUNIONSTORE recent:{owner} 1 friend:{owner} WEIGHTS 1700000000"
              for owner in (data.home / "owners.txt").read_text().split())
    data.configure({"table friend": None, "cache friends": {
        "key": "recent:{id}", "type": "zset", "score": "UNIX_TIMESTAMP(created_at)"}})

    def repair() -> Sample:
        data.pipe(f"ZREM recent:{owner} {member}" for owner, member in data.fault_pairs("missing"))
        data.pipe(f"ZADD recent:{owner} 1 {member}" for owner, member in data.fault_pairs("extra"))
        sample, report = data.time("repair", outcome="repaired")
        data.verify(command="ZRANGE recent: 0 -1")
        data.assert_fixed(report)
        return sample

    try:
        trial.race_floor(lambda: rivals.floor(data), data.time_check, repair)
    finally:
        data.cache.restart()


@case("no-indexes", SMALL, "wide")
def no_indexes(trial: Trial) -> None:
    """Tables with no index at all."""
    data = trial.data()
    data.sql("CREATE TABLE scratch.follow AS SELECT my_user_id, follow_user_id FROM follow IGNORE INDEX (pair)")
    data.sql("CREATE TABLE scratch.friend AS SELECT my_user_id, friend_user_id FROM friend IGNORE INDEX (pair)")
    data.configure({"mysql": {"database": "scratch"}})

    def repair() -> Sample:
        data.spoil(table=False)
        data.sql("DELETE f FROM scratch.friend f STRAIGHT_JOIN faults.missing"
                 " ON my_user_id = owner AND friend_user_id = member")
        data.sql("INSERT INTO scratch.friend SELECT owner, member FROM faults.extra")
        data.rest()
        sample, report = data.time("repair", outcome="repaired")
        data.verify("scratch.friend", indexed=False)
        data.assert_fixed(report)
        return sample

    trial.race_floor(lambda: rivals.floor(data), data.time_check, repair)
