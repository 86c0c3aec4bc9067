"""Tables in memory: pandas, polars and Arrow frames, dicts of columns, lists of records, and arrays."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from higgs_tune.caller_warnings import warn_caller
from higgs_tune.data.columnar import Typed
from higgs_tune.data.encoder import Encoder, describe_unseen_levels, wanted_columns
from higgs_tune.data.numerals import BLANKS, find_marker_masks
from higgs_tune.data.rows import ValueRules
from higgs_tune.data.scan import Scan, inputs_of
from higgs_tune.data.schema import Schema
from higgs_tune.data.table import Batch, Source, batch_rows
from higgs_tune.errors import InputError


def named_columns(x: Any) -> dict[str, Any] | None:
    """Return the columns of a table whose columns have names, or None for anything else."""
    if isinstance(x, np.ndarray):
        return x.dtype.names and {name: x[name] for name in x.dtype.names}
    if isinstance(x, list | tuple):
        return _transpose_records(x)
    if isinstance(x, Mapping):
        _require_aligned_series(x)
        return {str(name): column for name, column in x.items()}
    import narwhals

    try:
        frame = narwhals.from_native(pa.table(x) if isinstance(x, pa.RecordBatch) else x, pass_through=True)
    except narwhals.exceptions.DuplicateError:
        raise InputError("X has more than one column of the same name; rename one") from None
    if isinstance(frame, narwhals.LazyFrame):
        frame = frame.collect()
    if not isinstance(frame, narwhals.DataFrame):
        return None
    return {str(column.name): column.to_native() for column in frame.iter_columns()}


def _transpose_records(records: Sequence[Any]) -> dict[str, Any] | None:
    """Return the columns of a list of dicts or labelled pandas Series, or None for a list of other rows."""
    if not records or not all(hasattr(record, "keys") for record in records):
        return None
    if all(list(record.keys()) == list(range(len(record))) for record in records):
        return None  # pandas' default labels name nothing
    labels = dict.fromkeys(label for record in records for label in record.keys())  # noqa: SIM118
    return {str(label): [record.get(label) for record in records] for label in labels}


def _require_aligned_series(columns: Mapping[Any, Any]) -> None:
    """pandas would align such Series by label, and their positions would pair the wrong rows."""
    indexes = {name: column.index for name, column in columns.items() if hasattr(column, "iloc")}
    first_name = next(iter(indexes), None)
    for name, index in indexes.items():
        if not index.equals(indexes[first_name]):
            raise InputError(
                f"the Series {first_name!r} and {name!r} in X have different indexes; pass pd.DataFrame(X)"
            )


def column_names(x: Any) -> list[str] | None:
    columns = named_columns(x)
    return None if columns is None else list(columns)


def numbered(columns: int) -> list[str]:
    return [f"x{index}" for index in range(columns)]


def to_arrow(column: Any) -> pa.Array:
    if isinstance(column, str) or not hasattr(column, "__len__"):
        column = [column]  # a dict may hold a single event
    if isinstance(getattr(column, "dtype", None), np.dtype):
        column = _convert_to_supported_dtype(column)
    try:
        if isinstance(column, pa.Array | pa.ChunkedArray):
            array = column
        else:
            array = column.to_arrow() if hasattr(column, "to_arrow") else pa.array(column, from_pandas=True)
    except pa.ArrowInvalid, TypeError, pa.ArrowNotImplementedError, OverflowError:
        if np.ndim(column) == 2:
            return pa.array(list(column))
        array = pa.array([_format_mixed_cell(cell) for cell in column], pa.string())
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def _convert_to_supported_dtype(column: Any) -> Any:
    """Arrow takes only the native byte order, and no unit of time coarser than the second."""
    dtype = column.dtype
    if dtype.kind in "mM" and np.datetime_data(dtype)[0] in ("W", "D", "h", "m"):
        return column.astype(f"{dtype.kind}8[s]")
    return column if dtype.isnative else column.astype(dtype.newbyteorder("="))


def _format_mixed_cell(cell: Any) -> str | None:
    """Return a cell of a column that mixes types as text. NaN, NaT and pandas' NA are null, unlike the string "NA"."""
    if isinstance(cell, str):
        return cell
    return None if cell is np.ma.masked or str(cell) in BLANKS else str(cell)


