"""Evaluates expressions on the columns of a batch."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from higgs_tune.data.arrow import from_numpy, is_list_type, is_number_type, matches, to_numpy
from higgs_tune.data.expression_evaluator import evaluate_selection, evaluate_value
from higgs_tune.data.expression_integers import MAX_EXACT_DOUBLE, WideNumbers, get_reals, map_arrays, truncate
from higgs_tune.data.expression_lists import JaggedLists, ShapeError
from higgs_tune.data.expressions import collect_functions, column_names, find_integer_columns, parse, text_columns
from higgs_tune.data.functions import SELECTION_OVERRIDES
from higgs_tune.data.numerals import format_integer_digits, get_marker_values
from higgs_tune.data.rows import Rows
from higgs_tune.data.value_keys import find_equal_texts
from higgs_tune.errors import InputError

_OPERAND_TYPES = ("double", "int64", "uint64", "list")  # where batches disagree, the later type holds


def get_operand_types(expressions: list[str]) -> dict[str, pa.DataType | None]:
    """Return the type to request from the reader for each column in `expressions`."""
    trees = list(map(parse, expressions))
    unconverted = find_integer_columns(trees).union(*map(text_columns, trees))
    return {name: None if name in unconverted else pa.float64() for tree in trees for name in column_names(tree)}


def add_defined_columns(rows: Rows, defines: dict[str, str]) -> None:
    operands = RowOperands(rows)
    for name, text in defines.items():
        with _naming_expression(text, rows):
            values = evaluate_value(parse(text), operands)
        rows.columns[name] = _convert_to_arrow(map_arrays(lambda array: np.broadcast_to(array, len(rows)), values))


def select_rows(where: str, rows: Rows) -> tuple[np.ndarray, int]:
    """Return the indices of the rows that pass `where`, and the number of rows that a missing value removed."""
    tree = parse(where)
    operands = RowOperands(rows)
    with _naming_expression(where, rows):
        selection = evaluate_selection(tree, operands)
    strict_values = selection.values
    if operands.has_marker or selection.lacks_element.any() or collect_functions(tree) & SELECTION_OVERRIDES.keys():
        strict_values = get_reals(evaluate_value(tree, operands))
    passes = np.broadcast_to(selection.passes, len(rows))
    depends_on_missing = np.isnan(strict_values) | (selection.lacks_element & (strict_values != 0))
    return np.flatnonzero(passes), int(np.count_nonzero(depends_on_missing & ~passes))


@contextmanager
def _naming_expression(text: str, rows: Rows) -> Iterator[None]:
    try:
        yield
    except ShapeError as error:
        raise InputError(f"{rows.table.name}: in {text!r}, {error}") from None


def _convert_to_arrow(values: Any) -> pa.Array:
    """Return a defined column, in which an infinite value is missing."""
    reals = get_reals(values)
    is_infinite = np.isinf(reals)
    reals = np.where(is_infinite, np.nan, reals) if is_infinite.any() else reals
    if not isinstance(values, WideNumbers) or not _has_wide_values(reals):
        return from_numpy(reals)
    dtype = np.int64 if (reals < 0).any() else np.uint64
    integers = values.bits.astype(dtype)
    is_missing = np.isnan(reals)
    if not ((integers.astype(float) == reals) | is_missing).all():
        return from_numpy(reals)
    column = from_numpy(integers)
    return pc.if_else(from_numpy(is_missing), pa.nulls(len(column), column.type), column)


class RowOperands:
    """Implements `expression_evaluator.Operands` for a batch."""

    def __init__(self, rows: Rows) -> None:
        self._rows = rows
        self.has_marker = False  # in any column read so far
        self._with_marker: dict[str, Any] = {}
        self._without_marker: dict[str, Any] = {}

    def get_column(self, name: str, keep_marker: bool) -> Any:
        if name not in self._with_marker:
            self._with_marker[name], self._without_marker[name] = self._read_column(name)
            self._record_type(name)
        return self._with_marker[name] if keep_marker else self._without_marker[name]

    def compare_text(self, name: str, text: str) -> np.ndarray:
        words = self._rows.words(name)
        is_equal = find_equal_texts(words.values, text)
        # Equality comes first, so that region == "NA" holds where NA would be missing.
        return np.where(words.blank & ~is_equal, np.nan, is_equal)[words.codes]

    def _record_type(self, name: str) -> None:
        """Note which ONNX input type the column `name` needs."""
        values = self._with_marker[name]
        operand_type = "list" if isinstance(values, JaggedLists) else "double"
        if isinstance(values, WideNumbers):
            operand_type = "uint64" if ((values.reals > 0) & (values.bits < 0)).any() else "int64"
        recorded = self._rows.rules.operand_types
        recorded[name] = max(operand_type, recorded.get(name, operand_type), key=_OPERAND_TYPES.index)

    def _read_column(self, name: str) -> tuple[Any, Any]:
        """Return the column `name` with the missing marker as a number, and with NaN in its place."""
        column = self._rows.columns[name]
        if is_list_type(column.type):
            return self._read_lists(name, column)
        return self._convert_numbers(self._rows.numbers(name), column)

    def _read_lists(self, name: str, column: pa.Array) -> tuple[JaggedLists, JaggedLists]:
        counts = to_numpy(pc.list_value_length(column), 0).astype(np.int64)
        elements = column.flatten()
        if is_list_type(elements.type):
            with_marker, without_marker = self._read_lists(name, elements)
        elif is_number_type(elements.type):
            with_marker, without_marker = self._convert_numbers(to_numpy(elements), elements)
        else:
            table_name = self._rows.table.name
            raise InputError(f"{table_name}: the column {name!r} holds lists of {elements.type}, not of numbers")
        return JaggedLists(counts, with_marker), JaggedLists(counts, without_marker)

    def _convert_numbers(self, numbers: np.ndarray, column: pa.Array) -> tuple[Any, Any]:
        with_marker = numbers.astype(float, copy=False)
        without_marker = with_marker
        marker_dtype = numbers.dtype if numbers.dtype.kind == "f" else float
        for marker_value in get_marker_values(self._rows.rules.schema.missing, marker_dtype):
            is_marker = numbers == marker_value
            if is_marker.any():
                without_marker = np.where(is_marker, np.nan, without_marker)
                self.has_marker = True
        if pa.types.is_floating(column.type) or not _has_wide_values(with_marker):
            return with_marker, without_marker
        bits = _read_bits(column, with_marker)
        return WideNumbers(with_marker, bits), WideNumbers(without_marker, bits)


def _has_wide_values(reals: np.ndarray) -> bool:
    return bool((np.abs(reals) >= MAX_EXACT_DOUBLE).any())


def _read_bits(column: pa.Array, reals: np.ndarray) -> np.ndarray:
    """Return `WideNumbers.bits` for an integer, decimal or text `column`, whose nearest doubles are `reals`."""
    if pa.types.is_integer(column.type):
        return to_numpy(column, 0).astype(np.int64)
    digits = format_integer_digits(column)
    is_integer = matches(digits, r"[-+]?\d{1,20}")
    # A decimal holds both int64 and uint64, and its unsafe cast keeps the low 64 bits.
    integers = digits.filter(from_numpy(is_integer)).cast(pa.decimal128(38, 0))
    bits = truncate(reals).bits
    bits[is_integer] = to_numpy(integers.cast(pa.int64(), safe=False), 0)
    return bits
