"""Repairs through Spider, whose shards cannot be told not to wait for a lock."""

import random
import re

import pytest

from application import both_ways, counts, random_follows, report_of
from queued import repeating
from relay import TABLE_WRITE
from sql_clusters import needs_spider, spread, start_spider
from support import wait_until
from writer import Writer

pytestmark = needs_spider


@pytest.fixture
def app(new_app, cleanup, request):
    """Each table is spread over two `shards`, with damaged data."""
    app = new_app(mysql=start_spider(cleanup))
    app.fill()
    app.damage()
    app.shards = spread(cleanup, app, {"follow": "my_user_id", "friend": "my_user_id"}, getattr(request, "param", 1))
    return app


def begin_on_shard(app, owner):
    sql = app.shards[owner % 2].connect(app.database)
    sql("BEGIN")
    return sql


def lock_waits(shard, name="waits"):
    return int(shard.sql(f"SHOW GLOBAL STATUS LIKE 'Innodb_row_lock_{name}'")[0][1])


@pytest.mark.parametrize("app", [1, 3], indirect=True)
def test_a_repair_is_right_and_can_be_undone(app):
    before = app.snapshot()
    app.check(outcome="drift")
    assert "cannot see the foreign keys and triggers" in app.run("doctor").expect(0).out
    run = app.repair()["run"]
    app.assert_right()
    app.undo(run)
    assert app.snapshot() == before


def test_a_busy_writer_meets_no_error(app):
    app.configure({"repair": {"settle": "1s"}})
    with Writer(app, range(1001, 1021), "transaction") as writer:
        app.repair()
    assert not writer.errors
    app.assert_right()


@pytest.mark.parametrize("app", [0], indirect=True)
def test_where_numbering_a_row_locks_every_shard_rows_are_added_only_while_the_server_is_idle(app):
    assert "auto_increment_mode" in app.run("doctor").out
    app.configure({"repair": {"workers": 4, "slice": 2, "settle": "1s"}})
    other = app.connect()
    with repeating(lambda: [other("DO 0") for _ in range(20)]):
        report = app.repair(outcome="incomplete")
    assert counts(report, "friend")[2:] == (10, 10) and "lock every shard" in str(report["notes"])
    app.repair()
    assert [lock_waits(shard) for shard in app.shards] == [0, 0]
    app.assert_right()


def test_an_unfollow_that_has_begun_is_seen_without_waiting_for_it(app):
    a, b = sorted(app.truth() - set(app.rows()))[0]
    with begin_on_shard(app, b) as sql:
        sql("DELETE FROM follow WHERE my_user_id = %s AND follow_user_id = %s", b, a)
        report = app.repair(outcome="incomplete")
    assert counts(report, "friend")[2:] == (19, 1) and (a, b) not in app.rows()
    assert [lock_waits(shard) for shard in app.shards] == [0, 0]


def test_a_write_that_waits_holds_no_other_pair_and_is_given_up(app):
    extra = sorted(set(app.rows()) - app.truth())
    owner, member = extra[-1]
    shard = app.shards[owner % 2]
    with begin_on_shard(app, owner) as sql:
        sql("SELECT * FROM friend WHERE my_user_id = %s AND friend_user_id = %s FOR UPDATE", owner, member)
        repair = app.start("repair", "--json")
        wait_until(lambda: lock_waits(shard, "current_waits"), "the repair to wait")
        assert shard.sql("SELECT trx_rows_modified, trx_rows_locked FROM information_schema.INNODB_TRX"
                         " WHERE trx_state = 'LOCK WAIT'") == [(0, 1)]
        report = report_of(repair.wait(), "incomplete")
    assert "stayed locked on its shard" in str(report["notes"])
    assert set(app.rows()) - app.truth() == {(owner, member)}
    app.repair()
    app.assert_right()


def test_a_shard_that_is_down_is_never_taken_for_an_empty_one(app, new_relay):
    app.sql("SET GLOBAL spider_error_read_mode = 1")
    before = app.snapshot()
    app.shards[0].stop()
    app.repair("--force", outcome="failed")
    app.shards[0].start()
    app.sql = app.connect()
    wait_until(lambda: app.run("check").code == 1, "Spider to try the shard again")
    assert app.snapshot() == before
    new_relay(app).before(TABLE_WRITE, app.shards[1].restart)
    app.run("repair")
    wait_until(lambda: app.run("repair").code == 0, "a whole repair")
    app.sql = app.connect()
    app.assert_right()


