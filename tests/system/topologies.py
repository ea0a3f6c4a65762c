"""Several servers working together, and certificates for them. All listen on loopback only."""

import itertools
import os
import shutil
import socket
import subprocess
import threading
import uuid
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Callable, Optional, Sequence

import pymysql
import redis

from relay import Relay
from servers import MysqlServer, RedisServer, Settings
from support import free_port, scratch_folder, wait_until

SLOTS = 16384
WALK = r"\r\nSCAN\r\n.*000\r\n$"  # The walk over all keys goes by thousands; the survey before it does not.
GALERA_LIBRARY = Path("/usr/lib/galera/libgalera_smm.so")


def ask(server: RedisServer, *words: object) -> Any:
    """One command's reply, as the server sent it."""
    connection: Any = redis.UnixDomainSocketConnection(str(server.socket), decode_responses=True)
    try:
        connection.send_command(*words)
        return connection.read_response()
    finally:
        connection.disconnect()


def is_redis_master(server: RedisServer) -> bool:
    return bool(ask(server, "ROLE")[0] == "master")


def redis_version(server: RedisServer) -> tuple[int, ...]:
    return tuple(map(int, str(server.connect().info("server")["redis_version"]).split(".")))


def wait_for_copy(master: RedisServer, replica: RedisServer) -> None:
    """Until `replica` has all that `master` has now."""
    offset = ask(master, "ROLE")[1]

    def copied() -> bool:
        role = ask(replica, "ROLE")
        return bool(role[3:4] == ["connected"] and role[4] >= offset)

    wait_until(copied, "the replica to catch up")


class Authority:
    """A certificate authority whose own certificate is `ca`."""

    def __init__(self) -> None:
        self._folder = scratch_folder()
        self.ca, self._key = self._make("authority")

    def issue(self, names: str) -> tuple[Path, Path]:
        """A certificate and its key, for names such as "DNS:localhost,IP:127.0.0.1"."""
        return self._make(uuid.uuid4().hex, "-CA", self.ca, "-CAkey", self._key, "-addext", f"subjectAltName={names}",
                          "-addext", "basicConstraints=CA:FALSE")

    def _make(self, name: str, *options: str | Path) -> tuple[Path, Path]:
        certificate, key = self._folder / f"{name}.pem", self._folder / f"{name}.key"
        subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
                        "-subj", f"/CN={name}", "-out", certificate, "-keyout", key, *options],
                       check=True, capture_output=True)
        return certificate, key

    def redis_options(self, names: str, port: int) -> list[str]:
        certificate, key = self.issue(names)
        return ["--tls-port", str(port), "--tls-cert-file", str(certificate), "--tls-key-file", str(key),
                "--tls-ca-cert-file", str(self.ca)]

    def mysql_options(self, names: str) -> list[str]:
        certificate, key = self.issue(names)
        return [f"--ssl-cert={certificate}", f"--ssl-key={key}", f"--ssl-ca={self.ca}"]


class TcpRelay(Relay):
    """A relay that also serves those who connect to `listener`."""

    def __init__(self, listener: socket.socket, server: RedisServer) -> None:
        super().__init__(server.folder / "relay.sock", server.socket)
        self._tcp = listener
        threading.Thread(target=self._accept_tcp, daemon=True).start()

    def _accept_tcp(self) -> None:
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=[self._tcp.accept()[0]], daemon=True).start()

    def close(self) -> None:
        self._tcp.shutdown(socket.SHUT_RDWR)
        super().close()


class RewritingRelay(Relay):
    """Passes each Redis command through `rewrite`, so that the real server gives another answer."""

    def __init__(self, server: RedisServer) -> None:
        self.rewrite: Callable[[list[bytes]], list[bytes]] = lambda words: words
        super().__init__(server.folder / "rewriting.sock", server.socket)

    def answer(self, command: str, lua: str, skip: int = 0) -> None:
        """Answer the commands that begin so, but for the first `skip`, with the value of a Lua expression."""
        start, seen = command.encode().split(), itertools.count()
        self.rewrite = lambda words: ([b"EVAL", f"return {lua}".encode(), b"0"]
                                      if [word.upper() for word in words[:len(start)]] == start and next(seen) >= skip
                                      else words)

    def _directions(self, client: socket.socket, server: socket.socket) -> tuple[Callable[[], None], ...]:
        def requests() -> None:
            with client.makefile("rb") as source:
                while header := source.readline():
                    words = self.rewrite([source.read(int(source.readline()[1:]) + 2)[:-2]
                                          for _ in range(int(header[1:]))])
                    server.sendall(b"*%d\r\n" % len(words) + b"".join(b"$%d\r\n%s\r\n" % (len(w), w) for w in words))

        return requests, super()._directions(client, server)[1]


