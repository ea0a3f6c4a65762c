"""The guard against a follow table that is partly gone, against slow leaks, and against floods."""

import pytest

from application import both_ways, counts
from daemons import Clock, await_last_run, drift, run, run_count, serve
from queued import count_fans, counter_errors
from relay import OBSERVATION, TABLE_WRITE
from support import wait_until

COUPLES = 3000


def assert_refused(app):
    before = app.snapshot()
    report = app.repair(outcome="refused")
    assert app.snapshot() == before
    assert report["cause"] == "guard" and "--force" in report["reason"]
    return report


@pytest.fixture
def measured(app):
    """Friends in couples, whom a full repair has seen."""
    app.befriend(*((user, user + COUPLES) for user in range(1, COUPLES + 1)))
    app.repair(outcome="clean")
    return app


def lose_follows(app, count):
    """Each takes two rows and two members with it."""
    app.sql("DELETE FROM follow WHERE my_user_id <= %s ORDER BY my_user_id LIMIT %s", COUPLES, count)


def test_removals_wait_for_a_person_once_the_follow_table_has_shrunk(measured):
    app = measured
    before = app.snapshot()
    lose_follows(app, 150)
    assert_refused(app)
    app.add_follows((user, user + COUPLES) for user in range(1, 151))
    app.repair(outcome="clean")
    assert app.snapshot() == before


def test_removals_wait_for_a_person_once_the_users_table_has_shrunk(app):
    app.befriend(*((user, user + COUPLES) for user in range(1, COUPLES + 1)))
    app.sql("CREATE TABLE user (id BIGINT PRIMARY KEY) SELECT my_user_id id FROM follow")
    app.configure({"users": {"table": "user", "id": "id"}})
    app.repair(outcome="clean")
    app.sql("DELETE FROM user WHERE id <= 150")
    assert "users table has shrunk" in assert_refused(app)["reason"]
    assert "users table has shrunk" in app.repair(*(f"--user={user}" for user in range(1, 151)),
                                                  outcome="refused")["reason"]
    assert counts(app.repair("--force"), "friend") == (0, 300, 300, 0)


@pytest.mark.parametrize("scope", [[], ["--user=1", "--user=2"]], ids=["full", "users"])
def test_a_few_counters_that_stand_for_many_lost_follows_wait_for_a_person(app, scope):
    app.add_follows((fan, star) for star in range(1, 11) for fan in range(100, 400))
    app.configure({"table friend": None, "cache friends": None})
    count_fans(app)
    app.repair(outcome="clean")
    app.sql("DELETE FROM follow WHERE my_user_id >= 200")
    assert "follow table has shrunk" in app.repair(*scope, outcome="refused")["reason"]
    assert app.sql("SELECT DISTINCT fans FROM user") == [(300,)]
    app.repair("--force")
    assert counter_errors(app) == {}


def test_a_few_lost_follows_do_not_hold_a_counter_that_is_far_too_high(app):
    app.add_follows((fan, 1) for fan in range(100, 400))
    count_fans(app)
    app.repair(outcome="clean")
    app.sql("DELETE FROM follow LIMIT 10")
    app.sql("UPDATE user SET fans = 800")
    app.repair()
    assert counter_errors(app) == {}


def test_only_a_repair_that_was_carried_out_accepts_the_smaller_table(measured):
    app = measured
    lose_follows(app, 150)
    app.check(outcome="drift")
    assert_refused(app)
    assert_refused(app)
    app.repair("--user", 1)
    assert_refused(app)
    app.repair("--force")
    lose_follows(app, 100)
    app.repair()
    app.assert_right()


def test_a_table_that_shrank_by_less_than_two_in_a_hundred_is_not_doubted(measured):
    lose_follows(measured, 110)
    measured.repair()
    measured.assert_right()


def test_a_shrunken_table_does_not_hold_a_few_removals(measured):
    app = measured
    lose_follows(app, 500)
    gone = both_ways((user, user + COUPLES) for user in range(1, 451))
    app.remove_rows(gone)
    app.remove_members(gone)
    assert counts(app.repair(), "friend") == (0, 100, 100, 0)


class Nights:
    """A daemon whose schedule runs when the test says."""

    def __init__(self, app):
        self.app = app
        self.clock = Clock(app.folder, "2027-06-01 01:00:00")
        self.start()

    def start(self):
        self.daemon = serve(self.app, "0 2 * * *", env=self.clock.env)
        self.daemon.status()

    def night(self, day):
        """The report of the run on that day of the month."""
        runs = run_count(self.daemon)
        self.clock.step(f"2027-06-{day:02} 02:00:00")
        wait_until(lambda: run_count(self.daemon) > runs, "the night's run")
        return await_last_run(self.daemon, trigger="schedule")


@pytest.fixture
def leaking(app):
    app.befriend((1, 2))
    app.configure({"repair": {"max_delete": 10}})
    return Nights(app)


def leak(app):
    app.add_rows((user, 99) for user in range(10, 18))


def test_unattended_removals_add_up_over_a_week_and_across_restarts(app, leaking):
    leak(app)
    assert leaking.night(1)["outcome"] == "repaired"
    leaking.daemon.kill()
    leaking.start()
    leak(app)
    for day in (2, 3):
        report = leaking.night(day)
        assert report["outcome"] == "refused"
        assert (report["cause"], len(app.rows())) == ("guard", 10) and "max_delete" in report["reason"]
    assert leaking.night(9)["outcome"] == "repaired"
    app.assert_right()


def test_a_persons_full_repair_refills_the_weeks_budget_and_no_lesser_run_does(app, leaking):
    leak(app)
    assert leaking.night(1)["outcome"] == "repaired"
    leak(app)
    run(leaking.daemon, "--check", outcome="drift")
    run(leaking.daemon, "--user", 1, outcome="clean")
    assert leaking.night(2)["outcome"] == "refused"
    run(leaking.daemon, outcome="repaired")
    leak(app)
    assert leaking.night(3)["outcome"] == "repaired"


