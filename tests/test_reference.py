"""The studies' cells on public events, against values from plain scikit-learn, XGBoost and NumPy.

Those came from other folds, so the margins are the spread between one set of folds and another.
"""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.in_process import InProcess
from higgs_tune.data.load import load_events
from higgs_tune.data.roles import DataOptions
from higgs_tune.scoring.metrics import Metric
from tests.helpers import plan_of


def numbers_of(family, params, events):
    grid = {name: [value] for name, value in params.items()}
    sweep = InProcess(plan_of(family, grid, "accuracy", folds=5), events).search()
    return sweep.store.numbers(next(iter(sweep.racing.cells)), range(5))


def rates(numbers):
    tp, fp, tn, fn = numbers[:, :4].sum(axis=0)
    return fp / (fp + tn), fn / (fn + tp)


@pytest.fixture(scope="module")
def higgs(real_events):
    return load_events(DataOptions((str(real_events / "higgs_rare.parquet"),)))


@pytest.mark.parametrize(
    ("family", "params", "accuracy", "f1", "margin"),
    [
        ("ridge", {"degree": 3, "lambda": 2e-6}, 0.784, 0.645, 0.006),
        ("ridge", {"degree": 7, "lambda": 2e-6}, 0.8048, 0.691, 0.006),
        ("linear-gd", {"step": 0.27, "iterations": 100}, 0.7148, 0.657, 0.006),
        ("linear-sgd", {"step": 0.007, "iterations": 600}, 0.674, 0.601, 0.03),
        ("logistic-sgd", {"step": 0.08, "iterations": 1700}, 0.709, 0.533, 0.03),
        ("logistic-gd", {"step": 0.2, "lambda": 0.01, "iterations": 5000}, 0.7409, 0.553, 0.006),
        ("xgb", {"max_depth": 4, "learning_rate": 0.05, "n_estimators": 300}, 0.825, 0.727, 0.006),
    ],
)
def test_atlas(real_events, family, params, accuracy, f1, margin):
    numbers = numbers_of(family, params, load_events(DataOptions((str(real_events / "atlas_cern.csv"),))))
    assert Metric("accuracy").of_numbers(numbers).mean() == pytest.approx(accuracy, abs=margin)
    assert Metric("f1").of_numbers(numbers).mean() == pytest.approx(f1, abs=2 * margin)


def test_one_neighbour_misses_the_signal_even_when_it_is_duplicated(higgs):
    fpr, fnr = rates(numbers_of("knn", {"k": 1}, higgs))
    assert fpr == pytest.approx(0.00912, abs=0.0007) and fnr == pytest.approx(0.986, abs=0.007)
    doubled = replace(higgs.take(np.append(np.arange(100_000), np.flatnonzero(higgs.y))), subset=None)
    assert rates(numbers_of("knn", {"k": 1}, doubled))[1] > 0.95


@pytest.mark.slow
def test_the_paper_s_xgboost_cell(higgs):
    cell = {"n_estimators": 100, "max_depth": 4, "gamma": 0.4, "colsample_bytree": 0.8, "scale_pos_weight": 98}
    fpr, fnr = rates(numbers_of("xgb", cell, higgs))
    assert fpr == pytest.approx(0.0966, abs=0.005) and fnr == pytest.approx(0.662, abs=0.03)
