"""The Tune trial: it hands each of its folds to a Ray task, and reports after every one.

Holding no CPU itself, one trial can keep many busy, on any node, and a lost fold is Ray's to retry.
"""

import threading
from collections import deque
from typing import Any, cast

import ray
from ray import tune

from higgs_tune.engines.tune.relay import Assignment
from higgs_tune.engines.tune.tasks import packed_outcomes

# Keys of a report that are for the driver alone.
POSITION, OUTCOMES = "higgs_tune_position", "higgs_tune_outcomes"
_CHECK_SECONDS = 0.5
_registering = threading.Lock()  # Tune's registry is not safe for threads


class CrossValidation(tune.Trainable):
    relay_name: str

    def setup(self, config: dict[str, Any]) -> None:
        self._relay = ray.get_actor(self.relay_name)
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._assignment: Assignment | None = None
        self._waiting: deque[int] = deque()
        self._running: dict[ray.ObjectRef, int] = {}
        return True

    def __repr__(self) -> str:
        return "trial"  # the dashboard reads this once, and an actor serves many trials; their tasks carry the names

    def step(self) -> dict[str, Any]:
        if self._assignment is None:
            self._assignment = cast(Assignment, ray.get(self._relay.get.remote(self.trial_id)))
            self._waiting.extend(self._assignment.requests)
        while self._waiting and len(self._running) < self._assignment.at_once:
            position = self._waiting.popleft()
            self._running[self._assignment.submitter.submit(self._assignment.requests[position])] = position
        task = self._next_finished()
        return {POSITION: self._running.pop(task), OUTCOMES: packed_outcomes(task)}

    def _next_finished(self) -> ray.ObjectRef:
        while True:
            finished, _ = ray.wait(list(self._running), timeout=_CHECK_SECONDS)
            if finished:
                return finished[0]
            # Tune cannot stop an actor in the middle of a step.
            if not ray.get(self._relay.has.remote(self.trial_id)):
                raise RuntimeError("the trial's folds are no longer wanted")


def register_trainable(name: str) -> None:
    """Under a name for each sweep, which is also that of its relay, so that several can run at once."""
    with _registering:
        tune.register_trainable(name, type("CrossValidation", (CrossValidation,), {"relay_name": name}))
