"""With the default `settle`, a write that is only late is not taken for one that was lost."""

import itertools
import re
import time

import pytest

from application import both_ways, counts, report_of
from daemons import Clock, run, serve, start_waiting
from queued import QueuedApplication, count_fans, counter_errors, repeating
from support import wait_until
from watches import history, needs_binlog, shared_server, watch, watch_status

mysql_server = pytest.fixture(scope="module")(shared_server)

# A run that sits out the minute runs out of time.
UNDER_A_MINUTE = {"repair": {"max_duration": "50s"}}
PAIR = both_ways([(1, 2)])


@pytest.fixture
def application(app):
    app.befriend((1, 2), *((user, user + 1) for user in range(10, 400)))
    count_fans(app)
    app.configure({"repair": {"settle": None}})
    return QueuedApplication(app)


def assert_unharmed(app, application):
    assert (application.errors, counter_errors(app)) == ([], {})
    app.assert_right()


def await_age(daemon, client, seconds):
    """The run's status once it is so old, or nothing if it ends before."""
    while client.running():
        for running in daemon.status()["running"]:
            if running["seconds"] > seconds:
                return running
        time.sleep(0.2)
    return {}


def names(text, target):
    return re.search(rf"\b{target}\b", text or "") is not None


def notes_with(words, *reports):
    return [note for report in reports for note in report["notes"] if words in note]


@pytest.mark.threads
def test_drift_that_later_follows_have_overtaken_is_repaired_within_the_minute(app, application):
    app.configure({"repair": {**UNDER_A_MINUTE["repair"], "settle": "auto"}})
    app.damage()
    app.sql("UPDATE user SET fans = 7 WHERE id = 1")
    with application.working():
        report = app.repair()
    assert counts(report, "friend") == counts(report, "friends") == (10, 10, 20, 0)
    assert not notes_with("behind", report)
    assert_unharmed(app, application)


def test_a_backlog_with_no_later_follows_is_waited_for(app, application):
    daemon = serve(app)
    with application.consumer_stopped():
        for _ in range(5):
            application.befriend()
        client = start_waiting(daemon)
        running = await_age(daemon, client, 9)
    assert_unharmed(app, application)
    assert re.search(r"\d", running["waiting"])
    assert names(running["waiting"], "friend") or names(running["waiting"], "fans")
    report_of(client.wait(), "clean")
    assert_unharmed(app, application)


@pytest.mark.threads
def test_a_target_that_is_behind_is_left_alone_beyond_the_minute_while_others_are_repaired(app, application):
    app.remove_rows(PAIR)
    app.remove_members(PAIR)
    daemon = serve(app)
    with application.working():
        with application.consumer_stopped():
            application.befriend()
            rows = app.rows()
            client = start_waiting(daemon)
            running = await_age(daemon, client, 68)
            assert len(app.rows()) == len(rows)
            assert "behind" in running["waiting"]
            assert set(PAIR) <= app.members()
        report = report_of(client.wait(), "repaired")
    assert counts(report, "friend") == (2, 0, 2, 0)
    assert any(names(note, "friend") for note in notes_with("behind", report))
    assert_unharmed(app, application)


def test_without_later_follows_a_run_waits_until_the_truth_has_stood_for_a_minute(app, application):
    has_aria = app.sql("SELECT 1 FROM information_schema.ENGINES WHERE ENGINE = 'Aria'")
    if has_aria:
        app.sql("CREATE TABLE member (id BIGINT PRIMARY KEY) ENGINE = Aria SELECT id FROM user UNION SELECT 3")
    began = time.monotonic()
    app.add_follows([(1, 3), (3, 1)])
    app.repair()
    assert time.monotonic() - began > 58  # The server tells whole seconds.
    assert_unharmed(app, application)

    app.configure(UNDER_A_MINUTE)
    app.damage()
    app.repair()
    app.assert_right()

    if has_aria:
        app.configure({"users": {"table": "member"}})
        daemon = serve(app)
        app.sql("DELETE FROM member WHERE id = 400")
        assert await_age(daemon, start_waiting(daemon), 7), "Aria shows an old time after a deletion"
        daemon.kill()
        app.configure({"users": None})

    app.sql("CREATE TABLE banned (id BIGINT PRIMARY KEY)")
    app.configure({"follow": {"where": "my_user_id NOT IN (select id FROM banned)"}})
    daemon = serve(app)
    app.sql("INSERT INTO banned VALUES (1)")
    assert await_age(daemon, start_waiting(daemon), 7), "what a subquery reads has just changed"
    assert counter_errors(app) == {}


