"""Unattended work: the schedule, making up for it, retries and standing by."""

import time

import pytest

from application import both_ways
from daemons import (EVERY_SECOND, Clock, await_last_run, await_state, await_survey, busy, drift, run, run_count,
                     serve, stalled)
from support import PATIENCE, wait_until

NIGHTLY = "0 2 * * *"


@pytest.fixture
def clock(app):
    return Clock(app.folder, "2027-06-01 01:00:00")


def serve_nightly(app, clock):
    daemon = serve(app, NIGHTLY, env=clock.env)
    daemon.status()
    return daemon


def await_settled(daemon):
    wait_until(lambda: daemon.status()["owed_run"] is None and run_count(daemon), "the owed run")


@pytest.mark.parametrize("zone, evening, first, moments, following", [
    ("America/New_York", "2027-03-14 01:00:00", "2027-03-14T03:00:00-04:00",
     ["2027-03-14 07:00:00", "2027-03-14 08:00:00"], "2027-03-15T02:00:00-04:00"),
    ("Europe/Berlin", "2027-10-30 20:00:00", "2027-10-31T02:00:00+02:00",
     ["2027-10-31 00:00:00", "2027-10-31 01:00:00"], "2027-11-01T02:00:00+01:00"),
    ("UTC", "2027-06-01 01:00:00", "2027-06-01T02:00:00+00:00",
     ["2027-06-01 02:20:00", "2027-06-01 01:59:59", "2027-06-01 02:00:00"], "2027-06-02T02:00:00+00:00"),
], ids=["02:00 is absent", "02:00 comes twice", "the clock steps over it and back"])
def test_one_run_a_night(app, relay, clock, zone, evening, first, moments, following):
    drift(app)
    clock.step(evening)
    app.configure({"daemon": {"timezone": zone}})
    daemon = serve_nightly(app, clock)
    assert daemon.status()["next_run"] == first
    for moment in moments:
        clock.step(moment)
        await_settled(daemon)
        assert daemon.status()["next_run"] == following
    await_survey(app, daemon, relay)
    assert (run_count(daemon), daemon.status()["last_run"]["trigger"]) == (1, "schedule")
    app.assert_right()


def test_a_clean_night_is_one_line_and_is_not_repeated_after_a_restart(app, clock):
    daemon = serve_nightly(app, clock)
    before = daemon.err
    clock.step("2027-06-01 02:00:00")
    await_settled(daemon)
    [line] = daemon.kill().err.removeprefix(before).splitlines()
    assert "schedule: repair (run 1): clean" in line
    status = serve_nightly(app, clock).status()
    assert (status["owed_run"], status["state"], status["last_run"]["run"]) == (None, "idle", 1)


def test_a_night_missed_while_down_is_made_up_in_the_morning(app, clock):
    serve_nightly(app, clock).stop()
    clock.step("2027-06-03 05:00:00")
    await_last_run(serve_nightly(app, clock), trigger="schedule")


def test_a_missed_night_is_never_made_up_at_noon(app, clock):
    serve_nightly(app, clock).stop()
    clock.step("2027-06-01 12:00:00")
    daemon = serve_nightly(app, clock)
    wait_until(lambda: "2027-06-01T02:00:00+00:00 was not made up" in daemon.err)
    assert (daemon.status()["state"], daemon.status()["last_run"]) == ("idle", None)


@pytest.mark.parametrize("server, outcome", [("mysql", "failed"), ("cache", "incomplete")])
def test_a_night_with_a_server_down_is_made_up_when_it_returns(new_app, new_mysql, new_redis, server, outcome):
    app = new_app(mysql=new_mysql(), cache=new_redis())
    drift(app)
    clock = Clock(app.folder, "2027-06-01 01:00:00")
    getattr(app, server).stop()
    daemon = serve_nightly(app, clock)
    clock.step("2027-06-01 02:00:00")
    await_last_run(daemon, outcome=outcome)
    getattr(app, server).start()
    await_last_run(daemon, outcome="repaired", trigger="schedule")
    app.sql = app.connect()
    app.assert_right()


@pytest.mark.parametrize("ending", ["cancel", "stop", "kill", "max_duration"])
def test_an_interrupted_night_is_made_up_unless_that_was_meant(app, relay, clock, ending):
    drift(app)
    app.configure({"repair": {"max_duration": "1s" if ending == "max_duration" else None}})
    daemon = serve_nightly(app, clock)
    with stalled(relay) as held:
        clock.step("2027-06-01 02:00:00")
        assert held.wait(PATIENCE)
        if ending == "cancel":
            daemon.ctl("cancel").expect(0)
        elif ending == "max_duration":
            wait_until(lambda: all(run["seconds"] > 1 for run in daemon.status()["running"]))
        else:
            getattr(daemon, ending)()
    if daemon.running():
        await_settled(daemon)
        assert (run_count(daemon), app.rows()) == (1, [])
    else:
        await_last_run(serve_nightly(app, clock), outcome="repaired", trigger="schedule")


