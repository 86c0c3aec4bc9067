"""Least squares and logistic regression by gradient descent and SGD. All cells descend together."""

import time
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from higgs_tune.errors import SweepError
from higgs_tune.models.family import Axis, CellScores, Family, Params, Predictor, Setting, State, Training
from higgs_tune.models.objectives import LeastSquares, Logistic, Objective, OneRow, sigmoid
from higgs_tune.models.threads import end_if_cancelled

_DECAY = {"constant": 0.0, "inverse": 1.0, "sqrt": 0.5}
_HALVINGS = 40
_SGD_NOISE = 100  # SGD wanders, so its loss may end this many times above the start before it counts as diverged
_GRIDS: dict[str, dict[str, Sequence[float]]] = {
    "linear-gd": {"step": (0.01, 0.03, 0.1, 0.15, 0.2, 0.24, 0.27, 0.3, 0.33), "iterations": (100,)},
    "linear-sgd": {"step": (0.001, 0.002, 0.003, 0.005, 0.007, 0.01, 0.02), "iterations": (600,)},
    "logistic-gd": {"step": (0.05, 0.1, 0.2, 0.4), "lambda": (0.001, 0.01, 0.1), "iterations": (5000,)},
    "logistic-sgd": {"step": (0.005, 0.01, 0.02, 0.04, 0.08, 0.16), "iterations": (1400, 1700, 2000)},
}


class _Run(NamedTuple):
    """One path of descent. Cells that differ only in length, threshold or how restarts combine share it."""

    step: float
    penalty: float
    decay: float
    random_start: bool
    tolerance: float
    line_search: bool
    restart: int


class Descent(Family):
    axes: ClassVar = {
        "step": Axis.number(0.1),
        "iterations": Axis.count(100, 10**7),
        "lambda": Axis.number(0, zero=True),
        "schedule": Axis.choice(*_DECAY),
        "start": Axis.choice("zero", "normal"),
        "restarts": Axis.count(1, 1000),
        "combine": Axis.choice("mean", "median"),
        "threshold": Axis.number(0.5, most=1),
        "tolerance": Axis.number(0, zero=True),
        "line_search": Axis.choice(False, True),
        "time_limit": Axis.number(None),
    }
    metric = "accuracy"
    shared = tuple(name for name in axes if name != "time_limit")
    standardises = True

    def __init__(self, name: str) -> None:
        self.name = name
        self.grid = _GRIDS[name]  # type: ignore[misc]
        self.logistic, self.stochastic = name.startswith("logistic"), name.endswith("sgd")
        self.signed = not self.logistic

    @classmethod
    def variants(cls) -> list[Descent]:
        return [cls(name) for name in _GRIDS]

    def score_cells(self, train: Training, x: np.ndarray, cells: Sequence[Params]) -> CellScores:
        # A time limit is each cell's own, so those cells cannot share the clock.
        batches = [[cell] for cell in cells] if cells[0]["time_limit"] else [cells]
        design = self._design(x)
        for position, weights in enumerate(w for batch in batches for w in self._weights(train, batch)):
            yield position, None if weights is None else self._link(design @ weights)

    def fit(self, train: Training, params: Params) -> State:
        (weights,) = self._weights(train, [params])
        if weights is None:
            raise SweepError(f"step={params['step']} converges on every fold but diverges on all rows; lower it")
        return {"weights": weights}

    def predictor(self, state: State, params: Params) -> Predictor:
        return lambda x: self._link(self._design(x) @ state["weights"])

    def cut(self, params: Params, setting: Setting) -> float:
        return params["threshold"] if self.logistic else 2 * params["threshold"] - 1

    def effort(self, params: Params) -> float:
        return params["iterations"] * params["restarts"]

    def complexity(self, params: Params) -> tuple[float, ...]:
        return self.effort(params), -params["lambda"], params["step"]

    def _design(self, x: np.ndarray) -> np.ndarray:
        return np.column_stack([np.ones(len(x)), x]) if self.logistic else x

    def _link(self, z: np.ndarray) -> np.ndarray:
        return sigmoid(z) if self.logistic else z

    def _weights(self, train: Training, cells: Sequence[Params]) -> list[np.ndarray | None]:
        lengths: dict[_Run, int] = {}
        for cell in cells:
            for run in _runs(cell):
                lengths[run] = max(lengths.get(run, 0), cell["iterations"])
        row_of = {run: row for row, run in enumerate(lengths)}
        restarts = range(max(cell["restarts"] for cell in cells))
        objective = self._objective(train, restarts, max(lengths.values()))
        normal = [np.random.default_rng([train.seed, at, 0]).standard_normal(objective.x.shape[1]) for at in restarts]
        start = np.array([normal[run.restart] * run.random_start for run in lengths])
        stops = sorted({cell["iterations"] for cell in cells})

        with np.errstate(all="ignore"):
            snapshots = _descend(objective, start, lengths, stops, cells[0]["time_limit"])
            penalty = np.array([run.penalty for run in lengths])
            first = objective.rough_loss(start) + penalty * (start**2).sum(axis=1)
            ceiling = first * (_SGD_NOISE if self.stochastic else 1 + 1e-4)
            sound = {
                at: objective.rough_loss(w) + penalty * (w**2).sum(axis=1) <= ceiling for at, w in snapshots.items()
            }
        stable = _stable(objective, list(lengths))

        weights: list[np.ndarray | None] = []
        for cell in cells:
            rows, stop = [row_of[run] for run in _runs(cell)], cell["iterations"]
            combine = np.mean if cell["combine"] == "mean" else np.median
            weights.append(combine(snapshots[stop][rows], axis=0) if (sound[stop] & stable)[rows].all() else None)  # type: ignore[operator]
        return weights

    def _objective(self, train: Training, restarts: range, iterations: int) -> Objective:
        x, target = self._design(train.x), np.where(train.y, 1.0, 0.0 if self.logistic else -1.0)
        weight = np.ones(len(x)) if train.weight is None else train.weight / train.weight.mean(dtype=float)
        if not self.stochastic:
            return Logistic(x, target, weight, train.threads) if self.logistic else LeastSquares(x, target, weight)
        uniform = np.array([np.random.default_rng([train.seed, at, 1]).random(iterations) for at in restarts])
        return OneRow(x, target, weight, self.logistic, (uniform * len(x)).astype(np.intp))


