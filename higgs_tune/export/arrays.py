"""Arrays that add ONNX nodes to a graph where NumPy would compute, so that expressions have one implementation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import and_
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike

from higgs_tune.data.expression_integers import get_reals, map_arrays
from higgs_tune.data.expression_lists import Lists
from higgs_tune.export.functions import UFUNCS
from higgs_tune.export.graph import Graph, Tensor


class GraphArray(NDArrayOperatorsMixin):
    """Supports the ufuncs of `UFUNCS`, `np.where` and `astype`."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor

    def astype(self, dtype: DTypeLike) -> GraphArray:
        return GraphArray(self.tensor.cast(dtype))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> GraphArray:
        return GraphArray(UFUNCS[ufunc](*convert_to_tensors(self.tensor.graph, inputs)))

    def __array_function__(self, function: Callable, types: Any, arguments: Any, options: Any) -> Any:
        if function is not np.where:
            return NotImplemented
        (condition,) = convert_to_tensors(self.tensor.graph, arguments[:1])
        if_true, if_false = convert_to_tensors(self.tensor.graph, arguments[1:])
        return GraphArray(if_false.replaced(condition, if_true))

    def __bool__(self) -> bool:
        raise TypeError("the values of a GraphArray are not known until the graph runs")


def convert_to_tensors(graph: Graph, values: Sequence[Any]) -> list[Tensor]:
    """Convert arrays and constants to tensors of the dtype that NumPy would promote them to."""
    dtype = np.result_type(*(value.tensor.dtype if isinstance(value, GraphArray) else value for value in values))
    return [
        value.tensor.cast(dtype) if isinstance(value, GraphArray) else graph.constant(value, dtype) for value in values
    ]


@dataclass(frozen=True)
class PaddedLists(Lists):
    values: Any  # a `GraphArray` of shape [rows, elements], or `WideNumbers` of two
    is_element: Tensor  # false for padding

    @classmethod
    def from_input(cls, padded: Tensor) -> PaddedLists:
        """Each row of `padded` ends with its last element that is not NaN."""
        axis = padded.graph.constant(1, np.int64)
        return cls(GraphArray(padded), (~padded.is_nan()).cast(float).op("CumSum", axis, reverse=1) > 0)

    def get_sizes(self) -> GraphArray:
        return GraphArray(_sum_rows(self.is_element.cast(float)))

    def get_element(self, index: Any) -> Any:
        sizes = self.get_sizes()
        in_range = (index >= 0) & (index < sizes)
        indices = np.where(in_range, index, -1.0).astype(np.int64).tensor.along("Unsqueeze", 1)  # type: ignore[attr-defined]

        def gather(array: GraphArray) -> GraphArray:
            padded = _append_column(array.tensor, np.nan if array.tensor.dtype == float else 0)
            return GraphArray(padded.op("GatherElements", indices, axis=1).along("Squeeze", 1))

        return map_arrays(gather, self.values)

    def apply_elementwise(self, function: Callable, arguments: Sequence[Any]) -> PaddedLists:
        def add_element_axis(array: Any) -> Any:
            return GraphArray(array.tensor.along("Unsqueeze", 1)) if isinstance(array, GraphArray) else array

        masks = [argument.is_element for argument in arguments if isinstance(argument, PaddedLists)]
        elements = [
            argument.values if isinstance(argument, PaddedLists) else map_arrays(add_element_axis, argument)
            for argument in arguments
        ]
        return PaddedLists(function(*elements), reduce(and_, masks))

    def reduce_rows(self, reduction: str) -> GraphArray:
        sizes = self.get_sizes()
        if reduction == "length$":
            return sizes
        values = get_reals(self.values).tensor
        is_skipped = values.is_nan() | ~self.is_element
        if reduction == "sum$":
            return GraphArray(_sum_rows(values.replaced(is_skipped, 0)))
        operator, identity = ("ReduceMin", np.inf) if reduction == "min$" else ("ReduceMax", -np.inf)
        extremes = _append_column(values.replaced(is_skipped, identity), identity).along(operator, 1, keepdims=0)
        has_no_value = _sum_rows((~is_skipped).cast(float)).equals(0)
        return GraphArray(extremes.replaced(has_no_value, np.nan).replaced(sizes.tensor.equals(0), 0))


def _append_column(matrix: Tensor, fill_value: float) -> Tensor:
    return matrix.op("Pad", matrix.graph.constant([0, 0, 0, 1], np.int64), fill_value)


def _sum_rows(matrix: Tensor) -> Tensor:
    # The extra column keeps the reduction defined for a matrix of width 0.
    return _append_column(matrix, 0).along("ReduceSum", 1, keepdims=0)
