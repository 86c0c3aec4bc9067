"""Replays of the race on the stored folds of an exhaustive run, in other orders. No model is fitted."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from higgs_tune.data.schema import Schema
from higgs_tune.models import find_family
from higgs_tune.runs.folder import STORE, read_result
from higgs_tune.runs.scoreboard import Scoreboard
from higgs_tune.runs.store import Store
from higgs_tune.search.plan import Plan
from higgs_tune.search.proposers import Proposer
from higgs_tune.search.race import Race


@dataclass(frozen=True)
class Outcome:
    regret: float  # in standard errors of the corrected score
    work: float  # as a share of the exhaustive run's


class Exhaustive:
    """A run that scored every cell on every fold."""

    def __init__(self, folder: Path) -> None:
        self.result = read_result(folder)
        setup, store = self.result.setup, Store(folder / STORE, read_only=True)
        self.board = Scoreboard(store, setup.splits, setup.metric)
        blocks = cache(lambda cell, split, read=store.blocks: read(cell, [split]))
        store.blocks = lambda cell, splits: sum(blocks(cell, split) for split in splits)
        self.plan = Plan(Proposer(find_family(setup.family), []), setup.metric)
        y = np.arange(setup.data.rows) < setup.data.positives
        self.shards = SimpleNamespace(splits=setup.splits, column=lambda name: y)
        self.cells = self.plan.cells([cell.params for cell in self.result.cells], Schema(tuple(setup.data.features)))
        self.means = {cell.key: cell.mean for cell in self.result.cells}
        self.error = (self.result.corrected.high - self.result.corrected.low) / 3.92

    def regret(self, mean: float) -> float:
        return abs(mean - self.result.winner.mean) / self.error

    def race(self, seed: int) -> Outcome:
        random, splits = np.random.default_rng(seed), self.board.splits
        repeats = random.permutation(splits.repeats)
        self.board.order = np.concatenate(
            [splits.folds * at + random.permutation(splits.folds) for at in repeats]
        ).tolist()
        # The stored order of the cells would give the winner every tie.
        cells = [
            self.cells[at] for at in random.permutation(len(self.cells)) if self.means[self.cells[at].key] is not None
        ]
        race = Race(self.plan, self.shards, self.board)
        assert not list(race.run(cells))
        folds = {cell.key: cell.folds for cell in race.results()}
        work = self._work(folds) / self._work(dict.fromkeys(folds, splits.count))
        return Outcome(self.regret(self.means[race.leader().key]), work)

    def _work(self, folds: dict[str, int]) -> float:
        """A trial's fit on a fold takes the effort of its longest cell there."""
        efforts = {cell.trial: np.zeros(self.board.splits.count) for cell in self.cells}
        for cell in self.cells:
            reached = efforts[cell.trial][: folds.get(cell.key, 0)]
            np.maximum(reached, self.plan.family.effort(cell.own), out=reached)
        return float(np.sum(list(efforts.values())))
