"""What SweepCV adds to GridSearchCV: the race, tuned cuts, families, run folders and engines."""

import os
import pickle
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn import config_context, metrics
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV, ShuffleSplit, StratifiedKFold, TimeSeriesSplit, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from higgs_tune import InputError, Range, SweepCV, load_model
from higgs_tune.api.advice import in_python
from higgs_tune.scoring.confusion import FORMULAS
from tests.test_grid_search import table

pytestmark = pytest.mark.filterwarnings(
    "error::RuntimeWarning", "ignore::sklearn.exceptions.UndefinedMetricWarning", "ignore::higgs_tune.SweepWarning"
)
ARRAY, Y = table(1000, share=0.2)
X, LABELS = pd.DataFrame(ARRAY, columns=list("abcd")), np.where(Y, "higgs", "qcd")
CV = StratifiedKFold(4, shuffle=True, random_state=0)
WEIGHT = np.random.default_rng(0).uniform(0.5, 2, len(Y))
GOOD_AND_BAD = {"max_depth": [3], "min_samples_leaf": [20, 370], "random_state": [0]}


def own_cost(y, called, sample_weight=None):
    _, fp, fn, _ = metrics.confusion_matrix(y, called, sample_weight=sample_weight).ravel()
    return fp + 3 * fn


@pytest.mark.parametrize(
    ("scoring", "folds"),
    [
        *((name, 1) for name in ("roc_auc", "f1", "average_precision", "neg_log_loss", "neg_brier_score")),
        *((name, 1) for name in ("balanced_accuracy", "recall", "matthews_corrcoef")),
        (metrics.make_scorer(metrics.fbeta_score, beta=2), 1),
        (lambda model, x, y: metrics.f1_score(y, model.predict(x)), 2),
    ],
)
def test_a_race_stops_a_bad_cell_and_reports_the_scorer_s_own_values(scoring, folds):
    options = {"scoring": scoring, "cv": CV}
    theirs = GridSearchCV(DecisionTreeClassifier(), GOOD_AND_BAD, **options).fit(ARRAY, Y)
    ours = SweepCV(DecisionTreeClassifier(), GOOD_AND_BAD, **options).fit(ARRAY, Y)
    results = ours.cv_results_
    assert results["state"].tolist() == ["complete", "stopped"] and results["n_splits_scored"][1] <= folds + (folds > 1)
    had = [theirs.cv_results_[f"split{split}_test_score"][1] for split in range(results["n_splits_scored"][1])]
    assert np.isnan(results["mean_test_score"][1]) and results["partial_mean_test_score"][1] == np.mean(had)
    assert (ours.best_score_, ours.score(ARRAY, Y)) == (theirs.best_score_, theirs.score(ARRAY, Y))
    corrected = ours.corrected_
    assert corrected["low"] < ours.best_score_ < corrected["high"] and corrected["mean"] * ours.best_score_ > 0
    assert corrected["high"] - corrected["low"] < 0.4 and ours.engine_ == "local"


def test_the_formulas_are_scikit_learn_s():
    model = LogisticRegression().fit(ARRAY, Y)
    called = model.predict(ARRAY)
    tn, fp, fn, tp = metrics.confusion_matrix(Y, called, sample_weight=WEIGHT).ravel()
    for name, formula in FORMULAS.items():
        scorer = metrics.get_scorer(name.removesuffix("_score"))
        assert formula(tp, fp, tn, fn) == pytest.approx(scorer(model, ARRAY, Y, sample_weight=WEIGHT)), name


def test_a_user_s_cost_is_raced_and_corrected_as_ours_is():
    grid = {"class_weight": [{0: 1, 1: weight} for weight in (0.5, 1, 2, 3, 5, 12, 40)]}
    users = metrics.make_scorer(own_cost, greater_is_better=False)
    by_slopes, by_counts = (
        SweepCV(LogisticRegression(), grid, cv=CV, **options).fit(X, Y, sample_weight=WEIGHT)
        for options in ({"scoring": users}, {"scoring": "cost", "fn_cost": 3, "cut": "own"})
    )
    folds = by_counts.cv_results_["n_splits_scored"]
    assert np.array_equal(by_slopes.cv_results_["n_splits_scored"], folds) and folds.min() == 1
    assert by_slopes.best_score_ == pytest.approx(by_counts.best_score_)
    assert by_slopes.corrected_ == pytest.approx(by_counts.corrected_, rel=0.01)


