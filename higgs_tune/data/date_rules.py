"""Infers what a column's dates leave open: the order of their fields, their century and their time zone."""

import datetime
import zoneinfo
from collections.abc import Sequence

import numpy as np

from higgs_tune.data.dates import ORDERS, DateFields, Dates, compute_utc_offsets, expand_years
from higgs_tune.errors import InputError

_MAX_YEARS_AHEAD = 15  # of a two-digit year: an expiry date may lie so far ahead, but 55 is 1955
_MAX_YEARS_AWAY = 150  # a year further from today is a placeholder such as 9999
# Days take all of their values in a table of any size, where years take few.
_MIN_DISTINCT_DAYS = 30
_MAX_DISTINCT_YEARS = 20
_MAX_ZONE_PROBES = 64


def infer_order(parts: Sequence[DateFields], preferred: str | None, location: str) -> str | None:
    """Return the key of `ORDERS` that fits all of `parts`, or None if no date depends on it.

    Of several orders that fit, `preferred` is returned. If it is not among them, `InputError` names `location`.
    """
    parts = [fields for fields in parts if fields.depends_on_order.any()]
    if not parts:
        return None
    readings = {
        order: np.hstack([np.array(fields.resolve_order(order))[:, fields.depends_on_order] for fields in parts])
        for order in ORDERS
    }
    is_valid = {
        order: (month >= 1) & (month <= 12) & (day >= 1) & (day <= 31) for order, (_, month, day) in readings.items()
    }
    is_date = np.any(list(is_valid.values()), axis=0)  # the other texts are refused later, with their line
    candidates = [order for order in ORDERS if is_valid[order][is_date].all()]

    day_counts = {order: len(np.unique(readings[order][2])) for order in candidates}
    if max(day_counts.values(), default=0) >= _MIN_DISTINCT_DAYS:
        candidates = [order for order in candidates if day_counts[order] >= _MAX_DISTINCT_YEARS]
    if len(candidates) == 1:
        return candidates[0]
    if preferred in candidates:
        return preferred
    if not candidates:
        problem = "some dates have the day first, and some the month or the year"
    elif all(
        np.array_equal(readings[order][:, is_date], readings[candidates[0]][:, is_date], True) for order in candidates
    ):
        return None
    else:
        example = parts[0].texts[int(np.argmax(parts[0].depends_on_order))].as_py()
        fields = " or the ".join(ORDERS[order] for order in candidates)
        problem = f"dates such as {example!r} do not show whether the {fields} comes first"
    raise InputError(f"{location}: {problem}; give --date-format, such as '%d/%m/%y', or write them as 2024-12-31")


def infer_latest_year(short_years: np.ndarray, full_years: np.ndarray) -> int:
    """Return `DateRule.latest_year` for a column whose training dates have these distinct years."""
    this_year = datetime.date.today().year
    horizon = this_year + _MAX_YEARS_AHEAD
    full_years = full_years[abs(full_years - this_year) < _MAX_YEARS_AWAY]
    if not len(short_years) and not len(full_years):
        return horizon
    # The most compact reading keeps 98, 99, 00 together, and also 29, 30, 31.
    readings = [np.append(full_years, expand_years(short_years, limit)) for limit in range(this_year, horizon + 1)]
    years = min(readings, key=np.ptp)
    if len(short_years):
        years = expand_years(short_years, max(int(years.max()), 0))
    centred = int(years.min() + years.max()) // 2 + 50
    return max(int(years.max()), min(centred, horizon))


def infer_zone(dates: Dates) -> str | None:
    """Return a time zone with the UTC offsets of `dates`, else their most common offset. None if they have none."""
    has_offset = ~np.isnan(dates.offset + dates.local)
    if not has_offset.any():
        return None
    instants, indices = np.unique(dates.universal[has_offset], return_index=True)
    offsets = dates.offset[has_offset][indices]
    distinct_offsets, counts = np.unique(offsets, return_counts=True)
    if len(distinct_offsets) > 1:
        changes = np.flatnonzero(np.diff(offsets))[:_MAX_ZONE_PROBES]
        probes = [(instants[index], offsets[index]) for index in (*changes, *(changes + 1))]
        for zone in sorted(name for name in zoneinfo.available_timezones() if "/" in name):
            if _has_offsets(zone, probes) and np.array_equal(compute_utc_offsets(instants, zone), offsets):
                return zone
    minutes = int(distinct_offsets[counts.argmax()]) // 60
    return f"{'-' if minutes < 0 else '+'}{abs(minutes) // 60:02}:{abs(minutes) % 60:02}"


def _has_offsets(zone: str, probes: list[tuple[float, float]]) -> bool:
    """A quick test on a few instants, since there are about 600 zones."""
    info = zoneinfo.ZoneInfo(zone)
    try:
        clocks = ((datetime.datetime.fromtimestamp(instant, info), offset) for instant, offset in probes)
        return all(clock.utcoffset() == datetime.timedelta(seconds=offset) for clock, offset in clocks)
    except OverflowError, ValueError:  # a placeholder date at the end of Python's range
        return False
