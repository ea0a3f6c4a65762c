"""The results, as Markdown, JSON and a plot."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Optional, Sequence

from measure import MB, Timing

PLOTTED = {"check": "Check, no drift", "repair": "Repair, 1% wrong", "fill": "Fill an empty table"}


@dataclass
class Figure:
    """`verdict` is met, missed, skipped or failed, or empty where there is no target."""

    case: str
    users: int
    measure: str
    value: Optional[float] = None
    unit: str = ""
    target: str = ""
    verdict: str = ""

    def cells(self) -> list[str]:
        value = "" if self.value is None else quantity(self.value, self.unit)
        verdict = f"**{self.verdict}**" if self.verdict in ("missed", "failed") else self.verdict
        return [self.case, f"{self.users:,}" if self.users else "", self.measure, value, self.target, verdict]


@dataclass
class Entry:
    case: str
    users: int
    contestant: str
    timing: Timing

    def cells(self) -> list[str]:
        timing = self.timing
        spread = sorted(sample.seconds for sample in timing.samples)
        return [self.case, f"{self.users:,}" if self.users else "", self.contestant, duration(timing.seconds),
                f"{duration(spread[0])} to {duration(spread[-1])}" if len(spread) > 1 else "", str(len(spread)),
                "" if timing.cpu is None else duration(timing.cpu),
                quantity(timing.memory / MB, "MB") if timing.memory else ""]


def quantity(value: float, unit: str) -> str:
    number = f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    return number + unit if unit in ("", "x", "%") else f"{number} {unit}"


def duration(seconds: float) -> str:
    return quantity(seconds * 1000, "ms") if seconds < 0.1 else quantity(seconds, "s")


def table(heading: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [heading, ["---"] * len(heading), *rows]
    return "".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |\n" for line in lines)


@dataclass
class Results:
    setting: dict[str, str] = field(default_factory=dict)
    figures: list[Figure] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)

    def markdown(self) -> str:
        return "\n".join([
            "".join(f"- {name}: {text}\n" for name, text in self.setting.items()),
            table(["case", "users", "measure", "result", "target", ""], [row.cells() for row in self.figures]),
            table(["case", "users", "program", "median", "range", "runs", "own CPU", "peak memory"],
                  [row.cells() for row in self.entries])])

    def plot(self) -> Optional[str]:
        """Bars for the main cases, each at its largest size and to its own scale."""
        shapes, y = [], 4
        for case, title in PLOTTED.items():
            users = max((entry.users for entry in self.entries if entry.case == case), default=0)
            bars = sorted((entry.timing.seconds, entry.contestant) for entry in self.entries
                          if (entry.case, entry.users) == (case, users))
            if not bars:
                continue
            shapes.append(f'<text x="10" y="{y + 18}" font-weight="bold">{title} ({users:,} users)</text>')
            y += 26
            for seconds, name in bars:
                width = 380 * seconds / bars[-1][0]
                colour = "#0b62c4" if name == "mutuald" else "#aab2bb"
                shapes += [f'<text x="140" y="{y + 12}" text-anchor="end">{name}</text>',
                           f'<rect x="148" y="{y}" width="{width:.1f}" height="15" fill="{colour}"/>',
                           f'<text x="{width + 154:.1f}" y="{y + 12}">{duration(seconds)}</text>']
                y += 20
        if not shapes:
            return None
        return "\n".join([
            f'<svg xmlns="http://www.w3.org/2000/svg" width="600" height="{y + 8}" font-family="sans-serif"'
            ' font-size="13" fill="#1f2328">', "<title>Median times; shorter is better</title>",
            '<rect width="100%" height="100%" fill="#fff"/>', *shapes, "</svg>\n"])

    def write(self, stem: Path) -> None:
        stem.parent.mkdir(parents=True, exist_ok=True)
        for ending, text in (("md", self.markdown()), ("json", json.dumps(asdict(self), indent=1)),
                             ("svg", self.plot())):
            path = Path(f"{stem}.{ending}")
            if text:
                path.write_text(text)
            else:
                path.unlink(missing_ok=True)
