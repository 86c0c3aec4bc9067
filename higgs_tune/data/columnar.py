"""Formats that carry Arrow's types. The fields of a record are columns, named like `met.px`."""

import base64
import os
from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from higgs_tune.data.arrow import (
    from_numpy,
    is_date_type,
    is_duration_type,
    is_list_type,
    is_number_type,
    is_text_type,
    to_numpy,
    to_standard_type,
)
from higgs_tune.data.formats import open_file
from higgs_tune.data.table import Batch, Source, Table, batch_rows

Route = tuple[str, ...]  # a stored column, and the fields that lead from it to a value


def _leaves(route: Route, kind: pa.DataType, listed: bool) -> Iterator[tuple[Route, pa.DataType, bool]]:
    if pa.types.is_struct(kind) and kind.num_fields:
        for field in kind:
            yield from _leaves((*route, field.name), field.type, listed)
    elif is_list_type(kind):
        yield from _leaves(route, kind.value_type, True)
    else:
        yield route, kind, listed


def _follow(array: pa.Array, fields: Route) -> pa.Array:
    if not fields:
        return to_standard_type(array)
    if pa.types.is_struct(array.type):
        return _follow(pc.struct_field(array, array.type.get_field_index(fields[0])), fields[1:])
    ends = np.cumsum(np.append(0, to_numpy(pc.list_value_length(array), 0)))
    return pa.LargeListArray.from_arrays(from_numpy(ends), _follow(array.flatten(), fields))


class Typed(Table):
    def __init__(self, source: Source, schema: pa.Schema, missing: str | None) -> None:
        leaves = [leaf for field in schema for leaf in _leaves((field.name,), field.type, False)]
        names = [".".join(route) for route, _, _ in leaves]
        super().__init__(source, names, missing)
        self._routes: dict[str, Route] = {}
        for name, (route, kind, listed) in zip(names, leaves, strict=True):
            self._routes[name] = route
            if listed:
                self.unusable[name] = "a list in each row (see --define)"
            elif pa.types.is_dictionary(kind):
                self.categorical.add(name)
            elif is_date_type(kind):
                self.date_columns.append(name)
            elif not (is_number_type(kind) or is_text_type(kind) or is_duration_type(kind)):
                self.unusable[name] = f"not a number, text, date or duration ({kind})"
        saved = schema.pandas_metadata or {"index_columns": [], "columns": []}
        self.index = [name for name in saved["index_columns"] if name in names]
        # Parquet itself keeps no mark on a categorical of numbers.
        self.categorical |= {column["name"] for column in saved["columns"] if column["pandas_type"] == "categorical"}

    def _stored(self, wanted: Mapping[str, object]) -> list[str]:
        return list(dict.fromkeys(self._routes[name][0] for name in wanted))

    def _picked(self, stored: Batch | pa.RecordBatch, wanted: Mapping[str, object]) -> Batch:
        return {name: _follow(stored[self._routes[name][0]], self._routes[name][1:]) for name in wanted}


class Parquet(Typed):
    def __init__(self, source: Source, missing: str | None) -> None:
        with open_file(source.path) as file:
            parquet = pq.ParquetFile(file)
            schema = parquet.schema_arrow
        super().__init__(source, schema, missing)
        self._metadata = parquet.metadata
        self._text_names = {field.name for field in schema if is_text_type(field.type)}
        self._utc_names = _find_utc_columns(parquet)

    def batches(self, wanted: dict[str, pa.DataType | None]) -> Iterator[Batch]:
        stored = self._stored(wanted)
        with open_file(self.source.path) as file:
            parquet = pq.ParquetFile(
                file,
                metadata=self._metadata,
                pre_buffer=False,
                # Parquet stores text as a dictionary, which is the form that features are made from.
                read_dictionary=[name for name in stored if name in self._text_names and wanted.get(name)],
                coerce_int96_timestamp_unit="us",  # nanoseconds wrap around outside the years 1677 to 2262
            )
            for stored_batch in parquet.iter_batches(batch_rows(len(stored)), columns=stored):
                batch = self._picked(stored_batch, wanted)
                for name in self._utc_names & batch.keys():
                    batch[name] = batch[name].cast(pa.timestamp("us", "UTC"))
                yield batch


def _find_utc_columns(parquet: pq.ParquetFile) -> set[str]:
    """Return the INT96 columns that hold instants, as Spark's do. Arrow reads them all without a time zone."""
    names = {
        column.path for column in parquet.schema if column.physical_type == "INT96" and not column.max_repetition_level
    }
    encoded_schema = (parquet.metadata.metadata or {}).get(b"ARROW:schema")
    if names and encoded_schema:
        written_schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(encoded_schema)))
        names &= {field.name for field in written_schema if getattr(field.type, "tz", None)}
    return names


class Arrow(Typed):
    """Arrow's file format, which is Feather 2, or its stream format."""

    def __init__(self, source: Source, missing: str | None) -> None:
        with open_file(source.path) as file:
            self._is_stream = file.read(6) != b"ARROW1"
            file.seek(0)
            schema = (pa.ipc.open_stream if self._is_stream else pa.ipc.open_file)(file).schema
        super().__init__(source, schema, missing)

    def _read_batches(self) -> Iterator[pa.RecordBatch]:
        file = pa.memory_map(os.fsencode(self.source.path))
        if self._is_stream:
            return iter(pa.ipc.open_stream(file))
        reader = pa.ipc.open_file(file)
        return map(reader.get_batch, range(reader.num_record_batches))

    def batches(self, wanted: dict[str, pa.DataType | None]) -> Iterator[Batch]:
        step = batch_rows(len(wanted))
        for batch in self._read_batches():
            for start in range(0, len(batch), step):
                yield self._picked(batch.slice(start, step), wanted)
