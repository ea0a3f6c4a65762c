"""Bulk reads on a replica: never a wrong write, and never clean on old or foreign data."""

import pytest

from application import counts, random_follows
from daemons import serve, start_waiting
from relay import FRIEND_READ, SqlRelay
from sql_clusters import add_replica
from support import free_port, wait_until
from watches import only_mariadb, only_mysql
from writer import Writer

GTIDS = ("--gtid-mode=ON", "--enforce-gtid-consistency=ON")


@pytest.fixture
def app(new_app, new_mysql, cleanup, request):
    """Right data, and a `replica` that has it."""
    options = getattr(request, "param", ())
    app = new_app(mysql=new_mysql(*options, tcp=True, binlog=True))
    app.replica = add_replica(cleanup, app, *options)
    app.fill()
    app.check()
    return app


def rows_read(server):
    """From tables: the server's answers about itself are read without an index."""
    status = dict(server.sql(r"SHOW GLOBAL STATUS LIKE 'Handler\_read\_%'"))
    return sum(int(status[f"Handler_read_{way}"]) for way in ("key", "next", "prev"))


@pytest.mark.quick
def test_a_clean_run_reads_next_to_nothing_on_the_primary(app):
    app.befriend(*{tuple(sorted(pair)) for pair in random_follows(2000, 10, first_id=1000)})
    rows = app.check()["follow_rows"]
    app.configure({"repair": {"settle": None}})
    for command in (["check"], ["repair"], ["suggest"], ["suggest", 1000], ["common", 1000, 1001]):
        before = rows_read(app.mysql), rows_read(app.replica)
        app.run(*command).expect(0)
        assert rows_read(app.mysql) - before[0] < rows * 0.02, command
        assert rows_read(app.replica) > before[1], command


@pytest.mark.quick
@pytest.mark.parametrize("app", [(), pytest.param(GTIDS, marks=only_mysql)], indirect=True, ids=["plain", "gtids"])
def test_a_repair_beside_a_busy_writer_is_right_and_writes_only_on_the_primary(app):
    app.configure({"mysql": {"read_from": f"127.0.0.1:{app.replica.port}"}, "repair": {"settle": "1s"}})
    app.damage()
    with Writer(app, range(1001, 1021), "transaction") as writer:
        report = app.repair()
    assert not writer.errors and counts(report, "friend") == (10, 10, 20, 0)
    app.assert_right()
    app.check()  # A write on the replica would have stopped it.


def test_drift_that_the_replica_has_yet_to_get_is_waited_for(app):
    lock = app.replica.connect()
    lock("FLUSH TABLES WITH READ LOCK")
    app.damage(cache=False)
    daemon = serve(app)
    client = start_waiting(daemon)
    wait_until(lambda: "has not yet caught up" in str(daemon.status()), "the status to say so")
    lock.close()
    assert counts(client.wait().expect(0).json, "friend") == (10, 10, 20, 0)


@pytest.mark.quick
@pytest.mark.parametrize("thread", ["", "SQL_THREAD", "IO_THREAD"])
def test_a_stopped_replica_fails_the_run(app, thread):
    app.replica.sql(f"STOP REPLICA {thread}")
    app.damage(cache=False)
    before = app.snapshot()
    app.configure({"mysql": {"timeout": "1s"}})
    assert "has stopped replicating" in app.repair(outcome="failed")["reason"]
    assert "has stopped replicating" in app.run("common", 1, 2).expect(4).err
    assert app.snapshot() == before
    app.repair("--user", sorted(app.truth() - set(app.rows()))[0][0])  # That reads nothing in bulk.


def test_what_the_replica_wrongly_shows_is_not_written(app):
    with app.replica.connect(app.database) as sql:
        sql("DELETE FROM follow WHERE my_user_id < 5")
    before = app.snapshot()
    app.repair(outcome="clean")
    assert app.snapshot() == before


