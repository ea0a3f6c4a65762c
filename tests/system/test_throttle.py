"""One-shot runs yield to a busy server and to lagging replicas, and keep to their time."""

import threading
import time
from contextlib import contextmanager

import pytest

from application import report_of
from relay import FOLLOW_READ, OBSERVATION, TABLE_WRITE
from support import wait_until

BUSY = "Threads_running"


@contextmanager
def busy_server(app, threads=8):
    """Keeps statements running, without using the processor."""
    gate = f"'{app.database}-gate'"
    holder = app.connect()
    holder(f"DO GET_LOCK({gate}, 0)")
    waiters = [threading.Thread(target=app.connect(), args=[f"DO GET_LOCK({gate}, 200), RELEASE_LOCK({gate})"])
               for _ in range(threads)]
    for waiter in waiters:
        waiter.start()
    try:
        wait_until(lambda: int(holder(f"SHOW GLOBAL STATUS LIKE '{BUSY}'")[0][1]) > threads)
        yield
    finally:
        holder.close()
        for waiter in waiters:
            waiter.join()


def wait_for_polls(relay, polls=3):
    goal = len(relay.seen(BUSY)) + polls
    wait_until(lambda: len(relay.seen(BUSY)) >= goal, "the throttle to look again")


@pytest.fixture
def damaged(app):
    app.configure({"throttle": {"threads_running": 7}, "repair": {"workers": 2, "slice": 20}})
    app.fill()
    app.damage(missing=40, extra=40)
    return app


@pytest.mark.threads
@pytest.mark.parametrize("command, outcome", [("check", "drift"), ("repair", "repaired")])
def test_a_busy_server_holds_the_load_until_it_is_calm(damaged, relay, command, outcome):
    with busy_server(damaged):
        run = damaged.start(command, "--json")
        wait_for_polls(relay)
        assert [read for read in relay.seen(FOLLOW_READ) if "LIMIT 0" not in read and "LIMIT 1" not in read] == []
    report_of(run.wait(), outcome)


@pytest.mark.quick
@pytest.mark.threads
def test_nothing_stays_open_while_writes_wait(damaged, relay, cleanup):
    app, busy = damaged, threading.Event()
    # The rate spreads the writes out, so that the throttle has time to notice.
    app.configure({"throttle": {"write_rate": 40}})
    relay.before(TABLE_WRITE, lambda: (load.__enter__(), busy.set()))
    load = busy_server(app)
    run = app.start("repair", "--json")
    wait_until(busy.is_set)
    try:
        def stands_still():
            before = app.snapshot()
            wait_for_polls(relay)
            return app.snapshot() == before

        wait_until(stands_still)
        assert set(app.rows()) != app.truth()
        assert app.sql("SELECT trx_query FROM information_schema.innodb_trx") == []
        app.sql("SET lock_wait_timeout = 10")
        app.sql("LOCK TABLES follow WRITE, friend WRITE")
        app.sql("UNLOCK TABLES")
    finally:
        load.__exit__(None, None, None)
    report_of(run.wait(), "repaired")
    app.assert_right()


def test_zero_turns_the_limit_on_running_threads_off(damaged):
    damaged.configure({"throttle": {"threads_running": 0}})
    with busy_server(damaged):
        damaged.repair()
    damaged.assert_right()


def assert_runs_out_of_time(app):
    app.configure({"repair": {"max_duration": "2s"}})
    before = app.snapshot()
    result = app.run("repair", "--json")
    assert "max_duration" in report_of(result, "failed", "cancelled")["reason"]
    assert app.snapshot() == before
    app.configure({"repair": {"max_duration": None}})
    return result


def test_max_duration_counts_time_spent_throttled(damaged):
    with busy_server(damaged):
        result = assert_runs_out_of_time(damaged)
    assert BUSY.lower() in (result.out + result.err).lower()
    damaged.repair()


def test_max_duration_counts_time_spent_settling(damaged):
    damaged.configure({"repair": {"settle": "1h"}})
    assert_runs_out_of_time(damaged)


def test_max_duration_ends_slow_writes_cleanly(damaged):
    app = damaged
    app.configure({"throttle": {"write_rate": 5}, "repair": {"max_duration": "2s"}})
    truth, rows = app.truth(), set(app.rows())
    report = report_of(app.run("repair", "--json"), "failed", "cancelled")
    after = set(app.rows())
    assert after ^ truth and after ^ truth <= rows ^ truth
    assert report["targets"]["friend"]["fixed"] <= len(after ^ rows)


@pytest.mark.threads
def test_write_rate_is_shared_by_all_workers(damaged, relay):
    damaged.configure({"throttle": {"write_rate": 25}, "repair": {"workers": 3}, "cache friends": None})
    started = []
    relay.before(OBSERVATION, lambda: started.append(time.monotonic()))
    damaged.repair()
    # 80 changes, of which a second's worth may go at once.
    assert time.monotonic() - started[0] >= 2
    damaged.assert_right(cache=False)


def replica_status(replica, *names):
    with replica.connect() as sql:
        status = sql.records("SHOW REPLICA STATUS")[0]
    return next(status[name] for name in names if name in status)


def lag(replica):
    return replica_status(replica, "Seconds_Behind_Master", "Seconds_Behind_Source")


@pytest.fixture
def replicated(new_app, new_mysql):
    primary, replica = new_mysql(tcp=True, binlog=True), new_mysql()
    replica.replicate_from(primary)
    app = new_app(primary)
    app.configure({"throttle": {"replicas": replica.socket, "max_lag": "1s"}})
    app.fill(users=30)
    app.damage()
    wait_until(lambda: replica.sql("SHOW DATABASES LIKE %s", app.database) and lag(replica) == 0)
    return app, replica


@pytest.mark.quick
@pytest.mark.parametrize("thread", ["IO_THREAD", "SQL_THREAD"])
def test_a_stalled_replica_counts_as_lagging(replicated, thread):
    app, replica = replicated
    replica.sql(f"STOP REPLICA {thread}")
    result = assert_runs_out_of_time(app)
    assert str(replica.socket) in result.out + result.err
    run = app.start("repair", "--json")
    replica.sql("START REPLICA")
    report_of(run.wait(), "repaired")


def test_a_replica_that_lags_holds_the_run_until_it_catches_up(replicated):
    app, replica = replicated
    with replica.connect() as blocker:
        blocker("FLUSH TABLES WITH READ LOCK")
        app.add_follows([(500, 501)])
        wait_until(lambda: lag(replica) >= 2)
        assert_runs_out_of_time(app)
        run = app.start("repair", "--json")
    report_of(run.wait(), "repaired")
    app.assert_right()


@pytest.mark.parametrize("which", ["unreachable", "not a replica"])
def test_a_replica_whose_lag_is_unknown_counts_as_lagging(damaged, which):
    replica = damaged.folder / "absent.sock" if which == "unreachable" else damaged.mysql.socket
    damaged.configure({"throttle": {"replicas": replica}})
    result = assert_runs_out_of_time(damaged)
    assert str(replica) in result.out + result.err
