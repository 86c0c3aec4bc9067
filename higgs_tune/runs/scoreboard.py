"""Cells' losses by one metric, worked out from the store. The race, the ranking and the trials all read these."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from higgs_tune.data.folds import Splits
from higgs_tune.runs.result import CellResult, plain
from higgs_tune.runs.store import Store
from higgs_tune.scoring import terms
from higgs_tune.scoring.blocks import BlockSums
from higgs_tune.scoring.cuts import CutScan
from higgs_tune.scoring.histograms import pooled
from higgs_tune.scoring.metrics import COUNTED, NUMBERS, YIELDED, Metric


@dataclass(frozen=True, eq=False)
class Standing:
    """One cell on some splits."""

    losses: np.ndarray  # on each; NaN where it diverged
    fpr: float | None
    fnr: float | None
    error: float = np.nan  # of the mean loss, where the cut is tuned


class Scoreboard:
    def __init__(self, store: Store, splits: Splits, metric: Metric, stored_metric: Metric | None = None) -> None:
        """`stored_metric` is the run's, where `metric` is another."""
        self.store, self.splits, self.metric = store, splits, metric
        self.order = splits.order
        stored = stored_metric or metric
        self._is_stored = (metric.title, metric.tuned) == (stored.title, stored.tuned)
        self._standings: dict[tuple[str, tuple[int, ...]], Standing] = {}

    def standing(self, cell: str, splits: Sequence[int]) -> Standing:
        key = cell, tuple(splits)
        if key not in self._standings:
            self._standings[key] = self._work_out(cell, splits)
        return self._standings[key]

    def losses(self, cells: Sequence[str], folds: int) -> np.ndarray:
        """cells × the first `folds` splits."""
        return np.array([self.standing(cell, self.order[:folds]).losses for cell in cells])

    def scored(self, cell: CellResult, folds: int) -> CellResult:
        standing = self.standing(cell.key, self.order[:folds])
        values = self.metric.sign * standing.losses
        scores = [plain(value) for value in values]
        return replace(cell, scores=scores, mean=plain(values.mean()), fpr=standing.fpr, fnr=standing.fnr)

    def stored_splits(self, cell: str) -> list[int]:
        return [split for split in self.order if self.store.has(cell, split)]

    @property
    def needs_histograms(self) -> bool:
        in_numbers = self._is_stored or self.metric.name in COUNTED + NUMBERS
        return self.metric.tuned or not in_numbers

    @property
    def has_blocks(self) -> bool:
        return self._is_stored or not needs_own_blocks(self.metric)

    def block_sums(self, cells: Sequence[str], folds: int) -> BlockSums:
        splits, shape = self.order[:folds], (-1, 2, self.splits.blocks)
        channel = int(needs_own_blocks(self.metric))
        channels = np.stack([self.store.blocks(cell, splits).reshape(shape) for cell in cells], axis=-1)
        sums = channels[channel]
        if self.metric.name == "significance":  # on weighted events, a third channel holds the variance of b
            sums = np.concatenate([sums, channels[2:, 1]])
        totals = self.store.block_totals(splits).reshape(shape)[channel]
        return BlockSums(self.metric, sums, totals, folds)

    def _work_out(self, cell: str, splits: Sequence[int]) -> Standing:
        numbers = self.store.numbers(cell, splits)
        if np.isnan(numbers[:, 0]).any():
            return Standing(np.full(len(splits), np.nan), None, None)
        if self.metric.tuned:
            return self._at_tuned_cut(cell, splits)
        if self.needs_histograms:
            histograms = self.store.histograms(cell, splits)
            values = np.array([terms.value(histogram.samples(), self.metric) for histogram in histograms])
        else:
            values = self.metric.of_numbers(numbers)
        tp, fp, tn, fn = numbers[:, :4].sum(axis=0)
        return Standing(self.metric.sign * values, plain(fp / (fp + tn)), plain(fn / (fn + tp)))

    def _at_tuned_cut(self, cell: str, splits: Sequence[int]) -> Standing:
        """One cut serves all the splits, as it must serve the saved model."""
        histograms = self.store.histograms(cell, splits)
        together = pooled(histograms)
        scan = CutScan.of_histogram(together, self.metric, len(splits), self.splits.passes(len(splits)))
        weights = scan.weights(scan.losses)
        tpr, fpr = scan.rates @ weights

        passes = np.cumsum(weights)  # by level, the weight of the cuts that it passes
        passed, totals = np.empty((2, 2, len(splits))), np.empty((2, len(splits)))
        for at, histogram in enumerate(histograms):
            by_level = histogram.sums_for(self.metric)
            passed[..., at] = by_level @ passes[np.searchsorted(together.levels, histogram.levels)]
            totals[:, at] = by_level[0].sum(axis=1)
        rates = scan.select_sums(passed) / scan.select_totals(totals)
        losses = self.metric.loss(rates, scan.totals if self.metric.name in YIELDED else totals)
        # A metric that is no plain sum is biased on a single fold. The folds give the scatter only.
        losses += weights @ scan.losses - losses.mean()
        return Standing(losses, plain(fpr), plain(1 - tpr), scan.error)


def needs_own_blocks(metric: Metric) -> bool:
    """Whether the counts at the family's own cut, which every run stores by block, do not give the metric."""
    return metric.tuned or metric.name not in COUNTED