class RedisCluster:
    """Masters that share the slots evenly, each behind one of `relays`.

    Given an `authority`, they have no relays and speak only TLS, with certificates for "localhost".
    """

    def __init__(self, cleanup: ExitStack, masters: int = 3, options: Sequence[str] = (),
                 authority: Optional[Authority] = None) -> None:
        self._cleanup = cleanup
        self._options = options
        self._authority = authority
        self.relays: dict[RedisServer, Relay] = {}
        self.nodes: list[RedisServer] = []
        self.ports: dict[RedisServer, int] = {}
        self._buses: dict[RedisServer, int] = {}
        for i in range(masters):
            node = self._start()
            ask(node, "CLUSTER", "SET-CONFIG-EPOCH", i + 1)
            ask(node, "CLUSTER", "ADDSLOTSRANGE", SLOTS * i // masters, SLOTS * (i + 1) // masters - 1)
        self._meet()

    def _start(self) -> RedisServer:
        bus = free_port()
        options = ["--cluster-enabled", "yes", "--cluster-port", str(bus), "--cluster-allow-replica-migration", "no",
                   "--repl-diskless-sync-delay", "0", "--cluster-node-timeout", "5000", "--cluster-replica-no-failover",
                   "yes", *self._options]
        if self._authority:
            port = free_port()
            node = self._cleanup.enter_context(RedisServer(
                *options, *self._authority.redis_options("DNS:localhost", port), "--tls-cluster", "yes",
                "--tls-auth-clients", "no", "--cluster-announce-hostname", "localhost"))
        else:
            listener = self._cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
            port = listener.getsockname()[1]
            node = self._cleanup.enter_context(RedisServer(*options, "--cluster-announce-port", str(port), tcp=True))
            self.relays[node] = TcpRelay(listener, node)
            self._cleanup.callback(self.relays[node].close)
        self.nodes.append(node)
        self.ports[node], self._buses[node] = port, bus
        return node

    def _meet(self) -> None:
        for i, node in enumerate(self.nodes):
            for other in self.nodes[:i]:
                ask(node, "CLUSTER", "MEET", "127.0.0.1", self.ports[other], self._buses[other])
        self.settle()

    def settle(self) -> None:
        """Until the running nodes all know each other and agree on the slots."""
        running = [node for node in self.nodes if node.running()]
        names = [self.name(node) for node in running]

        def view(node: RedisServer) -> Optional[str]:
            lines = {line[0]: line for line in map(str.split, ask(node, "CLUSTER", "NODES").splitlines())}
            if "cluster_state:ok" not in ask(node, "CLUSTER", "INFO") or not lines.keys() >= set(names):
                return None
            return str([(lines[name][3], lines[name][8:], "localhost" in lines[name][1]) for name in names])

        def agreed() -> bool:
            views = {view(node) for node in running}
            return len(views) == 1 and None not in views

        wait_until(agreed, "the cluster to agree")

    def name(self, node: RedisServer) -> str:
        return str(ask(node, "CLUSTER", "MYID"))

    def add_node(self, replica_of: Optional[RedisServer] = None) -> RedisServer:
        node = self._start()
        self._meet()
        if replica_of:
            ask(node, "CLUSTER", "REPLICATE", self.name(replica_of))
            wait_for_copy(replica_of, node)
            self.settle()
        return node

    def masters(self) -> list[RedisServer]:
        return [node for node in self.nodes if node.running() and is_redis_master(node)]

    def settings(self, *nodes: RedisServer) -> Settings:
        """The [redis] section that names these nodes."""
        return {"socket": None, "host": ", ".join(f"127.0.0.1:{self.ports[node]}" for node in nodes)}

    def slot(self, key: str) -> int:
        return int(ask(self.masters()[0], "CLUSTER", "KEYSLOT", key))

    def owner(self, key: str) -> RedisServer:
        slot = self.slot(key)
        port = next(master[1] for first, last, master, *_ in ask(self.masters()[0], "CLUSTER", "SLOTS")
                    if first <= slot <= last)
        return next(node for node in self.nodes if self.ports[node] == port)

    def move(self, slot: int, source: RedisServer, destination: RedisServer, finish: bool = True) -> None:
        """Move a slot's keys and then, if `finish`, the slot."""
        ask(destination, "CLUSTER", "SETSLOT", slot, "IMPORTING", self.name(source))
        ask(source, "CLUSTER", "SETSLOT", slot, "MIGRATING", self.name(destination))
        while keys := ask(source, "CLUSTER", "GETKEYSINSLOT", slot, 100):
            ask(source, "MIGRATE", "127.0.0.1", self.ports[destination], "", 0, 60000, "KEYS", *keys)
        if finish:
            for node in (destination, source):
                ask(node, "CLUSTER", "SETSLOT", slot, "NODE", self.name(destination))

    def load(self, source: RedisServer) -> None:
        """Copy in the sets of a plain server."""
        sets = read_sets([source])
        for master in self.masters():
            pipeline = master.connect().pipeline(transaction=False)
            for key, members in sets.items():
                pipeline.sadd(key, *members)
            pipeline.execute(raise_on_error=False)  # Each master refuses the others' keys.
        assert read_sets(self.masters()) == sets


def read_sets(servers: Sequence[RedisServer]) -> dict[bytes, set[bytes]]:
    """Every set that these servers hold."""
    sets: dict[bytes, set[bytes]] = {}
    for server in servers:
        client = server.connect()
        keys = client.keys("*")
        pipeline: Any = client.pipeline(transaction=False)
        for key in keys:
            pipeline.execute_command("ASKING")
            pipeline.smembers(key)
        sets.update(zip(keys, pipeline.execute(raise_on_error=False)[1::2]))
    return sets


def members_in(servers: Sequence[RedisServer]) -> set[tuple[int, int]]:
    """The pairs of the friend:{id} sets on these servers."""
    return {(int(key.split(b":")[1]), int(member)) for key, members in read_sets(servers).items() for member in members}


class Sentinel(RedisServer):
    """A sentinel that watches `master` under the name "cache", and is a quorum by itself."""

    def __init__(self, master: RedisServer, *lines: str) -> None:
        self._file = scratch_folder() / "sentinel.conf"
        self._file.write_text("\n".join([f"sentinel monitor cache 127.0.0.1 {master.port} 1", *lines, ""]))
        super().__init__(tcp=True)

    def command(self) -> list[str]:
        return [str(self.program), str(self._file), "--sentinel", "--unixsocket", str(self.socket),
                "--bind", "127.0.0.1", "--port", str(self.port), "--dir", str(self.folder)]


class GaleraNode(MysqlServer):
    """A node that founds a cluster, or joins that of `founder`, which must have no data yet.

    A joiner starts from a copy of the founder's first data and catches up from its write-set cache.
    So the transfer script has nothing to send, unlike the stock ones, which open a port.
    """

    def __init__(self, name: str, founder: Optional["GaleraNode"] = None) -> None:
        self._founder = founder
        self._address: str = f"127.0.0.1:{free_port()}"
        self._first_data: Path = founder._first_data if founder else scratch_folder()
        catch_up = f"127.0.0.1:{free_port()}"
        provider = (f"gmcast.listen_addr=tcp://{self._address};ist.recv_addr={catch_up};ist.recv_bind={catch_up};"
                    "gcache.size=4M;evs.suspect_timeout=PT30S;evs.inactive_timeout=PT60S")
        super().__init__("--wsrep-on", f"--wsrep-provider={GALERA_LIBRARY}", f"--wsrep-provider-options={provider}",
                         f"--wsrep-node-name={name}", f"--wsrep-node-address={self._address}",
                         f"--wsrep-cluster-address=gcomm://{founder._address if founder else ''}",
                         "--wsrep-sst-method=nothing", "--binlog-format=ROW", "--innodb-autoinc-lock-mode=2")

    def command(self) -> list[str]:
        return ["env", f"PATH={self.folder}:{os.defpath}", *super().command()]

    def start(self) -> None:
        if self._founder:
            shutil.copytree(self._first_data, self.data, dirs_exist_ok=True)
        else:
            self._join()
            self.stop()
            shutil.copytree(self.data, self._first_data, dirs_exist_ok=True)
        saved = (self.data / "grastate.dat").read_text().split()
        position = ":".join(saved[saved.index(field) + 1] for field in ("uuid:", "seqno:"))
        script = self.folder / "wsrep_sst_nothing"
        script.write_text(f"""#!/bin/sh
            case "$*" in
            *joiner*) echo 'ready 127.0.0.1:1' && echo '{position} 0' ;;
            *) echo 'done {position}' ;;
            esac""")
        script.chmod(0o700)
        self._join()

    def _join(self) -> None:
        super().start()
        wait_until(self._is_synced, "the node to join")

    def _is_synced(self) -> bool:
        try:
            return self.status("local_state_comment") == "Synced"
        except pymysql.OperationalError:  # a joiner drops its clients as its state changes
            return False

    def status(self, name: str) -> str:
        return str(self.sql(f"SHOW GLOBAL STATUS LIKE 'wsrep_{name}'")[0][1])
