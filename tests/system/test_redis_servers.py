"""Redis behind passwords and sentinels, and servers whose data must not be believed."""

import pytest

from application import assert_same_pairs, counts
from relay import CACHE_WRITE, TABLE_WRITE, Relay
from support import free_port, wait_until
from topologies import WALK, Sentinel, ask, is_redis_master, members_in, wait_for_copy

SECRET = "s3cret with spaces"


@pytest.fixture
def master(new_redis):
    return new_redis("--repl-diskless-sync-delay", "0", tcp=True)


@pytest.fixture
def app(new_app, master):
    app = new_app(cache=master)
    app.fill(users=100)
    app.damage(table=False)
    return app


@pytest.fixture
def replica(app, new_redis, master):
    replica = new_redis("--replicaof", "127.0.0.1", str(master.port), "--repl-diskless-sync-delay", "0", tcp=True)
    wait_for_copy(master, replica)
    return replica


def use_sentinels(app, *ports, **settings):
    app.configure({"redis": {"socket": None, "sentinels": ", ".join(f"127.0.0.1:{port}" for port in ports),
                             "master": "cache", **settings}})


def failure(app):
    result = app.run("check", "--json").expect(4)
    assert SECRET not in result.out + result.err
    return result.json["reason"]


@pytest.mark.quick
def test_an_acl_user_needs_no_right_to_ask_about_the_server(app, master):
    ask(master, "ACL", "SETUSER", "repairer", "on", f">{SECRET}", "~friend:*", "+@all", "-@admin", "-@dangerous",
        "-@connection", "-cluster")
    app.configure({"redis": {"user": "repairer", "password": SECRET}})
    assert counts(app.repair(), "friends") == (10, 10, 20, 0)
    app.assert_right()


@pytest.mark.parametrize("rule", ["-scan", "-@set", "resetkeys"])
def test_a_missing_right_is_an_error_and_not_an_empty_cache(app, master, rule):
    ask(master, "ACL", "SETUSER", "repairer", "on", f">{SECRET}", "~*", "+@all", rule)
    app.configure({"redis": {"user": "repairer", "password": SECRET}})
    assert "NOPERM" in failure(app)


def test_a_wrong_or_missing_password_is_named_but_not_shown(app, master):
    app.redis.config_set("requirepass", "right")
    assert "set the password in [redis]" in failure(app)
    app.configure({"redis": {"password": SECRET}})
    assert "WRONGPASS" in failure(app)
    app.configure({"redis": {"password": "right"}})
    app.repair()
    app.assert_right()


def test_a_replica_is_neither_read_nor_written_even_if_it_allows_writes(app, replica):
    ask(replica, "CONFIG", "SET", "replica-read-only", "no")
    before = members_in([replica])
    app.configure({"redis": replica.settings()})
    assert "replica" in failure(app)
    app.repair(outcome="incomplete")
    assert members_in([replica]) == before


def test_a_server_that_is_loading_is_not_taken_for_empty(app, master):
    app.redis.eval("for i = 1, 20000 do redis.call('SET', i, redis.sha1hex(i)) end", 0)
    ask(master, "SAVE")
    master.stop()
    master.options += ["--key-load-delay", "5000", "--loading-process-events-interval-bytes", "1024"]
    master.answers = lambda: "Loading RDB" in master.log.read_text()
    master.start()
    app.configure({"redis": {"timeout": "2s"}})
    assert "LOADING" in failure(app)


def test_a_walk_starts_again_on_a_restarted_server(app, master, cleanup):
    # A new process orders its keys otherwise, so an old cursor would skip some.
    app.redis.eval("for i = 1, 60000 do redis.call('SET', 'other:' .. i, i) end", 0)
    app.add_members((owner, 1) for owner in range(9000, 9040))
    ask(master, "SAVE")
    relay = Relay(app.folder / "relay.sock", master.socket)
    cleanup.callback(relay.close)
    relay.before(WALK, master.restart, skip=4)
    app.configure({"redis": {"socket": relay.socket}})
    assert counts(app.check(outcome="drift"), "friends")[:2] == (10, 50)


@pytest.mark.quick
def test_a_run_follows_the_sentinels_through_a_failover(app, relay, master, replica, cleanup):
    sentinel = cleanup.enter_context(Sentinel(master, "sentinel down-after-milliseconds cache 60000"))
    wait_until(lambda: "'master-link-status', 'ok'" in str(ask(sentinel, "SENTINEL", "REPLICAS", "cache")),
               "the sentinel to see the replica")
    use_sentinels(app, free_port(), sentinel.port)
    app.damage(cache=False)

    def fail_over():
        ask(sentinel, "SENTINEL", "FAILOVER", "cache")
        wait_until(lambda: ask(sentinel, "SENTINEL", "GET-MASTER-ADDR-BY-NAME", "cache")[1] == str(replica.port))
        master.kill()

    relay.before(TABLE_WRITE, fail_over)
    app.repair()
    assert_same_pairs("cache", members_in([replica]), app.truth())


def test_a_sentinel_that_names_a_replica_is_not_believed(app, master, replica, cleanup):
    stale = cleanup.enter_context(Sentinel(replica, "sentinel down-after-milliseconds cache 600000"))
    use_sentinels(app, stale.port)
    assert "replica" in failure(app)
    informed = cleanup.enter_context(Sentinel(master))
    use_sentinels(app, stale.port, informed.port)
    app.repair()
    app.assert_right()


def test_a_master_that_is_demoted_before_the_write_leaves_the_run_incomplete(app, master, replica, cleanup):
    relay = Relay(app.folder / "relay.sock", master.socket)
    cleanup.callback(relay.close)
    app.configure({"redis": {"socket": relay.socket, "timeout": "2s"}, "repair": {"workers": 1}})
    relay.before(CACHE_WRITE, lambda: ask(master, "REPLICAOF", "127.0.0.1", free_port()))
    before = app.members()
    assert counts(app.repair(outcome="incomplete"), "friends")[2] == 0
    assert not is_redis_master(master) and app.members() == before


def test_mistakes_about_sentinels_name_the_setting(app, master, cleanup):
    sentinel = cleanup.enter_context(Sentinel(master, f'requirepass "{SECRET}"'))
    use_sentinels(app, sentinel.port)
    assert "sentinel_password" in failure(app)
    use_sentinels(app, sentinel.port, sentinel_password=SECRET, master="other")
    assert "check master" in failure(app)
    use_sentinels(app, sentinel.port, sentinel_password=SECRET)
    app.check(outcome="drift")
    app.sections["redis"] = {**sentinel.settings(), "password": SECRET}
    app.configure({})
    assert "set sentinels and master" in failure(app)
