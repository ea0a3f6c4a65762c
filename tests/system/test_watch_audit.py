"""A full run says when it finds drift that the watch should have seen, and only then."""

import pytest

from application import both_ways
from daemons import drift, run, samples, stalled, start_waiting
from support import PATIENCE, wait_until
from watches import await_read, await_right, await_watch, needs_binlog, shared_server, unlogged, watch

pytestmark = needs_binlog
mysql_server = pytest.fixture(scope="module")(shared_server)

LOSE_A_ROW = "DELETE FROM friend WHERE my_user_id = 7"


@pytest.fixture
def app(new_app):
    made = new_app()
    made.befriend((7, 8), (5, 6))
    return made


def watch_from_clean(app, settings=None):
    daemon = watch(app, settings)
    run(daemon, outcome="clean")
    return daemon


def missed(report):
    """For each target in which the watch missed something, how much."""
    found = {name: target["watch_missed"] for name, target in report["targets"].items() if target["watch_missed"]}
    assert len([note for note in report["notes"] if "watch" in note]) == len(found), report["notes"]
    return found


@pytest.mark.quick
@pytest.mark.threads
def test_a_change_that_was_not_logged_is_reported_until_a_run_finds_none(app):
    daemon = watch_from_clean(app)
    unlogged(app, LOSE_A_ROW)
    app.remove_members([(5, 6)])
    assert missed(run(daemon, "--check", outcome="drift")) == {"friend": 1}
    report = app.repair()
    assert missed(report) == {"friend": 1} and "such as 7 -> 8" in report["notes"][0]
    assert samples(daemon.ctl("metrics").out)['mutuald_watch_missed{target="friend"}'] == 1
    assert "the watch missed 1" in daemon.err
    run(daemon, outcome="clean")
    assert samples(daemon.ctl("metrics").out)['mutuald_watch_missed{target="friend"}'] == 0


def test_a_clean_run_just_before_the_first_start_is_enough_to_judge_from(app):
    app.configure({"watch": {"enabled": "yes"}})
    app.repair(outcome="clean")
    watch(app).stop()
    daemon = watch(app)
    unlogged(app, LOSE_A_ROW)
    assert missed(run(daemon, outcome="repaired")) == {"friend": 1}


@pytest.mark.parametrize("earlier_run", [False, True])
def test_drift_from_before_the_first_start_is_not_the_watchs(app, earlier_run):
    app.configure({"watch": {"enabled": "yes"}})
    if earlier_run:
        app.repair(outcome="clean")
    app.sql(LOSE_A_ROW)
    daemon = watch(app)
    assert missed(run(daemon, "--check", outcome="drift")) == {}
    assert missed(run(daemon, outcome="repaired")) == {}


@pytest.mark.parametrize("ids", ["BIGINT", "VARCHAR(9)"])
def test_what_the_watch_has_yet_to_read_is_told_from_what_it_missed(new_app, ids):
    app = new_app()
    app.create_tables(ids, ids)
    app.sql(f"CREATE TABLE user (id {ids} PRIMARY KEY)")
    app.sql.many("INSERT INTO user VALUES (%s)", ([user] for user in range(1, 9)))
    app.befriend((7, 8), (5, 6))
    daemon = watch_from_clean(app, {"users": {"table": "user", "id": "id"}, "cache friends": None})
    daemon.ctl("pause").expect(0)
    await_watch(daemon, state="paused", position=None)
    drift(app)
    app.sql("FLUSH BINARY LOGS")
    app.sql("DELETE FROM user WHERE id = 5")
    app.sql("FLUSH BINARY LOGS")
    unlogged(app, LOSE_A_ROW)
    report = run(daemon, outcome="repaired")
    assert missed(report) == {"friend": 1} and report["targets"]["friend"]["fixed"] == 5


def test_what_the_watch_is_still_waiting_on_is_not_missed(app):
    run(daemon := watch(app), outcome="clean")
    daemon.stop()
    daemon = watch(app, {"repair": {"settle": "1h"}})
    drift(app)
    await_read(app, daemon)
    app.configure({"repair": {"settle": "0.05s"}})
    assert missed(app.repair()) == {}


def test_a_write_that_is_lost_during_the_run_is_not_missed(app, relay):
    daemon = watch_from_clean(app)
    with stalled(relay) as held:
        client = start_waiting(daemon)
        assert held.wait(PATIENCE)
        app.sql(LOSE_A_ROW)
    report = client.wait().json
    assert missed(report) == {} and report["targets"]["friend"]["missing"] == 1


def test_what_the_watch_left_to_the_retries_is_not_missed(app):
    app.sql("ALTER TABLE friend ADD CHECK (my_user_id <> 1)")
    daemon = watch_from_clean(app)
    drift(app)
    wait_until(lambda: daemon.status()["retry_queue"]["length"] > 0)
    await_watch(daemon, queue=0)
    daemon.stop()
    assert missed(app.repair(outcome="incomplete")) == {}


@pytest.mark.parametrize("noticed", [False, True])
def test_the_drift_of_a_gap_is_not_missed(app, noticed):
    daemon = watch_from_clean(app)
    with app.connect() as other:
        assert other.value("SELECT GET_LOCK(%s, 60)", f"mutuald:{app.database}") == 1
        if not noticed:
            daemon.stop()
        app.sql("TRUNCATE friend")
        if noticed:
            await_read(app, daemon)
            daemon.stop()
        other("SELECT RELEASE_ALL_LOCKS()")
    assert missed(app.repair()) == {}


def test_a_cascade_is_not_missed(app):
    app.sql("CREATE TABLE account (id BIGINT PRIMARY KEY)")
    app.sql("INSERT INTO account VALUES (5), (6), (7), (8)")
    app.sql("ALTER TABLE follow ADD FOREIGN KEY (my_user_id) REFERENCES account (id) ON DELETE CASCADE")
    daemon = watch_from_clean(app)
    app.sql("DELETE FROM account WHERE id = 7")
    assert missed(run(daemon, outcome="repaired")) == {}
    assert "cascade does to `follow` is not logged" in app.run("doctor").out


def test_a_where_on_another_table_is_not_missed(app):
    app.sql("CREATE TABLE ban (user BIGINT PRIMARY KEY)")
    daemon = watch_from_clean(app, {"follow": {"where": "my_user_id NOT IN (SELECT user FROM ban)"}})
    app.sql("INSERT INTO ban VALUES (7)")
    assert missed(run(daemon, outcome="repaired")) == {}


def test_drift_that_a_new_configuration_makes_is_not_missed(app):
    daemon = watch_from_clean(app)
    app.configure({"follow": {"where": "my_user_id <> 7"}})
    daemon.ctl("reload").expect(0)
    assert missed(run(daemon, outcome="repaired")) == {}


def test_a_table_that_the_running_watch_does_not_know_of_is_not_missed(app):
    app.sql("CREATE TABLE copy LIKE friend")
    app.sql("INSERT INTO copy SELECT * FROM friend")
    daemon = watch_from_clean(app)
    app.configure({"table copy": app.sections["table friend"]})
    app.repair(outcome="clean")
    app.add_follows(both_ways([(3, 4)]))
    await_right(daemon, app.assert_right)
    await_watch(daemon, queue=0)
    daemon.stop()
    assert missed(app.repair()) == {}