class Frame(Typed):
    def __init__(self, columns: dict[str, Any], missing: str | None) -> None:
        arrays = {name: to_arrow(column) for name, column in columns.items()}
        if len(set(map(len, arrays.values()))) > 1:
            raise InputError("the columns of X differ in length")
        self._batch = pa.record_batch(arrays)
        super().__init__(Source(Path(), "X"), self._batch.schema, missing)

    def __len__(self) -> int:
        return len(self._batch)

    def batches(self, wanted: dict[str, pa.DataType | None]) -> Iterator[Batch]:
        step = batch_rows(len(wanted))
        for start in range(0, len(self), step):
            yield self._picked(self._batch.slice(start, step), wanted)

    def place(self, row: int) -> str:
        return f"X, row {row}"


def to_cell_array(x: Any) -> np.ndarray:
    """Return an array or a list of rows as an array, with NaN or None in place of masked cells."""
    has_masks = isinstance(x, list | tuple) and any(isinstance(row, np.ma.MaskedArray) for row in x)
    try:
        cells = np.ma.asarray(x) if has_masks or isinstance(x, np.ma.MaskedArray) else np.asarray(x)
    except ValueError:
        raise InputError("the rows of X differ in length") from None
    if cells.dtype.kind == "c":
        raise InputError("Complex data not supported")  # scikit-learn's words, which its checks look for
    if isinstance(cells, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(cells), np.nan if cells.dtype.kind in "biuf" else None, cells.data)  # type: ignore[arg-type]
    # NumPy would turn the numbers of a list into text, where some cells are text.
    return np.array(x, object) if cells.dtype.kind in "US" else cells


def convert_number_array(cells: np.ndarray, schema: Schema) -> np.ndarray:
    """The equivalent of `Encoder.matrix` for an array of numbers, without a pass through Arrow."""
    with np.errstate(over="ignore"):
        matrix = np.array(cells, schema.dtype, order="C")
    for is_marker in find_marker_masks(cells, matrix, schema.missing):
        np.copyto(matrix, np.nan, where=is_marker)
    if np.isinf(matrix).any():
        row, column = np.argwhere(np.isinf(matrix))[0]
        raise InputError(f"X is infinite in row {row}, column {schema.features[column]!r}; use NaN for a missing value")
    return matrix


def open_frame(columns: dict[str, Any], names: Sequence[str], schema: Schema) -> Frame:
    """Convert only the columns that `names` need. If one is absent, all are converted, for the error to list them."""
    stored = [name for name in inputs_of(names, schema.defines) if name not in schema.defines]
    return Frame(
        {name: columns[name] for name in stored} if stored and columns.keys() >= set(stored) else columns,
        schema.missing,
    )


def build_feature_matrix(x: Any, schema: Schema) -> np.ndarray:
    wanted = wanted_columns(schema)
    columns = named_columns(x)
    if columns is not None:
        frame = open_frame(columns, list(wanted), schema)
        defines = schema.defines
    else:
        cells = to_cell_array(x)
        names = _name_array_columns(cells, list(wanted))
        if cells.dtype.kind in "biuf" and not (schema.levels or schema.calendar):
            return convert_number_array(cells, schema)
        frame = Frame(dict(zip(names, cells.T, strict=True)), schema.missing)
        defines = {}  # an array holds the features themselves

    encoder = Encoder(schema)
    matrix = np.empty((len(frame), len(schema.features)), schema.dtype)
    for rows in Scan(wanted, ValueRules(schema), defines).rows(frame):
        encoder.matrix(rows, matrix[rows.span.start : rows.span.stop])
    for message in describe_unseen_levels(schema, encoder.unseen):
        warn_caller(message)
    return matrix


def _name_array_columns(cells: np.ndarray, names: list[str]) -> list[str]:
    if cells.ndim == 2 and cells.shape[1] == len(names):
        return names
    is_positional = all(re.fullmatch(r"x\d+", name) for name in names)
    if cells.ndim == 2 and cells.dtype == object and is_positional and cells.shape[1] > len(names):
        return numbered(cells.shape[1])  # the array that was trained on had columns that were left out
    raise InputError(f"X must have rows of {len(names)} features, but its shape is {cells.shape}")
