"""What holds the watch, what must not, and how a hold ends."""

import signal
import threading
import time

import pytest

from application import both_ways, report_of
from daemons import Clock, drift, run, run_count, stalled
from support import PATIENCE, wait_until
from queued import count_fans
from watches import await_right, await_watch, history, needs_binlog, shared_server, watch, watch_status

pytestmark = needs_binlog
mysql_server = pytest.fixture(scope="module")(shared_server)


def await_hold(daemon, untouched):
    """The hold's reason. `untouched` must stay true until then."""
    def held():
        status = watch_status(daemon)
        assert untouched(), status
        return status["state"] == "held" and status["reason"]

    return wait_until(held, "the hold")


def assert_goes_on(app, daemon):
    app.add_follows(both_ways([(90_001, 90_002)]))
    await_right(daemon, app.assert_right)
    await_watch(daemon, state="following", gap=None)


@pytest.mark.threads
def test_a_slow_count_does_not_delay_the_tables_healing(app, relay):
    app.befriend((1, 2), (3, 4))
    count_fans(app)
    app.repair(outcome="clean")
    daemon = watch(app)
    counted = threading.Event()
    relay.before(r"^SELECT\b.*FROM\s+\S*\buser\b.*\bid\W+IN\b", lambda: (time.sleep(2), counted.set()))
    app.add_follows([(5, 1)])
    assert counted.wait(PATIENCE)
    app.remove_rows([(3, 4)])
    # The counter may rest nine times as long as it worked.
    wait_until(lambda: (3, 4) in app.rows(), "the table to heal", timeout=15)
    assert run_count(daemon) == 0


@pytest.mark.parametrize("lost", [150, 6000], ids=["shrunk", "emptied"])
def test_lost_follows_hold_the_watch_until_they_are_restored(app, lost):
    app.befriend(*((user, user + 3000) for user in range(1, 3001)))
    app.sql("CREATE TABLE backup LIKE follow")
    app.sql("INSERT INTO backup SELECT * FROM follow")
    app.repair(outcome="clean")
    before = app.snapshot()
    daemon = watch(app, {"repair": {"settle": "1s"}})
    app.sql("DELETE FROM follow WHERE my_user_id <= %s", lost)
    await_hold(daemon, lambda: app.sql.value("SELECT COUNT(*) FROM friend") == 6000)
    app.sql("INSERT IGNORE INTO follow SELECT * FROM backup")
    await_watch(daemon, state="following", queue=0)
    assert app.snapshot() == before
    assert_goes_on(app, daemon)


def test_resume_does_not_override_the_guard_and_the_status_says_so(app):
    app.befriend(*((user, user + 3000) for user in range(1, 3001)))
    app.repair(outcome="clean")
    daemon = watch(app, {"repair": {"settle": "1s"}})
    app.sql("DELETE FROM follow WHERE my_user_id <= 150")

    def untouched():
        return app.sql.value("SELECT COUNT(*) FROM friend") == 6000

    reason = await_hold(daemon, untouched)
    assert "has shrunk" in reason and "If only a budget is used up" in reason
    daemon.ctl("resume").expect(0)
    assert "has shrunk" in await_hold(daemon, untouched)
    run(daemon, "--force", outcome="repaired")
    assert_goes_on(app, daemon)


def test_the_watch_goes_on_after_a_cut_over_in_two_steps(app):
    app.fill(users=50)
    app.sql("CREATE TABLE successor LIKE follow")
    app.sql("INSERT INTO successor SELECT * FROM follow")
    app.repair(outcome="clean")
    daemon = watch(app)
    app.sql("RENAME TABLE follow TO predecessor")
    wait_until(lambda: run_count(daemon) or watch_status(daemon)["state"] == "held", "the table to be missed")
    app.sql("RENAME TABLE successor TO follow")
    app.damage(5, 5, cache=False)
    assert_goes_on(app, daemon)


def test_too_many_additions_to_one_target_leave_the_others_healing(app):
    app.fill()
    app.repair(outcome="clean")
    daemon = watch(app)
    app.sql("DELETE FROM friend ORDER BY id LIMIT 500")
    rows = app.rows()
    wait_until(lambda: "max_insert" in (watch_status(daemon)["reason"] or ""), "the table to be held")
    app.add_follows(both_ways([(901, 902)]))
    await_right(daemon, lambda: app.assert_right(table=False))
    assert app.rows() == rows
    run(daemon, outcome="repaired")
    assert_goes_on(app, daemon)


