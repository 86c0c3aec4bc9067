"""Opens Ray for a sweep, and passes its rounds to one Tune experiment."""

import math
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any, NoReturn
from uuid import uuid4

import ray
from ray import tune

from higgs_tune.engines.feedback import Feedback
from higgs_tune.engines.launcher import launcher_config
from higgs_tune.engines.options import EngineOptions
from higgs_tune.engines.packing import pack_workload
from higgs_tune.engines.remote import pack_task, unpack_outcomes
from higgs_tune.engines.thread_limits import thread_limits
from higgs_tune.engines.tune.channel import Channel, Finished, Stored
from higgs_tune.engines.tune.experiment import Experiment
from higgs_tune.engines.tune.gauges import Gauges
from higgs_tune.engines.tune.nodes import Nodes
from higgs_tune.engines.tune.relay import start_relay
from higgs_tune.engines.tune.scheduler import RoundScheduler
from higgs_tune.engines.tune.session import Session, worker_proxies
from higgs_tune.engines.tune.tasks import Request, Submitter, packed_outcomes
from higgs_tune.engines.workload import Outcome, Workload, call, warm_up
from higgs_tune.errors import InputError
from higgs_tune.runs.store import FoldResult
from higgs_tune.search.units import Round, Unit

_LOOK_SECONDS = 0.2


@contextmanager
def open_tune(
    session: Session, workload: Workload, options: EngineOptions, feedback: Feedback, note: Callable[[str], None]
) -> Iterator[TuneEngine]:
    for callback in options.callbacks:
        if not isinstance(callback, tune.Callback):
            raise InputError(f"a callback must be an instance of ray.tune.Callback, not {callback!r}")
    if session.dashboard_url:
        tunnel = "`ray dashboard cluster.yaml` forwards it; " if launcher_config() else ""
        note(f"Ray's dashboard: {session.dashboard_url} ({tunnel}`ray get-auth-token` prints its token)")
    with ExitStack() as stack:
        stack.enter_context(thread_limits()).apply(openmp=False)
        if options.callbacks:
            storage = feedback.log.parent.absolute() / "tune" if feedback.log else Path.home() / "ray_results"
        else:
            scratch = tempfile.TemporaryDirectory(dir=session.folder, ignore_cleanup_errors=True)
            storage = Path(stack.enter_context(scratch))
        engine = TuneEngine(session, workload, options, feedback, storage)
        stack.callback(engine.close)
        yield engine
        engine.end_experiment(check=True)


class TuneEngine:
    name = "ray"

    def __init__(
        self, session: Session, workload: Workload, options: EngineOptions, feedback: Feedback, storage: Path
    ) -> None:
        self._name = f"{workload.plan.family.name}_{time.strftime('%Y-%m-%d_%H-%M-%S')}_{uuid4().hex[:6]}"
        self._callbacks = options.callbacks
        self._family = workload.plan.family
        self._feedback, self._storage = feedback, storage
        self._shared = session.folder is None
        has_more_cpus = self._shared or ray.cluster_resources()["CPU"] > (options.cpus or math.inf)
        try:
            packed_workload = pack_workload(workload)
            self._submitter = Submitter.of(packed_workload, worker_proxies(session))
        except Exception as error:
            feedback.fail("sending the model and the data to Ray", error)
        self._nodes = Nodes(options.cpus if has_more_cpus else None, packed_workload.library_versions)
        self._nodes.look(wait=True)
        self._gauges = Gauges(workload.plan.metric.sign)
        self._experiment: Experiment | None = None
        self._relay = start_relay(self._name)

    @property
    def cpus(self) -> int:
        return self._nodes.cpus

    def score(self, current: Round) -> Iterator[tuple[Unit, FoldResult]]:
        stop_at = math.inf if current.stop_at is None else current.stop_at
        if not current.units or time.monotonic() > stop_at:
            return
        channel = self._open_experiment(len(current.units))
        self._gauges.round_started(current)
        channel.begin(current)
        left = len(current.units)
        try:
            while left and time.monotonic() < stop_at:
                finished = channel.receive(_LOOK_SECONDS)
                if finished is None:
                    continue
                if not isinstance(finished, Finished):
                    self._fail("Ray Tune", finished)
                unit = finished.unit
                outcome = self._unpack(unit.name, finished.packed_outcomes)
                yield unit, self._feedback.value(unit.name, outcome)
                progress = current.progress(unit.trial)
                self._gauges.fold_stored(unit.trial, progress)
                channel.confirm(Stored(progress, outcome.seconds))
                left -= 1
        finally:
            if left:  # ending the trials' actors ends the fits that they started
                self.end_experiment()

    def submit(self, name: str, memory: int, work: Callable[..., Any], *arguments: Any) -> Callable[[], Any]:
        cpus = self._nodes.grantable_cpus(self._shared)
        packed_task = pack_task(call, partial(work, threads=cpus), *arguments)
        request = Request(name, packed_task, self._nodes.grantable_memory(memory), cpus)
        (task,) = ray.get(self._relay.submit.remote(self._submitter, request))
        return cache(lambda: self._feedback.value(name, self._unpack(name, packed_outcomes(task))))

    def _unpack(self, name: str, packed: bytes) -> Outcome:
        (outcome,) = unpack_outcomes(packed, self._family)
        if outcome.error is not None:
            self._fail(name, outcome.error)
        return outcome

    def _fail(self, name: str, error: BaseException) -> NoReturn:
        self._nodes.look(wait=True)  # a node with other code can fail in any way, and is better refused by name
        self._feedback.fail(name, error)

    def _open_experiment(self, units: int) -> Channel:
        if self._experiment is None:
            # Workers load their libraries while the trials' actors load Tune.
            for _ in range(min(self.cpus, units)):
                self._relay.submit.remote(self._submitter, Request("loading libraries", pack_task(warm_up)))
            scheduler = RoundScheduler(Channel(), self._nodes, self._submitter, self._relay)
            self._experiment = Experiment(self._name, scheduler, self._callbacks, self._storage)
            self._experiment.start()
        return self._experiment.scheduler.channel

    def end_experiment(self, check: bool = False) -> None:
        """With `check`, a callback that failed on the last results is an error too."""
        experiment, self._experiment = self._experiment, None
        if experiment is None:
            return
        experiment.end()
        if check and experiment.error is not None:
            self._feedback.fail("Ray Tune", experiment.error)

    def close(self) -> None:
        """A cluster lives on, so nothing of this sweep may be left running there."""
        try:
            self.end_experiment()
        finally:
            ray.kill(self._relay)
