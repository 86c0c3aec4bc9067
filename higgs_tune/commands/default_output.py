"""The output directory of a run without --out: the one that the same search used before, or else a new one."""

import glob
import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from itertools import count
from pathlib import Path
from typing import Any

from higgs_tune.commands.run_identity import build_run_identity
from higgs_tune.commands.sweep import Sweep
from higgs_tune.data.events import Events
from higgs_tune.errors import InputError
from higgs_tune.files import read_json, write_json
from higgs_tune.invocation import get_command
from higgs_tune.runs.folder import RUN, SUMMARY, can_continue, read_result
from higgs_tune.search.plan import Plan
from higgs_tune.search.space import Range, cell_key
from higgs_tune.selection import record

_SEARCH_RECORD = ".search.json"


@dataclass(frozen=True)
class SearchRecord:
    """What a directory was used for. The run identity omits this, so that --out can continue with another grid."""

    key: str
    scheduler: str
    repeats: int = 1
    trials: int = 1

    def extends(self, stored: SearchRecord) -> bool:
        """Return whether this is the `stored` search, with the same amount of work or more."""
        is_as_thorough = self.scheduler in (stored.scheduler, "none")
        return (
            self.key == stored.key
            and is_as_thorough
            and self.repeats >= stored.repeats
            and self.trials >= stored.trials
        )


def find_sweep_directory(name: str, sweep: Sweep) -> Path:
    identity = build_run_identity(sweep.plan, sweep.setup.data, sweep.folds)

    def is_compatible(directory: Path, has_record: bool) -> bool:
        if not (directory / RUN).exists():  # reserved by a run that ended before its first fit
            return has_record
        return can_continue(directory, identity, sweep.events) and (has_record or _has_same_grid(directory, sweep.plan))

    return _find_directory(_build_base_path(name, sweep.events), _describe_sweep(sweep), is_compatible)


def record_sweep(directory: Path, sweep: Sweep) -> None:
    """Record the search whose result `directory` now holds, whether or not --out named it."""
    write_json(directory / _SEARCH_RECORD, asdict(_describe_sweep(sweep)))


def find_study_directory(study: str, events: Events, seed: int, scheduler: str) -> Path:
    """For `reproduce`, whose directory holds one run for each family."""

    def is_compatible(directory: Path, has_record: bool) -> bool:
        return has_record or any(_has_same_command(path) for path in directory.glob(f"*/{SUMMARY}"))

    key = {"data": events.fingerprint, "features": events.features, "seed": seed, "versions": record.versions()}
    return _find_directory(_build_base_path(study, events), SearchRecord(cell_key(key), scheduler), is_compatible)


def _describe_sweep(sweep: Sweep) -> SearchRecord:
    plan = sweep.plan
    (grid,) = plan.proposer.grids
    axes = {
        name: repr(axis) if isinstance(axis, Range) else sorted({cell_key({"": value}) for value in axis})
        for name, axis in grid.items()
    }
    # The data and the seed separate two runs that start together, before either has stored its identity.
    key = {"axes": axes, "select": plan.select, "data": sweep.events.fingerprint, "seed": plan.seed}
    key |= {"metric": asdict(plan.metric), "folds": sweep.folds.splits.fingerprints[0]}
    return SearchRecord(cell_key(key), plan.scheduler, plan.splitting.repeats, plan.proposer.most_points)


def _build_base_path(name: str, events: Events) -> Path:
    source = "simulated" if events.origin.simulated else Path(events.origin.source.split(", ")[0]).name.split(".")[0]
    # Ray may delete a job's working directory.
    root = Path.home() if "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ else Path()
    return root / "runs" / re.sub(r"[^\w-]+", "_", f"{name}-{source}")


def _find_directory(base_path: Path, search: SearchRecord, is_compatible: Callable[[Path, bool], bool]) -> Path:
    """Choose among `base_path`, `base_path`-2, `base_path`-3 and so on."""
    numbered_paths = base_path.parent.glob(f"{glob.escape(base_path.name)}-[0-9]*")
    records = {path: _read_record(path) for path in (base_path, *sorted(numbered_paths)) if path.is_dir()}
    for directory in sorted(records, key=lambda path: records[path] != search):  # an exact match comes first
        stored = records[directory]
        if (stored is None or search.extends(stored)) and is_compatible(directory, stored is not None):
            return directory
    return _reserve_directory(base_path, search)


def _reserve_directory(base_path: Path, search: SearchRecord) -> Path:
    """`mkdir` is atomic, so concurrent runs get different directories."""
    base_path.parent.mkdir(parents=True, exist_ok=True)
    for number in count(1):
        directory = base_path if number == 1 else base_path.with_name(f"{base_path.name}-{number}")
        with suppress(FileExistsError):
            directory.mkdir()
            break
    write_json(directory / _SEARCH_RECORD, asdict(search))
    return directory


def _read_record(directory: Path) -> SearchRecord | None:
    try:
        return SearchRecord(**read_json(directory / _SEARCH_RECORD))
    except OSError, ValueError, TypeError:
        return None


def _has_same_grid(directory: Path, plan: Plan) -> bool:
    """For a directory without a record, as in formats 1 and 2: compare `plan` with the published cells."""
    if not (directory / SUMMARY).exists():
        return True  # there is no result to replace
    try:
        result = read_result(directory)
    except InputError:
        return False
    setup = result.setup
    if set(setup.axes) != set(plan.axis_names) or setup.select != plan.select:
        return False
    if plan.scheduler not in (setup.scheduler, "none") or plan.splitting.repeats < setup.splits.repeats:
        return False
    (grid,) = plan.proposer.grids
    is_sampled = plan.proposer.identity is not None
    return all(
        _matches_axis([cell.params[name] for cell in result.cells if name in cell.params], axis, is_sampled)
        for name, axis in grid.items()
    )


def _matches_axis(stored_values: list[Any], axis: Any, is_sampled: bool) -> bool:
    if isinstance(axis, Range):
        return all(isinstance(value, int | float) and axis.low <= value <= axis.high for value in stored_values)
    stored = {cell_key({"": value}) for value in stored_values}
    requested = {cell_key({"": value}) for value in axis}
    return stored <= requested if is_sampled else stored == requested


def _has_same_command(summary_path: Path) -> bool:
    with suppress(OSError, ValueError, KeyError):
        return bool(read_json(summary_path)["command"] == get_command())
    return False
