"""A unit's result, filled in as its cells are scored on the held-out rows."""

import heapq
import socket

import numpy as np

from higgs_tune.data.shards import Shards
from higgs_tune.runs.store import FoldResult, Tally
from higgs_tune.runs.tallies import block_totals, make_tally
from higgs_tune.scoring.samples import HeldOut
from higgs_tune.search.plan import Plan
from higgs_tune.search.space import show_params
from higgs_tune.search.units import Cell

_ROW_SCORE_BYTES = 1 << 27  # on disk during a sweep, however many cells it has


def score_quota(shards: Shards) -> int:
    """The number of cells whose scores for each row are kept, on each fold."""
    return max(2, int(_ROW_SCORE_BYTES / (4 * shards.rows * shards.splits.test_share * shards.splits.count)))


class ScoreSheet:
    def __init__(self, plan: Plan, shards: Shards, split: int, rows: np.ndarray) -> None:
        self.plan, self.shards, self.split = plan, shards, split
        weights = shards.optional("weight"), shards.optional("ams_weight")
        self._held_out = HeldOut(shards.column("y").view(bool), *weights, shards.column("block"), rows)
        self._totals = block_totals(self._held_out.sort(np.zeros(len(rows), np.float32)), plan.metric, shards.splits)
        self._setting, self._quota = plan.setting(shards.schema), score_quota(shards)
        self.tallies: dict[str, Tally] = {}
        self._best: list[tuple[float, str, np.ndarray]] = []  # a heap, with the worst of them on top

    def add(self, cell: Cell, scores: np.ndarray) -> Tally:
        if np.isnan(scores).any():
            raise ValueError(f"the model gave NaN scores for {show_params(cell.params)}")
        family, samples = self.plan.family, self._held_out.sort(scores)
        cut = family.cut(cell.own, self._setting)
        tally, loss = make_tally(samples, self.plan.metric, cut, family.signed, self.shards.splits)
        self._latest = tally, loss, scores
        self.repeat(cell)
        return tally

    def repeat(self, cell: Cell) -> None:
        """Give a cell the result of the one that was added last."""
        self.tallies[cell.key], loss, scores = self._latest
        heapq.heappush(self._best, (-loss, cell.key, scores))
        if len(self._best) > self._quota:
            heapq.heappop(self._best)

    def result(self, seconds: float, model: bytes = b"") -> FoldResult:
        kept = {key: (-gain, scores.astype("<f4").tobytes()) for gain, key, scores in self._best}
        return FoldResult(self.split, self.tallies, self._totals, kept, seconds, socket.gethostname(), model)
