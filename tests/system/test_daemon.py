"""Signals, admin commands, and what happens to requests that arrive during a run."""

import os
import pty
import signal
import sqlite3
from contextlib import closing

import pytest

from application import both_ways, counts, report_of
from daemons import (EVERY_SECOND, answer, ask, await_last_run, await_state, await_survey, busy, drift, queue,
                     run, run_count, serve, stalled, start_waiting)
from programs import mutualctl
from relay import TABLE_WRITE
from support import PATIENCE, wait_until

pytestmark = pytest.mark.threads


@pytest.mark.quick
def test_run_wait_prints_and_exits_as_the_one_shot_commands_do(app):
    app.fill()
    app.damage(missing=3, extra=2)
    daemon = serve(app)
    assert [daemon.status()[key] for key in ("state", "next_run", "last_run")] == ["idle", None, None]
    assert counts(run(daemon, "--check", outcome="drift"), "friend") == counts(app.check(outcome="drift"), "friend")
    report = run(daemon, outcome="repaired")
    assert (report["run"], counts(report, "friend")) == (2, (3, 2, 5, 0))
    app.assert_right()
    assert daemon.status()["last_run"]["run"] == 2
    assert "repair (run 3): clean" in mutualctl("-c", app.config, "run", "--wait").expect(0).out
    assert "last run     repair (run 3): clean" in daemon.ctl("status").expect(0).out


def test_usr2_checks_and_usr1_repairs(app):
    drift(app)
    daemon = serve(app)
    daemon.signal(signal.SIGUSR2)
    await_last_run(daemon, outcome="drift", trigger="signal")
    assert app.rows() == []
    daemon.signal(signal.SIGUSR1)
    await_last_run(daemon, outcome="repaired", trigger="signal")
    app.assert_right()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_stopping_removes_the_socket(app, number):
    daemon = serve(app)
    daemon.signal(number)
    daemon.wait().expect(0)
    assert not app.admin_socket.exists()


def test_last_run_survives_a_restart_and_shows_runs_of_other_processes(app):
    app.repair(outcome="clean")
    daemon = serve(app)
    assert daemon.status()["last_run"]["run"] == 1
    app.repair(outcome="clean")
    assert daemon.status()["last_run"]["run"] == 2


def test_status_shows_the_phase_of_a_run_that_a_server_stalls(app, relay):
    app.fill()
    daemon = serve(app)
    with busy(daemon, relay) as client:
        status = daemon.status()
        assert (status["state"], status["running"][0]["kind"]) == ("running", "repair")
        assert {"phase", "done", "total", "seconds_left", "throttled"} <= status["running"][0].keys()
        assert "in progress  repair (run 1) by mutualctl" in daemon.ctl("status").out
    report_of(client.wait(), "clean")


def test_status_gives_the_reason_for_throttling(new_app, new_mysql):
    app = new_app(mysql=new_mysql())
    app.fill()
    app.configure({"throttle": {"replicas": app.folder / "absent-replica.sock"}})
    daemon = serve(app)
    daemon.ctl("run").expect(0)
    await_state(daemon, "throttled")
    assert "absent-replica" in daemon.status()["running"][0]["throttled"]


def test_run_wait_draws_progress_on_a_terminal(app):
    drift(app)
    app.configure({"repair": {"settle": "1s"}})
    daemon = serve(app)
    ours, theirs = pty.openpty()
    daemon.ctl("run", "--wait", stderr=theirs).expect(0)
    assert b"rechecking [" in os.read(ours, 65536)
    os.close(ours)
    os.close(theirs)


def test_triggers_during_a_run_merge_into_one_following_run(app, relay):
    app.fill()
    daemon = serve(app)
    with busy(daemon, relay):
        for number in (signal.SIGUSR2, signal.SIGUSR1, signal.SIGUSR1):
            daemon.signal(number)
        assert "queued" in daemon.ctl("run").expect(0).out
        waiters = [queue(daemon) for _ in range(3)]
        assert daemon.status()["queued"] == 1
    assert [(report["run"], report["kind"]) for report in (answer(waiter)["report"] for waiter in waiters)] \
        == [(2, "repair")] * 3
    assert (run_count(daemon), daemon.status()["state"]) == (2, "idle")


