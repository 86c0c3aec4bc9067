"""A scorer that reads per-row values is raced and corrected on its fold scores."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

from benchmarks.scorer_coverage import SCENARIOS, compute_savings, measure_coverage
from higgs_tune import SweepCV, SweepWarning
from higgs_tune.estimators.row_dependence import depends_only_on_counts
from tests.test_api import own_cost
from tests.test_grid_search import table

pytestmark = pytest.mark.filterwarnings("ignore::higgs_tune.SweepWarning")
X, LABELS = table(1000, share=0.2)
Y = pd.Series(LABELS)
AMOUNTS = np.random.default_rng(0).lognormal(3, 1.5, len(Y))


def score_by_index(y_true, y_pred):
    return compute_savings(y_true, y_pred, AMOUNTS[y_true.index])


def score_first_alerts(y_true, y_pred):
    return np.sum(np.asarray(y_true)[np.flatnonzero(y_pred)[:50]])


def score_above_precision(y_true, y_pred):
    return score_by_index(y_true, y_pred) * (np.mean(np.asarray(y_true)[y_pred == 1]) > 0.8)


def score_one_fold_only(y_true, y_pred):
    return compute_savings(y_true, y_pred, AMOUNTS[:200])


def score_auc(model, x, y):
    return metrics.roc_auc_score(y, model.predict_proba(x)[:, 1])


def score_ignoring_weights(y_true, y_pred, sample_weight=None):
    return np.mean(y_true == y_pred)


@pytest.mark.parametrize(
    ("function", "sample_weight", "expected"),
    [
        (own_cost, None, True),
        (own_cost, AMOUNTS, True),
        (own_cost, AMOUNTS - 5, True),
        (lambda y_true, y_pred: metrics.fbeta_score(y_true, y_pred, beta=2), None, True),
        (score_by_index, None, False),
        (score_first_alerts, None, False),
        (score_above_precision, None, False),
        (score_one_fold_only, None, False),
        (compute_savings, AMOUNTS, False),
        (score_ignoring_weights, AMOUNTS, False),
    ],
)
def test_probe_separates_count_scorers_from_row_scorers(function, sample_weight, expected):
    assert depends_only_on_counts(metrics.make_scorer(function), Y, sample_weight) is expected


def test_race_equals_that_of_an_opaque_callable():
    grid = {"priors": [[1 - prior, prior] for prior in (0.001, 0.3, 0.6, 0.8)]}
    scorer = metrics.make_scorer(score_by_index)
    actual = SweepCV(GaussianNB(), grid, scoring=scorer, n_jobs=1).fit(X, Y)
    opaque = SweepCV(GaussianNB(), grid, scoring=lambda model, x, y: scorer(model, x, y), n_jobs=1).fit(X, Y)
    assert actual.cv_results_["n_splits_scored"].tolist() == opaque.cv_results_["n_splits_scored"].tolist()
    assert actual.corrected_ == opaque.corrected_
    assert actual.best_params_ == GridSearchCV(GaussianNB(), grid, scoring=scorer).fit(X, Y).best_params_


@pytest.mark.parametrize("scoring", [metrics.make_scorer(score_by_index), metrics.make_scorer(own_cost)])
def test_few_signal_rows_are_not_quotable(scoring):
    with pytest.warns(SweepWarning, match="too few for an interval of this scorer"):
        search = SweepCV(GaussianNB(), {}, scoring=scoring, cv=3, n_jobs=1).fit(X[:60], Y[:60])
    assert search.corrected_["quotable"] is False


@pytest.mark.slow
@pytest.mark.parametrize("name", ["amounts by index", "amounts as sample_weight"])
def test_intervals_cover_the_true_score(name):
    coverage, quotable_fraction = measure_coverage(SCENARIOS[name], range(50))
    assert coverage >= 0.9 and quotable_fraction > 0.7


@pytest.mark.parametrize(("late_slope", "expected_flag"), [(1, "time_order"), (-1, "drift")])
def test_forward_split_uses_the_fold_scorer(late_slope, expected_flag):
    slopes = np.where(np.arange(len(Y)) < 800, 1, late_slope)
    frame = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=len(Y)), "a": X[:, 2] + 2 * slopes * Y})
    pipeline = make_pipeline(make_column_transformer(("passthrough", ["a"])), GaussianNB())
    cv = KFold(10, shuffle=True, random_state=0)
    search = SweepCV(pipeline, {}, scoring=score_auc, cv=cv, n_jobs=1).fit(frame, Y)
    assert [flag.kind for flag in search.run_.flags] == [expected_flag]
    assert search.corrected_["quotable"] is (expected_flag == "time_order")
