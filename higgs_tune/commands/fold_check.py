"""Fits a few stored folds again, to find out whether the present code still gives their scores."""

import json
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from higgs_tune.data.shards import Shards
from higgs_tune.engines import EngineOptions, open_engine
from higgs_tune.runs.store import FoldResult, Store
from higgs_tune.scoring.metrics import NUMBERS
from higgs_tune.search.plan import Plan
from higgs_tune.search.units import Cell, Round, Trial, Unit
from higgs_tune.search.work import make_unit

_TRIAL_COUNT = 2  # the best and the worst
_TRIAL_COUNT_OF_UNKNOWN_CODE = 8
_RELATIVE_TOLERANCE = 1e-6  # scores have single precision
_SCORE_INDEX = NUMBERS.index("score")


def check_stored_folds(plan: Plan, shards: Shards, cpus: int | None, store: Store, is_unknown: bool) -> str | None:
    """Return why the folds in `store` cannot be reused, or None. `is_unknown` means that no fingerprint covers them."""
    trial_count = _TRIAL_COUNT_OF_UNKNOWN_CODE if is_unknown else _TRIAL_COUNT
    # A fit under a time budget cannot be repeated exactly.
    units = _select_units(plan, shards, store, trial_count) if plan.deadline is None else []
    if not units:
        return "the stored ones come from an earlier release and cannot be checked" if is_unknown else None

    cells = [cell for unit in units for cell in unit.cells]
    check_round = Round("checking stored folds", units, cells, shards.splits.count, lambda trial: {})
    with open_engine(EngineOptions("local", cpus), plan, shards, None, lambda text: None) as engine:
        mismatches = [unit for unit, result in engine.score(check_round) if not _matches_store(result, store)]
    if not mismatches:
        return None
    return (
        f"{min(unit.name for unit in mismatches)} no longer gives its stored score: a library or something that "
        "the code reads has changed, or the fit is random and has no seed"
    )


def _select_units(plan: Plan, shards: Shards, store: Store, trial_count: int) -> list[Unit]:
    """Return one stored split of up to `trial_count` trials, evenly spaced from the best to the worst."""
    splits_by_cell = store.get_splits_by_cell()
    cells = [cell for cell in plan.cells(plan.proposer.examples(), shards.schema) if cell.key in splits_by_cell]
    if not cells or plan.proposer.identity is not None:  # the grid has changed, or does not list its points
        cells = _restore_cells(plan, shards, list(splits_by_cell))

    def get_mean_loss(cell: Cell) -> float:
        scores = store.numbers(cell.key, splits_by_cell[cell.key])[:, _SCORE_INDEX]
        return float(np.nan_to_num(plan.metric.sign * scores.mean(), nan=np.inf))

    cells_by_trial: dict[Trial, list[Cell]] = {}
    for cell in sorted(cells, key=get_mean_loss):
        cells_by_trial.setdefault(cell.trial, []).append(cell)
    trials = list(cells_by_trial.values())

    units = []
    for index in np.linspace(0, len(trials) - 1, min(trial_count, len(trials))).round().astype(int):
        split = splits_by_cell[trials[index][0].key][0]
        units.append(make_unit(plan, shards, [cell for cell in trials[index] if store.has(cell.key, split)], split))
    return units


def _restore_cells(plan: Plan, shards: Shards, keys: list[str]) -> list[Cell]:
    """Return the cells whose parameters can be read back from `keys`."""
    parse_key: Callable[[str], dict] = getattr(plan, "parse_key", json.loads)
    cells = []
    for key in keys:
        with suppress(ValueError, KeyError):  # the key holds the hash of an object that is no longer in the grid
            cells += [cell for cell in plan.cells([parse_key(key)], shards.schema) if cell.key == key]
    return cells


def _matches_store(result: FoldResult, store: Store) -> bool:
    for key, tally in result.tallies.items():
        # Format 1 has neither histograms nor `score`.
        compared = slice(None if store.has_histograms() else _SCORE_INDEX)
        stored_values = list(store.numbers(key, [result.split])[0, compared])
        values = list(tally.numbers[compared])
        # An estimator may have several scorers.
        stored_scores = store.extras(key).get(result.split, {}).get("test", {})
        scores = (tally.extras or {}).get("test", {})
        if stored_scores.keys() != scores.keys():
            return False
        stored_values += [stored_scores[name] for name in scores]
        values += scores.values()
        if not np.allclose(values, stored_values, rtol=_RELATIVE_TOLERANCE, atol=0, equal_nan=True):
            return False
    return True
