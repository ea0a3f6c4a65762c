"""Servers arrive with any global defaults."""

import pytest

from application import both_ways, counts
from relay import CACHE_WRITE
from servers import MysqlServer, is_mariadb

pytestmark = pytest.mark.quick

MARIADB_ONLY = pytest.mark.skipif(not is_mariadb(), reason="only MariaDB has this setting")
ISOLATION = "tx_isolation" if is_mariadb() else "transaction_isolation"


@pytest.fixture(scope="module")
def logging_server():
    with MysqlServer(binlog=True) as server:
        yield server


@pytest.fixture
def app(new_app, logging_server):
    return new_app(logging_server)


@pytest.fixture
def set_global(app, cleanup):
    """Changes a default for connections made from now on: the application's own keeps the old one."""
    def change(name, value):
        cleanup.callback(app.sql, f"SET GLOBAL {name} = %s", app.sql.value(f"SELECT @@global.{name}"))
        app.sql(f"SET GLOBAL {name} = %s", value)

    return change


@pytest.mark.parametrize("name, value", [
    ("binlog_format", "STATEMENT"),
    ("sql_mode", "ANSI,NO_BACKSLASH_ESCAPES,ONLY_FULL_GROUP_BY,PAD_CHAR_TO_FULL_LENGTH,HIGH_NOT_PRECEDENCE"),
    pytest.param("sql_mode", "ORACLE,EMPTY_STRING_IS_NULL", marks=MARIADB_ONLY),
    pytest.param("innodb_snapshot_isolation", 1, marks=MARIADB_ONLY),
    ("autocommit", 0),
    ("completion_type", "RELEASE"),
    (ISOLATION, "SERIALIZABLE"),
    (ISOLATION, "READ-UNCOMMITTED"),
    ("sql_select_limit", 1),
    ("sql_safe_updates", 1),
    ("max_join_size", 10),
    ("max_prepared_stmt_count", 64),
    ("max_allowed_packet", 16384),
], ids=str)
def test_a_repair_is_exact_under_this_default(app, set_global, name, value):
    app.fill(first_id=18 * 10**17)
    app.damage(missing=400, extra=400)
    set_global(name, value)
    report = app.repair("--force")
    assert counts(report, "friend") == counts(report, "friends") == (400, 400, 800, 0)
    app.assert_right()
    app.check()


def test_a_lax_sql_mode_does_not_clip_an_id(app, set_global):
    app.create_tables(friend_id="INT NOT NULL")
    app.add_follows(both_ways([(1, 2**40)]))
    set_global("sql_mode", "")
    app.repair(outcome="incomplete")
    assert app.rows() == []


@pytest.mark.parametrize("name, value", [("sql_mode", "NO_BACKSLASH_ESCAPES,ANSI_QUOTES"),
                                         ("init_connect", "SET NAMES latin1"), ("character_set_server", "latin1")])
@pytest.mark.parametrize("charset", ["utf8mb4", "latin1"])
def test_text_ids_stay_text_under_this_default(app, set_global, cleanup, name, value, charset):
    kind = f"VARCHAR(30) CHARACTER SET {charset} NOT NULL"
    app.create_tables(kind, kind)
    ids = ["o'brien", "back\\", 'say "hi"', "zoë", "%s_?", "'); DROP TABLE friend; --"]
    app.add_follows(both_ways(("me", other) for other in ids))
    app.add_rows([("zoë", "back\\")])
    # init_connect spares administrators.
    app.sql("CREATE USER plain@localhost")
    cleanup.callback(app.sql, "DROP USER plain@localhost")
    app.sql(f"GRANT ALL ON {app.database}.* TO plain@localhost")
    app.configure({"mysql": {"user": "plain", "primary_check": "SELECT 1"}})
    set_global(name, value)
    app.repair()
    app.assert_right(cache=False)
    assert app.redis.smembers("friend:me") == {other.encode() for other in ids}


@pytest.mark.parametrize("name, value", [
    ("binlog_format", "STATEMENT"), (ISOLATION, "READ-UNCOMMITTED"), ("autocommit", 0),
    pytest.param("innodb_snapshot_isolation", 1, marks=MARIADB_ONLY)])
def test_the_second_look_sees_a_new_unfollow_under_this_default(app, set_global, redis_relay, name, value):
    app.befriend((8, 9))
    app.add_follows(both_ways([(1, 2)]))
    app.sql("SET innodb_lock_wait_timeout = 10")
    redis_relay.before(CACHE_WRITE, lambda: app.sql("DELETE FROM follow WHERE my_user_id = 2"))
    set_global(name, value)
    app.repair()
    app.assert_right()
