"""XGBoost's `linear` axis, against scikit-learn's logistic regression."""

import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from higgs_tune import InputError, SweepCV
from higgs_tune.models.boosting import start_booster
from higgs_tune.models.family import Training
from higgs_tune.models.linear_terms import linear_terms


def trend(seed, rows=2000):
    """Three numbers, of which one has gaps, and a category."""
    random = np.random.default_rng(seed)
    x = np.column_stack([random.uniform(-2, 2, (rows, 3)), random.integers(6, size=rows)])
    margin = x[:, :3] @ [1.0, -0.6, 0.3] + np.array([1, -1, 0, 0.5, -0.5, 0])[x[:, 3].astype(int)] - 1
    x[random.random(rows) < 0.1, 2] = np.nan
    return x, random.logistic(size=rows) < margin


@pytest.mark.parametrize("seed", range(3))
def test_the_terms_add_up_to_a_ridge_logistic_regression(seed):
    x, y = trend(seed)
    weight, gap = np.random.default_rng(seed).uniform(0.2, 2, len(y)), np.isnan(x[:, 2])
    numbers = np.nan_to_num((x[:, :3] - np.nanmean(x[:, :3], axis=0)) / (2 * np.nanstd(x[:, :3], axis=0)))
    design = np.column_stack([numbers, gap, ~gap, np.eye(6)[x[:, 3].astype(int)]])
    expected = LogisticRegression(alpha=10, tol=1e-8).fit(design, y, weight).decision_function(design)
    mean, terms = linear_terms(Training(x, y, None, 0, categorical=[3]), weight, 10)
    assert mean + terms.sum(axis=0) == pytest.approx(expected, abs=0.1)


def test_the_first_trees_copy_the_terms_and_later_ones_have_the_users_settings():
    x, y = trend(0)
    train = Training(x, y, None, 0, categorical=[3])
    booster, matrix = start_booster(train, {"linear": 10, "max_depth": 1})
    mean, terms = linear_terms(train, np.ones(len(y)), 10)
    assert np.std(booster.inplace_predict(x, predict_type="margin") - mean - terms.sum(axis=0)) < 0.08
    booster.update(matrix, 0)
    assert booster.num_boosted_rounds() == 5 and booster.get_dump()[-1].count("leaf") == 2


def frame_of(x):
    return pd.DataFrame(x, columns=list("abcd")).astype({"d": int}).astype({"d": "category"})


def test_it_beats_trees_alone_on_a_trend_and_opens_in_plain_xgboost(tmp_path):
    (x, y), (new, truth) = trend(0, 600), trend(1)
    grid = {"linear": [0, 3], "n_estimators": [1, 20, 80], "max_depth": [2], "learning_rate": [0.1]}
    search = SweepCV("xgb", grid, scoring="logloss", cv=3, out=tmp_path).fit(frame_of(x), y)
    scores = search.signal_scores(frame_of(new))
    assert search.best_params_["linear"] == 3 and log_loss(truth, scores) < 0.5
    assert xgboost.Booster(model_file=tmp_path / "model/xgboost.ubj").inplace_predict(new) == pytest.approx(scores)


def test_constant_columns_leave_plain_trees():
    booster, _ = start_booster(Training(np.ones((40, 2)), np.arange(40) < 10, None, 0), {"linear": 1})
    assert booster.num_boosted_rounds() == 0


@pytest.mark.parametrize("axis", [{"booster": ["dart"]}, {"booster": ["gblinear"]}, {"rate_drop": [0.1]}])
def test_other_boosters_are_refused(axis):
    with pytest.raises(InputError, match="linear needs booster=gbtree"):
        SweepCV("xgb", {"linear": [1]} | axis, cv=2).fit(*trend(0, 200))
