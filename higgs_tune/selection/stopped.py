"""A fair yardstick for the cells that were stopped early."""

from collections.abc import Sequence
from dataclasses import replace

from higgs_tune.runs.result import STOPPED, CellResult
from higgs_tune.runs.scoreboard import Scoreboard


def with_winner_then(cells: Sequence[CellResult], board: Scoreboard) -> list[CellResult]:
    """`cells` are ranked. A cut tuned on a few folds flatters a cell, so the winner is given the same favour."""
    means = {folds: board.scored(cells[0], folds).mean for folds in {cell.folds for cell in cells}}
    return [replace(cell, winner_then=means[cell.folds]) if cell.state == STOPPED else cell for cell in cells]
