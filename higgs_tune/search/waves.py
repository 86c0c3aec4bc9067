"""The rounds of a whole search: one race for each wave of proposals, until they or the time run out."""

import time
from collections.abc import Iterator
from itertools import count

import numpy as np

from higgs_tune.models.family import Params
from higgs_tune.search.proposers import History
from higgs_tune.search.race import Race
from higgs_tune.search.space import cell_key
from higgs_tune.search.units import Cell, Round


class Waves:
    def __init__(self, race: Race) -> None:
        self.race, self.plan = race, race.plan
        self.proposed: list[tuple[Params, list[Cell]]] = []

    def rounds(self) -> Iterator[Round]:
        proposer = self.plan.proposer
        for wave in count():
            stop_at = self.stop_at()
            proposals = self._wave(wave, stop_at)[: proposer.most_points - len(self.proposed)]
            if not proposals:
                return
            new = [(proposal, self.cells(proposal)) for proposal in proposals]
            first = len(self.proposed) + 1
            self.proposed += new
            which = f"setting {first}" if len(new) == 1 else f"settings {first} to {len(self.proposed)}"
            title = f"{which}, " if proposer.identity else ""
            yield from self.run(list(dict.fromkeys(cell for _, cells in new for cell in cells)), title, stop_at)
            if self.race.cut_short or len(self.proposed) == proposer.most_points:
                return

    def stop_at(self) -> float | None:
        """When the search must end, on the monotonic clock."""
        return None

    def propose(self, wave: int) -> list[Params]:
        return self.plan.proposer.propose(self._history(), self.plan.seed, wave)

    def cells(self, proposal: Params) -> list[Cell]:
        return self.plan.cells(self.plan.proposer.cells(proposal), self.race.shards.schema)

    def run(self, cells: list[Cell], title: str, stop_at: float | None) -> Iterator[Round]:
        return self.race.run(cells, title, stop_at)

    def _wave(self, wave: int, stop_at: float | None) -> list[Params]:
        """Waves are stored, so that a search that continues proposes the same."""
        plan, store = self.plan, self.race.board.store
        if plan.proposer.identity is None:
            return plan.proposer.propose([], plan.seed, wave)
        search = cell_key(plan.proposer.identity | {"scheduler": plan.scheduler})
        proposals = store.wave(search, wave)
        if proposals is None and (stop_at is None or time.monotonic() < stop_at):
            proposals = self.propose(wave)
            if proposals:
                store.add_wave(search, wave, proposals)
        return proposals or []

    def _history(self) -> History:
        """Each proposal's best cell, as its gap to the leader on the folds they share."""
        race = self.race
        leader, sign = race.leader(), race.plan.metric.sign
        gaps = {}
        for cell in race.results():
            if cell.mean is not None:
                lead = race.board.losses([leader.key], cell.folds).mean() if leader else 0
                gaps[cell.key] = float(sign * cell.mean - lead)
        return [(proposal, min(gaps.get(cell.key, np.inf) for cell in cells)) for proposal, cells in self.proposed]
