"""On a Redis that is nearly full, neither our replies nor our writes push keys out."""

import re

import pytest

from application import counts
from relay import CACHE_WRITE, OBSERVATION
from topologies import RedisCluster, ask, members_in
from watches import await_right, await_watch, needs_binlog, watch

WIDE = 17 * 10**17
KB = 1024
# Redis 7 keeps 24 KB of statistics for each command, from its first use.
COMMANDS = ["HELLO 2", "SCAN 0", "PTTL x", "SCARD x", "SRANDMEMBER x", "SSCAN x 0", "SMISMEMBER x 1", "EXISTS x",
            "SREM x 1", "EVAL return 0", "INFO stats", "CONFIG SET maxmemory 0"]


@pytest.fixture
def app(new_app, new_redis):
    return new_app(cache=new_redis())


def limit(client, room, policy="allkeys-random"):
    for command in COMMANDS:
        client.execute_command(*command.split())
    client.config_set("maxmemory-policy", policy)
    client.config_set("maxmemory", client.info("memory")["used_memory"] + room)


def evicted(*servers):
    return sum(server.connect().info("stats")["evicted_keys"] for server in servers)


def fill_wide(app, users, size):
    """Sets that are three times as large in a reply as in Redis."""
    app.configure({"table friend": None, "cache friends": {"holds": "following"}, "repair": {"workers": 4}})
    app.add_numbered_follows(users * size, f"{WIDE} + n % {users}", f"{WIDE} + {users} + n DIV {users}")
    app.add_members(app.sql("SELECT my_user_id, follow_user_id FROM follow"))


@pytest.mark.quick
@pytest.mark.threads
def test_no_command_that_only_reads_evicts_a_key(app):
    fill_wide(app, users=300, size=400)
    limit(app.redis, 600 * KB)
    assert app.check()["targets"]["friends"]["checked"] == 120000
    app.check("--user", WIDE)
    app.run("doctor").expect(0)
    init = app.init()
    assert "Not examined" not in init.out and init.code < 2
    assert evicted(app.cache) == 0


def test_long_members_evict_no_key(app):
    app.create_tables(follow_id="VARCHAR(700) CHARACTER SET ascii NOT NULL")
    app.configure({"table friend": None, "cache friends": {"holds": "following"}, "repair": {"workers": 2}})
    pairs = [(f"u{owner}", f"{member:0700}") for owner in range(100) for member in range(owner, owner + 30)]
    app.add_follows(pairs)
    app.add_members(pairs)
    limit(app.redis, 400 * KB)
    assert app.check()["targets"]["friends"]["checked"] == len(pairs)
    assert evicted(app.cache) == 0


def test_long_keys_are_listed_in_replies_that_fit(app):
    app.befriend((1, 2))
    app.redis.mset({f"friend:{'x' * 1000}{n}": "" for n in range(3000)})
    limit(app.redis, 600 * KB)
    app.redis.config_set("client-output-buffer-limit", "normal 500kb 0 0")
    app.configure({"redis": {"timeout": "2s"}})
    assert app.check()["targets"]["friends"]["strangers"] >= 3000


def test_a_user_who_may_not_ask_about_memory_reads_in_small_pieces_and_is_told(app):
    fill_wide(app, users=300, size=400)
    ask(app.cache, "ACL", "SETUSER", "old", "on", ">pw", "~*", "+@all", "-info")
    app.configure({"redis": {"user": "old", "password": "pw"}})
    limit(app.redis, 700 * KB)
    assert "allow the user INFO" in str(app.check()["notes"])
    assert evicted(app.cache) == 0


