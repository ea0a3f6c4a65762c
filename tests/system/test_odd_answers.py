"""Warnings, odd values and errors that mutuald does not know are never taken for "nothing there"."""

import threading
from contextlib import contextmanager

import pytest

from application import both_ways, counts, report_of
from support import wait_until

pytestmark = pytest.mark.quick

FANS = {"counter fans": {"holds": "followers", "table": "user", "owner": "id", "column": "fans"}}


@contextmanager
def being_renamed(app, table):
    """The statement has the table's lock, and waits for that of another."""
    app.sql("CREATE TABLE zz (n INT PRIMARY KEY)")
    reader, renamer = app.connect(), app.connect()
    reader("BEGIN")
    reader("SELECT * FROM zz")
    thread = threading.Thread(target=renamer, args=[f"RENAME TABLE {table} TO o, o TO {table}, zz TO zy, zy TO zz"])
    thread.start()
    try:
        wait_until(lambda: app.sql("SELECT 1 FROM information_schema.PROCESSLIST WHERE DB = DATABASE()"
                                   " AND STATE LIKE '%metadata lock'"), "the rename to wait")
        yield
    finally:
        reader("ROLLBACK")
        thread.join()


def test_a_child_table_that_is_being_altered_still_stops_a_cascade(new_app, new_mysql):
    app = new_app(mysql=new_mysql())
    app.befriend((1, 2))
    app.add_rows([(3, 4)])
    app.sql("CREATE TABLE tag (friend_id BIGINT, FOREIGN KEY (friend_id) REFERENCES friend (id) ON DELETE CASCADE)")
    app.sql("INSERT INTO tag SELECT id FROM friend")
    with being_renamed(app, "tag"):
        report = report_of(app.run("repair", "--json"), "refused", "failed")
    assert any(words in report["reason"] for words in ("cascade", "information_schema", "Lock wait"))
    assert app.sql.value("SELECT COUNT(*) FROM tag") == 3


def test_a_follow_table_that_was_being_altered_is_still_read_under_locks(app, relay):
    app.add_follows(both_ways([(1, 2)]))
    renaming = being_renamed(app, "follow")
    relay.before(r"ENGINE.*information_schema.TABLES.*'follow'", renaming.__enter__)
    relay.before(r"information_schema.*'follow'", lambda: renaming.__exit__(None, None, None), skip=1)
    app.repair()
    assert relay.seen(r"FROM \S*follow.*SHARE")


def test_a_delete_trigger_is_refused_as_a_cascade_is(app):
    app.befriend((1, 2))
    app.add_rows([(3, 4)])
    app.sql("CREATE TABLE message SELECT my_user_id a FROM friend")
    app.sql("CREATE TRIGGER wipe AFTER DELETE ON friend FOR EACH ROW DELETE FROM message WHERE a = OLD.my_user_id")
    reason = app.repair("--force", outcome="refused")["reason"]
    assert "trigger `wipe`" in reason and "cascade = yes" in reason
    assert "trigger `wipe`" in app.run("doctor").expect(1).out
    assert app.sql.value("SELECT COUNT(*) FROM message") == 3
    app.configure({"table friend": {"cascade": "yes"}})
    app.repair()
    app.assert_right()


def test_deleting_through_a_view_is_refused_since_its_cascades_cannot_be_seen(app):
    app.befriend((1, 2))
    app.add_rows([(3, 4)])
    app.sql("CREATE VIEW pals AS SELECT * FROM friend")
    app.configure({"table friend": {"table": "pals"}})
    assert "view" in app.repair(outcome="refused")["reason"]
    app.configure({"table friend": {"cascade": "yes"}})
    app.repair()
    app.assert_right()


@pytest.mark.parametrize("rejection", [
    *(f"SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = {number}" for number in (30001, 5001, 2013, 1213, 1290, 1142)),
    "SIGNAL SQLSTATE '99123' SET MYSQL_ERRNO = 777", "CALL not_allowed()", "SELECT id INTO @id FROM follow"])
