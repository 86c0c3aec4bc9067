"""A fold's scores in little room: enough to judge a cell at any cut, by any metric, over any set of folds."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from higgs_tune.scoring.metrics import YIELDED, Metric
from higgs_tune.scoring.samples import Sample, Samples

LOWEST = float(np.finfo(np.float32).min)  # a cut below every score
_LEVELS = 64  # for each class


def score_levels(samples: Samples, each: int = _LEVELS) -> np.ndarray:
    """Quantiles of both classes, dense in their tails."""
    quantiles = [sample.scores[_quantile_rows(len(sample.scores), each)] for sample in samples]
    return np.unique(np.concatenate(quantiles))


@lru_cache(64)
def _quantile_rows(rows: int, count: int) -> np.ndarray:
    if rows <= count:
        return np.arange(rows)
    logits = np.linspace(-1, 1, count) * np.log(rows)
    return (rows / (1 + np.exp(-logits))).astype(int)


def cuts_around(levels: np.ndarray) -> np.ndarray:
    """One below all levels, one between each two, and one that none passes.

    Half way, because the refitted model gives the same row a slightly different score.
    """
    middles = levels[:-1] / 2 + levels[1:] / 2
    middles = np.where(middles < levels[1:], middles, levels[:-1])  # neighbouring floats have no middle
    return np.concatenate([np.array([LOWEST], levels.dtype), middles, levels[-1:]])


@dataclass(frozen=True, eq=False)
class Histogram:
    """Each row counts at the level nearest to its score."""

    levels: np.ndarray
    sums: np.ndarray  # weightings × (weights, their squares) × classes × levels; a second weighting is for yields
    expected: np.ndarray  # each class's yield in the whole file
    is_weighted: bool  # whether the last weighting is by event weights, and not a row count

    @classmethod
    def of(cls, samples: Samples) -> Histogram:
        levels = score_levels(samples)
        cuts = cuts_around(levels)
        weightings = [samples]
        if samples.signal.for_yields:
            weightings.append(samples.weighted_for(Metric("ams")))
        above = np.array([sums_above(weighted, cuts) for weighted in weightings])
        expected = np.array([sample.expected for sample in samples])
        return cls(levels, above[..., :-1] - above[..., 1:], expected, weightings[-1].background.is_weighted)

    def sums_for(self, metric: Metric) -> np.ndarray:
        return self.sums[-1 if metric.name in YIELDED else 0]

    def has_mc_variance(self, metric: Metric) -> bool:
        return metric.name == "significance" and self.is_weighted

    def samples(self) -> Samples:
        """As if each level were one row."""
        block = np.zeros(len(self.levels), np.int16)
        samples = []
        for weight, squares, expected in zip(*self.sums[0], self.expected, strict=True):
            samples.append(Sample(self.levels, weight, block, expected, row_count=weight.sum() ** 2 / squares.sum()))
        return Samples(*samples)

    def pack(self) -> bytes:
        head = np.concatenate([[len(self.levels)], self.expected, self.levels], dtype="<f8")
        return zlib.compress(head.tobytes() + self.sums.astype("<f4").tobytes() + bytes([self.is_weighted]), 1)

    @classmethod
    def unpack(cls, packed: bytes) -> Histogram:
        content = zlib.decompress(packed)
        levels = int(np.frombuffer(content, "<f8", 1)[0])
        head = np.frombuffer(content, "<f8", 3 + levels)
        sum_count, has_trailer = divmod(len(content) - head.nbytes, 4)
        sums = np.frombuffer(content, "<f4", sum_count, head.nbytes).astype(float).reshape(-1, 2, 2, levels)
        # Format 2 has no trailing byte. There, weights show as sums that differ from the sums of squares.
        is_weighted = content[-1] if has_trailer else (sums[-1, 0] != sums[-1, 1]).any()
        return cls(head[3:], sums, head[1:3], bool(is_weighted))


def sums_above(samples: Samples, cuts: np.ndarray) -> np.ndarray:
    """(weights, their squares) × classes × cuts."""
    return np.array([[sample.above(cuts) for sample in samples], [sample.squares_above(cuts) for sample in samples]])


def pooled(histograms: Sequence[Histogram]) -> Histogram:
    if len(histograms) == 1:
        return histograms[0]
    levels = np.concatenate([histogram.levels for histogram in histograms])
    order = np.argsort(levels, kind="stable")
    distinct, first = np.unique(levels[order], return_index=True)
    sums = np.concatenate([histogram.sums for histogram in histograms], axis=-1)
    return replace(histograms[0], levels=distinct, sums=np.add.reduceat(sums[..., order], first, axis=-1))
