"""Runs that must write nothing, or stop writing."""

import signal

import pytest

from application import both_ways, report_of
from relay import FOLLOW_READ, FRIEND_READ, OBSERVATION, TABLE_WRITE


def assert_refused(app, *arguments):
    """Returns the reason."""
    before = app.snapshot()
    reason = app.repair(*arguments, outcome="refused")["reason"]
    assert app.snapshot() == before
    return reason


@pytest.mark.quick
def test_an_empty_follow_table_is_refused_however_high_the_limit(app):
    app.configure({"repair": {"max_delete": "100%"}})
    app.befriend((1, 2))
    app.sql("TRUNCATE follow")
    assert "--force" in assert_refused(app)
    app.repair("--force")
    assert app.snapshot() == ([], set())


@pytest.mark.quick
def test_a_half_restored_follow_table_is_refused_with_its_additions(app):
    app.configure({"repair": {"slice": 10}})
    app.fill()
    app.damage(extra=0)
    app.sql("DELETE FROM follow WHERE my_user_id > 100")
    assert "max_delete" in assert_refused(app)
    app.check(outcome="drift")
    app.repair("--force")
    app.assert_right()


@pytest.mark.parametrize("target", ["table", "cache"])
@pytest.mark.parametrize("limit, right, allowed", [("5", 200, 5), ("0", 200, 0), (None, 200, 100), ("20%", 800, 200)])
def test_max_delete_allows_its_limit_and_not_one_more(app, target, limit, right, allowed):
    app.configure({"repair": {"max_delete": limit}})
    app.befriend(*((n, n + 1000) for n in range(right // 2)))
    app.add_follows(both_ways([(1, 2)]))
    add, remove = (app.add_rows, app.remove_rows) if target == "table" else (app.add_members, app.remove_members)
    wrong = [(n, n + 5000) for n in range(allowed + 1)]
    add(wrong)
    assert_refused(app)
    remove(wrong[:1])
    app.repair()
    app.assert_right()


def test_max_insert_does_not_hold_a_run_that_a_person_started(app):
    app.configure({"repair": {"max_insert": 1}})
    app.add_follows(both_ways([(1, 2), (3, 4)]))
    app.repair()
    app.assert_right()


def test_follow_truncated_after_the_guard_removes_nothing_however_high_the_limit(app, relay):
    app.configure({"repair": {"max_delete": "100%", "workers": 1}})
    app.befriend((1, 2), (3, 4))
    app.add_rows([(1, 3)])
    before = app.snapshot()
    relay.before(OBSERVATION, lambda: app.sql("TRUNCATE follow"))
    app.repair(outcome="refused")
    assert app.snapshot() == before


def test_removals_that_the_guard_never_saw_draw_on_the_limit(app, relay):
    app.configure({"repair": {"max_delete": 5, "workers": 1}, "cache friends": None})
    app.befriend(*((n, n + 1000) for n in range(50)))
    app.sql("DELETE FROM friend WHERE my_user_id < 1000")

    def turn_round():
        app.add_rows((n, n + 1000) for n in range(50))
        app.sql("DELETE FROM follow WHERE my_user_id < 1000")

    app.configure({"repair": {"settle": "0s"}})  # So the first observation comes after the guard.
    relay.before(OBSERVATION, turn_round)
    assert "max_delete" in app.repair(outcome="refused")["reason"]
    assert len(app.rows()) == 100


def test_a_cascading_child_table_stops_the_run_until_it_is_allowed(app):
    app.befriend((1, 2))
    app.add_rows([(1, 3)])
    app.sql("CREATE TABLE tag (friend_id BIGINT, FOREIGN KEY (friend_id) REFERENCES friend (id) ON DELETE CASCADE)")
    app.sql("INSERT INTO tag SELECT id FROM friend")
    for force in ((), ("--force",)):
        result = app.run("repair", *force)
        assert result.code in (2, 3) and "cascade" in result.out + result.err, result
    assert app.sql.value("SELECT COUNT(*) FROM tag") == 3
    app.configure({"table friend": {"cascade": "yes"}})
    app.repair()
    assert app.sql.value("SELECT COUNT(*) FROM tag") == 2


@pytest.fixture
def own_app(new_app, new_mysql):
    """Damaged data on a server that the test may demote."""
    app = new_app(new_mysql())
    app.fill()
    app.damage(missing=40, extra=40)
    return app


@pytest.mark.quick
def test_a_super_user_on_a_read_only_server_writes_nothing_even_by_force(own_app):
    own_app.sql("SET GLOBAL read_only = ON")
    assert "read" in assert_refused(own_app)
    assert_refused(own_app, "--force")
    assert_refused(own_app, "--user", 1)
    own_app.check(outcome="drift")


def test_a_read_only_server_is_refused_even_if_nothing_is_wrong(new_app, new_mysql):
    assert_refused(new_app(new_mysql("--read-only")))


def test_a_writable_replica_is_refused(new_app, new_mysql):
    replica = new_mysql()
    replica.replicate_from(new_mysql(tcp=True, binlog=True))
    app = new_app(replica)
    app.add_follows(both_ways([(1, 2)]))
    assert "replic" in assert_refused(app)


@pytest.mark.parametrize("query", ["SELECT 0", "SELECT NULL", "SELECT 1 FROM DUAL WHERE FALSE"])
def test_primary_check_decides_who_may_repair(app, query):
    app.add_follows(both_ways([(1, 2)]))
    app.configure({"mysql": {"primary_check": query}})
    assert "primary_check" in assert_refused(app)
    app.configure({"mysql": {"primary_check": "SELECT 1"}})
    app.repair()


@pytest.mark.parametrize("moment", [FRIEND_READ + ".*my_user_id", OBSERVATION], ids=["scan", "observation"])
@pytest.mark.parametrize("dropped", [{}, {"table friend": None}], ids=["both targets", "cache alone"])
def test_read_only_turned_on_before_the_writes_stops_them_all(own_app, new_relay, moment, dropped):
    app = own_app
    app.configure({"repair": {"workers": 1}, **dropped})
    before = app.snapshot()
    if dropped and moment != OBSERVATION:
        moment = FOLLOW_READ + ".*my_user_id"
    new_relay(app).before(moment, lambda: app.sql("SET GLOBAL read_only = ON"))
    report_of(app.run("repair", "--json"), "refused", "failed")
    assert app.snapshot() == before


def test_read_only_turned_on_between_slices_ends_the_run(own_app, new_relay):
    app, at_the_switch = own_app, []
    app.configure({"repair": {"workers": 1, "slice": 10}})

    def demote():
        app.sql("SET GLOBAL read_only = ON")
        at_the_switch.append(app.snapshot())

    relay = new_relay(app)
    relay.before(TABLE_WRITE, lambda: relay.before(OBSERVATION, demote))
    app.repair(outcome="failed")
    assert [app.snapshot()] == at_the_switch


@pytest.mark.quick
@pytest.mark.parametrize("state", ["state", "another-hosts-state"])
def test_a_second_repair_is_refused_while_a_check_is_not(app, relay, state):
    app.configure({"repair": {"workers": 1}})
    app.fill()
    app.damage()

    def compete():
        app.configure({"mysql": app.mysql.settings(), "state": {"dir": app.folder / state}})
        assert "another" in assert_refused(app, "--force")
        app.check(outcome="drift")

    relay.before(OBSERVATION, compete)
    app.repair()
    app.assert_right()


def test_repairs_of_different_databases_do_not_exclude_each_other(app, relay, new_app):
    other = new_app()
    other.configure({"cache friends": None})
    for each in (app, other):
        each.add_follows(both_ways([(1, 2)]))
    relay.before(OBSERVATION, other.repair)
    app.repair()
    other.assert_right(cache=False)


def test_a_run_that_lost_its_lock_to_another_writes_nothing(app, relay):
    app.configure({"repair": {"workers": 1}})
    app.fill()
    app.damage()
    before = app.snapshot()

    def take_the_lock():
        name = f"'mutuald:{app.database}'"
        app.sql(f"KILL {app.sql.value(f'SELECT IS_USED_LOCK({name})')}")
        assert app.sql.value(f"SELECT GET_LOCK({name}, 60)") == 1

    relay.before(OBSERVATION, take_the_lock)
    report_of(app.run("repair", "--json"), "refused", "failed")
    assert app.snapshot() == before


@pytest.mark.threads
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_cancels_a_repair_and_frees_its_lock(app, relay, number):
    app.configure({"repair": {"settle": "1h"}})
    app.fill()
    app.damage()
    before = app.snapshot()
    relay.before(FRIEND_READ + ".*my_user_id", lambda: run.signal(number))
    run = app.start("repair", "--json")
    report_of(run.wait(), "cancelled")
    assert app.snapshot() == before
    app.configure({"repair": {"settle": "0s"}})
    app.repair()
