"""A graph loaded into a pair of servers, in a folder that is kept for the next time."""

import fcntl
import gzip
import json
import os
import shutil
import subprocess
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Iterable, Iterator, Optional

from application import App, Sections, counts, report_of
from measure import CORES, LONGEST_RUN, TOOLS, Sample, process_cpu, say, side_by_side, time_program
from programs import MUTUALD, run
from servers import MysqlServer, RedisServer, Row
from support import scratch_folder, wait_until

DATABASE = "social"
MEMBER = {"follow": "follow_user_id", "friend": "friend_user_id"}
TARGETS: Sections = {
    "table friend": {"holds": "friends", "owner": "my_user_id", "member": "friend_user_id"},
    "cache friends": {"holds": "friends", "key": "friend:{id}", "mode": "mirror"},
}
SETS = "SMEMBERS friend:"
ROWS_A_QUERY = 100_000


@dataclass(frozen=True)
class Graph:
    """A generated graph of `users`, or the edges in the gzipped `file`.

    One user gets `followers` more followers and `friends` more friends.
    """

    users: int = 0
    text: bool = False
    followers: int = 0
    friends: int = 0
    file: Optional[Path] = None

    @property
    def arguments(self) -> list[str]:
        if self.file:
            return ["--read"]
        numbers = {"users": self.users, "followers": self.followers, "friends": self.friends}
        return [f"--{name}={number}" for name, number in numbers.items() if number] + ["--text"] * self.text

    @property
    def name(self) -> str:
        if self.file:
            return self.file.name.split(".")[0]
        return "-".join(word.lstrip("-").replace("=", "") for word in self.arguments)


class DurableMysql(MysqlServer):
    """A server set up as in production, whose data stays in `data`."""

    def __init__(self, data: Path, program: str) -> None:
        self._kept = data
        super().__init__(tcp=True, program=program)

    def start(self) -> None:
        if not self._kept.exists():
            shutil.move(self.data, self._kept)
        self.data = self._kept
        super().start()

    def command(self) -> list[str]:
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        own = (["--skip-debug-no-sync", "--innodb-log-file-size=1G", "--innodb-sort-buffer-size=64M"] if self.mariadb
               else ["--innodb-redo-log-capacity=1G", "--innodb-ddl-buffer-size=256M"])
        return [*super().command(), *own, f"--innodb-buffer-pool-size={max(1, memory // 3 >> 30)}G",
                "--innodb-flush-log-at-trx-commit=1", "--innodb-doublewrite=ON", "--innodb-file-per-table=1",
                "--sync-binlog=1", "--innodb-buffer-pool-load-at-startup=OFF", f"--tmpdir={self._kept.parent}"]

    def close(self) -> None:
        self.stop()  # The next start then needs no recovery.
        super().close()


