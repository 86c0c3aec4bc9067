"""From `scoring=` to the scorers that are reported, and the metric that cells are raced by."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn import metrics as sklearn_metrics
from sklearn.metrics import check_scoring, get_scorer, get_scorer_names, make_scorer

from higgs_tune.data.events import class_sums
from higgs_tune.errors import InputError, listing
from higgs_tune.estimators import answers
from higgs_tune.estimators.metrics import ANY, BRIER, OURS, ScorerMetric, metric_of_scorer
from higgs_tune.estimators.row_dependence import depends_only_on_counts
from higgs_tune.scoring import terms
from higgs_tune.scoring.confusion import FORMULAS
from higgs_tune.scoring.metrics import METRICS, PARAMETERS, YIELDED, Metric
from higgs_tune.scoring.samples import HeldOut

Scorer = Callable[..., Any]
ACCURACY = get_scorer("accuracy")
OF_ONE_CLASS = ("f1", "precision", "recall", "jaccard", "average_precision")
_NAMED = {name: get_scorer(name) for name in (*OURS, *FORMULAS.keys() - {"recall_score"}, "recall", BRIER)}


@dataclass(frozen=True)
class MetricScorer:
    """One of our metrics as a scorer: greater is better."""

    metric: Metric
    signal: Any
    methods: tuple[str, ...]
    cut: float = 0.5
    signed: bool = False
    yields: tuple[float, float] | None = None  # of the whole table, where a fold's are scaled up to them

    def __call__(self, estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        if self.methods:
            scores = answers.signal_scores(estimator, X, self.signal, self.methods)
        else:
            scores = estimator.signal_scores(X)
        metric, is_signal = self.metric, np.asarray(y).ravel() == self.signal
        weight = np.ones(len(scores)) if sample_weight is None else np.asarray(sample_weight, float)
        if not metric.uses_cut:
            samples = HeldOut(is_signal, weight).sort(scores)
            return -metric.sign * terms.value(samples, metric, self.cut, self.signed)
        if metric.name in YIELDED:
            # Only weighted rows have a Monte Carlo error.
            samples = HeldOut(is_signal, None if sample_weight is None else weight).sort(scores)
            totals = np.array(self.yields) if self.yields else samples.totals(metric)
            return float(-metric.loss(samples.compute_rates(metric, self.cut), totals))
        totals, passed = class_sums(is_signal, weight), class_sums(is_signal, weight * (scores > self.cut))
        return float(-metric.sign * metric.value(passed[0], passed[1], totals))


@dataclass(frozen=True)
class Scoring:
    """How an estimator's cells are judged."""

    metric: Metric
    scorers: Mapping[str, Scorer]  # none where the metric is at a tuned cut, which only all folds together give
    leading: str | None  # the scorer that picks the winner
    signal: Any
    methods: tuple[str, ...]  # that give each row's score; none where the metric has only fold scores

    @property
    def raced(self) -> str:
        """The name of the scorer that cells are raced by."""
        return self.leading if self.leading and self.leading in self.scorers else ANY


def methods_for(metric: Metric) -> tuple[str, ...]:
    if metric.uses_cut:
        return answers.ANY_SCORE if metric.tuned else answers.PREDICT
    return answers.PROBABILITY if metric.name in ("mse", "logloss", BRIER) else answers.RANKING


def is_ours(name: Any, options: Mapping[str, float]) -> bool:
    """A name that both know means scikit-learn's scorer, unless it comes with the option that completes ours."""
    if not (isinstance(name, str) and name in METRICS):
        return False
    return name not in _NAMED or PARAMETERS.get(name) in options


