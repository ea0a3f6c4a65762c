"""The server's own join and its own WHERE say what is right, for random column types, filters and odd values."""

import itertools
import os
import random
from collections import Counter

import pytest

from application import report_of

pytestmark = pytest.mark.quick

FIRST_SEED = int(os.environ.get("MUTUALD_SEED", 1))
SEEDS = range(FIRST_SEED, FIRST_SEED + int(os.environ.get("MUTUALD_ROUNDS", 14)))

NUMBER_TYPES = ["INT", "BIGINT", "BIGINT UNSIGNED", "INT(12) UNSIGNED ZEROFILL", "DECIMAL(20)",
                "DECIMAL(20) UNSIGNED ZEROFILL", "VARCHAR(20)", "CHAR(20) CHARSET latin1"]
COLLATIONS = ["utf8mb4_general_ci", "utf8mb4_unicode_ci", "utf8mb4_unicode_520_ci", "utf8mb4_bin",
              "utf8mb3_general_ci", "utf8mb4_czech_ci", "latin1_swedish_ci", "latin1_german2_ci", "latin1_bin"]
OWN_COLLATIONS = {True: ["utf8mb4_general_nopad_ci", "utf8mb4_nopad_bin", "utf8mb4_thai_520_w2"],
                  False: ["utf8mb4_0900_ai_ci", "utf8mb4_0900_as_cs", "utf8mb4_0900_bin"]}
WORDS = ["ann", "Ann", "ann ", "ánn", "ann\u00a0", "bob", "BOB", "ss", "ß", "s", "ä", "ae", "a", "??", "o'k", "a\\b"]
WIDE_WORDS = ["ann\u3000", "bob \u200b", "日本", "中文"]
ZERO = "0000-00-00 00:00:00"
FILTERS = [None, "gone IS NULL", "ISNULL(gone) AND kind < 3", "gone IS NULL OR kind = 1", "NOT (gone IS NULL)",
           "gone IS NOT NULL AND kind", "gone <=> NULL OR kind IN (1, NULL)", "kind NOT IN (2, 3) -- a remark",
           "note", "note = 0 XOR kind = 2", "kind / 4", "(gone IS NULL) + kind > 1", "day IS NULL OR kind = 2",
           "gone IS UNKNOWN OR kind = 1"]