def test_fold_scores_of_pure_noise_are_corrected_to_their_true_mean():
    def noise(model, x, y):
        return np.random.default_rng([model.random_state, int(abs(x.sum()) * 1e6)]).normal()

    search = SweepCV(DummyClassifier(), {"random_state": range(12)}, scoring=noise, n_jobs=1)
    searches = [clone(search).fit(*table(60, seed=seed)) for seed in range(30)]
    assert np.mean([search.best_score_ for search in searches]) > 0.55
    assert abs(np.mean([search.corrected_["mean"] for search in searches])) < 0.3  # the mean's error is 0.1


@pytest.mark.parametrize("estimator", [LogisticRegression(), LinearSVC(), "ridge"])
@pytest.mark.parametrize("positive", ["higgs", "qcd"])
def test_predictions_scores_and_margins_agree_at_the_tuned_cut(estimator, positive):
    grid = {"lambda": [1.0]} if estimator == "ridge" else {"tol": [1e-4]}
    search = SweepCV(estimator, grid, scoring="cost", fn_cost=3, positive=positive, cv=CV).fit(X, LABELS)
    called = search.predict(X)
    assert np.array_equal(called == "qcd", search.decision_function(X) > 0)
    assert np.array_equal(called == positive, search.signal_scores(X) > search.cut_)
    assert search.score(X, LABELS, WEIGHT) == pytest.approx(-own_cost(positive == LABELS, called == positive, WEIGHT))
    assert search.corrected_["low"] < search.best_score_ < search.corrected_["high"] < 0
    assert search.best_score_ == pytest.approx(search.score(X, LABELS) / 4, rel=0.1)
    if estimator == "ridge":
        assert np.array_equal(search.best_estimator_.predict(X), called)
        assert np.array_equal(clone(search.best_estimator_).fit(X, LABELS).predict(X), called)
        assert search.predict_proba(X).mean(axis=0) == pytest.approx([Y.mean(), 1 - Y.mean()], abs=0.01)


@pytest.mark.parametrize("scoring", ["f1", "balanced_accuracy"])
def test_a_scorer_of_scikit_learn_tunes_the_cut_only_if_asked(scoring):
    own, tuned = (SweepCV(LogisticRegression(), {}, scoring=scoring, cut=cut).fit(X, Y) for cut in (None, "tuned"))
    assert np.array_equal(own.predict(X), own.best_estimator_.predict(X)) and tuned.cut_ < own.cut_ == 0.5
    assert tuned.score(X, Y) == pytest.approx(metrics.get_scorer(scoring)(tuned, X, Y))
    assert tuned.best_score_ > own.best_score_ + 0.03 and tuned.fn_cost_ == 4


def test_our_rates_match_the_roc_curve_of_each_fold():
    scores = cross_val_predict(LogisticRegression(), X, Y, cv=CV, method="decision_function")
    held_out = next(CV.split(X, Y))[1]
    fpr, tpr, _ = metrics.roc_curve(Y[held_out], scores[held_out], drop_intermediate=False)
    recall = SweepCV(LogisticRegression(), {}, scoring="recall", at_fpr=0.1, cv=CV).fit(X, Y)
    assert recall.cv_results_["split0_test_score"][0] == pytest.approx(tpr[fpr <= 0.1].max())
    assert recall.predict(X)[Y == 0].mean() == pytest.approx(0.1, abs=0.02)
    rejection = SweepCV(LogisticRegression(), {}, scoring="rejection", at_efficiency=0.8, cv=CV).fit(X, Y)
    assert rejection.cv_results_["split0_test_score"][0] == pytest.approx(1 / fpr[tpr >= 0.8].min())
    sure, unsure = (SweepCV("ridge", {}, scoring="significance", background_error=e, cv=3).fit(X, Y) for e in (0, 0.3))
    assert unsure.best_score_ < 0.8 * sure.best_score_


