"""The sweeps behind SweepCV. They search as the command line does, and pick the winner from `cv_results_`."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from higgs_tune.api import results
from higgs_tune.api.advice import translate_flag, translate_flags
from higgs_tune.api.pages import search_page
from higgs_tune.api.results import Extras, Row
from higgs_tune.caller_warnings import warn_caller
from higgs_tune.commands.sweep import AllDiverged, Sweep
from higgs_tune.data.events import Events
from higgs_tune.data.folds import Folds
from higgs_tune.errors import InputError
from higgs_tune.estimators.fold_scores import FoldRace, FoldScoreboard, LinearRace, corrected_by_folds
from higgs_tune.estimators.forward_split import check_forward_score
from higgs_tune.estimators.leaks import find_leak_flags
from higgs_tune.estimators.metrics import ANY, ScorerMetric
from higgs_tune.estimators.plan import EstimatorPlan
from higgs_tune.models.family import Params
from higgs_tune.runs import tables
from higgs_tune.runs.result import COMPLETE, CellResult, Curves, Cut, Flag, Interval, Result
from higgs_tune.runs.scoreboard import Scoreboard
from higgs_tune.runs.store import Store
from higgs_tune.search.plan import Plan
from higgs_tune.search.race import Race
from higgs_tune.search.units import Engine
from higgs_tune.selection import record
from higgs_tune.selection.correction import corrected_score
from higgs_tune.selection.out_of_fold import OutOfFold
from higgs_tune.selection.ranking import rank
from higgs_tune.selection.small_samples import flag_few_events_for_scorer


@dataclass(frozen=True)
class Outputs:
    """What SweepCV wants of a sweep, besides its plan."""

    points: list[Params] | None  # as the user spelt them; None where Optuna proposes them
    refit: bool | str | Callable[[dict[str, Any]], int]
    writes: bool  # a run folder
    several: bool = False  # scorers


class TabledSweep(Sweep):
    """After `run`, it has `cv_results` and `best_index`."""

    cv_results: dict[str, Any]
    best_index: int | None
    leading: str | None = ANY  # the name of the score that picks the winner

    def __init__(self, plan: Plan, events: Events, folds: Folds | None, outputs: Outputs) -> None:
        self.outputs = outputs
        super().__init__(plan, events, folds)

    def _result(self, cells: list[CellResult], race: Race, winner: OutOfFold, engine: Engine) -> Result:
        return translate_flags(super()._result(cells, race, winner, engine))

    def _choose(self, race: Race, rows: list[Row], first_of_equals: bool) -> list[CellResult] | None:
        """The ranked cells, if the winner has a score on every split."""
        self.best_index = None
        if callable(self.outputs.refit):
            self.best_index = _index_from(self.outputs.refit, self.cv_results)
        elif self.leading is None:
            return None
        elif first_of_equals or race.leader() is None:
            self.best_index = int(self.cv_results[f"rank_test_{self.leading}"].argmin())

        chosen = None if self.best_index is None else rows[self.best_index].cell
        if self.leading is None:
            return None
        errors = self.cv_results[f"se_test_{self.leading}"] = np.full(len(rows), np.nan)
        if chosen and chosen.state != COMPLETE:
            return None
        cells = rank(race.results(), race.board, self.plan.select, chosen.key if chosen else None)
        by_key = {cell.key: cell.se for cell in cells}
        errors[:] = np.array([by_key[row.cell.key] for row in rows], float)
        if chosen is None:
            self.best_index = [row.cell.key for row in rows].index(cells[0].key)
        return cells


def _index_from(choose: Callable[[dict[str, Any]], int], cv_results: dict[str, Any]) -> int:
    index = choose(cv_results)
    if not isinstance(index, Integral):
        raise TypeError(f"refit must return the index of a cell, not {index!r}")
    if not 0 <= index < len(cv_results["params"]):
        raise IndexError(f"refit returned {index}, but there are {len(cv_results['params'])} cells")
    return int(index)


class FamilySweep(TabledSweep):
    refit_seconds = 0.0

    def conclude(self, race: Race, engine: Engine) -> tuple[Result, Any, Any]:
        rows = self._rows(race)
        self.cv_results = results.cv_results(rows, race.splits, [ANY], False, np.nan)
        cells = self._choose(race, rows, first_of_equals=False)
        if cells is None:
            raise AllDiverged("every cell diverged, or refit chose one that did; try smaller values of step")
        if not (self.outputs.refit or self.outputs.writes):
            winner = self._out_of_fold(race.cells[cells[0].key], race, engine)
            return self._result(cells, race, winner, engine), None, winner
        started = time.perf_counter()
        conclusion = self._refit_winner(cells, race, engine)
        self.refit_seconds = time.perf_counter() - started
        return conclusion

    def _rows(self, race: Race) -> list[Row]:
        times: dict[str, Extras] = {}
        for key, split, seconds in race.board.store.fits():
            if key in race.cells:
                times.setdefault(race.cells[key].trial.key, {})[split] = {"fit_time": seconds}
        scored = {cell.key: cell for cell in race.results()}
        points = list(self.plan.proposer.examples()) if self.outputs.points else [c.params for c in scored.values()]
        rows = []
        for spelt, point in zip(self.outputs.points or points, points, strict=True):
            (cell,) = self.plan.cells([point], self.shards.schema)
            own = times.get(cell.trial.key, {})
            extras = results.with_scores_of(scored[cell.key], own, race.board.order, self.plan.metric.sign)
            rows.append(Row(spelt, scored[cell.key], extras))
        return rows


class EstimatorSweep(TabledSweep):
    """It leaves the refit to its caller, and saves no model, which could only be a pickle."""

    plan: EstimatorPlan
    score_type = "<f8"
    several: bool  # scores, after `run`

    def _data_flags(self) -> list[Flag]:
        return []  # only the winner's scores show whether the estimator uses a leaking column

    def _check_time_order(self, cells: list[CellResult], race: Race, engine: Engine) -> list[Flag]:
        flags = super()._check_time_order(cells, race, engine)
        if not flags or race.board.has_blocks:
            return flags
        cell = race.cells[cells[0].key]
        forward_flag = check_forward_score(self.plan, self.events, self.shards, cell, np.array(cells[0].scores), engine)
        return [forward_flag] if forward_flag else flags

    def _importance(self, race: Race, winner: CellResult) -> None:
        return None  # its columns need not be ours to shuffle

    def race(self, store: Store) -> Race:
        plan, splits = self.plan, self.folds.splits
        if not plan.estimator.scoring.methods:
            return FoldRace(plan, self.shards, FoldScoreboard(store, splits, plan.metric))
        return (LinearRace if plan.metric.name == ANY else Race)(
            plan, self.shards, Scoreboard(store, splits, plan.metric)
        )

    def conclude(self, race: Race, engine: Engine) -> tuple[Result, Any, Any]:
        result, winner = self._evaluate_winner(race, engine)
        if result.corrected.mean is not None:
            leak_flags = find_leak_flags(self.plan.estimator.inputs, self.events, winner)
            result = replace(result, flags=result.flags + [translate_flag(flag) for flag in leak_flags])
        return result, None, winner

    def _evaluate_winner(self, race: Race, engine: Engine) -> tuple[Result, OutOfFold | None]:
        inputs, scoring = self.plan.estimator.inputs, self.plan.estimator.scoring
        rows, missing = self._rows(race), np.nan if inputs.error_score == "raise" else float(inputs.error_score)
        results.tell_of_failures(rows, missing)
        from_callable = results.names_of_dict_scorer(rows)
        names = from_callable or list(scoring.scorers) or [ANY]
        self.several = self.outputs.several or bool(from_callable)
        self.leading = scoring.leading if self.several else ANY
        self.cv_results = results.cv_results(rows, race.splits, names, inputs.train_scores, missing)
        _warn_of_scores_that_are_not_finite(self.cv_results, names)

        cells = self._choose(race, rows, first_of_equals=self.plan.select == "best")
        if cells is None and scoring.metric.cut == "tuned":
            raise InputError("no cut can be tuned, since the best cell failed on a split; try error_score='raise'")
        if cells is None:
            return self._bare_result(race.results(), Interval(), race, engine), None
        if isinstance(race.board, FoldScoreboard):
            corrected = corrected_by_folds(cells, race.board, self.plan.seed)
            return self._bare_result(cells, corrected, race, engine), None
        winner = self._out_of_fold(race.cells[cells[0].key], race, engine)
        if isinstance(scoring.metric, ScorerMetric):
            by_fold = [extras.get("constant", np.nan) for extras in race.board.store.extras(cells[0].key).values()]
            constants = [float(np.mean(by_fold))] if np.isfinite(by_fold).all() else []
            corrected = corrected_score(cells, race.board, winner, self.plan.seed, constants)
            return self._bare_result(cells, corrected, race, engine), winner
        return self._result(cells, race, winner, engine), winner

    def _rows(self, race: Race) -> list[Row]:
        scored, board = {cell.key: cell for cell in race.results()}, race.board
        rows = []
        for point in self.outputs.points or [race.cells[key].own for key in scored]:
            cell = scored[self.plan.key(point)]
            stored = board.store.extras(cell.key)
            extras = {split: stored[split] for split in board.order[: cell.folds]}
            if self.plan.metric.tuned:
                extras = results.with_scores_of(cell, extras, board.order, self.plan.metric.sign)
            rows.append(Row(point, cell, extras))
        return rows

    def _bare_result(self, cells: list[CellResult], corrected: Interval, race: Race, engine: Engine) -> Result:
        """For a scorer that says nothing about cuts, or about what a constant would score."""
        unknown: Any = None
        flags: list[Flag] = []
        if corrected.mean is not None:
            flags += flag_few_events_for_scorer(self.events, self.folds, corrected)
            flags += map(translate_flag, self._check_time_order(cells, race, engine))
        return Result(
            setup=self.setup,
            cells=cells,
            corrected=corrected,
            cut=Cut(0.5, 0.5, False, unknown, unknown),
            constants={},
            flags=flags,
            curves=Curves([], [], [], [], [], 0, 0),
            distributions={},
            importance=None,
            engine=engine.name,
            work=race.board.store.work(),
            command=record.command(),
            versions=record.versions(),
        )

    def name_features(self, names: list[str]) -> None:
        """The events that it races on may hold no more than each row's number."""
        self.setup = replace(self.setup, data=replace(self.setup.data, features=names, missing_values=0))

    def _write(self, out: Path, result: Result, model: Any, winner: Any, store: Store) -> None:
        if winner is not None:
            tables.write_out_of_fold(out / tables.OUT_OF_FOLD, self.events, winner.scores)
        self._write_result(out, result, search_page(result, by_family=False), store)


def _warn_of_scores_that_are_not_finite(cv_results: dict[str, Any], names: list[str]) -> None:
    for name in names:
        cells = np.count_nonzero(~np.isfinite(cv_results[f"partial_mean_test_{name}"]))
        if cells:
            warn_caller(f"One or more of the test scores are non-finite: {name} of {cells} cells")
