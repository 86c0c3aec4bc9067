"""SweepCV against GridSearchCV and RandomizedSearchCV, which are its oracles."""

import threading
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse, stats
from sklearn import config_context, metrics
from sklearn import model_selection as ms
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import FitFailedWarning
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, MaxAbsScaler, OneHotEncoder, StandardScaler, TargetEncoder
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from higgs_tune import InputError, SweepCV

pytestmark = pytest.mark.filterwarnings("ignore")


def table(rows=120, columns=4, share=0.35, seed=0):
    random = np.random.default_rng(seed)
    y = (random.random(rows) < share).astype(int)
    x = random.normal(size=(rows, columns))
    x[:, :2] += y[:, None]
    return x, y


def assert_same(estimator, grid, x, y, fit=None, peer=ms.GridSearchCV, **options):
    theirs = peer(estimator, grid, **options).fit(x, y, **fit or {})
    ours = SweepCV(estimator, grid, scheduler="none", n_jobs=1, **options).fit(x, y, **fit or {})
    assert [name for name in ours.cv_results_ if name in theirs.cv_results_] == list(theirs.cv_results_)
    for name, column in theirs.cv_results_.items():
        if name == "params":
            assert ours.cv_results_[name] == column
        elif name.startswith("param_"):
            assert (ours.cv_results_[name].tolist(), ours.cv_results_[name].dtype) == (column.tolist(), column.dtype)
        elif name.startswith("std_t"):
            np.testing.assert_allclose(ours.cv_results_[name], column, atol=1e-12, err_msg=name)
        elif not name.endswith("_time"):
            np.testing.assert_array_equal(ours.cv_results_[name], column, err_msg=name)
    for name in ("best_index_", "best_score_", "best_params_", "n_splits_", "multimetric_", "n_features_in_"):
        np.testing.assert_equal(getattr(ours, name, "absent"), getattr(theirs, name, "absent"), name)
    for method in ("predict", "predict_proba", "predict_log_proba", "decision_function", "transform"):
        assert hasattr(ours, method) == hasattr(theirs, method), method
        if hasattr(theirs, method):
            np.testing.assert_array_equal(getattr(ours, method)(x), getattr(theirs, method)(x))
    return ours, theirs


def cost(y, called, sample_weight=None):
    return np.average((called != y) * np.where(y == max(y), 5, 1), weights=sample_weight)


def by_callable(estimator, x, y):
    return estimator.score(x, y) - 1e-3 * len(estimator.get_params())


def two_scores(estimator, x, y):
    return {"right": estimator.score(x, y), "wrong": 1 - estimator.score(x, y)}


MODELS = [
    (LogisticRegression(), {"alpha": np.logspace(3, -1, 3), "class_weight": [None, "balanced", {0: 1, 1: 3}]}),
    (SGDClassifier(random_state=0), {"loss": ["hinge", "log_loss"], "alpha": [1e-3, 1]}),  # the rows' order counts
    (DecisionTreeClassifier(random_state=0), {"max_features": [1, 1.0], "max_depth": [1, None]}),
    (RandomForestClassifier(random_state=0), {"n_estimators": [3, 1, 2], "max_depth": [1, 3]}),
    (KNeighborsClassifier(), {"n_neighbors": [1, 5, 5], "weights": ["uniform", lambda d: 1 / (1 + d)]}),
    (SVC(), [{"kernel": ["linear"], "C": [0.1, 1]}, {"gamma": [0.1, "scale"]}]),
    (ms.FixedThresholdClassifier(LogisticRegression()), {"threshold": [0.1, 0.5]}),
    (
        Pipeline([("scale", MaxAbsScaler(copy=False)), ("pick", SelectKBest(k=2)), ("model", LogisticRegression())]),
        {"scale": [MaxAbsScaler(), "passthrough"], "pick__k": [1, 3], "model": [LinearSVC(), LogisticRegression()]},
    ),
]
SCORINGS = [
    *({"scoring": name} for name in (None, "accuracy", "f1", "recall", "precision", "balanced_accuracy", "roc_auc")),
    *({"scoring": name} for name in ("average_precision", "neg_log_loss", "neg_brier_score", "matthews_corrcoef")),
    *({"scoring": name} for name in ("f1_macro", "recall_weighted", "d2_log_loss_score", "neg_mean_squared_error")),
    {"scoring": metrics.make_scorer(metrics.fbeta_score, beta=2)},
    {"scoring": metrics.make_scorer(metrics.f1_score, pos_label=0)},
    {"scoring": metrics.make_scorer(cost, greater_is_better=False)},
    {"scoring": by_callable},
    {"scoring": two_scores, "refit": "wrong"},
    {"scoring": two_scores, "refit": False},
    {"scoring": ["f1", "roc_auc"], "refit": "roc_auc"},
    {"scoring": {"a": "accuracy", "b": by_callable}, "refit": False},
    {"scoring": ("f1", "accuracy"), "refit": lambda results: int(results["mean_test_f1"].argmin())},
    {"scoring": "f1", "refit": False},
]
SPLITTERS = [
    None,
    2,
    ms.KFold(3, shuffle=True, random_state=0),
    ms.RepeatedStratifiedKFold(n_splits=2, n_repeats=2, random_state=0),
    ms.ShuffleSplit(2, test_size=0.3, train_size=0.4, random_state=0),
    ms.TimeSeriesSplit(3, gap=2, max_train_size=50),
    ms.GroupKFold(2),
    ms.PredefinedSplit(np.arange(120) % 3 - 1),
    [(np.arange(160) % 80, np.arange(119, 69, -1))],
    [(np.arange(120) % 2 == 0, np.arange(120) % 2 == 1), (np.arange(100), np.array([110]))],
]
TABLES = [np.asarray, pd.DataFrame, sparse.coo_matrix, np.ndarray.tolist, pl.DataFrame, np.float32]


