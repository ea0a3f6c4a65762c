"""Applications of many shapes: each is described, built, damaged and judged here.

Users are numbered from 0. The table `oracle` gives each number its id, so that the server's own joins,
under the column's own collation, say who is who and what is true.
"""

import itertools
import json
import random
import struct
import uuid
from collections import Counter as Tally
from dataclasses import dataclass, field
from typing import Any, Callable, Iterable, Optional, Union

from application import App, Pair, assert_same_pairs, both_ways, random_follows
from contents import Contents, cache_contents, quoted, table_contents
from servers import Row, Settings

USERS = 30
DEAD, UNLISTED = 3, 4  # With [users]: one whose row is not live, and one who has none.
LONG_AGO = "2020-01-01 00:00:00"

Id = Union[int, str, bytes]


@dataclass(frozen=True)
class Ids:
    type: str
    of: Callable[[int], Id]
    respelt: Optional[Callable[[str], str]] = None  # Another spelling that the column takes for the same id.


def _uuid(user: int) -> uuid.UUID:
    return uuid.uuid5(uuid.NAMESPACE_OID, str(user))


def _text(collation: str, kind: str = "VARCHAR(40)") -> str:
    return f"{kind} CHARACTER SET {collation.split('_')[0]} COLLATE {collation}"


IDS = {
    "bigint": Ids("BIGINT", lambda n: 1_800_000_000_000_000_000 + n * 4_194_305),
    "int": Ids("INT", lambda n: n + 1),
    "unsigned": Ids("BIGINT UNSIGNED", lambda n: 2**64 - 1 - n * 2**59),
    "digits": Ids(_text("utf8mb4_general_ci"), lambda n: str(n + 1)),
    "case_blind": Ids(_text("utf8mb4_general_ci"), lambda n: f"user_{n}", str.upper),
    "accent_blind": Ids(_text("utf8mb4_unicode_ci"), lambda n: f"rené{n}", lambda id: id.replace("é", "E")),
    "latin1": Ids(_text("latin1_swedish_ci"), lambda n: f"søren{n}", str.upper),
    "case_sensitive": Ids(_text("utf8mb4_bin"), lambda n: "uU"[n % 2] + str(n // 2)),
    "pad_space": Ids(_text("utf8mb4_bin"), lambda n: f"u{n}", lambda id: id + "  "),
    "no_pad": Ids("VARCHAR(40) COLLATE {no_pad}", lambda n: f"u{n // 2}" + " " * (n % 2)),
    "punctuation": Ids(_text("utf8mb4_bin"), lambda n: f"o'{n}\\\"*%:用户;"),
    "char": Ids(_text("utf8mb4_general_ci", "CHAR(12)"), lambda n: f"c{n}", str.upper),
    "uuid_text": Ids(_text("ascii_general_ci", "CHAR(36)"), lambda n: str(_uuid(n)), str.upper),
    "uuid_type": Ids("{uuid}", lambda n: str(_uuid(n)), str.upper),
    "binary16": Ids("BINARY(16)", lambda n: _uuid(n).bytes[:13] + (b"\0'\0" if n % 2 else b"\\  ")),
}


@dataclass(frozen=True)
class Life:
    """How a table tells its live rows from the others."""

    column: str
    type: str
    where: str
    live: object
    retired: object = None
    blocked: object = None  # Such a row forbids its pair.
    other: object = None  # Such a row is about something else, and may stand beside a live one.
    settings: Settings = field(default_factory=dict)


LIVES = {
    "status": Life("status", "TINYINT NOT NULL DEFAULT 0", "status = 1", 1, blocked=2,
                   settings={"insert": "status = 1"}),
    "cancel": Life("cancel", "TINYINT NOT NULL DEFAULT 0", "cancel = 0", 0, retired=1,
                   settings={"remove": "cancel = 1", "revive": "cancel = 0"}),
    "deleted_at": Life("deleted", "DATETIME NULL", "deleted IS NULL", None, retired=LONG_AGO,
                       settings={"remove": "deleted = NOW()", "revive": "deleted = NULL"}),
    "bit": Life("deleted", "BIT(1) NOT NULL DEFAULT b'0'", "deleted = 0", 0, retired=1,
                settings={"remove": "deleted = b'1'", "revive": "deleted = b'0'"}),
    "enum": Life("state", "ENUM('gone', 'ok', 'blocked') NOT NULL DEFAULT 'gone'", "state = 'ok'", "ok",
                 retired="gone", blocked="blocked",
                 settings={"insert": "state = 'ok'", "remove": "state = 'gone'", "revive": "state = 'ok'",
                           "veto": "state = 'blocked'"}),
    "pile": Life("deleted", "BIGINT NOT NULL DEFAULT 0", "deleted = 0", 0, retired=7, other=8,
                 settings={"remove": "deleted = UNIX_TIMESTAMP()"}),
    "kinds": Life("kind", "VARCHAR(12) NOT NULL", "kind = 'person'", "person", other="topic",
                  settings={"insert": "kind = 'person'", "veto": "FALSE"}),
}

# The indexes, and the engine.
STORAGE = {
    "unique": ("PRIMARY KEY (id), UNIQUE ({pair}), KEY ({member})", "InnoDB"),
    "not_unique": ("PRIMARY KEY (id), KEY ({pair})", "InnoDB"),
    "pair_is_key": ("PRIMARY KEY ({pair})", "InnoDB"),
    "owner_index": ("PRIMARY KEY (id), KEY ({owner})", "InnoDB"),
    "member_index": ("PRIMARY KEY (id), KEY ({member})", "InnoDB"),
    "only_row_id": ("PRIMARY KEY (id)", "InnoDB"),
    "no_primary_key": ("KEY ({pair})", "InnoDB"),
    "no_index": ("", "InnoDB"),
    "myisam": ("PRIMARY KEY (id), UNIQUE ({pair})", "MyISAM"),
    "myisam_no_index": ("", "MyISAM"),
}

# The follow table, its two ends, a derived table, and its two ends.
NAMES = {
    "plain": ("follow", "my_user_id", "follow_user_id", "friend", "my_user_id", "friend_user_id"),
    "fan_first": ("follow", "follow_user_id", "user_id", "friend", "friend_id", "user_id"),
    "reserved": ("order", "from", "to", "group", "key", "values"),
    "chinese": ("关注", "用户", "被关注者", "好友", "用户", "朋友"),
    "awkward": ("who follows", "a`b", "c d", "it's", "x-y", "1"),
}

# As Java's ObjectOutputStream writes a Long and an Integer, up to the value.
_JDK_NUMBER = "787200106a6176612e6c616e672e4e756d62657286ac951d0b94e08b0200007870"
_JDK_LONG = "aced00057372000e6a6176612e6c616e672e4c6f6e673b8be490cc8f23df0200014a000576616c7565" + _JDK_NUMBER
_JDK_INTEGER = "aced0005737200116a6176612e6c616e672e496e746567657212e2a0a4f781873802000149000576616c7565" + _JDK_NUMBER


def plain(id: Id) -> bytes:
    return id if isinstance(id, bytes) else str(id).encode()


def jdk_string(id: Id) -> bytes:
    return bytes.fromhex("aced000574") + struct.pack(">H", len(plain(id))) + plain(id)


def jdk_long(number: int) -> bytes:
    return bytes.fromhex(_JDK_LONG) + struct.pack(">q", number)


def jdk_integer(number: int) -> bytes:
    return bytes.fromhex(_JDK_INTEGER) + struct.pack(">i", number)


ENCODINGS: dict[str, Callable[[Any], bytes]] = {
    "plain": plain,
    "quoted": lambda id: json.dumps(str(id), ensure_ascii=False).encode(),
    "jackson": lambda id: b'["java.lang.Long",%d]' % id,
    "fastjson": lambda id: b"%dL" % id if -2**31 <= id < 2**31 else b"%d" % id,
    "jdk": jdk_long,
    "jdk integer": jdk_integer,
    "jdk string": jdk_string,
}


class Relation:
    """A table of pairs. Each row gets a remark of its own."""

    def __init__(self, world: "World", name: str, owner: str, member: str, storage: str, life: Optional[Life],
                 columns: Iterable[str] = (), row_id: str = "auto") -> None:
        self.world, self.name, self.life, self.row_id = world, name, life, row_id
        self.owner, self.member = quoted(owner), quoted(member)
        self.where = life.where if life else "TRUE"
        keys, engine = STORAGE[storage]
        self.unique = "UNIQUE" in keys or storage == "pair_is_key"
        self.has_id = "(id)" in keys
        pair = [self.owner, self.member] + ([life.column] if life and life.other is not None else [])
        id_type = {"auto": "BIGINT AUTO_INCREMENT", "snowflake": "BIGINT", "uuid": "CHAR(36)"}[row_id]
        parts = [f"id {id_type} NOT NULL" * self.has_id,
                 f"{self.owner} {world.id_type} NOT NULL, {self.member} {world.id_type} NOT NULL",
                 f"{life.column} {life.type}" if life else "", *columns, "remark VARCHAR(40)",
                 "changed TIMESTAMP NULL DEFAULT NULL ON UPDATE CURRENT_TIMESTAMP",
                 keys.format(pair=", ".join(pair), owner=self.owner, member=self.member)]
        world.sql(f"CREATE TABLE IF NOT EXISTS {name} ({', '.join(filter(None, parts))}) ENGINE = {engine}")

    def add(self, pairs: Iterable[Pair], state: str = "live", respell: bool = True, **more: object) -> None:
        rows: list[Settings] = []
        for a, b in pairs:
            serial = next(self.world.serials)
            rows.append({self.owner: self.world.spell(a, respell), self.member: self.world.spell(b, respell),
                         "remark": f"row {serial} 😀", "changed": LONG_AGO})
            rows[-1].update(more)
            if self.has_id and self.row_id != "auto":
                rows[-1]["id"] = serial
            if self.life:
                rows[-1][self.life.column] = getattr(self.life, state)
        if rows:
            self.world.sql.many(f"INSERT INTO {self.name} ({', '.join(rows[0])})"
                                f" VALUES ({', '.join(['%s'] * len(rows[0]))})", (list(row.values()) for row in rows))

    def change(self, pairs: Iterable[Pair], assignments: Optional[str], *values: object) -> None:
        """Update the live rows of `pairs`, or with no assignments delete them."""
        verb = f"UPDATE {self.name} SET {assignments}, changed = changed" if assignments else f"DELETE FROM {self.name}"
        for a, b in pairs:
            self.world.sql(f"{verb} WHERE {self.owner} = %s AND {self.member} = %s AND {self.where}",
                           *values, self.world.spell(a), self.world.spell(b))

    def numbered(self, *columns: str, where: Optional[str] = None) -> str:
        """A query for the live rows, as user numbers a and b."""
        return f"""SELECT {", ".join(["x.n a", "y.n b", *columns])} FROM {self.name} t
            LEFT JOIN oracle x ON x.who = t.{self.owner} LEFT JOIN oracle y ON y.who = t.{self.member}
            WHERE {where or self.where}"""


class Target:
    """`damage` returns how many things it made missing, and how many extra."""

    name = ""

    def build(self, world: "World") -> None:
        """Make the target, empty, and configure it."""
        raise NotImplementedError

    def fill(self, world: "World") -> None:
        raise NotImplementedError

    def damage(self, world: "World") -> tuple[int, int]:
        raise NotImplementedError

    def assert_right(self, world: "World") -> None:
        raise NotImplementedError


@dataclass
class Table(Target):
    holds: str = "friends"
    life: Optional[str] = None
    storage: str = "unique"
    rows: str = "both"
    row_id: str = "auto"
    required: bool = False  # It has a time and a nickname with no default.
    elsewhere: bool = False  # It is in another database.
    shared: bool = False  # It is the follow table, whose life must be "kinds".

    def build(self, world: "World") -> None:
        name, owner, member = NAMES[world.shape.names][3:]
        name += "" if self.holds == "friends" else "_" + self.holds
        life = LIVES[self.life] if self.life else None
        if self.shared:
            name, owner, member = NAMES[world.shape.names][:3]
            life = Life("kind", "VARCHAR(12)", "kind = 'friend'", "friend",
                        settings={"insert": "kind = 'friend'", "veto": "FALSE"})
        database = f"{world.another_database()}." if self.elsewhere else ""
        self.relation = Relation(world, database + quoted(name), owner, member,
                                 world.shape.storage if self.shared else self.storage, life,
                                 ["since DATETIME NOT NULL, nickname VARCHAR(40) NOT NULL"] * self.required,
                                 self.row_id)
        self.values: Settings = {"since": LONG_AGO, "nickname": "old"} if self.required else {}
        settings: Settings = {"holds": self.holds, "table": database + name, "owner": owner, "member": member,
                              "rows": self.rows}
        if life:
            settings.update(life.settings, where=life.where)
        inserts = [settings.get("insert")]
        if self.required:
            inserts += ["since = NOW()", "nickname = (SELECT CONCAT('user ', n) FROM oracle WHERE who = {member})"]
        if self.relation.has_id and self.row_id == "uuid":
            inserts += ["id = UUID()"]
        if self.relation.has_id and self.row_id == "snowflake":
            settings.update(snowflake="id", snowflake_worker=1000)
        settings["insert"] = ", ".join(map(str, filter(None, inserts))) or None
        world.app.configure({f"table {self.name}": settings})
        if life and life.blocked is not None and self.holds == "friends":
            self.add(world.pick(world.truth("friends"), 2), "blocked")
            world.vetoes.append(self.relation.numbered(where=f"{life.column} = '{life.blocked}'"))

    def add(self, pairs: Iterable[Pair], state: str = "live") -> None:
        self.relation.add(pairs, state, True, **self.values)

    def stored(self, pairs: Iterable[Pair]) -> set[Pair]:
        """With one row a pair, which way round it stands follows no order of the ids."""
        return {(a, b) for a, b in pairs if self.rows == "both" or (a < b) == ((a + b) % 2 == 0)}

    def fill(self, world: "World") -> None:
        right = self.stored(world.truth(self.holds))
        self.add(sorted(right))
        if self.relation.life and self.relation.life.other is not None:
            self.add(world.pick(right, 20) + world.pick(world.falsehoods(self.holds), 5), "other")

    def damage(self, world: "World") -> tuple[int, int]:
        relation, life = self.relation, self.relation.life
        chosen = world.pick(self.stored(world.truth(self.holds)), 8)
        lost, retired, doubled = chosen[:3], chosen[3:6], [] if relation.unique else chosen[6:]
        wrong = world.pick(self.stored(world.falsehoods(self.holds)), 5)
        self.kept = {row for row in world.sql(relation.numbered("remark"))
                     if row[:2] not in lost and (row[:2] not in retired or life and "revive" in life.settings)}
        relation.change(lost, None)
        if life and life.retired is not None:
            relation.change(retired, f"{life.column} = %s", life.retired)
        else:
            relation.change(retired, None)
        self.add(wrong)
        relation.add(doubled, "live", True, **self.values, remark="younger")
        self.size = world.sql.value(f"SELECT COUNT(*) FROM {relation.name}")
        self.doubled = doubled
        return 6, len(wrong + doubled)

    def assert_right(self, world: "World") -> None:
        relation = self.relation
        rows = world.sql(relation.numbered("remark"))
        pairs = [(a, b) for a, b, _ in rows]
        assert_same_pairs(self.name, pairs if self.rows == "both" else both_ways(pairs), world.truth(self.holds))
        # Only a row id or a time can tell which of two rows is the older.
        assert {row for row in self.kept if relation.has_id or row[:2] not in self.doubled} <= set(rows)
        if relation.life and "remove" in relation.life.settings:
            assert world.sql.value(f"SELECT COUNT(*) FROM {relation.name}") > self.size, "a row was deleted"
        new = f"{relation.where} AND remark IS NULL"
        if self.required:
            assert {nickname == f"user {b}" for _, b, nickname in world.sql(relation.numbered("nickname", where=new))
                    } == {True}
        if relation.has_id and self.row_id == "snowflake":
            assert world.sql(f"""SELECT DISTINCT id >> 12 & 1023,
                ABS(((id >> 22) + 1288834974657) / 1000 - UNIX_TIMESTAMP()) < 600
                FROM {relation.name} WHERE {new}""") == [(1000, 1)]


# The column's type, and the values for yes and no: as configured, then as SQL.
FLAGS = {
    "number": ("TINYINT NOT NULL DEFAULT 0", "1", "0", "1", "0"),
    "letter": ("CHAR(1) NOT NULL DEFAULT 'N'", "Y", "N", "'Y'", "'N'"),
    "bit": ("BIT(1) NOT NULL DEFAULT b'0'", "1", "0", "1", "0"),
    "enum": ("ENUM('0', '1') NOT NULL DEFAULT '0'", "1", "0", "'1'", "'0'"),
    "null": ("INT NULL", "2", "NULL", "2", "NULL"),
}


@dataclass
class Flag(Target):
    kind: str = "number"

    def build(self, world: "World") -> None:
        column, yes, no, self.yes, self.no = FLAGS[self.kind]
        world.sql(f"ALTER TABLE {world.follow.name} ADD is_mutual {column}")
        world.app.configure({f"flag {self.name}": {"column": "is_mutual", "yes": yes, "no": no}})

    def fill(self, world: "World") -> None:
        world.follow.change(sorted(world.truth("mutual")), f"is_mutual = {self.yes}")

    def damage(self, world: "World") -> tuple[int, int]:
        world.follow.change(world.pick(world.truth("friends"), 4), f"is_mutual = {self.no}")
        world.follow.change(world.pick(world.truth("following") - world.truth("mutual"), 3), f"is_mutual = {self.yes}")
        return 4, 3

    def assert_right(self, world: "World") -> None:
        mutual = world.truth("mutual")
        for a, b, yes, no, changed in world.sql(world.follow.numbered(
                f"is_mutual <=> {self.yes}", f"is_mutual <=> {self.no}", "changed")):
            assert (yes if (a, b) in mutual else no) and str(changed) == LONG_AGO, (a, b)


@dataclass
class Counter(Target):
    holds: str = "followers"
    type: str = "INT NOT NULL DEFAULT 0"
    apart: Optional[str] = None  # The index of a table of counts, which has other rows too.

    def build(self, world: "World") -> None:
        self.column = f"{self.holds}_count"
        self.table, self.owner, self.where = "user", "id", "TRUE"
        if self.apart is not None:
            self.table, self.owner, self.where = f"{self.holds}_counts", "uid", "what = 'people'"
            world.sql(f"CREATE TABLE {self.table} (uid {world.id_type} NOT NULL, what CHAR(6) NOT NULL"
                      f"{self.apart and ', ' + self.apart})")
            world.sql(f"INSERT INTO {self.table} SELECT who, what FROM oracle,"
                      " (SELECT 'people' what UNION SELECT 'likes') kinds")
        world.sql(f"ALTER TABLE {self.table} ADD {self.column} {self.type}")
        world.app.configure({f"counter {self.name}": {"holds": self.holds, "table": self.table, "owner": self.owner,
                                                      "column": self.column, "where": self.where}})

    def set(self, world: "World", counts: Iterable[tuple[int, Optional[int]]]) -> None:
        for user, count in counts:
            world.sql(f"UPDATE {self.table} SET {self.column} = %s{', changed = changed' * (self.apart is None)}"
                      f" WHERE {self.owner} = %s AND {self.where}", count, world.spell(user))

    def counts(self, world: "World") -> Tally[int]:
        return Tally(owner for owner, _ in world.truth(self.holds))

    def fill(self, world: "World") -> None:
        self.set(world, self.counts(world).items())

    def damage(self, world: "World") -> tuple[int, int]:
        counts = self.counts(world)
        # A vetoed friendship may be counted or not.
        users = world.chance.sample(sorted(set(counts) - {user for user, _ in world.truth("vetoed")} - {UNLISTED}), 4)
        least = None if "NOT NULL" not in self.type else 0 if "UNSIGNED" in self.type else -3
        self.set(world, zip(users, (least, counts[users[1]] - 1, counts[users[2]] + 1, 60000)))
        return 2, 2

    def assert_right(self, world: "World") -> None:
        counts = self.counts(world)
        rows = world.sql(f"SELECT n, {self.column} FROM {self.table} JOIN oracle ON who = {self.owner}"
                         f" WHERE {self.where}")
        assert {user: count or 0 for user, count in rows} == {user: counts[user] for user, _ in rows}
        assert world.sql("SELECT COUNT(*) FROM user WHERE changed <> %s", LONG_AGO) == [(0,)]
        assert not world.sql(f"SELECT 1 FROM {self.table} WHERE NOT {self.where} AND {self.column} <> 0")


@dataclass
class Cache(Target):
    holds: str = "friends"
    mode: str = "mirror"
    type: str = "set"
    key: str = "{holds}:{id}"
    db: int = 0
    key_format: str = "plain"
    members: str = "plain"
    marker: bool = False
    ttl: bool = False

    OLD_SCORE = 0.1

    def build(self, world: "World") -> None:
        self.pattern = self.key.replace("{holds}", self.holds)
        self.held: set[Pair] = set()
        self.redis = world.app.cache.connect(self.db)
        world.cache_databases.add(self.db)
        world.app.configure({f"cache {self.name}": {
            "holds": self.holds, "mode": self.mode, "type": self.type, "key": self.pattern, "db": self.db,
            "key_format": self.key_format, "member_format": self.members.split()[0],
            "score": "made * 1000" if self.type == "zset" else None,
            "keep": -1 if self.marker else None, "ttl": "1h" if self.ttl else None}})

    def key_of(self, world: "World", user: int) -> bytes:
        key = self.pattern.encode().replace(b"{id}", plain(world.spell(user)))
        return jdk_string(key) if self.key_format == "jdk" else key

    def write(self, world: "World", pairs: Iterable[Pair], add: bool = True) -> None:
        pipeline = self.redis.pipeline(transaction=False)
        for owner, member in pairs:
            key, value = self.key_of(world, owner), ENCODINGS[self.members](world.spell(member) if member >= 0 else -1)
            score = [self.OLD_SCORE] * (add and self.type == "zset")
            pipeline.execute_command(  # type: ignore[no-untyped-call]
                self.type[0] + ("add" if add else "rem"), key, *score, value)
            if self.ttl:
                pipeline.expire(key, 7200)
        pipeline.execute()
        self.held = self.held | set(pairs) if add else self.held - set(pairs)

    def fill(self, world: "World") -> None:
        truth = world.truth(self.holds)
        self.owners = {owner for owner, _ in truth if self.mode == "mirror" or owner % 4}
        right = [pair for pair in sorted(truth) if pair[0] in self.owners]
        if self.mode == "partial":  # Capped at three.
            right = [pair for _, own in itertools.groupby(right, lambda pair: pair[0]) for pair in list(own)[:3]]
        self.write(world, right + [(owner, -1) for owner in self.owners if self.marker])

    def damage(self, world: "World") -> tuple[int, int]:
        lost = set(world.pick({pair for pair in self.held if pair[1] >= 0}, 4))
        wrong = world.pick({pair for pair in world.falsehoods(self.holds) if pair[0] in self.owners}, 5)
        if self.mode == "mirror":
            gone = min({owner for owner, _ in self.held} - {owner for owner, _ in wrong})
            lost |= {pair for pair in self.held if pair[0] == gone}
        self.write(world, wrong)
        self.write(world, lost, add=False)
        self.damaged = self.held
        return len(self.wanted(world) - self.held), len(wrong)

    def wanted(self, world: "World") -> set[Pair]:
        truth = world.truth(self.holds)
        present = {owner for owner, _ in self.damaged}
        return {pair for pair in self.damaged if pair[1] < 0} | {
            pair for pair in truth
            if {"mirror": True, "lazy": pair[0] in present, "partial": pair in self.damaged}[self.mode]}

    def assert_right(self, world: "World") -> None:
        made = {(a, b): time * 1000 for a, b, time in world.sql(world.follow.numbered("made"))}

        def score(pair: Pair) -> float:
            if self.type == "set" or pair in self.damaged:
                return 1 if self.type == "set" else self.OLD_SCORE
            return float(max(made[pair] if self.holds != "followers" else 0,
                             made[pair[::-1]] if self.holds != "following" else 0))

        keys = {self.key_of(world, user) for user in range(USERS)}
        assert_same_pairs(
            self.name, [row[1:] for row in cache_contents(world.app, [self.db]) if row[1] in keys],
            [(self.key_of(world, a), self.ttl, ENCODINGS[self.members](world.spell(b) if b >= 0 else -1), score((a, b)))
             for a, b in self.wanted(world)])


@dataclass
class Shape:
    """The truth's traits, and what is derived from it."""

    targets: list[Target]
    ids: str = "bigint"
    life: Optional[str] = None
    storage: str = "unique"
    names: str = "plain"
    users: bool = False
    blocks: int = 0  # The number of [exclude] tables.
    repair: Settings = field(default_factory=dict)


class World:
    """A Shape on real servers, with every target right."""

    def __init__(self, app: App, shape: Shape, seed: int = 1) -> None:
        self.app, self.sql, self.shape = app, app.sql, shape
        self.chance = random.Random(seed)
        self.serials = itertools.count(1000)
        self.ids = IDS[shape.ids]
        self.id_type = self.ids.type.format(
            no_pad="utf8mb4_nopad_bin" if app.mysql.mariadb else "utf8mb4_0900_bin",
            uuid="UUID" if app.mysql.mariadb else "CHAR(36)")
        self.databases: list[str] = []
        self.cache_databases: set[int] = set()
        self.blocks: list[str] = []
        self.vetoes: list[str] = []
        self._build_users()
        self._build_follows(seed)
        for number in range(shape.blocks):
            self._build_blocks(f"block{number}", LIVES["cancel"] if number else None)
        app.configure({"repair": shape.repair})
        for number, target in enumerate(shape.targets):
            target.name = f"{type(target).__name__.lower()}{number}"
            target.build(self)
        for target in shape.targets:
            target.fill(self)

    def _build_users(self) -> None:
        self.sql(f"CREATE TABLE oracle (n INT PRIMARY KEY, who {self.id_type} NOT NULL UNIQUE)")
        self.sql.many("INSERT INTO oracle VALUES (%s, %s)", ((n, self.spell(n)) for n in range(USERS)))
        self.sql(f"""CREATE TABLE user (id {self.id_type} PRIMARY KEY, closed BOOL NOT NULL,
            changed TIMESTAMP NULL DEFAULT NULL ON UPDATE CURRENT_TIMESTAMP)""")
        self.sql(f"INSERT INTO user SELECT who, n = {DEAD}, '{LONG_AGO}' FROM oracle WHERE n <> {UNLISTED}")
        if self.shape.users:
            self.app.configure({"users": {"table": "user", "id": "id", "where": "NOT closed"}})

    def _build_follows(self, seed: int) -> None:
        name, owner, member = NAMES[self.shape.names][:3]
        life = LIVES[self.shape.life] if self.shape.life else None
        self.follow = Relation(self, quoted(name), owner, member, self.shape.storage, life,
                               ["made INT NOT NULL DEFAULT 0"])
        self.app.configure({"follow": {"table": name, "from": owner, "to": member, "where": life and life.where}})
        pairs = random_follows(USERS, 8, seed, first_id=0) + [(1, 1)]
        # Redis needs one spelling, and without [users] only the follow table can give it.
        respell = self.shape.users or not any(isinstance(target, Cache) for target in self.shape.targets)
        self.follow.add(pairs + ([] if self.follow.unique else self.pick(pairs, 5)), respell=respell)
        if life:
            state = next(state for state in ("other", "retired", "blocked") if getattr(life, state) is not None)
            unreturned = {(b, a) for a, b in pairs} - set(pairs)
            self.follow.add(self.pick(unreturned, 20) + self.pick(pairs, 20 * (state == "other")), state, respell)
        self.sql(f"""UPDATE {self.follow.name} t JOIN oracle x ON x.who = t.{self.follow.owner}
            JOIN oracle y ON y.who = t.{self.follow.member} SET made = 1700000000 + x.n * 100 + y.n,
            changed = changed""")

    def _build_blocks(self, name: str, life: Optional[Life]) -> None:
        blocks = Relation(self, name, "blocker", "victim", self.shape.storage, life)
        pairs = self.pick(self.truth("friends"), 4)
        blocks.add(pairs[:2])
        blocks.add(pairs[2:], "retired")
        self.blocks.append(blocks.numbered())
        self.app.configure({f"exclude {name}": {"table": name, "from": "blocker", "to": "victim",
                                                "where": life and life.where}})

    def another_database(self) -> str:
        self.databases.append(f"{self.app.database}_{len(self.databases)}")
        self.sql(f"CREATE DATABASE {self.databases[-1]}")
        return self.databases[-1]

    def spell(self, user: int, respell: bool = False) -> Id:
        id = self.ids.of(user)
        return self.ids.respelt(str(id)) if respell and self.ids.respelt and self.chance.random() < 0.3 else id

    def pick(self, pairs: Iterable[Pair], count: int) -> list[Pair]:
        return self.chance.sample(sorted(pairs), count)

    def truth(self, holds: str) -> set[Pair]:
        """Also "mutual", which heeds no block or veto, and "vetoed"."""
        def either_way(queries: list[str]) -> set[Pair]:
            return set(both_ways((a, b) for query in queries for a, b in self.sql(query)))

        live = "x.who IN ({0}) AND y.who IN ({0})".format("SELECT id FROM user WHERE NOT closed")
        follows = self.follow.numbered(where=f"{self.follow.where} AND {live if self.shape.users else 'TRUE'}")
        if holds == "vetoed":
            return either_way(self.vetoes)
        if holds == "friends":
            return self.truth("mutual") - either_way(self.blocks + self.vetoes)
        rows: list[Row] = self.sql({
            "following": f"SELECT a, b FROM ({follows}) f",
            "followers": f"SELECT b, a FROM ({follows}) f",
            "mutual": f"SELECT f.a, f.b FROM ({follows}) f JOIN ({follows}) g ON g.a = f.b AND g.b = f.a"
                      " WHERE f.a <> f.b"}[holds])
        return {(a, b) for a, b in rows}

    def falsehoods(self, holds: str) -> set[Pair]:
        """Pairs that a target must not hold. Many are nearly true: one-way, retired, blocked or of a dead user."""
        near = set(both_ways((a, b) for a, b in self.sql(self.follow.numbered(where="TRUE")) if a != b))
        return near - self.truth(holds) - self.truth("vetoed")

    def contents(self) -> Contents:
        return table_contents(self.app, self.databases) + cache_contents(self.app, self.cache_databases)

    def damage(self) -> dict[str, tuple[int, int]]:
        return {target.name: target.damage(self) for target in self.shape.targets}

    def assert_right(self) -> None:
        for target in self.shape.targets:
            target.assert_right(self)
