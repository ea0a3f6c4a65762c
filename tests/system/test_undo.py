"""Undo brings back exactly what a run changed, and nothing that has changed since."""

import signal

import pytest

from application import both_ways, counts
from contents import assert_same_contents, contents
from relay import CACHE_WRITE, TABLE_LOCK_OR_WRITE, TABLE_WRITE
from support import wait_until

# In New York, the first two are both 01:30 on 2021-11-07.
MOMENTS = ["FROM_UNIXTIME(1636263000.000001)", "FROM_UNIXTIME(1636266600.5)", "'0000-00-00 00:00:00'"]
VALUES = {
    "LONGBLOB": ["x'" + bytes(range(256)).hex() + "'", "''", "REPEAT(x'00ff27', 100000)"],
    "BINARY(4)": ["x'00'", "x'20202020'", "'12'"],
    "DOUBLE": ["0.1e0 + 0.2e0", "1.7976931348623157e308", "5e-324", "-1e0 / 3"],
    "FLOAT": ["16777217", "1.2345678", "3.4028234e38", "1e-45", "-0.1"],
    "FLOAT(7, 3)": ["1234.567", "-0.001"],
    "DOUBLE(16, 4)": ["123456789.1234"],
    "DECIMAL(65, 30)": ["12345678901234567890123456789012345.123456789012345678901234567891", "-0.5"],
    "DECIMAL(30)": ["123456789012345678901234567890"],
    "BIGINT UNSIGNED": ["18446744073709551615", "0"],
    "INT(5) ZEROFILL": ["42"],
    "TEXT": ["'😀 \\0 \\\\ '' \" ; -- %'", "''", "'NULL'", "'trailing  '"],
    "VARCHAR(9) CHARACTER SET latin1": ["_latin1 x'e9818d80ff'", "_latin1 x'c3a9'"],
    "VARCHAR(9) CHARACTER SET gbk": ["_gbk x'd55c'"],
    "VARCHAR(9) CHARACTER SET utf16": ["'好😀'"],
    "CHAR(4)": ["' a'"],
    "TIMESTAMP(6) NULL": MOMENTS,
    "DATETIME(6)": ["'2021-03-14 02:30:00.000001'", "'0000-00-00'", "'2020-00-15'"],
    "DATE": ["'9999-12-31'", "'2021-02-30'"],
    "TIME(3)": ["'-838:59:58.999'"],
    "YEAR": ["0", "2000", "1901"],
    "BIT(1)": ["0", "1"],
    "BIT(64)": ["18446744073709551615", "49", "0"],
    "JSON": ["""'{"b": [1, 2.50, null, 1e100], "a": "😀\\\\n"}'""", "'null'", "'\"7\"'"],
    "ENUM('2', '1', '')": ["'1'", "'2'", "''"],
    "SET('2', '1', 'é')": ["'1'", "'2,é'", "''"],
    "POINT": ["POINT(0.1, -7)"],
}
MARIADB_VALUES = {"UUID": ["'123e4567-e89b-12d3-a456-426655440000'"], "INET6": ["'::1'"]}


@pytest.fixture
def repaired(app):
    """Run 1 gave 1 and 2 each other, and took 3 and 4 from each other. Returns the contents before it."""
    app.befriend((1, 5), (2, 5), (3, 5), (4, 5))
    app.add_follows(both_ways([(1, 2)]))
    app.add_rows(both_ways([(3, 4)]))
    app.add_members(both_ways([(3, 4)]))
    before = contents(app)
    app.repair()
    return before


@pytest.mark.quick
@pytest.mark.parametrize("key", ["id BIGINT AUTO_INCREMENT PRIMARY KEY", "id BIGINT, KEY (my_user_id)", "id BIGINT"],
                         ids=["keyed", "keyless", "unindexed"])
