"""Keys under which the spellings of one value are equal, for levels, groups and comparisons with text.

Each function merges more spellings than the one before it.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from higgs_tune.data.arrow import as_text, from_numpy, from_texts, matches, positions, replace_texts
from higgs_tune.data.dates import ISO_LAYOUT, DateFields, match_layouts
from higgs_tune.data.numerals import ANSWERS, TRUTHS, parse_durations, word_values
from higgs_tune.data.schema import DateRule

INTEGER_CODE = r"0|-?[1-9]\d{0,14}"  # a double holds it exactly
# Integers stay text: they may have more digits than a double, and 007 is a code.
_FRACTIONAL_NUMBER = r"[-+]?((0|[1-9]\d*)?[.,]\d+(e[-+]?\d+)?|[1-9]e[-+]\d+)"


def normalize_spelling(texts: pa.Array) -> pa.Array:
    """pandas writes the code 7 as 7.0 once its column has a null, and an accent has two encodings."""
    return pc.replace_substring_regex(pc.utf8_normalize(texts, "NFC"), r"^(-?\d+)[.,]0+$", r"\1")


def make_exact_keys(texts: pa.Array) -> pa.Array:
    """Also merge True with 1, and the ISO spellings of an instant."""
    keys = normalize_spelling(texts)
    keys = _replace_with_numbers(keys, word_values(keys, TRUTHS))
    if not match_layouts(keys, ISO_LAYOUT).any():
        return keys
    seconds = DateFields(keys).to_dates(DateRule()).universal
    is_date = match_layouts(keys, ISO_LAYOUT) & ~np.isnan(seconds)
    instants = np.round(seconds[is_date] * 1e6).astype(np.int64).view("M8[us]")
    return replace_texts(keys, is_date, from_texts(np.datetime_as_string(instants, unit="auto").tolist()))


def make_numeric_keys(texts: pa.Array) -> pa.Array:
    """Also merge 0.5 with 0.50 and 0,5, and a duration with its seconds. In one file, 1.1 and 1.10 are two versions."""
    keys = make_exact_keys(texts)
    numbers = parse_durations(keys)
    is_number = matches(keys, _FRACTIONAL_NUMBER)
    digits = pc.replace_substring(keys.filter(from_numpy(is_number)), ",", ".")
    numbers[is_number] = np.array(digits.to_pylist(), float)
    return _replace_with_numbers(keys, numbers)


def make_loose_keys(texts: pa.Array) -> pa.Array:
    """Also merge yes with 1, and ignore case and leading zeros, which another program may have changed."""
    keys = _merge_answers(make_numeric_keys(texts))
    return pc.replace_substring_regex(pc.utf8_lower(keys), r"^\+?0*(\d+)$", r"\1")


def find_equal_texts(texts: pa.Array, literal: str) -> np.ndarray:
    """Return a mask of the `texts` that an expression takes to equal the text `literal`."""
    keys = _merge_answers(make_exact_keys(pa.concat_arrays([from_texts([literal]), texts])))
    return positions(keys[1:], keys[:1]) == 0


def make_shared_keys(tables: list[pa.Array]) -> pa.Array:
    """Return keys for the distinct texts of one column in several tables, end to end.

    A table spells a number in one way. So numeric keys are used, unless they would merge two values of one table.
    """
    exact_keys = [make_exact_keys(texts) for texts in tables]
    if len(tables) == 1:
        return exact_keys[0]
    numeric_keys = [make_numeric_keys(texts) for texts in tables]
    pairs = zip(exact_keys, numeric_keys, strict=True)
    is_lossless = all(len(pc.unique(exact)) == len(pc.unique(numeric)) for exact, numeric in pairs)
    return pa.concat_arrays(numeric_keys if is_lossless else exact_keys)


def _merge_answers(keys: pa.Array) -> pa.Array:
    return _replace_with_numbers(keys, word_values(keys, ANSWERS))


def _replace_with_numbers(keys: pa.Array, numbers: np.ndarray) -> pa.Array:
    is_number = ~np.isnan(numbers)
    return replace_texts(keys, is_number, as_text(from_numpy(numbers[is_number]))) if is_number.any() else keys
