"""Cells race over the folds in rounds. Each round is judged from the store, so a race resumes by starting over."""

import time
from collections.abc import Generator, Iterator, Sequence
from itertools import compress

import numpy as np

from higgs_tune.data.shards import Shards
from higgs_tune.runs.result import COMPLETE, DIVERGED, RUNNING, STOPPED, CellResult
from higgs_tune.runs.scoreboard import Scoreboard
from higgs_tune.search import racing
from higgs_tune.search.plan import Plan
from higgs_tune.search.pruners import PRUNERS, Pruner
from higgs_tune.search.units import Cell, Round, Trial, Unit
from higgs_tune.search.work import make_unit


def round_ends(splits: int) -> list[int]:
    """The number of folds after which cells are compared. More repeats only add rounds at the end."""
    ends = [end for end in (1, 2, 3, 5, *range(10, splits, 5)) if end < splits]
    return [*ends, splits]


class Race:
    """Store each round's work before taking the next. Work that is not stored counts as cut short by a deadline."""

    def __init__(self, plan: Plan, shards: Shards, board: Scoreboard) -> None:
        self.plan, self.shards, self.board = plan, shards, board
        self.splits = shards.splits.count
        self.signal_rows = int(shards.column("y").sum())
        self.cells: dict[str, Cell] = {}  # all that have entered
        self.cut_short = False
        self._out_of_time: set[Cell] = set()
        self._outcomes: dict[Cell, tuple[str, int]] = {}  # the state and number of folds of those that have ended
        self._asked: list[tuple[str, int, float]] = []  # of the pruner

    def run(self, cells: Sequence[Cell], title: str = "", stop_at: float | None = None) -> Iterator[Round]:
        """Race the cells that are new against each other, and against the leader of earlier runs."""
        entrants = [cell for cell in cells if cell.key not in self.cells]
        self.cells |= {cell.key: cell for cell in entrants}
        leader, asked = self.leader(), len(self._asked)
        while entrants:
            withdrawn = yield from self._rounds(entrants, leader, title, stop_at)
            if not withdrawn:
                return
            # They may have led earlier rounds, so the others are judged again without them.
            entrants = [cell for cell in entrants if cell not in withdrawn]
            for cell in entrants:
                self._outcomes.pop(cell, None)
            del self._asked[asked:]

    def _rounds(
        self, alive: list[Cell], incumbent: Cell | None, title: str, stop_at: float | None
    ) -> Generator[Round, None, set[Cell]]:
        """Ends early with the first cells that diverge or are cut short."""
        pruner, started, done = self._pruner(), time.monotonic(), 0
        for end in [self.splits] if self.plan.scheduler == "none" else round_ends(self.splits):
            if end < self.splits and not incumbent and not _worth_a_round(alive, end - done):
                continue
            if done and stop_at and started + (time.monotonic() - started) * self.splits / done > stop_at:
                end = self.splits  # at this pace no trial would reach its last fold in time
            units = self._missing(alive, end)
            if units and done and end == self.splits and stop_at:
                units = self._best_first(units, alive, done)
            if units:
                folds = f"fold {end}" if end == done + 1 else f"folds {done + 1} to {end}"
                yield self._round(f"{title}{folds} of {self.splits}", units, alive, stop_at)
            done = end

            withdrawn = self._withdraw(alive, end)
            if withdrawn:
                return withdrawn
            if end == self.splits:
                break
            kept = self._pruned(alive, end, pruner) if pruner else self._raced(alive, end, incumbent)
            self._outcomes |= dict.fromkeys(compress(alive, ~kept), (STOPPED, end))
            alive = list(compress(alive, kept))
            if not alive:
                break
        self._outcomes |= dict.fromkeys(alive, (COMPLETE, self.splits))
        return set()

    def _withdraw(self, alive: list[Cell], end: int) -> set[Cell]:
        lacking = {cell: (STOPPED, self._folds_stored(cell)) for cell in alive if self._folds_stored(cell) < end}
        self.cut_short |= bool(lacking)
        self._out_of_time.update(lacking)
        withdrawn = lacking or dict.fromkeys(compress(alive, np.isnan(self._means(alive, end))), (DIVERGED, end))
        self._outcomes |= withdrawn
        return set(withdrawn)

    def _raced(self, alive: list[Cell], folds: int, incumbent: Cell | None) -> np.ndarray:
        """Which of the cells go on."""
        field = [*alive, incumbent] if incumbent else alive
        keys, family = [cell.key for cell in field], self.plan.family
        losses = self.board.losses(keys, folds)
        means = losses.mean(axis=1)
        leader = min(np.flatnonzero(means == means.min()).tolist(), key=lambda at: family.complexity(field[at].own))
        gaps = self._gaps(keys, losses, leader)

        tolerance = np.full(len(field), racing.TOLERANCE)
        if self.plan.select == "simplest":  # a simpler cell wins from one standard error behind
            tolerance[[family.complexity(cell.own) < family.complexity(field[leader].own) for cell in field]] -= 1
        kept = ~gaps.hopeless(tolerance)
        kept[leader] = True

        # A fit passes its shorter cells on the way, so those cost nothing to keep.
        effort = [family.effort(cell.own) for cell in field]
        longest: dict[Trial, float] = {}
        for at in np.flatnonzero(kept):
            longest[field[at].trial] = max(longest.get(field[at].trial, 0), effort[at])
        free = np.less_equal(effort, [longest.get(cell.trial, 0) for cell in field])
        return (kept | (free & ~gaps.hopeless(np.minimum(tolerance, racing.FREE_TOLERANCE))))[: len(alive)]

    def _gaps(self, keys: list[str], losses: np.ndarray, leader: int) -> racing.Gaps:
        table = self.board.block_sums(keys, losses.shape[1])
        return racing.gaps_to(leader, losses, table, self.shards.splits, self.signal_rows)

    def _pruner(self) -> Pruner | None:
        if self.plan.scheduler not in PRUNERS:
            return None
        pruner = PRUNERS[self.plan.scheduler](self.splits)
        for question in self._asked:
            pruner(*question)
        return pruner

    def _pruned(self, alive: list[Cell], folds: int, pruner: Pruner) -> np.ndarray:
        """A trial goes on or stops as a whole, by its best cell."""
        best: dict[str, float] = {}
        for cell, mean in zip(alive, self._means(alive, folds).tolist(), strict=True):
            best[cell.trial.key] = min(best.get(cell.trial.key, np.inf), mean)
        # A later wave may bring new cells of the same fit, which the pruner must take for another trial.
        questions = {trial: (f"{len(self.cells)} {trial}", folds, loss) for trial, loss in best.items()}
        self._asked += questions.values()
        stopped = {trial for trial, question in questions.items() if pruner(*question)}
        return np.array([cell.trial.key not in stopped for cell in alive])

    def _means(self, cells: Sequence[Cell], folds: int) -> np.ndarray:
        return self.board.losses([cell.key for cell in cells], folds).mean(axis=1)

    def _folds_stored(self, cell: Cell) -> int:
        has = self.board.store.has
        return next((at for at, split in enumerate(self.board.order) if not has(cell.key, split)), self.splits)

    def _missing(self, cells: Sequence[Cell], folds: int) -> list[Unit]:
        """Long trials first, so that the round ends on short ones."""
        units = []
        for members in _by_trial(cells).values():
            for split in self.board.order[:folds]:
                lacking = [cell for cell in members if not self.board.store.has(cell.key, split)]
                if lacking:
                    units.append(make_unit(self.plan, self.shards, lacking, split))
        effort = {unit.trial: unit.effort for unit in units}
        return sorted(units, key=lambda unit: -effort[unit.trial])

    def _best_first(self, units: list[Unit], alive: list[Cell], folds: int) -> list[Unit]:
        ranked = _by_trial([alive[at] for at in self._means(alive, folds).argsort()])
        place = {trial: at for at, trial in enumerate(ranked)}
        return sorted(units, key=lambda unit: place[unit.trial])

    def _round(self, title: str, units: list[Unit], alive: list[Cell], stop_at: float | None) -> Round:
        members, metric = _by_trial(alive), self.plan.metric

        def progress(trial: Trial) -> dict[str, float]:
            stored = {cell.key: self.board.stored_splits(cell.key) for cell in members[trial]}
            means = [self.board.standing(key, splits).losses.mean() for key, splits in stored.items() if splits]
            return {"folds": min(map(len, stored.values())), metric.name: metric.sign * float(np.fmin.reduce(means))}

        return Round(title, units, alive, self.splits, progress, stop_at)

    def rescore(self, cell: Cell) -> Iterator[Round]:
        """The round that brings back a cell's scores for each row, where the store had no room for them."""
        lacking = set(range(self.splits)) - self.board.store.splits_with_scores(cell.key)
        if lacking:
            units = [make_unit(self.plan, self.shards, [cell], split) for split in sorted(lacking)]
            yield self._round("the winner's scores", units, [cell], None)

    def leader(self) -> Cell | None:
        """The complete cell with the lowest loss."""
        complete = [cell for cell, (state, _) in self._outcomes.items() if state == COMPLETE]
        return complete[self._means(complete, self.splits).argmin()] if complete else None

    def results(self) -> list[CellResult]:
        """Of every cell that has a fold, in the order they entered."""
        results = []
        for cell in self.cells.values():
            state, folds = self._outcomes.get(cell) or (RUNNING, self._folds_stored(cell))
            if folds:
                complexity = list(self.plan.family.complexity(cell.own))
                result = CellResult(cell.key, cell.params, complexity, state, out_of_time=cell in self._out_of_time)
                results.append(self.board.scored(result, folds))
        return results


def _by_trial(cells: Sequence[Cell]) -> dict[Trial, list[Cell]]:
    members: dict[Trial, list[Cell]] = {}
    for cell in cells:
        members.setdefault(cell.trial, []).append(cell)
    return members


def _worth_a_round(alive: Sequence[Cell], new_folds: int) -> bool:
    """One cell has no rival, and one trial on one fold would leave all CPUs but one idle."""
    return len(alive) > 1 and (new_folds > 1 or any(cell.trial != alive[0].trial for cell in alive))
