"""Counters in Redis strings and hash fields."""

import itertools
import threading
import time
from collections import deque

import pytest
from redis import ResponseError

from application import counts, report_of
from redis_shapes import SCRIPT_CALL, Site, dump, use_least_rights
from shapes import jdk_integer, jdk_long, jdk_string
from topologies import RedisCluster, ask
from watches import await_right, needs_binlog, shared_server, watch

mysql_server = pytest.fixture(scope="module")(shared_server)
both_truths = pytest.mark.parametrize("relation", [False, True], ids=["follow", "relation"])
both_places = pytest.mark.parametrize("field", [None, "fans"], ids=["string", "hash"])


@pytest.fixture
def app(new_app):
    return new_app(tables=False)


class Counters(Site):
    """[counter fans] in the keys n:{id}, all right to begin with."""

    def __init__(self, app, field=None, mode="mirror", relation=False, spell=str, owners=30, **settings):
        super().__init__(app, relation)
        self.field, self.spell = field, spell
        self.target("counter fans", key="n:{id}", field=field, mode=mode, **settings)
        self.fill(owners)
        for owner, count in self.counts().items():
            self.put(owner, spell(count))

    def put(self, owner, value):
        if self.field:
            self.app.redis.hset(f"n:{owner}", mapping={self.field: value, "name": "ann"})
        else:
            self.app.redis.set(f"n:{owner}", value, keepttl=True)

    def get(self, owner):
        return self.app.redis.hget(f"n:{owner}", self.field) if self.field else self.app.redis.get(f"n:{owner}")

    def step(self, owner, amount):
        self.app.redis.execute_command(*(("HINCRBY", f"n:{owner}", self.field) if self.field else
                                         ("INCRBY", f"n:{owner}")), amount)

    def assert_right(self, but=()):
        wanted = {owner: self.spell(count) for owner, count in self.counts().items() if owner not in but}
        assert {owner: self.get(owner) for owner in wanted} == {
            owner: value.encode() if isinstance(value, str) else value for owner, value in wanted.items()}


@pytest.mark.quick
@both_truths
@both_places
@pytest.mark.parametrize("mode", ["mirror", "lazy"])
def test_repair_and_undo_change_nothing_but_the_count_with_the_least_rights(app, cleanup, relation, field, mode):
    site = Counters(app, field, mode, relation, ttl="7500s")
    site.put(77, 0)
    app.redis.expire("n:1", 5500)
    right = dump(app.cache)
    for owner, value in ((1, 50), (2, 0), (3, -4), (77, 6)):
        site.put(owner, value)
    app.redis.delete("n:4")
    damaged = dump(app.cache)
    use_least_rights(app, cleanup)
    created = mode == "mirror"
    assert counts(app.check(outcome="drift"), "fans")[:2] == (2 + created, 2)
    assert dump(app.cache) == damaged
    report = app.repair()
    count = b"%d" % site.counts()[4]
    del right[b"n:4"]
    assert dump(app.cache) == right | ({b"n:4": ({b"fans": count} if field else count, 7)} if created else {})
    app.check()
    app.undo(report["run"])
    assert dump(app.cache) == damaged


@both_truths
def test_one_user_and_explain(app, relation):
    site = Counters(app, "fans", relation=relation)
    site.put(1, 50)
    site.put(2, 60)
    assert f"50, but should be {site.counts()[1]}" in app.run("explain", site.owner(1)).expect(0).out
    report = app.repair("--user", site.owner(1))
    assert site.get(1) == b"%d" % site.counts()[1]
    assert f"run {report['run']}" in app.run("explain", site.owner(1)).out
    app.run("repair").expect(0)
    site.assert_right()


SPELLINGS = [("quoted", '"{}"'.format), ("jackson", '["java.lang.Long",{}]'.format), ("fastjson", "{}L".format),
             ("jdk", jdk_long), ("jdk", jdk_integer), ("jdk", jdk_string)]