@pytest.mark.parametrize("retiring", [False, True], ids=["deleted", "retired"])
def test_rows_come_back_byte_for_byte(new_app, new_mysql, monkeypatch, key, retiring):
    monkeypatch.setenv("TZ", "America/New_York")
    app = new_app(mysql=new_mysql())
    app.befriend((1, 2))
    columns = {**VALUES, **(MARIADB_VALUES if app.mysql.mariadb else {})}
    app.sql("DROP TABLE friend")
    app.sql("SET time_zone = '+00:00', sql_mode = 'NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES'")
    app.sql(f"""CREATE TABLE friend ({key}, my_user_id BIGINT, friend_user_id BIGINT, gone BOOL DEFAULT 0,
        {", ".join(f"c{number} {kind}" for number, kind in enumerate(columns))},
        changed TIMESTAMP(6) NULL ON UPDATE CURRENT_TIMESTAMP(6), hidden INT INVISIBLE, null_by_choice INT DEFAULT 5,
        virtual_sum BIGINT AS (my_user_id + 1) VIRTUAL, stored_sum BIGINT AS (friend_user_id + 1) STORED)""")
    for row in range(6):
        values = [each[row] if row < len(each) else "NULL" for each in columns.values()]
        app.sql(f"""INSERT INTO friend (id, my_user_id, friend_user_id, changed, hidden, null_by_choice,
            {", ".join(f"c{number}" for number in range(len(columns)))})
            VALUES ({row}, 7, {10 + row}, {MOMENTS[row % 3]}, {row}, NULL, {", ".join(values)})""")
    if retiring:
        app.configure({"table friend": {"where": "NOT gone", "remove": "gone = 1"}})
    before = contents(app)
    assert counts(app.repair(), "friend") == (2, 6, 8, 0)
    app.undo()
    assert_same_contents(contents(app), before)


@pytest.mark.parametrize("key", ["", ", ADD PRIMARY KEY (made, my_user_id, friend_user_id)"])
def test_identical_rows_and_rows_keyed_by_a_time_come_back(app, key):
    app.befriend((1, 2))
    app.sql(f"ALTER TABLE friend DROP id, DROP KEY pair, ADD made TIMESTAMP NOT NULL DEFAULT '2020-01-01'{key}")
    for day in ("2020-01-02", "2020-01-03") if key else ("2020-01-01",) * 2:
        app.sql("INSERT INTO friend VALUES (1, 2, '1 knows 2', %s), (3, 4, NULL, %s)", day, day)
    before = contents(app)
    app.repair()
    app.assert_right()
    app.undo()
    assert_same_contents(contents(app), before)


def test_scores_and_expiry_come_back(app):
    app.add_follows(both_ways([(1, 2)]))
    scores = {3: 0.1 + 0.2, 4: float("inf"), 5: float("-inf"), 6: 2.0**53 + 2, 7: 5e-324}
    app.redis.zadd("friend:1", scores)
    app.redis.zadd("friend:9", scores)
    app.redis.zadd("friend:8", scores)
    app.redis.expire("friend:1", 5000)
    app.redis.expire("friend:9", 9000)
    app.configure({"cache friends": {"type": "zset", "score": "id", "ttl": "1m"}})
    before = contents(app)
    app.repair()
    assert not app.redis.exists("friend:8", "friend:9")
    app.undo()
    assert_same_contents(contents(app), before)
    assert 4000 < app.redis.ttl("friend:1") <= 5000 and 8000 < app.redis.ttl("friend:9") <= 9000


def test_a_key_that_has_expired_since_is_not_recreated_half_full(app, repaired):
    app.redis.delete("friend:3")
    app.run("undo", 1).expect(1)
    assert not app.redis.exists("friend:3")
    assert app.redis.smembers("friend:4") == {b"3", b"5"}


def test_undo_can_be_repeated(app, repaired):
    assert counts(app.undo(), "friend")[2:] == (4, 0)
    assert counts(app.undo(outcome="clean"), "friend")[2:] == (0, 0)
    assert_same_contents(contents(app), repaired)


