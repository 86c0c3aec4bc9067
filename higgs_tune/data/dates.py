"""Parses dates as people write them, and derives the calendar features."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from higgs_tune.data.arrow import (
    UNITS_PER_SECOND,
    extract_groups,
    from_numpy,
    from_texts,
    matches,
    positions,
    to_numpy,
)
from higgs_tune.data.schema import DateRule
from higgs_tune.errors import InputError

DAY = 86_400
ORDERS = {"dmy": "day", "mdy": "month", "ymd": "year"}  # of a date such as 03/04/05, and what comes first in each

_MONTH_NAMES = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTH = "(?P<month_name>" + "|".join(f"{name[:3]}(?:{name[3:]})?" for name in _MONTH_NAMES) + r"|sept)\.?"
_YEAR = r"(?:(?P<year>\d{4})|(?P<short_year>\d\d))"
_ZONE = r"(?:(?P<utc>z|utc|gmt)|(?:utc|gmt)?(?P<zone_sign>[-+])(?P<zone_hours>\d\d):?(?P<zone_minutes>\d\d)?)"
_SECOND = r"(?P<second>\d\d(?:\.\d+)?)"
_TIME = rf"(?:(?:t|,? +)(?P<hour>\d\d?):(?P<minute>\d\d)(?::{_SECOND})? ?(?P<half>[ap]m)? ?{_ZONE}?)?"
_WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*"
ISO_LAYOUT = rf"(?P<year>\d{{4}})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?){_TIME}"
_LAYOUTS = (
    ISO_LAYOUT,
    rf"(?:{_WEEKDAY},? )?(?P<day>\d\d?)(?:st|nd|rd|th|\.)?[- /]?{_MONTH}[- /,]*{_YEAR}{_TIME}",
    rf"(?:{_WEEKDAY},? )?{_MONTH}[- ](?P<day>\d\d?)(?:st|nd|rd|th)?[- ,]+{_YEAR}{_TIME}",
    # In these the order is unknown. Only a `first` of two digits may be the year.
    rf"(?:(?P<first>\d\d)|(?P<first_digit>\d))[-/](?P<middle>\d\d?)[-/]{_YEAR}{_TIME}",
    rf"(?P<first>\d\d?)\. ?(?P<middle>\d\d?)\. ?(?P<year>\d{{4}}){_TIME}",
    rf"(?P<first>\d\d)\.(?P<middle>\d\d)\.(?P<short_year>\d\d){_TIME}",
)
_DIRECTIVES = {
    "%Y": r"(?P<year>\d{4})",
    "%y": r"(?P<short_year>\d\d)",
    "%m": r"(?P<month>1[0-2]|0?[1-9])",
    "%d": r"(?P<day>3[01]|[12]\d|0?[1-9])",
    "%M": r"(?P<minute>\d\d)",
    "%S": _SECOND,
    "%p": "(?P<half>[ap]m)",
    ".%f": "",  # `_SECOND` takes in the fraction
    "%%": "%",
    **dict.fromkeys(("%H", "%I"), r"(?P<hour>\d\d?)"),
    **dict.fromkeys(("%b", "%B"), _MONTH),
    **dict.fromkeys(("%a", "%A"), _WEEKDAY),
    **dict.fromkeys(("%z", "%Z"), _ZONE),
}
# The groups that hold a word, by its first three letters. The value of such a group is the word's index.
_WORD_GROUPS = {
    "month_name": [name[:3] for name in _MONTH_NAMES],
    "half": ["am", "pm"],
    "zone_sign": ["-", "+"],
    "utc": ["z", "utc", "gmt"],
}


def _to_days(seconds: np.ndarray) -> np.ndarray:
    return (seconds // DAY).astype(np.int64).view("M8[D]")


_CALENDAR: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "year": lambda seconds: _to_days(seconds).astype("M8[Y]").view(np.int64) + 1970,
    "month": lambda seconds: _to_days(seconds).astype("M8[M]").view(np.int64) % 12 + 1,
    "day": lambda seconds: (_to_days(seconds) - _to_days(seconds).astype("M8[M]")).view(np.int64) + 1,
    "day of year": lambda seconds: (_to_days(seconds) - _to_days(seconds).astype("M8[Y]")).view(np.int64) + 1,
    "weekday": lambda seconds: (seconds // DAY + 3) % 7,  # Monday is 0
    "hour": lambda seconds: seconds % DAY // 60 / 60,
}
CALENDAR = tuple(_CALENDAR)


@dataclass(frozen=True)
class Dates:
    """Dates as seconds since 1970, with NaN where there is none."""

    local: np.ndarray  # on the wall clock
    offset: np.ndarray  # of that clock from UTC, in seconds; NaN for a date without a time zone
    zone: str | None = None  # if all are known to be on its clock

    @property
    def universal(self) -> np.ndarray:
        return np.asarray(self.local - np.nan_to_num(self.offset))

    def part(self, name: str) -> np.ndarray:
        is_missing = np.isnan(self.local)
        return np.where(is_missing, np.nan, _CALENDAR[name](np.where(is_missing, 0, self.local)))

    def take(self, indices: np.ndarray) -> Dates:
        return Dates(self.local[indices], self.offset[indices], self.zone)

    def convert_zone(self, zone: str | None) -> Dates:
        """Return the same instants on the clock of `zone`. A date without a time zone is taken to be on it already."""
        if zone in (None, self.zone):
            return self
        is_naive = np.isnan(self.offset)
        offset = compute_utc_offsets(self.universal, zone)
        if is_naive.any():  # the first offset was that of an instant some hours away
            offset[is_naive] = compute_utc_offsets((self.local - offset)[is_naive], zone)
        return Dates(np.where(is_naive, self.local, self.universal + offset), offset, zone)


def compute_utc_offsets(instants: np.ndarray, zone: str) -> np.ndarray:
    """Return the offset of `zone` from UTC at each of `instants`, all in seconds."""
    seconds = np.floor(np.nan_to_num(instants)).astype(np.int64)
    local = pc.local_timestamp(from_numpy(seconds).view(pa.timestamp("s", zone)))
    return np.asarray(to_numpy(local.view(pa.int64())) - seconds, float)


def convert_typed_dates(column: pa.Array) -> Dates:
    if pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("s"), safe=False)
    # Divided in two steps, since a count of nanoseconds has more digits than a double.
    units_per_second = UNITS_PER_SECOND[column.type.unit]
    seconds, fraction = np.divmod(to_numpy(column.view(pa.int64()), 0), units_per_second)
    seconds = np.where(to_numpy(column.is_valid()), seconds + fraction / units_per_second, np.nan)
    if not column.type.tz:
        return Dates(seconds, np.full(len(seconds), np.nan))
    offset = compute_utc_offsets(seconds, column.type.tz)
    return Dates(seconds + offset, offset, column.type.tz)


@cache
def compile_date_format(date_format: str) -> str:
    """Translate a `strptime` format to a layout. Arrow's `strptime` accepts 31 February, and fixes the century."""
    tokens = re.findall(
        r"\.%f|%.?|.", date_format.replace("%-", "%").replace("%F", "%Y-%m-%d").replace("%T", "%H:%M:%S")
    )
    unknown = [token for token in tokens if token.startswith("%") and token not in _DIRECTIVES]
    layout = "".join(_DIRECTIVES.get(token, re.escape(token)) for token in tokens)
    groups = re.findall(r"\?P<(\w+)>", layout)
    has_year_and_month = {"year", "short_year"} & set(groups) and {"month", "month_name"} & set(groups)
    if unknown or not has_year_and_month or len(groups) > len(set(groups)):
        raise InputError(
            f"--date-format {date_format!r} is not valid: it needs one year and one month, as in '%d/%m/%y', "
            f"and may use {' '.join(_DIRECTIVES)}"
        )
    has_time = any(group in ("hour", "minute", "second", "half", "utc") for group in groups)
    return layout if has_time else layout + _TIME