class Dataset(App):
    """The tables follow, friend and user, and the sets friend:{id}, all right.

    It has the methods of the system tests' App. A case may add follows, spoil the friend table and
    Redis, and make tables in the database `scratch`: `reset` undoes that. Any other change belongs
    in `altering`.
    """

    def __init__(self, home: Path, graph: Graph, program: str) -> None:
        self.graph = graph
        self.home = home
        self.database = DATABASE
        self.folder = scratch_folder()
        self.config = self.folder / "mutuald.conf"
        self.admin_socket = self.folder / "admin.sock"
        self.state_dir = home / "state"  # Not in /tmp, which may be memory.
        self._sessions = []
        self._manifest = home / "manifest.json"
        with ExitStack() as stack:
            self._open(stack, program)
            self._resources = stack.pop_all()

    def _open(self, stack: ExitStack, program: str) -> None:
        self.home.parent.mkdir(parents=True, exist_ok=True)
        lock = stack.enter_context(self.home.with_name(self.home.name + ".lock").open("w"))
        say(f"Opening {self.home}")
        fcntl.flock(lock, fcntl.LOCK_EX)
        kept = self._manifest.exists()
        if not kept:
            shutil.rmtree(self.home, ignore_errors=True)
            self.home.mkdir(mode=0o700)
        self.mysql = stack.enter_context(DurableMysql(self.home / "mysql", program))
        self.cache = stack.enter_context(RedisServer("--dir", str(self.home), "--rdbcompression", "no"))
        self.redis = self.cache.connect()
        self.mysql.sql(f"CREATE DATABASE IF NOT EXISTS {DATABASE}")
        self.sql = self.connect()
        self.facts: dict[str, Any] = json.loads(self._manifest.read_text()) if kept else self._load()
        self._manifest.write_text(json.dumps(self.facts))
        self.follows: int = self.facts["follows"]
        self.friends: int = self.facts["friends"]
        self.faults: int = self.facts["faults"]
        self._right = not kept
        self.warm()

    def close(self) -> None:
        super().close()
        self._resources.close()

    # Loading

    def _load(self) -> dict[str, Any]:
        say("Generating and loading it")
        edges = gzip.decompress(self.graph.file.read_bytes()) if self.graph.file else b""
        facts: dict[str, Any] = run([TOOLS / "generate", *self.graph.arguments], LONGEST_RUN, stdin=edges,
                                    cwd=self.home).expect(0).json
        side_by_side(self._load_table, ["follow", "friend", "user", "missing", "extra"])
        self._pipe((self.home / "sets.redis").read_bytes())
        self.redis.save()
        for name in ("follow.tsv", "sets.redis"):
            (self.home / name).unlink()
        for name, condition in (("users.txt", "TRUE"), ("owners.txt", "friend_count > 0")):
            self.sql(f"SELECT id FROM user WHERE {condition} INTO OUTFILE %s", str(self.home / name))
        facts["cuts"] = {table: self._cuts(table) for table in MEMBER}
        facts["last_follow"] = self.sql.value("SELECT MAX(id) FROM follow")
        self.facts = facts
        facts["digest"], members = self.digests()
        assert facts["digest"] == members and members[0] == facts["friends"], "the graph did not load whole"
        return facts

    def _load_table(self, table: str) -> None:
        """Rows first and indexes after, which is several times as quick."""
        user = "VARCHAR(32) NOT NULL" if self.graph.text else "BIGINT NOT NULL"
        row = f"id BIGINT AUTO_INCREMENT PRIMARY KEY, my_user_id {user}"
        created = "created_at TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP"
        columns, loaded, indexes = {
            "follow": (f"{row}, follow_user_id {user}, is_mutual TINYINT NOT NULL DEFAULT 0, {created}",
                       "(my_user_id, follow_user_id, is_mutual)",
                       "ADD UNIQUE pair (my_user_id, follow_user_id), ADD KEY fans (follow_user_id)"),
            "friend": (f"{row}, friend_user_id {user}, remark VARCHAR(64), {created}",
                       "(my_user_id, friend_user_id)", "ADD UNIQUE pair (my_user_id, friend_user_id)"),
            "user": (f"id {user} PRIMARY KEY, follow_count INT NOT NULL, fan_count INT NOT NULL,"
                     " friend_count INT NOT NULL", "", ""),
        }.get(table, (f"owner {user}, member {user}, PRIMARY KEY (owner, member)", "", ""))
        name = f"faults.{table}" if table in ("missing", "extra") else table
        with self.mysql.connect(DATABASE) as sql:
            sql("CREATE DATABASE IF NOT EXISTS faults")
            sql(f"DROP TABLE IF EXISTS {name}")
            sql(f"CREATE TABLE {name} ({columns})")
            sql("SET unique_checks = 0, foreign_key_checks = 0")
            sql(f"LOAD DATA INFILE %s INTO TABLE {name} {loaded}", str(self.home / f"{table}.tsv"))
            sql("SET unique_checks = 1")
            if indexes:
                sql(f"ALTER TABLE {name} {indexes}")
            sql(f"ANALYZE TABLE {name}")

    def _cuts(self, table: str) -> list[object]:
        """Owners that divide the table into ranges of about as many rows."""
        degrees = self.sql(f"SELECT id, {table}_count FROM user ORDER BY id")
        step = min(ROWS_A_QUERY, sum(degree for _, degree in degrees) // (8 * CORES))
        cuts, rows = [], 0
        for owner, degree in degrees:
            if rows and rows + degree > step:
                cuts.append(owner)
                rows = 0
            rows += degree
        return cuts

    def _pipe(self, commands: bytes) -> None:
        subprocess.run(["redis-cli", "-s", self.cache.socket, "--pipe"], input=commands, check=True,
                       stdout=subprocess.DEVNULL)

    def pipe(self, commands: Iterable[str]) -> None:
        """Send Redis many commands, quickly."""
        self._pipe("".join(f"{command}\r\n" for command in commands).encode())

    # Between runs

    def warm(self) -> None:
        """Bring every index into the buffer pool; those most used last, in case it is too small."""
        for indexes in (["follow PRIMARY", "follow fans", "friend PRIMARY"], ["follow pair", "friend pair"]):
            side_by_side(self.mysql.sql, [f"SELECT SUM(id) FROM {DATABASE}.{table} FORCE INDEX ({index})"
                                          for table, index in map(str.split, indexes)])

    def reset(self) -> None:
        """Return to right data, the plain configuration and an empty state folder."""
        assert self._manifest.exists(), "an earlier case left this data altered; the next start loads it anew"
        self.sql("DROP DATABASE IF EXISTS scratch")
        self.sql("CREATE DATABASE scratch")
        self.sql("DELETE FROM follow WHERE id > %s", self.facts["last_follow"])
        if not self._right:
            rows, members = self.digests()
            if rows != self.facts["digest"]:
                say("Loading the friend table again")
                self._load_table("friend")
            if members != self.facts["digest"]:
                self.cache.restart()  # It has saved nothing since the load.
            self._right = True
        shutil.rmtree(self.state_dir, ignore_errors=True)
        self.sections = {}
        self.configure({
            "mysql": {**self.mysql.settings(), "database": DATABASE},
            "redis": self.cache.settings(),
            "follow": {"table": "follow", "from": "my_user_id", "to": "follow_user_id"},
            **TARGETS,
            "repair": {"settle": "0s"},
            "state": {"dir": self.state_dir},
            "daemon": {"socket": self.admin_socket},
        })
        self.rest()

    def distrust(self) -> None:
        """Say that the friend table or the sets may be wrong from now on."""
        self._right = False

    @contextmanager
    def altering(self) -> Iterator[None]:
        """For a change that the block itself takes back. If it fails, the next start loads the data anew."""
        self._manifest.unlink()
        yield
        self._manifest.write_text(json.dumps(self.facts))

    def restart_mysql(self) -> None:
        self.mysql.restart()
        self.sql = self.connect()

    def rest(self) -> None:
        """Wait until the server has purged old row versions, so that no run pays for the one before."""
        if self.mysql.mariadb:
            self.sql("SET GLOBAL innodb_max_purge_lag_wait = 0")
        else:
            wait_until(lambda: "state: running but idle" in self.sql("SHOW ENGINE INNODB STATUS")[0][2],
                       "the purge", LONGEST_RUN)

    def spoil(self, table: bool = True, rest: bool = True) -> None:
        """Make the same 1% of rows and members wrong: `faults` missing, and as many extra."""
        self.distrust()
        if table:
            self.sql("DELETE friend FROM faults.missing STRAIGHT_JOIN friend"
                     " ON my_user_id = owner AND friend_user_id = member")
            self.sql("INSERT INTO friend (my_user_id, friend_user_id) SELECT owner, member FROM faults.extra")
        self.pipe(f"{verb} friend:{owner} {member}" for verb, kind in (("SREM", "missing"), ("SADD", "extra"))
                  for owner, member in self.fault_pairs(kind))
        if rest:
            self.rest()

    def fault_pairs(self, kind: str) -> list[Row]:
        """The pairs that `spoil` makes "missing" or "extra"."""
        return [tuple(line.split()) for line in (self.home / f"{kind}.tsv").read_text().splitlines()]

    # Reading and checking

    def range_queries(self, table: str, name: str = "") -> list[str]:
        """Queries that together read follow or friend, or the copy of it called `name`."""
        cuts = [self.sql.connection.escape(cut) for cut in self.facts["cuts"][table]]
        lows = ["TRUE", *(f"my_user_id >= {cut}" for cut in cuts)]
        highs = [*(f"my_user_id < {cut}" for cut in cuts), "TRUE"]
        return [f"SELECT my_user_id, {MEMBER[table]} FROM {name or table} FORCE INDEX (pair) WHERE {low} AND {high}"
                for low, high in zip(lows, highs)]

    def read(self, queries: list[str], owners: str, command: str, *options: object) -> tuple[Sample, Any]:
        """Run the floor program."""
        plan = self.folder / "queries.txt"
        plan.write_text("\n".join(queries))
        sample, result = time_program([
            TOOLS / "floor", "--mysql", self.mysql.socket, "--redis", self.cache.socket, "--database", DATABASE,
            "--queries", plan, "--owners", self.home / owners, "--command", command, *options])
        return sample, result.expect(0).json

    def digests(self, table: str = "friend", command: str = SETS, indexed: bool = True) -> tuple[list[int], list[int]]:
        """The number of pairs and the sum of their hashes, in the table and in the sets."""
        queries = (self.range_queries("friend", table) if indexed
                   else [f"SELECT my_user_id, friend_user_id FROM {table}"])
        found = self.read(queries, "users.txt", command, "--digest")[1]
        return found["rows"], found["members"]

    def verify(self, table: str = "friend", command: str = SETS, indexed: bool = True) -> None:
        """Fail unless the table and the sets hold just the generator's friends."""
        for name, found in zip((table, command), self.digests(table, command, indexed)):
            assert found == self.facts["digest"], f"{name} is wrong: {found[0]} pairs for {self.friends} friends"
        self._right = self._right or (table, command) == ("friend", SETS)
        self.rest()

    def server_cpu(self) -> float:
        return sum(process_cpu(server.process.pid) for server in (self.mysql, self.cache) if server.process)

    # Timing mutuald

    def time(self, *arguments: object, outcome: str) -> tuple[Sample, Any]:
        """Time a run that must have this outcome, and give its report."""
        sample, result = time_program([MUTUALD, "-c", self.config, *arguments, "--json"])
        return sample, report_of(result, outcome)

    def time_check(self) -> Sample:
        """A check of right data."""
        sample, report = self.time("check", outcome="clean")
        assert report["follow_rows"] == self.follows, report
        return sample

    def assert_fixed(self, report: Any) -> None:
        """Fail unless the report is that of a repair of `spoil`."""
        for target in report["targets"]:
            assert counts(report, target) == (self.faults, self.faults, 2 * self.faults, 0), report

    def time_repair(self) -> Sample:
        """A repair of 1% of the rows and members."""
        self.spoil()
        sample, report = self.time("repair", outcome="repaired")
        self.verify()
        self.assert_fixed(report)
        return sample
