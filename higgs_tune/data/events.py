"""The table that a sweep works on, and the record of how it was read."""

import hashlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from higgs_tune.data.schema import Schema
from higgs_tune.errors import InputError

DEFAULT_MISSING = "-999"
LABEL_BY_FILE = "(the file a row is in)"  # in place of a label column, under --signal and --background


@dataclass(frozen=True)
class Origin:
    source: str
    label: str = "label"
    positive: str = "1"
    missing: str | None = None
    weight: str | None = None
    group: str | None = None
    id_column: str | None = None
    left_out: dict[str, str] = field(default_factory=dict)  # column -> why
    simulated: bool = False
    time: str | None = None
    fold_by: str | None = None
    files: tuple[str, ...] = ()  # `Events.file` holds positions in this
    where: str | None = None
    rows_read: int | None = None  # of the files, before --where
    rows_passed: int | None = None  # after --where, and before any subset is drawn
    rows_undecided: int = 0  # that fail --where because of a missing value
    loose_matches: dict[str, str] = field(
        default_factory=dict
    )  # name -> the column of a text file that was read for it
    unseen: dict[str, int] = field(default_factory=dict)  # column -> rows whose level the schema does not list


@dataclass(frozen=True, eq=False)
class Events:
    x: np.ndarray  # rows × features, NaN where missing
    y: np.ndarray  # True for signal
    features: tuple[str, ...]
    origin: Origin
    weight: np.ndarray | None = None
    ams_weight: np.ndarray | None = None  # where AMS has weights of its own, as in ATLAS files
    group: np.ndarray | None = None  # integer codes
    ids: pa.ChunkedArray | None = None
    subset: np.ndarray | None = None  # the rows of the file that were drawn
    time: np.ndarray | None = None  # numbers that rise with time
    ordered_by: tuple[str, ...] = ()  # without `time`: the date columns by which the rows are sorted
    row_time: np.ndarray | None = None  # the instants of `ordered_by[0]`, with no NaN
    fold_key: np.ndarray | None = None  # whole numbers whose remainder names the fold
    spectators: dict[str, np.ndarray] = field(default_factory=dict)  # numbers that are kept out of training
    file: np.ndarray | None = None  # each row's position in `origin.files`
    entry: np.ndarray | None = None  # each row's number in its file, from 0
    encoding: Schema | None = None  # how columns became features, unless each is a plain number; read `schema`

    def __post_init__(self) -> None:
        if self.positives in (0, len(self.y)):
            only = "signal" if self.positives else "background"
            raise InputError(f"{self.origin.source} holds one class only: all {len(self.y):,} rows are {only}")
        for weights in (self.weight, self.ams_weight):
            if weights is not None and not np.isfinite(weights).all():
                raise InputError(f"the weight of data row {np.argmin(np.isfinite(weights)) + 1:,} is not a number")
            if weights is not None and min(class_sums(self.y, weights)) <= 0:
                raise InputError("the weights of each class must add up to more than zero")

    @property
    def schema(self) -> Schema:
        schema = self.encoding or Schema(self.features, missing=self.origin.missing)
        return replace(schema, features=self.features, dtype=self.x.dtype.name)

    @property
    def positives(self) -> int:
        return int(self.y.sum())

    @property
    def file_rows(self) -> np.ndarray:
        return np.arange(len(self.y)) if self.subset is None else self.subset

    def take(self, rows: np.ndarray) -> Events:
        arrays = {name: values[rows] for name, values in vars(self).items() if isinstance(values, np.ndarray)}
        ids = None if self.ids is None else self.ids.take(rows)
        spectators = {name: values[rows] for name, values in self.spectators.items()}
        changes: dict[str, Any] = arrays | {"subset": self.file_rows[rows], "ids": ids, "spectators": spectators}
        return replace(self, **changes)

    @cached_property
    def fingerprint(self) -> str:
        """Changes with any value that can change a score."""
        digest = hashlib.sha256(repr(self.x.shape).encode())
        for values in (self.x, self.y, self.weight, self.ams_weight, self.group):
            digest.update(b"-" if values is None else np.ascontiguousarray(values).data)
        for name, values in (("time", self.time), ("fold_key", self.fold_key)):
            if values is not None:
                digest.update(name.encode() + values.tobytes())
        if levels := self.schema.levels:
            digest.update(repr([levels.get(name) for name in self.features]).encode())
        return digest.hexdigest()[:16]


def class_sums(y: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The sums of `values` over signal and over background."""
    return np.bincount(y, values, minlength=2)[::-1]
