from dataclasses import replace

import numpy as np
import pytest
from scipy import optimize, stats
from sklearn import metrics

from benchmarks.in_process import InProcess
from higgs_tune.scoring import terms
from higgs_tune.scoring.blocks import jackknife_error
from higgs_tune.scoring.histograms import Histogram
from higgs_tune.scoring.metrics import METRICS, RANKED, Metric, default_fn_cost
from higgs_tune.scoring.samples import HeldOut
from higgs_tune.selection.curves import kolmogorov_smirnov
from higgs_tune.selection.ranking import corrected_error
from tests.helpers import awkward_events, events_of, plan_of


def profiled_significance(s, b, error):
    """From the likelihood itself: a count s + b, and a control count that measures b to this relative error."""
    control = 1 / error**2

    def log_likelihood(signal, background):
        side = background * control / b
        return (s + b) * np.log(signal + background) - signal - background + control * np.log(side) - side

    without = optimize.minimize_scalar(lambda value: -log_likelihood(0, value), bounds=(b, s + b), method="bounded")
    return np.sqrt(2 * (log_likelihood(s, b) + without.fun))


@pytest.mark.parametrize("seed", range(10))
def test_metrics_equal_their_plain_definitions(seed):
    random = np.random.default_rng(seed)
    y, rows = random.random(300) < 0.3, np.arange(100, 300)
    weight = random.uniform(0.1, 5, 300) if seed % 2 else np.ones(300)
    scores = np.round(random.uniform(0.05, 0.75, 200) + 0.2 * y[rows], 1 + seed % 3).astype(np.float32)
    samples = HeldOut(y, weight if seed % 2 else None, rows=rows).sort(scores)

    truth, called, w = y[rows], scores > 0.5, {"sample_weight": weight[rows]}
    tn, fp, fn, tp = metrics.confusion_matrix(truth, called, **w).ravel()
    s, b = tp * weight[y].sum() / (tp + fn), fp * weight[~y].sum() / (fp + tn)
    mc_variance = (weight[rows] ** 2 @ (called & ~truth)) * b / fp if seed % 2 else 0
    fpr, tpr, _ = metrics.roc_curve(truth, scores, drop_intermediate=False, **w)
    expected = {
        "cost": fp + 7 * fn,
        "accuracy": metrics.accuracy_score(truth, called, **w),
        "f1": metrics.f1_score(truth, called, **w),
        "ams": np.sqrt(2 * ((s + b + 10) * np.log(1 + s / (b + 10)) - s)),
        "significance": profiled_significance(s, b, np.sqrt(0.1**2 + mc_variance / b**2)),
        "auc": metrics.roc_auc_score(truth, scores, **w),
        "ap": metrics.average_precision_score(truth, scores, **w),
        "recall": tpr[fpr <= 0.2 + 1e-12].max(),
        "rejection": 1 / fpr[tpr >= 0.6 - 1e-12].min(),
        "mse": metrics.mean_squared_error(truth, scores, **w) / 2,
        "logloss": metrics.log_loss(truth, scores.astype(float), **w),
    }
    chosen = [Metric(name, 7, at_fpr=0.2, at_efficiency=0.6, background_error=0.1) for name in METRICS]
    stored = {metric.name: metric.of_numbers(terms.numbers(samples, metric, 0.5, False)) for metric in chosen}
    assert stored == pytest.approx(expected, rel=1e-6)
    without_systematic = profiled_significance(s, b, max(1e-4, np.sqrt(mc_variance) / b))
    assert terms.value(samples, Metric("significance")) == pytest.approx(without_systematic, rel=1e-3)


def test_a_perfect_model_has_a_finite_rejection_and_significance():
    y = np.arange(50) < 10
    samples = HeldOut(y).sort(y.astype(np.float32))
    assert terms.value(samples, Metric("rejection")) == 40 and terms.value(samples, Metric("significance")) == 0


