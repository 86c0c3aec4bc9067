"""Tests whether a scorer of predicted classes is a function of the weighted confusion counts alone.

Only then can two flipped predictions give every row's term. A scorer may also read per-row values, through
`y_true.index`, row order or `sample_weight`, and its source does not reliably show that.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

# For each probe, the fraction of each class that is predicted correctly. They differ because a scorer may be
# constant in part of its domain, as with a precision threshold.
_PROBE_ACCURACIES = ((0.5, 0.5), (0.999, 0.6), (0.6, 0.999), (0.9, 0.9))


class _IdentityClassifier(ClassifierMixin, BaseEstimator):
    """Its `X` is the predictions."""

    classes_: np.ndarray

    def predict(self, X: np.ndarray) -> np.ndarray:
        return X


def depends_only_on_counts(scorer: Callable[..., Any], y: Any, sample_weight: Any) -> bool:
    """Return whether `scorer` gives equal values to different predictions with equal confusion counts."""
    model = _IdentityClassifier()
    model.classes_, class_indices = np.unique(np.ravel(y), return_inverse=True)
    generator = np.random.default_rng(0)

    def compute_score(predicted_indices: np.ndarray, weight: np.ndarray | None) -> float:
        arguments = {} if weight is None else {"sample_weight": weight}
        return float(scorer(model, model.classes_[predicted_indices], y, **arguments))

    weight = None if sample_weight is None else np.asarray(sample_weight, float)
    for accuracies in _PROBE_ACCURACIES:
        first = _draw_predictions(class_indices, accuracies, generator)
        if weight is None:
            second = _draw_predictions(class_indices, accuracies, generator)
            second_weight = None
        else:  # other row counts and weights, with the same weighted counts
            second = _draw_predictions(class_indices, (0.7, 0.3), generator)
            weighted_counts = np.bincount(2 * class_indices + first, weight, 4)
            second_weight = _draw_weights(2 * class_indices + second, weighted_counts, generator)
        try:
            scores = compute_score(first, weight), compute_score(second, second_weight)
        except Exception:  # such as a scorer that accepts only the rows of one fold
            return False
        if not math.isclose(*scores, rel_tol=1e-9, abs_tol=1e-12):
            return False
    return True


def _draw_predictions(
    class_indices: np.ndarray, accuracies: tuple[float, float], generator: np.random.Generator
) -> np.ndarray:
    """Return class indices with errors on random rows. `accuracies` fix the number of errors in each class."""
    predicted_indices = class_indices.copy()
    for class_index, accuracy in enumerate(accuracies):
        row_indices = np.flatnonzero(class_indices == class_index)
        error_count = max(1, int(len(row_indices) * (1 - accuracy)))
        predicted_indices[generator.choice(row_indices, error_count, replace=False)] = 1 - class_index
    return predicted_indices


def _draw_weights(outcomes: np.ndarray, weighted_counts: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """Return random weights that add up to `weighted_counts` within each of the four `outcomes`."""
    weight = generator.uniform(0.5, 2, len(outcomes))
    return weight * weighted_counts[outcomes] / np.bincount(outcomes, weight)[outcomes]
