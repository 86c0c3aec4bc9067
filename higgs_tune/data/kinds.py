"""Infers the schema: whether each column holds numbers, categories or dates. The labels play no part."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Literal

import numpy as np
import pyarrow as pa

from higgs_tune.data.arrow import Words, from_numpy, from_texts, is_date_type, is_number_type, matches, to_numpy
from higgs_tune.data.date_rules import infer_latest_year, infer_order, infer_zone
from higgs_tune.data.dates import CALENDAR, Dates, convert_typed_dates, like_dates
from higgs_tune.data.expressions import parse, text_columns
from higgs_tune.data.numerals import ANSWERS, BLANKS, LIKE_A_NUMBER, NUMBER, TRUTHS, WITH_A_UNIT, parse_durations
from higgs_tune.data.rows import Rows, ValueRules
from higgs_tune.data.schema import RARE, DateRule, Schema
from higgs_tune.data.value_keys import INTEGER_CODE, make_numeric_keys, make_shared_keys, normalize_spelling

MIN_LEVEL_ROWS = 5
MAX_LEVELS = 5_000
_MAX_FEW_VALUES = 20  # so few distinct values, such as "1st" and "2nd", are not measurements
ColumnType = Literal["numbers", "categories", "dates"]


@dataclass(frozen=True)
class ValueCounts:
    """The distinct values of a column's filled cells, and how many rows hold each."""

    values: pa.Array
    counts: np.ndarray

    @classmethod
    def from_words(cls, parts: Sequence[Words]) -> ValueCounts:
        counts = np.concatenate([words.counts() for words in parts])
        values = pa.concat_arrays([words.values for words in parts]).filter(from_numpy(counts > 0))
        return cls(values, counts[counts > 0]).merge_by(values)

    def merge_by(self, keys: pa.Array) -> ValueCounts:
        """Merge the values that have equal `keys`, under the first of them."""
        codes = to_numpy(keys.dictionary_encode().indices, 0)
        is_first = np.diff(np.maximum.accumulate(codes), prepend=-1) > 0  # codes rise in order of appearance
        return ValueCounts(self.values.filter(from_numpy(is_first)), np.bincount(codes, self.counts).astype(np.int64))

    def is_majority(self, mask: np.ndarray) -> bool:
        """Either half of the cells, or nearly all of many distinct values: a filler word may be the most common."""
        is_most_values = mask.sum() > _MAX_FEW_VALUES and mask.mean() > 0.8
        return bool(is_most_values or 2 * self.counts[mask].sum() >= self.counts.sum())


def infer_column_type(parts: Sequence[Rows], name: str, ignore_declared: bool = False) -> ColumnType:
    """Decide by all of the column's rows. A format's own categorical type holds, unless `ignore_declared`."""
    dtypes = [rows.columns[name].type for rows in parts]
    date_format = parts[0].rules.schema.date_format
    is_declared = not ignore_declared and any(name in rows.table.categorical for rows in parts)
    if all(map(is_number_type, dtypes)) and not (is_declared or may_spell_numbers(date_format)):
        return "numbers"
    if any(map(is_date_type, dtypes)):
        return "dates"

    words = ValueCounts.from_words([rows.words(name) for rows in parts])
    if len(words.values) <= _MAX_FEW_VALUES and matches(words.values, "|".join(TRUTHS | ANSWERS)).all():
        return "numbers"
    if is_declared or not matches(words.values, r".*\d.*|true|false|[-+]?inf(inity)?").any():
        return "categories"
    measurements = ValueCounts.from_words([rows.read_measurements(name) for rows in parts])
    values = measurements.values
    is_date = like_dates(values, date_format)
    if is_date.all() or (measurements.is_majority(is_date) and not matches(values, NUMBER.pattern).all()):
        return "dates"
    has_few_values = len(values) <= _MAX_FEW_VALUES
    if measurements.is_majority(matches(values, LIKE_A_NUMBER if has_few_values else f"{LIKE_A_NUMBER}|{WITH_A_UNIT}")):
        return "numbers"
    return "categories" if np.isnan(parse_durations(values)).any() else "numbers"


def may_spell_numbers(date_format: str | None) -> bool:
    """Return whether dates in `date_format` consist of digits alone, as those in %Y%m%d do."""
    return date_format is not None and all(directive in "YymdHMS" for directive in date_format.split("%")[1:])


def count_levels(parts: Sequence[Rows], name: str) -> ValueCounts:
    """Count the rows of each level. A level is named by its first spelling, or by its number if all are integers."""
    tables = [
        ValueCounts.from_words([rows.words(name) for rows in table_parts])
        for _, table_parts in groupby(parts, lambda rows: rows.table)
    ]
    spellings = [table.values for table in tables]
    keys = make_shared_keys(spellings)
    names = keys if matches(keys, INTEGER_CODE).all() else normalize_spelling(pa.concat_arrays(spellings))
    return ValueCounts(names, np.concatenate([table.counts for table in tables])).merge_by(keys)


