"""An actor beside the driver. It tells each trial which folds to run, since a config holds hyperparameters only."""

from dataclasses import dataclass
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from higgs_tune.engines.tune.tasks import Request, Submitter

_AS_IN_TRIALS = {"env_vars": {"PL_DISABLE_FORK": "1"}}  # the environment that Tune gives its actors


@dataclass(frozen=True)
class Assignment:
    """One trial's share of a round."""

    submitter: Submitter
    requests: dict[int, Request]  # by the unit's position in the round
    at_once: int


class Relay:
    def __init__(self) -> None:
        self._by_trial: dict[str, Assignment] = {}  # by Tune's id

    def put(self, trial_id: str, assignment: Assignment) -> None:
        self._by_trial[trial_id] = assignment

    def get(self, trial_id: str) -> Assignment:
        return self._by_trial[trial_id]

    def has(self, trial_id: str) -> bool:
        return trial_id in self._by_trial

    def remove(self, trial_id: str) -> None:
        self._by_trial.pop(trial_id, None)

    def submit(self, submitter: Submitter, request: Request) -> list[ray.ObjectRef]:
        """Submit a task for the driver.

        Ray keeps a pool of workers for each environment, and a task inherits that of its parent. From here, the refit
        lands in the pool of the trials' fits, whose workers are warm.
        """
        return [submitter.submit(request)]


def start_relay(name: str) -> Any:
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=True)
    actor = ray.remote(num_cpus=0, max_restarts=-1, max_task_retries=-1)(Relay)
    return actor.options(name=name, scheduling_strategy=here, runtime_env=_AS_IN_TRIALS).remote()
