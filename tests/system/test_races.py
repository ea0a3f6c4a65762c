"""The application writes at the worst moment of a repair.

Users 1 and 2 are the pair in dispute. Each test stops mutuald at one point, lets the application
act, and goes on.
"""

import time

import pytest

from application import both_ways, counts, report_of
from relay import CACHE_WRITE, FRIEND_READ, OBSERVATION, TABLE_LOCK_OR_WRITE, TABLE_WRITE
from support import wait_until
from writer import MODES, Writer

pytestmark = pytest.mark.threads

PAIR = both_ways([(1, 2)])
UNFOLLOW = "DELETE FROM follow WHERE my_user_id = 2 AND follow_user_id = 1"
FOLLOW = "INSERT INTO follow (my_user_id, follow_user_id) VALUES (2, 1)"


class Dispute:
    """One target is wrong about the pair, and the application is about to change the truth."""

    def __init__(self, app, relay, redis_relay, target, change):
        self.app, self.change, self.target = app, change, target
        self.sql = app.connect()
        self.relay = relay
        self.writes, self.write = (relay, TABLE_LOCK_OR_WRITE) if target == "table" else (redis_relay, CACHE_WRITE)
        app.configure({"repair": {"workers": 1}, "cache friends" if target == "table" else "table friend": None})
        app.befriend((8, 9))
        if change == "unfollow":
            app.add_follows(PAIR)
        else:
            app.add_follows([(1, 2)])
            app.add_rows(PAIR)
            app.add_members(PAIR)

    def change_truth(self):
        """The target already says what the application would write, so follow alone changes."""
        self.sql(UNFOLLOW if self.change == "unfollow" else FOLLOW)

    def begin_change(self):
        self.sql("BEGIN")
        self.change_truth()

    def assert_right(self):
        self.app.assert_right(table=self.target == "table", cache=self.target == "cache")


@pytest.fixture(params=["table unfollow", "table follow", "cache unfollow", "cache follow"])
def dispute(app, relay, redis_relay, request):
    return Dispute(app, relay, redis_relay, *request.param.split())


@pytest.mark.quick
def test_a_change_after_the_scan_is_not_overwritten(app, dispute):
    dispute.relay.before(OBSERVATION, dispute.change_truth)
    app.repair(outcome="clean")
    assert dispute.writes.seen(dispute.write) == []
    dispute.assert_right()


@pytest.mark.quick
def test_a_change_between_observation_and_write_is_put_right(app, dispute):
    dispute.writes.before(dispute.write, dispute.change_truth)
    app.repair()
    dispute.assert_right()


@pytest.mark.quick
def test_a_change_that_commits_only_after_the_second_look_is_put_right(app, dispute):
    def begin():
        dispute.begin_change()
        dispute.relay.before(OBSERVATION, lambda: dispute.sql("COMMIT"), skip=1)

    dispute.writes.before(dispute.write, begin)
    app.repair()
    dispute.sql("COMMIT")
    dispute.assert_right()


@pytest.mark.parametrize("dispute", ["table follow", "cache unfollow"], indirect=True)
def test_a_change_that_stays_uncommitted_is_reported_as_left(app, dispute):
    dispute.writes.before(dispute.write, dispute.begin_change)
    report = app.repair(outcome="incomplete")
    assert sum(target["left"] for target in report["targets"].values()) > 0
    dispute.sql("COMMIT")
    app.repair()
    dispute.assert_right()


def test_a_locked_pair_does_not_hold_up_the_rest_of_its_batch(app):
    app.add_follows(both_ways((1, n) for n in range(2, 30)))
    sql = app.connect()
    sql("BEGIN")
    sql(UNFOLLOW)
    report = app.repair(outcome="incomplete")
    assert counts(report, "friend")[2:] == counts(report, "friends")[2:] == (54, 2)
    sql("COMMIT")
    app.assert_right()


@pytest.mark.quick
def test_an_uncommitted_change_of_status_is_seen(app, redis_relay):
    app.sql("ALTER TABLE follow ADD cancelled TINYINT NOT NULL DEFAULT 0")
    app.configure({"follow": {"where": "cancelled = 0"}, "table friend": None})
    app.add_follows(PAIR)
    sql = app.connect()

    def begin():
        sql("BEGIN")
        sql("UPDATE follow SET cancelled = 1 WHERE id = 2")

    redis_relay.before(CACHE_WRITE, begin)
    app.repair(outcome="incomplete")


def test_an_unfollow_during_a_slow_insert_is_put_right(app):
    app.configure({"cache friends": None})
    app.add_follows(PAIR)
    gate = f"'{app.database}-gate'"
    app.sql(f"CREATE TRIGGER slow BEFORE INSERT ON friend FOR EACH ROW DO GET_LOCK({gate}, 100), RELEASE_LOCK({gate})")
    app.sql(f"DO GET_LOCK({gate}, 0)")
    run = app.start("repair", "--json")
    wait_until(lambda: app.sql("SELECT 1 FROM information_schema.processlist WHERE state = 'User lock'"))
    app.sql(UNFOLLOW)
    app.sql("DELETE FROM friend")
    app.sql(f"DO RELEASE_LOCK({gate})")
    report_of(run.wait(), "repaired")
    assert app.rows() == []


