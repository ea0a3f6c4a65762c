"""`invalidate` deletes the cached pages that embed what was changed, whatever happens in between."""

import threading

import pytest

from application import report_of
from daemons import serve
from redis_shapes import Site, use_least_rights
from shapes import jdk_string
from support import PATIENCE, wait_until
from watches import needs_binlog, shared_server, watch

mysql_server = pytest.fixture(scope="module")(shared_server)
both_truths = pytest.mark.parametrize("relation", [False, True], ids=["follow", "relation"])
DELETION = r"\r\nUNLINK\r\n"
OWNERS = range(1, 31)


@pytest.fixture
def app(new_app):
    return new_app(tables=False)


def counted(app, relation=False, **settings):
    """A counter column that is wrong for owners 1 and 2, and a cached page for every owner."""
    site = Site(app, relation)
    site.fill()
    app.sql("CREATE TABLE stats (id BIGINT PRIMARY KEY, n INT NOT NULL)")
    app.sql.many("INSERT INTO stats VALUES (%s, %s)", site.counts().items())
    app.sql("UPDATE stats SET n = n + 5 WHERE id <= 2")
    site.target("counter fans", table="stats", column="n", **{"invalidate": "page:{id}", **settings})
    cache_pages(app)
    return site


def cache_pages(app):
    app.redis.mset({f"page:{owner}": "html" for owner in OWNERS})


def deleted(app):
    return [owner for owner in OWNERS if not app.redis.exists(f"page:{owner}")]


def is_right(site):
    return dict(site.app.sql("SELECT id, n FROM stats")) == site.counts()


@pytest.mark.quick
@both_truths
def test_only_a_change_deletes_and_only_its_owners_pages_with_the_least_rights(app, cleanup, relation):
    site = counted(app, relation)
    use_least_rights(app, cleanup)
    app.check(outcome="drift")
    app.run("explain", site.owner(1)).expect(0)
    assert deleted(app) == []
    report = app.repair()
    assert is_right(site) and deleted(app) == [1, 2]
    cache_pages(app)
    app.repair(outcome="clean")
    assert deleted(app) == []
    app.undo(report["run"])
    assert deleted(app) == [1, 2]


def test_a_run_for_one_owner(app):
    site = counted(app, relation=True)
    app.repair("--user", site.owner(2))
    assert deleted(app) == [2]


def test_a_refused_repair_deletes_nothing(app):
    counted(app)
    app.sql("DELETE FROM edge")
    app.repair(outcome="refused")
    assert deleted(app) == []


def test_pages_go_after_the_change_is_committed(app, redis_relay):
    site = counted(app)
    seen = []
    redis_relay.before(DELETION, lambda: seen.append(is_right(site)))
    app.repair()
    assert seen == [True]


def test_several_patterns_as_jdk_keys_in_another_database(app, cleanup):
    counted(app, invalidate="a:{id}, b:{{owner}}:x,all", db=2, key_format="jdk")
    other = app.cache.connect(2)
    stay = {jdk_string("a:3"), b"a:1"}
    other.mset(dict.fromkeys([*stay, *map(jdk_string, ["a:1", "a:2", "b:{1}:x", "all"])], 1))
    app.redis.set(jdk_string("a:1"), 1)
    use_least_rights(app, cleanup)
    app.repair()
    assert set(other.keys()) == stay and app.redis.exists(jdk_string("a:1"))


@pytest.mark.parametrize("target, gone", [
    ({"table friend": {}}, {"p:1:2", "p:2:1", "u:1", "u:2"}),
    ({"table friend": {"rows": "pair"}}, {"p:1:2", "p:2:1", "u:1", "u:2"}),
    ({"table friend": {"holds": "following"}}, {"p:1:2", "p:2:1", "p:3:1", "u:1", "u:2", "u:3"}),
    ({"cache friends": {"holds": "followers"}}, {"p:1:2", "p:2:1", "p:1:3", "u:1", "u:2"}),
], ids=["friends", "one row a pair", "following", "cache"])
def test_a_pair_names_its_owner_and_member(new_app, target, gone):
    app = new_app()
    app.add_follows([(1, 2), (2, 1), (3, 1)])
    for title, settings in target.items():
        app.configure({title: {**settings, "invalidate": "p:{owner}:{member}, u:{id}"}})
    pages = {f"p:{a}:{b}" for a in (1, 2, 3) for b in (1, 2, 3)} | {"u:1", "u:2", "u:3"}
    app.redis.mset(dict.fromkeys(pages, 1))
    app.repair("--force")
    assert {page for page in pages if not app.redis.exists(page)} == gone


