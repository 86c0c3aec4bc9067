"""What the report asks of the refitted model: its scores on rows it was trained on."""

from dataclasses import dataclass, replace

import numpy as np

from higgs_tune.data.shards import Shards
from higgs_tune.models.model import Model

_TRAINING_SAMPLE = 2000


@dataclass(frozen=True, eq=False)
class Inspection:
    signal: np.ndarray  # scores of training rows
    background: np.ndarray


def inspect(model: Model, shards: Shards, seed: int) -> Inspection:
    """Of a model of folds, the first fold's is inspected."""
    random = np.random.default_rng([seed, 4])
    y = shards.column("y").view(bool)
    # Even blocks only: held-out scores are taken from the odd ones, so the two samples are independent.
    even = shards.column("block") % 2 == 0
    if model.fold_by:
        model = replace(model, fits=model.fits[:1], fold_by=None)
        even[shards.split_rows(0)[1]] = False

    def sample(among: np.ndarray, most: int) -> np.ndarray:
        drawn = random.choice(np.flatnonzero(among), min(most, int(among.sum())), replace=False)
        return shards.features(np.sort(drawn))

    signal, background = (model.score_matrix(sample(even & part, _TRAINING_SAMPLE)) for part in (y, ~y))
    return Inspection(signal, background)
