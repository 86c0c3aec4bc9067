"""What a worker does: score one trial on one fold, or refit the winner. Neither needs any earlier state."""

import time
from abc import abstractmethod
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np

from higgs_tune.data.shards import RowSelection, Shards
from higgs_tune.models.allocator import release_freed_memory
from higgs_tune.models.family import Family
from higgs_tune.models.inspection import Inspection, inspect
from higgs_tune.models.model import Model, fit_model
from higgs_tune.models.pipeline import MIN_STREAMED_BYTES, as_scores
from higgs_tune.runs.store import FoldResult
from higgs_tune.runs.tallies import DIVERGED_TALLY
from higgs_tune.search.fold_cache import clear_fold_caches, prepare_fold
from higgs_tune.search.plan import Plan
from higgs_tune.search.score_sheet import ScoreSheet
from higgs_tune.search.units import Cell, Unit


class SelfScoring(Family):
    """A family that holds its own data, and scores a unit in its own way."""

    @abstractmethod
    def score_unit(self, plan: Plan, shards: Shards, unit: Unit) -> FoldResult: ...


def make_unit(plan: Plan, shards: Shards, cells: Sequence[Cell], split: int) -> Unit:
    effort = max(plan.family.effort(cell.own) for cell in cells)
    return Unit(tuple(cells), split, effort, peak_memory(plan, shards, cells))


def peak_memory(plan: Plan, shards: Shards, cells: Sequence[Cell]) -> int:
    """In bytes. Engines run fewer fits at once on a large table."""
    rows, features, steps = shards.rows, len(shards.schema.features), cells[0].steps
    fit = max(plan.family.memory(rows, features, cell.own) for cell in cells)
    prepared = 24 * rows * features * (steps.get("transform", "none") != "none")
    return (1 << 28) + (fit + prepared) * (4 if steps.get("kinematics") else 1)


def score_unit(plan: Plan, shards: Shards, unit: Unit) -> FoldResult:
    if isinstance(plan.family, SelfScoring):
        return plan.family.score_unit(plan, shards, unit)
    training, rows = shards.split_rows(unit.split)
    prepared = prepare_fold(plan, shards, unit.split, unit.cells[0].steps, training)
    sheet = ScoreSheet(plan, shards, unit.split, rows)
    x: Any = RowSelection.from_rows(shards, rows) if prepared.is_streamed else shards.features(rows)

    started, judging = time.perf_counter(), 0.0
    for position, raw in prepared.score_cells(plan.family, x, [cell.own for cell in unit.cells]):
        paused, cell = time.perf_counter(), unit.cells[position]
        if raw is None:
            sheet.tallies[cell.key] = DIVERGED_TALLY
            continue
        sheet.add(cell, as_scores(raw))
        judging += time.perf_counter() - paused
    seconds = time.perf_counter() - started - judging
    if prepared.is_streamed:
        release_freed_memory()
    if len(sheet.tallies) != len(unit.cells):
        raise ValueError(f"the family scored {len(sheet.tallies)} of {len(unit.cells)} cells")
    return sheet.result(seconds)


def refit(plan: Plan, shards: Shards, cell: Cell, threads: int = 1) -> tuple[Model, Inspection]:
    """The model to save, at the family's own cut: fitted on all rows, or made of the folds' models."""
    clear_fold_caches(shards)
    fit = partial(
        fit_model, shards, family=plan.family, steps=cell.steps, params=cell.own, setting=plan.setting(shards.schema)
    )
    if shards.fold_by is None:
        model = fit(np.arange(shards.rows), threads=threads)
    else:
        trainings = [shards.split_rows(split)[0] for split in range(shards.splits.count)]
        with ThreadPoolExecutor(threads) as pool:  # one thread for each, as in the sweep, for the same scores
            model = Model.of_folds(list(pool.map(fit, trainings)), shards.fold_by)
    inspection = inspect(model, shards, plan.seed)
    release_final_fit_memory(shards)
    return model, inspection


def release_final_fit_memory(shards: Shards) -> None:
    """On a large table, so that the driver's statistics and tables do not come on top of freed pages."""
    if sum(matrix.nbytes for matrix in shards.matrices()) >= MIN_STREAMED_BYTES:
        release_freed_memory()
