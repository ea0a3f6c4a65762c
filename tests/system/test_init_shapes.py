"""For each further shape, init's unedited output heals a little damage, and leaves a look-alike as it is."""

import json
import struct
from datetime import timedelta

import pytest

import shapes
from test_init import World


@pytest.fixture
def world(new_app):
    return World(new_app(tables=False), users=400)


def follows(world):
    world.table("follow", "a BIGINT, b BIGINT, made DATETIME, PRIMARY KEY (a, b), KEY (b)", "a, b, made",
                [(*pair, world.times[pair]) for pair in world.follows])


def users(world, counts=None):
    world.table("user", "id BIGINT PRIMARY KEY, name VARCHAR(9), fans INT", "id, name, fans",
                [(user, f"u{user}", counts and counts[user]) for user in world.users])


def keys(world, pattern="*", db=0):
    with world.app.cache.connect(db) as redis:
        names = redis.keys(pattern)
        pipeline = redis.pipeline(transaction=False)
        for name in names:
            pipeline.dump(name)
        return dict(zip(names, pipeline.execute()))


def strings(world, values, ttl=None, db=0):
    with world.app.cache.connect(db) as redis:
        pipeline = redis.pipeline(transaction=False)
        for key, value in values.items():
            pipeline.set(key, value, ex=ttl)
        pipeline.execute()


def assert_keys_untouched(world):
    before = keys(world)
    config = world.init()
    if world.targets:
        world.app.repair(outcome="clean")
    assert keys(world) == before
    return config


@pytest.mark.parametrize("holds", ["followers", "friends"])
def test_a_restored_row_carries_the_time_of_its_follow_and_other_times_are_the_present(world, holds):
    follows(world)
    times = {(a, b): max(world.times[b, a], world.times[a, b] if holds == "friends" else world.times[b, a])
             for a, b in (world.friends if holds == "friends" else world.fans)}
    world.table("fans", "x BIGINT, y BIGINT, since DATETIME NOT NULL, updated DATETIME NOT NULL, UNIQUE (x, y)",
                "x, y, since, updated", [(*pair, time, time + timedelta(days=1))
                                         for pair, time in world.chance.sample(list(times.items()), len(times) - 5)])
    assert world.init()["table fans"]["insert"] == "`since` = {row.made}, `updated` = NOW()"
    world.repair()
    world.assert_rows("SELECT x, y, since FROM fans", [(*pair, time) for pair, time in times.items()])


@pytest.mark.quick
def test_counters_in_strings_and_hash_fields_are_healed_beside_those_in_a_table(world):
    follows(world)
    fans, idols, redis = world.counts(world.fans), world.counts(world.follows), world.app.redis
    users(world, fans)
    strings(world, {f"k1:{user}": count for user, count in world.counts(world.fans, drift=True).items() if user != 9})
    cached = world.users[::2]
    for user in cached:
        redis.hset(f"k2:{user}", mapping={"f": f'"{idols[user] + (user == 3)}"', "posts": user % 9})
        redis.expire(f"k2:{user}", 3600)
    config = world.init()
    assert [config[name] for name in world.targets if "key" in config[name]] == [
        {"holds": "followers", "key": "k1:{id}", "mode": "mirror"},
        {"holds": "following", "key": "k2:{id}", "field": "f", "mode": "lazy", "ttl": "1h", "member_format": "quoted"}]
    world.repair()
    assert {user: int(redis.get(f"k1:{user}") or 0) for user in world.users} == fans
    assert redis.hgetall("k2:3") == {b"f": b'"%d"' % idols[3], b"posts": b"3"} and redis.ttl("k2:3") > 0
    assert len(redis.keys("k2:*")) == len(cached)


def test_a_counter_with_javas_keys_and_fields_in_another_database(world):
    follows(world)
    key, field = lambda user: shapes.jdk_string(f"count:{user}"), shapes.jdk_string("fans")
    with world.app.cache.connect(2) as redis:
        for user, count in world.counts(world.fans, drift=True).items():
            redis.hset(key(user), field, count)
        world.init()
        world.repair()
        assert {user: int(redis.hget(key(user), field)) for user in world.users} == world.counts(world.fans)


@pytest.mark.parametrize("name, seen, value", [("tips", 70, 0), ("tips", 70, None), ("tips", 15, None),
                                               ("unread_fans", 400, 0)])
def test_a_badge_in_redis_is_no_counter(world, name, seen, value):
    follows(world)
    counts = {**world.counts(world.fans), **dict.fromkeys(world.users[::seen], value)}
    strings(world, {f"{name}:{user}": count for user, count in counts.items() if count is not None})
    assert_keys_untouched(world)
    assert f"key = {name}:{{id}}" in world.text


