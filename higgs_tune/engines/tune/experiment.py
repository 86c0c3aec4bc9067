"""The Tune experiment of one sweep, which runs in a thread of its own."""

import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.callback import CallbackList
from ray.tune.experiment import Trial as TuneTrial
from ray.tune.progress_reporter import TrialProgressCallback
from ray.tune.search import Searcher

from higgs_tune.engines.interrupts import wait_despite_ctrl_c
from higgs_tune.engines.tune.scheduler import RoundScheduler
from higgs_tune.engines.tune.trainable import OUTCOMES, POSITION, register_trainable
from higgs_tune.errors import SweepError

_END_SECONDS = 60


class Experiment(threading.Thread):
    def __init__(self, name: str, scheduler: RoundScheduler, callbacks: Sequence[Any], storage: Path) -> None:
        super().__init__(name=name, daemon=True)
        self.scheduler, self.callbacks, self.storage = scheduler, callbacks, storage
        self.error: Exception | None = None
        self._ended = threading.Event()

    def end(self) -> None:
        self.scheduler.channel.close()
        # If Ray were shut down first, Tune's next call would start another one.
        wait_despite_ctrl_c(self._ended, _END_SECONDS)

    def run(self) -> None:
        scheduler = self.scheduler
        try:
            register_trainable(self.name)
            tune.run(
                self.name,
                name=self.name,
                storage_path=str(self.storage),
                resources_per_trial=tune.PlacementGroupFactory([{"memory": 1 << 20}]),
                search_alg=_Suggestions(scheduler),
                scheduler=scheduler,
                stop=_Ended(scheduler),
                callbacks=[_UserCallbacks(scheduler, self.callbacks), _Quiet()],
                num_samples=-1,
                reuse_actors=True,
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                trial_name_creator=lambda trial: scheduler.by_id[trial.trial_id].trial.name,
                trial_dirname_creator=lambda trial: trial.trial_id,
                raise_on_failed_trial=False,
                verbose=0,
            )
        except Exception as error:
            self.error = _first_cause(error)
        finally:
            scheduler.channel.fail(self.error or SweepError("Ray Tune ended before all folds were scored"))
            self._ended.set()


def _first_cause(error: Exception) -> Exception:
    """Tune wraps what a callback raises."""
    while isinstance(error, tune.TuneError) and isinstance(error.__context__, Exception):
        error = error.__context__
    return error


class _Suggestions(Searcher):
    def __init__(self, scheduler: RoundScheduler) -> None:
        super().__init__()
        self.scheduler = scheduler

    def suggest(self, trial_id: str) -> Any:
        return Searcher.FINISHED if self.scheduler.channel.closed.is_set() else self.scheduler.suggest(trial_id)

    def on_trial_complete(self, trial_id: str, result: dict | None = None, error: bool = False) -> None:
        pass

    def save(self, checkpoint_path: str) -> None:
        pass


class _Ended(tune.Stopper):
    def __init__(self, scheduler: RoundScheduler) -> None:
        self.scheduler = scheduler

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        return self.scheduler.ended


class _Quiet(TrialProgressCallback):
    """Takes the place of Tune's own, which prints a line for some trials even with verbose=0."""

    def on_trial_complete(self, *_: Any, **__: Any) -> None:
        pass

    on_trial_result = on_trial_error = on_trial_complete


class _UserCallbacks(CallbackList):
    """Shows them each trial as one run, whose results are its scores so far."""

    def __init__(self, scheduler: RoundScheduler, callbacks: Sequence[Any]) -> None:
        super().__init__(list(callbacks))
        self.scheduler = scheduler
        self._started: set[str] = set()

    def on_trial_start(self, *, trial: TuneTrial, **info: Any) -> None:  # type: ignore[override]
        # Tune calls this after each pause too, and TensorBoard's logger would write over its file.
        if trial.trial_id not in self._started:
            self._started.add(trial.trial_id)
            super().on_trial_start(trial=trial, **info)

    def on_trial_result(self, *, trial: TuneTrial, result: dict[str, Any], **info: Any) -> None:  # type: ignore[override]
        del result[POSITION], result[OUTCOMES]
        report = self.scheduler.by_id[trial.trial_id].report
        if report:  # there is none for a fold that came too late to be stored
            result.update(report)
            super().on_trial_result(trial=trial, result=result, **info)

    def on_trial_complete(self, *, trial: TuneTrial, **info: Any) -> None:  # type: ignore[override]
        if trial.trial_id in self._started:
            super().on_trial_complete(trial=trial, **info)

    def on_trial_error(self, *, trial: TuneTrial, **info: Any) -> None:  # type: ignore[override]
        if trial.trial_id in self._started:
            super().on_trial_error(trial=trial, **info)

    def get_state(self) -> None:
        """There is nothing to keep, since a sweep resumes from the store."""
