"""Lock orders that would deadlock with a careless repair. InnoDB would fail the application."""

import threading
import time

import pytest

from application import both_ways, report_of
from relay import TABLE_LOCK_OR_WRITE, TABLE_WRITE

pytestmark = pytest.mark.quick

BY_PAIR = "my_user_id = {0} AND friend_user_id = {1}"
# Odd members are right rows, so each wrong pair has a gap of the index to itself.
WRONG = [(owner, member) for owner in (1, 2) for member in range(10, 30, 2)]
RIGHT = [(owner, member) for owner in (1, 2) for member in range(9, 31, 2)]


def someone_waits(sql):
    return int(sql("SHOW GLOBAL STATUS LIKE 'Innodb_row_lock_current_waits'")[0][1]) > 0


def pause_until(probe):
    """Gives the other side a moment to block. Either way the test goes on, so this cannot fail."""
    deadline = time.monotonic() + 0.4
    while not probe() and time.monotonic() < deadline:
        time.sleep(0.005)


def interleave(app, relay, moment, first, later):
    """The application runs `first` just before mutuald's `moment`, and `later` once mutuald may be stuck."""
    app.configure({"cache friends": None, "repair": {"workers": 1}})
    sql, errors = app.connect(), []
    holds, released = threading.Event(), threading.Event()

    def transaction():
        try:
            sql("BEGIN")
            sql(first)
            holds.set()
            released.wait()
            pause_until(lambda: someone_waits(sql))
            for statement in later:
                sql(statement)
            sql("COMMIT")
        except Exception as error:
            errors.append(error)

    def begin():
        thread.start()
        pause_until(holds.is_set)
        released.set()

    thread = threading.Thread(target=transaction)
    relay.before(moment, begin)
    result = app.run("repair", "--json")
    thread.join()
    assert errors == []
    report_of(result, "repaired", "incomplete")
    app.run("repair").expect(0)
    app.assert_right(cache=False)


@pytest.mark.parametrize("first, moment", [
    ("DELETE FROM friend WHERE " + BY_PAIR, TABLE_LOCK_OR_WRITE),
    ("DELETE FROM friend WHERE " + BY_PAIR, TABLE_WRITE),
    ("UPDATE friend SET remark = 'new' WHERE id = {2}", TABLE_LOCK_OR_WRITE),
    ("SELECT id FROM friend WHERE " + BY_PAIR + " LOCK IN SHARE MODE", TABLE_LOCK_OR_WRITE),
], ids=["delete", "delete after our locks", "update by key", "shared lock on the index"])
def test_our_deletes_never_fail_the_application(app, relay, first, moment):
    app.befriend(*RIGHT)
    app.add_rows(WRONG)
    last = app.sql.value("SELECT MAX(id) FROM friend")
    interleave(app, relay, moment, first.format(*WRONG[-1], last),
               ["DELETE FROM friend WHERE " + BY_PAIR.format(*pair) for pair in reversed(WRONG)])


@pytest.mark.parametrize("first", [
    "DELETE FROM friend WHERE " + BY_PAIR,
    "INSERT INTO friend (my_user_id, friend_user_id) VALUES ({0}, {1})",
], ids=["gap lock", "same row"])
@pytest.mark.parametrize("later", [
    "DELETE FROM friend WHERE " + BY_PAIR,
    "INSERT IGNORE INTO friend (my_user_id, friend_user_id) VALUES ({0}, {1})",
], ids=["then delete", "then insert"])
def test_our_inserts_never_fail_the_application(app, relay, first, later):
    app.befriend(*RIGHT, *WRONG)
    app.remove_rows(WRONG)
    interleave(app, relay, TABLE_LOCK_OR_WRITE, first.format(*WRONG[-1]),
               [later.format(*pair) for pair in reversed(WRONG)])


@pytest.mark.parametrize("first, later", [(1, 2), (2, 1)])
def test_foreign_key_checks_of_our_inserts_never_fail_the_application(app, relay, first, later):
    app.sql("CREATE TABLE user (id BIGINT PRIMARY KEY, name VARCHAR(10))")
    app.sql("INSERT INTO user (id) VALUES (1), (2)")
    app.sql("""ALTER TABLE friend ADD FOREIGN KEY (my_user_id) REFERENCES user (id),
        ADD FOREIGN KEY (friend_user_id) REFERENCES user (id)""")
    app.add_follows(both_ways([(1, 2)]))
    interleave(app, relay, TABLE_LOCK_OR_WRITE + r"|FROM\s+\S*\buser\b.*NOWAIT",
               f"SELECT * FROM user WHERE id = {first} FOR UPDATE",
               [f"SELECT * FROM user WHERE id = {later} FOR UPDATE"])


def test_a_repair_that_stalls_in_a_transaction_loses_its_locks(app, relay):
    app.befriend((1, 2))
    app.add_rows([(1, 3)])
    sql = app.connect()
    sql("SET innodb_lock_wait_timeout = 30")
    relay.before(r"\bDELETE\b.*COMMIT", lambda: sql("UPDATE friend SET remark = 'new' WHERE my_user_id = 1"))
    app.repair()
    app.assert_right()
