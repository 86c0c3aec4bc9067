"""scikit-learn's scorers as metrics, so that the race, the cut and the correction work on them."""

import math
from dataclasses import dataclass

import numpy as np

from higgs_tune.scoring.confusion import FORMULAS
from higgs_tune.scoring.metrics import Metric

# Scorers that are one of our own metrics.
OURS = {"accuracy": "accuracy", "f1": "f1", "roc_auc": "auc", "average_precision": "ap", "neg_log_loss": "logloss"}
BRIER = "neg_brier_score"
ANY = "score"  # the name of every other scorer


@dataclass(frozen=True)
class ScorerMetric(Metric):
    """BRIER or ANY, which only an estimator's search can evaluate. ANY is the mean of the classes' mean terms."""

    def __post_init__(self) -> None:
        Metric(fn_cost=self.fn_cost, cut=self.cut)

    @property
    def title(self) -> str:
        return self.name

    @property
    def bounds(self) -> tuple[float, float]:
        return (-1, 0) if self.name == BRIER else (-math.inf, math.inf)

    def value(self, signal: np.ndarray, background: np.ndarray, totals: np.ndarray) -> np.ndarray:
        if self.name == BRIER:
            return (signal + background) / (totals[0] + totals[1])
        return super().value(signal, background, totals)


def metric_of_scorer(name: str, settings: Metric) -> Metric | None:
    """The metric that equals the scorer of this name, if there is one, with the cut and the cost of `settings`."""
    if name == BRIER:
        return ScorerMetric(name, settings.fn_cost, settings.cut)
    metric_name = "recall_score" if name == "recall" else OURS.get(name, name)
    return Metric(metric_name, settings.fn_cost, settings.cut) if name in OURS or metric_name in FORMULAS else None
