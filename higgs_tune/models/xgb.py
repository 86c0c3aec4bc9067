"""XGBoost. One fit serves every `n_estimators`, and one quantised matrix every trial of a fold."""

import json
import re
import threading
import warnings
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from higgs_tune.errors import InputError, listing
from higgs_tune.models.boosting import (
    SQUARED_ERROR,
    adds_trees,
    asked_weight,
    class_weight,
    grow,
    load_booster,
    staged_scores,
    with_margin,
)
from higgs_tune.models.constraints import get_constraint_params
from higgs_tune.models.family import Axis, CellScores, Family, Params, Predictor, Setting, State, Training
from higgs_tune.models.pipeline import STEPS
from higgs_tune.models.xgb_matrices import library

_ALIASES = {
    "eta": "learning_rate",
    "min_split_loss": "gamma",
    "lambda": "reg_lambda",
    "alpha": "reg_alpha",
    "seed": "random_state",
    "nthread": "n_jobs",
    "num_boost_round": "n_estimators",
}
_OBJECTIVES = ("binary:logistic", "reg:logistic", SQUARED_ERROR)  # those that estimate a probability
_MODES = ("booster", "objective", "tree_method", "updater")  # these decide which other parameters XGBoost uses
_GBLINEAR_AXES = ("n_estimators", "cut", "learning_rate", "reg_lambda", "reg_alpha", "scale_pos_weight")
_CATCHING = threading.Lock()  # the filters of `warnings` belong to the whole process


