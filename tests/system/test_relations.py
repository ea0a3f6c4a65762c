"""Several relations and entities beside [follow], or without it."""

import re
import sqlite3
from contextlib import closing

import pytest

import watches
from application import counts
from contents import assert_same_contents, table_contents
from daemons import run, run_count, samples, serve
from forum import FOLLOWS, TARGETS, TRUTH, Forum
from support import wait_until
from test_doctor import new_account
from watches import await_right, needs_binlog, watch

binlog_server = pytest.fixture(scope="module")(watches.shared_server)

NOT_OF_FOLLOW = [name for name, target in TARGETS.items() if target.truth != "follow"]
MIXES = [pytest.param("integer", "integer", marks=pytest.mark.quick), ("integer", "binary"), ("binary", "text"),
         ("case_blind", "integer"), ("text", "case_blind")]
TO_FORMAT_2 = """ALTER TABLE run RENAME TO newer;
    CREATE TABLE run (id INTEGER PRIMARY KEY AUTOINCREMENT, started, open, id_kind, report, database, config,
        undoes, spared_until NOT NULL DEFAULT 0, finished NOT NULL DEFAULT 0);
    INSERT INTO run SELECT id, started, open, {kind}, report, database, config, undoes, spared_until, finished
        FROM newer;
    DROP TABLE newer; DROP TABLE stale; ALTER TABLE batch DROP binary_ends; ALTER TABLE profile DROP others;
    PRAGMA user_version = 2;"""
TO_FORMAT_1 = """ALTER TABLE run DROP undoes; ALTER TABLE run DROP spared_until; ALTER TABLE run DROP finished;
    ALTER TABLE batch DROP versions; DROP TABLE later_look; DROP TABLE profile; DROP TABLE spent;
    PRAGMA user_version = 1;"""
FOLLOW_WORDS = re.compile(r"follow|friend", re.IGNORECASE)


@pytest.fixture
def app(new_app):
    return new_app(tables=False)


@pytest.fixture
def logged(new_app, binlog_server):
    return new_app(mysql=binlog_server, tables=False)


def drifted(report):
    return {name for name in report["targets"] if sum(counts(report, name)[:2])}


@pytest.mark.parametrize("users, posts", MIXES)
def test_one_run_repairs_every_relation_and_is_undone_and_redone(app, users, posts):
    forum = Forum(app, users=users, posts=posts)
    app.check()
    forum.damage()
    assert forum.wrong() == set(TARGETS) == drifted(app.check(outcome="drift"))
    damaged = table_contents(app)
    report = app.repair()
    forum.assert_right()
    assert report["relations"]["likes"]["rows"] == app.sql.value("SELECT COUNT(*) FROM post_like")
    forum.assert_undone_and_redone(report, damaged)


@pytest.mark.parametrize("users, posts", MIXES)
def test_history_shows_each_id_as_its_entity_has_it_and_explain_takes_it(app, users, posts):
    forum = Forum(app, ["liker", "given"], users, posts)
    forum.sql("DELETE FROM liker WHERE post_id = P8 AND user_id = U7")
    number = app.repair()["run"]
    [change] = app.run("history", number, "--json").json["changes"]
    assert [change["owner"], change["member"]] == [forum.typed("P8"), forum.typed("U7")]
    for ids, touched in (("posts=P8", True), ("U7", True), ("U7 P8", True), ("posts=P8 U7", True),
                         ("U7 posts=P8", True), ("U8", False), ("posts=P7", False), ("U8 P7", False)):
        explanation = app.run("explain", "--json", *forum.typed(ids).split()).expect(0).json
        assert bool(explanation["last_change"]) == touched, ids


