"""Random transactions of an application, over random indexes, foreign keys and triggers.

It has one connection, so any deadlock or long wait that it meets is with mutuald.
"""

import itertools
import os
import random
import re
import signal
import threading
import time
from contextlib import contextmanager, nullcontext

import pytest

from application import both_ways, report_of
from queued import repeating
from relay import FOLLOW_READ
from support import wait_until
from watches import only_mysql

pytestmark = pytest.mark.quick

SEEDS = range(int(os.environ.get("MUTUALD_SEED", 1)), int(os.environ.get("MUTUALD_SEED", 1)) + 4)
USERS = 24
EVERY_PAIR = list(itertools.combinations(range(1, USERS + 1), 2))
COUNT = "UPDATE user SET score = score {} 1 WHERE id = {}.friend_user_id"
FEATURES = [
    ["ALTER TABLE friend ADD KEY (friend_user_id)"],
    ["ALTER TABLE friend ADD KEY (friend_user_id, my_user_id)"],
    ["ALTER TABLE friend ADD KEY (remark(6))"],
    ["ALTER TABLE friend ADD FOREIGN KEY (my_user_id) REFERENCES user (id),"
     " ADD FOREIGN KEY (friend_user_id) REFERENCES user (id)"],
    ["ALTER TABLE tag ADD FOREIGN KEY (friend_id) REFERENCES friend (id) ON DELETE CASCADE"],
    ["CREATE TRIGGER less AFTER DELETE ON friend FOR EACH ROW " + COUNT.format("-", "OLD"),
     "CREATE TRIGGER more AFTER INSERT ON friend FOR EACH ROW " + COUNT.format("+", "NEW")],
    ["CREATE TRIGGER noting BEFORE DELETE ON friend FOR EACH ROW BEGIN INSERT INTO stat (id, n)"
     " VALUES (old.my_user_id, 1) ON DUPLICATE KEY UPDATE n = n + 1; END"],
    ["CREATE TRIGGER copying AFTER UPDATE ON fans FOR EACH ROW UPDATE stat SET n = NEW.n WHERE id = NEW.id"],
]
STATEMENTS = [
    "UPDATE friend SET remark = 'of {a}' WHERE friend_user_id = {b}",
    "UPDATE friend SET remark = 'of {b}' WHERE my_user_id = {a}",
    "UPDATE friend SET remark = 'of {b}' WHERE remark = 'of {a}'",
    "SELECT id FROM friend WHERE friend_user_id = {b} LOCK IN SHARE MODE",
    "SELECT * FROM friend WHERE my_user_id = {a} AND friend_user_id = {b} FOR UPDATE",
    "UPDATE user SET score = score + 1 WHERE id = {a}",
    "UPDATE stat SET n = n + 1 WHERE id = {a}",
    "SELECT * FROM fans WHERE id = {a} FOR UPDATE",
    "UPDATE tag SET name = '{a}' WHERE friend_id BETWEEN {b}0 AND {b}9",
]


