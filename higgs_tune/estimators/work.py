"""What a worker does for an estimator: fit a trial's cells on one split, and ask the user's scorers."""

import socket
import time
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import clone

from higgs_tune.data.shards import Shards
from higgs_tune.engines.feedback import one_line
from higgs_tune.errors import InputError
from higgs_tune.estimators import answers, prefixes, steps
from higgs_tune.estimators.answers import Answers
from higgs_tune.estimators.fit_arguments import copy_fit_arguments
from higgs_tune.estimators.metrics import ANY
from higgs_tune.estimators.scorers import Scoring, reads_answers_only
from higgs_tune.estimators.seeding import seed_estimator
from higgs_tune.estimators.tallies import Judge, tally_of_score
from higgs_tune.models.family import Params
from higgs_tune.models.threads import end_if_cancelled
from higgs_tune.runs.store import FoldResult, Tally
from higgs_tune.runs.tallies import DIVERGED_TALLY
from higgs_tune.search.units import Cell, Unit


@dataclass(frozen=True, eq=False)
class Inputs:
    """What the user handed to SweepCV."""

    estimator: Any
    x: Any
    y: Any
    fit_arguments: dict[str, Any]
    score_arguments: dict[str, dict[str, Any]]  # by scorer
    error_score: float | str
    train_scores: bool
    cpus: int
    seed: int | None = None  # for each `random_state` that is None, in grid values too

    def configured(self, params: Params) -> Any:
        return seed_estimator(clone(self.estimator).set_params(**clone(params, safe=False)), self.seed)


@dataclass(frozen=True)
class Sharing:
    """Cells share whatever has the same key."""

    fit: str
    steps: tuple[str, ...]  # for each leading step of a pipeline
    size: int | None = None  # the trees of the fit that this cell takes


@dataclass(frozen=True)
class EstimatorCell(Cell):
    """`own` holds the user's values, and `params` shows them."""

    sharing: Sharing = field(compare=False)


def score_unit(inputs: Inputs, scoring: Scoring, stages: steps.StageCache, shards: Shards, unit: Unit) -> FoldResult:
    started, split = time.perf_counter(), Split(inputs, scoring, stages, shards, unit.split)
    fits: dict[str, list[EstimatorCell]] = {}
    for cell in unit.cells:
        assert isinstance(cell, EstimatorCell)
        fits.setdefault(cell.sharing.fit, []).append(cell)
    tallies: dict[str, Tally] = {}
    for cells in fits.values():
        end_if_cancelled()
        tallies |= split.score_fit(sorted(cells, key=lambda cell: -(cell.sharing.size or 0)))
    totals = split.judge.totals() if split.judge else np.zeros(0)
    return FoldResult(unit.split, tallies, totals, split.kept, time.perf_counter() - started, socket.gethostname())


