"""Group Replication, as in an InnoDB Cluster: only the one primary of the majority is repaired."""

import pytest

from daemons import await_state, run, serve, start_waiting
from relay import TABLE_WRITE
from sql_clusters import (is_writable, make_primary, member_states, needs_group, start_group, twin_of,
                          wait_for_copy)
from support import wait_until
from watches import only_mysql
from writer import Writer

pytestmark = only_mysql


@pytest.mark.quick
def test_a_group_is_repaired_only_while_it_has_a_single_primary(new_app, new_relay, cleanup):
    server, = start_group(cleanup, 1)
    app = new_app(mysql=server)
    app.fill()
    app.damage()
    app.repair()
    app.assert_right()

    app.damage(seed=2)
    before = app.snapshot()
    new_relay(app).before("GET_LOCK", lambda: server.sql("SELECT group_replication_switch_to_multi_primary_mode()"))
    for _ in ("switched in mid-run", "from the start"):
        assert "multi-primary" in app.repair(outcome="refused")["reason"]
    app.check(outcome="drift")
    assert app.snapshot() == before
    app.configure({"mysql": {"primary_check": "TRUE"}})
    app.repair()
    app.assert_right()


@pytest.fixture
def nodes(new_app, cleanup):
    """The application on each of three members, with damaged data. Its account has only doctor's rights."""
    members = start_group(cleanup, 3)
    first = new_app(mysql=members[0])
    nodes = [first, *(twin_of(new_app, first, member) for member in members[1:])]
    first.fill()
    first.sql("CREATE USER least@localhost")
    for grant in first.run("doctor", "--json").json["grants"]:
        first.sql(grant["statement"].split(" TO ")[0] + " TO least@localhost")
    first.damage()
    for node in nodes:
        node.configure({"mysql": {"user": "least"}, "repair": {"settle": "1s", "workers": 1}})
        wait_for_copy(first, node)
    return nodes


@needs_group
@pytest.mark.quick
def test_a_daemon_on_each_member_goes_through_a_change_of_primary_in_mid_run(nodes, new_relay):
    old, new, third = nodes
    new.configure({"mysql": {"read_from": third.mysql.socket}})
    stale = sorted(old.members() - old.truth())[0]
    members = set()

    def switch():
        make_primary(new.mysql)
        new.sql.many("INSERT IGNORE INTO follow (my_user_id, follow_user_id) VALUES (%s, %s)", [stale, stale[::-1]])
        members.update(new.members())

    new_relay(old).before(r"\bBEGIN\b|" + TABLE_WRITE, switch)
    daemons = [serve(node) for node in nodes]
    for daemon in daemons[1:]:
        await_state(daemon, "standby")
    assert start_waiting(daemons[0]).wait().code != 0
    assert old.members() == members

    run(daemons[0], outcome="refused")
    run(daemons[2], outcome="refused")
    with Writer(new, range(1001, 1021), "transaction") as writer:
        run(daemons[1], outcome="repaired")
    assert not writer.errors
    for node, daemon in zip(nodes, daemons):
        wait_for_copy(new, node)
        node.assert_right()
        await_state(daemon, "idle" if node is new else "standby")


@needs_group
def test_when_the_primary_dies_in_mid_run_the_next_one_repairs(nodes, new_relay):
    old, *others = nodes
    new_relay(old).before(r"\bINSERT INTO\b", old.mysql.kill)
    daemons = [serve(node) for node in nodes]
    assert start_waiting(daemons[0]).wait().code != 0
    new, daemon = wait_until(lambda: [each for each in zip(others, daemons[1:]) if is_writable(each[0].mysql)])[0]
    with Writer(new, range(1001, 1021), "transaction") as writer:
        run(daemon, outcome="repaired")
    assert not writer.errors
    new.assert_right()

    old.mysql.start()  # Outside the group, and writable.
    members = new.members()
    assert "has left its Group Replication group" in run(daemons[0], outcome="refused")["reason"]
    assert new.members() == members


@needs_group
def test_a_primary_that_is_cut_off_leaves_the_shared_redis_alone(nodes):
    app, *others = nodes
    app.configure({"table friend": None})
    for node in others:
        node.mysql.kill()
    wait_until(lambda: member_states(app.mysql).count("UNREACHABLE") == 2, "the others to be missed")
    members = app.members()
    assert is_writable(app.mysql) and "cannot reach most of it" in app.repair(outcome="refused")["reason"]
    assert app.members() == members