@pytest.mark.parametrize("seed", [*range(25), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(25, 200))])
def test_any_search_gives_grid_search_s_answer(seed):
    random = np.random.default_rng(seed)
    (estimator, grid), cv, as_table = (each[random.integers(len(each))] for each in (MODELS, SPLITTERS, TABLES))
    x, y = table(seed=seed)
    fit = {"groups": np.arange(120) % 7} if isinstance(cv, ms.GroupKFold) else {}
    if random.random() < 0.4 and not isinstance(estimator, KNeighborsClassifier | ms.FixedThresholdClassifier):
        fit["model__sample_weight" if isinstance(estimator, Pipeline) else "sample_weight"] = random.random(120) / 500
    options = {"return_train_score": random.random() < 0.3, "error_score": random.choice([np.nan, -9.0])}
    assert_same(estimator, grid, as_table(x), y, fit, cv=cv, **SCORINGS[seed % len(SCORINGS)], **options)


@parametrize_with_checks([SweepCV(LogisticRegression(), {"alpha": [0.1, 1]}, cv=2, error_score="raise", n_jobs=1)])
def test_scikit_learn_s_estimator_checks(estimator, check):
    with warnings.catch_warnings():
        warnings.simplefilter("default")
        check(estimator)


def test_it_draws_the_points_of_randomized_search():
    spread = [{"alpha": stats.loguniform(0.1, 1e3), "fit_intercept": [True, False]}, {"max_iter": stats.randint(1, 9)}]
    assert_same(LogisticRegression(), spread, *table(), peer=ms.RandomizedSearchCV, cv=2, random_state=3)
    lists = {"alpha": [1e3, 10, 1, 0.1], "fit_intercept": [True, False]}
    _, theirs = assert_same(LogisticRegression(), lists, *table(), peer=ms.RandomizedSearchCV, n_iter=3, random_state=1)
    by_name = SweepCV(LogisticRegression(), param_distributions=lists, n_iter=3, random_state=1).fit(*table())
    assert by_name.cv_results_["params"] == theirs.cv_results_["params"]


def test_every_kind_of_x_reaches_the_estimator():
    x, y = table()
    words = [f"{'red' if a > 0.5 else 'blue'} {'tall' if b > 0 else 'low'}" for a, b in x[:, :2]]
    labels, grid = np.where(y, "yes", "no"), {"multinomialnb__alpha": [0.1, 50]}
    assert_same(make_pipeline(CountVectorizer(), MultinomialNB()), grid, words, labels.tolist())
    assert_same(make_pipeline(DictVectorizer(), MultinomialNB()), grid, [{"w": w} for w in words], pd.Series(labels))
    assert_same(SVC(kernel="precomputed"), {"C": [0.01, 1]}, x @ x.T, y, scoring="roc_auc", return_train_score=True)
    flat = make_pipeline(FunctionTransformer(lambda cube: cube.reshape(len(cube), -1)), GaussianNB())
    assert_same(flat, {}, x.reshape(-1, 2, 2), y[:, None] + 1, scoring="f1")
    assert_same(GaussianNB(), {}, pa.table(dict(zip("abcd", x.T, strict=True))), y.astype(bool), scoring="precision")

    frame = pd.DataFrame({"word": words, "a": x[:, 0], "mixed": [7, "none"] * 60}, index=np.arange(120)[::-1])
    columns = make_column_transformer(
        (TargetEncoder(cv=ms.KFold(3)), ["word"]), (StandardScaler(), ["a"]), verbose_feature_names_out=False
    )
    by_name = make_pipeline(columns, make_column_transformer(("passthrough", ["word", "a"])), LogisticRegression())
    with config_context(transform_output="pandas"):
        ours, _ = assert_same(by_name, {"logisticregression__alpha": [10, 0]}, frame, y, return_train_score=True)
    assert ours.feature_names_in_.tolist() == ["word", "a", "mixed"]


