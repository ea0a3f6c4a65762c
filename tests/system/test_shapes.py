"""Every shape of application is damaged, repaired, confirmed by the server's own queries, and undone."""

import os
import random

import pytest

from application import counts
from contents import assert_same_contents, contents
from shapes import FLAGS, IDS, LIVES, NAMES, STORAGE, USERS, Cache, Counter, Flag, Shape, Table, World

HOLDS = ("friends", "following", "followers")
COUNT_TABLES = {"keyed": "PRIMARY KEY (uid, what)", "indexed": "KEY (uid)", "unindexed": ""}
COUNT_TYPES = ("INT NOT NULL DEFAULT 0", "SMALLINT UNSIGNED NOT NULL DEFAULT 0", "BIGINT NULL")
KEYS = ("{holds}:{id}", "app:{id}:{holds}", "{id}.{holds}", "{{id}}:{holds}", "好友[{holds}]*{id}")


def every_kind():
    return [Table(), Cache(), Flag(), Counter()]


def member_formats(ids):
    if ids == "binary16":
        return ["plain"]
    numbers = {"bigint": ["jackson", "fastjson", "jdk"], "int": ["jackson", "fastjson", "jdk", "jdk integer"]}
    return ["plain", "quoted", "jdk string"] + numbers.get(ids, [])


SHAPES = {
    **{f"ids-{ids}": Shape(every_kind(), ids=ids) for ids in IDS},
    **{f"ids-{ids}-spelt_by_users": Shape(every_kind(), ids=ids, users=True) for ids in ("case_blind", "pad_space")},
    **{f"life-{life}": Shape([Table(life=life), Cache(), Flag(), Counter("friends")], life=life) for life in LIVES},
    **{f"storage-{kind}": Shape([Table(storage=kind), Table("followers", "cancel", kind), Flag()], storage=kind)
       for kind in STORAGE},
    **{f"names-{names}": Shape(every_kind(), names=names) for names in NAMES if names != "plain"},
    "users": Shape([*every_kind(), Table("following")], users=True),
    "blocks": Shape([*every_kind(), Table("following"), Counter("friends")], blocks=2),
    "tables_of_each_direction": Shape([Table(holds) for holds in HOLDS]),
    "status_in_the_primary_key": Shape([Table(life="pile", storage="pair_is_key")]),
    "time_and_nickname_required": Shape([Table(required=True)]),
    "one_row_a_pair": Shape([Table(rows="pair"), Cache()]),
    "one_row_a_pair-retired": Shape([Table(rows="pair", life="enum", storage="not_unique"), Cache()]),
    "row_ids-snowflake": Shape([Table(row_id="snowflake")]),
    "row_ids-uuid": Shape([Table(row_id="uuid")]),
    "table_in_another_database": Shape([Table(elsewhere=True)]),
    "follows_and_friends_in_one_table": Shape([Table(shared=True), Flag()], life="kinds"),
    **{f"flag-{kind}": Shape([Flag(kind)]) for kind in FLAGS},
    "counters_of_each_direction": Shape([Counter(holds, kind) for holds, kind in zip(HOLDS, COUNT_TYPES)]),
    **{f"counts_apart-{name}": Shape([Counter(apart=index)]) for name, index in COUNT_TABLES.items()},
    "caches_of_each_mode": Shape([Cache(holds, mode) for holds, mode in zip(HOLDS, ("mirror", "lazy", "partial"))]),
    "sorted_sets": Shape([Cache(holds, type="zset") for holds in HOLDS]),
    "sorted_sets-capped": Shape([Cache("followers", "partial", "zset", ttl=True)]),
    "ttl": Shape([Cache(mode="lazy", ttl=True), Cache("following", ttl=True)]),
    "marker": Shape([Cache(mode="lazy", marker=True), Cache("following", type="zset", marker=True, members="jdk")]),
    "bare_ids_in_several_databases": Shape([Cache(holds, key="{id}", db=db) for db, holds in enumerate(HOLDS, 1)]),
    "id_anywhere_in_the_key": Shape([Cache(key=key, db=db) for db, key in enumerate(KEYS)]),
    **{f"formats-{ids}": Shape([Cache(db=db, members=members, key_format="jdk" if "jdk" in members else "plain")
                                for db, members in enumerate(member_formats(ids))], ids=ids)
       for ids in ("bigint", "int", "case_blind", "punctuation")},
}
QUICK = ("ids-case_blind", "life-enum", "storage-no_index", "sorted_sets")


