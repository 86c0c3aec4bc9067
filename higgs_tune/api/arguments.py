"""SweepCV's parameters in the terms of a sweep, where families and estimators read them alike."""

from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.model_selection import check_cv

from higgs_tune.api.grids import Space
from higgs_tune.api.labels import Labels
from higgs_tune.data.events import Origin, class_sums
from higgs_tune.data.folds import SplitRows, Splitting
from higgs_tune.errors import InputError
from higgs_tune.estimators.seeding import seed_splitter
from higgs_tune.scoring.metrics import PARAMETERS, Metric, default_fn_cost

if TYPE_CHECKING:
    from higgs_tune.api.search import SweepCV


def metric_options(search: SweepCV) -> dict[str, float]:
    return {option: getattr(search, option) for option in PARAMETERS.values() if getattr(search, option) is not None}


def origin_of(labels: Labels, weight: Any, groups: Any, missing: str | None) -> Origin:
    weighted, grouped = None if weight is None else "sample_weight", None if groups is None else "groups"
    return Origin("X", "y", str(labels.signal), missing, weighted, grouped)


def require_used(options: dict[str, float], names: list[str]) -> None:
    for name, option in PARAMETERS.items():
        if option in options and name not in names:
            raise InputError(f"{option} belongs to scoring={name!r}")


def metric_settings(search: SweepCV, labels: Labels, weight: Any, usual_cut: str) -> Metric:
    """The cost and the cut, which every metric of the search shares."""
    fn_cost = default_cost(labels, weight) if search.fn_cost is None else search.fn_cost
    return Metric(fn_cost=fn_cost, cut=search.cut or usual_cut)


def default_cost(labels: Labels, weight: Any) -> float:
    if weight is not None:
        weight = np.asarray(weight, float)
        if weight.shape != labels.values.shape:
            raise InputError(f"y has {len(labels.values):,} rows, but sample_weight has the shape {weight.shape}")
        if not np.isfinite(weight).all() or min(class_sums(labels.is_signal, weight)) <= 0:
            raise InputError(
                "sample_weight must hold numbers, and the weights of each class must add up to more than zero"
            )
    return default_fn_cost(labels.is_signal, weight)


def space_of(search: SweepCV, usual_grid: Any) -> Space:
    sampled = search.param_distributions is not None
    if sampled and search.param_grid is not None:
        raise InputError("give param_grid or param_distributions, not both")
    given = search.param_distributions if sampled else search.param_grid
    random_state = search.seed if search.random_state is None else search.random_state
    return Space.of(usual_grid if given is None else given, sampled, search.n_iter, random_state, search.trials)


def scheduler_of(search: SweepCV, has_leading_score: bool) -> str:
    """A callable `refit` may choose any cell, so it needs them all on every fold."""
    return search.scheduler if has_leading_score and not callable(search.refit) else "none"


def is_number(cv: Any) -> bool:
    return cv is None or isinstance(cv, Real)


def splitting_of(search: SweepCV, deals: bool, usual_repeats: int) -> Splitting:
    """Without `deals`, a splitter makes the folds."""
    cv, duplicates = search.cv, search.duplicates or "auto"
    if not deals:
        if (search.repeats or 1) > 1 or search.duplicates is not None:
            raise InputError("a splitter alone decides the folds, so it does not go with repeats or duplicates")
        return Splitting(repeats=1)
    repeats = (usual_repeats if cv is None else 1) if search.repeats is None else search.repeats
    if cv is None or isinstance(cv, Integral):
        return Splitting(5 if cv is None else int(cv), repeats, None, duplicates)
    if not 0 < cv < 1:
        raise InputError(f"cv={cv}: a share to hold out lies between 0 and 1")
    return Splitting(5, repeats, float(cv), duplicates)


def splits_of(search: SweepCV, x: Any, y: Any, arguments: dict[str, Any], stratified: bool) -> list[SplitRows]:
    numbers = np.arange(len(y), dtype=np.int32)  # indexing them also turns masks into rows
    splitter = check_cv(seed_splitter(search.cv, search.seed), y, classifier=stratified)
    listed = [(numbers[training], numbers[held_out]) for training, held_out in splitter.split(x, y, **arguments)]
    if not listed or not all(len(training) and len(held_out) for training, held_out in listed):
        raise InputError("cv gave no splits, or one with no rows on a side; a generator of splits serves only one fit")
    return listed
