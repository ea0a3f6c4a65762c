"""An application that writes a follow first, and what derives from it a little later, through queues."""

import itertools
import random
import threading
import time
from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Callable, Optional

import pymysql
import redis

from application import App, Pair, both_ways
from campaign_data import BUSY_USERS, COUNTERS, Cell, is_no_worse, true_counts
from servers import Session
from support import PATIENCE


@dataclass(frozen=True)
class Change:
    """A follow was made or withdrawn."""

    number: int
    pair: Pair
    friends: bool
    steps: dict[Cell, int]
    counts: Counter[Cell]  # The true counts after it.
    begun: float  # The follow was committed no earlier.
    due: float


class Worker:
    """A thread that does its jobs in order, with an SQL connection of its own."""

    def __init__(self, app: App) -> None:
        self._app = app
        self._thread = ThreadPoolExecutor(1)
        self._jobs: list[Future[None]] = []
        self._session: Optional[Session] = None
        self._closing = False

    def submit(self, job: Callable[..., None], *arguments: object) -> None:
        self._jobs.append(self._thread.submit(job, *arguments))

    def drain(self) -> None:
        while self._jobs:
            self._jobs[0].result(PATIENCE)
            del self._jobs[0]

    def sql(self) -> Session:
        self._session = self._session or self._app.mysql.connect(self._app.database)
        return self._session

    def insist(self, write: Callable[[], object]) -> None:
        """Repeat `write` until a server confirms it. An attempt that failed may still have taken effect."""
        while not self._closing:
            try:
                write()
                return
            except (pymysql.OperationalError, pymysql.InterfaceError, pymysql.InternalError, redis.RedisError):
                self.disconnect()
                time.sleep(0.01)

    def close(self) -> None:
        self._closing = True
        self._thread.shutdown(cancel_futures=True)
        self.disconnect()

    def disconnect(self) -> None:
        if self._session:
            self._session.close()
        self._session = None


class LaggingWriter:
    """Follows and unfollows among BUSY_USERS. It adds to counters and never recounts, so a wrong write stays.

    SQL and Redis have a queue each, so that a fault of Redis does not delay the counters.
    """

    def __init__(self, app: App) -> None:
        self.changes = 0
        self.longest_lag = 0.0  # From a follow to its counters, since `start`.
        self.wrong_counters: list[str] = []  # Those that it met before any lag passed `settle`.
        self._settle = 0.0
        self._offsets: Counter[Cell] = Counter()
        self._follows: set[Pair] = set()
        self._changed_at = dict.fromkeys(itertools.combinations(BUSY_USERS, 2), float("-inf"))
        self._redis = app.cache.connect()
        self._resting = threading.Event()
        self._draining = threading.Lock()
        self._workers = self._front, self._sql_queue, self._redis_queue = Worker(app), Worker(app), Worker(app)
        app.sql("CREATE TABLE applied (id INT PRIMARY KEY, number BIGINT NOT NULL)")
        app.sql("INSERT INTO applied VALUES (1, 0)")

    @property
    def kept_up(self) -> bool:
        """Whether every lag since `start` was within `settle`, as mutuald assumes."""
        return self.longest_lag < self._settle

    def start(self, seed: float, settle: float, seconds: float, offsets: Counter[Cell]) -> None:
        """Make changes for `seconds`. `offsets` says by how much the counters were damaged."""
        self._settle, self._offsets, self.longest_lag, self.wrong_counters = settle, offsets, 0.0, []
        self._resting.clear()
        self._front.submit(self._make_changes, random.Random(seed), time.monotonic() + seconds)

    def rest(self) -> None:
        """Stop making changes, and return once the queues are empty."""
        self._resting.set()
        with self._draining:
            for worker in self._workers:
                worker.drain()

    def disconnect(self) -> None:
        """It must be at rest. It connects again when it is started."""
        for worker in self._workers:
            worker.disconnect()

    def close(self) -> None:
        self._resting.set()
        for worker in self._workers:
            worker.close()

    def _make_changes(self, chance: random.Random, end: float) -> None:
        # At the quickest pace no counter stands still for `settle`; at the slowest, most do.
        pause = self._settle / chance.choice([5, 15, 40])
        lag = self._settle * chance.uniform(0.1, 0.6)
        while not self._resting.is_set() and (now := time.monotonic()) < end:
            # A follow or friendship that is made and withdrawn between two samples of a counter is invisible.
            rested = [pair for pair, moment in self._changed_at.items() if now - moment > self._settle]
            if rested:
                pair = chance.choice(rested)
                a, b = chance.sample(pair, 2)
                self._toggle(a, b, lag)
                self._changed_at[pair] = time.monotonic()
            self._resting.wait(chance.uniform(0, 2 * pause))

    def _toggle(self, a: int, b: int, lag: float) -> None:
        self._follows ^= {(a, b)}
        made, returned = (a, b) in self._follows, (b, a) in self._follows
        begun = time.monotonic()
        self._front.insist(lambda: self._front.sql()(
            "INSERT IGNORE INTO follow (my_user_id, follow_user_id) VALUES (%s, %s)" if made else
            "DELETE FROM follow WHERE my_user_id = %s AND follow_user_id = %s", a, b))
        self.changes += 1
        cells = [("following", a), ("followers", b)] + [("friends", a), ("friends", b)] * returned
        change = Change(self.changes, (a, b), made and returned, dict.fromkeys(cells, 1 if made else -1),
                        true_counts(self._follows), begun, begun + lag)
        self._sql_queue.submit(self._consume, self._sql_queue, self._write_tables, change)
        self._redis_queue.submit(self._consume, self._redis_queue, self._write_sets, change)

    @staticmethod
    def _consume(queue: Worker, write: Callable[[Change], None], change: Change) -> None:
        time.sleep(max(0.0, change.due - time.monotonic()))
        queue.insist(lambda: write(change))

    def _write_sets(self, change: Change) -> None:
        for owner, member in both_ways([change.pair]):
            (self._redis.sadd if change.friends else self._redis.srem)(f"friend:{owner}", member)

    def _write_tables(self, change: Change) -> None:
        sql = self._sql_queue.sql()
        sql("BEGIN")
        # The number commits with the writes, so a change whose commit went unanswered is not counted twice.
        if sql.value("SELECT number FROM applied FOR UPDATE") < change.number:
            sql("UPDATE applied SET number = %s", change.number)
            for pair in both_ways([change.pair]):
                sql("INSERT IGNORE INTO friend (my_user_id, friend_user_id) VALUES (%s, %s)" if change.friends else
                    "DELETE FROM friend WHERE my_user_id = %s AND friend_user_id = %s", *pair)
                sql("UPDATE follow SET is_mutual = %s WHERE my_user_id = %s AND follow_user_id = %s",
                    change.friends, *pair)
            for (column, user), step in change.steps.items():
                sql(f"UPDATE user SET {column} = {column} + %s WHERE id = %s", step, user)
        rows = sql("SELECT id, followers, following, friends FROM user WHERE id IN %s", change.pair)
        sql("COMMIT")
        self.longest_lag = max(self.longest_lag, time.monotonic() - change.begun)

        # By the end of the round, mutuald may have corrected a wrong write of its own.
        for user, *values in rows:
            for column, value in zip(COUNTERS, values):
                error, offset = value - change.counts[column, user], self._offsets[column, user]
                if self.kept_up and not is_no_worse(error, offset):
                    self.wrong_counters.append(f"{column} of {user} was off by {error}, damaged by {offset}")
