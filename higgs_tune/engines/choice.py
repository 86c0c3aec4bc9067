"""Which engine a sweep runs on, and when `auto` moves from one to the other."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from higgs_tune.engines.feedback import Feedback
from higgs_tune.engines.options import EngineOptions
from higgs_tune.engines.tune.address import address_to_join, limit_against_ray
from higgs_tune.engines.workload import Workload
from higgs_tune.errors import InputError, SweepError

if TYPE_CHECKING:
    from higgs_tune.data.shards import Shards
    from higgs_tune.engines.local.engine import LocalEngine
    from higgs_tune.runs.store import FoldResult
    from higgs_tune.search.units import Engine, Round, Unit

_RAY_START_SECONDS = 10.0
_RAY_UNIT_SECONDS = 0.03  # what Tune adds to each unit
_NEGLIGIBLE = 0.03
_MEASURED_SECONDS = 5.0  # the first fits pay for imports and caches, so less than this says little


@contextmanager
def open_engine(
    options: EngineOptions, plan: Any, shards: Shards, log: Path | None, note: Callable[[str], None]
) -> Iterator[Engine]:
    """`log` gets Ray's messages and the traceback of a failed fit. `note` tells the user one line."""
    from higgs_tune.search.work import score_unit

    workload, feedback = Workload(plan, shards, score_unit), Feedback(log)

    @contextmanager
    def open_ray() -> Iterator[Engine]:
        from higgs_tune.engines.tune.session import ray_session

        with ray_session(options, log) as session:
            from higgs_tune.engines.tune.engine import open_tune  # only now, as the session prepares Ray's import

            with open_tune(session, workload, options, feedback, note) as engine:
                yield engine

    with ExitStack() as stack:
        if _starts_on_ray(options):
            yield stack.enter_context(open_ray())
            return
        from higgs_tune.engines.local.engine import open_local

        local = stack.enter_context(open_local(workload, options.cpus, feedback))
        if options.name == "local" or plan.deadline is not None:  # a budget is better spent on fits than on a start
            yield local
        else:
            yield AutoEngine(local, lambda: stack.enter_context(open_ray()), note)


@contextmanager
def shared_ray(options: EngineOptions, log: Path | None) -> Iterator[None]:
    """The sweeps inside use one Ray, which the first to need it starts with these options."""
    from higgs_tune.engines.tune.session import keep_ray

    with keep_ray(options, log):
        yield


def _starts_on_ray(options: EngineOptions) -> bool:
    if options.name != "auto":
        return options.name == "ray"
    return options.dashboard or bool(options.callbacks) or _caller_runs_ray() or address_to_join() is not None


def _caller_runs_ray() -> bool:
    if "ray" not in sys.modules:
        return False
    from higgs_tune.engines.tune.session import caller_runs_ray

    return caller_runs_ray()


class AutoEngine:
    """Starts locally. Moves to Ray, for its retries and its care for memory, once that costs next to nothing."""

    def __init__(self, local: LocalEngine, open_ray: Callable[[], Engine], note: Callable[[str], None]) -> None:
        self._local, self._open_ray, self._note = local, open_ray, note
        self._engine: Engine = local
        self._may_move = True
        self._moving = False

    @property
    def name(self) -> str:
        return self._engine.name

    @property
    def cpus(self) -> int:
        return self._engine.cpus

    def submit(self, name: str, memory: int, work: Callable[..., Any], *arguments: Any) -> Callable[[], Any]:
        self._may_move = False  # the sweep is at its end, and the local workers are needed for this
        return self._engine.submit(name, memory, work, *arguments)

    def score(self, current: Round) -> Iterator[tuple[Unit, FoldResult]]:
        if not self._may_move:
            yield from self._engine.score(current)
            return
        left = dict.fromkeys(current.units)
        with closing(self._local.score(current, leave=self._should_move)) as results:
            for unit, result in results:
                del left[unit]
                yield unit, result
        if self._moving and left:
            self._move()
            yield from self._engine.score(replace(current, units=list(left)))

    def _should_move(self) -> bool:
        pace = self._local.pace
        if self._may_move and not self._moving and pace.seconds >= _MEASURED_SECONDS:
            unit_seconds = pace.seconds / pace.units
            cost = _RAY_START_SECONDS + unit_seconds / 2  # cores idle while the last local units end
            pays = cost <= _NEGLIGIBLE * self._seconds_left and _NEGLIGIBLE * unit_seconds >= _RAY_UNIT_SECONDS
            if pays:
                self._may_move = self._moving = limit_against_ray() is None
        return self._moving

    @property
    def _seconds_left(self) -> float:
        return self._local.pace.likely_left / self._local.cpus

    def _move(self) -> None:
        self._may_move = self._moving = False
        self._note(f"About {self._seconds_left / 60:.0f} minutes of work are left, so the sweep moves to Ray.")
        self._local.close(keep_processes=False)  # Ray's workers need their memory
        try:
            self._engine = self._open_ray()
        except (InputError, SweepError) as error:
            self._note(f"The sweep stays on the local engine: {error}")
