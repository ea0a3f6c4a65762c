"""Fixtures. The session's servers are shared: a test that stops or reconfigures one makes its own."""

from contextlib import ExitStack
from typing import Callable, Iterator

import pytest

pytest.register_assert_rewrite("application")

import programs  # noqa: E402
from application import App  # noqa: E402
from relay import Relay, SqlRelay  # noqa: E402
from servers import MysqlServer, RedisServer  # noqa: E402


@pytest.fixture(scope="session")
def mysql_server() -> Iterator[MysqlServer]:
    with MysqlServer() as server:
        yield server


@pytest.fixture(scope="session")
def redis_server() -> Iterator[RedisServer]:
    with RedisServer() as server:
        yield server


@pytest.fixture(autouse=True)
def cleanup() -> Iterator[ExitStack]:
    """Closes what the test enters into it, after ending the programs that still run."""
    with ExitStack() as stack:
        yield stack
        programs.stop_all()


@pytest.fixture
def new_mysql(cleanup: ExitStack) -> Callable[..., MysqlServer]:
    """Starts a MysqlServer for this test alone."""
    return lambda *options, **how: cleanup.enter_context(MysqlServer(*options, **how))


@pytest.fixture
def new_redis(cleanup: ExitStack) -> Callable[..., RedisServer]:
    """Starts a RedisServer for this test alone."""
    return lambda *options, **how: cleanup.enter_context(RedisServer(*options, **how))


@pytest.fixture
def new_app(request: pytest.FixtureRequest, cleanup: ExitStack) -> Callable[..., App]:
    """Makes an App: new_app(mysql=..., cache=..., tables=...), on the shared servers by default."""
    def make(mysql: MysqlServer | None = None, cache: RedisServer | None = None, tables: bool = True) -> App:
        made = App(mysql or request.getfixturevalue("mysql_server"),
                   cache or request.getfixturevalue("redis_server"), tables)
        if mysql is None:
            cleanup.callback(made.mysql.sql, f"DROP DATABASE IF EXISTS {made.database}")
        cleanup.callback(made.close)
        return made

    return make


@pytest.fixture
def app(new_app: Callable[..., App]) -> App:
    """The plain schema, empty, on the shared servers."""
    return new_app()


@pytest.fixture
def new_relay(cleanup: ExitStack) -> Callable[[App], SqlRelay]:
    """Puts a relay between mutuald and an App's SQL server."""
    def make(app: App) -> SqlRelay:
        made = SqlRelay(app.folder / "sql-relay.sock", app.mysql.socket)
        cleanup.callback(made.close)
        app.configure({"mysql": {"socket": made.socket}})
        return made

    return make


@pytest.fixture
def relay(app: App, new_relay: Callable[[App], SqlRelay]) -> SqlRelay:
    """Stands between mutuald and the SQL server of `app`."""
    return new_relay(app)


@pytest.fixture
def redis_relay(app: App, cleanup: ExitStack) -> Relay:
    """Stands between mutuald and the Redis of `app`."""
    made = Relay(app.folder / "redis-relay.sock", app.cache.socket)
    cleanup.callback(made.close)
    app.configure({"redis": {"socket": made.socket}})
    return made
