"""The watch, beside an application that loses some of its derived writes."""

import random
import threading
import time
from dataclasses import dataclass
from typing import Any

from dataset import DATABASE, Dataset
from measure import MB, percentile, process_cpu, process_memory, side_by_side
from servers import Session
from trial import LARGE, Trial, case
from watches import await_watch, history

CHANGES_A_SECOND = 2000
SECONDS = 40
SETTLE = 5
LOST = 0.01
CONNECTIONS = 16
IDLE_SECONDS = 10

# One round trip a change, so that Python can keep the pace.
PROCEDURE = f"""CREATE PROCEDURE scratch.change_follow(a BIGINT, b BIGINT, adds BOOL, derives BOOL) BEGIN
    START TRANSACTION;
    IF adds THEN
        INSERT INTO {DATABASE}.follow (my_user_id, follow_user_id) VALUES (a, b);
    ELSE
        DELETE FROM {DATABASE}.follow WHERE my_user_id = a AND follow_user_id = b;
    END IF;
    IF derives AND adds THEN
        INSERT INTO {DATABASE}.friend (my_user_id, friend_user_id) VALUES (a, b), (b, a);
    ELSEIF derives THEN
        DELETE FROM {DATABASE}.friend WHERE my_user_id = a AND friend_user_id = b;
        DELETE FROM {DATABASE}.friend WHERE my_user_id = b AND friend_user_id = a;
    END IF;
    COMMIT;
END"""


@dataclass
class Change:
    """A follow or an unfollow. If it makes or ends a friendship, `table` and `cache` say whether those hear of it."""

    lane: int
    a: int
    b: int
    adds: bool
    derives: bool = False
    table: bool = False
    cache: bool = False
    made: float = 0


def plan_changes(data: Dataset) -> list[Change]:
    """Strangers become friends and, once a lost write has had time to heal, strangers again."""
    chance = random.Random(1)
    users = (data.home / "users.txt").read_text().split()
    pairs: dict[tuple[int, ...], None] = {}
    while len(pairs) < CHANGES_A_SECOND * SECONDS // 4:
        a, b = sorted(map(int, chance.sample(users, 2)))
        if not data.sql("SELECT 1 FROM follow WHERE my_user_id = %s AND follow_user_id = %s"
                        " OR my_user_id = %s AND follow_user_id = %s", a, b, b, a):
            pairs[a, b] = None
    apart = (SETTLE + 3) * CHANGES_A_SECOND // 2
    ordered = []
    for number, (a, b) in enumerate(pairs):
        lane = number % CONNECTIONS
        for place, adds in ((number + 100, True), (number + 100 + apart, False)):
            ordered.append((place - 100 if adds else place + 100, Change(lane, a, b, adds)))
            ordered.append((place, Change(lane, b, a, adds, True, chance.random() >= LOST, chance.random() >= LOST)))
    return [change for _, change in sorted(ordered, key=lambda each: each[0])]


