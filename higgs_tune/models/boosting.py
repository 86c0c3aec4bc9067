"""Growing XGBoost's trees, and moving a booster to and from bytes."""

import atexit
import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from higgs_tune.data.shards import RowSelection
from higgs_tune.models.constraints import resolve_constraints
from higgs_tune.models.family import Params, Training
from higgs_tune.models.linear_terms import linear_terms
from higgs_tune.models.objectives import sigmoid
from higgs_tune.models.threads import end_if_cancelled
from higgs_tune.models.xgb_matrices import build_matrix, get_feature_types, library

if TYPE_CHECKING:
    from xgboost import Booster, DMatrix

# `verbosity` would stay in force for the whole thread, and hide XGBoost's word on unknown parameters.
_NOT_PASSED = ("n_estimators", "cut", "focus", "linear", "verbosity")
# With dropout, a new tree may reweight earlier ones.
ADDING: Params = {"booster": "gbtree", "rate_drop": 0, "one_drop": 0, "skip_drop": 0}
PLAIN: Params = ADDING | {"objective": "binary:logistic", "num_parallel_tree": 1}
SQUARED_ERROR = "reg:squarederror"
# With these, the order in which nodes are expanded does not change the tree.
_ORDER_INDEPENDENT: Params = {
    "booster": "gbtree",
    "device": "cpu",
    "colsample_bylevel": 1,
    "colsample_bynode": 1,
    "max_leaves": 0,
    "grow_policy": "depthwise",
    "max_cached_hist_node": None,
}
_WIDE_HISTOGRAM_BYTES = 1 << 22  # of one node
_MIN_CACHED_NODES = 2
_MAX_CACHED_MATRICES = 4
_IDLE_TREES = 32
_MOST_TERMS = 40  # of a linear start
_LEAST_VARIANCE = 1e-4  # of the margin, that a term or a split of it must explain
# A tree that copies one term: no shrinkage and no sampling.
_COPYING = {
    "learning_rate": 1,
    "max_depth": 5,
    "max_leaves": 0,
    "min_child_weight": 0,
    "reg_lambda": 0,
    "reg_alpha": 0,
    "max_delta_step": 0,
    "subsample": 1,
    "colsample_bytree": 1,
    "colsample_bylevel": 1,
    "colsample_bynode": 1,
    "max_cat_to_onehot": 2,
    "max_cat_threshold": 10_000,
    "num_parallel_tree": 1,
}
_PILOT_TREES = 60
_PILOT = {
    "objective": "binary:logistic",
    "nthread": 1,
    "learning_rate": 0.1,
    "max_depth": 4,
    "reg_lambda": 50,
    "subsample": 0.8,
    "colsample_bynode": 0.5,
}


def class_weight(train: Training, params: Params) -> float:
    """The `scale_pos_weight` to train with.

    With event weights, the user's value may count rows, or weights as in the 600 of a cross-section-weighted table.
    Of those two readings and all between, this is the one that leaves the classes least out of balance.
    """
    by_rows = asked_weight(params)
    if train.odds == 1 or train.y.all() or not train.y.any():
        return by_rows
    background, signal = np.bincount(train.y, train.weight)
    balanced = np.median([1, by_rows, background / signal])  # the middle of three: one clipped between the others
    return float(np.median([by_rows, balanced, by_rows * train.odds]))


def asked_weight(params: Params) -> float:
    return 1 if params.get("scale_pos_weight") is None else params["scale_pos_weight"]


def adds_trees(params: Params) -> bool:
    """Whether each round adds trees, and leaves the earlier ones as they are."""
    return _keeps_to(params, ADDING)


def _keeps_to(params: Params, defaults: Params) -> bool:
    return all(params.get(name) in (None, value) for name, value in defaults.items())


def grow(train: Training, params: Params) -> Booster:
    booster, matrix = start_booster(train, params)
    for iteration in range(params["n_estimators"]):
        add_tree(booster, matrix, iteration)
    return booster


def add_tree(booster: Booster, matrix: DMatrix, iteration: int) -> None:
    end_if_cancelled()
    booster.update(matrix, iteration)


