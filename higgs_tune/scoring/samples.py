"""Held-out rows by class, in rising order of one model's scores. Every metric is worked out from these."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from higgs_tune.scoring.metrics import YIELDED, Metric


@dataclass(frozen=True, eq=False)
class Sample:
    """The rows of one class."""

    scores: np.ndarray
    weight: np.ndarray
    block: np.ndarray
    expected: float  # the class's yield in the whole file
    for_yields: Sample | None = None  # the same rows, where yields have weights of their own
    is_weighted: bool = False  # False where `weight` is 1 because the rows are counted
    row_count: float | None = None  # where each entry is a histogram's level: the effective number of rows in all

    @cached_property
    def _weight_below(self) -> np.ndarray:
        return np.append(0, np.cumsum(self.weight))

    @cached_property
    def _squares_below(self) -> np.ndarray:
        return np.append(0, np.cumsum(self.weight**2))

    @property
    def total(self) -> float:
        return float(self._weight_below[-1])

    def above(self, cuts: np.ndarray, inclusive: bool = False) -> np.ndarray:
        """The weight that passes each cut."""
        failing = np.searchsorted(self.scores, cuts, "left" if inclusive else "right")
        return self.total - self._weight_below[failing]

    def squares_above(self, cuts: np.ndarray) -> np.ndarray:
        return self._squares_below[-1] - self._squares_below[np.searchsorted(self.scores, cuts, "right")]

    def bin_sizes(self, cuts: np.ndarray) -> np.ndarray:
        """The number of rows that pass none of the rising cuts, then only the first, and so on."""
        ends = np.concatenate([[0], np.searchsorted(self.scores, cuts, "right"), [len(self.scores)]])
        return ends[1:] - ends[:-1]


class Samples(NamedTuple):
    signal: Sample
    background: Sample

    def weighted_for(self, metric: Metric) -> Samples:
        if metric.name not in YIELDED:
            return self
        return Samples(*(sample.for_yields or sample for sample in self))

    def totals(self, metric: Metric, splits: int = 1) -> np.ndarray:
        """What each class weighs in the metric: one split's weight, or the whole file's yield."""
        return np.array([sample.expected if metric.name in YIELDED else sample.total / splits for sample in self])

    def rates(self, cuts: np.ndarray) -> np.ndarray:
        """The share of each class that passes each cut."""
        return np.array([sample.above(cuts) / sample.total for sample in self])

    def has_mc_variance(self, metric: Metric) -> bool:
        """Return whether `metric` includes the Monte Carlo variance of b, the summed squared weights that pass."""
        return metric.name == "significance" and self.weighted_for(metric).background.is_weighted

    def compute_rates(self, metric: Metric, cut: float) -> np.ndarray:
        """Return the `rates` of `Metric.loss` at `cut`, under the metric's weights."""
        samples = self.weighted_for(metric)
        rates = samples.rates(self.as_cut(cut))
        if not self.has_mc_variance(metric):
            return rates
        return np.append(rates, samples.background.squares_above(self.as_cut(cut)) / samples.background.total)

    def as_cut(self, value: float) -> np.ndarray:
        """Cuts are compared with scores in the scores' own precision."""
        return np.array(value, self.signal.scores.dtype)


class HeldOut:
    """Some rows of a file, ready for the scores of one model after another. A row may be listed more than once."""

    def __init__(
        self,
        y: np.ndarray,
        weight: np.ndarray | None = None,
        ams_weight: np.ndarray | None = None,
        block: np.ndarray | None = None,
        rows: np.ndarray | slice = slice(None),
    ) -> None:
        self._expected = np.bincount(y, weight if ams_weight is None else ams_weight, 2)[::-1]
        self._positions = np.flatnonzero(y[rows]), np.flatnonzero(~y[rows])
        self._weight = None if weight is None else weight[rows].astype(float, copy=False)
        self._ams_weight = None if ams_weight is None else ams_weight[rows]
        self._block = np.zeros(len(y), np.int16)[rows] if block is None else block[rows]

    def sort(self, scores: np.ndarray) -> Samples:
        samples = []
        for positions, expected in zip(self._positions, self._expected, strict=True):
            rising = positions[np.argsort(scores[positions])]
            weight = np.ones(len(rising)) if self._weight is None else self._weight[rising]
            sample = Sample(
                scores[rising], weight, self._block[rising], float(expected), None, self._weight is not None
            )
            if self._ams_weight is not None:
                sample = replace(sample, for_yields=replace(sample, weight=self._ams_weight[rising], is_weighted=True))
            samples.append(sample)
        return Samples(*samples)
