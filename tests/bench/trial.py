"""What a case works with. Every case_*.py in this folder is loaded; a case looks like this:

    @case("check", BOTH_SIZES)
    def check(trial: Trial) -> None:
        '''One line for --help.'''
        data = trial.data()
        times = trial.race({"floor": lambda: rivals.floor(data), "mutuald": data.time_check})
        trial.compare(times, "floor", at_most=1.15)
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Mapping, Optional

from dataset import Dataset, Graph
from figures import Entry, Figure, Results, duration, quantity
from installs import Unavailable
from measure import MB, Sample, Timing, say

SMALL, LARGE = (50_000,), (500_000,)
BOTH_SIZES = SMALL + LARGE
FIXED = (0,)  # The case chooses its own data.

Contestant = Callable[[], Sample]
Contestants = Mapping[str, Contestant]


@dataclass
class Case:
    name: str
    sizes: tuple[int, ...]
    group: str
    body: Callable[["Trial"], None]


CASES: dict[str, Case] = {}


def case(name: str, sizes: tuple[int, ...], group: str = "main") -> Callable[[Callable[["Trial"], None]], Case]:
    """Adds a case, run at each of `sizes` users. The groups main and wide run by default."""
    return lambda body: CASES.setdefault(name, Case(name, sizes, group, body))


class Datasets:
    """The open datasets of one kind of server."""

    def __init__(self, folder: Path, program: str) -> None:
        self._folder = folder
        self._program = program
        self._open: dict[Graph, Dataset] = {}

    def get(self, graph: Graph) -> Dataset:
        if graph not in self._open:
            self._open[graph] = Dataset(self._folder / graph.name, graph, self._program)
        return self._open[graph]

    def close(self, but: Optional[Graph] = None) -> None:
        for graph in [graph for graph in self._open if graph != but]:
            self._open.pop(graph).close()


@dataclass
class Trial:
    """One case at one size."""

    case: str
    users: int
    repeats: int
    budget: float
    with_rivals: bool
    datasets: Datasets
    results: Results

    def data(self, graph: Optional[Graph] = None) -> Dataset:
        """Right data with the plain configuration; by default, the ordinary graph of this size."""
        data = self.datasets.get(graph or Graph(self.users))
        data.reset()
        return data

    def race(self, contestants: Contestants, rivals: Optional[Contestants] = None) -> dict[str, Timing]:
        """Run them in turn, `repeats` times. One whose runs have used up `budget` drops out.

        `rivals` are left out by --no-rivals.
        """
        running = {**contestants, **(rivals or {} if self.with_rivals else {})}
        times: dict[str, Timing] = {}
        for _ in range(self.repeats):
            for name, contestant in list(running.items()):
                try:
                    sample = contestant()
                except Unavailable as reason:
                    self.remark(f"{name}: {reason}", "skipped")
                    del running[name]
                    continue
                say(f"  {name}: {duration(sample.seconds)}")
                samples = times.setdefault(name, Timing([])).samples
                samples.append(sample)
                if sum(each.seconds for each in samples) > self.budget:
                    del running[name]
        self.results.entries += [Entry(self.case, self.users, name, timing) for name, timing in times.items()]
        return times

    def race_floor(self, floor: Contestant, check: Contestant, repair: Contestant) -> dict[str, Timing]:
        """Race a clean check and a repair against the floor, and record both ratios."""
        times = self.race({"floor": floor, "check": check, "repair": repair})
        self.compare(times, "floor", ours="check")
        self.compare(times, "floor", ours="repair")
        return times

    def remark(self, text: str, verdict: str) -> None:
        self._add(Figure(self.case, self.users, text, verdict=verdict))

    def record(self, measure: str, value: float, unit: str, at_most: Optional[float] = None,
               at_least: Optional[float] = None) -> None:
        figure = Figure(self.case, self.users, measure, value, unit)
        if at_most is not None:
            figure.target, figure.verdict = f"at most {quantity(at_most, unit)}", verdict_of(value <= at_most)
        if at_least is not None:
            figure.target, figure.verdict = f"at least {quantity(at_least, unit)}", verdict_of(value >= at_least)
        self._add(figure)

    def compare(self, times: Mapping[str, Timing], other: str, at_most: Optional[float] = None,
                ours: str = "mutuald") -> None:
        """Record how many times as long as `other` we took."""
        self.record(f"{ours}: time over {other}", times[ours].seconds / times[other].seconds, "x", at_most)

    def outrun(self, times: Mapping[str, Timing], rival: str, at_least: float, ours: str = "mutuald") -> None:
        """Record how many times as fast as `rival` we were, if it ran."""
        if rival in times:
            self.record(f"{ours}: speed over {rival}", times[rival].seconds / times[ours].seconds, "x",
                        at_least=at_least)

    def record_times(self, times: Mapping[str, Timing]) -> None:
        for name, timing in times.items():
            self.record(name, timing.seconds * 1000, "ms")

    def record_memory(self, timing: Timing, data: Dataset) -> None:
        self.record("peak memory", timing.memory / MB, "MB", at_most=12 * data.follows / MB + 40)

    def record_growth(self, timing: Timing) -> None:
        """Compare with mutuald's time in this case at a tenth of the size, if that ran."""
        for entry in self.results.entries:
            if (entry.case, entry.users * 10, entry.contestant) == (self.case, self.users, "mutuald"):
                self.record("time over a tenth of the data", timing.seconds / entry.timing.seconds, "x", at_most=11)

    def _add(self, figure: Figure) -> None:
        self.results.figures.append(figure)
        say("  " + "  ".join(filter(None, figure.cells()[2:])))


def verdict_of(met: bool) -> str:
    return "met" if met else "missed"
