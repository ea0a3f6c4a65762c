"""What shapes cost the server, and flags and counters beside an application that keeps changing them."""

import itertools
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from application import counts, report_of
from support import wait_until

HOT, USERS = 1, 60
WRONG_COUNTERS = "SELECT id FROM user WHERE fans <> (SELECT COUNT(*) FROM follow WHERE follow_user_id = user.id)"
RETURNED = "EXISTS (SELECT 1 FROM follow b WHERE b.my_user_id = a.follow_user_id AND b.follow_user_id = a.my_user_id)"
WRONG_FLAGS = f"SELECT my_user_id, follow_user_id FROM follow a WHERE is_mutual <> {RETURNED}"


def derive_flags_and_counters(app):
    app.sql("ALTER TABLE follow ADD is_mutual BOOL NOT NULL DEFAULT 0")
    app.sql("UPDATE follow a JOIN follow b ON b.my_user_id = a.follow_user_id AND b.follow_user_id = a.my_user_id"
            " SET a.is_mutual = 1")
    app.sql("CREATE TABLE user (id BIGINT PRIMARY KEY, fans INT NOT NULL)")
    app.sql("INSERT INTO user SELECT follow_user_id, COUNT(*) FROM follow GROUP BY 1")
    app.configure({"flag mutual": {"column": "is_mutual"},
                   "counter fans": {"holds": "followers", "table": "user", "owner": "id", "column": "fans"}})


@pytest.fixture
def counted(app):
    app.fill(USERS)
    derive_flags_and_counters(app)
    app.configure({"table friend": None, "cache friends": None})
    return app


@contextmanager
def fans_coming_and_going(app, transactions):
    """An application that adds to and takes from HOT's counter, and never recounts it."""
    sql, stopping, changes = app.connect(), threading.Event(), itertools.count()
    pair = "my_user_id = %s AND follow_user_id = %s"

    def toggle(fan):
        following = bool(sql(f"SELECT 1 FROM follow WHERE {pair}", fan, HOT))
        returned = bool(sql(f"SELECT 1 FROM follow WHERE {pair}", HOT, fan))
        sql("BEGIN" if transactions else "DO 0")
        if following:
            sql(f"DELETE FROM follow WHERE {pair}", fan, HOT)
        else:
            sql("INSERT INTO follow (my_user_id, follow_user_id, is_mutual) VALUES (%s, %s, %s)", fan, HOT, returned)
        sql(f"UPDATE follow SET is_mutual = %s WHERE {pair}", not following, HOT, fan)
        sql("UPDATE user SET fans = fans + %s WHERE id = %s", -1 if following else 1, HOT)
        sql("COMMIT")

    def write():
        chance = random.Random(1)
        while not stopping.is_set():
            toggle(chance.randint(2, USERS))
            next(changes)

    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(write)
        try:
            wait_until(lambda: next(changes) > 10)
            yield
        finally:
            stopping.set()
        writing.result()


@pytest.mark.threads
@pytest.mark.parametrize("transactions, settle", [(True, "0s"), (True, "0.1s"), (False, "1s")])
def test_a_busy_right_counter_stays_right_while_its_neighbours_are_repaired(counted, transactions, settle):
    app = counted
    app.configure({"repair": {"settle": settle}})
    with fans_coming_and_going(app, transactions):
        for _ in range(5 if transactions else 1):
            app.sql("UPDATE user SET fans = fans + 3 WHERE id BETWEEN 2 AND 11")
            for row, in app.sql("SELECT id FROM follow WHERE %s NOT IN (my_user_id, follow_user_id) LIMIT 10", HOT):
                app.sql("UPDATE follow SET is_mutual = NOT is_mutual WHERE id = %s", row)
            report = report_of(app.run("repair", "--json"), "repaired", "incomplete")
            assert counts(report, "fans")[2] == 10
    assert app.sql(WRONG_COUNTERS) == app.sql(WRONG_FLAGS) == []


