"""mutuald init: from an application's data to a configuration that repairs it."""

import configparser
import os
import random
import uuid
from collections import Counter
from datetime import datetime, timedelta

import pytest

import shapes
from application import both_ways, random_follows
from programs import mutuald
from test_shapes import SHAPES, random_shape

USERS = 150
START = datetime(2024, 1, 1)


class World:
    """A seeded graph, and the means to store it and what derives from it with 2% of drift."""

    def __init__(self, app, name=lambda number: number, users=USERS, seed=1):
        self.app = app
        self.chance = random.Random(seed)
        self.users = [name(number) for number in range(1, users + 1)]
        self.follows = [(name(a), name(b)) for a, b in random_follows(users, 8, seed)]
        self.chance.shuffle(self.follows)
        self.fans = [(b, a) for a, b in self.follows]
        self.friends = sorted(set(self.follows) & set(self.fans))
        self.times = {pair: START + timedelta(minutes=7 * i) for i, pair in enumerate(self.follows)}

    def strangers(self, count):
        """Pairs with no follow either way."""
        pairs, known = set(), set(self.follows + self.fans)
        while len(pairs) < count:
            pair = tuple(self.chance.sample(self.users, 2))
            if pair not in known and pair[::-1] not in pairs:
                pairs.add(pair)
        return sorted(pairs)

    def drifted(self, pairs):
        wrong = max(len(pairs) // 100, 1)
        return self.chance.sample(pairs, len(pairs) - wrong) + self.strangers(wrong)

    def table(self, name, definition, columns, rows, engine="InnoDB"):
        self.app.sql(f"CREATE TABLE `{name}` ({definition}) ENGINE = {engine}")
        rows = list(rows)
        self.app.sql.many(f"INSERT INTO `{name}` ({columns}) VALUES ({', '.join(['%s'] * len(rows[0]))})", rows)

    def pairs(self, name, pairs, columns=("a", "b"), id_type="BIGINT"):
        a, b = columns
        self.table(name, f"id INT AUTO_INCREMENT PRIMARY KEY, {a} {id_type} NOT NULL, {b} {id_type} NOT NULL, "
                         f"UNIQUE KEY ({a}, {b}), KEY ({b})", f"{a}, {b}", pairs)

    def counts(self, pairs, drift=False):
        counts = Counter(owner for owner, _ in pairs)
        for user in self.chance.sample(self.users, 3 * drift):
            counts[user] += 2
        return {user: counts[user] for user in self.users}

    def sets(self, key, pairs, member=str, db=0, ttl=None, score=None):
        with self.app.cache.connect(db) as redis:
            pipeline = redis.pipeline(transaction=False)
            for a, b in pairs:
                if score:
                    pipeline.zadd(key(a), {member(b): score(a, b)})
                else:
                    pipeline.sadd(key(a), member(b))
                if ttl:
                    pipeline.expire(key(a), ttl)
            pipeline.execute()

    def init(self, code=0):
        """Runs init, saves what it prints unedited, and returns the sections that are switched on."""
        app = self.app
        self.text = mutuald("init", "--database", app.database, "--socket", app.mysql.socket, "--user", "root",
                            "--redis-socket", app.cache.socket).expect(code).out
        print(self.text)
        self.prose = self.text.replace("\n# ", " ")
        app.config.write_text(f"{self.text}\n[repair]\nsettle = 0s\n[state]\ndir = {app.state_dir}\n")
        parser = configparser.ConfigParser(interpolation=None)
        parser.read_string(self.text)
        self.targets = sorted(name for name in parser.sections()
                              if name.split()[0] in ("table", "cache", "flag", "counter"))
        return {name: dict(parser[name]) for name in parser.sections()}

    def repair(self):
        self.app.repair()
        self.app.check()

    def assert_rows(self, query, pairs):
        assert sorted(self.app.sql(query)) == sorted(pairs)


@pytest.fixture
def empty(new_app):
    return new_app(tables=False)


@pytest.fixture
def world(empty):
    return World(empty)


@pytest.mark.quick
def test_the_plain_schema_is_found_and_repaired_unedited(app):
    app.fill(users=400, first_id=1_800_000_000_000_000_000)
    app.damage(missing=20, extra=20)
    before, world = app.snapshot(), World(app)
    config = world.init()
    assert app.snapshot() == before
    assert config["follow"] == {"table": "follow", "from": "my_user_id", "to": "follow_user_id"}
    assert config["table friend"] == {"holds": "friends", "table": "friend", "owner": "my_user_id",
                                      "member": "friend_user_id"}
    assert config["cache friends_cache"] == {"holds": "friends", "key": "friend:{id}", "mode": "mirror"}
    assert "rows are mutual follows" in world.prose
    app.run("doctor").expect(0)
    world.repair()
    app.assert_right()


@pytest.mark.quick
@pytest.mark.parametrize("names", ["t3 t1 t2 t4 c1 c2 c3 c4 c5 c6", "关系 甲表 乙表 丙表 甲 乙 丙 丁 戊 己",
                                   "select order group table from to key index where by"],
                         ids=["meaningless", "chinese", "reserved"])
def test_names_do_not_matter_and_decoys_are_passed_over(world, names):
    follow, friend, user, post, *columns = names.split()
    a, b, off, back, n, m = (f"`{column}`" for column in columns)
    mutual = set(world.drifted(world.friends))
    world.table(follow, f"id INT AUTO_INCREMENT PRIMARY KEY, {a} INT, {b} INT, {off} TINYINT NOT NULL, "
                        f"{back} TINYINT NOT NULL, KEY ({a}), KEY ({b})", f"{a}, {b}, {off}, {back}",
                [(*pair, 0, pair in mutual) for pair in world.follows] + [(*p, 1, 0) for p in world.strangers(150)])
    world.table(friend, f"{a} INT, {b} INT, {off} TINYINT NOT NULL DEFAULT 0, PRIMARY KEY ({a}, {b})",
                f"{a}, {b}, {off}", {**{pair: (*pair, 0) for pair in world.strangers(80)},
                                     **{pair: (*pair, 1) for pair in world.drifted(world.friends)}}.values())
    fans, idols = world.counts(world.fans, drift=True), world.counts(world.follows, drift=True)
    world.table(user, f"{a} INT PRIMARY KEY, {b} VARCHAR(20), {n} INT, {m} INT, {off} INT",
                f"{a}, {b}, {n}, {m}, {off}",
                [(u, f"name{u}", fans[u], idols[u], world.chance.randint(3, 12)) for u in world.users])
    world.table(post, f"{a} INT PRIMARY KEY, {b} INT, {n} INT", f"{a}, {b}, {n}",
                [(i, world.chance.choice(world.users), world.chance.randint(0, 15)) for i in range(1, 900)])
    world.pairs("x1", {(world.chance.choice(world.users), world.chance.randint(1, 899)) for _ in range(2500)})
    config = world.init()
    assert config["follow"]["table"] == follow and config["users"]["table"] == user and len(world.targets) == 4
    world.repair()
    world.assert_rows(f"SELECT {a}, {b} FROM `{friend}` WHERE {off} = 1", world.friends)
    world.assert_rows(f"SELECT {a}, {b} FROM `{follow}` WHERE {back} = 1", world.friends)
    world.assert_rows(f"SELECT {a}, {n} FROM `{user}`", world.counts(world.fans).items())
    world.assert_rows(f"SELECT {a}, {m} FROM `{user}`", world.counts(world.follows).items())


@pytest.mark.parametrize("column, live, dead, where, remove", [
    ("cancel TINYINT NOT NULL DEFAULT 0", 0, 1, "`cancel` = 0", "`cancel` = 1"),
    ("is_active BIT NOT NULL DEFAULT 0", 1, 0, "`is_active` = 1", "`is_active` = 0"),
    ("deleted_at DATETIME", None, START, "`deleted_at` IS NULL", "`deleted_at` = NOW()"),
    ("state ENUM('on', 'removed') NOT NULL", "on", "removed", "`state` = 'on'", "`state` = 'removed'"),
    ("del_flag CHAR(1) NOT NULL DEFAULT '0'", "0", "2", "`del_flag` = '0'", "`del_flag` = '2'"),
])
def test_soft_deletes_become_where_remove_and_revive(world, column, live, dead, where, remove):
    name = column.split()[0]
    for table, pairs in (("follow", world.follows), ("friend", world.drifted(world.friends))):
        retired = world.strangers(100) + pairs[:30]
        world.table(table, f"id INT AUTO_INCREMENT PRIMARY KEY, a BIGINT UNSIGNED, b BIGINT UNSIGNED, {column}",
                    f"a, b, {name}", [(*pair, dead) for pair in retired] + [(*pair, live) for pair in pairs])
    config = world.init()
    friend = config["table friend"]
    assert (config["follow"]["where"], friend["where"], friend["remove"]) == (where, where, remove)
    rows = world.app.sql("SELECT id FROM friend")
    world.repair()
    world.assert_rows(f"SELECT a, b FROM friend WHERE {where}", world.friends)
    assert set(rows) <= set(world.app.sql("SELECT id FROM friend"))


@pytest.mark.parametrize("off, gone", [("cancel", "deleted"), ("c", "d")])
@pytest.mark.parametrize("holds", ["friends", "followers"])
def test_an_unfollow_that_retires_rows_in_both_tables_is_not_undone(world, off, gone, holds):
    live = set(world.follows[len(world.follows) // 10:])
    world.table("follow", f"a INT, b INT, {off} TINYINT NOT NULL, PRIMARY KEY (a, b)", f"a, b, {off}",
                [(*pair, pair not in live) for pair in world.follows])
    ever = world.friends if holds == "friends" else world.fans
    right = [(a, b) for a, b in ever if (b, a) in live and (holds != "friends" or (a, b) in live)]
    flipped = world.chance.sample(ever, len(ever) // 100)
    name = "t1" if holds == "friends" else "fans"
    world.table(name, f"a INT, b INT, {gone} TINYINT NOT NULL DEFAULT 0, PRIMARY KEY (a, b)", f"a, b, {gone}",
                [(*pair, (pair in right) == (pair in flipped)) for pair in ever])
    assert world.init()["follow"]["where"] == f"`{off}` = 0"
    world.repair()
    world.assert_rows(f"SELECT a, b FROM {name} WHERE {gone} = 0", right)


def test_rows_that_users_retire_while_they_still_follow_are_not_revived(world):
    world.pairs("follow", world.follows)
    dropped = both_ways(world.friends[::20])
    world.table("friend", "a INT, b INT, deleted TINYINT NOT NULL DEFAULT 0", "a, b, deleted",
                [(*pair, pair in dropped) for pair in world.friends + world.strangers(3)])
    world.init()
    world.repair()
    world.assert_rows("SELECT a, b FROM friend WHERE deleted = 0", set(world.friends) - set(dropped))


@pytest.mark.parametrize("follow, star", [("follow", "star"), ("t2", "t1")])
def test_stars_with_their_own_counters_are_not_taken_for_follows(world, follow, star):
    stars = {(world.chance.choice(world.users), world.chance.choice(world.users)) for _ in range(1500)}
    world.pairs(follow, world.follows)
    world.pairs(star, stars)
    counts = [world.counts(pairs) for pairs in (world.follows, world.fans, stars, [pair[::-1] for pair in stars])]
    world.table("t3", "id INT PRIMARY KEY, m INT, n INT, o INT", "id, m, n, o",
                [(user, *(count[user] for count in counts[:3])) for user in world.users])
    world.table("t4", "id INT PRIMARY KEY, p INT", "id, p", counts[3].items())
    assert world.init()["follow"]["table"] == follow and world.targets == ["counter followers_count",
                                                                           "counter following_count"]


def test_a_state_that_may_mean_blocked_is_asked_about_and_never_revived(world):
    world.pairs("follow", world.follows)
    blocked = world.friends[:6]
    world.table("friend", "a INT, b INT, status TINYINT NOT NULL", "a, b, status",
                [(*pair, 1) for pair in world.drifted(world.friends[6:])]
                + [(*pair, 2) for pair in blocked + world.strangers(60)])
    assert "remove" not in world.init()["table friend"] and ";remove = `status` = 2" in world.text
    world.repair()
    world.assert_rows("SELECT a, b FROM friend WHERE status = 1", world.friends[6:])


@pytest.mark.quick
def test_required_columns_and_snowflakes_get_values_like_the_applications(world):
    world.table("member", "id BIGINT PRIMARY KEY, nick VARCHAR(30)", "id, nick", [(u, f"昵称{u}") for u in world.users])
    world.pairs("follow", world.follows)
    world.table("buddy", """id BIGINT PRIMARY KEY, uid BIGINT, fid BIGINT, nick VARCHAR(30) NOT NULL,
        memo VARCHAR(30) NOT NULL, made DATETIME NOT NULL, stamp BIGINT NOT NULL, updated_at TIMESTAMP NULL,
        creator BIGINT NOT NULL, tenant INT NOT NULL, status TINYINT NOT NULL DEFAULT 0, UNIQUE KEY (uid, fid)""",
                "id, uid, fid, nick, memo, made, stamp, updated_at, creator, tenant, status",
                [((420_000_000_000 + i) << 22 | 1023 << 12, a, b, f"昵称{b}", f"memo {i}", START,
                  1_700_000_000_000 + i, START, a, 7, 1) for i, (a, b) in enumerate(world.drifted(world.friends))])
    buddy = world.init()["table buddy"]
    assert (buddy["snowflake"], buddy["snowflake_worker"]) == ("id", "1022")
    world.repair()
    world.assert_rows("SELECT uid, fid FROM buddy WHERE status = 1 AND tenant = 7 AND creator = uid "
                      "AND nick = CONCAT('昵称', fid) AND stamp >= 1.7e12 AND updated_at IS NOT NULL", world.friends)


def test_a_row_id_that_cannot_be_made_is_a_question(world):
    world.pairs("follow", world.follows)
    world.table("friend", "id INT PRIMARY KEY, a BIGINT, b BIGINT", "id, a, b",
                [(i, *pair) for i, pair in enumerate(world.friends)])
    world.init()
    assert world.targets == [] and "What should `id` be" in world.prose and ";[table friend]" in world.text


def test_friends_are_not_added_elsewhere_while_the_table_that_blocks_them_is_switched_off(world):
    world.pairs("follow", world.follows)
    blocked = both_ways(world.friends[:4])
    world.table("friend", "id INT PRIMARY KEY, a BIGINT, b BIGINT, status TINYINT", "id, a, b, status",
                [(i, *pair, 1 + (pair in blocked)) for i, pair in enumerate(world.friends)])
    world.sets("friend:{}".format, set(world.friends) - set(blocked))
    world.init()
    assert world.targets == [] and "Rows of [table friend] may forbid" in world.prose


def test_a_fans_table_one_row_a_pair_and_a_reversed_follow_table(world):
    world.pairs("follow", world.fans, ("user_id", "follow_user_id"))
    world.pairs("fans", world.drifted(world.fans), ("user_id", "fan_id"))
    halves = [(a, b) for a, b in world.friends if a > b]
    world.table("t9", "x BIGINT, y BIGINT", "x, y", world.drifted(halves), engine="MyISAM")
    fans = world.counts(world.fans, drift=True)
    world.table("stats", "id INT AUTO_INCREMENT PRIMARY KEY, uid BIGINT UNIQUE, fans_count INT", "uid, fans_count",
                [(user, fans[user]) for user in reversed(world.users)])
    config = world.init()
    assert config["follow"] == {"table": "follow", "from": "follow_user_id", "to": "user_id"}
    assert config["table fans"]["holds"] == config["counter fans_count"]["holds"] == "followers"
    world.repair()
    world.assert_rows("SELECT user_id, fan_id FROM fans", world.fans)
    world.assert_rows("SELECT x, y FROM t9", halves)
    world.assert_rows("SELECT uid, fans_count FROM stats", world.counts(world.fans).items())


def test_neither_of_two_nameless_copies_is_repaired_from_the_other(world):
    world.pairs("t1", world.drifted(world.fans))
    world.pairs("t2", world.follows)
    world.init()
    assert world.targets == [] and "Is this the copy" in world.prose


def test_a_backup_is_neither_the_truth_nor_a_target(world):
    world.pairs("follow", world.follows[10:])
    world.pairs("follow_bak", world.follows)
    world.pairs("friend", world.friends)
    world.pairs("friend_20240101", world.friends)
    assert world.init()["follow"]["table"] == "follow" and world.targets == ["table friend"]


def test_new_rows_get_the_value_that_all_rows_have_rather_than_the_default(world):
    world.pairs("t1", world.follows)
    world.table("t2", "a INT, b INT, c TINYINT NOT NULL DEFAULT 0", "a, b, c",
                [(*pair, 1) for pair in world.drifted(world.friends)])
    world.init()
    world.repair()
    world.assert_rows("SELECT a, b FROM t2 WHERE c = 1", world.friends)


def test_a_time_that_all_rows_share_is_not_given_to_new_rows(world):
    world.pairs("follow", world.follows)
    world.table("friend", "a INT, b INT, made DATETIME(3) NOT NULL DEFAULT CURRENT_TIMESTAMP(3), stamp INT DEFAULT 1",
                "a, b, made, stamp", [(*pair, START, 1_700_000_000) for pair in world.drifted(world.friends)])
    assert "insert" not in world.init()["table friend"]
    world.repair()
    world.assert_rows("SELECT a, b FROM friend", world.friends)


def test_counts_kept_as_a_row_for_each_kind(world):
    world.pairs("follow", world.follows)
    kinds = {"fans": world.fans, "follows": world.follows, "likes": world.strangers(900)}
    world.table("counts", "uid INT, what CHAR(7), n INT, PRIMARY KEY (uid, what)", "uid, what, n",
                [(user, what, n) for what, pairs in kinds.items()
                 for user, n in world.counts(pairs, drift=what != "likes").items()])
    world.init()
    world.repair()
    world.assert_rows("SELECT uid, what, n FROM counts",
                      [(user, what, n) for what, pairs in kinds.items() for user, n in world.counts(pairs).items()])


@pytest.mark.parametrize("shape", [*(name for name in SHAPES if name.startswith(("life-", "names-", "ids-p", "ids-a"))),
                                   *range(int(os.environ.get("MUTUALD_SHAPES", 16)))])
def test_what_init_switches_on_finds_no_drift_in_right_data(empty, shape):
    traits = SHAPES.get(shape) or random_shape(shape)
    for target in traits.targets:
        target.elsewhere = False  # init looks at one database.
    shapes.World(empty, traits)
    world = World(empty)
    world.init()
    # A table with other kinds of row stays off.
    assert len(world.targets) >= 4 - (shape == "life-kinds") or shape not in SHAPES
    if world.targets:
        # One who follows has no row among the users, nor in a table of counts.
        listed = empty.run("check", "--list").out.splitlines()
        assert len({line.split("\t", 2)[2].rsplit("\t", 1)[0].lower() for line in listed}) <= 1
        assert all("\t0->" in line for line in listed)


def test_one_table_for_follows_friends_and_likes(world):
    world.table("relation", "id INT AUTO_INCREMENT PRIMARY KEY, a INT, b INT, kind TINYINT NOT NULL, KEY (a, b)",
                "a, b, kind", [(*pair, kind) for kind, pairs in enumerate(
                    [world.strangers(1500), world.follows, world.drifted(world.friends)]) for pair in pairs])
    config = world.init()
    assert (config["follow"]["where"], config["table relation"]["where"]) == ("`kind` = 1", "`kind` = 2")
    world.repair()
    world.assert_rows("SELECT a, b FROM relation WHERE kind = 2", world.friends)
    world.assert_rows("SELECT a, b FROM relation WHERE kind = 1", world.follows)


def test_counters_alone_reveal_a_filter_of_two_conditions(world):
    others = world.strangers(2400)
    world.table("t1", "a INT, b INT, c TINYINT, d TINYINT, KEY (a), KEY (b)", "a, b, c, d",
                [(*pair, 1, 0) for pair in world.follows]
                + [(*pair, *[(1, 1), (2, 0), (2, 1)][i % 3]) for i, pair in enumerate(others)])
    world.table("t2", "id INT PRIMARY KEY, n INT", "id, n", world.counts(world.fans, drift=True).items())
    world.init()
    world.repair()
    world.assert_rows("SELECT id, n FROM t2", world.counts(world.fans).items())


@pytest.mark.parametrize("id_type, name", [
    ("VARCHAR(32)", lambda number: f"User_{number}"),
    ("CHAR(36)", lambda number: str(uuid.uuid5(uuid.NAMESPACE_OID, str(number)))),
    ("BINARY(16)", lambda number: uuid.uuid5(uuid.NAMESPACE_OID, str(number)).bytes),
], ids=["varchar", "uuid", "binary"])
def test_ids_that_are_not_numbers(empty, id_type, name):
    world = World(empty, name)
    world.pairs("follow", world.follows, id_type=id_type)
    world.pairs("friend", world.drifted(world.friends), id_type=id_type)
    if id_type != "BINARY(16)":
        world.sets("u:{}:pals".format, world.drifted(world.friends), '"{}"'.format)
    config = world.init()
    if id_type != "BINARY(16)":
        assert config["cache friends_cache"] == {"holds": "friends", "key": "u:{id}:pals", "mode": "mirror",
                                                 "member_format": "quoted"}
    world.repair()
    world.assert_rows("SELECT a, b FROM friend", world.friends)


@pytest.mark.quick
def test_key_families_in_every_database_with_their_types_formats_markers_and_modes(world):
    world.table("follow", "a BIGINT, b BIGINT, made DATETIME, PRIMARY KEY (a, b), KEY (b)", "a, b, made",
                [(*pair, world.times[pair]) for pair in world.follows])
    epoch = dict(world.app.sql("SELECT made, UNIX_TIMESTAMP(made) FROM follow"))

    def when(a, b):
        return int(epoch[world.times.get((a, b), START)]) * 1000

    cached = set(world.users[::3])
    world.sets("app1:following:{}".format, world.drifted(world.follows), score=when)
    world.sets("{}".format, [pair for pair in world.drifted(world.fans) if pair[0] in cached], "{}L".format, 3, 7200)
    world.sets("{}".format, [(user, -1) for user in cached], "{}L".format, 3, 7200)
    world.sets(lambda user: shapes.jdk_string(f"pals #{user}"), world.drifted(world.friends),
               '["java.lang.Long",{}]'.format, 5)
    newest = [pair for user in world.users for pair in [p for p in world.fans if p[0] == user][-4:]]
    world.sets("recent:{}".format, newest, score=lambda a, b: when(b, a) // 1000)
    world.sets("liked:{}".format, world.strangers(900))
    world.sets("close:{}".format, world.chance.sample(world.follows, 400))
    world.app.redis.mset({f"session:{user}": "x" for user in world.users})
    config = world.init()
    assert {config[name].pop("key").strip('"'): config[name] for name in world.targets} == {
        "app1:following:{id}": {"holds": "following", "mode": "mirror", "type": "zset",
                                "score": "UNIX_TIMESTAMP(`made`) * 1000"},
        "{id}": {"holds": "followers", "db": "3", "mode": "lazy", "ttl": "2h", "member_format": "fastjson",
                 "keep": "-1"},
        "pals #{id}": {"holds": "friends", "db": "5", "mode": "mirror", "key_format": "jdk",
                       "member_format": "jackson"},
        "recent:{id}": {"holds": "followers", "mode": "mirror", "type": "zset", "score": "UNIX_TIMESTAMP(`made`)",
                        "newest": "4"},
    }
    assert ";key = close:{id}" in world.text and "liked" not in world.text
    world.repair()
    assert {(user, int(member), score) for user in world.users for member, score in world.app.redis.zrange(
        f"app1:following:{user}", 0, -1, withscores=True)} == {(*pair, when(*pair)) for pair in world.follows}


@pytest.mark.parametrize("requests, overlap", [("t7", 0), ("t7", 0.95), ("friend_request", 1), (None, 0.5)])
def test_a_friend_table_fed_by_requests_is_not_offered(world, requests, overlap):
    world.pairs("follow", world.follows)
    halves = [(a, b) for a, b in world.friends if a < b]
    shared = round(len(halves) * overlap)
    accepted = halves[:shared] + world.strangers(len(halves) - shared)
    world.pairs("friend", both_ways(accepted))
    if requests:
        world.table(requests, "sender INT, receiver INT, c TINYINT", "sender, receiver, c",
                    [(*pair, 1) for pair in accepted] + [(*pair, 0) for pair in world.strangers(70)])
    world.init()
    assert world.targets == [] and "[table" not in world.text and "Not offered: `friend`" in world.prose


def test_blocks_and_departed_users_that_the_application_honours_are_honoured(world):
    blocks = [(a, b) for a, b in world.friends if a < b][::12]
    gone = set(world.users[::25])
    friends = [pair for pair in world.friends if pair not in both_ways(blocks) and not gone & set(pair)]
    world.table("t1", "id INT PRIMARY KEY, nick VARCHAR(9), c TINYINT", "id, nick, c",
                [(user, f"n{user}", user in gone) for user in world.users])
    world.pairs("t2", world.follows)
    world.pairs("t3", world.drifted(friends))
    world.pairs("t4", blocks + world.strangers(20))
    config = world.init()
    assert config["users"]["where"] == "`c` = 0" and "exclude t4" in config
    world.repair()
    world.assert_rows("SELECT a, b FROM t3", friends)


@pytest.mark.parametrize("name", ["blacklist", "t5"])
def test_a_block_list_without_evidence_is_pointed_out(world, name):
    world.table("user", "id BIGINT PRIMARY KEY", "id", [(user,) for user in world.users])
    world.pairs("follow", world.follows)
    world.pairs("friend", world.friends)
    world.pairs(name, world.strangers(40))
    world.init()
    assert f"`{name}` looks like a block list" in world.prose and f";[exclude {name}]" in world.text


def test_a_section_that_a_repair_would_refuse_is_switched_off(world):
    world.pairs("follow", world.follows)
    world.pairs("friend", world.friends)
    world.app.sql("CREATE TABLE note (friend INT, FOREIGN KEY (friend) REFERENCES friend (id) ON DELETE CASCADE)")
    world.init()
    assert world.targets == [] and "would cascade to `note`" in world.prose


def test_a_database_without_follows_gives_a_question(world):
    world.pairs("likes", [(user, 10_000 + post) for user, post in world.strangers(500)])
    world.app.sql("CREATE TABLE friend (a INT, b INT)")
    assert set(world.init(code=1)) == {"mysql", "redis"} and "Which table holds the follows?" in world.prose


def test_a_large_table_is_sampled_and_then_read_once(new_app, new_mysql):
    app = new_app(mysql=new_mysql())
    app.fill(users=300, first_id=1_000_000)
    app.add_numbered_follows(200_000, "2000000 + n", "1000000")
    app.sql("ANALYZE TABLE follow")

    def rows_read():
        return sum(int(value) for _, value in app.sql("SHOW GLOBAL STATUS LIKE 'Handler_read%'"))

    before, world = rows_read(), World(app)
    world.init()
    assert world.targets == ["cache friends_cache", "table friend"] and rows_read() - before < 400_000


def test_passwords_come_from_files_and_are_never_printed(app, cleanup):
    app.fill(users=60)
    app.sql("CREATE USER reader@localhost IDENTIFIED BY 'hunter2;#'")
    cleanup.callback(app.mysql.sql, "DROP USER reader@localhost")
    app.sql(f"GRANT SELECT ON {app.database}.* TO reader@localhost")
    app.redis.execute_command("ACL", "SETUSER", "reader", "on", ">hunter2;#", "~*", "+@read", "+select")
    cleanup.callback(app.redis.execute_command, "ACL", "DELUSER", "reader")
    (app.folder / "pass word").write_text("hunter2;#\n")
    (app.folder / "my.cnf").write_text(f"[client]\nuser=reader\npassword='hunter2;#'\nsocket={app.mysql.socket}\n")
    redis = ["--redis-socket", app.cache.socket, "--redis-user", "reader", "--redis-password-file", "pass word"]
    for login in (["--socket", app.mysql.socket, "--user", "reader", "--password-file", "pass word"],
                  ["--defaults-file", "my.cnf"]):
        result = mutuald("init", "--json", "--database", app.database, *login, *redis, cwd=app.folder).expect(0)
        assert "hunter2" not in result.out + result.err
        cache, = (section for section in result.json["sections"] if section["section"] == "[cache friends_cache]")
        assert (cache["enabled"], cache["questions"]) == (True, []) and "change nothing" in cache["repair"]
        app.config.write_text(result.json["configuration"])
        app.check()


@pytest.mark.parametrize("words, complaint", [
    (["--password", "hunter2"], "--password-file"), (["--password=hunter2"], "--password-file"),
    (["-phunter2"], "--password-file"), (["--redis-password=hunter2"], "--redis-password-file"),
    (["--port", "many"], "--port"), (["--user", "a\nb"], "one line"), ([], "--database"),
    (["--database", "absent", "--user", "root"], "absent"),
])
def test_bad_arguments_are_refused(empty, words, complaint):
    result = mutuald("init", "--socket", empty.mysql.socket, *words).expect(2)
    assert complaint in result.err and "hunter2" not in result.err and result.out == ""


def test_an_unreachable_server_fails_without_printing_half_a_configuration(empty):
    nobody = empty.folder / "nobody.sock"
    for words in (["--socket", nobody], ["--socket", empty.mysql.socket, "--redis-socket", nobody]):
        assert mutuald("init", "--database", empty.database, "--user", "root", *words).expect(4).out == ""
