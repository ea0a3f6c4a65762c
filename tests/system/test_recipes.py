"""Each recipe's text, as the manual prints it, repairs damaged data of its shape, and the repair can be undone.

What is right is worked out here, in Python, from the pairs that were stored."""

import random
import re
from collections import Counter
from datetime import datetime, timedelta

import pytest

from application import assert_same_pairs, random_follows
from shapes import jdk_long, jdk_string
from support import ROOT

PAGE = (ROOT / "docs/recipes.md").read_text()
RECIPES = dict(re.findall(r"^### (.*)\n\n```ini\n([^`]*)```", PAGE, re.MULTILINE))
TRIALS = {}

USERS = range(1, 31)
FOLLOWS = set(random_follows(len(USERS), 6))
FANS = {(b, a) for a, b in FOLLOWS}
FRIENDS = FOLLOWS & FANS
STRANGERS = sorted({(a, b) for a in USERS for b in USERS if a != b} - FOLLOWS - FANS)
EPOCH = datetime(2024, 1, 1)


def trial(*titles):
    """Marks the function that sets up, and checks, the recipes with these headings."""
    def register(function):
        TRIALS.update(dict.fromkeys(titles, function))
        return function

    return register


def some(items, every=7):
    return set(sorted(items)[::every])


def damaged(pairs, wrong=None):
    """A seventh of the pairs gone, and a few wrong ones added."""
    return (pairs - some(pairs)) | (some(STRANGERS, 90) if wrong is None else wrong)


def count_by_owner(pairs, owners=USERS):
    found = Counter(owner for owner, _ in pairs)
    return {owner: found[owner] for owner in owners}


def miscounted(counts):
    """A third too high, and a third too low where that is possible."""
    return {owner: max(count + (0, 3, -1)[owner % 3], 0) for owner, count in counts.items()}


def seconds_of(fan, idol):
    """When the follow was made, after EPOCH. No two of one idol tie, and the order is not that of the ids."""
    return fan * 7919 % 10007 + idol


def time_of(fan, idol):
    return EPOCH + timedelta(seconds=seconds_of(fan, idol))


class Trial:
    """An empty database and Redis, with one recipe as the whole description of the data."""

    def __init__(self, app, recipe):
        self.app, self.sql, self.redis = app, app.sql, app.redis
        self.recipe = recipe
        self.expected = []

    def table(self, name, columns, rows, rest=""):
        """A table with `rows` in its `columns`. Those in `rest` get their defaults."""
        names = [column.split()[0] for column in columns.split(", ")]
        self.sql(f"CREATE TABLE {name} ({columns}{rest and ', ' + rest})")
        self.sql.many(f"INSERT INTO {name} ({', '.join(names)}) VALUES ({', '.join(['%s'] * len(names))})",
                      sorted(rows, key=repr))

    def pairs(self, name, owner, member, rows, more="", index="UNIQUE KEY"):
        self.table(name, f"{owner} BIGINT NOT NULL, {member} BIGINT NOT NULL{more and ', ' + more}", rows,
                   f"id BIGINT AUTO_INCREMENT PRIMARY KEY, {index} ({owner}, {member}), KEY ({member})")

    def follow_table(self, pairs=FOLLOWS):
        self.pairs("follow", "my_user_id", "follow_user_id", [(a, b, time_of(a, b)) for a, b in pairs],
                   "created_at DATETIME NOT NULL")

    def friend_table(self, rows, more=""):
        self.pairs("friend", "my_user_id", "friend_user_id", rows, more)

    def add_members(self, key, pairs):
        for owner, member in pairs:
            self.redis.sadd(key.format(owner), member)

    def keys(self, key):
        """The keys of that pattern, each with the ids in its name."""
        pattern = re.compile(key.replace("{}", r"(\d+)").encode())
        return [(name, *map(int, found.groups())) for name in self.redis.keys() if (found := pattern.fullmatch(name))]

    def expect(self, name, read, right):
        """`read` gives wrong rows now, and must give `right` after the repair."""
        self.expected.append((name, read, list(right)))

    def expect_rows(self, query, right):
        self.expect(query, lambda: self.sql(query), right)

    def expect_members(self, key, right):
        self.expect(key, lambda: [(owner, int(member)) for name, owner in self.keys(key)
                                  for member in self.redis.smembers(name)], right)

    def expect_scores(self, key, right):
        self.expect(key, lambda: [(owner, int(member), score) for name, owner in self.keys(key)
                                  for member, score in self.redis.zrange(name, 0, -1, withscores=True)], right)

    def expect_friends(self, right):
        """For a recipe of the truth, which has no target of its own."""
        self.recipe += "\n[table friend]\n"
        self.friend_table(damaged(FRIENDS))
        self.expect_rows("SELECT my_user_id, friend_user_id FROM friend", right)

    def repair(self):
        self.app.configure({"follow": None})
        with self.app.config.open("a") as config:
            config.write("\n" + self.recipe)
        self.before = [read() for _, read, _ in self.expected]
        for (name, _, right), found in zip(self.expected, self.before):
            assert Counter(found) != Counter(right), f"{name} is not damaged"
        self.app.check(outcome="drift")
        self.assert_as_before()
        self.run = self.app.repair()["run"]
        for name, read, right in self.expected:
            assert_same_pairs(name, read(), right)
        self.app.check()

    def assert_as_before(self):
        for (name, read, _), found in zip(self.expected, self.before):
            assert_same_pairs(name, read(), found)

    def undo(self):
        self.app.run("undo", self.run).expect(0)
        self.assert_as_before()

    def repair_and_undo(self):
        self.repair()
        self.undo()


