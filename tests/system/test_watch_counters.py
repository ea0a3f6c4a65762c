"""The watch, on a counter that never stands still and is written in one transaction with its follows."""

import itertools
import time

import pytest

from queued import count_fans, repeating
from support import wait_until
from watches import await_read, await_watch, history, needs_binlog, shared_server, watch

pytestmark = needs_binlog
mysql_server = pytest.fixture(scope="module")(shared_server)

ADD_ONE = "UPDATE user SET fans = fans + 1 WHERE id = 1"


class Fans:
    """New followers of user 1."""

    def __init__(self, app, settle):
        self.app, self.sql, self.numbers = app, app.connect(), itertools.count(10)
        app.add_follows([(2, 1)])
        count_fans(app)
        app.repair(outcome="clean")
        self.daemon = watch(app, {"repair": {"settle": settle}})

    def add_counted(self):
        self.sql("BEGIN")
        self.add_uncounted(self.sql)
        self.sql(ADD_ONE)
        self.sql("COMMIT")

    def add_uncounted(self, sql):
        sql("INSERT INTO follow (my_user_id, follow_user_id) VALUES (%s, 1)", next(self.numbers))

    def error(self):
        return self.app.sql.value("SELECT fans - (SELECT COUNT(*) FROM follow) FROM user WHERE id = 1")


@pytest.mark.parametrize("settle", [None, "1s"])
def test_an_error_of_one_is_healed_while_the_counter_moves(app, settle):
    fans = Fans(app, settle)
    with repeating(fans.add_counted):
        fans.add_uncounted(app.sql)
        wait_until(lambda: fans.error() == 0, "the counter to heal", 45)
    await_read(app, fans.daemon)
    await_watch(fans.daemon, queue=0)
    assert fans.error() == 0


def test_late_writes_among_the_others_are_not_taken_for_an_error(app):
    fans = Fans(app, "3s")
    with repeating(fans.add_counted, 0.01):
        fans.add_uncounted(app.sql)
        # One write is always on its way, so every sample is off by at least one.
        for _ in range(12):
            time.sleep(0.8)
            fans.add_uncounted(app.sql)
            app.sql(ADD_ONE)
        app.sql(ADD_ONE)
    await_read(app, fans.daemon)
    await_watch(fans.daemon, queue=0)
    assert fans.error() == 0 and [report["kind"] for report in history(app)] == ["repair"]
