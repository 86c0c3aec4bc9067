"""What every call of one sweep needs, and how a call is made, in whichever thread or process."""

import sys
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any

_BATCH_SECONDS = 0.2


def _sklearn_config() -> dict[str, Any] | None:
    return sys.modules["sklearn"].get_config() if "sklearn" in sys.modules else None


@dataclass(frozen=True)
class Workload:
    plan: Any
    shards: Any
    score_unit: Callable[..., Any]
    sklearn_config: dict[str, Any] | None = field(default_factory=_sklearn_config)  # each thread has its own

    def configured(self) -> AbstractContextManager:
        if self.sklearn_config is None:
            return nullcontext()
        from sklearn import config_context

        return config_context(**self.sklearn_config)


@dataclass(frozen=True)
class FitWarning:
    text: str
    category: type[Warning]
    filename: str
    line: int
    module: str | None


@dataclass
class Outcome:
    """How one call ended."""

    value: Any = None
    error: BaseException | None = None
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    warnings: Sequence[FitWarning] = ()  # only from another process


Task = Callable[..., list[Outcome]]  # takes the workload first; the functions below are the tasks


def call(workload: Workload, work: Callable[..., Any], *arguments: Any) -> list[Outcome]:
    outcome = Outcome()
    started, cpu_started = time.perf_counter(), time.thread_time()
    try:
        with workload.configured():
            outcome.value = work(workload.plan, workload.shards, *arguments)
    except (Exception, SystemExit) as error:
        outcome.error = error
    outcome.seconds = time.perf_counter() - started
    outcome.cpu_seconds = time.thread_time() - cpu_started
    return [outcome]


def warm_up(workload: Workload) -> list[Outcome]:
    return call(workload, lambda plan, shards: plan.family.warm_up())


def score_units(workload: Workload, units: Sequence[Any]) -> list[Outcome]:
    """Outcomes of the first units. The rest are left if one fails, or if they prove too long to share a batch."""
    outcomes: list[Outcome] = []
    stop_at = time.perf_counter() + _BATCH_SECONDS
    for unit in units:
        outcomes += call(workload, workload.score_unit, unit)
        if outcomes[-1].error is not None or time.perf_counter() > stop_at:
            break
    return outcomes
