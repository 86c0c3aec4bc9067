"""Hands a round's units to this machine's workers, as far as cores and memory allow."""

import math
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from itertools import islice
from typing import Any

from higgs_tune.engines.feedback import Feedback
from higgs_tune.engines.local.pace import Pace
from higgs_tune.engines.local.processes import ProcessWorker, spare_processes
from higgs_tune.engines.local.threads import warnings_shown_once
from higgs_tune.engines.local.workers import Worker, Workers
from higgs_tune.engines.machine import granted_cpus, granted_memory, ulimit
from higgs_tune.engines.remote import MOST_RETRIES
from higgs_tune.engines.thread_limits import thread_limits
from higgs_tune.engines.workload import Outcome, Workload, call, score_units, warm_up
from higgs_tune.errors import SweepError
from higgs_tune.runs.store import FoldResult
from higgs_tune.search.units import Round, Unit

_BATCH_SECONDS = 0.02  # shorter units travel together
_QUEUE_SECONDS = 0.5  # a shorter batch has the next one queued behind it
_LOOK_SECONDS = 0.05
# The seconds that processes must stand to save. On idle cores their start costs the sweep nothing.
_GAIN_FOR_IDLE_CORES = 0.3
_GAIN_FOR_ALL_CORES = 4.0
_USUAL_WAITING = 0.1
_LOOK_AHEAD = 16  # units


@dataclass
class _Batch:
    units: list[Unit]
    future: Future
    started: float

    @property
    def memory(self) -> int:
        return max(unit.memory for unit in self.units)


@contextmanager
def open_local(workload: Workload, cpus: int | None, feedback: Feedback) -> Iterator[LocalEngine]:
    with thread_limits() as limits, warnings_shown_once():
        limits.apply(openmp=False)
        engine = LocalEngine(Workers(workload, cpus or granted_cpus(), limits, feedback))
        try:
            yield engine
        except BaseException:
            engine.close(keep_processes=False)
            raise
        engine.close(keep_processes=True)


