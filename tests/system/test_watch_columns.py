"""The watch finds its columns in the log's rows, whatever it can see of a table, and any doubt is a gap."""

import pytest

from application import both_ways
from servers import is_mariadb
from watches import (await_covered, await_healed_from_the_log, await_read, await_right, await_watch, needs_binlog,
                     only_mariadb, only_mysql, shared_server, unlogged, watch)

pytestmark = needs_binlog
mysql_server = pytest.fixture(scope="module")(shared_server)

USERS = {"users": {"table": "user", "id": "id", "where": "banned = 0"}}


def grant_columns(app, columns):
    """Has mutuald use an account that sees only these columns of `user`."""
    name = f"{app.database}_columns"
    monitor = "BINLOG MONITOR, SLAVE MONITOR" if app.mysql.mariadb else "REPLICATION CLIENT"
    app.sql(f"CREATE USER {name}@localhost")
    for grant in (f"{monitor}, REPLICATION SLAVE ON *.*",
                  "SELECT ON follow", "ALL ON friend", f"SELECT ({columns}), UPDATE ({columns}) ON user"):
        app.sql(f"GRANT {grant} TO {name}@localhost")
    app.configure({"mysql": {"user": name}})


def add_users(app, columns, options=""):
    """Users 1, 2 and 3, of whom the first is the others' friend."""
    app.sql(f"CREATE TABLE user ({columns}) {options}")
    app.sql("INSERT INTO user (id) VALUES (1), (2), (3)")
    app.befriend((1, 2), (1, 3))


def await_only_friends(app, daemon, *pairs):
    def verify():
        assert app.rows() == sorted(app.members()) == sorted(both_ways(pairs))
    await_right(daemon, verify)


def test_a_column_that_where_spells_in_another_case_is_watched(app):
    app.sql("ALTER TABLE follow ADD gelöscht INT NOT NULL DEFAULT 0")
    app.befriend((1, 2), (1, 3))
    daemon = watch(app, {"follow": {"where": "GELÖSCHT = 0"}})
    app.sql("UPDATE follow SET gelöscht = 1 WHERE my_user_id = 3")
    await_only_friends(app, daemon, (1, 2))


@pytest.mark.quick
def test_an_account_with_rights_to_single_columns_reads_the_right_ones(app):
    add_users(app, "a INT, id INT PRIMARY KEY, b INT, c INT, banned INT DEFAULT 0, d INT, friends INT DEFAULT 1, e INT")
    app.sql("UPDATE user SET friends = 2 WHERE id = 1")
    grant_columns(app, "id, banned, friends")
    daemon = watch(app, {**USERS, "counter count": {"holds": "friends", "column": "friends"}})
    app.sql("UPDATE user SET friends = 99 WHERE id = 2")
    await_right(daemon, app.check)
    app.sql("UPDATE user SET banned = 1 WHERE id = 3")
    await_only_friends(app, daemon, (1, 2))
    await_watch(daemon, gaps=0, gap=None)


def test_a_generated_column_may_depend_on_one_that_the_account_cannot_see(app):
    add_users(app, "id INT PRIMARY KEY, strikes INT DEFAULT 0, banned INT AS (strikes > 2) VIRTUAL")
    grant_columns(app, "id, banned")
    daemon = watch(app, USERS)
    app.sql("UPDATE user SET strikes = 3 WHERE id = 3")
    await_only_friends(app, daemon, (1, 2))
    await_watch(daemon, gaps=0, gap=None)


def test_rows_from_before_columns_moved_are_a_gap_even_if_they_seem_to_fit(app):
    add_users(app, "id INT PRIMARY KEY, banned INT DEFAULT 0, unseen INT")
    grant_columns(app, "id, banned")
    watch(app, USERS).stop()
    app.sql("UPDATE user SET banned = 1 WHERE id = 3")
    app.sql("ALTER TABLE user ADD age INT AFTER id")
    daemon = watch(app)
    await_only_friends(app, daemon, (1, 2))
    assert "columns of `user` moved" in daemon.err


def follow_and_unfollow(app, daemon):
    app.add_follows(both_ways([(1, 2), (3, 4), (5, 6)]))
    await_healed_from_the_log(app, daemon)
    for statement in ("DELETE FROM follow WHERE my_user_id = 1", "DELETE FROM friend WHERE my_user_id = 3",
                      "UPDATE follow SET follow_user_id = 7 WHERE my_user_id = 5"):
        app.sql(statement)
        await_healed_from_the_log(app, daemon)


