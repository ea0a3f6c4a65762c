"""mutuald doctor: what it finds, and that what it prints is enough."""

import itertools
import os
import shlex
import subprocess
from datetime import datetime, timezone

import pytest

from application import counts
from support import wait_until

_accounts = itertools.count(1)


def doctor(app, code):
    return app.run("doctor", "--json").expect(code).json


def found(report, *levels):
    return [finding for finding in report["findings"] if finding["level"] in levels]


def messages(report, *levels):
    return "\n".join(f"{finding['subject']} {finding['message']}" for finding in found(report, *levels))


def new_account(app, cleanup):
    """Switches the configuration to an account with no rights."""
    name = f"o'doc{os.getpid()}_{next(_accounts)}"
    app.sql("CREATE USER %s@localhost", name)
    cleanup.callback(app.mysql.sql, "DROP USER %s@localhost", name)
    app.configure({"mysql": {"user": name}})
    return name


def new_redis_user(app, cleanup):
    name = f"doc{next(_accounts)}"
    app.redis.execute_command("ACL", "SETUSER", name, "on", ">s3cret")
    cleanup.callback(app.redis.execute_command, "ACL", "DELUSER", name)
    app.configure({"redis": {"user": name, "password": "s3cret"}})
    return name


def apply_fixes(app, report):
    for finding in report["findings"]:
        if finding["fix"] and finding["fix"].startswith("ACL"):
            app.redis.execute_command(*shlex.split(finding["fix"]))
        elif finding["fix"]:
            app.sql(finding["fix"])


def rich_schema(app):
    """Every kind of target, with self-updating times, a subquery and foreign keys."""
    app.fill(users=40, follows=6)
    stamp = "changed TIMESTAMP NOT NULL DEFAULT '2020-01-01' ON UPDATE CURRENT_TIMESTAMP"
    app.sql(f"""CREATE TABLE user (pk INT AUTO_INCREMENT PRIMARY KEY, uid BIGINT NOT NULL UNIQUE, nick VARCHAR(20),
        password VARCHAR(60), gone TINYINT DEFAULT 0, fans INT NOT NULL DEFAULT 0, {stamp})""")
    app.sql.many("INSERT INTO user (uid, nick) VALUES (%s, %s)", [(i, f"n{i}") for i in range(1, 41)])
    app.sql("CREATE TABLE account (id BIGINT PRIMARY KEY, secret TEXT)")
    app.sql("INSERT INTO account (id) SELECT uid FROM user")
    app.sql(f"ALTER TABLE follow ADD is_mutual TINYINT NOT NULL DEFAULT 0, ADD {stamp}")
    app.sql("CREATE TABLE blocks (a BIGINT, b BIGINT, why TEXT, KEY (a, b))")
    app.sql(f"""CREATE TABLE `fan s` (id INT AUTO_INCREMENT PRIMARY KEY, idol BIGINT, fan BIGINT, nick VARCHAR(20),
        deleted TINYINT NOT NULL DEFAULT 0, {stamp}, KEY (idol, fan), FOREIGN KEY (idol) REFERENCES account (id))""")
    app.sql("INSERT INTO `fan s` (idol, fan, deleted) SELECT follow_user_id, my_user_id, id % 2 FROM follow LIMIT 20")
    app.sql("INSERT INTO `fan s` (idol, fan) VALUES (1, 1)")
    app.damage(missing=5, extra=5)
    app.configure({
        "users": {"table": "user", "id": "uid", "where": "gone = 0"},
        "exclude blocks": {"from": "a", "to": "b"},
        "table fans": {"table": "fan s", "holds": "followers", "owner": "idol", "member": "fan",
                       "where": "deleted = 0", "remove": "deleted = 1", "revive": "deleted = 0",
                       "insert": "nick = (SELECT nick FROM user WHERE uid = {member})"},
        "flag mutual": {"column": "is_mutual"},
        "counter fan_count": {"holds": "followers", "table": "user", "owner": "uid", "column": "fans"},
        "cache idols": {"holds": "following", "key": "my idols[{id}]", "mode": "mirror", "db": 2, "type": "zset",
                        "score": "id", "key_format": "jdk", "ttl": "1h"},
    })


