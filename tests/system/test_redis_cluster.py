"""Redis Cluster: every master is read and repaired, also while slots move and masters change."""

import itertools

import pytest

from application import assert_same_pairs, counts
from relay import CACHE_WRITE
from support import wait_until
from topologies import WALK, Authority, RedisCluster, ask, is_redis_master, members_in, wait_for_copy


def load(app, cluster):
    """Put a damaged cache into the cluster, and name one of its nodes."""
    app.fill(users=100)
    app.damage(table=False)
    cluster.load(app.cache)
    app.configure({"redis": cluster.settings(cluster.nodes[0])})
    return cluster


@pytest.fixture
def cluster(app, cleanup):
    return load(app, RedisCluster(cleanup))


def assert_right(app, cluster):
    assert_same_pairs("cache", members_in(cluster.masters()), app.truth())


def add_stray(cluster, node):
    """A key on `node` whose owner is in no table, so that only a walk over the keys can find it."""
    key = next(key for key in map("friend:{}".format, itertools.count(9000)) if cluster.owner(key) is node)
    ask(node, "SADD", key, 1)
    return key


def wrong_keys(app, cluster):
    return sorted({f"friend:{owner}" for owner, _ in members_in(cluster.masters()) ^ app.truth()})


def promote(cluster, replica):
    ask(replica, "CLUSTER", "FAILOVER", "TAKEOVER")
    wait_until(lambda: is_redis_master(replica), "the promotion")


@pytest.mark.quick
@pytest.mark.threads
def test_any_node_leads_to_every_master(app, cluster):
    for node in cluster.nodes:
        add_stray(cluster, node)
        ask(node, "CONFIG", "RESETSTAT")
    replica = cluster.add_node(replica_of=cluster.nodes[1])
    for way_in in (cluster.settings(replica), {"host": None, **cluster.nodes[2].settings()}):
        app.configure({"redis": way_in})
        assert counts(app.check(outcome="drift"), "friends")[:2] == (10, 13)
    assert counts(app.repair(), "friends") == (10, 13, 23, 0)
    assert not any("MOVED" in ask(node, "INFO", "errorstats") for node in cluster.nodes), "a key was misrouted"
    assert_right(app, cluster)


def test_a_slot_that_is_half_moved_is_read_and_repaired_on_its_new_node(app, cluster):
    newcomer = cluster.add_node()
    for key in [add_stray(cluster, cluster.nodes[0]), *wrong_keys(app, cluster)[:8]]:
        cluster.move(cluster.slot(key), cluster.owner(key), newcomer, finish=False)
    assert counts(app.repair(), "friends") == (10, 11, 21, 0)
    assert_right(app, cluster)
    assert cluster.relays[newcomer].seen("ASKING.*" + CACHE_WRITE)


@pytest.mark.quick
@pytest.mark.parametrize("finish", [True, False])
def test_a_key_that_moves_to_a_master_already_walked_is_found(app, cleanup, finish):
    cluster = load(app, RedisCluster(cleanup, masters=2))
    strays = {node: add_stray(cluster, node) for node in cluster.nodes}
    walked = []

    def before_walk_of(node):
        if walked:
            cluster.move(cluster.slot(strays[node]), node, walked[0], finish)
        walked.append(node)

    for node in cluster.nodes:
        cluster.relays[node].before(WALK, lambda node=node: before_walk_of(node))
    assert counts(app.repair(), "friends") == (10, 12, 22, 0)
    assert_right(app, cluster)


def test_keys_that_move_just_before_their_repair_are_repaired(app, cluster):
    source, destination = cluster.nodes[:2]
    slots = {cluster.slot(key) for key in wrong_keys(app, cluster) if cluster.owner(key) is source}
    app.configure({"repair": {"workers": 1}})
    cluster.relays[source].before(CACHE_WRITE, lambda: [cluster.move(slot, source, destination) for slot in slots])
    assert counts(app.repair(), "friends") == (10, 10, 20, 0)
    assert_right(app, cluster)


@pytest.mark.parametrize("moment", [WALK, CACHE_WRITE], ids=["walk", "write"])
def test_a_run_goes_on_when_the_configured_master_dies_and_its_replica_takes_over(app, cluster, moment):
    master = cluster.nodes[0]
    add_stray(cluster, master)
    replica = cluster.add_node(replica_of=master)
    app.configure({"redis": cluster.settings(master, cluster.nodes[1])})

    def fail_over():
        wait_for_copy(master, replica)
        master.kill()
        promote(cluster, replica)
        cluster.settle()

    cluster.relays[master].before(moment, fail_over)
    app.repair()
    assert_right(app, cluster)


def test_a_master_that_is_demoted_in_mid_walk_hides_no_key(app, cluster):
    master = cluster.nodes[1]
    add_stray(cluster, master)
    replica = cluster.add_node(replica_of=master)
    cluster.relays[master].before(WALK, lambda: (promote(cluster, replica), cluster.settle()))
    assert counts(app.repair(), "friends") == (10, 11, 21, 0)
    assert_right(app, cluster)


def test_a_dead_master_fails_a_check_instead_of_passing_for_empty(app, cluster):
    cluster.nodes[2].kill()
    app.configure({"redis": {"timeout": "2s"}})
    assert "Redis at" in app.check(outcome="failed")["reason"]


@pytest.mark.quick
def test_a_cluster_with_tls_is_verified_by_the_names_that_it_announces(app, cleanup):
    authority = Authority()
    cluster = load(app, RedisCluster(cleanup, masters=2, authority=authority))
    app.configure({"redis": {"host": f"localhost:{cluster.ports[cluster.nodes[0]]}", "tls": "yes",
                             "tls_ca": authority.ca}})
    app.repair()
    assert_right(app, cluster)
