"""An XGBoost booster as ONNX nodes. Each step rounds as XGBoost's does, so that few scores differ even by a bit."""

import json
import math
from typing import Any, NamedTuple

import numpy as np

from higgs_tune.export.graph import Tensor
from higgs_tune.models.boosting import booster_trees, load_booster, tree_shares


class _Node(NamedTuple):
    """The fields are named as the attributes of TreeEnsembleRegressor, without their "nodes_"."""

    treeids: int
    nodeids: int
    modes: str
    featureids: int = 0
    values: float = 0.0
    truenodeids: int = 0
    falsenodeids: int = 0
    missing_value_tracks_true: int = 0


def booster_scores(x: Tensor, saved: np.ndarray, levels: dict[int, int]) -> Tensor:
    document = json.loads(load_booster(saved).save_raw("json"))
    learner, x = document["learner"], x.cast(np.float32)
    logistic = learner["objective"]["name"].endswith("logistic")
    base = np.float32(learner["learner_model_param"]["base_score"].strip("[]"))
    start = -math.log(1 / base - 1) if logistic else float(base)

    booster = learner["gradient_booster"]
    if booster["name"] == "gblinear":
        *weights, bias = booster["model"]["weights"]
        margin = (x.replaced(x.is_nan(), 0) * weights).along("ReduceSum", 1, keepdims=0) + (bias + start)
    else:
        margin = _ensemble(x, start, booster_trees(document), tree_shares(document), levels)
    return x.like(1) / ((-margin).cast(float).op("Exp").cast(np.float32) + 1) if logistic else margin


def _ensemble(x: Tensor, start: float, trees: list[Any], shares: list[float], levels: dict[int, int]) -> Tensor:
    nodes = [_Node(0, 0, "LEAF", values=start)]  # as a first tree, since XGBoost's sum starts from it
    for number, (tree, share) in enumerate(zip(trees, shares, strict=True), 1):
        nodes += _tree_nodes(number, tree, share, levels)
    leaves = [node for node in nodes if node.modes == "LEAF"]
    attributes = {f"nodes_{name}": values for name, values in zip(_Node._fields, zip(*nodes, strict=True), strict=True)}
    margins = x.graph.node(
        "TreeEnsembleRegressor",
        [x],
        np.float32,
        n_targets=1,
        target_ids=[0] * len(leaves),
        target_treeids=[leaf.treeids for leaf in leaves],
        target_nodeids=[leaf.nodeids for leaf in leaves],
        target_weights=[leaf.values for leaf in leaves],
        **attributes,
    )
    return margins.along("Squeeze", 1)


def _tree_nodes(number: int, tree: dict[str, Any], share: float, levels: dict[int, int]) -> list[_Node]:
    going_right = {}
    for node, first, size in zip(*(tree[f"categories_{key}"] for key in ("nodes", "segments", "sizes")), strict=True):
        going_right[node] = set(tree["categories"][first : first + size])

    nodes, waiting, free = [], [0], len(tree["left_children"])
    while waiting:  # from the root, since pruning leaves nodes behind that nothing leads to
        node = waiting.pop()
        left, right = tree["left_children"][node], tree["right_children"][node]
        column, value = tree["split_indices"][node], float(tree["split_conditions"][node])
        missing_left = int(tree["default_left"][node])
        if left < 0:
            nodes.append(_Node(number, node, "LEAF", values=value * share))
            continue
        waiting += [right, left]
        if node not in going_right:
            nodes.append(_Node(number, node, "BRANCH_LT", column, value, left, right, missing_left))
            continue

        # A split on categories is a chain of tests, one for each level of the smaller side.
        members, inside, outside, missing_inside = going_right[node], right, left, 1 - missing_left
        others = set(range(levels[column])) - members
        if 0 < len(others) < len(members):
            members, inside, outside, missing_inside = others, left, right, missing_left
        chain = [node, *range(free, free + len(members) - 1), outside]
        free += len(members) - 1
        for level, here, following in zip(sorted(members), chain, chain[1:], strict=False):
            nodes.append(_Node(number, here, "BRANCH_EQ", column, float(level), inside, following, missing_inside))
    return _numbered_in_order(nodes)


def _numbered_in_order(nodes: list[_Node]) -> list[_Node]:
    place = {node.nodeids: at for at, node in enumerate(nodes)}
    return [
        node._replace(nodeids=at, truenodeids=place[node.truenodeids], falsenodeids=place[node.falsenodeids])
        for at, node in enumerate(nodes)
    ]
