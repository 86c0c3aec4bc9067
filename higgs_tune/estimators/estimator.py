"""A scikit-learn classifier or pipeline as a family. It holds the user's X and y, which it hands on untouched."""

from collections.abc import Sequence
from contextlib import nullcontext
from numbers import Integral
from typing import Any

import joblib
from sklearn.base import ClassifierMixin, clone
from sklearn.pipeline import Pipeline

from higgs_tune.data.shards import Shards
from higgs_tune.estimators import answers
from higgs_tune.estimators.fit_arguments import copy_fit_arguments, has_shared_state
from higgs_tune.estimators.prefixes import PREFIXES, class_name
from higgs_tune.estimators.scorers import Scoring
from higgs_tune.estimators.steps import StageCache, last_step, size_of, with_weights_for_last_step
from higgs_tune.estimators.work import Inputs, score_unit
from higgs_tune.models.family import Params, Predictor, Setting, State, Training
from higgs_tune.provenance.fingerprint import hash_data
from higgs_tune.runs.store import FoldResult
from higgs_tune.search.plan import Plan
from higgs_tune.search.space import Grid, Range
from higgs_tune.search.units import Unit
from higgs_tune.search.work import SelfScoring

_FORESTS = ("sklearn.RandomForestClassifier", "sklearn.ExtraTreesClassifier")
# These fit outside the GIL, and draw from no generator that threads would share.
_THREADED = (
    *_FORESTS,
    "sklearn.GradientBoostingClassifier",
    "sklearn.KNeighborsClassifier",
    "xgboost.XGBClassifier",
    "lightgbm.LGBMClassifier",
)


class Estimator(SelfScoring):
    advice = "try another estimator, or weight the classes"
    calibrated = False
    libraries = ("sklearn", "numpy", "scipy")

    def __init__(self, inputs: Inputs, scoring: Scoring, grids: Sequence[Grid]) -> None:
        self.inputs, self.scoring, self.stages = inputs, scoring, StageCache()
        self.name = type(inputs.estimator).__name__
        endings = last_steps(inputs.estimator, grids)
        prefixes = [(path, PREFIXES[class_name(last)]) for path, last in endings if class_name(last) in PREFIXES]
        self._grows = {path + prefix.axis: prefix.grows for path, prefix in prefixes}
        self.shared = tuple(self._grows)
        sets_probability = any(name.endswith("probability") for grid in grids for name in grid)
        is_thread_safe = not sets_probability and not has_shared_state(inputs.fit_arguments)
        self.releases_gil = is_thread_safe and all(_fits_in_threads(last) for _, last in endings)
        self._bytes = size_of(inputs.x)

    @property
    def identity(self) -> str:
        return f"{self.name} with X and y {hash_data((self.inputs.x, self.inputs.y))[:16]}"

    def get_definition(self) -> dict[str, Any]:
        inputs = self.inputs
        scoring = self.scoring
        estimator = clone(inputs.estimator)
        definition: dict[str, Any] = {"class of the estimator": type(estimator)}
        definition |= {f"parameter {name}": value for name, value in vars(estimator).items()}
        definition |= {f"fit argument {name}": value for name, value in inputs.fit_arguments.items()}
        for name, scorer in scoring.scorers.items():
            # A scorer that calls the estimator's own `score` holds the user's instance, which may have been fitted.
            definition[f"scorer {name!r}"] = None if type(scorer).__name__ == "_PassthroughScorer" else scorer
        return definition | {
            "arguments of the scorers": inputs.score_arguments,
            "scorer that refit names": scoring.leading,
            "signal class": scoring.signal,
            "response method": scoring.methods,
            "seed of unseeded estimators": inputs.seed,
            "error_score": inputs.error_score,
            "return_train_score": inputs.train_scores,
        }

    def score_unit(self, plan: Plan, shards: Shards, unit: Unit) -> FoldResult:
        return score_unit(self.inputs, self.scoring, self.stages, shards, unit)

    def refit(self, params: Params) -> Any:
        """On all rows, with the estimator's own threads. A forest without any gets ours, and grows the same trees."""
        model, cpus = self.inputs.configured(params), self.inputs.cpus
        arguments = with_weights_for_last_step(model, copy_fit_arguments(self.inputs.fit_arguments))
        is_forest = class_name(last_step(model)[1]) in _FORESTS
        with joblib.parallel_config("threading", n_jobs=cpus) if is_forest and cpus > 1 else nullcontext():
            model.fit(self.inputs.x, self.inputs.y, **arguments)
        return model

    def cut(self, params: Params, setting: Setting) -> float:
        return answers.own_cut(self.inputs.configured(params), self.scoring.methods)

    def effort(self, params: Params) -> float:
        return float(max(self._sizes(params, growing=True), default=100))

    def complexity(self, params: Params) -> tuple[float, ...]:
        return self.effort(params), -max(self._sizes(params, growing=False), default=0)

    def _sizes(self, params: Params, growing: bool) -> list[int]:
        names = [name for name, grows in self._grows.items() if grows == growing]
        return [int(params[name]) for name in names if is_size(params.get(name))]

    def memory(self, rows: int, features: int, params: Params) -> int:
        return 4 * self._bytes

    def fit(self, train: Training, params: Params) -> State:
        raise NotImplementedError("an estimator is fitted on the user's own X, by `score_unit` and `refit`")

    def predictor(self, state: State, params: Params) -> Predictor:
        raise NotImplementedError("an estimator makes its own predictions")


def last_steps(estimator: Any, grids: Sequence[Grid]) -> list[tuple[str, Any]]:
    """Every estimator that may end the model, with the prefix of its parameters."""
    path, last = last_step(estimator)
    endings = [(path, last)]
    for grid in grids:
        for name, axis in grid.items():
            if isinstance(axis, Range) or not (path.startswith(f"{name}__") or name == "steps"):
                continue
            for value in axis:
                inner, last = last_step(Pipeline(value) if name == "steps" else value)
                endings.append((inner if name == "steps" else f"{name}__{inner}", last))
    return endings


def scores_by_accuracy(estimator: Any, grids: Sequence[Grid]) -> bool:
    """Whether the estimator's own `score` is its accuracy in every cell."""
    plain = type(estimator) is Pipeline or not isinstance(estimator, Pipeline)
    return plain and all(_has_usual_score(last) for _, last in last_steps(estimator, grids))


def _has_usual_score(model: Any) -> bool:
    """kNN overrides it only to let X be None."""
    inherited = getattr(type(model), "score", None) is ClassifierMixin.score
    return inherited or class_name(model) == "sklearn.KNeighborsClassifier"


def _fits_in_threads(model: Any) -> bool:
    return class_name(model) in _THREADED or (class_name(model) == "sklearn.SVC" and model.probability is not True)


def is_size(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) > 0
