"""A social application with the plain schema, and an oracle that shares no logic with mutuald."""

import itertools
import random
import shlex
import shutil
import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path
from typing import Any, Iterable, Mapping, Optional

from programs import MUTUALD, Daemon, Process, Result, mutuald
from servers import MysqlServer, RedisServer, Row, Session, Settings
from support import scratch_folder
from topologies import ask

Pair = tuple[int, int]
Sections = Mapping[str, Optional[Mapping[str, object]]]

EXIT_CODES = {"clean": 0, "repaired": 0, "drift": 1, "incomplete": 1, "refused": 3, "failed": 4, "cancelled": 4}

MUTUAL_FOLLOWS = """SELECT DISTINCT a.my_user_id, a.follow_user_id FROM follow a JOIN follow b
    ON b.my_user_id = a.follow_user_id AND b.follow_user_id = a.my_user_id
    WHERE a.my_user_id <> a.follow_user_id"""

_databases = itertools.count(1)


def both_ways(pairs: Iterable[Pair]) -> list[Pair]:
    return [pair for a, b in pairs for pair in ((a, b), (b, a))]


def random_follows(users: int, follows: int, seed: int = 1, first_id: int = 1) -> list[Pair]:
    """About `follows` distinct follows a user, a little over half of them returned."""
    chance = random.Random(seed)
    pairs = set()
    for _ in range(users * follows * 10 // 14):
        a, b = chance.sample(range(first_id, first_id + users), 2)
        pairs.update([(a, b), (b, a)] if chance.random() < 0.4 else [(a, b)])
    return sorted(pairs)


class App:
    """A new database on `mysql` and an emptied `cache`, with a configuration for them.

    Tables follow(id, my_user_id, follow_user_id) and friend(id, my_user_id, friend_user_id, remark),
    and sets friend:{id}; the targets are [table friend] and [cache friends]. With `tables` false the
    database is empty and no target is configured.
    """

    def __init__(self, mysql: MysqlServer, cache: RedisServer, tables: bool = True) -> None:
        self.mysql = mysql
        self.cache = cache
        self.database = f"app{next(_databases)}"
        self.folder = scratch_folder()
        self.config = self.folder / "mutuald.conf"
        self.state_dir = self.folder / "state"
        self.admin_socket = self.folder / "admin.sock"
        self._sessions: list[Session] = []
        mysql.sql(f"CREATE DATABASE {self.database}")
        self.sql = self.connect()
        self.redis = cache.connect()
        self.redis.flushall()
        self.sections: dict[str, Settings] = {
            "mysql": {**mysql.settings(), "database": self.database},
            "redis": cache.settings(),
            "follow": {"table": "follow", "from": "my_user_id", "to": "follow_user_id"},
            "repair": {"settle": "0.05s"},
            "state": {"dir": self.state_dir},
            "daemon": {"socket": self.admin_socket},
        }
        if tables:
            self.create_tables()
            self.sections["table friend"] = {"holds": "friends", "owner": "my_user_id", "member": "friend_user_id"}
            self.sections["cache friends"] = {"holds": "friends", "key": "friend:{id}", "mode": "mirror"}
        self.configure({})

    def connect(self) -> Session:
        """Another connection to the database, closed with the application."""
        self._sessions.append(self.mysql.connect(self.database))
        return self._sessions[-1]

    def close(self) -> None:
        for session in self._sessions:
            session.close()
        self.redis.connection_pool.disconnect()
        shutil.rmtree(self.folder, ignore_errors=True)

    def state_sql(self, query: str, *values: object) -> list[Row]:
        """Run one statement on mutuald's state database."""
        with closing(sqlite3.connect(self.state_dir / "state.db", timeout=60)) as db, db:
            return db.execute(query, values).fetchall()

    def create_tables(self, follow_id: str = "BIGINT NOT NULL", friend_id: str = "BIGINT NOT NULL",
                      index: str = "UNIQUE KEY") -> None:
        """Make both tables anew, with these types of user id and this kind of index on the pair."""
        self.sql("DROP TABLE IF EXISTS follow, friend")
        self.sql(f"""CREATE TABLE follow (id BIGINT AUTO_INCREMENT PRIMARY KEY,
            my_user_id {follow_id}, follow_user_id {follow_id},
            {index} pair (my_user_id, follow_user_id), KEY fans (follow_user_id))""")
        self.sql(f"""CREATE TABLE friend (id BIGINT AUTO_INCREMENT PRIMARY KEY,
            my_user_id {friend_id}, friend_user_id {friend_id}, remark VARCHAR(64),
            {index} pair (my_user_id, friend_user_id))""")

    # Running mutuald

    def configure(self, changes: Sections) -> Path:
        """Merge `changes` into the configuration file. None removes a key or a whole section."""
        for name, settings in changes.items():
            if settings is None:
                self.sections.pop(name, None)
            else:
                self.sections.setdefault(name, {}).update(settings)
        self.config.write_text("\n".join(
            f"[{name}]\n" + "".join(f"{key} = {value}\n" for key, value in settings.items() if value is not None)
            for name, settings in self.sections.items()), encoding="utf-8")
        self.config.chmod(0o600)
        return self.config

    def run(self, *arguments: object, **options: Any) -> Result:
        """Run `mutuald -c CONFIG arguments...` to its end."""
        return mutuald("-c", self.config, *arguments, **options)

    def start(self, *arguments: object, **options: Any) -> Process:
        """Like `run`, in the background."""
        return Process([MUTUALD, "-c", self.config, *arguments], **options)

    def check(self, *arguments: object, outcome: str = "clean") -> Any:
        """The report of a check, which must have this outcome and its exit status."""
        return report_of(self.run("check", "--json", *arguments), outcome)

    def repair(self, *arguments: object, outcome: str = "repaired") -> Any:
        """The report of a repair, which must have this outcome and its exit status."""
        return report_of(self.run("repair", "--json", *arguments), outcome)

    def undo(self, run: int = 1, outcome: str = "repaired") -> Any:
        """Like `repair`, for `mutuald undo`."""
        return report_of(self.run("undo", "--json", run), outcome)

    def init(self, redis_socket: Optional[Path] = None) -> Result:
        """Run `mutuald init` on the application's database and Redis."""
        return mutuald("init", "--database", self.database, "--socket", self.mysql.socket, "--user", "root",
                       "--redis-socket", redis_socket or self.cache.socket)

    def use_least_redis_rights(self, *servers: RedisServer) -> None:
        """Log in to Redis with no more than the rights that doctor asks for."""
        rules = shlex.split(self.run("doctor", "--json").json["redis_acl"])[3:]
        for server in servers:
            ask(server, "ACL", "SETUSER", "least", "on", ">pw", *rules)
        self.configure({"redis": {"user": "least", "password": "pw"}})

    def serve(self, **options: Any) -> Daemon:
        """Start the daemon. It is stopped after the test."""
        return Daemon(self.config, self.admin_socket, **options)

    # Making data

    def add_follows(self, pairs: Iterable[Row]) -> None:
        self.sql.many("INSERT INTO follow (my_user_id, follow_user_id) VALUES (%s, %s)", pairs)

    def add_rows(self, pairs: Iterable[Row]) -> None:
        self.sql.many("INSERT INTO friend (my_user_id, friend_user_id, remark) VALUES (%s, %s, %s)",
                      ((a, b, f"{a} knows {b}") for a, b in pairs))

    def add_members(self, pairs: Iterable[Pair]) -> None:
        pipeline = self.redis.pipeline(transaction=False)
        for owner, owned in itertools.groupby(sorted(pairs), key=lambda pair: pair[0]):
            pipeline.sadd(f"friend:{owner}", *(member for _, member in owned))
        pipeline.execute()

    def remove_rows(self, pairs: Iterable[Pair]) -> None:
        self.sql.many("DELETE FROM friend WHERE my_user_id = %s AND friend_user_id = %s", pairs)

    def remove_members(self, pairs: Iterable[Pair]) -> None:
        pipeline = self.redis.pipeline(transaction=False)
        for owner, member in pairs:
            pipeline.srem(f"friend:{owner}", member)
        pipeline.execute()

    def befriend(self, *pairs: Pair) -> None:
        """Make each pair friends everywhere, both ways."""
        for add in (self.add_follows, self.add_rows, self.add_members):
            add(both_ways(pairs))

    def add_numbered_follows(self, count: int, follower: str, followed: str) -> None:
        """Quickly add up to a million follows whose ends are SQL expressions of n = 1..count."""
        self.sql("CREATE TABLE thousand (i INT PRIMARY KEY)")
        self.sql.many("INSERT INTO thousand VALUES (%s)", ([i] for i in range(1000)))
        self.sql(f"""INSERT INTO follow (my_user_id, follow_user_id) SELECT {follower}, {followed} FROM
            (SELECT a.i * 1000 + b.i + 1 n FROM thousand a STRAIGHT_JOIN thousand b) numbers WHERE n <= {count}""")
        self.sql("DROP TABLE thousand")

    def fill(self, users: int = 200, follows: int = 10, seed: int = 1, first_id: int = 1) -> None:
        """A seeded graph, with the table and the cache right."""
        self.add_follows(random_follows(users, follows, seed, first_id))
        friends = sorted(self.truth())
        self.add_rows(friends)
        self.add_members(friends)

    def damage(self, missing: int = 10, extra: int = 10, seed: int = 1, table: bool = True,
               cache: bool = True) -> None:
        """Take exactly `missing` right pairs from, and add `extra` wrong ones to, each right target."""
        chance = random.Random(seed)
        truth = self.truth()
        users = sorted({user for pair in self.sql("SELECT my_user_id, follow_user_id FROM follow") for user in pair})
        assert len(truth) + extra <= len(users) * (len(users) - 1), "too few users for so many wrong pairs"
        for wanted, add, remove in ((table, self.add_rows, self.remove_rows),
                                    (cache, self.add_members, self.remove_members)):
            wrong: set[Pair] = set()
            while len(wrong) < extra:
                a, b = chance.sample(users, 2)
                wrong.update({(a, b)} - truth)
            if wanted:
                remove(chance.sample(sorted(truth), missing))
                add(sorted(wrong))

    # The oracle

    def truth(self) -> set[Pair]:
        """Friends, both ways, as the server's own join finds them."""
        return {(a, b) for a, b in self.sql(MUTUAL_FOLLOWS)}

    def rows(self) -> list[Pair]:
        """The friend table's pairs, in order, with any repeats."""
        return [(a, b) for a, b in self.sql("SELECT my_user_id, friend_user_id FROM friend ORDER BY 1, 2")]

    def members(self) -> set[Pair]:
        """The cache's pairs."""
        keys = self.redis.keys("friend:*")
        pipeline = self.redis.pipeline(transaction=False)
        for key in keys:
            pipeline.smembers(key)
        return {(int(key.split(b":")[1]), int(member))
                for key, members in zip(keys, pipeline.execute()) for member in members}

    def snapshot(self) -> tuple[list[Row], set[Pair]]:
        """Every friend row, whole, and every member: equal snapshots mean that nothing was written."""
        return self.sql("SELECT * FROM friend ORDER BY id"), self.members()

    def assert_right(self, table: bool = True, cache: bool = True) -> None:
        truth = self.truth()
        if table:
            assert_same_pairs("table", self.rows(), truth)
        if cache:
            assert_same_pairs("cache", self.members(), truth)


def assert_same_pairs(name: str, found: Iterable[Row], wanted: Iterable[Row]) -> None:
    """Compare as multisets, with a message that stays short however large they are."""
    have, want = Counter(found), Counter(wanted)
    missing, extra = list(want - have), list(have - want)
    if missing or extra:
        raise AssertionError(f"{name}: {len(missing)} missing {missing[:10]}, {len(extra)} extra {extra[:10]}")


def report_of(result: Result, *outcomes: str) -> Any:
    """The report that `result` printed, whose outcome must be one of these and fit the exit status."""
    report = result.json
    assert report["outcome"] in outcomes, result
    result.expect(EXIT_CODES[report["outcome"]])
    return report


def counts(report: Any, target: str) -> tuple[int, int, int, int]:
    """A target's (missing, extra, fixed, left)."""
    found = report["targets"][target]
    return found["missing"], found["extra"], found["fixed"], found["left"]