def test_an_undo_can_itself_be_undone(app, repaired):
    after = contents(app)
    app.undo(app.undo()["run"])
    assert_same_contents(contents(app), after)


def test_rows_that_changed_since_are_skipped_and_reported(app, repaired):
    app.sql("UPDATE friend SET remark = 'my own words' WHERE my_user_id = 1 AND friend_user_id = 2")
    app.sql("INSERT INTO friend (my_user_id, friend_user_id, remark) VALUES (3, 4, 'anew')")
    result = app.run("undo", 1).expect(1)
    assert "changed since" in result.out
    assert app.sql("SELECT my_user_id, friend_user_id, remark FROM friend WHERE 5 NOT IN (my_user_id, friend_user_id)"
                   " ORDER BY 1") == [(1, 2, "my own words"), (2, 1, None), (3, 4, "anew")]
    assert counts(app.undo(outcome="incomplete"), "friend")[2:] == (0, 4)


def test_a_row_that_changes_during_the_undo_is_skipped(app, repaired, relay):
    relay.before(TABLE_LOCK_OR_WRITE, lambda: app.sql("UPDATE friend SET remark = 'mine' WHERE my_user_id = 1"))
    app.undo(outcome="incomplete")
    assert {(1, 2), (3, 4), (4, 3)} <= set(app.rows()) and (2, 1) not in app.rows()


def test_a_row_whose_id_was_taken_since_is_skipped_and_the_rest_comes_back(app, repaired):
    taken = next(int(row[1]) for row in repaired if row[2:4] == (b"3", b"4") and "friend" in str(row[0]))
    app.sql("INSERT INTO friend VALUES (%s, 8, 9, 'newcomer')", taken)
    assert counts(app.undo(outcome="incomplete"), "friend")[2:] == (3, 1)
    assert {(8, 9), (4, 3)} <= set(app.rows())


def test_a_row_that_a_trigger_holds_is_not_reported_as_undone(app):
    app.befriend((1, 2))
    app.add_rows([(3, 4)])
    app.configure({"table friend": {"where": "remark <> ''", "insert": "remark = 'new'", "remove": "remark = ''"}})
    app.repair()
    app.sql("CREATE TRIGGER hold BEFORE UPDATE ON friend FOR EACH ROW SET NEW.remark = OLD.remark")
    assert counts(app.undo(outcome="incomplete"), "friend")[2:] == (0, 1)
    app.sql("DROP TRIGGER hold")
    app.undo()


def test_a_counter_that_moved_since_is_skipped(app):
    app.befriend((1, 2))
    app.sql("CREATE TABLE user (id BIGINT PRIMARY KEY, fans INT, name TEXT)")
    app.sql("INSERT INTO user VALUES (1, 7, 'a'), (2, NULL, 'b')")
    app.configure({"counter fans": {"holds": "followers", "column": "fans"}})
    app.repair()
    app.sql("UPDATE user SET fans = fans + (id = 1), name = 'renamed'")
    app.undo(outcome="incomplete")
    assert app.sql("SELECT * FROM user") == [(1, 2, "renamed"), (2, None, "renamed")]


def test_only_the_named_run_is_undone(app, repaired):
    app.add_follows(both_ways([(6, 7)]))
    app.repair()
    app.undo()
    assert {(6, 7), (7, 6), (3, 4)} <= set(app.rows()) & app.members() and (1, 2) not in app.rows()


def test_undo_is_not_held_by_the_limits(app):
    app.add_numbered_follows(400, "n", "n ^ 1")
    before = contents(app)
    app.repair()
    app.undo()
    assert_same_contents(contents(app), before)


