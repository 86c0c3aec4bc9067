"""Intervals where a class has few independent events."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from benchmarks import coverage
from benchmarks.coverage_sources import SmallSample
from benchmarks.in_process import InProcess
from higgs_tune.data.folds import Splitting, make_folds
from higgs_tune.runs.result import Interval
from higgs_tune.scoring.metrics import METRICS, Metric
from higgs_tune.selection import correction, small_samples
from tests.helpers import plan_of

GRID = {"degree": [1], "lambda": [0.1]}


def run_sweep(source, metric, seed=0):
    events, _ = source(np.random.default_rng(seed))
    return InProcess(plan_of("ridge", GRID, metric), events).conclusion


@pytest.mark.parametrize("source_name", ["3 signal rows", "five groups"])
def test_quotable_auc_intervals_hold(source_name):
    scenario = replace(coverage.QUOTABLE_SCENARIOS[f"few events, {source_name}, auc, ridge"], grid=GRID)
    study = coverage.study(scenario, range(14))
    assert study.quotable_count >= 6 and study.quotable_covered_count >= 0.9 * study.quotable_count


@pytest.mark.parametrize("metric_name", METRICS)
def test_perfectly_separated_rows_give_no_interval_of_zero_width(metric_name):
    result, _, _ = run_sweep(SmallSample(6, separation=8, background_count=60), metric_name)
    assert result.corrected.high - result.corrected.low > 0.01 * abs(result.corrected.mean) + 1e-3


def test_unseen_shift_of_auc_equals_that_of_added_rows():
    _, _, winner = run_sweep(SmallSample(6, background_count=64), "auc")
    sizes = [small_samples.EffectiveSize(6, 6), small_samples.EffectiveSize(np.inf, np.inf)]
    _, drop = small_samples.compute_unseen_shifts(winner.samples, sizes, Metric("auc"), 0, 3, True)
    y, scores, fraction = winner.y, winner.scores[0], 1 - np.exp(-2.51 / 6)
    weight = np.concatenate([np.where(y, 1 - fraction, 1), np.full(64, 6 * fraction / 64)])
    mixed = roc_auc_score(np.append(y, [True] * 64), np.append(scores, scores[~y]), sample_weight=weight)
    assert drop == pytest.approx(roc_auc_score(y, scores) - mixed, rel=0.03)


def test_effective_size_counts_tight_groups_as_few_events():
    metric = Metric("auc")
    grouped, independent = (run_sweep(SmallSample(100, group_count=count), metric)[2] for count in (5, None))
    assert small_samples.compute_effective_sizes(grouped, metric)[0].event_count < 25
    assert small_samples.compute_effective_sizes(independent, metric)[0].event_count == pytest.approx(100)


@pytest.mark.parametrize("metric", [Metric("auc"), Metric("cost", 4)])
def test_an_ordinary_table_keeps_its_interval(metric, monkeypatch):
    source = SmallSample(500, separation=0.8, background_count=2000)
    widened = run_sweep(source, metric)[0].corrected
    monkeypatch.setattr(correction, "_widen_for_few_events", lambda offsets, *_: offsets)
    plain = run_sweep(source, metric)[0].corrected
    assert widened.mean == plain.mean
    assert 1 < (widened.high - widened.low) / (plain.high - plain.low) < 1.03


@pytest.mark.parametrize(
    ("source", "metric_name", "text"),
    [
        (SmallSample(150, heavy_class="signal", heavy_ratio=10), "auc", "signal amounts to 1.2 independent events"),
        (SmallSample(150, separation=2.5), "rejection", "Fewer than 5 background events pass"),
    ],
)
def test_no_figure_is_quoted_where_no_interval_can_hold(source, metric_name, text):
    result, _, _ = run_sweep(source, metric_name)
    (flag,) = (flag for flag in result.flags if flag.kind == "few_events")
    assert text in flag.text and not result.quotable


@pytest.mark.parametrize(
    ("source", "interval", "flag_count"),
    [
        (SmallSample(20), Interval(0.8, 0.7, 0.9), 1),
        (SmallSample(100, group_count=5), Interval(0.8, 0.7, 0.9), 1),
        (SmallSample(100), Interval(1, 1, 1), 1),
        (SmallSample(100), Interval(0.8, 0.7, 0.9), 0),
    ],
)
def test_a_scorer_with_no_formula_needs_more_events(source, interval, flag_count):
    events, _ = source(np.random.default_rng(0))
    flags = small_samples.flag_few_events_for_scorer(events, make_folds(events, Splitting(), 0), interval)
    assert len(list(flags)) == flag_count