def select_levels(counted: ValueCounts) -> list[str]:
    """Return the common levels in alphabetical order, which depends on neither the rows nor their spelling."""
    is_null_word = matches(counted.values, "|".join(BLANKS))  # unless it is listed, NA would be read as missing
    is_common = (counted.counts >= MIN_LEVEL_ROWS) | is_null_word
    names = counted.values.filter(from_numpy(is_common)).to_pylist()
    by_count = sorted(zip(-counted.counts[is_common], names, strict=True))
    names = [name for _, name in by_count[:MAX_LEVELS] if name != RARE]
    levels = [name for _, name in sorted(zip(make_numeric_keys(from_texts(names)).to_pylist(), names, strict=True))]
    return [*levels, RARE] if len(levels) < len(counted.values) else levels


def fit_date_rule(parts: Sequence[Rows], name: str) -> list[Dates]:
    """Infer the column's `DateRule`, add it to the rules that `parts` share, and return the dates of each part."""
    typed_columns = [rows.columns[name] for rows in parts if is_date_type(rows.columns[name].type)]
    text_parts = [rows for rows in parts if not is_date_type(rows.columns[name].type)]
    fields = [rows.read_date_fields(name) for rows in text_parts]
    order = infer_order(fields, None, f"{(text_parts or parts)[0].table.name}, column {name!r}")

    short_years = [each.resolve_order(order)[0] for each in fields]
    full_years = [each.get_group("year") for each in fields]
    for column in typed_columns:
        sample = column.take(from_numpy(np.arange(0, len(column), 1 + len(column) // 1000)))
        full_years.append(convert_typed_dates(sample).part("year"))
    rules = parts[0].rules
    rules.dates[name] = DateRule(order, infer_latest_year(_find_distinct(short_years), _find_distinct(full_years)))

    zone = next((column.type.tz for column in typed_columns if getattr(column.type, "tz", None)), None)
    if zone is None:
        own_clocks = [rows.dates(name) for rows in parts]
        zone = infer_zone(Dates(*np.hstack([(dates.local, dates.offset) for dates in own_clocks])))
    rules.dates[name] = replace(rules.dates[name], zone=zone)
    return [rows.dates(name) for rows in parts]


def _find_distinct(arrays: list[np.ndarray]) -> np.ndarray:
    values = np.unique(np.concatenate([[], *arrays]))
    return np.asarray(values[~np.isnan(values)])


def infer_schema(
    parts: Sequence[Rows], names: Sequence[str], categorical: Collection[str], requested: Collection[str]
) -> tuple[Schema, dict[str, str]]:
    """Return the schema of the columns `names`, and the reason for each that is left out.

    A `requested` column is kept even if most of its values are unique.
    """
    rules = parts[0].rules
    schema = replace(rules.schema, levels={}, sources={}, calendar={})
    features: list[str] = []
    left_out = {}
    for name in names:
        column_type = "categories" if name in categorical else infer_column_type(parts, name)
        if column_type == "numbers":
            features.append(name)
        elif column_type == "dates":
            calendar = {f"{name} ({unit})": unit for unit in _find_varying_units(fit_date_rule(parts, name))}
            features += calendar
            schema.calendar.update(calendar)
            schema.sources.update(dict.fromkeys(calendar, name))
            if not calendar:
                left_out[name] = "the same date in every row"
        else:
            counted = count_levels(parts, name)
            cell_count = counted.counts.sum()
            value_count = len(counted.values)
            if not cell_count:
                left_out[name] = "has no values"
            elif counted.counts.max() < MIN_LEVEL_ROWS or (2 * value_count > cell_count and name not in requested):
                left_out[name] = (
                    f"nearly unique, like a name or free text ({value_count:,} values in {cell_count:,} rows)"
                )
            else:
                features.append(name)
                schema.levels[name] = select_levels(counted)
    return replace(schema, features=tuple(features)), left_out


def add_learned_rules(schema: Schema, rules: ValueRules) -> Schema:
    """Return `schema` with what `rules` learned from the training rows, once all of them are encoded."""
    expressions = [*schema.defines.values(), *filter(None, [schema.where])]
    text_names = set(schema.levels).union(*(text_columns(parse(text)) for text in expressions))
    return replace(
        schema,
        dates={name: rules.dates[name] for name in map(schema.source, schema.calendar)},
        currencies=dict(rules.currencies),
        operand_types=dict(rules.operand_types),
        literal_words={
            name: sorted(words) for name, words in rules.literal_words.items() if words and name in text_names
        },
    )


def _find_varying_units(parts: list[Dates]) -> list[str]:
    units = []
    for unit in CALENDAR:
        values = np.empty(0)
        for dates in parts:
            values = np.union1d(values, dates.part(unit))
            if np.isfinite(values).sum() > 1:
                units.append(unit)
                break
    return units
