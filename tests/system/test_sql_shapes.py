"""Counters in text columns and with added rows, partial tables, copied columns, and a flag in the status."""

import pytest

from application import counts
from contents import assert_same_contents, table_contents
from forum import TARGETS, Forum

STAT_INSERT = r"INSERT INTO \S*post_stat"
UPSERT = "INSERT INTO post_stat (post_id, likes) VALUES (7, 1) ON DUPLICATE KEY UPDATE likes = likes + 1"
LIKE = "INSERT INTO post_like (user_id, post_id) VALUES (21, 7)"


@pytest.fixture
def app(new_app):
    return new_app(tables=False)


def repair_undo_redo(forum, *arguments):
    app = forum.app
    damaged = table_contents(app)
    report = app.repair(*arguments)
    forum.assert_right()
    app.check()
    forum.assert_undone_and_redone(report, damaged)


@pytest.mark.parametrize("column", [pytest.param("TEXT", marks=pytest.mark.quick), "CHAR(8) CHARACTER SET latin1"])
@pytest.mark.parametrize("scope", [[], ["--user", 7, *(f"--id=posts={n}" for n in range(5, 12))]], ids=["full", "ids"])
def test_a_count_in_text_is_repaired_and_undone_byte_for_byte(app, column, scope):
    forum = Forum(app, ["post_meta"])
    forum.sql(f"ALTER TABLE post_meta MODIFY value {column}")
    for post, text in enumerate([None, "", "099", " 99", "-4", "+99"], 5):
        app.sql("UPDATE post_meta SET value = %s WHERE post_id = %s AND name = 'likes'", text, post)
    repair_undo_redo(forum, *scope)


@pytest.mark.parametrize("text", ["many", "4.5", "1e3", "3 likes", "-", "0x10", "7\0"])
def test_text_that_is_no_count_is_left_and_named(app, text):
    Forum(app, ["post_meta"])
    app.sql("UPDATE post_meta SET value = %s WHERE post_id = 7 AND name = 'likes'", text)
    before = table_contents(app)
    for scope in ([], ["--id", "posts=7"]):
        assert "not a whole number" in str(app.repair(*scope, outcome="incomplete")["notes"])
    assert "not a whole number" in app.run("explain", "posts=7").expect(0).out
    assert_same_contents(table_contents(app), before)


def test_text_whose_digits_are_not_ascii_is_refused(app):
    Forum(app, ["post_meta"]).sql("ALTER TABLE post_meta MODIFY value VARCHAR(8) CHARACTER SET utf16")
    assert "convert it to utf8mb4" in app.run("check").expect(2).err


def test_a_count_too_long_for_its_text_column_is_not_cut_short(app):
    forum = Forum(app, ["comments"])
    forum.sql("UPDATE post SET comments = 0", "ALTER TABLE post MODIFY comments CHAR(1)")
    app.sql.many("INSERT INTO comment (post_id) VALUES (%s)", [[7]] * 20)
    app.repair(outcome="incomplete")
    assert app.sql.value("SELECT comments FROM post WHERE id = 7") == "0"


@pytest.mark.quick
def test_rows_are_added_only_for_counts_above_zero(app):
    forum = Forum(app, ["post_stat"])
    forum.sql("DELETE FROM post_stat")
    repair_undo_redo(forum)
    assert app.sql("SELECT * FROM post_stat WHERE likes = 0") == []


@pytest.mark.parametrize("insert", [None, "no"])
def test_without_insert_no_row_is_added_and_no_right_to_is_asked_for(app, insert):
    forum = Forum(app, ["post_stat"])
    forum.damage()
    app.configure({"counter post_stat": {"insert": insert}})
    assert "set `insert`" in str(app.repair(outcome="incomplete")["notes"])
    assert forum.wrong()
    assert "INSERT" not in str(app.run("doctor", "--json").json["grants"])


def test_two_counters_share_the_row_that_one_of_them_adds(app):
    forum = Forum(app, ["post_stat"])
    forum.sql("DELETE FROM post_stat", "ALTER TABLE post_stat ALTER likes SET DEFAULT 0")
    app.configure({"counter talk": {**TARGETS["post_stat"].settings, "of": "comments", "column": "views",
                                    "count": "rows"}})
    number = app.repair()["run"]
    forum.assert_right()
    assert app.sql("SELECT post_id, views FROM post_stat WHERE views ORDER BY 1") == app.sql(
        "SELECT post_id, COUNT(*) FROM comment WHERE post_id <> 4 GROUP BY 1 ORDER BY 1")
    app.undo(number)
    assert app.sql("SELECT * FROM post_stat WHERE likes OR views") == []