def test_a_hash_that_is_a_whole_record_is_never_created(world):
    follows(world)
    for user, count in list(world.counts(world.fans).items())[1:]:
        world.app.redis.hset(f"user:{user}", mapping={"name": f"u{user}", "fans": count})
    assert assert_keys_untouched(world)["counter fans"]["mode"] == "lazy"


def fans_by_age(world, star):
    """With `star`, one user has more fans than init's sample takes in, and only that set is full."""
    for number in range(1100 * star):
        world.follows.append((10_000 + number, 1))
        world.times[10_000 + number, 1] = world.times[world.follows[-2]] + timedelta(minutes=1)
    follows(world)
    fans = {}
    for a, b, time in world.app.sql("SELECT a, b, UNIX_TIMESTAMP(made) FROM follow ORDER BY made"):
        fans.setdefault(b, []).append((a, int(time)))
    return fans


def sorted_sets(world, members):
    pipeline = world.app.redis.pipeline(transaction=False)
    for user, scored in members.items():
        pipeline.zadd(f"fans:{user}", dict(scored))
    pipeline.execute()


@pytest.mark.parametrize("cap", [10, 1000])
def test_capped_sorted_sets_get_their_newest_back(world, cap):
    fans = fans_by_age(world, star=cap == 1000)
    full = max(fans, key=lambda user: len(fans[user]))
    short = next(user for user in fans if len(fans[user]) == 5)
    sorted_sets(world, {**{user: scored[-cap:] for user, scored in fans.items()}, short: fans[short][1:],
                        **({full: fans[full][-cap - 1:-1]} if cap == 10 else {})})
    assert world.init()["cache followers_cache"]["newest"] == str(cap)
    world.repair()
    for user in (full, short):
        assert [(int(fan), score) for fan, score in world.app.redis.zrange(f"fans:{user}", 0, -1, withscores=True)
                ] == fans[user][-cap:]


@pytest.mark.parametrize("cap, kept", [(10, "oldest"), (1000, "oldest"), (10, "one grew")])
def test_sorted_sets_that_are_cut_in_another_way_lose_no_true_member(world, cap, kept):
    fans = fans_by_age(world, star=cap == 1000)
    full = max(fans, key=lambda user: len(fans[user]))
    sorted_sets(world, {user: scored[:cap] if kept == "oldest" else scored[-cap - (user == full):]
                        for user, scored in fans.items()})
    cache = assert_keys_untouched(world)["cache followers_cache"]
    assert cache["mode"] == "partial" and "newest" not in cache


@pytest.mark.parametrize("share, ttl, mode", [(1, None, "mirror"), (3, None, "partial"), (1, 600, "partial")])
def test_a_key_for_each_pair(world, share, ttl, mode):
    follows(world)
    held = world.follows[::share]
    stored = world.chance.sample(held, len(held) - 4)
    strings(world, {f"following:{a}:{b}": "yes" for a, b in stored + world.strangers(4)}, ttl)
    assert world.init()["cache following_cache"]["mode"] == mode
    world.repair()
    names = world.app.redis.keys()
    assert set(names) == {b"following:%d:%d" % pair for pair in (held if mode == "mirror" else stored)}
    assert set(world.app.redis.mget(names)) == {b"yes"}


