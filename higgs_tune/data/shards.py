"""Events and folds as Arrow tables, which workers read in place."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from uuid import uuid4

import numpy as np
import pyarrow as pa

from higgs_tune.data.events import Events
from higgs_tune.data.folds import Folds, SplitRows, Splits
from higgs_tune.data.schema import Schema

_SHARD_BYTES = 1 << 27
_BATCH_BYTES = 1 << 22


def _tables(events: Events, folds: Folds) -> Iterator[pa.Table]:
    columns = {"y": events.y.view(np.uint8), "block": folds.block}
    columns |= {f"repeat {repeat}": assignment for repeat, assignment in enumerate(folds.assignment)}
    optional = {"weight": events.weight, "ams_weight": events.ams_weight}
    columns |= {name: values for name, values in optional.items() if values is not None}
    step = max(1, _SHARD_BYTES // events.x[0].nbytes)
    for start in range(0, len(events.y), step):
        rows = slice(start, start + step)
        x = pa.FixedSizeListArray.from_arrays(_wrap(events.x[rows].ravel()), events.x.shape[1])
        yield pa.Table.from_arrays([x, *(_wrap(values[rows]) for values in columns.values())], ["x", *columns])


# By buffer, because `pa.array` and `to_numpy` import pandas, which takes a worker 0.4 s.
def _wrap(values: np.ndarray) -> pa.Array:
    buffer = pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, buffer])


@dataclass(frozen=True)
class Shards:
    tables: Sequence[pa.Table]
    schema: Schema
    splits: Splits
    fold_by: str | None = None  # the column that made the folds, whose models are then the saved one
    listed: Sequence[SplitRows] | None = None  # as in Folds
    token: str = field(default_factory=lambda: uuid4().hex)  # tells a worker's cache one sweep from the next

    @classmethod
    def of(cls, events: Events, folds: Folds) -> Shards:
        return cls(list(_tables(events, folds)), events.schema, folds.splits, events.origin.fold_by, folds.listed)

    @property
    def rows(self) -> int:
        return sum(map(len, self.tables))

    def split_rows(self, split: int) -> SplitRows:
        if self.listed is not None:
            return self.listed[split]
        repeat, fold = divmod(split, self.splits.folds)
        assignment = self.column(f"repeat {repeat}")
        return np.flatnonzero(self.splits.training(assignment, fold)), np.flatnonzero(assignment == fold)

    def column(self, name: str) -> np.ndarray:
        return np.concatenate([np.from_dlpack(table[name].chunk(0)) for table in self.tables])

    def optional(self, name: str) -> np.ndarray | None:
        return self.column(name) if name in self.tables[0].column_names else None

    def matrices(self) -> list[np.ndarray]:
        """Read-only views of the features, one for each shard."""
        return [np.from_dlpack(table["x"].chunk(0).flatten()).reshape(len(table), -1) for table in self.tables]

    def features(self, rows: np.ndarray, columns: slice = slice(None)) -> np.ndarray:
        """Gather rows, given in rising order, into one matrix."""
        matrices = [matrix[:, columns] for matrix in self.matrices()]
        gathered = np.empty((len(rows), matrices[0].shape[1]), matrices[0].dtype)
        start = 0
        for matrix in matrices:
            part = slice(*np.searchsorted(rows, [start, start + len(matrix)]))
            if matrix.flags.c_contiguous:
                np.take(matrix, rows[part] - start, axis=0, out=gathered[part], mode="clip")
            else:  # `take` would first copy all its rows
                gathered[part] = matrix[rows[part] - start]
            start += len(matrix)
        return gathered


@dataclass(frozen=True, eq=False)
class RowSelection:
    """Rows of the feature matrix that are copied only by `np.asarray`. A slice of it is another RowSelection."""

    shards: Shards
    row_indices: np.ndarray  # ascending
    columns: range

    @classmethod
    def from_rows(cls, shards: Shards, row_indices: np.ndarray) -> RowSelection:
        return cls(shards, row_indices, range(len(shards.schema.features)))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.row_indices), len(self.columns)

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(self.shards.schema.dtype)

    @property
    def nbytes(self) -> int:
        return len(self.row_indices) * len(self.columns) * self.dtype.itemsize

    def __len__(self) -> int:
        return len(self.row_indices)

    def __getitem__(self, rows: slice) -> RowSelection:
        return replace(self, row_indices=self.row_indices[rows])

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        columns = slice(self.columns.start, self.columns.stop)
        return np.asarray(self.shards.features(self.row_indices, columns), dtype)

    def iterate_batches(self) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield consecutive slices of the selection, each with a copy of its rows."""
        batch_size = max(1, _BATCH_BYTES // self[:1].nbytes)
        for start in range(0, len(self), batch_size):
            rows = slice(start, start + batch_size)
            yield rows, np.asarray(self[rows])
