"""From a SweepCV of an estimator, and the arguments of its `fit`, to a sweep that is ready to run."""

import math
from dataclasses import replace
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.utils import indexable

from higgs_tune.api.arguments import default_cost, is_number, origin_of, scheduler_of, space_of, splits_of, splitting_of
from higgs_tune.api.labels import Labels
from higgs_tune.api.routing import Routed, route
from higgs_tune.api.scoring import Scorers, warn_about_scored_class, with_tuned_cut
from higgs_tune.api.sweeps import EstimatorSweep, Outputs
from higgs_tune.api.unused_parameters import find_unused_by_estimator, find_unused_in_search, warn_about_unused
from higgs_tune.data.arrays import events_from_arrays
from higgs_tune.data.events import Events
from higgs_tune.data.folds import adopt_splits, require_both_classes, split_lacking_a_class
from higgs_tune.data.frames import column_names, numbered
from higgs_tune.errors import InputError
from higgs_tune.estimators.date_order import add_date_order
from higgs_tune.estimators.estimator import Estimator, scores_by_accuracy
from higgs_tune.estimators.plan import EstimatorPlan
from higgs_tune.estimators.scorers import unknown_metric
from higgs_tune.estimators.seeding import seed_estimator
from higgs_tune.estimators.work import Inputs

if TYPE_CHECKING:
    from higgs_tune.api.search import SweepCV


def estimator_sweep(
    search: SweepCV, x: Any, y: Any, labels: Labels, params: dict[str, Any], cpus: int
) -> tuple[EstimatorSweep, Scorers]:
    _check_estimator(search)
    x, y = indexable(x, y)
    weight, seed, space = params.get("sample_weight"), search.seed or 0, space_of(search, {})
    asked = Scorers.of(search, labels, weight)
    deals = _deals_folds(search, asked, params.get("groups"))
    routed = route(search, asked.by_name, params, deals)
    scoring = asked.for_folds(routed, y, labels, scores_by_accuracy(search.estimator, space.grids))
    labels = replace(labels, signal=scoring.signal)  # a scorer may name its own
    if search.fn_cost is None and not asked.has_our_metric:
        scoring = replace(scoring, metric=replace(scoring.metric, fn_cost=default_cost(labels, weight)))
    if scoring.metric.cut == "tuned":
        scoring = with_tuned_cut(search, scoring, asked.several)

    events = add_date_order(_estimator_events(x if deals else None, labels, routed, asked.raced), x)
    folds = None
    splitting = splitting_of(search, deals, usual_repeats=3 if asked.races_by_our_metric else 1)
    if not deals:
        listed = splits_of(search, x, y, routed.split, is_classifier(search.estimator))
        folds = adopt_splits(events, listed, "apart", seed)
        if asked.races_by_our_metric or scoring.metric.cut == "tuned":
            require_both_classes(events, folds)
        elif split_lacking_a_class(events, folds) is not None:
            scoring = replace(scoring, metric=unknown_metric(scoring.metric), methods=())

    estimator = seed_estimator(clone(search.estimator), search.seed)
    inputs = Inputs(
        estimator, x, y, routed.fit, routed.score, search.error_score, search.return_train_score, cpus, search.seed
    )
    proposer = space.proposer(Estimator(inputs, scoring, space.grids))
    scheduler = scheduler_of(search, asked.raced is not None)
    # Tune's trials, and those of the pruners, stay single points.
    may_group = scheduler in ("race", "none") and search.engine != "ray" and not search.callbacks
    least = 2 * cpus if may_group else math.inf
    plan = EstimatorPlan(proposer, scoring.metric, splitting, scheduler, search.select, seed, settings_to_group=least)
    has_size_axis = any(name in plan.family.shared for name in plan.axis_names)
    warn_about_unused(
        search,
        find_unused_in_search(search, space, plan, asked.raced is not None),
        find_unused_by_estimator(search, scoring, has_size_axis),
    )
    warn_about_scored_class(search, labels)
    sweep = EstimatorSweep(plan, events, folds, Outputs(space.points, search.refit, bool(search.out), asked.several))
    shape: tuple[int, ...] = getattr(x, "shape", ())
    sweep.name_features(column_names(x) or numbered(shape[1] if len(shape) > 1 else 1))
    return sweep, asked


def _deals_folds(search: SweepCV, asked: Scorers, groups: Any) -> bool:
    """The folds are ours where GridSearchCV would have no answer, or would part a group."""
    if not is_number(search.cv):
        return False
    holds_out = search.cv is not None and not isinstance(search.cv, Integral)
    beyond_grid_search = any(option is not None for option in (search.repeats, search.duplicates, groups))
    return asked.races_by_our_metric or holds_out or beyond_grid_search


def _check_estimator(search: SweepCV) -> None:
    if not hasattr(search.estimator, "fit") or isinstance(search.estimator, type):
        raise InputError(f"estimator takes a classifier or a family's name, not {search.estimator!r}")
    if is_regressor(search.estimator):
        raise InputError(
            f"{type(search.estimator).__name__} is a regressor, and SweepCV takes classifiers of two classes"
        )
    if not (isinstance(search.error_score, Real) or search.error_score == "raise"):
        raise InputError(f"error_score is a number or 'raise', not {search.error_score!r}")
    if search.categorical is not None and np.size(search.categorical):
        raise InputError("categorical is for families; an estimator gets X as it is")


def _estimator_events(x: Any, labels: Labels, routed: Routed, raced: str | None) -> Events:
    """X serves only to find copies of a row, where the folds are ours to deal."""
    if x is None:
        x = np.arange(len(labels.values))[:, None]
    elif isinstance(x, list) and isinstance(x[0], str):
        x = np.array(x, object)
    weight, groups = routed.score.get(raced or "", {}).get("sample_weight"), routed.split.get("groups")
    return events_from_arrays(x, labels.is_signal, weight, groups, origin_of(labels, weight, groups, None), True)
