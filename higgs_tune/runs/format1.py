"""Run folders of format 1, read as the present format."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from higgs_tune.data.events import Events
from higgs_tune.files import read_json

# Where release 0.2, in continuing a run, set aside folds that it could not use. The old result needs them.
SET_ASIDE = "evidence-format-1.sqlite"


def migrate_result(summary: dict[str, Any], details: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    data = summary["data"] | {"duplicates_are": "together"}
    cells = [cell | {"scores": _fold_scores(cell["running_mean"])} for cell in details["cells"]]
    cells.sort(key=lambda cell: cell["key"] != summary["winner"]["key"])
    edges, classes = details["distributions"]["edges"], details["distributions"]["classes"]
    return summary | {"ranked_at": "own", "engine": "ray", "data": data}, details | {
        "cells": cells,
        "distributions": {name: counts | {"edges": edges} for name, counts in classes.items()},
    }


def _fold_scores(running_mean: list[float | None]) -> list[float]:
    sums = np.array(running_mean, float) * np.arange(1, len(running_mean) + 1)
    return list(np.diff(sums, prepend=0).tolist())


def migrate_identity(identity: dict[str, Any], summary: Path) -> dict[str, Any]:
    """Only `auto` was steered by another metric, and it chose at the tuned cut."""
    metric, _, steered = identity["metric"].partition(" steered by ")
    migrated = identity | {"metric": metric, "cut": "tuned" if steered else "own", "duplicates": "together"}
    with suppress(OSError, ValueError, LookupError, TypeError):  # the run is unfinished, or `summary` is damaged
        migrated["features"] = read_json(summary)["data"]["features"]
    return migrated


def folds_are_usable(identity: dict[str, Any], events: Events) -> bool:
    """`auto` kept sums for another metric, and training took weights and large numbers in another way."""
    return " steered by " not in identity["metric"] and events.weight is None and events.x.dtype != np.float64
