"""The class that users meet."""

import html
import time
from copy import deepcopy
from numbers import Integral
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import MetadataRequest, process_routing
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from higgs_tune.api.advice import errors_in_python
from higgs_tune.api.arguments import metric_options
from higgs_tune.api.classifier import FamilyClassifier, record_features
from higgs_tune.api.for_estimators import estimator_sweep
from higgs_tune.api.for_families import family_sweep
from higgs_tune.api.labels import Labels, classes_at_cut, margins, require_unmasked
from higgs_tune.api.pages import search_lines, search_page
from higgs_tune.api.results import describe_corrected
from higgs_tune.api.routing import is_routing, make_router
from higgs_tune.api.scoring import follows_sklearn_rule, their_scorers
from higgs_tune.api.sweep_warnings import warn_about_data, warn_about_diverged_cells, warn_about_result
from higgs_tune.api.sweeps import TabledSweep
from higgs_tune.data.events import DEFAULT_MISSING
from higgs_tune.engines import EngineOptions
from higgs_tune.engines.machine import granted_cpus
from higgs_tune.errors import InputError, SweepError
from higgs_tune.estimators import answers
from higgs_tune.estimators.estimator import Estimator
from higgs_tune.estimators.metrics import ANY
from higgs_tune.estimators.scorers import MetricScorer, is_ours
from higgs_tune.models.family import Family
from higgs_tune.report.html import render_page


def _offers(method: str) -> Any:
    def check(search: SweepCV) -> bool:
        if not search.refit:
            raise AttributeError(f"{method} needs the refitted winner, and this search has refit=False")
        if method == "signal_scores" or (method in ("predict", "decision_function") and search._tunes_cut):
            return True
        unfitted = FamilyClassifier if search._has_family else search.estimator
        return hasattr(getattr(search, "best_estimator_", unfitted), method)

    return available_if(check)


