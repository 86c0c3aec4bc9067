"""Folds by time or by a key, spectators and yields."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks.in_process import InProcess
from higgs_tune import InputError
from higgs_tune.data.folds import Splitting, make_folds
from higgs_tune.scoring.metrics import Metric
from higgs_tune.selection.checks import sculpting_flags, spectator_shapes
from tests.helpers import events_of, plan_of, small_xgb, summary_of


def drifting(seed, start=0.0, end=1.0, rows=3000):
    """x0 tells the classes apart for good. The chance of signal also comes and goes with time, which x1 gives away."""
    random = np.random.default_rng([seed, int(100 * start)])
    time = random.uniform(start, end, rows)
    spell = np.random.default_rng(seed).normal(size=200)[(time * 150).astype(int)]
    x = np.column_stack([random.normal(size=rows), time])
    return events_of(x, random.random(rows) < stats.logistic.cdf(x[:, 0] + 1.5 * spell - 1.5), time=time)


@pytest.mark.parametrize("splitting", [Splitting(4, 1), Splitting(repeats=1, holdout=0.2)])
def test_each_fold_trains_on_all_earlier_rows_and_no_others(splitting):
    events = drifting(0)
    events = replace(events, time=np.round(events.time, 2))
    folds = make_folds(events, splitting, 0)
    for split in range(folds.splits.count):
        held_out = folds.held_out(split)
        assert np.array_equal(folds.training(split), events.time < events.time[held_out].min())
        assert held_out.mean() == pytest.approx(0.2, abs=0.01)


def test_time_refuses_what_it_cannot_do():
    events = drifting(0)
    with pytest.raises(InputError, match="--repeats"):
        make_folds(events, Splitting(), 0)
    with pytest.raises(InputError, match="3 different times"):
        make_folds(replace(events, time=np.round(2 * events.time)), Splitting(5, 1), 0)


@pytest.mark.slow
def test_on_drifting_data_only_folds_by_time_foretell_the_future():
    plan = plan_of("xgb", {"n_estimators": [8, 40], "max_depth": [1, 6]}, Metric("cost", 3), folds=5)
    errors = {"forward": [], "shuffled": []}
    for seed in range(8):
        past, future = drifting(seed), drifting(seed, 1, 1.3, 20_000)
        for name, events in (("forward", past), ("shuffled", replace(past, time=None))):
            sweep = InProcess(plan, events)
            called, curves, corrected = sweep.model.predict(future.x), sweep.result.curves, sweep.result.corrected
            truth = curves.negatives * called[~future.y].mean() + 3 * curves.positives * (1 - called[future.y].mean())
            errors[name].append((truth - corrected.mean) / (corrected.high - corrected.low) * 3.92)
    assert np.mean(errors["shuffled"]) > 3 and abs(np.mean(errors["forward"])) < 1
    assert np.sum(np.abs(errors["forward"]) < 2) >= 7


@pytest.fixture(scope="module")
def analysis(cli, events_file, tmp_path_factory):
    folder, frame = tmp_path_factory.mktemp("analysis"), pd.read_parquet(events_file)
    frame["w"] = np.random.default_rng(0).uniform(0.5, 2, len(frame))
    frame["mass"] = 125 * frame.m_bb
    samples = {"higgs": frame.label == 1, "top": (frame.label == 0) & (frame.index % 3 == 0)}
    samples["qcd"] = ~(samples["higgs"] | samples["top"])
    files = []
    for name, rows in samples.items():
        frame[rows].drop(columns="label").to_parquet(folder / f"{name}.parquet", index=False)
        files += ["--signal" if name == "higgs" else "--background", folder / f"{name}.parquet"]
    options = "--weight=w", "--fold-by=EventId", "--spectator=mass", *small_xgb(repeats=1)
    shown = cli("sweep", "xgb", *files, *options, "--out", folder / "run").out
    return folder, files, shown, pd.read_parquet(folder / "run/out_of_fold.parquet")


def test_fold_models_give_the_out_of_fold_scores_on_the_training_files(cli, analysis):
    folder, files, _, out_of_fold = analysis
    shown = cli("predict", folder / "run", folder / "top.parquet", "--out", folder / "top.csv").out
    top = out_of_fold[out_of_fold.file.str.endswith("top.parquet")]
    assert np.array_equal(pd.read_csv(folder / "top.csv").score.astype("f4"), top.score) and "trained on" not in shown
    assert top.entry.tolist() == list(range(len(top)))
    assert np.array_equal(pd.read_parquet(folder / "run/folds.parquet").fold, out_of_fold.EventId % 3)
    evaluated = cli("evaluate", folder / "run", *files).out
    assert f"FPR {100 * summary_of(folder / 'run')['cut']['fpr']:.3g}%" in evaluated and "trained on" not in evaluated


def test_without_fold_models_evaluate_says_when_it_is_given_training_rows(cli, xgb_run, events_file):
    assert "trained on 3,000 of these rows" in cli("evaluate", xgb_run, events_file).out


def test_each_sample_s_yield_is_its_weight_past_the_cut(analysis):
    folder, _, shown, rows = analysis
    summary = summary_of(folder / "run")
    passing = rows[rows.score > np.float32(summary["cut"]["value"])]
    assert [sample["signal"] for sample in summary["yields"]] == [True, False, False] and "top.parquet" in shown
    for sample in summary["yields"]:
        weight = passing.weight[passing.file == sample["file"]]
        assert (sample["after"], sample["error"]) == pytest.approx((weight.sum(), np.sqrt(weight @ weight)))


def test_a_spectator_is_not_trained_on_and_its_sculpting_is_flagged(analysis):
    folder, _, shown, _ = analysis
    summary = summary_of(folder / "run")
    low, high = summary["spectators"]["mass"]["window"]
    assert "mass" not in summary["data"]["features"] and "sculpts mass" in shown and 70 < low < 108 < high < 150


def test_sculpting_is_flagged_by_chance_as_seldom_as_its_p_says():
    flagged = 0
    for seed in range(100):
        random = np.random.default_rng(seed)
        values, scores = random.normal(size=(2, 2000))
        weight = random.lognormal(0, 0.7, 2000) if seed else None
        events = events_of(scores[:, None], np.arange(2000) < 10, weight=weight, spectators={"m": values})
        shapes = spectator_shapes(events, scores, 1.0)
        flagged += len(list(sculpting_flags(shapes)))
        if weight is None:
            plain = stats.ks_2samp(values[10:], values[10:][scores[10:] > 1])
            assert shapes["m"].distance == pytest.approx(plain.statistic)
    assert flagged <= 3
