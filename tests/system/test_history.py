"""`history` and `explain` tell what happened and what stands."""

import json
import re

import pytest

from application import both_ways
from contents import assert_same_contents, contents
from shapes import Cache, Shape, Table, World


@pytest.fixture
def drifted(app):
    """1 and 2 are friends that only half of each target knows. 3 follows 1, and is wrongly a friend."""
    app.add_follows([(1, 2), (2, 1), (3, 1)])
    app.add_rows([(1, 2), (3, 1)])
    app.add_members([(2, 1)])
    app.sql("CREATE TABLE user (id BIGINT PRIMARY KEY, fans INT, closed BOOL DEFAULT 0)")
    app.sql("INSERT INTO user (id, fans) VALUES (1, 7), (2, 1), (3, 0)")
    app.configure({"counter fans": {"holds": "followers", "column": "fans"}})
    return app


def out(app, *arguments):
    return app.run(*arguments).expect(0).out


def verdicts(explanation):
    return {(name, entry["owner"], entry.get("member")): entry["verdict"]
            for name, target in explanation["targets"].items() for entry in target["entries"]}


def test_an_empty_history_says_so_and_creates_nothing(app):
    assert "No run" in out(app, "history")
    assert app.run("history", "--json").expect(0).json == []
    assert "no run 1" in app.run("history", 1).expect(2).err
    assert not app.state_dir.exists()


def test_history_lists_each_run_and_needs_no_server(drifted):
    app = drifted
    reports = [app.repair(), app.repair(outcome="clean"), app.run("undo", "--json", 1).json]
    app.configure({"mysql": {"socket": app.folder / "absent", "password_file": app.folder / "absent"}})
    assert app.run("history", "--json").expect(0).json == reports
    rows = [line.replace("undid ", "undid-").split() for line in out(app, "history").splitlines()[1:4]]
    assert [(row[0], row[3], row[5], *row[8:]) for row in rows] == [
        ("1", "repair", "repaired", "4", "4", "0"), ("2", "repair", "clean", "0", "0", "0"),
        ("3", "undo", "undid-1", "4", "0")]


def test_the_plot_has_a_bar_a_night_in_proportion_to_its_drift(app):
    app.fill(60)
    for drift in (20, 10, 0, 1):
        app.damage(drift, 0, cache=False)
        app.repair(outcome="repaired" if drift else "clean")
    app.state_sql("UPDATE run SET report = json_set(report, '$.started', 1700000000 + 86400 * min(id, 3))")
    plot = app.run("history", env={"TZ": "UTC"}).expect(0).out.split("The most drift that one run found, by day\n")[1]
    assert [line.split() for line in plot.splitlines()] == [
        ["2023-11-15", "20", "#" * 40], ["2023-11-16", "10", "#" * 20], ["2023-11-17", "1", "##"]]


def test_a_long_history_is_cut_short_unless_all_is_asked_for(app):
    app.repair(outcome="clean")
    for _ in range(6):
        app.state_sql("INSERT INTO run (started, open, report) SELECT started, open, report FROM run")
    assert out(app, "history").count("clean") == 40 and "24 earlier runs" in out(app, "history")
    assert out(app, "history", "--all").count("clean") == 64


def test_history_of_a_run_lists_each_change_and_what_became_of_it(drifted):
    app = drifted
    app.repair()
    changes = ["fans\tset\t1\t7->2", "friend\tadd\t2\t1", "friend\tremove\t3\t1", "friends\tadd\t1\t2"]

    def listed():
        return sorted(line for line in out(app, "history", 1).splitlines() if re.search(r"\t\d", line))

    assert listed() == changes
    report = app.run("history", 1, "--json").expect(0).json
    assert report["outcome"] == "repaired" and len(report["changes"]) == 4
    assert {"run": 1, "target": "friend", "action": "remove", "owner": "3", "member": "1", "have": 1, "want": 0,
            "state": "made"} in report["changes"]
    app.run("undo", 1).expect(0)
    assert listed() == [change + "\tundone" for change in changes]


def test_a_change_that_the_server_rejected_is_not_listed(drifted):
    drifted.sql("ALTER TABLE friend ADD CHECK (my_user_id <> 2)")
    drifted.repair(outcome="incomplete")
    assert "friend\tadd" not in out(drifted, "history", 1)


