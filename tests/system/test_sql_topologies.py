"""Replicas, Galera, Group Replication and Spider: one repairer at a time, and only where the protocol holds."""

import uuid

import pymysql
import pytest

from application import report_of
from relay import TABLE_WRITE
from servers import is_mariadb
from support import free_port, wait_until
from topologies import GALERA_LIBRARY, SPIDER_PLUGIN, GaleraNode
from writer import Writer

needs_galera = pytest.mark.skipif(not (is_mariadb() and GALERA_LIBRARY.exists()), reason="needs MariaDB and galera-4")
needs_spider = pytest.mark.skipif(not (is_mariadb() and SPIDER_PLUGIN.exists()), reason="needs mariadb-plugin-spider")


@pytest.fixture
def twin(new_app):
    """The same application as another host sees it: its own server, state and daemon, and the same Redis."""
    def make(app, server):
        other = new_app(tables=False)
        other.configure({**{name: app.sections[name] for name in ("table friend", "cache friends")},
                         "mysql": {**server.settings(), "database": app.database}})
        wait_until(lambda: server.sql("SHOW DATABASES LIKE %s", app.database), "the database to arrive")
        other.mysql, other.database = server, app.database
        other.sql = other.connect()
        return other

    return make


def wait_for_copy(source, copy):
    def copied():
        try:
            return copy.snapshot() == source.snapshot() and copy.truth() == source.truth()
        except pymysql.ProgrammingError:
            return False

    wait_until(copied, "replication")


def wait_for_state(daemon, state):
    wait_until(lambda: daemon.status()["state"] == state, f"the daemon to be {state}")


def run_by(daemon, outcome):
    return report_of(daemon.ctl("run", "--wait", "--json"), outcome)


@pytest.fixture
def pair(new_app, new_mysql, twin):
    """A primary and its replica, with damaged data."""
    primary = new_app(mysql=new_mysql(tcp=True, binlog=True))
    server = new_mysql("--read-only", tcp=True, binlog=True)
    server.replicate_from(primary.mysql)
    replica = twin(primary, server)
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
    wait_for_state(new_daemon, "standby")
    before = old.snapshot()
    run_by(new_daemon, "refused")
    assert new.snapshot() == before
    run_by(old_daemon, "repaired")
    wait_for_copy(old, new)
    new.assert_right()

    switch_over(old, new)
    new.befriend((9001, 9002))  # To the old primary, these members are drift.
    new.damage()
    before = old.snapshot()
    run_by(old_daemon, "refused")
    assert old.snapshot() == before
    run_by(new_daemon, "repaired")
    new.assert_right()
    wait_for_state(old_daemon, "standby")
    wait_for_state(new_daemon, "idle")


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
def galera(new_app, twin, cleanup):
    """The application on each node of a cluster, with damaged data."""
    founder = cleanup.enter_context(GaleraNode("node0"))
    others = [cleanup.enter_context(GaleraNode(f"node{i}", founder)) for i in (1, 2)]
    first = new_app(mysql=founder)
    nodes = [first, *(twin(first, server) for server in others)]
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
                run_by(daemon, "refused")
        with Writer(node, range(1001, 1021), "transaction") as writer:
            run_by(daemons[turn], "repaired")
        assert not writer.errors
        for other in galera:
            wait_for_copy(node, other)
            other.assert_right()


