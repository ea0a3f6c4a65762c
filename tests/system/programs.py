"""Running the built programs, which are in MUTUALD_BUILD (by default build/dev)."""

import json
import os
import re
import signal
import socket
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Mapping, Optional, Sequence

from support import PATIENCE, ROOT, alarms, spawn, wait_until

BUILD = Path(os.environ.get("MUTUALD_BUILD") or ROOT / "build/dev").resolve()
MUTUALD = BUILD / "mutuald"
MUTUALCTL = BUILD / "mutualctl"

SANITIZER_EXIT = 99
SANITIZER_REPORT = re.compile(r"(?:ERROR|WARNING|FATAL|SUMMARY): \w+Sanitizer|: runtime error: |-CRITICAL \*\*")
ENVIRONMENT = {
    "ASAN_OPTIONS": f"exitcode={SANITIZER_EXIT}",
    "UBSAN_OPTIONS": f"exitcode={SANITIZER_EXIT}:halt_on_error=1:print_stacktrace=1",
    "TSAN_OPTIONS": f"exitcode={SANITIZER_EXIT}:halt_on_error=1:suppressions={ROOT}/tests/system/tsan.supp",
    "G_SLICE": "always-malloc",  # GLib's own allocator hides leaks and invents races.
}
CRASHES = {SANITIZER_EXIT, -signal.SIGSEGV, -signal.SIGABRT, -signal.SIGBUS, -signal.SIGFPE, -signal.SIGTRAP}

_started: list["Process"] = []


@dataclass(repr=False)
class Result:
    """How a program ended."""

    code: int
    out: str
    err: str

    @property
    def json(self) -> Any:
        try:
            return json.loads(self.out)
        except ValueError:
            raise AssertionError(f"no JSON on standard output: {self}") from None

    def expect(self, code: int) -> "Result":
        assert self.code == code, f"expected exit {code}, got {self}"
        return self

    def __repr__(self) -> str:
        return f"exit {self.code}\n--- stdout\n{self.out[-3000:]}\n--- stderr\n{self.err[-6000:]}"


def _text(file: IO[bytes]) -> str:
    # pread leaves alone the offset that the child shares with us.
    return os.pread(file.fileno(), os.fstat(file.fileno()).st_size, 0).decode(errors="replace")


class Process:
    """A program in the background. A crash or a sanitizer's report fails the test.

    `options` go to Popen, so `stdout` or `stderr` can be sent elsewhere.
    """

    def __init__(self, argv: Sequence[object], stdin: bytes = b"", env: Optional[Mapping[str, str]] = None,
                 **options: Any) -> None:
        self._out = tempfile.TemporaryFile()
        self._err = tempfile.TemporaryFile()
        self._result: Optional[Result] = None
        self._fakes_time = "FAKETIME_TIMESTAMP_FILE" in (env or {})
        with tempfile.TemporaryFile() as given:
            given.write(stdin)
            given.seek(0)
            self.popen = spawn(argv, stdin=given, env={**ENVIRONMENT, **os.environ, **(env or {})},
                               **{"stdout": self._out, "stderr": self._err, **options})
        self.pid = self.popen.pid
        _started.append(self)

    @property
    def out(self) -> str:
        """Standard output so far."""
        return self._result.out if self._result else _text(self._out)

    @property
    def err(self) -> str:
        """Standard error so far."""
        return self._result.err if self._result else _text(self._err)

    def running(self) -> bool:
        return self.popen.poll() is None

    def signal(self, number: int) -> None:
        self.popen.send_signal(number)

    def wait(self, timeout: float = PATIENCE) -> Result:
        if self._result is None:
            try:
                self.popen.wait(timeout)
            except subprocess.TimeoutExpired:
                raise AssertionError(f"still running after {timeout:g} s: {self.kill()}") from None
            self._result = Result(self.popen.returncode, self.out, self.err)
            self._out.close()
            self._err.close()
            _started.remove(self)
            for name in ("faketime_shm", "sem.faketime_sem"):  # libfaketime leaves these behind.
                if self._fakes_time:
                    Path(f"/dev/shm/{name}_{self.pid}").unlink(missing_ok=True)
            assert self._result.code not in CRASHES and not SANITIZER_REPORT.search(self.err), self.err
        return self._result

    def stop(self) -> Result:
        self.signal(signal.SIGTERM)
        return self.wait()

    def kill(self) -> Result:
        self.popen.kill()
        return self.wait()


def run(argv: Sequence[object], timeout: float = PATIENCE, **options: Any) -> Result:
    return Process(argv, **options).wait(timeout)


def mutuald(*arguments: object, **options: Any) -> Result:
    """Run mutuald with just these arguments."""
    return run([MUTUALD, *arguments], **options)


def mutualctl(*arguments: object, **options: Any) -> Result:
    return run([MUTUALCTL, *arguments], **options)


def _report_crashes() -> None:
    for process in list(_started):
        assert process.popen.poll() not in CRASHES, process.err


alarms.append(_report_crashes)


def stop_all() -> None:
    """End whatever a test left running: gently, so that leaks are reported."""
    if _started:
        try:
            _started[-1].stop()
        finally:
            stop_all()


class Daemon(Process):
    """`mutuald serve`, once its admin socket answers. `prefix` is a wrapper such as faketime."""

    def __init__(self, config: Path, admin_socket: Path, prefix: Sequence[object] = (), **options: Any) -> None:
        super().__init__([*prefix, MUTUALD, "-c", config, "serve"], **options)
        self.socket = admin_socket
        wait_until(self._listens, "the admin socket")

    def _listens(self) -> bool:
        assert self.running(), self.wait()
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(str(self.socket)) == 0

    def ctl(self, *arguments: object, **options: Any) -> Result:
        return mutualctl("-s", self.socket, *arguments, **options)

    def status(self) -> Any:
        return self.ctl("status", "--json").expect(0).json
