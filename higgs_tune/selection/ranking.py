"""The table of cells, with errors that allow for overlapping folds, and the choice of a winner."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from higgs_tune.runs.result import COMPLETE, CellResult, plain
from higgs_tune.runs.scoreboard import Scoreboard
from higgs_tune.scoring.blocks import jackknife_error


def rank(cells: Sequence[CellResult], board: Scoreboard, select: str, chosen: str | None = None) -> list[CellResult]:
    """The winner, then the other complete cells from best to worst, then the rest as they came.

    A stopped cell's mean covers fewer folds, so it is never ranked against a complete one.
    `chosen` is the key of a complete cell that wins whatever `select` says.
    """
    complete = sorted((cell for cell in cells if cell.state == COMPLETE), key=lambda cell: cell.complexity)
    keys = [cell.key for cell in complete]
    means = board.losses(keys, board.splits.count).mean(axis=1)
    errors = _errors(keys, board)
    best = means.argmin()
    tolerance = np.nan_to_num(errors[best]) if select == "simplest" else 0
    winner = int(np.argmax(means <= means[best] + tolerance + 1e-12 * abs(means[best])))
    winner = winner if chosen is None else keys.index(chosen)

    freedom = board.splits.count - 1 or board.splits.blocks - 1
    p = two_sided_p(means - means[winner], _errors(keys, board, against=winner), freedom)
    order = [winner, *(at for at in np.argsort(means, kind="stable") if at != winner)]
    ranked = [replace(complete[at], se=plain(errors[at]), p=plain(p[at]), tied=not p[at] <= 0.05) for at in order]
    return ranked + [cell for cell in cells if cell.state != COMPLETE]


def _errors(keys: Sequence[str], board: Scoreboard, against: int | None = None) -> np.ndarray:
    """Of each cell's mean, or of its paired difference from another's."""
    if board.splits.count > 1:
        losses = board.losses(keys, board.splits.count)
        return corrected_error(losses if against is None else losses - losses[against], board.splits.test_share)
    if not board.has_blocks:
        return np.full(len(keys), np.nan)
    left_out = board.block_sums(keys, 1).without_each_block()
    return jackknife_error(left_out if against is None else left_out - left_out[:, [against]])


def corrected_error(values: np.ndarray, test_share: float) -> np.ndarray:
    """The standard error of a mean over folds that share training rows (Nadeau and Bengio), along the last axis."""
    splits = values.shape[-1]
    return np.sqrt(values.var(axis=-1, ddof=1) * (1 / splits + test_share / (1 - test_share)))


def two_sided_p(difference: np.ndarray, error: np.ndarray, freedom: int) -> np.ndarray:
    from scipy.special import stdtr

    with np.errstate(all="ignore"):
        return np.where(difference == 0, 1.0, 2 * stdtr(freedom, -abs(difference) / error))
