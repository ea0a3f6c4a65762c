"""Waiting, scratch folders and child processes that never outlive the tests."""

import atexit
import os
import shutil
import socket
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Callable, Optional, Sequence, TypeVar

T = TypeVar("T")

ROOT = Path(__file__).resolve().parents[2]

TOOLS = ROOT / "build/tools"  # Unpacked by scripts/install-deps.
PROMTOOL = TOOLS / "usr/bin/promtool"

# Only ever reached by a failing test, so it can be long enough for a loaded machine.
PATIENCE = float(os.environ.get("MUTUALD_PATIENCE") or 120)

# The parent-death signal follows the thread that forked, so one lasting thread forks them all.
_forker = ThreadPoolExecutor(1)

# Checks that raise when further waiting is pointless.
alarms: list[Callable[[], None]] = []


def wait_until(probe: Callable[[], Optional[T]], what: str = "", timeout: float = PATIENCE) -> T:
    """Return the first true value that `probe` gives; fail after `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while True:
        value = probe()
        if value:
            return value
        for alarm in alarms:
            alarm()
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout:g} s in vain for {what or probe}")
        time.sleep(0.02)


def scratch_folder() -> Path:
    """A new folder, removed at exit, whose path is short enough to hold Unix sockets."""
    folder = Path(tempfile.mkdtemp(prefix="mutuald-", dir="/tmp"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def free_port() -> int:
    """A loopback port that nothing listens on."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def spawn(argv: Sequence[object], **options: Any) -> "subprocess.Popen[bytes]":
    """Start a program that the kernel kills if the tests die first."""
    command = ["setpriv", "--pdeathsig", "KILL", *map(str, argv)]
    options.setdefault("stdin", subprocess.DEVNULL)
    return _forker.submit(lambda: subprocess.Popen(command, **options)).result()
