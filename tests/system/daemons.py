"""What the tests of the daemon share."""

import json
import re
import socket
import threading
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Iterator

from application import App, report_of
from programs import MUTUALCTL, Daemon, Process
from relay import FRIEND_READ, Relay
from support import PATIENCE, wait_until

EVERY_SECOND = "* * * * * *"


def serve(app: App, schedule: str = "off", **options: Any) -> Daemon:
    app.configure({"daemon": {"schedule": schedule, "timezone": app.sections["daemon"].get("timezone", "UTC")}})
    return app.serve(**options)


def drift(app: App) -> None:
    """Users 1 and 2 follow each other, and no target says so."""
    app.add_follows([(1, 2), (2, 1)])


def run(daemon: Daemon, *arguments: object, outcome: str) -> Any:
    return report_of(daemon.ctl("run", "--wait", "--json", *arguments), outcome)


def start_waiting(daemon: Daemon, *arguments: object) -> Process:
    return Process([MUTUALCTL, "-s", daemon.socket, "run", "--wait", "--json", *arguments])


def run_count(daemon: Daemon) -> int:
    return int(sum(daemon.status()["runs"].values()))


def await_state(daemon: Daemon, state: str) -> None:
    wait_until(lambda: bool(daemon.status()["state"] == state), f"the state {state}")


def await_last_run(daemon: Daemon, **wanted: object) -> Any:
    """The last run's report, once it has these values."""
    def probe() -> Any:
        report = daemon.status()["last_run"]
        return report if report and wanted.items() <= report.items() else None

    return wait_until(probe, f"a run with {wanted}")


def await_survey(app: App, daemon: Daemon, relay: Relay) -> None:
    """Return once the daemon has had a whole chance to start unattended work, and is not running.

    It takes that chance after asking whether the server is the primary, and before asking again.
    """
    check = f"SELECT 1 AS survey_{len(relay.requests)}_begun"
    app.configure({"mysql": {"primary_check": check}})
    daemon.ctl("reload").expect(0)
    wait_until(lambda: len(relay.seen(check)) >= 2, "two surveys")
    assert not daemon.status()["running"]


@contextmanager
def stalled(relay: Relay, pattern: str = FRIEND_READ) -> Iterator[threading.Event]:
    """Holds the next matching request until the block ends. The event is set once it is held."""
    held, released = threading.Event(), threading.Event()

    def hold() -> None:
        held.set()
        released.wait(PATIENCE)

    relay.before(pattern, hold)
    try:
        yield held
    finally:
        released.set()


@contextmanager
def busy(daemon: Daemon, relay: Relay, *arguments: object) -> Iterator[Process]:
    """Keeps a run from finishing until the block ends, and gives the client that waits for it."""
    with stalled(relay) as held:
        client = start_waiting(daemon, *arguments)
        assert held.wait(PATIENCE)
        yield client


def connect(daemon: Daemon) -> socket.socket:
    client = socket.socket(socket.AF_UNIX)
    client.connect(str(daemon.socket))
    client.settimeout(PATIENCE)
    return client


def ask(daemon: Daemon, **request: object) -> socket.socket:
    client = connect(daemon)
    client.sendall(json.dumps(request).encode() + b"\n")
    return client


def queue(daemon: Daemon, **request: object) -> socket.socket:
    """Ask for a run and wait for it; return once the daemon has taken the request."""
    client = ask(daemon, command="run", wait=True, **request)
    client.recv(1, socket.MSG_PEEK)
    return client


def answer(client: socket.socket) -> Any:
    with client, client.makefile("rb") as lines:
        return next(message for message in map(json.loads, lines) if "progress" not in message)


def samples(text: str) -> dict[str, float]:
    return {name: float(value) for name, value in re.findall(r"^(mutuald_.*) (\S+)$", text, re.MULTILINE)}


class Clock:
    """A wall clock, in UTC, that a test can step. Pass `env` to the daemon."""

    def __init__(self, folder: Path, moment: str) -> None:
        self._file = folder / "clock"
        self.step(moment)
        self.env = {
            "LD_PRELOAD": str(next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"))),
            "FAKETIME_TIMESTAMP_FILE": str(self._file),
            "FAKETIME_NO_CACHE": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "FAKETIME_FORCE_MONOTONIC_FIX": "0",
            "TZ": "UTC",
            "ASAN_OPTIONS": "exitcode=99:verify_asan_link_order=0",
        }

    def step(self, moment: str) -> None:
        """The clock stands at `moment` until the next step."""
        self._file.with_suffix(".new").write_text(moment)
        self._file.with_suffix(".new").replace(self._file)