def test_probabilities_near_one_keep_their_order():
    x, y = table(400)
    x = np.repeat(x[:, :2], 60, axis=1) + np.random.default_rng(1).normal(0, 0.01, (400, 120))
    for scoring in ("roc_auc", "neg_log_loss"):
        ours, _ = assert_same(GaussianNB(), {"var_smoothing": [1e-9]}, x, y, scoring=scoring)
        assert ours.corrected_["mean"] == pytest.approx(ours.best_score_, rel=0.03)


def test_leave_one_out():
    assert_same(KNeighborsClassifier(), {"n_neighbors": [1, 5]}, *table(20), cv=ms.LeaveOneOut())


def test_failures_are_those_of_grid_search():
    x, y = table()
    with pytest.warns(FitFailedWarning, match="3 fits failed out of a total of 6.*'alpha' parameter"):
        assert_same(LogisticRegression(), {"alpha": [-1, 1]}, x, y, cv=3)
    raced = SweepCV(LogisticRegression(), {"alpha": [-1, 1]}, cv=3).fit(x, y)
    assert raced.cv_results_["state"].tolist() == ["failed", "complete"] and raced.best_index_ == 1
    with pytest.raises(InputError, match=r"All the 2 fits failed.*'alpha' parameter"):
        SweepCV(LogisticRegression(), {"alpha": [-1, -2]}).fit(x, y)
    with pytest.raises(ValueError, match=r"^The 'alpha' parameter"):
        SweepCV(LogisticRegression(), {"alpha": [1, -1]}, error_score="raise").fit(x, y)
    with pytest.warns(UserWarning, match="Scoring failed.*predict_proba"):
        assert_same(LinearSVC(), {"C": [1, 2]}, x, y, scoring="neg_log_loss")
    unseen = make_pipeline(OneHotEncoder(), LogisticRegression())
    assert_same(unseen, {"onehotencoder__handle_unknown": ["error", "ignore"]}, x.round(1), y)


def test_metadata_is_routed():
    (x, y), weight = table(), np.random.default_rng(0).random((2, 120))
    with config_context(enable_metadata_routing=True):
        scale = StandardScaler().set_fit_request(sample_weight=False)
        model = make_pipeline(scale, LogisticRegression().set_fit_request(sample_weight="training"))
        scoring = {
            "auc": metrics.get_scorer("roc_auc").set_score_request(sample_weight="judging"),
            "f1": metrics.get_scorer("f1").set_score_request(sample_weight=False),
        }
        fit = {"training": weight[0], "judging": weight[1], "groups": np.arange(120) % 5}
        grid, options = {"logisticregression__alpha": [100, 1]}, {"scoring": scoring, "refit": "auc"}
        ours, theirs = assert_same(model, grid, x, y, fit, cv=ms.GroupKFold(2), **options)
        assert ours.score(x, y, judging=weight[1]) == metrics.roc_auc_score(
            y, theirs.decision_function(x), sample_weight=weight[1]
        )
        outer = [ms.cross_val_predict(each, x, y, cv=2, params=fit, method="predict_proba") for each in (ours, theirs)]
        np.testing.assert_array_equal(*outer)


def test_local_classes_and_values_that_cannot_be_pickled():
    class Above(ClassifierMixin, BaseEstimator):
        def __init__(self, rule=None):
            self.rule = rule

        def fit(self, x, y):
            self.classes_ = np.unique(y)
            return self

        def predict(self, x):
            return self.rule(x).astype(int)

    lock = threading.Lock()
    rules = [lambda x, column=column: (x[:, column] > 0.5) | lock.locked() for column in (3, 0, 2)]
    ours, _ = assert_same(Above(), {"rule": rules}, *table())
    assert ours.best_params_["rule"] is rules[1]
    assert SweepCV(Above(), {"rule": rules}, n_jobs=2).fit(*table()).best_index_ == 1