def test_a_pipeline_gets_its_own_columns_labels_and_weights():
    frame = X.assign(colour=np.where(Y & (np.arange(1000) % 9 > 0), "red", "blue"))
    pipeline = make_pipeline(make_column_transformer((OneHotEncoder(), ["colour"])), LogisticRegression())
    search = SweepCV(pipeline, {}, scoring="cost", fn_cost=2, positive="higgs", cv=4)
    search.fit(frame, LABELS, sample_weight=np.full(1000, 1e-3))
    assert np.array_equal(search.predict(frame), np.where(frame.colour == "red", "higgs", "qcd"))
    assert search.score(frame, LABELS) == -2 * np.sum(Y & (frame.colour == "blue"))
    assert abs(search.best_estimator_[-1].coef_).max() < 0.2  # weights so small leave the penalty in charge
    by_name = SweepCV(pipeline, {}, scoring="recall", positive="higgs").fit(frame, LABELS)
    assert by_name.best_score_ == pytest.approx(np.mean(frame.colour[Y == 1] == "red"), abs=0.01)


@pytest.mark.parametrize("asked", [{"groups": np.arange(400) % 200}, {"duplicates": "together"}])
def test_groups_and_copies_stay_in_one_fold(asked):
    x, y = np.tile(np.random.default_rng(0).normal(size=(200, 3)), (2, 1)), np.tile(np.arange(200) % 2, 2)
    search = SweepCV(KNeighborsClassifier(1), {}, cv=4, duplicates=asked.get("duplicates"))
    assert search.fit(x, y, groups=asked.get("groups")).best_score_ < 0.6
    assert SweepCV(KNeighborsClassifier(1), {}, cv=4).fit(x, y).best_score_ == 1


def test_a_family_takes_every_kind_of_table():
    template = SweepCV("xgb", {"n_estimators": np.array([3, 10]), "eta": [0.3]}, scoring="roc_auc", cv=3)
    with pytest.raises(NotFittedError):
        template.predict(X)
    tables = ARRAY, X, pl.from_pandas(X), pa.Table.from_pandas(X)
    fitted = [clone(template).fit(each, Y) for each in tables]
    for search, each in zip(fitted, tables, strict=True):
        assert search.best_score_ == fitted[0].best_score_ > 0.75 and search.best_params_["eta"] == 0.3
        assert np.array_equal(search.predict_proba(each), fitted[0].predict_proba(ARRAY))
    restored = pickle.loads(pickle.dumps(fitted[1]))
    assert np.array_equal(restored.predict(X.iloc[:, ::-1]), fitted[0].predict(ARRAY))
    assert "saved cut" in restored._repr_html_() and "SweepCV" in template._repr_html_()


@pytest.mark.parametrize("column", ["word", "code", "day"])
def test_a_family_learns_from_text_codes_and_dates(column):
    code = np.random.default_rng(0).integers(0, 7, 1000)
    columns = {
        "word": pd.Categorical(np.array(list("tuvwxyz"))[code]),
        "code": code,
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(7 * np.arange(1000) + code, "D"),
    }
    frame, y = X.assign(extra=columns[column]), code % 2 == 1
    family, grid = ("xgb", {"n_estimators": [10]}) if column == "day" else ("ridge", {"degree": [1]})
    search = SweepCV(family, grid, scoring="accuracy", cv=3, categorical=["extra"] * (column == "code")).fit(frame, y)
    assert search.best_score_ > 0.98 and np.mean(search.predict(frame) == y) > 0.98


@pytest.mark.parametrize("categorical", [[1], 1, np.array([1]), np.array([False, True, False]), "code"])
def test_categorical_takes_indices_masks_and_names(categorical):
    frame = pd.DataFrame({"x1": ARRAY[:100, 0], "code": np.arange(100) % 3, "b": ARRAY[:100, 1]})
    search = SweepCV("ridge", {}, categorical=categorical, cv=2, refit=False, n_jobs=1).fit(frame, Y[:100])
    assert search.run_.setup.data.categorical == ["code"]


@pytest.mark.parametrize("cv", [TimeSeriesSplit(3, gap=5), ShuffleSplit(3, train_size=0.3, random_state=0)])
def test_a_family_trains_on_the_splitter_s_rows(cv):
    options = {"scoring": "roc_auc", "cv": cv, "refit": False}
    ours = SweepCV("xgb", {"n_estimators": [5], "monotone_constraints": [{"a": 1}]}, **options).fit(X, Y)
    theirs = GridSearchCV(XGBClassifier(n_estimators=5, monotone_constraints={"a": 1}, n_jobs=1), {}, **options)
    for name, column in theirs.fit(X, Y).cv_results_.items():
        assert not name.startswith("split") or ours.cv_results_[name] == pytest.approx(column), name
    assert not hasattr(ours, "best_estimator_") and not hasattr(ours, "predict")


