"""Each fast path against the plain way of doing it."""

from fractions import Fraction
from unittest import mock

import numpy as np
import pytest
from sklearn.impute import SimpleImputer
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, StandardScaler
from xgboost import Booster, XGBClassifier

from benchmarks.in_process import InProcess
from higgs_tune.data.schema import Schema
from higgs_tune.data.simulate import simulate
from higgs_tune.errors import InputError, SweepError
from higgs_tune.models import FAMILIES, neighbours
from higgs_tune.models.family import Setting, Training
from higgs_tune.models.neighbours import vote_shares
from tests.fitting import Bench, cells_of
from tests.helpers import awkward_events, events_of, plan_of

TRANSFORMS = {
    "none": [],
    "zscore": [StandardScaler()],
    "minmax": [MinMaxScaler()],
    "log": [FunctionTransformer(lambda x: np.sign(x) * np.log1p(abs(x)))],
}


def folds_and_scores(family, grid, events, seed=0):
    for fold in range(3):
        held_out = np.arange(len(events.y)) % 3 == fold
        bench, trials = Bench(events, family, seed=seed, training=np.flatnonzero(~held_out)), {}
        for cell in cells_of(grid):
            fit = [value for name, value in cell.items() if name not in FAMILIES[family].shared]
            trials.setdefault(repr(fit), []).append(cell)
        for cells in trials.values():
            for cell, scores in zip(cells, bench.scores(*cells), strict=True):
                yield cell, ~held_out, held_out, scores


def class_weights(events, train):
    """Weights with a mean of 1 in each class, and the ratio of the classes' means."""
    y, weight = events.y[train], events.weight[train]
    return weight / np.where(y, weight[y].mean(), weight[~y].mean()), weight[y].mean() / weight[~y].mean()


def filled(events, train, test, *steps):
    pipeline = make_pipeline(SimpleImputer(strategy="median", keep_empty_features=True), *steps)
    return pipeline.fit_transform(events.x[train]), pipeline.transform(events.x[test])


@pytest.mark.parametrize(
    "axes",
    [
        {"max_depth": [2, 5], "colsample_bytree": [0.6], "gamma": [0, 0.4], "subsample": [0.8]},
        {"max_bin": [8, 256], "tree_method": ["hist", "approx"]},
        {"booster": ["dart"], "rate_drop": [0.3]},
        {"one_drop": [1]},
        {"tree_method": ["exact"], "num_parallel_tree": [2], "colsample_bylevel": [0.5]},
    ],
)
@pytest.mark.parametrize("weighted", [False, True])
def test_xgb_scores_bit_for_bit_as_a_separate_classifier(axes, weighted):
    events = awkward_events(0, weighted=weighted)
    events.x[:, 4] -= 1e7  # the plain classifier would round that column away
    for params, train, test, scores in folds_and_scores("xgb", {"n_estimators": [2, 9, 5]} | axes, events, seed=7):
        weight, odds = class_weights(events, train) if weighted else (None, 1)
        factor = float(np.float32(odds)) if odds < 1 else 1  # of two readings of 100, the one nearer to balance
        plain = XGBClassifier(**params, scale_pos_weight=100 * factor, random_state=7, n_jobs=1)
        expected = plain.fit(events.x[train], events.y[train], sample_weight=weight).predict_proba(events.x[test])[:, 1]
        if odds <= 1:
            assert np.array_equal(scores, expected)
        else:
            assert scores == pytest.approx(odds * expected / (odds * expected + 1 - expected), rel=1e-5)