def build(app, chance, features, missing):
    """A third of the pairs are friends, and each other pair has rows too."""
    app.sql("CREATE TABLE user (id BIGINT PRIMARY KEY, score INT NOT NULL DEFAULT 0)")
    app.sql.many("INSERT INTO user (id) VALUES (%s)", ([user] for user in range(1, USERS + 1)))
    for table in ("stat", "fans"):
        app.sql(f"CREATE TABLE {table} (id BIGINT PRIMARY KEY, n INT NOT NULL) SELECT id, 99 n FROM user")
    friends = both_ways(chance.sample(EVERY_PAIR, len(EVERY_PAIR) // 3))
    app.add_follows(friends)
    app.add_rows(sorted(set(both_ways(EVERY_PAIR)) - set(friends[:missing])))
    app.sql("UPDATE friend SET remark = CONCAT('of ', friend_user_id)")
    app.sql("CREATE TABLE tag (friend_id BIGINT, name VARCHAR(9), KEY (friend_id)) SELECT id friend_id FROM friend")
    for statement in itertools.chain(*features):
        app.sql(statement)
    app.configure({"cache friends": None, "table friend": {"cascade": "yes"}, "repair": {"max_delete": "100%"},
                   "counter fans": {"holds": "followers", "table": "fans", "owner": "id", "column": "n"}})


def some_statements(chance, count):
    return [chance.choice(STATEMENTS).format(a=chance.randint(1, USERS), b=chance.randint(1, USERS))
            for _ in range(count)]


def transact(sql, statements):
    sql("BEGIN")
    for statement in statements:
        sql(statement)
    sql("COMMIT")


def finish(app):
    app.run("repair").expect(0)
    app.assert_right(cache=False)


@pytest.mark.threads
@pytest.mark.parametrize("seed", SEEDS)
def test_quick_transactions_never_lose_a_deadlock(app, seed):
    """On MySQL nothing can keep an insert from meeting a gap lock: the next test has those."""
    chance = random.Random(seed)
    build(app, chance, chance.sample(FEATURES, chance.randint(2, 6)), missing=100 if app.mysql.mariadb else 0)
    sql = app.connect()
    with repeating(lambda: transact(sql, some_statements(chance, chance.randint(1, 3))), 0.001):
        report = report_of(app.run("repair", "--json"), "repaired", "incomplete")
    assert report["targets"]["friend"]["fixed"] > 100
    finish(app)


def lock_waits(sql):
    """How many have ended."""
    status = dict(sql("SHOW GLOBAL STATUS LIKE 'Innodb_row_lock%waits'"))
    return int(status["Innodb_row_lock_waits"]) - int(status["Innodb_row_lock_current_waits"])


@pytest.mark.threads
@pytest.mark.parametrize("seed", SEEDS[:2])
def test_a_write_that_meets_a_slow_transaction_gives_up_its_locks(app, relay, seed):
    """It locks the gaps that our new rows and index entries need, thinks, and then wants what we hold."""
    chance = random.Random(seed)
    indexes = ["ALTER TABLE friend ADD KEY (friend_user_id)", "ALTER TABLE fans ADD KEY (n)"]
    build(app, chance, [indexes] + chance.sample(FEATURES[1:], 3), missing=6)
    app.sql("DELETE FROM friend WHERE (my_user_id, friend_user_id) NOT IN"
            " (SELECT my_user_id, follow_user_id FROM follow)")
    app.configure({"repair": {"workers": 1}})
    sql, errors, threads = app.connect(), [], []
    one_at_a_time = threading.Lock()

    def lock_gaps_then_rows(gaps, rows, holds):
        try:
            with one_at_a_time:
                sql("BEGIN")
                sql(gaps)
                waits, deadline = lock_waits(sql), time.monotonic() + 0.7  # MySQL's shortest is a second.
                holds.set()
                while lock_waits(sql) <= waits and time.monotonic() < deadline:
                    time.sleep(0.005)
                for statement in [rows, *some_statements(chance, 2), "COMMIT"]:
                    sql(statement)
        except Exception as error:
            errors.append(error)

    def interfere(gaps, rows):
        holds = threading.Event()
        threads.append(threading.Thread(target=lock_gaps_then_rows, args=(gaps, rows, holds)))
        threads[-1].start()
        holds.wait(2)

    relay.before(r"INSERT INTO \S*friend", lambda: interfere(
        "SELECT id FROM friend FORCE INDEX (friend_user_id) WHERE friend_user_id > 0 LOCK IN SHARE MODE",
        "UPDATE friend SET remark = 'new'"))
    relay.before(r"FROM \S*fans.*FOR UPDATE", lambda: interfere(
        "SELECT id FROM fans FORCE INDEX (n) WHERE n = 50 LOCK IN SHARE MODE", "SELECT * FROM fans FOR UPDATE"))
    report_of(app.run("repair", "--json"), "repaired", "incomplete")
    for thread in threads:
        thread.join()
    assert errors == []
    finish(app)


@contextmanager
def stopped_while_reading(app, relay, command, statement):
    """The reply is far too long for the sockets to hold, so the server is left with rows to send."""
    stopped = threading.Event()
    relay.before(statement, lambda: (process.signal(signal.SIGSTOP), stopped.set()))
    process = app.start(command)
    try:
        wait_until(stopped.is_set, "the read")
        wait_until(lambda: app.sql("SELECT 1 FROM information_schema.PROCESSLIST WHERE STATE IN"
                                   " ('Writing to net', 'Sending to client') AND INFO RLIKE %s",
                                   "SHARE" if command == "repair" else "LIMIT"), "the reply")
        yield process
    finally:
        process.signal(signal.SIGCONT)


def test_a_repair_that_is_stopped_while_it_reads_follows_loses_its_locks(new_app, new_mysql, new_relay):
    app = new_app(mysql=new_mysql())
    app.create_tables("VARCHAR(200) NOT NULL")
    app.add_numbered_follows(12_000, "CONCAT(REPEAT('a', 190), n % 10)", "CONCAT(REPEAT('b', 190), n)")
    app.configure({"table friend": None, "cache friends": {"holds": "following"}, "repair": {"workers": 1}})
    app.sql("INSERT INTO follow (my_user_id, follow_user_id) SELECT follow_user_id, my_user_id FROM follow LIMIT 99")
    locking_read = FOLLOW_READ + r".*IN \('a[^)]*,[^)]*\) (LOCK IN|FOR) SHARE"
    with stopped_while_reading(app, new_relay(app), "repair", locking_read):
        app.sql("SET innodb_lock_wait_timeout = 30")
        app.sql("UPDATE follow SET id = -id")


def test_a_check_that_is_stopped_in_a_table_without_row_locks_loses_its_lock(new_app, new_mysql, new_relay):
    app = new_app(mysql=new_mysql())
    app.create_tables("VARCHAR(100) NOT NULL")
    app.sql("ALTER TABLE follow ENGINE = MyISAM")
    app.add_numbered_follows(30_000, "CONCAT(REPEAT('a', 90), n % 10)", "CONCAT(REPEAT('b', 90), n)")
    app.configure({"cache friends": None, "repair": {"workers": 1}})
    with stopped_while_reading(app, new_relay(app), "check", FOLLOW_READ + r".*ORDER BY.* LIMIT \d{4}") as check:
        app.sql("SET lock_wait_timeout = 30")
        app.sql("DELETE FROM follow LIMIT 1")
    check.wait().expect(0)


def test_a_slow_write_is_not_ended_for_somebody_elses_wait(new_app, new_mysql):
    app = new_app(mysql=new_mysql())
    app.add_follows(both_ways([(1, 2), (3, 4)]))
    app.sql("CREATE TRIGGER slow BEFORE INSERT ON friend FOR EACH ROW SET @x = BENCHMARK(200000, SHA2('', 0))")
    app.sql("CREATE TABLE job (id INT PRIMARY KEY) SELECT 1 id")
    holder = app.connect()
    holder("BEGIN")
    holder("DELETE FROM job")
    waiter = threading.Thread(target=app.connect(), args=["DELETE FROM job"])
    waiter.start()
    wait_until(lambda: app.sql("SHOW GLOBAL STATUS LIKE 'Innodb_row_lock_current_waits'")[0][1] != "0", "the wait")
    app.repair()
    holder("COMMIT")
    waiter.join()
    app.assert_right()


def test_a_triggers_locked_table_is_not_waited_for_with_rows_locked(app):
    app.configure({"table friend": {"cascade": "yes"}, "cache friends": None})
    app.befriend((1, 2))
    app.add_rows([(3, 4)])
    app.sql("CREATE TABLE audit (who BIGINT)")
    app.sql("CREATE TRIGGER t AFTER DELETE ON friend FOR EACH ROW INSERT INTO audit VALUES (OLD.my_user_id)")
    dump = app.connect()
    dump("LOCK TABLES audit READ")
    repair, waits = app.start("repair"), 0
    while repair.running():
        waits += len(app.sql("SELECT 1 FROM information_schema.PROCESSLIST WHERE INFO LIKE 'DELETE%'"
                             " AND STATE LIKE '%metadata lock' AND TIME_MS > 500")) if app.mysql.mariadb else 0
        time.sleep(0.05)
    dump("UNLOCK TABLES")
    assert waits == 0 and repair.wait().code == 1


@pytest.fixture
def to_fill(new_app, new_mysql):
    """An empty friend table, on a server that no other test uses."""
    app = new_app(mysql=new_mysql())
    app.add_follows(both_ways(EVERY_PAIR))
    app.configure({"cache friends": None, "repair": {"settle": "0.5s", "workers": 1}})
    return app


def rows_in_each_insert(relay):
    return [values.count("(") for request in relay.seen("INSERT INTO")
            for values in re.findall(r"VALUES [^;]*", request)]


@only_mysql
@pytest.mark.parametrize("pause", [None, 0.1])
def test_rows_share_an_insert_only_while_no_other_client_is_at_work(to_fill, new_relay, pause):
    relay, sql = new_relay(to_fill), to_fill.connect()
    with repeating(lambda: sql("DO 0"), pause) if pause else nullcontext():
        to_fill.repair()
    assert max(rows_in_each_insert(relay)) == (1 if pause else 50)
    to_fill.assert_right(cache=False)


@only_mysql
def test_a_shared_insert_that_meets_a_sleeping_transaction_is_ended_and_not_tried_again(to_fill, new_relay):
    relay, sql = new_relay(to_fill), to_fill.connect()
    to_fill.add_rows([(12, 1), (12, 24)])
    sql("BEGIN")
    sql("SELECT * FROM friend FORCE INDEX (pair) WHERE my_user_id = 12 AND friend_user_id = 13 FOR UPDATE")
    relay.before(r"VALUES \(\d+,\d+\);", lambda: [sql("UPDATE friend SET remark = 'new'"), sql("COMMIT")])
    to_fill.repair()
    sizes = rows_in_each_insert(relay)
    assert sizes[0] == 50 and set(sizes[sizes.index(1):]) == {1}
    to_fill.assert_right(cache=False)
