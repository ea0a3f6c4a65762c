"""Relays between mutuald and a real server, so that a test can act at an exact point of a run.

`before(pattern, action)` holds the first matching request while `action` runs. That turns a race
into a fixed order of events, with no sleeping.
"""

import re
import socket
import struct
import threading
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Iterator, Optional

from support import wait_until

READ = r"^SELECT\b(?! \* FROM \S+ LIMIT 0)"  # Not the test of the account's rights.
FOLLOW_READ = READ + r".*FROM\s+\S*\bfollow\b"
FRIEND_READ = READ + r".*FROM\s+\S*\bfriend\b"
OBSERVATION = FOLLOW_READ + r".*_user_id\W+IN\b"
TABLE_WRITE = r"\b(INSERT|DELETE)\b.*\bfriend\b"
TABLE_LOCK_OR_WRITE = TABLE_WRITE + r"|\bFOR UPDATE\b"
CACHE_WRITE = r"\r\n(MULTI|EVAL|EVALSHA|SADD|SREM|UNLINK|DEL)\r\n"

_QUERY, _PREPARE, _EXECUTE = 0x03, 0x16, 0x17


@dataclass
class Hook:
    pattern: str
    action: Callable[[], object]
    skip: int
    fired: bool = False


class ServerError(Exception):
    """Raised by an action: answer the held statement with this error instead of running it."""

    def packet(self, sequence: int) -> bytes:
        body = b"\xff" + struct.pack("<H", self.args[0]) + b"#HY000injected by the test"
        return struct.pack("<I", len(body) | sequence << 24) + body


class Relay:
    """Passes bytes both ways. A request is whatever arrives at once, which suits Redis."""

    def __init__(self, path: Path, server: Path) -> None:
        self.socket = path
        self.requests: list[str] = []
        self._server = server
        self._hooks: list[Hook] = []
        self._failures: list[Exception] = []
        self._lock = threading.Lock()
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(str(path))
        self._listener.listen(64)
        threading.Thread(target=self._accept, daemon=True).start()

    def before(self, pattern: str, action: Callable[[], object], skip: int = 0) -> None:
        """Run `action` once, before the request that matches after `skip` others did.

        The test fails if that never happens.
        """
        with self._lock:
            self._hooks.append(Hook(pattern, action, skip))

    def seen(self, pattern: str) -> list[str]:
        return [request for request in list(self.requests) if _matches(pattern, request)]

    def await_more(self, pattern: str, count: int) -> None:
        """Return once `count` further requests have matched."""
        wanted = len(self.seen(pattern)) + count
        wait_until(lambda: len(self.seen(pattern)) >= wanted, f"{count} more of {pattern}")

    def close(self) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        if self._failures:
            raise self._failures[0]
        waiting = [hook.pattern for hook in self._hooks if not hook.fired]
        assert not waiting, f"no request matched {waiting}"

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=[self._listener.accept()[0]], daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        def pump(direction: Callable[[], None]) -> None:
            with suppress(OSError):
                direction()
            for end in (client, server):
                with suppress(OSError):
                    end.shutdown(socket.SHUT_RDWR)

        with client, socket.socket(socket.AF_UNIX) as server, suppress(OSError):
            server.connect(str(self._server))
            requests, replies = self._directions(client, server)
            back = threading.Thread(target=pump, args=[replies], daemon=True)
            back.start()
            pump(requests)
            back.join()

    def _directions(self, client: socket.socket, server: socket.socket) -> tuple[Callable[[], None], ...]:
        def requests() -> None:
            while data := client.recv(1 << 20):
                self._announce(data.decode("latin-1"))
                server.sendall(data)

        def replies() -> None:
            while data := server.recv(1 << 20):
                client.sendall(data)

        return requests, replies

    def _announce(self, request: str) -> None:
        due = []
        with self._lock:
            self.requests.append(request)
            for hook in self._hooks:
                if not hook.fired and _matches(hook.pattern, request):
                    hook.skip -= 1
                    if hook.skip < 0:
                        hook.fired = True
                        due.append(hook)
        for hook in due:
            try:
                hook.action()
            except ServerError:
                raise
            except Exception as error:
                self._failures.append(error)


class SqlRelay(Relay):
    """A request is a statement: a prepared one shows its text each time that it is executed."""

    def __init__(self, path: Path, server: Path) -> None:
        self.cuts = 0
        self._cut: Optional[tuple[str, Optional[int], int]] = None
        self._rewrites: dict[str, str] = {}
        super().__init__(path, server)

    def rewrite(self, pattern: str, replacement: str) -> None:
        """From now on, replace `pattern` in each statement that is not a prepared one."""
        self._rewrites = {**self._rewrites, pattern: replacement}

    def _rewritten(self, packet: bytes) -> bytes:
        body = packet[4:]
        for pattern, replacement in self._rewrites.items():
            body = re.sub(pattern.encode(), replacement.encode(), body)
        return struct.pack("<I", len(body)) + body

    def cut_replies(self, pattern: str, error: Optional[int], times: int) -> None:
        """End long replies to `pattern` among their rows: with this error, or else by hanging up."""
        self._cut = pattern, error, times

    def _directions(self, client: socket.socket, server: socket.socket) -> tuple[Callable[[], None], ...]:
        prepared: dict[bytes, str] = {}
        command, text, position = 0, "", 0

        def requests() -> None:
            nonlocal command, text, position
            for packets in _packets(client):
                for packet in packets:
                    if packet[3] == 0 and packet[4] in (_QUERY, _PREPARE, _EXECUTE):
                        command, position = packet[4], 0
                        text = prepared[packet[5:9]] if command == _EXECUTE else packet[5:].decode("latin-1")
                        try:
                            if command != _PREPARE:
                                self._announce(text)
                        except ServerError as error:
                            client.sendall(error.packet(1))
                            continue
                        if command == _QUERY:
                            packet = self._rewritten(packet)
                    server.sendall(packet)

        def replies() -> None:
            nonlocal position
            dropping = False
            for packets in _packets(server):
                passed: list[bytes] = []
                for packet in packets:
                    position += 1
                    if command == _PREPARE and position == 1:
                        prepared[packet[5:9]] = text
                    ends_rows = packet[4:5] == b"\xfe" and len(packet) < 13
                    if position == 40 and not ends_rows and self._cut and self._cuts_now(text):
                        if self._cut[1] is None:
                            client.sendall(b"".join(passed))
                            return
                        dropping, failure = True, ServerError(self._cut[1]).packet(packet[3])
                    if not dropping:
                        passed.append(packet)
                    elif ends_rows:
                        dropping = False
                        passed.append(failure)
                client.sendall(b"".join(passed))

        return requests, replies

    def _cuts_now(self, text: str) -> bool:
        with self._lock:
            due = self._cut is not None and _matches(self._cut[0], text) and self.cuts < self._cut[2]
            self.cuts += due
            return due


def _matches(pattern: str, request: str) -> bool:
    return re.search(pattern, request, re.DOTALL | re.IGNORECASE) is not None


def _packets(source: socket.socket) -> Iterator[list[bytes]]:
    """The whole MySQL packets that each read completes."""
    pending = b""
    while data := source.recv(1 << 20):
        pending += data
        packets, start = [], 0
        while (end := start + 4 + int.from_bytes(pending[start:start + 3], "little")) <= len(pending):
            packets.append(pending[start:end])
            start = end
        pending = pending[start:]
        yield packets
