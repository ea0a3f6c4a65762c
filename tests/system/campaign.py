"""Rounds of one fault each, against the daemon, beside a live writer.

A round damages the table and the cache, starts a repair, and lets a fault strike at a seeded request of
that repair. The writer keeps to users of its own, so that what is right for the others never changes.
"""

import random
import resource
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Callable, Iterator, Optional

import pymysql
import redis

from application import App, Pair, Sections, assert_same_pairs, both_ways, report_of
from fault_proxy import ANY, WRITE, FaultProxy, Link
from programs import Daemon
from servers import Session
from support import PATIENCE, wait_until

STILL_USERS = 60
BUSY_USERS = range(1001, 1009)
REDIS_OPTIONS = ("--appendonly", "yes", "--appendfsync", "no", "--enable-debug-command", "yes",
                 "--loading-process-events-interval-bytes", "1024")

# A write past the limit on file size then fails, as it would on a full disk, instead of ending the program.
IGNORING_FILE_LIMIT = ("env", "--ignore-signal=XFSZ")


class PatientWriter(threading.Thread):
    """Follows and unfollows among BUSY_USERS, and repeats a change that failed until it is made everywhere."""

    def __init__(self, app: App, seed: int) -> None:
        super().__init__(daemon=True)
        self.changes = 0
        self._app = app
        self._chance = random.Random(seed)
        self._sql: Optional[Session] = None
        self._redis = app.cache.connect()
        self._follows: set[Pair] = set()
        self._wanted = threading.Event()
        self._changing = threading.Lock()
        self._ending = False
        self.start()

    def resume(self) -> None:
        self._wanted.set()

    def rest(self) -> None:
        """Return once the change under way is complete."""
        self._wanted.clear()
        assert self._changing.acquire(timeout=PATIENCE) and self.is_alive(), "the writer is stuck"
        self._changing.release()

    def close(self) -> None:
        self._ending = True
        self._wanted.set()
        self.join(PATIENCE)

    def run(self) -> None:
        while self._wanted.wait() and not self._ending:
            with self._changing:
                if self._wanted.is_set():
                    a, b = self._chance.sample(BUSY_USERS, 2)
                    self._follows ^= {(a, b)}
                    while not self._store(a, b) and not self._ending:
                        time.sleep(0.01)
                    self.changes += 1
            time.sleep(0.001)

    def _store(self, a: int, b: int) -> bool:
        friends = {(a, b), (b, a)} <= self._follows
        try:
            sql = self._sql = self._sql or self._app.mysql.connect(self._app.database)
            sql("BEGIN")
            for table, column, wanted, pair in [("follow", "follow_user_id", (a, b) in self._follows, (a, b))] + [
                    ("friend", "friend_user_id", friends, pair) for pair in both_ways([(a, b)])]:
                sql(f"INSERT IGNORE INTO {table} (my_user_id, {column}) VALUES (%s, %s)" if wanted else
                    f"DELETE FROM {table} WHERE my_user_id = %s AND {column} = %s", *pair)
            sql("COMMIT")
            for owner, member in both_ways([(a, b)]):
                (self._redis.sadd if friends else self._redis.srem)(f"friend:{owner}", member)
        except pymysql.Error:
            if self._sql:
                self._sql.close()
            self._sql = None
            return False
        except redis.RedisError:
            return False
        return True


@dataclass(frozen=True)
class Fault:
    """`strike` runs while a request is held. What it enters into `Campaign.healing` ends with the faulty run."""

    strike: Callable[["Campaign", Link, bytes], object]
    pattern: Optional[bytes] = None  # By default any request in some rounds, and a write in the others.
    server: Optional[str] = None
    drops_keys: bool = False
    changes_truth: bool = False


def cut(campaign: "Campaign", link: Link, request: bytes) -> None:
    if campaign.chance.random() < 0.4:
        link.request_bytes = campaign.chance.randrange(len(request))
    else:
        link.reply_bytes = campaign.some_bytes()


