"""Parses numbers, amounts of money and durations as people write them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from higgs_tune.data.arrow import (
    as_text,
    extract_groups,
    from_numpy,
    from_texts,
    matches,
    positions,
    replace_texts,
    to_numpy,
)

# How text files spell null.
BLANKS = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "-nan", "NAN", "NULL", "null", "None", "NaT", "<NA>")
NON_NUMBERS = (*BLANKS, "?")  # missing in any column of numbers or dates
NUMBER = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf(inity)?|nan)", re.IGNORECASE | re.ASCII)
TRUTHS = {"true": 1, "false": 0}
ANSWERS = {"yes": 1, "no": 0}  # only in a column of nothing else: among numbers, "no" may mean missing

_SPACES = " '’\u00a0\u202f\u2009"
_SPACE = f"[{_SPACES}]"
_CURRENCY = r"(?:[A-Z]{1,2}\$|\p{Sc})"
_DIGITS = rf"[.,]?\d[\d.,{_SPACES}]*"
_AMOUNT = rf"[-+−]?{_CURRENCY}{_SPACE}*[-−]?{_DIGITS}|[-+−]?{_DIGITS}{_CURRENCY}"
# Also "45%" and "(3.5)": a column of these is a number column in error, not a column of categories.
LIKE_A_NUMBER = rf"[-+−(<>~]?\s?-?{_DIGITS}(e[-+−]?\d+)?[-)%]?|\(?({_AMOUNT})\)?|[-+]?inf(inity)?|true|false"
WITH_A_UNIT = rf"[-+−]?\d[\d.,]*(e[-+]?\d+)?{_SPACE}?\pL{{1,7}}"
# For each mark, the numbers in which it may separate thousands or decimals, such as 45.000.
AMBIGUOUS_NUMBER = {mark: rf"[-+−]?[1-9]\d{{0,2}}[{mark}]\d{{3}}" for mark in ".,"}
# For each mark, the numbers in which it can only separate thousands.
_GROUPED_NUMBER = {
    _SPACE: rf"[-+]?\d{{1,3}}({_SPACE}\d{{3}})+([.,]\d*)?",
    ",": r"[-+]?[1-9]\d{0,2}((,\d{3})+\.\d*|(,\d{3}){2,})",
    ".": r"[-+]?[1-9]\d{0,2}((\.\d{3})+,\d*|(\.\d{3}){2,})",
}
_OTHER_MARK = {".": ",", ",": "."}

_CLOCK = r"(?P<sign>[-+])?(?P<hours>\d+):(?P<minutes>[0-5]\d)(?::(?P<seconds>[0-5]\d(?:\.\d+)?))?"
_DURATION_LAYOUTS = (
    _CLOCK,
    rf"(?P<signed_days>[-+]?\d+) days?(?:,? {_CLOCK})?",  # pandas and Python write -1 hour as -1 days +23:00:00
    r"(?P<sign>-)?P(?:(?P<days>\d+)D)?(?:T(?:(?P<hours>\d+)H)?(?:(?P<minutes>\d+)M)?(?:(?P<seconds>\d+(?:\.\d+)?)S)?)?",
)
_SECONDS_PER_UNIT = {"days": 86_400, "hours": 3600, "minutes": 60, "seconds": 1}


@dataclass(frozen=True)
class ParsedNumbers:
    values: np.ndarray  # NaN where the text is not a number
    is_ambiguous: np.ndarray  # where a mark may separate thousands or decimals
    currencies: dict[str, np.ndarray]  # for each currency sign, a mask of the texts that have it


def get_marker_values(marker: str | None, dtype: np.dtype | type) -> list[np.floating]:
    """Return the numbers of `dtype` that stand for the missing marker."""
    if not (marker and NUMBER.fullmatch(marker)):
        return []
    number = float(marker)
    # -99.9 may have been stored as float32. An integer that float32 cannot hold must not match its neighbours.
    may_be_rounded = not number.is_integer() or abs(number) > 2**63
    with np.errstate(over="ignore"):
        spellings = np.array([number, np.float32(number) if may_be_rounded else number]).astype(dtype)
    return [spellings[0]] if spellings[1] == spellings[0] or np.isinf(spellings[1]) else list(spellings)


def mark_missing(x: np.ndarray, marker: str | None) -> None:
    """Replace the missing marker in the float array `x` with NaN, in place."""
    for value in get_marker_values(marker, x.dtype):
        np.copyto(x, np.nan, where=x == value)


def find_marker_masks(stored: np.ndarray, converted: np.ndarray, marker: str | None) -> Iterator[np.ndarray]:
    """Yield a mask for each number that stands for `marker`, compared at the lower precision of the two arrays."""
    compared = stored if stored.dtype.kind == "f" and stored.itemsize < converted.itemsize else converted
    for value in get_marker_values(marker, compared.dtype):
        yield compared == value


def format_integer_digits(column: pa.Array) -> pa.Array:
    """Return the cells as trimmed text in which an integer has no fraction, as 7 for 7.0."""
    return pc.replace_substring_regex(pc.utf8_trim_whitespace(as_text(column)), r"\.0*$", "")


def word_values(texts: pa.Array, words: dict[str, int]) -> np.ndarray:
    return np.array([*words.values(), np.nan])[positions(pc.utf8_lower(texts), from_texts(list(words)))]


def find_decimal_marks(texts: pa.Array) -> set[str]:
    """Return the marks that some text shows to be the decimal mark, as 0.5 and 1,234,567 do for the point."""
    texts, _ = _strip_currencies(texts)
    marks = set()
    for mark, other_mark in _OTHER_MARK.items():
        has_decimals = matches(texts, rf"[-+−]?[\d{_SPACES}]*[{mark}]\d+(e[-+]?\d+)?")
        if has_decimals.any():
            has_decimals = has_decimals & ~matches(texts, AMBIGUOUS_NUMBER[mark])
        if has_decimals.any() or matches(texts, _GROUPED_NUMBER[other_mark]).any():
            marks.add(mark)
    return marks


def parse_numbers(texts: pa.Array, decimal_mark: str | None = ".") -> ParsedNumbers:
    """Parse the distinct `texts` of one column. `decimal_mark` is that of their file, or None if it is not known."""
    values = word_values(texts, TRUTHS)
    texts, currencies = _strip_currencies(pc.replace_substring(texts, "−", "-"))
    is_grouped = {mark: matches(texts, pattern) for mark, pattern in _GROUPED_NUMBER.items()}
    is_ambiguous = np.zeros(len(texts), bool)
    for mark, pattern in AMBIGUOUS_NUMBER.items():
        has_mark = matches(texts, pattern)
        if not has_mark.any():
            continue
        column_marks = find_decimal_marks(texts)
        # Money has at most two decimals, unless the mark is the file's own.
        separates_thousands = is_grouped[mark].any() or bool(currencies and decimal_mark)
        if mark != decimal_mark and mark not in column_marks and separates_thousands:
            is_grouped[mark] = is_grouped[mark] | has_mark
        elif column_marks.union(filter(None, [decimal_mark])) != {mark}:
            is_ambiguous |= has_mark

    for mark, mask in is_grouped.items():
        if mask.any():
            pattern = mark if mark == _SPACE else re.escape(mark)
            texts = replace_texts(texts, mask, pc.replace_substring_regex(texts.filter(from_numpy(mask)), pattern, ""))
    texts = pc.replace_substring(texts, ",", ".")
    is_number = matches(texts, NUMBER.pattern)
    values[is_number] = to_numpy(texts.filter(from_numpy(is_number)).cast(pa.float64()))
    return ParsedNumbers(values, is_ambiguous, currencies)


def _strip_currencies(texts: pa.Array) -> tuple[pa.Array, dict[str, np.ndarray]]:
    """Return `texts` without currency signs, and for each sign a mask of the texts that had it."""
    is_amount = matches(texts, rf"{_AMOUNT}|\(({_AMOUNT})\)")
    if not is_amount.any():
        return texts, {}
    amounts = texts.filter(from_numpy(is_amount))
    signs = pc.extract_regex(amounts, f"(?i)(?P<sign>{_CURRENCY})").flatten()[0].dictionary_encode()
    sign_indices = np.full(len(texts), -1)
    sign_indices[is_amount] = to_numpy(signs.indices)
    amounts = pc.replace_substring_regex(amounts, f"(?i){_SPACE}*{_CURRENCY}{_SPACE}*", "")
    amounts = pc.replace_substring_regex(amounts, r"^\((.*)\)$", r"-\1")  # accountants' negative numbers
    currencies = {sign: sign_indices == index for index, sign in enumerate(signs.dictionary.to_pylist())}
    return replace_texts(texts, is_amount, amounts), currencies


def parse_durations(texts: pa.Array) -> np.ndarray:
    """Return the seconds in each text such as 2:03:04, `1 days 02:03:04` or P1DT2H, and NaN for other texts."""
    seconds = np.full(len(texts), np.nan)
    signs = np.ones(len(texts))
    day_seconds = np.zeros(len(texts))
    if not matches(texts, r"[-+]?\d+(:| day).*|-?P[\dT].*").any():  # one pass in place of three slower ones
        return seconds
    for layout in _DURATION_LAYOUTS:
        for name, indices, contents in extract_groups(texts, layout):
            if name == "sign":
                signs[indices] = np.where(matches(contents, "-"), -1, 1)
                continue
            amounts = to_numpy(contents.cast(pa.float64()))
            seconds[indices] = np.nan_to_num(seconds[indices])
            if name == "signed_days":
                day_seconds[indices] = amounts * _SECONDS_PER_UNIT["days"]
            else:
                seconds[indices] += amounts * _SECONDS_PER_UNIT[name]
    return day_seconds + signs * seconds
