"""An application that loses some of its derived writes, and times how long each stays wrong.

It commits many changes at a time, so that it leaves most of a small machine to the watch.
"""

import random
import time
from collections import Counter
from dataclasses import dataclass
from typing import Any

from application import Pair, both_ways
from dataset import Dataset

CHANGES_A_SECOND = 5000
CHANGES_A_COMMIT = 50
SECONDS = 40
LOST = 0.01
SECONDS_AS_FRIENDS = 10  # Time for a lost write to heal, before the application's own would hide it.
COUNTERS = {"follow_count": "following", "fan_count": "followers"}


@dataclass(frozen=True)
class Change:
    """A follow or an unfollow, which may make or end a friendship."""

    pair: Pair
    adds: bool
    derives: bool


@dataclass
class Loss:
    """`target` is "table", "cache" or the column of a counter, which is `pair[0]`'s."""

    target: str
    pair: Pair
    adds: bool
    made: float = 0
    seconds: float = float("inf")


def listed(pairs: list[Pair]) -> str:
    return ",".join(f"({a},{b})" for a, b in pairs)


def matching(member: str, pairs: list[Pair]) -> str:
    return " OR ".join(f"my_user_id = {a} AND {member} = {b}" for a, b in pairs)


class LossyTraffic:
    """Strangers become friends, and then strangers again. Users are followed in proportion to their fans."""

    def __init__(self, data: Dataset) -> None:
        self._chance = random.Random(1)
        self._sql, self._cache = data.connect(), data.cache.connect()
        users = self._sql("SELECT id, follow_count, fan_count FROM user")
        self._counts = {column: {row[0]: row[place] for row in users} for place, column in enumerate(COUNTERS, 1)}
        self._plan = self._plan_changes(data, [row[0] for row in users], [row[2] for row in users])
        self._losses: list[Loss] = []
        self._unhealed: list[Loss] = []
        self.changes = len(self._plan)

    def _plan_changes(self, data: Dataset, users: list[int], fans: list[int]) -> list[Change]:
        count = CHANGES_A_SECOND * SECONDS // 4
        drawn = zip(self._chance.choices(users, k=count), self._chance.choices(users, fans, k=count))
        pairs = list({frozenset(pair): pair for pair in drawn if pair[0] != pair[1]}.values())
        known = {frozenset(row) for first in range(0, len(pairs), 100) for row in data.sql(
            "SELECT my_user_id, follow_user_id FROM follow WHERE " +
            matching("follow_user_id", both_ways(pairs[first:first + 100])))}
        apart = SECONDS_AS_FRIENDS * CHANGES_A_SECOND // 2
        ordered = []
        for number, (a, b) in enumerate(pair for pair in pairs if frozenset(pair) not in known):
            ordered += [(number, Change((b, a), True, False)), (number + 100, Change((a, b), True, True)),
                        (number + 100 + apart, Change((a, b), False, True)),
                        (number + 200 + apart, Change((b, a), False, False))]
        return [change for _, change in sorted(ordered, key=lambda each: each[0])]

    def run(self) -> float:
        """Returns the changes a second that it reached."""
        began = time.monotonic()
        # The watch judges the application's pace by later follows, and the end has only unfollows.
        last_follow = max(place for place, change in enumerate(self._plan) if change.adds)
        for number, first in enumerate(range(0, self.changes, CHANGES_A_COMMIT)):
            time.sleep(max(0.0, began + first / CHANGES_A_SECOND - time.monotonic()))
            self._make(self._plan[first:first + CHANGES_A_COMMIT],
                       LOST if first < last_follow - 3 * CHANGES_A_SECOND else 0)
            if number % 20 == 0:
                self._look()
        return self.changes / (time.monotonic() - began)

    def heal_times(self, target: str) -> list[float]:
        return [loss.seconds for loss in self._losses if loss.target == target]

    def _make(self, changes: list[Change], lost: float) -> None:
        losses: list[Loss] = []

        def heard(target: str, pair: Pair, adds: bool) -> bool:
            if self._chance.random() >= lost:
                return True
            losses.append(Loss(target, pair, adds))
            return False

        self._sql("BEGIN")
        self._write_pairs("follow", "follow_user_id", [(change.pair, change.adds) for change in changes])
        self._write_pairs("friend", "friend_user_id", [
            (pair, change.adds) for change in changes if change.derives and heard("table", change.pair, change.adds)
            for pair in both_ways([change.pair])])
        for end, column in enumerate(COUNTERS):
            steps: Counter[int] = Counter()
            for change in changes:
                user, step = change.pair[end], 1 if change.adds else -1
                self._counts[column][user] += step
                steps[user] += step * heard(column, (user, 0), change.adds)
            cases = " ".join(f"WHEN {user} THEN {step}" for user, step in steps.items())
            self._sql(f"UPDATE user SET {column} = {column} + CASE id {cases} END"
                      f" WHERE id IN ({','.join(map(str, steps))})")
        self._sql("COMMIT")
        made = time.monotonic()
        words = [word for change in changes if change.derives and heard("cache", change.pair, change.adds)
                 for owner, member in both_ways([change.pair])
                 for word in ("SADD" if change.adds else "SREM", f"friend:{owner}", member)]
        cache: Any = self._cache
        cache.eval("for i = 1, #ARGV, 3 do redis.call(ARGV[i], ARGV[i + 1], ARGV[i + 2]) end", 0, *words)
        for loss in losses:
            loss.made = made
        self._losses += losses
        self._unhealed += losses

    def _write_pairs(self, table: str, member: str, changes: list[tuple[Pair, bool]]) -> None:
        if added := [pair for pair, adds in changes if adds]:
            self._sql(f"INSERT INTO {table} (my_user_id, {member}) VALUES {listed(added)}")
        if removed := [pair for pair, adds in changes if not adds]:
            self._sql(f"DELETE FROM {table} WHERE {matching(member, removed)}")

    def _look(self) -> None:
        """Between two commits, so the true counts are known. It follows each loss from 5 s of age to 15 s."""
        now = time.monotonic()
        due = [loss for loss in self._unhealed if now > loss.made + 5]
        pairs = [loss.pair for loss in due if loss.target == "table"]
        rows = set(self._sql("SELECT my_user_id, friend_user_id FROM friend WHERE " +
                             (matching("friend_user_id", both_ways(pairs)) or "FALSE")))
        owners = ",".join(["NULL", *(str(loss.pair[0]) for loss in due if loss.target in COUNTERS)])
        values = {row[0]: dict(zip(COUNTERS, row[1:]))
                  for row in self._sql(f"SELECT id, {', '.join(COUNTERS)} FROM user WHERE id IN ({owners})")}
        for loss in due:
            if loss.target in COUNTERS:
                healed = values[loss.pair[0]][loss.target] == self._counts[loss.target][loss.pair[0]]
            else:
                healed = all(loss.adds == ((a, b) in rows if loss.target == "table"
                                           else bool(self._cache.sismember(f"friend:{a}", b)))
                             for a, b in both_ways([loss.pair]))
            if healed:
                loss.seconds = now - loss.made
        self._unhealed = [loss for loss in self._unhealed
                          if loss.seconds == float("inf") and now < loss.made + 15]
