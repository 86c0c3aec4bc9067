"""Scores as probabilities: isotonic regression on bins, joined up and tilted so that it never ties two scores."""

from dataclasses import dataclass

import numpy as np

_MOST_BINS = 100  # for each class
_TILT = 1e-3  # of log-odds, from the first knot to the last
_TAIL = 0.1  # how fast log-odds go on beyond the knots
_TINY = 1e-46  # below every positive score in single precision


@dataclass(frozen=True)
class Calibration:
    knots: list[float]  # stretched scores, rising
    log_odds: list[float]
    signed: bool

    @classmethod
    def fit(cls, scores: np.ndarray, y: np.ndarray, weight: np.ndarray | None, signed: bool) -> Calibration:
        """From out-of-fold scores, and `y` that is True for signal. Weights may be negative."""
        y = np.asarray(y, bool)
        weight = np.ones(len(y)) if weight is None else weight
        bins = np.searchsorted(_edges(scores, y), scores)
        counts = np.bincount(bins)
        used = counts > 0
        knots = np.bincount(bins, _stretched(scores, signed))[used] / counts[used]
        sums = np.column_stack([np.bincount(bins, weight * rows)[used] for rows in (y, ~y)])

        # Where a class was not seen, or its weights cancel, it gets half an event.
        least = [0.5 * abs(weight[rows]).mean() for rows in (y, ~y)]
        sums, widths = _pooled(sums, np.ones(len(sums), int))
        sums, widths = _pooled(np.maximum(sums, least), widths)
        log_odds = np.repeat(np.log(sums[:, 0] / sums[:, 1]), widths)
        log_odds += _TILT * (np.arange(len(knots)) / len(knots) - 0.5)
        return cls(knots.tolist(), log_odds.tolist(), signed)

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        """The probability of signal."""
        at = _stretched(scores, self.signed)
        beyond = at - np.clip(at, self.knots[0], self.knots[-1])
        log_odds = np.interp(at, self.knots, self.log_odds) + _TAIL * np.arcsinh(beyond)
        return 1 / (1 + np.exp(-log_odds))


def _stretched(scores: np.ndarray, signed: bool) -> np.ndarray:
    """A scale without crowded ends or far outliers."""
    scores = scores.astype(float)
    if signed:
        return np.arcsinh(scores)
    chance = np.clip(scores, 0, 1)
    return np.log((chance + _TINY) / (1 - chance + 1e-9)) + np.arcsinh(scores - chance)


def _edges(scores: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Quantiles of each class, closer together at the ends, where the rate changes fastest."""
    edges = []
    for rows in (y, ~y):
        ordered = np.sort(scores[rows])
        count = min(_MOST_BINS, int(2 * len(ordered) ** (1 / 3)))
        shares = np.sin(np.linspace(0, np.pi / 2, count + 1)[1:-1]) ** 2
        edges.append(ordered[(shares * len(ordered)).astype(int)])
    distinct, counts = np.unique(np.concatenate(edges), return_counts=True)
    # A score that many events share, as kNN's do, gets a bin of its own.
    return np.union1d(distinct, np.nextafter(distinct[counts > 1], -np.inf))


def _pooled(sums: np.ndarray, widths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Merge neighbouring bins of (signal, background) until the signal's share rises from each to the next."""
    pools: list[np.ndarray] = []
    for pool in np.column_stack([sums, widths]):
        while pools and not _rises(pools[-1], pool):
            pool = pool + pools.pop()
        pools.append(pool)
    table = np.array(pools)
    return table[:, :2], table[:, 2].astype(int)


def _rises(first: np.ndarray, second: np.ndarray) -> bool:
    totals = first[0] + first[1], second[0] + second[1]
    return min(totals) > 0 and first[0] / totals[0] < second[0] / totals[1]