def stall(campaign: "Campaign", link: Link, _: bytes) -> None:
    link.stalls, link.reply_bytes = True, campaign.some_bytes()


def lose_answer(_: "Campaign", link: Link, __: bytes) -> None:
    link.reply_bytes = 0


def kill_mysql(campaign: "Campaign", *_: object) -> None:
    app = campaign.app
    app.mysql.kill()
    campaign.healing.callback(lambda: setattr(app, "sql", app.connect()))
    campaign.for_a_while(app.mysql.start)


def kill_redis(campaign: "Campaign", *_: object) -> None:
    def start() -> None:
        campaign.app.cache.start()
        campaign.app.redis.connection_pool.disconnect()

    campaign.app.cache.kill()
    campaign.for_a_while(start)


def read_only(campaign: "Campaign", *_: object) -> None:
    campaign.app.mysql.sql("SET GLOBAL read_only = ON")
    campaign.for_a_while(lambda: campaign.app.mysql.sql("SET GLOBAL read_only = OFF"))


def truncate_follow(campaign: "Campaign", *_: object) -> None:
    campaign.writer.rest()
    sql = campaign.healing.enter_context(campaign.app.mysql.connect(campaign.app.database))
    campaign.healing.callback(sql.many, "INSERT INTO follow VALUES (%s, %s, %s)", sql("SELECT * FROM follow"))
    sql("TRUNCATE follow")


def alter_table(campaign: "Campaign", *_: object) -> None:
    """The ALTER waits behind an open transaction, and everyone else behind the ALTER."""
    table = campaign.chance.choice(["follow", "friend"])
    reader, alterer = (campaign.healing.enter_context(campaign.app.mysql.connect(campaign.app.database))
                       for _ in range(2))
    reader("BEGIN")
    reader(f"SELECT * FROM {table} LIMIT 1")
    campaign.meanwhile(lambda: alterer(f"ALTER TABLE {table} FORCE"))
    wait_until(lambda: reader("""SELECT 1 FROM information_schema.PROCESSLIST
        WHERE INFO LIKE 'ALTER%' AND STATE LIKE '%metadata lock'"""), "the ALTER to wait")
    campaign.for_a_while(lambda: reader("COMMIT"))


def redis_full(campaign: "Campaign", *_: object) -> None:
    client = campaign.app.redis
    client.config_set("maxmemory", 1)
    campaign.for_a_while(lambda: client.config_set("maxmemory", 0))


def redis_evicts(campaign: "Campaign", *_: object) -> None:
    client = campaign.app.redis
    campaign.healing.callback(client.config_set, "maxmemory-policy", "noeviction")
    client.config_set("maxmemory-policy", "allkeys-random")
    client.config_set("maxmemory", client.info("memory")["used_memory"] - campaign.chance.randrange(100_000))
    campaign.for_a_while(lambda: client.config_set("maxmemory", 0))


def redis_loads(campaign: "Campaign", *_: object) -> None:
    client = campaign.app.redis
    client.config_set("key-load-delay", campaign.chance.randrange(1000, 8000))
    campaign.healing.callback(client.config_set, "key-load-delay", 0)
    loading = campaign.meanwhile(lambda: client.execute_command("DEBUG", "RELOAD"))
    wait_until(lambda: loading() or client.info("persistence")["loading"], "Redis to load")


def expire_keys(campaign: "Campaign", *_: object) -> None:
    pipeline = campaign.app.redis.pipeline()
    for user in campaign.chance.sample(range(1, STILL_USERS + 1), STILL_USERS // 2):
        pipeline.pexpire(f"friend:{user}", 1)
    pipeline.execute()
    time.sleep(0.002)


def fill_disk(campaign: "Campaign", *_: object) -> None:
    pid = campaign.daemon.pid
    limits = resource.prlimit(pid, resource.RLIMIT_FSIZE)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (0, limits[1]))
    campaign.for_a_while(lambda: resource.prlimit(pid, resource.RLIMIT_FSIZE, limits))