def random_shape(seed):
    chance = random.Random(seed)
    choice = chance.choice

    def sometimes():
        return chance.random() < 0.3

    def some_directions():
        return chance.sample(HOLDS, chance.randint(1, 2))

    ids = choice(list(IDS))
    targets = [Table(holds, choice([None, *LIVES]), choice(list(STORAGE)),
                     "pair" if holds == "friends" and sometimes() else "both",
                     choice(["auto", "snowflake", "uuid"]), sometimes(), sometimes()) for holds in some_directions()]
    targets += [Cache(holds, choice(["mirror", "lazy", "partial"]), choice(["set", "zset"]), choice(KEYS),
                      chance.randrange(3), "jdk" if ids != "binary16" and sometimes() else "plain",
                      choice(member_formats(ids)), sometimes(), sometimes()) for holds in some_directions()]
    targets += [Counter(holds, choice(COUNT_TYPES), choice([None, *COUNT_TABLES.values()]))
                for holds in some_directions()]
    targets += [Flag(choice(list(FLAGS)))] * sometimes()
    return Shape(targets, ids, choice([None, *LIVES]), choice(list(STORAGE)), choice(list(NAMES)), sometimes(),
                 chance.randrange(3), {"workers": choice([1, 4]), "slice": choice([3, 5000])})


def repair_and_undo(app, shape, seed=1):
    world = World(app, shape, seed)
    app.check()
    damage = world.damage()
    damaged = world.contents()

    found = app.check(outcome="drift")
    assert {name: counts(found, name)[:2] for name in damage} == damage
    report = app.repair()
    assert {name: counts(report, name)[2:] for name in damage} == {name: (sum(damage[name]), 0) for name in damage}
    world.assert_right()
    app.check()

    app.run("undo", report["run"]).expect(0)
    assert_same_contents(world.contents(), damaged)

    if shape.ids != "binary16":
        app.repair(*(f"--user={world.spell(user)}" for user in range(USERS)))
        world.assert_right()


@pytest.mark.parametrize("name", [pytest.param(name, marks=[pytest.mark.quick] * (name in QUICK)) for name in SHAPES])
def test_each_trait_is_repaired_and_undone(new_app, name):
    repair_and_undo(new_app(tables=False), SHAPES[name])


@pytest.mark.parametrize("seed", [pytest.param(seed, marks=[pytest.mark.threads] * (seed < 4))
                                  for seed in range(int(os.environ.get("MUTUALD_SHAPES", 16)))])
def test_random_combinations_are_repaired_and_undone(new_app, seed):
    shape = random_shape(seed)
    print(shape)
    repair_and_undo(new_app(tables=False), shape, seed)


@pytest.mark.parametrize("scope", [[], ["--user", "ann"], ["--user", "BOB"]], ids=["all", "one_end", "other_end"])
def test_redis_gets_the_spelling_of_the_users_table(app, scope):
    text = IDS["case_blind"].type
    app.create_tables(text, text)
    app.sql(f"CREATE TABLE user (id {text} PRIMARY KEY)")
    app.sql("INSERT INTO user VALUES ('Ann'), ('Bob')")
    app.add_follows([("ANN", "BOB"), ("bob", "ann")])
    app.configure({"users": {}})
    app.repair(*scope)
    assert {key: app.redis.smembers(key) for key in app.redis.keys()} == {
        b"friend:Ann": {b"Bob"}, b"friend:Bob": {b"Ann"}}


def test_undo_finds_a_key_and_members_that_are_not_in_the_canonical_spelling(app):
    text = IDS["case_blind"].type
    app.create_tables(text, text)
    app.add_follows([("ann", "bob"), ("BOB", "ANN"), ("ann", "cy"), ("cy", "ann")])
    app.redis.sadd("friend:ANN", "BOB", "DI")
    app.add_rows([("ann", "di")])
    before = contents(app)
    app.repair()
    assert app.redis.smembers("friend:ANN") == {b"BOB", b"cy"}
    app.run("undo", 1).expect(0)
    assert_same_contents(contents(app), before)
