"""Loads files as `Events`."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from higgs_tune.data import extras
from higgs_tune.data.arrow import from_numpy, from_texts, is_number_type
from higgs_tune.data.dates import compile_date_format, match_layouts
from higgs_tune.data.encoder import Encoder, fill_matrix, wanted_columns
from higgs_tune.data.events import LABEL_BY_FILE, Events, Origin, class_sums
from higgs_tune.data.expressions import column_names, parse, quoted
from higgs_tune.data.kinds import add_learned_rules, infer_column_type, infer_schema, may_spell_numbers
from higgs_tune.data.labels import read_labels
from higgs_tune.data.names import ATLAS_TOTALS, LABELS, loose
from higgs_tune.data.roles import DataOptions, Roles, find_roles, split_name_lists, with_features
from higgs_tune.data.row_order import find_row_order
from higgs_tune.data.rows import Rows, ValueRules
from higgs_tune.data.scan import Scan, Wanted
from higgs_tune.data.schema import Schema
from higgs_tune.data.simulate import simulate
from higgs_tune.data.sources import open_tables, require_tree_is_used
from higgs_tune.data.subsets import Subset, draw_subset
from higgs_tune.data.table import WORDS, collect_loose_matches
from higgs_tune.data.value_keys import make_loose_keys
from higgs_tune.errors import InputError, listing

_WEIGHT = "(the weight)"


def load_events(options: DataOptions, seed: int = 0) -> Events:
    """Features are held in single precision where that loses nothing that matters."""
    if not (options.data or options.signal or options.background):
        sizes = {"rows": options.rows, "signal_fraction": options.signal_fraction}
        if replace(options, rows=None, signal_fraction=None) != DataOptions():
            raise InputError("options that name columns need a file: add --data FILE")
        return simulate(seed=seed, **{name: size for name, size in sizes.items() if size})  # type: ignore[arg-type]
    loader = _Loader(options)
    options = split_name_lists(options, loader.tables)
    loader.roles = with_features(find_roles(loader.tables, options, {}), loader.tables, options)
    if options.rows or options.signal_fraction:
        loader.select_subset(seed)
    events = loader.load_for_training("float32")
    if _needs_double(events):
        del events
        events = loader.load_for_training("float64")
    return _drop_empty_columns(events)


def load_labelled(
    options: DataOptions,
    schema: Schema,
    label: str | None = None,
    positive: str | None = None,
    weight: str | None = None,
    fold_by: str | None = None,
) -> Events:
    """Load labelled files as a saved model sees them. The marker of missing values is the schema's.

    `label`, `positive` and `weight` are those of the model's run, and apply unless `options` names others. The files
    must have the columns of `weight` and `fold_by`.
    """
    loader = _Loader(replace(options, missing=schema.missing), positive)
    rules = ValueRules(schema.with_date_format(options.date_format))
    wanted = wanted_columns(schema)
    for table in loader.tables:
        Scan(wanted, rules, schema.defines, schema.where).rows(table)  # an absent feature is reported first
    columns = loader.tables[0].columns.with_names(schema.defines)

    if not (options.label or options.signal) and label and label != LABEL_BY_FILE:
        if columns.find(label) is not None:
            options = replace(options, label=label)
        elif columns.first(LABELS) is None:
            raise InputError(
                f"{loader.source} lacks the run's label, {label!r}; name another with --label, "
                "or score an unlabelled file with `higgs-tune predict`"
            )
    if weight and not options.weight:
        if columns.find(weight) is None:
            purpose = f"part of the run's weight, {weight!r}: give another --weight, or --weight 1 to count rows"
            columns.require(_list_operands(weight), purpose)
        options = replace(options, weight=weight)
    roles = find_roles(loader.tables, replace(options, fold_by=fold_by), schema.defines)
    where = f"({schema.where}) && ({roles.where})" if schema.where and roles.where else schema.where or roles.where
    loader.roles = replace(roles, where=where)
    return loader.build_events(list(loader.read_parts(wanted, rules)), schema, {})


def _list_operands(weight: str) -> list[str]:
    try:
        return column_names(parse(weight))
    except InputError:
        return [weight]  # a column's name, such as "weight (pb)"


def _needs_double(events: Events) -> bool:
    """Return whether some number lies so far from zero that single precision blurs its spread."""
    schema = events.schema
    is_number = [name not in schema.levels and name not in schema.calendar for name in schema.features]
    sample = events.x[:: max(1, len(events.x) // 2000)]
    for start in range(0, len(is_number), 256):  # in blocks, so that a wide table is not copied whole
        block = slice(start, start + 256)
        ordered = np.sort(np.ascontiguousarray(sample[:, block].T[is_number[block]])).astype(float)  # NaN comes last
        counts = np.count_nonzero(~np.isnan(ordered), axis=1, keepdims=True).clip(1)
        centre = np.take_along_axis(ordered, np.hstack([counts - 1, counts]) // 2, axis=1).mean(axis=1, keepdims=True)
        spread = np.nansum(abs(ordered - centre), axis=1, keepdims=True) / counts
        if (abs(centre) > 1000 * np.where(spread > 0, spread, 1)).any():
            return True
    return False


class _Loader:
    def __init__(self, options: DataOptions, likely_positive: str | None = None) -> None:
        if bool(options.signal) != bool(options.background) or bool(options.signal) == bool(options.data):
            raise InputError("give either --data, or both --signal and --background")
        if options.signal and options.positive is not None:
            raise InputError("--positive has no effect with --signal and --background, whose files give the label")
        self.options = options
        self.likely_positive = likely_positive
        self.signal_tables = open_tables(options.signal, options.missing, options.tree)
        self.tables = self.signal_tables + open_tables(options.background + options.data, options.missing, options.tree)
        require_tree_is_used(options.tree, self.tables)
        self.names = [table.name for table in self.tables]
        distinct = {(table.source.path.resolve(), table.source.tree) for table in self.tables}
        if min(len(distinct), len(set(self.names))) < len(self.tables):
            raise InputError(f"a file is named twice among {listing(self.names)}")
        self.source = listing(self.names, 3)
        self.roles = Roles()
        self.subset: Subset | None = None
        self._reset_counts()

    def _reset_counts(self) -> None:
        self.rows_read = 0
        self.rows_passed = 0
        self.rows_undecided = 0
        self._file_starts: list[int] = []  # the index of each file's first row among the rows of all

    @property
    def _label(self) -> str | None:
        return None if self.signal_tables else self.roles.label

    @property
    def _weight(self) -> str | None:
        return self.roles.weight or (self.roles.atlas_weight and quoted(self.roles.atlas_weight))

    def _make_training_rules(self, dtype: str) -> ValueRules:
        options = self.options
        roles = self.roles
        schema = Schema(
            (), dtype, options.missing, date_format=options.date_format, defines=roles.defines, where=roles.where
        )
        return ValueRules(schema, is_training=True)

    def _scan(self, wanted: Wanted, rules: ValueRules) -> Iterator[Rows]:
        defines = self.roles.defines | ({_WEIGHT: self._weight} if self._weight else {})
        scan = Scan(wanted, rules, defines, self.roles.where, f"which {self.names[0]} has", skips_empty_rows=True)
        self._reset_counts()
        for stream in [scan.rows(table) for table in self.tables]:
            self._file_starts.append(self.rows_read)
            for rows in stream:
                start = self.rows_passed
                self.rows_read += len(rows.span)
                self.rows_passed += len(rows)
                self.rows_undecided += rows.undecided_count
                if self.subset is not None:
                    first, last = np.searchsorted(self.subset.indices, [start, self.rows_passed])
                    rows = rows.take(self.subset.indices[first:last] - start)
                if len(rows):
                    yield rows
        if not self.rows_passed and not (self.rows_read and self.roles.where):
            raise InputError(f"{self.source} has no data rows")
        if not self.rows_passed:
            cause = f"; {self.rows_undecided:,} have a missing value there" if self.rows_undecided else ""
            raise InputError(f"none of the {self.rows_read:,} rows of {self.source} passes {self.roles.where!r}{cause}")

    def read_parts(self, features: Wanted, rules: ValueRules) -> Iterator[Rows]:
        """Yield batches of `features`, with the columns of every other role."""
        roles = self.roles
        number_names = [roles.time, *roles.spectators, self._weight and _WEIGHT]
        wanted = dict.fromkeys(filter(None, number_names), pa.float64())
        wanted = features | {name: dtype for name, dtype in wanted.items() if features.get(name) != WORDS}
        wanted |= {self._label: WORDS} if self._label else {}
        unconverted_names = [roles.group, roles.id_column, roles.fold_by, *roles.unused_dates]
        if may_spell_numbers(self.options.date_format):
            unconverted_names.append(roles.time)
        return self._scan(wanted | dict.fromkeys(filter(None, unconverted_names)), rules)

    def _get_label_cells(self, rows: Rows) -> pa.Array:
        if self._label:
            return rows.columns[self._label]
        is_signal = np.full(len(rows), rows.table in self.signal_tables, np.int32)
        return pa.DictionaryArray.from_arrays(from_numpy(is_signal), from_texts(["background", "signal"]))

    def _read_labels(self, cells: Sequence[pa.Array]) -> tuple[np.ndarray, str]:
        description = self.source + (f", after {self.roles.where!r}," if self.roles.where else "")
        if not self._label:
            return read_labels(cells, description, None)
        description = f"{description.rstrip(',')}: the label column {self._label!r}"
        return read_labels(cells, description, self.options.positive, self.likely_positive)

    def select_subset(self, seed: int) -> None:
        """Draw the subset from a first pass over the labels and weights."""
        weight = self.roles.weight
        wanted = {self._label or self.roles.features[0]: WORDS} | ({_WEIGHT: pa.float64()} if weight else {})
        parts = list(self._scan(wanted, self._make_training_rules("float32")))
        # The signal is decided here, since the subset may change which class is the rarer.
        y, self.likely_positive = self._read_labels([self._get_label_cells(rows) for rows in parts])
        weights = extras.read_weights(parts, _WEIGHT, _remove_backticks(weight)) if weight else None
        self.subset = draw_subset(y, weights, self.options.rows, self.options.signal_fraction, seed)

    def load_for_training(self, dtype: str) -> Events:
        """Read the files, and infer the schema from them."""
        roles = self.roles
        rules = self._make_training_rules(dtype)
        default_type = WORDS if may_spell_numbers(self.options.date_format) else pa.from_numpy_dtype(np.dtype(dtype))
        wanted = {name: WORDS if name in roles.categorical else default_type for name in roles.features}
        parts = list(self.read_parts(wanted, rules))
        reread_names = [name for name in wanted if _has_lost_spellings(parts, name)]
        if reread_names:
            parts = list(self.read_parts(wanted | dict.fromkeys(reread_names, WORDS), rules))

        left_out = {name: "repeats the label" for name in wanted if self._repeats_label(parts, name)}
        if roles.time in wanted and roles.time not in roles.named and infer_column_type(parts, roles.time) != "dates":
            left_out[roles.time] = "the time"
        names = [name for name in wanted if name not in left_out]
        schema, unusable = infer_schema(parts, names, roles.categorical, roles.named)
        if not schema.features:
            reasons = listing(f"{name} is {reason}" for name, reason in (left_out | unusable).items())
            raise InputError(f"{self.source} has no column left to use as a feature: {reasons}")
        if self.options.date_format:
            _require_date_format_is_used(parts, [*names, *filter(None, [roles.time])], self.options.date_format)
        row_order = {} if roles.time else find_row_order(parts, schema, roles.unused_dates)
        return self.build_events(parts, schema, roles.left_out | left_out | unusable, row_order)

    def _repeats_label(self, parts: list[Rows], name: str) -> bool:
        """Files that were split by a label may still hold it."""
        if not self.signal_tables or loose(name) not in LABELS or name in self.roles.named:
            return False
        values: dict[bool, set[str]] = {True: set(), False: set()}
        for rows in parts:
            words = rows.words(name)
            present = make_loose_keys(words.values.filter(from_numpy(words.counts() > 0)))
            values[rows.table in self.signal_tables].update(present.to_pylist())
        return min(map(len, values.values())) == 1 and not values[True] & values[False]

    def build_events(
        self, parts: list[Rows], schema: Schema, left_out: dict[str, str], row_order: dict[str, Any] | None = None
    ) -> Events:
        """`parts` is emptied as the matrix fills, so that the table is not held twice."""
        roles = self.roles
        rules = parts[0].rules
        y, positive = self._read_labels([self._get_label_cells(rows) for rows in parts])
        role_arrays = self._read_role_arrays(parts, y) | (row_order or {})
        encoder = Encoder(schema)
        x = _encode_parts(parts, encoder)
        origin = Origin(
            source=self.source,
            label=self._label or LABEL_BY_FILE,
            positive=positive,
            missing=self.options.missing,
            weight=roles.weight and _remove_backticks(roles.weight),
            group=roles.group,
            id_column=roles.id_column,
            left_out=left_out,
            time=roles.time,
            fold_by=roles.fold_by,
            files=tuple(self.names),
            where=roles.where,
            rows_read=self.rows_read,
            rows_passed=self.rows_passed,
            rows_undecided=self.rows_undecided,
            unseen=dict(encoder.unseen),
            loose_matches=collect_loose_matches(self.tables),
        )
        schema = add_learned_rules(schema, rules) if rules.is_training else schema
        return Events(x, y, schema.features, origin, encoding=schema, **role_arrays)

    def _read_role_arrays(self, parts: list[Rows], y: np.ndarray) -> dict[str, Any]:
        """Return the fields of `Events` that come from columns other than the features and the label."""
        roles = self.roles
        file_indices = {table: index for index, table in enumerate(self.tables)}
        file = np.repeat(
            np.array([file_indices[rows.table] for rows in parts], np.int32), [len(rows) for rows in parts]
        )
        entry = np.concatenate([rows.entries for rows in parts])
        arrays: dict[str, Any] = {"file": file, "entry": entry}
        if len(y) < self.rows_read:
            arrays["subset"] = np.array(self._file_starts)[file] + entry
        if self._weight:
            weight = extras.read_weights(parts, _WEIGHT, _remove_backticks(self._weight))
            if roles.weight:
                arrays["weight"] = self.subset.scale_weights(y, weight) if self.subset else weight
            else:
                arrays["ams_weight"] = weight * np.where(y, *(ATLAS_TOTALS / class_sums(y, weight)))
        if roles.group:
            arrays["group"] = extras.read_groups(parts, roles.group)
        if roles.id_column:
            arrays["ids"] = extras.keys([rows.columns[roles.id_column] for rows in parts])
        if roles.time:
            arrays["time"] = extras.read_times(parts, roles.time)
        if roles.fold_by:
            arrays["fold_key"] = np.concatenate([extras.read_fold_keys(rows, roles.fold_by) for rows in parts])
        arrays["spectators"] = {name: extras.read_reals(parts, name) for name in roles.spectators}
        return arrays


def _encode_parts(parts: list[Rows], encoder: Encoder) -> np.ndarray:
    """Return the feature matrix of `parts`, and empty that list. Batches are transposed on the other cores."""
    x = np.empty((sum(map(len, parts)), len(encoder.schema.features)), encoder.schema.dtype)
    thread_count = min(pa.cpu_count(), 4)
    futures = []
    start = 0
    with ThreadPoolExecutor(thread_count) as pool:
        while parts:
            rows = parts.pop(0)
            futures.append(pool.submit(fill_matrix, x[start : start + len(rows)], encoder.encode_columns(rows)))
            start += len(rows)
            if len(futures) > thread_count:
                futures.pop(0).result()
                pa.default_memory_pool().release_unused()
        for future in futures:
            future.result()
    del rows
    pa.default_memory_pool().release_unused()
    return x


def _remove_backticks(expression: str) -> str:
    name = expression.strip("`")
    return name if quoted(name) == expression else expression


def _has_lost_spellings(parts: list[Rows], name: str) -> bool:
    """Return whether a text file's column was parsed as numbers in some batch, although it is of another type."""
    is_numeric = [is_number_type(rows.columns[name].type) for rows in parts]
    was_parsed = any(rows.table.is_text and numeric for rows, numeric in zip(parts, is_numeric, strict=True))
    return was_parsed and not all(is_numeric) and infer_column_type(parts, name) != "numbers"


def _require_date_format_is_used(parts: list[Rows], names: list[str], date_format: str) -> None:
    layout = compile_date_format(date_format)
    if not any(match_layouts(rows.read_texts(name).values, layout).any() for rows in parts for name in names):
        raise InputError(f"no column of {parts[0].table.name} has dates in the --date-format {date_format!r}")


def _drop_empty_columns(events: Events) -> Events:
    is_empty = np.isnan(events.x[0])
    is_empty[is_empty] = [np.isnan(events.x[:, column]).all() for column in np.flatnonzero(is_empty)]
    if not is_empty.any():
        return events
    if is_empty.all():
        raise InputError(f"{events.origin.source}: every feature value is missing")
    names = np.array(events.features, object)
    origin = replace(events.origin, left_out=events.origin.left_out | dict.fromkeys(names[is_empty], "has no values"))
    return replace(events, x=events.x.compress(~is_empty, axis=1), features=tuple(names[~is_empty]), origin=origin)