@pytest.mark.parametrize("name, share, stranger", [("notified", 1, 1), ("following", 1, 0), ("starred", 3, 1)])
def test_keys_of_pairs_that_mean_something_else_stay(world, name, share, stranger):
    follows(world)
    strings(world, {**{f"{name}:{a}:{b}": 1 for a, b in world.follows[::share]},
                    **{f"{name}:{a}:{b}": stranger for a, b in world.strangers(60 // share ** 2)}})
    assert_keys_untouched(world)
    assert f";key = {name}:{{owner}}:{{member}}" in world.text


@pytest.mark.parametrize("name, more, is_feed", [("home_feed", "", True), ("inbox", "", False),
                                                 ("feed", ", is_read BOOL", False)])
def test_a_feed_loses_the_rows_of_ended_follows_and_an_inbox_does_not(world, name, more, is_feed):
    follows(world)
    right, ended = ([(a, b, b * 10 + item) for a, b in pairs for item in range(1 + b % 3)] for pairs in (
        world.follows[::2] + [(user, user) for user in world.users], world.strangers(5)))
    world.table(name, f"reader BIGINT, author BIGINT, post BIGINT{more}, KEY (author), "
                      f"{'KEY' if name == 'inbox' else 'PRIMARY KEY'} (reader, post)",
                "reader, author, post", right + ended)
    world.init()
    assert world.targets == [f"table {name}"] * is_feed and "mode = partial" in world.text
    if is_feed:
        world.repair()
        world.assert_rows(f"SELECT reader, author, post FROM {name}", right)


def test_a_feed_that_also_has_promoted_posts_stays_off(world):
    follows(world)
    world.table("post", "id BIGINT PRIMARY KEY, promoted BOOL", "id, promoted",
                [(user * 10 + item, item == 5) for user in world.users for item in (0, 1, 5)])
    world.table("feed", "reader BIGINT, author BIGINT, post_id BIGINT, KEY (reader, author)", "reader, author, post_id",
                [(a, b, b * 10 + item) for a, b in world.follows for item in (0, 1)] +
                [(a, b, b * 10 + 5) for a, b in world.strangers(30)])
    world.init()
    assert world.targets == [] and "`promoted`" in world.prose


@pytest.mark.parametrize("value, names", [("LONGTEXT", 12), ("VARCHAR(99)", 2)])
def test_counts_among_named_values_are_healed_and_get_missing_rows(world, value, names):
    follows(world)
    users(world)
    fans = {user: count for user, count in world.counts(world.fans).items() if count}
    others = [(user, f"setting{n}", f"text {user}" if n else str(user % 2)) for user in world.users
              for n in range(names)] + [(user, "unread", str(count * (user != 5))) for user, count in fans.items()]
    first, second = list(fans)[:2]
    world.table("usermeta", f"umeta_id BIGINT AUTO_INCREMENT PRIMARY KEY, user_id BIGINT NOT NULL DEFAULT 0, "
                            f"meta_key VARCHAR(255), meta_value {value}, KEY (user_id)",
                "user_id, meta_key, meta_value",
                others + [(user, "total", str(count + (user == first))) for user, count in fans.items()
                          if user != second])
    world.init()
    world.repair()
    world.assert_rows("SELECT user_id, meta_key, meta_value FROM usermeta",
                      others + [(user, "total", str(count)) for user, count in fans.items()])


@pytest.mark.parametrize("lost", [True, False], ids=["lost", "only for some users"])
def test_a_table_of_counts_gets_the_rows_that_were_lost(world, lost):
    follows(world)
    users(world)
    fans, idols = world.counts(world.fans), world.counts(world.follows)
    rows = [(user, fans[user], idols[user], 0) for user in world.users if fans[user] or idols[user]]
    stored = rows[4:] if lost else rows[40:]
    world.table("user_count", "uid BIGINT PRIMARY KEY, fans INT NOT NULL, following INT NOT NULL, posts INT NOT NULL, "
                              "updated DATETIME NOT NULL", "uid, fans, following, posts, updated",
                [(*row, world.times[world.follows[0]]) for row in stored])
    world.init()
    assert len(world.targets) == 2
    world.app.run("repair").expect(0 if lost else 1)
    world.assert_rows("SELECT uid, fans, following, posts FROM user_count", rows if lost else stored)


@pytest.mark.parametrize("counted", [True, False])
def test_a_flag_in_the_status_column_never_revives_an_ended_follow(world, counted):
    ended = [pair for pair in world.fans if pair not in world.times][:200 * counted] + world.strangers(100)
    right = {**dict.fromkeys(world.follows, 1), **dict.fromkeys(world.friends, 2), **dict.fromkeys(ended, 0)}
    stored = {**right, **dict.fromkeys(world.friends[:3 * counted], 1)}
    world.table("follow", "a BIGINT, b BIGINT, status TINYINT NOT NULL, PRIMARY KEY (a, b), KEY (b)", "a, b, status",
                [(*pair, status) for pair, status in stored.items()])
    config = world.init()
    if counted:
        assert config["follow"]["where"] == "`status` <> 0"
        world.repair()
        world.assert_rows("SELECT a, b, status FROM follow", [(*pair, status) for pair, status in right.items()])
    else:  # Nothing shows what 0 means.
        assert world.targets == [] and "other values than these two" in world.prose


def test_cached_pages_that_embed_a_repaired_count_are_deleted_and_other_keys_only_suggested(world):
    follows(world)
    fans = world.counts(world.fans)
    fans[7] += 1
    users(world, fans)
    pages = {user: json.dumps({"id": user, "name": f"u{user}", "locked": False, "followers_count": fans[user]})
             for user in world.users}
    strings(world, {f"account:{user}": page for user, page in pages.items()}, 3600, db=1)
    strings(world, {f"page:{user}": f'a:1:{{s:4:"fans";i:{fans[user]};}}' for user in world.users}, 3600, db=1)
    strings(world, {f"user:session:{user}": page for user, page in pages.items()}, 3600, db=1)
    strings(world, {f"profile:{user}": page for user, page in pages.items()}, db=1)
    strings(world, {f"packed:{user}": struct.pack(">3I", 5, fans[user], user) for user in world.users}, db=1)
    strings(world, {f"account_signup:{user}": page for user, page in pages.items()}, 3600, db=1)
    before = set(keys(world, db=1))
    world.init()
    assert all(f"The keys {name}:{{id}} in database 1 embed" in world.prose
               for name in ("user:session", "profile", "packed"))
    world.repair()
    assert before - set(keys(world, db=1)) == {b"account:7", b"page:7"}
