"""`auto`'s race. It also keeps what a blend may want: the whole portfolio, and cells that lead by a smooth measure."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from higgs_tune.runs.result import COMPLETE, CellResult
from higgs_tune.scoring.metrics import NUMBERS
from higgs_tune.search.race import Race
from higgs_tune.search.stopping import SECONDS, FitRecord, StoppingXgb, get_fitted_params
from higgs_tune.search.units import Cell, Round, Trial, Unit
from higgs_tune.search.work import make_unit

_FINALISTS = 8  # by log loss, besides the leader


class AutoRace(Race):
    @property
    def family(self) -> StoppingXgb:
        assert isinstance(self.plan.family, StoppingXgb)
        return self.plan.family

    def run_whole(self, cells: Sequence[Cell], title: str, stop_at: float | None) -> Iterator[Round]:
        """Score every cell on every fold."""
        plan, self.plan = self.plan, replace(self.plan, scheduler="none")
        yield from self.run(cells, title, stop_at)
        self.plan = plan

    def _missing(self, cells: Sequence[Cell], folds: int) -> list[Unit]:
        """In the order proposed, so that a deadline cuts off the least promising."""
        place = {cell.key: at for at, cell in enumerate(cells)}
        return sorted(super()._missing(cells, folds), key=lambda unit: place[unit.cells[0].key])

    def _raced(self, alive: list[Cell], folds: int, incumbent: Cell | None) -> np.ndarray:
        """The race's tolerance ends a contest between near equals, but their small gains add up in a blend."""
        kept = super()._raced(alive, folds, incumbent)
        smooth = np.array([self.smooth_loss(cell, folds) for cell in alive])
        if smooth.min() < min((self.smooth_loss(cell, folds) for cell in self.finalists()), default=np.inf):
            best = alive[smooth.argmin()]
            kept |= [cell.trial == best.trial for cell in alive]
        return kept

    def smooth_loss(self, cell: Cell, folds: int) -> float:
        """The metric, or AUC in place of one that counts a few events."""
        if self.plan.metric.name in ("ap", "logloss", "mse"):
            return float(self._means([cell], folds)[0])
        return -self._mean_of("auc", cell, folds)

    def _mean_of(self, name: str, cell: Cell, folds: int) -> float:
        return float(self.board.store.numbers(cell.key, self.board.order[:folds])[:, NUMBERS.index(name)].mean())

    def finalists(self) -> list[Cell]:
        """Of the best trials and the leader's, the complete cell with the lowest log loss."""
        complete = [cell for cell, (state, _) in self._outcomes.items() if state == COMPLETE]
        best: dict[Trial, Cell] = {}
        for cell in sorted(complete, key=lambda cell: self._mean_of("logloss", cell, self.splits)):
            best.setdefault(cell.trial, cell)
        leader = self.leader()
        return list(dict.fromkeys([*list(best.values())[:_FINALISTS], best[leader.trial]])) if leader else []

    def leader_error(self) -> float:
        leader = self.leader()
        assert leader is not None
        return self._gaps([leader.key], self.board.losses([leader.key], self.splits), 0).error

    def facts(self, cell: Cell, name: str) -> list[Any]:
        """One of the `extras` of a stopping fit, for each split that has it."""
        return [extras[name] for _, extras in sorted(self.board.store.extras(cell.key).items())]

    def get_records(self, cell: Cell) -> dict[int, FitRecord]:
        """By split."""
        return {split: FitRecord.from_extras(extras) for split, extras in self.board.store.extras(cell.key).items()}

    def label_result(self, result: CellResult) -> CellResult:
        """Return the result of a cell in this race with the parameters that its folds were fitted with."""
        return with_fitted_params(result, list(self.get_records(self.cells[result.key]).values()))

    def get_replay_cell(self, cell: Cell, split: int) -> Cell:
        """Return a cell that repeats the stored fit on `split`: exactly, unless the time limit changed that fit."""
        record = self.get_records(cell)[split]
        if record.hurried:
            return cell
        params = {name: value for name, value in cell.own.items() if name != SECONDS}
        return replace(cell, own=params | {"n_estimators": record.trees})

    def rescore(self, cell: Cell) -> Iterator[Round]:
        splits = sorted(set(range(self.splits)) - self.board.store.splits_with_scores(cell.key))
        units = [make_unit(self.plan, self.shards, [self.get_replay_cell(cell, split)], split) for split in splits]
        if units:
            yield self._round("the winner's scores", units, [cell], None)


def with_fitted_params(result: CellResult, records: Sequence[FitRecord]) -> CellResult:
    """Return `result` with what `records` fitted as its `params`, and its proposal as `requested_params`."""
    requested = result.requested_params or result.params
    fitted = get_fitted_params(requested, records)
    return replace(result, params=fitted, requested_params=None if fitted == requested else requested)