def test_a_row_that_a_trigger_rejects_is_left_and_the_others_are_repaired(app, rejection):
    app.add_follows(both_ways((user, user + 100) for user in range(1, 11)))
    app.add_rows([(3, 50), (4, 50)])
    for event, row in (("INSERT", "NEW"), ("DELETE", "OLD")):
        app.sql(f"CREATE TRIGGER no_{event} BEFORE {event} ON friend FOR EACH ROW"
                f" IF {row}.my_user_id = 3 THEN {rejection}; END IF")
    app.configure({"table friend": {"cascade": "yes"}})
    assert counts(app.repair(outcome="incomplete"), "friend") == (20, 2, 20, 2)
    assert set(app.rows()) ^ app.truth() == {(3, 50), (3, 103)}


@pytest.mark.parametrize("kind", ["INT(10) UNSIGNED ZEROFILL", "DECIMAL(30) ZEROFILL", "DECIMAL(30)"])
def test_counters_of_odd_types_are_read_exactly_and_restored(app, kind):
    app.befriend((1, 2), (1, 3))
    app.sql(f"CREATE TABLE user (id BIGINT PRIMARY KEY, fans {kind} NOT NULL)")
    app.sql("INSERT INTO user VALUES (1, 2), (2, 5), (3, 0), (4, %s)", 10**25 if "DECIMAL" in kind else 7)
    before = app.sql("SELECT * FROM user")
    app.configure(FANS)
    report = app.repair()
    assert counts(report, "fans") == (1, 2, 3, 0)
    assert app.sql("SELECT fans FROM user") == [(2,), (1,), (1,), (0,)]
    app.run("undo", report["run"]).expect(0)
    assert app.sql("SELECT * FROM user") == before


@pytest.mark.parametrize("follow_id, friend_id, odd, table", [
    ("DECIMAL(25)", "DECIMAL(25)", 7 * 10**19, "follow"),
    ("VARCHAR(1100) CHARSET latin1", "TEXT", "x" * 1025, "follow"),
    ("BIGINT", "VARCHAR(30)", "007", "friend"), ("BIGINT", "VARCHAR(30)", "7 ", "friend"),
    ("BIGINT", "VARCHAR(30)", "7" * 25, "friend"), ("VARCHAR(30)", "BIGINT", "07", "follow"),
], ids=lambda value: str(value)[:12])
def test_an_id_that_cannot_be_held_or_that_the_server_reads_otherwise_is_refused(new_app, follow_id, friend_id, odd,
                                                                                 table):
    app = new_app(tables=False)
    app.sql(f"CREATE TABLE follow (my_user_id {follow_id}, follow_user_id {follow_id})")
    app.sql(f"CREATE TABLE friend (my_user_id {friend_id}, friend_user_id {friend_id}, remark TEXT)")
    app.configure({"table friend": {"holds": "friends", "owner": "my_user_id", "member": "friend_user_id"}})
    app.add_follows(both_ways([(1, 7)]))
    (app.add_follows if table == "follow" else app.add_rows)([(odd, 1)])
    before = app.rows()
    for command in ("check", "repair"):
        result = app.run(command).expect(2)
        assert str(odd)[:20] in result.out + result.err
    assert app.rows() == before


def test_an_id_that_a_char_column_would_change_is_not_written(app):
    exact = "utf8mb4_nopad_bin" if app.mysql.mariadb else "utf8mb4_0900_bin"
    app.create_tables(f"VARCHAR(9) COLLATE {exact}", f"CHAR(9) COLLATE {exact}", index="KEY")
    app.add_follows(both_ways([("a ", "b")]))
    app.configure({"cache friends": None})
    assert counts(app.repair(outcome="incomplete"), "friend") == (2, 0, 0, 2)
    assert app.rows() == []


@pytest.mark.parametrize("where", ["COUNT(*) > 0", "ROW_NUMBER() OVER () = 1"])
def test_what_a_where_clause_would_not_take_is_refused(app, where):
    app.configure({"follow": {"where": where}})
    result = app.run("check").expect(2)
    assert "[follow] where" in result.out + result.err