@pytest.mark.parametrize("kind", ["set", "zset"])
def test_sets_of_every_size_are_read_whole_on_a_full_redis(app, kind):
    sizes = [1, 99, 100, 101, 999, 1000, 1001, 2500]
    pairs = [(size, 10000 + n) for size in sizes for n in range(size)]
    app.configure({"table friend": None, "cache friends": {"holds": "following", "type": kind,
                                                           "score": "id" if kind == "zset" else None}})
    app.add_follows(pairs)
    for size in sizes:
        members = range(10001, 10001 + size)
        if kind == "set":
            app.redis.sadd(f"friend:{size}", *members)
        else:
            app.redis.zadd(f"friend:{size}", {str(member): member for member in members})
    app.redis.set("friend:5", "a string")
    app.redis.config_set("maxmemory", 1)
    report = app.check(outcome="drift")
    assert counts(report, "friends")[:2] == (8, 8)
    assert report["targets"]["friends"]["checked"] == len(pairs) and report["targets"]["friends"]["strangers"] == 1


def test_a_full_redis_is_asked_about_few_members_at_a_time(app, redis_relay):
    app.befriend((1, 2))
    app.redis.sadd("friend:1", *range(10, 1010))
    app.redis.config_set("maxmemory", 1)
    assert counts(app.check(outcome="drift"), "friends")[:2] == (0, 1000)
    words = re.findall(r"\*(\d+)\r\n\$10\r\nSMISMEMBER", "".join(redis_relay.requests))
    assert max(map(int, words)) < 400


def test_a_set_that_grows_after_its_size_was_asked_is_read_whole(app, redis_relay):
    app.befriend((1, 2), (3, 4))
    app.redis.config_set("maxmemory", app.redis.info("memory")["used_memory"] + 2000 * KB)
    app.configure({"repair": {"workers": 1}})

    def grow():
        app.add_members((owner, member) for owner in range(1, 5) for member in range(10, 60))

    # The survey ends by asking for lifetimes.
    redis_relay.before("PTTL", lambda: redis_relay.before("SRANDMEMBER", grow))
    assert counts(app.check(outcome="drift"), "friends")[:2] == (0, 200)


@pytest.mark.quick
@pytest.mark.threads
@pytest.mark.parametrize("policy", ["allkeys-random", "volatile-ttl", "noeviction"])
def test_keys_are_created_only_while_they_fit(app, policy):
    fill_wide(app, users=400, size=200)
    whole = app.members()
    app.redis.delete(*(f"friend:{WIDE + n}" for n in range(390)))
    app.redis.set("session", "x", ex=5000)
    app.redis.sadd(f"friend:{WIDE + 399}", 7)
    app.configure({"repair": {"slice": 2000}})
    before = app.members() & whole
    limit(app.redis, 800 * KB, policy)
    report = app.repair("--force", outcome="incomplete")
    app.redis.set("another session", "x" * 20 * KB)
    assert "no room" in str(report["notes"]) and evicted(app.cache) == 0
    app.redis.config_set("maxmemory", 0)
    after = app.members()
    assert before < after < whole and counts(report, "friends")[3] == len(whole - after)
    app.repair("--force")
    assert app.members() == whole


@pytest.mark.parametrize("mode, policy, added", [
    ("mirror", "allkeys-random", False), ("mirror", "volatile-ttl", True), ("lazy", "allkeys-random", True)])
def test_a_member_is_added_without_room_unless_that_could_evict_a_set_of_a_mirror(app, mode, policy, added):
    app.configure({"cache friends": {"mode": mode}, "repair": {"workers": 1}})
    app.befriend((1, 2), (1, 3))
    app.remove_members([(1, 2)])
    app.add_members([(1, 9)])
    limit(app.redis, 250 * KB, policy)
    app.repair(outcome="repaired" if added else "incomplete")
    assert app.members() == app.truth() - (set() if added else {(1, 2)})


@pytest.mark.parametrize("rate, members, room", [(None, 20_000, 850), (300, 1500, 100)], ids=["at_once", "slowly"])
def test_many_members_for_a_lazy_set_evict_nothing(app, rate, members, room):
    app.configure({"table friend": None, "cache friends": {"holds": "following", "mode": "lazy"},
                   "repair": {"workers": 1}, "throttle": {"write_rate": rate}})
    app.add_numbered_follows(members, "1", "n + 2")
    app.add_members([(1, 3)])
    app.redis.mset({f"page:{number}": "x" * 1000 for number in range(1000)})
    limit(app.redis, room * KB, "allkeys-random")
    notes = str(app.repair(outcome="incomplete")["notes"])
    assert evicted(app.cache) == 0 and "no room" in notes and "mode = lazy" not in notes


