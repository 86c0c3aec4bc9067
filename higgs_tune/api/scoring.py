"""What `scoring`, `refit` and `cut` ask for, where the estimator is scikit-learn's."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from higgs_tune.api.arguments import (
    metric_options,
    metric_settings,
    require_used,
)
from higgs_tune.api.labels import Labels
from higgs_tune.api.routing import Routed
from higgs_tune.caller_warnings import warn_caller
from higgs_tune.data.events import class_sums
from higgs_tune.data.labels import choose_signal
from higgs_tune.errors import InputError, listing
from higgs_tune.estimators import scorers
from higgs_tune.estimators.metrics import ANY, OURS, ScorerMetric
from higgs_tune.estimators.scorers import MetricScorer, Scorer, Scoring
from higgs_tune.scoring.confusion import FORMULAS
from higgs_tune.scoring.metrics import Metric

if TYPE_CHECKING:
    from higgs_tune.api.search import SweepCV


@dataclass(frozen=True)
class Scorers:
    given: dict[str, Any]  # the user's `scoring`, by name
    by_name: dict[str, Scorer]
    several: bool  # a callable may yet turn out to give several
    leading: str | None  # the score that `refit` names
    settings: Metric  # the cost and the cut

    @classmethod
    def of(cls, search: SweepCV, labels: Labels, weight: Any) -> Scorers:
        given, options = scorers.named_scorings(search.scoring), metric_options(search)
        several = not (search.scoring is None or isinstance(search.scoring, str) or callable(search.scoring))
        leading, theirs = _leading(search, given, several), their_scorers(search, labels)
        require_used(options, [given[name] for name in given if name not in theirs])
        settings = metric_settings(search, labels, weight, "own" if theirs or several else "tuned")
        by_name = {name: theirs.get(name) or _our_scorer(given[name], settings, options, labels) for name in given}
        return cls(given, by_name, several, leading, settings)

    @property
    def raced(self) -> str | None:
        return self.leading if self.several else ANY

    @property
    def races_by_our_metric(self) -> bool:
        return self.raced is not None and isinstance(self.by_name[self.raced], MetricScorer)

    @property
    def has_our_metric(self) -> bool:
        return any(isinstance(scorer, MetricScorer) for scorer in self.by_name.values())

    def for_folds(self, routed: Routed, y: Any, labels: Labels, own_is_accuracy: bool) -> Scoring:
        """Split by event where that can be done. `own_is_accuracy` speaks of the estimator's own `score`."""
        plain = {name: arguments.keys() <= {"sample_weight"} for name, arguments in routed.score.items()}
        asked = dict(self.by_name)
        for name, scorer in self.by_name.items():
            if isinstance(scorer, MetricScorer):
                weight = routed.score[name].get("sample_weight", np.ones(len(labels.values)))
                asked[name] = replace(scorer, yields=tuple(class_sums(labels.is_signal, weight).tolist()))
            elif self.given[name] is None and own_is_accuracy and plain[name]:
                asked[name] = scorers.ACCURACY
        if self.raced is not None and plain[self.raced]:
            weight = routed.score[self.raced].get("sample_weight")
            found = scorers.split_by_event(asked[self.raced], self.settings, labels.signal, y, weight)
            if found and found[2] in labels.classes.tolist():
                metric, methods, signal = found
                return Scoring(metric, asked, self.leading, signal, methods)
        return Scoring(scorers.unknown_metric(self.settings), asked, self.leading, labels.signal, ())


def _leading(search: SweepCV, named: dict[str, Any], several: bool) -> str | None:
    if search.refit is False or callable(search.refit):
        return None
    leading = search.refit if isinstance(search.refit, str) else ANY
    if several and not (isinstance(search.refit, str) and leading in named):
        raise InputError(f"with several scorers, refit names one of {listing(named)}, or is False or a callable")
    return leading


def their_scorers(search: SweepCV, labels: Labels | None) -> dict[str, Scorer]:
    """A scorer of one class, such as f1, takes 1 for it, unless y has no 1 or `positive` names another."""
    signal = 1 if search.positive is None else search.positive
    if labels is not None and signal not in labels.classes.tolist():
        signal = labels.classes.tolist()[1]
    named, options = scorers.named_scorings(search.scoring), metric_options(search)
    return {
        name: scorers.their_scorer(search.estimator, scoring, signal)
        for name, scoring in named.items()
        if not scorers.is_ours(scoring, options)
    }


def follows_sklearn_rule(search: SweepCV) -> bool:
    """Return whether nothing of ours depends on which class is the signal: no metric, and no cost of a miss."""
    if search.cut == "tuned" and search.fn_cost is not None:
        return False
    options = metric_options(search)
    return not any(scorers.is_ours(scoring, options) for scoring in scorers.named_scorings(search.scoring).values())


def warn_about_scored_class(search: SweepCV, labels: Labels) -> None:
    """Warn if a scorer of one class falls back to the greater label, and our rule would choose the other."""
    classes = labels.classes.tolist()
    if search.positive is not None or 1 in classes:
        return
    options = metric_options(search)
    scorings = scorers.named_scorings(search.scoring).values()
    names = [name for name in scorings if name in scorers.OF_ONE_CLASS and not scorers.is_ours(name, options)]
    row_counts = {label: int(np.count_nonzero(labels.values == label)) for label in classes}
    if names and choose_signal(row_counts) == classes[0]:
        warn_caller(
            f"{listing(names)} scores the greater label, {classes[1]!r}; "
            f"pass positive={classes[0]!r} to score the other class, or positive={classes[1]!r} to confirm."
        )


def _our_scorer(name: str, settings: Metric, options: dict[str, float], labels: Labels) -> MetricScorer:
    metric = scorers.our_metric(name, settings, options)
    return MetricScorer(metric, labels.signal, scorers.methods_for(metric))


def with_tuned_cut(search: SweepCV, scoring: Scoring, several: bool) -> Scoring:
    metric = scoring.metric
    if several or isinstance(metric, ScorerMetric):
        names = dict.fromkeys([*OURS, *(name.removesuffix("_score") for name in FORMULAS)])
        raise InputError(f"cut='tuned' needs one scorer: a metric of ours, or one of {listing(names)}")
    if metric.tuned and search.return_train_score:
        raise InputError("return_train_score needs cut='own', since a tuned cut is known only after all folds")
    return replace(scoring, scorers={}) if metric.tuned else scoring
