"""A write of ours that turns out wrong does not stay to trip the application."""

import time

import pytest

from application import both_ways, counts, report_of
from relay import CACHE_WRITE, TABLE_LOCK_OR_WRITE
from support import wait_until

SETTLE = 3
PAIR = both_ways([(1, 2)])


def calls(app, command):
    return app.redis.info("commandstats").get(f"cmdstat_{command}", {}).get("calls", 0)


@pytest.mark.threads
@pytest.mark.parametrize("target", ["table", "cache"])
@pytest.mark.parametrize("mistake", ["addition", "removal"])
def test_a_write_that_the_next_look_shows_to_be_wrong_is_taken_back_at_once(app, relay, redis_relay, target, mistake):
    app.configure({"repair": {"settle": f"{SETTLE}s"}, "cache friends" if target == "table" else "table friend": None})
    app.befriend((1, 8), (2, 9))
    app.add_follows([(1, 2)])
    if mistake == "addition":
        app.add_follows([(2, 1)])
    else:
        app.add_rows(PAIR)
        app.add_members(PAIR)
    before, added, removed = app.snapshot(), calls(app, "sadd"), calls(app, "srem")
    sql, changed = app.connect(), []

    def change_mind():
        sql("DELETE FROM follow WHERE my_user_id = 2 AND follow_user_id = 1" if mistake == "addition" else
            "INSERT INTO follow (my_user_id, follow_user_id) VALUES (2, 1)")
        changed.append(time.monotonic())

    def wrote_both_ways():
        if target == "table":
            return relay.seen(r"\bINSERT\b.*\bfriend\b") and relay.seen(r"\bDELETE\b.*\bfriend\b")
        return calls(app, "sadd") > added and calls(app, "srem") > removed

    if target == "table":
        relay.before(TABLE_LOCK_OR_WRITE, change_mind)
    else:
        redis_relay.before(CACHE_WRITE, change_mind)
    repair = app.start("repair", "--json")
    wait_until(wrote_both_ways, "the write and its taking back")
    assert time.monotonic() - changed[0] < SETTLE
    report_of(repair.wait(), "repaired", "clean")
    assert app.snapshot() == before


def test_a_row_that_was_removed_by_mistake_comes_back_whole_and_an_undo_keeps_it(app, relay):
    app.configure({"cache friends": None})
    app.befriend((1, 2), (8, 9))
    app.add_rows([(5, 6)])
    before = app.snapshot()
    app.sql("DELETE FROM follow WHERE my_user_id = 2")
    relay.before(TABLE_LOCK_OR_WRITE, lambda: app.add_follows([(2, 1)]))
    app.repair()
    assert app.snapshot()[0] == before[0][:-1]
    app.run("undo", 1)
    assert app.snapshot() == before


@pytest.fixture
def shard(app, request):
    """A table for the fans of even users, which lacks some. Returns the rows that belong there."""
    app.fill(users=40)
    follows = app.sql("SELECT follow_user_id, my_user_id FROM follow ORDER BY 1, 2")
    own = [(user, fan) for user, fan in follows if user % 2 == 0]
    app.sql(f"""CREATE TABLE even_fans (id BIGINT AUTO_INCREMENT PRIMARY KEY, user BIGINT NOT NULL, fan BIGINT NOT NULL,
        KEY (user, fan)) ENGINE = {request.param}""")
    app.sql.many("INSERT INTO even_fans (user, fan) VALUES (%s, %s)", [row for n, row in enumerate(own) if n % 10])
    app.configure({"table even_fans": {"holds": "followers", "owner": "user", "member": "fan",
                                       "where": "user % 2 = 0"}})
    return own


@pytest.mark.parametrize("shard", ["InnoDB", "MyISAM"], indirect=True)
def test_new_rows_that_would_not_be_live_are_left_and_the_rest_are_repaired(app, shard):
    app.damage()
    report = report_of(app.run("repair", "--json"), "incomplete")
    assert app.sql("SELECT user, fan FROM even_fans ORDER BY 1, 2") == shard
    foreign = app.sql.value("SELECT COUNT(*) FROM follow") - len(shard)
    assert counts(report, "even_fans")[2:] == (len(shard[::10]), foreign)
    assert any("where" in note for note in report["notes"])
    app.assert_right()


@pytest.mark.parametrize("shard", ["InnoDB"], indirect=True)
def test_a_new_row_that_would_not_be_live_is_never_committed(app, shard):
    app.sql("CREATE TABLE committed (user BIGINT)")
    app.sql("CREATE TRIGGER noting AFTER INSERT ON even_fans FOR EACH ROW INSERT INTO committed VALUES (NEW.user)")
    app.run("repair")
    assert app.sql("SELECT user % 2, COUNT(*) FROM committed GROUP BY 1") == [(0, len(shard[::10]))]


def test_on_a_slow_server_few_writes_are_made_between_two_looks(app):
    app.configure({"cache friends": None, "repair": {"workers": 1}})
    app.add_numbered_follows(500, "2 * n", "2 * n + 1")
    app.add_numbered_follows(500, "2 * n + 1", "2 * n")
    app.sql("CREATE TRIGGER slow BEFORE INSERT ON friend FOR EACH ROW DO SLEEP(0.003)")
    app.repair()
    assert app.state_sql("SELECT COUNT(*) FROM outcome")[0][0] >= 1000 / 200
