"""What a server says about itself is understood or is an error.

A relay rewrites mutuald's questions, so that a real server answers as another product or version does.
"""

import pytest

from application import report_of
from programs import mutuald
from relay import ServerError

pytestmark = pytest.mark.quick

PROVIDER = "/usr/lib/galera4/libgalera_smm.so"


@pytest.fixture(autouse=True)
def damage(app):
    app.fill(users=20, follows=5)
    app.damage(missing=2, extra=2)


def table_of(**values):
    return " UNION ALL ".join(f"SELECT '{name}', '{value}'" for name, value in values.items())


def reason_for_writing_nothing(app, outcome):
    before = app.snapshot()
    report = app.run("repair", "--json").json
    assert report["outcome"] == outcome and app.snapshot() == before, report
    return report["reason"]


@pytest.mark.parametrize("value", ["ON", "NO_LOCK", "NO_LOCK_NO_ADMIN"])
def test_read_only_is_text_from_mariadb_12(app, relay, value):
    relay.rewrite("@@read_only", f"'{value}'")
    assert "read-only" in reason_for_writing_nothing(app, "refused")
    relay.rewrite("@@read_only", "'OFF'")
    app.repair()
    app.assert_right()


@pytest.mark.parametrize("question, answer, complaint", [
    ("@@read_only", "'SOMETIMES'", '"SOMETIMES" for read_only'),
    ("@@innodb_read_only", "NULL", "no value for innodb_read_only"),
    ("@@innodb_read_only", "0 LIMIT 0", "0 rows"),
    ("@@max_allowed_packet", "'16M'", '"16M" for max_allowed_packet'),
    (r"VERSION\(\)", "'banana'", "banana"),
    (r"GET_LOCK\('mutuald\.[^)]*\)", "NULL", "GET_LOCK"),
    (r"IS_USED_LOCK\(.*\)", "'free'", "IS_USED_LOCK"),
    ("SHOW GLOBAL STATUS.*", table_of(Questions=1), "Threads_running"),
    ("SHOW GLOBAL STATUS.*", table_of(Questions=1, Threads_running="many"), "threads_running = 0"),
    ("SHOW .*wsrep.*", table_of(wsrep_provider=PROVIDER, wsrep_on="PARTLY"), "wsrep_on"),
])
def test_an_answer_that_is_not_understood_is_an_error(app, relay, question, answer, complaint):
    relay.rewrite(question, answer)
    assert complaint in reason_for_writing_nothing(app, "failed")


def test_a_status_that_is_withheld_matters_only_while_the_throttle_needs_it(app, relay):
    relay.rewrite("SHOW GLOBAL STATUS.*", "SIGNAL SQLSTATE '42000' SET MYSQL_ERRNO = 1227")
    assert "how busy" in reason_for_writing_nothing(app, "failed")
    app.configure({"throttle": {"threads_running": 0}})
    app.repair()


@pytest.mark.parametrize("number", [1205, 1053])
def test_a_passing_failure_of_the_throttles_question_does_not_end_the_run(app, relay, number):
    def refuse():
        raise ServerError(number)

    app.configure({"throttle": {"write_rate": 4}})  # So that it asks more than once.
    relay.before("SHOW GLOBAL STATUS", refuse, skip=1)
    app.repair()
    app.assert_right()


def test_a_lag_that_is_no_number_is_not_taken_for_none(app, relay):
    app.configure({"mysql": {"primary_check": "TRUE"}, "throttle": {"replicas": relay.socket}})
    replica, source = ("Slave", "Master") if app.mysql.mariadb else ("Replica", "Source")
    relay.rewrite("SHOW .*REPLICAS? STATUS",
                  f"SELECT 'Yes' {replica}_IO_Running, 'Yes' {replica}_SQL_Running, 'long' Seconds_Behind_{source}")
    assert 'gives no lag: MySQL gave "long"' in app.run("doctor").expect(1).out


@pytest.mark.parametrize("check, complaint", [
    ("NOT @@innodb_flush_method", "compare text with text"),  # As NOT @@read_only is on MariaDB 12.
    ("SELECT '1st standby'", "neither true nor false"),
    ("SELECT 1 UNION ALL SELECT 0", "some false"),
])
def test_a_primary_check_with_no_clear_answer_allows_nothing(app, check, complaint):
    app.configure({"mysql": {"primary_check": check}})
    assert complaint in reason_for_writing_nothing(app, "failed")
    app.configure({"mysql": {"primary_check": "SELECT 1.0 UNION ALL SELECT 2"}})
    app.repair()


def test_percona_xtradb_cluster_is_galera_though_it_has_no_global_wsrep_on(app, relay):
    relay.rewrite("SHOW .*wsrep.*", table_of(wsrep_provider=PROVIDER, wsrep_dirty_reads="ON"))
    assert "Galera" in reason_for_writing_nothing(app, "refused")
    app.configure({"mysql": {"primary_check": "TRUE"}})
    assert "wsrep_dirty_reads" in reason_for_writing_nothing(app, "refused")
    relay.rewrite("SHOW .*wsrep.*", table_of(wsrep_provider=PROVIDER, wsrep_dirty_reads="OFF"))
    app.repair()


@pytest.mark.parametrize("variables", [
    {"wsrep_provider": "none"}, {"wsrep_provider": PROVIDER, "wsrep_on": "OFF", "wsrep_connected": "OFF"}])
def test_a_galera_build_outside_a_cluster_is_repaired(app, relay, variables):
    relay.rewrite("SHOW .*wsrep.*", table_of(**variables))
    app.repair()


@pytest.mark.parametrize("version, verdict", [
    ("5.7.44-log", "MySQL 5.7.44 is too old: mutuald needs MySQL 8.0.22 or newer"),
    ("8.0.3-rc", "MySQL 8.0.3 is too old"),
    ("10.4.34-MariaDB-1:10.4.34+maria~ubu2004", "MariaDB 10.4.34 is too old: mutuald needs MariaDB 10.5.9 or newer"),
])
def test_every_command_says_that_a_server_is_too_old(app, relay, version, verdict):
    run = app.repair()["run"]
    relay.rewrite(r"VERSION\(\)", f"'{version}'")
    commands = [["check"], ["repair"], ["undo", run], ["explain", 1, 2], ["doctor"], ["suggest", 1], ["common", 1, 2]]
    results = [app.run(*words) for words in commands]
    results.append(mutuald("init", "--socket", relay.socket, "--user", "root", "--database", app.database))
    daemon = app.serve()
    results.append(daemon.ctl("run", "--wait"))
    for result in results:
        assert verdict in result.expect(4).out + result.err, result


def test_the_oldest_version_that_the_manual_names_is_let_in(app, relay):
    oldest, older = ("10.5.9-MariaDB", "10.5.8-MariaDB") if app.mysql.mariadb else ("8.0.22", "8.0.21")
    relay.rewrite(r"VERSION\(\)", f"'{older}'")
    assert "too old" in reason_for_writing_nothing(app, "failed")
    relay.rewrite(r"VERSION\(\)", f"'{oldest}'")
    report_of(app.run("repair", "--json"), "repaired")
