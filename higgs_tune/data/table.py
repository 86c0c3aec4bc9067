"""What every file format and frame offers the loader."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa

from higgs_tune import limits
from higgs_tune.data.names import Names
from higgs_tune.errors import InputError, listing

Batch = dict[str, pa.Array]
WORDS = pa.dictionary(pa.int32(), pa.string())
EMPTY_ROW_MASK = "(empty row)"  # an optional key of a batch: the rows of a text file that hold only separators
_BATCH_CELLS = 1 << 21
_LEAST_BATCH_ROWS = 4096  # with fewer, handling a column takes longer than its values do


def batch_rows(columns: int) -> int:
    return max(_LEAST_BATCH_ROWS, _BATCH_CELLS // max(columns, 1))


@dataclass(frozen=True)
class Source:
    """A file to read."""

    path: Path
    name: str  # as users know it
    tree: str | None = None
    partition: dict[str, str] = field(default_factory=dict)  # columns that its folders name, as in year=2024/
    unpacked: TemporaryDirectory | None = None  # holds a zip's member for as long as it is in use
    archive: Path | None = None  # that zip

    @property
    def container(self) -> Path:
        return self.archive or self.path


class Table(ABC):
    is_text = False  # whether cells and names are untyped text, as people write it
    has_trees = False  # whether the file may hold several tables, of which `Source.tree` names one

    def __init__(self, source: Source, names: Sequence[str], missing: str | None) -> None:
        limits.refuse_above(limits.COLUMNS, len(names), f"the number of columns in {source.name}")
        repeated = [repr(name) for name, count in Counter(names).items() if count > 1]
        if repeated:
            raise InputError(f"{source.name} has more than one column named {listing(repeated)}; rename one")
        self.source, self.name, self.missing = source, source.name, missing
        self.partition = {name: value for name, value in source.partition.items() if name not in names}
        self.columns = Names([*names, *self.partition], source.name, is_exact=not self.is_text)
        self.unusable: dict[str, str] = {}  # for each column that cannot be a feature, the reason
        self.categorical: set[str] = set()  # the columns that the format itself marks so
        self.index: list[str] = []  # the columns of a saved pandas index
        self.date_columns: list[str] = []  # the columns that appear to hold dates, before any row is read
        self.decimal_mark: str | None = "."  # None if the file does not show it

    @abstractmethod
    def batches(self, wanted: dict[str, pa.DataType | None]) -> Iterator[Batch]:
        """The wanted columns, in the order of the rows.

        Each has the type that suits its use: a float, WORDS, or None for cells as they are. A format may ignore it.
        """

    def place(self, row: int) -> str:
        return f"{self.name}, row {row + 1}"


def collect_loose_matches(tables: Sequence[Table]) -> dict[str, str]:
    """Return each name that matched a column of another spelling in some table, with that column."""
    return {name: column for table in tables for name, column in table.columns.loose_matches.items()}
