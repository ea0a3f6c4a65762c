"""Caches with a key for each pair, and sorted sets of the newest members."""

import itertools
import threading
import time
from collections import deque
from contextlib import contextmanager

import pytest

from application import counts, report_of
from redis_shapes import SCRIPT_CALL, Site, dump, use_least_rights
from shapes import jdk_integer, jdk_long, jdk_string
from support import wait_until
from watches import await_right, needs_binlog, shared_server, watch

mysql_server = pytest.fixture(scope="module")(shared_server)
both_truths = pytest.mark.parametrize("relation", [False, True], ids=["follow", "relation"])
BOOLEAN = b"\xac\xed\0\5sr\0\x11java.lang.Boolean\xcd\x20\x72\x80\xd5\x9c\xfa\xee\2\0\1Z\0\5valuexp"
RANKING = r"ORDER BY COALESCE"


@pytest.fixture
def app(new_app):
    return new_app(tables=False)


def pair_keys(app, relation=False, mode="mirror", held="1", **settings):
    site = Site(app, relation)
    site.fill()
    site.target("cache liked", type="key", key="r:{member}:{owner}", mode=mode, **settings)
    app.redis.mset({key: held for key in keys_for(site)})
    return site


def keys_for(site):
    return {b"r:%d:%d" % (member, owner) for owner, member in site.pairs()}


def assert_keys_right(site):
    assert set(site.app.redis.keys("r:*")) == keys_for(site)


@pytest.mark.quick
@both_truths
@pytest.mark.parametrize("mode", ["mirror", "lazy", "partial"])
def test_pair_keys_are_repaired_and_come_back_whole_with_the_least_rights(app, cleanup, relation, mode):
    site = pair_keys(app, relation, mode, value="yes", ttl="7500s")
    app.redis.mset({"r:1:count": 5, "r:01:2": 1, "r:1:2:3": 1})
    right = dump(app.cache)
    lost = min(keys_for(site))
    del right[lost]
    app.redis.delete(lost)
    app.redis.set("r:99:1", b"since \0 May", ex=5500)
    app.redis.set("r:1:99", "")
    damaged = dump(app.cache)
    use_least_rights(app, cleanup)
    report = app.repair()
    assert counts(report, "liked")[:2] == (mode == "mirror", 2)
    assert dump(app.cache) == right | ({lost: (b"yes", 7)} if mode == "mirror" else {})
    app.check()
    app.undo(report["run"])
    assert dump(app.cache) == damaged


@both_truths
def test_one_user_and_explain_find_pair_keys(app, relation):
    site = pair_keys(app, relation)
    site.add([(1, 98), (2, 97)])
    app.redis.mset({"r:99:1": 1, "r:96:2": 1})
    said = app.run("explain", site.owner(1)).expect(0).out
    assert "99 -> 1 (list of 1, entry 99): WRONG: the key should not be there" in said
    assert counts(app.repair("--user", site.owner(1)), "liked") == (1, 1, 2, 0)
    assert counts(app.repair("--user", 97, "--user", 96), "liked") == (1, 1, 2, 0)
    assert_keys_right(site)


@pytest.mark.parametrize("name, spell", [("quoted", '"{}"'.format), ("jdk", jdk_long), ("jdk", jdk_integer),
                                         ("jdk", jdk_string)], ids=["quoted", "Long", "Integer", "String"])
def test_a_new_pair_key_gets_a_value_that_the_application_can_read(app, name, spell):
    site = pair_keys(app, held=spell(1))
    right = dump(app.cache)
    app.redis.delete(min(right))
    assert f"member_format = {name}" in app.run("repair").expect(2).err
    site.target("cache liked", member_format=name)
    app.repair()
    assert dump(app.cache) == right


def test_pair_keys_with_other_java_objects_are_only_removed(app):
    site = pair_keys(app, held=BOOLEAN + b"\1", member_format="jdk")
    app.redis.set("r:99:1", BOOLEAN + b"\1")
    assert "mode = lazy" in app.run("repair").expect(2).err
    site.target("cache liked", mode="lazy")
    app.repair()
    assert_keys_right(site)


def test_pair_keys_may_hold_anything(app):
    site = pair_keys(app)
    app.redis.mset({key: b'{"at": %d}' % n for n, key in enumerate(keys_for(site))})
    app.check()