def test_the_watchs_removals_add_up_over_a_week(app):
    app.befriend((1, 2))
    app.repair(outcome="clean")
    clock = Clock(app.folder, "2027-06-01 01:00:00")
    daemon = watch(app, {"repair": {"max_delete": 10}}, env=clock.env)
    strangers = [(user, 99) for user in range(10, 18)]
    app.add_rows(strangers)
    await_right(daemon, app.assert_right)
    wait_until(lambda: history(app)[-1]["targets"]["friend"]["fixed"] == 8, "the run to be saved")
    clock.step("2027-06-03 01:00:00")
    app.add_rows(strangers)
    assert "max_delete" in await_hold(daemon, lambda: len(app.rows()) == 10)
    clock.step("2027-06-09 01:00:00")
    assert_goes_on(app, daemon)


@pytest.fixture
def fans(app):
    """A right table of each user's followers."""
    app.fill()
    app.sql("CREATE TABLE fans (user BIGINT NOT NULL, fan BIGINT NOT NULL, PRIMARY KEY (user, fan))")
    app.sql("INSERT INTO fans SELECT follow_user_id, my_user_id FROM follow")
    app.configure({"table fans": {"holds": "followers", "owner": "user", "member": "fan"}})


def assert_the_reversed_table_is_not_written(app):
    daemon = watch(app)
    app.sql("BEGIN")
    app.add_follows([(901, 902)])
    app.sql("INSERT INTO fans VALUES (902, 901)")
    app.sql("COMMIT")

    def untouched():
        return app.sql("SELECT * FROM fans WHERE user > 900") == [(902, 901)]

    wait_until(lambda: run_count(daemon) or not untouched(), "a full run")
    app.add_follows([(801, 802)])
    assert "opposite direction" in await_hold(daemon, untouched)


@pytest.mark.parametrize("outcome", ["cancelled", "failed"])
def test_a_full_run_that_did_not_finish_vets_no_target(app, fans, relay, outcome):
    app.configure({"table fans": {"holds": "following"}})
    if outcome == "cancelled":
        with stalled(relay) as held:
            repair = app.start("repair", "--json")
            assert held.wait(PATIENCE)
            repair.signal(signal.SIGTERM)
            report_of(repair.wait(), outcome)
    else:
        relay.cut_replies(r"FROM\s+\S*\bfans\b", None, times=1000)
        app.repair(outcome=outcome)
        relay.cut_replies("", None, times=0)
    assert_the_reversed_table_is_not_written(app)


@pytest.mark.parametrize("edit", [
    {"table fans": {"holds": "following"}},
    {"table fans": {"owner": "fan", "member": "user"}},
    {"follow": {"from": "follow_user_id", "to": "my_user_id"}},
], ids=["holds", "columns", "follow"])
def test_an_edit_of_what_was_vetted_needs_a_new_full_run(app, fans, edit):
    app.repair(outcome="clean")
    app.configure(edit)
    assert_the_reversed_table_is_not_written(app)


def test_an_edit_of_other_settings_needs_no_full_run(app, fans):
    app.repair(outcome="clean")
    daemon = watch(app, {"repair": {"max_delete": "20%"}, "cache friends": None})
    app.add_follows([(901, 902)])
    wait_until(lambda: app.sql("SELECT 1 FROM fans WHERE user = 902"), "the watch to heal")
    assert run_count(daemon) == 0


def test_the_run_of_the_current_hour_outlives_a_short_keep(app):
    app.befriend((1, 9), (2, 9), (3, 9), (4, 9))
    before = app.snapshot()
    clock = Clock(app.folder, "2027-06-01 01:00:00")
    daemon = watch(app, {"state": {"keep": "1m"}}, env=clock.env)

    def await_fixed(rows):
        await_right(daemon, app.assert_right)
        wait_until(lambda: any(report["targets"]["friend"]["fixed"] == rows for report in history(app)),
                   "the run to be saved")

    drift(app)
    await_fixed(2)
    clock.step("2027-06-01 01:10:00")
    run(daemon, outcome="clean")
    assert [report["kind"] for report in history(app)] == ["watch", "repair"]
    app.add_follows(both_ways([(3, 4)]))
    await_fixed(4)
    daemon.stop().expect(0)
    app.run("undo", 1, env=clock.env).expect(0)
    assert app.snapshot() == before
