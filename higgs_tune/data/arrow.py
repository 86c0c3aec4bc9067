"""Arrow arrays to NumPy and back. Arrow's own conversions import pandas, which takes longer than a small sweep."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

UNITS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def is_number_type(kind: pa.DataType) -> bool:
    tests = (pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, pa.types.is_decimal, pa.types.is_null)
    return any(test(kind) for test in tests)


def is_date_type(kind: pa.DataType) -> bool:
    return bool(pa.types.is_date(kind) or pa.types.is_timestamp(kind))


def is_duration_type(dtype: pa.DataType) -> bool:
    """Return whether `dtype` is a duration or a time of day, which is the duration since midnight."""
    return bool(pa.types.is_duration(dtype) or pa.types.is_time(dtype))


def is_text_type(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def is_list_type(kind: pa.DataType) -> bool:
    return bool(pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind))


def _bits(buffer: pa.Buffer, array: pa.Array) -> np.ndarray:
    bits = np.unpackbits(np.frombuffer(buffer, np.uint8), count=array.offset + len(array), bitorder="little")
    return bits[array.offset :].view(bool)


def filled(array: pa.Array) -> np.ndarray:
    if array.null_count in (0, len(array)):
        return np.full(len(array), not array.null_count)
    return _bits(array.buffers()[0], array)


def to_numpy(array: pa.Array, fill: float = np.nan) -> np.ndarray:
    """The numbers or truths of an array, with `fill` for null. Without nulls, numbers are not copied."""
    if array.null_count == len(array):
        return np.full(len(array), fill)
    if pa.types.is_decimal(array.type):
        array = array.cast(pa.string()).cast(pa.float64())
    if pa.types.is_boolean(array.type):
        values = _bits(array.buffers()[1], array)
    else:
        letter = "f" if pa.types.is_floating(array.type) else "i" if pa.types.is_signed_integer(array.type) else "u"
        width = array.type.byte_width
        values = np.frombuffer(array.buffers()[1], f"{letter}{width}", len(array), array.offset * width)
    return np.where(filled(array), values, fill) if array.null_count else values


def from_numpy(values: np.ndarray) -> pa.Array:
    if values.dtype == bool:
        return from_numpy(values.view(np.int8)).cast(pa.bool_())
    values = np.ascontiguousarray(values, values.dtype.newbyteorder("="))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, pa.py_buffer(values)])


def from_texts(texts: Sequence[str]) -> pa.Array:
    encoded = [text.encode() for text in texts]
    ends = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    return pa.StringArray.from_buffers(len(texts), pa.py_buffer(ends), pa.py_buffer(b"".join(encoded)))


def matches(texts: pa.Array, pattern: str) -> np.ndarray:
    return to_numpy(pc.match_substring_regex(texts, f"^(?:{pattern})$", ignore_case=True), False)


def positions(texts: pa.Array, among: pa.Array) -> np.ndarray:
    """Each text's position in `among`, or -1."""
    return to_numpy(pc.index_in(texts, among), -1)


def to_standard_type(array: pa.Array) -> pa.Array:
    """Convert durations to seconds, and string views, UUIDs and bytes to strings. Other types are unchanged."""
    dtype = array.type
    if pa.types.is_dictionary(dtype):
        dictionary = to_standard_type(array.dictionary)
        return (
            array if dictionary.type == dtype.value_type else pa.DictionaryArray.from_arrays(array.indices, dictionary)
        )
    if pa.types.is_string_view(dtype):
        return array.cast(pa.large_string())
    if is_duration_type(dtype):
        counts = array.view(pa.int32() if dtype.bit_width == 32 else pa.int64())
        return from_numpy(to_numpy(counts) / UNITS_PER_SECOND[dtype.unit])
    if dtype in (pa.uuid(), pa.binary(), pa.large_binary(), pa.binary_view()) or pa.types.is_fixed_size_binary(dtype):
        return from_texts([_format_object(value) for value in array.to_pylist()])
    return array


def _format_object(value: object) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return "" if value is None else str(value)


def as_text(array: pa.Array) -> pa.Array:
    """Return the cells as a file would spell them. An integer has no point whatever its type, and NaN is null."""
    if pa.types.is_dictionary(array.type):
        return as_text(array.dictionary).take(array.indices)
    if isinstance(array.type, pa.BaseExtensionType):  # such as the intervals of pandas.cut
        return from_texts([_format_object(value) for value in array.to_pylist()])
    if not pa.types.is_floating(array.type):
        return array.cast(pa.string())
    if pa.types.is_float16(array.type):
        array = array.cast(pa.float32())
    integers = array.cast(pa.int64(), safe=False)
    is_integer = pc.equal(integers.cast(array.type, safe=False), array)
    texts = pc.if_else(is_integer, integers.cast(pa.string()), array.cast(pa.string()))
    return pc.if_else(pc.is_nan(array), pa.nulls(len(array), pa.string()), texts)


def extract_groups(texts: pa.Array, pattern: str) -> Iterator[tuple[str, np.ndarray, pa.Array]]:
    """For each named group of `pattern`, yield its name, the indices of the `texts` that fill it, and its contents."""
    matched = pc.extract_regex(texts, f"(?i)^(?:{pattern})$")
    indices = np.flatnonzero(filled(matched))
    for field, contents in zip(matched.type, matched.drop_null().flatten(), strict=True):
        is_filled = to_numpy(pc.binary_length(contents), 0) > 0
        if is_filled.any():
            yield field.name, indices[is_filled], contents.filter(from_numpy(is_filled))


def replace_texts(texts: pa.Array, mask: np.ndarray, replacements: pa.Array) -> pa.Array:
    """Return `texts` with one of `replacements` at each index where `mask` is true."""
    return pc.replace_with_mask(texts, from_numpy(mask), replacements)


@dataclass(frozen=True)
class Words:
    """A column as its distinct cells, so that each is looked at once."""

    values: pa.Array  # text without surrounding spaces
    blank: np.ndarray  # for each value, whether it means missing
    codes: np.ndarray  # each row's position in `values`
    row_counts: np.ndarray  # for each value

    @classmethod
    def of(cls, column: pa.Array, blanks: Sequence[str]) -> Words:
        if not pa.types.is_dictionary(column.type):
            is_hashable = is_number_type(column.type) or is_date_type(column.type) or is_text_type(column.type)
            column = (column if is_hashable else as_text(column)).dictionary_encode()
        empty = from_texts([""])
        values = pc.utf8_trim_whitespace(pa.concat_arrays([as_text(column.dictionary), empty]))
        values = pc.fill_null(values, empty[0])
        codes = to_numpy(column.indices.cast(pa.int32()), len(values) - 1)
        return cls(values, positions(values, from_texts(blanks)) >= 0, codes, np.bincount(codes, minlength=len(values)))

    def counts(self) -> np.ndarray:
        """The rows that hold each value, and 0 for the blank ones."""
        return np.asarray(self.row_counts * ~self.blank)
