"""How well one feature tells signal from background."""

from dataclasses import dataclass

import numpy as np

from higgs_tune.scoring import terms
from higgs_tune.scoring.metrics import Metric
from higgs_tune.scoring.samples import HeldOut

_MOST_BINS = 30


@dataclass(frozen=True)
class Separation:
    strength: float  # 0 where both classes look alike, and 1 where they do not overlap
    auc: float | None  # of the values that are present; None for categories


def separation(values: np.ndarray, y: np.ndarray, weight: np.ndarray, categorical: bool) -> Separation:
    """TMVA's ⟨S²⟩ over bins, less what chance alone would give. Missing values have a bin of their own."""
    present = ~np.isnan(values)
    if categorical or not present.any():
        bins = np.where(present, values + 1, 0).astype(int)
    else:
        count = int(np.clip(np.sqrt(min(y.sum(), (~y).sum())), 2, _MOST_BINS))
        classes = [values[present & own] for own in (y, ~y) if (present & own).any()]
        edges = np.unique([np.quantile(own, np.linspace(0, 1, count // 2 + 2), method="lower") for own in classes])
        # A value that many rows share gets a bin of its own.
        bins = np.where(present, 1 + np.searchsorted(edges, values) + np.searchsorted(edges, values, "right"), 0)
    shares = [weight * own / weight[own].sum() for own in (y, ~y)]
    signal, background = (np.bincount(bins, own).clip(0) for own in shares)
    noise, both = np.bincount(bins, (shares[0] + shares[1]) ** 2), signal + background
    used = both > 0
    # Each row's product with itself is taken out above and below the line.
    seen = ((signal - background) ** 2 - noise)[used] / both[used]
    possible = (both**2 - noise)[used] / both[used]
    strength = float(np.clip(seen.sum() / possible.sum(), 0, 1)) if possible.sum() > 1e-9 else 0.0
    if categorical or np.bincount(y[present], weight[present], 2).min() <= 0:
        return Separation(strength, None)
    return Separation(strength, terms.value(HeldOut(y[present], weight[present]).sort(values[present]), Metric("auc")))


def rank_correlations(x: np.ndarray) -> np.ndarray:
    """Spearman's, for each pair of columns on the rows that have both. A column is ranked once, on all its values."""
    ranks, present = np.zeros(x.shape), ~np.isnan(x)
    for column, values, has in zip(ranks.T, x.T, present.T, strict=True):
        _, level, counts = np.unique(values[has], return_inverse=True, return_counts=True)
        column[has] = (counts.cumsum() - counts / 2)[level] - has.sum() / 2
    both = present.astype(float)
    rows, sums, squares = both.T @ both, ranks.T @ both, (ranks**2).T @ both
    with np.errstate(all="ignore"):
        variance = squares - sums**2 / rows
        correlations = (ranks.T @ ranks - sums * sums.T / rows) / np.sqrt(variance * variance.T)
    return np.where(np.isfinite(correlations), correlations, 0)
