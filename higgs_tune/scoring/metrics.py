"""Metrics, each written as a function of two sums: one over signal rows and one over background rows.

That form lets any metric be evaluated on any draw of blocks, which is what racing and the bootstrap need.
On weighted events `significance` takes a third sum, over the background rows: the Monte Carlo variance of b.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from higgs_tune.errors import InputError, listing
from higgs_tune.scoring.confusion import FORMULAS

COUNTED = ("cost", "accuracy", "f1")  # of the confusion counts at a cut
YIELDED = ("ams", "significance")  # of the expected yields at a cut
RANKED = ("auc", "ap", "recall", "rejection")  # of the order of the scores
METRICS = (*COUNTED, *YIELDED, *RANKED, "mse", "logloss")
CUTS = ("tuned", "own")
# What is stored for every cell and fold, at the family's own cut. `score` is the run's metric.
NUMBERS = ("tp", "fp", "tn", "fn", "auc", "ams", "mse", "logloss", "score")
# The option that completes a metric, where it has one.
PARAMETERS = {"recall": "at_fpr", "rejection": "at_efficiency", "significance": "background_error"}
SUM_CLASSES = [0, 1, 1]  # the class index of each sum: signal, background, Monte Carlo variance


@dataclass(frozen=True)
class Metric:
    name: str = "cost"
    fn_cost: float = 100.0
    cut: str = "tuned"
    at_fpr: float = 0.01
    at_efficiency: float = 0.5
    background_error: float = 0.0  # as a share of the background

    def __post_init__(self) -> None:
        if not self.has_formula:
            raise InputError(f"there is no metric {self.name!r}; choose from {listing(METRICS)}")
        if self.cut not in CUTS:
            raise InputError(f"there is no cut {self.cut!r}; choose from {listing(CUTS)}")
        if not 0 < self.fn_cost < math.inf:
            raise InputError(f"the cost of a miss must be a number above 0, not {self.fn_cost}")
        if not 0 < self.at_fpr < 1:
            raise InputError(f"a false-positive rate must lie between 0 and 1, not {self.at_fpr}")
        if not 0 < self.at_efficiency <= 1:
            raise InputError(f"a signal efficiency must lie above 0 and at most at 1, not {self.at_efficiency}")
        if not 0 <= self.background_error < math.inf:
            raise InputError(f"the background's error must be a share of at least 0, not {self.background_error}")

    def changed(self, **changes: Any) -> Metric:
        """With what a user has set, none of which may go unused."""
        metric = replace(self, **changes)
        for name, parameter in PARAMETERS.items():
            if parameter in changes and metric.name != name:
                raise InputError(f"--{parameter.replace('_', '-')} belongs to --metric {name}, not to {metric.name}")
        return metric

    @property
    def sign(self) -> int:
        """A value times this is a loss: lower is better."""
        return 1 if self.name in ("cost", "mse", "logloss") else -1

    @property
    def uses_cut(self) -> bool:
        return self.name in COUNTED + YIELDED or self.name in FORMULAS

    @property
    def has_formula(self) -> bool:
        """Whether rows' scores give the value, which for some of scikit-learn's scorers only the scorer can."""
        return self.name in METRICS or self.name in FORMULAS

    @property
    def tuned(self) -> bool:
        """Whether cells are judged at a cut of their own choosing."""
        return self.uses_cut and self.cut == "tuned"

    @property
    def title(self) -> str:
        error = f" (background ± {100 * self.background_error:g}%)" if self.background_error else ""
        titles = {
            "cost": f"cost (FP + {self.fn_cost:g}·FN)",
            "accuracy": "accuracy",
            "significance": f"significance{error}",
            "ap": "average precision",
            "recall": f"recall at {100 * self.at_fpr:g}% FPR",
            "rejection": f"rejection at {100 * self.at_efficiency:g}% efficiency",
            "logloss": "log loss",
            "recall_score": "recall",
        }
        return titles.get(self.name, self.name if self.name in FORMULAS else self.name.upper())

    @property
    def bounds(self) -> tuple[float, float]:
        if self.name in FORMULAS:
            return (-1 if self.name == "matthews_corrcoef" else 0), 1
        if self.name in ("accuracy", "f1", "auc", "ap", "recall"):
            return 0, 1
        return (1 if self.name == "rejection" else 0), math.inf

    def value(self, signal: np.ndarray, background: np.ndarray, totals: np.ndarray) -> np.ndarray:
        """From each class's sum of terms and its total weight. At a cut, the sums are TP and FP."""
        positives, negatives = totals
        if self.name in FORMULAS:
            return FORMULAS[self.name](signal, background, negatives - background, positives - signal)
        match self.name:
            case "cost":
                return background + self.fn_cost * (positives - signal)
            case "accuracy":
                return (signal + negatives - background) / (positives + negatives)
            case "f1":
                return 2 * signal / (signal + positives + background)
            case "ams":
                return _asimov(signal, np.maximum(background, 0) + 10, 0.0)
            case "significance":
                return _asimov(signal, background, (self.background_error * background) ** 2)
            case "mse" | "logloss":
                return (signal + background) / (positives + negatives)
        return (signal / positives + background / negatives) / 2

    def evaluate_sums(self, sums: Sequence[np.ndarray] | np.ndarray, totals: np.ndarray) -> np.ndarray:
        """Return the metric's value from its two sums, or from three where b has a Monte Carlo variance."""
        if len(sums) == 2:
            return self.value(sums[0], sums[1], totals)
        signal, background, mc_variance = sums
        return _asimov(signal, background, (self.background_error * background) ** 2 + mc_variance)

    def loss(self, rates: np.ndarray, totals: np.ndarray) -> np.ndarray:
        """Return the loss from each sum divided by its class's weight, along axis 0. At a cut, these are pass rates."""
        sums = [rate * totals[class_index] for rate, class_index in zip(rates, SUM_CLASSES, strict=False)]
        return self.sign * self.evaluate_sums(sums, totals)

    def of_numbers(self, numbers: np.ndarray) -> np.ndarray:
        """From stored NUMBERS, along the last axis. A metric that they do not name must be the run's."""
        if self.name not in COUNTED:
            return numbers[..., NUMBERS.index(self.name if self.name in NUMBERS else "score")]
        tp, fp, tn, fn = (numbers[..., column] for column in range(4))
        return self.value(tp, fp, np.array([tp + fn, fp + tn]))


def _asimov(signal: np.ndarray, background: np.ndarray, variance: np.ndarray | float) -> np.ndarray:
    """The median significance of a discovery. It is 0 where no background is left to estimate it from."""
    s = np.where(background <= 0, 0, np.maximum(signal, 0))
    b = np.where(background <= 0, 1, background)
    if np.any(variance):
        variance = np.maximum(variance, 1e-12 * b)  # the formula divides by it
        absorbed = np.log1p(variance * s / (b * (b + variance)))
        squared = (s + b) * (np.log1p(s / b) - absorbed) - absorbed * b**2 / variance
    else:
        squared = (s + b) * np.log1p(s / b) - s
    return np.sqrt(np.maximum(2 * squared, 0))


def default_fn_cost(y: np.ndarray, weight: np.ndarray | None) -> float:
    """Background for each signal event, to one figure. At that cost both classes matter about equally."""
    background, signal = np.bincount(y, weight, 2)
    return float(f"{background / signal:.1g}")
