"""Several boosters as one: their trees side by side, with scaled leaves. Its margin is the weighted mean of theirs."""

import json
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from higgs_tune.models import ubj
from higgs_tune.models.model import Part
from higgs_tune.models.preparation import Preparation


def pack(part: Part) -> bytes:
    header = json.dumps({"odds": part.odds, "preparation": part.preparation.to_json()})
    return header.encode() + b"\n" + part.state["booster"].tobytes()


def unpack(packed: bytes, features: Sequence[str]) -> Part:
    header, booster = packed.split(b"\n", 1)
    saved = json.loads(header)
    state = {"booster": np.frombuffer(booster, np.uint8)}
    return Part(Preparation.from_json(saved["preparation"], features), state, saved["odds"])


def blend(parts: Sequence[Part], counts: Sequence[int | None], weights: Sequence[float]) -> Part:
    """Of the first `counts` trees of each part. Their preparations may differ in offsets, and in having kinematics."""
    documents = [ubj.loads(part.state["booster"].tobytes()) for part in parts]
    widest = int(np.argmax([len(part.preparation.derived) for part in parts]))
    preparation, learner = parts[widest].preparation, documents[widest]["learner"]
    width = len(preparation.features) + len(preparation.derived)

    trees: list[dict[str, Any]] = []
    start = log_odds = 0.0
    for part, document, count, weight in zip(parts, documents, counts, weights, strict=True):
        moves = _offsets(part.preparation, width) - _offsets(preparation, width)
        for tree in document["learner"]["gradient_booster"]["model"]["trees"][:count]:
            _rescale(tree, weight, moves)
            tree["id"], tree["tree_param"]["num_feature"] = len(trees), str(width)
            trees.append(tree)
        base = float(document["learner"]["learner_model_param"]["base_score"].strip("[]"))
        start += weight * math.log(base / (1 - base))
        log_odds += weight * math.log(part.odds)

    model = learner["gradient_booster"]["model"]
    model["trees"], model["gbtree_model_param"]["num_trees"] = trees, str(len(trees))
    model["tree_info"], model["iteration_indptr"] = [0] * len(trees), list(range(len(trees) + 1))
    learner["learner_model_param"]["base_score"] = f"[{1 / (1 + math.exp(-start)):.8E}]"
    return Part(preparation, {"booster": np.frombuffer(ubj.dumps(documents[widest]), np.uint8)}, math.exp(log_odds))


def _offsets(preparation: Preparation, width: int) -> np.ndarray:
    shift = np.zeros(0) if preparation.shift is None else preparation.shift
    return np.pad(shift, (0, width - len(shift)))


def _rescale(tree: dict[str, Any], weight: float, moves: np.ndarray) -> None:
    """`split_conditions` holds a leaf's value, or a branch's threshold, which moves with its column's offset."""
    values, leaves = tree["split_conditions"].astype(float), tree["left_children"] < 0
    if moves.any():
        move = moves.take(tree["split_indices"], mode="clip") * ~leaves
        # A threshold is a value of the column, which rounding must not put on the other side.
        values += move - (move != 0) * 2 * np.finfo(np.float32).eps * (abs(values) + abs(move))
    tree["split_conditions"] = np.where(leaves, weight * values, values).astype(">f4")
    tree["base_weights"] = (weight * tree["base_weights"]).astype(">f4")
