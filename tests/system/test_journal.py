"""The state database: private, durable before any write, versioned, and kept for a while."""

import resource
import signal
import sqlite3
import stat
from contextlib import closing
from pathlib import Path

import pytest

from application import both_ways, report_of
from campaign import IGNORING_FILE_LIMIT
from contents import assert_same_contents, contents
from programs import MUTUALD, Process
from relay import CACHE_WRITE, OBSERVATION, TABLE_WRITE
from support import wait_until

FORMAT_1 = Path(__file__).with_name("state-format-1.sql")


def runs(app):
    return {run["run"]: run["outcome"] for run in app.run("history", "--json").expect(0).json}


def start_held(app, relay, pattern, action, argv=(), skip=0):
    """Start a repair, and give it to `action` while its request is held."""
    started = []
    relay.before(pattern, lambda: action(wait_until(lambda: started)[0]), skip)
    started.append(Process([*argv, MUTUALD, "-c", app.config, "repair", "--json"]))
    return started[0]


@pytest.fixture
def damaged(app):
    app.fill(40)
    app.damage()
    return contents(app)


def test_the_state_is_private_whatever_the_umask(app, damaged, relay):
    modes = {}
    relay.before(TABLE_WRITE, lambda: modes.update(
        (path.name, stat.S_IMODE(path.stat().st_mode)) for path in [app.state_dir, *app.state_dir.iterdir()]))
    app.run("repair", umask=0).expect(0)
    assert modes == {"state": 0o700, "state.db": 0o600, "state.db-wal": 0o600, "state.db-shm": 0o600}


def test_the_state_holds_no_password(new_app, new_redis):
    app = new_app(cache=new_redis())
    app.add_follows(both_ways([(1, 2)]))
    app.redis.config_set("requirepass", "open-sesame")
    app.configure({"redis": {"password": "open-sesame"}})
    app.repair()
    assert [path.name for path in app.state_dir.iterdir() if b"sesame" in path.read_bytes()] == []


@pytest.mark.parametrize("obstacle", ["file_for_folder", "folder_for_file", "not_a_database"])
def test_without_a_journal_nothing_is_written(app, damaged, obstacle):
    if obstacle == "file_for_folder":
        app.state_dir.touch()
    elif obstacle == "folder_for_file":
        (app.state_dir / "state.db").mkdir(parents=True)
    else:
        app.state_dir.mkdir()
        (app.state_dir / "state.db").write_text("notes\n" * 1000)
    assert "[state] dir" in app.repair("--force", outcome="failed")["reason"]
    assert_same_contents(contents(app), damaged)
    app.check(outcome="drift")


@pytest.mark.parametrize("moment", [OBSERVATION, TABLE_WRITE], ids=["before_any_write", "after_some"])
def test_once_the_disk_is_full_nothing_is_written_that_undo_would_miss(app, damaged, relay, moment):
    app.configure({"repair": {"slice": 4, "workers": 1}})
    repair = start_held(app, relay, moment, lambda it: resource.prlimit(it.pid, resource.RLIMIT_FSIZE, (4096, 4096)),
                        IGNORING_FILE_LIMIT)
    assert "journal" in report_of(repair.wait(), "failed")["reason"]
    assert (contents(app) == damaged) == (moment == OBSERVATION)
    app.check(outcome="drift")
    app.run("undo", 1).expect(0)
    assert_same_contents(contents(app), damaged)


@pytest.mark.parametrize("command", [["repair"], ["undo", 1], ["history"], ["serve"]], ids=lambda words: words[0])
def test_a_newer_format_is_refused_and_left_alone(app, command):
    app.repair(outcome="clean")
    app.add_follows(both_ways([(1, 2)]))
    app.state_sql("PRAGMA user_version = 99")
    before = (app.state_dir / "state.db").read_bytes()
    result = app.run(*command).expect(2)
    assert "format 99" in result.err and "Upgrade" in result.err
    assert (app.state_dir / "state.db").read_bytes() == before and app.rows() == []


def test_runs_expire_after_keep_and_their_numbers_are_not_used_again(app, damaged):
    app.configure({"state": {"keep": "10d"}})
    app.repair()
    app.damage()
    app.repair()
    app.state_sql("UPDATE run SET started = started - 86400 * CASE id WHEN 1 THEN 11 ELSE 9 END")
    app.repair(outcome="clean")
    assert runs(app) == {2: "repaired", 3: "clean"}
    assert app.state_sql("SELECT DISTINCT run FROM batch") == [(2,)]
    assert "expired" in app.run("undo", 1).expect(2).err
    app.state_sql("UPDATE run SET started = 0")
    assert [app.repair(outcome="clean")["run"]] == list(runs(app)) and min(runs(app)) > 3


def test_undo_pauses_unattended_runs(app, damaged):
    app.repair()
    paused = "SELECT value FROM setting WHERE name = 'paused'"
    assert app.state_sql(paused) == []
    assert "mutualctl resume" in app.run("undo", 1).expect(0).out
    assert app.state_sql(paused) == [("run 1 was undone",)]


