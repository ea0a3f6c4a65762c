"""Redis sets: modes, expiry, strangers and size."""

import re

import pytest

from application import both_ways, counts, report_of
from relay import CACHE_WRITE


@pytest.mark.quick
@pytest.mark.parametrize("scope", [(), ("--user", 1)], ids=["all", "one user"])
@pytest.mark.parametrize("mode, after", [
    ("mirror", {(1, 2), (1, 3), (2, 1), (3, 1)}), ("lazy", {(1, 2), (1, 3)}), ("partial", {(1, 2)})])
def test_the_mode_decides_what_is_added(app, mode, after, scope):
    app.configure({"cache friends": {"mode": mode}})
    app.befriend((1, 2), (1, 3))
    app.redis.flushall()
    app.add_members([(1, 2), (1, 9), (9, 1)])
    assert counts(app.repair(*scope), "friends")[:2] == (len(after) - 1, 2)
    assert app.members() == after
    app.check()


@pytest.mark.quick
@pytest.mark.parametrize("mode", ["mirror", "lazy"])
def test_a_set_whose_only_member_is_replaced_keeps_its_expiry(app, mode):
    app.configure({"cache friends": {"mode": mode}})
    app.befriend((1, 2))
    app.redis.delete("friend:1")
    app.redis.sadd("friend:1", 9)
    app.redis.expire("friend:1", 5000)
    app.repair()
    assert app.redis.smembers("friend:1") == {b"2"}
    assert 4000 < app.redis.ttl("friend:1") <= 5000
    assert app.redis.ttl("friend:2") == -1


def test_a_large_set_that_is_wholly_replaced_keeps_its_expiry(app):
    app.configure({"table friend": None, "cache friends": {"mode": "lazy"}})
    app.add_follows(both_ways((1, n) for n in range(5000, 8000)))
    app.redis.sadd("friend:1", *range(2, 3000))
    app.redis.expire("friend:1", 5000)
    app.repair("--force")
    assert app.members() == {(1, n) for n in range(5000, 8000)}
    assert 4000 < app.redis.ttl("friend:1") <= 5000


@pytest.mark.parametrize("mode", ["mirror", "lazy", "partial"])
def test_a_key_that_expires_just_before_the_write_is_not_recreated_half_full(app, redis_relay, mode):
    app.configure({"cache friends": {"mode": mode}})
    app.befriend((1, 2), (1, 3), (1, 4))
    app.remove_members([(1, 2)])
    app.add_members([(1, 9)])
    redis_relay.before(CACHE_WRITE, lambda: app.redis.delete("friend:1"))
    report = report_of(app.run("repair", "--json"), "repaired", "incomplete", "clean")
    whole = {b"2", b"3", b"4"}
    if mode == "mirror" and report["outcome"] != "incomplete":
        assert app.redis.smembers("friend:1") == whole
    else:
        assert app.redis.smembers("friend:1") in ([set(), whole] if mode == "mirror" else [set()])


@pytest.mark.quick
def test_a_key_of_the_wrong_type_is_reported_and_the_rest_is_repaired(app):
    app.fill()
    app.damage()
    owner = min(app.truth())[0]
    app.redis.set(f"friend:{owner}", "a string")
    result = app.run("repair", "--json")
    assert report_of(result, "incomplete")["targets"]["friends"]["strangers"] == 1
    assert f"friend:{owner}" in result.out + result.err
    assert app.redis.getdel(f"friend:{owner}") == b"a string"
    assert app.members() == {pair for pair in app.truth() if pair[0] != owner}


def test_keys_and_members_that_are_not_ours_are_left_alone(app):
    app.fill()
    keys = ["friend:requests:7", "friend:007", "friend:+7", "friend:", "friend:7 ", "friends:7", "friend:" + "9" * 30]
    for key in keys:
        app.redis.sadd(key, 999)
    members = [b"someone", b"0999", b"", b"9\x009", b"\xff"]
    app.redis.sadd("friend:1", 999, *members)
    report = report_of(app.run("repair", "--json"), "repaired")
    assert counts(report, "friends") == (0, 1, 1, 0)
    assert report["targets"]["friends"]["strangers"] >= len(members)
    assert all(app.redis.smembers(key) == {b"999"} for key in keys)
    assert set(members) <= app.redis.smembers("friend:1")


def test_glob_characters_in_the_key_pattern_are_plain_text(app):
    app.configure({"cache friends": {"key": "f[a]*:{id}"}})
    app.befriend((1, 2))
    app.redis.sadd("f[a]*:7", 1)
    app.redis.sadd("fax:7", 1)
    app.repair()
    assert sorted(app.redis.keys("f[^r]*")) == [b"f[a]*:1", b"f[a]*:2", b"fax:7"]


def assert_no_command_took_a_whole_set(app):
    """Goes by the commands' sizes, not their times, which depend on the machine."""
    entries = app.redis.slowlog_get(10**6)
    assert entries
    for entry in entries:
        more = re.search(rb"\((\d+) more arguments\)", entry["command"])
        assert not more or int(more[1]) < 5000, entry["command"][:60]
        assert not re.match(rb"(?i)(SMEMBERS|DEL) \w+:1$", entry["command"])


def log_commands(app):
    app.redis.config_set("slowlog-max-len", 10**6)
    app.redis.config_set("slowlog-log-slower-than", 0)


@pytest.mark.parametrize("wrong", ["absent", "stale"])
def test_a_set_larger_than_a_lua_call_can_take_is_repaired(app, wrong):
    app.configure({"table friend": None, "cache friends": {"holds": "followers"}})
    app.add_follows([(2, 3)])
    if wrong == "absent":
        app.add_numbered_follows(8001, "n + 10", "1")
    else:
        app.redis.sadd("friend:1", *range(11, 8012))
    app.repair("--force")
    assert app.members() == {(3, 2)} | {(1, n) for n in range(11, 8012) if wrong == "absent"}


def test_a_set_of_a_million_members_is_repaired_in_bounded_commands(new_app, new_redis):
    app = new_app(cache=new_redis())
    app.configure({"table friend": None, "cache friends": {"holds": "followers"}})
    app.sql("ALTER TABLE follow DROP KEY fans, DROP id, DROP KEY pair, ADD PRIMARY KEY (my_user_id, follow_user_id)")
    app.add_numbered_follows(10**6, "n + 10", "1")
    app.redis.eval("for n = 9011, 1000020 do redis.call('SADD', KEYS[1], n) end", 1, "friend:1")
    log_commands(app)
    assert counts(app.repair(), "friends") == (9000, 10, 9010, 0)
    assert_no_command_took_a_whole_set(app)
    assert app.redis.scard("friend:1") == 10**6
    assert app.redis.execute_command("SMISMEMBER friend:1 11 9010 1000010 1000011") == [1, 1, 1, 0]