def test_the_applications_upsert_just_before_our_insert_is_kept(app, relay):
    forum = Forum(app, ["post_stat"])
    forum.damage()
    other = app.connect()
    relay.before(STAT_INSERT, lambda: (other(LIKE), other(UPSERT)))
    app.repair()
    forum.assert_right()


def test_the_applications_open_upsert_is_neither_waited_for_nor_lost(app, relay):
    forum = Forum(app, ["post_stat"])
    forum.damage()
    other = app.connect()
    relay.before(STAT_INSERT, lambda: (other("BEGIN"), other(LIKE), other(UPSERT)))
    app.repair(outcome="incomplete")
    other("COMMIT")
    assert app.sql("SELECT likes FROM post_stat WHERE post_id = 7") == [(1,)]
    app.repair()
    forum.assert_right()


def test_a_like_whose_upsert_lands_after_our_insert_is_counted_once(app, relay):
    forum = Forum(app, ["post_stat"])
    forum.damage()
    other = app.connect()
    relay.before(STAT_INSERT, lambda: (other("BEGIN"), other(LIKE)))
    app.repair()
    other(UPSERT)
    other("COMMIT")
    forum.assert_right()


@pytest.mark.parametrize("column, use", [
    ("views INT NOT NULL DEFAULT 0", "views = 5"), ("views INT", "views = 5"), ("views TEXT", "views = 'x'"),
    ("views VARCHAR(9) DEFAULT 'none'", "views = 'NONE'"), ("views INT DEFAULT (1 + 1)", "views = 5"),
    ("views JSON", "views = '[]'")])
def test_undo_keeps_an_added_row_that_the_application_has_used_since(app, column, use):
    forum = Forum(app, ["post_stat"])
    forum.sql("ALTER TABLE post_stat DROP views", f"ALTER TABLE post_stat ADD {column}",
              "DELETE FROM post_stat WHERE post_id IN (7, 8)")
    number = app.repair()["run"]
    forum.sql(f"UPDATE post_stat SET {use} WHERE post_id = 7")
    used = app.sql.value("SELECT views FROM post_stat WHERE post_id = 7")
    app.undo(number)
    assert app.sql("SELECT post_id, likes, views FROM post_stat WHERE post_id IN (7, 8)") == [(7, 0, used)]


def test_undo_of_an_added_row_cascades_nowhere_and_spares_a_count_that_has_moved(app):
    forum = Forum(app, ["post_stat"])
    forum.sql("DELETE FROM post_stat WHERE post_id IN (7, 8)")
    number = app.repair()["run"]
    forum.sql("""CREATE TABLE child (post_id BIGINT,
                 FOREIGN KEY (post_id) REFERENCES post_stat (post_id) ON DELETE CASCADE)""",
              "INSERT INTO child VALUES (8)", LIKE, UPSERT)
    likes = app.sql.value("SELECT likes FROM post_stat WHERE post_id = 7")
    app.undo(number, "incomplete")
    assert app.sql("SELECT likes FROM post_stat WHERE post_id IN (7, 8) ORDER BY post_id") == [(likes,), (0,)]
    assert app.sql("SELECT * FROM child") == [(8,)]


def test_an_added_row_gets_its_values_and_a_snowflake_id(app):
    forum = Forum(app, ["post_meta"])
    forum.sql("ALTER TABLE post_meta MODIFY id BIGINT, DROP KEY post_id, ADD KEY (post_id), ADD label TEXT",
              "ALTER TABLE post_meta ADD made DATETIME(6) DEFAULT CURRENT_TIMESTAMP(6)")
    forum.damage()
    assert "snowflake = id" in app.run("repair").expect(2).err
    app.configure({"counter post_meta": {"snowflake": "id", "snowflake_worker": 5,
                                         "insert": "name = 'likes', label = CONCAT('p', {owner})"}})
    number = app.repair()["run"]
    forum.assert_right()
    assert app.sql("SELECT label, id >> 12 & 1023 FROM post_meta WHERE label IS NOT NULL") == [("p7", 5)]
    app.undo(number)
    assert app.sql("SELECT name FROM post_meta WHERE post_id = 7") == [("colour",)]


