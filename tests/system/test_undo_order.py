"""Undo decides once for a pair, and runs undone in any order end right or are refused."""

import itertools
import re

import pytest

from application import both_ways, counts
from queued import count_fans

ADDED, REMOVED, BYSTANDERS = (1, 2), (3, 4), (6, 7)


def friends(app, pair):
    """In how many of its four places the pair stands."""
    return sum(each in place for each in both_ways([pair]) for place in (app.rows(), app.members()))


def unfollow(app, a, b):
    app.sql("DELETE FROM follow WHERE my_user_id = %s AND follow_user_id = %s", a, b)


@pytest.fixture
def repaired(app):
    """Run 1 made friends of ADDED, and parted REMOVED and BYSTANDERS, who lack the follow back."""
    app.befriend(REMOVED, BYSTANDERS, *((user, 9) for user in range(1, 8)))
    app.add_follows(both_ways([ADDED]))
    unfollow(app, 4, 3)
    unfollow(app, 7, 6)
    app.repair()
    return app


def test_a_pair_whose_follows_changed_since_is_skipped_in_every_target(repaired):
    app = repaired
    unfollow(app, 3, 4)
    app.add_follows([(4, 3)])
    report = app.undo(1, "incomplete")
    assert [friends(app, pair) for pair in (ADDED, REMOVED, BYSTANDERS)] == [0, 0, 4]
    assert counts(report, "friend")[2:] == counts(report, "friends")[2:] == (4, 2)


def test_a_pair_whose_lost_follow_was_restored_comes_back_whole(repaired):
    app = repaired
    app.add_follows([(4, 3)])
    app.undo(1)
    assert friends(app, REMOVED) == 4
    assert app.sql("SELECT remark FROM friend WHERE my_user_id = 3 AND friend_user_id = 4") == [("3 knows 4",)]


def test_a_friendship_that_the_application_has_made_anew_stays_in_redis_too(repaired):
    app = repaired
    unfollow(app, *ADDED)
    app.remove_rows(both_ways([ADDED]))
    app.add_follows([ADDED])
    app.add_rows(both_ways([ADDED]))
    app.undo(1, "incomplete")
    assert (friends(app, ADDED), friends(app, BYSTANDERS)) == (4, 4)


def test_one_edited_row_keeps_the_pair_both_ways_and_in_every_target(repaired):
    app = repaired
    app.sql("UPDATE friend SET remark = 'my own words' WHERE my_user_id = 1 AND friend_user_id = 2")
    report = app.undo(1, "incomplete")
    assert [friends(app, pair) for pair in (ADDED, REMOVED, BYSTANDERS)] == [4, 4, 4]
    assert counts(report, "friend")[2:] == counts(report, "friends")[2:] == (4, 2)


def test_a_change_in_redis_keeps_the_pair_in_the_table_too(repaired):
    app = repaired
    app.remove_members([ADDED])
    app.undo(1, "incomplete")
    assert (friends(app, ADDED), friends(app, BYSTANDERS)) == (3, 4)


def test_an_undo_is_refused_until_a_later_run_on_its_pairs_is_undone(app):
    app.befriend(ADDED, REMOVED, (1, 9), (2, 9))
    before = app.snapshot()
    unfollow(app, *ADDED)
    app.repair()
    app.add_follows([ADDED])
    app.repair()
    after = app.snapshot()
    assert "undo run 2 first" in app.undo(1, "refused")["reason"]
    assert app.snapshot() == after
    app.undo(2)
    app.undo(1)
    assert app.snapshot() == before


@pytest.mark.parametrize("order", itertools.permutations([1, 2, 3]), ids=lambda order: "".join(map(str, order)))
def test_runs_undone_in_any_order_end_as_before_the_first(app, order):
    pairs = [(user, user + 10) for user in range(1, 5)]
    app.befriend(*pairs, *((user, 99) for pair in pairs for user in pair))
    before = app.snapshot()
    for pair in pairs[:3]:
        unfollow(app, *pair)
    app.repair()
    app.add_follows(pairs[:2])
    app.repair()
    app.add_follows(pairs[2:3])
    app.remove_rows(pairs[3:])
    app.repair()

    def undo_as_told(run):
        while (report := app.run("undo", "--json", run).json)["outcome"] == "refused":
            first = int(re.search(r"undo run (\d+) first", report["reason"])[1])
            assert run < first <= 3
            undo_as_told(first)
        assert report["outcome"] in ("repaired", "clean"), report

    for run in order:
        undo_as_told(run)
    rows, members = before
    assert app.snapshot() == ([row for row in rows if row[1:3] != pairs[3]], members)


@pytest.mark.parametrize("nights", [(7, 4), (7, 4, 10), (4, 7, 10)], ids=str)
def test_a_counter_is_right_again_once_the_runs_around_a_restore_are_undone(app, nights):
    def keep(fans):
        app.sql("DELETE FROM follow")
        app.sql("INSERT INTO follow SELECT * FROM whole WHERE my_user_id < 100 + %s", fans)

    app.add_follows((fan, 1) for fan in range(100, 110))
    app.sql("CREATE TABLE whole SELECT * FROM follow")
    count_fans(app)
    for fans in nights:
        keep(fans)
        app.repair()
    keep(10)
    for run in range(len(nights), 0, -1):
        app.undo(run)
    assert app.sql("SELECT fans FROM user") == [(10,)]
