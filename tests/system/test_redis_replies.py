"""An answer from Redis that is an error, or has the wrong form, fails the cache and never passes for data."""

import pytest

from application import counts
from topologies import RewritingRelay, Sentinel, ask

ERROR = "{err = 'ERR out of sorts'}"


@pytest.fixture
def rewriter(app, cleanup):
    relay = RewritingRelay(app.cache)
    cleanup.callback(relay.socket.unlink)
    cleanup.callback(relay.close)
    app.configure({"redis": {"socket": relay.socket}})
    return relay


def hello(version="7.0.0", mode="standalone", role="master"):
    return f"{{'server', 'redis', 'version', '{version}', 'mode', '{mode}', 'role', '{role}', 'modules', {{}}}}"


def info(**fields):
    fields = {"used_memory": 1, "maxmemory": 0, "maxmemory_policy": "noeviction", **fields}
    return "'" + "".join(f"{name}:{value}\\r\\n" for name, value in fields.items() if value is not None) + "'"


def failure(app, *scope):
    return app.check(*scope, outcome="failed")["targets"]["friends"]["error"]


def assert_each_fails(app, rewriter, answers):
    for command, wrong in answers.items():
        for lua in [ERROR, *wrong]:
            rewriter.answer(command, lua)
            error = failure(app)
            assert command.split()[0] in error, (command, lua)
            assert ("out of sorts" if lua == ERROR else "not understood") in error, (command, lua)


@pytest.mark.quick
def test_odd_answers_about_sets_and_the_server_fail_a_check(app, rewriter):
    app.befriend((1, 2))
    app.redis.sadd("friend:1", *range(10, 1100))
    app.check(outcome="drift")
    assert_each_fails(app, rewriter, {
        "HELLO": ["{}", "'OK'", hello(version="new"), hello(mode="other"), hello(role="other")],
        "INFO MEMORY": ["nil", "7", "''", info(used_memory=None), info(maxmemory="1gb"), info(maxmemory_policy=None)],
        "INFO STATS": ["'evicted_keys:'"],
        "SCAN": ["{}", "nil", "{'0'}", "{0, {}}", "{'x', {}}", "{'0', 'friend:1'}", "{'0', {1}}"],
        "SRANDMEMBER": ["nil", "0", "'2'", "{2}", "{{'2'}}", "{false}"],
        "SSCAN": ["{}", "{'0'}", "{'', {}}", "{'0', {false}}"],
        "SMISMEMBER": ["{}", "nil", "1", "{1, 1}", "{'1'}"],
        "PTTL": ["nil", "{}", "'-1'", "-3"]})


def test_an_odd_count_of_keys_fails_a_check_of_a_redis_with_a_limit(app, rewriter):
    app.befriend((1, 2))
    app.redis.config_set("maxmemory", "1gb")
    try:
        app.check(outcome="clean")
        assert_each_fails(app, rewriter, {"INFO KEYSPACE": [
            f"'db0:{line}'" for line in ("", "keys=many,expires=0", "keys=2", "keys=2,expires=-1")]})
    finally:
        app.redis.config_set("maxmemory", 0)


def test_odd_answers_about_sorted_sets_fail_a_check(app, rewriter):
    app.configure({"cache friends": {"type": "zset", "score": "id"}})
    app.befriend((1, 2))
    app.redis.flushall()
    app.redis.zadd("friend:1", {str(n): n for n in range(10, 1100)} | {"2": float("inf")})
    app.redis.zadd("friend:2", {"9": 1e300})
    app.check(outcome="drift")
    assert_each_fails(app, rewriter, {"ZRANGE": ["nil", "{2}"], "ZSCAN": ["{'0', {'2'}}", "{'0', {'2', 'high'}}"],
                                      "ZMSCORE": ["{}", "{1}"]})


def test_odd_answers_about_sizes_fail_a_check(new_app, new_redis, cleanup):
    app = new_app(cache=new_redis("--maxmemory", "8mb"))
    relay = RewritingRelay(app.cache)
    cleanup.callback(relay.close)
    app.configure({"redis": {"socket": relay.socket}})
    app.fill(users=20)
    app.check()
    assert_each_fails(app, relay, {"SCARD": ["nil", "-1", "'3'", "{}"]})


@pytest.mark.parametrize("scope", [(), ("--user", 1)], ids=["all", "one user"])
def test_an_error_after_the_survey_is_no_key_of_another_type(app, rewriter, scope):
    app.befriend((1, 2))
    rewriter.answer("SRANDMEMBER", ERROR, skip=2)
    assert "out of sorts" in failure(app, *scope)


