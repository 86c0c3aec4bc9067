"""How long units take here, and so how much of a sweep is left."""

from collections.abc import Sequence

from higgs_tune.engines.workload import Outcome
from higgs_tune.search.units import Round, Unit

_SETTLED_SPLITS = 5  # a race has stopped most of the trials that it will stop


class Pace:
    """Times are seconds on one core."""

    def __init__(self) -> None:
        self.units = 0
        self.most_at_once = 0  # the units of the widest round so far
        self.seconds = self._cpu_seconds = self._effort = 0.0
        self._effort_in_round = self._effort_later_at_most = self._effort_later_likely = 0.0

    def begin(self, current: Round) -> None:
        self.most_at_once = max(self.most_at_once, len(current.units))
        self._effort_in_round = sum(unit.effort for unit in current.units)
        efforts = {unit.trial: unit.effort for unit in current.units}.values()
        splits_done = 1 + max(unit.split for unit in current.units)
        splits_later = max(0, current.splits - splits_done)
        self._effort_later_at_most = splits_later * sum(efforts)
        self._effort_later_likely = splits_later * (sum(efforts) if splits_done > _SETTLED_SPLITS else min(efforts))

    def add(self, unit: Unit, outcome: Outcome) -> None:
        self.units += 1
        self.seconds += outcome.seconds
        self._cpu_seconds += outcome.cpu_seconds
        self._effort += unit.effort
        self._effort_in_round -= unit.effort

    def expected(self, units: Sequence[Unit]) -> float:
        return self._rate * sum(unit.effort for unit in units)

    @property
    def likely_left(self) -> float:
        """Counts on a young race to stop all trials but one."""
        return self._rate * (self._effort_in_round + self._effort_later_likely)

    def possibly_left(self, running: Unit, for_seconds: float) -> float:
        """Counts on every trial to go on. A unit that is still running gives a first measure."""
        rate = max(self._rate, (self.seconds + for_seconds) / (self._effort + running.effort or 1))
        left = rate * (self._effort_in_round - running.effort + self._effort_later_at_most)
        return max(left, self.seconds)  # a search may add any number of trials, and a long one tends to go on

    @property
    def waiting_share(self) -> float:
        """The part of their time that units spent off the CPU, as threads do while another holds the GIL."""
        return 1 - self._cpu_seconds / self.seconds if self.seconds else 0.0

    @property
    def _rate(self) -> float:
        return self.seconds / self._effort if self._effort else 0.0
