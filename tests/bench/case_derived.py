"""Further relations, counters and pair keys in Redis, capped sets, feeds, copied columns and `invalidate`."""

import os
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Callable, Iterator

from application import Sections, counts
from dataset import SETS, Dataset
from measure import MB, Sample, Timing
from trial import BOTH_SIZES, Trial, case

PAIR = "my_user_id, follow_user_id"
TENTH = "kept.follow"
LOST = f"{TENTH} WHERE id MOD 200 = 0"  # Half a percent of it.
NEWEST = 100


@dataclass
class Shape:
    """A target that is right when this is made, and how to read it and to make 1% of it wrong.

    The floor reads `truth` and `rows`, and sends `command` for each line of the file `owners`.
    """

    data: Dataset
    sections: Sections
    truth: list[str]
    spoil: Callable[[], object]
    rows: tuple[str, ...] = ()
    owners: str = os.devnull
    command: str = SETS
    checked_rows: tuple[str, ...] = ()  # in place of `rows`, where a repair must get more right than they show

    def __post_init__(self) -> None:
        self.data.configure({"table friend": None, "cache friends": None, **self.sections})
        self._right = self._digest()
        assert self._right[0][0] + self._right[1][0] > 0, "the target is empty"

    def _digest(self) -> tuple[Any, ...]:
        found = self.data.read(list(self.checked_rows or self.rows), self.owners, self.command, "--digest")[1]
        return found["rows"], found["members"], self.owners != os.devnull and self.data.redis.dbsize()

    def floor(self) -> Sample:
        sample, read = self.data.read([*self.truth, *self.rows], self.owners, self.command)
        return Sample(read["seconds"], sample.cpu)

    def check(self) -> Sample:
        return self.data.time("check", outcome="clean")[0]

    def repair(self) -> Sample:
        self.spoil()
        self.data.rest()
        sample, report = self.data.time("repair", outcome="repaired")
        for target in report["targets"]:
            missing, extra, fixed, left = counts(report, target)
            assert (fixed, left) == (missing + extra, 0), report
        assert self._digest() == self._right, "the target is wrong after the repair"
        self.data.rest()
        return sample

    def race(self, trial: Trial) -> dict[str, Timing]:
        times = trial.race_floor(self.floor, self.check, self.repair)
        trial.record("repair: peak memory", times["repair"].memory / MB, "MB")
        return times


@contextmanager
def empty_redis(data: Dataset) -> Iterator[None]:
    """Puts the friend sets aside, so that no SCAN pays for them."""
    data.redis.swapdb(0, 1)
    try:
        yield
    finally:
        data.redis.flushdb()
        data.redis.swapdb(0, 1)


def dump(data: Dataset, name: str, query: str) -> str:
    """Write a query's one column to a file, and give its path."""
    path = data.home / name
    path.unlink(missing_ok=True)
    data.sql(f"{query} INTO OUTFILE '{path}'")
    return str(path)


def pipe_query(data: Dataset, words: str, source: str) -> None:
    """Send Redis a command for each row of `source`. `words` is SQL for its words."""
    path = dump(data, "commands.txt", f"SELECT CONCAT_WS(' ', {words}) FROM {source}")
    with open(path) as commands:
        data.pipe(line.rstrip() for line in commands)
    os.unlink(path)


def tenth(data: Dataset) -> Sections:
    """Make the first tenth of the follows the truth, each with a time of its own. The table is kept."""
    data.sql("CREATE DATABASE IF NOT EXISTS kept")
    if not data.sql("SHOW TABLES FROM kept"):
        data.sql(f"CREATE TABLE scratch.tenth (PRIMARY KEY (id)) SELECT id, {PAIR},"
                 f" FROM_UNIXTIME(1700000000 + id) AS created_at FROM follow ORDER BY id LIMIT {data.follows // 10}")
        data.sql(f"ALTER TABLE scratch.tenth ADD UNIQUE pair ({PAIR}), ADD KEY fans (follow_user_id)")
        data.sql(f"RENAME TABLE scratch.tenth TO {TENTH}")
        data.sql(f"ANALYZE TABLE {TENTH}")
    return {"follow": {"table": TENTH}}