@pytest.mark.parametrize("name", TARGETS)
def test_a_run_for_one_id_and_explain_find_its_drift(app, name):
    forum = Forum(app, [name], "case_blind", "binary")
    subject = forum.typed(TARGETS[name].subject)
    app.check("--id", subject)
    forum.damage()
    app.check("--id", forum.typed(re.sub(r"\d+", "23", TARGETS[name].subject)))
    if name != "post_meta":  # Its subject likes the damaged posts, and explain keeps to the subject's own counts.
        entries = app.run("explain", "--json", subject).expect(0).json["targets"][name]["entries"]
        assert {entry["verdict"] for entry in entries} & {"missing", "extra"}
    app.repair("--id", subject)
    forum.assert_right()


@pytest.mark.quick
def test_user_7_is_not_post_7(app):
    forum = Forum(app, ["given", "comments"])
    forum.sql("DELETE FROM comment WHERE user_id = 7", TARGETS["comments"].fill,
              "DELETE FROM post_like WHERE user_id = 7 AND post_id = 7", TARGETS["given"].fill)
    forum.damage()
    assert drifted(app.check("--user", 7, outcome="drift")) == {"given"}
    assert drifted(app.check("--id", "posts=7", outcome="drift")) == {"comments"}
    forum.sql("UPDATE user SET gone = 1 WHERE id = 8", "UPDATE post SET hidden = 1 WHERE id = 9")
    app.repair()
    forum.assert_right()


def test_each_entity_compares_its_ids_by_its_own_collation(app):
    forum = Forum(app, ["likes", "given", "post_stat"], "case_blind", "text")
    forum.sql("INSERT INTO user (id) VALUES ('Ann')", "INSERT INTO post (id) VALUES ('Ann'), ('ann')",
              "INSERT INTO post_like (user_id, post_id) VALUES ('ANN', 'ann'), ('ann', 'Ann'), "
              "(U7, 'ann'), (U7, 'ANN')")
    app.repair("--user", "aNN", "--user", "id7")
    assert app.sql("SELECT id, likes FROM post WHERE author IS NULL ORDER BY id") == [("Ann", 1), ("ann", 2)]
    forum.assert_right()
    app.check()


def test_without_a_follow_table_nothing_speaks_of_follows_or_friends(app):
    forum = Forum(app, NOT_OF_FOLLOW)
    forum.sql("DROP TABLE follow, friend")
    app.configure({"follow": None})
    forum.damage()
    said = [app.run(*command.split()) for command in (
        "check --list", "check --id posts=7", "explain 7", "explain posts=7", "explain 7 8", "explain posts=4",
        "doctor", "repair", "history", "history 1")]
    forum.assert_right()
    said.append(app.run("undo", 1).expect(0))
    for result in said:
        assert result.code < 2 and not FOLLOW_WORDS.search(result.out + result.err), result


def test_explain_gives_the_servers_own_counts(app):
    Forum(app, ["likes", "comments", "approved", "commenters"])
    relations = app.run("explain", "--json", "posts=7").expect(0).json["relations"]
    assert [relation["count"] for relation in relations] == list(
        app.sql("SELECT likes, comments, approved, commenters FROM post WHERE id = 7")[0])
    text = app.run("explain", "posts=7").expect(0).out
    assert f"has {relations[1]['count']} rows" in text and f"has {relations[3]['count']} pairs" in text
    assert "4 is missing or not live in [entity posts]" in app.run("explain", 7, 4).expect(0).out


def test_explain_says_how_to_name_a_second_id_that_it_took_for_a_user(app):
    Forum(app, ["likes", "mutual"])
    assert "If the second is an id in posts, write posts=8." in app.run("explain", 7, 8).expect(0).out
    assert "If the second" not in app.run("explain", 7, "posts=8").expect(0).out


@pytest.mark.parametrize("typed", ["psts=7", "posts=", "posts=seven", "=7"])
def test_an_id_that_fits_no_entity_is_refused_with_their_names(app, typed):
    Forum(app, ["likes"])
    for command in (["check", "--id"], ["explain"]):
        assert "users=, posts=" in app.run(*command, typed).expect(2).err