def test_least_squares_are_judged_against_labels_of_plus_and_minus_one():
    samples = HeldOut(np.array([True, False])).sort(np.float32([3, 0]))
    assert terms.value(samples, Metric("mse"), 0, signed=True) == (2**2 + 1) / 4


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("cut", ["tuned", "own"])
def test_blocks_add_up_to_the_fold(metric, cut):
    plan = plan_of("ridge", {"degree": [1, 2]}, metric, cut=cut, scheduler="none")
    race = InProcess(plan, awkward_events(0, 900, weighted=True)).search().racing
    keys = list(race.cells)
    # Blocks hold the mean counts over nearby cuts, and a metric of those is not quite the mean of the metric.
    tolerance = 0.05 if plan.metric.tuned and metric not in ("cost", "accuracy") else 1e-6
    assert race.board.block_sums(keys, 1).on_all() == pytest.approx(race.board.losses(keys, 1)[:, 0], rel=tolerance)


@pytest.mark.parametrize("name", ["cost", "f1", *RANKED])
def test_the_error_from_blocks_is_the_spread_over_new_events(name):
    values, errors = [], []
    for seed in range(50):
        y = np.arange(1200) < 300
        x = np.random.default_rng(seed).normal(size=(1200, 1)) + 1.5 * y[:, None]
        plan = plan_of("ridge", {"degree": [1]}, Metric(name, 3, at_fpr=0.1), folds=2)
        race = InProcess(plan, events_of(x, y)).search().racing
        table = race.board.block_sums(list(race.cells), 2)
        values.append(table.on_all()[0])
        errors.append(jackknife_error(table.without_each_block())[0])
    assert 0.75 < np.mean(errors) / np.std(values) < 1.4


@pytest.mark.parametrize("name", ["auc", "ap"])
@pytest.mark.parametrize("seed", range(3))
def test_a_term_is_the_change_that_a_row_s_weight_makes(name, seed):
    random = np.random.default_rng(seed)
    y, scores = np.arange(60) % 4 == 0, np.round(random.random(60), 1).astype(np.float32)
    samples, metric = HeldOut(y, random.uniform(0.2, 3, 60)).sort(scores), Metric(name)
    whole = terms.value(samples, metric)
    for side, (sample, own) in enumerate(zip(samples, terms.row_terms(samples, metric, 0.5, False), strict=True)):
        for row in range(len(own)):
            weight = sample.weight * (1 - 1e-6)
            weight[row] += 1e-6 * sample.total
            moved = samples._replace(**{samples._fields[side]: replace(sample, weight=weight)})
            assert own[row] == pytest.approx(whole + 2 * (terms.value(moved, metric) - whole) / 1e-6, abs=1e-4)


@pytest.mark.parametrize(
    ("signal", "weight", "cost"), [(1004, None, 100), (26_500, None, 3), (50_000, 0.004, 200), (75_000, None, 0.3)]
)
def test_a_miss_costs_the_class_ratio_by_default(signal, weight, cost):
    y = np.arange(100_000) < signal
    assert default_fn_cost(y, weight and np.where(y, weight, 0.9)) == cost


def test_errors_allow_for_overlapping_folds():
    values = np.arange(15.0)
    assert corrected_error(values, 0.2) == pytest.approx(np.sqrt(values.var(ddof=1) * (1 / 15 + 1 / 4)))


def test_kolmogorov_smirnov_agrees_with_scipy():
    random = np.random.default_rng(0)
    first, second = random.normal(size=900), random.normal(0.1, size=1100)
    assert kolmogorov_smirnov(first, second) == pytest.approx(stats.ks_2samp(first, second).pvalue, rel=0.1)


def test_rejection_from_a_histogram_is_not_limited_to_its_number_of_levels():
    y = np.arange(40_000) < 2000
    samples = HeldOut(y).sort(np.random.default_rng(0).normal(3.0 * y).astype(np.float32))
    expected = terms.value(samples, Metric("rejection"))
    assert expected > 500
    assert terms.value(Histogram.of(samples).samples(), Metric("rejection")) == pytest.approx(expected, rel=0.2)
