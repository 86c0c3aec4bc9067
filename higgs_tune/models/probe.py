"""Detects that a saved model is loaded with a custom family whose `predictor` has been edited since.

The model stores its scores for a few synthetic rows. Unlike a digest of the code, these survive edits to `fit`,
refactoring and upgrades of Python.
"""

import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np

from higgs_tune.errors import InputError
from higgs_tune.models.model import Model

_ROW_COUNT = 32
_MAGNITUDES = (0.01, 0.1, 1, 1, 1, 10, 100, 1000)
_TOLERANCE = 1e-4


def compute_probe_scores(model: Model) -> list[float] | None:
    """Return the scores to save with `model`. None for a built-in family, or if they cannot be reproduced."""
    if not model.family.get_definition():
        return None
    try:
        scores = _score_probe_rows(model)
        is_repeatable = np.allclose(scores, _score_probe_rows(model), rtol=_TOLERANCE, atol=_TOLERANCE)
    except Exception:  # a predictor need not accept rows unlike its training data
        return None
    return scores.tolist() if is_repeatable else None


def validate_probe_scores(model: Model, saved_scores: list[float] | None, directory: Path) -> None:
    if saved_scores is None:
        return
    problem = f"{type(model.family).__name__}.predictor does not give the scores of the model in {directory}"
    hint = "pass the family as it was when the model was saved, or sweep again"
    try:
        scores = _score_probe_rows(model)
    except Exception as error:
        raise InputError(f"{problem} ({type(error).__name__}: {error}); {hint}") from error
    if not np.allclose(scores, saved_scores, rtol=_TOLERANCE, atol=_TOLERANCE):
        raise InputError(f"{problem}; {hint}")


def _score_probe_rows(model: Model) -> np.ndarray:
    # A formula, since NumPy does not promise the same random numbers in later versions.
    indices = np.arange(_ROW_COUNT * len(model.features)).reshape(_ROW_COUNT, -1)
    x = np.sin(1.0 + indices**2) * np.resize(_MAGNITUDES, _ROW_COUNT)[:, None]
    x[::2] = abs(x[::2])
    x[:, [name in model.schema.levels for name in model.features]] = 0
    with warnings.catch_warnings(action="ignore"):
        # A copy builds its own predictors.
        scores = replace(model).score_matrix(x.astype(model.schema.dtype), np.arange(_ROW_COUNT))
    return np.nan_to_num(scores.astype(float))
