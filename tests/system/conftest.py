"""Fixtures. The session's servers are shared: a test that stops or reconfigures one makes its own."""

from contextlib import ExitStack
from typing import Callable, Iterator

import pytest

pytest.register_assert_rewrite("application")

import programs  # noqa: E402
from application import App  # noqa: E402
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
