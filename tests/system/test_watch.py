"""The watch heals what the binary log points to, and nothing else."""

import json
import re
import time

import pytest

from application import both_ways, counts, report_of
from daemons import drift, run, run_count, samples
from programs import run as run_program
from queued import count_fans, counter_errors
from relay import OBSERVATION
from support import PROMTOOL, ROOT, wait_until
from watches import await_read, await_right, await_watch, history, needs_binlog, shared_server, watch, watch_status
from writer import MODES, Writer

pytestmark = needs_binlog
mysql_server = pytest.fixture(scope="module")(shared_server)

USERS = {"users": {"table": "user", "id": "id", "where": "banned = 0"}}


def healed(daemon):
    return watch_status(daemon)["healed"]["count"]


def lose_a_write(app, daemon, a, b):
    """Returns once it is healed, by when the watch has also looked at every earlier change."""
    app.add_follows(both_ways([(a, b)]))
    await_right(daemon, lambda: has_friends(app, a, b))


def has_friends(app, a, b):
    assert set(both_ways([(a, b)])) <= set(app.rows()) & app.members()


def add_users(app, count):
    app.sql("CREATE TABLE user (id BIGINT PRIMARY KEY, banned INT NOT NULL DEFAULT 0, logins INT NOT NULL DEFAULT 0,"
            " fans INT NOT NULL DEFAULT 0)")
    app.sql.many("INSERT INTO user (id) VALUES (%s)", ([user] for user in range(1, count + 1)))


@pytest.mark.quick
@pytest.mark.threads
def test_lost_writes_heal_in_one_run_that_can_be_explained_and_undone(app):
    app.befriend((1, 3), (5, 6))
    before = app.snapshot()
    daemon = watch(app)
    lose_a_write(app, daemon, 1, 2)
    app.sql("DELETE FROM follow WHERE my_user_id = 5")
    await_right(daemon, app.assert_right)
    wait_until(lambda: history(app)[-1]["outcome"] == "repaired" and healed(daemon) == 8)

    (report,) = history(app)
    assert (report["kind"], counts(report, "friend"), counts(report, "friends")) == ("watch", *[(2, 2, 4, 0)] * 2)
    assert "run 1" in app.run("explain", 5, 6).out
    wait_until(lambda: app.run("undo", 1).code == 0, "the undo to get the lock")
    await_watch(daemon, state="paused")
    assert app.snapshot() == before
    daemon.ctl("resume").expect(0)
    await_right(daemon, app.assert_right)
    assert run_count(daemon) == 0


def test_a_first_start_sees_what_changes_once_the_daemon_answers(app, relay):
    app.configure({"watch": {"enabled": "yes"}})
    relay.before("SHOW (MASTER|BINARY LOG) STATUS", lambda: time.sleep(0.2))
    daemon = app.serve()
    daemon.status()
    lose_a_write(app, daemon, 1, 2)


def test_wrong_writes_to_a_target_are_taken_back(app):
    app.befriend((1, 2), (3, 4))
    daemon = watch(app)
    app.add_rows([(1, 9)])
    app.sql("UPDATE friend SET friend_user_id = 7 WHERE my_user_id = 3")
    await_right(daemon, app.assert_right)
    assert app.sql("SELECT remark FROM friend WHERE my_user_id = 1") == [("1 knows 2",)]


def test_an_absent_key_is_made_whole(app):
    app.befriend(*[(1, other) for other in range(2, 40)])
    daemon = watch(app, {"repair": {"settle": "0.1s", "max_insert": 1000}})
    for other in range(50, 55):
        app.redis.delete("friend:1")
        app.add_follows(both_ways([(1, other)]))
        await_right(daemon, app.assert_right)
    assert daemon.status()["retry_queue"]["length"] == 0


@pytest.mark.threads
@pytest.mark.parametrize("mode", MODES)
def test_an_application_that_loses_nothing_sees_no_write_and_no_failure(app, mode):
    app.fill(30, 8)
    daemon = watch(app, {"repair": {"settle": "1h"}})
    with Writer(app, range(1, 31), mode) as writer:
        wait_until(lambda: writer.changes > 500 or writer.errors)
    await_read(app, daemon)
    assert (writer.errors, healed(daemon), history(app)) == ([], 0, [])
    app.assert_right()


