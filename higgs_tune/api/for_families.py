"""From a SweepCV of a family, and the arguments of its `fit`, to a sweep that is ready to run."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from higgs_tune.api.arguments import (
    is_number,
    metric_options,
    metric_settings,
    origin_of,
    require_used,
    scheduler_of,
    space_of,
    splits_of,
    splitting_of,
)
from higgs_tune.api.labels import Labels
from higgs_tune.api.sweeps import FamilySweep, Outputs
from higgs_tune.api.unused_parameters import find_unused_by_family, find_unused_in_search, warn_about_unused
from higgs_tune.data.arrays import events_from_arrays
from higgs_tune.data.events import Events
from higgs_tune.data.folds import Splitting, adopt_splits, require_both_classes
from higgs_tune.errors import InputError, listing
from higgs_tune.estimators import scorers
from higgs_tune.estimators.metrics import BRIER, OURS, metric_of_scorer
from higgs_tune.models import find_family
from higgs_tune.scoring.confusion import FORMULAS
from higgs_tune.scoring.metrics import METRICS, Metric
from higgs_tune.search.plan import Plan

if TYPE_CHECKING:
    from higgs_tune.api.search import SweepCV


def family_sweep(search: SweepCV, x: Any, labels: Labels, params: dict[str, Any]) -> FamilySweep:
    family = find_family(search.estimator)
    others = params.keys() - {"sample_weight", "groups"}
    if others:
        raise InputError(f"a family's fit takes sample_weight and groups, not {listing(sorted(others))}")
    if search.return_train_score:
        raise InputError(
            "return_train_score is for scikit-learn estimators; a family's report shows its training scores"
        )
    groups, seed = params.get("groups"), search.seed or 0
    events, metric, splitting = family_inputs(search, x, labels, params.get("sample_weight"), groups)
    space = space_of(search, family.grid)
    proposer = space.in_terms_of(family).proposer(family)
    plan = Plan(proposer, metric, splitting, scheduler_of(search, True), search.select, seed)
    warn_about_unused(search, find_unused_in_search(search, space, plan, True), find_unused_by_family(search, plan))
    folds = None
    if not is_number(search.cv):
        listed = splits_of(search, events.x if isinstance(x, Mapping) else x, labels.values, {"groups": groups}, True)
        rising = [(np.sort(training), np.sort(held_out)) for training, held_out in listed]
        folds = adopt_splits(events, rising, splitting.duplicates, seed)
        require_both_classes(events, folds)
    return FamilySweep(plan, events, folds, Outputs(space.points, search.refit, bool(search.out)))


def family_inputs(
    search: SweepCV, x: Any, labels: Labels, weight: Any, groups: Any
) -> tuple[Events, Metric, Splitting]:
    marker = None if search.missing is None else repr(float(search.missing))
    origin = origin_of(labels, weight, groups, marker)
    events = events_from_arrays(x, labels.is_signal, weight, groups, origin, False, search.categorical)
    name = search.scoring or find_family(search.estimator).metric
    metric = _family_metric(search, name, metric_settings(search, labels, events.weight, "tuned"))
    return events, metric, splitting_of(search, is_number(search.cv), usual_repeats=3)


def _family_metric(search: SweepCV, name: Any, settings: Metric) -> Metric:
    options = metric_options(search)
    metric = None
    if isinstance(name, str) and name in METRICS:
        metric = scorers.our_metric(name, settings, options)
    elif isinstance(name, str) and name != BRIER:
        metric = metric_of_scorer(name, settings)
    if metric is None:
        names = dict.fromkeys([*METRICS, *OURS, *(name for name in FORMULAS if name != "recall_score")])
        raise InputError(f"a family's scoring is one of {listing(names, 30)}; other scorers need an estimator")
    require_used(options, [metric.name])
    return metric
