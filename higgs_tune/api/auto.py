"""`higgs-tune auto` as a scikit-learn classifier."""

from numbers import Real
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags

from higgs_tune.api.advice import errors_in_python, translate_flags
from higgs_tune.api.classifier import FamilyClassifier, record_features
from higgs_tune.api.for_families import family_inputs
from higgs_tune.api.labels import Labels, require_unmasked
from higgs_tune.api.results import describe_corrected
from higgs_tune.api.search import SweepCV
from higgs_tune.api.sweep_warnings import warn_about_data, warn_about_result
from higgs_tune.api.unused_parameters import find_unused_by_family, warn_about_unused
from higgs_tune.commands.auto import AutoSweep, Clock
from higgs_tune.data.events import DEFAULT_MISSING
from higgs_tune.engines import EngineOptions
from higgs_tune.errors import InputError
from higgs_tune.estimators.scorers import MetricScorer
from higgs_tune.runs.result import CellResult, Result
from higgs_tune.search.auto import AutoProposer
from higgs_tune.search.plan import Plan
from higgs_tune.search.race import Race
from higgs_tune.search.space import Range
from higgs_tune.search.units import Engine
from higgs_tune.selection.out_of_fold import OutOfFold


class _PythonAutoSweep(AutoSweep):
    """Its flags name parameters, not options, in the run directory too."""

    def _result(self, cells: list[CellResult], race: Race, winner: OutOfFold, engine: Engine) -> Result:
        return translate_flags(super()._result(cells, race, winner, engine))


class AutoClassifier(FamilyClassifier):
    """Searches XGBoost's settings for `budget` seconds, and keeps the best model or blend with a tuned cut.

    `axes` replace or add to the space, as lists or a `Range` by name. The other parameters are those of `SweepCV`.
    docs/auto.md has the details.
    """

    scorer_: MetricScorer

    def __init__(
        self,
        budget: float = 120,
        *,
        scoring: str | None = None,
        fn_cost: float | None = None,
        at_fpr: float | None = None,
        at_efficiency: float | None = None,
        background_error: float | None = None,
        cut: str | None = None,
        axes: dict[str, Any] | None = None,
        cv: int | float = 5,
        duplicates: str | None = None,
        positive: Any = None,
        missing: float | None = float(DEFAULT_MISSING),
        categorical: Any = None,
        seed: int | None = None,
        n_jobs: int | None = None,
        engine: str = "auto",
        out: str | Path | None = None,
    ) -> None:
        self.budget, self.scoring, self.fn_cost, self.at_fpr = budget, scoring, fn_cost, at_fpr
        self.at_efficiency, self.background_error, self.cut, self.axes = at_efficiency, background_error, cut, axes
        self.cv, self.duplicates, self.positive, self.missing = cv, duplicates, positive, missing
        self.categorical, self.seed, self.n_jobs, self.engine, self.out = categorical, seed, n_jobs, engine, out

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:  # type: ignore[override]
        clock = Clock()
        shared = self.get_params(deep=False)
        budget, axes = shared.pop("budget"), shared.pop("axes") or {}
        if not (isinstance(budget, Real) and 1 <= float(budget) < np.inf):
            raise InputError(f"budget is a number of seconds, at least 1, not {budget!r}")
        if not isinstance(self.cv, Real):
            raise InputError(f"cv is a number of folds, or a share to hold out, not {self.cv!r}; pass groups to fit")
        for name, axis in axes.items():
            if not isinstance(axis, list | tuple | Range) or not axis:
                raise InputError(f"the axis {name!r} needs a list of one value or more, or a Range")

        require_unmasked(sample_weight=sample_weight, groups=groups)
        settings, labels = SweepCV("xgb", **shared), Labels.of(y, self.positive)
        with errors_in_python():
            events, metric, splitting = family_inputs(settings, X, labels, sample_weight, groups)
            proposer = AutoProposer(events, axes, (), clock.started, float(budget))
            sweep = _PythonAutoSweep(Plan(proposer, metric, splitting, seed=self.seed or 0), events, clock)
            options = EngineOptions(self.engine, settings._cpus())
            warn_about_unused(settings, find_unused_by_family(settings, sweep.plan))
            warn_about_data(sweep.setup.data, sweep.flags)
            result, model = sweep.run(Path(self.out) if self.out else None, options)

        self.run_, self.cut_, self.corrected_ = result, result.cut.value, describe_corrected(result)
        self.members_, self.ended_early_ = result.winner.members, result.ended_early
        self.scorer_ = MetricScorer(metric, labels.signal, (), self.cut_, False)
        record_features(self, X)
        self.holding(model, labels)
        warn_about_result(result, sweep.flags)
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """By `scoring`. Greater is better, so a cost is negated."""
        require_unmasked(y=y, sample_weight=sample_weight)
        return self.scorer_(self, X, y, sample_weight=sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.non_deterministic = True  # how far a search gets depends on the clock
        tags.classifier_tags.multi_class = False
        return tags
