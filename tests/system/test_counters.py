"""A counter is corrected by what is proved, also while it moves, and is never called right by chance."""

import itertools
import threading

import pytest

from application import counts, report_of
from daemons import Clock, run, serve
from relay import FOLLOW_READ
from support import wait_until
from queued import count_fans, counter_errors, repeating

STAR, FANS = 1, 5000
STARS_COUNT = FOLLOW_READ + rf".*follow_user_id\W+(IN|=)\W+{STAR}\b"
COUNTER_WRITE = r"\buser\b.*\bFOR UPDATE\b|\bUPDATE\s+\S*\buser\b"


class Star:
    """The application's work on one user with many fans."""

    def __init__(self, app):
        self.sql = app.connect()
        self.changes = 0
        self._newcomers, self._veterans = itertools.count(1_000_000), itertools.count(2)

    def follow(self):
        self.sql("INSERT INTO follow (my_user_id, follow_user_id) VALUES (%s, %s)", next(self._newcomers), STAR)
        self.changes += 1

    def unfollow(self):
        self.sql("DELETE FROM follow WHERE my_user_id = %s AND follow_user_id = %s", next(self._veterans), STAR)
        self.changes += 1

    def add(self, amount):
        self.sql("UPDATE user SET fans = fans + %s WHERE id = %s", amount, STAR)

    def gain(self):
        self.sql("BEGIN")
        self.follow()
        self.add(1)
        self.sql("COMMIT")

    def lose(self):
        self.sql("BEGIN")
        self.unfollow()
        self.add(-1)
        self.sql("COMMIT")

    def swap(self):
        """One fan leaves and another comes, so neither the count nor the counter is seen to move."""
        self.sql("BEGIN")
        self.unfollow()
        self.follow()
        self.sql("COMMIT")


@pytest.fixture
def star(app):
    app.add_numbered_follows(FANS, "n + 1", str(STAR))
    count_fans(app)
    app.configure({"table friend": None, "cache friends": None, "repair": {"settle": "1s"}})
    return Star(app)


@pytest.mark.threads
@pytest.mark.parametrize("drift", [-4000, 4000])
@pytest.mark.parametrize("change", ["gain", "lose"])
def test_a_counter_that_never_stands_still_is_corrected_as_far_as_is_proved(app, star, drift, change):
    star.add(drift)
    with repeating(getattr(star, change), 0.05):
        report = report_of(app.run("repair", "--json"), "repaired", "incomplete")
    error = counter_errors(app).get(STAR, 0)
    assert abs(error) <= star.changes < abs(drift)
    assert error * drift >= 0, "corrected too far"
    assert not error or (report["outcome"], report["targets"]["fans"]["busy"]) == ("incomplete", 1)


@pytest.mark.parametrize("command, outcome", [("check", "drift"), ("repair", "repaired")])
def test_one_chance_agreement_does_not_clear_a_wrong_counter(app, star, relay, command, outcome):
    app.configure({"repair": {"settle": "2s"}})
    star.add(1)
    increment = threading.Timer(0.3, star.add, [1])
    relay.before(STARS_COUNT, lambda: (star.follow(), increment.start()))
    result = app.run(command, "--json")
    increment.join()
    report_of(result, outcome)
    assert counter_errors(app) == ({STAR: 1} if command == "check" else {})


@pytest.mark.threads
@pytest.mark.parametrize("other_drift", [0, 30_000])
def test_a_right_counter_with_an_increment_always_on_its_way_is_not_written(app, star, other_drift):
    if other_drift:
        app.add_numbered_follows(other_drift, "n + 100001", "(n + 100001) ^ 1")
        app.configure({"cache friends": {"holds": "friends", "key": "friend:{id}", "mode": "mirror"}})
    # Each swap stands for the last follow's increment, an unfollow with its decrement, and the next follow.
    star.follow()
    with repeating(star.swap):
        report = report_of(app.run("repair", "--json"), "incomplete", "repaired")
    star.add(1)
    assert counter_errors(app) == {}
    assert (report["targets"]["fans"]["busy"], report["targets"]["fans"]["fixed"]) == (1, 0)
    app.assert_right(table=False, cache=bool(other_drift))


def test_a_check_does_not_call_an_undecided_counter_clean_or_wrong(app, star):
    star.add(1)
    with repeating(star.swap):
        report = app.check(outcome="incomplete")
    assert (report["cause"], report["targets"]["fans"]["busy"]) == ("busy", 1)


@pytest.mark.threads
def test_an_undecided_counter_is_reported_as_busy_and_retried_once_it_is_quiet(app, star):
    app.sql("INSERT INTO user VALUES (2, 3)")
    star.add(1)
    clock = Clock(app.folder, "2027-06-01 01:00:00")
    daemon = serve(app, env=clock.env)
    with repeating(star.swap):
        report = run(daemon, outcome="incomplete")
    assert (report["cause"], report["targets"]["fans"]["busy"], counts(report, "fans")[2]) == ("busy", 1, 1)
    assert counter_errors(app) == {STAR: 1}
    assert daemon.status()["retry_queue"]["length"] == 1
    clock.step("2027-06-01 02:00:00")
    wait_until(lambda: not counter_errors(app), "the retry")


@pytest.mark.parametrize("drift", [-500, 500])
def test_a_correction_is_dropped_if_the_application_has_just_recounted(app, star, relay, drift):
    star.add(drift)
    app.sql("CREATE TABLE written (fans INT)")
    app.sql("CREATE TRIGGER noting AFTER UPDATE ON user FOR EACH ROW INSERT INTO written VALUES (NEW.fans)")
    relay.before(COUNTER_WRITE, lambda: star.add(-drift))
    report_of(app.run("repair", "--json"), "repaired", "clean")
    assert set(app.sql("SELECT fans FROM written")) == {(FANS,)}


def test_a_correction_is_added_to_an_increment_that_lands_just_before_it(app, star, relay):
    app.configure({"repair": {"workers": 1}})
    star.add(-500)
    relay.before(COUNTER_WRITE, star.gain)
    app.repair()
    assert counter_errors(app) == {}
    assert len(relay.seen(r"\buser\b.*\bFOR UPDATE\b")) <= 1, "the first write was dropped"
