"""The watch reads whatever the binary log holds, or says that it could not and has a full run cover it."""

import uuid

import pytest

from application import both_ways
from daemons import drift, run_count, samples, serve
from servers import is_mariadb
from support import wait_until
from watches import (await_covered, await_healed_from_the_log, await_read, await_right, await_watch, log_end,
                     needs_binlog, only_mariadb, only_mysql, shared_server, watch)

pytestmark = needs_binlog
mysql_server = pytest.fixture(scope="module")(shared_server)

EVERY_TYPE = {
    "TINYINT": "1", "SMALLINT": "2", "MEDIUMINT": "3", "INT": "NULL", "FLOAT": "1.5", "DOUBLE": "2.5",
    "DECIMAL(31,11)": "-12345.678", "BIT(1)": "1", "BIT(17)": "5", "YEAR": "2020", "DATE": "'2020-01-02'",
    "TIME": "'01:02:03'", "TIME(3)": "'01:02:03.5'", "DATETIME": "NOW()", "DATETIME(6)": "NOW(6)",
    "TIMESTAMP(1) NULL": "NOW()", "TIMESTAMP(5) NULL": "NOW()", "CHAR(3)": "'ab'", "CHAR(200)": "REPEAT('é', 200)",
    "VARCHAR(5)": "''", "VARCHAR(500)": "REPEAT('x', 300)", "BINARY(4)": "'a'", "TINYBLOB": "'t'", "TEXT": "'t'",
    "MEDIUMTEXT": "REPEAT('m', 70000)", "LONGBLOB": "'l'", "ENUM('a', 'b')": "'b'", "SET('a', 'b')": "'a,b'",
    "JSON": "'{\"a\": [1]}'", "GEOMETRY": "POINT(1, 2)",
}

UUIDS = [str(uuid.UUID(int=n)) for n in (0x6ccd780cbaba102695645b8c656024db, 0xf47ac10b58cc4372a5670e02b2c30000)]
IDS = [
    ("TINYINT", -128, 127), ("SMALLINT UNSIGNED", 0, 65535), ("MEDIUMINT", -2 ** 23, -1),
    ("INT UNSIGNED", 2 ** 31, 2 ** 32 - 1), ("BIGINT", -2 ** 63, 2 ** 63 - 1),
    ("BIGINT UNSIGNED", 2 ** 63, 2 ** 64 - 1), ("DECIMAL(20,0)", -1_000_000_007, 2 ** 64 - 1),
    ("DECIMAL(9,0)", 0, 999_999_999),
    ("VARCHAR(100)", "it's", "张三😀"), ("CHAR(8) CHARACTER SET latin1", "€uro", "zoë"),
    ("VARCHAR(8) CHARACTER SET gbk", "张三", "b"), ("VARCHAR(8) CHARACTER SET utf16", "a", "é"),
    ("BINARY(4)", b"\0\xff\0\0", b"abcd"), ("VARBINARY(300)", b"a\0", b"a"),
    pytest.param("UUID", *UUIDS, marks=only_mariadb),
]


@pytest.mark.parametrize("column, a, b", IDS)
def test_ids_of_every_type_are_read_from_rows(app, column, a, b):
    app.create_tables(column, column)
    daemon = watch(app, {"cache friends": None})
    app.add_follows([(a, b), (b, a), (a, None)])
    await_healed_from_the_log(app, daemon)
    assert len(app.rows()) == 2


def test_redis_gets_the_spelling_of_the_users_table(app):
    app.create_tables("VARCHAR(9)", "VARCHAR(9)")
    app.sql("CREATE TABLE user (id VARCHAR(9) PRIMARY KEY)")
    app.sql("INSERT INTO user VALUES ('Ann'), ('Bob')")
    daemon = watch(app, {"users": {"table": "user", "id": "id"}})
    app.add_follows([("ANN", "bob"), ("BOB", "ann")])
    await_right(daemon, app.check)
    sets = {key: app.redis.smembers(key) for key in app.redis.keys()}
    assert sets == {b"friend:Ann": {b"Bob"}, b"friend:Bob": {b"Ann"}}


