"""A report says why a run fell short in a word that programs can use, and its notes hide nothing."""

import os
import re
import signal
import threading

import pytest

from application import both_ways
from daemons import drift, stalled
from relay import OBSERVATION, TABLE_WRITE
from support import PATIENCE


def ending(result):
    report = result.json
    assert report["reason"]
    return result.code, report["outcome"], report.get("cause")


def test_a_successful_run_has_no_cause(app):
    drift(app)
    assert app.repair().get("cause") is None
    assert app.repair(outcome="clean").get("cause") is None


@pytest.mark.parametrize("settings, wanted", [
    ({"table friend": {"member": "absent"}}, (2, "refused", "config")),
    ({"repair": {"max_delete": 0}}, (3, "refused", "guard")),
    ({"mysql": {"primary_check": "SELECT 0"}}, (3, "refused", "not_allowed")),
    ({"repair": {"settle": "1h", "max_duration": "1s"}}, (4, "failed", "time_limit")),
    ({"mysql": {"socket": "absent.sock"}}, (4, "failed", "failure")),
    ({"redis": {"socket": "absent.sock"}}, (1, "incomplete", "target_failed")),
], ids=lambda value: value[2] if isinstance(value, tuple) else "")
def test_the_cause_of_a_run_that_its_settings_stop(app, settings, wanted):
    drift(app)
    app.add_rows([(1, 3)])
    app.configure(settings)
    assert ending(app.run("repair", "--json")) == wanted


def test_data_that_contradicts_the_configuration_is_a_misfit(app):
    app.fill()
    app.sql("CREATE TABLE fans (user BIGINT NOT NULL, fan BIGINT NOT NULL, PRIMARY KEY (user, fan))")
    app.sql("INSERT INTO fans SELECT follow_user_id, my_user_id FROM follow")
    app.configure({"table fans": {"holds": "following", "owner": "user", "member": "fan"}})
    assert ending(app.run("repair", "--json")) == (2, "refused", "misfit")


@pytest.mark.parametrize("lock", ["held", "lost"])
def test_a_run_without_the_lock_is_not_allowed(app, relay, lock):
    drift(app)
    name = f"mutuald:{app.database}"

    def take_the_lock():
        if lock == "lost":
            app.sql("KILL %s", app.sql.value("SELECT IS_USED_LOCK(%s)", name))
        assert app.sql.value("SELECT GET_LOCK(%s, 60)", name) == 1

    if lock == "lost":
        relay.before(OBSERVATION, take_the_lock)
    else:
        take_the_lock()
    assert ending(app.run("repair", "--json"))[2] == "not_allowed"


def test_a_signal_is_told_from_the_time_limit_also_in_the_history(app, relay):
    drift(app)
    with stalled(relay) as held:
        repair = app.start("repair", "--json")
        assert held.wait(PATIENCE)
        repair.signal(signal.SIGTERM)
        assert ending(repair.wait()) == (4, "cancelled", "cancelled")
    assert [report["cause"] for report in app.run("history", "--json").expect(0).json] == ["cancelled"]


def test_a_row_that_the_server_rejects_is_left(app):
    drift(app)
    app.sql("ALTER TABLE friend ADD CHECK (my_user_id <> 2)")
    assert ending(app.run("repair", "--json")) == (1, "incomplete", "left")


def test_many_notes_on_one_target_hide_none_on_another_and_the_rest_are_counted(app):
    app.add_follows(both_ways((1, other) for other in range(2, 42)))
    app.sql("CREATE TABLE pal LIKE friend")
    for table in ("friend", "pal"):
        app.sql(f"ALTER TABLE {table} ADD CHECK (my_user_id <> 1)")
    app.configure({"table pal": {"holds": "friends", "owner": "my_user_id", "member": "friend_user_id"},
                   "cache friends": None})
    notes = app.repair(outcome="incomplete")["notes"]
    closing = [note for note in notes if re.search(r"\bmore\b", note)]
    shown = [note.split(":")[0] for note in notes if note not in closing]
    assert 0 < shown.count("friend") == shown.count("pal") < 40
    assert notes[-1] in closing
    assert len(shown) + sum(int(re.search(r"\d+", note)[0]) for note in closing) == 80


def test_many_notes_of_one_form_hide_none_of_another(app):
    app.configure({"cache friends": None})
    app.add_follows(both_ways([(50, 51), *((1, other) for other in range(2, 42))]))
    app.sql("ALTER TABLE friend ADD CONSTRAINT not_the_first CHECK (my_user_id <> 1)")
    locker = app.connect()
    locker("BEGIN")
    locker("SELECT * FROM follow WHERE my_user_id = 50 AND follow_user_id = 51 FOR UPDATE")
    notes = app.repair(outcome="incomplete")["notes"]
    for form in ("not_the_first", "locked"):
        assert 0 < sum(form in note for note in notes) < 40, notes


@pytest.mark.threads
@pytest.mark.parametrize("threads_running", [None, 0])
def test_a_quiet_server_is_repaired_by_all_workers_whatever_threads_running_is(app, relay, threads_running):
    app.add_follows(both_ways((user, user + 100) for user in range(1, 21)))
    app.configure({"throttle": {"threads_running": threads_running}, "repair": {"slice": 1, "settle": "2s"},
                   "cache friends": None})
    # One more than the quarter of the workers that a server in use gets.
    together = threading.Barrier(2 if len(os.sched_getaffinity(0)) < 4 else 3, timeout=20)
    for earlier in range(together.parties):
        relay.before(TABLE_WRITE, together.wait, skip=earlier)
    app.repair()
    assert not together.broken
