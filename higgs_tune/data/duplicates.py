"""Identical rows: copies of one event, which must share a fold, or separate events that are equal by chance."""

from dataclasses import dataclass

import numpy as np

from higgs_tune.data.hashing import row_hashes

RULES = ("auto", "together", "apart")
_SAMPLED_SETS = 48  # of each class
_REFERENCE_VALUES = 2_000_000
_UNLIKELY = 1e-4
_FEW_PATTERNS = 32


@dataclass(frozen=True, eq=False)
class Duplicates:
    rows: int  # that repeat an earlier row
    together: bool
    event: np.ndarray  # for each row a number, which copies share


def find_duplicates(x: np.ndarray, y: np.ndarray, rule: str) -> Duplicates:
    pattern = _patterns(x)
    repeated = len(y) - int(pattern.max()) - 1
    if rule == "together" or not repeated:
        return Duplicates(repeated, True, pattern)
    if rule == "apart" or not _are_copies(x, y, pattern):
        return Duplicates(repeated, False, np.arange(len(y)))
    on_its_own = len(y) + np.arange(len(y))
    event = np.where(_commonplace(pattern, y)[pattern], on_its_own, pattern)
    return Duplicates(repeated, True, np.unique(event, return_inverse=True)[1])


def _patterns(x: np.ndarray) -> np.ndarray:
    """Number the distinct rows in order of first appearance."""
    hashes = row_hashes(x)
    if np.diff(np.sort(hashes)).all():  # the usual case, in a tenth of the time
        return np.arange(len(x))
    _, first, inverse = np.unique(hashes, return_index=True, return_inverse=True)
    is_first = np.zeros(len(x), bool)
    is_first[first] = True
    return (np.cumsum(is_first) - 1)[first[inverse]]


def _commonplace(pattern: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The patterns that too many rows have to be one event, such as all zeros."""
    rows, signal = np.bincount(pattern), np.bincount(pattern, y)
    mixed = (signal > 0) & (signal < rows)
    return (rows > 20) & (rows > len(y) * np.where(mixed, 0.005, 0.1))


def _are_copies(x: np.ndarray, y: np.ndarray, pattern: np.ndarray) -> bool:
    if pattern.max() < _FEW_PATTERNS and x.shape[1] < 8:
        return False
    first_row, ordinary = np.unique(pattern, return_index=True)[1], ~_commonplace(pattern, y)
    classes = [np.bincount(pattern[rows], minlength=len(first_row)) for rows in (y, ~y)]
    if any(map(_multiplied, classes)):
        return True
    # A copy has its original's label, so rows that recur across the classes do so by chance.
    if np.count_nonzero(classes[0] * classes[1]) > min(map(np.count_nonzero, classes)) / 2:
        return False
    return any(_beyond_chance(x, first_row[counts > 0], ((counts > 1) & ordinary)[counts > 0]) for counts in classes)


def _beyond_chance(x: np.ndarray, distinct: np.ndarray, repeated: np.ndarray) -> bool:
    """Whether a class's `distinct` rows are `repeated` far more often than their values explain."""
    if not repeated.any() or len(distinct) < 2:
        return False
    if x.shape[1] == 1:  # there are no other columns to judge by, but rounded values lie evenly
        gaps = np.diff(np.sort(x[distinct, 0]))
        return bool(np.nanmedian(gaps) > 10 * np.nanmin(gaps))
    random = np.random.default_rng(0)
    reference = random.permutation(distinct)[: max(100, _REFERENCE_VALUES // x.shape[1])]
    others = np.nan_to_num(x[reference], nan=np.inf)
    sampled = random.permutation(distinct[repeated])[:_SAMPLED_SETS]
    chances = np.array([_chance_of_twin(x[row], others[reference != row], len(distinct)) for row in sampled])
    return bool(np.median(chances) < _UNLIKELY or chances.mean() < repeated.mean() / 3)


def _multiplied(counts: np.ndarray) -> bool:
    """Whether some number of repeats is more common than independent events allow, as after pasting rows in again.

    Whatever their distribution, the expected numbers n(k) of patterns seen k times obey
    n(k)² ≤ n(k−1) · n(k+1) · (k+1)/k.
    """
    seen = np.bincount(counts, minlength=counts.max() + 2).astype(float)
    k = np.arange(2, len(seen) - 1)
    low, high = np.maximum(np.sqrt(seen) - 1.5, 0) ** 2, (np.sqrt(seen) + 1) ** 2
    return bool((low[k] ** 2 > high[k - 1] * high[k + 1] * (k + 1) / k).any())


def _chance_of_twin(row: np.ndarray, others: np.ndarray, rows: int) -> float:
    """Roughly, that another event has the same values: by drawing each anew, or those that its nearest row lacks."""
    differs = others != np.nan_to_num(row, nan=np.inf)
    log_share = np.log(np.maximum(1 - differs.mean(axis=0), 1e-30), dtype=np.float32)
    return float(np.exp(min(0, max(np.log(rows) + log_share.sum(), (differs @ log_share).max()))))
