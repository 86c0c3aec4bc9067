"""Optuna's view of a sweep: distributions for the axes, and a study in a journal file."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.storages import JournalStorage
from optuna.storages.journal import BaseJournalBackend, JournalFileBackend, JournalFileOpenLock
from optuna.trial import TrialState

from higgs_tune.runs.result import COMPLETE, DIVERGED, RUNNING, STOPPED, CellResult
from higgs_tune.scoring.metrics import Metric
from higgs_tune.search.space import Grid, Range, primitive

STUDY_NAME = "higgs-tune"
_STATES = {
    RUNNING: TrialState.RUNNING,
    COMPLETE: TrialState.COMPLETE,
    STOPPED: TrialState.PRUNED,
    DIVERGED: TrialState.FAIL,
}


def new_study(**options: Any) -> optuna.Study:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        return optuna.create_study(**options)
    finally:
        optuna.logging.set_verbosity(verbosity)


def distribution(axis: Range) -> BaseDistribution:
    if axis.whole:
        return IntDistribution(int(axis.low), int(axis.high), log=axis.log)
    return FloatDistribution(axis.low, axis.high, log=axis.log)


class _Batched(BaseJournalBackend):
    """Collects entries, so that the file is locked and synced once for many."""

    def __init__(self, path: Path) -> None:
        for stale in (path, *path.parent.glob(f"{path.name}.lock*")):  # a run that was killed may leave its lock
            stale.unlink(missing_ok=True)
        # Optuna's usual lock is a symbolic link, which not every file system has.
        self._file = JournalFileBackend(str(path), JournalFileOpenLock(str(path)))
        self._logs: list[dict[str, Any]] = []
        self._written = 0

    def read_logs(self, log_number_from: int) -> list[dict[str, Any]]:
        return self._logs[log_number_from:]

    def append_logs(self, logs: list[dict[str, Any]]) -> None:
        self._logs += logs

    def flush(self) -> None:
        if self._written < len(self._logs):
            self._file.append_logs(self._logs[self._written :])
            self._written = len(self._logs)


class Study:
    """A new study at `path`. Entries are only ever appended, which is what a dashboard can follow."""

    def __init__(self, path: Path, metric: Metric, grids: Sequence[Grid]) -> None:
        self._backend = _Batched(path)
        self._storage = JournalStorage(self._backend)
        direction = "minimize" if metric.sign > 0 else "maximize"
        self._study = new_study(storage=self._storage, study_name=STUDY_NAME, direction=direction)
        names = dict.fromkeys(name for grid in grids for name in grid)
        self._axes = {name: _covering([grid[name] for grid in grids if name in grid]) for name in names}
        self._written: dict[str, tuple[int, CellResult]] = {}  # each cell's trial number, and its last entry

    def can_become(self, cells: Sequence[CellResult]) -> bool:
        """Optuna cannot reopen a trial, and a race does so if its leader diverges."""
        states = {cell.key: cell.state for cell in cells}
        for key, (_, written) in self._written.items():
            if key not in states or written.state not in (RUNNING, states[key]):
                return False
        return True

    def write(self, cells: Sequence[CellResult]) -> None:
        for cell in cells:
            if cell.key not in self._written:
                self._study.add_trial(self._trial(cell))
                self._written[cell.key] = len(self._written), cell
            elif self._written[cell.key][1].state == RUNNING:
                self._update(cell)
        self._backend.flush()

    def _trial(self, cell: CellResult) -> optuna.trial.FrozenTrial:
        requested = cell.requested_params or cell.params  # fitted values may lie outside the distributions
        params = {name: value for name, value in requested.items() if name in self._axes}  # a blend's size is none
        return optuna.trial.create_trial(
            state=_STATES[cell.state],
            value=cell.mean if cell.state == COMPLETE else None,
            params={name: primitive(value) for name, value in params.items()},
            distributions={name: self._axes[name] for name in params},
            intermediate_values={} if cell.mean is None else dict(enumerate(cell.running_mean.tolist())),
            user_attrs={} if cell.state == RUNNING else {name: getattr(cell, name) for name in ("folds", "fpr", "fnr")},
        )

    def _update(self, cell: CellResult) -> None:
        number, written = self._written[cell.key]  # the only study's trials have their numbers as ids
        trial = self._trial(cell)
        for step, value in list(trial.intermediate_values.items())[written.folds :]:
            self._storage.set_trial_intermediate_value(number, step, value)
        for name, value in trial.user_attrs.items():
            self._storage.set_trial_user_attr(number, name, value)
        if cell.state != RUNNING:
            self._storage.set_trial_state_values(number, trial.state, trial.values)
        self._written[cell.key] = number, cell


def _covering(axes: list[Sequence[Any] | Range]) -> BaseDistribution:
    if isinstance(axes[0], Range):
        return distribution(axes[0])
    values = [primitive(value) for axis in axes for value in axis]  # type: ignore[union-attr]
    # Optuna stores numbers as doubles, which cannot hold an integer above 2**53.
    has_large_integer = any(isinstance(value, int) and abs(value) > 2**53 for value in values)
    if has_large_integer or any(value is None or isinstance(value, bool | str) for value in values):
        return CategoricalDistribution(list(dict.fromkeys(values)))
    low, high = min(values), max(values)
    if all(isinstance(value, int) for value in values):
        return IntDistribution(low, high)
    return FloatDistribution(low, high, log=low > 0 and high >= 100 * low)