@pytest.mark.parametrize("name, emptied", [*((name, target.truth) for name, target in TARGETS.items()
                                             if name not in ("replies", "mutual")),
                                           ("likes", "user"), ("given", "post"), ("liker", "post")])
def test_an_emptied_relation_or_entity_removes_nothing(app, name, emptied):
    forum = Forum(app, [name])
    forum.sql(f"DELETE FROM {emptied}")
    before = table_contents(app)
    assert emptied in app.repair(outcome="refused")["reason"]
    if name in ("likes", "given", "liker"):
        app.repair("--id", TARGETS[name].subject.replace("P", "").replace("U", ""), outcome="refused")
    assert_same_contents(table_contents(app), before)


@pytest.mark.parametrize("table, section", [("post_like", "likes"), ("user", "users"), ("post", "posts")])
def test_a_shrunken_relation_or_entity_needs_force(app, table, section):
    forum = Forum(app, ["liker", "muted"])
    forum.sql("INSERT IGNORE INTO post_like (user_id, post_id, created) SELECT user.id, post.id, NOW() FROM user, post")
    app.configure({"repair": {"max_delete": "100%"}})
    app.repair()
    forum.sql(f"DELETE FROM {table} WHERE id % 2")
    before = table_contents(app)
    assert f"the {section} table has shrunk" in app.repair(outcome="refused")["reason"]
    assert_same_contents(table_contents(app), before)
    app.repair("--force")
    forum.assert_right()


def test_a_filter_that_selects_no_row_is_no_empty_relation(app):
    forum = Forum(app, ["approved"])
    forum.sql("UPDATE comment SET ok = 0")
    app.repair()
    forum.assert_right()


def test_undo_tells_two_relations_over_the_same_pairs_apart(app):
    forum = Forum(app, ["liker"])
    forum.sql("CREATE TABLE star LIKE post_like", "INSERT INTO star SELECT * FROM post_like",
              "CREATE TABLE starrer LIKE liker", "INSERT INTO starrer SELECT * FROM liker",
              *(f"DELETE FROM {table} WHERE post_id = 7 AND user_id = 7" for table in ("liker", "starrer")))
    app.configure({"relation stars": {**TRUTH["relation likes"], "table": "star"},
                   "table starrer": {**TARGETS["liker"].settings, "of": "stars"}})
    number = app.repair()["run"]
    forum.sql("UPDATE star SET id = 5000 WHERE post_id = 7 AND user_id = 7")  # Withdrawn, and given again.
    report = app.undo(number, "incomplete")
    assert (counts(report, "liker")[2:], counts(report, "starrer")[2:]) == ((1, 0), (0, 1))
    assert [len(app.sql(f"SELECT * FROM {table} WHERE post_id = 7 AND user_id = 7"))
            for table in ("liker", "starrer")] == [0, 1]


@pytest.mark.parametrize("name", ["likes", "given", "post_stat", "liker", "notice"])
@pytest.mark.parametrize("mistake", ["holds", "ends"])
def test_a_target_that_is_configured_the_wrong_way_round_is_refused(app, name, mistake):
    target = TARGETS[name]
    forum = Forum(app, [])
    forum.sql("UPDATE user SET gone = 0", "UPDATE post SET hidden = 0", "DELETE FROM post_like WHERE user_id = 99",
              "DELETE FROM post_like WHERE post_id = 99", target.fill)
    settings = {"table": {"likes": "post", "given": "user"}.get(name, name), **target.settings}
    if mistake == "holds":
        settings["holds"] = "outgoing" if settings["holds"] == "incoming" else "incoming"
    app.configure({f"{target.kind} {name}": settings, "relation likes": {
        "from_in": None, "to_in": None} if mistake == "holds" else {"from": "post_id", "to": "user_id"}})
    before = table_contents(app)
    assert "fits the opposite direction" in app.run("repair").expect(2).err
    assert_same_contents(table_contents(app), before)


