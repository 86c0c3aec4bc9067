"""Every finished fold, stored durably as it arrives. All later steps read from here."""

import json
import sqlite3
import zlib
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from higgs_tune.runs.database import DamagedStoreError, Database
from higgs_tune.scoring.histograms import Histogram
from higgs_tune.scoring.metrics import NUMBERS

_SCHEMA = """
pragma auto_vacuum = full;
begin;
create table if not exists tallies (cell text, split integer, numbers blob, blocks blob, primary key (cell, split));
create table if not exists histograms (cell text, split integer, histogram blob, primary key (cell, split));
create table if not exists extras (cell text, split integer, extras text, primary key (cell, split));
create table if not exists totals (split integer primary key, blocks blob);
create table if not exists scores (cell text, split integer, loss real, scores blob, primary key (split, cell));
create table if not exists models (cell text, split integer, model blob, primary key (cell, split));
create table if not exists units (split integer, cell text, cells integer, seconds real, host text);
create table if not exists proposals (search text, wave integer, points text, primary key (search, wave));
commit;
"""


@dataclass(frozen=True)
class Tally:
    """One cell on one fold. All NaN if the cell diverged."""

    numbers: np.ndarray  # NUMBERS
    blocks: bytes = b""  # channels × 2 × blocks: the counts, then the run's metric if the counts do not give it
    histogram: bytes = b""
    extras: dict[str, Any] | None = None  # of a scikit-learn estimator: its scorers' values, times, and any error


@dataclass(frozen=True)
class FoldResult:
    """One trial on one fold."""

    split: int
    tallies: dict[str, Tally]
    totals: np.ndarray  # the weight of each class, shaped as a tally's blocks
    scores: dict[str, tuple[float, bytes]]  # for the best cells: the loss, and each held-out row's score
    seconds: float  # inside the family
    host: str  # empty where no fit was made, as for a blend
    model: bytes = b""  # of the last cell, from a fit of `auto`


def pack_blocks(blocks: np.ndarray) -> bytes:
    return zlib.compress(blocks.astype("<f8").tobytes(), 1)


def _unpack_blocks(packed: bytes) -> np.ndarray:
    return np.frombuffer(zlib.decompress(packed), "<f8")


