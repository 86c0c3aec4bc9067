"""The graph's inputs, and the way to the feature matrix: the missing marker, expressions, levels and dates."""

import re

import numpy as np

from higgs_tune.data.arrow import from_texts
from higgs_tune.data.dates import DAY
from higgs_tune.data.expressions import column_names, parse, text_columns
from higgs_tune.data.numerals import BLANKS, NUMBER, TRUTHS, get_marker_values
from higgs_tune.data.scan import inputs_of
from higgs_tune.data.schema import RARE, Schema
from higgs_tune.data.value_keys import INTEGER_CODE, make_exact_keys
from higgs_tune.errors import InputError
from higgs_tune.export.expressions import ExpressionCompiler, find_list_inputs, find_wide_inputs
from higgs_tune.export.graph import Graph, Tensor, joined

OUTPUTS = ("score", "prediction")


class Columns:
    def __init__(self, graph: Graph, schema: Schema, fold_by: str | None) -> None:
        self.graph, self.schema = graph, schema
        selection = [parse(schema.where)] if schema.where else []
        direct = [*map(schema.source, schema.features), *filter(None, [fold_by])]
        needed = inputs_of([*direct, *(name for tree in selection for name in column_names(tree))], schema.defines)
        defines = {name: text for name, text in schema.defines.items() if name in needed}
        trees = selection + list(map(parse, defines.values()))

        self.texts = {name for name, levels in schema.levels.items() if not _are_codes(levels)}
        self.texts = self.texts.union(*map(text_columns, trees))
        self.lists = find_list_inputs(trees, [*direct, *self.texts, *schema.defines])
        integer_dtypes = find_wide_inputs(trees, schema.operand_types)
        self.inputs: dict[str, Tensor] = {}
        for name in needed:
            if name not in schema.defines:
                dtype = (
                    object if name in self.texts else np.int64 if name == fold_by else integer_dtypes.get(name, float)
                )
                shape = ["rows", None] if name in self.lists else ["rows"]
                self.inputs[name] = graph.input(f"input_{name}" if name in OUTPUTS else name, dtype, shape)
        self.expressions = ExpressionCompiler(self, defines)

    def matrix(self) -> Tensor:
        schema = self.schema
        columns = []
        for name in schema.features:
            if name in schema.levels:
                columns.append(self._encode_levels(name))
            elif name in schema.calendar:
                columns.append(_calendar(self.mark_missing(self.number(schema.source(name))), schema.calendar[name]))
            else:
                columns.append(self.number(name))
        x = joined(columns, axis=0).along("Reshape", len(columns), -1).op("Transpose").cast(schema.dtype)
        is_number = [name not in schema.calendar and name not in schema.levels for name in schema.features]
        for marker_value in get_marker_values(schema.missing, x.dtype):
            x = x.replaced(x.equals(np.where(is_number, marker_value, np.nan)), np.nan)
        return x

    def get_input(self, name: str) -> Tensor:
        if name in self.texts:
            raise InputError(f"cannot export a model that uses {name!r} both as text and as a number")
        return self.inputs[name]

    def number(self, name: str) -> Tensor:
        if name in self.inputs or name in self.texts:
            return self.get_input(name).cast(float)
        return self.expressions.get_defined_column(name).cast(float)

    def whole_number(self, name: str) -> Tensor:
        if name in self.inputs or name in self.texts:
            return self.get_input(name).cast(np.int64)
        return self.expressions.get_defined_column(name).cast(np.int64)

    def compare_text(self, name: str, text: str) -> Tensor:
        return self._look_up_texts(name, {text: 1.0}, 0.0)

    def mark_missing(self, values: Tensor) -> Tensor:
        for marker_value in get_marker_values(self.schema.missing, float):
            values = values.replaced(values.equals(marker_value), np.nan)
        return values

    def _look_up_texts(self, name: str, values: dict[str, float], default: float) -> Tensor:
        """Map the text column `name` to `values`, with NaN where `Rows.words` finds a missing value."""
        if name not in self.inputs:
            raise InputError(f"cannot export the defined column {name!r} as categories, unless they are whole numbers")
        table = dict.fromkeys([*BLANKS, *_list_spellings(self.schema.missing or "")], np.nan)
        table |= {
            spelling: default for word in self.schema.literal_words.get(name, []) for spelling in _list_spellings(word)
        }
        table |= {spelling: value for text, value in values.items() for spelling in _list_spellings(text)} | values
        options = {"keys_strings": list(table), "values_floats": list(table.values()), "default_float": default}
        return self.graph.node("LabelEncoder", [self.inputs[name]], np.float32, **options).cast(float)

    def _encode_levels(self, name: str) -> Tensor:
        codes = {level: float(code) for code, level in enumerate(self.schema.levels[name])}
        unseen = codes.pop(RARE, np.nan)
        if name in self.texts:
            return self._look_up_texts(name, codes, unseen)
        numbers = self.number(name)
        if name not in self.schema.literal_words:  # among integer codes, only the marker can be a literal word
            numbers = self.mark_missing(numbers)
        options = {"keys_int64s": list(map(int, codes)), "values_floats": list(codes.values()), "default_float": unseen}
        encoded = self.graph.node("LabelEncoder", [numbers.cast(np.int64)], np.float32, **options).cast(float)
        return encoded.replaced(numbers > numbers.op("Floor"), unseen).replaced(numbers.is_nan(), np.nan)


def _list_spellings(text: str) -> list[str]:
    """Return the common texts that share the exact key of `text`, such as 1, 1.0 and True."""
    if not (NUMBER.fullmatch(text) or text.lower() in TRUTHS):
        return [text]
    (key,) = make_exact_keys(from_texts([text])).to_pylist()
    if not re.fullmatch(INTEGER_CODE, key):
        return [text]
    words = [word for word, value in TRUTHS.items() if str(value) == key]
    return [text, key, f"{key}.0", *words, *map(str.title, words), *map(str.upper, words)]


def _are_codes(levels: list[str]) -> bool:
    return all(level == RARE or re.fullmatch(INTEGER_CODE, level) for level in levels)


def _calendar(seconds: Tensor, part: str) -> Tensor:
    days = seconds // DAY
    if part == "hour":
        return (seconds - days * DAY) // 60 / 60
    if part == "weekday":
        return days + 3 - (days + 3) // 7 * 7
    if part == "day of year":
        past = _calendar(seconds, "year") - 1
        return days + 719_163 - (past * 365 + past // 4 - past // 100 + past // 400)
    # Years that start in March end with their leap day, and repeat every 400 (Hinnant's civil_from_days).
    era = (days + 719_468) // 146_097
    day_of_era = days + 719_468 - era * 146_097
    year = (day_of_era - day_of_era // 1460 + day_of_era // 36_524 - day_of_era // 146_096) // 365
    day_of_year = day_of_era - (year * 365 + year // 4 - year // 100)
    month = (day_of_year * 5 + 2) // 153
    next_year = month // 10
    if part == "year":
        return era * 400 + year + next_year
    return month + 3 - next_year * 12 if part == "month" else day_of_year - (month * 153 + 2) // 5 + 1
