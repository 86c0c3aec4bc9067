"""Finds the date order of an estimator's X, of which no other column needs to be read."""

import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pyarrow as pa

from higgs_tune.data.arrays import events_from_arrays
from higgs_tune.data.events import Events
from higgs_tune.data.frames import named_columns
from higgs_tune.errors import InputError

_DATE_PATTERN = re.compile(r"date|time|^ts\b", re.IGNORECASE)  # in a column's name or dtype


def add_date_order(events: Events, x: Any) -> Events:
    """Return `events` with `ordered_by` and `row_time` set, if the frame `x` is sorted by a date column."""
    if not hasattr(x, "columns"):
        return events
    with suppress(InputError, pa.ArrowException):  # X may hold what only the estimator can read
        date_columns = {
            name: column
            for name, column in (named_columns(x) or {}).items()
            if _DATE_PATTERN.search(f"{name} {column.type if isinstance(column, pa.ChunkedArray) else column.dtype}")
        }
        if date_columns:
            dates = events_from_arrays(date_columns, events.y, None, None, events.origin, False)
            return replace(events, ordered_by=dates.ordered_by, row_time=dates.row_time)
    return events
