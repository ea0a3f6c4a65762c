"""mutuald init on likes and comments: relations other than the follows, and their counters."""

from collections import Counter

import pytest

from test_init import World

POSTS = range(1, 301)


@pytest.fixture
def world(new_app):
    return World(new_app(tables=False))


def likes_of(world, count=1500):
    return sorted({(world.chance.choice(world.users), world.chance.choice(POSTS)) for _ in range(count)})


def owners(world, table, ids, **columns):
    """A table with a column for each keyword, which lists an id once for each time it is counted."""
    counts = [Counter(counted) for counted in columns.values()]
    world.table(table, "id BIGINT AUTO_INCREMENT PRIMARY KEY, " + ", ".join(f"{name} INT NOT NULL" for name in columns),
                ", ".join(["id", *columns]), [(each, *(count[each] for count in counts)) for each in ids])


def rows_with(world, table, target, column, rows):
    world.table(table, f"id INT AUTO_INCREMENT PRIMARY KEY, user_id BIGINT NOT NULL, {target} BIGINT NOT NULL, "
                       f"{column} NOT NULL, KEY (user_id), KEY ({target})",
                f"user_id, {target}, {column.split()[0]}", rows)


def assert_found_and_healed(world, *columns):
    """Just these counters are switched on, and a repair takes back the damage to them. Gives the sections."""
    def contents():
        return [world.app.sql(f"SELECT * FROM {name.split('.')[0]} ORDER BY 1") for name in columns]

    right = contents()
    for name in columns:
        world.app.sql(f"UPDATE {name.split('.')[0]} SET {name} = {name} + 1 WHERE id IN (7, 70)")
    found = world.init()
    assert sorted(f"{found[name]['table']}.{found[name]['column']}" for name in world.targets) == sorted(columns)
    world.repair()
    assert contents() == right
    return found


def test_likes_are_found_without_a_follow_table(world):
    likes = likes_of(world)
    world.pairs("post_like", likes, ("user_id", "post_id"))
    owners(world, "users", world.users, likes_given=[user for user, _ in likes])
    owners(world, "post", POSTS, like_count=[post for _, post in likes], share_count=[])
    found = assert_found_and_healed(world, "users.likes_given", "post.like_count")
    assert "follow" not in found
    assert found["relation post_like"] == {"table": "post_like", "from": "user_id", "to": "post_id",
                                           "from_in": "users", "to_in": "post"}


def test_comments_count_by_rows_beside_the_follows_and_each_counter_has_its_filter(world):
    comments = [(user, post, world.chance.choice([0, 0, 1, 2])) for user, post in likes_of(world, 900)
                for _ in range(world.chance.choice([1, 1, 3]))]
    rows_with(world, "comment", "post_id", "status TINYINT", comments)
    world.pairs("follow", world.follows, ("user_id", "follow_id"))
    owners(world, "user", world.users, fans=[idol for _, idol in world.follows],
           comments=[user for user, _, status in comments if status != 2])
    owners(world, "post", POSTS, comments=[post for _, post, status in comments if status == 0],
           commenters=[post for _, post in {row[:2] for row in comments if row[2] == 0}])
    found = assert_found_and_healed(world, "user.fans", "user.comments", "post.comments", "post.commenters")
    assert (found["counter post_comments"]["count"], found["counter post_commenters"]["count"]) == ("rows", "pairs")


@pytest.mark.parametrize("counts_gone", [False, True])
def test_likes_of_deleted_posts_count_as_the_application_counts_them(world, counts_gone):
    likes = likes_of(world)
    posts = [post for post in POSTS if post % 50 != 1]
    world.pairs("post_like", likes, ("user_id", "post_id"))
    owners(world, "user", world.users, like_count=[user for user, post in likes if counts_gone or post in posts])
    owners(world, "post", posts, views=[])
    found = assert_found_and_healed(world, "user.like_count")
    assert ("to_in" in found["relation post_like"]) != counts_gone


