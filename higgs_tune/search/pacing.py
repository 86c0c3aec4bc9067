"""`auto`'s waves: what to try next, how many seconds each fit may take, and when to end."""

import math
import time
from collections.abc import Iterator
from dataclasses import replace
from statistics import median

import numpy as np

from higgs_tune.models.family import Params
from higgs_tune.search.auto import AutoProposer
from higgs_tune.search.auto_race import AutoRace
from higgs_tune.search.proposers import History
from higgs_tune.search.stopping import SECONDS
from higgs_tune.search.units import Cell, Round
from higgs_tune.search.waves import Waves

PATIENCE = 30  # points from TPE without a useful gain, after which the search ends
_USEFUL_GAIN = 0.1  # standard errors of the score
_LEAST_ALLOWANCE = 0.25
_FIRST_SHARE, _FIRST_SECONDS = 0.4, 8.0  # the first point may take the larger of these from the search's time
_TPE_SHARE = 0.05  # of the budget, for one fit of five
# What follows the search takes so long on an idle core: once, for each held-out score, and for each value in the table.
_END_SECONDS, _END_PER_SCORE, _END_PER_VALUE = 0.9, 1e-6, 5e-9
_END_WITH_RIVALS = 0.4  # more, to stop the fits under way and to compare and blend several points
# Joining, exporting and inspecting the saved model take longer for each tree of a fit beyond the portfolio's count.
_END_PER_TREE = 1e-3
_PORTFOLIO_TREE_COUNT = 600
_MAX_END_FIT_COUNT = 2.5  # that time at most, in fits: on a small table, where growing a tree is quickest
_START = "start"  # in a proposal: its place in the portfolio