def untrue(data: Dataset, one_in: int = 200) -> str:
    """Pairs of users that are not in that tenth."""
    last = data.sql.value(f"SELECT MAX(id) FROM {TENTH}")
    return f"(SELECT * FROM follow WHERE id > {last} ORDER BY id LIMIT {data.follows // 10 // one_in}) untrue"


@case("relation", BOTH_SIZES, "derived")
def relation(trial: Trial) -> None:
    """Two counters of a further relation, and the memory for four times the rows."""
    data = trial.data()
    quarter = f"id <= {data.facts['last_follow'] // 4}"
    data.sql("CREATE TABLE scratch.counts (PRIMARY KEY (id))"
             " SELECT id, fan_count AS incoming, follow_count AS outgoing FROM user")
    data.sql("CREATE TABLE scratch.quarter (PRIMARY KEY (id)) SELECT follow_user_id AS id,"
             f" CAST(SUM({quarter}) AS SIGNED) AS incoming FROM follow FORCE INDEX (fans) GROUP BY follow_user_id")
    counters: Sections = {
        f"counter {holds}": {"of": "likes", "holds": holds, "table": "scratch.counts", "owner": "id", "column": holds}
        for holds in ("incoming", "outgoing")}
    shape = Shape(
        data, {"follow": None, "relation likes": {"table": "follow", "from": "my_user_id", "to": "follow_user_id"},
               **counters},
        data.range_queries("follow"),
        lambda: data.sql("UPDATE scratch.counts SET incoming = incoming DIV 2, outgoing = outgoing + 1"
                         " WHERE CRC32(id) MOD 100 = 0"),
        rows=("SELECT id, incoming FROM scratch.counts", "SELECT id, outgoing FROM scratch.counts"))
    shape.race(trial)

    def check(where: str, table: str) -> Sample:
        data.configure({"relation likes": {"where": where}, "counter incoming": {"table": table}})
        return shape.check()

    data.configure({"counter outgoing": None})
    times = trial.race({"a quarter of the rows": lambda: check(quarter, "scratch.quarter"),
                        "all rows": lambda: check("TRUE", "scratch.counts")})
    for name, timing in times.items():
        trial.record(f"one counter, {name}: peak memory", timing.memory / MB, "MB")


def redis_counters(trial: Trial, key: str, field: str = "") -> None:
    data = trial.data()
    hashed, place = ("H", f"CONCAT('{key}', id), '{field}'") if field else ("", f"CONCAT('{key}', id)")
    with empty_redis(data):
        pipe_query(data, f"'{hashed}SET', {place}, fan_count" + ", 'name', id" * bool(field), "user")
        Shape(data, {"counter fans": {"holds": "followers", "key": key + "{id}", "field": field or None,
                                      "mode": "mirror"}},
              data.range_queries("follow"),
              lambda: pipe_query(data, f"'{hashed}INCRBY', {place}, IF(fan_count MOD 2, -1, 2)",
                                 "user WHERE CRC32(id) MOD 100 = 0"),
              owners="users.txt", command=f"{hashed}GET {key} {field}".strip()).race(trial)


@case("redis-strings", BOTH_SIZES, "derived")
def redis_strings(trial: Trial) -> None:
    """A counter for each user, in a Redis string."""
    redis_counters(trial, "fans:")


@case("redis-hashes", BOTH_SIZES, "derived")
def redis_hashes(trial: Trial) -> None:
    """A counter for each user, in a field of a Redis hash."""
    redis_counters(trial, "user:", "fans")