@pytest.mark.parametrize("column", ["target_type", "likeable_type"])
def test_a_polymorphic_table_feeds_each_kind_and_a_count_of_all_kinds_stays_off(world, column):
    likes = [(user, thing, kind) for kind in ("post", "video") for user, thing in likes_of(world, 900)]
    rows_with(world, "likes", "target_id", f"{column} VARCHAR(8)", likes)
    owners(world, "user", world.users, like_count=[user for user, _, _ in likes])
    for table in ("post", "video"):
        owners(world, table, POSTS, like_count=[thing for _, thing, kind in likes if kind == table])
    assert_found_and_healed(world, "post.like_count", "video.like_count")
    assert "Is this meant to count them all?" in world.prose


@pytest.mark.parametrize("column, reset, words", [("unread_likes", 0, "that of a badge"),
                                                  ("highest_like", 0, "that of a badge"),
                                                  ("like_count", 5, "are zero"),
                                                  ("like_count", 60, "Does anything else change it?")])
def test_a_badge_stays_off_and_so_does_its_relation(world, column, reset, words):
    likes = likes_of(world)
    world.pairs("post_like", likes, ("user_id", "post_id"))
    owners(world, "post", POSTS, **{column: [post for _, post in likes if post > reset]})
    assert set(world.init(code=1)) == {"mysql", "redis"}
    assert words in world.prose and ";[relation post_like]" in world.text


@pytest.mark.parametrize("ttl", [None, 3600])
def test_sets_and_counters_of_likes_in_redis_are_healed_and_a_badge_is_not(world, ttl):
    likes = likes_of(world)
    counts = Counter(post for _, post in likes)
    world.pairs("post_like", likes, ("user_id", "post_id"))
    owners(world, "post", POSTS, views=[])
    redis = world.app.redis
    world.sets("likers:{}".format, [(post, user) for user, post in likes] + [(post, -1) for post in counts], ttl=ttl)
    for post, count in counts.items():
        redis.set(f"like_count:{post}", count, ex=ttl)
        redis.hset(f"post:{post}", mapping={"title": "A post", "likes": count, "unread_likes": count})
    user, post = likes[0]
    redis.srem(f"likers:{post}", user)
    redis.incr(f"like_count:{post}")
    for field in ("likes", "unread_likes"):
        redis.hincrby(f"post:{post}", field)

    found = world.init()
    mode = "lazy" if ttl else "mirror"
    assert {name: found[name]["mode"] for name in world.targets} == {
        "cache likers": mode, "counter like_count": mode, "counter post_likes": "lazy"}
    world.repair()
    assert {int(member) for member in redis.smembers(f"likers:{post}")} == {-1} | {a for a, b in likes if b == post}
    values = [redis.get(f"like_count:{post}"), *redis.hmget(f"post:{post}", "likes", "unread_likes")]
    assert [int(value) - counts[post] for value in values] == [0, 0, 1]


def test_sets_of_the_same_sizes_with_other_members_stay_off(world):
    likes = likes_of(world)
    world.pairs("post_like", likes, ("user_id", "post_id"))
    owners(world, "post", POSTS, like_count=[post for _, post in likes])
    world.sets("likes:{}".format, [(post, number) for number, (_, post) in enumerate(likes, 1)])
    assert_found_and_healed(world, "post.like_count")
    assert ";[cache likes]" in world.text


def forum(world):
    """1,000 posts with right counts of likes. Nobody likes their own post. Users 7 and 8 are special."""
    posts = range(1, 1001)
    authors = {post: world.chance.choice(world.users) for post in posts}
    likes = {(world.chance.choice(world.users[10:]), world.chance.choice(posts)) for _ in range(5000)}
    world.table("users", "id BIGINT PRIMARY KEY, special BOOL", "id, special",
                [(user, user in (7, 8)) for user in world.users])
    world.table("posts", "id BIGINT PRIMARY KEY, user_id BIGINT, comment_status CHAR(6), like_count INT",
                "id, user_id, comment_status", [(post, authors[post], "open") for post in posts])
    world.pairs("likes", sorted(pair for pair in likes if authors[pair[1]] != pair[0]), ("user_id", "post_id"))
    world.app.sql("UPDATE posts SET like_count = (SELECT COUNT(*) FROM likes WHERE post_id = posts.id)")


SOME = "posts WHERE id % 50 = 0"
RAISE = "UPDATE posts SET like_count = like_count + 1 WHERE id % 50 = 0"