@both_places
@pytest.mark.parametrize("name, spell", SPELLINGS, ids=["quoted", "jackson", "fastjson", "Long", "Integer", "String"])
def test_each_format_is_written_as_the_application_does(app, field, name, spell):
    site = Counters(app, field, spell=spell)
    assert f"member_format = {name}" in app.run("check").expect(2).err
    site.target("counter fans", member_format=name)
    site.put(1, spell(-3))
    site.put(2, 44)
    app.redis.expire("n:1", 5500)
    app.redis.delete("n:3")
    damaged = dump(app.cache)
    report = app.repair()
    site.assert_right(but=[2])
    assert site.get(2) == b"%d" % site.counts()[2] and app.redis.ttl("n:1") > 5000
    app.undo(report["run"])
    assert dump(app.cache) == damaged


def test_jdk_keys_and_fields_in_another_database(app, cleanup):
    site = Site(app)
    site.add([(1, 2), (1, 3), (2, 1)])
    site.target("counter fans", key="n:{id}", field="fans", mode="mirror", key_format="jdk", db=3)
    app.cache.connect(3).hset(jdk_string("n:1"), jdk_string("fans"), 9)
    use_least_rights(app, cleanup)
    app.repair()
    assert dump(app.cache, db=3) == {jdk_string(f"n:{owner}"): ({jdk_string("fans"): count}, -1)
                                     for owner, count in ((1, b"2"), (2, b"1"))}
    assert not dump(app.cache)


@both_places
@pytest.mark.parametrize("value", [2**31, 2**32 - 1, 2**32 + 5, 2**63 - 1, -2**63, -2**31 - 1])
def test_a_count_that_is_far_off_is_repaired_and_comes_back(app, field, value):
    site = Counters(app, field)
    site.put(1, value)
    report = app.repair()
    site.assert_right()
    app.undo(report["run"])
    assert site.get(1) == b"%d" % value


@both_places
@pytest.mark.parametrize("mode", ["mirror", "lazy"])
def test_what_is_no_count_is_named_and_left_in_runs_of_any_size(app, field, mode):
    site = Counters(app, field, mode)
    for owner, value in enumerate(["", "3.0", "007", str(2**63)], 1):
        site.put(owner, value)
    app.redis.delete("n:5")
    app.redis.sadd("n:5", 1)
    right = dump(app.cache)
    site.put(6, 50)
    result = app.run("repair", "--json")
    report = report_of(result, "incomplete" if mode == "mirror" else "repaired")
    assert report["targets"]["fans"]["strangers"] == 5 and "n:2" in result.out + result.err
    for owner in range(1, 6):
        app.repair("--user", owner, outcome="incomplete" if mode == "mirror" else "clean")
    assert dump(app.cache) == right


@pytest.mark.parametrize("field, advice", [(None, "not a string"), ("fans", "not a hash")])
def test_keys_of_the_other_type_are_refused(app, field, advice):
    site = Counters(app, None if field else "fans")
    site.target("counter fans", field=field)
    assert advice in app.run("repair").expect(2).err


@pytest.mark.quick
def test_several_counters_share_a_hash(app):
    site = Site(app)
    site.add([(1, 2), (2, 1), (1, 3), (4, 1), (5, 1)])
    for holds in ("followers", "following", "friends"):
        site.target(f"counter {holds}", key="u:{id}", field=holds, holds=holds, mode="mirror", ttl="7500s")
    app.redis.hset("u:1", mapping={"followers": 9, "friends": 9, "name": "ann"})
    app.redis.expire("u:1", 5500)
    damaged = dump(app.cache)
    report = app.repair("--force")
    assert dump(app.cache) == {
        b"u:1": ({b"followers": b"2", b"following": b"3", b"friends": b"1", b"name": b"ann"}, 5),
        b"u:2": ({b"followers": b"1", b"following": b"1", b"friends": b"1"}, 7),
        b"u:3": ({b"following": b"1"}, 7), b"u:4": ({b"followers": b"1"}, 7), b"u:5": ({b"followers": b"1"}, 7)}
    app.undo(report["run"])
    assert dump(app.cache) == damaged


@pytest.mark.quick
@pytest.mark.parametrize("name, spell", [("plain", str), ("jdk", jdk_long)])
def test_a_field_keeps_its_own_lifetime(app, cleanup, name, spell):
    site = Counters(app, "fans", spell=spell, member_format=name)
    site.put(1, spell(50))
    try:
        app.redis.execute_command("HEXPIRE", "n:1", 5500, "FIELDS", 1, "fans")
    except ResponseError:
        pytest.skip("fields expire from Redis 7.4 on")
    use_least_rights(app, cleanup)
    report = app.repair()
    site.assert_right()
    app.undo(report["run"])
    assert app.redis.execute_command("HTTL", "n:1", "FIELDS", 1, "fans")[0] > 5000