class Xgb(Family):
    name = "xgb"
    libraries = ("xgboost",)
    axes: ClassVar = {
        "n_estimators": Axis.count(100, 100_000),
        "cut": Axis.choice("half", "cost"),
        "focus": Axis.choice(False, True),
        "linear": Axis.number(0, zero=True),
    }
    grid: ClassVar = {
        "n_estimators": (100, 200, 300, 400, 500),
        "max_depth": (4, 6, 8, 10),
        "gamma": (0, 0.2, 0.4),
        "colsample_bytree": (0.6, 0.8, 1),
    }
    shared = ("n_estimators", "cut")
    open_axes = True
    fold_cache = 1 << 29
    releases_gil = True
    streams_rows = True
    takes_categories = True
    single_precision = True
    fills_missing = False
    advice = "try `higgs-tune auto`, or gentler trees: --set learning_rate=0.03 --set min_child_weight=100,1000"

    def canonical(self, name: str) -> str:
        return _ALIASES.get(name, name)

    def defaults(self, setting: Setting) -> Params:
        # Without `focus` and `linear`: defaults are part of the keys under which run folders hold their cells.
        own = {name: self.axes[name].default for name in ("n_estimators", "cut")}
        return own | {"scale_pos_weight": setting.fn_cost if setting.metric == "cost" else 1}

    def filter_default_axes(self, defaults: Mapping[str, Any], overrides: Mapping[str, Any]) -> Mapping[str, Any]:
        if overrides.get("booster") not in (["gblinear"], ("gblinear",)):
            return defaults
        return {name: axis for name, axis in defaults.items() if name in _GBLINEAR_AXES or name in STEPS}

    def get_revision(self, steps: Params, params: Params, setting: Setting) -> int:
        """Up to format 2, these cells ignored fn_cost, scale_pos_weight, or their constraints on derived columns."""
        uses_fn_cost = params["cut"] == "cost" and setting.metric != "cost"
        uses_class_weight = params.get("objective") == SQUARED_ERROR and asked_weight(params) != 1
        constrains_derived = steps["kinematics"] and get_constraint_params(params)
        return 1 if uses_fn_cost or uses_class_weight or constrains_derived else 0

    def odds(self, train: Training, params: Params) -> float:
        if train.odds == 1:
            return 1.0
        return train.odds * asked_weight(params) / class_weight(train, params)

    def score_cells(self, train: Training, x: np.ndarray, cells: Sequence[Params]) -> CellScores:
        order = sorted(range(len(cells)), key=lambda position: cells[position]["n_estimators"])
        stages = [cells[position]["n_estimators"] for position in order]
        yield from zip(order, staged_scores(train, cells[0], stages, x), strict=True)

    def fit(self, train: Training, params: Params) -> State:
        return {"booster": np.frombuffer(grow(train, params).save_raw("ubj"), np.uint8)}

    def predictor(self, state: State, params: Params) -> Predictor:
        booster = load_booster(state["booster"])
        if params.get("booster") == "gblinear":
            return lambda x: booster.predict(library().DMatrix(x))
        return booster.inplace_predict

    def cut(self, params: Params, setting: Setting) -> float:
        if params["cut"] == "half":
            return 0.5
        return asked_weight(params) / (asked_weight(params) + setting.fn_cost)

    def exports(self, state: State, params: Params, features: Sequence[str], odds: float) -> dict[str, bytes]:
        booster = load_booster(state["booster"])
        if odds != 1 and params.get("objective") == SQUARED_ERROR:
            return {}  # no booster gives those scores
        if odds != 1:
            booster = with_margin(booster, odds)
        if not re.search(r"[\[\]<]", "".join(features)):  # XGBoost refuses these in names
            booster.feature_names = list(features)
        return {"xgboost.ubj": bytes(booster.save_raw("ubj"))}

    def check(self, cells: Sequence[Params], rows: int, setting: Setting) -> None:
        """Let XGBoost validate each new value, by growing one tree on two rows. Some cell must use each parameter."""
        valid_axes = dict(self.grid) | {"scale_pos_weight": (98, self.defaults(setting)["scale_pos_weight"])}
        validated = {("", name, repr(value)) for name, values in valid_axes.items() for value in values}
        requested: set[tuple[str, str]] = set()  # pairs of a mode and a parameter
        ignored: set[tuple[str, str]] = set()
        for cell in cells:
            mode = " ".join(f"{name}={cell[name]}" for name in _MODES if cell.get(name) is not None)
            requested |= {(mode, name) for name, value in cell.items() if value is not None}
            values = {(mode, name, repr(value)) for name, value in cell.items() if name not in self.axes}
            if not values <= validated or cell.get("linear"):
                self._refuse_misleading(cell, setting)
            if not values <= validated:
                validated |= values
                ignored |= {(mode, name) for name in _try_out(cell, setting)}
        used_names = {name for _, name in requested - ignored}
        for mode, name in sorted(ignored):
            if name not in used_names:
                condition = f" with {mode}" if mode else ""
                raise InputError(f"unknown axis {name!r}: XGBoost does not use such a parameter{condition}")

    def _refuse_misleading(self, cell: Params, setting: Setting) -> None:
        """What XGBoost accepts, but would not do as asked."""
        for name in cell:
            if self.canonical(name) == "n_jobs":
                raise InputError(f"{name} is not an axis: each fit has one thread, and --cpus fits run at once")
            if name != self.canonical(name) and self.canonical(name) in cell:
                raise InputError(f"{name} and {self.canonical(name)} are one axis; give only one of them")
        if cell.get("objective") not in (None, *_OBJECTIVES):
            raise InputError(
                f"objective={cell['objective']} gives no probabilities, which cuts and metrics need; "
                f"choose from {listing(_OBJECTIVES)}"
            )
        if cell.get("linear") and (not adds_trees(cell) or cell.get("objective") == SQUARED_ERROR):
            raise InputError("linear needs booster=gbtree without dropout, and a logistic objective")
        if cell.get("booster") == "gblinear" and get_constraint_params(cell):
            raise InputError(f"booster=gblinear does not support {listing(get_constraint_params(cell))}")
        weight = asked_weight(cell)
        if not isinstance(weight, Real) or not float(weight) > 0:
            raise InputError(f"scale_pos_weight={weight!r} is not valid: it takes a number above 0")
        for name, value in (("booster", "gblinear"), ("tree_method", "exact")):
            if cell.get(name) == value and setting.levels:
                columns = listing(dict.fromkeys(map(setting.schema.source, setting.schema.levels)))
                raise InputError(f"{name}={value} takes no categories; leave out {columns} with --drop")

    def effort(self, params: Params) -> float:
        return params["n_estimators"] * (params.get("max_depth") or 6)

    def complexity(self, params: Params) -> tuple[float, ...]:
        return params["n_estimators"] * 2 ** (params.get("max_depth") or 6), -(params.get("gamma") or 0)

    def memory(self, rows: int, features: int, params: Params) -> int:
        return rows * ((32 if params.get("linear") else 8) * features + 100)

    def warm_up(self) -> None:
        library()


def _try_out(params: Params, setting: Setting) -> set[str]:
    """The parameters that XGBoost ignored."""
    x, y = np.eye(2, len(setting.features), dtype=np.float32), np.array([False, True])
    train = Training(x, y, None, 0, features=setting.features, categorical=list(setting.levels))
    with _CATCHING, warnings.catch_warnings(record=True) as caught, library().config_context(verbosity=1):
        warnings.simplefilter("always")
        try:
            booster = grow(
                train, params | {"validate_parameters": True, "n_estimators": 1, "focus": False, "linear": 0}
            )
        except InputError:
            raise
        except (ValueError, TypeError) as error:
            reason = re.sub(r"^\[[\d:]+\] \S+ ", "", str(error).splitlines()[0])
            raise InputError(f"XGBoost refuses {', '.join(f'{k}={v}' for k, v in params.items())}: {reason}") from None
    device = json.loads(booster.save_config())["learner"]["generic_param"]["device"]
    if device == "cpu" and params.get("device") not in (None, "cpu"):
        raise InputError(f"device={params['device']} needs a GPU, and XGBoost finds none on this machine")
    unused = [str(warning.message) for warning in caught if "are not used" in str(warning.message)]
    return set(re.findall(r'"([^"]+)"', " ".join(unused)))
