"""Polynomial ridge regression. One QR factor serves every degree and λ.

Columns are ordered by power, so the factor of a lower degree is a leading block. The Gram matrix and the SVD
both lose the low powers beside a tenth power of a heavy tail; Householder QR does not mind a column's scale.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import ClassVar

import numpy as np

from higgs_tune import limits
from higgs_tune.models.family import Axis, CellScores, Family, Params, Predictor, Setting, State, Training
from higgs_tune.models.threads import in_threads, shares

_CHUNK_ROWS = 2048
_SCORES_AT_ONCE = 1 << 24


class Ridge(Family):
    name = "ridge"
    libraries = ("numpy", "scipy")
    axes: ClassVar = {"degree": Axis.count(3, limits.DEGREE), "lambda": Axis.number(2e-6)}
    grid: ClassVar = {
        "degree": tuple(range(1, 11)),
        "lambda": tuple(sorted([2e-6, *(float(f"{value:.4g}") for value in np.geomspace(1e-8, 0.3, 50))])),
    }
    metric = "accuracy"
    shared = ("degree", "lambda")
    standardises = True
    signed = True

    def score_cells(self, train: Training, x: np.ndarray, cells: Sequence[Params]) -> CellScores:
        weights = _solve(train, cells)
        order = sorted(range(len(cells)), key=lambda position: len(weights[position]))
        step = max(1, min(64, _SCORES_AT_ONCE // len(x)))
        for start in range(0, len(order), step):
            batch = order[start : start + step]
            yield from zip(batch, _evaluate(x, [weights[position] for position in batch]), strict=True)

    def fit(self, train: Training, params: Params) -> State:
        return {"weights": _solve(train, [params])[0]}

    def predictor(self, state: State, params: Params) -> Predictor:
        return lambda x: _evaluate(x, [state["weights"]])[0]

    def check(self, cells: Sequence[Params], rows: int, setting: Setting) -> None:
        terms = max(cell["degree"] for cell in cells) * len(setting.features)
        limits.refuse_above(limits.POLYNOMIAL_TERMS, terms, "the number of polynomial terms (degree × features)")

    def complexity(self, params: Params) -> tuple[float, ...]:
        return params["degree"], -params["lambda"]

    def memory(self, rows: int, features: int, params: Params) -> int:
        return super().memory(rows, features, params) + 32 * (params["degree"] * features) ** 2

    def warm_up(self) -> None:
        import scipy.linalg  # noqa: F401


def largest_input(degree: int) -> float:
    """Beyond this the powers would overflow."""
    return 1e140 ** (1 / degree)


def _powers(x: np.ndarray, degree: int, spare: int = 0) -> Iterator[tuple[slice, np.ndarray]]:
    """Chunks of [1, x, x², …] in column order, with `spare` columns left to fill."""
    width = x.shape[1]
    for start in range(0, len(x), _CHUNK_ROWS):
        rows = slice(start, start + _CHUNK_ROWS)
        terms = np.empty((len(x[rows]), 1 + degree * width + spare), order="F")
        terms[:, 0] = 1
        np.clip(x[rows], -largest_input(degree), largest_input(degree), out=terms[:, 1 : 1 + width])
        for at in range(1 + width, 1 + degree * width, width):
            np.multiply(terms[:, at - width : at], terms[:, 1 : 1 + width], out=terms[:, at : at + width])
        yield rows, terms


def _equations(train: Training, degree: int, share: slice) -> Iterator[np.ndarray]:
    """Chunks of weighted powers, with the labels as the last column."""
    for rows, terms in _powers(train.x[share], degree, spare=1):
        terms[:, -1] = np.where(train.y[share][rows], 1.0, -1.0)
        if train.weight is not None:
            terms *= np.sqrt(train.weight[share][rows], dtype=float)[:, None]
        yield terms


def _factor(train: Training, degree: int, share: slice) -> np.ndarray:
    """The QR factor of some rows, by a routine for which SciPy releases the GIL, as it does not for `dtpqrt`."""
    from scipy.linalg.lapack import dgeqrf

    size = 2 + degree * train.x.shape[1]
    factor = np.zeros((size, size), order="F")
    for terms in _equations(train, degree, share):
        stacked = np.empty((size + len(terms), size), order="F")
        stacked[:size], stacked[size:] = factor, terms
        factor = np.triu(dgeqrf(stacked, lwork=64 * size, overwrite_a=True)[0][:size])
    return factor


def _solve(train: Training, cells: Sequence[Params]) -> list[np.ndarray]:
    """Each cell's solution of (XᵀX + 2NλI) w = Xᵀy."""
    from scipy.linalg.lapack import dtpqrt, dtrtrs

    degree, width = max(cell["degree"] for cell in cells), train.x.shape[1]
    size = 1 + degree * width + 1  # the labels ride along as the last column
    panel = min(size, 24)
    if train.threads == 1:
        blocks: Iterable[np.ndarray] = _equations(train, degree, slice(None))
    else:
        blocks = in_threads(partial(_factor, train, degree), shares(len(train.y), train.threads), train.threads)
    factor = np.zeros((size, size), order="F")
    for block in blocks:
        factor = dtpqrt(0, panel, factor, block, overwrite_a=True, overwrite_b=True)[0]

    total = len(train.y) if train.weight is None else train.weight.sum(dtype=float)
    solutions = {}
    for penalty in {cell["lambda"] for cell in cells}:
        prior = np.diag(np.append(np.full(size - 1, np.sqrt(2 * total * penalty)), 0))
        damped = dtpqrt(size, panel, factor, prior)[0]
        for power in {cell["degree"] for cell in cells if cell["lambda"] == penalty}:
            used = 1 + power * width
            solutions[power, penalty] = dtrtrs(damped[:used, :used], damped[:used, -1])[0]
    return [solutions[cell["degree"], cell["lambda"]] for cell in cells]


def _evaluate(x: np.ndarray, solutions: list[np.ndarray]) -> np.ndarray:
    weights = np.zeros((len(solutions), max(map(len, solutions))))
    for padded, solution in zip(weights, solutions, strict=True):
        padded[: len(solution)] = solution
    scores = np.empty((len(solutions), len(x)))
    for rows, terms in _powers(x, (weights.shape[1] - 1) // x.shape[1]):
        np.matmul(weights, terms.T, out=scores[:, rows])
    return scores
