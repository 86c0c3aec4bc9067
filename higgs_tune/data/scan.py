"""Streams the columns that are needed, adds the defined ones, and selects rows."""

from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from higgs_tune.data.arrow import from_numpy, from_texts, to_numpy
from higgs_tune.data.expressions import column_names, parse
from higgs_tune.data.operands import add_defined_columns, get_operand_types, select_rows
from higgs_tune.data.rows import Rows, ValueRules
from higgs_tune.data.sources import translate_read_errors
from higgs_tune.data.table import EMPTY_ROW_MASK, WORDS, Batch, Table

Wanted = dict[str, pa.DataType | None]  # as in `Table.batches`


def inputs_of(names: Iterable[str], defines: Mapping[str, str]) -> list[str]:
    """The names, and those that they are defined from."""
    needed = dict.fromkeys(names)
    for name in reversed(list(defines)):
        if name in needed:
            needed |= dict.fromkeys(column_names(parse(defines[name])))
    return list(needed)


@dataclass(frozen=True)
class Scan:
    wanted: Wanted
    rules: ValueRules
    defines: Mapping[str, str]
    where: str | None = None
    purpose: str = "which the model needs"
    id_column: str | None = None  # to read for every row, selected or not
    skips_empty_rows: bool = False  # those of a text file that hold only separators

    def rows(self, table: Table) -> Iterator[Rows]:
        """Return an iterator over the batches of `table`. An absent column raises before any row is read."""
        where_names = column_names(parse(self.where)) if self.where else []
        needed = inputs_of([*self.wanted, *where_names], self.defines)
        defines = {name: text for name, text in self.defines.items() if name in needed}
        types = self.wanted | get_operand_types([*defines.values(), *filter(None, [self.where])])
        types |= {name: dtype for name, dtype in self.wanted.items() if dtype in (None, WORDS)}  # these keep spellings
        types = {name: dtype for name, dtype in types.items() if name not in defines}
        types |= {self.id_column: None} if self.id_column else {}
        file_names = dict(zip(types, table.columns.require(list(types), self.purpose), strict=True))
        return self._stream_rows(table, types, file_names, defines, inputs_of(where_names, defines))

    def _stream_rows(
        self, table: Table, types: Wanted, file_names: dict[str, str], defines: dict[str, str], where_inputs: list[str]
    ) -> Iterator[Rows]:
        stored = {file_names[name]: dtype for name, dtype in types.items() if file_names[name] not in table.partition}
        stored = stored or {table.columns.names[0]: None}  # to count the rows by
        start = 0
        with translate_read_errors(table.name):
            for batch in _read_ahead(table.batches(stored)):
                row_count = len(next(iter(batch.values())))
                if not row_count:
                    continue
                for name, value in table.partition.items():
                    indices = from_numpy(np.zeros(row_count, np.int32))
                    batch[name] = pa.DictionaryArray.from_arrays(indices, from_texts([value]))
                span = range(start, start + row_count)
                start = span.stop
                columns = {name: batch[file_names[name]] for name in types}
                rows = Rows(table, self.rules, columns, np.arange(span.start, span.stop), span)
                rows.ids = columns[self.id_column] if self.id_column else None
                if self.skips_empty_rows and EMPTY_ROW_MASK in batch:
                    rows.is_empty = to_numpy(batch[EMPTY_ROW_MASK])
                    rows = rows.take(np.flatnonzero(~rows.is_empty))

                add_defined_columns(rows, {name: text for name, text in defines.items() if name in where_inputs})
                if self.where:
                    indices, undecided_count = select_rows(self.where, rows)
                    rows = rows.take(indices)
                    rows.undecided_count = undecided_count
                add_defined_columns(rows, {name: text for name, text in defines.items() if name not in where_inputs})
                rows.columns = {name: rows.columns[name] for name in self.wanted}
                yield rows


def _read_ahead(batches: Iterator[Batch]) -> Iterator[Batch]:
    """Parse the next batch while this one is in use."""
    fetch_next = partial(next, batches, None)
    with ThreadPoolExecutor(1) as reader:
        batch = fetch_next()
        while batch is not None:
            future = reader.submit(fetch_next)
            yield batch
            batch = future.result()
