"""Throw-away MariaDB, MySQL, Redis and Valkey servers.

MUTUALD_MYSQLD and MUTUALD_REDIS_SERVER name the programs; the defaults are Debian's.
A server starts when it is made; `close`, or the end of a `with` block, removes it.
"""

import functools
import itertools
import os
import shutil
import signal
import subprocess
from pathlib import Path
from typing import Any, Iterable, Optional, Sequence, TypeVar

import pymysql
import redis

from support import PATIENCE, free_port, scratch_folder, spawn, wait_until

MYSQLD = os.environ.get("MUTUALD_MYSQLD") or "/usr/sbin/mariadbd"
# Debian's redis-server is a link to this file, whose package starts no service.
REDIS_SERVER = os.environ.get("MUTUALD_REDIS_SERVER") or "/usr/bin/redis-check-rdb"

Row = tuple[Any, ...]
Settings = dict[str, object]
AnyServer = TypeVar("AnyServer", bound="Server")

_server_ids = itertools.count(1)


class Session:
    """One SQL connection, in autocommit until told to BEGIN. `sql(query, *values)` gives rows."""

    def __init__(self, socket: Path, database: Optional[str] = None, user: str = "root",
                 password: str = "") -> None:
        self.connection = pymysql.connect(unix_socket=str(socket), user=user, password=password,
                                          database=database, charset="utf8mb4", autocommit=True)

    def __call__(self, query: str, *values: object) -> list[Row]:
        with self.connection.cursor() as cursor:
            cursor.execute(query, values or None)
            return list(cursor.fetchall())

    def value(self, query: str, *values: object) -> Any:
        """The first column of the first row."""
        return self(query, *values)[0][0]

    def records(self, query: str, *values: object) -> list[dict[str, Any]]:
        """Rows by column name."""
        with self.connection.cursor(pymysql.cursors.DictCursor) as cursor:
            cursor.execute(query, values or None)
            return list(cursor.fetchall())

    def many(self, query: str, rows: Iterable[Sequence[object]]) -> None:
        """Run `query` for each row; an INSERT goes in large batches."""
        with self.connection.cursor() as cursor:
            cursor.executemany(query, [tuple(row) for row in rows])

    def close(self) -> None:
        if self.connection.open:
            self.connection.close()

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Server:
    """A server in a folder of its own, on a Unix socket and, if `tcp`, on a loopback `port`."""

    def __init__(self, options: Sequence[str], tcp: bool) -> None:
        self.options = list(options)
        self.folder = scratch_folder()
        self.socket = self.folder / "server.sock"
        self.log = self.folder / "server.log"
        self.port = free_port() if tcp else 0
        self.process: Optional["subprocess.Popen[bytes]"] = None

    def command(self) -> list[str]:
        raise NotImplementedError

    def answers(self) -> bool:
        raise NotImplementedError

    def running(self) -> bool:
        return self.process is not None and self.process.poll() is None

    def start(self) -> None:
        """Start with the present `options` and wait for the first answer."""
        def ready() -> bool:
            assert self.running(), self.log.read_text(errors="replace")[-3000:]
            return self.answers()

        with self.log.open("ab") as log:
            self.process = spawn(self.command(), stdout=log, stderr=log, cwd=self.folder)
        wait_until(ready, f"{self.socket} to answer")

    def stop(self, how: int = signal.SIGTERM) -> None:
        if self.process is not None:
            self.process.send_signal(how)
            self.process.wait(PATIENCE)

    def kill(self) -> None:
        self.stop(signal.SIGKILL)

    def restart(self) -> None:
        self.stop()
        self.start()

    def close(self) -> None:
        self.kill()
        shutil.rmtree(self.folder, ignore_errors=True)

    def __enter__(self: AnyServer) -> AnyServer:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


@functools.cache
def is_mariadb(program: str = MYSQLD) -> bool:
    return b"MariaDB" in subprocess.check_output([program, "--no-defaults", "--version"])


def _storage_options(program: str, data: Path) -> list[str]:
    options = ["--no-defaults", f"--datadir={data}", "--innodb-buffer-pool-size=64M",
               "--innodb-flush-log-at-trx-commit=2", "--innodb-doublewrite=0",
               "--innodb-use-native-aio=0", "--innodb-file-per-table=0", "--key-buffer-size=1M"]
    if is_mariadb(program):
        options += ["--innodb-log-file-size=16M", "--aria-pagecache-buffer-size=4M", "--debug-no-sync"]
    else:
        options += ["--innodb-redo-log-capacity=32M"]
    return options + (["--user=root"] if os.geteuid() == 0 else [])


