"""The race and the corrected score for a scorer that gives one number for each fold, and nothing by event."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr, stdtrit

from higgs_tune.runs.result import CellResult, Interval, plain
from higgs_tune.runs.scoreboard import Scoreboard, Standing
from higgs_tune.scoring.blocks import BlockSums
from higgs_tune.scoring.metrics import NUMBERS
from higgs_tune.search import racing
from higgs_tune.search.race import Race
from higgs_tune.selection.correction import luck_of_choice

_LEAST_SEEN = 0.2  # of the events, before any cell stops: folds of a few rows each say too little
_POOLED_FREEDOM = 3  # the most that the other cells' scatter counts for, in degrees of freedom
_MAX_FREEDOM_FROM_REPEATS = 4  # set by benchmarks/scorer_coverage.py
_DRAWS = 300


class FoldScoreboard(Scoreboard):
    """Its blocks are the folds."""

    @property
    def has_blocks(self) -> bool:
        return False

    def block_sums(self, cells: Sequence[str], folds: int) -> BlockSums:
        sums, totals = np.zeros((2, self.splits.count, len(cells))), np.zeros((2, self.splits.count))
        sums[:, :folds], totals[:, :folds] = -self.losses(cells, folds).T, 1
        return BlockSums(self.metric, sums, totals, folds)

    def _work_out(self, cell: str, splits: Sequence[int]) -> Standing:
        values = self.store.numbers(cell, splits)[:, NUMBERS.index("score")]
        return Standing(np.where(np.isfinite(values), -values, np.nan), None, None)


class FoldRace(Race):
    def _gaps(self, keys: list[str], losses: np.ndarray, leader: int) -> racing.Gaps:
        splits, folds = self.shards.splits, losses.shape[1]
        differences = losses - losses[leader]
        if folds == 1 or splits.passes(folds) < _LEAST_SEEN:
            return racing.Gaps(differences.mean(axis=1), np.full(len(keys), np.nan), 0.0)
        # A few folds say little about one cell's scatter, so the field's typical one counts too.
        own = differences.var(axis=1, ddof=1)
        typical = np.median(own[own > 0]) if own.any() else np.nan
        borrowed = min(_POOLED_FREEDOM, max(0, int(np.count_nonzero(own)) - 1))
        freedom = folds - 1 + borrowed
        variance = np.where(own > 0, ((folds - 1) * own + borrowed * typical) / freedom, typical)
        doubt = np.sqrt(variance * (1 / folds - 1 / splits.count)) * stdtrit(freedom, ndtr(racing.Z)) / racing.Z
        error = losses[leader].std(ddof=1) / np.sqrt(splits.count / max(1, splits.passes(splits.count)))
        return racing.Gaps(differences.mean(axis=1), doubt, float(error))


class LinearRace(Race):
    """For a scorer that is split by event through its slopes."""

    def _gaps(self, keys: list[str], losses: np.ndarray, leader: int) -> racing.Gaps:
        gaps, folds = super()._gaps(keys, losses, leader), losses.shape[1]
        # As for our own metrics, two cells that agree on a fold's signal events may differ on the next one.
        one_event = self.board.store.extras(keys[leader])[self.board.order[0]]["one_event"] / folds
        return racing.Gaps(gaps.behind, np.hypot(gaps.doubt, one_event * np.sqrt(1 - folds / self.splits)), gaps.error)


def corrected_by_folds(cells: Sequence[CellResult], board: FoldScoreboard, seed: int) -> Interval:
    """The choice is repeated on draws of the folds. `cells` are ranked, with the winner first."""
    count, winner = board.splits.count, cells[0]
    if winner.mean is None or winner.se is None:
        return Interval()
    draws = np.random.default_rng([seed, 3]).multinomial(count, np.full(count, 1 / count), _DRAWS).astype(float)
    mean = winner.mean - luck_of_choice(cells, board, draws)
    # Repeats score the same rows again, so they add few degrees of freedom.
    degrees_of_freedom = min(count - 1, max(board.splits.folds - 1, _MAX_FREEDOM_FROM_REPEATS))
    reach = stdtrit(degrees_of_freedom, 0.975) * winner.se
    return Interval(plain(mean), plain(mean - reach), plain(mean + reach))
