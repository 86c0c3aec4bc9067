"""`models/preparation.py`, as ONNX nodes."""

import numpy as np

from higgs_tune.data.expression_evaluator import evaluate_on_arrays
from higgs_tune.data.expressions import Call, Column, Node, column_names, parse
from higgs_tune.export.arrays import GraphArray
from higgs_tune.export.functions import signed_log1p
from higgs_tune.export.graph import Tensor, joined
from higgs_tune.models.preparation import Preparation


def with_derived(x: Tensor, preparation: Preparation) -> Tensor:
    """Expressions of one form are computed together, since each node costs a single event a microsecond."""
    if not preparation.derived:
        return x
    width = len(preparation.features)
    forms: dict[Node, dict[int, list[int]]] = {}  # the columns that go into each derived one
    for place, text in enumerate(preparation.derived.values(), width):
        names = column_names(parse(text))
        forms.setdefault(_form(parse(text), names), {})[place] = list(map(preparation.features.index, names))

    blocks, places = [x], list(range(width))
    for form, members in forms.items():
        column_indices = zip(*members.values(), strict=True)
        operands = {str(number): GraphArray(x.take(indices, axis=1)) for number, indices in enumerate(column_indices)}
        blocks.append(evaluate_on_arrays(form, operands).tensor.cast(x.dtype))
        places += members
    return joined(blocks, axis=1).take(np.argsort(places), axis=1)


def _form(node: Node, names: list[str]) -> Node:
    """The expression with its columns numbered."""
    if isinstance(node, Call):
        return Call(node.function, tuple(_form(argument, names) for argument in node.arguments))
    return Column(str(names.index(node.name))) if isinstance(node, Column) else node


def prepared(x: Tensor, preparation: Preparation) -> Tensor:
    """The steps after `with_derived`, in double precision."""
    x, width = x.cast(float), len(preparation.features) + len(preparation.derived)
    if preparation.encodings:
        x = _encoded(x, preparation, width)
    if preparation.fill is not None:
        x = x.replaced(x.is_nan(), preparation.fill)
    if preparation.log:
        x = x.replaced(x.graph.constant(~np.isin(np.arange(width), preparation.categorical), bool), signed_log1p(x))
    if preparation.scale is not None:
        x = (x - preparation.shift) / preparation.scale
    return x


def _encoded(x: Tensor, preparation: Preparation, width: int) -> Tensor:
    sizes = np.array([len(values) for values in preparation.encodings])
    codes = x.take(preparation.categorical, axis=1)
    slots = codes.replaced(codes.is_nan(), sizes - 1) + (np.cumsum(sizes) - sizes)
    encoded = x.like(np.concatenate(preparation.encodings)).take(slots.cast(np.int64), axis=0)
    order = np.arange(width)
    order[preparation.categorical] = width + np.arange(len(sizes))
    return joined([x, encoded], axis=1).take(order, axis=1)
