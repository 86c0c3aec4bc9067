"""Event weights in training.

Each class is trained on with a mean weight of 1, so that a class with little total weight, such as a signal
weighted by its cross-section, is learnt as well as any. Scores are then moved back to the user's weights, where
cuts and metrics apply. The move keeps the order of events.
"""

import numpy as np


def per_class(y: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, float]:
    """Weights with a mean of 1 in each class, negative ones as 0, and the factor this took off the signal's odds."""
    scaled, means = np.maximum(weight, 0, dtype=float), []
    for rows in (y, ~y):
        count = np.count_nonzero(scaled[rows])
        if not count:
            continue
        positive, net = scaled[rows].sum(), weight[rows].sum(dtype=float)
        scaled[rows] /= positive / count
        means.append((net if net > 0 else positive) / count)
    # Rounded, so that the unit of the weights leaves no trace.
    return scaled, float(np.float32(means[0] / means[1])) if len(means) == 2 else 1.0


def with_odds(scores: np.ndarray, odds: float, signed: bool) -> np.ndarray:
    """The scores of a model whose signal has `odds` times the weight that it was trained with."""
    if odds == 1:
        return scores
    scores = scores.astype(float)
    if signed:
        # Only the zero moves: squeezed against -1, single precision would tie the events.
        return scores - (1 - odds) / (1 + odds)
    chance = np.clip(scores, 0, 1)
    return odds * chance / (odds * chance + (1 - chance)) + (scores - chance)
