"""Rounds of one fault each, against the daemon, beside a lagging writer and, in some rounds, the watch.

A round damages every target, starts a repair, and lets a fault strike at a seeded request of the daemon.
The writer keeps to users of its own, so that what is right for the others never changes.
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

from application import App, Sections, report_of
from campaign_data import (BUSY_USERS, STILL_USERS, Damage, assert_all_right, assert_counters_right,
                           assert_pairs_right, fill)
from campaign_writer import LaggingWriter
from fault_proxy import ANY, WRITE, FaultProxy, Link
from programs import Daemon
from support import PATIENCE, wait_until
from watches import await_right, await_watch, watch_status

SMALL_SLICE = 10
REDIS_OPTIONS = ("--appendonly", "yes", "--appendfsync", "no", "--enable-debug-command", "yes",
                 "--loading-process-events-interval-bytes", "1024")

# A write past the limit on file size then fails, as it would on a full disk, instead of ending the program.
IGNORING_FILE_LIMIT = ("env", "--ignore-signal=XFSZ")


@dataclass(frozen=True)
class Fault:
    """`strike` runs while a request is held. What it enters into `Campaign.healing` ends with the faulty run."""

    strike: Callable[["Campaign", Link, bytes], object]
    pattern: Optional[bytes] = None  # By default any request in some rounds, and a write in the others.
    server: Optional[str] = None
    usual: Optional[int] = None  # How many requests of a run match `pattern`, if not as many as write.
    drops_keys: bool = False
    changes_truth: bool = False
    prepare: Callable[["Campaign"], object] = lambda _: None  # Before the damage is done.


def cut(campaign: "Campaign", link: Link, request: bytes) -> None:
    if campaign.chance.random() < 0.4:
        link.request_bytes = campaign.chance.randrange(len(request))
    else:
        link.reply_bytes = campaign.some_bytes()


def stall(campaign: "Campaign", link: Link, _: bytes) -> None:
    link.stalls, link.reply_bytes = True, campaign.some_bytes()


def lose_answer(_: "Campaign", link: Link, __: bytes) -> None:
    link.reply_bytes = 0


def lose_commit_answer(_: "Campaign", link: Link, __: bytes) -> None:
    """A counter is written as an addition, which must not be repeated."""
    link.last_request = rb"COMMIT$"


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
    campaign.healing.callback(sql.many, "INSERT INTO follow VALUES (%s, %s, %s, %s, %s)", sql("SELECT * FROM follow"))
    sql("TRUNCATE follow")


def alter_table(campaign: "Campaign", *_: object) -> None:
    """The ALTER waits behind an open transaction, and everyone else behind the ALTER."""
    table = campaign.chance.choice(["follow", "friend", "user"])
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
    for user in campaign.chance.sample(STILL_USERS, len(STILL_USERS) // 2):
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
    "counter_answer_lost": Fault(lose_commit_answer, rb"UPDATE \S*`user`", "mysql", usual=3),
    "redis_answer_lost": Fault(lose_answer, WRITE, "redis"),
    "mysql_killed": Fault(kill_mysql),
    "redis_killed": Fault(kill_redis),
    "read_only": Fault(read_only),
    "follow_truncated": Fault(truncate_follow, WRITE + rb"|NOWAIT", usual=16, changes_truth=True),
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

    SQL_REQUESTS = 900  # In a usual run. Most are samples of counters.
    faults = FAULTS

    def __init__(self, app: App, seed: int, cleanup: ExitStack) -> None:
        self.app, self.seed = app, seed
        self.chance = random.Random(seed)
        self.outcomes: dict[str, Counter[str]] = defaultdict(Counter)
        self.longest_run = 0.0
        self.rounds_kept_up = self.rounds_watched = 0
        self.healing = ExitStack()
        self._run_over = threading.Event()
        self._helpers = cleanup.enter_context(ThreadPoolExecutor(4))
        self.fill()
        self.proxy = FaultProxy(app)
        cleanup.callback(self.proxy.close)
        self.writer = LaggingWriter(app)
        cleanup.callback(self.writer.close)
        app.configure({"daemon": {"schedule": "off"}})
        self.start_daemon()
        self._quiet_run()  # The watch writes to no target before a full run has seen it.
        self._began = time.monotonic()

    def fill(self) -> None:
        fill(self.app, self.seed)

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
            error.add_note(f"round {number} of seed {self.seed}: {name}, with {self.app.sections['repair']},"
                           f" watch {self._watching}, longest lag {self.writer.longest_lag:.3f} s\n"
                           f"{self.daemon.err[-3000:]}")
            raise

    @property
    def _watching(self) -> bool:
        return self.app.sections.get("watch", {}).get("enabled") == "yes"

    def _attempt(self, name: str, reach: float) -> bool:
        chance, fault = self.chance, self.faults[name]
        lazy = fault.drops_keys and chance.random() < 0.5
        settle = chance.choice([0.1, 0.15, 0.2])
        self.configure({"mysql": {"timeout": "1s"}, "redis": {"timeout": "0.3s"},
                        "cache friends": {"mode": "lazy" if lazy else "mirror"},
                        "repair": {"workers": chance.choice([1, 2, 4]), "slice": chance.choice([SMALL_SLICE, 5000]),
                                   "settle": f"{settle}s"}})
        if self._watching:
            await_watch(self.daemon, state="following")
        fault.prepare(self)
        damage = Damage(self.app, chance)
        # The writer outlasts the run's first writes, and rests long before the run gives up on a busy counter.
        self.writer.start(chance.random(), settle, settle * chance.uniform(1.2, 3), damage.offsets)
        with self._faulty(fault, reach):
            started = time.monotonic()
            result = self.daemon.ctl("run", "--wait", "--json")
            self.longest_run = max(self.longest_run, time.monotonic() - started)
        assert self.daemon.running(), "the daemon has ended"
        killed = name == "daemon_killed" and self.proxy.sprung and not result.out
        outcome = "killed" if killed else report_of(
            result, "clean", "repaired", "incomplete", "refused", "failed")["outcome"]
        try:
            self._assert_no_harm(damage, fault)
            if outcome in ("clean", "repaired") and not fault.changes_truth:
                self._assert_no_drift(fault)
        except AssertionError as error:
            error.add_note(f"after {result}")
            raise

        self._quiet_run()
        self._assert_no_harm(damage, fault)
        if self._watching and watch_status(self.daemon)["state"] == "held":
            assert fault.changes_truth, "the watch was held for no reason"
            self.daemon.ctl("resume").expect(0)
        return self._tally(name, outcome)

    def _assert_no_harm(self, damage: Damage, fault: Fault) -> None:
        assert not self.writer.wrong_counters, f"the writer met wrong counters: {self.writer.wrong_counters[:5]}"
        damage.assert_no_harm(busy_counters=self.writer.kept_up)
        self._assert_between_writes(fault, lambda: damage.assert_members_kept(fault.drops_keys))

    def _assert_between_writes(self, fault: Fault, verify: Callable[[], None]) -> None:
        if self._watching and fault.drops_keys:
            # The watch may be between two of its writes to a key that it is making anew.
            # The wait ends before a retry could fill a key that was left in part.
            await_right(self.daemon, verify, timeout=4)
        else:
            verify()

    def _assert_no_drift(self, fault: Fault) -> None:
        def verify_busy_pairs() -> None:
            assert_pairs_right(self.app, BUSY_USERS, whole_cache=not fault.drops_keys)

        self._assert_between_writes(
            fault, lambda: assert_pairs_right(self.app, STILL_USERS, whole_cache=not fault.drops_keys))
        assert_counters_right(self.app, STILL_USERS)
        if self.writer.kept_up:
            assert_counters_right(self.app, BUSY_USERS)
        if self._watching:
            # A write of the watch may have crossed one of the writer's, and waits for its next look.
            await_right(self.daemon, verify_busy_pairs)
        else:
            verify_busy_pairs()

    def _tally(self, name: str, outcome: str) -> bool:
        """Count the round if its fault struck, and return whether it did."""
        if self.proxy.sprung:
            self.outcomes[name][outcome] += 1
            self.rounds_kept_up += self.writer.kept_up
            self.rounds_watched += self._watching
        return self.proxy.sprung

    @contextmanager
    def _faulty(self, fault: Fault, reach: float) -> Iterator[None]:
        """The writer, which must have been started, is at rest afterwards."""
        pattern = fault.pattern or self.chance.choice([ANY, WRITE])
        writes, requests = (1.5, 24) if fault.server == "redis" else (7, self.SQL_REQUESTS)
        usual = fault.usual or (requests if pattern == ANY else writes)
        if self.app.sections["repair"].get("slice") == SMALL_SLICE:
            usual *= 1.7
        self._run_over.clear()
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
        assert_all_right(self.app)

    def summary(self) -> str:
        lines = [f"{name:22} {sum(tally.values()):5}  " + ", ".join(f"{n} {each}" for each, n in tally.most_common())
                 for name, tally in self.outcomes.items()]
        total: Counter[str] = sum(self.outcomes.values(), Counter())
        rounds = sum(total.values())
        return "\n".join([
            *lines, f"{rounds} rounds of seed {self.seed}: {dict(total.most_common())}",
            f"{self.rounds_watched} with the watch; in {self.rounds_kept_up} the writer's lag stayed within settle",
            f"{self.writer.changes} changes by the writer; longest run {self.longest_run:.1f} s;"
            f" {(time.monotonic() - self._began) / max(rounds, 1):.2f} s a round"])