@pytest.mark.quick
@pytest.mark.parametrize("changes", [
    ["ADD secret BIGINT INVISIBLE FIRST"],
    pytest.param(["ADD KEY ((my_user_id + 1))", "ADD later BIGINT FIRST"], marks=only_mysql),
    pytest.param(["ADD note TEXT, ADD UNIQUE (note)", "ADD later BIGINT"], marks=only_mariadb),
    pytest.param(["ADD SYSTEM VERSIONING", "ADD later BIGINT"], marks=only_mariadb),
    pytest.param(["ADD born TIMESTAMP(6) AS ROW START INVISIBLE FIRST, "
                  "ADD died TIMESTAMP(6) AS ROW END INVISIBLE FIRST,"
                  " ADD PERIOD FOR SYSTEM_TIME (born, died), ADD SYSTEM VERSIONING"], marks=only_mariadb),
], ids=["invisible", "functional index", "long unique", "versioned", "versioned by named columns"])
@pytest.mark.parametrize("when", ["before", "during"])
def test_hidden_columns_hide_no_change(app, changes, when):
    daemon = watch(app) if when == "during" else None
    if is_mariadb():
        app.sql("SET system_versioning_alter_history = KEEP")
    for change in changes:
        app.sql(f"ALTER TABLE follow {change}")
        if daemon:
            await_read(app, daemon)
    follow_and_unfollow(app, daemon or watch(app))


def test_ids_in_virtual_columns_are_read(app):
    app.sql("DROP TABLE follow")
    app.sql("CREATE TABLE follow (id INT PRIMARY KEY, a INT, b INT, my_user_id BIGINT AS (a) VIRTUAL,"
            " follow_user_id BIGINT AS (b) VIRTUAL)")
    daemon = watch(app)
    for statement in ("INSERT INTO follow (id, a, b) VALUES (1, 1, 2), (2, 2, 1), (3, 3, 4), (4, 4, 3)",
                      "UPDATE follow SET b = 5 WHERE id = 1", "DELETE FROM follow WHERE id = 3"):
        app.sql(statement)
        await_healed_from_the_log(app, daemon)


@only_mysql
def test_a_generated_primary_key_that_the_server_hides_shifts_no_column(new_app, new_mysql):
    app = new_app(mysql=new_mysql(binlog=True))
    if not app.sql("SHOW VARIABLES LIKE 'sql_generate_invisible_primary_key'"):
        pytest.skip("MySQL before 8.0.30 generates no primary keys")
    app.sql("SET GLOBAL show_gipk_in_create_table_and_information_schema = OFF")
    app.sql("SET sql_generate_invisible_primary_key = ON")
    app.sql("DROP TABLE follow")
    app.sql("CREATE TABLE follow (my_user_id BIGINT, follow_user_id BIGINT, KEY (my_user_id, follow_user_id))")
    follow_and_unfollow(app, watch(app))


@only_mysql
@pytest.mark.parametrize("milliseconds", [300, 2500])
def test_an_alter_that_is_logged_before_it_commits_leaves_no_gap(new_app, new_mysql, milliseconds):
    app = new_app(mysql=new_mysql("--plugin-load-add=semisync_source.so", binlog=True))
    daemon = watch(app)
    # No replica answers, so the next commit waits this long.
    app.sql(f"SET GLOBAL rpl_semi_sync_source_timeout = {milliseconds}")
    app.sql("SET GLOBAL rpl_semi_sync_source_enabled = ON")
    app.sql("ALTER TABLE follow ADD tenant BIGINT NOT NULL DEFAULT 7 AFTER id")
    follow_and_unfollow(app, daemon)


@pytest.mark.parametrize("written_before", [False, True])
def test_columns_that_swap_places_without_a_word_in_the_log_are_a_gap(app, written_before):
    daemon = watch(app)
    if written_before:
        app.add_follows(both_ways([(8, 9)]))
        await_healed_from_the_log(app, daemon)
    unlogged(app, "ALTER TABLE follow MODIFY my_user_id BIGINT NOT NULL FIRST")
    app.add_follows(both_ways([(11, 12)]))
    await_covered(app, daemon, "other columns than the binary log accounts for")


def test_rows_whose_types_differ_from_the_schemas_are_a_gap(app):
    app.sql("ALTER TABLE follow ADD place INT AFTER id, ADD note VARCHAR(9)")
    watch(app).stop()
    app.add_follows(both_ways([(11, 12)]))
    unlogged(app, "ALTER TABLE follow MODIFY place INT AFTER follow_user_id")
    await_covered(app, watch(app), "do not fit its present columns")


def test_reopening_a_table_leaves_no_gap(app):
    daemon = watch(app)
    for user, statement in enumerate(["FLUSH TABLES", "OPTIMIZE TABLE follow", "ANALYZE TABLE follow"]):
        app.add_follows(both_ways([(user, 100)]))
        app.sql(statement)
        await_healed_from_the_log(app, daemon)


def test_a_table_whose_name_differs_only_in_case_is_another(app):
    if app.sql.value("SELECT @@lower_case_table_names"):
        pytest.skip("this server has one name for both")
    daemon = watch(app)
    unlogged(app, "CREATE TABLE FOLLOW (n INT)")
    app.sql("INSERT INTO FOLLOW VALUES (1)")
    follow_and_unfollow(app, daemon)


def test_an_id_too_wide_to_hold_is_a_gap(app):
    app.create_tables("DECIMAL(30,0)", "DECIMAL(30,0)")
    daemon = watch(app)
    app.add_follows([(2 ** 70, 1)])
    await_watch(daemon, gaps=1)
    assert "too wide" in daemon.err
