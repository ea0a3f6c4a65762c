"""`common` and `suggest` against SQL, from the database and from a file."""

import filecmp
import os
import random
import subprocess
import uuid
from pathlib import Path

import pytest

from application import both_ways, random_follows
from graphs import COMMON_IN_DUCKDB, SUGGEST_IN_DUCKDB, as_input, duckdb_script, read_snap
from programs import mutuald

GRAPHS = os.environ.get("MUTUALD_GRAPHS")
DUCKDB = Path(os.environ.get("MUTUALD_SERVERS") or Path.home() / ".cache/mutuald-test") / "duckdb/bin/duckdb"


class Oracle:
    """The answers by the server's own joins. `live` picks follows; `blocks` selects a and b."""

    def __init__(self, app, live="TRUE", blocks="SELECT 0 a, 0 b"):
        self.sql = app.sql
        self.sql("SET SESSION group_concat_max_len = 1000000")
        for name, query in {
            "edges": f"""SELECT DISTINCT my_user_id a, follow_user_id b FROM follow
                         WHERE my_user_id <> follow_user_id AND {live}""",
            "barred": f"SELECT a, b FROM ({blocks}) x UNION SELECT b, a FROM ({blocks}) y",
            "friends": """SELECT x.a, x.b FROM edges x JOIN edges y ON x.a = y.b AND x.b = y.a
                          WHERE (x.a, x.b) NOT IN (SELECT a, b FROM barred)""",
            "fans": "SELECT b a, COUNT(*) b FROM edges GROUP BY edges.b",
        }.items():
            self.sql(f"CREATE TABLE {name} (PRIMARY KEY (a, b), KEY (b, a)) {query}")
        self.sql("ANALYZE TABLE edges, barred, friends, fans")

    def common(self, mutual=False, least=1, followers=1 << 30):
        links = "friends" if mutual else "edges"
        return [f"{a}:{b}\t{shared}" for a, b, shared in self.sql(
            f"""SELECT x.a, y.a, GROUP_CONCAT(x.b ORDER BY x.b) FROM {links} x
                JOIN fans ON fans.a = x.b AND fans.b <= {followers} JOIN {links} y ON x.b = y.b AND x.a < y.a
                GROUP BY x.a, y.a HAVING COUNT(*) >= {least} ORDER BY x.a, y.a""")]

    def suggest(self, top=10, least=1, followers=1 << 30):
        return [f"{a}\t{b}\t{n}" for a, b, n in self.sql(
            f"""SELECT a, b, n FROM (SELECT a, b, n, ROW_NUMBER() OVER (PARTITION BY a ORDER BY n DESC, b) place
                    FROM (SELECT x.a, y.b, COUNT(*) n FROM friends x
                          JOIN fans ON fans.a = x.b AND fans.b <= {followers}
                          JOIN friends y ON x.b = y.a AND x.a <> y.b GROUP BY x.a, y.b) counted
                    WHERE n >= {least} AND (a, b) NOT IN (SELECT a, b FROM edges)
                        AND (a, b) NOT IN (SELECT a, b FROM barred)) ranked
                WHERE place <= {top} ORDER BY a, place""")]


def assert_lines(result, wanted):
    """Names the first difference: pytest's own comparison of long lists takes minutes."""
    found = result.expect(0).out.splitlines()
    assert wanted, "the oracle found nothing, so this proves nothing"
    for number, (have, want) in enumerate(zip(found, wanted), 1):
        assert have == want, f"line {number}"
    assert len(found) == len(wanted)


def assert_each_alone(run, command, options, wanted, seed=1):
    """The forms with ids give their share of `wanted`, the answer for everyone."""
    for line in random.Random(seed).sample(wanted, 4):
        key, rest = line.split("\t", 1)
        if command == "common":
            assert_lines(run(command, *reversed(key.split(":")), *options), rest.split(","))
        else:
            assert_lines(run(command, key, *options), [each for each in wanted if each.startswith(key + "\t")])


def assert_all_forms(oracle, *runs, followers=12):
    for command, options, wanted in (
        ("common", [], oracle.common()),
        ("common", ["--mutual"], oracle.common(mutual=True)),
        ("common", ["--min", 2, "--max-followers", followers], oracle.common(least=2, followers=followers)),
        ("common", ["--mutual", "--max-followers", followers], oracle.common(mutual=True, followers=followers)),
        ("suggest", [], oracle.suggest()),
        ("suggest", ["--top", 1], oracle.suggest(top=1)),
        ("suggest", ["--top", 4_000_000_000, "--min", 2], oracle.suggest(top=1000, least=2)),
        ("suggest", ["--top", 3, "--max-followers", followers], oracle.suggest(top=3, followers=followers)),
    ):
        for run in runs:
            assert_lines(run(command, *options), wanted)
            assert_each_alone(run, command, options, wanted)


