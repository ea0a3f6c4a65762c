"""Reads leave cold keys cold: by NO-TOUCH, or on a replica, or else the cache is left unread."""

import signal
import time

import pytest

from application import assert_same_pairs, counts
from relay import Relay
from support import wait_until
from topologies import RedisCluster, Sentinel, ask, members_in, redis_version, wait_for_copy
from watches import await_right, needs_binlog, watch

# Every use then raises a key's counter by one, and time does not lower it.
COUNTING = ["--maxmemory-policy", "allkeys-lfu", "--lfu-log-factor", "0", "--lfu-decay-time", "0",
            "--repl-diskless-sync-delay", "0"]


@pytest.fixture
def master(new_redis):
    return new_redis(*COUNTING, tcp=True)


@pytest.fixture
def app(new_app, master):
    app = new_app(cache=master)
    app.fill(users=60)
    app.damage(table=False)
    return app


@pytest.fixture
def new_replica(new_redis, master):
    def make(*options, tcp=True):
        replica = new_redis("--replicaof", "127.0.0.1", str(master.port), *options, tcp=tcp)
        wait_for_copy(master, replica)
        return replica

    return make


def crowd(*servers, share=0.85):
    """Make the masters nearly full, and take NO-TOUCH away where they have it."""
    for server in servers:
        client = server.connect()
        ballast = next(key for key in map("ballast{}".format, range(100))
                       if client.pipeline(False).exists(key).execute(False) in ([0], [1]))
        client.setrange(ballast, 12 << 20, "x")
        if redis_version(server) >= (7, 2):
            ask(server, "ACL", "SETUSER", "default", "-client|no-touch")
        client.config_set("maxmemory", int(client.info("memory")["used_memory"] / share))


def uses(*servers):
    found = {}
    for server in servers:
        client = server.connect()
        keys = client.keys("friend:*")
        pipeline = client.pipeline(transaction=False)
        for key in keys:
            pipeline.object("freq", key)
        found.update(zip(keys, map(str, pipeline.execute(raise_on_error=False))))
    assert found
    return found


def assert_drift_is_found(app, extra=10):
    assert counts(app.check(outcome="drift"), "friends")[:2] == (10, extra)


def unread(app, *scope):
    error = app.check(*scope, outcome="failed")["targets"]["friends"]["error"]
    assert "left unread" in error
    return error


@pytest.mark.quick
def test_the_least_rights_let_a_full_master_be_read_without_a_trace(app, master):
    if redis_version(master) < (7, 2):
        pytest.skip("CLIENT NO-TOUCH came with Redis 7.2")
    crowd(master)
    app.use_least_redis_rights(master)
    before = uses(master)
    assert_drift_is_found(app)
    app.run("doctor").expect(0)
    assert uses(master) == before


@pytest.mark.quick
def test_without_a_replica_the_cache_is_left_unread_and_the_table_is_repaired(app, master):
    app.damage(cache=False)
    crowd(master)
    before = uses(master)
    assert "left unread" in app.repair(outcome="incomplete")["targets"]["friends"]["error"]
    app.assert_right(cache=False)
    cure = "+client|no-touch" if redis_version(master) >= (7, 2) else "7.2"
    assert all(word in unread(app) for word in (cure, "replica", "maxmemory", "touch_keys"))
    unread(app, "--user", 1)
    assert cure in app.run("doctor").expect(1).out
    assert "Not examined: Redis" in app.init().expect(0).out
    assert uses(master) == before

    app.configure({"redis": {"touch_keys": "yes"}})
    assert_drift_is_found(app)
    assert uses(master) != before


@pytest.mark.parametrize("policy, share, expiring, read", [
    ("allkeys-lru", 0.85, False, False), ("allkeys-lru", 0.6, False, True), ("allkeys-random", 0.85, False, True),
    ("noeviction", 0.85, True, True), ("volatile-ttl", 0.85, True, True), ("volatile-lru", 0.85, False, True),
    ("volatile-lru", 0.85, True, False)])
def test_a_master_is_read_where_that_changes_no_eviction(app, master, policy, share, expiring, read):
    app.redis.config_set("maxmemory-policy", policy)
    if expiring:
        app.redis.expire("friend:7", 5000)
    crowd(master, share=share)
    (assert_drift_is_found if read else unread)(app)


