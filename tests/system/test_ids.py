"""Odd ids and odd rows."""

import itertools

import pytest

from application import both_ways, counts
from relay import FOLLOW_READ

EDGES = {
    "TINYINT": [-128, -1, 0, 127],
    "TINYINT UNSIGNED": [0, 127, 128, 255],
    "SMALLINT": [-2**15, -1, 0, 2**15 - 1],
    "MEDIUMINT": [-2**23, -1, 0, 2**23 - 1],
    "MEDIUMINT UNSIGNED": [0, 1, 2**23, 2**24 - 1],
    "INT": [-2**31, -1, 0, 2**31 - 1],
    "INT UNSIGNED": [0, 2**31 - 1, 2**31, 2**32 - 1],
    "INT(8) UNSIGNED ZEROFILL": [0, 7, 10, 2**32 - 1],
    "BIGINT": [-2**63, -1, 0, 2**53, 2**53 + 1, 2**63 - 1],
    "BIGINT UNSIGNED": [0, 2**53, 2**53 + 1, 2**63 - 1, 2**63, 2**64 - 2, 2**64 - 1],
}


@pytest.mark.parametrize("kind", [pytest.param(kind, marks=[pytest.mark.quick] * kind.startswith("BIG"))
                                  for kind in EDGES])
def test_ids_at_the_edges_of_their_type_are_exact(app, kind):
    app.create_tables(f"{kind} NOT NULL", f"{kind} NOT NULL")
    app.configure({"repair": {"slice": 2}})
    pairs = list(itertools.combinations(EDGES[kind], 2))
    app.add_follows(both_ways(pairs[::2]) + pairs[1::2])
    app.add_rows(pairs[1::2])
    app.add_members(pairs[1::2])
    listed = app.run("check", "--list").expect(1).out.splitlines()
    assert {f"friend\tmissing\t{a}\t{b}" for a, b in pairs[::2]} <= set(listed)
    for user in (EDGES[kind][0], EDGES[kind][-1]):
        app.check(f"--user={user}", outcome="drift")
    app.repair()
    assert set(app.rows()) == app.members() == set(both_ways(pairs[::2]))
    app.check()


@pytest.mark.parametrize("follow_id, friend_id, too_big", [
    ("BIGINT", "INT", 2**31), ("BIGINT", "INT UNSIGNED", -1), ("BIGINT UNSIGNED", "BIGINT", 2**63),
    ("BIGINT", "BIGINT UNSIGNED", -1)])
def test_an_id_that_does_not_fit_its_column_is_reported_not_clipped(app, follow_id, friend_id, too_big):
    app.create_tables(follow_id, friend_id)
    app.add_follows(both_ways([(1, 2), (1, too_big)]))
    report = app.repair(outcome="incomplete")
    assert counts(report, "friend") == (4, 0, 2, 2)
    assert app.rows() == [(1, 2), (2, 1)]
    app.assert_right(table=False)


@pytest.mark.parametrize("follow_id, friend_id, real, alias", [
    ("INT", "BIGINT", 2, 2**32 + 2), ("BIGINT", "BIGINT UNSIGNED", 2, 2**63 + 2), ("INT UNSIGNED", "INT", 2, -2)])
def test_a_row_whose_id_cannot_occur_in_follow_is_removed(app, follow_id, friend_id, real, alias):
    app.create_tables(follow_id, friend_id)
    app.befriend((1, real))
    app.add_rows(both_ways([(1, alias)]))
    assert counts(app.repair(), "friend") == (0, 2, 2, 0)
    app.assert_right()


def test_far_apart_ids_take_no_more_statements_than_neighbours(app, relay):
    statements = []
    for other in (2, 18 * 10**17):
        app.create_tables()
        app.redis.flushall()
        app.befriend((1, other))
        relay.requests.clear()
        app.check()
        statements.append(len(relay.seen(FOLLOW_READ)))
    assert 0 < statements[1] <= statements[0] + 2


@pytest.mark.threads
def test_one_user_with_more_follows_than_a_page_loses_none(app):
    app.add_numbered_follows(150_000, "5", "n + 10")
    app.add_follows([(1, 5), (5, 1)] + [(n, 5) for n in (11, 75_000, 150_010)])
    report = app.repair()
    assert report["follow_rows"] == 150_005
    app.assert_right()


@pytest.mark.parametrize("reads_before", [1, 2])
def test_the_highest_row_deleted_during_the_load_ends_it_normally(app, relay, reads_before):
    app.configure({"repair": {"workers": 1, "slice": 20}})
    app.fill()
    app.add_follows([(10**6, 1)])
    app.damage()
    relay.before(FOLLOW_READ, lambda: app.sql("DELETE FROM follow WHERE my_user_id = 1000000"), skip=reads_before)
    app.repair()
    app.assert_right()