def test_every_recipe_has_a_trial():
    assert len(RECIPES) == PAGE.count("```ini")
    assert set(TRIALS) == set(RECIPES)


@pytest.mark.parametrize("title", RECIPES)
def test_a_recipe_repairs_its_shape(new_app, title):
    TRIALS[title](Trial(new_app(tables=False), RECIPES[title]))


# The truth

def friends_without(follows):
    return {(a, b) for a, b in FRIENDS if (a, b) not in follows and (b, a) not in follows}


@trial("Follows with a status or a soft delete")
def status(t):
    off, deleted = some(FRIENDS, 11), some(FRIENDS, 13)
    t.pairs("user_follow", "user_id", "followed_id",
            [(*pair, pair not in off, EPOCH if pair in deleted else None) for pair in FOLLOWS],
            "follow_status TINYINT, deleted DATETIME")
    t.expect_friends(friends_without(off | deleted))
    t.repair_and_undo()


@trial("Closed accounts")
def closed_accounts(t):
    t.follow_table()
    t.table("user", "id BIGINT PRIMARY KEY, closed_at DATETIME",
            [(user, EPOCH if user == 4 else None) for user in USERS if user != 9])
    t.expect_friends({pair for pair in FRIENDS if not {4, 9} & set(pair)})
    t.repair_and_undo()


@trial("Block lists")
def block_lists(t):
    t.follow_table()
    blocks = some(FRIENDS, 9)
    lifted = some(blocks, 2)
    t.pairs("user_block", "user_id", "blocked_id", [(*pair, pair in lifted) for pair in blocks], "lifted TINYINT")
    t.expect_friends(friends_without(blocks - lifted))
    t.repair_and_undo()


