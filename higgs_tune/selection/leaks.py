"""Columns that give away the label on their own."""

import numpy as np

from higgs_tune.data.events import Events
from higgs_tune.scoring import terms
from higgs_tune.scoring.metrics import Metric
from higgs_tune.scoring.samples import HeldOut

GIVEAWAY_AUC = 0.98
_SAMPLE = 250, 2000  # of each class, at least and at most
_SAMPLED_VALUES = 500_000  # of each class, so that a wide table gives up rows
_NEIGHBOURS = 5  # on each side


def giveaways(events: Events) -> dict[str, float]:
    """The user's columns with such an AUC alone, by their value or by the labels of the rows nearest in it.

    The second finds what a threshold cannot, such as a row counter with the signal in the middle of the file.
    """
    classes = np.flatnonzero(events.y), np.flatnonzero(~events.y)
    if min(map(len, classes)) < 10:
        return {}
    random = np.random.default_rng(0)
    most = int(np.clip(_SAMPLED_VALUES // len(events.features), *_SAMPLE))
    # Shuffled, so that the file's order does not break ties.
    rows = random.permutation(np.concatenate([part[:: max(1, len(part) // most)] for part in classes]))
    y, schema = events.y[rows], events.schema
    held_out, window = HeldOut(y), np.ones(2 * _NEIGHBOURS + 1)
    window[_NEIGHBOURS] = 0
    neighbours = np.convolve(np.ones(len(y)), window, "same")

    def auc(scores: np.ndarray) -> float:
        return terms.value(held_out.sort(scores), Metric("auc"))

    found = {}
    for name, column in zip(events.features, np.nan_to_num(events.x[rows].T, nan=-np.inf), strict=True):
        order = np.argsort(column, kind="stable")
        nearby = np.empty(len(y))
        nearby[order] = np.convolve(y[order], window, "same") / neighbours
        strength = max(0.5 + abs(auc(column) - 0.5), auc(nearby))
        if strength >= GIVEAWAY_AUC:
            found[schema.source(name)] = strength
    return found