@pytest.mark.quick
@pytest.mark.parametrize("image", ["FULL", "NOBLOB"])
def test_ids_are_found_behind_columns_of_every_type(app, image):
    app.sql("ALTER TABLE follow " + ", ".join(f"ADD c{i} {kind} FIRST" for i, kind in enumerate(EVERY_TYPE)))
    daemon = watch(app)
    app.sql(f"SET binlog_row_image = {image}")
    values = ", ".join(reversed(EVERY_TYPE.values()))
    app.sql(f"INSERT INTO follow VALUES ({values}, 1, 1, 2), ({values}, 2, 2, 1), ({values}, 3, 3, 1)")
    await_healed_from_the_log(app, daemon)
    app.sql("UPDATE follow SET follow_user_id = 3 WHERE id = 1")
    await_healed_from_the_log(app, daemon)


@pytest.mark.parametrize("change", [
    f"DROP id{'' if is_mariadb() else ', TABLESPACE innodb_file_per_table'} PARTITION BY HASH (my_user_id)",
    "ENGINE = MyISAM",
    "ADD KEY hidden ((my_user_id + 1))" if not is_mariadb() else "ADD note TEXT, ADD UNIQUE hidden (note)",
    "ADD twice BIGINT AS (my_user_id * 2) VIRTUAL FIRST",
])
def test_rows_are_read_from_unusual_tables(app, change):
    app.sql(f"ALTER TABLE follow {change}")
    daemon = watch(app)
    app.add_follows(both_ways([(1, 2), (3, 4)]))
    await_healed_from_the_log(app, daemon)
    app.sql("UPDATE follow SET my_user_id = 5 WHERE my_user_id = 1")
    await_healed_from_the_log(app, daemon)


def test_an_xa_transaction_is_healed_once_it_commits(app):
    daemon = watch(app)
    other = app.connect()
    other("XA START 'x'")
    other("INSERT INTO follow (my_user_id, follow_user_id) VALUES (1, 2), (2, 1)")
    other("XA END 'x'")
    other("XA PREPARE 'x'")
    await_read(app, daemon)
    await_watch(daemon, queue=4)
    other("XA COMMIT 'x'")
    await_healed_from_the_log(app, daemon)


def test_added_columns_and_statements_about_other_things_leave_no_gap(app):
    daemon = watch(app)
    for user, statement in enumerate([
            "ALTER TABLE follow ADD note VARCHAR(9) FIRST", "/* tool */ alter table `friend` add since INT first",
            "CREATE INDEX by_note ON follow (note)", "ANALYZE TABLE follow", "CREATE TABLE followers_old (n INT)",
            "TRUNCATE followers_old", "FLUSH BINARY LOGS"]):
        app.sql(statement)
        app.add_follows(both_ways([(user, 100)]))
        await_healed_from_the_log(app, daemon)


@pytest.mark.parametrize("statements", [
    ["TRUNCATE friend"],
    ["USE mysql", "/* cleanup */ truncate table `{db}`.`friend`", "USE {db}"],
    ["CREATE TABLE fresh LIKE friend", "RENAME TABLE friend TO old, fresh TO friend"],
    ["CREATE TABLE fresh LIKE friend", "DROP TABLE friend", "ALTER TABLE fresh RENAME friend"],
])
def test_a_table_that_is_emptied_or_replaced_is_a_gap(app, statements):
    app.befriend((1, 2))
    daemon = watch(app)
    for statement in statements:
        app.sql(statement.format(db=app.database))
    await_covered(app, daemon, "truncated, replaced or altered")
    app.add_follows(both_ways([(3, 4)]))
    await_right(daemon, app.assert_right)


@pytest.mark.parametrize("change", ["ADD note INT FIRST", "MODIFY my_user_id BIGINT NOT NULL FIRST"])
def test_rows_from_before_a_change_of_columns_are_a_gap(app, change):
    watch(app).stop()
    app.add_follows(both_ways([(11, 12)]))
    app.sql(f"ALTER TABLE follow {change}")
    await_covered(app, watch(app), "`follow`")


