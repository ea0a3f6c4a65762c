"""Nothing is called clean without a word if it was not looked at."""

import pytest

from application import counts

FANS = {"holds": "followers", "table": "totals", "owner": "uid", "column": "fans"}


def has_note(report, words):
    return any(words in note for note in report["notes"])


def test_a_key_pattern_that_matches_nothing_is_a_warning_and_a_note_in_every_report(app):
    app.befriend((1, 2))
    app.redis.mset({f"other:{number}": 1 for number in range(20_000)})
    assert not has_note(app.check(), "no key matched")
    app.configure({"cache friends": {"key": "fiend:{id}", "mode": "lazy"}})
    warning, = (each for each in app.run("doctor", "--json").expect(0).json["findings"] if "fiend" in each["message"])
    assert warning["level"] == "warning"
    for report in (app.check(), app.repair(outcome="clean"), app.repair("--user", 1, outcome="clean")):
        assert has_note(report, "no key matched fiend:{id}")


@pytest.mark.parametrize("users", [None, {"table": "user"}])
def test_a_user_with_followers_and_no_row_in_a_table_of_counts_is_drift(app, users):
    app.befriend((1, 2), (1, 3))
    app.sql("CREATE TABLE user (id BIGINT PRIMARY KEY) SELECT DISTINCT my_user_id id FROM follow UNION SELECT 4")
    app.sql("CREATE TABLE totals (uid BIGINT PRIMARY KEY, fans INT, remote BOOL)")
    app.sql("INSERT INTO totals VALUES (2, 1, FALSE), (3, 70, TRUE)")
    app.configure({"counter fans": {**FANS, "where": "NOT remote"}, "users": users})
    for scope in ((), ("--user", 1)):
        assert app.run("check", "--list", *scope).expect(1).out == "fans\tmissing\t1\t0->2\n"
    report = app.repair(outcome="incomplete")
    assert counts(report, "fans") == (1, 0, 0, 1) and has_note(report, "no row")
    app.sql("INSERT INTO totals VALUES (1, 0, FALSE)")
    app.repair()
    assert app.sql("SELECT fans FROM totals ORDER BY uid") == [(2,), (1,), (70,)]


def test_a_follow_of_someone_who_is_not_in_the_users_own_table_is_no_drift(app):
    app.befriend((1, 2))
    app.sql("CREATE TABLE totals (uid BIGINT PRIMARY KEY, name VARCHAR(9), fans INT) SELECT 1 uid, 'ann' name, 1 fans")
    app.configure({"counter fans": FANS})
    assert has_note(app.check(), "no row")


def test_repeated_pairs_are_mentioned_in_the_summary(app):
    app.create_tables(index="KEY")
    app.befriend((1, 2))
    app.add_follows([(1, 2), (1, 2)])
    assert "2 follow rows are repeated pairs" in app.run("check").expect(0).out


def test_a_run_for_one_user_says_what_it_could_not_see_in_redis(app):
    app.befriend((1, 2))
    assert app.check("--user", 1)["notes"] == []
    app.redis.mset({f"other:{number}": 1 for number in range(5000)})
    assert has_note(app.check("--user", 1), "only a full run finds this user in the keys of unrelated users")
    app.configure({"cache friends": {"key": "freind:{id}", "mode": "lazy"}})
    assert has_note(app.check("--user", 1), "no key matched freind:{id}")