def test_a_page_may_be_cached_under_any_spelling_of_its_owner(app):
    site = Site(app, ids="VARCHAR(20) CHARACTER SET utf8mb4 COLLATE utf8mb4_general_ci")
    site.add([("ANN", "bob")])
    app.sql("CREATE TABLE stats (id VARCHAR(20) CHARACTER SET utf8mb4 COLLATE utf8mb4_general_ci PRIMARY KEY, n INT)")
    app.sql("INSERT INTO stats VALUES ('Ann', 0), ('bob', 0)")
    site.target("counter fans", table="stats", column="n", invalidate="page:{id}")
    app.redis.mset({"page:Ann": 1, "page:ANN": 1, "page:bob": 1})
    app.repair()
    assert app.redis.keys() == [b"page:bob"]


def killed_before_deleting(app, redis_relay, *command):
    """The held request is never sent on."""
    held = threading.Event()
    redis_relay.before(DELETION, lambda: (held.set(), threading.Event().wait()))
    process = app.start(*command)
    assert held.wait(PATIENCE)
    process.kill()
    wait_until(lambda: not app.sql("SELECT 1 FROM information_schema.PROCESSLIST WHERE db = DATABASE()"
                                   " AND id <> CONNECTION_ID()"), "its lock to be released")


@pytest.mark.quick
@pytest.mark.parametrize("then", ["repair", "another user", "undo", "without the setting"])
def test_a_crash_between_the_change_and_the_deletion_loses_no_page(app, redis_relay, then):
    site = counted(app)
    killed_before_deleting(app, redis_relay, "repair")
    assert is_right(site)
    app.check()
    assert deleted(app) == []
    if then == "without the setting":
        site.target("counter fans", invalidate=None)
    app.run(*{"undo": ("undo", 1), "another user": ("repair", "--user", 9)}.get(then, ["repair"])).expect(0)
    assert deleted(app) == [1, 2]
    cache_pages(app)
    app.run("repair", "--user", 999).expect(0)
    assert deleted(app) == []


def test_a_crash_in_an_undo_loses_no_page(app, redis_relay):
    counted(app)
    report = app.repair()
    cache_pages(app)
    killed_before_deleting(app, redis_relay, "undo", report["run"])
    app.run("undo", report["run"]).expect(0)
    assert deleted(app) == [1, 2]


def test_a_deletion_that_is_denied_is_reported_and_made_later(app, cleanup):
    site = counted(app)
    use_least_rights(app, cleanup)
    app.redis.execute_command("ACL", "SETUSER", "least", "-unlink")
    assert "unlink" in app.run("doctor").expect(1).out
    result = app.run("repair", "--json")
    report_of(result, "incomplete")
    assert is_right(site) and "`invalidate`" in result.out + result.err and deleted(app) == []
    app.redis.execute_command("ACL", "SETUSER", "least", "+unlink")
    app.repair(outcome="clean")
    assert deleted(app) == [1, 2]


def test_the_daemon_deletes_what_an_outage_of_redis_left(app):
    site = counted(app)
    link = app.folder / "redis.sock"
    app.configure({"redis": {"socket": link}})
    app.repair(outcome="incomplete")
    assert is_right(site) and deleted(app) == []
    link.symlink_to(app.cache.socket)
    serve(app)
    wait_until(lambda: deleted(app) == [1, 2], "the retry")


@needs_binlog
@both_truths
def test_the_watch_deletes_the_pages_of_what_it_heals(app, relation):
    site = counted(app, relation)
    app.repair()
    cache_pages(app)
    watch(app)
    site.add([(7, 99)])
    wait_until(lambda: deleted(app) == [7], "the deletion")
    assert is_right(site)


@needs_binlog
def test_the_watch_outlives_an_outage_of_redis(app):
    site = counted(app)
    app.repair()
    cache_pages(app)
    link = app.folder / "redis.sock"
    watch(app, {"redis": {"socket": link}})
    site.add([(7, 99)])
    wait_until(lambda: is_right(site), "the watch to heal")
    site.add([(8, 99)])
    wait_until(lambda: is_right(site), "the watch to go on")
    link.symlink_to(app.cache.socket)
    wait_until(lambda: deleted(app) == [7, 8], "the retry")