def test_a_run_folder_continues_and_refuses_other_data(tmp_path):
    def search(values, x=X, scoring="neg_log_loss"):
        options = {"scoring": scoring, "cv": 3, "scheduler": "none", "out": tmp_path / "run"}
        return SweepCV(KNeighborsClassifier(), {"p": values}, **options).fit(x, Y)

    first, second = search([1, np.inf]), search([1, np.float64(1), np.inf])
    assert sum(host["fits"] for host in second.run_.work.values()) == 9
    assert second.cv_results_["mean_fit_time"][0] == first.cv_results_["mean_fit_time"][0]
    assert "Corrected for the choice of cell" in (tmp_path / "run/report.html").read_text()
    with pytest.raises(InputError, match="holds a run with other family"):
        search([1], X + 1)

    grid = {"n_estimators": [2, 5], "learning_rate": Range(0.01, 0.3, log=True)}
    fitted = SweepCV("xgb", grid, trials=2, cv=2, out=tmp_path / "xgb").fit(X, Y)
    assert np.array_equal(load_model(tmp_path / "xgb").predict(X), fitted.predict(X))
    assert len(fitted.cv_results_["params"]) == 4


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"scoring": lambda model, x, y: model.score(x, y)}, "Corrected for the choice of cell"),
        ({"scoring": ["f1", "auc"], "refit": False}, "No one score ranks"),
        ({"scoring": "ams"}, "saved cut"),
    ],
)
def test_every_search_has_a_page_and_words(options, words, tmp_path, capsys):
    grid = {"alpha": Range(1, 100, log=True), "class_weight": [None, {0: 1, 1: 2}]}
    SweepCV(LogisticRegression(), grid, trials=3, cv=3, verbose=1, out=tmp_path, **options).fit(X, Y)
    assert words in (tmp_path / "report.html").read_text() and words in capsys.readouterr().out


def test_searches_in_threads_leave_the_streams_alone():
    streams = sys.stdout, sys.stderr
    search = SweepCV(LogisticRegression(), {"alpha": [1e4, 1]}, scoring="f1")
    with ThreadPoolExecutor(2) as pool:
        fitted = list(pool.map(lambda each: each.fit(X, Y), [clone(search), clone(search)]))
    assert [each.best_params_ for each in fitted] == [{"alpha": 1}] * 2 and (sys.stdout, sys.stderr) == streams


@pytest.mark.slow
def test_worker_processes_get_local_classes_and_the_configuration(tmp_path):
    class Slow(LogisticRegression):
        def fit(self, x, y):
            time.sleep(0.1 * (os.getpid() == driver and not marker.exists()))
            if os.getpid() != driver:
                marker.touch()
            return super().fit(x[["a", "b"]], y)

        def decision_function(self, x):
            return super().decision_function(x[["a", "b"]])

    driver, marker = os.getpid(), tmp_path / "a process has fitted"
    pipeline, grid = make_pipeline(StandardScaler(), Slow()), {"slow__alpha": np.logspace(4, 0, 100)}
    with config_context(transform_output="pandas"):
        ours = SweepCV(pipeline, grid, cv=3, scoring="f1", scheduler="none", n_jobs=2).fit(X, Y)
        assert marker.exists()
        theirs = GridSearchCV(pipeline, grid, cv=3, scoring="f1").fit(X, Y)
    assert np.array_equal(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])


def test_a_small_search_imports_nothing_heavy():
    code = """
import sys
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
before = set(sys.modules)
from higgs_tune import SweepCV
for estimator, grid in (LogisticRegression(), {"alpha": [1, 2]}), ("ridge", {"degree": [1]}):
    SweepCV(estimator, grid, cv=3).fit(*make_classification())
print(*set(sys.modules) - before)
"""
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "higgs_tune.api" in loaded
    assert not {"ray", "matplotlib", "optuna", "pandas", "xgboost", "numba", "duckdb", "rich"} & set(loaded)


