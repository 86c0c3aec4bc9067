"""The sweep as an Optuna study with one entry for each cell, written as it goes, for Optuna's plots and dashboard."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from higgs_tune.runs.artifacts import JOURNAL, PREVIOUS_JOURNAL
from higgs_tune.runs.folder import SUMMARY
from higgs_tune.runs.result import CellResult
from higgs_tune.search.loop import Watcher
from higgs_tune.search.race import Race
from higgs_tune.search.units import Unit

if TYPE_CHECKING:
    from higgs_tune.search.study import Study

_FIRST_SECONDS = 1.5  # a run that is over by then is written once


class Journal(Watcher):
    def __init__(self, folder: Path, race: Race) -> None:
        self.path, self._race = folder / JOURNAL, race
        self.earlier = folder / PREVIOUS_JOURNAL
        self._study: Study | None = None
        self._next_update = time.monotonic() + _FIRST_SECONDS

    def unit_done(self, unit: Unit) -> None:
        """Only as often as costs the sweep next to nothing."""
        started = time.monotonic()
        if started >= self._next_update:
            self._write(self._race.results())
            self._next_update = time.monotonic() + min(30, max(1, 50 * (time.monotonic() - started)))

    def finish(self, cells: Sequence[CellResult]) -> None:
        if self._study and not self._study.can_become(cells):
            self._study = None
        self._write(cells)

    def _write(self, cells: Sequence[CellResult]) -> None:
        if self._study is None:
            from higgs_tune.search.study import Study

            if self.path.with_name(SUMMARY).exists() and self.path.exists() and not self.earlier.exists():
                self.path.replace(self.earlier)
            self._study = Study(self.path, self._race.plan.metric, self._race.plan.proposer.grids)
        self._study.write(cells)


@contextmanager
def open_journal(folder: Path, race: Race) -> Iterator[Journal]:
    """If the block fails before it publishes, the journal of the previous result is restored."""
    journal = Journal(folder, race)
    try:
        yield journal
    except BaseException:
        if journal.earlier.exists():
            journal.earlier.replace(journal.path)
        raise