def test_targets_that_are_wrong_throughout_are_not_taken_for_swapped_ones(app):
    forum = Forum(app, ["likes", "liker"])
    forum.sql("UPDATE post SET likes = likes + 1", "DELETE FROM liker",
              "INSERT INTO liker SELECT id, 22, NOW() FROM post")
    app.repair()
    forum.assert_right()


@pytest.mark.parametrize("table, change", [
    ("post_like", "MODIFY post_id VARCHAR(20)"), ("post", "MODIFY id VARCHAR(20)"), ("comment", "MODIFY post_id TEXT"),
    ("user", "MODIFY id CHAR(9) CHARACTER SET latin1"), ("post_stat", "MODIFY post_id VARCHAR(20)")])
@pytest.mark.parametrize("scope", [[], ["--id", "posts=7", "--id", "posts=22", "--user", 7]], ids=["full", "ids"])
def test_an_entitys_ids_may_be_text_in_one_table_and_numbers_in_the_others(app, table, change, scope):
    forum = Forum(app, ["likes", "given", "comments", "commenters", "approved", "post_stat", "liker", "notice"])
    forum.sql("ALTER TABLE comment DROP KEY user_id, DROP KEY post_id")
    forum.damage()
    damaged = table_contents(app)
    before = app.sql.records(f"SHOW COLUMNS FROM {table} LIKE '{change.split()[1]}'")[0]["Type"]
    forum.sql(f"ALTER TABLE {table} {change}")
    report = app.repair(*scope)
    app.check()
    forum.sql(f"ALTER TABLE {table} MODIFY {change.split()[1]} {before}")
    forum.assert_right()
    forum.sql(f"ALTER TABLE {table} {change}")
    app.undo(report["run"])
    assert_same_contents(table_contents(app), damaged)


def test_one_table_holds_the_likes_of_posts_and_of_comments(app):
    forum = Forum(app, ["likes"])
    forum.sql("ALTER TABLE post_like ADD kind CHAR(1) DEFAULT 'p', DROP KEY user_id, ADD KEY (user_id, post_id, kind)")
    posts = app.sql("SELECT * FROM post")
    forum.sql("INSERT INTO post_like (user_id, post_id, kind) VALUES (7, 7, 'c'), (8, 7, 'c'), (8, 80, 'c')")
    app.configure({"relation likes": {"where": "kind = 'p'"},
                   "relation votes": {**TRUTH["relation likes"], "where": "kind = 'c'", "to_in": "comments"},
                   "counter votes": {"of": "votes", "holds": "incoming", "column": "replies"}})
    assert drifted(app.repair("--id", "comments=7")) == drifted(app.repair()) == {"votes"}
    assert app.sql("SELECT id, replies FROM comment WHERE replies ORDER BY id") == [(7, 2), (80, 1)]
    assert app.sql("SELECT * FROM post") == posts


def test_a_filter_and_rows_count_follows_too(app):
    forum = Forum(app, ["friend"])
    forum.sql("CREATE TABLE block SELECT a, b FROM friend WHERE a = 7", "DELETE FROM friend WHERE 7 IN (a, b)")
    late = "created > '2020-01-08'"
    app.configure({"exclude block": {"from": "a", "to": "b"},
                   "counter late": {"holds": "friends", "column": "muted", "filter": late},
                   "counter fans": {"holds": "incoming", "column": "muting", "count": "rows"}})
    for scope in ([], [f"--user={n}" for n in range(1, 25)]):
        forum.sql("UPDATE user SET muted = 50, muting = 50")
        app.repair(*scope)
        assert app.sql("SELECT muted, muting FROM user ORDER BY id") == app.sql(f"""SELECT
            (SELECT COUNT(*) FROM friend WHERE a = user.id AND (SELECT COUNT(*) FROM follow WHERE {late}
                AND my_user_id IN (a, b) AND follow_user_id IN (a, b)) = 2),
            (SELECT COUNT(*) FROM {FOLLOWS} f WHERE follow_user_id = user.id) FROM user ORDER BY id""")


