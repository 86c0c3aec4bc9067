"""The tuned cut.

The lowest point of a jagged curve is mostly luck. So every cut gets a weight that falls with its distance from
the best loss, measured in standard errors. A cell's score is the weighted mean, and its cut the weighted median.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from higgs_tune.scoring.histograms import LOWEST, Histogram, cuts_around, score_levels, sums_above
from higgs_tune.scoring.metrics import SUM_CLASSES, YIELDED, Metric
from higgs_tune.scoring.samples import Samples

LEAST_BACKGROUND = 25  # effective events: with fewer, b is mostly noise and a significance chases it
_TEMPERATURE = 0.5  # standard errors over which a cut's weight falls by the factor e
_FINE_LEVELS = 128


@dataclass(frozen=True, eq=False)
class CutScan:
    """A metric at a range of cuts, on the held-out rows of one or more splits."""

    metric: Metric
    cuts: np.ndarray
    above: np.ndarray  # (weights, their squares) × classes × cuts
    totals: np.ndarray  # what each class weighs in the metric
    passes: float  # how often the splits go through the events: 0.2 after one fold of five, 3 after three repeats
    has_mc_variance: bool  # whether the metric includes the Monte Carlo variance of b

    @classmethod
    def of_histogram(cls, histogram: Histogram, metric: Metric, splits: int, passes: float) -> CutScan:
        sums = histogram.sums_for(metric)
        above = np.zeros((2, 2, len(histogram.levels) + 1))
        above[..., :-1] = sums[..., ::-1].cumsum(axis=-1)[..., ::-1]
        totals = histogram.expected if metric.name in YIELDED else above[0, :, 0] / splits
        return cls(metric, cuts_around(histogram.levels), above, totals, passes, histogram.has_mc_variance(metric))

    @classmethod
    def of_samples(cls, samples: Samples, metric: Metric, splits: int, passes: float, own_cut: float) -> CutScan:
        cuts = np.union1d(cuts_around(score_levels(samples, _FINE_LEVELS)), samples.as_cut(own_cut))
        above = sums_above(samples.weighted_for(metric), cuts)
        return cls(metric, cuts, above, samples.totals(metric, splits), passes, samples.has_mc_variance(metric))

    @cached_property
    def rates(self) -> np.ndarray:
        return self.above[0] / self.above[0, :, :1]

    @cached_property
    def losses(self) -> np.ndarray:
        return self.metric.loss(self.select_sums(self.above) / self.select_totals(self.above[0, :, :1]), self.totals)

    def select_sums(self, sums: np.ndarray) -> np.ndarray:
        """Return the metric's sums from an array of shape (weights, their squares) × classes × anything."""
        return np.concatenate([sums[0], sums[1, 1:]]) if self.has_mc_variance else sums[0]

    def select_totals(self, class_totals: np.ndarray) -> np.ndarray:
        """Return the class total that each of `select_sums` is divided by."""
        return class_totals[SUM_CLASSES] if self.has_mc_variance else class_totals

    @cached_property
    def allowed(self) -> np.ndarray:
        return self.allowed_by(*self.above[:, 1])

    def allowed_by(self, background: np.ndarray, squares: np.ndarray) -> np.ndarray:
        """From the background's weights and their squares above each cut, along the last axis."""
        allowed = np.ones(background.shape, bool)
        if self.metric.name in YIELDED:
            enough = (background > 0) & (background**2 > LEAST_BACKGROUND * self.passes * squares)
            allowed[..., 1:] = enough[..., 1:]
        return allowed

    @cached_property
    def error(self) -> float:
        """The standard error of the lowest loss."""
        best = int(np.where(self.allowed, self.losses, np.inf).argmin())
        rates, total = self.rates[:, best], self.above[0, :, 0]
        passing, squares = self.above[1, :, best], self.above[1, :, 0]
        variance = (passing * (1 - rates) ** 2 + (squares - passing).clip(0) * rates**2) / total**2
        repeats = max(1.0, self.passes)
        # A cut that no event of a class has crossed yet is not certain.
        one_event = repeats * np.array([squares[0] / total[0] ** 2, 0])
        worse = np.sqrt(repeats * variance + one_event**2) * [-1, 1]
        moved = self._compute_loss_near(best, rates[:, None] + np.diag(worse))
        # Nor can a loss be less certain than it is far from perfect.
        perfect = self._compute_loss_near(best, np.array([1, 1e-12]))
        return float(min(np.hypot(*(moved - self.losses[best])), abs(self.losses[best] - perfect) / 2))

    def _compute_loss_near(self, cut_index: int, rates: np.ndarray) -> np.ndarray:
        """Return the loss at other pass `rates`, for background events as heavy as those that pass this cut."""
        if self.has_mc_variance:
            weight_sum, squared_weight_sum = self.above[:, 1, cut_index]
            rates = np.concatenate([rates, rates[1:] * squared_weight_sum / weight_sum])
        return self.metric.loss(rates, self.totals)

    def weights(self, losses: np.ndarray, allowed: np.ndarray | None = None) -> np.ndarray:
        """Of the cuts, along the last axis, given their losses on all events or on draws of them."""
        losses = np.where(self.allowed if allowed is None else allowed, losses, np.inf)
        best = losses.min(axis=-1, keepdims=True)
        weights = np.exp((best - losses) / (_TEMPERATURE * self.error + 1e-9 * abs(best) + 1e-200))
        return weights / weights.sum(axis=-1, keepdims=True)

    def position(self, cut: float) -> int:
        return int(np.searchsorted(self.cuts, self.cuts.dtype.type(cut)))

    def choose(self, losses: np.ndarray, own_cut: float, allowed: np.ndarray | None = None) -> np.ndarray:
        """The tuned cut's position. The family's own owes nothing to luck, so it stays wherever it is as good."""
        allowed = self.allowed if allowed is None else allowed
        weights, own = self.weights(losses, allowed), self.position(own_cut)
        median = (weights.cumsum(axis=-1) < 0.5).sum(axis=-1)
        mean = (weights * losses).sum(axis=-1)
        return np.where(allowed[..., own] & (losses[..., own] <= mean + 1e-9 * abs(mean)), own, median)

    def tuned_cut(self, own_cut: float) -> float:
        return float(self.cuts[self.choose(self.losses, own_cut)])


def cut_at_fpr(samples: Samples, fpr: float) -> np.ndarray:
    """The loosest cut that passes at most this share of the background."""
    background = samples.background
    above = background.total - np.cumsum(background.weight)
    too_many = np.flatnonzero(above + background.weight > fpr * background.total * (1 + 1e-12))
    if not len(too_many):
        return samples.as_cut(LOWEST)
    return _cut_beside(samples, background.scores[too_many[-1]], passing=False)


def cut_at_efficiency(samples: Samples, efficiency: float) -> np.ndarray:
    """The tightest cut that passes at least this share of the signal."""
    signal = samples.signal
    enough = signal.above(signal.scores, inclusive=True) >= efficiency * signal.total * (1 - 1e-12)
    return _cut_beside(samples, signal.scores[enough][-1], passing=True)


def _cut_beside(samples: Samples, score: np.ndarray, passing: bool) -> np.ndarray:
    nearby = []
    for sample in samples:
        first, after = np.searchsorted(sample.scores, score), np.searchsorted(sample.scores, score, "right")
        nearby += [sample.scores[max(0, first - 1) : first + 1], sample.scores[after : after + 1]]
    levels = np.unique(np.concatenate(nearby))
    return cuts_around(levels)[np.searchsorted(levels, score) + (not passing)]