def test_after_kill_9_the_next_repair_fails_that_run_and_finishes_its_work(app, damaged, redis_relay):
    start_held(app, redis_relay, CACHE_WRITE, lambda it: it.signal(signal.SIGKILL)).wait().expect(-signal.SIGKILL)
    app.repair("--user", 9999, outcome="clean")
    assert runs(app) == {1: "failed", 2: "clean"}
    assert app.state_sql("SELECT COUNT(*) FROM retry WHERE target = 'friends'")[0][0] > 0
    report_of(app.run("repair", "--json"), "repaired", "clean")
    app.assert_right()
    assert app.state_sql("SELECT COUNT(*) FROM retry") == [(0,)]


def test_history_does_not_call_a_killed_run_running(app, damaged, relay):
    def look_then_kill(repair):
        seen.update(runs(app))
        repair.signal(signal.SIGKILL)

    seen = {}
    start_held(app, relay, TABLE_WRITE, look_then_kill).wait().expect(-signal.SIGKILL)
    assert (seen, runs(app)) == ({1: "running"}, {1: "failed"})


def build_the_data_of_format_1(app):
    """As it was before run 1 of FORMAT_1. Neither may change: users have such databases."""
    app.sql("ALTER TABLE friend ADD photo BLOB, ADD weight FLOAT, ADD since TIMESTAMP NULL")
    app.sql("ALTER TABLE follow ADD is_mutual BOOL NOT NULL DEFAULT 0")
    app.sql("CREATE TABLE user (id BIGINT PRIMARY KEY, fans INT)")
    app.sql("INSERT INTO user VALUES (1, 9), (2, NULL)")
    app.add_follows(both_ways([(1, 2)]))
    app.sql("INSERT INTO friend VALUES (7, -3, 4, 'é😀', x'00ff', 0.1, FROM_UNIXTIME(1600000000))")
    app.redis.zadd("friend:-3", {4: 2.5})
    app.redis.expire("friend:-3", 100000)
    app.configure({"cache friends": {"type": "zset", "score": "id"}, "flag mutual": {},
                   "counter fans": {"holds": "followers", "column": "fans"}, "repair": {"workers": 1}})


@pytest.fixture
def before_format_1(app):
    """The data and the state as run 1 of FORMAT_1 left them. Returns the contents before that run."""
    build_the_data_of_format_1(app)
    before = contents(app)
    app.sql("DELETE FROM friend")
    app.sql("INSERT INTO friend (id, my_user_id, friend_user_id) VALUES (8, 1, 2), (9, 2, 1)")
    app.sql("UPDATE follow SET is_mutual = 1")
    app.sql("UPDATE user SET fans = 1")
    app.redis.delete("friend:-3")
    app.redis.zadd("friend:1", {2: 2})
    app.redis.zadd("friend:2", {1: 2})
    app.state_dir.mkdir()
    with closing(sqlite3.connect(app.state_dir / "state.db")) as db:
        db.executescript(FORMAT_1.read_text())
    app.state_sql("UPDATE run SET database = ?", app.database)
    return before


def test_a_database_of_format_1_opens_and_undoes(app, before_format_1):
    assert len(app.run("history", 1, "--json").expect(0).json["changes"]) == 10
    app.run("undo", 1).expect(0)
    assert_same_contents(contents(app), before_format_1)


def test_an_undo_of_format_1_skips_a_pair_whose_follows_no_longer_call_for_the_change(app, before_format_1):
    app.sql("UPDATE user SET fans = 1")
    app.add_follows([(3, 1)])
    app.run("undo", 1).expect(1)
    assert app.sql("SELECT fans FROM user ORDER BY id") == [(1,), (None,)]


def test_the_migration_keeps_what_the_guard_and_undo_go_by(app, before_format_1):
    budget = '{"time": 7200, "spent": {"friend": [3.0, 5.5]}}'
    app.state_sql("REPLACE INTO setting VALUES ('watch_budget', ?), ('last_success', (SELECT report FROM run))", budget)
    app.state_sql("""INSERT INTO run VALUES (2, 0, 0, 0, '{"kind": "undo", "undoes": 1, "exit": 4}', NULL, NULL),
        (3, 0, 1, 0, 'damaged', NULL, NULL)""")
    assert len(app.run("history", "--json").expect(0).json) == 3
    with closing(sqlite3.connect(app.state_dir / "state.db")) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (3,)
        assert db.execute("SELECT undoes, finished FROM run").fetchall() == [(None, 1), (1, 0), (None, 0)]
        assert db.execute("SELECT * FROM spent").fetchall() == [("friend", 0, 2, 3), ("friend", 1, 2, 5)]
        assert db.execute("SELECT size, follows FROM profile WHERE target = 'fans'").fetchone() == (2, 2)