def test_repeated_pairs_need_a_word_on_what_is_counted(app):
    Forum(app, ["comments"])
    app.configure({"counter comments": {"count": None}})
    before = table_contents(app)
    assert "count = rows" in app.run("repair").expect(2).err
    assert "count = rows" in str(app.repair("--id", "posts=7", outcome="clean")["notes"])
    assert_same_contents(table_contents(app), before)


@pytest.mark.parametrize("names", [list(TARGETS), ["likes"], ["approved"], ["post_stat"], ["post_meta"], ["notice"],
                                   ["mutual"]], ids=lambda names: "+".join(names[:2]))
def test_the_grants_that_doctor_prints_are_enough(app, cleanup, names):
    forum = Forum(app, names)
    grants = [grant["statement"] for grant in app.run("doctor", "--json").json["grants"]]
    account = new_account(app, cleanup)
    for grant in grants:
        app.sql(re.sub(r" TO .*", " TO %s@localhost", grant), account)
    app.run("doctor").expect(0)
    forum.damage()
    damaged = table_contents(app)
    subjects = [word for name in names for word in ("--id", forum.typed(TARGETS[name].subject))]
    app.run("explain", subjects[1]).expect(0)
    app.undo(app.repair(*subjects)["run"])
    assert_same_contents(table_contents(app), damaged)
    app.repair()
    forum.assert_right()


CHANGES = [
    "INSERT INTO post_like (user_id, post_id, created) VALUES (U21, P21, NOW()), (U21, P7, NOW())",
    "UPDATE post_like SET post_id = P23 WHERE user_id = U21 AND post_id = P7",
    "INSERT INTO comment (user_id, post_id, parent) VALUES (NULL, P21, 7), (U7, P7, NULL), (U21, NULL, 8)",
    "UPDATE comment SET ok = NOT ok WHERE post_id = P7",
    "UPDATE comment SET post_id = NULL WHERE post_id = P9",
    "DELETE FROM comment WHERE id = 8",
    "INSERT INTO mute VALUES (U21, U21), (U21, U7)",
    "UPDATE post SET hidden = 0 WHERE id = P4",
    "UPDATE user SET gone = 0 WHERE id = U3",
    "UPDATE post SET author = U23 WHERE id = P5",
    "INSERT INTO follow (my_user_id, follow_user_id, created) VALUES (U21, U23, '2021-01-01'), (U23, U21, NOW())",
]
DEPARTURES = ["UPDATE post SET hidden = 1 WHERE id = P7", "UPDATE user SET gone = 1 WHERE id = U8",
              "DELETE FROM post WHERE id = P10", "DELETE FROM user WHERE id = U11"]


@needs_binlog
@pytest.mark.parametrize("users, posts", [("integer", "integer"), ("case_blind", "binary")])
def test_one_watch_heals_every_relation(logged, users, posts):
    forum = Forum(logged, users=users, posts=posts)
    logged.repair(outcome="clean")
    daemon = watch(logged, {"repair": {"settle": "0.05s"}})
    forum.damage()
    await_right(daemon, forum.assert_right)
    for change in CHANGES:
        forum.sql(change)
        await_right(daemon, forum.assert_right)
    for partial in ("feed", "notice"):  # Their oracles take the first rows to be right for ever.
        del forum.targets[partial]
    forum.sql(*DEPARTURES)
    await_right(daemon, forum.assert_right)
    assert run_count(daemon) == 0, daemon.err


@needs_binlog
def test_the_watch_removes_nothing_for_an_emptied_relation(logged):
    forum = Forum(logged, ["liker", "muted"])
    logged.repair(outcome="clean")
    before = logged.sql("SELECT * FROM liker")
    daemon = watch(logged)
    forum.sql("DELETE FROM post_like")
    wait_until(lambda: "post_like" in daemon.err, "the watch to refuse")
    assert logged.sql("SELECT * FROM liker") == before


