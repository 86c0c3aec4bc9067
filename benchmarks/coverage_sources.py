"""Tables for benchmarks/coverage.py. A source returns the events to sweep, and others that give the true score."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.harness import DATA
from higgs_tune.data.events import Events, Origin
from higgs_tune.data.load import load_events
from higgs_tune.data.roles import DataOptions

Source = Callable[[np.random.Generator], tuple[Events, Events]]
_FEATURES = ("a", "b", "c", "d")
_ORIGIN = Origin("simulated", simulated=True)


@dataclass(frozen=True)
class Simulation:
    rows: int
    signal_share: float
    separation: float
    discrete: bool = False
    weighted: bool = False
    fresh_row_count: int = 60_000

    def __call__(self, random: np.random.Generator) -> tuple[Events, Events]:
        return self._draw(self.rows, random), self._draw(self.fresh_row_count, random)

    def _draw(self, rows: int, random: np.random.Generator) -> Events:
        y = np.arange(rows) < round(rows * self.signal_share)
        x = random.standard_normal((rows, 4))
        x[y] = x[y] * [1, 1, 1 - 0.4 * self.separation, 1] + self.separation * np.array([1, 0.6, 0, 0])
        # As with cross-sections: little signal by weight, and background whose weights vary widely.
        weight = random.lognormal(0, np.where(y, 0.5, 1)) * np.where(y, 0.1, 3) if self.weighted else None
        x = np.digitize(x, [-0.5, 0.7]).astype(float) if self.discrete else x
        return Events(x, y, _FEATURES, _ORIGIN, weight)


@dataclass(frozen=True)
class SmallSample:
    """Gaussian classes, of which one has few independent events. The fresh rows are many, and have the same yields."""

    signal_count: int
    separation: float = 1.7
    background_count: int = 500
    group_count: int | None = None  # of signal; half of its variance is then between groups
    heavy_class: str | None = (
        None  # "signal" or "background": one of its rows weighs as much as `heavy_ratio` × the rest
    )
    heavy_ratio: float = 1.0

    def __call__(self, random: np.random.Generator) -> tuple[Events, Events]:
        events = self._draw(self.signal_count, self.background_count, random)
        if self.group_count:
            group = np.where(events.y, np.arange(len(events.y)) % self.group_count, np.arange(len(events.y)))
            offsets = random.standard_normal((self.group_count, 4))[group[events.y]]
            events.x[events.y] = self._signal_mean + (events.x[events.y] - self._signal_mean + offsets) / np.sqrt(2)
            events = replace(events, group=np.unique(group, return_inverse=True)[1])
        weight = np.ones(len(events.y))
        if self.heavy_class:
            row_indices = np.flatnonzero(events.y == (self.heavy_class == "signal"))
            weight[row_indices[0]] = self.heavy_ratio * (len(row_indices) - 1)
            events = replace(events, weight=weight)
        fresh = self._draw(5000, 15_000, random)
        fresh_weight = np.where(fresh.y, weight[events.y].sum() / 5000, weight[~events.y].sum() / 15_000)
        return events, replace(fresh, weight=fresh_weight)

    @property
    def _signal_mean(self) -> np.ndarray:
        return self.separation * np.array([1, 1, 0, 0])

    def _draw(self, signal_count: int, background_count: int, random: np.random.Generator) -> Events:
        y = np.arange(signal_count + background_count) < signal_count
        return Events(random.standard_normal((len(y), 4)) + y[:, None] * self._signal_mean, y, _FEATURES, _ORIGIN)


@dataclass(frozen=True)
class DatedTable:
    """Rows in date order, whose informative direction turns by `drift` radians. The fresh rows are the next fifth's."""

    row_count: int
    drift: float

    def __call__(self, random: np.random.Generator) -> tuple[Events, Events]:
        time = np.linspace(0, 1, self.row_count)
        events = replace(self._draw(time, random), ordered_by=("date",), row_time=time)
        return events, self._draw(np.linspace(1, 1.2, 30_000), random)

    def _draw(self, time: np.ndarray, random: np.random.Generator) -> Events:
        y = random.random(len(time)) < 0.2
        angle = self.drift * time
        x = random.standard_normal((len(time), 4))
        x[:, :2] += y[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
        return Events(x, y, _FEATURES, _ORIGIN)


@cache
def _load_real_table(name: str) -> Events:
    from benchmarks.public_tables import TABLES, public_file

    with TemporaryDirectory() as work:
        return load_events(DataOptions((str(public_file(name, Path(work)) if name in TABLES else DATA / name),)))


def split_in_halves(name: str, random: np.random.Generator) -> tuple[Events, Events]:
    events = _load_real_table(name)
    order = np.lexsort((random.random(len(events.y)), events.y))
    return events.take(np.sort(order[::2])), events.take(np.sort(order[1::2]))
