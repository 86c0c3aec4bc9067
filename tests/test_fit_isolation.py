"""Each fit of an estimator gets its own stateful arguments, and its seed."""

import threading
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline
from sklearn.tree import ExtraTreeClassifier
from xgboost import XGBClassifier
from xgboost.callback import EarlyStopping

from higgs_tune import SweepCV
from higgs_tune.estimators.fit_arguments import copy_fit_arguments, has_shared_state
from tests.test_grid_search import table

pytestmark = pytest.mark.filterwarnings("ignore")
X, Y = table(300)


class Counter:
    def __init__(self, data=None):
        self.data = data
        self.call_count = 0

    def increment(self):
        self.call_count += 1
        return self.call_count


class CountingClassifier(GaussianNB):
    def fit(self, x, y, counters=()):
        self.call_count_ = counters[0].increment()
        return super().fit(x, y)


def test_every_fit_and_the_refit_start_from_the_original_state():
    counter = Counter()
    grid = {"var_smoothing": [1e-9, 1e-3]}
    search = SweepCV(CountingClassifier(), grid, scoring=lambda model, x, y: model.call_count_, cv=2, n_jobs=1)
    search.fit(X, Y, counters=[counter])
    assert search.cv_results_["mean_test_score"].tolist() == [1, 1]
    assert (search.best_estimator_.call_count_, counter.call_count) == (1, 0)


def test_large_arrays_are_shared_and_state_is_copied():
    array = np.zeros((2000, 2))
    frame = pd.DataFrame(array)
    locked = Counter(threading.Lock())
    arguments = {"eval_set": [(frame, array)], "callbacks": [Counter(array), locked, partial(Counter(frame).increment)]}
    copied = copy_fit_arguments(arguments)
    assert copied["eval_set"][0][0] is frame and copied["eval_set"][0][1] is array
    counter, uncopyable, method = copied["callbacks"]
    assert counter is not arguments["callbacks"][0] and counter.data is array and uncopyable is locked
    assert method.func.__self__.data is frame and (method(), arguments["callbacks"][2]()) == (1, 1)


def test_closures_and_uncopyable_objects_are_shared_state():
    history = []
    assert has_shared_state({"callbacks": [lambda value: history.append(value)]})
    assert has_shared_state({"callbacks": [Counter(threading.Lock())]})
    assert not has_shared_state({"callbacks": [Counter(), table], "sample_weight": np.ones(5000)})


def make_early_stopping_fit(library):
    eval_set = [table(seed=1)]
    if library == "xgboost":
        model = XGBClassifier(n_estimators=60, max_depth=2, n_jobs=1, callbacks=[EarlyStopping(3)])
        return model, {"eval_set": eval_set, "verbose": False}
    lightgbm = pytest.importorskip("lightgbm")
    model = lightgbm.LGBMClassifier(n_estimators=60, num_leaves=4, verbose=-1, n_jobs=1)
    return model, {"eval_set": eval_set, "callbacks": [lightgbm.early_stopping(3, verbose=False)]}


@pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
def test_early_stopping_in_threads_matches_grid_search(library):
    model, fit_arguments = make_early_stopping_fit(library)
    options = {"param_grid": {"learning_rate": [0.1, 0.6]}, "scoring": "neg_log_loss", "cv": 3}
    actual = SweepCV(model, scheduler="none", n_jobs=2, **options).fit(X, Y, **fit_arguments)
    expected = GridSearchCV(model, **options).fit(X, Y, **fit_arguments)
    np.testing.assert_array_equal(actual.cv_results_["mean_test_score"], expected.cv_results_["mean_test_score"])
    np.testing.assert_array_equal(actual.predict_proba(X), expected.predict_proba(X))


def test_seed_fills_random_state_of_grid_values_and_splitters():
    def make_inputs(random_state):
        inner_cv = KFold(2, shuffle=True, random_state=random_state)
        models = [
            ExtraTreeClassifier(max_depth=2, random_state=random_state),
            ExtraTreeClassifier(max_depth=2, random_state=99),
            CalibratedClassifierCV(ExtraTreeClassifier(max_depth=3, random_state=random_state), cv=inner_cv),
        ]
        cv = KFold(2, shuffle=True, random_state=random_state)
        return {"param_grid": {"model": models}, "cv": cv, "scoring": "neg_brier_score"}

    pipeline = Pipeline([("model", GaussianNB())])
    unseeded = make_inputs(None)
    actual = SweepCV(pipeline, seed=7, scheduler="none", n_jobs=1, **unseeded).fit(X, Y)
    expected = GridSearchCV(pipeline, **make_inputs(7)).fit(X, Y)
    np.testing.assert_array_equal(actual.cv_results_["mean_test_score"], expected.cv_results_["mean_test_score"])
    np.testing.assert_array_equal(actual.predict_proba(X), expected.predict_proba(X))
    assert unseeded["param_grid"]["model"][0].random_state is None and unseeded["cv"].random_state is None
