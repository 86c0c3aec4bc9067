"""Converts a stored schema of format 1 or 2 to the current format, so that its model keeps its scores."""

from typing import Any

from higgs_tune.data.expression_migration import migrate_expression, migrate_selection
from higgs_tune.data.numerals import NUMBER


def migrate_schema(saved: dict[str, Any]) -> dict[str, Any]:
    migrated = dict(saved)
    # The other fields of a DateRule keep their defaults, which is how these models read their training dates.
    day_first = migrated.pop("day_first", {})
    migrated["dates"] = {name: {"order": "dmy" if is_day_first else "mdy"} for name, is_day_first in day_first.items()}
    migrated["literal_words"] = _find_marker_levels(saved.get("levels", {}), saved["missing"])
    migrated["defines"] = {name: migrate_expression(text) for name, text in saved.get("defines", {}).items()}
    migrated["where"] = migrate_selection(saved["where"]) if saved.get("where") else None
    return migrated


def _find_marker_levels(levels: dict[str, list[str]], marker: str | None) -> dict[str, list[str]]:
    """A marker in another spelling, such as -999.0, was trained as a level. It has to stay one."""
    if not (marker and NUMBER.fullmatch(marker)):
        return {}
    marker_levels = {
        name: [level for level in names if NUMBER.fullmatch(level) and float(level) == float(marker)]
        for name, names in levels.items()
    }
    return {name: names for name, names in marker_levels.items() if names}
