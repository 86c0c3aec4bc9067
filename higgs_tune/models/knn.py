"""Exact k nearest neighbours. One search serves every k and both votes."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from higgs_tune import limits
from higgs_tune.errors import InputError
from higgs_tune.models.family import Axis, CellScores, Family, Params, Predictor, Setting, State, Training


class Knn(Family):
    name = "knn"
    libraries = ("numba", "numpy")
    axes: ClassVar = {"k": Axis.count(5, limits.NEIGHBOURS), "vote": Axis.choice("majority", "cost")}
    grid: ClassVar = {"k": tuple(range(1, 16)), "transform": ("none", "zscore", "log", "minmax")}
    shared = ("k", "vote")
    releases_gil = True
    advice = "let the cost decide the vote: --set vote=cost --set k=201,401,801"

    def score_cells(self, train: Training, x: np.ndarray, cells: Sequence[Params]) -> CellScores:
        ks = sorted({cell["k"] for cell in cells})
        shares = dict(zip(ks, _vote_shares(self.fit(train, cells[0]), x, ks), strict=True))
        for position, cell in enumerate(cells):
            yield position, shares[cell["k"]]

    def fit(self, train: Training, params: Params) -> State:
        return {"x": train.x, "y": train.y, "weight": np.ones(len(train.y)) if train.weight is None else train.weight}

    def predictor(self, state: State, params: Params) -> Predictor:
        return lambda x: _vote_shares(state, x, [params["k"]])[0]

    def cut(self, params: Params, setting: Setting) -> float:
        return 0.5 if params["vote"] == "majority" else 1 / (1 + setting.fn_cost)

    def check(self, cells: Sequence[Params], rows: int, setting: Setting) -> None:
        _require_rows(max(cell["k"] for cell in cells), rows)

    def complexity(self, params: Params) -> tuple[float, ...]:
        return (-params["k"],)

    def warm_up(self) -> None:
        _vote_shares({"x": np.eye(2), "y": np.array([True, False]), "weight": np.ones(2)}, np.eye(2), [1])


def _require_rows(k: int, rows: int) -> None:
    if k > rows:
        raise InputError(f"k={k:,} is more than the {rows:,} training rows; lower it with --set k=...")


def _vote_shares(state: State, x: np.ndarray, ks: list[int]) -> np.ndarray:
    from higgs_tune.models.neighbours import vote_shares

    _require_rows(ks[-1], len(state["y"]))
    return vote_shares(state["x"], state["y"], state["weight"], x, ks)
