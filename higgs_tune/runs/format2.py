"""Run directories of format 2, read as the present format. They record nothing about the code that filled them."""

import re
from typing import Any

from higgs_tune.data.events import Events
from higgs_tune.data.expression_migration import migrate_weight


def migrate_summary(summary: dict[str, Any]) -> dict[str, Any]:
    """`evaluate` reuses the weight's expression, some of whose operators have changed meaning."""
    weight = summary["data"].get("weight")
    return summary | {"data": summary["data"] | {"weight": migrate_weight(weight)}} if weight else summary


def migrate_identity(stored: dict[str, Any], current: dict[str, Any]) -> dict[str, Any]:
    """An estimator's `family` held a hash of internal classes. Only its name can be compared with `current`."""
    match = re.fullmatch(r"(\S+) [0-9a-f]{16}", stored["family"])
    if match and current["family"].startswith(f"{match[1]} "):
        return stored | {"family": current["family"]}
    return stored


def folds_are_usable(identity: dict[str, Any], events: Events) -> bool:
    """On weighted events, `significance` left out the Monte Carlo error of the background."""
    return identity["metric"] != "significance" or (events.weight is None and events.ams_weight is None)