def test_a_busy_wrong_counter_is_never_made_worse_and_is_repaired_once_still(counted):
    app = counted
    app.configure({"repair": {"settle": "0.1s"}})
    app.sql("UPDATE user SET fans = fans + 100 WHERE id = %s", HOT)
    with fans_coming_and_going(app, transactions=True):
        report = report_of(app.run("repair", "--json"), "repaired", "incomplete")
    error = app.sql.value("SELECT fans - (SELECT COUNT(*) FROM follow WHERE follow_user_id = %s) FROM user"
                          " WHERE id = %s", HOT, HOT)
    assert error == 0 if report["outcome"] == "repaired" else 0 <= error <= 100
    report_of(app.run("repair", "--json"), "repaired", "clean")
    assert app.sql(WRONG_COUNTERS) == []


def test_a_follow_that_lands_just_before_the_counters_write_is_counted(counted, relay):
    app = counted
    app.sql("UPDATE user SET fans = fans + 5 WHERE id = %s", HOT)

    def follow():
        app.sql("INSERT INTO follow (my_user_id, follow_user_id) VALUES (999, %s)", HOT)
        app.sql("UPDATE user SET fans = fans + 1 WHERE id = %s", HOT)

    relay.before(r"\buser\b.*FOR UPDATE", follow)
    app.repair()
    assert app.sql(WRONG_COUNTERS) == []


def test_a_count_too_great_for_its_column_is_left_not_clipped(counted):
    app = counted
    app.sql("ALTER TABLE user MODIFY fans TINYINT NOT NULL")
    app.add_follows((fan, HOT) for fan in range(1000, 1200))
    app.sql("UPDATE user SET fans = fans + 1 WHERE id = 2")
    assert counts(app.repair(outcome="incomplete"), "fans") == (1, 1, 1, 1)
    assert app.sql(WRONG_COUNTERS) == [(HOT,)]


@pytest.mark.parametrize("engine, row_id", [("InnoDB", True), ("InnoDB", False), ("MyISAM", False)])
def test_unindexed_tables_cost_a_few_scans_however_many_batches(new_app, new_mysql, engine, row_id):
    app = new_app(mysql=new_mysql())
    app.fill(2000)
    derive_flags_and_counters(app)
    app.damage(400, 400)
    app.sql("UPDATE follow SET is_mutual = NOT is_mutual WHERE id % 40 = 0")
    app.sql("UPDATE user SET fans = fans + 1 WHERE id % 4 = 0")
    app.sql("ALTER TABLE follow DROP KEY fans")
    app.sql(f"ALTER TABLE user DROP PRIMARY KEY, ENGINE = {engine}")
    for table in ("follow", "friend"):
        app.sql(f"ALTER TABLE {table} DROP KEY pair, {'' if row_id else 'DROP id,'} ENGINE = {engine}")
    app.sql("INSERT INTO friend (my_user_id, friend_user_id) SELECT my_user_id, friend_user_id FROM friend LIMIT 300")
    app.configure({"repair": {"slice": 20, "max_delete": "50%"}})
    rows = sum(app.sql.value(f"SELECT COUNT(*) FROM {table}") for table in ("follow", "friend", "user"))

    def scans(*arguments):
        def reads():
            return sum(int(value) for _, value in app.sql("SHOW GLOBAL STATUS LIKE 'Handler_read%next'"))

        before = reads()
        report_of(app.run(*arguments, "--json"), "repaired", "drift")
        print(arguments, (reads() - before) / rows)
        return (reads() - before) / rows

    assert 1 <= scans("check") <= 10
    assert scans("repair") <= 20
    assert scans("undo", 1) <= 18  # It looks at every pair before it writes one.
    app.repair()
    app.assert_right()
    app.sql("ALTER TABLE follow ADD KEY (follow_user_id, my_user_id)")
    assert app.sql(WRONG_COUNTERS) == app.sql(WRONG_FLAGS) == []
