"""Evaluates a parsed expression, on NumPy arrays or on the arrays of an ONNX graph.

A selection follows TTreeFormula. Every other expression is evaluated in strict mode, in which the missing marker is
missing and no number stands in for an undefined result.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any, Protocol

import numpy as np

from higgs_tune.data.expression_integers import get_reals, make_constant
from higgs_tune.data.expression_lists import Lists, ShapeError
from higgs_tune.data.expressions import Call, Column, Node, Number, String, column_names, regroup_like_root
from higgs_tune.data.functions import ELEMENTWISE, LIST_FUNCTIONS, SELECTION_OVERRIDES
from higgs_tune.errors import InputError

_STRICT_FUNCTIONS = ("isnan", "alt$", "strict$")  # their first argument is always evaluated in strict mode


class Operands(Protocol):
    def get_column(self, name: str, keep_marker: bool) -> Any:
        """Return doubles, `WideNumbers` or `Lists`. The missing marker is NaN unless `keep_marker`."""

    def compare_text(self, name: str, text: str) -> Any:
        """Return 1.0 where the column `name` equals `text`, NaN where it is missing, and 0.0 elsewhere."""


@dataclass(frozen=True)
class Selection:
    values: Any
    lacks_element: Any  # whether a constant index is out of range, which fails the row whatever its value

    @property
    def passes(self) -> Any:
        return (np.abs(self.values) > 0) & ~self.lacks_element


def evaluate_value(tree: Node, operands: Operands) -> Any:
    """Return doubles or `WideNumbers` in strict mode: one for each row, or a scalar if `tree` has no column."""
    return _Evaluator(operands, is_strict=True).evaluate_root(tree)


def evaluate_selection(tree: Node, operands: Operands) -> Selection:
    evaluator = _Evaluator(operands, is_strict=False)
    values = get_reals(evaluator.evaluate_root(tree))
    return Selection(values, evaluator.get_lacks_element())


def evaluate_on_arrays(tree: Node, columns: Mapping[str, Any]) -> Any:
    """Evaluate `tree` in strict mode on floating-point `columns`, which have NaN where missing."""
    return get_reals(evaluate_value(tree, _ArrayOperands(columns)))


@dataclass(frozen=True)
class _ArrayOperands:
    columns: Mapping[str, Any]

    def get_column(self, name: str, keep_marker: bool) -> Any:
        return self.columns[name]

    def compare_text(self, name: str, text: str) -> Any:
        raise InputError(f"the column {name!r} holds numbers, and cannot be compared with the text {text!r}")


class _Evaluator:
    def __init__(self, operands: Operands, is_strict: bool) -> None:
        self._operands = operands
        self._is_strict = is_strict
        self._out_of_range_masks: list[Any] = []

    def get_lacks_element(self) -> Any:
        return reduce(np.bitwise_or, self._out_of_range_masks, np.False_)

    def evaluate_root(self, tree: Node) -> Any:
        with np.errstate(all="ignore"):
            result = self._evaluate_node(tree)
        if isinstance(result, Lists):
            raise ShapeError(
                "the result is a list for each row; take one element, as in pt[0], or use Sum$, Max$ or Min$"
            )
        return result

    def _evaluate_node(self, node: Node) -> Any:
        if isinstance(node, Number):
            return make_constant(node.value)
        if isinstance(node, Column):
            return self._operands.get_column(node.name, keep_marker=not self._is_strict)
        assert isinstance(node, Call)
        if any(isinstance(argument, String) for argument in node.arguments):
            return self._compare_text(node)
        if node.function == "[]":
            return self._get_element(node)
        if node.function == "@size":
            return self._evaluate_lists(node).get_sizes()
        if node.function in LIST_FUNCTIONS:
            return self._reduce_lists(node)

        if not self._is_strict:
            node = regroup_like_root(node)
        first_evaluator = _Evaluator(self._operands, is_strict=True) if node.function in _STRICT_FUNCTIONS else self
        arguments = [first_evaluator._evaluate_node(node.arguments[0]), *map(self._evaluate_node, node.arguments[1:])]
        _, function = ELEMENTWISE[node.function]
        if not self._is_strict:
            function = SELECTION_OVERRIDES.get(node.function, function)
        for argument in arguments:
            if isinstance(argument, Lists):
                return argument.apply_elementwise(function, arguments)
        return function(*arguments)

    def _compare_text(self, node: Call) -> Any:
        text = next(argument.value for argument in node.arguments if isinstance(argument, String))
        is_equal = self._operands.compare_text(column_names(node)[0], text)
        return is_equal if node.function == "==" else 1.0 - is_equal

    def _evaluate_lists(self, node: Call) -> Lists:
        lists = self._evaluate_node(node.arguments[0])
        if not isinstance(lists, Lists):
            raise ShapeError(f"{node.function} needs a list, but it is given one number for each row")
        return lists

    def _get_element(self, node: Call) -> Any:
        lists = self._evaluate_lists(node)
        index = get_reals(self._evaluate_node(node.arguments[1]))
        if isinstance(index, Lists):
            raise ShapeError("an index must be one number for each row")
        if not self._is_strict and isinstance(node.arguments[1], Number):
            self._out_of_range_masks.append(lists.get_sizes() <= index)
        return lists.get_element(index)

    def _reduce_lists(self, node: Call) -> Any:
        # In TTreeFormula, an index that is out of range inside a reduction empties that reduction's list only.
        inner_evaluator = _Evaluator(self._operands, self._is_strict)
        result = inner_evaluator._evaluate_lists(node).reduce_rows(node.function)
        if inner_evaluator._out_of_range_masks:
            return np.where(inner_evaluator.get_lacks_element(), 0.0, result)
        return result
