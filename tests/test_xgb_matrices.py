"""The low-memory paths for large and wide tables give plain XGBoost's results, bit for bit."""

import numpy as np
import pytest
import xgboost

from benchmarks.in_process import InProcess
from higgs_tune.data import shards
from higgs_tune.data.folds import Splitting
from higgs_tune.models import FAMILIES, boosting, pipeline, xgb_matrices
from higgs_tune.models.family import Training
from higgs_tune.scoring.metrics import Metric
from higgs_tune.search.plan import Plan
from higgs_tune.search.proposers import Proposer
from tests.fitting import Bench, events_from


@pytest.fixture
def small_batches(monkeypatch):
    """Stream tables of any size, over several shards, batches and, above 9 columns, column blocks."""
    monkeypatch.setattr(pipeline, "MIN_STREAMED_BYTES", 0)
    monkeypatch.setattr(shards, "_SHARD_BYTES", 20_000)
    monkeypatch.setattr(shards, "_BATCH_BYTES", 10_000)
    monkeypatch.setattr(xgb_matrices, "_SKETCHED_COLUMNS", 9)


def make_events(seed, row_count=3000):
    random = np.random.default_rng(seed)
    normal = random.normal(size=row_count)
    columns = {
        "normal": normal,
        "negative": -random.exponential(1e6, row_count),
        "rounded": random.normal(size=row_count).round(1),
        "binary": random.integers(2, size=row_count),
        "about_max_bin": random.integers(255 + seed % 4, size=row_count),
        "mostly_zero": np.where(random.random(row_count) < 0.8, 0, random.normal(size=row_count)),
        "capped": random.normal(size=row_count).clip(max=0.5),
        "constant": np.ones(row_count),
    }
    if seed % 2:
        columns["gaps"] = np.where(random.random(row_count) < 0.9, np.nan, normal)
        columns["held_out_only"] = np.where(np.arange(row_count) % 3, np.nan, normal)
    columns = {name: values.astype("f8" if seed == 4 else "f4") for name, values in columns.items()}
    if seed % 3:
        columns["category"] = random.choice(list("abcdefg"), row_count)
    weight = random.exponential(size=row_count) if seed >= 3 else None
    return events_from(columns, normal + random.logistic(size=row_count) > 1, weight)


@pytest.mark.parametrize("seed", range(6))
def test_streamed_matrix_equals_quantile_dmatrix(small_batches, seed):
    train = Bench(make_events(seed), "xgb").prepared({}).trainings[0]
    assert isinstance(train.x, shards.RowSelection)
    x = np.asarray(train.x)
    feature_types = xgb_matrices.get_feature_types(train.categorical, range(x.shape[1]))
    for max_bin in (2, 16, 256, 700, 256):  # the last is rebuilt from cached bin edges
        actual = xgb_matrices.build_matrix(train, max_bin)
        expected = xgboost.QuantileDMatrix(x, train.y, weight=train.weight, max_bin=max_bin, nthread=1, **feature_types)
        np.testing.assert_array_equal(actual.get_quantile_cut()[1], expected.get_quantile_cut()[1])
        params = {"max_bin": max_bin, "max_depth": 4, "nthread": 1}
        assert xgboost.train(params, actual, 3).save_raw() == xgboost.train(params, expected, 3).save_raw()


@pytest.mark.parametrize(
    "params",
    [
        {"focus": True, "colsample_bynode": 0.5},
        {"linear": 1},
        {"rate_drop": 0.3},
        {"tree_method": "approx"},
        {"objective": "reg:squarederror", "scale_pos_weight": 3},
    ],
)
def test_streaming_leaves_scores_unchanged(request, params):
    events = make_events(4, 900)
    grid = {name: [value] for name, value in params.items()} | {"n_estimators": [2, 5], "max_depth": [3]}
    plan = Plan(Proposer(FAMILIES["xgb"], [grid]), Metric("logloss"), Splitting(2, 1), scheduler="none")
    expected = InProcess(plan, events)
    expected_scores = [cell.scores for cell in expected.result.cells]
    request.getfixturevalue("small_batches")
    actual = InProcess(plan, events)
    assert Bench(events, "xgb").prepared({}).is_streamed
    assert [cell.scores for cell in actual.result.cells] == expected_scores
    np.testing.assert_array_equal(actual.model.score_matrix(events.x), expected.model.score_matrix(events.x))


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"subsample": 0.7, "colsample_bytree": 0.6, "gamma": 0.4},
        {"monotone_constraints": "(1,-1)", "interaction_constraints": "[[0, 1, 2], [3, 4]]"},
        {"colsample_bynode": 0.5},
        {"max_leaves": 9},
    ],
)
def test_histogram_limit_leaves_scores_unchanged(monkeypatch, params):
    monkeypatch.setattr(boosting, "_WIDE_HISTOGRAM_BYTES", 0)
    events = make_events(3, 2000)
    train = Training(events.x, events.y, None, 0, features=events.features)
    actual = boosting.grow(train, params | {"n_estimators": 10, "max_depth": 7})
    assert ("lossguide" in actual.save_config()) == params.keys().isdisjoint({"colsample_bynode", "max_leaves"})
    options = params | {"max_depth": 7, "objective": "binary:logistic", "nthread": 1, "seed": 0}
    expected = xgboost.train(options, xgboost.QuantileDMatrix(events.x, events.y, nthread=1), 10)
    np.testing.assert_array_equal(actual.inplace_predict(events.x), expected.inplace_predict(events.x))
