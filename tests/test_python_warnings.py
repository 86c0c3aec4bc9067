"""Python callers get the command line's flags as warnings, and no parameter is silently ignored."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from higgs_tune import AutoClassifier, InputError, Range, SweepCV, SweepWarning
from higgs_tune.api.advice import in_python
from tests.test_grid_search import table

ARRAY, Y = table(600, share=0.4)
X = pd.DataFrame(ARRAY, columns=list("abcd"))
LEAKY = X.assign(outcome=Y + 0.05 * ARRAY[::-1, 3])


def collect_warnings(function, *arguments, **keywords):
    with warnings.catch_warnings(record=True) as records:
        warnings.simplefilter("always")
        function(*arguments, **keywords)
    assert all(record.category is SweepWarning and record.filename == __file__ for record in records), records
    return [str(record.message) for record in records]


def make_search(estimator, grid=None, **options):
    return SweepCV(estimator, grid or {}, **{"cv": 3, "n_jobs": 1} | options)


@pytest.mark.parametrize(
    "model",
    [
        make_search("ridge"),
        make_search(GaussianNB()),
        make_search(GaussianNB(), scoring="neg_brier_score"),
        make_search(GaussianNB(), scoring=lambda model, x, y: model.score(x, y)),
        AutoClassifier(1, axes={"n_estimators": [3]}, cv=2, n_jobs=1),
    ],
)
def test_leak_warns_once_and_is_not_quotable(model):
    messages = [message for message in collect_warnings(model.fit, LEAKY, Y) if "gives away" in message]
    assert len(messages) == 1 and messages[0].endswith("outcome (AUC 1.000). If it is a leak, leave it out of X.")
    assert model.corrected_["quotable"] is False


@pytest.mark.parametrize("scoring", ["roc_auc", "f1", lambda model, x, y: model.score(x, y)])
def test_column_that_a_pipeline_drops_is_no_leak(scoring):
    pipeline = make_pipeline(make_column_transformer(("passthrough", ["a", "b"])), GaussianNB())
    search = make_search(pipeline, scoring=scoring)
    assert collect_warnings(search.fit, LEAKY, Y) == [] and search.corrected_["quotable"] is True


@pytest.mark.parametrize("scoring", [None, "recall"])
def test_grid_search_replacement_is_silent(scoring):
    search = make_search(KNeighborsClassifier(), {"n_neighbors": [3, 25]}, scoring=scoring, pre_dispatch="2*n_jobs")
    assert collect_warnings(search.fit, X, Y) == []
    assert "edge" in [flag.kind for flag in search.run_.flags]


def test_family_warns_about_columns_weights_and_every_flag():
    frame = X.assign(name=[f"row {index}" for index in range(len(X))])
    search = make_search("xgb", {"n_estimators": [1, 8], "max_depth": [1]}, scoring="auc")
    messages = collect_warnings(search.fit, frame, Y, sample_weight=np.where(np.arange(len(Y)) < 2, -0.1, 1))
    assert messages[0].startswith("Left out of the features: 'name': nearly unique")
    assert messages[1].startswith("2 values of sample_weight are negative")
    assert messages[2:] == [flag.text for flag in search.run_.flags] and "highest n_estimators" in messages[2]
    assert search.corrected_["quotable"] is True


def test_warning_points_past_scikit_learn_to_the_caller():
    search = make_search(GaussianNB(), scoring="roc_auc")
    (message,) = collect_warnings(cross_val_score, search, X[["c", "d"]], Y, cv=[(np.arange(500), np.arange(500, 600))])
    assert "scoring at random" in message


@pytest.mark.parametrize(
    ("estimator", "options", "unused_name"),
    [
        (GaussianNB(), {"fn_cost": 5}, "fn_cost"),
        (GaussianNB(), {"fn_cost": 5, "scoring": "f1", "cut": "tuned"}, "fn_cost"),
        (GaussianNB(), {"fn_cost": 5, "scoring": "roc_auc", "cut": "tuned"}, None),
        (GaussianNB(), {"fn_cost": 5, "scoring": ["f1", "cost"], "refit": "f1"}, None),
        (GaussianNB(), {"missing": -1}, "missing"),
        (GaussianNB(), {"positive": 0, "scoring": make_scorer(f1_score)}, "positive"),
        (GaussianNB(), {"positive": 0, "scoring": "f1"}, None),
        (GaussianNB(), {"random_state": 1}, "random_state"),
        (GaussianNB(), {"random_state": 1, "n_iter": 1}, None),
        (GaussianNB(), {"select": "simplest"}, "select"),
        (GaussianNB(), {"scheduler": "asha", "refit": lambda results: 0}, "scheduler"),
        ("ridge", {"select": "simplest", "refit": lambda results: 0}, "select"),
        ("ridge", {"error_score": 0}, "error_score"),
        ("ridge", {"fn_cost": 5, "scoring": "f1"}, "fn_cost"),
        ("knn", {"fn_cost": 5, "scoring": "f1", "cut": "own", "grid": {"vote": ["cost"]}}, None),
    ],
)
def test_parameter_without_effect_is_reported(estimator, options, unused_name):
    messages = collect_warnings(make_search(estimator, **options).fit, ARRAY[:150], Y[:150])
    names = [message.partition("=")[0] for message in messages if " has no effect: " in message]
    assert names == ([unused_name] if unused_name else [])


def test_zero_trials_raises():
    with pytest.raises(InputError, match="trials must be an integer >= 1, got 0"):
        make_search("ridge", {"lambda": Range(0.1, 1.0)}, trials=0).fit(X, Y)


@pytest.mark.parametrize("name", ["y", "sample_weight", "groups"])
@pytest.mark.parametrize("model", [make_search("ridge"), make_search(GaussianNB()), AutoClassifier()])
def test_masked_values_raise(model, name):
    arguments = {"y": Y} | {name: np.ma.masked_array(Y, np.arange(len(Y)) < 3)}
    with pytest.raises(InputError, match=f"{name} has 3 masked values"):
        model.fit(X, **arguments)


def test_time_advice_names_a_splitter():
    assert in_python("Drift; sweep with --time day.") == "Drift; sort the rows by day and pass cv=TimeSeriesSplit()."


def test_ambiguous_dates_raise_without_naming_an_option():
    frame = X.assign(day=[f"0{1 + index % 9}-0{1 + index % 7}-0{1 + index % 5}" for index in range(len(X))])
    with pytest.raises(InputError, match="convert them to a date type"):
        make_search("ridge").fit(frame, Y)