@trial("Likes and stars")
def likes_and_stars(t):
    """Users, posts and repositories have the same ids. User 5 has left, and post 6 is deleted."""
    chance = random.Random(1)
    likes, stars = ({(chance.choice(USERS), chance.choice(USERS)) for _ in range(150)} | {(7, 7), (5, 6), (6, 5)}
                    for _ in range(2))
    live_likes = {(user, post) for user, post in likes if user != 5 and post != 6}
    live_stars = {(user, repo) for user, repo in stars if user != 5}
    posts = count_by_owner((post, user) for user, post in live_likes)
    repos = count_by_owner((repo, user) for user, repo in live_stars)
    users = count_by_owner(live_stars, set(USERS) - {5})
    t.pairs("post_like", "user_id", "post_id", likes)
    t.pairs("star", "uid", "repo_id", stars)
    t.table("user", "id BIGINT PRIMARY KEY, num_stars INT", miscounted(users).items())
    t.table("repository", "id BIGINT PRIMARY KEY, num_stars INT", miscounted(repos).items())
    t.table("post", "id BIGINT PRIMARY KEY, like_count INT, deleted TINYINT",
            [(post, count, post == 6) for post, count in miscounted(posts).items()])
    t.add_members("liked:{}", damaged(likes))
    t.expect_rows("SELECT id, like_count FROM post", posts.items())
    t.expect_rows("SELECT id, num_stars FROM repository", repos.items())
    t.expect_rows("SELECT id, num_stars FROM user", users.items())
    t.expect_members("liked:{}", live_likes)
    t.repair_and_undo()

    explained = t.app.run("explain", "--json", "posts=7").json
    assert [(each["name"], each["count"]) for each in explained["relations"]] == [("likes", posts[7])]
    targets = t.app.check("--id", "posts=7", outcome="drift")["targets"]
    assert (targets["post_likes"]["extra"], targets["repo_stars"]["extra"]) == (1, 0)


# Tables

@trial("A friend table, or a reverse table of fans")
def friends_and_fans(t):
    t.follow_table()
    t.friend_table(damaged(FRIENDS))
    t.expect_rows("SELECT my_user_id, friend_user_id FROM friend", FRIENDS)
    t.sql("CREATE DATABASE social")
    try:
        t.pairs("social.fans", "user_id", "fan_id", damaged(FANS))
        t.expect_rows("SELECT user_id, fan_id FROM social.fans", FANS)
        t.repair_and_undo()
    finally:
        t.sql("DROP DATABASE social")


@trial("Columns that a new row needs")
def required_columns(t):
    t.follow_table()
    t.table("user", "id BIGINT PRIMARY KEY, name VARCHAR(20)", [(user, f"user {user}") for user in USERS])
    t.friend_table([(a, b, 1, EPOCH, f"user {b}") for a, b in damaged(FRIENDS)],
                   "status TINYINT NOT NULL, created_at DATETIME NOT NULL, nickname VARCHAR(20) NOT NULL")
    t.expect_rows("SELECT my_user_id, friend_user_id, status, nickname FROM friend",
                  [(a, b, 1, f"user {b}") for a, b in FRIENDS])
    t.repair_and_undo()


@trial("A fans table that copies the follow's time")
def copied_time(t):
    t.follow_table()
    t.pairs("fans", "user_id", "fan_id", [(idol, fan, time_of(fan, idol)) for idol, fan in damaged(FANS)],
            "followed_at DATETIME NOT NULL")
    t.expect_rows("SELECT user_id, fan_id, followed_at FROM fans",
                  [(idol, fan, time_of(fan, idol)) for idol, fan in FANS])
    t.repair_and_undo()


@trial("A feed")
def feed(t):
    t.follow_table()
    rows = [(*pair, post) for pair in damaged(FOLLOWS) | {(3, 3)} for post in range(3)]
    t.pairs("feed", "reader_id", "author_id", rows, "post_id BIGINT NOT NULL", index="KEY")
    t.expect_rows("SELECT reader_id, author_id, post_id FROM feed",
                  [row for row in rows if row[:2] in FOLLOWS | {(3, 3)}])
    t.repair_and_undo()


@trial("Rows that are retired, not deleted")
def retired_rows(t):
    t.follow_table()
    live = damaged(FRIENDS)
    t.friend_table([(*pair, pair not in live, str(pair)) for pair in live | FRIENDS],
                   "deleted TINYINT NOT NULL DEFAULT 0, remark VARCHAR(20)")
    t.expect_rows("SELECT my_user_id, friend_user_id, deleted, remark FROM friend",
                  [(*pair, pair not in FRIENDS, str(pair)) for pair in live | FRIENDS])
    t.repair_and_undo()


def lost_and_blocked():
    """Friends of whom no row is left, but for one that blocks the other."""
    blocked = some(FRIENDS, 23)
    return blocked, friends_without(blocked)


