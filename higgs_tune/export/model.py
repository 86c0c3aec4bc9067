"""`Model.score_matrix` and its cut, as an ONNX model."""

from collections.abc import Iterator

import numpy as np
import onnx

from higgs_tune.errors import InputError
from higgs_tune.export.columns import OUTPUTS, Columns
from higgs_tune.export.graph import Graph, Tensor
from higgs_tune.export.preparation import prepared, with_derived
from higgs_tune.export.trees import booster_scores
from higgs_tune.models.descent import Descent
from higgs_tune.models.family import Setting
from higgs_tune.models.model import Model, Part
from higgs_tune.models.pipeline import LARGEST_SCORE, MISSING_PART, Routing
from higgs_tune.models.ridge import Ridge, largest_input
from higgs_tune.models.xgb import Xgb


def to_onnx(model: Model) -> onnx.ModelProto:
    if type(model.family) not in (Xgb, Ridge, Descent):
        raise InputError(
            f"cannot export a {model.family.name} model: ONNX export covers xgb (also from auto), ridge "
            "and the descent families; score with `higgs-tune predict` instead"
        )
    graph = Graph()
    columns = Columns(graph, model.schema, model.fold_by)
    x = columns.matrix()
    parts = list(_parts(model, columns, x))
    if len(parts) == 1:
        _, part = parts[0]
        score = _scores(model, part, with_derived(x, part.preparation))
    else:
        score = x.take(0, axis=1).cast(np.float32)  # any start will do, since each row has a part
        for chosen, part in parts:
            rows = chosen.op("NonZero", dtype=np.int64).along("Squeeze", 0)
            found = _scores(model, part, with_derived(x, part.preparation).take(rows, axis=0))
            score = score.op("ScatterElements", rows, found)
    if model.schema.where:
        score = score.replaced(~columns.expressions.compile_selection(model.schema.where), np.nan)

    exported = graph.model(dict(zip(OUTPUTS, (score, (score > model.cut).cast(np.int64)), strict=True)))
    onnx.helper.set_model_props(exported, {"family": model.family.name, "cut": repr(float(np.float32(model.cut)))})
    return exported


def _parts(model: Model, columns: Columns, x: Tensor) -> Iterator[tuple[Tensor, Part]]:
    """Each fitted part, and a mask of the rows that it scores."""
    for fold, fit in enumerate(model.fits):
        for at, part in enumerate(fit.parts):
            chosen = x.graph.constant(True, bool)
            if model.fold_by:
                chosen = columns.whole_number(model.fold_by).op("Mod", len(model.fits)).equals(fold)
            if len(fit.parts) > 1:
                chosen = chosen & _route(x, fit.routing).equals(at)
            yield chosen, part


def _route(x: Tensor, routing: Routing) -> Tensor:
    column = x.take(routing.column, axis=1).cast(float)
    column = column.replaced(column.is_nan(), MISSING_PART)
    part = (column.along("Unsqueeze", 1) > routing.borders).cast(np.int64).along("ReduceSum", 1, keepdims=0)
    if routing.fallback is None:
        return part
    return part.replaced(~column.like(routing.values).take(part, axis=0).equals(column), routing.fallback)


def _scores(model: Model, part: Part, x: Tensor) -> Tensor:
    x, family = prepared(x, part.preparation), model.family
    if isinstance(family, Xgb):
        scores = booster_scores(x, part.state["booster"], Setting(model.schema).levels).cast(float)
    elif isinstance(family, Ridge):
        scores = _polynomial(x, part.state["weights"], model.params["degree"])
    elif family.signed:
        scores = _row_sums(x * part.state["weights"])
    else:
        bias, *weights = part.state["weights"]
        scores = ((_row_sums(x * weights) + bias) * 0.5).op("Tanh") * 0.5 + 0.5
    return _with_odds(scores, part.odds, family.signed).clipped(-LARGEST_SCORE, LARGEST_SCORE).cast(np.float32)


def _row_sums(x: Tensor) -> Tensor:
    return x.along("ReduceSum", 1, keepdims=0)


def _polynomial(x: Tensor, weights: np.ndarray, degree: int) -> Tensor:
    x = x.clipped(-largest_input(degree), largest_input(degree))
    *lower, highest = weights[1:].reshape(degree, -1)
    total = x * highest
    for coefficients in reversed(lower):
        total = (total + coefficients) * x
    return _row_sums(total) + weights[0]


def _with_odds(scores: Tensor, odds: float, signed: bool) -> Tensor:
    if odds == 1:
        return scores
    if signed:
        return scores - (1 - odds) / (1 + odds)
    chance = scores.clipped(0, 1)
    return chance * odds / (chance * odds + (1 - chance)) + (scores - chance)
