"""A finished run ranked by another metric, from its stored folds and without a refit."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from higgs_tune.errors import InputError, listing
from higgs_tune.report.page import Page, PagePart, Text, with_error
from higgs_tune.report.ranking_table import all_cells, at_which_cut, best_cells, varying_axes
from higgs_tune.report.rates import cells_are_weighted
from higgs_tune.report.search_figures import Search
from higgs_tune.runs.folder import open_scoreboard
from higgs_tune.runs.result import STOPPED, CellResult, Result
from higgs_tune.runs.scoreboard import Scoreboard
from higgs_tune.scoring.metrics import Metric
from higgs_tune.scoring.yield_weights import require_yield_weights
from higgs_tune.search.racing import Z, gaps_to
from higgs_tune.search.space import show_params
from higgs_tune.selection.ranking import rank
from higgs_tune.selection.stopped import with_winner_then


def override_metric(run_metric: Metric, changes: dict[str, Any]) -> Metric:
    """Apply the options of `report` or `compare`. An `fn_cost` without a metric name selects the cost."""
    implied_name = {"name": "cost"} if "fn_cost" in changes else {}
    metric = run_metric.changed(**implied_name | changes)
    if metric.name != "cost" and metric.fn_cost != run_metric.fn_cost:
        raise InputError(f"--fn-cost belongs to --metric cost, not to {metric.name}")
    if not metric.uses_cut and metric.cut != run_metric.cut:
        raise InputError(f"--cut has no effect on {metric.name}, which uses no cut; add a --metric that does")
    return metric


def rerank(folder: Path, result: Result, metric: Metric) -> tuple[Page, list[PagePart]]:
    """Also the parts that fit a terminal."""
    setup = result.setup
    require_yield_weights(metric, setup.data.origin)
    with open_scoreboard(folder, result, metric) as board:
        cells = rank([board.scored(cell, cell.folds) for cell in result.cells], board, setup.select)
        cells = with_winner_then(cells, board)
        undecided = list(_stopped_too_early(cells, board, setup.data.positives))
        rounded_scores = board.needs_histograms and not metric.tuned
    simulated = " on SIMULATED events" * setup.data.origin.simulated
    made_for, direction = result.metric.title, "lower" if metric.sign > 0 else "higher"
    parts: list[PagePart] = [
        Text(f"Winner by {metric.title}{simulated}: {show_params(cells[0].params)}", "verdict"),
        Text(f"It scores {with_error(cells[0].mean, cells[0].se)}{at_which_cut(metric)}; {direction} is better."),
        Text(
            "That is a mean over held-out folds, for comparing cells (combinations of hyperparameter values).", "note"
        ),
        Text(f"It includes the luck of winning, so do not quote it: sweep again by {metric.name} for that.", "note"),
        Text(f"Nothing was refitted: the fits, and the saved model, are still those made for {made_for}.", "note"),
    ]
    if rounded_scores:
        parts.append(Text("It was worked out from rounded scores, and can be some percent off.", "note"))
    if undecided:
        axes = varying_axes(cells)
        names = listing((show_params({name: cell.params.get(name) for name in axes}) for cell in undecided), 3)
        advice = "Run the sweep again with --scheduler none to complete them"
        parts.append(Text(f"{len(undecided):,} cells were stopped too early to judge: {names}. {advice}.", "flag"))
    elif any(cell.state == STOPPED for cell in cells):
        parts.append(Text("No cell was stopped too early to judge: each is clearly behind by this metric too."))
    table = all_cells(cells, metric, setup.scheduler, cells_are_weighted(result, metric))
    title = f"{setup.family} on {setup.data.origin.source}, re-ranked"
    page = Page(title, [*parts, *table, *Search(cells, metric).parts()], setup.data.origin)
    return page, [*parts, *best_cells(cells, metric, most=5)]


def _stopped_too_early(cells: Sequence[CellResult], board: Scoreboard, signal_rows: int) -> Iterator[CellResult]:
    stopped = [cell for cell in cells if cell.state == STOPPED]
    for folds in sorted({cell.folds for cell in stopped}, reverse=True):
        group = [cell for cell in stopped if cell.folds == folds]
        keys = [cell.key for cell in (cells[0], *group)]
        losses = board.losses(keys, folds)
        if board.has_blocks:
            behind = gaps_to(0, losses, board.block_sums(keys, folds), board.splits, signal_rows).hopeless()
        else:  # unpaired errors, which are wider; a metric with no cut has none
            errors = np.array([board.standing(key, board.order[:folds]).error for key in keys])
            behind = losses.mean(axis=1) - losses[0].mean() > Z * np.hypot(errors, errors[0])
        yield from (cell for cell, judged in zip(group, behind[1:], strict=True) if not judged)