@pytest.mark.parametrize("denial", [0, "false", '"0"', jdk_integer(0), jdk_string("false"), BOOLEAN + b"\0"],
                         ids=["0", "false", "quoted", "Integer", "String", "Boolean"])
def test_keys_that_also_say_no_are_refused(app, denial):
    site = pair_keys(app, mode="lazy")
    app.redis.mset({f"r:{member}:1": denial for member in range(100, 100 + len(site.pairs()))})
    assert "does not mean that there is such a pair" in app.run("repair", "--force").expect(2).err


def test_a_pair_that_is_made_just_before_its_key_is_removed_keeps_it(app, redis_relay):
    site = pair_keys(app)
    app.redis.set("r:99:1", "old", ex=5500)
    before = dump(app.cache)
    redis_relay.before(SCRIPT_CALL, lambda: site.add([(1, 99)]))
    app.run("repair").expect(0)
    assert dump(app.cache) == before


def test_text_ids_in_pair_keys(app):
    site = Site(app, ids="VARCHAR(20)")
    site.add([("ann", "bob"), ("ann", "cy"), ("a:b", "cy")])
    site.target("cache liked", type="key", key="r:{owner}:{member}", mode="mirror")
    app.redis.mset({"r:ann:bob": 1, "r:bob:cy": 1, "r:ann:count": 2, "r:all:ann": 1, "r:a:b:cy": 1})
    app.repair()
    assert set(app.redis.keys()) == {b"r:ann:bob", b"r:ann:cy", b"r:ann:count", b"r:all:ann", b"r:a:b:cy"}
    site.remove("a:b", "cy")
    site.add([("ann", "d:e")])
    assert "another pair" in app.run("repair").expect(1).out
    assert app.redis.exists("r:a:b:cy") and not app.redis.exists("r:ann:d:e")


@pytest.mark.parametrize("mode", ["mirror", "lazy"])
def test_the_guard_stops_pair_keys_that_are_named_the_wrong_way_round(app, mode):
    site = pair_keys(app, mode=mode)
    site.target("cache liked", key="r:{owner}:{member}")
    assert app.run("repair").code in (2, 3)
    assert_keys_right(site)


@needs_binlog
@both_truths
def test_the_watch_heals_pair_keys(app, relation):
    site = pair_keys(app, relation)
    app.repair(outcome="clean")
    daemon = watch(app)
    site.remove(*min(site.pairs()))
    site.add([(1, 99)])
    await_right(daemon, lambda: assert_keys_right(site))


def capped(app, relation=False, mode="mirror", **settings):
    """Owner 1 has the members 101 to 120, made at the times 1 to 20, and its set holds the last five."""
    site = Site(app, relation)
    site.add((1, 100 + at, at) for at in range(1, 21))
    site.target("cache fans", type="zset", key="z:{id}", score="at", newest=5, mode=mode, **settings)
    hold(app, 1, range(116, 121))
    return site


def hold(app, owner, members):
    app.redis.zadd(f"z:{owner}", {member: member - 100 for member in members})


def held(app, owner=1):
    return sorted(map(int, app.redis.zrange(f"z:{owner}", 0, -1)))


def assert_newest(app, owner=1):
    assert dict(app.redis.zrange(f"z:{owner}", 0, -1, withscores=True)) == {
        b"%d" % member: at for member, at in
        app.sql("SELECT src, at FROM edge WHERE dst = %s ORDER BY at DESC LIMIT 5", owner)}


@pytest.mark.quick
@both_truths
@pytest.mark.parametrize("whole", [True, False], ids=["all", "one user"])
@pytest.mark.parametrize("mode, after", [("mirror", [116, 117, 118, 119, 120]), ("lazy", [116, 117, 118, 119, 120]),
                                         ("partial", [116, 117, 119, 120])])
def test_an_inflated_set_is_cut_to_the_newest_with_the_least_rights(app, cleanup, relation, whole, mode, after):
    site = capped(app, relation, mode, keep=-1)
    app.check()
    hold(app, 1, [-1, 101, 102, 115, 999])
    app.redis.zrem("z:1", 118)
    app.redis.expire("z:1", 5500)
    damaged = dump(app.cache)
    use_least_rights(app, cleanup)
    report = app.repair(*() if whole else ("--user", site.owner(1)))
    assert counts(report, "fans")[:2] == (mode != "partial", 4)
    assert dump(app.cache) == {b"z:1": ({b"%d" % member: member - 100 for member in [-1, *after]}, 5)}
    app.check()
    app.undo(report["run"])
    assert dump(app.cache) == damaged


