"""What users do with a finished run."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest
import xgboost

from benchmarks.in_process import InProcess
from higgs_tune import load_model
from higgs_tune.data import table
from higgs_tune.runs.scoreboard import Scoreboard
from higgs_tune.scoring.metrics import Metric
from tests.helpers import SMALL_XGB, awkward_events, plan_of, scores_of, sets, summary_of, write_events


@pytest.fixture
def fresh(tmp_path):
    return pd.read_parquet(write_events(tmp_path / "fresh.parquet", 700, 0.2, seed=5))


@pytest.fixture
def predict(cli, xgb_run, tmp_path):
    def predict(frame, *options, ok=True):
        frame.to_csv(tmp_path / "in.csv", index=False)
        done = cli("predict", xgb_run, tmp_path / "in.csv", "--out", tmp_path / "out.csv", *options, ok=ok)
        return pd.read_csv(tmp_path / "out.csv") if ok else done.err

    return predict


def test_predictions_are_plain_xgboost_s_at_the_saved_cut(cli, xgb_run, fresh, tmp_path, monkeypatch):
    monkeypatch.setattr(table, "_BATCH_CELLS", 1)
    monkeypatch.setattr(table, "_LEAST_BATCH_ROWS", 256)
    cli("predict", xgb_run, tmp_path / "fresh.parquet", "--out", tmp_path / "out.csv")
    written = pd.read_csv(tmp_path / "out.csv", dtype={"score": np.float32})
    plain = xgboost.Booster(model_file=xgb_run / "model/xgboost.ubj").inplace_predict(fresh.iloc[:, :28])
    assert list(written) == ["EventId", "score", "prediction"] and written.EventId.equals(fresh.EventId)
    assert np.array_equal(written.score, plain)
    assert np.array_equal(written.prediction, plain > summary_of(xgb_run)["cut"]["value"])
    assert np.array_equal(load_model(xgb_run).predict(fresh), written.prediction)


def test_order_case_extra_columns_and_the_missing_marker_change_nothing(predict, fresh):
    fresh.loc[::3, "m_bb"] = np.nan
    other = fresh.fillna(-999).iloc[:, ::-1].assign(note="x", label="?").rename(columns={"m_bb": " M_BB"})
    pd.testing.assert_frame_equal(predict(other), predict(fresh))


def test_a_failed_prediction_names_the_cause_and_keeps_the_old_file(predict, fresh, tmp_path, cli, xgb_run):
    before = predict(fresh)
    assert "no column 'm_jj', 'm_bb'" in predict(fresh.drop(columns=["m_bb", "m_jj"]), ok=False)
    assert "line 701, column 'm_bb'" in predict(fresh.assign(m_bb=[*fresh.m_bb[:-1], "oops"]), ok=False)
    assert "line 701: Total is" in predict(fresh.assign(EventId=[*fresh.EventId[:-1], "Total"]), ok=False)
    assert "id column" in predict(fresh.drop(columns="EventId"), "--format=kaggle", ok=False)
    assert (
        "the input itself" in cli("predict", xgb_run, tmp_path / "in.csv", "--out", tmp_path / "in.csv", ok=False).err
    )
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "out.csv"), before)


def test_submissions(predict, fresh):
    table, aicrowd, kaggle = (predict(fresh, "--format", name) for name in ("table", "aicrowd", "kaggle"))
    assert list(aicrowd) == ["Id", "Prediction"] and aicrowd.Prediction.equals(2 * table.prediction - 1)
    assert list(kaggle) == ["EventId", "RankOrder", "Class"] and sorted(kaggle.RankOrder) == list(range(1, 701))
    assert table.score[kaggle.RankOrder.argsort()].is_monotonic_increasing
    assert kaggle.Class.tolist() == ["bs"[called] for called in table.prediction]


def test_ids_stay_text_in_a_spreadsheet(predict, fresh):
    ids = predict(fresh[:5].assign(EventId=["=1+1", "@x", "-2", "-2+cmd", 'a,"b"'])).EventId
    assert ids.tolist() == ["'=1+1", "'@x", "-2", "'-2+cmd", 'a,"b"']


def test_evaluate_counts_at_the_saved_cut(cli, xgb_run, fresh, tmp_path):
    fresh.assign(label=np.where(fresh.label, "s", "b")).to_csv(tmp_path / "labelled.csv")
    tn, fp, fn, tp = np.bincount(2 * fresh.label + load_model(xgb_run).predict(fresh), minlength=4)
    assert f"TP {tp} FP {fp} TN {tn} FN {fn}" in cli("evaluate", xgb_run, tmp_path / "labelled.csv").out


@pytest.mark.parametrize("command", ["predict", "evaluate"])
def test_another_cut_cost_or_rate_needs_no_refit(cli, xgb_run, tmp_path, command):
    fresh = pd.read_parquet(path := write_events(tmp_path / "fresh.parquet", 20_000, 0.2, seed=5))
    scores = load_model(xgb_run).decision_function(fresh)

    def fpr(*option):
        if command == "evaluate":
            return float(re.search(r"FPR (\S+)%", cli(command, xgb_run, path, *option).out)[1]) / 100
        cli(command, xgb_run, path, "--out", tmp_path / "out.parquet", *option)
        return pd.read_parquet(tmp_path / "out.parquet").prediction[fresh.label == 0].mean()

    assert fpr("--cut", 0.25) == pytest.approx(np.mean(scores[fresh.label == 0] > 0.25), rel=0.01)
    assert fpr("--at-fpr", 0.05) == pytest.approx(0.05, abs=0.015)
    assert fpr("--fn-cost", 1) < fpr("--fn-cost", 20) == fpr() < fpr("--fn-cost", 500)
    assert "give one of them" in cli("evaluate", xgb_run, path, "--cut=0.5", "--at-fpr=0.1", ok=False).err
    fresh.drop(columns="label").to_csv(tmp_path / "bare.csv", index=False)
    assert "lacks the run's label, 'label'" in cli("evaluate", xgb_run, tmp_path / "bare.csv", ok=False).err


def test_report_reranks_without_touching_the_run(cli, xgb_run, tmp_path):
    run = shutil.copytree(xgb_run, tmp_path / "run")
    scores = scores_of(run).query("state == 'complete'")
    costs = (scores.fp + scores.fn / 2).groupby([scores.n_estimators, scores.max_depth, scores.colsample_bytree]).mean()
    shown = cli("report", run, "--fn-cost", 0.5, "--cut", "own").out
    assert "n_estimators={} max_depth={} gamma=0 colsample_bytree={:g}".format(*costs.idxmin()) in shown
    assert f"{costs.min():.1f}" in shown and (run / "report-cost-0.5-own.html").exists()
    assert "too early to judge" in cli("report", run, "--metric", "auc").out
    assert summary_of(run) == summary_of(xgb_run)


@pytest.mark.parametrize(
    "metric",
    [Metric("cost", 3), Metric("significance", background_error=0.1), Metric("ap"), Metric("recall", at_fpr=0.1)],
)
def test_reranking_gives_what_a_sweep_by_that_metric_would(metric):
    plans = (plan_of("ridge", {"degree": [1, 2]}, each, scheduler="none") for each in (Metric("f1"), metric))
    first, second = (InProcess(plan, awkward_events(0, 2000, weighted=True)).search().racing for plan in plans)
    reranked = Scoreboard(first.board.store, first.board.splits, metric, first.plan.metric)
    # Without a cut to tune, the stored histograms round the scores.
    tolerance = 1e-9 if metric.tuned else 0.05
    assert reranked.losses(list(first.cells), 3).mean(axis=1) == pytest.approx(
        second.board.losses(list(first.cells), 3).mean(axis=1), rel=tolerance
    )


def test_compare_pairs_runs_whose_folds_match(cli, xgb_run, events_file, tmp_path):
    ridge = (
        "sweep",
        "ridge",
        "--data",
        events_file,
        "--metric=cost",
        *SMALL_XGB[-2:],
        *sets(degree=1, **{"lambda": 0.1}),
    )
    for name, seed in (("same", 0), ("other", 1)):
        cli(*ridge, "--out", tmp_path / name, "--seed", seed)
    shown = cli("compare", xgb_run, tmp_path / "same", tmp_path / "other").out
    assert "paired p" in shown and "other folds" in shown
    assert f"{scores_of(tmp_path / 'same').score.mean() - summary_of(xgb_run)['winner']['mean']:,.0f}" in shown


@pytest.mark.slow
def test_figures_are_saved_for_papers(cli, xgb_run, tmp_path):
    run = shutil.copytree(xgb_run, tmp_path / "run")
    cli("report", run, "--figures")
    for name in (
        "grid",
        "race",
        "roc",
        "cost-against-cut",
        "ams-against-cut",
        "confusion",
        "train-and-test",
        "importance",
    ):
        assert (run / f"figures/{name}.png").read_bytes()[1:4] == b"PNG"
        assert (run / f"figures/{name}.pdf").read_bytes()[:4] == b"%PDF"


def test_names_stay_text_in_pages_figures_and_the_terminal(cli, fresh, tmp_path):
    names = {"m_jj": "<script>x</script>", "m_bb": r"$\bad{$", "m_lv": "[red]\x1b[2J"}
    fresh[[*names, "label"]].rename(columns=names).to_parquet(tmp_path / "odd.parquet")
    shown = cli("explore", tmp_path / "odd.parquet", "--out", tmp_path / "page.html").out
    page = (tmp_path / "page.html").read_text()
    assert page.count("<script>") == 1 and "<script>x" not in page and "&lt;script&gt;x" in page
    assert "[red]" in shown and "\x1b" not in shown
    cli("explore", tmp_path / "odd.parquet", "--out", tmp_path / "page.html", "--figures")
    assert any(r"$\bad{$" in svg for svg in re.findall(r"<svg.*?</svg>", page, re.DOTALL))
