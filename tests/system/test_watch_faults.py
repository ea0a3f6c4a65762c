"""What can hide a change from the watch: doctor names it, and the watch refuses or has a gap."""

import signal

import pytest

from application import both_ways
from daemons import drift, serve
from support import wait_until
from watches import (await_covered, await_healed_from_the_log, await_right, await_watch, needs_binlog, only_mariadb,
                     only_mysql, shared_server, watch)

pytestmark = needs_binlog
mysql_server = pytest.fixture(scope="module")(shared_server)


def findings(app, level):
    app.configure({"watch": {"enabled": "yes"}})
    return [each for each in app.run("doctor", "--json").json["findings"]
            if (each["subject"], each["level"]) == ("[watch]", level)]


def assert_refused_alike(app, words):
    (problem,) = findings(app, "problem")
    daemon = serve(app)
    assert words in problem["message"] and await_watch(daemon, state="failing")["reason"] == problem["message"]
    return daemon


@pytest.mark.parametrize("name, value", [
    ("binlog_format", "MIXED"), ("binlog_row_image", "MINIMAL"),
    pytest.param("log_bin_compress", "ON", marks=only_mariadb),
    pytest.param("binlog_row_value_options", "PARTIAL_JSON", marks=only_mysql),
    pytest.param("binlog_transaction_compression", "ON", marks=only_mysql)])
def test_a_setting_that_makes_rows_unreadable_is_named_and_cured(app, name, value):
    app.sql(f"SET GLOBAL {name} = '{value}'")
    (problem,) = findings(app, "problem")
    daemon = watch(app)
    wait_until(lambda: problem["message"] in daemon.err, "the same words in the log")
    app.sql(problem["fix"])
    assert name in problem["message"] and findings(app, "problem") == []


@pytest.mark.parametrize("section", ["follow", "table friend"])
def test_a_view_is_refused(app, section):
    app.sql(f"CREATE VIEW seen AS SELECT * FROM {section.split()[-1]}")
    app.configure({section: {"table": "seen"}})
    assert_refused_alike(app, "`seen` is a view")


def test_a_filter_on_another_tables_database_is_refused_and_its_end_is_a_gap(new_app, new_mysql):
    app = new_app(mysql=new_mysql(binlog=True))
    app.sql("CREATE DATABASE accounts")
    app.sql("CREATE TABLE accounts.user (id BIGINT PRIMARY KEY)")
    app.sql("INSERT INTO accounts.user VALUES (1), (2)")
    watch(app, {"users": {"table": "accounts.user", "id": "id"}}).stop()
    app.mysql.options = ["--binlog-ignore-db=accounts"]
    app.mysql.restart()
    assert_refused_alike(app, "leaves out the database accounts; change binlog_ignore_db").stop()
    app.configure({"users": None})
    assert findings(app, "problem") == [] and "TRUNCATE" in findings(app, "warning")[0]["message"]
    app.sql = app.connect()
    await_covered(app, watch(app), "leaves out the database accounts")


def test_a_server_that_begins_to_replicate_without_logging_it_stops_the_watch(new_app, new_mysql):
    source = new_mysql(tcp=True, binlog=True)
    app = new_app(mysql=new_mysql("--log-slave-updates=OFF", binlog=True))
    daemon = watch(app, {"mysql": {"primary_check": "TRUE", "timeout": "3s"}})
    assert findings(app, "problem") == []
    app.mysql.replicate_from(source)
    reason = await_watch(daemon, state="failing")["reason"]
    assert "_updates is OFF" in reason and [each["message"] for each in findings(app, "problem")] == [reason]


@only_mariadb
@pytest.mark.parametrize("change, words", [
    ("ADD born BIGINT UNSIGNED AS ROW START INVISIBLE, ADD died BIGINT UNSIGNED AS ROW END INVISIBLE,"
     " ADD PERIOD FOR SYSTEM_TIME (born, died), ADD SYSTEM VERSIONING", "versioned by transaction id"),
    ("ADD since DATETIME(3) FIRST", "old format")])
def test_a_table_whose_rows_cannot_be_read_is_named_and_is_a_gap(app, change, words):
    app.sql("SET GLOBAL mysql56_temporal_format = OFF")
    app.sql(f"ALTER TABLE follow {change}")
    app.sql("SET GLOBAL mysql56_temporal_format = ON")
    assert words in findings(app, "problem")[0]["message"]
    daemon = watch(app)
    drift(app)
    await_covered(app, daemon, "missed changes")


@pytest.mark.parametrize("where, warned", [
    ("id > 0 AND (COALESCE(id, 1) NOT IN (-1, -2) OR 'now()' = 'select')", False),
    ("id < UNIX_TIMESTAMP()", True), ("id < CURRENT_DATE", True), ("id NOT IN (SELECT -id FROM friend)", True)])
def test_doctor_warns_of_a_where_that_looks_beyond_its_row(app, where, warned):
    app.configure({"follow": {"where": where}})
    assert len(findings(app, "warning")) == warned