class LossyApplication:
    """Makes the changes at a steady rate, and times each lost write until its target shows it."""

    def __init__(self, data: Dataset, changes: list[Change]) -> None:
        self.errors: list[Exception] = []
        self.lost = 0
        self.heal_times: list[float] = []
        self._data = data
        self._changes = changes
        self._unhealed: list[tuple[Change, str]] = []
        self._lock = threading.Lock()
        self._began = self._ended = 0.0

    def run(self) -> float:
        """Returns the changes a second that it reached."""
        looker = threading.Thread(target=self._look)
        self._began = time.monotonic()
        looker.start()
        try:
            side_by_side(self._work, range(CONNECTIONS))
        finally:
            self._ended = time.monotonic()
            looker.join()
        return len(self._changes) / (self._ended - self._began)

    def _work(self, lane: int) -> None:
        sql, cache = self._data.connect(), self._data.cache.connect()
        made: dict[tuple[int, int], float] = {}
        for number, change in enumerate(self._changes):
            if change.lane == lane:
                # A lane that makes up for lost time must not take back a change that is still settling.
                due = max(self._began + number / CHANGES_A_SECOND, made.get((change.a, change.b), 0) + SETTLE + 2)
                time.sleep(max(0, due - time.monotonic()))
                try:
                    self._make(sql, cache, change)
                    made[change.a, change.b] = change.made
                except Exception as error:
                    self.errors.append(error)
                    sql("ROLLBACK")

    def _make(self, sql: Session, cache: Any, change: Change) -> None:
        a, b = change.a, change.b
        sql(f"CALL scratch.change_follow({a}, {b}, {change.adds}, {change.table})")
        change.made = time.monotonic()
        if change.cache:
            verb = "SADD" if change.adds else "SREM"
            cache.eval(f"redis.call('{verb}', KEYS[1], ARGV[2]) redis.call('{verb}', KEYS[2], ARGV[1])",
                       2, f"friend:{a}", f"friend:{b}", a, b)
        for target, heard in (("table", change.table), ("cache", change.cache)):
            if change.derives and not heard:
                with self._lock:
                    self.lost += 1
                    self._unhealed.append((change, target))

    def _is_healed(self, sql: Session, change: Change, target: str) -> bool:
        return all(change.adds == bool(
            self._data.redis.sismember(f"friend:{owner}", member) if target == "cache"
            else sql("SELECT 1 FROM friend WHERE my_user_id = %s AND friend_user_id = %s", owner, member))
            for owner, member in ((change.a, change.b), (change.b, change.a)))

    def _look(self) -> None:
        sql = self._data.connect()
        while not self._ended or (self._unhealed and time.monotonic() < self._ended + 4 * SETTLE):
            time.sleep(0.02)
            with self._lock:
                due = [each for each in self._unhealed if time.monotonic() > each[0].made + SETTLE]
            for change, target in due:
                if self._is_healed(sql, change, target):
                    self.heal_times.append(time.monotonic() - change.made)
                    with self._lock:
                        self._unhealed.remove((change, target))


def measure_watch(trial: Trial, data: Dataset) -> None:
    changes = plan_changes(data)
    data.sql(PROCEDURE)
    data.repair(outcome="clean")  # The limits are shares of what the last full run read.
    data.configure({"watch": {"enabled": "yes"}, "repair": {"settle": f"{SETTLE}s"}, "daemon": {"schedule": "off"}})
    daemon = data.serve()
    await_watch(daemon, state="following")
    application = LossyApplication(data, changes)
    data.distrust()
    rate = application.run()
    status = await_watch(daemon, queue=0)
    busy = process_cpu(daemon.pid)
    time.sleep(IDLE_SECONDS)
    idle = process_cpu(daemon.pid) - busy
    memory = process_memory(daemon.pid, "VmHWM")
    daemon.stop().expect(0)
    assert status["gaps"] == 0, daemon.err
    data.verify()

    written = sum(target["fixed"] for report in history(data) for target in report["targets"].values())
    times = application.heal_times
    trial.record("follow changes a second", rate, "", at_least=CHANGES_A_SECOND * 0.98)
    trial.record(f"healed within settle + 0.5 s, of {application.lost:,} lost writes",
                 100 * sum(seconds <= SETTLE + 0.5 for seconds in times) / application.lost, "%", at_least=99)
    for bound in (SETTLE + 0.5, 2 * SETTLE):
        trial.record(f"healed within {bound} s, by the daemon's own histogram",
                     100 * status["healed"]["buckets"][str(bound)] / status["healed"]["count"], "%")
    trial.record("time to heal beyond settle, median", (percentile(times, 50) - SETTLE) * 1000, "ms")
    trial.record("time to heal beyond settle, longest", (max(times) - SETTLE) * 1000, "ms")
    trial.record("never healed by the watch", max(0, application.lost - written // 2), "", at_most=0)
    trial.record("written beyond the lost writes", max(0, written - 2 * application.lost), "", at_most=0)
    trial.record("failed changes", len(application.errors), "", at_most=0)
    trial.record("peak memory", memory / MB, "MB", at_most=40)
    trial.record("CPU under load, of one core", 100 * busy * rate / len(changes), "%")
    trial.record("CPU when nothing changes, of one core", 100 * idle / IDLE_SECONDS, "%", at_most=0.2)


@case("watch", LARGE)
def watch(trial: Trial) -> None:
    """The watch beside 2,000 follow changes a second, 1% of whose derived writes are lost."""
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