@pytest.mark.quick
@both_places
@pytest.mark.parametrize("error", [1, 20, None], ids=["near", "far", "absent"])
def test_an_increment_just_before_our_write_is_kept(app, redis_relay, field, error):
    site = Counters(app, field)
    site.step(1, error) if error else app.redis.delete("n:1")
    redis_relay.before(SCRIPT_CALL, lambda: (site.add([(1, 99)]), site.step(1, 1)))
    app.repair()
    site.assert_right()


@both_places
@pytest.mark.parametrize("recounted", [False, True], ids=["expired", "recounted"])
def test_a_lazy_count_that_is_replaced_just_before_our_write_is_not_touched(app, redis_relay, field, recounted):
    site = Counters(app, field, "lazy")
    site.step(1, 20)
    replaced = []

    def replace():
        site.step(1, -20) if recounted else app.redis.delete("n:1")
        replaced.append(dump(app.cache))

    redis_relay.before(SCRIPT_CALL, replace)
    report = report_of(app.run("repair", "--json"), "repaired", "clean")
    assert [dump(app.cache)] == replaced and len(redis_relay.seen(SCRIPT_CALL)) == 1, report


def test_a_lazy_count_that_was_filled_from_a_wrong_column_meanwhile_is_repaired(app, relay):
    site = Counters(app, mode="lazy")
    app.sql("CREATE TABLE user (id BIGINT PRIMARY KEY, fans INT NOT NULL)")
    app.sql.many("INSERT INTO user VALUES (%s, %s)", site.counts().items())
    app.sql("UPDATE user SET fans = fans + 50 WHERE id = 1")
    site.target("counter column", column="fans")
    app.redis.delete("n:1")
    relay.before(r"^UPDATE\b.*\bfans\b", lambda: site.put(1, site.counts()[1] + 50))
    app.repair()
    site.assert_right()


def test_undo_skips_a_count_that_has_moved_or_expired(app):
    site = Counters(app, mode="lazy")
    for owner in (1, 2, 3):
        site.put(owner, 50)
    report = app.repair()
    site.add([(1, 99)])
    site.step(1, 1)
    app.redis.delete("n:2")
    assert counts(app.undo(report["run"], "incomplete"), "fans")[2:] == (1, 2)
    site.assert_right(but=[2, 3])
    assert (site.get(2), site.get(3)) == (None, b"50")


@pytest.mark.parametrize("first", ["mysql", "redis"])
def test_a_busy_counter_that_is_right_is_never_written(app, redis_relay, first):
    site = Counters(app, "fans")
    app.configure({"repair": {"settle": "0.5s"}})
    sql, stop = app.connect(), threading.Event()

    def follow_for_thirty_looks():
        writes = [lambda fan: sql("INSERT INTO edge (dst, src) VALUES (1, %s)", fan), lambda fan: site.step(1, 1)]
        early, late = writes if first == "mysql" else reversed(writes)
        under_way = deque()
        for fan in itertools.count(100):
            if stop.is_set() or len(redis_relay.seen("HGET")) > 30:
                break
            early(fan)
            under_way.append(fan)
            if len(under_way) > 3:
                late(under_way.popleft())
            time.sleep(0.005)
        for fan in under_way:
            late(fan)

    writer = threading.Thread(target=follow_for_thirty_looks)
    writer.start()
    try:
        report = report_of(app.run("repair", "--json"), "clean", "incomplete")
    finally:
        stop.set()
        writer.join()
    assert counts(report, "fans") == (0, 0, 0, 0) and not redis_relay.seen(SCRIPT_CALL)
    site.assert_right()


@both_truths
def test_text_ids_leave_the_keys_of_other_families_alone(app, relation):
    site = Site(app, relation, "VARCHAR(20) CHARACTER SET utf8mb4 COLLATE utf8mb4_general_ci")
    site.add([("ann", "bob"), ("ann", "cy"), ("a:b *", "bob"), ("Zoë", "bob")])
    site.target("counter fans", key="n:{id}", mode="mirror")
    app.redis.mset({"n:ann": 7, "n:ann:views": 500, "n:total": 9, "n:Zoë": 4})
    damaged = dump(app.cache)
    report = app.repair("--force")
    assert dump(app.cache) == damaged | {b"n:ann": (b"2", -1), b"n:a:b *": (b"1", -1), "n:Zoë".encode(): (b"1", -1)}
    app.undo(report["run"])
    assert dump(app.cache) == damaged