def kill_daemon(campaign: "Campaign", *_: object) -> None:
    def kill() -> None:
        time.sleep(campaign.chance.random() / 500)
        campaign.daemon.kill()

    campaign.healing.callback(campaign.start_daemon)
    campaign.meanwhile(kill)


FAULTS = {
    "sql_connection_cut": Fault(cut, server="mysql"),
    "redis_connection_cut": Fault(cut, server="redis"),
    "sql_reply_stalled": Fault(stall, server="mysql"),
    "redis_reply_stalled": Fault(stall, server="redis"),
    "commit_answer_lost": Fault(lose_answer, rb"COMMIT$|INSERT INTO", "mysql"),
    "redis_answer_lost": Fault(lose_answer, WRITE, "redis"),
    "mysql_killed": Fault(kill_mysql),
    "redis_killed": Fault(kill_redis),
    "read_only": Fault(read_only),
    "follow_truncated": Fault(truncate_follow, WRITE + rb"|NOWAIT", changes_truth=True),
    "metadata_lock": Fault(alter_table),
    "redis_out_of_memory": Fault(redis_full),
    "redis_evicting": Fault(redis_evicts, drops_keys=True),
    "redis_loading": Fault(redis_loads),
    "keys_expiring": Fault(expire_keys, server="redis", drops_keys=True),
    "state_disk_full": Fault(fill_disk),
    "daemon_killed": Fault(kill_daemon),
}