@case("pair-keys", BOTH_SIZES, "derived")
def pair_keys(trial: Trial) -> None:
    """A Redis key for each of a tenth of the follows."""
    data = trial.data()
    truth, key = tenth(data), f"CONCAT_WS(':', 'follows', {PAIR})"

    def spoil() -> None:
        pipe_query(data, f"'DEL', {key}", LOST)
        pipe_query(data, f"'SET', {key}, 1", untrue(data))

    with empty_redis(data):
        pipe_query(data, f"'SET', {key}, 1", TENTH)
        Shape(data, {**truth, "cache follows": {"holds": "following", "type": "key", "mode": "mirror",
                                                "key": "follows:{owner}:{member}"}},
              data.range_queries("follow", TENTH), spoil, command="GET follows:",
              owners=dump(data, "pairs.txt", f"SELECT CONCAT_WS(':', {PAIR}) FROM {TENTH}")).race(trial)


@case("newest", BOTH_SIZES, "derived")
def newest(trial: Trial) -> None:
    """Sorted sets of each user's newest 100 followers."""
    data = trial.data()
    truth, key = tenth(data), "CONCAT('fans:', follow_user_id)"
    add = f"'ZADD', {key}, UNIX_TIMESTAMP(created_at), my_user_id"
    popular = f"{TENTH} GROUP BY follow_user_id HAVING COUNT(*) > {NEWEST}"

    def spoil() -> None:
        pipe_query(data, f"'ZREM', {key}, my_user_id", LOST)
        pipe_query(data, add, untrue(data))

    with empty_redis(data):
        pipe_query(data, add, TENTH)
        pipe_query(data, f"'ZREMRANGEBYRANK', {key}, 0, {-NEWEST - 1}", popular)
        Shape(data, {**truth, "cache fans": {"holds": "followers", "key": "fans:{id}", "type": "zset", "mode": "mirror",
                                             "score": "UNIX_TIMESTAMP(created_at)", "newest": NEWEST}},
              data.range_queries("follow", TENTH), spoil, owners="users.txt", command="ZRANGE fans: 0 -1").race(trial)
    trial.record("users above the limit", len(data.sql(f"SELECT 1 FROM {popular}")), "")


@case("partial", BOTH_SIZES, "derived")
def partial(trial: Trial) -> None:
    """A feed with two rows for each of a tenth of the follows."""
    data = trial.data()
    truth, items = tenth(data), "(SELECT 1 AS item UNION SELECT 2) items"
    data.sql(f"CREATE TABLE scratch.feed (id BIGINT AUTO_INCREMENT PRIMARY KEY) SELECT {PAIR}, item"
             f" FROM {TENTH}, {items}")
    data.sql(f"ALTER TABLE scratch.feed ADD KEY pair ({PAIR})")
    data.sql("ANALYZE TABLE scratch.feed")
    Shape(data, {**truth, "table feed": {"holds": "following", "table": "scratch.feed", "mode": "partial",
                                         "owner": "my_user_id", "member": "follow_user_id"}},
          data.range_queries("follow", TENTH),
          lambda: data.sql(f"INSERT INTO scratch.feed ({PAIR}, item) SELECT {PAIR}, item"
                           f" FROM {untrue(data, 100)}, {items}"),
          rows=tuple(data.range_queries("follow", "scratch.feed"))).race(trial)


@case("text-counter", BOTH_SIZES, "derived")
def text_counter(trial: Trial) -> None:
    """A filtered count of rows, kept as text in rows that are made on first use."""
    data = trial.data()
    truth, counted = tenth(data), "id MOD 4 > 0"
    data.sql("CREATE TABLE scratch.meta (PRIMARY KEY (user_id)) SELECT follow_user_id AS user_id,"
             f" CAST(COUNT(*) AS CHAR(20)) AS value FROM {TENTH} WHERE {counted} GROUP BY follow_user_id")

    def spoil() -> None:
        data.sql("UPDATE scratch.meta SET value = value + 1 WHERE CRC32(user_id) MOD 200 = 0")
        data.sql("DELETE FROM scratch.meta WHERE CRC32(user_id) MOD 200 = 1")

    Shape(data, {**truth, "counter fans": {
        "holds": "followers", "count": "rows", "filter": counted, "table": "scratch.meta", "owner": "user_id",
        "column": "value", "insert": "yes"}},
        data.range_queries("follow", TENTH), spoil, rows=("SELECT user_id, value FROM scratch.meta",)).race(trial)