def test_local_tables_beside_spiders_are_repaired_as_usual(app):
    app.sql("DROP TABLE follow, friend")
    app.sql("RENAME TABLE whole_follow TO follow, whole_friend TO friend")
    app.repair()
    app.assert_right()


class OwnShards:
    """An application that writes straight to follow_0 ... follow_7 and friend_0 ... friend_7, on two servers."""

    MEMBER = {"follow": "follow_user_id", "friend": "friend_user_id"}

    def __init__(self, app, servers):
        self.sessions = []
        for server in servers:
            server.sql(f"CREATE DATABASE IF NOT EXISTS {app.database}")
            self.sessions.append(server.connect(app.database))
        for table, member in self.MEMBER.items():
            for shard in range(8):
                self.sessions[shard // 4](f"""CREATE TABLE {table}_{shard} (id BIGINT AUTO_INCREMENT PRIMARY KEY,
                    my_user_id BIGINT NOT NULL, {member} BIGINT NOT NULL,
                    created TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP, UNIQUE pair (my_user_id, {member}))
                    AUTO_INCREMENT = {shard}000001""")

    def write(self, table, pair, adds):
        name, member = f"{table}_{pair[0] % 8}", self.MEMBER[table]
        self.sessions[pair[0] % 8 // 4](f"INSERT INTO {name} (my_user_id, {member}) VALUES (%s, %s)" if adds else
                                        f"DELETE FROM {name} WHERE my_user_id = %s AND {member} = %s", *pair)

    def pairs(self, table):
        """Those that are in their right shard, and that it has numbered."""
        return sorted(pair for shard in range(8) for pair in self.sessions[shard // 4](
            f"SELECT my_user_id, {self.MEMBER[table]} FROM {table}_{shard} WHERE my_user_id MOD 8 = {shard}"
            f" AND id DIV 1000000 = {shard}"))


def mutual(follows):
    return sorted(pair for pair in follows if pair[::-1] in follows)


def test_init_joins_the_shards_of_an_application_which_are_then_repaired_beside_it(new_app, new_mysql, cleanup):
    servers = [new_mysql(tcp=True) for _ in range(2)]
    first = new_app(mysql=servers[0], tables=False)
    shards, follows, chance = OwnShards(first, servers), set(random_follows(300, 10)), random.Random(1)
    friends = mutual(follows)
    for table, pairs in (("follow", follows), ("friend", friends[8:] + sorted(follows - set(friends))[:8])):
        for pair in sorted(pairs):
            shards.write(table, pair, True)

    node = new_app(mysql=start_spider(cleanup), tables=False)
    script = "\n".join(re.findall(r"^#> (.*)", first.init().out, re.MULTILINE))
    for server in servers:
        script = script.replace("HOST '...', PORT 3306, USER '...', PASSWORD '...', DATABASE '...'",
                                f"HOST '127.0.0.1', PORT {server.port}, USER 'root', DATABASE '{first.database}'", 1)
    for statement in script.split(";")[:-1]:
        node.sql(statement)
    node.config.write_text(node.init().expect(0).out + f"[repair]\nsettle = 1s\n[state]\ndir = {node.state_dir}\n")

    def toggle():
        a, b = chance.sample(range(1001, 1021), 2)
        follows.symmetric_difference_update({(a, b)})
        for sql in shards.sessions:
            sql("BEGIN")
        shards.write("follow", (a, b), (a, b) in follows)
        for pair in both_ways([(a, b)]) if (b, a) in follows else []:
            shards.write("friend", pair, (a, b) in follows)
        for sql in shards.sessions:
            sql("COMMIT")

    with repeating(toggle, 0.001):
        assert counts(node.repair(), "friend") == (8, 8, 16, 0)
    assert shards.pairs("friend") == mutual(follows) and shards.pairs("follow") == sorted(follows)
