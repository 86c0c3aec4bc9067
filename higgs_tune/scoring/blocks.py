"""Sums by block, and a metric's value on any draw of the blocks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from higgs_tune.scoring.metrics import SUM_CLASSES, Metric
from higgs_tune.scoring.samples import Sample, Samples


def sum_by_block(samples: Samples, metric: Metric, terms: Sequence[np.ndarray | float], blocks: int) -> np.ndarray:
    """classes × blocks, from a term for each row of each class."""
    sums = []
    for sample, own, total in zip(samples.weighted_for(metric), terms, samples.totals(metric), strict=True):
        sums.append(np.bincount(sample.block, sample.weight * own, blocks) * (total / sample.total))
    return np.array(sums)


def above_by_block(sample: Sample, values: np.ndarray, cuts: np.ndarray, blocks: int) -> np.ndarray:
    """blocks × cuts: the sum of the values of the rows that pass. The first of the rising cuts passes all."""
    last_passed = np.repeat(np.arange(len(cuts)), sample.bin_sizes(cuts)[1:])
    binned = np.bincount(sample.block.astype(np.intp) * len(cuts) + last_passed, values, blocks * len(cuts))
    return binned.reshape(blocks, len(cuts))[:, ::-1].cumsum(axis=1)[:, ::-1]


@dataclass(frozen=True, eq=False)
class BlockSums:
    """For several candidates (cells or cuts), a metric's terms summed over `splits` folds."""

    metric: Metric
    sums: np.ndarray  # the metric's 2 or 3 sums × blocks × candidates
    totals: np.ndarray  # 2 × blocks: the weight of each class
    splits: int

    @classmethod
    def at_cuts(cls, samples: Samples, metric: Metric, cuts: np.ndarray, blocks: int, splits: int) -> BlockSums:
        """The candidates are rising cuts, of which the first passes every row."""
        sums = np.empty((2 + samples.has_mc_variance(metric), blocks, len(cuts)))
        totals = samples.totals(metric, splits) * splits
        samples = samples.weighted_for(metric)
        for sum_index, class_index in enumerate(SUM_CLASSES[: len(sums)]):
            sample = samples[class_index]
            values = sample.weight if sum_index < 2 else sample.weight**2
            sums[sum_index] = above_by_block(sample, values, cuts, blocks) * (totals[class_index] / sample.total)
        return cls(metric, sums, sums[:2, :, 0], splits)

    @property
    def blocks(self) -> int:
        return self.totals.shape[1]

    @property
    def fold_totals(self) -> np.ndarray:
        return self.totals.sum(axis=1) / self.splits

    def loss(self, sums: np.ndarray, totals: np.ndarray) -> np.ndarray:
        """Sums over some blocks as a loss, with each class rescaled to the size of one fold."""
        with np.errstate(all="ignore"):
            share = np.where(totals > 0, self.fold_totals[:, None] / totals, np.nan)
            rescaled = sums * share[SUM_CLASSES[: len(sums)], :, None]
            return self.metric.sign * self.metric.evaluate_sums(rescaled, self.fold_totals)

    def on_draws(self, counts: np.ndarray) -> np.ndarray:
        """draws × candidates, where `counts` says how often each draw holds each block. NaN if it lacks a class."""
        return self.loss(counts @ self.sums, self.totals @ counts.T)

    def on_draws_of(self, counts: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        """As `on_draws`, but only for one candidate in each draw."""
        sums = np.einsum("db,cbd->cd", counts, self.sums[..., candidates])
        return self.loss(sums[..., None], self.totals @ counts.T)[:, 0]

    def on_all(self) -> np.ndarray:
        return self.on_draws(np.ones((1, self.blocks)))[0]

    def without_each_block(self) -> np.ndarray:
        rest = self.totals.sum(axis=1, keepdims=True) - self.totals
        rest[rest < 1e-9 * self.totals.sum(axis=1, keepdims=True)] = 0
        return self.loss(self.sums.sum(axis=1, keepdims=True) - self.sums, rest)


def jackknife_error(left_out: np.ndarray) -> np.ndarray:
    """The standard error of a statistic from its values without each block, along axis 0."""
    return np.sqrt((len(left_out) - 1) * left_out.var(axis=0))
