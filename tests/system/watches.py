"""What the tests of the watch share."""

import itertools
from typing import Any, Callable, Iterator, Optional

import pytest

from application import App, Sections
from daemons import run_count, serve
from programs import BUILD, Daemon
from servers import MysqlServer, is_mariadb
from support import PATIENCE, wait_until

needs_binlog = pytest.mark.skipif("-DHAVE_BINLOG" not in (BUILD / "Makefile").read_text(),
                                  reason="this build's client library cannot read binary logs")
only_mariadb = pytest.mark.skipif(not is_mariadb(), reason="a feature of MariaDB")
only_mysql = pytest.mark.skipif(is_mariadb(), reason="a feature of MySQL")


def shared_server() -> Iterator[MysqlServer]:
    """The body of a fixture: a server with a binary log, for a whole module."""
    with MysqlServer(binlog=True) as server:
        yield server


def watch_status(daemon: Daemon) -> Any:
    return daemon.status()["watch"]


def await_watch(daemon: Daemon, **wanted: object) -> Any:
    """The watch's status, once it has these values."""
    seen: list[Any] = []

    def probe() -> Any:
        seen[:] = [watch_status(daemon)]
        return seen[0] if wanted.items() <= seen[0].items() else None

    try:
        return wait_until(probe, f"a watch with {wanted}")
    except AssertionError as error:
        raise AssertionError(f"{error}: {seen}\n{daemon.err[-2000:]}") from None


def watch(app: App, settings: Optional[Sections] = None, **options: Any) -> Daemon:
    """The daemon, once it follows the log."""
    app.configure({"watch": {"enabled": "yes"}})
    app.configure(settings or {})
    daemon = serve(app, **options)
    await_watch(daemon, state="following")
    return daemon


def await_right(daemon: Daemon, verify: Callable[[], object], timeout: float = PATIENCE) -> None:
    """Return once `verify` passes."""
    def passes() -> bool:
        assert daemon.running(), daemon.wait()
        try:
            verify()
        except AssertionError:
            return False
        return True

    try:
        wait_until(passes, "the watch to heal", timeout)
    except AssertionError as error:
        error.add_note(f"{watch_status(daemon)}\n{daemon.err[-2000:]}")
        verify()
        raise


def log_end(app: App) -> tuple[str, int]:
    modern = not app.mysql.mariadb and not app.sql.value("SELECT VERSION()").startswith("8.0")
    file, offset, *_ = app.sql("SHOW BINARY LOG STATUS" if modern else "SHOW MASTER STATUS")[0]
    return file, offset


_marks = itertools.count()


def await_read(app: App, daemon: Daemon) -> None:
    """Return once the watch has read all that the log holds now."""
    app.sql(f"CREATE TABLE mark{next(_marks)} (n INT PRIMARY KEY)")
    file, offset = log_end(app)

    def has_read() -> bool:
        name, _, reached = (watch_status(daemon)["position"] or ":0").rpartition(":")
        return (name, int(reached)) >= (file, offset)

    wait_until(has_read, "the watch to read the log")


def history(app: App) -> Any:
    """The reports of past runs, oldest first."""
    return app.run("history", "--json").expect(0).json


def await_healed_from_the_log(app: App, daemon: Daemon) -> None:
    await_right(daemon, lambda: app.assert_right(cache="cache friends" in app.sections))
    assert await_watch(daemon, state="following")["gap"] is None and run_count(daemon) == 0, daemon.err


def await_covered(app: App, daemon: Daemon, why: str) -> None:
    """A gap is announced, and a full run makes everything right."""
    wait_until(lambda: why in daemon.err, f"a warning with {why!r}")
    await_right(daemon, app.assert_right)
    assert await_watch(daemon, state="following", gap=None)["gaps"] >= 1
    assert [report for report in history(app) if report["trigger"] == "gap" and report["full"]]


def unlogged(app: App, statement: str) -> None:
    """Run it without a word in the binary log."""
    with app.connect() as sql:
        sql("SET sql_log_bin = 0")
        sql(statement)
