"""The campaign's data: a flag and three counters beside the friend table, their damage, and their oracle."""

import random
from collections import Counter

from application import App, Pair, assert_same_pairs, both_ways

STILL_USERS = range(1, 61)
BUSY_USERS = range(1001, 1011)
COUNTERS = ("followers", "following", "friends")  # Each is a column of `user`, and what that column holds.

Cell = tuple[str, int]  # A counter's column and user.

# A row that was made wrong and then right again still shows it here.
UPDATED_AT = "updated_at TIMESTAMP(6) NOT NULL DEFAULT CURRENT_TIMESTAMP(6) ON UPDATE CURRENT_TIMESTAMP(6)"


def true_counts(follows: set[Pair]) -> Counter[Cell]:
    counts: Counter[Cell] = Counter()
    for a, b in follows:
        counts["following", a] += 1
        counts["followers", b] += 1
        counts["friends", a] += (b, a) in follows
    return counts


def fill(app: App, seed: int) -> None:
    """Follows among STILL_USERS, with every target configured and right."""
    app.fill(len(STILL_USERS), 8, seed)
    app.sql(f"ALTER TABLE follow ADD is_mutual BOOL NOT NULL DEFAULT 0, ADD {UPDATED_AT}")
    app.sql.many("UPDATE follow SET is_mutual = 1 WHERE my_user_id = %s AND follow_user_id = %s", app.truth())
    app.sql(f"""CREATE TABLE user (id BIGINT PRIMARY KEY,
        followers INT NOT NULL, following INT NOT NULL, friends INT NOT NULL, {UPDATED_AT})""")
    counts = true_counts(set(flags(app)))
    app.sql.many("INSERT INTO user (id, followers, following, friends) VALUES (%s, %s, %s, %s)",
                 ([user, *(counts[column, user] for column in COUNTERS)] for user in [*STILL_USERS, *BUSY_USERS]))
    app.configure({"flag mutual": {"column": "is_mutual"}})
    app.configure({f"counter {column}_count": {"holds": column, "table": "user", "owner": "id", "column": column}
                   for column in COUNTERS})


def flags(app: App) -> dict[Pair, int]:
    return {(a, b): flag for a, b, flag in app.sql("SELECT my_user_id, follow_user_id, is_mutual FROM follow")}


def counter_errors(app: App) -> dict[Cell, int]:
    """Each wrong counter, with its value minus the true count."""
    counts = true_counts(set(flags(app)))
    return {(column, user): value - counts[column, user]
            for user, *values in app.sql("SELECT id, followers, following, friends FROM user")
            for column, value in zip(COUNTERS, values) if value != counts[column, user]}


def assert_pairs_right(app: App, users: range, whole_cache: bool = True) -> None:
    """The rows, members and flags of `users`. Unless `whole_cache`, a key may be absent."""
    follows = {pair: flag for pair, flag in flags(app).items() if pair[0] in users}
    friends = {(a, b) for a, b in follows if (b, a) in follows}
    assert_same_pairs("table", (pair for pair in app.rows() if pair[0] in users), friends)
    assert_same_pairs("flags", (pair for pair, flag in follows.items() if flag), friends)
    # The writer makes a part of a set when it adds to a key that Redis dropped.
    if whole_cache or users != BUSY_USERS:
        members = {pair for pair in app.members() if pair[0] in users}
        present = {owner for owner, _ in members}
        assert_same_pairs("cache", members, {pair for pair in friends if whole_cache or pair[0] in present})


def assert_counters_right(app: App, users: range) -> None:
    errors = {cell: error for cell, error in counter_errors(app).items() if cell[1] in users}
    assert not errors, f"counters are off by {errors}"


def assert_all_right(app: App, cache: bool = True) -> None:
    app.assert_right(cache=cache)
    assert_same_pairs("flags", (pair for pair, flag in flags(app).items() if flag), app.truth())
    errors = counter_errors(app)
    assert not errors, f"counters are off by {errors}"


def is_no_worse(error: int, damage: int) -> bool:
    """A repair may correct a counter in part, but never past its true count or away from it."""
    return min(damage, 0) <= error <= max(damage, 0)


class Damage:
    """Spoils every target, which must be right, and remembers what is still right.

    With `logged`, the cache is spoiled in the same pairs as the table, so the binary log points to all of it.
    """

    def __init__(self, app: App, chance: random.Random, logged: bool = False) -> None:
        self._app = app
        truth = {pair for pair in app.truth() if pair[0] in STILL_USERS}
        follows = [row for row in app.sql("SELECT * FROM follow ORDER BY id") if row[1] in STILL_USERS]

        def missing_and_extra() -> tuple[set[Pair], set[Pair]]:
            missing = both_ways(chance.sample(sorted(truth), 6)) if logged else chance.sample(sorted(truth), 12)
            return set(missing), {(a, b) for a, b in (chance.sample(STILL_USERS, 2) for _ in range(12))} - truth

        self.lost_rows, extra_rows = missing_and_extra()
        lost_members, extra_members = (self.lost_rows, extra_rows) if logged else missing_and_extra()
        flipped = [row[0] for row in chance.sample(follows, 12)]
        self.offsets: Counter[Cell] = Counter({(column, user): chance.choice([-3, -1, 1, 2, 40])
                                               for column in COUNTERS for user in chance.sample(STILL_USERS, 4)})
        if chance.random() < 0.5:
            # More than any queued changes could hide, so no run may take this counter for right.
            self.offsets[chance.choice(COUNTERS), chance.choice(BUSY_USERS)] = chance.choice([-50, 50])

        untouched = set(STILL_USERS) - {user for _, user in self.offsets}
        self._right_members = truth - lost_members
        self._right_rows = {
            "friend": {row for row in app.sql("SELECT * FROM friend") if row[1:3] in truth - self.lost_rows},
            "follow": {row for row in follows if row[0] not in flipped},
            "user": {row for row in app.sql("SELECT * FROM user") if row[0] in untouched}}

        app.remove_members(lost_members)
        app.add_members(extra_members)
        app.sql("BEGIN")
        app.remove_rows(self.lost_rows)
        app.add_rows(extra_rows)
        app.sql("UPDATE follow SET is_mutual = NOT is_mutual WHERE id IN %s", flipped)
        for (column, user), offset in self.offsets.items():
            app.sql(f"UPDATE user SET {column} = {column} + %s WHERE id = %s", offset, user)
        app.sql("COMMIT")

    def assert_members_kept(self, keys_dropped: bool) -> None:
        members = self._app.members()
        present = {owner for owner, _ in members}
        gone = {pair for pair in self._right_members - members if pair[0] in present or not keys_dropped}
        assert not gone, f"right members were lost: {sorted(gone)[:10]}"

    def assert_no_harm(self, busy_counters: bool) -> None:
        """No right row was lost or rewritten, and no counter is worse. The writer must be at rest."""
        for table, rows in self._right_rows.items():
            lost = rows - set(self._app.sql(f"SELECT * FROM {table}"))
            assert not lost, f"right rows of {table} were lost or rewritten: {sorted(lost)[:10]}"
        worse = {cell: f"off by {error}, damaged by {self.offsets[cell]}"
                 for cell, error in counter_errors(self._app).items()
                 if (busy_counters or cell[1] in STILL_USERS) and not is_no_worse(error, self.offsets[cell])}
        assert not worse, f"counters were made wrong: {worse}"