class Case:
    """Tables in which every id column has a type of its own."""

    def __init__(self, app, chance):
        self.app, self.chance = app, chance
        self.text = chance.random() < 0.7
        collations = chance.sample(COLLATIONS + OWN_COLLATIONS[app.mysql.mariadb], 2)
        self.kinds = [f"VARCHAR(20) COLLATE {name}" for name in collations] if self.text else NUMBER_TYPES
        self.model = chance.choice(self.kinds)
        self.kind_of = {}
        self.where = chance.choice(FILTERS)
        app.sql("SET sql_mode = ''")
        self.create("follow", ["a", "b"], f""", gone DATETIME NOT NULL DEFAULT '{ZERO}', kind INT, note VARCHAR(9),
            day DATE NOT NULL DEFAULT '0000-00-00', KEY (a, b), KEY (b)""", 150)
        self.create("friend", ["a", "b"], ", KEY (a, b)", 30)
        self.create("people", ["id"], ", fans INT UNSIGNED ZEROFILL NOT NULL DEFAULT 3, KEY (id)", 0)
        app.sql("UPDATE follow SET gone = IF(RAND(1) < 0.3, NOW(), gone), kind = NULLIF(FLOOR(RAND(2) * 5), 4),"
                " note = ELT(1 + RAND(3) * 4, '', '1', 'x', '0.4'), day = IF(RAND(4) < 0.5, NOW(), day)")
        for word in chance.sample(self.ids(self.kind_of["people", "id"]), 12):
            if not app.sql(f"SELECT 1 FROM people, (SELECT %s word) w WHERE {self.same('id', 'word')}", word):
                app.sql("INSERT INTO people (id) VALUES (%s)", word)
        app.configure({"follow": {"from": "a", "to": "b", "where": self.where}, "users": {"table": "people"},
                       "table friend": {"holds": "friends", "owner": "a", "member": "b"},
                       "counter fans": {"holds": "followers", "table": "people", "owner": "id", "column": "fans"}})

    def ids(self, kind):
        if not self.text:
            return [str(number) for number in (0, 1, 7, 9, 10, 11, 70, 100, 255, 256, 2**24, 2**31 - 1, 12, 13)]
        return WORDS + WIDE_WORDS * ("latin1" not in kind)

    def create(self, table, ends, rest, rows):
        kinds = [self.model if (table, end) == ("follow", "a") else self.chance.choice(self.kinds) for end in ends]
        self.kind_of.update({(table, end): kind for end, kind in zip(ends, kinds)})
        key = "pk INT AUTO_INCREMENT PRIMARY KEY, " * self.chance.randint(0, 1)
        columns = ", ".join(f"{end} {kind} NOT NULL" for end, kind in zip(ends, kinds))
        self.app.sql(f"CREATE TABLE {table} ({key}{columns}{rest})")
        for _ in range(rows):
            self.app.sql(f"INSERT INTO {table} (a, b) VALUES (%s, %s)",
                         *(self.chance.choice(self.ids(kind)) for kind in kinds))

    def same(self, left, right):
        """Equal as the follow table's `from` would have it. What that cannot hold has one spelling."""
        if not self.text:
            return f"{left} + 0 = {right} + 0"
        collation = self.model.split()[-1]
        narrow = [f"CONVERT({side} USING {collation.split('_')[0]}) COLLATE {collation}" for side in (left, right)]
        exact = [f"HEX(CONVERT({side} USING utf8mb4))" for side in (left, right, *narrow)]
        # With a plain `=`, MySQL's hash join disagrees with its own comparison about padding.
        return (f"(STRCMP({narrow[0]}, {narrow[1]}) = 0 AND {exact[0]} = {exact[2]} AND {exact[1]} = {exact[3]}"
                f" OR {exact[0]} = {exact[1]})")

    def by_people(self, table):
        """The table's rows as pairs of ids in `people`; None for one that is not there."""
        return self.app.sql(f"""SELECT x.id, y.id FROM {table} t LEFT JOIN people x ON {self.same('t.a', 'x.id')}
            LEFT JOIN people y ON {self.same('t.b', 'y.id')}""")

    def follows(self):
        self.app.sql(f"CREATE TABLE IF NOT EXISTS live SELECT a, b FROM follow WHERE {self.where or 'TRUE'}\n")
        return {pair for pair in self.by_people("live") if None not in pair}

    def wrong_counters(self):
        fans = Counter(b for _, b in self.follows())
        return {user for user, count in self.app.sql("SELECT id, fans FROM people") if count != fans[user]}

    def wrong_rows(self):
        follows = self.follows()
        wanted = Counter((a, b) for a, b in follows if a != b and (b, a) in follows)
        have = Counter(self.by_people("friend"))
        return set(itertools.chain(have - wanted, wanted - have))


@pytest.mark.parametrize("seed", SEEDS)
def test_bulk_load_lookups_and_recounts_agree_with_the_server(new_app, seed):
    app = new_app(tables=False)
    case = Case(app, random.Random(seed))
    about = case.kind_of, case.where
    users = [user for user, in app.sql("SELECT id FROM people")]
    typed = [f"--user={user}" for user in users]

    # One that the friend table cannot hold is left.
    unfit = {user for user in users if user in WIDE_WORDS and "latin1" in str(
        [case.kind_of["friend", end] for end in "ab"])}
    report_of(app.run("repair", "--json", "--force", *typed[:3]), "clean", "repaired", "incomplete")
    assert not case.wrong_counters() & set(users[:3]), about
    assert not [pair for pair in case.wrong_rows() if pair[0] in users[:3] and not unfit & set(pair)], about

    report_of(app.run("repair", "--json", "--force"), "repaired", "incomplete" if unfit else "clean")
    assert not case.wrong_counters(), about
    assert not [pair for pair in case.wrong_rows() if not unfit & set(pair)], about
    for user in [] if unfit else typed[::2]:
        app.check(user)