@pytest.mark.parametrize("command", [["repair"], ["undo", 1]], ids=["repair", "undo"])
@pytest.mark.parametrize("moment", ["table", "cache", "after"])
def test_a_run_killed_half_way_can_be_undone(app, relay, redis_relay, command, moment):
    app.fill()
    app.damage(30, 30)
    app.configure({"repair": {"slice": 20, "workers": 1}})
    before = contents(app)
    if command[0] == "undo":
        app.repair()
    held = {"table": (relay, TABLE_WRITE, 1), "cache": (redis_relay, CACHE_WRITE, 0),
            "after": (redis_relay, r"SMISMEMBER", 1)}[moment]
    held[0].before(held[1], lambda: wait_until(lambda: started)[0].signal(signal.SIGKILL), held[2])
    started = []
    started.append(app.start(*command))
    started[0].wait().expect(-signal.SIGKILL)
    wait_until(lambda: app.sql.value("SELECT COUNT(*) FROM information_schema.PROCESSLIST WHERE DB = DATABASE()") == 1)
    app.run("undo", 1).expect(0)
    assert_same_contents(contents(app), before)


@pytest.mark.parametrize("run, complaint", [(9, "9"), (0, "0"), ("one", "one"), (10**30, "1000")])
def test_a_run_that_never_was_is_a_usage_error(app, repaired, run, complaint):
    result = app.run("undo", run).expect(2)
    assert complaint in result.out + result.err
    app.assert_right()


def test_undo_is_refused_on_a_server_that_is_not_the_primary(app, repaired):
    app.configure({"mysql": {"primary_check": "SELECT 0"}})
    app.undo(outcome="refused")
    app.assert_right()


@pytest.mark.parametrize("changes", [
    {"table friend": None},
    {"table friend": {"table": "other"}},
    {"table friend": {"owner": "friend_user_id", "member": "my_user_id", "rows": "pair"}},
    {"cache friends": {"key": "pal:{id}", "db": 1, "member_format": "quoted"}},
    {"cache fans": {"holds": "followers", "key": "fans:{id}", "mode": "mirror"}},
], ids=["removed", "other_table", "other_columns", "other_keys", "added"])
def test_undo_goes_by_the_targets_as_they_were_configured_then(app, repaired, changes):
    app.sql("CREATE TABLE other LIKE friend")
    app.configure(changes)
    app.undo()
    assert_same_contents(contents(app), repaired)


def test_another_database_stops_the_undo(app, new_app):
    other = new_app()
    app.befriend((1, 2))
    app.add_rows([(3, 4)])
    app.repair()
    app.configure({"mysql": {"database": other.database}})
    app.run("undo", 1).expect(2)
    assert other.rows() == []


def test_a_column_added_since_takes_its_default(app, repaired):
    app.sql("ALTER TABLE friend ADD colour INT NOT NULL DEFAULT 3 FIRST")
    app.undo()
    app.sql("ALTER TABLE friend DROP colour")
    assert_same_contents(contents(app), repaired)


def test_a_column_dropped_since_stops_the_undo(app, repaired):
    app.sql("ALTER TABLE friend DROP remark")
    result = app.run("undo", 1).expect(2)
    assert "remark" in result.out + result.err
    app.assert_right()


def test_undo_with_redis_down_does_the_table_and_can_be_finished_later(app, repaired):
    app.configure({"redis": {"socket": app.folder / "absent"}})
    assert app.run("undo", 1).code in (1, 4)
    assert (3, 4) in app.rows()
    app.configure({"redis": app.cache.settings()})
    app.undo()
    assert_same_contents(contents(app), repaired)


def test_a_large_set_that_several_workers_emptied_comes_back_whole(app, redis_relay):
    app.configure({"repair": {"workers": 2}})
    app.befriend((1, 2))
    app.redis.sadd("friend:7", *range(10000, 16000))
    before = contents(app)

    def another_has_looked_again():
        return app.state_sql("SELECT count(*) FROM outcome")[0][0] > 0

    redis_relay.before(CACHE_WRITE, lambda: wait_until(another_has_looked_again))
    app.repair("--force")
    app.undo()
    assert_same_contents(contents(app), before)


