"""An application on several SQL servers: with a replica, behind Spider, or in a replication group."""

import subprocess
import uuid
from contextlib import ExitStack
from typing import Callable

import pymysql
import pytest

from application import App
from servers import MYSQLD, MysqlServer, is_mariadb
from support import TOOLS, wait_until

SPIDER_PLUGIN = TOOLS / "usr/lib/mysql/plugin/ha_spider.so"

needs_spider = pytest.mark.skipif(not (is_mariadb() and SPIDER_PLUGIN.exists()), reason="needs mariadb-plugin-spider")
needs_group = pytest.mark.skipif(b" 8.4." not in subprocess.check_output([MYSQLD, "--no-defaults", "--version"]),
                                 reason="InnoDB Cluster is tested on MySQL 8.4")


def twin_of(new_app: Callable[..., App], app: App, server: MysqlServer) -> App:
    """The same application as another host sees it: its own server, state and daemon, and the same Redis."""
    other = new_app(tables=False)
    other.configure({**{name: app.sections[name] for name in ("table friend", "cache friends")},
                     "mysql": {**server.settings(), "database": app.database}})
    wait_until(lambda: server.sql("SHOW DATABASES LIKE %s", app.database), "the database to arrive")
    other.mysql, other.database = server, app.database
    other.sql = other.connect()
    return other


def wait_for_copy(source: App, copy: App) -> None:
    def copied() -> bool:
        try:
            return copy.snapshot() == source.snapshot() and copy.truth() == source.truth()
        except pymysql.ProgrammingError:
            return False

    wait_until(copied, "replication")


def add_replica(cleanup: ExitStack, app: App, *options: str) -> MysqlServer:
    """A replica of the application's server, which needs `tcp` and `binlog`. It becomes `read_from`."""
    replica = cleanup.enter_context(MysqlServer("--read-only", *options, tcp=True, binlog=True))
    replica.replicate_from(app.mysql)
    app.configure({"mysql": {"read_from": replica.socket}})
    return replica


def start_spider(cleanup: ExitStack) -> MysqlServer:
    # Otherwise each statement of the tests would use up two ports.
    return cleanup.enter_context(MysqlServer(f"--plugin-dir={SPIDER_PLUGIN.parent}", "--plugin-load-add=ha_spider",
                                             "--loose-spider-conn-recycle-mode=2"))


def spread(cleanup: ExitStack, app: App, keys: dict[str, str], numbering: int = 1) -> list[MysqlServer]:
    """Move these tables of a Spider node to two new servers, each by its key modulo 2."""
    shards = [cleanup.enter_context(MysqlServer(tcp=True)) for _ in range(2)]
    for i, shard in enumerate(shards):
        shard.sql(f"CREATE DATABASE {app.database}")
        app.sql(f"CREATE SERVER shard{i} FOREIGN DATA WRAPPER mysql OPTIONS"
                f" (HOST '127.0.0.1', PORT {shard.port}, USER 'root', DATABASE '{app.database}')")
    for table, key in keys.items():
        definition = app.sql(f"SHOW CREATE TABLE {table}")[0][1]
        for shard in shards:
            with shard.connect(app.database) as sql:
                sql(definition)
        app.sql(f"RENAME TABLE {table} TO whole_{table}")
        app.sql(definition.split(" ENGINE=")[0].replace("PRIMARY KEY (`id`)", f"PRIMARY KEY (id, {key})"
                                                        if key != "id" else "PRIMARY KEY (id)") +
                f""" ENGINE = SPIDER COMMENT 'wrapper "mysql", table "{table}"
                {f', auto_increment_mode "{numbering}"' * bool(numbering)}' PARTITION BY HASH ({key})
                (PARTITION p0 COMMENT 'srv "shard0"', PARTITION p1 COMMENT 'srv "shard1"')""")
        app.sql(f"INSERT INTO {table} SELECT * FROM whole_{table}")
        assert all(shard.sql(f"SELECT 1 FROM {app.database}.{table} LIMIT 1") for shard in shards)
    return shards


def start_group(cleanup: ExitStack, size: int) -> list[MysqlServer]:
    """Single-primary Group Replication; the first member is the primary.

    Members talk through their SQL ports, since the other way listens on every interface.
    """
    name = uuid.uuid4()
    members = [cleanup.enter_context(MysqlServer(
        "--gtid-mode=ON", "--enforce-gtid-consistency=ON", "--report-host=127.0.0.1", "--performance-schema=ON",
        "--plugin-load-add=group_replication.so", f"--group-replication-group-name={name}",
        "--group-replication-communication-stack=MYSQL", "--group-replication-start-on-boot=OFF",
        "--group-replication-recovery-get-public-key=ON", tcp=True, binlog=True)) for _ in range(size)]
    for member in members:
        for statement in (f"SET GLOBAL group_replication_local_address = '127.0.0.1:{member.port}'",
                          f"SET GLOBAL group_replication_group_seeds = '127.0.0.1:{members[0].port}'",
                          f"SET GLOBAL group_replication_bootstrap_group = {member is members[0]}",
                          "CHANGE REPLICATION SOURCE TO SOURCE_USER = 'root' FOR CHANNEL 'group_replication_recovery'",
                          "START GROUP_REPLICATION", "SET GLOBAL group_replication_bootstrap_group = OFF"):
            member.sql(statement)
        wait_until(lambda: set(member_states(member)) == {"ONLINE"}, "the member to join")
    wait_until(lambda: is_writable(members[0]), "the first member to be elected")
    return members


def member_states(member: MysqlServer) -> list[str]:
    return [state for state, in member.sql("SELECT member_state FROM performance_schema.replication_group_members")]


def is_writable(server: MysqlServer) -> bool:
    return server.sql("SELECT @@read_only") == [(0,)]


def make_primary(member: MysqlServer) -> None:
    member.sql("SELECT group_replication_set_as_primary(%s)", member.sql("SELECT @@server_uuid")[0][0])
    wait_until(lambda: is_writable(member), "the new primary")
