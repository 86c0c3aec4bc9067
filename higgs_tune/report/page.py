"""What a result says, apart from how it is shown: the terminal and the HTML page render the same parts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Literal

from higgs_tune.data.events import Origin
from higgs_tune.report.chart import Chart


@dataclass(frozen=True)
class Text:
    text: str
    kind: Literal["plain", "heading", "verdict", "flag", "note"] = "plain"


@dataclass(frozen=True)
class TextTable:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    filter_hint: str = ""  # with one, a page lets the reader sort and filter the rows

    @property
    def letters(self) -> int:
        """About how wide it is. Long texts wrap."""
        return sum(min(30, max(5, *map(len, column))) for column in zip(*self.rows, strict=True))


@dataclass(frozen=True)
class Picture:
    name: str  # of its files
    title: str
    caption: str
    chart: Chart


PagePart = Text | TextTable | Picture


@dataclass(frozen=True)
class Page:
    title: str
    parts: Sequence[PagePart]
    origin: Origin

    @property
    def stamp(self) -> str:
        """What every figure says of its data."""
        if self.origin.simulated:
            return "SIMULATED events"
        return ", ".join(PurePath(name).name for name in self.origin.source.split(", "))


def rounded(value: float | None, error: float | None = None) -> str:
    """To the second digit of its error, or to four digits without one."""
    if value is None:
        return "–"
    if abs(value) >= 1e9 or 0 < abs(value) < 1e-4:
        return f"{value:.4g}"
    step = error / 10 if error and error > 1e-9 * abs(value) else abs(value) / 1000 or 1
    return f"{value:,.{min(8, max(0, -math.floor(math.log10(step))))}f}"


def with_error(value: float | None, error: float | None) -> str:
    return rounded(value) if error is None else f"{rounded(value, error)} ± {rounded(round(error, 12), error)}"


def percent(share: float | None) -> str:
    return "–" if share is None else f"{100 * share:.3g}%"


def percent_with_error(share: float | None, error: float | None) -> str:
    if share is None or error is None or error < 1e-12:
        return percent(share)
    return f"{rounded(100 * share, 100 * error)}% ± {rounded(100 * error, 100 * error)}%"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def chance(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.2g}"
