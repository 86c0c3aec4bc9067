"""Event weights in training: no class starves, and cuts stay right for the user's weights."""

from dataclasses import replace

import numpy as np
import pytest
import xgboost
from sklearn.metrics import roc_auc_score

from higgs_tune.data.load import load_events
from higgs_tune.data.roles import DataOptions
from higgs_tune.models.boosting import class_weight
from higgs_tune.models.family import Training
from tests.fitting import CELLS, Bench
from tests.helpers import awkward_events, events_of

every_family = pytest.mark.parametrize("family", CELLS)


def two_bells(rows, signal_weight, share=0.3):
    """The signal's odds by rows are those of `share` times exp(2x - 2)."""
    random = np.random.default_rng(0)
    y = random.random(rows) < share
    return events_of(random.normal(2.0 * y)[:, None], y, weight=np.where(y, signal_weight, 1.0))


@every_family
@pytest.mark.parametrize("factor", [1e-3, 1e-7, 30])
@pytest.mark.parametrize("steps", [{}, {"background": 0.5}])
def test_a_factor_on_the_signal_s_weights_keeps_the_order_of_events(family, factor, steps):
    events = awkward_events(1, rows=600, weighted=True)
    scaled = replace(events, weight=events.weight * np.where(events.y, factor, 1))
    plain, moved = (Bench(each, family, "auc").scores(CELLS[family] | steps)[0] for each in (events, scaled))
    y = events.y[::3]
    assert np.diff(moved[np.lexsort((moved, plain))]).min() >= -1e-6 * abs(moved).max()
    assert roc_auc_score(y, moved) == pytest.approx(roc_auc_score(y, plain), abs=1e-4)
    assert roc_auc_score(y, moved) > 0.7


@pytest.mark.parametrize(
    ("family", "cell"),
    [("xgb", {"max_depth": 2, "cut": cut}) for cut in ("half", "cost")]
    + [("xgb", {"max_depth": 2, "cut": "cost", "scale_pos_weight": 3}), ("knn", {"k": 201, "vote": "cost"})],
)
@pytest.mark.parametrize(("signal_weight", "fn_cost"), [(0.004, 600), (0.004, 100), (500, 0.005), (1, 2)])
def test_the_own_cut_is_right_for_the_weighted_cost(family, cell, signal_weight, fn_cost):
    events = two_bells(9000, signal_weight)
    bench = Bench(events, family, fn_cost=fn_cost)
    x, y = events.x[bench.held_out], events.y[bench.held_out]
    best = 2 * x[:, 0] - 2 + np.log(0.3 / 0.7 * signal_weight * fn_cost) > 0
    ours, least = (
        (called & ~y).sum() + fn_cost * signal_weight * (y & ~called).sum()
        for called in (bench.model(cell).predict(x) == 1, best)
    )
    assert ours < 1.05 * least


@pytest.mark.parametrize(
    ("family", "cell"), [("xgb", {"max_depth": 2}), ("knn", {"k": 101}), ("logistic-gd", {"step": 2})]
)
def test_scores_are_probabilities_under_the_user_s_weights(family, cell):
    events = two_bells(9000, 0.1)
    odds = 0.1 * 0.3 / 0.7 * np.exp(2 * events.x[::3, 0] - 2)
    scores = Bench(events, family, "logloss").scores(cell)[0]
    assert np.average(abs(scores - odds / (1 + odds)), weights=events.weight[::3]) < 0.015


def test_least_squares_that_is_judged_by_its_error_trains_on_the_user_s_weights():
    events = two_bells(3000, 0.01)
    bench = Bench(events, "ridge", "mse")
    x, y, weight = (values[bench.training] for values in (events.x[:, 0], events.y, events.weight))
    line = np.polynomial.Polynomial.fit(x, 2.0 * y - 1, 1, w=np.sqrt(weight))
    assert bench.scores({"degree": 1, "lambda": 1e-12})[0] == pytest.approx(line(events.x[::3, 0]), abs=1e-5)


@pytest.mark.parametrize(
    ("asked", "odds", "expected"),
    [(100, 1, 100), (1, 1e-3, 1), (1, 1e3, 1), (3, 1e-3, 3), (600, 0.005, 4), (600, 0.1, 60), (0.004, 1000, 1)],
)
def test_a_class_weight_is_never_applied_twice(asked, odds, expected):
    train = Training(np.zeros((5, 1)), np.arange(5) == 0, None, 0, odds)
    assert class_weight(train, {"scale_pos_weight": asked}) == pytest.approx(expected)


def test_negative_weights_are_not_trained_on_but_count_in_the_odds():
    events = awkward_events(5, weighted=True)
    events.weight[::10] *= -1
    train = Bench(events, "ridge", training=np.arange(240)).prepared({}).trainings[0]
    assert len(train.y) == 216 and train.weight[train.y].mean() == pytest.approx(1)
    by_weight = events.weight[events.y].sum() / events.weight[~events.y].sum()
    assert train.odds * train.y.sum() / (~train.y).sum() == pytest.approx(by_weight)


@pytest.mark.parametrize("booster", ["gbtree", "dart", "gblinear"])
def test_plain_xgboost_gives_the_weighted_model_s_scores(booster, tmp_path):
    events = two_bells(600, 1e-8)
    cell = {"n_estimators": 9, "booster": booster} | ({"rate_drop": 0.5} if booster == "dart" else {})
    model = Bench(events, "xgb", "auc").model(cell)
    model.save(tmp_path)
    plain = xgboost.Booster(model_file=tmp_path / "xgboost.ubj").predict(
        xgboost.DMatrix(events.x, feature_names=["x0"])
    )
    assert plain == pytest.approx(model.score_matrix(events.x), rel=1e-4, abs=0)


@pytest.mark.parametrize(("metric", "fn_cost"), [("ams", 100), ("cost", 600)])
def test_cross_section_weights_lose_nothing_on_atlas(real_events, metric, fn_cost):
    events = load_events(DataOptions((str(real_events / "atlas_cern.csv"),), weight="Weight"))
    cell, y, weight = {"n_estimators": 60, "max_depth": 4, "learning_rate": 0.1}, events.y[::3], events.weight[::3]
    weighted, plain = Bench(events, "xgb", metric, fn_cost), Bench(replace(events, weight=None), "xgb", "auc")
    ours, unweighted = (roc_auc_score(y, bench.scores(cell)[0], sample_weight=weight) for bench in (weighted, plain))
    assert ours > unweighted > 0.88
