"""Random folds on rows in date order train on the future. One forward split tests whether that flatters the score."""

import shlex
from contextlib import suppress
from dataclasses import replace

import numpy as np

from higgs_tune.data.events import Events, class_sums
from higgs_tune.data.folds import SplitRows
from higgs_tune.data.shards import Shards
from higgs_tune.errors import SweepError
from higgs_tune.runs.result import Flag
from higgs_tune.runs.store import FoldResult
from higgs_tune.scoring.blocks import jackknife_error
from higgs_tune.scoring.metrics import YIELDED, Metric
from higgs_tune.search.plan import Plan
from higgs_tune.search.units import Cell, Engine
from higgs_tune.search.work import make_unit, peak_memory, score_unit
from higgs_tune.selection.out_of_fold import OutOfFold

_MIN_TEST_FRACTION = 0.2
_MIN_CLASS_ROW_COUNT = 10  # on each side of the split
_Z_THRESHOLD = 2.5  # standard errors; set by benchmarks/coverage.py


def check_forward_split(
    plan: Plan, events: Events, shards: Shards, cell: Cell, out_of_fold: OutOfFold | None, engine: Engine
) -> Flag:
    """Return a `drift` flag if `cell` is clearly worse on a forward split than `out_of_fold`, else `time_order`.

    `out_of_fold` is None under a scorer that gives no score for each row.
    """
    situation = describe_row_order(events)
    remedy = f"To measure the model on later rows, sweep with --time {shlex.quote(events.ordered_by[0])}."

    # The fit gets about as many rows as a fold's, so that only their order differs.
    is_late = find_late_rows(events, max(_MIN_TEST_FRACTION, shards.splits.test_share))
    result = None
    if out_of_fold and _has_both_classes(events, is_late) and _has_both_classes(events, ~is_late):
        result = fit_forward_split(plan, shards, cell, is_late, engine)
    if out_of_fold is None or result is None or cell.key not in result.scores:
        return Flag("time_order", f"{situation} A forward split could not be scored. {remedy}")

    _, packed_scores = result.scores[cell.key]
    forward_scores = np.full(len(is_late), np.nan, out_of_fold.scores.dtype)
    forward_scores[is_late] = np.frombuffer(packed_scores, out_of_fold.scores.dtype)
    # AUC uses every row's rank, so it shows a drift that a count at one cut has too few events for.
    metrics = [plan.metric] if plan.metric.has_formula and plan.metric.name != "auc" else []
    for metric in [*metrics, Metric("auc")]:
        if values := _find_clear_loss(out_of_fold, forward_scores, metric, plan.family.signed):
            random_value, forward_value = values
            finding = (
                f"Trained on the earlier rows, the model scores {metric.title} {forward_value:,.5g} on the latest "
                f"{is_late.mean():.0%}, clearly worse than {random_value:,.5g} on random folds."
            )
            return Flag("drift", f"{situation} {finding} {remedy}")
    return Flag("time_order", f"{situation} One forward split did not score clearly worse. {remedy}")


def _find_clear_loss(
    out_of_fold: OutOfFold, forward_scores: np.ndarray, metric: Metric, signed: bool
) -> tuple[float, float] | None:
    """Return the metric on random folds and on the forward split, if the latter is worse beyond chance."""
    cut = out_of_fold.cut_for(metric) if metric.uses_cut else 0.0
    late_scores = np.where(np.isnan(forward_scores), np.nan, out_of_fold.scores[0])
    overall, late, forward = (
        _compute_jackknife_losses(out_of_fold, scores, metric, cut, signed)
        for scores in (out_of_fold.scores[0], late_scores, forward_scores)
    )

    def is_clearly_worse_than(reference: np.ndarray) -> bool:
        difference = forward - reference
        return bool(difference[0] > _Z_THRESHOLD * jackknife_error(difference[1:]))

    # The paired test on the late rows has more power, but also finds losses too small to leave the interval.
    is_outside_interval = forward[0] - overall[0] > 2 * jackknife_error(overall[1:])
    if is_outside_interval and (is_clearly_worse_than(overall) or is_clearly_worse_than(late)):
        return metric.sign * overall[0], metric.sign * forward[0]
    return None


def _has_both_classes(events: Events, mask: np.ndarray) -> bool:
    weights = [weight for weight in (events.weight, events.ams_weight) if weight is not None]
    has_weight = all(class_sums(events.y, mask * weight).min() > 0 for weight in weights)
    return has_weight and class_sums(events.y, mask).min() >= _MIN_CLASS_ROW_COUNT


def describe_row_order(events: Events) -> str:
    return (
        f"The rows are in the order of {events.ordered_by[0]}, but the folds ignore it, so fits trained on later rows."
    )


def find_late_rows(events: Events, fraction: float) -> np.ndarray:
    assert events.row_time is not None
    return np.asarray(events.row_time > np.quantile(events.row_time, 1 - fraction, method="lower"))


def fit_forward_split(plan: Plan, shards: Shards, cell: Cell, is_late: np.ndarray, engine: Engine) -> FoldResult | None:
    """Train `cell` on the other rows, and score those where `is_late`. Return None if the fit fails."""
    rows = np.flatnonzero(~is_late), np.flatnonzero(is_late)
    with suppress(SweepError):  # a cell that fits the folds may fail on other rows, which must not end the sweep
        return engine.submit("the forward split", peak_memory(plan, shards, [cell]), _score_split, cell, rows)()
    return None


def _score_split(plan: Plan, shards: Shards, cell: Cell, rows: SplitRows, threads: int = 1) -> FoldResult:
    split = shards.splits.count  # a new index, since workers cache prepared rows by split
    return score_unit(plan, replace(shards, listed=[rows] * (split + 1)), make_unit(plan, shards, [cell], split))


def _compute_jackknife_losses(
    out_of_fold: OutOfFold, scores: np.ndarray, metric: Metric, cut: float, signed: bool
) -> np.ndarray:
    """Return the loss of the rows with `scores`, and then that without each block, at one fold's class weights."""
    y, weight, splits = out_of_fold.y, out_of_fold.weight, out_of_fold.splits
    all_weights = np.ones(len(y)) if weight is None else weight
    scored_totals = class_sums(y, all_weights * ~np.isnan(scores))
    if scored_totals.min() <= 0:  # as a holdout may leave the late rows
        return np.full(splits.blocks + 1, np.nan)
    if metric.name not in YIELDED:  # those rescale to the whole file themselves
        signal_factor, background_factor = class_sums(y, all_weights) * splits.test_share * splits.count / scored_totals
        weight = all_weights * np.where(y, signal_factor, background_factor)
    table = replace(out_of_fold, scores=scores[None], weight=weight).sum_terms_by_block(metric, cut, signed)
    return np.append(table.on_all(), table.without_each_block())