def test_odd_ids_stay_on_their_line_and_in_their_field(app):
    app.create_tables("VARCHAR(20)", "VARCHAR(20)")
    odd = 'a\tb\n"\x1b[2J'
    app.add_follows(both_ways([(odd, "好")]))
    app.repair()
    listing = out(app, "history", 1)
    assert [line.count("\t") for line in listing.splitlines()[-4:]] == [3] * 4
    assert len(json.loads(out(app, "history", 1, "--json"))["changes"]) == 4
    assert "\x1b" not in listing + out(app, "explain", odd, "好")


def test_explain_gives_the_truth_each_targets_verdict_and_writes_nothing(drifted):
    app = drifted
    before = contents(app)
    explanation = app.run("explain", 1, 2, "--json").expect(0).json
    assert explanation["follow"]["friends"] and explanation["last_change"] is None
    assert verdicts(explanation) == {
        ("friend", "1", "2"): "right", ("friend", "2", "1"): "missing", ("friends", "1", "2"): "missing",
        ("friends", "2", "1"): "right", ("fans", "1", None): "extra", ("fans", "2", None): "right"}
    text = out(app, "explain", 3, 1)
    for line in ("3 follows 1", "1 does not follow 3", "so they are not friends", "No run",
                 "3 -> 1 (list of 3, entry 1): WRONG: the row should not be there",
                 "1: WRONG: it is 7, but should be 2"):
        assert line in text
    assert_same_contents(contents(app), before)
    assert not app.state_dir.exists()


def test_explain_of_one_user_counts_and_lists_only_what_is_wrong(drifted):
    assert verdicts(drifted.run("explain", 1, "--json").expect(0).json) == {
        ("friend", "2", "1"): "missing", ("friend", "3", "1"): "extra", ("friends", "1", "2"): "missing",
        ("fans", "1", None): "extra"}
    assert "1 has friends: 1, followers: 2, following: 1" in out(drifted, "explain", 1)


def test_explain_names_the_last_run_that_touched_the_pair(drifted):
    app = drifted
    app.repair()
    app.remove_rows([(1, 2)])
    app.repair()
    app.repair(outcome="clean")
    for ids, run in (((1, 2), 2), ((2, 1), 2), ((1, 3), 1), ((3,), 1), ((2,), 2)):
        assert f"Last changed by run {run} " in out(app, "explain", *ids)
    assert "No run" in out(app, "explain", 2, 3)


def test_explain_gives_the_reason_why_mutual_follows_are_no_friends(drifted):
    app = drifted
    app.sql("CREATE TABLE block (a BIGINT, b BIGINT)")
    app.sql("INSERT INTO block VALUES (2, 1)")
    app.configure({"exclude block": {"from": "a", "to": "b"}})
    assert re.search("forbids.*not friends", out(app, "explain", 1, 2), re.DOTALL)
    app.sql("UPDATE user SET closed = id = 2")
    app.configure({"exclude block": None, "users": {"where": "NOT closed"}})
    assert re.search("2 is missing or not live.*not friends", out(app, "explain", 1, 2), re.DOTALL)


def test_explain_tells_an_uncached_pair_from_a_missing_one(drifted):
    drifted.configure({"cache friends": {"mode": "lazy"}})
    assert verdicts(drifted.run("explain", 1, 2, "--json").json)["friends", "1", "2"] == "uncached"


def test_explain_does_not_wait_for_a_pair_that_the_application_is_changing(drifted):
    other = drifted.connect()
    other("BEGIN")
    other("DELETE FROM follow WHERE my_user_id = 1 AND follow_user_id = 2")
    assert "the application is changing it" in out(drifted, "explain", 1, 2)


def test_explain_with_redis_down_still_shows_the_table(drifted):
    drifted.configure({"redis": {"socket": drifted.folder / "absent"}})
    text = drifted.run("explain", 1, 2).expect(4).out
    assert "2 -> 1 (list of 2, entry 1): WRONG: the row is missing" in text and "cannot be read" in text


@pytest.mark.parametrize("ids", [[], [1, 2, 3], ["one"], [1, ""]])
def test_explain_needs_one_or_two_ids(app, ids):
    app.run("explain", *ids).expect(2)


@pytest.mark.parametrize("ids", ["case_blind", "uuid_type", "binary16", "unsigned"])
def test_explain_takes_the_ids_that_history_prints(new_app, ids):
    app = new_app(tables=False)
    World(app, Shape([Table(), Cache()], ids=ids)).damage()
    app.repair()
    for change in app.run("history", 1, "--json").json["changes"][::3]:
        pair = [change["owner"], change["member"]]
        explanation = app.run("explain", "--json", *(map(str.upper, pair) if ids == "case_blind" else pair)).json
        assert explanation["last_change"]["run"] == 1
        assert set(verdicts(explanation).values()) == {"right"}
