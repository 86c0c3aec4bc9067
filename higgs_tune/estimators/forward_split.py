"""The forward-split test for a scorer that gives only fold scores. `selection/time_order.py` has the usual one."""

import numpy as np
from scipy.special import stdtrit

from higgs_tune.data.events import Events
from higgs_tune.data.shards import Shards
from higgs_tune.runs.result import Flag
from higgs_tune.scoring.metrics import NUMBERS
from higgs_tune.search.plan import Plan
from higgs_tune.search.units import Cell, Engine
from higgs_tune.selection.time_order import describe_row_order, find_late_rows, fit_forward_split

_CONFIDENCE = 0.99  # one-sided; high because, unlike stratified folds, the late rows have a class ratio of their own


def check_forward_score(
    plan: Plan, events: Events, shards: Shards, cell: Cell, fold_scores: np.ndarray, engine: Engine
) -> Flag | None:
    """Return a `drift` flag if `cell` scores below the prediction interval of `fold_scores` on the latest rows.

    Otherwise return a `time_order` flag, or None if those rows cannot be scored.
    """
    fold_count = len(fold_scores)
    # As many rows as in a fold, since a scorer may be a sum.
    is_late = find_late_rows(events, shards.splits.test_share)
    if len(np.unique(events.y[is_late])) < 2:
        return None
    result = fit_forward_split(plan, shards, cell, is_late, engine)
    if result is None or "error" in (result.tallies[cell.key].extras or {}):
        return None
    forward_score = float(result.tallies[cell.key].numbers[NUMBERS.index("score")])
    if np.isnan(forward_score):
        return None
    margin = stdtrit(fold_count - 1, _CONFIDENCE) * fold_scores.std(ddof=1) * np.sqrt(1 + 1 / fold_count)
    column = events.ordered_by[0]
    situation = describe_row_order(events)
    remedy = f"To measure the model on later rows, sort the rows by {column} and pass cv=TimeSeriesSplit()."
    if forward_score >= fold_scores.mean() - margin:
        return Flag("time_order", f"{situation} One forward split did not score clearly worse. {remedy}")
    finding = (
        f"Trained on the earlier rows, the model scores {forward_score:,.5g} on the latest {is_late.mean():.0%}, "
        f"clearly worse than {fold_scores.mean():,.5g} on random folds."
    )
    return Flag("drift", f"{situation} {finding} {remedy}")
