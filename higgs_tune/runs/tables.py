"""The run folder's Parquet files."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from higgs_tune.data.events import Events
from higgs_tune.data.folds import Folds
from higgs_tune.errors import InputError
from higgs_tune.files import escape_surrogates, replacing
from higgs_tune.runs.artifacts import OUT_OF_FOLD as OUT_OF_FOLD
from higgs_tune.runs.result import CellResult, Setup
from higgs_tune.runs.store import Store
from higgs_tune.scoring.metrics import NUMBERS

_SCORE = re.compile(r"score(_repeat_\d+)?")


def _write(path: Path, parts: Iterable[pa.Table], **options: Any) -> None:
    first = next(parts := iter(parts))
    # Arrow would parse a path with a colon as a URI, and rejects one that is not UTF-8.
    with (
        replacing(path) as partial,
        partial.open("wb") as file,
        pq.ParquetWriter(file, first.schema, compression="zstd", **options) as writer,
    ):
        for part in chain([first], parts):
            writer.write_table(part)


def write_scores(path: Path, cells: Sequence[CellResult], store: Store, setup: Setup) -> None:
    order = setup.splits.order
    numbers = np.concatenate([store.numbers(cell.key, order[: cell.folds]) for cell in cells])
    numbers[:, NUMBERS.index("score")] = np.concatenate([np.array(cell.scores, float) for cell in cells])
    results = {name: pa.array(values, mask=np.isnan(values)) for name, values in zip(NUMBERS, numbers.T, strict=True)}
    if not setup.data.origin.weight:
        results |= {name: results[name].cast(pa.int64()) for name in NUMBERS[:4]}
    cell_of_row = np.repeat(np.arange(len(cells)), [cell.folds for cell in cells])
    repeat, fold = np.divmod(np.concatenate([order[: cell.folds] for cell in cells]), setup.splits.folds)
    states = pa.array([cell.state for cell in cells]).take(cell_of_row)
    results = {"repeat": repeat, "fold": fold} | results | {"state": states}
    columns = {}
    for name in setup.axes:
        values = _axis_column([cell.params.get(name) for cell in cells])
        columns[f"param_{name}" if name in results else name] = values.take(cell_of_row)
    _write(path, [pa.table(columns | results)])


def _axis_column(values: list[Any]) -> pa.Array:
    """Return a typed column if one Arrow type holds every value exactly, and strings otherwise."""
    types = {type(value) for value in values} - {type(None)}
    if types <= {int, float} or types in ({bool}, {str}):
        with suppress(OverflowError, pa.ArrowInvalid):  # an integer beyond int64, or beyond 2**53 among floats
            return pa.array(values)
    return pa.array([None if value is None else str(value) for value in values])


def write_folds(path: Path, events: Events, folds: Folds) -> None:
    def repeats() -> Iterator[pa.Table]:
        for repeat, fold in enumerate(folds.assignment):
            yield pa.table(
                {"row": events.file_rows, "repeat": np.full(len(fold), repeat, np.int32), "fold": fold.astype(np.int32)}
            )

    _write(path, repeats(), use_dictionary=["repeat", "fold"], column_encoding={"row": "DELTA_BINARY_PACKED"})


def write_out_of_fold(path: Path, events: Events, scores: np.ndarray) -> None:
    """`scores` are repeats × rows, NaN where a row was never held out."""
    columns: dict[str, Any] = {"row": events.file_rows}
    if events.file is not None and events.entry is not None:
        file_names = pa.array(map(escape_surrogates, events.origin.files))
        columns |= {"file": file_names.take(events.file), "entry": events.entry}
    if events.ids is not None and events.origin.id_column:
        columns[events.origin.id_column] = events.ids
    columns["label"] = events.y.astype(np.int8)
    weights = {"weight": events.weight, "ams_weight": events.ams_weight}
    columns |= {name: values for name, values in weights.items() if values is not None}
    for repeat, values in enumerate(scores):
        columns[f"score_repeat_{repeat}" if repeat else "score"] = pa.array(values, mask=np.isnan(values))
    rising = {name: "DELTA_BINARY_PACKED" for name in ("row", "entry") if name != events.origin.id_column}
    _write(path, [pa.table(columns)], use_dictionary=["file"], column_encoding=rising)


def read_out_of_fold(path: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """The scores, as written, with the labels and any weights."""
    with path.open("rb") as file:
        try:
            table = pq.ParquetFile(file).read()
        except (pa.ArrowInvalid, OSError) as error:
            raise InputError(f"{path} is damaged ({error}); run the sweep's command again to rewrite it") from error
    scores = np.array([table[name].to_numpy() for name in table.column_names if _SCORE.fullmatch(name)])
    weight = table["weight"].to_numpy() if "weight" in table.column_names else None
    return scores, table["label"].to_numpy().astype(bool), weight