@pytest.mark.quick
@pytest.mark.skipif(is_mariadb(), reason="Group Replication is MySQL's")
def test_group_replication_is_repaired_only_while_it_has_a_single_primary(new_app, new_mysql, new_relay):
    server = new_mysql("--gtid-mode=ON", "--enforce-gtid-consistency=ON", "--report-host=127.0.0.1",
                       "--plugin-load-add=group_replication.so", f"--group-replication-group-name={uuid.uuid4()}",
                       f"--group-replication-local-address=127.0.0.1:{free_port()}",
                       "--group-replication-communication-stack=XCOM", "--group-replication-ip-allowlist=127.0.0.1",
                       "--group-replication-start-on-boot=OFF", "--group-replication-bootstrap-group=ON",
                       "--performance-schema=ON", tcp=True, binlog=True)
    server.sql("START GROUP_REPLICATION")
    wait_until(lambda: server.sql("SELECT @@read_only") == [(0,)], "the member to be elected")
    app = new_app(mysql=server)
    app.fill()
    app.damage()
    app.repair()
    app.assert_right()

    app.damage(seed=2)
    before = app.snapshot()
    new_relay(app).before("GET_LOCK", lambda: server.sql("SELECT group_replication_switch_to_multi_primary_mode()"))
    for _ in ("switched in mid-run", "from the start"):
        assert "multi-primary" in app.repair(outcome="refused")["reason"]
    app.check(outcome="drift")
    assert app.snapshot() == before
    app.configure({"mysql": {"primary_check": "TRUE"}})
    app.repair()
    app.assert_right()


@pytest.fixture
def spider(new_app, new_mysql):
    """The application on a Spider node, each table spread over two `shards`, with damaged data."""
    app = new_app(mysql=new_mysql(f"--plugin-dir={SPIDER_PLUGIN.parent}", "--plugin-load-add=ha_spider"))
    app.shards = [new_mysql(tcp=True) for _ in range(2)]
    app.fill()
    app.damage()
    for i, shard in enumerate(app.shards):
        shard.sql(f"CREATE DATABASE {app.database}")
        app.sql(f"CREATE SERVER shard{i} FOREIGN DATA WRAPPER mysql OPTIONS"
                f" (HOST '127.0.0.1', PORT {shard.port}, USER 'root', DATABASE '{app.database}')")
    for table in ("follow", "friend"):
        definition = app.sql(f"SHOW CREATE TABLE {table}")[0][1]
        for shard in app.shards:
            with shard.connect(app.database) as sql:
                sql(definition)
        app.sql(f"RENAME TABLE {table} TO whole_{table}")
        app.sql(definition.split(" ENGINE=")[0].replace("PRIMARY KEY (`id`)", "PRIMARY KEY (id, my_user_id)") +
                f""" ENGINE = SPIDER COMMENT 'wrapper "mysql", table "{table}"' PARTITION BY HASH (my_user_id)
                (PARTITION p0 COMMENT 'srv "shard0"', PARTITION p1 COMMENT 'srv "shard1"')""")
        app.sql(f"INSERT INTO {table} SELECT * FROM whole_{table}")
        assert all(shard.sql(f"SELECT 1 FROM {app.database}.{table} LIMIT 1") for shard in app.shards)
    return app


@needs_spider
def test_spider_is_checked_but_not_repaired_by_default_because_its_shards_wait_for_locks(spider):
    before = spider.snapshot()
    assert "Spider" in spider.repair(outcome="refused")["reason"]
    spider.check(outcome="drift")
    assert spider.snapshot() == before

    holder = spider.connect()
    holder("BEGIN")
    holder("DELETE FROM follow WHERE my_user_id = 2")
    spider.shards[0].sql("SET GLOBAL innodb_lock_wait_timeout = 1")
    with pytest.raises(pymysql.OperationalError, match="1205"):
        spider.connect()("SELECT * FROM follow WHERE my_user_id = 2 LOCK IN SHARE MODE NOWAIT")
    assert int(spider.shards[0].sql("SHOW GLOBAL STATUS LIKE 'Innodb_row_lock_time_max'")[0][1]) >= 900
    holder("ROLLBACK")


@needs_spider
def test_spider_is_repaired_and_undone_once_primary_check_allows_it(spider):
    spider.configure({"mysql": {"primary_check": "TRUE"}})
    before = spider.snapshot()
    run = spider.repair()["run"]
    spider.assert_right()
    spider.run("undo", run).expect(0)
    assert spider.snapshot() == before


@needs_spider
def test_local_tables_beside_spiders_are_repaired_as_usual(spider):
    spider.sql("DROP TABLE follow, friend")
    spider.sql("RENAME TABLE whole_follow TO follow, whole_friend TO friend")
    spider.repair()
    spider.assert_right()
