"""What Ray Tune's own loggers record of a sweep."""

from collections import Counter

import pytest
from ray import tune

from higgs_tune.errors import InputError, SweepError
from tests.toys import toy_engine, toy_round

CONFIGS = {"a": {"depth": 1, "trees": [10, 30]}, "b": {"depth": 2, "trees": [10, 30]}, "c": {"depth": 3, "trees": [5]}}
FOLDS = {"a": 5, "b": 2, "c": 1}


class Recorder(tune.Callback):
    def __init__(self):
        self.events, self.results, self.trials = [], [], []

    def on_trial_start(self, iteration, trials, trial, **info):
        self.events.append(("start", str(trial)))

    def on_trial_result(self, iteration, trials, trial, result, **info):
        self.events.append(("result", str(trial)))
        self.results.append(dict(result))

    def on_trial_complete(self, iteration, trials, trial, **info):
        self.events.append(("complete", str(trial)))

    def on_experiment_end(self, trials, **info):
        self.trials += trials


def race(callbacks, log):
    """Three rounds, which drop one trial after each. A trial's cost is 100 over its stored folds."""
    stored = Counter()

    def progress(trial):
        return {"folds": stored[trial.key], "cost": 100 / stored[trial.key]}

    with toy_engine("ray", callbacks=callbacks, log=log) as engine:
        for names, splits in (("abc", [0]), ("ab", [1]), ("a", [2, 3, 4])):
            for unit, _ in engine.score(toy_round({name: CONFIGS[name] for name in names}, splits, 5, 1, progress)):
                stored[unit.trial.key] += 1


@pytest.fixture(scope="module")
def logged(running_ray, tmp_path_factory):
    pytest.importorskip("tensorboard")
    pytest.importorskip("mlflow")
    from ray.air.integrations.mlflow import MLflowLoggerCallback
    from ray.tune.logger import TBXLoggerCallback

    folder, recorder = tmp_path_factory.mktemp("logged"), Recorder()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
        mlflow = MLflowLoggerCallback(f"sqlite:///{folder}/mlflow.db", experiment_name="toy")
        race([recorder, TBXLoggerCallback(), mlflow], folder / "ray.log")
    return folder, recorder


def test_one_trial_has_its_hyperparameters_and_its_score_after_each_fold(logged):
    _, recorder = logged
    assert [(str(trial), trial.config, trial.status) for trial in recorder.trials] == [
        (f"toy {name}", config, "TERMINATED") for name, config in CONFIGS.items()
    ]
    for name, folds in FOLDS.items():
        events = [event for event, trial in recorder.events if trial == f"toy {name}"]
        assert events == ["start", *["result"] * folds, "complete"]
    assert recorder.trials[0].last_result["cost"] == 20
    assert all(result["training_iteration"] == result["folds"] for result in recorder.results)
    assert not any(
        "higgs" in key or isinstance(value, bytes) for each in recorder.results for key, value in each.items()
    )


def test_tensorboard_has_each_trial_s_curve(logged):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    folder, recorder = logged
    for trial, folds in zip(recorder.trials, FOLDS.values(), strict=True):
        (files,) = folder.glob(f"tune/*/{trial.trial_id}")
        points = EventAccumulator(str(files)).Reload().Scalars("ray/tune/cost")
        assert [point.step for point in points] == list(range(1, folds + 1))
        assert [point.value for point in points] == pytest.approx([100 / point.step for point in points])


def test_mlflow_has_a_finished_run_for_each_trial(logged):
    from mlflow import MlflowClient

    client = MlflowClient(f"sqlite:///{logged[0]}/mlflow.db")
    runs = {run.info.run_name: run for run in client.search_runs([client.get_experiment_by_name("toy").experiment_id])}
    assert sorted(runs) == ["toy a", "toy b", "toy c"]
    for name, folds in FOLDS.items():
        run = runs[f"toy {name}"]
        assert run.info.status == "FINISHED"
        assert run.data.params == {key: str(value) for key, value in CONFIGS[name].items()}
        history = client.get_metric_history(run.info.run_id, "cost")
        assert {point.step: point.value for point in history} == {step: 100 / step for step in range(1, folds + 1)}


@pytest.mark.slow
def test_a_callback_that_fails_or_is_none_is_an_error(running_ray, tmp_path):
    class Failing(tune.Callback):
        def on_trial_result(self, **info):
            raise PermissionError("no token")

    with pytest.raises(SweepError, match="PermissionError: no token"):
        race([Failing()], tmp_path / "ray.log")
    with pytest.raises(InputError, match=r"ray\.tune\.Callback"):
        race([print], None)