@pytest.mark.quick
def test_owners_who_follow_nobody_are_found_wherever_their_ids_lie(app):
    app.configure({"repair": {"slice": 1}})
    app.befriend((10, 20), (20, 30))
    strays = [(-5, 10), (0, 10), (15, 10), (15, 16), (31, 30), (2**63 - 1, 10)]
    app.add_rows(strays)
    app.add_members(strays)
    report = app.repair()
    assert counts(report, "friend") == counts(report, "friends") == (0, 6, 6, 0)
    app.assert_right()


@pytest.mark.quick
def test_repeated_null_and_self_follows_make_no_friends_and_are_counted(app):
    app.create_tables("BIGINT NULL", index="KEY")
    app.befriend((8, 9))
    app.add_follows([(1, 2), (1, 2), (3, 3), (4, 4), (None, 0), (0, None), (None, None)])
    app.add_rows([(1, 2), (3, 3)])
    app.add_members([(1, 2), (3, 3)])
    report = app.repair()
    assert (report["duplicate_follows"], report["self_follows"], report["null_follows"]) == (1, 2, 3)
    assert set(app.rows()) == app.members() == {(8, 9), (9, 8)}


def test_a_repeated_mutual_follow_makes_one_friendship(app):
    app.create_tables(index="KEY")
    app.add_follows(both_ways([(1, 2)]) * 2)
    app.repair()
    assert app.rows() == [(1, 2), (2, 1)]


def test_a_friend_row_with_a_null_id_is_not_taken_for_user_zero(app):
    app.create_tables(friend_id="BIGINT NULL")
    app.add_follows(both_ways([(0, 1)]))
    app.add_rows([(None, 1), (1, None)])
    app.run("repair")
    assert [pair for pair in app.rows() if None not in pair] == [(0, 1), (1, 0)]


@pytest.mark.quick
def test_of_a_right_pair_held_twice_the_older_row_stays(app):
    app.create_tables(index="KEY")
    app.befriend((1, 2))
    before = app.snapshot()
    app.add_rows([(1, 2), (1, 2), (5, 6), (5, 6)])
    app.repair()
    assert app.snapshot() == before


def test_swapped_partners_are_found(app):
    app.add_follows(both_ways([(1, 3), (2, 4)]))
    app.add_rows(both_ways([(1, 4), (2, 3)]))
    app.add_members(both_ways([(1, 4), (2, 3)]))
    report = app.repair()
    assert counts(report, "friend") == counts(report, "friends") == (4, 4, 8, 0)
    app.assert_right()


def test_text_ids_that_sort_differently_as_numbers_are_all_compared(app):
    app.create_tables("VARCHAR(20) NOT NULL", "VARCHAR(20) NOT NULL")
    app.configure({"repair": {"slice": 1}})
    app.add_follows(both_ways([("9", "10"), ("100", "9")]) + [("09", "10")])
    app.add_rows([("10", "09"), ("9", "10")])
    assert counts(app.repair(), "friend") == (3, 1, 4, 0)
    app.assert_right(cache=False)
    assert app.redis.smembers("friend:9") == {b"10", b"100"}


@pytest.mark.parametrize("collation, rows", [("utf8mb4_general_ci", 2), ("utf8mb4_bin", 0)])
def test_letter_case_of_text_ids_counts_as_the_column_says(app, collation, rows):
    kind = f"VARCHAR(20) COLLATE {collation} NOT NULL"
    app.create_tables(kind, kind)
    app.add_follows([("a", "Bob"), ("Bob", "A")])
    app.repair(outcome="repaired" if rows else "clean")
    assert len(app.rows()) == rows
    assert app.redis.smembers("friend:Bob") in ([{b"a"}, {b"A"}] if rows else [set()])
    app.check()


def test_a_collation_whose_weights_mislead_is_trusted_only_with_ascii(app):
    """MariaDB's takes the two spellings for one and weighs them apart. MySQL's does the reverse."""
    collation, spellings = ("utf8mb4_uca1400_ai_cs", "eé") if app.mysql.mariadb else ("gb18030_chinese_ci", "iı")
    if app.mysql.mariadb and not app.sql("SHOW COLLATION LIKE '%uca1400_ai_cs'"):
        pytest.skip("this server lacks the collation")
    app.create_tables(*[f"VARCHAR(9) COLLATE {collation} NOT NULL"] * 2)
    app.configure({"cache friends": None})
    app.add_follows(both_ways([("ann", "bob")]))
    app.repair()
    app.add_follows([(f"jos{spellings[0]}", "bob"), ("bob", f"jos{spellings[1]}")])
    assert "is not ASCII" in app.run("repair").expect(2).err
    assert sorted(app.rows()) == [("ann", "bob"), ("bob", "ann")]