def test_a_row_that_cannot_be_added_does_not_stop_the_others(app):
    forum = Forum(app, ["post_stat"])
    app.configure({"relation likes": {"to_in": None}})
    forum.sql("DELETE FROM post_stat", "ALTER TABLE post_stat ADD FOREIGN KEY (post_id) REFERENCES post (id)",
              "DELETE FROM post_like WHERE post_id = 4")
    assert counts(app.repair(outcome="incomplete"), "post_stat")[3] == 1  # There is no post 99.
    forum.assert_right()


def test_no_row_is_added_beside_one_that_where_leaves_out(app):
    forum = Forum(app, ["post_stat"])
    forum.sql("UPDATE post_stat SET views = 1, likes = 50 WHERE post_id = 7")
    app.configure({"counter post_stat": {"where": "views = 0"}})
    app.repair(outcome="clean")


def test_no_row_is_added_for_the_rows_that_have_no_owner(app):
    forum = Forum(app, ["post_stat"], "text", "text")
    forum.sql("DELETE FROM post_stat", "INSERT INTO comment (post_id) VALUES (''), ('0'), (NULL)")
    app.configure({"relation comments": {"to_in": None}, "counter post_stat": {"of": "comments", "count": "rows"}})
    app.repair()
    assert sorted(app.sql("SELECT post_id, likes FROM post_stat")) == sorted(
        app.sql("SELECT post_id, COUNT(*) FROM comment WHERE post_id IS NOT NULL GROUP BY post_id"))


def test_a_counter_row_that_where_would_not_select_is_never_added(app):
    Forum(app, ["post_meta"]).damage()
    app.configure({"counter post_meta": {"insert": "yes"}})
    before = table_contents(app)
    assert "would not be live" in app.run("repair").expect(2).err
    assert_same_contents(table_contents(app), before)


@pytest.mark.quick
def test_a_partial_table_loses_every_row_of_a_wrong_pair_and_gains_none(app):
    forum = Forum(app, ["feed", "notice"])
    forum.damage()
    repair_undo_redo(forum)
    app.repair()
    forum.sql("INSERT INTO feed (reader, author) SELECT reader, author FROM feed", "DELETE FROM notice")
    app.check()


def test_a_partial_table_can_retire_its_rows(app):
    forum = Forum(app, ["notice"])
    forum.damage()
    forum.sql("ALTER TABLE notice ADD deleted BOOL NOT NULL DEFAULT 0")
    app.configure({"table notice": {"where": "NOT deleted", "remove": "deleted = 1"}})
    damaged = table_contents(app)
    number = app.repair()["run"]
    assert app.sql("SELECT id FROM notice WHERE deleted ORDER BY id") == [(9000,), (9001,), (9002,)]
    app.undo(number)
    assert_same_contents(table_contents(app), damaged)


def test_the_guard_counts_each_row_of_a_partial_table(app):
    forum = Forum(app, ["feed"])
    app.sql.many("INSERT INTO feed (reader, author) VALUES (%s, %s)", [(22, 7)] * 30)
    app.configure({"repair": {"max_delete": 29}})
    assert "would remove 30" in app.repair(outcome="refused")["reason"]
    app.configure({"repair": {"max_delete": 30}})
    app.repair()
    forum.assert_right()


@pytest.mark.parametrize("column, value", [
    ("TIMESTAMP(6) NULL", "'2021-10-31 01:30:00.000001'"), ("BLOB", "x'00ff27'"), ("FLOAT", "0.1"),
    ("VARCHAR(30) CHARACTER SET latin1", "'é''\\\\ {owner} {row.extra}'"), ("DECIMAL(30, 10)", "-1e15"),
    ("JSON", "'{\"a\": \"好\"}'"), ("BIT(9)", "257"), ("ENUM('2', '1')", "'1'"), ("BIGINT UNSIGNED", "~0"),
    ("INT", "NULL"), ("TEXT", "''")])
def test_a_copied_column_arrives_as_it_is(app, column, value):
    forum = Forum(app, ["liker"])
    forum.sql(f"ALTER TABLE post_like ADD extra {column}", f"UPDATE post_like SET extra = {value}",
              f"ALTER TABLE liker ADD extra {column}, ADD note TEXT", "DELETE FROM liker")
    app.configure({"table liker": {"insert": "since = {row.created}, extra = {row.extra}, note = '{row.extra}'"}})
    app.repair()
    assert app.sql("SELECT DISTINCT extra, note FROM liker") == app.sql(
        "SELECT DISTINCT extra, '{row.extra}' FROM post_like")


