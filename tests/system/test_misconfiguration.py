"""A configuration that does not describe the data stops the run before it writes, and names the setting."""

import pytest

from contents import assert_same_contents, contents
from shapes import Cache, Counter, Flag, Shape, Table, World


def stops(app, *words, look=None):
    look = look or (lambda: contents(app))
    before = look()
    for force in ([], ["--force"]):
        result = app.run("repair", *force).expect(2)
        for word in words:
            assert word in result.out + result.err, result
    assert_same_contents(look(), before)


def case(name, targets, changes, *words, **traits):
    return pytest.param(Shape(targets, **traits), changes, words, id=name)


# Every shape also has a sound target, which must not be repaired either.
@pytest.mark.parametrize("shape, changes, words", [
    *(case(f"follow_without_where-{life}", [], {"follow": {"where": None}}, "[follow]", "`where`", column, life=life)
      for life, column in (("status", "status"), ("cancel", "cancel"), ("deleted_at", "deleted"), ("enum", "state"))),
    case("table_without_where", [Table(life="status")], {"table table0": {"where": None}}, "table0", "`where`"),
    case("required_column", [Table(required=True)], {"table table0": {"insert": "since = NOW()"}},
         "nickname", "insert"),
    case("row_id_without_default", [Table(row_id="snowflake")],
         {"table table0": {"snowflake": None, "snowflake_worker": None}}, "snowflake = id"),
    case("snowflake_too_wide_for_its_column", [Table(life="status")],
         {"table table0": {"snowflake": "status", "snowflake_worker": 1, "insert": None}}, "snowflake", "BIGINT"),
    case("column_given_two_values", [Table(row_id="snowflake")], {"table table0": {"insert": "ID = 1"}}, "insert"),
    case("new_row_not_live", [Table(life="status")], {"table table0": {"insert": None}}, "not be live", "insert"),
    case("new_row_given_a_dead_value", [Table(life="enum")], {"table table0": {"insert": "state = 'gone'"}}, "insert"),
    case("removed_row_still_live", [Table(life="cancel")], {"table table0": {"remove": "cancel = 0"}}, "remove"),
    case("revived_row_not_live", [Table(life="cancel")], {"table table0": {"revive": "cancel = 2"}}, "revive"),
    case("insert_is_no_sql", [Table()], {"table table0": {"insert": "remark = NOPE(1)"}}, "insert"),
    case("insert_names_no_column", [Table()], {"table table0": {"insert": "remrak = 1"}}, "insert", "remark"),
    case("table_is_the_follow_table", [Table()], {"table table0": {"table": "follow", "member": "follow_user_id"}},
         "[follow]", "table"),
    case("two_rows_a_pair", [Table()], {"table table0": {"rows": "pair"}}, "rows = both"),
    *(case(f"members_are_{real}_not_{said}", [Cache(members=real)], {"cache cache0": {"member_format": said}},
           f"member_format = {real}", ids="int")
      for real, said in (("quoted", "plain"), ("jdk", "plain"), ("fastjson", "plain"), ("jackson", "plain"),
                         ("plain", "jdk"), ("plain", "quoted"), ("quoted", "jackson"), ("plain", "fastjson"))),
    *(case(f"text_members_are_{real.split()[0]}", [Cache(members=real)], {"cache cache0": {"member_format": None}},
           f"member_format = {real.split()[0]}", ids="case_blind") for real in ("quoted", "jdk string")),
    case("keys_are_jdk", [Cache(key_format="jdk")], {"cache cache0": {"key_format": None}}, "key_format = jdk"),
    case("keys_are_sorted_sets", [Cache(type="zset")], {"cache cache0": {"type": None, "score": None}}, "type"),
    *(case(f"marker-{ids}-{members}", [Cache(marker=True, members=members)], {"cache cache0": {"keep": None}},
           "keep = -1", ids=ids)
      for ids, members in (("bigint", "plain"), ("bigint", "jdk"), ("unsigned", "plain"), ("case_blind", "quoted"))),
    *(case(f"opposite_{kind.__name__.lower()}-{real}", [kind(real)],
           {f"{kind.__name__.lower()} {kind.__name__.lower()}0": {"holds": said}}, f"holds = {real}")
      for kind in (Table, Cache, Counter) for real, said in (("followers", "following"), ("following", "followers"))),
    case("flag_is_the_status", [Flag()], {"flag flag0": {"column": "status"}}, "column", life="status"),
    case("flag_values_swapped", [Flag()], {"flag flag0": {"yes": 0, "no": 1}}, "yes", "no"),
    case("counter_is_the_id", [Counter()], {"counter counter0": {"column": "id"}}, "column"),
])
def test_a_wrong_setting_is_named_and_nothing_is_written(new_app, shape, changes, words):
    app = new_app(tables=False)
    shape.targets.append(Counter("friends"))
    world = World(app, shape)
    world.damage()
    app.configure(changes)
    stops(app, *words, look=world.contents)


def test_a_mirror_whose_keys_expire_and_are_mostly_absent_is_lazy(app):
    app.fill()
    for number, key in enumerate(app.redis.keys()):
        app.redis.expire(key, 3600 if number % 5 == 0 else 0)
    app.damage(cache=False)
    stops(app, "mode = lazy")
    app.configure({"cache friends": {"mode": "lazy"}})
    app.repair()


def test_where_true_says_that_a_status_column_means_nothing(app):
    app.fill()
    app.damage()
    for table in ("follow", "friend"):
        app.sql(f"ALTER TABLE {table} ADD status INT NOT NULL DEFAULT 7")
    app.configure({"follow": {"where": "TRUE"}, "table friend": {"where": "TRUE"}})
    app.repair()
    app.assert_right()


def test_a_user_who_is_everyones_friend_is_no_marker(app):
    app.befriend(*((1, other) for other in range(2, 40)))
    app.remove_members([(1, 2)])
    app.repair()
    app.assert_right()


def test_a_few_members_in_another_format_are_left_alone_and_stop_nothing(app):
    app.fill()
    app.damage()
    app.redis.sadd("friend:1", '"7"')
    assert app.repair()["targets"]["friends"]["strangers"] == 1
    assert app.redis.srem("friend:1", '"7"') == 1
    app.assert_right()


def test_the_advice_for_an_empty_marker_works(app):
    app.fill()
    app.damage()
    keys = app.redis.keys()
    for key in keys:
        app.redis.sadd(key, "")
    stops(app, "`keep = ,`")
    app.configure({"cache friends": {"keep": ","}})
    app.repair()
    assert all(app.redis.srem(key, "") for key in keys)
    app.assert_right()


def test_a_retired_row_that_blocks_its_pair_asks_for_revive(new_app):
    app = new_app(tables=False)
    World(app, Shape([Table(life="cancel")])).damage()
    app.configure({"table table0": {"revive": None}})
    report = app.repair(outcome="incomplete")
    assert report["targets"]["table0"]["left"] == 3 and "`revive`" in report["notes"][0]