def _list_layouts(date_format: str | None) -> tuple[str, ...]:
    return _LAYOUTS if date_format is None else (compile_date_format(date_format), *_LAYOUTS)


def match_layouts(texts: pa.Array, *layouts: str) -> np.ndarray:
    return matches(texts, re.sub(r"\?P<\w+>", "?:", "|".join(layouts)))


def like_dates(texts: pa.Array, date_format: str | None = None) -> np.ndarray:
    return match_layouts(texts, *_list_layouts(date_format))


class DateFields:
    """The numbers in some texts, before the order of their fields and the century are decided."""

    def __init__(self, texts: pa.Array, date_format: str | None = None) -> None:
        self.texts = texts
        self._groups: dict[str, np.ndarray] = {}
        remaining = np.arange(len(texts))
        for layout in _list_layouts(date_format):
            is_matched = np.zeros(len(remaining), bool)
            for name, indices, contents in extract_groups(texts.take(from_numpy(remaining)), layout):
                if name not in self._groups:
                    self._groups[name] = np.full(len(texts), np.nan)
                self._groups[name][remaining[indices]] = _parse_group(name, contents)
                is_matched[indices] = True
            remaining = remaining[~is_matched]
            if not len(remaining):
                break

    def get_group(self, name: str) -> np.ndarray:
        """Return the value of the layouts' group `name` in each text, or NaN."""
        return self._groups.get(name, np.broadcast_to(np.nan, len(self.texts)))

    @property
    def depends_on_order(self) -> np.ndarray:
        return ~np.isnan(self.get_group("middle"))

    def resolve_order(self, order: str | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the two-digit year, the month and the day of each text, where `order` is a key of `ORDERS`."""
        group = self.get_group
        first = np.fmax(group("first"), group("first_digit"))
        short_year = group("short_year")
        month = group("middle")
        day = first
        if order == "mdy":
            month, day = day, month
        elif order == "ymd":
            day = np.where(np.isnan(group("first")), np.nan, short_year)
            short_year = np.where(self.depends_on_order, group("first"), short_year)
        month = np.fmax(month, np.fmax(group("month"), group("month_name") + 1))
        day = np.where(self.depends_on_order, day, np.nan_to_num(group("day"), nan=1))
        return short_year, month, day

    def to_dates(self, rule: DateRule) -> Dates:
        """Return the dates in their own time zones, with NaN for a text that is not a date."""
        group = self.get_group
        short_year, month, day = self.resolve_order(rule.order)
        year = group("year")
        if "short_year" in self._groups:
            year = np.fmax(year, expand_years(short_year, rule.latest_year))
        hour, minute, second = (np.nan_to_num(group(name)) for name in ("hour", "minute", "second"))
        is_valid = (month >= 1) & (month <= 12) & (day >= 1) & (hour <= 24) & (minute < 60) & (second < 61)
        if "half" in self._groups:
            hour = np.where(np.isnan(group("half")), hour, hour % 12 + 12 * group("half"))

        months = np.where(is_valid, (year - 1970) * 12 + month - 1, 0).astype(np.int64).view("M8[M]")
        start, end = (edge.astype("M8[D]").view(np.int64) for edge in (months, months + np.timedelta64(1, "M")))
        days = np.where(is_valid & (day <= end - start), start + day - 1, np.nan)
        zone_seconds = group("zone_hours") * 3600 + np.nan_to_num(group("zone_minutes")) * 60
        offset = np.where(np.isnan(group("utc")), (2 * group("zone_sign") - 1) * zone_seconds, 0)
        return Dates(days * DAY + hour * 3600 + minute * 60 + second, offset)


def _parse_group(name: str, contents: pa.Array) -> np.ndarray:
    if name in _WORD_GROUPS:
        return positions(pc.utf8_lower(pc.utf8_slice_codeunits(contents, 0, 3)), from_texts(_WORD_GROUPS[name]))
    return to_numpy(contents.cast(pa.float64()))


def expand_years(short_years: np.ndarray, latest_year: int) -> np.ndarray:
    """Return, for each two-digit year, the last year up to `latest_year` that ends in it."""
    return latest_year - (latest_year - short_years) % 100
