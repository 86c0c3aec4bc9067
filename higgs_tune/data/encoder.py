"""Converts rows to the feature matrix, in the same way for training and for prediction."""

from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa

from higgs_tune.data.arrow import from_numpy, from_texts, is_number_type, positions
from higgs_tune.data.numerals import NUMBER
from higgs_tune.data.rows import Rows
from higgs_tune.data.scan import Wanted
from higgs_tune.data.schema import RARE, Schema
from higgs_tune.data.table import WORDS
from higgs_tune.data.value_keys import make_exact_keys, make_loose_keys, make_numeric_keys

# A tile of the matrix fits the CPU's cache while it is transposed. With a power of two as its row count, every column
# would map to the same cache set, and the copy would take four times as long.
_TILE_ROWS = 4112
_TILE_COLUMNS = 32


def wanted_columns(schema: Schema) -> Wanted:
    number_type = pa.from_numpy_dtype(np.dtype(schema.dtype))
    text_features = schema.levels.keys() | schema.calendar.keys()
    return {schema.source(name): WORDS if name in text_features else number_type for name in schema.features}


def describe_unseen_levels(schema: Schema, unseen_counts: Counter[str]) -> Iterator[str]:
    for name, row_count in (+unseen_counts).items():
        if schema.levels[name][-1] == RARE:
            yield f"{name}: {row_count:,} rows have a level that was unseen or rare in training; they count as {RARE}."
        else:
            yield f"{name}: {row_count:,} rows have a level that was unseen in training; they count as missing."


class Encoder:
    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self.unseen: Counter[str] = Counter()  # for each column, the rows whose level is not among the schema's
        self._level_keys: dict[tuple[str, Callable], pa.Array] = {}

    def matrix(self, rows: Rows, out: np.ndarray | None = None) -> np.ndarray:
        x = np.empty((len(rows), len(self.schema.features)), self.schema.dtype) if out is None else out
        fill_matrix(x, self.encode_columns(rows))
        return x

    def encode_columns(self, rows: Rows) -> list[np.ndarray]:
        schema = self.schema
        dates = {name: rows.dates(name) for name in dict.fromkeys(map(schema.source, schema.calendar))}
        columns = []
        for name in schema.features:
            if name in schema.calendar:
                columns.append(dates[schema.source(name)].part(schema.calendar[name]))
            elif name in schema.levels:
                columns.append(self._encode_levels(rows, name))
            else:
                values = rows.read_floats(name, schema.dtype)
                rows.reject_rows(name, np.isinf(values), "the value is infinite or beyond ±3.4e38; correct or empty it")
                columns.append(values)
        return columns

    def _encode_levels(self, rows: Rows, name: str) -> np.ndarray:
        words = rows.words(name)
        levels = self.schema.levels[name]
        codes = np.full(len(words.values), np.nan, self.schema.dtype)
        is_unknown = ~words.blank
        for make_keys in (_keep_texts, make_exact_keys, make_numeric_keys, make_loose_keys):
            if is_unknown.any():
                if (name, make_keys) not in self._level_keys:
                    self._level_keys[name, make_keys] = make_keys(from_texts(levels))
                keys = make_keys(words.values.filter(from_numpy(is_unknown)))
                codes[is_unknown] = positions(keys, self._level_keys[name, make_keys])
                is_unknown &= codes < 0
        if is_unknown.any():
            if is_number_type(rows.columns[name].type) and not self._has_numeric_level(name):
                rows.reject_rows(
                    name, is_unknown[words.codes], "{cell} is a number, but the model was trained on text here"
                )
            self.unseen[name] += int(words.counts()[is_unknown].sum())
            codes[is_unknown] = len(levels) - 1 if levels[-1] == RARE else np.nan
        return codes.take(words.codes)

    def _has_numeric_level(self, name: str) -> bool:
        return any(map(NUMBER.fullmatch, self._level_keys[name, make_numeric_keys].to_pylist()))


def _keep_texts(texts: pa.Array) -> pa.Array:
    return texts


def fill_matrix(x: np.ndarray, columns: list[np.ndarray]) -> None:
    """Copy `columns` into the row-major matrix `x`."""
    for first_column in range(0, len(columns), _TILE_COLUMNS):
        tile_columns = slice(first_column, first_column + _TILE_COLUMNS)
        for first_row in range(0, len(x), _TILE_ROWS):
            tile_rows = slice(first_row, first_row + _TILE_ROWS)
            x[tile_rows, tile_columns] = np.array([column[tile_rows] for column in columns[tile_columns]], x.dtype).T