def from_text(follows):
    text = as_input(follows)
    return lambda *arguments: mutuald(*arguments, "--input", "-", stdin=text)


@pytest.mark.parametrize("seed, first_id", [pytest.param(1, -40, marks=pytest.mark.quick), (2, 2 ** 63 - 50)])
def test_every_form_agrees_with_sql_despite_repeats_self_follows_and_nulls(app, seed, first_id):
    app.create_tables(follow_id="BIGINT" if first_id < 0 else "BIGINT UNSIGNED", index="KEY")
    follows = random_follows(120, 12, seed, first_id)
    follows += follows[::7] + [(a, a) for a, _ in follows[::30]]
    random.Random(seed).shuffle(follows)
    app.add_follows(follows + [(None, first_id), (first_id, None)])
    assert_all_forms(Oracle(app), app.run, from_text(follows))


@pytest.mark.parametrize("indexed", [True, False])
def test_dead_follows_dead_users_and_blocks_count_as_they_do_in_a_repair(app, indexed):
    app.add_follows(random_follows(70, 20))
    app.sql("ALTER TABLE follow ADD deleted INT NOT NULL DEFAULT 0")
    if not indexed:
        app.sql("ALTER TABLE follow DROP KEY pair, DROP KEY fans")
    app.sql("UPDATE follow SET deleted = 1 WHERE id MOD 9 = 0")
    app.sql(f"CREATE TABLE person (id BIGINT {'PRIMARY KEY' * indexed}, banned INT)")
    app.sql.many("INSERT INTO person VALUES (%s, %s)", [(n, n % 11 == 0) for n in range(4, 90)])
    app.sql(f"CREATE TABLE block (a BIGINT, b BIGINT, lifted INT {', KEY (a, b)' * indexed})")
    app.sql.many("INSERT INTO block VALUES (%s, %s, %s)",
                 [(a, b, (a + b) % 3 == 0) for a, b in random_follows(70, 8, seed=5)])
    app.configure({"follow": {"where": "deleted = 0"}, "users": {"table": "person", "id": "id", "where": "banned = 0"},
                   "exclude blocks": {"table": "block", "from": "a", "to": "b", "where": "lifted = 0"}})
    people = "(SELECT id FROM person WHERE NOT banned)"
    oracle = Oracle(app, f"NOT deleted AND my_user_id IN {people} AND follow_user_id IN {people}",
                    "SELECT a, b FROM block WHERE NOT lifted")
    assert_all_forms(oracle, app.run, followers=16)


def test_text_ids_are_one_user_where_the_collation_says_so(app):
    app.create_tables(follow_id="VARCHAR(20) CHARACTER SET utf8mb4 COLLATE utf8mb4_general_ci")
    app.add_follows([("ann", "BOB"), ("bob", "Ann"), ("bob", "Cy"), ("cy", "Bob"), ("dee", "bob")])
    assert app.run("common").expect(0).out == "ann:cy\tbob\nann:dee\tbob\ncy:dee\tbob\n"
    assert app.run("suggest").expect(0).out == "ann\tcy\t1\ncy\tann\t1\n"
    assert app.run("suggest", "ANN").expect(0).out.lower() == "ann\tcy\t1\n"
    assert app.run("common", "ANN", "Dee").expect(0).out.lower() == "bob\n"


def test_json_keeps_any_text_id_whole_and_lines_stay_lines(app):
    app.create_tables(follow_id="VARCHAR(20) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin")
    odd = "x'\"\\\t,:\n😀"
    app.add_follows([("a", odd), (odd, "c"), ("b", odd), ("a", "c")])
    assert app.run("common", "--json").json["pairs"] == [
        {"users": ["a", "b"], "common": [odd]}, {"users": ["a", odd], "common": ["c"]}]
    assert app.run("common", odd, "a").expect(0).out == "c\n"
    assert app.run("common", "a", "b").expect(0).out == "x'\"\\\\x09,:\\x0a😀\n"


