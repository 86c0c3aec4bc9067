"""Writing an ONNX graph as if it were NumPy."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper

_ML = "ai.onnx.ml"
_OPSETS = {"": 18, _ML: 3}
_ML_OPERATORS = ("LabelEncoder", "TreeEnsembleRegressor")
_TESTS = ("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "IsNaN", "IsInf")


@dataclass(frozen=True, eq=False)
class Tensor:
    graph: Graph
    name: str
    dtype: np.dtype

    def op(self, operator: str, *others: Any, dtype: DTypeLike | None = None, **attributes: Any) -> Tensor:
        """Apply an operator. Plain numbers take this tensor's type, and so does the result unless `dtype` is given."""
        result = bool if operator in _TESTS else self.dtype if dtype is None else dtype
        return self.graph.node(operator, [self, *map(self.like, others)], result, **attributes)

    def like(self, value: Any) -> Tensor:
        return value if isinstance(value, Tensor) else self.graph.constant(value, self.dtype)

    def cast(self, dtype: DTypeLike) -> Tensor:
        if self.dtype == dtype:
            return self
        return self.op("Cast", dtype=dtype, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def replaced(self, condition: Tensor, value: Any) -> Tensor:
        return self.graph.node("Where", [condition, self.like(value), self], self.dtype)

    def clipped(self, low: float, high: float) -> Tensor:
        return self.replaced(self < low, low).replaced(self > high, high)

    def take(self, positions: Any, axis: int) -> Tensor:
        if not isinstance(positions, Tensor):
            positions = self.graph.constant(positions, np.int64)
        return self.op("Gather", positions, axis=axis)

    def along(self, operator: str, *axes: int, **attributes: Any) -> Tensor:
        """Apply an operator whose second input is a list of axes or sizes."""
        return self.op(operator, self.graph.constant(axes, np.int64), **attributes)

    def equals(self, other: Any) -> Tensor:
        return self.op("Equal", other)

    def is_nan(self) -> Tensor:
        return self.op("IsNaN")

    def __abs__(self) -> Tensor:
        return self.op("Abs")

    def __neg__(self) -> Tensor:
        return self.op("Neg")

    def __invert__(self) -> Tensor:
        return self.op("Not")

    def __add__(self, other: Any) -> Tensor:
        return self.op("Add", other)

    def __sub__(self, other: Any) -> Tensor:
        return self.op("Sub", other)

    def __rsub__(self, other: Any) -> Tensor:
        return self.like(other) - self

    def __mul__(self, other: Any) -> Tensor:
        return self.op("Mul", other)

    def __truediv__(self, other: Any) -> Tensor:
        return self.op("Div", other)

    def __floordiv__(self, other: Any) -> Tensor:
        return (self / other).op("Floor")

    def __lt__(self, other: Any) -> Tensor:
        return self.op("Less", other)

    def __gt__(self, other: Any) -> Tensor:
        return self.op("Greater", other)

    def __and__(self, other: Tensor) -> Tensor:
        return self.op("And", other)

    def __or__(self, other: Tensor) -> Tensor:
        return self.op("Or", other)


class Graph:
    """Equal nodes are made once, so that fold models share the steps they have in common."""

    def __init__(self) -> None:
        self._inputs: list[onnx.ValueInfoProto] = []
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._made: dict[Any, Tensor] = {}

    def input(self, name: str, dtype: DTypeLike, shape: Sequence[str | None]) -> Tensor:
        self._inputs.append(_declared(name, np.dtype(dtype), shape))
        return Tensor(self, name, np.dtype(dtype))

    def constant(self, value: Any, dtype: DTypeLike) -> Tensor:
        with np.errstate(over="ignore"):
            array = np.array(value, dtype)
        key = array.dtype, array.shape, array.tobytes()
        if key not in self._made:
            self._constants.append(numpy_helper.from_array(array, self._new(key, array.dtype).name))
        return self._made[key]

    def node(self, operator: str, inputs: Sequence[Tensor], dtype: DTypeLike, **attributes: Any) -> Tensor:
        domain = _ML if operator in _ML_OPERATORS else ""
        node = helper.make_node(operator, [tensor.name for tensor in inputs], [], domain=domain, **attributes)
        key = node.SerializeToString()
        if key not in self._made:
            node.output.append(self._new(key, np.dtype(dtype)).name)
            self._nodes.append(node)
        return self._made[key]

    def _new(self, key: Any, dtype: np.dtype) -> Tensor:
        self._made[key] = Tensor(self, f"higgs-tune/{len(self._made)}", dtype)
        return self._made[key]

    def model(self, outputs: dict[str, Tensor]) -> onnx.ModelProto:
        nodes = self._nodes + [helper.make_node("Identity", [tensor.name], [name]) for name, tensor in outputs.items()]
        declared = [_declared(name, tensor.dtype, ["rows"]) for name, tensor in outputs.items()]
        used = {name for node in nodes for name in node.input}
        constants = [constant for constant in self._constants if constant.name in used]  # ONNX Runtime warns of others
        graph = helper.make_graph(nodes, "higgs-tune", self._inputs, declared, constants)
        opsets = [helper.make_opsetid(domain, version) for domain, version in _OPSETS.items()]
        return helper.make_model(graph, opset_imports=opsets, ir_version=8, producer_name="higgs-tune")


def _declared(name: str, dtype: np.dtype, shape: Sequence[str | None]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), shape)


def joined(tensors: Sequence[Tensor], axis: int) -> Tensor:
    return tensors[0].op("Concat", *tensors[1:], axis=axis)