@pytest.mark.parametrize("users", ["integer", "binary"])
@pytest.mark.parametrize("format", [1, 2])
def test_a_state_of_an_earlier_format_shows_its_ids_and_undoes(app, users, format):
    forum = Forum(app, ["friend"], users)
    forum.damage()
    damaged = table_contents(app)
    app.repair()
    listing = app.run("history", 1).expect(0).out
    assert f"friend\tadd\t{forum.typed('U7')}\t" in listing
    with closing(sqlite3.connect(app.state_dir / "state.db")) as db:
        db.executescript(TO_FORMAT_2.format(kind=2 if users == "binary" else 0) + (TO_FORMAT_1 if format == 1 else ""))
    assert app.run("history", 1).expect(0).out == listing
    app.undo(1)
    assert_same_contents(table_contents(app), damaged)
    assert f"friend\tremove\t{forum.typed('U7')}\t" in app.run("history", 2).expect(0).out


def test_the_daemon_takes_an_entitys_id_and_has_metrics_for_each_target(app):
    forum = Forum(app, ["likes", "muted"])
    forum.damage()
    daemon = serve(app)
    assert drifted(run(daemon, "--user", "posts=7", outcome="repaired")) == {"likes"}
    assert drifted(run(daemon, outcome="repaired")) == {"muted"}
    metrics = samples(daemon.ctl("metrics").expect(0).out)
    assert (metrics['mutuald_fixed{target="muted"}'], metrics['mutuald_checked{target="likes"}']) == (1, 24)
    assert metrics['mutuald_relation_rows{relation="mutes"}'] == app.sql.value("SELECT COUNT(*) FROM mute")
    assert set(daemon.status()["last_run"]["relations"]) == {"likes", "mutes"}


@pytest.mark.parametrize("changes, words", [
    ({"counter likes": {"of": "like"}}, "did you mean likes?"),
    ({"counter likes": {"holds": "followers"}}, "holds = incoming"),
    ({"counter likes": {"holds": "outgoing", "table": "post"}}, "swap `incoming` and `outgoing`"),
    ({"counter likes": {"column": "id"}}, "name the column that holds the count"),
    ({"counter likes": {"column": "hidden"}}, "which rows of [entity posts] count"),
    ({"counter likes": {"filter": "nonesuch = 1"}}, "[counter likes] filter"),
    ({"counter likes": {"insert": "title = {row.created}"}}, "many rows"),
    ({"counter likes": {"count": "all"}}, "pairs"),
    ({"relation likes": {"to_in": "post"}}, "did you mean posts?"),
    ({"relation likes": {"to": "user_id"}}, "[relation likes]"),
    ({"relation likes": {"to": None}}, "needs `to = ...`"),
    ({"relation likes": {"table": "nonesuch"}}, "[relation likes]"),
    ({"relation follow": TRUTH["relation likes"]}, "[follow]"),
    ({"entity users": {"table": "user"}}, "[users]"),
    ({"entity posts": {"id": "nonesuch"}}, "[entity posts]"),
    ({"users": None}, "no [users]"),
    ({"flag back": {"of": "likes", "column": "created"}}, "remove `of`"),
    ({"table liker": {**TARGETS["liker"].settings, "insert": "since = {row.creatd}"}}, "{row.creatd}"),
    ({"table post": {"of": "likes", "holds": "incoming", "owner": "id", "member": "author", "mode": "partial",
                     "where": "TRUE"}}, "[entity posts] share rows"),
    ({"table post_like": {"of": "likes", "holds": "incoming", "owner": "post_id", "member": "user_id"}},
     "share rows"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_a_mistake_in_the_configuration_is_named_and_nothing_is_written(app, changes, words):
    Forum(app, ["likes"]).damage()
    app.configure(changes)
    before = table_contents(app)
    assert words in app.run("repair").expect(2).err
    assert_same_contents(table_contents(app), before)
