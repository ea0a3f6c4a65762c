"""What surrounds a repair: triggers on its tables, a terminal that goes away, a tight memory_limit."""

import signal

import pytest

from application import both_ways, counts, report_of
from support import wait_until


def test_a_counter_that_a_trigger_keeps_is_right_after_the_table_is_repaired(app):
    app.befriend((1, 2))
    app.remove_rows([(1, 2)])
    app.sql("CREATE TABLE user (id BIGINT PRIMARY KEY, friends INT NOT NULL)")
    app.sql("INSERT INTO user VALUES (1, 1), (2, 1)")
    app.sql("""CREATE TRIGGER counting AFTER INSERT ON friend FOR EACH ROW
        UPDATE user SET friends = friends + 1 WHERE id = NEW.my_user_id""")
    app.configure({"counter count": {"holds": "friends", "column": "friends"}})
    assert counts(app.repair(), "count") == (0, 1, 1, 0)
    assert app.sql("SELECT friends FROM user") == [(1,), (1,)]


def test_a_hang_up_ends_a_repair_cleanly(app):
    app.befriend((1, 2))
    app.remove_rows([(1, 2)])
    app.configure({"repair": {"settle": "10m"}})
    repair = app.start("repair", "--json", preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL))
    wait_until(lambda: app.run("history", "--json").json, "the run to begin")
    repair.signal(signal.SIGHUP)
    report_of(repair.wait(), "cancelled")


def test_a_repair_in_passes_from_disk_is_exact_and_the_guard_sees_all_of_it(app, tmp_path):
    app.fill(users=12_000, follows=12)
    app.damage(missing=300, extra=400)
    app.configure({"repair": {"memory_limit": "40M", "max_delete": 399}})
    nowhere = app.run("check", "--json", env={"TMPDIR": str(tmp_path / "absent")})
    assert "set TMPDIR" in report_of(nowhere, "failed")["reason"]
    assert "400" in app.repair(outcome="refused")["reason"]
    app.configure({"repair": {"max_delete": 400}})
    report = app.repair()
    assert counts(report, "friend") == counts(report, "friends") == (300, 400, 700, 0)
    app.assert_right()


@pytest.mark.parametrize("workers", [None, 8])
def test_few_slices_are_repaired_at_a_time_while_others_use_the_server(app, workers):
    app.add_follows(both_ways((user, user + 100) for user in range(1, 7)))
    app.sql("""CREATE TRIGGER slow BEFORE INSERT ON friend FOR EACH ROW SET NEW.remark = SLEEP(0.4)""")
    app.configure({"repair": {"slice": 1, "workers": workers}, "cache friends": None})
    repair = app.start("repair")
    most = 0
    while repair.running():
        for _ in range(20):
            app.sql("DO 1")
        most = max(most, app.sql.value("SELECT COUNT(*) FROM information_schema.PROCESSLIST"
                                       " WHERE DB = DATABASE() AND STATE = 'User sleep'"))
    repair.wait().expect(0)
    assert most > 2 if workers else most in (1, 2)