@functools.cache
def _template(program: str) -> Path:
    """A fresh data folder, made once: copying it is much quicker than making another."""
    data = scratch_folder() / "data"
    if is_mariadb(program):
        base = Path(program).parents[1]
        command = [str(base / "bin/mariadb-install-db"), *_storage_options(program, data),
                   "--auth-root-authentication-method=normal", "--skip-test-db", "--skip-name-resolve"]
        # Given a user, the script changes the owner of the system's PAM helper.
        command = [word for word in command if word != "--user=root"]
    else:
        command = [program, *_storage_options(program, data), "--initialize-insecure"]
    made = subprocess.run(command, capture_output=True, text=True, env={**os.environ, "TMPDIR": str(data.parent)})
    assert made.returncode == 0, made.stdout + made.stderr
    (data / "auto.cnf").unlink(missing_ok=True)  # Each copy needs a server UUID of its own.
    return data


class MysqlServer(Server):
    """MariaDB or MySQL, with a root user who has no password. `binlog` turns the row log on."""

    def __init__(self, *options: str, tcp: bool = False, binlog: bool = False, program: str = MYSQLD) -> None:
        super().__init__(options, tcp)
        self.program = program
        self.mariadb = is_mariadb(program)
        self.binlog = binlog
        self.server_id = next(_server_ids)
        self.data = self.folder / "data"
        shutil.copytree(_template(program), self.data)
        self.start()

    def command(self) -> list[str]:
        command = [self.program, *_storage_options(self.program, self.data), f"--socket={self.socket}",
                   f"--pid-file={self.folder}/server.pid", f"--tmpdir={self.folder}",
                   f"--server-id={self.server_id}", "--character-set-server=utf8mb4", "--sync-binlog=0",
                   "--relay-log=relay", "--secure-file-priv=", "--performance-schema=OFF"]
        command += ["--bind-address=127.0.0.1", f"--port={self.port}"] if self.port else ["--skip-networking"]
        command += ["--log-bin=binlog", "--binlog-format=ROW"] if self.binlog else ["--skip-log-bin"]
        return command + ([] if self.mariadb else ["--mysqlx=OFF"]) + self.options

    def answers(self) -> bool:
        try:
            self.connect().close()
        except pymysql.OperationalError:
            return False
        return True

    def connect(self, database: Optional[str] = None, user: str = "root", password: str = "") -> Session:
        return Session(self.socket, database, user, password)

    def sql(self, query: str, *values: object) -> list[Row]:
        """Run one statement on a connection of its own."""
        with self.connect() as sql:
            return sql(query, *values)

    def settings(self) -> Settings:
        """The [mysql] section that reaches this server."""
        return {"socket": self.socket, "user": "root"}

    def replicate_from(self, source: "MysqlServer") -> None:
        """Replay `source`, which needs `tcp` and `binlog`, from the start of its log."""
        change, word = ("MASTER", "MASTER") if self.mariadb else ("REPLICATION SOURCE", "SOURCE")
        self.sql(f"CHANGE {change} TO {word}_HOST = '127.0.0.1', {word}_PORT = {source.port},"
                 f" {word}_USER = 'root', {word}_CONNECT_RETRY = 1")
        self.sql("START REPLICA")


class RedisServer(Server):
    """Redis or Valkey that saves nothing. Options are words: RedisServer("--maxmemory", "2mb")."""

    def __init__(self, *options: str, tcp: bool = False, program: str = REDIS_SERVER) -> None:
        super().__init__(options, tcp)
        self.program = self.folder / "redis-server"  # The program's name selects what it does.
        self.program.symlink_to(Path(shutil.which(program) or program).absolute())
        self.start()

    def command(self) -> list[str]:
        return [str(self.program), "--unixsocket", str(self.socket), "--bind", "127.0.0.1",
                "--port", str(self.port), "--save", "", "--dir", str(self.folder), *self.options]

    def answers(self) -> bool:
        try:
            self.connect().ping()
        except (redis.AuthenticationError, redis.ResponseError):
            return True
        except redis.ConnectionError:
            return False
        return True

    def connect(self, db: int = 0, **options: Any) -> "redis.Redis[bytes]":
        """A client whose replies are bytes."""
        client: "redis.Redis[bytes]" = redis.Redis(unix_socket_path=str(self.socket), db=db, **options)
        return client

    def settings(self) -> Settings:
        """The [redis] section that reaches this server."""
        return {"socket": self.socket}