@pytest.mark.slow
@pytest.mark.usefixtures("running_ray")
def test_ray_gives_the_same_results_and_tells_its_callbacks():
    from ray import tune

    seen = []

    class Listener(tune.Callback):
        def on_trial_result(self, iteration, trials, trial, result, **info):
            seen.append(trial.config["logisticregression__alpha"])

    pipeline = make_pipeline(make_column_transformer(("passthrough", lambda x: ["a", "b"])), LogisticRegression())
    search = SweepCV(pipeline, {"logisticregression__alpha": [1e4, 1]}, scoring="f1", cv=2)
    local, on_ray = clone(search).fit(X, Y), search.set_params(callbacks=[Listener()]).fit(X, Y)
    assert (local.engine_, on_ray.engine_) == ("local", "ray") and set(seen) == {1e4, 1}
    assert np.array_equal(*(each.cv_results_["partial_mean_test_score"] for each in (local, on_ray)))


@pytest.mark.parametrize(
    ("search", "x", "y", "message"),
    [
        (SweepCV("knn"), X, np.arange(1000) % 3, "Only binary"),
        (SweepCV(LogisticRegression()), X, WEIGHT, "no regression"),
        (SweepCV(LinearRegression()), X, Y, "is a regressor"),
        (SweepCV("knn"), X[1:], Y, "999 rows"),
        (SweepCV("knn"), X.assign(a=np.inf), Y, "infinite"),
        (SweepCV("knn", scoring=own_cost), X, Y, "other scorers need an estimator"),
        (SweepCV("knn", at_fpr=0.1), X, Y, "at_fpr belongs to"),
        (SweepCV("knn", engine="spark"), X, Y, "no engine"),
        (SweepCV("xgb", {"eta": [0.1], "learning_rate": [0.1]}), X, Y, "same axis"),
        (SweepCV(LogisticRegression(), {"D": [1]}), X, Y, "unknown axis"),
        (SweepCV(LogisticRegression(), {"alpha": 1}), X, Y, "list of values"),
        (SweepCV(LogisticRegression(), scoring="f2"), X, Y, "no scorer 'f2'"),
        (SweepCV(LogisticRegression(), scoring=["f1", "accuracy"]), X, Y, "refit names one of"),
        (SweepCV(LogisticRegression(), scoring="f1_micro", cut="tuned"), X, Y, "needs one scorer"),
        (SweepCV(LogisticRegression(), scheduler="fast"), X, Y, "no scheduler"),
        (SweepCV(LogisticRegression(), cv=[]), X, Y, "no splits"),
        (SweepCV(LinearSVC(), scoring="logloss"), X, Y, "needs predict_proba"),
    ],
)
def test_bad_arguments_are_named(search, x, y, message):
    with pytest.raises(InputError, match=message):
        search.fit(x, y)


def test_weights_and_groups_may_come_by_position():
    weight, groups = np.linspace(0.5, 2, len(Y)), np.arange(len(Y)) // 4
    search = SweepCV("ridge", {"degree": [1]}, cv=3)
    by_name = clone(search).fit(X, Y, sample_weight=weight, groups=groups).best_score_
    assert search.fit(X, Y, weight, groups).best_score_ == by_name != clone(search).fit(X, Y).best_score_


def test_advice_names_parameters_and_not_options():
    random = np.random.default_rng(0)
    x, y = random.normal(size=(400, 3)), np.arange(400) < 20
    search = SweepCV("knn", {"k": [25, 45]}, scoring="accuracy", cv=3, repeats=1).fit(x, y)
    (constant,) = (flag.text for flag in search.run_.flags if flag.kind == "constant")
    assert constant.endswith("Try scoring='cost' or scoring='auc'.")
    with pytest.raises(InputError, match=r"lower it with \{'k': \[\.\.\.\]\}$"):
        SweepCV("knn", {"k": [1000]}).fit(x, y)
    with pytest.raises(InputError, match="fewer than the 30 folds; lower cv or"):
        SweepCV("knn", cv=30).fit(x, y)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("--set vote=cost --set k=201,401", "{'vote': ['cost'], 'k': [201, 401]}"),
        ("such as --set step=1e-3..0.3:log", "such as {'step': Range(1e-3, 0.3, log=True)}"),
        ("At --fn-cost 7.5 one class outweighs", "At fn_cost=7.5 one class outweighs"),
        ("the column '--out' and a--out", "the column '--out' and a--out"),
    ],
)
def test_options_are_spelt_as_in_python(given, expected):
    assert in_python(given) == expected
