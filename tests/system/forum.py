"""A forum with several relations. Each target has an oracle in the server's own SQL."""

import random
import re
from dataclasses import dataclass
from typing import Any, Callable, Iterable, Mapping

from application import App, assert_same_pairs, random_follows
from contents import Contents, assert_same_contents, table_contents

USERS = POSTS = 24

# A column's type, and the literal for the id with a number. Users and posts have the same numbers.
IDS: dict[str, tuple[str, Callable[[int], str]]] = {
    "integer": ("BIGINT", str),
    "text": ("VARCHAR(20) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin", lambda n: f"'{n}'"),
    "case_blind": ("VARCHAR(20) CHARACTER SET utf8mb4 COLLATE utf8mb4_general_ci", lambda n: f"'Id{n}'"),
    "binary": ("BINARY(2)", lambda n: f"x'ff{n:02x}'"),
}

TABLES = """
user (id {user} PRIMARY KEY, nick TEXT, gone BOOL DEFAULT 0, given INT, written INT, muted INT, muting INT)
post (id {post} PRIMARY KEY, author {user}, title TEXT, hidden BOOL DEFAULT 0, likes INT, comments INT, \
    commenters INT, approved INT, KEY (author))
post_like (id INT AUTO_INCREMENT PRIMARY KEY, user_id {user}, post_id {post}, created DATETIME(3), \
    UNIQUE (user_id, post_id), KEY (post_id))
comment (id INT AUTO_INCREMENT PRIMARY KEY, user_id {user}, post_id {post}, ok BOOL DEFAULT 1, parent INT, \
    replies INT DEFAULT 0, KEY (user_id, post_id), KEY (post_id), KEY (parent))
mute (a {user}, b {user}, PRIMARY KEY (a, b), KEY (b))
post_stat (post_id {post} PRIMARY KEY, likes INT NOT NULL, views INT NOT NULL DEFAULT 0)
post_meta (id INT AUTO_INCREMENT PRIMARY KEY, post_id {post}, name VARCHAR(20), value TEXT, UNIQUE (post_id, name))
liker (post_id {post}, user_id {user}, since DATETIME(3) NOT NULL, PRIMARY KEY (post_id, user_id), KEY (user_id))
notice (id INT AUTO_INCREMENT PRIMARY KEY, user_id {user}, post_id {post}, KEY (user_id, post_id), KEY (post_id))
follow (id INT AUTO_INCREMENT PRIMARY KEY, my_user_id {user}, follow_user_id {user}, status INT DEFAULT 1, \
    created DATETIME(3), UNIQUE (my_user_id, follow_user_id), KEY (follow_user_id))
friend (a {user}, b {user}, since DATETIME(3) NOT NULL, PRIMARY KEY (a, b))
feed (id INT AUTO_INCREMENT PRIMARY KEY, reader {user}, author {user}, KEY (reader, author), KEY (author))
"""

TRUTH: dict[str, dict[str, object]] = {
    "users": {"table": "user", "where": "NOT gone"},
    "follow": {"where": "status IN (1, 2)"},
    "entity posts": {"table": "post", "where": "NOT hidden"},
    "entity comments": {"table": "comment"},
    "relation likes": {"table": "post_like", "from": "user_id", "to": "post_id", "from_in": "users", "to_in": "posts"},
    "relation comments": {"table": "comment", "from": "user_id", "to": "post_id", "to_in": "posts"},
    "relation threads": {"table": "comment", "from": "id", "to": "parent", "from_in": "comments", "to_in": "comments"},
    "relation authors": {"table": "post", "from": "author", "to": "id", "from_in": "users", "where": "NOT hidden"},
    "relation mutes": {"table": "mute", "from": "a", "to": "b", "from_in": "users", "to_in": "users"},
}

LIVE_USERS = "(SELECT id FROM user WHERE NOT gone)"
LIVE_POSTS = "(SELECT id FROM post WHERE NOT hidden)"
LIKES = f"(SELECT * FROM post_like WHERE user_id IN {LIVE_USERS} AND post_id IN {LIVE_POSTS})"
COMMENTS = f"(SELECT * FROM comment WHERE post_id IN {LIVE_POSTS})"
MUTES = f"(SELECT * FROM mute WHERE a IN {LIVE_USERS} AND b IN {LIVE_USERS})"
FOLLOWS = f"""(SELECT * FROM follow WHERE status IN (1, 2)
    AND my_user_id IN {LIVE_USERS} AND follow_user_id IN {LIVE_USERS})"""
FRIENDS = f"""(SELECT f.id, f.my_user_id a, f.follow_user_id b, GREATEST(f.created, back.created) since
    FROM {FOLLOWS} f JOIN {FOLLOWS} back
    ON (back.my_user_id, back.follow_user_id) = (f.follow_user_id, f.my_user_id))"""
LIKES_BY_POST = f"SELECT post_id, COUNT(*) FROM {LIKES} l GROUP BY post_id"


