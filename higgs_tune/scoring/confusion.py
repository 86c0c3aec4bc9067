"""scikit-learn's metrics of the confusion counts, as formulas of TP, FP, TN and FN."""

from collections.abc import Callable

import numpy as np

Counts = np.ndarray


def _divide(numerator: Counts, denominator: Counts) -> np.ndarray:
    """Return 0 where `denominator` is 0, as scikit-learn does."""
    return numerator / np.where(denominator == 0, np.inf, denominator)


def _compute_f1(true_count: Counts, error_count: Counts) -> np.ndarray:
    return _divide(2 * true_count, 2 * true_count + error_count)


def _compute_weighted_f1(tp: Counts, fp: Counts, tn: Counts, fn: Counts) -> np.ndarray:
    return ((tp + fn) * _compute_f1(tp, fp + fn) + (tn + fp) * _compute_f1(tn, fp + fn)) / (tp + fp + tn + fn)


def _compute_matthews(tp: Counts, fp: Counts, tn: Counts, fn: Counts) -> np.ndarray:
    return _divide(tp * tn - fp * fn, np.sqrt(abs((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn))))


FORMULAS: dict[str, Callable[[Counts, Counts, Counts, Counts], np.ndarray]] = {
    "balanced_accuracy": lambda tp, fp, tn, fn: (tp / (tp + fn) + tn / (tn + fp)) / 2,
    "precision": lambda tp, fp, tn, fn: _divide(tp, tp + fp),
    "recall_score": lambda tp, fp, tn, fn: tp / (tp + fn),  # our `recall` is the one at a false-positive rate
    "jaccard": lambda tp, fp, tn, fn: tp / (tp + fp + fn),
    "f1_macro": lambda tp, fp, tn, fn: (_compute_f1(tp, fp + fn) + _compute_f1(tn, fp + fn)) / 2,
    "f1_weighted": _compute_weighted_f1,
    "matthews_corrcoef": _compute_matthews,
}
