"""Directed graphs from the Stanford SNAP collection, if MUTUALD_GRAPHS names a folder that holds them.

The counts of friend rows agree with the pattern symmetry that the SuiteSparse collection publishes.
"""

import gzip
import os
from pathlib import Path

import pytest

from application import MUTUAL_FOLLOWS

FOLDER = os.environ.get("MUTUALD_GRAPHS")

pytestmark = pytest.mark.skipif(not FOLDER, reason="MUTUALD_GRAPHS is not set")


@pytest.mark.parametrize("name, follows, self_follows, friends", [
    ("email-Eu-core", 25_571, 642, 17_730),
    ("wiki-Vote", 103_689, 0, 5_854),
    ("soc-Slashdot0902", 948_464, 78_303, 731_862),
])
def test_a_real_graph_is_filled_from_nothing_and_repaired_after_damage(
        new_app, new_mysql, name, follows, self_follows, friends):
    app = new_app(new_mysql("--innodb-buffer-pool-size=384M"))
    with gzip.open(Path(FOLDER) / f"{name}.txt.gz", "rt") as lines:
        app.add_follows(tuple(map(int, line.split())) for line in lines if not line.startswith("#"))

    report = app.repair()
    assert (report["follow_rows"], report["self_follows"]) == (follows, self_follows)
    assert len(app.rows()) == friends
    app.assert_right()

    app.sql("UPDATE friend SET remark = CONCAT('row ', id)")
    app.damage(missing=friends // 200, extra=friends // 200)
    app.sql(f"""CREATE TABLE sound AS SELECT friend.* FROM friend JOIN ({MUTUAL_FOLLOWS}) truth
        ON truth.my_user_id = friend.my_user_id AND truth.follow_user_id = friend.friend_user_id""")
    app.repair()
    app.assert_right()
    kept = app.sql.value("SELECT COUNT(*) FROM sound JOIN friend USING (id, my_user_id, friend_user_id, remark)")
    assert kept == friends - friends // 200
    app.check()