def test_whoever_waits_for_a_check_gets_a_check(app, relay):
    app.fill()
    daemon = serve(app)
    with busy(daemon, relay):
        waiters = [queue(daemon, check=True), queue(daemon)]
    assert [answer(waiter)["report"]["kind"] for waiter in waiters] == ["check", "repair"]


def test_force_does_not_leak_onto_another_request(app, relay):
    app.befriend((1, 2))
    app.add_follows(both_ways([(3, 4)]))
    app.add_rows((owner, member) for owner in (3, 4) for member in range(10, 15))
    app.configure({"repair": {"max_delete": 2}})
    daemon = serve(app)
    with busy(daemon, relay, "--check"):
        plain, forced = queue(daemon), queue(daemon, force=True)
    assert [answer(waiter)["report"]["outcome"] for waiter in (plain, forced)] == ["refused", "repaired"]


def test_force_for_one_user_does_not_cover_another(app, relay):
    app.befriend((1, 2), (3, 4), (5, 6))
    app.add_rows((owner, member) for owner in (3, 5) for member in range(10, 15))
    app.configure({"repair": {"max_delete": 2}})
    daemon = serve(app)
    with busy(daemon, relay, "--user", 1):
        forced, plain = queue(daemon, users=["3"], force=True), queue(daemon, users=["5"])
    assert [answer(waiter)["report"]["outcome"] for waiter in (forced, plain)] == ["repaired", "refused"]
    assert (3, 10) not in app.rows() and (5, 10) in app.rows()


@pytest.mark.parametrize("stray, runs", [("5", 2), ("not-a-number", 4)])
def test_user_runs_merge_and_a_bad_id_sinks_only_its_own_request(app, relay, stray, runs):
    app.befriend((1, 2))
    app.add_follows(both_ways([(3, 4), (7, 8)]))
    daemon = serve(app)
    with busy(daemon, relay, "--user", 1):
        other, good = queue(daemon, users=[stray]), queue(daemon, users=["3"])
    assert answer(good)["report"]["outcome"] == "repaired"
    assert answer(other)["report"]["exit"] == (0 if stray == "5" else 2)
    assert (app.rows(), run_count(daemon)) == (both_ways([(1, 2), (3, 4)]), runs)


def test_run_user_does_not_wait_for_a_full_run(app, relay):
    drift(app)
    daemon = serve(app)
    with busy(daemon, relay) as full:
        run(daemon, "--user", 1, outcome="repaired")
        app.assert_right()
        assert full.running()
    report_of(full.wait(), "clean", "repaired")


def test_cancel_ends_a_stalled_run_and_drops_the_queue(app, relay):
    drift(app)
    daemon = serve(app)
    assert "nothing" in daemon.ctl("cancel").expect(0).out
    with busy(daemon, relay) as client:
        queued = queue(daemon)
        daemon.ctl("cancel").expect(0)
        assert "never began" in answer(queued)["error"]
        assert "mutualctl cancel" in report_of(client.wait(), "cancelled")["reason"]
    assert (app.rows(), run_count(daemon)) == ([], 1)
    run(daemon, outcome="repaired")


def test_term_ends_a_stalled_run_and_records_it(app, relay):
    drift(app)
    daemon = serve(app)
    with busy(daemon, relay) as client:
        assert "stalled" not in daemon.stop().expect(0).err
        report_of(client.wait(), "cancelled")
    assert serve(app).status()["last_run"]["outcome"] == "cancelled"


def test_term_does_not_wait_for_a_frozen_server(new_app, new_mysql):
    app = new_app(mysql=new_mysql())
    app.configure({"mysql": {"timeout": "10m"}})
    app.mysql.process.send_signal(signal.SIGSTOP)
    daemon = serve(app)
    daemon.ctl("run").expect(0)
    assert daemon.status()["state"] == "running"
    daemon.stop().expect(0)
    assert not app.admin_socket.exists()
    app.mysql.process.send_signal(signal.SIGCONT)


def test_pause_holds_a_run_until_resume(app, relay):
    drift(app)
    daemon = serve(app)
    with busy(daemon, relay) as client:
        daemon.ctl("pause").expect(0)
    began = daemon.status()["running"][0]["seconds"]
    wait_until(lambda: daemon.status()["running"][0]["seconds"] > began + 1)
    assert (daemon.status()["state"], app.rows()) == ("paused", [])
    daemon.ctl("resume").expect(0)
    report_of(client.wait(), "repaired")
    assert daemon.status()["state"] == "idle"