def test_a_write_that_is_only_late_takes_no_lock_and_makes_no_run(app, relay):
    daemon = watch(app, {"repair": {"settle": "3s"}})
    app.add_members(both_ways([(1, 5), (2, 6)]))
    app.sql("BEGIN")
    drift(app)
    app.add_rows(both_ways([(1, 2)]))
    app.sql("COMMIT")
    wait_until(lambda: relay.seen(OBSERVATION))
    await_watch(daemon, queue=2)
    app.add_members(both_ways([(1, 2)]))
    await_watch(daemon, queue=0)
    assert not relay.seen("GET_LOCK") and history(app) == []


def test_repeated_changes_to_a_pair_merge(app):
    app.befriend((1, 5), (2, 6))
    daemon = watch(app, {"repair": {"settle": "1h"}, "watch": {"queue": 20}})
    app.add_follows([(2, 1)])
    for _ in range(200):
        app.sql("DELETE FROM follow WHERE my_user_id = 1 AND follow_user_id = 2")
        app.add_follows([(1, 2)])
    await_read(app, daemon)
    await_watch(daemon, queue=4, gaps=0, gap=None)


def test_a_new_change_to_a_waiting_pair_starts_its_settle_again(app):
    app.befriend((1, 5), (2, 6), (3, 7), (4, 8))
    daemon = watch(app, {"repair": {"settle": "2s"}})
    app.add_follows(both_ways([(1, 2), (3, 4)]))
    while (3, 4) not in app.rows():
        app.sql("BEGIN")
        app.sql("DELETE FROM follow WHERE my_user_id = 1 AND follow_user_id = 2")
        app.add_follows([(1, 2)])
        app.sql("COMMIT")
    assert (1, 2) not in app.rows()
    await_right(daemon, app.assert_right)


@pytest.mark.threads
def test_many_workers_never_add_a_row_twice(app):
    app.create_tables(index="KEY")
    add_users(app, 600)
    daemon = watch(app, {**USERS, "repair": {"workers": 4, "max_insert": 100000}})
    app.sql("BEGIN")
    app.add_follows(both_ways((1, other) for other in range(2, 601)))
    app.sql("UPDATE user SET banned = 1")
    app.sql("UPDATE user SET banned = 0")
    app.sql("COMMIT")
    await_right(daemon, app.assert_right)
    await_read(app, daemon)
    await_watch(daemon, queue=0)
    assert counts(history(app)[0], "friend")[:2] == (1198, 0)


def test_a_write_that_does_not_stick_is_left_to_the_retries(app):
    app.sql("ALTER TABLE follow ADD mutual INT NOT NULL DEFAULT 0")
    app.sql("CREATE TRIGGER stubborn BEFORE UPDATE ON follow FOR EACH ROW SET NEW.mutual = OLD.mutual + 2")
    daemon = watch(app, {"flag mutual": {"column": "mutual"}, "repair": {"settle": "0.2s"}})
    app.repair(outcome="clean")
    drift(app)
    wait_until(lambda: daemon.status()["retry_queue"]["length"] > 0)
    assert history(app)[1]["outcome"] in ("incomplete", "running")


def test_users_exclusions_flags_and_counters_are_watched(app):
    add_users(app, 9)
    app.sql("CREATE TABLE block (a BIGINT, b BIGINT, PRIMARY KEY (a, b))")
    app.sql("ALTER TABLE follow ADD mutual INT NOT NULL DEFAULT 0")
    daemon = watch(app, {**USERS, "exclude blocks": {"table": "block", "from": "a", "to": "b"},
                         "flag mutual": {"column": "mutual"},
                         "counter fans": {"holds": "followers", "table": "user", "owner": "id", "column": "fans"}})
    app.repair(outcome="clean")

    def expect(friends, fans):
        def verify():
            assert app.rows() == sorted(app.members()) == sorted(both_ways(friends))
            assert app.sql.value("SELECT fans FROM user WHERE id = 1") == fans
            app.check()
        await_right(daemon, verify)

    app.add_follows(both_ways([(1, 2), (1, 3), (1, 4)]))
    expect([(1, 2), (1, 3), (1, 4)], 3)
    app.sql("UPDATE user SET banned = 1 WHERE id = 2")
    app.sql("INSERT INTO block VALUES (3, 1)")
    expect([(1, 4)], 2)
    app.sql("UPDATE user SET fans = 50 WHERE id = 1")
    app.sql("UPDATE follow SET mutual = 0")
    expect([(1, 4)], 2)
    app.sql("DELETE FROM user WHERE id = 4")
    app.sql("DELETE FROM block")
    expect([(1, 3)], 1)
    assert run_count(daemon) == 0


