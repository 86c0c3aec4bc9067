"""A batch of a table's rows, and the one step that gives its cells their meaning: as numbers, words or dates."""

from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from higgs_tune.data.arrow import (
    Words,
    from_numpy,
    from_texts,
    is_date_type,
    is_number_type,
    matches,
    positions,
    to_numpy,
)
from higgs_tune.data.date_rules import infer_order
from higgs_tune.data.dates import ORDERS, DateFields, Dates, convert_typed_dates
from higgs_tune.data.numerals import (
    ANSWERS,
    BLANKS,
    NON_NUMBERS,
    NUMBER,
    find_marker_masks,
    format_integer_digits,
    mark_missing,
    parse_durations,
    parse_numbers,
    word_values,
)
from higgs_tune.data.schema import DateRule, Schema
from higgs_tune.data.table import Batch, Table
from higgs_tune.errors import InputError

_NULL_WORDS = from_texts(BLANKS)
_CELL_HINT = "correct it or name it with --missing, or use --drop or --categorical"


class ValueRules:
    """The schema's rules for reading cells, with what the rows read so far add to them.

    With `is_training`, a word such as NA in a typed column is a value, and is added to `literal_words`.
    """

    def __init__(self, schema: Schema, is_training: bool = False) -> None:
        self.schema = schema
        self.is_training = is_training
        self.literal_words = {name: set(words) for name, words in schema.literal_words.items()}
        self.currencies = dict(schema.currencies)
        self.operand_types = dict(schema.operand_types)
        self.dates = dict(schema.dates)
        self.date_orders: dict[tuple[Table, str], str] = {}  # a file may write its dates unlike the training data