@pytest.mark.parametrize("more_in_its_log", [False, True])
@pytest.mark.parametrize("same_id", [False, pytest.param(True, marks=only_mariadb)])
def test_a_replica_of_another_primary_is_never_taken_for_ours(app, new_app, new_mysql, same_id, more_in_its_log):
    """Its data is right, and ours is not."""
    ours = new_app(mysql=new_mysql(*[f"--server-id={app.mysql.server_id}"] * same_id, binlog=True), tables=False)
    ours.sql(f"CREATE DATABASE {app.database}")
    ours.sql(f"USE {app.database}")
    ours.create_tables()
    ours.add_follows([(1, 2), (2, 1)] if more_in_its_log else [(1, user) for user in range(20_000)])
    app.configure({"mysql": {"socket": ours.mysql.socket, "timeout": "1s"}, "cache friends": None})
    words = "applied nothing" if same_id and not more_in_its_log else "not a replica of the one in [mysql]"
    assert words in app.check(outcome="failed")["reason"]


def test_a_replica_that_loses_its_source_in_mid_run_fails_the_run(app, cleanup):
    relay = SqlRelay(app.folder / "replica.sock", app.replica.socket)
    cleanup.callback(relay.close)
    app.configure({"mysql": {"read_from": relay.socket}, "repair": {"workers": 1}})
    relay.before(FRIEND_READ + ".*ORDER BY", lambda: [app.replica.sql(statement) for statement in (
        "STOP REPLICA", "RESET REPLICA ALL")])
    assert "not a replica" in app.check(outcome="failed")["reason"]


@pytest.mark.parametrize("option, outcome", [
    ("--replicate-ignore-table={}.friend", "failed"), ("--replicate-wild-ignore-table=%.fol%", "failed"),
    ("--replicate-do-db=other", "failed"), ("--replicate-wild-do-table={}.friend", "failed"),
    ("--replicate-wild-ignore-table=mysql.%", "clean"), ("--replicate-wild-do-table={}.%", "clean")])
def test_a_filter_that_leaves_out_one_of_the_tables_fails_the_run(app, option, outcome):
    app.replica.options.append(option.format(app.database))
    app.replica.restart()
    assert outcome == "clean" or "replication filter" in app.check(outcome=outcome)["reason"]
    app.check(outcome=outcome)


@pytest.mark.parametrize("setting", ["IGNORE_SERVER_IDS = ({})", *(
    pytest.param(setting, marks=only_mariadb) for setting in ("IGNORE_DOMAIN_IDS = (0)", "DO_DOMAIN_IDS = (7)"))])
def test_a_filter_by_server_or_domain_fails_the_run(app, setting):
    change = "MASTER TO MASTER_USE_GTID = slave_pos," if app.mysql.mariadb else "REPLICATION SOURCE TO"
    for statement in ("STOP REPLICA", f"CHANGE {change} {setting.format(app.mysql.server_id)}", "START REPLICA"):
        app.replica.sql(statement)
    app.damage(cache=False)
    assert "replication filter" in app.check(outcome="failed")["reason"]


def test_a_table_that_is_empty_on_the_replica_alone_does_not_shorten_the_wait(app):
    app.replica.sql(f"DELETE FROM {app.database}.friend")
    app.add_follows([(1001, 1002), (1002, 1001)])
    app.configure({"cache friends": None, "repair": {"settle": None, "max_duration": "8s"}})
    assert app.repair(outcome="failed")["cause"] == "time_limit"
    assert (1001, 1002) not in app.rows()


def test_the_primary_itself_will_do_and_a_server_that_is_down_will_not(app):
    app.damage()
    app.configure({"mysql": {"read_from": f"127.0.0.1:{free_port()}"}})
    assert "read_from = 127.0.0.1" in app.check(outcome="failed")["reason"]
    app.configure({"mysql": {"read_from": app.mysql.socket}})
    app.repair()
    assert "names this same server" in app.run("doctor").out
    app.configure({"mysql": {"read_from": "db1, db2"}})
    assert "not one replica" in app.run("check").expect(2).err


def test_doctor_tries_the_replica_with_the_rights_that_it_lists(app):
    app.sql("CREATE USER least@localhost")
    app.configure({"mysql": {"user": "least"}})
    for _ in ("to enter the database", "to see its tables"):
        for grant in app.run("doctor", "--json").json["grants"]:
            app.sql(grant["statement"])
    app.check()
    assert "read_from is up to date" in app.run("doctor").expect(0).out
    app.replica.sql(f"ALTER TABLE {app.database}.friend RENAME COLUMN friend_user_id TO other")
    assert "has no column" in app.run("doctor").expect(1).out
    app.replica.sql("STOP REPLICA")
    assert "has stopped replicating" in app.run("doctor").expect(1).out
