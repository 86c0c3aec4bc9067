"""From an estimator's scores on one split to what the store keeps. The stored score is the user's scorer's own."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from higgs_tune.data.shards import Shards
from higgs_tune.estimators.metrics import ANY, BRIER
from higgs_tune.runs.store import Tally, pack_blocks
from higgs_tune.runs.tallies import block_totals, make_tally
from higgs_tune.scoring.metrics import NUMBERS, Metric
from higgs_tune.scoring.samples import HeldOut

_COUNTS = Metric("accuracy", cut="own")


def tally_of_score(value: float) -> Tally:
    numbers = np.full(len(NUMBERS), np.nan)
    numbers[NUMBERS.index("score")] = value
    return Tally(numbers)


class Judge:
    """The held-out rows of one split."""

    def __init__(self, metric: Metric, shards: Shards, rows: np.ndarray) -> None:
        self.metric, self.splits = metric, shards.splits
        y, weight, block = shards.column("y").view(bool), shards.optional("weight"), shards.column("block")
        self.held_out = HeldOut(y, weight, None, block, rows)
        self.y, self.block = y[rows], block[rows]
        self.weight = np.ones(len(rows)) if weight is None else weight[rows]

    def totals(self) -> np.ndarray:
        return block_totals(self.held_out.sort(np.zeros(len(self.y))), self.metric, self.splits)

    def tally(
        self, scores: np.ndarray, cut: float, value: float | None, terms: np.ndarray | None
    ) -> tuple[Tally, float]:
        """Also the loss. `value` is the scorer's, and `terms` are each row's in a scorer that has no formula."""
        metric, samples = self.metric, self.held_out.sort(scores)
        terms = self._probability_terms(scores, value) if terms is None else terms
        tally, loss = make_tally(samples, _COUNTS if metric.name in (ANY, BRIER) else metric, cut, False, self.splits)
        if terms is not None:
            tally = replace(tally, blocks=pack_blocks(np.array([self._by_block(scores > cut), self._by_block(terms)])))
        if value is None:
            return tally, loss
        for name in {metric.name, "score"} & set(NUMBERS):
            tally.numbers[NUMBERS.index(name)] = -metric.sign * value
        return tally, -value

    def _by_block(self, terms: np.ndarray) -> list[np.ndarray]:
        weighted = self.weight * terms
        return [np.bincount(self.block[rows], weighted[rows], self.splits.blocks) for rows in (self.y, ~self.y)]

    def _probability_terms(self, scores: np.ndarray, value: float | None) -> np.ndarray | None:
        right = np.where(self.y, scores, 1 - scores)
        if self.metric.name == BRIER:
            return -((1 - right) ** 2)
        if self.metric.name != "logloss" or value is None:
            return None
        # Scorers differ in what a sure mistake costs, so the terms are scaled to the scorer's value.
        terms = -np.log(right.clip(1e-16, 1 - 1e-16))
        return terms * -value / np.average(terms, weights=self.weight)

    def linear_terms(
        self, called: np.ndarray, value: float, flipped: Callable[[int], float]
    ) -> tuple[np.ndarray, float]:
        """Each row's term in a scorer of the predicted classes, and what one signal event is worth in it.

        Such a scorer depends only on how much of each class is called signal. Flipping one row of each class gives
        its two slopes, and so each row's first-order influence.
        """
        terms, worth = np.empty(len(called)), []
        for rows in (np.flatnonzero(self.y), np.flatnonzero(~self.y)):
            weight = self.weight[rows]
            row = rows[weight.argmax()]
            slope = (flipped(row) - value) / (self.weight[row] * (1 - 2 * called[row]))
            # Doubled, since the metric is read as the mean of the two classes' mean terms.
            terms[rows] = value + 2 * slope * (weight.sum() * called[rows] - weight @ called[rows])
            worth.append(abs(slope * weight.mean()))
        return terms, float(worth[0])