@case("status-flag", BOTH_SIZES, "derived")
def status_flag(trial: Trial) -> None:
    """A "followed back" flag in the status column of a tenth of the follows."""
    data = trial.data()
    tenth(data)
    data.sql(f"CREATE TABLE scratch.flagged (PRIMARY KEY (id)) SELECT id, {PAIR}, 1 + EXISTS (SELECT 1 FROM {TENTH}"
             f" WHERE my_user_id = f.follow_user_id AND follow_user_id = f.my_user_id) AS status FROM {TENTH} f")
    data.sql(f"ALTER TABLE scratch.flagged ADD UNIQUE pair ({PAIR})")
    data.sql("ANALYZE TABLE scratch.flagged")
    Shape(data, {"follow": {"table": "scratch.flagged", "where": "status > 0"},
                 "flag mutual": {"column": "status", "yes": 2, "no": 1}},
          data.range_queries("follow", "scratch.flagged"),
          lambda: data.sql("UPDATE scratch.flagged SET status = 1 WHERE id MOD 100 = 0"),
          rows=("SELECT id, status FROM scratch.flagged WHERE status = 2",)).race(trial)


def copy_with_times(data: Dataset) -> Shape:
    """A table with a row for each of a tenth of the follows, which carries the follow's time."""
    truth = tenth(data)
    data.sql(f"CREATE TABLE scratch.copy (id BIGINT AUTO_INCREMENT PRIMARY KEY) SELECT {PAIR}, created_at FROM {TENTH}")
    data.sql(f"ALTER TABLE scratch.copy ADD UNIQUE pair ({PAIR})")
    data.sql("ANALYZE TABLE scratch.copy")

    def spoil() -> None:
        data.sql(f"DELETE scratch.copy FROM (SELECT {PAIR} FROM {LOST}) lost JOIN scratch.copy USING ({PAIR})")
        data.sql(f"INSERT INTO scratch.copy ({PAIR}, created_at) SELECT {PAIR}, created_at FROM {untrue(data)}")

    return Shape(data, {**truth, "table copy": {
        "holds": "following", "table": "scratch.copy", "owner": "my_user_id", "member": "follow_user_id",
        "insert": "created_at = {row.created_at}"}},
        data.range_queries("follow", TENTH), spoil, rows=tuple(data.range_queries("follow", "scratch.copy")),
        checked_rows=(f"SELECT CONCAT_WS(':', {PAIR}), CAST(created_at AS CHAR) FROM scratch.copy",))


@case("copied", BOTH_SIZES, "derived")
def copied(trial: Trial) -> None:
    """A table whose restored rows get the time of their follow."""
    copy_with_times(trial.data()).race(trial)


@case("invalidate", BOTH_SIZES, "derived")
def invalidate(trial: Trial) -> None:
    """A repair of that table, with and without deleting its owners' cached pages."""
    data = trial.data()
    shape = copy_with_times(data)
    stale = [f"page:{owner}" for owner, in data.sql(
        f"SELECT my_user_id FROM {LOST} UNION SELECT my_user_id FROM {untrue(data)}")]

    def repair(pattern: str) -> Sample:
        data.configure({"table copy": {"invalidate": pattern or None}})
        data.pipe(f"SET {key} page" for key in stale)
        pages = data.redis.dbsize()
        sample = shape.repair()
        kept = 0 if pattern else len(stale)
        assert (data.redis.exists(*stale), data.redis.dbsize()) == (kept, pages - len(stale) + kept), "wrong pages"
        return sample

    with empty_redis(data):
        pipe_query(data, "'SET', CONCAT('page:', id), 'page'", "user")
        times = trial.race({"plain repair": lambda: repair(""), "repair": lambda: repair("page:{id}")})
    trial.compare(times, "plain repair", ours="repair")
    trial.record("pages deleted", len(stale), "")