class SweepCV(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):
    """Takes the place of GridSearchCV and RandomizedSearchCV for two classes. It shares fits and races the cells.

    `estimator` is any scikit-learn classifier or pipeline, a family's name, or a `Family`. Scores follow
    scikit-learn, where greater is better, so a cost or a loss is negated. docs/python.md has the details.
    """

    cut_: float
    best_params_: dict[str, Any]

    def __init__(
        self,
        estimator: Any,
        param_grid: Any = None,
        *,
        param_distributions: Any = None,
        n_iter: int | None = None,
        random_state: Any = None,
        scoring: Any = None,
        refit: Any = True,
        cv: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        pre_dispatch: Any = None,
        error_score: Any = np.nan,
        return_train_score: bool = False,
        scheduler: str = "race",
        select: str = "best",
        trials: int | None = None,
        cut: str | None = None,
        fn_cost: float | None = None,
        at_fpr: float | None = None,
        at_efficiency: float | None = None,
        background_error: float | None = None,
        repeats: int | None = None,
        duplicates: str | None = None,
        positive: Any = None,
        missing: float | None = float(DEFAULT_MISSING),
        categorical: Any = None,
        seed: int | None = None,
        engine: str = "auto",
        callbacks: Any = None,
        out: str | Path | None = None,
    ) -> None:
        self.estimator, self.param_grid, self.param_distributions = estimator, param_grid, param_distributions
        self.n_iter, self.random_state, self.scoring, self.refit, self.cv = n_iter, random_state, scoring, refit, cv
        self.n_jobs, self.verbose, self.pre_dispatch = n_jobs, verbose, pre_dispatch
        self.error_score, self.return_train_score = error_score, return_train_score
        self.scheduler, self.select, self.trials, self.cut, self.fn_cost = scheduler, select, trials, cut, fn_cost
        self.at_fpr, self.at_efficiency, self.background_error = at_fpr, at_efficiency, background_error
        self.repeats, self.duplicates, self.positive, self.missing = repeats, duplicates, positive, missing
        self.categorical, self.seed, self.engine, self.callbacks, self.out = categorical, seed, engine, callbacks, out

    @property
    def _has_family(self) -> bool:
        return isinstance(self.estimator, str | Family)

    @property
    def _tunes_cut(self) -> bool:
        """Whether an estimator's classes come from our cut. A family's model holds its cut itself."""
        if hasattr(self, "run_"):
            return self.run_.cut.tuned and not self._has_family
        by_default = self.cut is None and is_ours(self.scoring, metric_options(self))
        return not self._has_family and (self.cut == "tuned" or by_default)

    def fit(self, X: Any, y: Any = None, *by_row: Any, **params: Any) -> Self:
        """`sample_weight` and `groups` come in that order or by name. Other `params` go to an estimator's `fit`."""
        if len(by_row) > 2:
            raise TypeError("after X and y, fit takes only sample_weight and groups by position")
        given = zip(("sample_weight", "groups"), by_row, strict=False)
        params = {name: values for name, values in given if values is not None} | params
        require_unmasked(sample_weight=params.get("sample_weight"), groups=params.get("groups"))
        labels = Labels.of(y, self.positive, not self._has_family and follows_sklearn_rule(self))
        options = EngineOptions(self.engine, self._cpus(), callbacks=self.callbacks or ())
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        with errors_in_python():
            if self._has_family:
                self._fit_family(X, labels, params, options)
            else:
                self._fit_estimator(X, y, labels, params, options)
        return self

    def _cpus(self) -> int | None:
        if self.n_jobs is None or self.n_jobs == -1:
            return None
        if not isinstance(self.n_jobs, Integral) or self.n_jobs == 0:
            raise InputError(f"n_jobs is a number of cores, or -1 for all, not {self.n_jobs!r}")
        return self.n_jobs if self.n_jobs > 0 else max(1, granted_cpus() + 1 + self.n_jobs)

    def _fit_family(self, X: Any, labels: Labels, params: dict[str, Any], options: EngineOptions) -> None:
        sweep = family_sweep(self, X, labels, params)
        warn_about_data(sweep.setup.data, sweep.flags)
        model = self._run(sweep, options)
        self.classes_, self.signal_, self.multimetric_ = labels.classes, labels.signal, False
        self.scorer_: Any = MetricScorer(sweep.plan.metric, labels.signal, (), self.cut_, sweep.plan.family.signed)
        record_features(self, X)
        if self.refit:
            cell = {name: [value] for name, value in self.best_params_.items()}
            again = {"param_grid": cell, "param_distributions": None, "n_iter": None, "trials": None, "out": None}
            search = SweepCV(**self.get_params(deep=False) | again | {"refit": True})
            self.best_estimator_: Any = FamilyClassifier(search).holding(model, labels)
            self.refit_time_ = sweep.refit_seconds
        warn_about_diverged_cells(self.run_)
        warn_about_result(self.run_, sweep.flags)

    def _fit_estimator(self, X: Any, y: Any, labels: Labels, params: dict[str, Any], options: EngineOptions) -> None:
        sweep, scorers = estimator_sweep(self, X, y, labels, params, options.cpus or granted_cpus())
        estimator, scoring = sweep.plan.estimator, sweep.plan.estimator.scoring
        self._run(sweep, options)
        self.classes_, self.signal_, self.multimetric_ = labels.classes, scoring.signal, sweep.several
        self._methods = scoring.methods if self._tunes_cut else answers.ANY_SCORE
        self.scorer_ = scorers.by_name if scorers.several else scorers.by_name[ANY]
        if scoring.metric.tuned:
            self.scorer_ = MetricScorer(scoring.metric, scoring.signal, scoring.methods, self.cut_)
        if self.refit:
            self._refit_estimator(estimator)
        warn_about_result(self.run_, (), replaces_grid_search=not scorers.has_our_metric)

    def _refit_estimator(self, estimator: Estimator) -> None:
        started = time.perf_counter()
        self.best_estimator_ = estimator.refit(self.best_params_)
        self.refit_time_ = time.perf_counter() - started
        if not self._tunes_cut:
            self.cut_ = answers.own_cut(self.best_estimator_, self._methods) if hasattr(self, "predict") else 0.5
        for name in ("n_features_in_", "feature_names_in_"):
            if hasattr(self.best_estimator_, name):
                setattr(self, name, getattr(self.best_estimator_, name))

    def _run(self, sweep: TabledSweep, options: EngineOptions) -> Any:
        """Keep what the search found, and return a family's model."""
        terminal = None
        if self.verbose:
            from higgs_tune.report.terminal import Terminal

            terminal = Terminal()
        try:
            result, model = sweep.run(Path(self.out) if self.out else None, options, terminal)
        except SweepError as error:
            if self.error_score == "raise" and not self._has_family and error.__cause__:
                raise error.__cause__ from None  # the estimator's own, as from GridSearchCV
            raise
        if terminal:
            terminal.show(search_lines(result, self._has_family))

        self.run_, self.engine_, self.cut_ = result, result.engine, result.cut.value
        self.cv_results_, self.n_splits_, self.fn_cost_ = (
            sweep.cv_results,
            sweep.folds.splits.count,
            result.metric.fn_cost,
        )
        self.corrected_ = describe_corrected(result)
        if sweep.best_index is not None:
            self.best_index_, self.best_params_ = sweep.best_index, self.cv_results_["params"][sweep.best_index]
            if not callable(self.refit):
                self.best_score_ = self.cv_results_[f"mean_test_{sweep.leading}"][sweep.best_index]
        return model

    def _winner(self) -> Any:
        check_is_fitted(self, "best_estimator_")
        return self.best_estimator_

    @_offers("signal_scores")
    def signal_scores(self, X: Any) -> np.ndarray:
        """The scores that `cut_` applies to."""
        winner = self._winner()
        return (
            winner.signal_scores(X)
            if self._has_family
            else answers.signal_scores(winner, X, self.signal_, self._methods)
        )

    @_offers("predict")
    def predict(self, X: Any) -> np.ndarray:
        if self._tunes_cut:
            return classes_at_cut(self.signal_scores(X), self.cut_, self.classes_, self.signal_)
        return self._winner().predict(X)

    @_offers("decision_function")
    def decision_function(self, X: Any) -> np.ndarray:
        """Above 0 where `predict` gives the greater class."""
        if self._tunes_cut:
            return margins(self.signal_scores(X), self.cut_, self.classes_, self.signal_)
        return self._winner().decision_function(X)

    @_offers("predict_proba")
    def predict_proba(self, X: Any) -> np.ndarray:
        return self._winner().predict_proba(X)

    @_offers("predict_log_proba")
    def predict_log_proba(self, X: Any) -> np.ndarray:
        return self._winner().predict_log_proba(X)

    @_offers("score_samples")
    def score_samples(self, X: Any) -> np.ndarray:
        return self._winner().score_samples(X)

    @_offers("transform")
    def transform(self, X: Any) -> Any:
        return self._winner().transform(X)

    @_offers("inverse_transform")
    def inverse_transform(self, X: Any) -> Any:
        return self._winner().inverse_transform(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> float:
        """By the scorer that picked the winner, of what `predict` and `decision_function` give."""
        if not self.refit:
            raise AttributeError("score needs the refitted winner, and this search has refit=False")
        require_unmasked(y=y, sample_weight=sample_weight)
        winner, name = self._winner(), self.refit if isinstance(self.scorer_, dict) else ANY
        if self.multimetric_ and callable(self.refit):
            raise InputError("with several scorers and a callable refit, no one score is the search's; use scorer_")
        scorer = self.scorer_[name] if isinstance(self.scorer_, dict) else self.scorer_
        params = params if sample_weight is None else params | {"sample_weight": sample_weight}
        if is_routing() and not isinstance(scorer, MetricScorer):
            params = process_routing(self, "score", **params)[f"scorer {name}"]["score"]
        value = scorer(winner, X, y, **params)
        return value[self.refit] if isinstance(value, dict) else value

    def get_metadata_routing(self) -> Any:
        if not self._has_family:
            return make_router(self, their_scorers(self, None))
        request = MetadataRequest(owner=self)
        for method, name in ((request.fit, "sample_weight"), (request.fit, "groups"), (request.score, "sample_weight")):
            method.add_request(param=name, alias=True)
        return request

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if self._has_family:
            tags.input_tags.allow_nan = True
        else:
            inner = get_tags(self.estimator)
            tags.input_tags = deepcopy(inner.input_tags)
            tags.classifier_tags = deepcopy(inner.classifier_tags) or tags.classifier_tags
        tags.classifier_tags.multi_class = tags.classifier_tags.multi_label = False
        return tags

    def _html_repr(self) -> str:
        """scikit-learn's hook for notebooks. Once fitted, it shows the report."""
        if not hasattr(self, "run_"):
            return str(super()._html_repr())
        page = html.escape(render_page(search_page(self.run_, self._has_family)))
        return f'<iframe sandbox srcdoc="{page}" style="width: 100%; height: 40rem; border: 0"></iframe>'
