"""What people read: each word means one thing, and nothing is said twice."""

import re
import subprocess

import pytest

from application import both_ways
from programs import MUTUALD, mutuald, run
from queued import count_fans


def test_a_refusal_says_that_counters_would_be_lowered_and_how_to_check_before_force(app):
    app.befriend((1, 2), (3, 4))
    count_fans(app)
    app.sql("UPDATE user SET fans = 9")
    app.configure({"repair": {"max_delete": 3}})
    result = app.run("repair").expect(3)
    said = result.out + result.err
    assert said.count("the repair would lower 4 counters") == 1 and "remove" not in said
    assert said.index("check --list") < said.index("--force")


def test_an_undo_is_not_called_a_repair(app):
    app.add_follows(both_ways([(1, 2)]))
    app.repair()
    said = app.run("undo", 1).expect(0).out
    assert "undid run 1" in said and not re.search("repaired|missing|fixed", said)


def test_a_second_undo_has_nothing_to_do_and_pauses_nothing(app):
    app.add_follows(both_ways([(1, 2)]))
    app.repair()
    assert "paused" in app.run("undo", 1).expect(0).out
    said = app.run("undo", 1).expect(0).out
    assert "no change of run 1 left to undo" in said and "paused" not in said
    assert re.search(r"started by .*\n.* repair +command-line ", app.run("history").expect(0).out)


def test_explain_of_a_pair_does_not_speak_for_the_history_of_counters(app):
    assert "For changes to a counter, explain its id alone" in app.run("explain", 1, 2).expect(0).out


def test_an_arrow_points_from_the_follower_in_a_set_of_followers_too(app):
    app.add_follows([(1, 2)])
    app.configure({"cache fans": {"holds": "followers", "key": "fans:{id}", "mode": "mirror"}})
    assert "1 -> 2 (list of 2, entry 1): WRONG: the member is missing" in app.run("explain", 2).expect(0).out
    app.repair()
    said = app.run("explain", 2).expect(0).out
    assert "fans: add 1 -> 2" in said and "ok: 1 member in the list of 2, and 0 in other lists that name 2" in said


def test_explain_counts_the_flags_on_a_users_rows_and_on_those_of_others(app):
    app.add_follows([(1, 2), (2, 1)])
    app.sql("ALTER TABLE follow ADD is_mutual BOOL NOT NULL DEFAULT 0")
    app.configure({"flag mutual": {"column": "is_mutual"}, "table friend": None, "cache friends": None})
    app.repair()
    said = app.run("explain", 1).expect(0).out
    assert "ok: 1 flag set on rows from 1, and 1 on rows to 1" in said
    assert "`mutuald history 1` lists all its changes" in said and "mutual: set the flag on " in said


@pytest.mark.parametrize("key, advice", [("pasword", 'did you mean "password"?'), ("banana", "lists its keys")])
def test_a_key_is_suggested_only_if_it_is_close(app, key, advice):
    app.configure({"mysql": {key: 1}})
    assert app.run("check").expect(2).err.rstrip().endswith(advice)


def test_a_list_whose_reader_leaves_ends_in_silence(app):
    app.add_numbered_follows(20_000, "n", "n + 1")
    app.sql("INSERT INTO friend (my_user_id, friend_user_id) SELECT my_user_id, follow_user_id FROM follow")
    result = run(["bash", "-c", '"$@" | head -1', "-", MUTUALD, "-c", app.config, "check", "--list"]).expect(0)
    assert (result.out.count("\n"), result.err) == (1, "")


@pytest.mark.parametrize("padding", range(3))
def test_an_excerpt_ends_in_a_whole_character(app, padding):
    app.configure({"repair": {"settle": "x" * padding + "好" * 40}})
    said = subprocess.run([MUTUALD, "-c", app.config, "check"], capture_output=True).stderr.decode()
    assert re.search(r"settle = x*好+\.\.\.: ", said)


@pytest.mark.parametrize("command, lines", [
    ("init", ["--tls=auto|yes|no", "(default: auto)", "(default: 30s)"]),
    ("suggest", ["Candidates for each user (default: 10)"]), ("check", ["mutuald.conf)"])])
def test_help_shows_choices_and_defaults(command, lines):
    said = mutuald(command, "--help").expect(0).out
    assert [line for line in lines if line not in said] == []


def test_doctor_prints_each_grant_once(app):
    account = f"{app.database}@localhost"
    app.sql(f"CREATE USER {account}")
    app.sql(f"GRANT SELECT ON {app.database}.* TO {account}")
    app.configure({"mysql": {"user": app.database}})
    grants = re.findall(r"GRANT .*", app.run("doctor").expect(1).out)
    app.sql(f"DROP USER {account}")
    assert len(grants) == len(set(grants)) > 1


@pytest.mark.parametrize("allowed, exit_code", [(3, 3), (4, 0)])
def test_a_check_says_so_if_a_repair_would_be_refused(app, allowed, exit_code):
    app.befriend((1, 2), (3, 4))
    count_fans(app)
    app.sql("UPDATE user SET fans = 9")
    app.configure({"repair": {"max_delete": allowed}})
    warned = "a repair would be refused: it would lower 4 counters" in app.run("check").expect(1).out
    assert warned == (exit_code == 3)
    app.run("repair").expect(exit_code)


def test_init_points_to_its_options_when_it_cannot_connect(tmp_path):
    said = mutuald("init", "--database", "app", "--socket", tmp_path / "absent").expect(4).err
    assert "cannot connect to MySQL" in said and "mutuald init --help" in said


def test_a_list_and_its_summary_can_share_a_file(app):
    app.fill()
    app.sql("DELETE FROM friend")
    said = run(["bash", "-c", '"$0" -c "$1" check --list 2>&1', MUTUALD, app.config]).expect(1).out
    listed, summary = said.split("\ncheck: found drift")
    assert "\t" not in summary and all(line.count("\t") == 3 for line in listed.splitlines())


def test_a_mistyped_undo_is_no_run(app):
    app.add_follows(both_ways([(1, 2)]))
    app.repair()
    assert "no run 9" in app.run("undo", 9).expect(2).err
    assert app.undo(1)["run"] == 2