def test_max_insert_holds_the_schedule_once_but_not_a_person(app, clock):
    app.befriend((1, 2))
    app.add_follows(both_ways((1, other) for other in range(3, 9)))
    app.configure({"repair": {"max_insert": 3}})
    daemon = serve_nightly(app, clock)
    clock.step("2027-06-01 02:00:00")
    assert "max_insert" in await_last_run(daemon, outcome="refused")["reason"]
    assert daemon.status()["owed_run"] is None
    run(daemon, outcome="repaired")


def test_a_slot_that_comes_during_a_run_merges_with_the_queued_one(app, relay, clock):
    app.fill()
    daemon = serve_nightly(app, clock)
    with busy(daemon, relay):
        clock.step("2027-06-01 02:00:00")
        daemon.ctl("run").expect(0)
    await_settled(daemon)
    assert (run_count(daemon), daemon.status()["last_run"]["trigger"]) == (2, "admin")


def test_a_night_refused_because_another_repair_ran_stays_owed(app, relay, clock):
    app.fill()
    daemon = serve_nightly(app, clock)
    with stalled(relay) as held:
        other = app.start("repair")
        assert held.wait(PATIENCE)
        clock.step("2027-06-01 02:00:00")
        wait_until(lambda: daemon.status()["runs"]["refused"])
        assert daemon.status()["owed_run"]
    other.wait().expect(0)


@pytest.mark.threads
def test_a_replica_stands_by_and_repairs_once_promoted(new_app, new_mysql):
    primary, replica = new_mysql(tcp=True, binlog=True), new_mysql()
    replica.replicate_from(primary)
    app = new_app(mysql=primary)
    drift(app)
    wait_until(lambda: replica.sql("SELECT 1 FROM information_schema.TABLES WHERE TABLE_NAME = 'friend'")
               and replica.sql(f"SELECT 1 FROM {app.database}.follow"))
    app.configure({"mysql": replica.settings()})
    daemon = serve(app, EVERY_SECOND)
    await_state(daemon, "standby")
    slots = {None}
    wait_until(lambda: slots.add(daemon.status()["owed_run"]) or len(slots) > 3, "three slots to pass")
    assert (run_count(daemon), app.members()) == (0, set())
    run(daemon, outcome="refused")
    replica.sql("STOP REPLICA")
    replica.sql("RESET REPLICA ALL")
    wait_until(lambda: daemon.status()["runs"]["repaired"])
    assert app.members() == {(1, 2), (2, 1)}
    replica.sql("SET GLOBAL read_only = ON")
    await_state(daemon, "standby")


def leave_a_pair(app, daemon):
    """An open transaction keeps a run from finishing (1, 2), which goes into the retry queue."""
    drift(app)
    holder = app.connect()
    holder("BEGIN")
    holder("SELECT * FROM follow FOR UPDATE")
    run(daemon, outcome="incomplete")
    assert daemon.status()["retry_queue"]["length"] > 0
    holder("COMMIT")


def test_pairs_that_were_left_are_retried_when_due_even_after_a_restart(app, relay, clock):
    daemon = serve(app, env=clock.env)
    leave_a_pair(app, daemon)
    daemon.kill()
    daemon = serve(app, env=clock.env)
    await_survey(app, daemon, relay)
    assert run_count(daemon) == 0
    clock.step("2027-06-01 12:00:00")
    wait_until(lambda: daemon.status()["retry_queue"]["length"] == 0)
    app.assert_right()
    assert daemon.status()["last_run"]["outcome"] == "incomplete"


def test_a_retry_that_is_refused_is_not_repeated_at_once(app, clock):
    daemon = serve(app, env=clock.env)
    leave_a_pair(app, daemon)
    app.sql("RENAME TABLE follow TO away")
    began = time.monotonic()
    clock.step("2027-06-01 12:00:00")
    wait_until(lambda: daemon.status()["runs"]["refused"])
    clock.step("2027-06-02 12:00:00")
    wait_until(lambda: daemon.status()["runs"]["refused"] >= 2)
    assert time.monotonic() - began >= 5
    assert daemon.status()["retry_queue"]["length"] > 0