@pytest.mark.parametrize("setting, why", [
    ("binlog_format = STATEMENT", "binlog_format = ROW"),
    ("binlog_row_image = MINIMAL", "binlog_row_image = FULL"),
    pytest.param("binlog_transaction_compression = ON", "binlog_transaction_compression", marks=only_mysql),
])
def test_an_event_that_cannot_be_decoded_is_a_gap(app, setting, why):
    app.befriend(*[(1, other) for other in range(2, 40)])
    daemon = watch(app)
    app.sql(f"SET {setting}")
    app.sql("DELETE FROM follow WHERE my_user_id > 2")
    await_covered(app, daemon, why)


@only_mariadb
def test_compressed_rows_are_a_gap(new_app, new_mysql):
    app = new_app(mysql=new_mysql("--log-bin-compress", "--log-bin-compress-min-len=10", binlog=True))
    daemon = watch(app)
    drift(app)
    await_covered(app, daemon, "log_bin_compress")


@pytest.mark.threads
def test_an_overflow_becomes_a_full_run(app):
    daemon = watch(app, {"watch": {"queue": 10}})
    app.add_follows(both_ways((1, other) for other in range(2, 30)))
    await_covered(app, daemon, "[watch] queue")


def test_a_user_with_more_follows_than_the_queue_becomes_a_full_run(app):
    app.sql("CREATE TABLE user (id BIGINT PRIMARY KEY)")
    app.sql.many("INSERT INTO user VALUES (%s)", ([user] for user in range(2, 30)))
    app.add_follows(both_ways((1, other) for other in range(2, 30)))
    daemon = watch(app, {"watch": {"queue": 10}, "users": {"table": "user", "id": "id"}})
    app.sql("INSERT INTO user VALUES (1)")
    await_covered(app, daemon, "more follows than")


def test_a_gap_shows_until_it_is_covered_and_outlasts_a_crash(app):
    app.befriend((1, 2))
    daemon = watch(app)
    other = app.connect()
    other("SELECT GET_LOCK(%s, 0)", f"mutuald:{app.database}")
    app.sql("TRUNCATE friend")
    wait_until(lambda: run_count(daemon) > 0)
    assert "`friend` was truncated" in daemon.ctl("status").out
    assert samples(daemon.ctl("metrics").out)["mutuald_watch_gap"] == 1
    daemon.kill()
    other.close()
    await_covered(app, watch(app), "`friend` was truncated")


@pytest.mark.parametrize("checksum", ["CRC32", "NONE"])
def test_rotation_and_a_restart_of_the_server_leave_no_gap(new_app, new_mysql, checksum):
    app = new_app(mysql=new_mysql(f"--binlog-checksum={checksum}", "--max-binlog-size=4096", binlog=True))
    daemon = watch(app, {"mysql": {"timeout": "3s"}})
    for user in range(2, 30):
        app.add_follows(both_ways([(1, user)]))
    await_healed_from_the_log(app, daemon)
    app.mysql.stop()
    assert await_watch(daemon, state="failing")["reason"]
    app.mysql.start()
    app.sql = app.connect()
    app.sql("DELETE FROM follow WHERE my_user_id = 2")
    await_healed_from_the_log(app, daemon)


def test_a_quiet_log_is_not_taken_for_a_dead_connection(app, relay):
    daemon = watch(app, {"mysql": {"timeout": "2s"}})
    app.sql("SELECT SLEEP(3)")
    drift(app)
    await_healed_from_the_log(app, daemon)
    assert len(relay.seen("heartbeat_period")) == 1