@pytest.mark.quick
@pytest.mark.threads
@pytest.mark.parametrize("way", ["direct", "sentinel"])
def test_a_replica_is_read_and_the_master_is_repaired(app, master, new_replica, cleanup, way):
    app.redis.sadd("friend:9000", *range(1, 2500))
    replica = new_replica()
    crowd(master)
    if way == "sentinel":
        sentinel = cleanup.enter_context(Sentinel(master))
        app.configure({"redis": {"socket": None, "sentinels": f"127.0.0.1:{sentinel.port}", "master": "cache"}})
    wrong = {f"friend:{owner}".encode() for owner, _ in app.members() ^ app.truth()}
    before = uses(master)
    assert_drift_is_found(app, extra=2509)
    assert app.run("check", "--user", 1, "--json").json["targets"]["friends"]["checked"] > 0
    assert "friend:{id}" in app.init().expect(0).out
    assert uses(master) == before
    app.repair("--force")
    assert {key for key, count in uses(master).items() if count != before.get(key)} <= wrong
    wait_for_copy(master, replica)
    app.assert_right()


def test_a_replica_that_the_master_cannot_name_is_configured(app, master, new_replica):
    replica = new_replica(tcp=False)
    crowd(master)
    assert "lists no replica" in unread(app)
    app.configure({"redis": {"replicas": f"{app.folder}/absent.sock, {replica.socket}"}})
    assert_drift_is_found(app)


def test_a_replica_that_may_differ_is_not_believed(app, master, new_replica, new_redis):
    writable = new_replica("--replica-read-only", "no")
    other = new_redis("--repl-diskless-sync-delay", "0", tcp=True)
    stranger = new_redis("--replicaof", "127.0.0.1", str(other.port))
    wait_for_copy(other, stranger)
    crowd(master)
    for server, why in (writable, "allows writes"), (stranger, "another master"), (other, "no replica"):
        app.configure({"redis": {"replicas": server.socket}})
        assert why in unread(app)


def test_a_replica_that_lags_is_not_believed(new_app, master, new_redis, cleanup):
    app = new_app(cache=master)
    app.fill(users=60)
    middle = new_redis("--replicaof", "127.0.0.1", str(master.port), "--repl-diskless-sync-delay", "0", tcp=True)
    wait_for_copy(master, middle)
    replica = new_redis("--replicaof", "127.0.0.1", str(middle.port))
    crowd(master)
    wait_for_copy(master, replica)
    app.configure({"redis": {"replicas": replica.socket, "timeout": "1s"}})
    app.check()
    middle.process.send_signal(signal.SIGSTOP)
    app.damage(table=False)
    assert "behind its master" in unread(app)
    middle.process.send_signal(signal.SIGCONT)
    assert_drift_is_found(app)


def test_a_large_set_is_read_whole_when_reads_move_to_the_replica(app, master, new_replica, cleanup):
    app.redis.sadd("friend:9000", *range(1, 20001))
    new_replica()
    crowd(master, share=0.5)
    relay = Relay(app.folder / "relay.sock", master.socket)
    cleanup.callback(relay.close)
    app.configure({"redis": {"socket": relay.socket}})

    def fill_up():
        crowd(master)
        time.sleep(0.2)  # What is known of the memory is trusted for a tenth of a second.

    relay.before("SSCAN", fill_up, skip=8)
    assert_drift_is_found(app, extra=20010)


@pytest.mark.quick
def test_each_master_of_a_cluster_is_spared_by_its_own_replica(app, cleanup):
    cluster = RedisCluster(cleanup, masters=2, options=COUNTING)
    first, second = masters = list(cluster.nodes)
    cluster.load(app.cache)
    app.configure({"redis": cluster.settings(first)})
    cluster.add_node(replica_of=first)
    crowd(*masters)
    before = uses(*masters)
    assert f":{cluster.ports[second]}: left unread" in unread(app)
    cluster.add_node(replica_of=second)
    app.use_least_redis_rights(*cluster.nodes)
    for node in cluster.nodes if redis_version(first) >= (7, 2) else []:
        ask(node, "ACL", "SETUSER", "least", "-client|no-touch")
    assert_drift_is_found(app)
    assert uses(*masters) == before

    # A replica would say that a key which has left for another master does not exist.
    stray = next(key for key in map("friend:{}".format, range(9000, 9100)) if cluster.owner(key) is first)
    ask(first, "SADD", stray, 1)
    cluster.move(cluster.slot(stray), first, second, finish=False)
    assert counts(app.repair(), "friends") == (10, 11, 21, 0)
    for node in masters:
        for key in node.connect().keys("ballast*"):
            ask(node, "DEL", key)
    assert_same_pairs("cache", members_in(masters), app.truth())


@needs_binlog
def test_the_watch_says_that_it_leaves_the_cache_unread(new_app, new_mysql, master):
    app = new_app(mysql=new_mysql(binlog=True), cache=master)
    app.fill(users=30)
    app.repair(outcome="clean")
    crowd(master)
    before = uses(master)
    daemon = watch(app)
    app.add_follows([(1, 500), (500, 1)])
    await_right(daemon, lambda: app.assert_right(cache=False))
    wait_until(lambda: "left unread" in daemon.err + str(daemon.status()), "the watch to say so")
    assert uses(master) == before