class Campaign:
    """`app` needs servers of its own, Redis with REDIS_OPTIONS. `outcomes` tallies the faulty runs by fault."""

    def __init__(self, app: App, seed: int, cleanup: ExitStack) -> None:
        self.app, self.seed = app, seed
        self.chance = random.Random(seed)
        self.outcomes: dict[str, Counter[str]] = defaultdict(Counter)
        self.longest_run = 0.0
        self.healing = ExitStack()
        self._run_over = threading.Event()
        self._helpers = cleanup.enter_context(ThreadPoolExecutor(4))
        app.fill(STILL_USERS, 8, seed)
        self._truth = app.truth()
        self.proxy = FaultProxy(app)
        cleanup.callback(self.proxy.close)
        self.writer = PatientWriter(app, seed)
        cleanup.callback(self.writer.close)
        app.configure({"daemon": {"schedule": "off"}})
        self.start_daemon()

    def start_daemon(self) -> None:
        self.daemon: Daemon = self.app.serve(prefix=IGNORING_FILE_LIMIT)

    def some_bytes(self) -> int:
        """Most replies are a few bytes long, and some are thousands."""
        return int(2 ** self.chance.uniform(0, 12)) - 1

    def meanwhile(self, action: Callable[[], object]) -> Callable[[], bool]:
        """Run `action` beside the faulty run. Returns a test of whether it is done."""
        future = self._helpers.submit(action)
        self.healing.callback(future.result, PATIENCE)
        return future.done

    def for_a_while(self, mend: Callable[[], object]) -> None:
        """Let the fault last for a moment or, more often, for the rest of the run, but at most a few seconds."""
        seconds = self.chance.choice([0.02, 0.2, 2.5, 2.5])
        self.meanwhile(lambda: (self._run_over.wait(seconds), mend()))

    def configure(self, changes: Sections) -> None:
        self.app.configure(changes)
        self.daemon.ctl("reload").expect(0)

    def play(self, number: int, name: str, settings: Optional[Sections] = None) -> None:
        """One round. `settings` are merged into the configuration first, and stay there."""
        self.chance = random.Random(f"{self.seed} {number}")
        if settings:
            self.configure(settings)
        # A run's length varies, so the request that the fault waits for may never come. Then aim earlier.
        reach = 1.0
        try:
            while not self._attempt(name, reach):
                reach /= 2
                assert reach > 1e-4, "the fault never strikes"
        except BaseException as error:
            error.add_note(f"round {number} of seed {self.seed}: {name}\n{self.daemon.err[-3000:]}")
            raise

    def _attempt(self, name: str, reach: float) -> bool:
        app, chance, fault = self.app, self.chance, FAULTS[name]
        lazy = fault.drops_keys and chance.random() < 0.5
        self._damage()
        rows = {row for row in app.snapshot()[0] if row[1:3] in self._truth}
        members = app.members() & self._truth
        self.configure({"mysql": {"timeout": "1s"}, "redis": {"timeout": "0.3s"},
                        "cache friends": {"mode": "lazy" if lazy else "mirror"},
                        "repair": {"workers": chance.choice([1, 2, 4]), "slice": chance.choice([10, 5000]),
                                   "settle": chance.choice(["0s", "0.02s"])}})
        with self._faulty(fault, reach):
            started = time.monotonic()
            result = self.daemon.ctl("run", "--wait", "--json")
            self.longest_run = max(self.longest_run, time.monotonic() - started)
        assert self.daemon.running(), "the daemon has ended"
        killed = name == "daemon_killed" and self.proxy.sprung and not result.out
        outcome = "killed" if killed else report_of(
            result, "clean", "repaired", "incomplete", "refused", "failed")["outcome"]

        assert not rows - set(app.snapshot()[0]), f"right rows were lost by {result}"
        held = app.members()
        present = {owner for owner, _ in held}
        kept = {pair for pair in members if pair[0] in present or not fault.drops_keys}
        assert not kept - held, f"the right members {kept - held} were lost by {result}"
        if outcome in ("clean", "repaired") and not fault.changes_truth:
            app.assert_right(cache=not fault.drops_keys)
            assert_same_pairs("cache", {pair for pair in held if pair[0] <= STILL_USERS},
                              {pair for pair in self._truth if pair[0] in present})

        self._quiet_run()
        assert not rows - set(app.snapshot()[0]), "right rows were lost after the fault"
        if self.proxy.sprung:
            self.outcomes[name][outcome] += 1
        return self.proxy.sprung

    def _damage(self) -> None:
        app, truth = self.app, sorted(self._truth)
        for add, remove in ((app.add_rows, app.remove_rows), (app.add_members, app.remove_members)):
            remove(self.chance.sample(truth, 12))
            add({(a, b) for a, b in (self.chance.sample(range(1, STILL_USERS + 1), 2) for _ in range(12))}
                - self._truth)

    @contextmanager
    def _faulty(self, fault: Fault, reach: float) -> Iterator[None]:
        pattern = fault.pattern or self.chance.choice([ANY, WRITE])
        usual = 8 if pattern != ANY else 30 if fault.server == "redis" else 200
        self._run_over.clear()
        self.writer.resume()
        self.proxy.arm(lambda link, request: fault.strike(self, link, request), pattern,
                       int(self.chance.random() * usual * reach), fault.server)
        with self.healing:
            try:
                yield
            finally:
                self._run_over.set()
                self.proxy.disarm()
        self.writer.rest()

    def _quiet_run(self) -> None:
        self.configure({"mysql": {"timeout": None}, "redis": {"timeout": None}, "cache friends": {"mode": "mirror"}})
        report_of(self.daemon.ctl("run", "--wait", "--json"), "clean", "repaired")
        self.app.assert_right()

    def summary(self) -> str:
        lines = [f"{name:22} {sum(tally.values()):5}  " + ", ".join(f"{n} {each}" for each, n in tally.most_common())
                 for name, tally in self.outcomes.items()]
        total: Counter[str] = sum(self.outcomes.values(), Counter())
        return "\n".join([*lines, f"{sum(total.values())} rounds of seed {self.seed}: {dict(total.most_common())};"
                          f" {self.writer.changes} changes by the writer; longest run {self.longest_run:.1f} s"])