@needs_binlog
def test_a_transaction_that_took_a_minute_is_as_new_as_its_commit(app, application, new_app, new_redis):
    """MariaDB dates it from its start. A run meets an import, and the watch a single unfollow."""
    watched = new_app(cache=new_redis())
    watched.befriend((1, 2), (3, 4))
    watched.repair(outcome="clean")
    watcher = watch(watched, {"repair": {"settle": None}})
    daemon = serve(app)
    importer, unfollower = app.connect(), watched.connect()
    importer("BEGIN")
    importer.many("INSERT INTO follow (my_user_id, follow_user_id) VALUES (%s, %s)",
                  both_ways((user, user + 100) for user in range(10, 50)))
    unfollower("BEGIN")
    unfollower("DELETE FROM follow WHERE my_user_id = 1")
    time.sleep(63)
    before = app.snapshot(), watched.snapshot()
    importer("COMMIT")
    unfollower("COMMIT")
    assert await_age(daemon, start_waiting(daemon), 4)
    assert watch_status(watcher)["waiting"]
    assert (app.snapshot(), watched.snapshot()) == before


@needs_binlog
def test_a_run_that_sees_no_later_follows_learns_from_the_watch_that_a_target_is_behind(app, application):
    app.sql("ALTER TABLE follow DROP id")
    app.repair(outcome="clean")
    daemon = watch(app, {"repair": {"max_insert": 100_000}})
    with application.working():
        with application.consumer_stopped():
            application.befriend()
            client = start_waiting(daemon)
            for age in (22, 24, 26):
                waiting = await_age(daemon, client, age)["waiting"]
                assert "behind" in waiting and int(re.search(r"\((\d+)", waiting)[1]) >= age - 3
        report_of(client.wait(), "clean")
    assert_unharmed(app, application)


def test_follows_that_are_not_returned_say_nothing_of_a_counter_of_friends(app, application):
    app.sql("ALTER TABLE user ADD pals INT NOT NULL DEFAULT 0")
    app.sql("UPDATE user SET pals = (SELECT COUNT(*) FROM friend WHERE my_user_id = user.id)")
    app.configure({"counter pals": {"holds": "friends", "table": "user", "owner": "id", "column": "pals"}})
    daemon = serve(app)
    late = application.befriend()
    strangers = itertools.product(range(10, 200), range(300, 400))
    sql = app.connect()

    def follow():
        a, b = next(strangers)
        sql("INSERT INTO follow (my_user_id, follow_user_id) VALUES (%s, %s)", a, b)
        sql("UPDATE user SET fans = fans + 1 WHERE id = %s", b)

    with repeating(follow):
        assert await_age(daemon, start_waiting(daemon), 14)
    assert [pals for pals, in app.sql("SELECT pals FROM user WHERE id IN %s", late)] == [0, 0]


@pytest.mark.parametrize("watching", [False, pytest.param(True, marks=needs_binlog)], ids=["run", "watch"])
def test_rows_that_repeat_a_pair_say_nothing_of_the_applications_pace(app, application, watching):
    app.sql("ALTER TABLE follow DROP KEY pair, ADD KEY pair (my_user_id, follow_user_id)")
    app.repair(outcome="clean")
    daemon = watch(app, {"repair": {"settle": None}}) if watching else serve(app)
    known = itertools.cycle(range(10, 400))
    sql = app.connect()

    def repeat():
        user = next(known)
        sql("INSERT INTO follow (my_user_id, follow_user_id) VALUES (%s, %s)", user, user + 1)

    with application.consumer_stopped(), repeating(repeat):
        late = application.befriend()
        assert await_age(daemon, start_waiting(daemon), 12)
    assert application.errors == [] and app.sql("SELECT fans FROM user WHERE id IN %s", late) == [(1,), (1,)]


@pytest.mark.parametrize("pause", [0, 0.4], ids=["at once", "after a look"])
@pytest.mark.parametrize("watching", [False, pytest.param(True, marks=needs_binlog)], ids=["run", "watch"])
def test_follows_that_only_cancel_an_unfollow_say_nothing_of_the_applications_pace(app, application, watching, pause):
    app.repair(outcome="clean")
    daemon = watch(app, {"repair": {"settle": None}}) if watching else serve(app)
    known = itertools.cycle(range(10, 400))
    sql = app.connect()

    def follow_anew():
        users = list(itertools.islice(known, 8 if pause else 1))
        sql("DELETE FROM follow WHERE my_user_id IN %s AND follow_user_id = my_user_id + 1", users)
        time.sleep(pause)
        sql("INSERT INTO follow (my_user_id, follow_user_id) VALUES "
            + ", ".join(f"({user}, {user + 1})" for user in users))

    with application.consumer_stopped(), repeating(follow_anew, 0.05):
        late = application.befriend()
        assert await_age(daemon, start_waiting(daemon), 13)
    assert application.errors == [] and app.sql("SELECT fans FROM user WHERE id IN %s", late) == [(1,), (1,)]