@pytest.mark.parametrize("damage, outcome", [(10, "incomplete"), (0, "refused")])
def test_a_flushed_redis_is_held_and_does_not_stop_the_tables_repair(app, damage, outcome):
    app.fill()
    app.damage(damage, damage, cache=False)
    app.redis.flushall()
    nights = Nights(app)
    report = nights.night(1)
    app.assert_right(cache=False)
    assert (report["outcome"], report["cause"]) == (outcome, "held") and "max_insert" in report["reason"]
    assert (counts(report, "friends")[2:], app.members()) == ((0, len(app.truth())), set())
    assert nights.daemon.status()["owed_run"] is None
    run(nights.daemon, outcome="repaired")
    app.assert_right()


def test_a_share_of_nothing_allows_no_removal(app):
    app.configure({"repair": {"max_delete": "0%"}})
    drift(app)
    app.repair()
    app.add_rows([(1, 3)])
    assert_refused(app)


def test_a_share_of_nothing_allows_no_unattended_addition(app):
    app.configure({"repair": {"max_insert": "0%"}})
    app.befriend((8, 9))
    drift(app)
    before = app.snapshot()
    assert Nights(app).night(1)["outcome"] == "refused"
    assert app.snapshot() == before


def test_a_night_that_lost_its_lock_is_made_up(app, relay):
    app.befriend((8, 9))
    drift(app)
    lock, sql = f"mutuald:{app.database}", app.connect()

    def break_the_lock():
        sql("KILL %s", sql.value("SELECT IS_USED_LOCK(%s)", lock))
        assert sql.value("SELECT GET_LOCK(%s, 60)", lock) == 1

    relay.before(OBSERVATION, break_the_lock)
    nights = Nights(app)
    report = nights.night(1)
    assert report["outcome"] in ("refused", "failed") and nights.daemon.status()["owed_run"]
    sql.close()
    await_last_run(nights.daemon, outcome="repaired", trigger="schedule")
    app.assert_right()


@pytest.mark.parametrize("scope", [(), ("--user", 1)], ids=["all", "one user"])
def test_a_removal_that_was_locked_during_the_guard_does_not_cascade(app, scope):
    app.configure({"repair": {"settle": "0.5s"}, "cache friends": None})
    app.befriend((1, 3), (8, 9))
    app.sql("DELETE FROM follow WHERE my_user_id = 3")
    app.sql("CREATE TABLE tag (friend_id BIGINT, FOREIGN KEY (friend_id) REFERENCES friend (id) ON DELETE CASCADE)")
    app.sql("INSERT INTO tag SELECT id FROM friend")
    drift(app)
    locker = app.connect()
    locker("BEGIN")
    locker("SELECT * FROM follow WHERE my_user_id = 1 AND follow_user_id = 3 FOR UPDATE")
    repair = app.start("repair", "--json", *scope)
    wait_until(lambda: (1, 2) in app.rows() or not repair.running(), "the guard to have judged")
    locker("COMMIT")
    result = repair.wait()
    assert app.sql.value("SELECT COUNT(*) FROM tag") == 4
    assert result.code != 0 and "cascade" in result.out


@pytest.mark.parametrize("change", [
    "ALTER TABLE tag ADD FOREIGN KEY (friend_id) REFERENCES friend (id) ON DELETE CASCADE",
    "CREATE TRIGGER untag AFTER DELETE ON friend FOR EACH ROW DELETE FROM tag"])
def test_a_cascade_that_is_added_while_the_run_waits_is_refused(app, change):
    app.configure({"repair": {"settle": "4s"}, "cache friends": None})
    app.befriend((1, 2), (3, 4))
    app.sql("DELETE FROM follow WHERE my_user_id = 1")
    app.sql("CREATE TABLE tag AS SELECT id friend_id FROM friend")
    repair = app.start("repair")
    app.sql("DO SLEEP(1.5)")
    app.sql(change)
    assert repair.wait().code != 0 and app.sql.value("SELECT COUNT(*) FROM tag") == 4


def test_a_deleting_trigger_that_is_added_while_the_run_waits_stops_the_retiring_of_rows(app):
    app.sql("ALTER TABLE friend ADD live BOOL NOT NULL DEFAULT 1")
    app.configure({"repair": {"settle": "4s"}, "cache friends": None,
                   "table friend": {"where": "live", "remove": "live = 0"}})
    app.befriend((1, 2), (3, 4))
    app.sql("DELETE FROM follow WHERE my_user_id = 1")
    app.sql("CREATE TABLE tag AS SELECT id friend_id FROM friend")
    repair = app.start("repair")
    app.sql("DO SLEEP(1.5)")
    app.sql("CREATE TRIGGER untag AFTER UPDATE ON friend FOR EACH ROW DELETE FROM tag")
    assert repair.wait().code != 0 and app.sql.value("SELECT COUNT(*) FROM tag") == 4


def test_a_removal_that_is_sent_again_after_a_lost_connection_counts_once(app, relay):
    app.configure({"repair": {"max_delete": 6, "workers": 1}, "cache friends": None})
    app.befriend((1, 2))
    app.add_rows((3, member) for member in range(4, 10))

    def cut_the_writer():
        app.sql("KILL %s", app.sql.value("SELECT trx_mysql_thread_id FROM information_schema.INNODB_TRX"
                                         " WHERE trx_rows_locked > 0"))

    relay.before(TABLE_WRITE, cut_the_writer)
    assert counts(app.repair(), "friend") == (0, 6, 6, 0)
