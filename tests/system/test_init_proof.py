"""What only looks derived stays off, with a question about the very thing that gives it away."""

import re
from datetime import timedelta

import pytest

from test_init import START, World


@pytest.fixture
def world(new_app):
    """Large enough for a few odd entries to be under one in a hundred."""
    return World(new_app(tables=False), users=1200)


def follows(world, more="", values=lambda pair: ()):
    columns = "".join(f", {column.split()[0]}" for column in more.split(", ") if column)
    world.table("follow", f"a BIGINT, b BIGINT{more and ', ' + more}, PRIMARY KEY (a, b), KEY (b)", f"a, b{columns}",
                [(*pair, *values(pair)) for pair in world.follows])


def users(world, column, counts, domain=lambda user: None):
    world.table("user", f"id BIGINT PRIMARY KEY, name VARCHAR(9), domain VARCHAR(30), {column} INT",
                f"id, name, domain, {column}", [(user, f"u{user}", domain(user), counts[user]) for user in world.users])


def assert_off(world, *words):
    world.init()
    assert world.targets == [] and all(word in world.prose for word in words)


@pytest.mark.quick
def test_counts_of_remote_accounts_are_left_out_and_the_rest_repaired(world):
    follows(world)
    right, remote = world.counts(world.fans), world.users[::80]
    right.update({user: right[user] + 2 for user in remote})
    users(world, "fans", {**right, 7: right[7] + 1}, lambda user: f"host{user}" if user in remote else None)
    assert world.init()["counter fans"]["where"] == "`domain` IS NULL"
    assert f"A repair would lower 1 (for example user 7, from {right[7] + 1} to {right[7]})" in world.prose
    world.repair()
    world.assert_rows("SELECT id, fans FROM user", right.items())


@pytest.mark.parametrize("value, words", [(lambda user: 0, "are zero"), (lambda user: user + 500, "small errors")])
def test_a_few_counters_that_are_zero_or_far_off_are_asked_about(world, value, words):
    follows(world)
    counts = world.counts(world.fans)
    users(world, "n", {**counts, **{user: value(user) for user in world.users[::150]}})
    assert_off(world, words)


def test_a_counter_that_also_counts_another_type_is_asked_about(world):
    films = [(user, 5000 + film) for user in world.users[::70] for film in range(2)]
    world.table("follow", "a INT, b INT, what VARCHAR(9), KEY (a), KEY (b)", "a, b, what",
                [(*pair, "User") for pair in world.follows] + [(*pair, "Film") for pair in films])
    users(world, "n", world.counts(world.follows + films))
    assert_off(world, "`what`")


@pytest.mark.parametrize("left_out, words", [("old", "`made` before 20"), ("of one user", "alone lacks")])
def test_a_table_that_leaves_out_a_few_follows_for_a_reason_is_asked_about(world, left_out, words):
    world.follows += [(user, 1) for user in world.users[1:90] if (user, 1) not in world.times]
    odd = world.follows[:90] if left_out == "old" else [pair for pair in world.follows if pair[1] == 1]
    follows(world, "made DATETIME", lambda pair: (world.times.get(pair, START + timedelta(days=99)),))
    world.pairs("fans", {(b, a) for a, b in set(world.follows) - set(odd)})
    assert_off(world, words, f"A repair would add {len(odd)} ")


def test_targets_that_disagree_about_a_few_follows_are_not_made_alike(world):
    muted = set(world.follows[::120])
    follows(world, "muted BOOL", lambda pair: (pair in muted,))
    for name in ("fans", "idols"):
        world.pairs(name, [pair if name == "idols" else pair[::-1] for pair in set(world.follows) - muted])
    world.sets("following:{}".format, world.follows)
    world.init()
    assert "`muted`" in world.prose and world.targets
    world.app.repair(outcome="clean")


def test_a_set_that_only_the_largest_user_fills_is_not_grown(world):
    crowd = [(10_000 + n, 1) for n in range(1100)]
    world.follows += crowd
    follows(world)
    kept = [pair for pair in world.fans if pair[0] != 1] + [(1, fan) for fan, _ in crowd[:1000]]
    world.sets("fans:{}".format, kept)
    assert world.init()["cache followers_cache"]["mode"] == "partial" and "cut at 1,000" in world.prose
    world.app.repair(outcome="clean")


@pytest.mark.parametrize("column, values, words", [
    ("opened DATETIME", [None, START], "own in `opened`"), ("body TEXT", ["hello"], "own in `body`")])
def test_a_table_with_content_or_state_of_its_own_is_no_copy(world, column, values, words):
    follows(world)
    world.table("t1", f"x BIGINT, y BIGINT, {column}, KEY (x)", f"x, y, {column.split()[0]}",
                [(*pair, world.chance.choice(values)) for pair in world.fans[20:]])
    assert_off(world, words)


def test_of_two_candidates_for_one_role_the_worse_stays_off(world):
    follows(world)
    counts = world.counts(world.fans)
    users(world, "fans", counts)
    world.table("t2", "uid BIGINT PRIMARY KEY, n INT", "uid, n", world.counts(world.fans, drift=True).items())
    world.init()
    assert world.targets == ["counter fans"] and "[counter fans] holds the same, and agrees better" in world.prose