def test_an_unfollow_while_redis_holds_writes_is_put_right(app, cleanup):
    app.add_follows(PAIR)
    cleanup.callback(app.redis.execute_command, "CLIENT UNPAUSE")
    app.redis.execute_command("CLIENT PAUSE 100000 WRITE")
    run = app.start("repair", "--json")
    wait_until(lambda: any("b" in client["flags"] for client in app.redis.client_list()))
    # These would wait, and fail, if mutuald held a row lock while it waits on Redis.
    app.sql("SET innodb_lock_wait_timeout = 10")
    app.sql(UNFOLLOW)
    app.sql("DELETE FROM friend")
    app.redis.execute_command("CLIENT UNPAUSE")
    report_of(run.wait(), "repaired")
    assert app.snapshot() == ([], set())


def test_a_row_that_the_application_inserts_first_is_kept_and_not_doubled(app, relay):
    app.create_tables(index="KEY")
    app.add_follows(PAIR)
    relay.before(TABLE_LOCK_OR_WRITE, lambda: app.add_rows(PAIR))
    app.repair()
    assert app.sql("SELECT remark FROM friend ORDER BY id") == [("1 knows 2",), ("2 knows 1",)]


def test_a_duplicate_key_from_the_application_does_not_lose_the_batch(app, relay):
    app.add_follows(both_ways((1, n) for n in range(2, 10)))
    relay.before(TABLE_LOCK_OR_WRITE, lambda: app.add_rows([(1, 5)]))
    app.repair()
    app.assert_right()


@pytest.mark.parametrize("command", ["check", "repair"])
@pytest.mark.parametrize("scope", [(), ("--user", 1)], ids=["all", "one user"])
def test_an_application_between_its_writes_is_not_drift(app, relay, command, scope):
    app.configure({"repair": {"settle": "4s"}})
    app.add_follows(PAIR)
    run = app.start(command, "--json", *scope)
    wait_until(lambda: len(relay.seen(OBSERVATION)) >= 3, "three looks at the pair")
    app.add_rows(PAIR)  # A duplicate key, had mutuald not waited.
    app.add_members(PAIR)
    report_of(run.wait(), "clean")


def test_a_difference_that_turns_round_must_settle_anew(app, relay):
    app.configure({"repair": {"settle": "1s", "workers": 1}, "cache friends": None})
    app.befriend((8, 9))
    app.add_follows([(1, 2)])
    app.add_rows(PAIR)
    moments = []

    def turn_round():
        time.sleep(1.1)  # The scan's sighting is now old enough to act on.
        app.remove_rows(PAIR)
        app.sql(FOLLOW)
        moments.append(time.monotonic())

    relay.before(OBSERVATION, turn_round)
    relay.before(TABLE_LOCK_OR_WRITE, lambda: moments.append(time.monotonic()))
    app.repair()
    assert moments[1] - moments[0] >= 1
    app.assert_right(cache=False)


def test_settle_is_waited_once_for_all_slices(app):
    app.configure({"repair": {"settle": "2s", "slice": 1, "workers": 1, "max_duration": "90s"}})
    app.fill()
    app.damage(missing=90, extra=0)
    app.repair()
    app.assert_right()


@pytest.mark.quick
@pytest.mark.parametrize("mode", MODES)
def test_one_repair_beside_a_fast_writer_leaves_nothing_wrong(app, mode):
    app.configure({"repair": {"settle": "2s", "workers": 3, "slice": 20, "max_delete": "100%"}})
    app.fill(users=150, follows=60)
    app.damage(missing=200, extra=200)
    with Writer(app, range(1, 151), mode) as writer:
        before = writer.changes
        app.repair()
        assert writer.changes > before
    assert writer.errors == []
    app.assert_right()


def test_a_pair_that_comes_back_between_the_two_reads_after_its_removal_is_not_left(app, relay):
    app.configure({"cache friends": None})
    app.befriend((8, 9))
    app.add_follows([(2, 1)])
    app.add_rows([(1, 2)])

    def befriend():
        app.add_follows([(1, 2)])
        app.add_rows(both_ways([(1, 2)]))

    relay.before(TABLE_WRITE, lambda: relay.before(FRIEND_READ, befriend))
    assert counts(app.repair(), "friend") == (0, 1, 1, 0)
    app.assert_right(cache=False)


def test_a_lazy_key_filled_from_the_table_before_its_repair_is_put_right(app, relay):
    app.configure({"cache friends": {"mode": "lazy"}})
    app.befriend((1, 2), (1, 5))
    app.add_rows([(1, 3)])
    app.remove_rows([(1, 5)])
    app.redis.delete("friend:1")
    relay.before(TABLE_LOCK_OR_WRITE, lambda: app.redis.sadd("friend:1", 2, 3))
    assert counts(app.repair(), "friends") == (1, 1, 2, 0)
    app.assert_right()


def test_many_locked_pairs_do_not_cost_a_statement_each(app):
    def statements():
        return int(app.sql("SHOW GLOBAL STATUS LIKE 'Questions'")[0][1])

    app.configure({"cache friends": None, "repair": {"workers": 1}})
    app.add_numbered_follows(1100, "n", "n + IF(n % 2, 1, -1)")
    other = app.connect()
    other("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED")
    other("BEGIN")
    other("DELETE FROM follow WHERE my_user_id <= 1000")
    before = statements()
    assert counts(app.repair(outcome="incomplete"), "friend")[2:] == (100, 1000)
    assert statements() - before < 10000