class Store:
    def __init__(self, path: Path | str, read_only: bool = False) -> None:
        """Raises an error for which `database.is_damage` holds if the file at `path` is damaged."""
        self._database = Database(None if path == ":memory:" else Path(path), read_only)
        self._numbers: dict[str, dict[int, bytes]] = {}
        try:
            self._database.validate()
            if not read_only:
                self._database.write(lambda connection: connection.executescript(_SCHEMA))
            if self._has_table("tallies"):
                self._load_numbers()
        except BaseException:
            self.close()
            raise

    def _load_numbers(self) -> None:
        for cell, split, numbers in self._database.execute("select cell, split, numbers from tallies"):
            # Format 1 has no `score`, which none of its metrics need.
            self._numbers.setdefault(cell, {})[split] = numbers.ljust(8 * len(NUMBERS), b"\0")

    def _has_table(self, name: str) -> bool:
        return bool(self._database.execute("select 1 from sqlite_master where name = ?", (name,)).fetchone())

    def validate_content(self) -> None:
        """Raise DamagedStoreError if a column name or compressed value was overwritten, which SQLite cannot detect."""
        query = "select t.name, c.name from sqlite_master t, pragma_table_info(t.name) c"
        with closing(sqlite3.connect(":memory:")) as template:
            template.executescript(_SCHEMA)
            if set(template.execute(query)) - set(self._database.execute(query)):
                raise DamagedStoreError("a column is missing")
        for table, column in (("tallies", "blocks"), ("histograms", "histogram"), ("totals", "blocks")):
            for (packed,) in self._database.execute(f"select {column} from {table} where length({column})"):
                try:
                    zlib.decompress(packed)
                except zlib.error as error:
                    raise DamagedStoreError(f"a value in the table {table} fails its checksum") from error

    def close(self) -> None:
        self._database.close()

    def add(self, result: FoldResult, quota: int | None = None) -> None:
        """Store a result in one transaction. Row scores are kept for the `quota` best cells of the fold."""
        split = result.split
        numbers = {cell: tally.numbers.astype("<f8").tobytes() for cell, tally in result.tallies.items()}

        def insert_result(connection: sqlite3.Connection) -> None:
            run = connection.execute
            for cell, tally in result.tallies.items():
                run("insert or ignore into tallies values (?, ?, ?, ?)", (cell, split, numbers[cell], tally.blocks))
                run("insert or ignore into histograms values (?, ?, ?)", (cell, split, tally.histogram))
                if tally.extras:
                    run("insert or ignore into extras values (?, ?, ?)", (cell, split, json.dumps(tally.extras)))
            run("insert or ignore into totals values (?, ?)", (split, pack_blocks(result.totals)))
            last = next(reversed(result.tallies))
            if result.host:
                fit = split, last, len(numbers), result.seconds, result.host
                run("insert into units values (?, ?, ?, ?, ?)", fit)
            if result.model:
                run("insert or ignore into models values (?, ?, ?)", (last, split, result.model))
            for cell, (loss, scores) in result.scores.items():
                run("insert or ignore into scores values (?, ?, ?, ?)", (cell, split, loss, scores))
            if quota is not None:
                surplus = "select rowid from scores where split = ? order by loss, cell limit -1 offset ?"
                run(f"delete from scores where rowid in ({surplus})", (split, quota))

        self._database.write(insert_result)
        for cell, packed in numbers.items():
            self._numbers.setdefault(cell, {}).setdefault(split, packed)

    def get_splits_by_cell(self) -> dict[str, list[int]]:
        return {cell: list(numbers) for cell, numbers in self._numbers.items()}

    def has(self, cell: str, split: int) -> bool:
        return split in self._numbers.get(cell, ())

    def numbers(self, cell: str, splits: Sequence[int]) -> np.ndarray:
        """splits × NUMBERS."""
        packed = b"".join(self._numbers[cell][split] for split in splits)
        return np.frombuffer(packed, "<f8").reshape(len(splits), len(NUMBERS))

    def histograms(self, cell: str, splits: Sequence[int]) -> list[Histogram]:
        stored = dict(self._database.execute("select split, histogram from histograms where cell = ?", (cell,)))
        return [Histogram.unpack(stored[split]) for split in splits]

    def extras(self, cell: str) -> dict[int, dict[str, Any]]:
        """By split."""
        rows = self._database.execute("select split, extras from extras where cell = ?", (cell,))
        return {split: json.loads(extras) for split, extras in rows}

    def has_histograms(self) -> bool:
        """Whether every fold has one, which those of format 1 do not."""
        if not self._has_table("histograms"):
            return False
        return bool(
            self._database.execute("select (select count(*) from tallies) = count(*) from histograms").fetchone()[0]
        )

    def blocks(self, cell: str, splits: Sequence[int]) -> np.ndarray:
        """Summed over the splits."""
        stored = dict(self._database.execute("select split, blocks from tallies where cell = ?", (cell,)))
        return np.sum([_unpack_blocks(stored[split]) for split in splits], axis=0)

    def block_totals(self, splits: Sequence[int]) -> np.ndarray:
        stored = dict(self._database.execute("select split, blocks from totals"))
        return np.sum([_unpack_blocks(stored[split]) for split in splits], axis=0)

    def splits_with_scores(self, cell: str) -> set[int]:
        return {split for (split,) in self._database.execute("select split from scores where cell = ?", (cell,))}

    def scores(self, cell: str, split: int, dtype: str = "<f4") -> np.ndarray:
        query = "select scores from scores where cell = ? and split = ?"
        return np.frombuffer(self._database.execute(query, (cell, split)).fetchone()[0], dtype)

    def keep_scores_of(self, cells: Sequence[str]) -> None:
        query = f"delete from scores where cell not in ({','.join('?' * len(cells))})"
        self._database.write(lambda connection: connection.execute(query, cells))

    def model(self, cell: str, split: int) -> bytes | None:
        query = "select model from models where cell = ? and split = ?"
        found = self._database.execute(query, (cell, split)).fetchone()
        return found and found[0]

    def drop_models(self, cells: Iterable[str]) -> None:
        rows = [(cell,) for cell in cells]
        self._database.write(lambda connection: connection.executemany("delete from models where cell = ?", rows))

    def work(self) -> dict[str, dict[str, float]]:
        """For each host, the fits it ran and their seconds."""
        rows = self._database.execute("select host, count(*), sum(seconds) from units group by host")
        return {host: {"fits": fits, "seconds": round(seconds, 3)} for host, fits, seconds in rows}

    def fits(self) -> list[tuple[str, int, float]]:
        """Of each fit: the cell that it ended with, its split and its seconds."""
        return self._database.execute("select cell, split, seconds from units").fetchall()

    def longest_fit(self, cells: Iterable[str]) -> float:
        """Seconds of the slowest stored fit that ended with one of these cells."""
        seconds = dict(self._database.execute("select cell, max(seconds) from units group by cell"))
        return max((seconds.get(cell, 0.0) for cell in cells), default=0.0)

    def wave(self, search: str, wave: int) -> list[dict[str, Any]] | None:
        query = "select points from proposals where search = ? and wave = ?"
        found = self._database.execute(query, (search, wave)).fetchone()
        return None if found is None else json.loads(found[0])

    def add_wave(self, search: str, wave: int, points: list[dict[str, Any]]) -> None:
        row = search, wave, json.dumps(points)
        self._database.write(lambda connection: connection.execute("insert into proposals values (?, ?, ?)", row))
