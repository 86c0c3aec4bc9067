"""Which finalists to blend, by greedy choice on out-of-fold log loss, and which of their fold models to save."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

MOST_MODELS = 5  # the saved model takes at most so many times the work of its largest member, fitted once
_MOST_ROWS = 100_000  # of each class, to choose on


def margins(scores: np.ndarray) -> np.ndarray:
    chance = np.clip(scores.astype(float), 1e-40, 1 - 2**-25)
    return np.log(chance / (1 - chance))


def blended(scores: Sequence[np.ndarray], weights: Sequence[float]) -> np.ndarray:
    """The scores that the joined booster gives."""
    margin = sum(weight * margins(own) for own, weight in zip(scores, weights, strict=True))
    return (1 / (1 + np.exp(-margin))).astype(np.float32)


def choose_weights(scores: Sequence[np.ndarray], y: np.ndarray, weight: np.ndarray | None) -> dict[int, float]:
    """By position in `scores`, heaviest first. Each step adds the finalist that helps most, perhaps once more."""
    if len(scores) < 2:
        return dict.fromkeys(range(len(scores)), 1.0)
    weight = np.ones(len(y)) if weight is None else weight
    usable = ~np.isnan(scores[0]) & (weight > 0)  # negative weights would reward being wrong
    classes = [np.flatnonzero(usable & part) for part in (y, ~y)]
    steps = [1 + len(rows) // _MOST_ROWS for rows in classes]
    rows = np.concatenate([rows[::step] for rows, step in zip(classes, steps, strict=True)])
    weight = weight[rows] * np.where(y[rows], *steps)
    wrongness = np.array([margins(own[rows]) for own in scores], np.float32) * np.where(y[rows], -1, 1).astype("f4")

    chosen: list[int] = []
    lowest, best = np.inf, chosen
    for count in range(1, MOST_MODELS + 1):
        mean = (wrongness + wrongness[chosen].sum(axis=0)) / count
        losses = (np.maximum(mean, 0) + np.log1p(np.exp(-abs(mean)))) @ weight
        chosen = [*chosen, int(losses.argmin())]
        if losses.min() < lowest * (1 - 1e-6):
            lowest, best = losses.min(), chosen
    return {at: times / len(best) for at, times in Counter(best).most_common()}


def share_out(weights: Sequence[float], work: np.ndarray, allowed: float) -> list[list[int]]:
    """The splits whose models each member brings. `work` is members × splits, and may add up to `allowed`.

    The splits take turns, so that between them the models have seen every row about equally often.
    """
    splits = work.shape[1]
    taken: list[list[int]] = [[] for _ in weights]
    uses, spent = np.zeros(splits), 0.0
    while True:
        offers = []
        for member, own in enumerate(taken):
            split = min(set(range(splits)) - set(own), key=lambda split: (uses[split], split), default=None)
            if split is not None and (not own or spent + work[member, split] <= allowed):
                # What one more model takes off the variance of the mean, for its work.
                gain = weights[member] ** 2 / (len(own) * (len(own) + 1) * work[member, split]) if own else np.inf
                offers.append((gain, -member, split))
        if not offers:
            return taken
        _, member, split = max(offers)
        taken[-member].append(split)
        uses[split] += 1
        spent += work[-member, split]
