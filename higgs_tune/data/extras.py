"""Reads the columns that are not features: weights, ids, groups, times and the keys of folds."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from higgs_tune.data.arrow import as_text, matches, to_numpy
from higgs_tune.data.kinds import fit_date_rule, infer_column_type
from higgs_tune.data.rows import Rows
from higgs_tune.data.value_keys import make_shared_keys
from higgs_tune.errors import InputError


def read_reals(parts: Sequence[Rows], name: str) -> np.ndarray:
    return np.concatenate([rows.reals(name) for rows in parts])


def read_weights(parts: Sequence[Rows], name: str, expression: str) -> np.ndarray:
    for rows in parts:
        is_missing = np.isnan(rows.reals(name))
        if is_missing.any():
            location = rows.table.place(int(rows.entries[np.argmax(is_missing)]))
            raise InputError(f"{location}, column {expression!r}: the weight is missing or infinite")
    return read_reals(parts, name)


def keys(cells: Sequence[pa.Array]) -> pa.ChunkedArray:
    """Return the ids of all files in one type."""
    if len({part.type for part in cells}) > 1 or pa.types.is_dictionary(cells[0].type):
        cells = [as_text(part) for part in cells]
    column = pa.chunked_array(cells)
    if column.type != pa.string():
        return column
    column = pc.utf8_trim_whitespace(column)
    # Integers become numbers, unless that would change one, as it would "007".
    is_integer = pc.all(pc.match_substring_regex(column, r"^(0|-?[1-9]\d{0,17})$")).as_py()
    return column.cast(pa.int64()) if is_integer else column


def read_groups(parts: Sequence[Rows], name: str) -> np.ndarray:
    tables = [
        [rows.columns[name] for rows in table_parts] for _, table_parts in groupby(parts, lambda rows: rows.table)
    ]
    return encode_groups(tables, f"the group column {name!r}")


def encode_groups(tables: Sequence[Sequence[pa.Array]], description: str) -> np.ndarray:
    """Number the groups in order of first appearance. `tables` holds the batches of one column in each table."""
    batches = [batch for table in tables for batch in table]
    if any(pa.types.is_nested(batch.type) for batch in batches):
        raise InputError(f"{description} holds a list in each row, not one value")
    error = InputError(f"{description} has empty cells; every row needs a group")
    if any(batch.null_count for batch in batches):
        raise error
    if all(batch.type == batches[0].type for batch in batches) and pa.types.is_integer(batches[0].type):
        return to_numpy(pa.concat_arrays(batches).dictionary_encode().indices)

    encoded = [pa.concat_arrays([as_text(batch) for batch in table]).dictionary_encode() for table in tables]
    texts = [pc.utf8_trim_whitespace(column.dictionary) for column in encoded]
    if any(column.null_count for column in encoded) or any(matches(values, "").any() for values in texts):
        raise error
    codes = to_numpy(make_shared_keys(texts).dictionary_encode().indices)
    table_codes = np.split(codes, np.cumsum([len(values) for values in texts[:-1]], dtype=int))
    return np.concatenate([codes[to_numpy(column.indices)] for codes, column in zip(table_codes, encoded, strict=True)])


def read_times(parts: Sequence[Rows], name: str) -> np.ndarray:
    """Return the numbers themselves or, for dates, the seconds since 1970."""
    column_type = infer_column_type(parts, name, ignore_declared=True)
    if column_type == "categories":
        raise InputError(f"--time takes numbers or dates such as 2024-12-31, but the column {name!r} holds other text")
    if column_type == "numbers":
        times = [rows.exact_numbers(name) for rows in parts]
    elif name in parts[0].rules.dates:
        times = [rows.dates(name).universal for rows in parts]
    else:
        times = [dates.universal for dates in fit_date_rule(parts, name)]
    for rows, values in zip(parts, times, strict=True):
        rows.reject_rows(name, ~np.isfinite(values), "the time is missing, and --time needs one in every row")
    return np.concatenate(times)


def read_fold_keys(rows: Rows, name: str) -> np.ndarray:
    values = rows.exact_numbers(name)
    if values.dtype.kind == "f":
        is_exact = (values == np.floor(values)) & (abs(values) <= 2**53)
        rows.reject_rows(name, ~is_exact, "--fold-by needs a whole number below 2**63 in every row, not {cell}")
    return values.astype(np.int64)