def named_scorings(scoring: Any) -> dict[str, Any]:
    if scoring is None or isinstance(scoring, str) or callable(scoring):
        return {ANY: scoring}
    if not isinstance(scoring, Mapping | list | tuple | set) or not scoring:
        raise InputError(f"scoring takes a name, a callable, or a list or dict of them, not {scoring!r}")
    if not all(isinstance(name, str) for name in scoring) or len(set(scoring)) < len(scoring):
        raise InputError("several scorers need a different name each; give callables in a dict")
    return dict(scoring) if isinstance(scoring, Mapping) else {name: name for name in scoring}


def their_scorer(estimator: Any, scoring: Any, signal: Any = 1) -> Scorer:
    if isinstance(scoring, str) and scoring not in get_scorer_names():
        raise InputError(
            f"there is no scorer {scoring!r}; choose from sklearn.metrics.get_scorer_names() or {listing(METRICS)}"
        )
    if isinstance(scoring, str) and scoring in OF_ONE_CLASS and signal != 1:
        methods = answers.RANKING[:2] if scoring == "average_precision" else "predict"
        return make_scorer(getattr(sklearn_metrics, f"{scoring}_score"), response_method=methods, pos_label=signal)
    return check_scoring(estimator, scoring)


def takes_weights(scorer: Scorer) -> bool:
    if hasattr(scorer, "_accept_sample_weight"):  # scikit-learn's own all take the argument, and pass it on
        return scorer._accept_sample_weight()
    return "sample_weight" in inspect.signature(scorer).parameters


def reads_answers_only(scorer: Scorer) -> bool:
    """Other scorers may look at any part of the estimator, and at the rows."""
    return type(scorer) in (type(ACCURACY), MetricScorer)


def split_by_event(
    scorer: Scorer, settings: Metric, signal: Any, y: Any, sample_weight: Any
) -> tuple[Metric, tuple[str, ...], Any] | None:
    """Return the scorer's metric, the methods that give each row's score, and the class that it takes for signal.

    Return None if the scorer gives only a score for each fold.
    """
    if isinstance(scorer, MetricScorer):
        return scorer.metric, methods_for(scorer.metric), scorer.signal
    parts = _parts(scorer)
    if parts is None:
        return None
    function, sign, options, methods = parts
    label = options.pop("pos_label", 1)
    for name, named in _NAMED.items():
        known = _parts(named)
        metric = metric_of_scorer(name, settings)
        if not known or not metric or (function, sign, options) != known[:3]:
            continue
        if metric.uses_cut and methods == answers.PREDICT:
            return metric, methods_for(metric), label if name in OF_ONE_CLASS else signal
        if not metric.uses_cut and set(methods) <= set(known[3]):
            return metric, methods, label if name in OF_ONE_CLASS else signal
    if methods != answers.PREDICT:
        return None
    is_sklearn_metric = str(getattr(function, "__module__", "")).startswith("sklearn.metrics")
    if is_sklearn_metric or depends_only_on_counts(scorer, y, sample_weight):
        return unknown_metric(settings), methods, signal
    return None


def unknown_metric(settings: Metric) -> Metric:
    return ScorerMetric(ANY, settings.fn_cost, settings.cut)


def _parts(scorer: Any) -> tuple[Any, int, dict[str, Any], tuple[str, ...]] | None:
    """What `make_scorer` was given. It has no public way to tell, and without this a race merely takes longer."""
    try:
        function, sign, options, methods = scorer._score_func, scorer._sign, scorer._kwargs, scorer._response_method
    except AttributeError:
        return None
    if not reads_answers_only(scorer) or any(isinstance(value, np.ndarray) for value in options.values()):
        return None
    options = {name: value for name, value in options.items() if name != "zero_division" or value != 0}
    if options.get("average") == "binary":
        del options["average"]
    if options.get("pos_label", 1) is None:
        del options["pos_label"]
    return function, sign, options, (methods,) if isinstance(methods, str) else tuple(methods)


def our_metric(name: str, settings: Metric, options: Mapping[str, float]) -> Metric:
    own: dict[str, Any] = {option: value for option, value in options.items() if option == PARAMETERS.get(name)}
    return replace(settings, name=name, **own)