@pytest.mark.quick
def test_a_sound_installation_has_nothing_to_fix_and_is_left_untouched(app):
    app.fill(users=30)
    app.damage(missing=2, extra=2)
    before = app.snapshot()
    report = doctor(app, 0)
    assert report["outcome"] == "ok" and not found(report, "warning", "problem")
    text = app.run("doctor").expect(0).out
    assert "0 problems, 0 warnings" in text and report["redis_acl"] in text
    assert all(grant["statement"] in text for grant in report["grants"])
    assert app.snapshot() == before and not app.state_dir.exists()


@pytest.mark.quick
def test_the_least_rights_suffice_for_check_repair_and_undo(app, cleanup):
    rich_schema(app)
    report = doctor(app, 0)
    name, redis_user = new_account(app, cleanup), new_redis_user(app, cleanup)
    for grant in report["grants"]:
        app.sql(grant["statement"].replace("'root'@", app.sql.connection.escape(name) + "@"))
    app.redis.execute_command("ACL", "SETUSER", redis_user, *shlex.split(report["redis_acl"])[3:])
    assert all("cannot see the triggers" in finding["message"] or "no key matches" in finding["message"]
               for finding in found(doctor(app, 0), "warning"))
    with app.mysql.connect(app.database, name) as limited:
        for forbidden in ("SELECT password FROM user", "UPDATE user SET nick = ''", "DELETE FROM follow",
                          "UPDATE follow SET my_user_id = 1", "SELECT why FROM blocks", "SELECT secret FROM account"):
            with pytest.raises(Exception, match="denied"):
                limited(forbidden)

    tables = ("follow", "friend", "user", "`fan s`")
    before = [app.sql(f"SELECT * FROM {table} ORDER BY 1") for table in tables], app.members()
    app.check(outcome="drift")
    repaired = app.repair()
    assert all(target["fixed"] > 0 for target in repaired["targets"].values())
    app.check()
    app.check("--user", 1)
    app.run("undo", repaired["run"]).expect(0)
    assert ([app.sql(f"SELECT * FROM {table} ORDER BY 1") for table in tables], app.members()) == before


@pytest.mark.quick
def test_an_account_without_rights_is_cured_by_the_printed_statements(app, cleanup):
    rich_schema(app)
    new_account(app, cleanup)
    new_redis_user(app, cleanup)
    report = doctor(app, 1)
    assert all(grant["missing"] for grant in report["grants"])
    apply_fixes(app, report)
    # Only now can the account see the foreign key whose parent MySQL has it lock.
    apply_fixes(app, doctor(app, 0 if app.mysql.mariadb else 1))
    app.repair()
    assert doctor(app, 0)["outcome"] == "ok"


def test_a_misspelt_column_or_database_is_not_taken_for_a_missing_right(app, cleanup):
    rich_schema(app)
    app.configure({"mysql": {"database": "ap"}})
    assert doctor(app, 1)["grants"] == []

    account = new_account(app, cleanup)
    app.sql(f"GRANT SELECT ON `{app.database}`.* TO %s@localhost", account)
    advice = messages(doctor(app, 1), "warning")
    assert "`ap` is spelt right" in advice and app.database in advice

    app.configure({"mysql": {"database": app.database}})
    assert "The account lacks rights in MySQL" in app.run("doctor").expect(1).out
    apply_fixes(app, doctor(app, 1))
    assert "The account has all that it needs in MySQL" in app.run("doctor").expect(0).out
    app.configure({"counter fan_count": {"column": "fanz"}})
    assert [finding["subject"] for finding in found(doctor(app, 1), "problem")] == ["[counter fan_count]"]


def test_each_right_that_is_taken_away_is_found_missing(app, cleanup):
    app.fill(users=20)
    app.sql("ALTER TABLE follow ADD is_mutual TINYINT NOT NULL DEFAULT 0")
    app.configure({"flag mutual": {}})
    account = app.sql.connection.escape(new_account(app, cleanup)) + "@localhost"
    apply_fixes(app, doctor(app, 1))
    for right in ("SELECT ON follow", "UPDATE ON follow", "SELECT ON friend", "INSERT ON friend", "DELETE ON friend",
                  "REFERENCES ON *.*", "SLAVE MONITOR ON *.*" if app.mysql.mariadb else "REPLICATION CLIENT ON *.*"):
        app.sql(f"REVOKE {right} FROM {account}")
        report = doctor(app, 1)
        assert f"lacks {right.split(' ON')[0]}" in messages(report, "problem")
        assert sum(grant["missing"] for grant in report["grants"]) == 1
        apply_fixes(app, report)
    doctor(app, 0)


