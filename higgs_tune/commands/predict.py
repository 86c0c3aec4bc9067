"""Streams files through a saved model into a table, a friend tree or a submission."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from higgs_tune.data.arrow import from_numpy
from higgs_tune.data.encoder import Encoder, describe_unseen_levels, wanted_columns
from higgs_tune.data.extras import read_fold_keys
from higgs_tune.data.roles import find_id
from higgs_tune.data.rows import Rows, ValueRules
from higgs_tune.data.scan import Scan
from higgs_tune.data.score_files import Scored, parse_score_file, refuse_totals
from higgs_tune.data.sources import open_tables, require_tree_is_used
from higgs_tune.data.table import Table, collect_loose_matches
from higgs_tune.errors import InputError
from higgs_tune.models.model import Model
from higgs_tune.runs.artifacts import validate_output_path


@dataclass
class Counts:
    """Of the rows that were scored."""

    rows: int = 0
    signal: int = 0
    unselected: int = 0
    undecided: int = 0  # that fail the selection because of a missing value
    without_values: int = 0
    trained_on: int = 0
    unseen: Counter[str] = field(default_factory=Counter)
    loose_matches: dict[str, str] = field(default_factory=dict)


def predict_files(
    model: Model, patterns: Sequence[str], out: Path, layout: str, tree: str | None, date_format: str | None
) -> Counts:
    score_file = parse_score_file(out, layout)
    validate_output_path(score_file.path)
    tables = open_tables(patterns, model.schema.missing, tree)
    require_tree_is_used(tree, tables)
    if score_file.path.exists() and any(score_file.path.samefile(table.source.container) for table in tables):
        raise InputError(f"--out {out} is the input itself; choose another name")
    id_column = find_id(tables)
    if id_column is None and layout != "table":
        raise InputError(f"a {layout} submission needs an id column, such as EventId or Id, in each file")

    schema = model.schema.with_date_format(date_format)
    wanted = wanted_columns(schema) | ({model.fold_by: None} if model.fold_by else {})
    # Where rows have ids, one without any is a spreadsheet's padding. Elsewhere it keeps later scores aligned.
    skips_empty_rows = id_column is not None
    scan = Scan(
        wanted, ValueRules(schema), schema.defines, schema.where, id_column=id_column, skips_empty_rows=skips_empty_rows
    )
    counts = Counts()
    score_file.write(_score_tables(model, scan, tables, counts), id_column)
    return counts


def _score_tables(model: Model, scan: Scan, tables: list[Table], counts: Counts) -> Iterator[Scored]:
    encoder = Encoder(model.schema)
    for stream in [scan.rows(table) for table in tables]:
        for rows in stream:
            refuse_totals(rows)
            scores = np.full(len(rows.span), np.nan, np.float32)
            if len(rows):
                scores[rows.entries - rows.span.start] = _score_rows(model, encoder, rows, counts)
            ids = rows.ids
            if ids is not None and rows.is_empty is not None:
                ids = ids.filter(from_numpy(~rows.is_empty))
                scores = scores[~rows.is_empty]
            is_signal = model.calls_signal(scores)
            counts.rows += len(scores)
            counts.signal += int(is_signal.sum())
            counts.unselected += len(scores) - len(rows)
            counts.undecided += rows.undecided_count
            yield Scored(ids, scores, is_signal)
    if not counts.rows:
        raise InputError(f"{tables[0].name} has no data rows")
    counts.unseen = encoder.unseen
    counts.loose_matches = collect_loose_matches(tables)


def _score_rows(model: Model, encoder: Encoder, rows: Rows, counts: Counts) -> np.ndarray:
    x = encoder.matrix(rows)
    counts.trained_on += int(model.trained_on(x).sum())
    counts.without_values += int(np.isnan(x[np.isnan(x[:, 0])]).all(axis=1).sum())
    return model.score_matrix(x, read_fold_keys(rows, model.fold_by) if model.fold_by else None)


def describe_counts(model: Model, counts: Counts) -> Iterator[str]:
    """Yield what a user should know about the rows that were scored."""
    for name, column in counts.loose_matches.items():
        yield f"The column {column!r} was read for {name!r}."
    if counts.unselected:
        yield f"{counts.unselected:,} rows fail {model.schema.where!r}; their score is NaN and their prediction 0."
    if counts.undecided:
        yield f"{counts.undecided:,} rows fail the selection because of a missing value."
    if counts.without_values:
        yield f"{counts.without_values:,} rows have no value in any feature; they are scored like the others."
    yield from describe_unseen_levels(model.schema, counts.unseen)
    if counts.trained_on:
        yield (
            f"The model was trained on {counts.trained_on:,} of these rows, so their scores are too good. "
            "Take them from the run's out_of_fold.parquet, or train with --fold-by."
        )