def test_a_counter_is_counted_only_if_a_transaction_moved_it_otherwise_than_its_follows(app, relay):
    kept_right = set(range(100, 140))
    app.add_follows([(10, user) for user in {2, 3, 4, 5} | kept_right])
    count_fans(app)
    app.repair(outcome="clean")
    daemon = watch(app, {"repair": {"settle": "0.3s"}})
    await_read(app, daemon)
    before = len(relay.requests)
    follow = "INSERT INTO follow (my_user_id, follow_user_id) VALUES (20, %(id)s), (21, %(id)s)"
    unfollow = "DELETE FROM follow WHERE my_user_id = 10 AND follow_user_id = %(id)s"
    add_one = "UPDATE user SET fans = fans + 1 WHERE id = %(id)s"
    move = "UPDATE follow SET follow_user_id = 5, my_user_id = 11 WHERE follow_user_id = %(id)s"
    for user, statements in [*((user, [follow, unfollow, add_one]) for user in kept_right),
                             (2, [follow, add_one]), (3, [unfollow, add_one]), (4, [move, add_one])]:
        for statement in ("BEGIN", *statements, "COMMIT"):
            app.sql(statement % {"id": user})
    wait_until(lambda: not counter_errors(app), "the counters to heal")
    counted = {int(user) for request in relay.requests[before:] if "`fans`" in request
               for users in re.findall(r"`id` IN \(([\d,]+)\)", request) for user in users.split(",")}
    # On a busy machine, a transaction's rows may be taken in two parts.
    assert counted >= {2, 3, 4, 5} and len(counted & kept_right) < 20


@pytest.mark.parametrize("known", [True, False])
def test_a_target_that_fits_the_opposite_direction_holds_the_watch(app, known):
    app.fill()
    app.sql("CREATE TABLE fans (u BIGINT NOT NULL, f BIGINT NOT NULL, PRIMARY KEY (u, f))")
    app.sql("INSERT INTO fans SELECT follow_user_id, my_user_id FROM follow")
    app.configure({"table fans": {"holds": "following", "owner": "u", "member": "f"}})
    if known:
        app.run("repair").expect(2)
    daemon = watch(app)
    app.sql("BEGIN")
    app.add_follows([(901, 902)])
    app.sql("INSERT INTO fans VALUES (902, 901)")
    app.sql("COMMIT")
    if not known:
        wait_until(lambda: run_count(daemon) > 0, "a first full run")
        app.add_follows([(903, 904)])
    assert "opposite direction" in await_watch(daemon, state="held")["reason"]
    assert list(app.sql("SELECT * FROM fans WHERE u > 900")) == [(902, 901)]


def test_an_update_that_cannot_change_the_truth_is_not_looked_at(app):
    add_users(app, 9)
    app.befriend((1, 2))
    daemon = watch(app, USERS)
    app.remove_members([(1, 2)])
    app.sql("UPDATE user SET logins = logins + 1")
    app.sql("UPDATE friend SET remark = 'new'")
    lose_a_write(app, daemon, 8, 9)
    assert (1, 2) not in app.members()


def test_a_user_whose_id_does_not_fit_the_follow_table_harms_nothing(app):
    app.create_tables("INT NOT NULL", "INT NOT NULL")
    add_users(app, 9)
    daemon = watch(app, USERS)
    app.sql("INSERT INTO user (id) VALUES (%s)", 2 ** 40)
    lose_a_write(app, daemon, 1, 2)


def test_a_locked_pair_waits_and_holds_up_no_other(app):
    daemon = watch(app, {"repair": {"settle": "0.2s"}})
    daemon.ctl("pause").expect(0)
    drift(app)
    locker = app.connect()
    locker("BEGIN")
    locker("SELECT * FROM follow WHERE my_user_id = 1 AND follow_user_id = 2 FOR UPDATE")
    daemon.ctl("resume").expect(0)
    lose_a_write(app, daemon, 8, 9)
    assert (1, 2) not in app.rows()
    locker("COMMIT")
    await_right(daemon, app.assert_right)


