"""The proposer behind `higgs-tune auto`: a portfolio of XGBoost settings, then TPE in a wide space around them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from higgs_tune import limits
from higgs_tune.data.events import Events
from higgs_tune.models import find_family
from higgs_tune.models.boosting import ADDING, PLAIN
from higgs_tune.models.family import Params
from higgs_tune.models.kinematics import find_objects
from higgs_tune.scoring.metrics import Metric
from higgs_tune.search.proposers import History, TpeProposer, merge_axes, sample_values
from higgs_tune.search.space import Grid, Range
from higgs_tune.search.stopping import StoppingXgb

_BACKGROUND_PER_SIGNAL = 20  # more background than this costs time and teaches little
_MOST_BACKGROUND_ROWS = 100_000
_MOST_BINS = 100_000  # over all features, since each node of a tree holds and scans them all
_REACH = 30  # trees × learning rate, of a point from TPE that does not stop sooner
_STAGE_RATIO = 1.45  # of the trees of one cell to those of the cell before
_MOST_STAGES = 10
_SCORES_PER_POINT = 6_000_000  # rows × stages: on a large table, judging a stage takes as long as growing it
_ONE_LEVEL = 100_000  # as `max_cat_to_onehot`: a split parts one level from the rest, which overfits less
_USUAL = PLAIN | {"transform": "none", "per": "none"}

_SPACE: dict[str, Any] = {
    "n_estimators": Range(10, 2000, log=True),
    "cut": ("cost",),
    "learning_rate": Range(0.02, 0.5, log=True),
    "max_depth": Range(1, 10),
    "min_child_weight": Range(0.1, 100.0, log=True),
    "reg_lambda": Range(0.1, 300.0, log=True),
    "subsample": Range(0.5, 1.0),
    "colsample_bynode": Range(0.05, 1.0, log=True),
    "focus": (False, True),
    "linear": (0, 3, 10),
    "scale_pos_weight": (1.0,),
    "max_bin": (32, 64, 256, 512),
}
_GENTLE: Params = {  # for a weak signal in noise
    "n_estimators": 600,
    "learning_rate": 0.06,
    "max_depth": 6,
    "min_child_weight": 1.0,
    "reg_lambda": 20.0,
    "subsample": 0.8,
    "colsample_bynode": 0.2,
    "focus": False,
    "linear": 0,
    "max_bin": 64,
    "max_cat_to_onehot": _ONE_LEVEL,
    "kinematics": True,
    "background": 1,  # times the amount wanted
}
_SHALLOW = _GENTLE | {"learning_rate": 0.1, "max_depth": 2, "reg_lambda": 5.0, "colsample_bynode": 0.5}
_BOLD = _GENTLE | {"max_depth": 7, "reg_lambda": 1.0, "colsample_bynode": 0.6, "max_bin": 256}  # for a sharp signal
_ADDITIVE = _SHALLOW | {"learning_rate": 0.2, "max_depth": 1, "subsample": 0.5, "max_cat_to_onehot": 4}
_SMOOTH = _GENTLE | {"linear": 10, "learning_rate": 0.05, "max_depth": 4, "colsample_bynode": 0.3}  # for trends
_CAUTIOUS = _GENTLE | {
    "learning_rate": 0.08,
    "max_depth": 4,
    "min_child_weight": 10.0,
    "reg_lambda": 100.0,
    "colsample_bynode": 0.6,
}
_DEEP = _SMOOTH | {"max_depth": 10, "min_child_weight": 3.0, "subsample": 1.0, "max_bin": 512}  # for fine detail
_FOCUSED = _GENTLE | {  # for many derived columns, of which few matter
    "n_estimators": 500,
    "learning_rate": 0.03,
    "max_depth": 7,
    "reg_lambda": 50.0,
    "colsample_bynode": 0.25,
    "focus": True,
}
_BROAD = _FOCUSED | {"n_estimators": 600, "learning_rate": 0.04, "max_depth": 5, "colsample_bynode": 0.4}
_PATIENT = _FOCUSED | {"background": 2}
_GROUPING = _FOCUSED | {"learning_rate": 0.05, "max_cat_to_onehot": 4}
_FOR_TABLES = (_SMOOTH, _DEEP, _BOLD, _SHALLOW, _CAUTIOUS, _GENTLE, _ADDITIVE, _GROUPING)
_FOR_PARTICLES = (_FOCUSED, _BROAD | {"background": 2}, _PATIENT, _BOLD | {"kinematics": False}, _SMOOTH, _SHALLOW)


class AutoProposer(TpeProposer):
    def __init__(self, events: Events, axes: Grid, objects: tuple[str, ...], started: float, budget: float) -> None:
        """`axes` replace or add to the space. `started` is on the monotonic clock."""
        self.budget, self.deadline = budget, started + budget
        self.most_stages = int(np.clip(_SCORES_PER_POINT // len(events.y), 2, _MOST_STAGES))
        found = find_objects(events.features, objects, events.schema.levels)

        rows = max(_BACKGROUND_PER_SIGNAL * events.positives, 10_000)
        wanted = min(rows, max(_MOST_BACKGROUND_ROWS, events.positives)) / (len(events.y) - events.positives)
        shares = {times: min(1.0, float(f"{times * wanted:.2g}")) for times in (0.5, 1, 2)}
        grid = _SPACE | {"background": tuple(dict.fromkeys(shares.values()))}
        most_bins = max(64, _MOST_BINS // len(events.features))
        grid["max_bin"] = bins = tuple(count for count in _SPACE["max_bin"] if count <= most_bins)
        if found:
            grid["kinematics"] = (True, False)
        if events.schema.levels:
            grid["max_cat_to_onehot"] = (_ONE_LEVEL, 4)
        grid = merge_axes(find_family("xgb"), grid, axes)
        if "linear" not in axes and not all(_is_usual(grid, name) for name in ("objective", *ADDING)):
            grid.pop("linear", None)
        self._has_requested_cut = "cut" in axes

        super().__init__(_create_family(grid), grid, limits.CELLS // 16)
        starts = _FOR_PARTICLES if found else _FOR_TABLES
        points = []
        for start in starts:
            suited = {"background": shares[start["background"]], "max_bin": min(start["max_bin"], bins[-1])}
            points.append(_inside(grid, start | suited))
        self.starts = list({repr(proposal): proposal for proposal in map(self.encode, points)}.values())

    def set_default_cut(self, metric: Metric) -> None:
        """Use the cut at 0.5 under a metric that is judged at a cut, but not by fn_cost."""
        if metric.uses_cut and metric.name != "cost" and not self._has_requested_cut:
            self.free["cut"] = ("half",)
            self.grid = {**self.grid, "cut": ("half",)}
            self.grids = [self.grid]

    def propose(self, history: History, seed: int, wave: int) -> list[Params]:
        """TPE's points. Their fits stop by themselves, so each is offered plenty of trees."""
        points = [self.decode(proposal) for proposal in super().propose(history, seed, wave)]
        trees = {"n_estimators": self.grid["n_estimators"]}
        if isinstance(trees["n_estimators"], Range):
            points = [point | _inside(trees, {"n_estimators": _REACH / point["learning_rate"]}) for point in points]
        return [self.encode(point) for point in points]

    def cells(self, proposal: Params) -> Iterator[Params]:
        axis = self.grid["n_estimators"]
        for params in super().cells(proposal):
            if not isinstance(axis, Range):
                yield params
                continue
            stages = params["n_estimators"] / _STAGE_RATIO ** np.arange(self.most_stages)
            for trees in sorted({max(int(axis.low), round(stage)) for stage in stages.tolist()}):
                yield params | {"n_estimators": trees}


def _is_usual(grid: Grid, name: str) -> bool:
    return name not in grid or set(sample_values(grid[name])) == {_USUAL[name]}


def _create_family(grid: Grid) -> StoppingXgb:
    rates = grid["learning_rate"]
    return StoppingXgb(
        stops=isinstance(grid["n_estimators"], Range),
        highest_rate=rates.high if isinstance(rates, Range) else 0,
        is_blendable=all(_is_usual(grid, name) for name in _USUAL),
    )


def _inside(grid: Grid, start: Params) -> Params:
    """The start, moved into a space that the user may have changed."""
    point = {}
    for name, axis in grid.items():
        if isinstance(axis, Range):
            value = np.clip(start.get(name, (axis.low + axis.high) / 2), axis.low, axis.high)
            point[name] = int(value) if axis.whole else float(value)
        else:
            point[name] = start[name] if start.get(name) in axis else axis[0]
    return point