def test_a_cascade_that_is_allowed_only_now_lets_the_undo_through(app):
    app.add_follows(both_ways([(1, 2)]))
    app.sql("CREATE TABLE tag (friend BIGINT, FOREIGN KEY (friend) REFERENCES friend (id) ON DELETE CASCADE)")
    app.repair()
    app.undo(outcome="refused")
    app.configure({"table friend": {"cascade": "yes"}})
    app.undo()
    assert app.rows() == []


@pytest.mark.parametrize("event, settings", [("DELETE", {}), ("UPDATE", {"where": "live", "remove": "live = 0"})])
def test_what_a_failed_statement_did_without_a_transaction_is_undone_too(app, event, settings):
    app.befriend((1, 2))
    app.sql("ALTER TABLE friend ADD live BOOL NOT NULL DEFAULT 1, ENGINE = MyISAM")
    app.add_rows((1, member) for member in range(3, 9))
    app.sql(f"""CREATE TRIGGER spare BEFORE {event} ON friend FOR EACH ROW
        IF OLD.friend_user_id = 6 THEN SIGNAL SQLSTATE '45000'; END IF""")
    app.configure({"table friend": {"where": "TRUE", "cascade": "yes", **settings}})
    before = contents(app)
    report = app.repair(outcome="incomplete")
    assert counts(report, "friend") == (0, 6, 5, 1)
    app.run("undo", report["run"]).expect(0)
    assert_same_contents(contents(app), before)


def test_an_undo_whose_statement_fails_without_a_transaction_skips_only_the_row_at_fault(app):
    app.befriend((1, 2))
    app.sql("ALTER TABLE friend ADD live BOOL NOT NULL DEFAULT 1, ENGINE = MyISAM")
    app.add_follows(both_ways((1, member) for member in range(3, 6)))
    app.configure({"table friend": {"where": "TRUE", "cascade": "yes"}})
    run = app.repair()["run"]
    app.sql("""CREATE TRIGGER spare BEFORE DELETE ON friend FOR EACH ROW
        IF OLD.friend_user_id = 5 THEN SIGNAL SQLSTATE '45000'; END IF""")
    assert counts(app.run("undo", run, "--json").expect(1).json, "friend")[2:] == (5, 1)
    assert sorted(app.rows()) == [(1, 2), (1, 5), (2, 1)]


def test_a_row_that_is_rejected_after_its_insert_without_a_transaction_is_added_once_and_undone(app):
    app.sql("DROP TABLE friend")
    app.sql("CREATE TABLE friend (my_user_id BIGINT, friend_user_id BIGINT, remark TEXT) ENGINE = MyISAM")
    app.befriend((1, 2))
    app.add_follows(both_ways((1, member) for member in range(3, 9)))
    app.sql("""CREATE TRIGGER complain AFTER INSERT ON friend FOR EACH ROW
        IF NEW.friend_user_id = 6 THEN SIGNAL SQLSTATE '45000'; END IF""")
    before = contents(app)
    run = app.repair()["run"]
    app.assert_right()
    app.run("undo", run).expect(0)
    assert_same_contents(contents(app), before)


def test_a_pair_that_lost_only_some_of_its_rows_to_a_failed_statement_gets_them_back(app):
    app.sql("DROP TABLE friend")
    app.sql("""CREATE TABLE friend (id INT AUTO_INCREMENT PRIMARY KEY, my_user_id BIGINT, friend_user_id BIGINT,
        remark TEXT) ENGINE = MyISAM""")
    app.befriend((1, 2))
    app.add_rows([(1, 3)] * 3)
    app.sql("CREATE TRIGGER spare BEFORE DELETE ON friend FOR EACH ROW"
            " IF OLD.id = 4 THEN SIGNAL SQLSTATE '45000'; END IF")
    app.configure({"table friend": {"cascade": "yes"}})
    before = contents(app)
    run = app.repair(outcome="incomplete")["run"]
    assert app.rows().count((1, 3)) == 2
    app.run("undo", run).expect(0)
    assert_same_contents(contents(app), before)