class PacedWaves(Waves):
    race: AutoRace

    def __init__(self, race: AutoRace, cpus: int, slowness: float = 1.0, final_fit_count: int = 0) -> None:
        """`slowness` is the wall time of a CPU second here, until fits have measured it.

        `final_fit_count` fold-sized fits follow the search, besides those of the saved model.
        """
        super().__init__(race)
        assert isinstance(race.plan.proposer, AutoProposer)
        self.proposer, self.cpus, self._slowness = race.plan.proposer, cpus, slowness
        self._final_fit_count = final_fit_count
        self.ended_early = False
        self._best, self._gained_at = math.inf, 0  # the last useful gain, and the number of points by then

    def stop_at(self) -> float | None:
        """The first point has no such limit, so that there is always a model. Its allowance keeps it in time."""
        return self._end_of_search() if self.race.leader() else None

    def _end_of_search(self) -> float:
        shards, leader = self.race.shards, self.race.leader()
        scores, values = shards.rows * shards.splits.repeats, shards.rows * len(shards.schema.features)
        once = _END_SECONDS + (_END_WITH_RIVALS if leader else 0)
        reserve = self._slowness * (once + _END_PER_SCORE * scores + _END_PER_VALUE * values)
        if leader:
            refit_count = 0 if keeps_fold_models(self.race) else self.race.splits if shards.fold_by else 2.5
            extra_tree_count = max(0, max(self.race.facts(leader, "trees")) - _PORTFOLIO_TREE_COUNT)
            reserve += self._slowness * _END_PER_TREE * extra_tree_count
            reserve += self._fit_seconds(leader) * (refit_count + self._final_fit_count)
        return (self.proposer.deadline or math.inf) - reserve

    def _fit_seconds(self, cell: Cell) -> float:
        cells = self.race.cells.items()
        return self.race.board.store.longest_fit(key for key, other in cells if other.trial == cell.trial)

    def propose(self, wave: int) -> list[Params]:
        starts = self._starts()
        if starts:
            return starts
        if len(self.proposed) - self._gained_at >= PATIENCE:
            self.ended_early = True
            return []
        leader = self.race.leader()
        allowance = _TPE_SHARE * self.proposer.budget * min(1, 5 / self.race.splits)
        while leader and allowance < self._fit_seconds(leader):
            allowance *= 2
        return [proposal | {SECONDS: _rounded(allowance)} for proposal in super().propose(wave)]

    def _starts(self) -> list[Params]:
        """Those that are due. One that was hurried is due again once there is twice the time for it."""
        race, left = self.race, self._end_of_search() - time.monotonic()
        leader, turns = race.leader(), math.ceil(race.splits / self.cpus)
        if not self.proposed:
            refit_count = 0 if keeps_fold_models(race) else turns if race.shards.fold_by else 1.25
            fit_count = turns + refit_count + self._final_fit_count
            seconds = min(left, max(_FIRST_SECONDS, _FIRST_SHARE * left)) / fit_count
            if not race.family.stops:  # a fixed n_estimators may be far beyond the portfolio's
                seconds = min(seconds, left / (fit_count + _MAX_END_FIT_COUNT))
            return [self.proposer.starts[0] | {_START: 0, SECONDS: _rounded(seconds)}]

        had = dict.fromkeys(range(len(self.proposer.starts)), 0.0)
        for proposal, cells in self.proposed:
            if _START in proposal:
                had[proposal[_START]] = proposal[SECONDS] if any(race.facts(cells[-1], "hurried")) else math.inf
        due = [place for place, seconds in had.items() if 2 * seconds < left / turns]
        # As many at once as can each have twice the leader's time, since a few good fits beat many poor ones.
        wanted = 2 * self._fit_seconds(leader) if leader else 0
        for count in range(len(due), 0, -1):
            seconds = 0.95 * left / math.ceil(count * race.splits / self.cpus)
            if count == 1 or seconds >= max(wanted, *(1.9 * had[place] for place in due[:count])):
                limit = {SECONDS: _rounded(min(seconds, _FIRST_SHARE * self.proposer.budget))}
                return [self.proposer.starts[place] | {_START: place} | limit for place in due[:count]]
        return []

    def cells(self, proposal: Params) -> list[Cell]:
        points = list(self.proposer.cells(proposal))
        # The allowance is part of a cell's key, as it may change the fit, but it is no axis.
        cells = self.plan.cells([point | {SECONDS: proposal[SECONDS]} for point in points], self.race.shards.schema)
        return [replace(cell, params={name: cell.params[name] for name in points[0]}) for cell in cells]

    def run(self, cells: list[Cell], title: str, stop_at: float | None) -> Iterator[Round]:
        race, in_portfolio = self.race, _START in self.proposed[-1][0]
        fits = len(race.board.store.fits())
        yield from (race.run_whole if in_portfolio else race.run)(cells, title, stop_at)

        measured = [slowness for cell in cells for slowness in race.facts(cell, "slowness")]
        if measured and len(race.board.store.fits()) > fits:  # not if they were stored by an earlier run
            self._slowness = max(1.0, median(measured) / 1.25)  # threads also wait for each other
        wanted = {cell.trial for cell in race.finalists()}
        race.board.store.drop_models([key for key, cell in race.cells.items() if cell.trial not in wanted])
        leader = race.leader()
        if leader:
            loss = race.board.losses([leader.key], race.splits).mean()
            if in_portfolio or loss < self._best - _USEFUL_GAIN * np.nan_to_num(race.leader_error()):
                self._best, self._gained_at = loss, len(self.proposed)

    def _history(self) -> History:
        """Each proposal's best cell, as its smooth gap to the leader on the folds they share."""
        race, leader = self.race, self.race.leader()
        gaps = {}
        for result in race.results():
            if result.mean is not None:
                lead = race.smooth_loss(leader, result.folds) if leader else 0
                gaps[result.key] = race.smooth_loss(race.cells[result.key], result.folds) - lead
        history = []
        for proposal, cells in self.proposed:
            point = {name: proposal[name] for name in self.proposer.axes}
            history.append((point, min(gaps.get(cell.key, np.inf) for cell in cells)))
        return history


def keeps_fold_models(race: AutoRace) -> bool:
    """Under --time and --holdout they have not seen all rows between them, so the saved model is fitted anew."""
    splits = race.shards.splits
    return race.family.is_blendable and not splits.forward and splits.folds > 1


def _rounded(seconds: float) -> float:
    return float(f"{max(_LEAST_ALLOWANCE, seconds):.3g}")