@pytest.mark.parametrize("scope", [(), ("--user", 1), ("--user", 120)], ids=["all", "owner", "member"])
@pytest.mark.parametrize("mode", ["mirror", "lazy"])
def test_an_absent_set_is_made_whole_or_not_at_all(app, mode, scope):
    capped(app, mode=mode)
    app.redis.flushall()
    app.run("repair", "--force", *scope).expect(0)
    assert held(app) == ([116, 117, 118, 119, 120] if mode == "mirror" else [])


@pytest.mark.parametrize("members, drift", [([101, 107, 113, 119, 120], (0, 0)), ([105, 120], (3, 0)),
                                            (range(101, 119), (2, 15))], ids=["any", "short", "inflated"])
def test_among_ties_those_that_are_held_stay(app, members, drift):
    capped(app)
    app.sql("UPDATE edge SET at = 7 WHERE at < 19")
    app.redis.flushall()
    hold(app, 1, members)
    assert counts(report_of(app.run("repair", "--json", "--force"), "clean", "repaired"), "fans")[:2] == drift
    assert len(held(app)) == 5 and held(app)[3:] == [119, 120]
    assert set(members) <= set(held(app)) or set(held(app)[:3]) <= set(members)
    app.check()


def test_the_newest_friends_go_by_both_follows(app):
    site = capped(app, holds="friends")
    site.add((100 + at, 1, at) for at in range(1, 19, 2))
    app.repair("--force")
    assert held(app) == [109, 111, 113, 115, 117] and held(app, 101) == [1] and held(app, 102) == []
    app.check()


@both_truths
@pytest.mark.parametrize("lost", ["follow", "unfollow"])
def test_a_run_for_one_member_leaves_exactly_the_newest(app, relation, lost):
    site = capped(app, relation)
    site.add([(1, 121, 21)]) if lost == "follow" else site.remove(1, 118)
    app.repair("--user", 121 if lost == "follow" else 118)
    assert_newest(app)


@both_truths
def test_explain_says_why_an_old_member_is_not_held(app, relation):
    site = capped(app, relation)
    assert "WRONG" not in app.run("explain", site.owner(1)).expect(0).out
    assert "ok: no member, as it is not among the newest" in app.run("explain", site.owner(1), 101).expect(0).out
    hold(app, 1, [101])
    assert "should not be there, as it is not among the newest" in app.run("explain", site.owner(1), 101).expect(0).out


def test_the_guard_stops_a_limit_or_score_that_is_not_the_applications(app):
    site = capped(app)
    site.add((owner, 100 + at, at) for owner in range(2, 60) for at in range(1, 21))
    for owner in range(2, 60):
        hold(app, owner, range(116, 121))
    before = dump(app.cache)
    for mistake in ({"score": "-at"}, {"score": "at", "newest": 1}):
        site.target("cache fans", **mistake)
        app.repair(outcome="refused")
    assert dump(app.cache) == before


def famous(app, fans):
    site = capped(app)
    site.add((1, fan, -fan) for fan in range(1000, 1000 + fans))
    return site


def test_a_famous_user_is_ranked_a_few_times_however_many_follow(app, relay):
    famous(app, 40000)
    app.redis.zrem("z:1", 118)
    hold(app, 1, [1000])
    assert counts(app.repair("--user", 1), "fans") == (1, 1, 2, 0)
    assert_newest(app)
    assert 0 < len(relay.seen(RANKING)) < 12


@needs_binlog
@both_truths
def test_the_watch_keeps_exactly_the_newest(app, relation):
    site = capped(app, relation)
    app.repair(outcome="clean")
    daemon = watch(app)
    for at in range(21, 25):
        site.add([(1, 100 + at, at)])
        await_right(daemon, lambda: assert_newest(app))
    site.remove(1, 123)
    await_right(daemon, lambda: assert_newest(app))


