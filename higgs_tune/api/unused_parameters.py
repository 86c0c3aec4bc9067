"""Warns about parameters of SweepCV and AutoClassifier that have no effect in combination with the others."""

import math
from collections.abc import Iterator
from numbers import Real
from typing import TYPE_CHECKING

from higgs_tune.api.grids import Space
from higgs_tune.caller_warnings import warn_caller
from higgs_tune.data.events import DEFAULT_MISSING
from higgs_tune.estimators.scorers import MetricScorer, Scoring
from higgs_tune.models.family import Family
from higgs_tune.scoring.metrics import Metric
from higgs_tune.search.plan import Plan
from higgs_tune.search.space import Range

if TYPE_CHECKING:
    from higgs_tune.api.search import SweepCV

Unused = Iterator[tuple[str, str]]  # a parameter's name, and the reason
_FN_COST_REASON = "neither the score nor the cut depends on it; scoring='cost' uses it"


def warn_about_unused(search: SweepCV, *findings: Unused) -> None:
    for unused in findings:
        for name, reason in unused:
            warn_caller(f"{name}={getattr(search, name)!r} has no effect: {reason}.")


def find_unused_in_search(search: SweepCV, space: Space, plan: Plan, has_leading_score: bool) -> Unused:
    if search.random_state is not None and not space.is_sampled:
        yield "random_state", "it seeds only the draws of n_iter; seed is for folds, Optuna and estimators"
    if has_leading_score and not callable(search.refit):
        return
    reason = "refit chooses the winner" if callable(search.refit) else "refit=False names no score to rank by"
    if search.scheduler not in ("race", plan.scheduler):
        yield "scheduler", f"{reason}, so every cell runs on every fold"
    if search.select != "best":
        yield "select", reason


def find_unused_by_family(search: SweepCV, plan: Plan) -> Unused:
    if search.fn_cost is not None and not (_uses_fn_cost(plan.metric) or _family_may_read_fn_cost(search, plan)):
        yield "fn_cost", _FN_COST_REASON
    if isinstance(search.error_score, Real) and not math.isnan(search.error_score):
        yield "error_score", "a family's diverged cell scores NaN, and any other failure raises SweepError"


def find_unused_by_estimator(search: SweepCV, scoring: Scoring, has_size_axis: bool) -> Unused:
    names = [scorer.metric.name for scorer in scoring.scorers.values() if isinstance(scorer, MetricScorer)]
    if search.fn_cost is not None and not (_uses_fn_cost(scoring.metric) or "cost" in names):
        yield "fn_cost", _FN_COST_REASON
    if search.missing not in (None, float(DEFAULT_MISSING)):
        yield "missing", "it is for families, and an estimator gets X unchanged"
    if search.positive is not None and search.positive != scoring.signal:
        yield "positive", f"the scorer has its own pos_label, {scoring.signal!r}"
    if search.select == "simplest" and not has_size_axis:
        yield "select", "an estimator's cells are ordered by their number of trees or neighbours, and no axis sets one"


def _uses_fn_cost(metric: Metric) -> bool:
    tunes_cut_for_cost = metric.cut == "tuned" and not metric.uses_cut and metric.name not in ("recall", "rejection")
    return metric.name == "cost" or tunes_cut_for_cost


def _family_may_read_fn_cost(search: SweepCV, plan: Plan) -> bool:
    """A user's family gets it with its `Setting`. Ours read it under `vote="cost"` or `cut="cost"`."""
    axes = [axis for grid in plan.proposer.grids for axis in grid.values() if not isinstance(axis, Range)]
    return isinstance(search.estimator, Family) or any("cost" in axis for axis in axes)