@dataclass(eq=False)
class Rows:
    table: Table
    rules: ValueRules
    columns: Batch
    entries: np.ndarray  # each row's index in the table
    span: range  # the table's rows that these were selected from
    ids: pa.Array | None = None  # of the whole span
    is_empty: np.ndarray | None = None  # the rows of the span that were skipped, since they hold only separators
    undecided_count: int = 0  # the rows of the span whose selection was a missing value
    _words: dict[str, Words] = field(default_factory=dict, init=False)
    _missing_masks: dict[str, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict, init=False)
    _date_fields: dict[str, DateFields] = field(default_factory=dict, init=False)
    _dates: dict[str, Dates] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.entries)

    def take(self, indices: np.ndarray) -> Rows:
        arrow_indices = from_numpy(indices)
        columns = {name: column.take(arrow_indices) for name, column in self.columns.items()}
        return replace(self, columns=columns, entries=self.entries[indices])

    def reject_rows(self, name: str, is_invalid: np.ndarray, problem: str) -> None:
        """Raise `InputError` for the first row where `is_invalid`. `problem` may hold {cell}."""
        if is_invalid.any():
            index = int(np.argmax(is_invalid))
            cell = str(self.columns[name].slice(index, 1).to_pylist()[0]).strip()[:40]
            location = self.table.place(int(self.entries[index]))
            raise InputError(f"{location}, column {name!r}: {problem.replace('{cell}', repr(cell))}")

    def _reject_words(self, name: str, is_invalid: np.ndarray, problem: str) -> None:
        if is_invalid.any():
            self.reject_rows(name, is_invalid[self.read_texts(name).codes], problem)

    def read_texts(self, name: str) -> Words:
        """Return the column as its distinct texts, of which only the empty one and null are blank."""
        if name not in self._words:
            if pa.types.is_nested(self.columns[name].type):
                raise InputError(f"{self.table.name}: the column {name!r} holds a list in each row, not one value")
            self._words[name] = Words.of(self.columns[name], [""])
        return self._words[name]

    def words(self, name: str) -> Words:
        """Return the column as its distinct texts, for use as levels or in a comparison with text."""
        words = self.read_texts(name)
        marker = self.rules.schema.missing
        if name not in self._missing_masks:
            self._missing_masks[name] = _find_marker(words.values, marker), positions(words.values, _NULL_WORDS) >= 0
        is_marker, is_null_word = self._missing_masks[name]
        is_null_word = is_null_word & ~words.blank & ~is_marker
        if not (is_marker.any() or is_null_word.any()):
            return words
        if self.rules.is_training and not self.table.is_text:
            present = words.values.filter(from_numpy(is_null_word & (words.counts() > 0)))
            self.rules.literal_words.setdefault(name, set()).update(present.to_pylist())

        literal_words = from_texts(list(self.rules.literal_words.get(name, ())))
        is_missing = is_null_word & (positions(words.values, literal_words) < 0)
        if is_marker.any() and not _find_marker(literal_words, marker).any():
            is_missing |= is_marker
        return replace(words, blank=words.blank | is_missing)

    def read_measurements(self, name: str) -> Words:
        """Return the column as its distinct texts, for use as numbers or dates, where NA and ? cannot be values."""
        words = self.read_texts(name)
        missing_words = from_texts([*NON_NUMBERS, self.rules.schema.missing or ""])
        return replace(words, blank=positions(words.values, missing_words) >= 0)

    def numbers(self, name: str) -> np.ndarray:
        """Return the column's numbers in their stored dtype. The missing marker may still be among them."""
        if is_number_type(self.columns[name].type):
            return to_numpy(self.columns[name])
        words = self.read_measurements(name)
        parsed = parse_numbers(words.values, self.table.decimal_mark)
        values = parsed.values
        if np.isnan(values[~words.blank]).any():
            counts = words.counts()
            # Among plain numbers, "no" or 12:30 is a mistake.
            for other_values in (word_values(words.values, ANSWERS), parse_durations(words.values)):
                if 2 * counts[~np.isnan(other_values)].sum() >= counts.sum():
                    values = np.fmax(values, other_values)
        self._reject_words(name, np.isnan(values) & ~words.blank, f"{{cell}} is not a number; {_CELL_HINT}")
        problem = "the mark in {cell} may be for thousands or for decimals; save the file without thousands marks"
        self._reject_words(name, parsed.is_ambiguous & ~words.blank, problem)
        for sign, has_sign in parsed.currencies.items():
            expected_sign = self.rules.currencies.setdefault(name, sign)
            if sign != expected_sign:
                self._reject_words(name, has_sign, f"{{cell}} is not in {expected_sign}; convert it to that currency")
        if not NUMBER.fullmatch(self.rules.schema.missing or ""):
            values[words.blank] = np.nan
        return values.take(words.codes)

    def read_floats(self, name: str, dtype: np.dtype | str) -> np.ndarray:
        """Return the column in `dtype`, with NaN where missing. The result may be a read-only view."""
        stored = self.numbers(name)
        with np.errstate(over="ignore"):
            values = stored.astype(dtype, copy=False)
        for is_marker in find_marker_masks(stored, values, self.rules.schema.missing):
            if is_marker.any():
                values = np.where(is_marker, np.nan, values)
        return values

    def reals(self, name: str) -> np.ndarray:
        return self.read_floats(name, "float64")

    def exact_numbers(self, name: str) -> np.ndarray:
        """As `reals`, but as int64 if all are integers and none is missing: event numbers can pass 2**53."""
        column = self.columns[name]
        reals = self.reals(name)
        if pa.types.is_floating(column.type) or not (abs(reals) < 2**63).all():
            return reals
        if pa.types.is_integer(column.type):
            return to_numpy(column).astype(np.int64)
        digits = format_integer_digits(column)
        if not matches(digits, r"-?\d+").all():
            return reals
        integers = to_numpy(digits.cast(pa.int64()))
        return integers if np.array_equal(integers, reals) else reals  # the point in 45.000 may separate thousands

    def read_date_fields(self, name: str) -> DateFields:
        """Return the fields of each distinct text in a column that has no date type."""
        if name not in self._date_fields:
            self._date_fields[name] = DateFields(self.read_texts(name).values, self.rules.schema.date_format)
        return self._date_fields[name]

    def dates(self, name: str) -> Dates:
        """Return the column's dates on the clock of the time zone that its rule names."""
        rule = self.rules.dates.get(name, DateRule())
        dates = self._dates.get(name) or self._parse_dates(name, rule)
        self._dates[name] = dates.convert_zone(rule.zone)
        self._date_fields.pop(name, None)
        return self._dates[name]

    def _parse_dates(self, name: str, rule: DateRule) -> Dates:
        """Return the column's dates on their own clocks."""
        if is_date_type(self.columns[name].type):
            return convert_typed_dates(self.columns[name])
        words = self.read_measurements(name)
        fields = self.read_date_fields(name)
        order = self.rules.date_orders.get((self.table, name))
        order = order or infer_order([fields], rule.order, f"{self.table.name}, column {name!r}")
        if order:
            self.rules.date_orders[self.table, name] = order
        dates = fields.to_dates(replace(rule, order=order))

        is_missing = words.blank
        if np.isnan(dates.local[~is_missing]).any():
            is_missing = is_missing | _find_marker(words.values, self.rules.schema.missing)
        expected = f"a date with the {ORDERS[order]} first" if order else "a date"
        self._reject_words(name, np.isnan(dates.local) & ~is_missing, f"{{cell}} is not {expected}; {_CELL_HINT}")
        return replace(dates, local=np.where(is_missing, np.nan, dates.local)).take(words.codes)


def _find_marker(texts: pa.Array, marker: str | None) -> np.ndarray:
    """Return a mask of the `texts` that spell `marker`, as -999.0 does for -999."""
    if not (marker and NUMBER.fullmatch(marker)):
        return positions(texts, from_texts([marker] if marker else [])) >= 0
    is_marker = matches(texts, r"[-+−]?[\d.,]+(e[-+]?\d+)?").copy()
    if is_marker.any():
        numbers = parse_numbers(texts.filter(from_numpy(is_marker))).values
        was_number = ~np.isnan(numbers)
        mark_missing(numbers, marker)
        is_marker[is_marker] = was_number & np.isnan(numbers)
    return is_marker