def test_each_redis_right_that_is_taken_away_is_found_missing(app, cleanup):
    app.fill(users=20)
    user = new_redis_user(app, cleanup)
    rules = shlex.split(doctor(app, 1)["redis_acl"])[3:]
    for rule in rules:
        app.redis.execute_command("ACL", "SETUSER", user, "resetkeys", "-@all", *(set(rules) - {rule}))
        problems = found(doctor(app, 1), "problem")
        assert len(problems) == 1 and (rule[0] == "~" or problems[0]["message"].endswith(f": {rule[1:]}"))
    assert "s3cret" not in app.run("doctor").out


@pytest.mark.quick
def test_the_right_to_see_foreign_keys_reveals_a_cascade_from_another_database(app, cleanup):
    app.fill(users=20)
    app.damage(missing=0, extra=3)
    app.sql(f"CREATE DATABASE {app.database}_notes")
    cleanup.callback(app.mysql.sql, f"DROP DATABASE {app.database}_notes")
    app.sql(f"""CREATE TABLE {app.database}_notes.note (friend BIGINT,
        FOREIGN KEY (friend) REFERENCES {app.database}.friend (id) ON DELETE CASCADE)""")
    new_account(app, cleanup)
    apply_fixes(app, doctor(app, 1))
    assert "would cascade to `note`" in messages(doctor(app, 1), "problem")
    app.repair(outcome="refused")
    app.configure({"table friend": {"cascade": "yes"}})
    assert "REFERENCES" not in str(doctor(app, 0)["grants"])


def test_rights_on_the_whole_database_leave_only_a_warning_about_other_databases(app, cleanup):
    app.befriend((1, 2))
    name = new_account(app, cleanup)
    app.sql(f"GRANT ALL ON {app.database}.* TO %s@localhost", name)
    app.configure({"mysql": {"primary_check": "NOT @@read_only"}})
    assert [finding["fix"].split(" TO ")[0] for finding in found(doctor(app, 0), "warning")] == [
        "GRANT REFERENCES ON *.*"]


@pytest.mark.parametrize("id_type, count", [("BIGINT", 4), ("VARCHAR(100)", 4), ("VARCHAR(700)", 3)])
def test_missing_indexes_and_table_locks_are_warnings_that_their_statements_cure(app, id_type, count):
    app.sql("DROP TABLE follow, friend")
    app.sql(f"CREATE TABLE follow (my_user_id {id_type}, follow_user_id {id_type}) ENGINE = MyISAM")
    app.sql(f"CREATE TABLE friend (my_user_id {id_type}, friend_user_id {id_type}, KEY (my_user_id))")
    app.configure({"cache friends": None})
    report = doctor(app, 0)
    assert len(found(report, "warning")) == count and "MyISAM" in messages(report, "warning")
    apply_fixes(app, report)
    assert doctor(app, 0)["outcome"] == "ok"


def test_a_trigger_is_pointed_out_only_if_a_repair_would_fire_it(app):
    app.befriend((1, 2))
    app.sql("CREATE TRIGGER on_update BEFORE UPDATE ON friend FOR EACH ROW SET @x = 1")
    assert doctor(app, 0)["outcome"] == "ok"
    app.sql("CREATE TRIGGER on_delete BEFORE DELETE ON friend FOR EACH ROW SET @x = 1")
    assert "`on_delete`" in messages(doctor(app, 1), "problem")
    app.configure({"table friend": {"cascade": "yes"}})
    assert "`on_delete`" in messages(doctor(app, 0), "warning")


def test_every_faulty_section_is_reported_in_one_go(app):
    app.fill(users=20)
    app.sql("ALTER TABLE follow ADD status INT")
    app.sql("ALTER TABLE friend ADD since INT NOT NULL")
    app.configure({"users": {"table": "nobody"}, "flag mutual": {"column": "folow_user"},
                   "cache friends": {"member_format": "quoted"}, "state": {"dir": app.config / "state"}})
    problems = messages(doctor(app, 1), "problem")
    for words in ("`status`", "`nobody`", "`since`", "`folow_user`", "member_format = plain", "not a directory"):
        assert words in problems