class Split:
    def __init__(self, inputs: Inputs, scoring: Scoring, stages: steps.StageCache, shards: Shards, number: int) -> None:
        self.inputs, self.scoring, self.stages, self.number = inputs, scoring, stages, number
        training, held_out = shards.split_rows(number)
        self.training = steps.Subset(inputs.x, inputs.y, training, training)
        self.held_out = steps.Subset(inputs.x, inputs.y, held_out, training)
        self.judge = Judge(scoring.metric, shards, held_out) if scoring.methods else None
        self.kept: dict[str, tuple[float, bytes]] = {}  # as a FoldResult's scores
        self._constant: float | None = None

    def score_fit(self, cells: Sequence[EstimatorCell]) -> Iterator[tuple[str, Tally]]:
        """The cells come with the largest first."""
        started, largest = time.perf_counter(), cells[0].sharing.size or 1
        try:
            fitted = self._fit(cells[0])
        except Exception as error:
            if self.inputs.error_score == "raise":
                raise
            extras = {"fit_time": time.perf_counter() - started, "score_time": 0.0, "error": one_line(error)}
            tally = DIVERGED_TALLY if self.judge else tally_of_score(float(self.inputs.error_score))
            yield from ((cell.key, replace(tally, extras=extras)) for cell in cells)
            return
        last = steps.last_step(fitted.model)[1]
        prefix = prefixes.PREFIXES[prefixes.class_name(last)] if len(cells) > 1 else None
        served = len(cells) if prefix and prefix.serves(last, fitted.held_out) else 1
        for cell in cells[:served]:
            size, seconds = cell.sharing.size or 1, fitted.seconds
            if prefix and size < largest:
                prefix.shorten(last, size)
                setattr(last, prefix.axis, size)
                seconds *= size / largest if prefix.grows else 1
            yield cell.key, self._score(cell, fitted, {"fit_time": fitted.shared_seconds + seconds})
        if cells[served:]:
            yield from self.score_fit(cells[served:])

    def _fit(self, cell: EstimatorCell) -> steps.Fitted:
        model = self.inputs.configured(cell.own)
        if self.inputs.cpus > 1:
            _keep_to_one_thread(model, cell.own)
        arguments = steps.with_weights_for_last_step(model, copy_fit_arguments(self.inputs.fit_arguments))
        if not cell.sharing.steps:
            return steps.fit_whole(model, self.training, self.held_out, arguments)
        keys = [(self.number, key) for key in cell.sharing.steps]
        return steps.fit_in_steps(model, self.training, self.held_out, arguments, keys, self.stages)

    def _score(self, cell: Cell, fitted: steps.Fitted, extras: dict[str, Any]) -> Tally:
        started, said = time.perf_counter(), Answers(fitted.last, fitted.held_out)
        extras["test"], extras["several"] = self._ask_scorers(fitted.model, said, self.held_out)
        value = self._leading_value(extras["test"], extras["several"])
        scores = self._row_scores(said) if self.judge else None
        extras["score_time"] = time.perf_counter() - started
        if self.inputs.train_scores:
            on_training = Answers(fitted.model, self.training.x(fitted.model))
            extras["train"], _ = self._ask_scorers(fitted.model, on_training, self.training)

        if self.judge is None:
            return replace(tally_of_score(value or 0.0), extras=extras)
        if scores is None or not np.isfinite(value or 0.0):
            return replace(DIVERGED_TALLY, extras=extras)
        terms = None
        if self.scoring.metric.name == ANY and value is not None:
            terms, extras["one_event"] = self.judge.linear_terms(scores, value, lambda row: self._flipped(said, row))
            extras["constant"] = self._best_constant(said)
        tally, loss = self.judge.tally(scores, answers.own_cut(said, self.scoring.methods), value, terms)
        self.kept[cell.key] = loss, scores.astype("<f8").tobytes()
        return replace(tally, extras=extras)

    def _ask_scorers(self, model: Any, said: Answers, part: steps.Subset) -> tuple[dict[str, float], bool]:
        """Their values by name, and whether a scorer gave a dict of them."""
        values = {}
        for name, scorer in self.scoring.scorers.items():
            judged, x = (said, None) if reads_answers_only(scorer) else (model, part.x(model))
            try:
                value = scorer(judged, x, part.y, **part.arguments(self.inputs.score_arguments[name]))
            except Exception as error:
                self._scoring_failed(error)
                value = self.inputs.error_score
            if isinstance(value, dict) and list(self.scoring.scorers) == [ANY]:
                return {key: _number(key, each) for key, each in value.items()}, True
            values[name] = _number(name, value)
        return values, False

    def _leading_value(self, values: dict[str, float], several: bool) -> float | None:
        leading = self.scoring.leading
        if several and leading is not None and leading not in values:
            raise InputError(f"with several scores, refit names one of {list(values)}, or is False or a callable")
        return values.get(leading or "", None if several else values.get(ANY))

    def _row_scores(self, said: Answers) -> np.ndarray | None:
        try:
            scores = answers.signal_scores(said, None, self.scoring.signal, self.scoring.methods)
            if np.isnan(scores).any():
                raise ValueError("the estimator gave NaN scores")
        except Exception as error:
            if not self.scoring.scorers:  # or they have said so
                self._scoring_failed(error)
            return None
        return scores

    def _flipped(self, said: Answers, row: int) -> float:
        """The leading scorer's value, had the model called one row the other class."""
        called = np.array(said.predict(None))
        called[row] = said.classes_[int(called[row] == said.classes_[0])]
        return self._value_of(said, called)

    def _best_constant(self, said: Answers) -> float:
        """The leading scorer's value for calling all rows one class but the first: scorers warn of an unused class."""
        if self._constant is None:
            is_first = np.arange(len(self.held_out.rows)) == 0
            values = [self._value_of(said, said.classes_[chosen.astype(int)]) for chosen in (is_first, ~is_first)]
            self._constant = float(np.fmax.reduce(values))
        return self._constant

    def _value_of(self, said: Answers, called: np.ndarray) -> float:
        name = self.scoring.raced
        arguments = self.held_out.arguments(self.inputs.score_arguments[name])
        try:
            return float(
                self.scoring.scorers[name](Answers(said, None, {"predict": called}), None, self.held_out.y, **arguments)
            )
        except Exception:  # then the race has no error for this cell, and lets it go on
            return np.nan

    def _scoring_failed(self, error: Exception) -> None:
        if self.inputs.error_score == "raise":
            raise error
        warnings.warn(f"Scoring failed, so the split scores {self.inputs.error_score}: {one_line(error)}", stacklevel=1)


def _number(name: str, value: Any) -> float:
    if not (isinstance(value, Real) or getattr(value, "size", None) == 1):
        raise InputError(f"scoring must return a number, but {name!r} gave {type(value).__name__}")
    return float(np.asarray(value).item())


def _keep_to_one_thread(model: Any, params: Params) -> None:
    """Each core has a fit of its own. Without `n_jobs`, only LightGBM overrides the engine's limit."""
    names = {name for name, value in model.get_params().items() if name.split("__")[-1] == "n_jobs" and value}
    path, last = steps.last_step(model)
    if prefixes.class_name(last) == "lightgbm.LGBMClassifier":
        names.add(f"{path}n_jobs")
    model.set_params(**dict.fromkeys(names - params.keys(), 1))