class LocalEngine:
    name = "local"

    def __init__(self, workers: Workers) -> None:
        self.workers, self.cpus, self.feedback = workers, workers.cpus, workers.feedback
        self.family = workers.workload.plan.family
        self.pace = Pace()
        self._memory = min(granted_memory(), ulimit("AS") / 2)
        self._waiting: deque[Unit] = deque()
        self._running: dict[Worker, deque[_Batch]] = {}
        self._deaths: Counter[Unit] = Counter()
        self._splits_had: defaultdict[Worker, set[int]] = defaultdict(set)
        self._in_order = False
        self._warm = False

    def score(self, current: Round, leave: Callable[[], bool] = lambda: False) -> Generator[tuple[Unit, FoldResult]]:
        """Once `leave` says so, no more units start, and it ends when those under way have."""
        if not current.units:
            return
        self._warm_up()
        self.pace.begin(current)
        self._waiting = deque(current.units)
        self._in_order = current.stop_at is not None  # a deadline must leave no gap in a trial's folds
        stop_at = math.inf if current.stop_at is None else current.stop_at
        finished: list[tuple[Unit, Outcome]] = []
        try:
            while finished or self._waiting or self._running:
                in_time = time.monotonic() < stop_at
                if leave():
                    self._waiting.clear()
                if in_time:
                    self._start_batches()  # first, so that workers are busy while the caller stores
                for unit, outcome in finished:
                    yield unit, self.feedback.value(unit.name, outcome)
                if not in_time:
                    return
                finished = self._collect()
        finally:
            self._cancel_running()

    def submit(self, name: str, memory: int, work: Callable[..., Any], *arguments: Any) -> Callable[[], Any]:
        self._warm_up()
        future = self.workers.thread(0).submit(call, partial(work, threads=self.cpus), *arguments)
        return cache(lambda: self.feedback.value(name, future.result()[0]))

    def close(self, keep_processes: bool) -> None:
        self._cancel_running()
        self.workers.close(keep_processes)

    def _cancel_running(self) -> None:
        while self._running:
            worker, _ = self._running.popitem()
            self.workers.cancel(worker)

    def _warm_up(self) -> None:
        """In the caller's thread, since threads that import one library side by side can find it half made."""
        if self._warm:
            return
        self._warm = True
        if not self.family.releases_gil and self.cpus > 1:
            self.workers.want_processes(min(self.cpus, spare_processes()))
        self.feedback.value(f"loading {self.family.name}", warm_up(self.workers.workload)[0])
        # That may have loaded SciPy's OpenBLAS, and threadpoolctl ignores a limit that a worker thread sets on it.
        self.workers.limits.apply(openmp=False)

    def _start_batches(self) -> None:
        self._consider_processes()
        usable = self.workers.usable()
        for worker in usable:
            if self._waiting and worker not in self._running and self._has_room(self._next_for(worker)):
                self._start(worker, self._next_batch(worker, len(usable)))
        for worker in usable:
            if len(self._waiting) > len(usable) and self._can_queue(worker, self._next_for(worker)):
                self._start(worker, self._next_batch(worker, len(usable)))

    def _next_for(self, worker: Worker) -> Unit:
        """Of the first waiting trial, a split that the worker has had, since it may still hold that fold prepared."""
        first = self._waiting[0]
        for unit in islice(self._waiting, 0 if self._in_order else _LOOK_AHEAD):
            if unit.trial != first.trial:
                break
            if unit.split in self._splits_had[worker]:
                return unit
        return first

    def _has_room(self, unit: Unit) -> bool:
        """A unit that needs more than all the memory runs alone."""
        held = sum(max(batch.memory for batch in batches) for batches in self._running.values())
        return not self._running or (len(self._running) < self.cpus and held + unit.memory <= self._memory)

    def _can_queue(self, worker: Worker, unit: Unit) -> bool:
        batches = self._running.get(worker, deque())
        if len(batches) != 1 or not self.pace.units:
            return False
        return self.pace.expected(batches[0].units) < _QUEUE_SECONDS and self._is_affordable(unit, batches[0].memory)

    def _is_affordable(self, unit: Unit, reserved: int) -> bool:
        """Whether a unit can follow one for which so much memory is set aside."""
        return unit.memory <= max(reserved, self._memory / self.cpus)

    def _next_batch(self, worker: Worker, workers: int) -> list[Unit]:
        most = max(1, len(self._waiting) // (2 * workers)) if self.pace.units else 1
        units: list[Unit] = []
        seconds = 0.0
        while len(units) < most and seconds < _BATCH_SECONDS:
            unit = self._next_for(worker)
            if units and not self._is_affordable(unit, units[0].memory):
                break
            self._waiting.remove(unit)
            self._splits_had[worker].add(unit.split)
            units.append(unit)
            seconds += self.pace.expected([unit])
        return units

    def _start(self, worker: Worker, units: list[Unit]) -> None:
        try:
            future = worker.submit(score_units, units)
        except Exception as error:
            self.feedback.fail(f"sending {units[0].name} to a worker", error)
        self._running.setdefault(worker, deque()).append(_Batch(units, future, time.monotonic()))

    def _consider_processes(self) -> None:
        if self.cpus == 1 or not self._running:
            return
        batch = next(iter(self._running.values()))[0]
        left = self.pace.possibly_left(batch.units[0], (time.monotonic() - batch.started) / len(batch.units))
        # Threads always wait a little, as for the driver, and processes would too.
        waiting = max(0.0, self.pace.waiting_share - _USUAL_WAITING)
        gain = left * (waiting / self.cpus if self.family.releases_gil else 1 - 1 / self.cpus)
        useful = int(min(self.cpus, self._memory / max(1, batch.memory), max(2, self.pace.most_at_once)))
        if useful > 1 and gain > _GAIN_FOR_ALL_CORES:
            self.workers.want_processes(useful)
        elif gain > _GAIN_FOR_IDLE_CORES and not self.family.releases_gil:
            self.workers.want_processes(useful - 1)

    def _collect(self) -> list[tuple[Unit, Outcome]]:
        """Wait a moment for batches to end. Failures come last, so that finished work is stored first."""
        oldest = [batches[0].future for batches in self._running.values()]
        wait(oldest + self.workers.starts(), _LOOK_SECONDS, FIRST_COMPLETED)
        finished = []
        for worker, batches in list(self._running.items()):
            try:
                while batches and batches[0].future.done():
                    finished += self._finish(worker, batches)
            except BrokenExecutor as error:
                assert isinstance(worker, ProcessWorker)
                self._retry(worker, batches, error)
            if not batches:
                del self._running[worker]
        return sorted(finished, key=lambda pair: pair[1].error is not None)

    def _finish(self, worker: Worker, batches: deque[_Batch]) -> list[tuple[Unit, Outcome]]:
        outcomes = worker.outcomes(batches[0].future)
        units = batches.popleft().units
        if batches:
            batches[0].started = time.monotonic()
        self._waiting.extendleft(reversed(units[len(outcomes) :]))
        finished = list(zip(units, outcomes, strict=False))
        for unit, outcome in finished:
            self.pace.add(unit, outcome)
        return finished

    def _retry(self, dead: ProcessWorker, batches: deque[_Batch], error: BrokenExecutor) -> None:
        suspect = batches[0].units[0]
        self._deaths[suspect] += 1
        self.feedback.record(f"The process of {suspect.name} died", error)
        if self._deaths[suspect] > MOST_RETRIES:
            raise SweepError(f"the process of {suspect.name} died {self._deaths[suspect]} times") from error
        while batches:
            self._waiting.extendleft(reversed(batches.pop().units))
        self.workers.replace_dead(dead)
