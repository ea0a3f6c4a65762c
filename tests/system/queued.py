"""Applications that keep working beside a run, and the counters that they keep."""

import itertools
import threading
from collections import deque
from contextlib import contextmanager
from typing import Callable, Iterator

import pymysql

from application import App, Pair, both_ways
from servers import Row
from support import wait_until


def count_fans(app: App) -> None:
    """Adds the target [counter fans], in user(id, fans), right for everyone who has a follower."""
    app.sql("CREATE TABLE user (id BIGINT PRIMARY KEY, fans INT NOT NULL)")
    app.sql("INSERT INTO user SELECT follow_user_id, COUNT(*) FROM follow GROUP BY 1")
    app.configure({"counter fans": {"holds": "followers", "table": "user", "owner": "id", "column": "fans"}})


def counter_errors(app: App) -> dict[int, int]:
    """By how much each wrong counter is too high."""
    return {user: error for user, error in app.sql(
        "SELECT id, fans - (SELECT COUNT(*) FROM follow WHERE follow_user_id = user.id) FROM user") if error}


@contextmanager
def repeating(step: Callable[[], object], pause: float = 0.02) -> Iterator[None]:
    """Calls `step` again and again, from before the block begins until it ends."""
    stopping = threading.Event()
    failures: list[Exception] = []

    def repeat() -> None:
        try:
            while not stopping.wait(pause):
                step()
        except Exception as error:
            failures.append(error)

    step()
    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join()
    if failures:
        raise failures[0]


class QueuedApplication:
    """Makes friends of new users, and loses nothing. It needs `count_fans`.

    It writes the follows and Redis itself, and the friend rows and counters through a queue, whose
    consumer can be stopped. Those are plain statements: `errors` holds the ones that failed.
    """

    def __init__(self, app: App) -> None:
        self.errors: list[Exception] = []
        self.friendships = 0
        self._app = app
        self._sql = app.connect()
        self._users = itertools.count(100_000)
        self._queue: deque[tuple[str, Row]] = deque()
        self._consuming = True
        self._lock = threading.Lock()

    def befriend(self) -> Pair:
        with self._lock:
            a, b = next(self._users), next(self._users)
            self._sql("INSERT INTO user (id, fans) VALUES (%s, 0), (%s, 0)", a, b)
            self._sql("INSERT INTO follow (my_user_id, follow_user_id) VALUES (%s, %s), (%s, %s)", a, b, b, a)
            self._app.add_members(both_ways([(a, b)]))
            for pair in both_ways([(a, b)]):
                self._queue.append(("INSERT INTO friend (my_user_id, friend_user_id) VALUES (%s, %s)", pair))
                self._queue.append(("UPDATE user SET fans = fans + 1 WHERE id = %s", pair[1:]))
            self._consume()
            self.friendships += 1
            return a, b

    @contextmanager
    def working(self) -> Iterator[None]:
        """Makes up to twenty friendships a second for the length of the block."""
        with repeating(self.befriend, 0.05):
            wait_until(lambda: self.friendships > 1, "the application to begin")
            yield

    @contextmanager
    def consumer_stopped(self) -> Iterator[None]:
        """The consumer catches up when the block ends."""
        with self._lock:
            self._consuming = False
        yield
        with self._lock:
            self._consuming = True
            self._consume()

    def _consume(self) -> None:
        while self._consuming and self._queue:
            statement, values = self._queue.popleft()
            try:
                self._sql(statement, *values)
            except pymysql.Error as error:
                self.errors.append(error)
