"""Runs the search's rounds as Tune trials.

A trial that has done its folds of the round keeps its actor until another trial wants it. It is then paused, without
a checkpoint since it holds no state, and goes on with a new assignment if it lives into the next round.
"""

from collections import deque
from dataclasses import dataclass, field
from typing import Any

import ray
from ray.tune.experiment import Trial as TuneTrial
from ray.tune.schedulers import FIFOScheduler

from higgs_tune.engines.remote import MOST_RETRIES, pack_task
from higgs_tune.engines.tune.channel import Channel, Finished
from higgs_tune.engines.tune.nodes import Nodes
from higgs_tune.engines.tune.relay import Assignment
from higgs_tune.engines.tune.tasks import Request, Submitter
from higgs_tune.engines.tune.trainable import OUTCOMES, POSITION
from higgs_tune.engines.workload import score_units
from higgs_tune.errors import SweepError
from higgs_tune.search.units import Round, Trial, Unit


@dataclass(eq=False)
class TrialState:
    trial: Trial
    in_tune: TuneTrial | None = None
    units_left: dict[int, Unit] = field(default_factory=dict)  # by their position in the round
    has_last_split: bool = False
    deaths: int = 0
    results: int = 0
    seconds: float = 0.0
    report: dict[str, float] = field(default_factory=dict)  # the latest, as loggers are to see it


class RoundScheduler(FIFOScheduler):
    def __init__(self, channel: Channel, nodes: Nodes, submitter: Submitter, relay: Any) -> None:
        super().__init__()
        self.channel, self.nodes, self.submitter, self.relay = channel, nodes, submitter, relay
        self.by_id: dict[str, TrialState] = {}  # by Tune's id
        self.ended = False
        self._states: dict[Trial, TrialState] = {}
        self._round: Round | None = None
        self._alive: set[Trial] = set()
        self._trials_in_round = 0
        self._waiting: deque[TrialState] = deque()
        self._running: set[TrialState] = set()
        self._resting: list[TrialState] = []  # done with the round, and still holding an actor
        self._suggested: TrialState | None = None
        self._to_review = False

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its parts so that it can resume. A sweep resumes from the store instead.

    def suggest(self, trial_id: str) -> dict[str, Any] | None:
        """The config of the next trial to start, if Tune does not know that trial yet."""
        self._await_round()
        state = self._next_to_start()
        if state is None or state.in_tune is not None or self._suggested is not None:
            return None
        self.by_id[trial_id] = self._suggested = state
        return dict(state.trial.config)

    def on_trial_add(self, tune_controller: Any, trial: TuneTrial) -> None:
        self.by_id[trial.trial_id].in_tune = trial

    def choose_trial_to_run(self, tune_controller: Any) -> TuneTrial | None:
        self._await_round()
        if self.channel.closed.is_set():
            self._end_all(tune_controller)
            return None
        self.nodes.look()
        self._end_stopped(tune_controller)
        state = self._suggested or self._next_to_start()
        if state is None or state.in_tune is None:
            return None
        self._suggested = None
        self._waiting.remove(state)
        self._running.add(state)
        self._assign(state, state.in_tune)
        self._free_actor_for(state, tune_controller)
        return state.in_tune

    def on_trial_result(self, tune_controller: Any, trial: TuneTrial, result: dict[str, Any]) -> str:
        state = self.by_id[trial.trial_id]
        unit = state.units_left.pop(result[POSITION])
        stored = self.channel.deliver(Finished(unit, result[OUTCOMES]))
        if stored is None:
            state.report = {}
            return self.NOOP
        state.results += 1
        state.seconds += stored.seconds
        state.report = stored.progress | {
            "training_iteration": state.results,  # Tune's own count starts anew after each pause
            "time_this_iter_s": stored.seconds,
            "time_total_s": state.seconds,
        }
        if state.units_left:
            return self.CONTINUE
        self.relay.remove.remote(trial.trial_id)
        self._running.remove(state)
        self._resting.append(state)
        return self.NOOP

    def on_trial_error(self, tune_controller: Any, trial: TuneTrial) -> None:
        """A trial's actor died. A new Tune trial takes over the folds that it had left."""
        state = self.by_id[trial.trial_id]
        state.in_tune = None
        state.deaths += 1
        if state in self._resting:
            self._resting.remove(state)
        if state in self._running:
            self._running.remove(state)
            self._waiting.appendleft(state)
        if state.deaths > MOST_RETRIES:
            self.channel.fail(SweepError(f"the process of trial {state.trial.name} died {state.deaths} times"))

    def _await_round(self) -> None:
        if self._waiting or self._running:
            return
        self._round = self.channel.next_round()
        if self._round is None:
            return
        for position, unit in enumerate(self._round.units):
            state = self._states.setdefault(unit.trial, TrialState(unit.trial))
            if not state.units_left:
                self._waiting.append(state)
            state.units_left[position] = unit
            state.has_last_split |= unit.split == self._round.splits - 1
        self._trials_in_round = len(self._waiting)
        self._alive = {cell.trial for cell in self._round.alive}
        self._to_review = True

    def _next_to_start(self) -> TrialState | None:
        """The first waiting trial, if the running ones have too few folds left to keep the CPUs busy."""
        cpus = self.nodes.cpus
        most_trials = cpus if self.nodes.cpu_cap else max(cpus, 2)
        folds_out = sum(len(state.units_left) for state in self._running)
        if self._waiting and len(self._running) < most_trials and folds_out < 2 * cpus:
            return self._waiting[0]
        return None

    def _assign(self, state: TrialState, trial: TuneTrial) -> None:
        requests = {}
        for position, unit in state.units_left.items():
            memory = self.nodes.grantable_memory(unit.memory)
            requests[position] = Request(unit.name, pack_task(score_units, [unit]), memory)
        at_once = max(1, self.nodes.cpus // self._trials_in_round) if self.nodes.cpu_cap else len(requests)
        ray.get(self.relay.put.remote(trial.trial_id, Assignment(self.submitter, requests, at_once)))

    def _free_actor_for(self, state: TrialState, controller: Any) -> None:
        """Tune gives the actor of a trial that has just paused or ended to the trial that starts next."""
        if not self._resting:
            return
        giver = state if state in self._resting else self._resting[0]
        self._resting.remove(giver)
        if self._has_ended(giver):
            self._end(giver, controller)
        else:
            controller.pause_trial(giver.in_tune, should_checkpoint=False)

    def _has_ended(self, state: TrialState) -> bool:
        return not state.units_left and (state.has_last_split or state.trial not in self._alive)

    def _end_stopped(self, controller: Any) -> None:
        """Once a round: end the paused trials that the search has dropped."""
        if not self._to_review:
            return
        self._to_review = False
        for state in self._states.values():
            if state not in self._resting and self._has_ended(state):
                self._end(state, controller)

    def _end_all(self, controller: Any) -> None:
        for state in self._states.values():
            if state in self._running and state.in_tune is not None:
                self.relay.remove.remote(state.in_tune.trial_id)
            self._end(state, controller)
        self.ended = True

    def _end(self, state: TrialState, controller: Any) -> None:
        if state.in_tune is not None:
            controller.stop_trial(state.in_tune)
            state.in_tune = None
