"""Replicas and Galera: one repairer at a time, and only where the protocol holds."""

import pymysql
import pytest

from daemons import await_state, run
from relay import TABLE_WRITE
from servers import is_mariadb
from sql_clusters import twin_of, wait_for_copy
from support import wait_until
from topologies import GALERA_LIBRARY, GaleraNode
from writer import Writer

needs_galera = pytest.mark.skipif(not (is_mariadb() and GALERA_LIBRARY.exists()), reason="needs MariaDB and galera-4")


@pytest.fixture
def pair(new_app, new_mysql):
    """A primary and its replica, with damaged data."""
    primary = new_app(mysql=new_mysql(tcp=True, binlog=True))
    server = new_mysql("--read-only", tcp=True, binlog=True)
    server.replicate_from(primary.mysql)
    replica = twin_of(new_app, primary, server)
    primary.fill()
    primary.damage()
    wait_for_copy(primary, replica)
    return primary, replica


def switch_over(old, new):
    old.mysql.sql("SET GLOBAL read_only = 1")
    for statement in ("STOP REPLICA", "RESET REPLICA ALL", "SET GLOBAL read_only = 0"):
        new.mysql.sql(statement)


@pytest.mark.quick
def test_after_a_switchover_the_other_daemon_repairs_and_the_old_one_leaves_redis_alone(pair):
    old, new = pair
    old_daemon, new_daemon = old.serve(), new.serve()
    await_state(new_daemon, "standby")
    before = old.snapshot()
    run(new_daemon, outcome="refused")
    assert new.snapshot() == before
    run(old_daemon, outcome="repaired")
    wait_for_copy(old, new)
    new.assert_right()

    switch_over(old, new)
    new.befriend((9001, 9002))  # To the old primary, these members are drift.
    new.damage()
    before = old.snapshot()
    run(old_daemon, outcome="refused")
    assert old.snapshot() == before
    run(new_daemon, outcome="repaired")
    new.assert_right()
    await_state(old_daemon, "standby")
    await_state(new_daemon, "idle")


def test_a_primary_deposed_in_mid_run_writes_nothing_to_the_shared_redis(pair, new_relay):
    old, new = pair
    old.configure({"repair": {"workers": 1}})
    stale = sorted(old.members() - old.truth())[0]
    expected = set()

    def depose():
        switch_over(old, new)
        new.sql.many("INSERT IGNORE INTO follow (my_user_id, follow_user_id) VALUES (%s, %s)", [stale, stale[::-1]])
        expected.update(new.members())

    new_relay(old).before(TABLE_WRITE, depose)
    assert old.run("repair").code != 0
    assert old.members() == expected
    new.repair()
    new.assert_right()


def test_a_writable_replica_is_refused_even_with_replication_stopped(pair):
    _, replica = pair
    replica.mysql.sql("SET GLOBAL read_only = 0")
    replica.mysql.sql("STOP REPLICA")
    before = replica.snapshot()
    assert "replica" in replica.repair(outcome="refused")["reason"]
    assert replica.snapshot() == before


@pytest.fixture
def galera(new_app, cleanup):
    """The application on each node of a cluster, with damaged data."""
    founder = cleanup.enter_context(GaleraNode("node0"))
    others = [cleanup.enter_context(GaleraNode(f"node{i}", founder)) for i in (1, 2)]
    first = new_app(mysql=founder)
    nodes = [first, *(twin_of(new_app, first, server) for server in others)]
    first.fill()
    first.damage()
    for node in nodes[1:]:
        wait_for_copy(first, node)
    return nodes


@needs_galera
def test_galera_is_checked_but_not_repaired_by_default_because_it_hides_other_nodes_locks(galera):
    here, there, _ = galera
    before = here.snapshot()
    assert "Galera" in here.repair(outcome="refused")["reason"]
    here.check(outcome="drift")
    assert here.snapshot() == before

    there.sql("BEGIN")
    there.sql("DELETE FROM friend WHERE id = %s", before[0][0][0])
    assert here.sql("SELECT 1 FROM friend WHERE id = %s LOCK IN SHARE MODE NOWAIT", before[0][0][0])
    here.sql("DELETE FROM friend WHERE id = %s", before[0][0][0])
    with pytest.raises(pymysql.OperationalError, match="1213"):
        there.sql("COMMIT")

    here.configure({"mysql": {"primary_check": "TRUE"}})
    here.sql("SET GLOBAL wsrep_dirty_reads = ON")
    assert "wsrep_dirty_reads" in here.repair(outcome="refused")["reason"]
    here.sql("SET GLOBAL wsrep_dirty_reads = OFF, GLOBAL wsrep_on = OFF")
    assert "wsrep_on" in here.repair(outcome="refused")["reason"]


@needs_galera
def test_on_galera_only_the_daemon_on_the_node_that_takes_the_writes_repairs(galera):
    first = galera[0]
    first.sql("CREATE TABLE writer (node VARCHAR(20) PRIMARY KEY) SELECT 'node0' node")
    for node in galera:
        wait_until(lambda: node.sql("SHOW TABLES LIKE 'writer'"))
        node.configure({"mysql": {"primary_check": "SELECT node = @@wsrep_node_name FROM writer"},
                        "repair": {"settle": "1s"}})
    daemons = [node.serve() for node in galera]
    for turn, node in enumerate(galera[:2]):
        if turn:
            node.sql("UPDATE writer SET node = %s", f"node{turn}")
            node.damage(seed=2)
        for other, daemon in zip(galera, daemons):
            wait_for_copy(node, other)
            if other is not node:
                run(daemon, outcome="refused")
        with Writer(node, range(1001, 1021), "transaction") as writer:
            run(daemons[turn], outcome="repaired")
        assert not writer.errors
        for other in galera:
            wait_for_copy(node, other)
            other.assert_right()