@pytest.mark.parametrize("loss", ["purge", "reset", "another server"])
def test_a_position_that_is_gone_is_a_gap(new_app, new_mysql, loss):
    app = new_app(mysql=new_mysql(binlog=True))
    watch(app).stop().expect(0)
    first = log_end(app)[0]
    drift(app)
    if loss == "purge":
        def purged():
            app.sql("FLUSH BINARY LOGS")
            app.sql("PURGE BINARY LOGS TO %s", log_end(app)[0])
            return app.sql("SHOW BINARY LOGS")[0][0] != first
        wait_until(purged)
    elif loss == "reset":
        app.sql("SELECT SLEEP(1)")
        modern = not app.mysql.mariadb and not app.sql.value("SELECT VERSION()").startswith("8.0")
        app.sql("RESET BINARY LOGS AND GTIDS" if modern else "RESET MASTER")
        app.befriend(*[(100, other) for other in range(200, 300)])
    else:
        app.mysql.server_id += 1000
        app.mysql.restart()
        app.sql = app.connect()
    await_covered(app, serve(app), "missed changes")


def test_a_standby_writes_nothing_and_its_promotion_is_a_gap(new_app, new_mysql):
    app = new_app(mysql=new_mysql(binlog=True))
    daemon = watch(app)
    app.sql("SET GLOBAL read_only = ON")
    drift(app)
    await_watch(daemon, state="standby")
    assert app.snapshot() == ([], set())
    app.sql("SET GLOBAL read_only = OFF")
    await_covered(app, daemon, "was not the primary")


def test_while_redis_is_down_the_table_heals_and_the_cache_is_a_gap(new_app, new_redis):
    app = new_app(cache=new_redis())
    daemon = watch(app, {"redis": {"timeout": "0.3s"}})
    app.cache.kill()
    drift(app)
    await_right(daemon, lambda: app.assert_right(cache=False))
    wait_until(lambda: "friends was not watched" in daemon.err)
    app.cache.start()
    app.redis.connection_pool.disconnect()
    await_covered(app, daemon, "friends was not watched")


@pytest.mark.parametrize("options, binlog, why", [
    ([], False, "log_bin"), (["--binlog-do-db=other"], True, "binlog_do_db")])
def test_a_server_that_does_not_log_the_tables_is_named(new_app, new_mysql, options, binlog, why):
    app = new_app(mysql=new_mysql(*options, binlog=binlog))
    app.configure({"watch": {"enabled": "yes"}})
    assert why in await_watch(serve(app), state="failing")["reason"]


def test_the_rights_that_doctor_asks_for_are_enough(new_app, new_mysql):
    app = new_app(mysql=new_mysql(binlog=True))
    app.sql("CREATE USER watcher@localhost")
    app.sql(f"GRANT SELECT, INSERT, DELETE, UPDATE ON {app.database}.* TO watcher@localhost")
    monitor = "BINLOG MONITOR, SLAVE MONITOR" if app.mysql.mariadb else "REPLICATION CLIENT"
    app.sql(f"GRANT {monitor} ON *.* TO watcher@localhost")
    app.configure({"watch": {"enabled": "yes"}, "mysql": {"user": "watcher"}})
    daemon = serve(app)
    assert "REPLICATION SLAVE" in await_watch(daemon, state="failing")["reason"]
    drift(app)
    app.sql("GRANT REPLICATION SLAVE ON *.* TO watcher@localhost")
    await_healed_from_the_log(app, daemon)


def test_a_reset_under_a_running_watch_is_a_gap(new_app, new_mysql):
    app = new_app(mysql=new_mysql(binlog=True))
    app.befriend(*[(100, other) for other in range(200, 900)])
    daemon = watch(app, {"mysql": {"timeout": "6s"}})
    modern = not app.mysql.mariadb and not app.sql.value("SELECT VERSION()").startswith("8.0")
    app.sql("RESET BINARY LOGS AND GTIDS" if modern else "RESET MASTER")
    drift(app)
    await_covered(app, daemon, "missed changes")


def test_a_statement_in_another_database_is_a_gap(app, new_app):
    app.befriend((1, 2), (3, 4))
    other = new_app(mysql=app.mysql, cache=app.cache, tables=False).sql
    app.add_members(app.truth())
    other(f"CREATE VIEW subscription AS SELECT * FROM {app.database}.follow")
    daemon = watch(app)
    other("SET binlog_format = STATEMENT")
    other("DELETE FROM subscription WHERE my_user_id = 1")
    await_covered(app, daemon, "logged as a statement")