@trial("Blocked friends")
def blocked_friends(t):
    t.follow_table()
    blocked, right = lost_and_blocked()
    blocks = [(*pair, "blocked") for pair in blocked]
    t.friend_table([(*pair, "ok") for pair in damaged(right)] + blocks, "state VARCHAR(10) NOT NULL")
    t.expect_rows("SELECT my_user_id, friend_user_id, state FROM friend", [(*pair, "ok") for pair in right] + blocks)
    t.repair_and_undo()


@trial("One table for several kinds of relation")
def shared_table(t):
    blocked, right = lost_and_blocked()
    others = [(*pair, "follow") for pair in FOLLOWS] + [(*pair, "block") for pair in blocked]
    t.pairs("relation", "user_id", "other_id", [(*pair, "friend") for pair in damaged(right)] + others,
            "kind VARCHAR(10) NOT NULL", index="KEY")
    t.expect_rows("SELECT user_id, other_id, kind FROM relation", [(*pair, "friend") for pair in right] + others)
    t.repair_and_undo()


@trial("One row a friendship")
def one_row(t):
    t.follow_table()
    ordered = {(a, b) for a, b in FRIENDS if a < b}
    turned = some(ordered - some(ordered), 5)
    right = (ordered - turned) | {(b, a) for a, b in turned}
    t.pairs("friendship", "user_a", "user_b", (right - some(ordered)) | {STRANGERS[0]})
    t.expect_rows("SELECT user_a, user_b FROM friendship", right)
    t.repair_and_undo()


@trial("Row ids made by the application")
def snowflakes(t):
    t.follow_table()
    kept = damaged(FRIENDS)
    t.table("friend", "id BIGINT PRIMARY KEY, my_user_id BIGINT, friend_user_id BIGINT",
            [(number, *pair) for number, pair in enumerate(kept, 1)], "UNIQUE KEY (my_user_id, friend_user_id)")
    t.expect_rows("SELECT my_user_id, friend_user_id, id >> 12 & 1023 FROM friend",
                  [(*pair, 0 if pair in kept else 1023) for pair in FRIENDS])
    t.repair_and_undo()


# Flags and counters

@trial('A "followed back" flag')
def flag(t):
    wrong = some(FOLLOWS)
    t.pairs("follow", "my_user_id", "follow_user_id",
            [(*pair, "NY"[(pair in FRIENDS) != (pair in wrong)]) for pair in FOLLOWS], "is_mutual CHAR(1)")
    t.expect_rows("SELECT my_user_id, follow_user_id, is_mutual FROM follow",
                  [(*pair, "NY"[pair in FRIENDS]) for pair in FOLLOWS])
    t.repair_and_undo()


@trial("A flag in the status column")
def flag_in_status(t):
    unfollowed = some(FRIENDS, 11)
    mutual = friends_without(unfollowed)
    right = {pair: 0 if pair in unfollowed else 1 + (pair in mutual) for pair in FOLLOWS}
    stored = {**right, **{pair: 3 - right[pair] for pair in some(FOLLOWS - unfollowed)}}
    t.pairs("follow", "my_user_id", "follow_user_id", [(*pair, stored[pair]) for pair in FOLLOWS], "status TINYINT")
    t.expect_rows("SELECT my_user_id, follow_user_id, status FROM follow", [(*pair, right[pair]) for pair in FOLLOWS])
    t.repair_and_undo()


def user_table(t):
    t.table("user", "id BIGINT PRIMARY KEY, fans_count INT", miscounted(count_by_owner(FANS)).items())
    t.expect_rows("SELECT id, fans_count FROM user", count_by_owner(FANS).items())


@trial("Counters")
def counters(t):
    t.follow_table()
    user_table(t)
    right = count_by_owner(FOLLOWS)
    others = [(user, "posts", 77) for user in USERS]
    t.table("user_count", "user_id BIGINT, kind VARCHAR(10), amount INT",
            [(user, "following", count) for user, count in miscounted(right).items()] + others,
            "PRIMARY KEY (user_id, kind)")
    t.expect_rows("SELECT * FROM user_count", [(user, "following", count) for user, count in right.items()] + others)
    t.repair_and_undo()


