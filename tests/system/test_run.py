"""check and repair on a quiet database: what they find, write and print."""

import os
import pty
import re
import select

import pytest

from application import both_ways, counts, report_of
from relay import CACHE_WRITE, FRIEND_READ, TABLE_WRITE
from support import wait_until


@pytest.mark.quick
@pytest.mark.parametrize("command", ["check", "repair"])
def test_right_data_is_clean_and_is_not_written(app, relay, redis_relay, command):
    app.fill()
    report = report_of(app.run(command, "--json"), "clean")
    assert report["follow_rows"] == app.sql.value("SELECT COUNT(*) FROM follow")
    for target in ("friend", "friends"):
        assert report["targets"][target]["checked"] == len(app.truth())
        assert counts(report, target) == (0, 0, 0, 0)
    assert relay.seen(TABLE_WRITE) == redis_relay.seen(CACHE_WRITE) == []


def test_empty_tables_and_an_empty_cache_are_clean(app):
    assert app.check()["follow_rows"] == 0
    app.repair(outcome="clean")


@pytest.mark.quick
def test_check_counts_drift_and_keeps_no_state(app):
    app.fill()
    app.damage(missing=7, extra=5, cache=False)
    app.damage(missing=3, extra=2, table=False)
    before = app.snapshot()
    report = app.check(outcome="drift")
    assert counts(report, "friend")[:3] == (7, 5, 0)
    assert counts(report, "friends")[:3] == (3, 2, 0)
    assert report["run"] is None
    assert app.snapshot() == before
    assert not app.state_dir.exists()


def test_check_needs_only_the_right_to_read(app, cleanup):
    app.fill()
    app.damage()
    app.sql("CREATE USER only_reads@localhost")
    cleanup.callback(app.sql, "DROP USER only_reads@localhost")
    app.sql(f"GRANT SELECT ON {app.database}.* TO only_reads@localhost")
    app.redis.execute_command("ACL SETUSER only_reads on >secret ~* +@read +@connection +info +role")
    cleanup.callback(app.redis.execute_command, "ACL DELUSER only_reads")
    app.configure({"mysql": {"user": "only_reads"}, "redis": {"user": "only_reads", "password": "secret"}})
    report = app.check(outcome="drift")
    assert counts(report, "friend")[:2] == counts(report, "friends")[:2] == (10, 10)


@pytest.mark.quick
@pytest.mark.threads
@pytest.mark.parametrize("workers, users_a_slice", [(1, 5000), (4, 7), (3, 1)])
def test_repair_writes_only_the_wrong_rows(app, workers, users_a_slice):
    app.configure({"repair": {"workers": workers, "slice": users_a_slice}})
    app.fill()
    app.damage(missing=30, extra=20)
    truth = app.truth()
    right_rows = {row for row in app.snapshot()[0] if row[1:3] in truth}
    report = app.repair()
    assert counts(report, "friend") == counts(report, "friends") == (30, 20, 50, 0)
    app.assert_right()
    assert right_rows <= set(app.snapshot()[0])
    app.check()


@pytest.mark.threads
def test_an_empty_table_and_cache_are_filled(app):
    app.configure({"repair": {"workers": 3, "slice": 100}})
    app.fill(users=600)
    app.sql("TRUNCATE friend")
    app.redis.flushall()
    total = len(app.truth())
    report = app.repair()
    assert counts(report, "friend") == counts(report, "friends") == (total, 0, total, 0)
    app.assert_right()


@pytest.mark.parametrize("damaged, sound", [("friend", "friends"), ("friends", "friend")])
def test_drift_in_one_target_alone_is_found(app, damaged, sound):
    app.fill()
    app.damage(table=damaged == "friend", cache=damaged == "friends")
    report = app.repair()
    assert counts(report, damaged) == (10, 10, 20, 0)
    assert counts(report, sound) == (0, 0, 0, 0)
    app.assert_right()


def test_a_table_needs_no_redis(app):
    app.configure({"redis": None, "cache friends": None})
    app.fill()
    app.damage()
    assert list(app.repair()["targets"]) == ["friend"]
    app.assert_right(cache=False)


def test_runs_count_from_one_and_checks_do_not_count(app):
    app.befriend((1, 2))
    assert app.repair(outcome="clean")["run"] == 1
    app.check()
    assert app.repair(outcome="clean")["run"] == 2


def test_list_prints_each_difference_once(app):
    app.befriend((1, 2), (3, 4))
    app.remove_rows([(1, 2)])
    app.add_rows([(1, 3)])
    app.remove_members([(4, 3)])
    app.add_members([(9, 1)])
    assert sorted(app.run("check", "--list").expect(1).out.splitlines()) == [
        "friend\textra\t1\t3", "friend\tmissing\t1\t2", "friends\textra\t9\t1", "friends\tmissing\t4\t3"]


@pytest.mark.threads
def test_list_from_many_workers_is_complete(app):
    app.configure({"repair": {"workers": 4, "slice": 10}})
    app.fill()
    app.damage(missing=300, extra=300)
    truth, expected = app.truth(), []
    for target, held in (("friend", set(app.rows())), ("friends", app.members())):
        expected += [f"{target}\tmissing\t{a}\t{b}" for a, b in truth - held]
        expected += [f"{target}\textra\t{a}\t{b}" for a, b in held - truth]
    assert sorted(app.run("check", "--list").expect(1).out.splitlines()) == sorted(expected)