def test_the_watch_and_a_repair_from_a_shell_take_turns(app):
    daemon = watch(app)
    lose_a_write(app, daemon, 1, 2)
    app.repair(outcome="clean")
    other = app.connect()
    assert other.value("SELECT GET_LOCK(%s, 60)", f"mutuald:{app.database}") == 1
    app.add_follows(both_ways([(3, 4)]))
    assert "another repair" in await_watch(daemon, state="throttled")["reason"]
    assert (3, 4) not in app.rows()
    other.close()
    await_right(daemon, app.assert_right)
    run(daemon, "--user", 3, outcome="clean")


def test_the_throttle_holds_the_watch_back(app):
    daemon = watch(app, {"throttle": {"replicas": app.folder / "absent.sock"}})
    drift(app)
    assert "replica" in await_watch(daemon, state="throttled")["reason"]
    assert app.rows() == []
    app.configure({"throttle": None})
    daemon.ctl("reload").expect(0)
    await_right(daemon, app.assert_right)


@pytest.mark.threads
def test_a_reload_turns_the_watch_off_and_on_and_nothing_is_missed(app):
    daemon = watch(app)
    app.configure({"watch": {"enabled": "no"}})
    daemon.ctl("reload").expect(0)
    assert watch_status(daemon) is None
    drift(app)
    run(daemon, "--check", outcome="drift")
    app.configure({"watch": {"enabled": "yes"}})
    daemon.ctl("reload").expect(0)
    await_right(daemon, app.assert_right)


def test_the_dashboard_names_only_metrics_that_exist(app):
    app.sql("CREATE TABLE star (user BIGINT NOT NULL, repo BIGINT NOT NULL, PRIMARY KEY (user, repo))")
    app.configure({"relation stars": {"table": "star", "from": "user", "to": "repo"},
                   "cache starred": {"of": "stars", "holds": "outgoing", "key": "starred:{id}", "mode": "mirror"}})
    daemon = watch(app)
    run(daemon, outcome="clean")
    known = {name.split("{")[0] for name in samples(daemon.ctl("metrics").expect(0).out)}
    panels = json.loads((ROOT / "conf/grafana.json").read_text())["panels"]
    queries = [query["expr"] for panel in panels for query in panel.get("targets", [])]
    assert len(queries) > 10 and set(re.findall(r"mutuald_\w+", " ".join(queries))) <= known
    rules = app.folder / "rules.json"
    rules.write_text(json.dumps({"groups": [{"name": "dashboard", "rules": [
        {"record": "query", "expr": re.sub(r"\$__\w+", "5m", query), "labels": {"number": str(number)}}
        for number, query in enumerate(queries)]}]}))
    run_program([PROMTOOL, "check", "rules", rules]).expect(0)


@pytest.mark.parametrize("end", ["kill", "stop"])
def test_the_saved_position_never_passes_a_waiting_pair(app, relay, end):
    daemon = watch(app, {"repair": {"settle": "1h"}})
    drift(app)
    await_read(app, daemon)
    await_watch(daemon, queue=4)
    relay.await_more("read_only", 2)  # The watch saves its place several times between two surveys.
    getattr(daemon, end)()
    app.add_follows(both_ways([(3, 4)]))
    daemon = watch(app, {"repair": {"settle": "0s"}})
    await_right(daemon, app.assert_right)
    assert run_count(daemon) == 0


def test_the_saved_position_passes_what_is_finished(app):
    daemon = watch(app)
    lose_a_write(app, daemon, 1, 2)
    await_read(app, daemon)
    await_watch(daemon, queue=0)
    daemon.stop().expect(0)
    app.remove_members([(1, 2)])
    lose_a_write(app, watch(app), 8, 9)
    assert (1, 2) not in app.members()


@pytest.mark.parametrize("statement, queue", [
    ("DELETE FROM follow", 100000), ("DELETE FROM follow WHERE id % 2", 100000), ("DELETE FROM follow", 50)])
def test_a_mass_delete_holds_the_watch_until_it_is_released(app, statement, queue):
    app.fill()
    app.sql("CREATE TABLE backup LIKE follow")
    app.sql("INSERT INTO backup SELECT * FROM follow")
    app.repair(outcome="clean")
    before = app.snapshot()
    daemon = watch(app, {"repair": {"settle": "0.5s"}, "watch": {"queue": queue}})
    app.sql(statement)
    assert "mutualctl resume" in await_watch(daemon, state="held")["reason"]
    assert samples(daemon.ctl("metrics").out)['mutuald_watch_state{state="held"}'] == 1
    assert "mutualctl resume" in daemon.ctl("status").out
    daemon.kill()
    daemon = app.serve()
    await_watch(daemon, state="held")
    app.sql("INSERT IGNORE INTO follow SELECT * FROM backup")
    daemon.ctl("resume").expect(0)
    await_watch(daemon, state="following", gap=None, queue=0)
    assert app.snapshot() == before
    lose_a_write(app, daemon, 1001, 1002)