def test_a_revived_row_takes_the_time_of_the_new_like(app):
    forum = Forum(app, ["liker"])
    forum.sql("ALTER TABLE liker ADD gone BOOL NOT NULL DEFAULT 0",
              "UPDATE liker SET gone = 1, since = '1999-01-01' WHERE post_id IN (7, 8)")
    app.configure({"table liker": {"where": "NOT gone", "remove": "gone = 1",
                                   "revive": "gone = 0, since = {row.created}"}})
    damaged = table_contents(app)
    number = app.repair()["run"]
    assert sorted(app.sql("SELECT post_id, user_id, since FROM liker WHERE NOT gone")) == sorted(
        app.sql(TARGETS["liker"].wanted))
    app.undo(number)
    assert_same_contents(table_contents(app), damaged)


def test_a_row_whose_copy_would_be_null_is_left_and_the_others_are_added(app):
    forum = Forum(app, ["liker"])
    forum.sql("DELETE FROM liker", "UPDATE post_like SET created = NULL WHERE user_id = 7 AND post_id = 7")
    assert counts(app.repair(outcome="incomplete"), "liker")[3] == 1


@pytest.mark.quick
def test_both_rows_of_a_friendship_copy_the_later_follow(app):
    forum = Forum(app, ["friend"])
    forum.sql("DELETE FROM friend")
    repair_undo_redo(forum)


@pytest.mark.parametrize("column, where, yes, no, other, dead", [
    pytest.param("INT", "status > 0", 2, 1, 3, 0, marks=pytest.mark.quick),
    ("ENUM('off', 'one', 'both', 'star')", "status <> 'off'", "both", "one", "star", "off"),
    ("CHAR(1)", "follow.status IN ('2', '1', 's')", "2", "1", "s", "0")])
def test_a_flag_in_the_status_changes_only_its_two_values(app, column, where, yes, no, other, dead):
    forum = Forum(app, [])
    forum.sql("DELETE FROM follow", f"ALTER TABLE follow MODIFY status {column}")
    app.configure({"follow": {"where": where}, "flag mutual": {"column": "status", "yes": yes, "no": no}})
    rows = [(5, 6, no, yes), (6, 5, yes, yes), (5, 7, yes, no), (7, 5, dead, dead), (5, 8, other, other),
            (8, 5, no, yes), (5, 9, other, other), (5, 10, None, None), (10, 5, no, no)]
    app.sql.many("INSERT INTO follow (my_user_id, follow_user_id, status) VALUES (%s, %s, %s)",
                 [row[:3] for row in rows])
    damaged = table_contents(app)
    for scope in ([], ["--user", 5]):
        number = app.repair(*scope)["run"]
        assert app.sql("SELECT status FROM follow ORDER BY id") == [row[3:] for row in rows]
        app.check()
        app.undo(number)
        assert_same_contents(table_contents(app), damaged)


def test_a_flag_never_revives_a_follow_that_is_withdrawn_at_the_last_moment(app, relay):
    forum = Forum(app, ["mutual"])
    row = app.sql.value("SELECT MIN(id) FROM follow WHERE status = 2")
    forum.sql(f"UPDATE follow SET status = 1 WHERE id = {row}")
    other = app.connect()
    relay.before(r"\bUPDATE\b", lambda: other(f"UPDATE follow SET status = 0 WHERE id = {row}"))
    app.run("repair")
    assert app.sql.value(f"SELECT status FROM follow WHERE id = {row}") == 0


def test_undo_of_a_flag_never_revives_a_withdrawn_follow(app):
    forum = Forum(app, ["mutual"])
    forum.damage()
    number = app.repair()["run"]
    forum.sql("UPDATE follow SET status = 0 WHERE my_user_id = 7")
    before = table_contents(app)
    app.undo(number, "incomplete")
    assert_same_contents(table_contents(app), before)


def test_a_flag_whose_no_would_end_the_follow_is_refused(app):
    Forum(app, ["mutual"]).damage()
    app.configure({"flag mutual": {"no": 0}})
    assert "would change the truth" in app.run("repair").expect(2).err