@dataclass
class Derived:
    """A target. It is right if `found` and `wanted` select the same rows.

    In SQL, U7 and P7 are the ids of user 7 and post 7. `damage` wrongs only what `subject` is part of.
    """

    kind: str
    settings: Mapping[str, object]
    found: str
    wanted: str
    fill: str
    damage: list[str]
    subject: str
    truth: str  # the relation's table


def counter(table: str, column: str, of: str, holds: str, counts: str, **settings: object) -> Derived:
    """`counts` selects each owner `k` with its count `n`."""
    wanted = f"SELECT id, COALESCE(n, 0) n FROM {table} LEFT JOIN ({counts}) counts ON k = id"
    subject = {"post": "posts=P7", "user": "users=U7", "comment": "comments=7"}[table]
    return Derived("counter", {"of": of, "holds": holds, "column": column, **settings},
                   f"SELECT id, {column} FROM {table}", wanted,
                   f"UPDATE {table} JOIN ({wanted} LIMIT 9999) wanted USING (id) SET {column} = n",
                   [f"UPDATE {table} SET {column} = {column} + 3 WHERE id = {subject.split('=')[1]}"], subject,
                   str(TRUTH[f"relation {of}"]["table"]))


def count(key: str, rows: str, what: str = "*") -> str:
    return f"SELECT {key} k, COUNT({what}) n FROM {rows} r GROUP BY {key}"


def partial(table: str, insert: str, damage: str, subject: str, truth: str, **settings: object) -> Derived:
    """Its wrong rows have ids from 9000 on, and no other may go."""
    return Derived("table", {"mode": "partial", **settings},
                   f"SELECT COUNT(*), SUM(id >= 9000) FROM {table}", "SELECT 30, 0",
                   f"INSERT INTO {table} {insert} LIMIT 30", [f"INSERT INTO {table} VALUES {damage}"], subject, truth)


TARGETS = {
    "likes": counter("post", "likes", "likes", "incoming", count("post_id", LIKES)),
    "given": counter("user", "given", "likes", "outgoing", count("user_id", LIKES)),
    "comments": counter("post", "comments", "comments", "incoming", count("post_id", COMMENTS), count="rows"),
    "commenters": counter("post", "commenters", "comments", "incoming",
                          count("post_id", COMMENTS, "DISTINCT user_id"), count="pairs"),
    "approved": counter("post", "approved", "comments", "incoming", count("post_id", COMMENTS, "NULLIF(ok, 0)"),
                        count="rows", filter="ok"),
    "replies": counter("comment", "replies", "threads", "incoming",
                       count("parent", "(SELECT * FROM comment)")),
    "written": counter("user", "written", "authors", "outgoing",
                       count("author", f"(SELECT * FROM post WHERE NOT hidden AND author IN {LIVE_USERS})")),
    "muted": counter("user", "muted", "mutes", "incoming", count("b", MUTES)),
    "muting": counter("user", "muting", "mutes", "outgoing", count("a", MUTES)),
    "post_stat": Derived(
        "counter", {"of": "likes", "holds": "incoming", "table": "post_stat", "owner": "post_id", "column": "likes",
                    "insert": "yes"},
        "SELECT post_id, likes FROM post_stat WHERE likes <> 0", LIKES_BY_POST,
        f"INSERT INTO post_stat (post_id, likes) {LIKES_BY_POST}",
        ["DELETE FROM post_stat WHERE post_id = P7"], "posts=P7", "post_like"),
    "post_meta": Derived(
        "counter", {"of": "likes", "holds": "incoming", "table": "post_meta", "owner": "post_id", "column": "value",
                    "where": "name = 'likes'", "insert": "name = 'likes'"},
        "SELECT post_id, name, value FROM post_meta WHERE value <> '0'",
        f"""SELECT post_id, 'likes', CAST(COUNT(*) AS CHAR) FROM {LIKES} l GROUP BY post_id
            UNION ALL SELECT post_id, name, 'red' FROM post_meta WHERE name = 'colour'""",
        f"""INSERT INTO post_meta (post_id, name, value) SELECT post_id, 'likes', CAST(COUNT(*) AS CHAR)
            FROM {LIKES} l GROUP BY post_id UNION ALL SELECT id, 'colour', 'red' FROM post""",
        ["DELETE FROM post_meta WHERE post_id = P7 AND name = 'likes'",
         "UPDATE post_meta SET value = '' WHERE post_id = P8 AND name = 'likes'"], "users=U7", "post_like"),
    "liker": Derived(
        "table", {"of": "likes", "holds": "incoming", "owner": "post_id", "member": "user_id",
                  "insert": "since = {row.created}"},
        "SELECT * FROM liker", f"SELECT post_id, user_id, created FROM {LIKES} l",
        f"INSERT INTO liker SELECT post_id, user_id, created FROM {LIKES} l",
        ["DELETE FROM liker WHERE post_id = P7", "INSERT INTO liker VALUES (P7, U22, '2001-01-01')"],
        "posts=P7", "post_like"),
    "notice": partial(
        "notice", f"(user_id, post_id) SELECT user_id, post_id FROM {LIKES} l ORDER BY id",
        "(9000, U22, P22), (9001, U22, P22), (9002, U7, P22)", "posts=P22", "post_like",
        of="likes", holds="outgoing", owner="user_id", member="post_id"),
    "feed": partial(
        "feed", f"(reader, author) SELECT U7, U7 UNION ALL SELECT my_user_id, follow_user_id FROM {FOLLOWS} f",
        "(9000, U22, U7), (9001, U22, U7), (9002, U7, U22)", "users=U22", "follow",
        holds="following", owner="reader", member="author"),
    "friend": Derived(
        "table", {"holds": "friends", "owner": "a", "member": "b", "insert": "since = {row.created}"},
        "SELECT * FROM friend", f"SELECT a, b, since FROM {FRIENDS} f",
        f"INSERT INTO friend SELECT a, b, since FROM {FRIENDS} f",
        ["DELETE FROM friend WHERE U7 IN (a, b)"], "users=U7", "follow"),
    "mutual": Derived(
        "flag", {"column": "status", "yes": 2, "no": 1},
        "SELECT id FROM follow WHERE status = 2", f"SELECT id FROM {FRIENDS} f",
        f"UPDATE follow JOIN (SELECT id FROM {FRIENDS} f LIMIT 9999) f USING (id) SET status = 2",
        ["UPDATE follow SET status = 3 - status WHERE my_user_id = U7 AND status IN (1, 2)"], "users=U7", "follow"),
}