@trial("Comments, counted by rows with a filter")
def comments(t):
    chance = random.Random(1)
    rows = [(chance.choice([None, 1, 2, 3, 4]), chance.choice(USERS), chance.random() < 0.2, chance.random() < 0.7)
            for _ in range(300)]
    t.table("comment", "user_id BIGINT, post_id BIGINT, deleted TINYINT, approved TINYINT", rows,
            "id BIGINT AUTO_INCREMENT PRIMARY KEY, KEY (post_id)")
    shown = count_by_owner([(post, user) for user, post, deleted, approved in rows if approved and not deleted])
    people = count_by_owner({(post, user) for user, post, deleted, _ in rows if user and not deleted})
    t.table("post", "id BIGINT PRIMARY KEY, comment_count INT, commenter_count INT",
            zip(USERS, miscounted(shown).values(), miscounted(people).values()))
    t.expect_rows("SELECT id, comment_count FROM post", shown.items())
    t.expect_rows("SELECT id, commenter_count FROM post", people.items())
    t.repair_and_undo()


@trial("A counter in a text column")
def text_counter(t):
    t.follow_table()
    right = count_by_owner(FANS)
    stored = {**miscounted(right), 1: None, 2: ""}
    others = [(user, "city", "Oslo") for user in USERS]
    t.table("user_meta", "user_id BIGINT, meta_key VARCHAR(20), meta_value LONGTEXT",
            [(user, "fans", count) for user, count in stored.items()] + others,
            "id BIGINT AUTO_INCREMENT PRIMARY KEY, KEY (user_id)")
    t.expect_rows("SELECT user_id, meta_key, meta_value FROM user_meta",
                  [(user, "fans", str(count)) for user, count in right.items()] + others)
    t.repair_and_undo()


@trial("Counter rows that are made on first use")
def counter_rows(t):
    """User 8 has no fans, and needs no row."""
    t.follow_table({(fan, idol) for fan, idol in FOLLOWS if idol != 8})
    right = count_by_owner(FANS, set(USERS) - {8})
    t.table("user_stats", "user_id BIGINT PRIMARY KEY, fans INT NOT NULL, created_at DATETIME NOT NULL",
            [(user, count, EPOCH) for user, count in miscounted(right).items() if user % 4],
            "posts INT NOT NULL DEFAULT 0")
    t.expect_rows("SELECT user_id, fans FROM user_stats", right.items())
    t.repair_and_undo()


@trial("Counters in Redis strings")
def redis_strings(t):
    t.follow_table()
    right = count_by_owner(FANS)
    t.redis.mset({f"fans_count:{user}": count for user, count in miscounted(right).items() if user % 10})
    t.redis.expire("fans_count:1", 3600)
    t.expect("counts", lambda: [(user, int(t.redis.get(key)), t.redis.ttl(key) > 0)
                                for key, user in t.keys("fans_count:{}")],
             [(user, count, user == 1) for user, count in right.items()])
    t.repair_and_undo()


@trial("Counters in a Redis hash")
def redis_hash(t):
    """Every tenth user has no key, and user 1 lacks a field."""
    t.follow_table()
    cached = [user for user in USERS if user % 10]
    fields = {b"fans": count_by_owner(FANS, cached), b"following": count_by_owner(FOLLOWS, cached[1:])}
    for field, right in fields.items():
        for user, count in miscounted(right).items():
            t.redis.hset(f"count:user:{user}", mapping={field: count, "notes": 77})
    t.expect("hashes", lambda: [(user, field, int(value)) for key, user in t.keys("count:user:{}")
                                for field, value in t.redis.hgetall(key).items()],
             [(user, field, count) for field, right in fields.items() for user, count in right.items()] +
             [(user, b"notes", 77) for user in cached])
    t.repair_and_undo()


# Caches

@trial("Sets that always exist")
def mirror(t):
    t.follow_table()
    t.add_members("friend:{}", [pair for pair in damaged(FRIENDS) if pair[0] % 10])
    t.expect_members("friend:{}", FRIENDS)
    t.repair_and_undo()


