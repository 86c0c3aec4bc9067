"""`significance` includes the Monte Carlo error of b on weighted events, and refuses row counts beside weights."""

import zlib
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from benchmarks.in_process import InProcess
from higgs_tune.runs.result import Result
from higgs_tune.scoring.histograms import Histogram
from higgs_tune.scoring.metrics import Metric
from higgs_tune.scoring.samples import HeldOut
from tests.helpers import events_of, plan_of, sets, summary_of


def compute_asimov(s, b, variance):
    first_term = (s + b) * np.log((s + b) * (b + variance) / (b * b + (s + b) * variance))
    return np.sqrt(2 * (first_term - b * b / variance * np.log1p(variance * s / (b * (b + variance)))))


def simulate_weighted_events(weight_field="weight"):
    random = np.random.default_rng(0)
    y = np.arange(6000) % 2 == 1
    x = random.normal(size=(6000, 2)) + y[:, None] * [1.5, 0]
    return events_of(x, y, **{weight_field: np.where(y, 0.05, 50) * random.uniform(0.5, 1.5, 6000)})


@pytest.mark.parametrize(
    ("cut", "background_error", "weight_field"),
    [("tuned", 0, "weight"), ("own", 0.02, "weight"), ("tuned", 0, "ams_weight")],
)
def test_every_significance_of_a_sweep_includes_the_mc_variance(cut, background_error, weight_field):
    events = simulate_weighted_events(weight_field)
    metric = Metric("significance", cut=cut, background_error=background_error)
    sweep = InProcess(plan_of("ridge", {"degree": [1]}, metric, repeats=2), events)
    result, _, winner = sweep.conclusion
    weight = getattr(events, weight_field)

    def compute_expected(passing):
        s, b = (np.mean(passing @ (weight * rows)) for rows in (events.y, ~events.y))
        return compute_asimov(s, b, np.mean(passing @ (weight**2 * ~events.y)) + (background_error * b) ** 2)

    expected = compute_expected(winner.scores > np.float32(result.cut.value))
    scan = winner.scan(metric)
    cut_index = scan.position(result.cut.value)
    assert -scan.losses[cut_index] == pytest.approx(expected)
    assert -winner.by_block(scan).on_all()[cut_index] == pytest.approx(expected)
    from_blocks = -sweep.racing.board.block_sums([result.winner.key], 6).on_all()[0]
    if cut == "own":
        assert from_blocks == pytest.approx(expected, rel=0.02)
    else:  # both average over the good cuts; without the variance they would be 7 times as large
        assert [result.winner.mean, from_blocks] == pytest.approx([expected, expected], rel=0.15)
    assert result.corrected.low < expected < result.corrected.high
    all_passing = np.ones((1, len(weight)))
    assert result.constants["calling everything signal"] == pytest.approx(compute_expected(all_passing), rel=1e-4)


def test_a_race_between_trials_includes_the_mc_variance():
    plan = plan_of("ridge", {"transform": ["none", "log"], "degree": [1]}, "significance")
    result = InProcess(plan, simulate_weighted_events()).result
    assert result.corrected.low < result.winner.mean < 0.2  # 0.7 without the variance of b


@pytest.mark.parametrize("weight", [None, np.linspace(1, 2, 100)])
def test_histograms_of_format_2_and_3_tell_whether_rows_are_weighted(weight):
    samples = HeldOut(np.arange(100) < 30, weight).sort(np.arange(100, dtype=np.float32))
    packed = Histogram.of(samples).pack()
    format_2 = zlib.compress(zlib.decompress(packed)[:-1])
    assert Histogram.unpack(packed).is_weighted == Histogram.unpack(format_2).is_weighted == (weight is not None)


def test_weighted_significance_of_format_2_is_not_quotable():
    result = InProcess(plan_of("ridge", {"degree": [1]}, "significance"), simulate_weighted_events()).result
    result = replace(result, flags=[])
    assert Result.from_json(result.summary(), result.details()).quotable
    assert not Result.from_json(result.summary() | {"format_version": 2}, result.details()).quotable


@pytest.mark.parametrize(
    ("options", "is_refused"),
    [
        ("--metric significance", True),
        ("--metric ams --features x", True),
        ("--metric significance --drop weight", False),
        ("--metric significance --weight weight", False),
    ],
)
def test_yields_from_row_counts_beside_a_weight_column_are_refused(cli, tmp_path, options, is_refused):
    events = simulate_weighted_events()
    pd.DataFrame({"x": events.x[:, 0], "weight": events.weight, "label": events.y})[:600].to_parquet(
        tmp_path / "mc.parquet"
    )
    arguments = ["sweep", "ridge", "--data", tmp_path / "mc.parquet", "--out", tmp_path / "run", "--repeats=1"]
    output = cli(*arguments, *sets(degree=1, **{"lambda": 0.1}), *options.split(), ok=not is_refused)
    assert ("sweep with --weight" in output.err) == is_refused
    assert (tmp_path / "run").exists() != is_refused


def test_subset_keeps_the_yields_and_its_significance_is_not_quotable(cli, tmp_path):
    label = np.arange(4000) % 2
    frame = pd.DataFrame(
        {"x": np.random.default_rng(0).normal(2 * label), "w": np.where(label, 0.1, 1), "label": label}
    )
    frame.to_parquet(tmp_path / "mc.parquet")
    summaries = {}
    for name, options in {"all": [], "subset": ["--rows=2000"]}.items():
        arguments = "--data", tmp_path / "mc.parquet", "--out", tmp_path / name, "--weight=w", "--metric=significance"
        cli("sweep", "ridge", *arguments, "--repeats=1", *sets(degree=1, **{"lambda": 0.01}), *options)
        summaries[name] = summary_of(tmp_path / name)
        assert sorted(sample["before"] for sample in summaries[name]["yields"]) == pytest.approx([200, 2000])
    assert summaries["all"]["quotable"]
    assert not summaries["subset"]["quotable"]
    assert "subset" in [flag["kind"] for flag in summaries["subset"]["flags"]]