@pytest.mark.parametrize("axes", [{}, {"colsample_bytree": [0.8]}, {"colsample_bytree": [0.2]}, {"subsample": [0.9]}])
def test_trees_that_have_come_to_rest_are_spared_and_no_bit_changes(axes):
    events = simulate(300, 0.3)
    grid = {"n_estimators": [50, 400, 460], "gamma": [1], "max_depth": [8]} | axes
    with mock.patch.object(Booster, "update", autospec=True, side_effect=Booster.update) as update:
        found = list(folds_and_scores("xgb", grid, events))
    assert (update.call_count < 3 * 460) == (axes in ({}, {"colsample_bytree": [0.8]}))
    for params, train, test, scores in found:
        plain = XGBClassifier(**params, scale_pos_weight=100, random_state=0, n_jobs=1)
        assert np.array_equal(scores, plain.fit(events.x[train], events.y[train]).predict_proba(events.x[test])[:, 1])


@pytest.mark.parametrize("seed", range(3))
def test_knn_equals_scikit_learn(seed):
    events = awkward_events(seed)
    for params, train, test, scores in folds_and_scores("knn", {"k": [1, 2, 7], "transform": list(TRANSFORMS)}, events):
        known, asked = filled(events, train, test, *TRANSFORMS[params["transform"]])
        plain = KNeighborsClassifier(params["k"], algorithm="kd_tree").fit(known, events.y[train])
        assert scores == pytest.approx(plain.predict_proba(asked)[:, 1])
        assert np.array_equal(scores > 0.5, plain.predict(asked))