@only_mariadb
def test_a_statement_of_a_kind_that_is_not_known_to_be_harmless_is_a_gap(app):
    app.befriend((1, 2), (3, 4))
    daemon = watch(app)
    app.sql("SET binlog_format = STATEMENT")
    app.sql("ANALYZE DELETE FROM follow WHERE my_user_id = 1")
    await_covered(app, daemon, "logged as a statement")


def test_a_tables_name_is_known_in_another_character_set(app):
    app.sql("RENAME TABLE friend TO amitié")
    app.sql("CREATE VIEW friend AS SELECT * FROM amitié")
    app.befriend((1, 2))
    daemon = watch(app, {"table friend": {"table": "amitié"}})
    other = app.connect()
    other("SET NAMES latin1")
    other.connection.query("TRUNCATE amitié".encode("latin1"))
    await_covered(app, daemon, "truncated")


def test_accounts_and_other_chores_leave_no_gap(app):
    daemon = watch(app)
    for statement in ("CREATE USER follow@localhost", "GRANT SELECT ON follow TO follow@localhost",
                      "REVOKE SELECT ON follow FROM follow@localhost", "DROP USER follow@localhost",
                      "FLUSH PRIVILEGES", "ANALYZE TABLES follow, friend"):
        app.sql(statement)
    drift(app)
    await_healed_from_the_log(app, daemon)


@pytest.mark.parametrize("name, text", [
    ("watch_place", "{"), ("watch_place", '{"file": "binlog.000001", "offset": -4, "born": 0}'), ("watch_gap", "[")])
def test_a_stored_record_that_cannot_be_read_is_a_gap(app, name, text):
    watch(app).stop()
    drift(app)
    app.state_sql("REPLACE INTO setting VALUES (?, ?)", name, text)
    await_covered(app, watch(app), "cannot be read")


def test_a_stored_report_that_cannot_be_read_is_a_failed_one(app):
    app.repair(outcome="clean")
    app.state_sql("UPDATE setting SET value = '{' WHERE name = 'last_full_run'")
    report = watch(app).status()["last_full_run"]
    assert (report["outcome"], report["exit"], report["reason"]) == ("failed", 4, "its report cannot be read")


@pytest.mark.parametrize("checksum, damage, why", [
    ("CRC32", "an id", "a damaged event"), ("NONE", "the table's id", "a table that it did not name")])
def test_damage_to_the_log_is_a_gap(new_app, new_mysql, checksum, damage, why):
    app = new_app(mysql=new_mysql(f"--binlog-checksum={checksum}", binlog=True))
    watch(app).stop()
    user = 0x1122334455667788
    app.add_follows(both_ways([(user, 1)]))
    file, start = next(event[:2] for event in app.sql("SHOW BINLOG EVENTS") if event[2].startswith("Write_rows"))
    with (app.mysql.data / file).open("r+b") as log:
        log.seek(log.read().index(user.to_bytes(8, "little")) if damage == "an id" else start + 22)
        log.write(b"\x77")
    await_covered(app, watch(app), why)


@pytest.fixture
def frozen(new_app, new_redis):
    """An application whose Redis may be stopped, and is waited for longer than a test waits."""
    app = new_app(cache=new_redis())
    app.configure({"redis": {"timeout": "1h"}, "repair": {"workers": 1}})
    yield app
    app.cache.process.send_signal(signal.SIGCONT)


@pytest.mark.threads
def test_a_redis_that_hangs_from_the_start_delays_no_table(frozen):
    app = frozen
    app.befriend((1, 5), (2, 6))
    daemon = watch(app)
    app.cache.process.send_signal(signal.SIGSTOP)
    drift(app)
    await_right(daemon, lambda: app.assert_right(cache=False))
    assert "friends waits for its Redis" in await_watch(daemon, state="throttled")["reason"]
    app.cache.process.send_signal(signal.SIGCONT)
    await_healed_from_the_log(app, daemon)


@pytest.mark.threads
def test_a_changed_user_waits_for_a_redis_that_hangs_and_outlasts_a_stop(frozen):
    app = frozen
    app.sql("CREATE TABLE user (id BIGINT PRIMARY KEY)")
    app.sql("INSERT INTO user VALUES (1), (2), (3), (4), (5)")
    app.befriend((1, 2))
    app.add_members([(5, 1)])
    daemon = watch(app, {"users": {"table": "user", "id": "id"}})
    app.cache.process.send_signal(signal.SIGSTOP)
    app.sql("DELETE FROM user WHERE id = 5")
    await_watch(daemon, state="throttled")
    daemon.stop().expect(0)
    daemon = serve(app)
    app.add_follows(both_ways([(3, 4)]))
    await_right(daemon, lambda: app.assert_right(cache=False))
    app.cache.process.send_signal(signal.SIGCONT)
    await_healed_from_the_log(app, daemon)