@pytest.mark.parametrize("rule, words", [
    ([f"INSERT INTO likes (user_id, post_id) SELECT user_id, id FROM {SOME}"], "stands in `posts`"),
    (["UPDATE posts SET user_id = 7 + id % 100 DIV 50 WHERE id % 50 = 0", RAISE], "`special`"),
    (["ALTER TABLE likes MODIFY user_id BIGINT", f"INSERT INTO likes (user_id, post_id) SELECT NULL, id FROM {SOME}",
      RAISE, f"INSERT INTO likes (user_id, post_id) SELECT 7, id + 1 FROM {SOME} AND id < 1000"], "`special`"),
    ([f"CREATE TABLE guest_likes SELECT id AS post_id, 'ip' AS address FROM {SOME}", RAISE], "in `guest_likes`"),
    (["UPDATE posts SET comment_status = 'closed' WHERE id % 50 = 0", RAISE], "`comment_status`"),
], ids=["own likes", "remote authors", "banned users beside guests", "a second table", "a status"])
def test_counts_that_differ_by_a_rule_of_the_application_stay(world, rule, words):
    forum(world)
    for statement in rule:
        world.app.sql(statement)
    right = world.app.sql("SELECT * FROM posts")
    world.init(code=0 if "status" in words else 1)
    assert words in world.prose
    world.app.run("repair")
    assert world.app.sql("SELECT * FROM posts") == right


@pytest.mark.parametrize("key, more, words", [
    ("likers:{}", f"SELECT id, user_id FROM {SOME}", "stands in `posts`"),
    ("like_reward:{}", "SELECT 1, 2", "a record of what was granted")])
def test_sets_with_members_of_their_own_stay_off(world, key, more, words):
    forum(world)
    world.sets(key.format, world.app.sql("SELECT post_id, user_id FROM likes") + world.app.sql(more))
    world.init()
    assert world.targets == ["counter posts_like_count"] and words in world.prose


def comments_of(world, count=1500):
    rows = [(world.chance.choice(world.users), world.chance.choice(POSTS), f"text {i}") for i in range(count)]
    rows_with(world, "comment", "post_id", "body TEXT", rows)
    return rows


@pytest.mark.parametrize("prefix, thing, things", [("", "topic", "topics"), ("forum_", "board", "boards")])
def test_pairs_of_a_user_and_a_thing_are_not_taken_for_follows(world, prefix, thing, things):
    pairs = likes_of(world, 700)
    world.pairs(f"{prefix}{thing}_followers", pairs, ("user_id", f"{thing}_id"))
    owners(world, f"{prefix}users", world.users, following=[user for user, _ in pairs])
    owners(world, prefix + things, POSTS, other=[])
    found = assert_found_and_healed(world, f"{prefix}users.following")
    assert "follow" not in found


def test_comments_that_another_table_hides_are_asked_about(world):
    rows = comments_of(world)
    hidden = range(300, 1501, 300)
    world.table("hidden_comments", "comment_id INT PRIMARY KEY", "comment_id", [(each,) for each in hidden])
    owners(world, "post", POSTS, comment_count=[row[1] for each, row in enumerate(rows, 1) if each not in hidden])
    world.init(1)
    assert world.targets == [] and "stands in `hidden_comments`" in world.prose


def test_a_table_of_posts_leaves_its_name_to_their_entity_and_other_counts_are_named(world):
    likes, authors = likes_of(world), {post: world.chance.choice(world.users) for post in POSTS}
    world.pairs("likes", likes, ("user_id", "post_id"))
    owners(world, "posts", POSTS, like_count=[post for _, post in likes], reply_count=[*POSTS[::2], *POSTS[::3]])
    world.app.sql("ALTER TABLE posts ADD author_id BIGINT, ADD KEY (author_id)")
    world.app.sql.many("UPDATE posts SET author_id = %s WHERE id = %s", [pair[::-1] for pair in authors.items()])
    owners(world, "users", world.users, post_count=authors.values())
    found = assert_found_and_healed(world, "posts.like_count", "users.post_count")
    assert "entity posts" in found and found["relation posts_rows"]["from"] == "author_id"
    assert "Not covered: `posts.reply_count`" in world.prose
