"""Detects that a table's rows are in chronological order, where random folds may overstate the score."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from higgs_tune.data.bookkeeping import split_words
from higgs_tune.data.kinds import fit_date_rule
from higgs_tune.data.rows import Rows
from higgs_tune.data.schema import Schema
from higgs_tune.errors import InputError

_MIN_SORTED_FRACTION = 0.95  # of the steps between rows: late records and file boundaries go the other way
_MIN_STEP_COUNT = 4
_SAMPLE_ROWS = 500  # of each batch, which spare parsing an unused column that is not sorted
_TIME_WORD = re.compile(r"\b(time|timestamp|date|datetime|dt|ts|epoch|day|week|month|year)\b")


def find_row_order(parts: Sequence[Rows], schema: Schema, other_dates: Sequence[str] = ()) -> dict[str, Any]:
    """Return `Events.ordered_by` and `Events.row_time`, if a date column or a number named like a time is sorted.

    `other_dates` are columns of `parts` that are not features, and may turn out not to be dates.
    """
    times = {}
    for name in dict.fromkeys(map(schema.source, schema.features)):
        if name in parts[0].rules.dates:
            times[name] = np.concatenate([rows.dates(name).universal for rows in parts])
        elif name not in schema.levels and _TIME_WORD.search(split_words(name)):
            times[name] = np.concatenate([rows.reals(name) for rows in parts])
    for name in other_dates:
        with suppress(InputError):  # a column that is not used must not stop the run
            sample = [rows.take(np.arange(0, len(rows), 1 + len(rows) // _SAMPLE_ROWS)) for rows in parts]
            if _is_sorted(_read_instants(sample, name)):
                times[name] = _read_instants(parts, name)
    sorted_names = tuple(name for name, values in times.items() if _is_sorted(values))
    if not sorted_names:
        return {}
    return {"ordered_by": sorted_names, "row_time": _interpolate_missing(times[sorted_names[0]])}


def _read_instants(parts: Sequence[Rows], name: str) -> np.ndarray:
    return np.concatenate([dates.universal for dates in fit_date_rule(parts, name)])


def _is_sorted(times: np.ndarray) -> bool:
    """Return whether `times` rise or fall with the row index. NaN is ignored."""
    steps = np.diff(times[np.isfinite(times)])
    rising_count = np.count_nonzero(steps > 0)
    falling_count = np.count_nonzero(steps < 0)
    step_count = rising_count + falling_count
    return bool(step_count >= _MIN_STEP_COUNT and max(rising_count, falling_count) >= _MIN_SORTED_FRACTION * step_count)


def _interpolate_missing(times: np.ndarray) -> np.ndarray:
    known = np.flatnonzero(np.isfinite(times))
    return np.asarray(np.interp(np.arange(len(times)), known, times[known]))
