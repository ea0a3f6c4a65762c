"""Seeded applications, built of things that derive from the follows and of things that only look it."""

import random
from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Callable, Iterable, Optional

from application import App, Pair, both_ways

State = dict[Any, Any]
START = datetime(2023, 1, 1)


@dataclass
class Thing:
    """`right` is what the application meant it to hold, and `stored` what it holds with its drift."""

    name: str
    settings: Optional[dict[str, str]]  # Those that identify its section; None for a look-alike.
    read: Callable[[], State]
    right: State
    stored: State

    def harmed(self) -> list[Any]:
        """The entries that were right, and no longer are."""
        now = self.read()
        return [key for key in {*now, *self.right} if now.get(key) not in (self.right.get(key), self.stored.get(key))]


class RandomApp:
    def __init__(self, app: App, seed: int) -> None:
        self.app, self.sql = app, app.sql
        self.chance = chance = random.Random(seed)
        self.drift = chance.choice([0, 0.001, 0.003, 0.01, 0.01])
        self.things: list[Thing] = []
        self._make_graph()
        self._make_users()
        self._make_follows()
        real = [self.friend_table, self.fans_table, self.flag, self.fans_counter, self.following_counter,
                self.friends_counter, self.following_cache, self.friends_cache]
        look_alikes = [self.inbox, self.badge, self.remote_counts, self.capped_sets, self.chosen_sets,
                       self.unmuted_fans, self.recent_fans, self.requested_friends, self.rounded_counter]
        for build in chance.sample(real, chance.randint(2, 5)) + chance.sample(look_alikes, chance.randint(1, 3)):
            build()
        chance.choice([self.redis_counter, self.redis_badge, self.feed, self.pair_keys])()
        if self.films:
            self.counter("followables_count", self.counts(self.follows) + self.counts(self.films), real=False)

    def _make_graph(self) -> None:
        chance = self.chance
        first, step = chance.choice([(1, 1), (10_000, 3), (1_800_000_000_000_000_000, 4_194_305)])
        self.users = [first + step * number for number in range(chance.randint(500, 1400))]
        fame = [(rank + 3) ** -0.8 for rank in chance.sample(range(len(self.users)), len(self.users))]
        zeal = [chance.lognormvariate(0, 1) for _ in self.users]
        count, returned = len(self.users) * chance.randint(5, 9), chance.uniform(0.2, 0.6)
        pairs = [pair for pair in zip(chance.choices(self.users, zeal, k=count),
                                      chance.choices(self.users, fame, k=count)) if pair[0] != pair[1]]
        self.follows = sorted({*pairs, *((b, a) for a, b in pairs if chance.random() < returned)})
        chance.shuffle(self.follows)
        self.fans = [(b, a) for a, b in self.follows]
        self.friends = sorted(set(self.follows) & set(self.fans))
        self.times = {pair: START + timedelta(hours=i) for i, pair in enumerate(self.follows)}

    def some(self, things: list[Any], least: float = 0.01, most: float = 0.15) -> list[Any]:
        """A share that is as often small as large."""
        return self.chance.sample(things, round(len(things) * least * (most / least) ** self.chance.random()))

    def strangers(self, count: int) -> list[Pair]:
        pairs = {(self.chance.choice(self.users), self.chance.choice(self.users)) for _ in range(count * 2)}
        return [(a, b) for a, b in pairs - {*self.follows, *self.fans} if a != b][:count]

    def _make_users(self) -> None:
        self.remote = set(self.some(self.users))
        self.sql("CREATE TABLE account (id BIGINT PRIMARY KEY, name VARCHAR(30), domain VARCHAR(40), level TINYINT,"
                 " joined DATETIME)")
        self.sql.many("INSERT INTO account VALUES (%s, %s, %s, %s, %s)", (
            (user, f"u{user}", f"host{self.chance.randrange(30)}.example" if user in self.remote else None,
             self.chance.choice([0, 0, 0, 0, 1, 2]), START + timedelta(days=self.chance.randrange(300)))
            for user in self.users))

    def _make_follows(self) -> None:
        chance = self.chance
        self.table = chance.choice(["follow", "follows", "user_follow", "subscription"])
        self.muted = set(self.some(self.follows, 0.004, 0.05))
        cancelled = self.strangers(len(self.follows) // 12) if chance.random() < 0.4 else []
        fans_of_films = self.some(self.users) if chance.random() < 0.3 else []
        self.films = [(user, 900_000 + film) for user in fans_of_films
                      for film in chance.sample(range(50), chance.randint(1, 6))]
        columns = {"quiet": "TINYINT NOT NULL", "made": "DATETIME", **({"cancel": "TINYINT"} if cancelled else {}),
                   **({"what": "VARCHAR(9)"} if self.films else {})}
        rows = [(pair, {"quiet": pair in self.muted, "made": self.times.get(pair, START), "cancel": cancel,
                        "what": what}) for pairs, cancel, what in
                ((self.follows, 0, "user"), (cancelled, 1, "user"), (self.films, 0, "film")) for pair in pairs]
        chance.shuffle(rows)
        self.create_pairs(self.table, "follower_id, followee_id", columns,
                          [(*pair, *(values[name] for name in columns)) for pair, values in rows])

    def create_pairs(self, table: str, ends: str, columns: dict[str, str], rows: Iterable[tuple[Any, ...]],
                     index: str = "UNIQUE") -> None:
        a, b = ends.split(", ")
        self.sql(f"CREATE TABLE {table} (id BIGINT AUTO_INCREMENT PRIMARY KEY, {a} BIGINT NOT NULL, {b} BIGINT NOT NULL"
                 f"{''.join(f', {name} {kind}' for name, kind in columns.items())}, {index} ({ends}), KEY ({b}))")
        self.sql.many(f"INSERT INTO {table} ({', '.join([a, b, *columns])}) VALUES (%s, %s{', %s' * len(columns)})",
                      rows)

    def lost(self, things: Iterable[Any], share: float = 1) -> list[Any]:
        return [thing for thing in things if self.chance.random() < self.drift * share]

    def drifted(self, pairs: list[Pair]) -> list[Pair]:
        return sorted({*pairs, *self.strangers(len(self.lost(pairs, 0.5)))} - set(self.lost(pairs, 0.5)))

    def add(self, name: str, settings: Optional[dict[str, str]], read: Callable[[], State], right: State) -> None:
        self.things.append(Thing(name, settings, read, right, read()))

    # Tables

    def pair_table(self, table: str, pairs: list[Pair], real: bool, columns: Optional[dict[str, str]] = None,
                   values: Callable[[Pair], tuple[Any, ...]] = lambda pair: ()) -> None:
        self.create_pairs(table, "user_id, other_id", columns or {},
                          [(*pair, *values(pair)) for pair in (self.drifted(pairs) if real else pairs)])
        self.add(table, {"table": table, "member": "other_id"} if real else None,
                 lambda: Counter(self.sql(f"SELECT user_id, other_id FROM {table}")), Counter(pairs))

    def friend_table(self) -> None:
        self.pair_table("friend", self.friends, True, {"remark": "VARCHAR(20)"},
                        lambda pair: (self.chance.choice([None, None, f"pal {pair[1] % 997}"]),))

    def fans_table(self) -> None:
        self.pair_table("fans", self.fans, True, {"created_at": "DATETIME"},
                        lambda pair: (self.times.get(pair[::-1], START + timedelta(days=self.chance.randrange(200))),))

    def inbox(self) -> None:
        unsent = set(self.some(self.fans, 0.002, 0.03))
        name, column = self.chance.choice([("notification", "flag"), ("user_box", "opened_at"), ("tip", "is_read")])
        self.pair_table(name, [pair for pair in self.fans if pair not in unsent], False, {column: "BIGINT"},
                        lambda pair: (self.chance.choice([None, 1_700_000_000] if "at" in column else [0, 1]),))

    def unmuted_fans(self) -> None:
        self.pair_table("audience", [(b, a) for a, b in self.follows if (a, b) not in self.muted], False)

    def recent_fans(self) -> None:
        older = len(self.some(self.follows, 0.005, 0.1))
        self.pair_table("reader", self.fans[older:], False)

    def requested_friends(self) -> None:
        asked = self.strangers(len(self.some(self.friends, 0.004, 0.1)))
        manual = set(both_ways(asked))
        self.pair_table("contact", sorted({*self.friends, *manual}), False, {"origin": "TINYINT"},
                        lambda pair: (pair in manual,))

    def feed(self) -> None:
        right = [(a, b, item) for a, b in self.follows[::2] for item in range(1 + b % 3)]
        ended = [(*pair, 0) for pair in self.strangers(len(self.lost(self.follows, 0.5)))]
        self.create_pairs("timeline", "reader_id, author_id", {"item": "INT"}, right + ended, "KEY")
        self.add("timeline", {"table": "timeline"},
                 lambda: Counter(self.sql("SELECT reader_id, author_id, item FROM timeline")), Counter(right))

    def flag(self) -> None:
        mutual = set(self.friends)
        self.sql(f"ALTER TABLE {self.table} ADD both_ways TINYINT NOT NULL DEFAULT 0")
        self.sql.many(f"UPDATE {self.table} SET both_ways = 1 WHERE follower_id = %s AND followee_id = %s",
                      mutual ^ set(self.lost(self.follows, len(mutual) / len(self.follows))))
        query = f"SELECT follower_id, followee_id FROM {self.table} WHERE both_ways"
        self.add("flag", {"column": "both_ways"}, lambda: Counter(self.sql(query)), Counter(mutual))

    # Counters

    @staticmethod
    def counts(pairs: list[Pair]) -> Counter[int]:
        return Counter(owner for owner, _ in pairs)

    def counter(self, column: str, counts: Counter[int], real: bool, apart: bool = False) -> None:
        right = {user: counts[user] for user in self.users}
        stored = {**right, **{user: max(right[user] + self.chance.choice([-2, -1, -1, 1, 1, 3]), 0)
                              for user in self.lost(self.users * real)}}
        table, owner = (f"{column}_stats", "uid") if apart else ("account", "id")
        self.sql(f"CREATE TABLE {table} (uid BIGINT PRIMARY KEY, {column} INT NOT NULL)" if apart else
                 f"ALTER TABLE account ADD {column} INT NOT NULL DEFAULT 0")
        self.sql.many(f"INSERT INTO {table} ({owner}, {column}) VALUES (%s, %s)"
                      f" ON DUPLICATE KEY UPDATE {column} = VALUES({column})", stored.items())
        self.add(column, {"column": column} if real else None,
                 lambda: {user: count for user, count in self.sql(f"SELECT {owner}, {column} FROM {table}")}, right)

    def fans_counter(self) -> None:
        self.counter(self.chance.choice(["fans_count", "n1"]), self.counts(self.fans), True, self.chance.random() < 0.3)

    def following_counter(self) -> None:
        self.counter(self.chance.choice(["following_count", "n2"]), self.counts(self.follows), True)

    def friends_counter(self) -> None:
        self.counter("friend_count", self.counts(self.friends), True, self.chance.random() < 0.3)

    def badge(self) -> None:
        counts = self.counts(self.fans)
        for user in self.some(self.users, 0.01, 0.4):
            counts[user] = 0
        self.counter(self.chance.choice(["unread_fans", "tips"]), counts, False)

    def remote_counts(self) -> None:
        self.counter("followers", self.counts(self.fans) + Counter(
            {user: self.chance.randint(1, 9) for user in self.remote}), False)

    def rounded_counter(self) -> None:
        counts = self.counts(self.fans)
        cap = sorted(counts.values())[-self.chance.randint(6, 20)]
        self.counter("shown", Counter({user: min(count, cap) for user, count in counts.items()}), False)

    def strings(self, name: str, settings: Optional[dict[str, str]], right: State, stored: State) -> None:
        redis = self.app.redis
        redis.mset({f"{name}:{key}": value for key, value in stored.items()})

        def read() -> State:
            keys = redis.keys(f"{name}:*")
            return {key.decode().split(":", 1)[1]: int(value or 0) for key, value in zip(keys, redis.mget(keys))}

        self.add(name, settings, read, {str(key): value for key, value in right.items()})

    def redis_counter(self) -> None:
        right = self.counts(self.follows)
        self.strings("n3", {"key": "n3:{id}"}, right, right + Counter(self.lost(right)))

    def redis_badge(self) -> None:
        seen = set(self.some(self.users, 0.01, 0.4))
        counts = self.counts([pair for pair in self.fans if pair[0] not in seen])
        self.strings("n4", None, counts, counts)

    # Caches

    def pair_keys(self) -> None:
        right, stored = ({f"{a}:{b}": 1 for a, b in pairs} for pairs in (self.follows, self.drifted(self.follows)))
        self.strings("rel", {"key": "rel:{owner}:{member}"}, right, stored)

    def cache(self, prefix: str, pairs: list[Pair], real: bool, scored: bool = False) -> None:
        redis, lazy = self.app.redis, self.chance.random() < 0.5
        owners = {user for user in self.users if not lazy or self.chance.random() < 0.6}
        pipeline = redis.pipeline(transaction=False)
        for owner, member in self.drifted(pairs) if real else pairs:
            if owner in owners and scored:
                pipeline.zadd(f"{prefix}:{owner}", {str(member): self.times[member, owner].timestamp()})
            elif owner in owners:
                pipeline.sadd(f"{prefix}:{owner}", member)
        for owner in owners if lazy else []:
            pipeline.expire(f"{prefix}:{owner}", 7200)
        pipeline.execute()

        def read() -> State:
            for user in self.users:
                pipeline.zrange(f"{prefix}:{user}", 0, -1) if scored else pipeline.smembers(f"{prefix}:{user}")
            return {(user, int(member)): 1 for user, members in zip(self.users, pipeline.execute())
                    for member in members}

        self.add(prefix, {"key": prefix + ":{id}"} if real else None, read,
                 Counter(pair for pair in pairs if pair[0] in owners))

    def following_cache(self) -> None:
        self.cache("following", self.follows, True)

    def friends_cache(self) -> None:
        self.cache("pals", self.friends, True)

    def capped_sets(self) -> None:
        kept: Counter[int] = Counter()
        cap = self.chance.choice([20, 50, 100])
        newest = []
        for owner, member in reversed(self.fans):
            kept[owner] += 1
            newest += [(owner, member)] * (kept[owner] <= cap)
        self.cache("fans", newest, False, scored=True)

    def chosen_sets(self) -> None:
        self.cache("alerts", [pair for pair in self.follows if pair not in self.muted], False)