@pytest.mark.quick
def test_what_follows_the_data_in_other_shapes_is_found_and_nothing_else(world):
    follows(world)
    fans, redis = world.counts(world.fans), world.app.redis.pipeline(transaction=False)
    world.table("meta", "uid BIGINT PRIMARY KEY, value VARCHAR(20)", "uid, value", fans.items())
    world.table("t5", "reader BIGINT, author BIGINT, item INT, KEY (reader), KEY (author)", "reader, author, item",
                [(*pair, item) for pair in world.follows[::3] for item in range(2)])
    for user in world.users:
        redis.set(f"k1:{user}", fans[user]).set(f"session:{user}", user * 7)
        redis.hset(f"k2:{user}", mapping={"f": fans[user], "posts": user % 9})
    for (a, b), (c, d) in zip(world.follows[:900], world.strangers(900)):
        redis.set(f"k3:{a}:{b}", 1).set(f"liked:{c}:{d}", 1)
    redis.execute()
    for name in ("forum_block", "block_style", "banned_words", "post_ignore"):
        world.table(name, "bid INT, styleid INT", "bid, styleid", [(1, 2), (3, 4)])
    world.init()
    for words in ("key = k1:{id}", "key = k2:{id}", "field = f", "key = k3:{owner}:{member}", "column = value",
                  ";[table t5]"):
        assert words in world.text, words
    assert len(re.findall(r"^;?\[(counter|cache|table) ", world.text, re.M)) == 5
    assert "block" not in world.prose and "Not covered" not in world.prose


def test_numbered_shards_are_not_taken_for_the_whole(world):
    for shard in range(4):
        world.pairs(f"follow_{shard}", [pair for pair in world.follows if pair[0] % 4 == shard])
    world.pairs("fans", world.fans)
    world.init(code=1)
    assert world.targets == [] and "`follow_0` to `follow_3` are 4 shards" in world.prose


def test_a_block_list_is_found_though_its_column_is_named_like_a_status(world):
    follows(world)
    blocked = [pair for pair in world.friends if pair[0] < pair[1]][::40]
    world.table("t7", "blocker_id BIGINT, blocked_id BIGINT, UNIQUE (blocker_id, blocked_id)", "blocker_id, blocked_id",
                blocked + world.strangers(50))
    world.pairs("friend", {pair for pair in world.friends if tuple(sorted(pair)) not in blocked})
    assert world.init()["exclude t7"]["to"] == "blocked_id" and "table friend" in world.targets
    world.app.repair(outcome="clean")


@pytest.mark.parametrize("reason, words", [
    ("mutes", "stands in `mutes`"), ("requests", "stands in `requests`"), ("settings", "`hidden`"),
    ("selves", "both ends|is the owner"), ("official", "the member is user 1\\."), ("json", "unusual value in `more`"),
    ("bit", "`flags` & 1\\.")])
def test_a_set_that_differs_for_a_reason_is_left_as_it_is(world, reason, words):
    odd, strangers, hiding = set(world.follows[::110]), set(world.strangers(60)), set(world.users[::150])
    held = {"requests": set(world.follows) | strangers, "selves": set(world.follows),
            "settings": {pair for pair in world.follows if pair[1] not in hiding},
            "official": set(world.follows) | {(user, 1) for user in world.users[1::20]},
            }.get(reason, set(world.follows) - odd)
    world.follows += [(user, user) for user in world.users[::60] if reason == "selves"]
    follows(world, "more JSON, flags INT", lambda pair: (
        f'{{"quiet": {int(reason == "json" and pair in odd)}}}',
        2 * world.chance.randrange(16) + (reason == "bit" and pair in odd)))
    users(world, "n", dict.fromkeys(world.users, 0))
    if reason in ("mutes", "requests"):
        world.pairs(reason, strangers | odd if reason == "mutes" else strangers)
    world.table("settings", "uid BIGINT PRIMARY KEY, hidden BOOL", "uid, hidden",
                [(user, user in hiding) for user in world.users])
    world.sets("following:{}".format, held)
    world.init()
    assert re.search(words, world.prose)
    if world.targets:
        world.app.repair(outcome="clean")


def test_a_count_of_an_earlier_day_is_asked_about(world):
    follows(world)
    users(world, "fans_yesterday", world.counts(world.fans, drift=True))
    assert_off(world, "a past value")


def test_nothing_is_switched_on_while_two_tables_could_be_the_truth(world):
    follows(world)
    ever = world.follows + world.strangers(100)
    world.pairs("follow_reward", ever)
    world.sets("follow:rewarded:{}".format, ever)
    users(world, "fans", world.counts(world.fans))
    assert_off(world, "Is [follow] right?")


def test_lists_and_hashes_of_users_are_listed_as_not_covered(world):
    follows(world)
    users(world, "fans", world.counts(world.fans))
    redis = world.app.redis.pipeline(transaction=False)
    for a, b in world.follows:
        redis.rpush(f"k1:{a}", b).hset(f"k2:{b}", a, 1)
    redis.execute()
    world.init()
    assert "k1:{id} in database 0 hold a list of following" in world.prose
    assert "k2:{id} in database 0 hold a hash of followers" in world.prose


@pytest.mark.parametrize("table", ["t8", "tag_follows"])
def test_a_counter_that_another_table_bears_on_is_asked_about(world, table):
    follows(world)
    blocked, tags = world.follows[::400], [(user, 9000 + user % 7) for user in world.users[::70]]
    if table == "t8":
        world.pairs(table, [(b, a) for a, b in blocked] + world.strangers(200))
        users(world, "n", world.counts(set(world.follows) - set(blocked)))
    else:
        world.table(table, "user_id BIGINT, tag_id BIGINT, KEY (user_id)", "user_id, tag_id", tags)
        users(world, "n", world.counts(world.follows + tags))
    assert_off(world, f"stands in `{table}`")


def test_a_table_that_users_can_opt_out_of_stays_off(world):
    follows(world)
    world.pairs("push_alerts", world.chance.sample(world.follows, len(world.follows) - 12))
    world.init()
    assert world.targets == []
    assert "users can turn off" in world.prose