class StagedPredictor:
    """Scores `x` as a booster grows. Where earlier trees stay unchanged, each tree is evaluated once."""

    def __init__(self, booster: Booster, train: Training, params: Params, x: np.ndarray | RowSelection) -> None:
        self._booster = booster
        self._x = x
        self._is_logistic = params.get("objective") != SQUARED_ERROR
        self._margins: np.ndarray | None = None
        self._scored_rounds = 0
        self.is_incremental = _keeps_to(params, ADDING | {"device": "cpu"})
        if not self.is_incremental:
            feature_types = get_feature_types(train.categorical, range(x.shape[1]))
            self._matrix = library().DMatrix(np.asarray(x), nthread=1, **feature_types)

    def predict_margins(self) -> np.ndarray:
        """Only if `is_incremental`."""
        round_count = self._booster.num_boosted_rounds()
        if self._margins is None or round_count > self._scored_rounds:
            margins = np.empty(len(self._x), np.float32)
            batches = self._x.iterate_batches() if isinstance(self._x, RowSelection) else [(slice(None), self._x)]
            for rows, batch in batches:
                margins[rows] = self._booster.inplace_predict(
                    batch,
                    iteration_range=(self._scored_rounds, round_count),
                    predict_type="margin",
                    base_margin=None if self._margins is None else self._margins[rows],
                )
            self._margins = margins
            self._scored_rounds = round_count
        return self._margins

    def predict_scores(self) -> np.ndarray:
        if not self.is_incremental:
            return self._booster.predict(self._matrix)
        margins = self.predict_margins()
        return probabilities(margins) if self._is_logistic else margins


def staged_scores(train: Training, params: Params, stages: Sequence[int], x: np.ndarray) -> Iterator[np.ndarray]:
    """The scores of `x` after each of a rising list of numbers of trees."""
    booster, matrix = start_booster(train, params)
    predictor = StagedPredictor(booster, train, params, x)
    may_rest = _can_tell_rest(params, x.shape[1])
    grown, earlier, leaf = 0, np.empty(0), None
    for stage in stages:
        while grown < stage and leaf is None:
            add_tree(booster, matrix, grown)
            grown += 1
            if may_rest and grown % _IDLE_TREES == 0:
                margins = booster.predict(matrix, output_margin=True)
                leaf = _repeated_leaf(booster, grown) if np.array_equal(margins, earlier) else None
                earlier = margins
        if leaf is not None:
            yield _with_leaves(predictor.predict_margins().copy(), leaf, stage - grown)
        else:
            yield predictor.predict_scores()


def _can_tell_rest(params: Params, width: int) -> bool:
    """Whether trees that moved no training row for so long show that all later trees will be the same."""
    if not _keeps_to(params, PLAIN | {"subsample": 1, "focus": False, "linear": 0, "device": "cpu"}):
        return False
    offered = width
    for name in ("colsample_bytree", "colsample_bylevel", "colsample_bynode"):
        offered = max(1, int(offered * (1 if params.get(name) is None else float(params[name]))))
    return width * (1 - offered / width) ** _IDLE_TREES < 1e-9  # the chance that some column was never tried


def _repeated_leaf(booster: Booster, grown: int) -> np.float32 | None:
    """The value of the last trees, if they are all one and the same leaf."""
    trees = booster_trees(json.loads(booster[grown - _IDLE_TREES : grown].save_raw("json")))
    shapes = {tuple(tree["split_conditions"]) for tree in trees}
    first = shapes.pop()
    return np.float32(first[0]) if len(first) == 1 and not shapes else None


def _with_leaves(margins: np.ndarray, leaf: np.float32, count: int) -> np.ndarray:
    """The leaf is added one tree at a time, so that every bit is the same as if they were grown."""
    for _ in range(count):
        margins += leaf
    return probabilities(margins)


def probabilities(margins: np.ndarray) -> np.ndarray:
    """By XGBoost's own sigmoid, whose last bit may differ from NumPy's."""
    return _no_trees().inplace_predict(np.zeros((len(margins), 1), np.float32), base_margin=margins)


@cache
def _no_trees() -> Booster:
    atexit.register(_no_trees.cache_clear)  # a Booster that outlives XGBoost's module fails in its destructor
    matrix = library().DMatrix(np.zeros((2, 1)), [0, 1], nthread=1)
    return library().train({"objective": "binary:logistic", "nthread": 1}, matrix, 0)


def start_booster(train: Training, params: Params) -> tuple[Booster, DMatrix]:
    """Return a booster that is ready to grow, and its training matrix."""
    options: Params = {name: value for name, value in params.items() if name not in _NOT_PASSED and value is not None}
    if not {"seed", "random_state"} & options.keys():
        options["seed"] = train.seed
    options.setdefault("objective", "binary:logistic")
    options.setdefault("nthread", train.threads)
    options["scale_pos_weight"] = class_weight(train, params)
    constraints = resolve_constraints(params, train.features, train.derived)
    options |= constraints.options
    # XGBoost applies scale_pos_weight under the logistic objectives only.
    signal_weight = 1.0
    if options["objective"] == SQUARED_ERROR:
        signal_weight = float(options.pop("scale_pos_weight"))
    train = _adjust_training(train, constraints.excluded_columns, signal_weight)

    is_quantised = options.get("tree_method", "hist") in ("hist", "auto") and options.get("booster") != "gblinear"
    max_bin = (params.get("max_bin") or 256) if is_quantised else None
    matrix = _get_matrix(train, max_bin, params.get("focus", False))
    if max_bin and _keeps_to(params, _ORDER_INDEPENDENT):
        options |= _limit_histograms(train, max_bin)
    start = _linear_start(train, matrix, options, params["linear"]) if params.get("linear") else None
    return library().Booster(options, [matrix], start), matrix