def test_a_mass_delete_that_was_meant_is_finished_by_force(app):
    app.fill()
    daemon = watch(app)
    app.sql("DELETE FROM follow")
    await_watch(daemon, state="held")
    report_of(daemon.ctl("run", "--wait", "--json", "--force"), "repaired")
    daemon.ctl("resume").expect(0)
    lose_a_write(app, daemon, 1, 2)
    app.assert_right()


def test_limits_that_no_full_run_has_measured_call_for_one_and_not_for_a_hold(app):
    app.fill(400)
    daemon = watch(app)
    app.add_follows(both_ways((user, 1000 + user) for user in range(1, 61)))
    await_right(daemon, app.assert_right)
    await_watch(daemon, state="following", gap=None, gaps=1)


def test_a_pause_by_an_undo_stops_writes_before_the_daemon_hears_of_it(app):
    app.befriend((1, 5), (2, 6))
    metrics = app.folder / "mutuald.prom"
    daemon = watch(app, {"daemon": {"metrics_file": metrics}})
    lose_a_write(app, daemon, 1, 2)
    wait_until(lambda: app.run("undo", 1).code == 0, "the undo to get the lock")
    # Asking for the status would tell the daemon.
    wait_until(lambda: samples(metrics.read_text())["mutuald_paused"], "the daemon to hear of the pause by itself")
    assert (1, 2) not in app.rows()


@pytest.mark.parametrize("limit", ["max_delete", "max_insert"])
def test_small_changes_add_up_against_the_limits_across_restarts(app, limit):
    app.befriend((98, 99))

    def spoil(user):
        if limit == "max_delete":
            app.add_rows(both_ways([(user, user + 10)]))
        else:
            app.add_follows(both_ways([(user, user + 10)]))

    for user in (1, 2):
        daemon = watch(app, {"repair": {limit: 5}})
        spoil(user)
        await_right(daemon, app.assert_right)
        await_watch(daemon, queue=0)
        daemon.stop().expect(0)
    daemon = watch(app)
    spoil(3)
    assert limit in await_watch(daemon, state="held")["reason"]
    app.check(outcome="drift")
    daemon.ctl("resume").expect(0)
    await_right(daemon, app.assert_right)


def test_metrics_count_heals_and_pass_promtool(app):
    daemon = watch(app, {"repair": {"settle": "0.3s"}})
    lose_a_write(app, daemon, 1, 2)
    wait_until(lambda: healed(daemon) == 4)
    text = daemon.ctl("metrics").expect(0).out
    run_program([PROMTOOL, "check", "metrics"], stdin=text.encode()).expect(0)
    found = samples(text)
    assert found['mutuald_watch_drift_seconds_bucket{le="0.25"}'] == 0
    assert found['mutuald_watch_drift_seconds_bucket{le="300"}'] == found["mutuald_watch_drift_seconds_count"] == 4
    assert found["mutuald_watch_drift_seconds_sum"] >= 1.2
    assert found['mutuald_watch_state{state="following"}'] == 1


def test_pairs_keep_waiting_while_the_numbering_of_ids_starts_afresh(app):
    daemon = watch(app, {"repair": {"settle": "2s"}})
    app.sql("BEGIN")
    app.add_follows((n, -n) for n in range(10, 48000))
    app.add_follows(both_ways([(2, 1)]))
    app.add_follows((n, -n) for n in range(48000, 60000))
    app.sql("COMMIT")
    await_right(daemon, lambda: has_friends(app, 1, 2))
    app.assert_right()
    assert run_count(daemon) == 0


def test_the_repairs_of_gaps_draw_on_the_same_budget(app):
    app.befriend(*[(user, user + 100) for user in range(1, 9)])
    daemon = watch(app, {"repair": {"max_delete": 5}})
    app.sql("SET binlog_format = STATEMENT")
    app.sql("DELETE FROM follow WHERE my_user_id <= 2")
    await_right(daemon, app.assert_right)
    app.sql("DELETE FROM follow WHERE my_user_id <= 4")
    wait_until(lambda: watch_status(daemon)["state"] == "held", "the hold")
    assert len(app.rows()) == 12