@pytest.mark.parametrize("lua", [ERROR, "nil", "{}", "{1}", "{1, 2}", "{1, 1, 'text'}"])
def test_an_odd_answer_to_a_write_fails_the_cache_and_the_table_is_repaired(app, rewriter, lua):
    app.fill(users=20)
    app.damage(missing=2, extra=2)
    rewriter.answer("EVAL", lua)
    report = app.repair(outcome="incomplete")
    assert "EVAL" in report["targets"]["friends"]["error"] and counts(report, "friends")[2] == 0
    app.assert_right(cache=False)


@pytest.mark.quick
def test_what_was_written_beside_an_error_can_be_undone(new_app, new_redis):
    app = new_app(cache=new_redis("--rename-command", "SREM", "SREM2"))
    app.configure({"repair": {"workers": 1}})
    app.befriend((1, 2), (1, 3), (4, 5), (4, 6))
    for key, member in ("friend:1", 2), ("friend:4", 5):
        app.redis.execute_command("SREM2", key, member)
    app.add_members([(1, 9)])
    before = app.members()
    report = app.repair(outcome="incomplete")
    assert "EVAL" in report["targets"]["friends"]["error"]
    assert app.members() == before | {(1, 2), (4, 5)}
    ask(app.cache, "SAVE")
    app.cache.options = []
    app.cache.restart()
    app.run("undo", report["run"]).expect(0)
    assert app.members() == before


@pytest.mark.parametrize("command, lua, settings", [
    ("HELLO", hello(version="6.0.20"), {}),
    ("HELLO", "{err = 'ERR unknown command `HELLO`, with args beginning with: `2`'}", {}),
    ("AUTH", "{err = \"ERR wrong number of arguments for 'auth' command\"}", {"user": "u", "password": "p"})],
    ids=["6.0", "5", "5 with a user"])
def test_a_redis_that_is_too_old_is_told_so(app, rewriter, command, lua, settings):
    app.configure({"redis": settings})
    rewriter.answer(command, lua)
    words = "too old: mutuald needs Redis 6.2 or later"
    assert words in failure(app)
    assert words in app.run("doctor").expect(1).out


def test_doctor_names_a_command_that_does_not_work(app, rewriter):
    for command, lua in ("SSCAN", ERROR), ("SCARD", "nil"), ("SMISMEMBER", "{}"), ("EVAL", "nil"):
        rewriter.answer(command, lua)
        assert command in app.run("doctor").expect(1).out


def test_init_fails_instead_of_finding_no_sets(app, rewriter):
    app.fill(users=60)
    assert "friend:{id}" in app.init(rewriter.socket).expect(0).out
    for command, lua in [("SRANDMEMBER", ERROR), ("ZRANGE", "nil"), ("PTTL", ERROR), ("INFO KEYSPACE", ERROR),
                         ("INFO KEYSPACE", "'dbx:keys=1'")]:
        rewriter.answer(command, lua)
        assert command.split()[0] in app.init(rewriter.socket).expect(4).err
    rewriter.answer("SRANDMEMBER", "{err = 'NOPERM not these keys'}")
    assert "Not examined: keys in Redis" in app.init(rewriter.socket).expect(0).out


def test_odd_answers_about_a_cluster_fail_a_check(app, rewriter):
    line = "a 127.0.0.1:1@2 {} - 0 0 1 connected 0-16383"
    for lua in "nil", "'OK'", f"'{line.format('master')}'", f"'{line.format('myself,other')}'":
        answers = {b"HELLO": hello(mode="cluster"), b"CLUSTER": lua}
        rewriter.rewrite = lambda words: [b"EVAL", f"return {answers[words[0]]}".encode(), b"0"]
        assert "CLUSTER NODES was not understood" in failure(app)


def test_a_redirection_outside_a_cluster_fails_a_check(app, rewriter):
    app.befriend((1, 2))
    rewriter.answer("SRANDMEMBER", "{err = 'MOVED 1 127.0.0.1:1'}")
    assert "MOVED" in failure(app)


def test_an_odd_answer_from_a_sentinel_fails_a_check(app, new_redis, cleanup):
    relay = RewritingRelay(cleanup.enter_context(Sentinel(new_redis(tcp=True))))
    cleanup.callback(relay.close)
    relay.rewrite = lambda words: [b"PING"]
    app.configure({"redis": {"socket": None, "sentinels": relay.socket, "master": "cache"}})
    assert "SENTINEL was not understood" in failure(app)
