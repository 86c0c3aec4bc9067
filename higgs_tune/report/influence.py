"""Which hyperparameters mattered, by PED-ANOVA."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from higgs_tune.report.ped_anova import compute_divergence
from higgs_tune.runs.result import CellResult

_MIN_CELL_COUNT = 10


def is_numeric(values: Sequence[Any]) -> bool:
    return all(type(value) in (int, float) for value in values)


def levels(cells: Sequence[CellResult], axis: str) -> tuple[list[Any], np.ndarray]:
    """An axis's distinct values in order, and each cell's position among them."""
    own: list[Any] = [cell.params.get(axis) for cell in cells]
    found = {repr(value): value for value in own}
    values = sorted(found.values(), key=None if is_numeric(own) else repr)
    positions = {repr(value): at for at, value in enumerate(values)}
    return values, np.array([positions[repr(value)] for value in own])


def influences(cells: Sequence[CellResult], axes: Sequence[str], behind: np.ndarray) -> dict[str, float]:
    """Return fractions that sum to 1, the largest first, or none if the cells are too few or all alike."""
    if len(axes) < 2 or len(cells) < _MIN_CELL_COUNT:
        return {}
    top_count = max(5, math.ceil(len(cells) / 10))
    is_top = behind <= np.sort(behind)[top_count - 1]
    if is_top.all():
        return {}
    divergences = {}
    for axis in axes:
        values, level_indices = levels(cells, axis)
        divergences[axis] = compute_divergence(level_indices, len(values), is_top, is_numeric(values))
    total = sum(divergences.values())
    if not total > 0:
        return {}
    return {axis: divergences[axis] / total for axis in sorted(divergences, key=lambda axis: -divergences[axis])}