def test_a_key_whose_first_members_found_no_room_is_not_made_of_the_others(app, relay):
    def lift_limit_after_a_batch():
        if app.state_sql("SELECT 1 FROM outcome"):
            app.redis.config_set("maxmemory", 0)
        else:
            relay.before(OBSERVATION, lift_limit_after_a_batch)

    app.configure({"table friend": None, "cache friends": {"holds": "following"}, "repair": {"workers": 1}})
    app.add_numbered_follows(4000, "1", "n + 2")
    limit(app.redis, 200 * KB)
    relay.before(OBSERVATION, lift_limit_after_a_batch)
    report = app.repair(outcome="incomplete")
    assert app.redis.config_get("maxmemory") == {"maxmemory": "0"}
    assert (counts(report, "friends"), app.redis.scard("friend:1")) == ((4000, 0, 0, 4000), 0)
    app.repair()
    assert app.redis.scard("friend:1") == 4000


def test_a_repair_whose_write_evicts_after_all_is_incomplete(app, redis_relay):
    app.fill(users=50)
    app.redis.delete("friend:1")
    app.redis.mset({f"session:{n}": "x" * 1000 for n in range(2000)})
    redis_relay.before(CACHE_WRITE, lambda: limit(app.redis, -10 * KB))
    assert "evicted keys" in app.repair(outcome="incomplete")["targets"]["friends"]["error"]


def test_without_room_only_right_members_that_we_removed_come_back(app, redis_relay):
    app.configure({"table friend": None, "repair": {"workers": 1}})
    app.befriend((1, 2))
    app.add_follows([(3, 4)])
    app.add_members([(3, 4), (5, 6)])
    limit(app.redis, 250 * KB, "noeviction")
    redis_relay.before(CACHE_WRITE, lambda: (app.add_follows([(4, 3)]), app.add_members([(4, 3)])))
    run = app.repair()["run"]
    app.assert_right(table=False)
    assert "no room" in app.run("undo", run).expect(1).out
    app.assert_right(table=False)


def test_only_the_full_master_of_a_cluster_gets_no_new_keys(app, cleanup):
    cluster = RedisCluster(cleanup, masters=2)
    full, roomy = cluster.nodes
    app.fill(users=60)
    app.configure({"redis": cluster.settings(roomy)})
    ask(full, "CONFIG", "SET", "maxmemory", full.connect().info("memory")["used_memory"] + 50 * KB)
    app.use_least_redis_rights(*cluster.nodes)
    assert "no room" in str(app.repair(outcome="incomplete")["notes"])
    elsewhere = {owner for owner in range(1, 61) if cluster.owner(f"friend:{owner}") is roomy}
    assert members_in(cluster.nodes) == {pair for pair in app.truth() if pair[0] in elsewhere}


@needs_binlog
def test_the_watch_creates_no_key_without_room(new_app, new_mysql, new_redis):
    app = new_app(mysql=new_mysql(binlog=True), cache=new_redis())
    app.fill(users=30)
    app.repair(outcome="clean")
    daemon = watch(app)
    limit(app.redis, 200 * KB, "noeviction")
    app.add_follows([(500, 501), (501, 500)])
    await_right(daemon, lambda: app.assert_right(cache=False))
    await_watch(daemon, queue=0)
    assert not app.redis.exists("friend:500", "friend:501")


def test_sets_that_outgrow_their_compact_form_evict_no_key(app):
    app.configure({"table friend": None, "cache friends": {"holds": "following"}})
    app.add_numbered_follows(100 * 513, "n % 100", "1000 + (n - 1) DIV 100")
    app.add_members(app.sql("SELECT my_user_id, follow_user_id FROM follow WHERE follow_user_id > 1000"))
    limit(app.redis, 1024 * KB)
    assert counts(app.repair(outcome="incomplete"), "friends")[2] > 0 and evicted(app.cache) == 0
