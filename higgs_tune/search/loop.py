"""The one loop: a round goes to the engine, and what comes back goes to the store."""

from collections.abc import Iterable, Sequence

from higgs_tune.runs.result import Flag, Setup
from higgs_tune.runs.store import Store
from higgs_tune.search.units import Engine, Round, Unit


class Watcher:
    """Hears how a search goes. This one says nothing; the terminal's draws the progress bar."""

    def began(self, setup: Setup, flags: Sequence[Flag]) -> None:
        """Before any fit."""

    def note(self, text: str) -> None: ...

    def round_started(self, current: Round) -> None: ...

    def unit_done(self, unit: Unit) -> None: ...

    def ended(self) -> None: ...


def run_rounds(rounds: Iterable[Round], engine: Engine, store: Store, quota: int | None, *watchers: Watcher) -> None:
    """`quota` is the number of cells whose scores for each row the store keeps."""
    for current in rounds:
        for watcher in watchers:
            watcher.round_started(current)
        for unit, result in engine.score(current):
            store.add(result, quota)
            for watcher in watchers:
                watcher.unit_done(unit)
