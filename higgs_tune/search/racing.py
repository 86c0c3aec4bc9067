"""The racing rule: stop a cell once it cannot beat the leader by a useful margin on the same events."""

from dataclasses import dataclass

import numpy as np

from higgs_tune.data.folds import Splits
from higgs_tune.scoring.blocks import BlockSums, jackknife_error
from higgs_tune.scoring.metrics import YIELDED

# Set by benchmarks/regret.py.
Z = 2.0  # errors of a gap by which a cell may yet close it
TOLERANCE = 0.25  # the gain that is worth more fits, in standard errors of the final score
FREE_TOLERANCE = 0.1  # the same for a cell that comes free with another's fit


@dataclass(frozen=True, eq=False)
class Gaps:
    """Each cell's distance behind the leader after some folds."""

    behind: np.ndarray
    doubt: np.ndarray  # how far that may yet move; NaN where unknown
    error: float  # of the leader's score, once it has all its folds

    def hopeless(self, tolerance: np.ndarray | float = 0.0) -> np.ndarray:
        """The cells that will not beat the leader by `tolerance` standard errors."""
        return self.behind + tolerance * self.error > Z * self.doubt


def gaps_to(leader: int, losses: np.ndarray, table: BlockSums, splits: Splits, signal_rows: int) -> Gaps:
    """From the cells' losses on the folds so far (cells × folds), and the same by block."""
    folds = losses.shape[1]
    seen = min(1.0, splits.passes(folds))
    differences = losses - losses[leader]
    left_out = table.without_each_block()
    paired = jackknife_error(left_out - left_out[:, [leader]])
    leader_error = jackknife_error(left_out[:, leader])
    doubt = paired * _scatter_factor(losses, left_out)
    if table.metric.uses_cut:
        # Two cells may agree on all of a fold's few signal events, and still differ on the next one.
        doubt = np.hypot(doubt, _one_more_miss(table, leader, signal_rows * splits.test_share))
    if table.metric.name in YIELDED:
        # Each cell's cut hinges on its own last few background events, so pairing helps little.
        doubt = np.hypot(doubt, leader_error / np.sqrt(seen))
    if splits.forward and folds == 1:  # the world drifts, and one fold cannot show by how much
        doubt = doubt * np.nan
    still_to_come = np.sqrt(1 - folds / splits.count)
    final_error = leader_error * np.sqrt(seen)
    return Gaps(differences.mean(axis=1), doubt * still_to_come, float(final_error))


def _scatter_factor(losses: np.ndarray, left_out: np.ndarray) -> np.ndarray | float:
    """By how much gaps vary more between folds than the events explain, as they do with noisy fits or with drift.

    These gaps are to the field's mean. One lucky fold of the leader's would otherwise pass for noise in every cell.
    """
    differences = losses - losses.mean(axis=0)
    paired = jackknife_error(left_out - left_out.mean(axis=1, keepdims=True))
    folds, known = differences.shape[1], paired > 0
    if folds == 1 or not known.any():
        return 1.0
    ratios = (differences.var(axis=1, ddof=1) / folds / np.where(known, paired, np.inf) ** 2).clip(max=100)
    # A few folds say little about one cell, so the whole field has its say too.
    return np.sqrt(np.maximum(ratios, max(1.0, ratios[known].mean())))


def _one_more_miss(table: BlockSums, cell: int, signal_per_fold: float) -> float:
    sums, totals = table.sums[..., cell].sum(axis=1), table.totals.sum(axis=1, keepdims=True)
    one_event = np.zeros(len(sums))
    one_event[0] = totals[0, 0] / (signal_per_fold * table.splits)
    return float(np.ptp(table.loss(np.column_stack([sums, sums - one_event])[:, None], totals)))
