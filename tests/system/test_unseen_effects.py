"""Hidden columns, triggers and views, which can make a write do more than it says."""

import pytest

from application import both_ways, counts


@pytest.mark.parametrize("hidden, column, harm", [("follow", "deleted_at DATETIME", "soft delete"),
                                                  ("friend", "note VARCHAR(9)", "bring a row back")])
def test_an_account_that_cannot_read_every_column_is_refused(app, cleanup, hidden, column, harm):
    app.add_follows(both_ways([(1, 2)]))
    app.add_rows([(8, 9)])
    visible = ", ".join(row[0] for row in app.sql(f"SHOW COLUMNS FROM {hidden}"))
    app.sql(f"ALTER TABLE {hidden} ADD {column}")
    account = f"{app.database}_hidden"
    app.sql(f"CREATE USER {account}@localhost")
    cleanup.callback(app.mysql.sql, f"DROP USER {account}@localhost")
    for grant in (f"SELECT ({visible}), INSERT ({visible}), DELETE ON {hidden}",
                  f"ALL ON {'friend' if hidden == 'follow' else 'follow'}"):
        app.sql(f"GRANT {grant} TO {account}@localhost")
    app.configure({"mysql": {"user": account, "primary_check": "TRUE"}, "table friend": {"where": "TRUE"}})
    assert harm in app.run("repair").expect(2).err
    assert app.rows() == [(8, 9)]


def test_a_new_row_whose_ids_a_trigger_swaps_is_not_committed(app):
    app.create_tables(index="KEY")
    app.add_follows(both_ways([(1, 2)]))
    app.sql("""CREATE TRIGGER smaller_first BEFORE INSERT ON friend FOR EACH ROW SET @sum = NEW.my_user_id +
        NEW.friend_user_id, NEW.my_user_id = LEAST(NEW.my_user_id, NEW.friend_user_id),
        NEW.friend_user_id = @sum - NEW.my_user_id""")
    assert counts(app.repair(outcome="incomplete"), "friend") == (2, 0, 1, 1)
    assert app.rows() == [(1, 2)]


def test_a_new_row_that_its_view_hides_is_not_committed(app):
    app.add_follows(both_ways([(1, 2)]))
    app.sql("ALTER TABLE friend ADD kind INT NOT NULL DEFAULT 0")
    app.sql("CREATE VIEW close_friend AS SELECT my_user_id, friend_user_id FROM friend WHERE kind = 1")
    app.configure({"table friend": {"table": "close_friend"}})
    assert "the view hides" in str(app.repair(outcome="incomplete")["notes"])
    assert app.rows() == []


def test_retiring_a_row_under_a_trigger_that_deletes_needs_cascade(app):
    app.befriend((1, 2))
    app.add_follows([(4, 1)])
    app.add_rows([(4, 1)])
    app.sql("ALTER TABLE friend ADD live INT NOT NULL DEFAULT 1")
    app.sql("""CREATE TRIGGER unfollow AFTER UPDATE ON friend FOR EACH ROW
        DELETE FROM follow WHERE my_user_id = OLD.my_user_id AND follow_user_id = OLD.friend_user_id""")
    app.configure({"table friend": {"where": "live = 1", "remove": "live = 0"}})
    assert "`unfollow`" in app.repair(outcome="refused")["reason"]
    assert app.sql("SELECT COUNT(*) FROM follow") == [(3,)]
    app.configure({"table friend": {"cascade": "yes"}})
    app.repair()


@pytest.mark.parametrize("values", [(5, 1), (1, 5)])
def test_a_wrong_counter_is_drift_beside_a_second_row_that_is_right(app, values):
    app.befriend((1, 2))
    app.sql("CREATE TABLE stats (id BIGINT, n INT, KEY (id))")
    app.sql.many("INSERT INTO stats VALUES (%s, %s)", [(1, 1), (2, values[0]), (2, values[1])])
    app.configure({"counter fans": {"holds": "followers", "table": "stats", "owner": "id", "column": "n"}})
    app.check(outcome="drift")
    assert "several rows" in str(app.repair(outcome="incomplete")["notes"])
