"""Opens a run directory for a sweep, with the stored folds that the sweep may reuse."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from higgs_tune.commands.fold_check import check_stored_folds
from higgs_tune.commands.run_identity import build_run_identity, compute_code_digests
from higgs_tune.runs import folder
from higgs_tune.runs.store import Store

if TYPE_CHECKING:
    from higgs_tune.commands.sweep import Sweep


@contextmanager
def open_run_store(sweep: Sweep, directory: Path, cpus: int | None, note: Callable[[str], None]) -> Iterator[Store]:
    identity = build_run_identity(sweep.plan, sweep.setup.data, sweep.folds)
    check_store = partial(check_stored_folds, sweep.plan, sweep.shards, cpus)
    with folder.claim(directory, identity, sweep.events, check_store, note) as store:
        try:
            yield store
        finally:
            # A counter or cache that the fits modify must not make the next run in this process look edited.
            with suppress(OSError):  # a full disk must not hide the sweep's own outcome
                folder.record_volatile_labels(directory, compute_code_digests(sweep.plan.family))