@pytest.mark.parametrize("seed", range(24))
def test_vote_shares_equal_a_full_sort_with_ties_to_the_earlier_row(seed):
    random = np.random.default_rng(seed)
    rows, columns = random.choice([30, 700, 2500]), random.choice([1, 3, 12])
    both = random.normal(size=(rows + 700, columns))
    both = [both, np.round(both * 2), 1e9 + np.round(both * 64) / 64, both * 1e-20, both**7, 0 * both][seed % 6]
    x, queries = both[:rows], both[rows:]
    y, weight = random.random(rows) < [0, 0.01, 0.5, 1][seed // 6], random.uniform(0.5, 2, rows)
    ks = sorted({1, 2, 15, int(random.integers(1, rows + 1))} if seed % 2 else {1, 5})
    nearest = np.argsort([((x - query) ** 2).sum(axis=1) for query in queries], axis=1, kind="stable")
    expected = [(weight * y)[nearest[:, :k]].sum(axis=1) / weight[nearest[:, :k]].sum(axis=1) for k in ks]
    np.testing.assert_allclose(vote_shares(x, y, weight, queries, ks), expected, atol=1e-6)


@pytest.mark.parametrize("seed", range(6))
def test_the_first_pass_never_clears_a_query_with_signal_among_its_nearest(seed):
    """Copies of each signal row stand in the background, a hair nearer or farther than single precision can tell."""
    random = np.random.default_rng(seed)
    signal = random.normal(size=(12, 5)) * [1, 1, 1, 1, 10.0 ** (seed // 2 * 2)]
    twins = np.repeat(signal, 4, axis=0) * (1 + random.normal(0, 1e-9 * (seed % 2), (48, 5)))
    order = random.permutation(1560)
    x, y = np.vstack([signal, twins, random.normal(size=(1500, 5))])[order], order < 12
    queries = np.repeat(signal, 30, axis=0) + random.normal(0, 0.1, (360, 5))
    nearest = np.argsort([((x - query) ** 2).sum(axis=1) for query in queries], axis=1, kind="stable")
    expected = y[nearest[:, :3]].mean(axis=1)
    assert 0.2 < (expected > 0).mean() < 0.95
    np.testing.assert_allclose(vote_shares(x, y, np.ones(1560), queries, [3])[0], expected, atol=1e-6)


@pytest.mark.parametrize("columns", [1, 7, 300])
def test_a_tile_equals_the_matrix_product(columns):
    random = np.random.default_rng(columns)
    points, rows = (random.normal(size=(count, columns + 1)).astype("f4") for count in (9, 600))
    panels = neighbours._panels(rows, rows[:, -1].astype(float), np.array([0, 100, 600]))
    tile = np.zeros((6, 512), "f4")
    neighbours._bounds(points, 3, panels, 1, 500, tile.ravel())
    assert tile[:, :500] == pytest.approx(points[3:] @ (rows[100:] * [*[-2] * columns, 1]).T, abs=1e-3)


def test_knn_runs_where_numba_can_write_no_cache(monkeypatch):
    monkeypatch.setattr("numba.core.caching.CacheImpl._locator_classes", [])
    assert neighbours._kernel()(neighbours._least.py_func)(np.array([3, 1, 2], np.float32), 0, 3) == 1


def test_the_cost_vote_needs_more_than_the_break_even_share():
    knn, setting = FAMILIES["knn"], Setting(Schema(()), fn_cost=4)
    cut = np.float32(knn.cut({"vote": "cost"}, setting))
    shares = vote_shares(np.arange(5.0)[:, None], np.arange(5) == 0, np.ones(5), np.zeros((1, 1)), [4, 5])
    assert (shares[:, 0] > cut).tolist() == [True, False]


def test_k_above_the_training_rows_is_refused():
    with pytest.raises(InputError, match="k=161 is more than the 160 training rows"):
        InProcess(plan_of("knn", {"k": [3, 161]}), awkward_events(0))


def powers(x, degree):
    return np.hstack([np.ones((len(x), 1)), *(x**power for power in range(1, degree + 1))])


@pytest.mark.parametrize("seed", range(4))
def test_ridge_solves_the_normal_equations(seed):
    events = awkward_events(seed, rows=3300, weighted=bool(seed % 2))
    for params, train, test, scores in folds_and_scores("ridge", {"degree": [1, 2, 3], "lambda": [1e-6, 0.1]}, events):
        known, asked = (powers(part, params["degree"]) for part in filled(events, train, test, StandardScaler()))
        weight, odds = class_weights(events, train) if seed % 2 else (np.ones(len(known)), 1)
        penalty = 2 * len(known) * params["lambda"] * np.eye(known.shape[1])
        solution = np.linalg.solve(known.T * weight @ known + penalty, known.T * weight @ (2.0 * events.y[train] - 1))
        assert scores == pytest.approx(asked @ solution - (1 - odds) / (1 + odds), rel=1e-4, abs=1e-5)


def test_ridge_at_degree_ten_on_a_heavy_tail_stays_near_exact_arithmetic():
    random = np.random.default_rng(0)
    x, y = np.append(np.round(random.lognormal(0, 1, 199) * 16) / 16, 90)[:, None], random.random(200) < 0.4
    ridge, params = FAMILIES["ridge"], {"degree": 10, "lambda": 1e-8}
    terms = np.array([[Fraction(value) ** power for power in range(11)] for value in x[:, 0]])
    system = np.column_stack([terms.T @ terms + np.eye(11, dtype=int) * Fraction(400 * 1e-8), terms.T @ (2 * y - 1)])
    for pivot in range(11):
        system[pivot] /= system[pivot, pivot]
        for row in set(range(11)) - {pivot}:
            system[row] -= system[row, pivot] * system[pivot]
    scores = ridge.predictor(ridge.fit(Training(x, y, None, 0), params), params)(x)
    exact, rounded = (terms @ system[:, -1]).astype(float), terms.astype(float)
    by_svd = rounded @ np.linalg.lstsq(rounded, 2 * y - 1)[0]
    assert abs(scores - exact)[:-1].max() < 0.005 < 0.1 < abs(by_svd - exact)[:-1].max()


def plain_descent(family, x, y, weight, cell, seed):
    logistic, runs = family.startswith("logistic"), []
    target = y * 1.0 if logistic else 2.0 * y - 1
    for restart in range(cell["restarts"]):
        w = np.random.default_rng([seed, restart, 0]).standard_normal(x.shape[1]) * (cell["start"] == "normal")
        draws = np.random.default_rng([seed, restart, 1])
        for t in range(cell["iterations"]):
            rows = [int(draws.random() * len(x))] if family.endswith("sgd") else slice(None)

            def loss(w, rows=rows):
                z = x[rows] @ w
                each = np.logaddexp(0, z) - target[rows] * z if logistic else (z - target[rows]) ** 2 / 2
                return np.mean(weight[rows] * each) + cell["lambda"] * w @ w

            z = x[rows] @ w
            error = weight[rows] * ((1 / (1 + np.exp(-z)) if logistic else z) - target[rows])
            gradient = error @ x[rows] / len(z) + 2 * cell["lambda"] * w
            if np.linalg.norm(gradient) < cell["tolerance"]:
                break
            step = cell["step"] / {"constant": 1, "inverse": t + 1, "sqrt": np.sqrt(t + 1)}[cell["schedule"]]
            while cell["line_search"] and loss(w - step * gradient) > loss(w) - step * gradient @ gradient / 2 + 1e-12:
                step /= 2
            w = w - step * gradient
        runs.append(w)
    return getattr(np, cell["combine"])(runs, axis=0)


@pytest.mark.parametrize("family", ["linear-gd", "linear-sgd", "logistic-gd", "logistic-sgd"])
@pytest.mark.parametrize(
    "axes",
    [
        {"step": [0.01, 0.03], "iterations": [5, 30], "lambda": [0, 0.1], "schedule": ["constant", "inverse", "sqrt"]},
        {
            "step": [0.02],
            "iterations": [20],
            "start": ["zero", "normal"],
            "restarts": [1, 3],
            "combine": ["mean", "median"],
        },
        {"step": [0.03], "iterations": [40], "tolerance": [0, 0.3]},
        {"step": [8.0], "iterations": [6], "line_search": [True], "lambda": [0.01]},
    ],
)
def test_descent_equals_a_loop_over_cells(family, axes):
    events, logistic = awkward_events(1, weighted=True), family.startswith("logistic")
    for params, train, test, scores in folds_and_scores(family, axes, events, seed=3):
        known, asked = (powers(part, 1) if logistic else part for part in filled(events, train, test, StandardScaler()))
        cell = FAMILIES[family].defaults(Setting(Schema(()))) | params
        weight, odds = class_weights(events, train)
        z = asked @ plain_descent(family, known, events.y[train], weight, cell, 3)
        assert scores == pytest.approx(
            odds / (odds + np.exp(-z)) if logistic else z - (1 - odds) / (1 + odds), abs=2e-5
        )


def test_a_time_limit_ends_a_run_that_would_take_minutes():
    ((*_, scores), *_) = folds_and_scores("linear-gd", {"iterations": [10**7], "time_limit": [0.02]}, awkward_events(0))
    assert scores.std() > 0


def test_the_threshold_moves_the_cut():
    cuts = [FAMILIES[name].cut({"threshold": 0.6}, Setting(Schema(()))) for name in ("logistic-gd", "linear-gd")]
    assert cuts == pytest.approx([0.6, 0.2])


@pytest.mark.parametrize("family", ["linear-gd", "linear-sgd", "logistic-gd"])
def test_a_step_that_diverges_cannot_win(family):
    events = awkward_events(0)
    sweep = InProcess(plan_of(family, {"step": [500, 0.01], "iterations": [200]}, "accuracy"), events)
    assert sweep.model.params["step"] == 0.01 and sweep.result.cells[-1].state == "diverged"
    with pytest.raises(SweepError, match="every cell diverged"):
        _ = InProcess(plan_of(family, {"step": [500], "iterations": [200]}), events).result


def test_a_step_just_past_the_stable_one_counts_as_diverged():
    x = np.random.default_rng(0).normal(size=(90, 1))
    scores = Bench(events_of(x, x[:, 0] > 0), "linear-gd").scores(
        *cells_of({"step": [1.99, 2.000001], "iterations": [3]})
    )
    assert np.isnan(scores).all(axis=1).tolist() == [False, True]