def test_counters_that_were_flushed_may_have_increments_on_their_way(app, application):
    app.configure({"counter cached": {"holds": "followers", "key": "n:{id}", "mode": "mirror"}})
    app.redis.mset({f"n:{user}": fans for user, fans in app.sql("SELECT id, fans FROM user")})
    app.repair(outcome="clean")
    app.redis.delete(*app.redis.keys("n:*"))
    application.befriend()
    daemon = serve(app)
    assert await_age(daemon, start_waiting(daemon), 10) and app.redis.keys("n:*") == []


def test_a_target_that_was_behind_still_is_after_a_restart_with_no_later_follows(app, application):
    daemon = serve(app)
    with application.consumer_stopped():
        with application.working():
            assert "behind" in await_age(daemon, start_waiting(daemon), 19)["waiting"]
            daemon.kill()
        daemon = serve(app)
        client = start_waiting(daemon)
        assert "behind" in await_age(daemon, client, 2)["waiting"]
    with application.working():
        report_of(client.wait(), "clean")
    assert_unharmed(app, application)


def test_an_empty_target_has_no_writer_to_wait_for(app, application):
    app.configure(UNDER_A_MINUTE)
    app.sql("DELETE FROM friend")
    app.redis.flushall()
    assert app.repair()["seconds"] >= 5
    app.assert_right()


def test_a_duration_is_waited_out_whatever_overtakes_and_status_says_so(app, application):
    app.configure({"repair": {"settle": "1h"}})
    app.remove_rows(PAIR)
    daemon = serve(app)
    with application.working():
        running = await_age(daemon, start_waiting(daemon), 8)
    assert (1, 2) not in app.rows()
    assert names(running["waiting"], "friend") and re.search(r"\d", running["waiting"])
    assert "behind" not in running["waiting"]


@pytest.fixture
def clock(app):
    return Clock(app.folder, "2027-06-01 01:00:00")


def write_too_early(app, repair):
    """One increment is so late that later ones overtake it, and it lands on the repair's."""
    app.add_follows([(3, 1)])
    repair()
    assert 1 not in counter_errors(app)
    app.sql("UPDATE user SET fans = fans + 1 WHERE id = 1")


@pytest.mark.threads
def test_the_daemon_looks_again_and_puts_right_a_write_that_landed_on_ours(app, application, clock):
    daemon = serve(app, env=clock.env)
    with application.working():
        write_too_early(app, lambda: run(daemon, outcome="repaired"))
        clock.step("2027-06-01 01:07:00")
        wait_until(lambda: notes_with("landed on ours", *history(app)) and 1 not in counter_errors(app),
                   "the later look")
    assert {report["kind"] for report in history(app) if notes_with("landed on ours", report)} == {"retry"}
    assert_unharmed(app, application)


def test_a_target_whose_write_landed_on_ours_waits_longer_for_a_week(app, application, clock, relay):
    def repair():
        return report_of(app.run("repair", "--json", env=clock.env), "repaired")

    with application.working():
        write_too_early(app, repair)
        clock.step("2027-06-01 01:07:00")
        assert notes_with("landed on ours", repair())
        assert 1 not in counter_errors(app)

        clock.step("2027-06-07 01:00:00")
        app.remove_rows(PAIR)
        app.sql("UPDATE user SET fans = 7 WHERE id = 2")
        slow = app.start("repair", env=clock.env)
        wait_until(lambda: (1, 2) in app.rows(), "the table's repair")
        relay.await_more(r"^SELECT.*\bfans\b.*FROM", 3)  # It looks at the counter, and goes on waiting.
        assert slow.running() and 2 in counter_errors(app)
        slow.stop()

        clock.step("2027-06-09 01:00:00")
        app.configure(UNDER_A_MINUTE)
        repair()
    assert_unharmed(app, application)


@needs_binlog
@pytest.mark.threads
def test_the_watch_waits_for_a_target_that_is_behind_and_then_heals_what_was_lost(app, application):
    app.repair(outcome="clean")
    daemon = watch(app, {"repair": {"max_insert": 100_000}})
    assert watch_status(daemon).get("waiting") is None
    with application.working():
        with application.consumer_stopped():
            app.remove_rows(PAIR)
            rows, until = app.rows(), time.monotonic() + 9
            wait_until(lambda: app.rows() != rows
                       or time.monotonic() > until and "behind" in (watch_status(daemon)["waiting"] or ""),
                       "the watch to say that a target is behind")
            assert len(app.rows()) == len(rows)
        wait_until(lambda: set(PAIR) <= set(app.rows()), "the watch to heal")
    wait_until(lambda: watch_status(daemon)["waiting"] is None, "the watch to have nothing to wait for")
    assert_unharmed(app, application)
