"""The tuned cut, and cells judged at it."""

import numpy as np
import pytest

from benchmarks.in_process import InProcess
from higgs_tune.data.folds import Splitting, make_folds
from higgs_tune.data.simulate import simulate
from higgs_tune.scoring.cuts import LEAST_BACKGROUND
from higgs_tune.scoring.metrics import Metric
from higgs_tune.selection.out_of_fold import OutOfFold
from tests.helpers import awkward_events, events_of, plan_of

COST = Metric("cost", 10)


def out_of_fold(events, scores, own_cut=0.5):
    folds = make_folds(events, Splitting(3, 1), 0)
    return OutOfFold(np.float32([scores]), events.y, events.weight, None, folds.block, folds.splits, own_cut)


def plain_costs(scores, y, weight, fn_cost):
    """At every cut there is, for all repeats × rows."""
    order = np.argsort(scores, axis=None)
    change = np.broadcast_to(weight * np.where(y, fn_cost, -1), scores.shape).ravel()[order]
    costs = len(scores) * np.sum(weight * ~y) + np.append(0, np.cumsum(change))
    return costs[np.r_[True, np.diff(scores.ravel()[order]) > 0, True]]


@pytest.mark.parametrize("seed", range(5))
def test_the_scan_equals_cutting_the_rows(seed):
    events = awkward_events(seed, weighted=True)
    scores = np.round(events.x[:, 0], 1).astype(np.float32)
    scored = out_of_fold(events, scores)
    table = scored.by_block(scan := scored.scan(COST))
    plain = [events.weight @ np.where(events.y, 10 * (scores <= cut), scores > cut) / 3 for cut in scan.cuts]
    assert scan.losses == pytest.approx(plain) and table.on_all() == pytest.approx(plain)
    random = np.random.default_rng(seed)
    counts, cuts = random.poisson(1.0, (9, table.blocks)), random.integers(len(scan.cuts), size=9)
    assert table.on_draws_of(counts, cuts) == pytest.approx(table.on_draws(counts)[range(9), cuts])


@pytest.mark.parametrize(
    ("family", "grid"),
    [
        ("ridge", {"degree": [1, 4], "lambda": [1e-3, 1e3]}),
        ("knn", {"k": [1, 9]}),
        ("logistic-sgd", {"step": [0.01, 0.5], "iterations": [300]}),
    ],
)
@pytest.mark.parametrize("weighted", [False, True])
def test_a_cell_s_score_is_its_best_cost_at_one_cut_over_all_folds(family, grid, weighted):
    events = awkward_events(2, 3000, weighted)
    sweep = InProcess(plan_of(family, grid, COST, repeats=2, scheduler="none"), events).search()
    for cell in sweep.racing.results():
        scores = np.empty((2, 3000), np.float32)
        for split in range(6):
            scores[split // 3, sweep.folds.held_out(split)] = sweep.store.scores(cell.key, split)
        best = plain_costs(scores, events.y, events.weight if weighted else 1, 10).min() / 6
        error = sweep.racing.board.standing(cell.key, range(6)).error
        assert best - 0.2 * error <= cell.mean <= best + 0.8 * error and error < 0.1 * best


def test_classes_that_do_not_overlap_cost_nothing():
    y = np.arange(5000) < 150
    x = np.random.default_rng(0).random((5000, 1)) + 1.2 * y[:, None]
    result = InProcess(plan_of("ridge", {"degree": [1]}), events_of(x, y)).result
    assert result.winner.mean == pytest.approx(0, abs=1e-9) and (result.cut.fpr, result.cut.fnr) == (0, 0)


def test_ridge_by_cost_saves_the_model_that_is_best_at_its_cut():
    fresh, grid = simulate(60_000, 0.2, seed=9), {"degree": [1, 3, 5, 10], "lambda": [1e-8, 1e-4, 0.01]}
    costs = {}
    for cut in ("tuned", "own"):
        sweep = InProcess(plan_of("ridge", grid, folds=5, cut=cut), simulate())
        called = sweep.model.predict(fresh.x)
        costs[cut] = 588 * called[~fresh.y].mean() + 1200 * (1 - called[fresh.y].mean())
        assert (sweep.model.cut == 0) == (cut == "own")
    assert costs["tuned"] < 330 and costs["own"] > 900


def test_cross_section_weights_do_not_leave_every_cell_at_zero():
    events = simulate(4000, 0.3)
    events = events_of(events.x, events.y, weight=np.where(events.y, 0.3, 150))
    result = InProcess(plan_of("xgb", {"n_estimators": [2, 40], "max_depth": [1, 3]}, "ams"), events).result
    assert result.winner.params == {"n_estimators": 40, "max_depth": 3} and result.corrected.mean > 3


def test_the_tuned_cut_finds_the_break_even_of_a_calibrated_score():
    random = np.random.default_rng(0)
    chance = random.beta(1, 8, 60_000)
    scored = out_of_fold(events_of(chance[:, None], random.random(60_000) < chance), chance)
    assert scored.cut_for(COST) == pytest.approx(1 / 11, abs=0.012)
    assert scored.cut_for(Metric("auc", 10)) == scored.cut_for(COST) and scored.cut_for(Metric("auc", cut="own")) == 0.5


@pytest.mark.parametrize("seed", range(4))
def test_a_metric_at_a_rate_cuts_the_model_at_that_rate(seed):
    events = awkward_events(seed, 3000, weighted=True)
    scored = out_of_fold(events, events.x[:, 0])
    assert 0.048 < scored.saved_cut(Metric("recall", at_fpr=0.05)).fpr <= 0.05
    assert 0.29 < scored.saved_cut(Metric("rejection", at_efficiency=0.7)).fnr <= 0.3


def test_the_cross_fitted_gain_does_not_flatter_noise():
    gaps = []
    for seed in range(40):
        scores = np.random.default_rng(seed).random(330)
        scored = out_of_fold(events_of(scores[:, None], np.arange(330) < 30), scores)
        scan = scored.scan(COST)
        gaps.append([scan.losses.min() - 100, scored.cross_fitted_loss(scan) - 100])  # every cut truly costs 100
    lowest, cross_fitted = np.mean(gaps, axis=0)
    assert lowest < -5 and cross_fitted > -2.5


@pytest.mark.parametrize("metric", ["ams", "significance"])
def test_a_cut_for_a_significance_leaves_enough_background(metric):
    y = np.arange(3000) < 1000
    scores = np.random.default_rng(0).normal(size=3000) + 2.0 * y
    scored = out_of_fold(events_of(scores[:, None], y, weight=np.where(y, 0.7, 200)), scores, own_cut=3.5)
    assert LEAST_BACKGROUND <= np.sum(scores[~y] > scored.cut_for(Metric(metric))) < 100