@pytest.mark.quick
def test_user_covers_both_ends_of_that_users_pairs_and_no_others(app):
    app.befriend((1, 9))
    app.add_follows(both_ways([(1, 2), (3, 4)]))
    app.add_rows(both_ways([(1, 5), (6, 7)]))
    app.add_members(both_ways([(1, 5), (6, 7)]))
    assert counts(app.check("--user", 1, outcome="drift"), "friend")[:2] == (2, 2)
    report = app.repair("--user", 1)
    assert counts(report, "friend") == counts(report, "friends") == (2, 2, 4, 0)
    assert set(app.rows()) == app.members() == set(both_ways([(1, 2), (1, 9), (6, 7)]))


def test_user_finds_a_row_that_names_the_user_only_as_member(app):
    app.befriend((1, 2))
    app.add_rows([(7, 1)])
    app.repair("--user", 1)
    app.assert_right()


def test_users_may_be_repeated_and_may_share_a_pair(app):
    app.add_follows(both_ways([(1, 2), (3, 4)]))
    report = app.repair("--user", 1, "--user", 2, "--user", 1, "--user", 4)
    assert counts(report, "friend") == (4, 0, 4, 0)
    app.assert_right()


def test_user_without_follows_is_not_mistaken_for_an_empty_follow_table(app):
    app.befriend((1, 2))
    app.add_rows(both_ways([(7, 8)]))
    app.repair("--user", 7)
    app.assert_right()
    app.check("--user", 12345)


@pytest.mark.parametrize("text", ["abc", "", "1 OR 1=1", "1.5", "99999999999999999999999"])
def test_user_that_is_no_integer_id_is_a_usage_error(app, text):
    app.add_follows(both_ways([(0, 1)]))
    result = app.run("repair", "--user", text).expect(2)
    assert text in result.err
    assert app.rows() == []


def test_the_summary_is_short_and_names_targets_and_counts(app):
    app.fill()
    app.damage(missing=37, extra=23)
    result = app.run("repair").expect(0)
    assert re.search(r"\bfriend\b.*\b37\b.*\b23\b", result.out), result
    assert re.search(r"\bfriends\b.*\b37\b.*\b23\b", result.out), result
    assert len(result.out.splitlines()) <= 10
    assert not re.search("[\r\x1b]", result.out + result.err)


@pytest.mark.threads
def test_a_terminal_shows_progress_while_json_stays_clean(app, relay, cleanup):
    app.fill()
    app.damage()
    screen, terminal = pty.openpty()
    cleanup.callback(os.close, screen)
    cleanup.callback(os.close, terminal)
    shown = bytearray()

    def bar_is_drawn():
        if select.select([screen], [], [], 0)[0]:
            shown.extend(os.read(screen, 4096))
        return re.search(rb"\r[^\n]*\d+ ?%", shown)

    relay.before(FRIEND_READ + ".*my_user_id", lambda: wait_until(bar_is_drawn, "a progress bar", timeout=20))
    report_of(app.run("repair", "--json", stderr=terminal, env={"TERM": "xterm"}), "repaired")
    assert bar_is_drawn()


@pytest.fixture
def with_users(app):
    app.sql("CREATE TABLE user (id BIGINT PRIMARY KEY, deleted TINYINT NOT NULL)")
    app.sql("INSERT INTO user VALUES (1, 0), (2, 0), (3, 1), (5, 0)")
    app.configure({"users": {"table": "user", "id": "id", "where": "deleted = 0"}})
    return app


@pytest.mark.quick
@pytest.mark.parametrize("scope", [(), ("--user", 1)])
def test_follows_of_missing_and_dead_users_count_for_nothing(with_users, scope):
    app = with_users
    app.befriend((1, 2), (1, 3), (1, 4))
    app.add_follows(both_ways([(1, 5), (3, 5)]))
    assert counts(app.repair(*scope), "friend") == (2, 4, 6, 0)
    assert set(app.rows()) == app.members() == set(both_ways([(1, 2), (1, 5)]))


def test_an_emptied_users_table_is_refused(with_users):
    app = with_users
    app.fill()
    app.sql("TRUNCATE user")
    before = app.snapshot()
    app.repair(outcome="refused")
    assert app.snapshot() == before


def test_one_users_run_finds_them_under_strangers_in_a_small_table_and_cache(app):
    app.befriend((1, 2), (3, 4))
    app.add_rows([(3, 1)])
    app.add_members([(4, 1), (99, 1)])
    report = app.repair("--user", 1)
    assert (counts(report, "friend"), counts(report, "friends")) == ((0, 1, 1, 0), (0, 2, 2, 0))
    app.assert_right()


def test_a_list_as_json_is_one_document_with_each_difference(app):
    app.fill()
    assert app.check("--list")["differences"] == []
    app.damage(missing=3, extra=4)
    kinds = sorted(each["kind"] for each in app.check("--list", outcome="drift")["differences"])
    assert kinds == ["extra"] * 8 + ["missing"] * 6