@needs_binlog
def test_the_watch_follows_a_famous_user_who_comes_back_and_goes(app):
    famous(app, 1500)
    app.sql("CREATE TABLE user (id BIGINT PRIMARY KEY, banned INT NOT NULL) SELECT src id, 0 banned FROM edge")
    app.sql("INSERT INTO user VALUES (1, 1)")
    app.configure({"users": {"table": "user", "id": "id", "where": "banned = 0"}})
    app.repair("--force")
    daemon = watch(app)
    app.sql("UPDATE user SET banned = 0 WHERE id = 1")
    await_right(daemon, lambda: assert_newest(app))
    app.sql("UPDATE user SET banned = 1 WHERE id = 1")
    wait_until(lambda: not app.redis.exists("z:1"), "the set to go")


@contextmanager
def traffic(app, redis_first):
    """New members for owner 1 and for some others, whose second write lags by three."""
    sql, stop = app.connect(), threading.Event()

    def insert(owner, member):
        sql("INSERT INTO edge (dst, src, at) VALUES (%s, %s, %s)", owner, member, member - 100)

    def cache(owner, member):
        app.redis.hincrby(f"n:{owner}", "fans")
        app.redis.set(f"r:{member}:{owner}", 1)
        hold(app, owner, [member])
        app.redis.zremrangebyrank(f"z:{owner}", 0, -6)

    def work():
        early, late = (cache, insert) if redis_first else (insert, cache)
        under_way = deque()
        for member in itertools.takewhile(lambda _: not stop.is_set(), itertools.count(1000)):
            under_way.append((1 if member % 2 else 200 + member % 500, member))
            early(*under_way[-1])
            if len(under_way) > 3:
                late(*under_way.popleft())
            time.sleep(0.02)
        for pair in under_way:
            late(*pair)

    worker = threading.Thread(target=work)
    worker.start()
    try:
        yield
    finally:
        stop.set()
        worker.join()


def every_shape(app, relation):
    """All right, at the default wait. Owner 2 is quiet, and has the members 101 to 108."""
    site = capped(app, relation, invalidate="page:{id}")
    site.add((2, 100 + at, at) for at in range(1, 9))
    site.target("counter count", key="n:{id}", field="fans", mode="mirror")
    site.target("cache liked", type="key", key="r:{member}:{owner}", mode="mirror")
    app.repair("--force")
    app.configure({"repair": {"settle": None}})
    app.redis.mset({"page:1": "html", "page:2": "html"})
    return site


def assert_only_owner_2_was_written(site, redis_relay, writes):
    app = site.app
    assert "".join(redis_relay.seen(SCRIPT_CALL)).count("\r\nEVAL\r\n") == writes
    assert app.redis.keys("page:*") == [b"page:1"]
    assert_keys_right(site)
    for owner, count in site.counts().items():
        assert int(app.redis.hget(f"n:{owner}", "fans")) == count
        assert_newest(app, owner)


@pytest.mark.parametrize("relation, redis_first", [(False, False), (True, True)],
                         ids=["follow", "relation, Redis first"])
def test_at_the_default_wait_only_drift_is_written_beside_traffic(app, redis_relay, relation, redis_first):
    site = every_shape(app, relation)
    app.redis.hincrby("n:2", "fans", 7)
    app.redis.delete("r:101:2")
    hold(app, 2, [101])
    redis_relay.requests.clear()
    with traffic(app, redis_first):
        report = report_of(app.run("repair", "--json"), "repaired", "incomplete")
    assert [counts(report, name) for name in ("count", "liked", "fans")] == [(0, 1, 1, 0), (1, 0, 1, 0), (0, 1, 1, 0)]
    assert_only_owner_2_was_written(site, redis_relay, 3)


@needs_binlog
def test_at_the_default_wait_the_watch_writes_only_what_was_lost(app, redis_relay):
    site = every_shape(app, relation=True)
    redis_relay.requests.clear()
    watch(app)
    with traffic(app, redis_first=True):
        site.add([(2, 109, 9)])
        wait_until(lambda: held(app, 2) == [105, 106, 107, 108, 109] and app.redis.hget("n:2", "fans") == b"9"
                   and app.redis.exists("r:109:2"), "the watch to heal")
    assert_only_owner_2_was_written(site, redis_relay, 4)
