"""Compiles `--define` and `--where` to ONNX nodes."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from functools import reduce
from typing import Any, Protocol

import numpy as np

from higgs_tune.data.expression_evaluator import evaluate_selection, evaluate_value
from higgs_tune.data.expression_integers import WideNumbers, get_reals
from higgs_tune.data.expression_lists import ShapeError
from higgs_tune.data.expressions import Call, Column, Node, column_names, find_integer_columns, parse
from higgs_tune.data.functions import LIST_FUNCTIONS
from higgs_tune.data.schema import Schema
from higgs_tune.errors import InputError
from higgs_tune.export.arrays import GraphArray, PaddedLists
from higgs_tune.export.graph import Graph, Tensor, joined


class Inputs(Protocol):
    """The graph inputs that expressions read."""

    graph: Graph
    schema: Schema
    lists: set[str]  # the inputs of shape [rows, elements]

    def get_input(self, name: str) -> Tensor:
        """Return the numeric input `name` in its declared dtype, with the missing marker still in it."""

    def mark_missing(self, values: Tensor) -> Tensor:
        """Return the doubles `values` with NaN in place of the missing marker."""

    def compare_text(self, name: str, text: str) -> Tensor:
        """Return 1.0 where the column `name` equals `text`, NaN where it is missing, and 0.0 elsewhere."""


class ExpressionCompiler:
    """Implements `expression_evaluator.Operands` for a graph."""

    def __init__(self, inputs: Inputs, defines: Mapping[str, str]) -> None:
        """`defines` holds the defined columns that the graph needs, in order of definition."""
        self._inputs = inputs
        self._operand_types = inputs.schema.operand_types
        self._defined: dict[str, Any] = {}
        for name, text in defines.items():
            values = self._compile(evaluate_value, text)
            reals = get_reals(values).tensor
            self._defined[name] = _replace_reals(values, reals.replaced(reals.op("IsInf"), np.nan))

    def get_defined_column(self, name: str) -> Tensor:
        return get_reals(self._defined[name]).tensor  # type: ignore[no-any-return]

    def compile_selection(self, where: str) -> Tensor:
        """Return a boolean tensor that is true for the rows that pass `where`."""
        return self._compile(evaluate_selection, where).passes.tensor  # type: ignore[no-any-return]

    def get_column(self, name: str, keep_marker: bool) -> Any:
        values = self._defined[name] if name in self._defined else self._read_input(name)
        if keep_marker:
            return values
        if isinstance(values, PaddedLists):
            return replace(values, values=self._mark_missing(values.values))
        return self._mark_missing(values)

    def compare_text(self, name: str, text: str) -> GraphArray:
        return GraphArray(self._inputs.compare_text(name, text))

    def _compile(self, evaluate: Any, text: str) -> Any:
        tree = parse(text)
        if not column_names(tree):
            raise InputError(f"cannot export the expression {text!r}, which uses no column")
        try:
            return evaluate(tree, self)
        except ShapeError:  # the sweep accepted the expression, so a column has more dimensions than its input
            raise InputError(_NESTED_LIST_MESSAGE) from None

    def _mark_missing(self, values: Any) -> Any:
        return _replace_reals(values, self._inputs.mark_missing(get_reals(values).tensor))

    def _read_input(self, name: str) -> Any:
        tensor = self._inputs.get_input(name)
        if name in self._inputs.lists:
            # Formats 1 and 2 store no operand types, and rely on broadcasting for a column of single numbers.
            if name not in self._operand_types:
                return PaddedLists.from_input(tensor)
            if self._operand_types[name] == "list":
                return PaddedLists.from_input(self._pad_to_common_width(tensor))
            tensor = tensor.along("Squeeze", 1)
        reals = GraphArray(tensor.cast(float))
        return WideNumbers(reals, GraphArray(tensor.cast(np.int64))) if tensor.dtype.kind in "iu" else reals

    def _pad_to_common_width(self, matrix: Tensor) -> Tensor:
        names = sorted(name for name in self._inputs.lists if self._operand_types.get(name) == "list")
        max_width = reduce(lambda a, b: a.op("Max", b), (_get_width(self._inputs.get_input(name)) for name in names))
        pads = joined([matrix.graph.constant([0, 0, 0], np.int64), max_width - _get_width(matrix)], axis=0)
        return matrix.op("Pad", pads, np.nan)


_NESTED_LIST_MESSAGE = "cannot export an expression on lists of lists; give the sweep a flat column in its place"


def _get_width(matrix: Tensor) -> Tensor:
    return matrix.op("Shape", dtype=np.int64, start=1)


def _replace_reals(values: Any, reals: Tensor) -> Any:
    return replace(values, reals=GraphArray(reals)) if isinstance(values, WideNumbers) else GraphArray(reals)


def find_wide_inputs(trees: Collection[Node], operand_types: Mapping[str, str]) -> dict[str, np.dtype]:
    """Return the dtype of each column whose training values a double would round, where `trees` need every digit."""
    names = find_integer_columns(trees)
    return {name: np.dtype(dtype) for name, dtype in operand_types.items() if name in names and "int64" in dtype}


def find_list_inputs(trees: Collection[Node], scalar_names: Iterable[str]) -> set[str]:
    """Return the columns of `trees` that appear only where a list may, other than `scalar_names`."""
    names = {name for tree in trees for name in column_names(tree)}
    return names.difference(scalar_names, *map(_find_scalar_columns, trees))


def _find_scalar_columns(node: Node) -> list[str]:
    if isinstance(node, Column):
        return [node.name]
    if not isinstance(node, Call):
        return []
    arguments = node.arguments[1:] if node.function in LIST_FUNCTIONS else node.arguments
    return [name for argument in arguments for name in _find_scalar_columns(argument)]
