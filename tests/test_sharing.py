"""Fits that SweepCV shares on a user's estimator equal separate ones, and are in fact shared."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.callback import FitCallback
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier

from higgs_tune import SweepCV
from higgs_tune.estimators import steps
from tests.test_grid_search import assert_same, table

pytestmark = pytest.mark.filterwarnings("ignore")
X, Y = table(200)
SIZES = [4, 1, 12]


def lightgbm(**params):
    return pytest.importorskip("lightgbm").LGBMClassifier(verbose=-1, n_jobs=1, min_child_samples=5, **params)


def xgboost(**params):
    return XGBClassifier(n_jobs=1, max_depth=3, **params)


def fits(search):
    return sum(host["fits"] for host in search.run_.work.values())


def last_digits(model, x, y):
    """Shows any change in any probability, and is handed the model itself."""
    return {"sum": model.predict_proba(x)[:, 1] @ np.arange(len(y)), "called": model.predict(x).sum()}


STOPS_SOON = {"n_iter_no_change": 1, "learning_rate": 0.9, "random_state": 0}
SHARED = {
    "forest": lambda: ensemble.RandomForestClassifier(class_weight="balanced_subsample", random_state=0),
    "extra trees": lambda: ensemble.ExtraTreesClassifier(random_state=np.random.RandomState(0)),
    "boosting": lambda: ensemble.GradientBoostingClassifier(subsample=0.7, max_features=2, random_state=0),
    "boosting that stops": lambda: ensemble.GradientBoostingClassifier(**STOPS_SOON),
    "histograms": lambda: ensemble.HistGradientBoostingClassifier(max_features=0.5, random_state=0),
    "histograms that stop": lambda: ensemble.HistGradientBoostingClassifier(early_stopping=True, **STOPS_SOON),
    "adaboost": lambda: ensemble.AdaBoostClassifier(random_state=0),
    "xgboost": lambda: xgboost(subsample=0.7, colsample_bynode=0.5, num_parallel_tree=2),
    "lightgbm": lambda: lightgbm(subsample=0.7, subsample_freq=2, colsample_bytree=0.5),
    "lightgbm that runs out of splits": lambda: lightgbm(min_split_gain=6, learning_rate=0.5),
}


@pytest.mark.parametrize(("name", "in_pipeline"), [*((name, False) for name in SHARED), ("xgboost", True)])
def test_one_fit_serves_every_size(name, in_pipeline):
    model, axis = SHARED[name](), "max_iter" if name.startswith("histograms") else "n_estimators"
    if in_pipeline:
        model, axis = Pipeline([("scale", StandardScaler()), ("inner", Pipeline([("m", model)]))]), f"inner__m__{axis}"
    ours, _ = assert_same(model, {axis: SIZES}, X, Y, cv=2, scoring=last_digits, refit="sum")
    assert fits(ours) == 2 and len(set(ours.cv_results_["mean_test_sum"])) > 1


@pytest.mark.parametrize("algorithm", ["auto", "brute", "ball_tree"])
@pytest.mark.parametrize("decimals", [0, 1, 9])
def test_one_search_serves_every_number_of_neighbours_with_ties_too(algorithm, decimals):
    model = make_pipeline(StandardScaler(), KNeighborsClassifier(algorithm=algorithm))
    axes = {"n_neighbors": [1, 2, 7, 30, 60], "weights": ["uniform", "distance"], "p": [1, 2]}
    grid = {f"kneighborsclassifier__{name}": values for name, values in axes.items()}
    ours, _ = assert_same(model, grid, X.round(decimals), Y, cv=2, scoring="neg_brier_score")
    assert fits(ours) == 8


def test_neighbours_are_searched_once_for_each_fold(monkeypatch):
    asked, search = [], KNeighborsClassifier.kneighbors
    monkeypatch.setattr(KNeighborsClassifier, "kneighbors", lambda *given: asked.append(given[2]) or search(*given))
    SweepCV(KNeighborsClassifier(), {"n_neighbors": [1, 5, 9]}, cv=2, scheduler="none", n_jobs=1).fit(X, Y)
    assert asked == [10, 10]


def test_the_simplest_neighbour_model_is_the_one_with_most_neighbours():
    search = SweepCV(KNeighborsClassifier(), {"n_neighbors": [1, 3, 9]}, cv=2, select="simplest", scheduler="none")
    assert search.fit(X + 100 * Y[:, None], Y).best_params_ == {"n_neighbors": 9}


def test_xgboost_keeps_its_categories_and_names():
    frame = pd.DataFrame({"a": X[:, 0], "kind": pd.Categorical(np.where(X[:, 1] > 0.5, "high", "low"))})
    model = xgboost(enable_categorical=True, monotone_constraints={"a": 1})
    assert fits(assert_same(model, {"n_estimators": SIZES}, frame, Y, cv=2, scoring="neg_log_loss")[0]) == 2


def lightgbm_stopping():
    return {
        "eval_set": [table(seed=1)],
        "callbacks": [pytest.importorskip("lightgbm").early_stopping(1, verbose=False)],
    }


class Renamed(ensemble.ExtraTreesClassifier):
    def fit(self, x, y):
        self.max_depth = self.n_estimators
        return super().fit(x, y)


@pytest.mark.parametrize(
    ("model", "fit"),
    [
        (lambda: xgboost(early_stopping_rounds=1), lambda: {"eval_set": [table(seed=1)], "verbose": False}),
        (lambda: xgboost(booster="dart", rate_drop=0.5), dict),
        (lambda: xgboost(rate_drop=0.5), dict),
        (lambda: xgboost(one_drop=1), dict),
        (lambda: lightgbm(learning_rate=0.9), lightgbm_stopping),
        (lambda: lightgbm(boosting_type="dart", drop_rate=0.5), dict),
        (lambda: lightgbm(num_boost_round=6), dict),
        (lambda: Renamed(random_state=0), dict),
    ],
)
def test_nothing_is_shared_where_a_prefix_would_differ(model, fit):
    ours, _ = assert_same(model(), {"n_estimators": SIZES}, X, Y, fit(), cv=2, scoring="neg_log_loss")
    assert fits(ours) == 6


FITTED = Counter()


class Shift(TransformerMixin, BaseEstimator):
    """It writes to its input, as a step with copy=False does."""

    def __init__(self, name="", by=0):
        self.name, self.by = name, by

    def fit(self, x, y):
        FITTED[self.name] += 1
        self.fitted_ = True
        return self

    def transform(self, x):
        x[:, 0] += self.by * x[:, 3]
        return x


def count_fits(grid):
    pipeline = Pipeline([("a", Shift("a")), ("b", Shift("b")), ("model", LogisticRegression())])
    options = {"cv": 3, "scoring": "neg_log_loss", "refit": False}
    assert_same(pipeline, grid, X, Y, **options)
    FITTED.clear()
    SweepCV(pipeline, grid, scheduler="none", n_jobs=1, **options).fit(X, Y)
    return dict(FITTED)


def test_leading_steps_are_fitted_once_for_each_fold_and_setting(monkeypatch):
    assert count_fits({"a__by": [1, 2], "b__by": [0, 3], "model__alpha": [0.1, 1]}) == {"a": 2 * 3, "b": 4 * 3}
    assert count_fits({"model__alpha": [0.1, 1, 10]}) == {"a": 3, "b": 3}
    monkeypatch.setattr(steps, "CACHE_BYTES", X.nbytes - 1)
    assert count_fits({"model__alpha": [0.1, 1, 10]}) == {"a": 9, "b": 9}


def test_validation_rows_reach_the_last_step_as_the_pipeline_hands_them_on():
    boosting = ensemble.HistGradientBoostingClassifier(early_stopping=True, n_iter_no_change=2, random_state=0)
    x_val, y_val = table(seed=1)
    pipeline, fit = Pipeline([("scale", StandardScaler()), ("m", boosting)]), {"m__X_val": 9 * x_val, "m__y_val": y_val}
    assert_same(pipeline, {"m__max_depth": [2, 3]}, 9 * X, Y, fit, cv=2, scoring="neg_log_loss")


def test_a_pipeline_s_callbacks_see_every_fit():
    seen = []

    class Watching(FitCallback):
        def setup(self, estimator, context):
            seen.append(estimator[-1].alpha)

    pipeline = make_pipeline(StandardScaler(), LogisticRegression()).set_callbacks(Watching())
    SweepCV(pipeline, {"logisticregression__alpha": [0.1, 1]}, cv=3, scheduler="none", n_jobs=1, refit=False).fit(X, Y)
    assert Counter(seen) == {0.1: 3, 1: 3}


def test_a_grid_may_swap_the_last_step():
    pipeline = make_pipeline(StandardScaler(), LogisticRegression())
    forest = ensemble.RandomForestClassifier(random_state=0)
    grid = [
        {"logisticregression": [forest], "logisticregression__n_estimators": SIZES},
        {"logisticregression__alpha": [1]},
    ]
    assert fits(assert_same(pipeline, grid, X, Y, cv=2, scoring="roc_auc")[0]) == 4
