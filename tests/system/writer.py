"""An application that follows and unfollows as fast as it can, and keeps its own data right."""

import random
import threading
from typing import Sequence

from application import App, both_ways
from support import wait_until

MODES = ("autocommit", "transaction", "redis_before_commit")


class Writer(threading.Thread):
    """Toggles follows among `users` for the length of a `with` block.

    `changes` counts finished follows and unfollows, and `errors` holds what failed. Its statements
    are plain ones, so a friend row that someone else inserted first is an error. To let it work on
    data that has drifted, it clears a stale friend row before it inserts the follow.
    """

    def __init__(self, app: App, users: Sequence[int], mode: str = "autocommit", seed: int = 1) -> None:
        assert mode in MODES
        super().__init__(daemon=True)
        self.changes = 0
        self.errors: list[Exception] = []
        self._users = users
        self._mode = mode
        self._chance = random.Random(seed)
        self._sql = app.connect()
        self._redis = app.cache.connect()
        self._stopping = threading.Event()

    def __enter__(self) -> "Writer":
        self.start()
        wait_until(lambda: self.changes or self.errors, "the writer's first change")
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self.join()

    def run(self) -> None:
        while not self._stopping.is_set():
            try:
                self._toggle(*self._chance.sample(self._users, 2))
                self.changes += 1
            except Exception as error:
                self.errors.append(error)
                self._sql.close()
                return

    def _follows(self, a: int, b: int) -> bool:
        return bool(self._sql("SELECT 1 FROM follow WHERE my_user_id = %s AND follow_user_id = %s", a, b))

    def _toggle(self, a: int, b: int) -> None:
        following, returned = self._follows(a, b), self._follows(b, a)
        pairs = both_ways([(a, b)]) if returned else []
        if self._mode != "autocommit":
            self._sql("BEGIN")
        if following:
            self._sql("DELETE FROM follow WHERE my_user_id = %s AND follow_user_id = %s", a, b)
            for pair in pairs:
                self._sql("DELETE FROM friend WHERE my_user_id = %s AND friend_user_id = %s", *pair)
        else:
            for pair in pairs:
                self._sql("DELETE FROM friend WHERE my_user_id = %s AND friend_user_id = %s", *pair)
            self._sql("INSERT INTO follow (my_user_id, follow_user_id) VALUES (%s, %s)", a, b)
            for pair in pairs:
                self._sql("INSERT INTO friend (my_user_id, friend_user_id) VALUES (%s, %s)", *pair)
        if self._mode == "transaction":
            self._sql("COMMIT")
        for owner, member in pairs:
            (self._redis.srem if following else self._redis.sadd)(f"friend:{owner}", member)
        if self._mode == "redis_before_commit":
            self._sql("COMMIT")