def _runs(cell: Params) -> list[_Run]:
    shape = cell["step"], cell["lambda"], _DECAY[cell["schedule"]], cell["start"] == "normal", cell["tolerance"]
    return [_Run(*shape, cell["line_search"], restart) for restart in range(cell["restarts"])]


def _stable(objective: Objective, runs: list[_Run]) -> np.ndarray:
    """A fixed step on least squares diverges exactly when it exceeds 2 / curvature, however slowly it shows."""
    if not isinstance(objective, LeastSquares):
        return np.ones(len(runs), bool)
    curvature = np.linalg.eigvalsh(objective.gram)[-1]
    return np.array([run.decay > 0 or run.line_search or run.step * (curvature + 2 * run.penalty) <= 2 for run in runs])


def _descend(
    objective: Objective, start: np.ndarray, lengths: dict[_Run, int], stops: list[int], time_limit: float | None
) -> dict[int, np.ndarray]:
    """The weights of every run after each number of iterations in `stops`."""
    steps, penalties, decays, _, tolerances, searches, restarts = map(np.array, zip(*lengths, strict=True))
    ends = np.array(list(lengths.values()))
    deadline = time.monotonic() + (time_limit or np.inf)
    w, live, snapshots = start.copy(), np.arange(len(start)), {}
    for begin, stop in zip([0, *stops], stops, strict=False):
        live = live[ends[live] > begin]
        for iteration in range(begin, stop):
            end_if_cancelled()
            if not len(live) or time.monotonic() > deadline:
                break
            point = w[live]
            gradient = objective.gradient(point, iteration, restarts[live]) + 2 * penalties[live, None] * point
            slope = np.einsum("ij,ij->i", gradient, gradient)
            moving = slope >= tolerances[live] ** 2  # also false once a run has overflowed to NaN
            step = steps[live] / (iteration + 1) ** decays[live] * moving
            if (searching := searches[live] & moving).any():
                runs = live[searching]
                line = point[searching], gradient[searching], step[searching]
                step[searching] = _backtrack(objective, iteration, restarts[runs], penalties[runs], *line)
            w[live] = point - step[:, None] * gradient
            live = live[moving]
        snapshots[stop] = w.copy()
    return snapshots


def _backtrack(
    objective: Objective,
    iteration: int,
    restart: np.ndarray,
    penalty: np.ndarray,
    point: np.ndarray,
    gradient: np.ndarray,
    step: np.ndarray,
) -> np.ndarray:
    """Halve each step until it gains half of what the slope promises (Armijo's rule)."""

    def loss(w: np.ndarray, runs: np.ndarray) -> np.ndarray:
        return objective.step_loss(w, iteration, restart[runs]) + penalty[runs] * (w**2).sum(axis=1)

    runs = np.arange(len(point))
    here, slope = loss(point, runs), (gradient**2).sum(axis=1)
    for _ in range(_HALVINGS):
        there = loss(point[runs] - step[runs, None] * gradient[runs], runs)
        if not len(runs := runs[~(there <= here[runs] - 0.5 * step[runs] * slope[runs] + 1e-12)]):
            break
        step[runs] /= 2
    return step