@trial("Sets that are loaded on demand, with a marker")
def lazy(t):
    t.follow_table()
    markers = {(user, -1) for user in USERS}
    t.add_members("user:{}:following", [pair for pair in damaged(FOLLOWS) | markers if pair[0] % 3])
    t.expect_members("user:{}:following", [pair for pair in FOLLOWS | markers if pair[0] % 3])
    t.repair_and_undo()


def scored(t, fans):
    start = int(t.sql.value("SELECT UNIX_TIMESTAMP(%s)", EPOCH))
    return [(idol, fan, (start + seconds_of(fan, idol)) * 1000) for idol, fan in fans]


def add_scored(t, fans):
    pipeline = t.redis.pipeline(transaction=False)
    for idol, fan, score in scored(t, fans):
        pipeline.zadd(f"fans:{idol}", {fan: score})
    pipeline.execute()


@trial("Sorted sets, scored by time")
def sorted_sets(t):
    t.follow_table()
    stored = {pair for pair in damaged(FANS) if pair[0] % 3}
    add_scored(t, stored)
    t.expect_scores("fans:{}", scored(t, [pair for pair in FANS if pair[0] in dict(stored)]))
    t.repair_and_undo()


@trial("The newest N")
def newest(t):
    """User 99 has 1,100 fans. Their set lacks some of the newest, and has ten that are too old."""
    crowd = sorted(((99, fan) for fan in range(100, 1200)), key=lambda pair: seconds_of(pair[1], 99))
    t.follow_table(FOLLOWS | {(fan, idol) for idol, fan in crowd})
    stored = damaged(FANS) | (set(crowd[90:]) - some(crowd[100:], 50))
    add_scored(t, stored)
    t.expect_scores("fans:{}", scored(t, [pair for pair in FANS if pair[0] in dict(stored)] + crowd[100:]))
    t.repair_and_undo()


@trial("A key for each pair")
def pair_keys(t):
    t.follow_table()
    t.redis.mset({f"relation:{a}:{b}": 1 for a, b in damaged(FOLLOWS)})
    t.expect("keys", lambda: [(a, b, t.redis.get(key)) for key, a, b in t.keys("relation:{}:{}")],
             [(*pair, b"1") for pair in FOLLOWS])
    t.repair_and_undo()


@trial("Cached pages that embed a count")
def invalidation(t):
    t.follow_table()
    user_table(t)
    right = count_by_owner(FANS)
    unchanged = [user for user, count in miscounted(right).items() if count == right[user]]
    for step in t.repair, t.undo:
        t.redis.mset({f"{page}:{user}": "{}" for page in ("profile", "api:account") for user in USERS})
        step()
        for key in "profile:{}", "api:account:{}":
            assert sorted(user for _, user in t.keys(key)) == unchanged


@trial("The bare id as key, in several databases")
def databases(t):
    t.follow_table()

    def members_in(db):
        pipeline = t.redis.pipeline(transaction=False).select(db)
        for user in USERS:
            pipeline.smembers(user)
        sets = pipeline.select(0).execute()[1:-1]
        return [(user, int(member)) for user, members in zip(USERS, sets) for member in members]

    for db, right in (1, FOLLOWS), (2, FANS):
        pipeline = t.redis.pipeline(transaction=False).select(db)
        for owner, member in damaged(right):
            pipeline.sadd(owner, member)
        pipeline.select(0).execute()
        t.expect(f"db {db}", lambda db=db: members_in(db), right)
    t.repair_and_undo()


@trial("Values written by Java")
def java(t):
    t.follow_table()
    stored = damaged(FRIENDS)
    for owner, member in stored:
        t.redis.sadd(jdk_string(f"friend:{owner}"), jdk_long(member))
    t.expect("sets", lambda: [(key, member) for key in t.redis.keys() for member in t.redis.smembers(key)],
             [(jdk_string(f"friend:{a}"), jdk_long(b)) for a, b in FRIENDS if a in dict(stored)])
    t.repair_and_undo()
