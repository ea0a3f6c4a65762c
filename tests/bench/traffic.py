"""An application that makes follows at a steady rate, and keeps its own derived data right."""

import random
import threading
import time
from contextlib import contextmanager
from typing import Any, Iterator

from dataset import Dataset
from measure import side_by_side
from servers import Session

CONNECTIONS = 8
RETURNS = 0.29  # of pairs, which makes 45% of follows


class Traffic:
    """`latencies` run from when a follow was due until it was committed and cached.

    `errors` holds the statements that failed.
    """

    def __init__(self, data: Dataset, rate: float, seed: int = 1) -> None:
        self.latencies: list[float] = []
        self.errors: list[Exception] = []
        self._data = data
        self._interval = CONNECTIONS / rate
        self._seed = seed
        self._users = (data.home / "users.txt").read_text().split()
        self._sessions = [data.connect() for _ in range(CONNECTIONS)]
        self._friends: list[tuple[int, int]] = []
        self._stopping = threading.Event()

    @contextmanager
    def running(self) -> Iterator[None]:
        self._data.distrust()
        self._stopping.clear()
        thread = threading.Thread(target=side_by_side, args=[self._work, range(CONNECTIONS)])
        thread.start()
        try:
            yield
        finally:
            self._stopping.set()
            thread.join()

    def take_back(self) -> None:
        """Remove what was written, all of which must still be there."""
        data = self._data
        removed = data.redis.pipeline(transaction=False)
        with data.sql.connection.cursor() as cursor:
            cursor.execute("BEGIN")
            rows = 0
            for owner, member in self._friends:
                rows += cursor.execute("DELETE FROM friend WHERE my_user_id = %s AND friend_user_id = %s",
                                       (owner, member))
                removed.srem(f"friend:{owner}", member)
            cursor.execute("DELETE FROM follow WHERE id > %s", (data.facts["last_follow"],))
            cursor.execute("COMMIT")
        assert rows == sum(removed.execute()) == len(self._friends), "the application's friends were removed"
        self._friends.clear()

    def _strangers(self, number: int) -> Iterator[tuple[int, int]]:
        """Follows between users who had none. Each connection has users of its own, so they never conflict."""
        chance = random.Random(f"{self._seed} {number}")
        users = self._users[number::CONNECTIONS]
        while True:
            a, b = map(int, chance.sample(users, 2))
            if not self._sessions[number]("SELECT 1 FROM follow WHERE my_user_id = %s AND follow_user_id = %s"
                                          " OR my_user_id = %s AND follow_user_id = %s", a, b, b, a):
                yield a, b
                if chance.random() < RETURNS:
                    yield b, a

    def _work(self, number: int) -> None:
        sql, cache = self._sessions[number], self._data.cache.connect()
        due = time.monotonic() + self._interval * number / CONNECTIONS
        for a, b in self._strangers(number):
            if self._stopping.wait(due - time.monotonic()):
                return
            try:
                self._follow(sql, cache, a, b)
            except Exception as error:
                self.errors.append(error)
                sql("ROLLBACK")
            self.latencies.append(time.monotonic() - due)
            due += self._interval

    def _follow(self, sql: Session, cache: Any, a: int, b: int) -> None:
        sql("BEGIN")
        sql("INSERT INTO follow (my_user_id, follow_user_id) VALUES (%s, %s)", a, b)
        returned = sql("SELECT 1 FROM follow WHERE my_user_id = %s AND follow_user_id = %s", b, a)
        if returned:
            sql("INSERT INTO friend (my_user_id, friend_user_id) VALUES (%s, %s), (%s, %s)", a, b, b, a)
        sql("COMMIT")
        if returned:
            cache.pipeline(transaction=False).sadd(f"friend:{a}", b).sadd(f"friend:{b}", a).execute()
            self._friends += [(a, b), (b, a)]