def test_binary_ids_are_typed_and_shown_in_hex(app):
    app.create_tables(follow_id="BINARY(16)")
    a, b, c = (uuid.UUID(int=n << 120) for n in (1, 2, 200))
    app.add_follows(both_ways([(a.bytes, b.bytes), (b.bytes, c.bytes)]))
    assert app.run("common").expect(0).out == f"{a.hex}:{c.hex}\t{b.hex}\n"
    assert app.run("suggest", c).expect(0).out == f"{c.hex}\t{a.hex}\t1\n"


def test_an_id_that_the_column_cannot_hold_is_refused(app):
    assert "whole numbers" in app.run("suggest", "1 OR 1").expect(2).err


@pytest.mark.parametrize("arguments, answer", [
    (["common", 1, 3], "2\n"), (["common", 1, 3, "--mutual", "--max-followers", 5], "2\n"),
    (["suggest", 1], "1\t3\t1\n")])
def test_questions_with_ids_read_few_rows_even_beside_a_hot_user(new_app, new_mysql, arguments, answer):
    app = new_app(mysql=new_mysql())
    app.add_numbered_follows(20_000, "n + 100", "1 + n MOD 2 * 2")
    app.add_follows(both_ways([(1, 2), (2, 3)]))
    app.sql("ANALYZE TABLE follow")  # Until it counts the rows, MySQL takes a scan to be free.

    def rows_read():
        return int(app.sql("SHOW GLOBAL STATUS LIKE 'Handler_read_next'")[0][1])

    before = rows_read()
    assert app.run(*arguments).expect(0).out == answer
    assert rows_read() - before < 1000
    app.run("common", "--limit", 1).expect(3)
    assert rows_read() - before > 20_000


@pytest.mark.threads
def test_the_order_is_fixed_however_many_threads_share_heavy_users(app):
    # Each user has more steps than two parts hold, so their work is split.
    chance = random.Random(3)
    shares = {user: sorted(chance.sample(range(1000, 3000), 1800)) for user in range(110)}
    app.add_follows((user, other) for user, others in shares.items() for other in others)
    sets = {user: set(others) for user, others in shares.items()}
    wanted = [f"{a}:{b}\t{','.join(map(str, sorted(sets[a] & sets[b])))}"
              for a in shares for b in shares if a < b and len(sets[a] & sets[b]) >= 1625]
    for workers in (1, 5):
        app.configure({"repair": {"workers": workers}})
        assert_lines(app.run("common", "--min", 1625), wanted)


def test_a_server_that_is_down_fails_and_prints_no_answer(app):
    app.configure({"mysql": {"socket": app.folder / "absent.sock"}})
    assert app.run("suggest", "--json").expect(4).out == ""


def snap(name):
    if not GRAPHS:
        pytest.skip("set MUTUALD_GRAPHS to a folder with the SNAP graphs")
    return read_snap(Path(GRAPHS) / f"{name}.txt.gz")


def test_the_email_graph_agrees_with_the_servers_own_sql(app):
    app.add_follows(snap("email-Eu-core"))
    oracle = Oracle(app)
    for command, wanted in (("common", oracle.common()), ("suggest", oracle.suggest())):
        assert_lines(app.run(command), wanted)
        assert_each_alone(app.run, command, [], wanted)


@pytest.mark.parametrize("name, command, query, least", [
    ("wiki-Vote", "common", COMMON_IN_DUCKDB, 1),
    ("wiki-Vote", "suggest", SUGGEST_IN_DUCKDB, 1),
    ("soc-Slashdot0902", "suggest", SUGGEST_IN_DUCKDB, 1),
    # Without --min, these are 41 million lines.
    ("soc-Slashdot0902", "common", COMMON_IN_DUCKDB.replace("ORDER BY x.a", "HAVING count(*) >= 3 ORDER BY x.a"), 3),
], ids=["wiki-common", "wiki-suggest", "slashdot-suggest", "slashdot-common"])
def test_the_larger_snap_graphs_agree_with_duckdb(app, name, command, query, least):
    follows = snap(name)
    if not DUCKDB.exists():
        pytest.skip(f"there is no {DUCKDB}; make bench installs it")
    subprocess.run([DUCKDB, "-c", duckdb_script(query, follows, app.folder)], check=True)
    assert (app.folder / "duckdb.out").stat().st_size > 0
    app.add_follows(follows)
    for source in ([], ["--input", "-"]):
        with open(app.folder / "ours.out", "wb") as out:
            app.run(command, "--min", least, *source, stdin=as_input(follows), stdout=out).expect(0)
        assert filecmp.cmp(app.folder / "ours.out", app.folder / "duckdb.out", shallow=False)
