"""The plainest engine: one unit after another in this thread. It is the oracle for the others, and serves studies
that need hundreds of sweeps."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any

from threadpoolctl import ThreadpoolController

from higgs_tune.commands.auto import AutoSweep
from higgs_tune.commands.sweep import Sweep
from higgs_tune.data.events import Events
from higgs_tune.models.model import Model
from higgs_tune.runs.result import Result
from higgs_tune.runs.store import FoldResult, Store
from higgs_tune.search.loop import run_rounds
from higgs_tune.search.plan import Plan
from higgs_tune.search.score_sheet import score_quota
from higgs_tune.search.units import Round, Unit
from higgs_tune.search.work import score_unit
from higgs_tune.selection.out_of_fold import OutOfFold


class InProcess(Sweep):
    name, cpus = "in process", 1

    def __init__(self, plan: Plan, events: Events, store: Store | None = None) -> None:
        super().__init__(plan, events)
        plan.family.warm_up()
        self.threads = ThreadpoolController()
        self.store = store or Store(":memory:")
        self.racing = self.race(self.store)
        self.rounds = self.search_rounds(self.racing)
        self.fitted: list[Unit] = []

    def score(self, current: Round) -> Iterator[tuple[Unit, FoldResult]]:
        return ((unit, self.fit(unit)) for unit in current.units)

    def fit(self, unit: Unit) -> FoldResult:
        self.fitted.append(unit)
        return self._work(score_unit, unit)

    def submit(self, name: str, memory: int, work: Callable, *arguments: Any) -> Callable[[], Any]:
        return partial(self._work, work, *arguments)

    def _work(self, work: Callable, *arguments: Any) -> Any:
        with self.threads.limit(limits=1):
            return work(self.plan, self.shards, *arguments)

    def search(self) -> InProcess:
        run_rounds(self.rounds, self, self.store, score_quota(self.shards))
        return self

    @cached_property
    def conclusion(self) -> tuple[Result, Model, OutOfFold]:
        with self.threads.limit(limits=1):
            return self.conclude(self.search().racing, self)

    @property
    def result(self) -> Result:
        return self.conclusion[0]

    @property
    def model(self) -> Model:
        return self.conclusion[1]


class InProcessAuto(InProcess, AutoSweep):
    pass
