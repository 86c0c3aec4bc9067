"""The arguments of scikit-learn's `fit` as `Events`."""

from dataclasses import dataclass, field, replace
from itertools import compress
from numbers import Integral
from typing import Any

import numpy as np
import pyarrow as pa

from higgs_tune import limits
from higgs_tune.data.arrow import is_number_type, to_numpy, to_standard_type
from higgs_tune.data.encoder import Encoder
from higgs_tune.data.events import Events, Origin
from higgs_tune.data.extras import encode_groups
from higgs_tune.data.frames import Frame, convert_number_array, named_columns, numbered, to_arrow, to_cell_array
from higgs_tune.data.kinds import add_learned_rules, infer_schema
from higgs_tune.data.row_order import find_row_order
from higgs_tune.data.rows import ValueRules
from higgs_tune.data.scan import Scan
from higgs_tune.data.schema import Schema
from higgs_tune.errors import InputError, listing


@dataclass(frozen=True)
class _Features:
    matrix: np.ndarray
    schema: Schema
    left_out: dict[str, str] = field(default_factory=dict)
    row_order: dict[str, Any] = field(default_factory=dict)


def events_from_arrays(
    x: Any,
    is_signal: np.ndarray,
    weight: Any,
    groups: Any,
    origin: Origin,
    any_content: bool,
    categorical: Any = None,
) -> Events:
    """With `any_content`, X is an estimator's to read, and the matrix serves only to find identical rows.

    `categorical` is a column's name or index, a list of those, or a boolean mask of the columns.
    """
    columns = named_columns(x)
    if any_content:
        matrix = _identifying_matrix(x, columns)
        features = _Features(matrix, Schema(tuple(columns or numbered(matrix.shape[1])), missing=origin.missing))
    elif columns is not None:
        features = _encode_columns(columns, origin.missing, _name_categorical(categorical, list(columns)))
    else:
        features = _encode_array(x, origin.missing, categorical)
    for name, values in (("y", is_signal), ("sample_weight", weight), ("groups", groups)):
        if values is not None and len(values) != len(features.matrix):
            raise InputError(f"X has {len(features.matrix):,} rows, but {name} has {len(values):,}")
    return Events(
        features.matrix,
        is_signal,
        features.schema.features,
        replace(origin, left_out=origin.left_out | features.left_out),
        weight=None if weight is None else np.asarray(weight, float),
        group=None if groups is None else _encode_groups(groups),
        encoding=features.schema,
        **features.row_order,
    )


def _encode_groups(groups: Any) -> np.ndarray:
    if getattr(groups, "shape", ())[1:] == (1,):
        groups = np.asanyarray(groups)[:, 0]
    return encode_groups([[to_standard_type(to_arrow(groups))]], "groups")


def _name_categorical(categorical: Any, names: list[str]) -> list[str]:
    if categorical is None:
        return []
    entries = [categorical] if isinstance(categorical, str | Integral) else list(categorical)
    if entries and all(isinstance(entry, bool | np.bool_) for entry in entries):
        if len(entries) != len(names):
            raise InputError(f"categorical is a mask of {len(entries)} columns, but X has {len(names)}")
        return list(compress(names, entries))
    for entry in entries:
        if not (isinstance(entry, str) or (isinstance(entry, Integral) and -len(names) <= int(entry) < len(names))):
            raise InputError(f"categorical must hold column names or indices below {len(names)}, got {entry!r}")
    return [entry if isinstance(entry, str) else names[entry] for entry in entries]


def _encode_array(x: Any, missing: str | None, categorical: Any) -> _Features:
    cells = to_cell_array(x)
    if cells.ndim != 2:
        shape = getattr(x, "shape", cells.shape)
        raise InputError(f"X must be a dense table of rows and features, not a {type(x).__name__} of shape {shape}")
    limits.refuse_above(limits.COLUMNS, cells.shape[1], "the number of columns")
    names = numbered(cells.shape[1])
    categorical_names = _name_categorical(categorical, names)
    if categorical_names or cells.dtype.kind not in "biuf":
        return _encode_columns(dict(zip(names, cells.T, strict=True)), missing, categorical_names)
    schema = Schema(tuple(names), "float32" if cells.dtype == np.float32 else "float64", missing)
    return _Features(convert_number_array(cells, schema), schema)


def _encode_columns(columns: dict[str, Any], missing: str | None, categorical: list[str]) -> _Features:
    frame = Frame(columns, missing)
    names = [name for name in frame.columns.names if name not in frame.unusable]
    rules = ValueRules(Schema((), missing=missing), is_training=True)
    parts = list(Scan(dict.fromkeys(names), rules, {}).rows(frame)) if names else []
    if not parts:
        raise InputError("X has no rows, or no column of numbers, text or dates")
    categorical = frame.columns.expand(categorical, "named as categorical")
    schema, left_out = infer_schema(parts, names, categorical, categorical)
    if not schema.features:
        reasons = listing(f"{name} is {reason}" for name, reason in left_out.items())
        raise InputError(f"X has no column to learn from: {reasons}")
    # Numbers in text or in a wider type would lose digits in single precision.
    number_names = set(schema.features) - schema.calendar.keys() - schema.levels.keys()
    column_types = {name: column.type for name, column in parts[0].columns.items()}
    number_types = {dtype for name, dtype in column_types.items() if is_number_type(dtype) or name in number_names}
    schema = replace(schema, dtype="float32" if number_types <= {pa.float32()} else "float64")

    encoder = Encoder(schema)
    matrix = np.empty((len(frame), len(schema.features)), schema.dtype)
    for rows in parts:
        encoder.matrix(rows, matrix[rows.span.start : rows.span.stop])
    return _Features(matrix, add_learned_rules(schema, rules), frame.unusable | left_out, find_row_order(parts, schema))


def _identifying_matrix(x: Any, columns: dict[str, Any] | None) -> np.ndarray:
    if columns is not None:
        return np.column_stack([_codes(to_standard_type(to_arrow(column))) for column in columns.values()])
    if hasattr(x, "toarray"):
        return np.asarray(x @ np.random.default_rng(0).random((x.shape[1], 1)))
    cells = np.asarray(x).reshape(len(x), -1)
    if cells.dtype.kind in "biuf":
        return np.ascontiguousarray(cells, np.float32 if cells.dtype == np.float32 else float)
    return np.column_stack([_codes(pa.array([repr(cell) for cell in column])) for column in cells.T])


def _codes(column: pa.Array) -> np.ndarray:
    if pa.types.is_nested(column.type):
        column = pa.array([repr(cell) for cell in column.to_pylist()])
    return to_numpy(column if is_number_type(column.type) else column.dictionary_encode().indices).astype(float)
