"""Applies SweepCV's `seed` to every `random_state` that is None."""

import copy
from typing import Any


def seed_estimator(estimator: Any, seed: int | None) -> Any:
    """Seed `estimator` in place, with its nested estimators and splitters, and return it."""
    if seed is None:
        return estimator
    seeded_params: dict[str, Any] = {}
    for name, value in estimator.get_params().items():
        if name.endswith("random_state") and value is None:
            seeded_params[name] = seed
        elif _is_unseeded_splitter(value):
            seeded_params[name] = seed_splitter(value, seed)
    return estimator.set_params(**seeded_params) if seeded_params else estimator


def seed_splitter(cv: Any, seed: int | None) -> Any:
    """Return a seeded copy of `cv` if it shuffles with `random_state=None`, else `cv` itself."""
    if seed is None or not _is_unseeded_splitter(cv):
        return cv
    cv = copy.copy(cv)
    cv.random_state = seed
    return cv


def _is_unseeded_splitter(value: Any) -> bool:
    is_splitter = hasattr(value, "get_n_splits") and getattr(value, "shuffle", True)
    return is_splitter and getattr(value, "random_state", 0) is None
