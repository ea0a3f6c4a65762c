"""Proxies on loopback that break mutuald's connections at a chosen request."""

import re
import socket
import threading
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Optional

from application import App
from support import wait_until

ANY = rb""
WRITE = rb"\b(INSERT INTO|DELETE|UPDATE `|EVAL|EVALSHA)"


class Link:
    """One connection. A fault sets how many more bytes may pass each way, and what happens then."""

    def __init__(self, client: socket.socket, server: socket.socket) -> None:
        self.ends = client, server
        self.request_bytes: Optional[int] = None
        self.reply_bytes: Optional[int] = None
        self.last_request: Optional[bytes] = None  # The next request that matches gets no reply.
        self.stalls = False  # Past its allowance, a reply is swallowed instead of the link cut.
        self.broken = threading.Event()

    def cut(self) -> None:
        for end in self.ends:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


Action = Callable[[Link, bytes], object]


@dataclass
class Trap:
    action: Action
    pattern: bytes
    skip: int
    server: Optional[str]


class FaultProxy:
    """Stands between mutuald and both servers of `app`. A request is whatever arrives at once."""

    def __init__(self, app: App) -> None:
        self.requests: list[tuple[str, bytes]] = []
        self.sprung = False
        self._trap: Optional[Trap] = None
        self._failures: list[Exception] = []
        self._links: set[Link] = set()
        self._lock = threading.Lock()
        self._acting = threading.Lock()
        self._listeners = []
        for name, path in (("mysql", app.mysql.socket), ("redis", app.cache.socket)):
            listener = socket.create_server(("127.0.0.1", 0))
            self._listeners.append(listener)
            app.configure({name: {"socket": None, "host": "127.0.0.1", "port": listener.getsockname()[1]}})
            threading.Thread(target=self._accept, args=[listener, name, path], daemon=True).start()

    def arm(self, action: Action, pattern: bytes, skip: int, server: Optional[str] = None) -> None:
        """Run `action` before passing on the request to `server` that matches after `skip` others did."""
        with self._lock:
            self._trap, self.sprung, self.requests = Trap(action, pattern, skip, server), False, []

    def disarm(self) -> None:
        """Wait for an action that is under way, and mend or close the links that it touched."""
        with self._lock:
            self._trap = None
        with self._acting, self._lock:
            for link in self._links:
                link.request_bytes = link.reply_bytes = link.last_request = None
                if link.broken.is_set():
                    link.cut()
        if self._failures:
            raise self._failures[0]

    def count(self, pattern: bytes, server: Optional[str] = None) -> int:
        """Matching requests since the last `arm`."""
        return sum(server in (None, name) and re.search(pattern, data) is not None for name, data in self.requests)

    def cut_all(self) -> None:
        with self._lock:
            for link in self._links:
                link.cut()

    def await_no_links(self) -> None:
        wait_until(lambda: not self._links, "mutuald's connections to close")

    def close(self) -> None:
        for listener in self._listeners:
            listener.shutdown(socket.SHUT_RDWR)
            listener.close()
        self.cut_all()

    def _accept(self, listener: socket.socket, name: str, path: Path) -> None:
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=[listener.accept()[0], name, path], daemon=True).start()

    def _serve(self, client: socket.socket, name: str, path: Path) -> None:
        with client, socket.socket(socket.AF_UNIX) as server, suppress(OSError):
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            server.connect(str(path))
            link = Link(client, server)
            with self._lock:
                self._links.add(link)
            replies = threading.Thread(target=self._pass_replies, args=[link], daemon=True)
            replies.start()
            self._pass_requests(link, name)
            replies.join()
            with self._lock:
                self._links.remove(link)

    def _pass_requests(self, link: Link, name: str) -> None:
        client, server = link.ends
        with suppress(OSError):
            while data := client.recv(1 << 20):
                self._spring(link, name, data)
                if (last := link.last_request) and re.search(last, data):
                    link.reply_bytes = 0
                allowed = link.request_bytes
                server.sendall(data[:allowed])
                if allowed is not None:
                    link.broken.set()
                    break
        link.cut()

    def _pass_replies(self, link: Link) -> None:
        client, server = link.ends
        with suppress(OSError):
            while data := server.recv(1 << 20):
                allowed = 0 if link.broken.is_set() else link.reply_bytes
                client.sendall(data[:allowed])
                if allowed is not None and allowed >= len(data):
                    link.reply_bytes = allowed - len(data)
                elif allowed is not None:
                    link.broken.set()
                    if not link.stalls:
                        break
        link.cut()

    def _spring(self, link: Link, name: str, data: bytes) -> None:
        with self._lock:
            self.requests.append((name, data))
            trap = self._trap
            if trap is None or trap.server not in (None, name) or not re.search(trap.pattern, data):
                return
            trap.skip -= 1
            if trap.skip >= 0:
                return
            self._trap, self.sprung = None, True
            self._acting.acquire()
        try:
            trap.action(link, data)
        except Exception as error:
            self._failures.append(error)
        finally:
            self._acting.release()