@both_truths
@pytest.mark.parametrize("mistake", ["empty truth", "direction", "many"])
def test_the_guard_refuses_to_lower_most_counters(app, relation, mistake):
    site = Counters(app, relation=relation, owners=300)
    if mistake == "empty truth":
        app.sql("DELETE FROM edge")
    elif mistake == "direction":
        site.target("counter fans", holds="outgoing")
    else:
        app.redis.mset({f"n:{owner}": 99 for owner in range(1, 301)})
    before = dump(app.cache)
    assert app.run("repair").code in (2, 3)
    assert dump(app.cache) == before


@pytest.mark.parametrize("policy", ["noeviction", "allkeys-random"])
def test_a_full_redis_loses_no_key_to_new_counters(new_app, new_redis, policy):
    app = new_app(cache=new_redis(), tables=False)
    site = Counters(app)
    app.repair(outcome="clean")
    site.add((owner, 1) for owner in range(100, 12100))
    app.redis.config_set("maxmemory-policy", policy)
    app.redis.config_set("maxmemory", app.redis.info("memory")["used_memory"] + 800 * 1024)
    result = app.run("repair", "--json", "--force")
    assert counts(report_of(result, "incomplete"), "fans")[3] > 0 and "maxmemory" in result.out + result.err
    assert app.redis.info("stats")["evicted_keys"] == 0
    site.assert_right(but=range(100, 12100))


def test_new_counters_stop_before_the_table_of_keys_doubles_into_the_last_room(new_app, new_redis):
    app = new_app(cache=new_redis(), tables=False)
    site = Counters(app)
    app.redis.eval("for n = 1, 65536 - 40 do redis.call('SET', 'other' .. n, 1) end", 0)
    app.repair(outcome="clean")
    site.add((owner, 1) for owner in range(100, 3100))
    app.redis.config_set("maxmemory-policy", "allkeys-random")
    app.redis.config_set("maxmemory", app.redis.info("memory")["used_memory"] + 1300 * 1024)
    app.repair("--force", outcome="incomplete")
    assert app.redis.info("stats")["evicted_keys"] == 0 and app.redis.dbsize() == 65536


def test_a_cluster(app, cleanup):
    site = Site(app, relation=True)
    site.fill()
    site.target("counter fans", key="n:{id}", field="fans", mode="mirror", invalidate="page:{id}")
    site.target("cache liked", key="l:{{owner}}:{member}", type="key", mode="mirror")
    cluster = RedisCluster(cleanup)
    app.configure({"redis": cluster.settings(cluster.nodes[0])})
    for owner in range(1, 31):
        for command in (("HSET", f"n:{owner}", "fans", 50), ("SET", f"l:{{{owner}}}:99", 1)):
            ask(cluster.owner(command[1]), *command)
    damaged = dump(*cluster.nodes)
    for owner in range(1, 31):
        ask(cluster.owner(f"page:{owner}"), "SET", f"page:{owner}", "html")
    report = app.repair("--force")
    assert dump(*cluster.nodes) == {b"l:{%d}:%d" % pair: (b"1", -1) for pair in site.pairs()} | {
        b"n:%d" % owner: ({b"fans": b"%d" % count}, -1) for owner, count in site.counts().items()}
    app.undo(report["run"])
    assert dump(*cluster.nodes) == damaged


@needs_binlog
@both_truths
@pytest.mark.parametrize("mode", ["mirror", "lazy"])
def test_the_watch_heals_lost_increments(app, cleanup, relation, mode):
    site = Counters(app, "fans", mode, relation)
    use_least_rights(app, cleanup)
    app.repair(outcome="clean")
    daemon = watch(app)
    site.add([(500, 1)])
    site.add([(1, 98), (1, 99)])
    site.remove(*max(pair for pair in site.pairs() if pair[0] == 2))
    await_right(daemon, lambda: site.assert_right(but=[500] * (mode == "lazy")))
    assert app.redis.exists("n:500") == (mode == "mirror")
