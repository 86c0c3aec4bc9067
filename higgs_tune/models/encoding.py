"""Categories as numbers, for families that take none: a level becomes its log-odds of signal in the training rows.

That is one column however many levels there are. A training row is encoded from other rows only, since its own
label would give a rare level away.
"""

import numpy as np

_FOLDS = 5
_PRIOR_EVENTS = 4  # of the rarer class: a level with fewer is drawn most of the way to the average


def fit_encoding(
    codes: np.ndarray, levels: int, y: np.ndarray, weight: np.ndarray | None, seed: int
) -> tuple[list[float], np.ndarray]:
    """The value of each level and then of a missing one, and the values of the training rows."""
    slots, size = _slots(codes, levels), levels + 1
    fold = np.random.default_rng([seed, 5]).integers(_FOLDS, size=len(y))
    sums = np.bincount((2 * fold + y) * size + slots, weight, 2 * _FOLDS * size).reshape(_FOLDS, 2, size)
    total = sums.sum(axis=0)
    from_others = np.array([_log_odds(total - own) for own in sums])
    return _log_odds(total).tolist(), from_others[fold, slots]


def encode(codes: np.ndarray, values: list[float]) -> np.ndarray:
    return np.take(values, _slots(codes, len(values) - 1))


def _slots(codes: np.ndarray, levels: int) -> np.ndarray:
    return np.where((codes >= 0) & (codes < levels), codes, levels).astype(np.intp)


def _log_odds(sums: np.ndarray) -> np.ndarray:
    """From (background, signal) × levels, less the log-odds of all rows. A level with no rows gets 0."""
    totals = sums.sum(axis=1, keepdims=True)
    if totals.min() <= 0:
        return np.zeros(sums.shape[1])
    background, signal = sums / totals + _PRIOR_EVENTS / totals.min()
    return np.log(signal / background)