def _adjust_training(train: Training, excluded_columns: tuple[int, ...], signal_weight: float) -> Training:
    """Return `train` with `excluded_columns` constant, so that no tree splits on them, and the signal reweighted."""
    if not excluded_columns and signal_weight == 1:
        return train
    key = excluded_columns, signal_weight
    if key not in train.cache:
        _evict_matrices(train)
        adjusted = replace(train, cache={})
        if excluded_columns:
            adjusted.x = train.x.copy()
            adjusted.x[:, excluded_columns] = 0
        if signal_weight != 1:
            adjusted.weight = np.where(train.y, signal_weight, 1.0) * (1 if train.weight is None else train.weight)
        train.cache[key] = adjusted
    return train.cache[key]  # type: ignore[no-any-return]


def _limit_histograms(train: Training, max_bin: int) -> Params:
    """Return options that bound the histograms of a wide table by the size of its rows.

    Depthwise growth holds those of a whole level. Lossguide growth expands one node at a time, to the same tree.
    """
    row_count, column_count = train.x.shape
    node_bytes = 16 * min(max_bin, row_count) * column_count
    if node_bytes < _WIDE_HISTOGRAM_BYTES:
        return {}
    node_count = max(_MIN_CACHED_NODES, 4 * row_count * column_count // node_bytes)
    return {"grow_policy": "lossguide", "max_cached_hist_node": node_count}


def _linear_start(train: Training, matrix: DMatrix, options: Params, penalty: float) -> bytearray | None:
    """A booster that copies a linear model, with one tree for each of its strongest terms."""
    if train.y.all() or not train.y.any():
        return None
    weight = np.where(train.y, options["scale_pos_weight"], 1.0) * (1 if train.weight is None else train.weight)
    mean, terms = linear_terms(replace(train, x=np.asarray(train.x)), weight, penalty)
    variances = terms.var(axis=1)
    strongest = [at for at in np.argsort(-variances)[:_MOST_TERMS] if variances[at] > _LEAST_VARIANCE]
    if not strongest:
        return None
    start = {"base_score": float(sigmoid(np.clip(mean, -12, 12))), "gamma": _LEAST_VARIANCE * len(weight)}
    booster = library().Booster(options | _COPYING | start, [matrix])
    for iteration, column in enumerate(strongest):
        end_if_cancelled()
        booster.boost(matrix, iteration, grad=-terms[column], hess=np.ones(len(weight)))
    return booster.save_raw("ubj")


def _get_matrix(train: Training, max_bin: int | None, focus: bool) -> DMatrix:
    if (max_bin, focus) not in train.cache:
        _evict_matrices(train)
        matrix = build_matrix(train, max_bin)
        if focus:
            # Few signal events cannot tell a split on noise from a real one, so useless columns are offered less.
            options = _PILOT | {"max_bin": max_bin or 256, "seed": train.seed, "nthread": train.threads}
            gains = library().train(options, matrix, _PILOT_TREES).get_score(importance_type="total_gain")
            gain = np.array([gains.get(f"f{column}", 0) for column in range(train.x.shape[1])])
            matrix.set_info(feature_weights=gain / (gain.max() or 1) + 1e-3)
        train.cache[max_bin, focus] = matrix
    return train.cache[max_bin, focus]


def _evict_matrices(train: Training) -> None:
    if isinstance(train.x, RowSelection) or len(train.cache) >= _MAX_CACHED_MATRICES:
        train.cache.clear()


def load_booster(saved: np.ndarray) -> Booster:
    return library().Booster(model_file=bytearray(saved.data))


def booster_trees(document: dict[str, Any]) -> list[dict[str, Any]]:
    """The trees in a booster's JSON. A leaf's value is in `split_conditions`."""
    return document["learner"]["gradient_booster"]["model"]["trees"]


def tree_shares(document: dict[str, Any]) -> list[float]:
    """The factor on each tree's leaves, which is 1 without dropout."""
    model = document["learner"]["gradient_booster"]["model"]
    return model.get("weight_drop", [1] * len(model["trees"]))


def with_margin(booster: Booster, odds: float) -> Booster:
    """A copy whose odds are higher by this factor. XGBoost would clip a `base_score` that held it."""
    document = json.loads(booster.save_raw("json"))
    model = document["learner"]["gradient_booster"]
    if model["name"] == "gblinear":
        model["model"]["weights"][-1] += math.log(odds)
    else:
        tree, share = booster_trees(document)[0], tree_shares(document)[0]
        for node, left in enumerate(tree["left_children"]):
            if left < 0:
                tree["split_conditions"][node] += math.log(odds) / share
    return library().Booster(model_file=bytearray(json.dumps(document).encode()))
