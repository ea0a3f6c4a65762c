"""Work on a few users sees little of the data, and must be as right and as frugal as a full run."""

import re
import time
from contextlib import suppress
from pathlib import Path

import pytest

from application import both_ways, counts, report_of
from daemons import Clock, run, serve
from programs import BUILD
from shapes import ENCODINGS
from support import wait_until
from watches import needs_binlog, shared_server, watch

mysql_server = pytest.fixture(scope="module")(shared_server)

SANITIZED = re.search(r"^(AM_)?CFLAGS = .*-fsanitize", (BUILD / "Makefile").read_text(), re.MULTILINE)
FANS = 400_000
LIMIT_MB = 40

integer = ENCODINGS["jdk integer"]


@pytest.fixture
def java(new_app, new_redis):
    """Ids are BIGINT, yet members are Integers, in two keys among so many that a sample misses them."""
    app = new_app(cache=new_redis())
    app.configure({"table friend": None, "cache friends": {"member_format": "jdk"}})
    app.add_follows(both_ways([(1, 2)]))
    app.redis.sadd("friend:1", integer(2))
    app.redis.sadd("friend:2", integer(1))
    app.redis.eval("for n = 1, 300000 do redis.call('SET', 'session:' .. n, '') end", 0)
    return app


def assert_new_friends_are_integers(app):
    wait_until(lambda: app.redis.exists("friend:3", "friend:4") == 2, "the new keys")
    assert [app.redis.smembers(f"friend:{user}") for user in (3, 4)] == [{integer(4)}, {integer(3)}]


@pytest.mark.parametrize("seen", [True, False], ids=["after a full run", "with no full run"])
def test_a_repair_of_one_user_writes_the_java_class_of_the_other_members(java, seen):
    if seen:
        java.repair(outcome="clean")
    java.add_follows(both_ways([(3, 4)]))
    java.repair("--user", 3)
    assert_new_friends_are_integers(java)


def test_the_java_class_is_remembered_while_no_key_shows_it(java):
    java.repair(outcome="clean")
    java.redis.flushall()
    java.add_follows(both_ways([(3, 4)]))
    java.repair("--user", 3)
    assert_new_friends_are_integers(java)


def test_a_retry_writes_the_java_class_of_the_other_members(java):
    clock = Clock(java.folder, "2027-06-01 01:00:00")
    daemon = serve(java, env=clock.env)
    java.add_follows(both_ways([(3, 4)]))
    locker = java.connect()
    locker("BEGIN")
    locker("SELECT * FROM follow WHERE my_user_id = 3 AND follow_user_id = 4 FOR UPDATE")
    run(daemon, outcome="incomplete")
    locker("COMMIT")
    clock.step("2027-06-01 02:00:00")
    assert_new_friends_are_integers(java)


@needs_binlog
@pytest.mark.parametrize("seen", [True, False], ids=["after a full run", "with no full run"])
def test_the_watch_writes_the_java_class_of_the_other_members(java, seen):
    if seen:
        java.repair(outcome="clean")
    watch(java)
    java.add_follows(both_ways([(3, 4)]))
    assert_new_friends_are_integers(java)


def run_within_the_limit(app, *arguments):
    process, peak_kb = app.start(*arguments, "--json"), 0
    while process.running():
        with suppress(OSError):
            status = Path(f"/proc/{process.pid}/status").read_text()
            peak_kb = max([peak_kb, *map(int, re.findall(r"VmHWM:\s+(\d+)", status))])
        time.sleep(0.01)
    assert 0 < peak_kb / 1024 <= LIMIT_MB * 1.1, arguments
    return process.wait()


@pytest.fixture
def famous(app):
    """User 1 has very many followers, and follows the first and the last of them."""
    if SANITIZED:
        pytest.skip("sanitizers use memory of their own")
    app.sql("SET sql_log_bin = 0")
    app.add_numbered_follows(FANS, "n + 1", "1")
    app.add_follows([(1, 2), (1, FANS + 1)])
    app.configure({"repair": {"memory_limit": f"{LIMIT_MB}M"}})
    return app


def test_a_user_with_very_many_followers_is_explained_and_repaired_within_memory_limit(famous):
    explanation = run_within_the_limit(famous, "explain", 1).expect(0).json
    assert (explanation["follow"]["followers"], len(explanation["targets"]["friend"]["entries"])) == (FANS, 4)
    report = report_of(run_within_the_limit(famous, "repair", "--user", 1), "repaired")
    assert counts(report, "friend") == counts(report, "friends") == (4, 0, 4, 0)
    famous.assert_right()


def test_a_lost_set_of_very_many_followers_is_explained_and_made_within_memory_limit(famous):
    famous.configure({"table friend": None, "cache friends": None,
                      "cache fans": {"holds": "followers", "key": "fans:{id}", "mode": "mirror"}})
    run_within_the_limit(famous, "explain", 1).expect(0)
    report_of(run_within_the_limit(famous, "repair", "--user", 1), "repaired")
    assert famous.redis.scard("fans:1") == FANS


def test_explain_lists_a_thousand_wrong_entries_a_target_and_counts_the_rest(app):
    app.befriend(*((1, other) for other in range(2, 702)))
    app.sql("DELETE FROM friend")
    app.remove_members([(1, 2)])
    targets = app.run("explain", 1, "--json").expect(0).json["targets"]
    assert (len(targets["friend"]["entries"]), targets["friend"].get("more")) == (1000, 400)
    assert len(targets["friends"]["entries"]) == 1 and not targets["friends"].get("more")
    assert "400 more" in app.run("explain", 1).expect(0).out