def test_pause_survives_a_crash_and_stops_only_unattended_runs(app, relay):
    daemon = serve(app)
    daemon.ctl("pause").expect(0)
    daemon.kill()
    drift(app)
    daemon = serve(app, EVERY_SECOND)
    await_survey(app, daemon, relay)
    assert (daemon.status()["state"], run_count(daemon)) == ("paused", 0)
    run(daemon, outcome="repaired")
    assert daemon.status()["state"] == "paused"
    daemon.ctl("resume").expect(0)
    await_last_run(daemon, trigger="schedule")


def test_status_and_pause_work_while_the_state_cannot_be_written(app):
    daemon = serve(app)
    daemon.status()
    with closing(sqlite3.connect(next(app.state_dir.glob("*.db")))) as state:
        state.execute("BEGIN IMMEDIATE")
        pausing = ask(daemon, command="pause")
        await_state(daemon, "paused")
    assert answer(pausing) == {"message": "paused"}


def test_undo_from_another_process_keeps_the_schedule_from_redoing_the_run(app, relay):
    drift(app)
    daemon = serve(app)
    app.run("undo", run(daemon, outcome="repaired")["run"]).expect(0)
    app.configure({"daemon": {"schedule": EVERY_SECOND}})
    await_survey(app, daemon, relay)
    assert (daemon.status()["state"], app.rows()) == ("paused", [])


def test_hup_reloads(app):
    daemon = serve(app)
    app.configure({"daemon": {"schedule": "0 2 29 2 *", "timezone": "Asia/Kathmandu"}})
    daemon.signal(signal.SIGHUP)
    assert wait_until(lambda: daemon.status()["next_run"]).endswith("-02-29T02:00:00+05:45")


@pytest.mark.parametrize("change, complaint", [
    ({"repair": {"setle": "1s"}}, "settle"),
    ({"daemon": {"schedule": "0 2 30 2 *"}}, "never comes"),
    ({"mysql": {"password_file": "absent"}}, "password_file"),
    ({"state": {"dir": "elsewhere"}}, "restart"),
    ({"daemon": {"socket": "elsewhere.sock"}}, "restart"),
])
def test_a_bad_reload_changes_nothing(app, change, complaint):
    drift(app)
    daemon = serve(app)
    app.configure({"daemon": {"schedule": "@daily"}, "cache friends": None})
    app.configure(change)
    assert complaint in daemon.ctl("reload").expect(2).err
    assert (daemon.status()["next_run"], daemon.status()["reload_failed"]) == (None, True)
    run(daemon, outcome="repaired")
    app.assert_right()


def test_a_run_keeps_its_configuration_and_the_next_takes_the_new_one(app, relay):
    drift(app)
    daemon = serve(app)
    with busy(daemon, relay) as client:
        app.configure({"cache friends": None})
        daemon.ctl("reload").expect(0)
    assert report_of(client.wait(), "repaired")["targets"].keys() == {"friend", "friends"}
    assert run(daemon, outcome="clean")["targets"].keys() == {"friend"}


def test_a_second_repairer_is_refused_while_the_daemon_repairs(app, relay):
    drift(app)
    daemon = serve(app)
    with busy(daemon, relay):
        app.repair(outcome="refused")


def test_redis_may_restart_between_runs(new_app, new_redis):
    app = new_app(cache=new_redis())
    app.befriend((1, 2))
    daemon = serve(app)
    run(daemon, outcome="clean")
    app.cache.restart()
    run(daemon, outcome="repaired")
    app.assert_right()


def test_after_kill_9_the_next_start_fails_the_run_and_finishes_what_was_in_flight(app, relay):
    drift(app)
    app.configure({"cache friends": None})
    daemon = serve(app)
    with stalled(relay, TABLE_WRITE) as held:
        client = start_waiting(daemon)
        assert held.wait(PATIENCE)
        daemon.kill()
        assert "hung up" in client.wait().expect(4).err
    assert app.admin_socket.exists()
    daemon = serve(app)
    assert daemon.status()["last_run"]["outcome"] == "failed"
    wait_until(lambda: run_count(daemon) and daemon.status()["retry_queue"]["length"] == 0)
    app.assert_right(cache=False)