class Forum:
    """Fills `app`, and configures the targets with these names, which are then right.

    Users and posts from 21 on take part in nothing. User 3 is gone, and post 4 is hidden.
    """

    def __init__(self, app: App, names: Iterable[str] = TARGETS, users: str = "integer",
                 posts: str = "integer") -> None:
        self.app = app
        self.targets = {name: TARGETS[name] for name in names}
        self._ids = {"U": IDS[users][1], "P": IDS[posts][1]}
        for table in TABLES.strip().splitlines():
            app.sql("CREATE TABLE " + table.format(user=IDS[users][0], post=IDS[posts][0]))
        self._fill()
        app.configure(TRUTH)
        for name, target in self.targets.items():
            self.sql(target.fill)
            app.configure({f"{target.kind} {name}": target.settings})

    def _fill(self) -> None:
        chance = random.Random(1)

        def insert(into: str, rows: Iterable[str]) -> None:
            self.sql(f"INSERT INTO {into} VALUES " + ", ".join(f"({row})" for row in rows))

        def some() -> int:
            return chance.randint(1, 20)

        def time() -> str:
            return f"'2020-01-{some():02} 10:00:00.{some():03}'"

        insert("user (id, gone)", (f"U{n}, {n == 3}" for n in range(1, USERS + 1)))
        insert("post (id, author, hidden)", (f"P{n}, U{some()}, {n == 4}" for n in range(1, POSTS + 1)))
        likes = {(some(), some()) for _ in range(90)} | {(7, 7), (7, 8), (3, 7), (7, 4), (99, 7), (7, 99)}
        insert("post_like (user_id, post_id, created)", (f"U{a}, P{b}, {time()}" for a, b in sorted(likes)))
        insert("comment (user_id, post_id, ok, parent)",
               [f"U{some() // 4 + 5}, P{some()}, {some() > 6}, {some() if n > 20 else 'NULL'}" for n in range(90)]
               + ["NULL, P7, 1, 7", "NULL, P7, 0, NULL", "U7, NULL, 1, NULL", "U7, P7, 1, 7", "U7, P7, 1, 7"])
        insert("mute", (f"U{a}, U{b}" for a, b in sorted({(some(), some()) for _ in range(40)} | {(7, 7)})))
        insert("follow (my_user_id, follow_user_id, status, created)",
               (f"U{a}, U{b}, {0 if some() == 1 else 1}, {time()}" for a, b in random_follows(20, 6)))

    def literals(self, text: str) -> str:
        return re.sub(r"\b([UP])(\d+)\b", lambda id: self._ids[id[1]](int(id[2])), text)

    def typed(self, text: str) -> str:
        """With ids as they are given on a command line."""
        return re.sub("x?'", "", self.literals(text))

    def sql(self, *statements: str) -> None:
        for statement in statements:
            self.app.sql(self.literals(statement))

    def damage(self) -> None:
        for target in self.targets.values():
            self.sql(*target.damage)

    def wrong(self) -> set[str]:
        return {name for name, target in self.targets.items()
                if sorted(self.app.sql(target.found)) != sorted(self.app.sql(target.wanted))}

    def assert_right(self) -> None:
        for name, target in self.targets.items():
            assert_same_pairs(name, self.app.sql(target.found), self.app.sql(target.wanted))

    def assert_undone_and_redone(self, report: Any, damaged: Contents) -> None:
        """A counter's row that is added once more gets a new row id, so the redo is judged by the oracle."""
        undone = self.app.undo(report["run"])
        assert_same_contents(table_contents(self.app), damaged)
        redone = self.app.undo(undone["run"])
        self.assert_right()
        self.app.undo(redone["run"])
        assert_same_contents(table_contents(self.app), damaged)
