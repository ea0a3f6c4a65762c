"""Timing programs and statements."""

import json
import os
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable, Optional, Sequence, TypeVar

from programs import BUILD, Result, run

T = TypeVar("T")

TOOLS = BUILD / "tests/bench"
CORES = len(os.sched_getaffinity(0))
MB = 1 << 20
LONGEST_RUN = 4 * 3600.0


@dataclass
class Sample:
    """One timed run. `cpu` and `memory` (peak resident bytes) are the program's own, not the servers'."""

    seconds: float
    cpu: Optional[float] = None
    memory: Optional[int] = None


@dataclass
class Timing:
    """A contestant's runs."""

    samples: list[Sample]

    @property
    def seconds(self) -> float:
        return statistics.median(sample.seconds for sample in self.samples)

    @property
    def cpu(self) -> Optional[float]:
        known = [sample.cpu for sample in self.samples if sample.cpu is not None]
        return statistics.median(known) if known else None

    @property
    def memory(self) -> int:
        """The highest peak, or 0 if no program of the contestant's ran."""
        return max(sample.memory or 0 for sample in self.samples)


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def time_program(argv: Sequence[object], **options: Any) -> tuple[Sample, Result]:
    """Run a program to its end. `options` are those of programs.Process."""
    with tempfile.NamedTemporaryFile() as figures:
        result = run([TOOLS / "timer", figures.name, *argv], LONGEST_RUN, **options)
        return Sample(**json.load(figures)), result


def time_call(action: Callable[[], T]) -> tuple[Sample, T]:
    start = time.monotonic()
    value = action()
    return Sample(time.monotonic() - start), value


def side_by_side(action: Callable[[Any], T], items: Sequence[object]) -> list[T]:
    """Call `action` on all items at once."""
    with ThreadPoolExecutor(len(items)) as pool:
        return list(pool.map(action, items))


def percentile(values: Sequence[float], percent: float) -> float:
    return sorted(values)[min(len(values) - 1, int(len(values) * percent / 100))]


def process_cpu(pid: int) -> float:
    """The processor seconds that a running process has used."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def process_memory(pid: int, field: str = "VmRSS") -> int:
    """A running process's resident bytes; with VmHWM, their peak."""
    return int(Path(f"/proc/{pid}/status").read_text().split(f"{field}:")[1].split()[0]) * 1024
