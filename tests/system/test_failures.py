"""Servers that fail, and reads that end early."""

import re
import threading

import pytest

from application import counts, report_of
from relay import CACHE_WRITE, FOLLOW_READ, FRIEND_READ, OBSERVATION, TABLE_WRITE, ServerError
from support import wait_until

QUERY_INTERRUPTED = 1317


@pytest.mark.threads
@pytest.mark.parametrize("read", [FOLLOW_READ, FRIEND_READ], ids=["follow", "friend"])
@pytest.mark.parametrize("error", [None, QUERY_INTERRUPTED], ids=["hung up", "killed"])
@pytest.mark.parametrize("times", [1, 10**6], ids=["once", "always"])
def test_a_stream_cut_among_its_rows_is_never_a_shorter_table(app, relay, read, error, times):
    app.fill()
    relay.cut_replies(read, error, times)
    report = report_of(app.run("repair", "--json", "--force"), *["clean"] * (times == 1), "failed", "incomplete")
    assert relay.cuts > 0
    assert relay.seen(TABLE_WRITE) == []
    if report["outcome"] == "clean":
        assert report["follow_rows"] == app.sql.value("SELECT COUNT(*) FROM follow")
        assert report["targets"]["friend"]["checked"] == len(app.rows())
    app.assert_right()


@pytest.mark.quick
@pytest.mark.parametrize("kill", ["KILL QUERY", "KILL CONNECTION"])
def test_a_load_that_an_operator_kills_is_retried_or_fails(app, kill):
    app.fill()
    gate = f"'{app.database}-gate'"
    app.configure({"repair": {"workers": 1},
                   "follow": {"where": f"IF(my_user_id = 150, GET_LOCK({gate}, 100) + RELEASE_LOCK({gate}), 1)"}})
    app.sql(f"DO GET_LOCK({gate}, 0)")
    run = app.start("repair", "--json", "--force")
    reader = wait_until(lambda: app.sql("SELECT id FROM information_schema.processlist WHERE state = 'User lock'"))
    app.sql(f"{kill} {reader[0][0]}")
    app.sql(f"DO RELEASE_LOCK({gate})")
    report_of(run.wait(), "clean", "failed")
    app.assert_right()


@pytest.mark.parametrize("error", [1205, 1213, 1020, 3572])
def test_a_lock_error_at_any_statement_is_retried(app, relay, error):
    def fail():
        raise ServerError(error)

    app.configure({"repair": {"workers": 1}})
    app.fill(users=12, follows=4)
    data_statement = "|".join([FOLLOW_READ, FRIEND_READ, TABLE_WRITE, r"^\W*COMMIT"])
    app.damage(missing=1, extra=1)
    app.repair()
    statements = len(relay.seen(data_statement))
    assert statements >= 6
    for position in range(statements):
        app.damage(missing=1, extra=1)
        relay.requests.clear()
        relay.before(data_statement, fail, skip=position)
        result = app.run("repair", "--json")
        assert result.code == 0, f"after {relay.seen(data_statement)[position]}: {result}"
        assert counts(result.json, "friend") == (1, 1, 2, 0)
        app.assert_right()


@pytest.mark.parametrize("table, moment", [
    ("follow", FOLLOW_READ + ".*my_user_id"), ("friend", FRIEND_READ + ".*my_user_id"),
    ("follow", OBSERVATION), ("friend", TABLE_WRITE)], ids=["load", "scan", "observation", "write"])
def test_a_table_that_is_locked_for_a_moment_is_waited_for(app, relay, table, moment):
    app.configure({"repair": {"workers": 1}})
    app.fill()
    app.damage(extra=0)
    sql = app.connect()
    release = threading.Timer(1.3, sql, ["UNLOCK TABLES"])
    relay.before(moment, lambda: (sql(f"LOCK TABLES {table} WRITE"), release.start()))
    app.repair()
    release.join()
    app.assert_right()


def test_a_row_that_the_server_rejects_is_left_and_the_rest_is_repaired(app):
    app.fill()
    app.damage(missing=20)
    a, b = min(app.truth() - set(app.rows()))
    app.sql(f"""CREATE TRIGGER picky BEFORE INSERT ON friend FOR EACH ROW
        IF NEW.my_user_id = {a} AND NEW.friend_user_id = {b} THEN
            SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'not this pair'; END IF""")
    result = app.run("repair", "--json")
    assert counts(report_of(result, "incomplete"), "friend") == (20, 10, 29, 1)
    assert "not this pair" in result.out + result.err


def test_a_write_that_has_no_effect_is_not_counted_as_fixed(app):
    app.add_follows([(1, 2), (2, 1)])
    app.sql("CREATE TRIGGER astray BEFORE INSERT ON friend FOR EACH ROW SET NEW.my_user_id = NEW.my_user_id + 100")
    assert counts(app.repair(outcome="incomplete"), "friend")[2:] == (0, 2)


@pytest.mark.parametrize("command", ["check", "repair"])
def test_an_unreachable_database_fails_and_is_named(app, command):
    app.configure({"mysql": {"socket": app.folder / "absent.sock"}})
    assert "absent.sock" in report_of(app.run(command, "--json"), "failed")["reason"]


@pytest.mark.threads
def test_a_database_that_dies_before_the_writes_fails_and_leaves_redis_alone(new_app, new_mysql, new_relay):
    app = new_app(new_mysql())
    app.configure({"repair": {"workers": 1}})
    app.fill()
    app.damage()
    members = app.members()
    new_relay(app).before(OBSERVATION, app.mysql.kill)
    app.repair(outcome="failed")
    assert app.members() == members


@pytest.mark.quick
def test_with_redis_down_the_table_is_repaired_and_the_run_is_not_complete(app):
    app.fill()
    app.damage()
    app.configure({"redis": {"socket": app.folder / "absent.sock"}})
    app.check(outcome="failed")
    report = app.repair(outcome="incomplete")
    assert counts(report, "friend") == (10, 10, 20, 0)
    assert "absent.sock" in report["targets"]["friends"]["error"]
    app.assert_right(cache=False)
    assert re.search("incomplete", app.run("repair").expect(1).out, re.IGNORECASE)


@pytest.mark.threads
def test_redis_dying_in_mid_run_still_leaves_the_table_repaired(new_app, new_redis, new_relay):
    app = new_app(cache=new_redis())
    app.configure({"repair": {"workers": 2, "slice": 50}, "redis": {"timeout": "3s"}})
    app.fill()
    app.damage()
    new_relay(app).before(OBSERVATION, app.cache.kill)
    app.repair(outcome="incomplete")
    app.assert_right(cache=False)


def test_a_connection_to_redis_that_drops_at_a_write_is_no_success_with_drift(app, redis_relay):
    app.fill()
    app.damage()
    redis_relay.before(CACHE_WRITE, lambda: app.redis.execute_command("CLIENT KILL TYPE normal"))
    report = report_of(app.run("repair", "--json"), "repaired", "incomplete")
    app.assert_right(cache=report["outcome"] == "repaired")


@pytest.mark.quick
def test_members_that_a_full_redis_cannot_add_are_left(new_app, new_redis):
    app = new_app(cache=new_redis())
    app.befriend((1, 2), (1, 3), (4, 5))
    app.remove_members([(1, 2)])
    app.add_members([(4, 6)])
    app.redis.config_set("maxmemory", 1)
    assert counts(app.repair(outcome="incomplete"), "friends") == (1, 1, 1, 1)
    assert app.members() == app.truth() - {(1, 2)}