def test_targets_are_still_looked_up_without_a_follow_table(app):
    app.configure({"follow": {"table": "folow"}, "table friend": {"member": "friend_id"}})
    problems = messages(doctor(app, 1), "problem")
    assert "did you mean `follow`" in problems and "no column `friend_id`" in problems


@pytest.mark.parametrize("lost, other", [("mysql", "redis"), ("redis", "mysql")])
def test_an_unreachable_server_does_not_hide_the_rest(app, lost, other):
    app.configure({lost: {"socket": app.folder / "nobody.sock"}})
    report = doctor(app, 4)
    assert [finding["subject"] for finding in found(report, "unreachable")] == [f"[{lost}]"]
    assert f"[{other}] connected" in messages(report, "ok") and len(report["next_runs"]) == 3


def test_a_bad_file_is_a_usage_error(app):
    app.configure({"repair": {"setle": "1s"}})
    assert "settle" in app.run("doctor").expect(2).err


def test_the_next_three_runs_are_in_the_schedules_zone(app):
    app.configure({"daemon": {"schedule": "30 3 * * *", "timezone": "Asia/Shanghai"}})
    runs = doctor(app, 0)["next_runs"]
    assert [run[10:] for run in runs] == ["T03:30:00+08:00"] * 3
    waits = [(datetime.fromisoformat(run) - datetime.now(timezone.utc)).total_seconds() for run in runs]
    assert -600 < waits[0] <= 86400 and round((waits[2] - waits[0]) / 3600) == 48
    app.configure({"daemon": {"schedule": "off"}})
    assert doctor(app, 0)["next_runs"] == []


def test_a_pause_and_a_readable_password_are_warnings(app, cleanup):
    app.fill(users=20)
    app.damage(missing=1, extra=0)
    report = app.repair()
    assert counts(report, "friend") == (1, 0, 1, 0)
    app.run("undo", report["run"]).expect(0)
    new_redis_user(app, cleanup)
    app.redis.execute_command(*shlex.split(doctor(app, 1)["redis_acl"]))
    app.config.chmod(0o644)
    paused, readable = found(doctor(app, 0), "warning")
    assert paused["fix"] == "mutualctl resume"
    subprocess.run(shlex.split(readable["fix"]), check=True)
    assert found(doctor(app, 0), "warning") == [paused]


def test_the_watch_needs_a_binary_log(app):
    app.configure({"watch": {"enabled": "yes"}})
    assert "log_bin is OFF" in messages(doctor(app, 1), "problem")


def test_the_watchs_settings_and_rights_are_cured_by_their_statements(new_app, new_mysql, cleanup):
    app = new_app(mysql=new_mysql("--binlog-format=MIXED", "--binlog-row-image=MINIMAL", binlog=True))
    app.befriend((1, 2))
    if not app.mysql.mariadb:
        app.sql("SET GLOBAL binlog_transaction_compression = ON")
    app.configure({"watch": {"enabled": "yes"}})
    new_account(app, cleanup)
    report = doctor(app, 1)
    assert "REPLICATION SLAVE" in messages(report, "problem")
    apply_fixes(app, report)
    report = doctor(app, 1)
    if "this build" in messages(report, "problem"):
        pytest.skip("this build has no watch")
    assert len(found(report, "problem")) == (2 if app.mysql.mariadb else 3)
    apply_fixes(app, report)
    assert doctor(app, 0)["outcome"] == "ok"


def test_a_stopped_replica_and_a_read_only_server_would_stop_a_repair(new_app, new_mysql):
    app, replica = new_app(mysql=new_mysql(tcp=True, binlog=True)), new_mysql()
    replica.replicate_from(app.mysql)
    app.configure({"throttle": {"replicas": replica.socket}})
    wait_until(lambda: "within max_lag" in app.run("doctor").out, "the replica to catch up")
    replica.sql("STOP REPLICA")
    app.sql("SET GLOBAL read_only = ON")
    problems = messages(doctor(app, 1), "problem")
    assert "stopped replicating" in problems and "read-only" in problems
