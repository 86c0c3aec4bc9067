"""Whole sweeps, from the command line to the run folder."""

import shutil

import numpy as np
import optuna
import pandas as pd
import pytest
from optuna.storages.journal import JournalFileBackend
from xgboost import XGBClassifier

from benchmarks.in_process import InProcess
from higgs_tune import load_model
from higgs_tune.commands.sweep import Sweep
from higgs_tune.data.load import load_events
from higgs_tune.data.roles import DataOptions
from higgs_tune.data.simulate import simulate
from higgs_tune.engines import EngineOptions
from higgs_tune.errors import SweepError
from higgs_tune.models import FAMILIES
from higgs_tune.models.family import Family
from higgs_tune.runs.folder import read_result
from higgs_tune.scoring.metrics import Metric
from higgs_tune.search import journal
from higgs_tune.search.loop import Watcher
from tests.helpers import SMALL_XGB, assert_same_result, fits_stored, plan_of, scores_of, sets, small_xgb, summary_of

pytestmark = pytest.mark.usefixtures("running_ray")
AXES = ["n_estimators", "max_depth", "gamma", "colsample_bytree"]


def study_of(run):
    storage = optuna.storages.JournalStorage(JournalFileBackend(str(run / "optuna.journal")))
    return optuna.load_study(study_name="higgs-tune", storage=storage)


def test_each_fold_s_counts_are_those_of_a_separate_classifier(xgb_run, events_file):
    frame, folds = pd.read_parquet(events_file), pd.read_parquet(xgb_run / "folds.parquet")
    x, y = frame.drop(columns=["label", "EventId"]), frame.label
    for row in scores_of(xgb_run).to_dict("records"):
        test = frame.index.isin(folds.query(f"repeat == {row['repeat']} and fold == {row['fold']}").row)
        model = XGBClassifier(**{name: row[name] for name in AXES}, scale_pos_weight=20, n_jobs=1).fit(
            x[~test], y[~test]
        )
        tn, fp, fn, tp = np.bincount(2 * y[test] + model.predict(x[test]), minlength=4)
        assert [row[name] for name in ("tp", "fp", "tn", "fn")] == [tp, fp, tn, fn]


def test_the_summary_and_the_study_agree_with_the_scores(xgb_run):
    summary, by_cell = summary_of(xgb_run), scores_of(xgb_run).groupby(AXES).score
    complete = by_cell.mean()[by_cell.size() == 6]
    assert (
        tuple(summary["winner"]["params"].values()) == complete.idxmin()
        and summary["fn_cost"] == 20
        and len(complete) < 12
    )
    assert summary["winner"]["mean"] == pytest.approx(complete.min())
    assert summary["corrected"]["low"] < summary["corrected"]["mean"] < summary["corrected"]["high"]
    assert (summary["data"]["rows"], summary["data"]["positives"], len(summary["data"]["features"])) == (3000, 150, 28)

    study = study_of(xgb_run)
    assert study.best_params == summary["winner"]["params"] and len(study.trials) == 12
    assert sum(trial.state == optuna.trial.TrialState.PRUNED for trial in study.trials) == 12 - len(complete)


def test_the_journal_is_written_as_the_run_goes_and_only_grows(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "_FIRST_SECONDS", 0)
    seen = []

    class Reader(Watcher):
        def round_started(self, current):
            if (tmp_path / "optuna.journal").exists():
                seen.append(((tmp_path / "optuna.journal").read_bytes(), study_of(tmp_path).trials))

    plan = plan_of("xgb", {"n_estimators": [5], "max_depth": [1, 2, 4]}, "auc")
    result, _ = Sweep(plan, simulate(900, 0.1)).run(tmp_path, EngineOptions("local"), Reader())
    early, (trial, *_) = seen[0]
    assert trial.state == optuna.trial.TrialState.RUNNING and 0.5 < trial.intermediate_values[0] < 1
    assert (tmp_path / "optuna.journal").read_bytes().startswith(early)
    assert study_of(tmp_path).best_value == result.winner.mean and len(study_of(tmp_path).trials) == 3


def test_out_of_fold_scores_carry_their_ids_and_give_the_saved_cut_s_rates(xgb_run):
    rows, summary = pd.read_parquet(xgb_run / "out_of_fold.parquet"), summary_of(xgb_run)
    called = (rows[["score", "score_repeat_1"]] > np.float32(summary["cut"]["value"])).mean(axis=1)
    assert rows.EventId.tolist() == list(range(1000, 4000))
    assert called[rows.label == 0].mean() == pytest.approx(summary["cut"]["fpr"])
    cost = (called[rows.label == 0].sum() + 20 * (1 - called[rows.label == 1]).sum()) / 3
    assert summary["winner"]["mean"] == pytest.approx(
        cost, abs=(summary["corrected"]["high"] - summary["corrected"]["low"]) / 8
    )


@pytest.mark.parametrize(
    ("engine", "scheduler", "cpus"),
    [("ray", "race", 2), ("ray", "asha", 1), ("local", "optuna", 1), ("local", "none", 2)],
)
def test_an_engine_decides_as_one_process_does(cli, events_file, tmp_path, engine, scheduler, cpus):
    options = "--engine", engine, "--scheduler", scheduler, "--cpus", cpus
    cli("sweep", "xgb", "--data", events_file, "--out", tmp_path, *SMALL_XGB, *options)
    grid = dict(zip(AXES, ([1, 10, 30], [1, 3], [0], [0.6, 1]), strict=True))
    plan = plan_of("xgb", grid, Metric("cost", 20), repeats=2, scheduler=scheduler)
    plain, result = InProcess(plan, load_events(DataOptions((str(events_file),)))).result, read_result(tmp_path)
    assert (result.cells, result.cut.value, result.engine) == (plain.cells, plain.cut.value, engine)
    assert vars(result.corrected) == pytest.approx(vars(plain.corrected), rel=1e-12)


@pytest.mark.parametrize("family", [name for name in FAMILIES if name != "xgb"])
def test_every_family_runs_on_simulated_events_and_says_so(cli, tmp_path, family):
    quick = sets(iterations=50) if family == "logistic-gd" else []
    shown = cli("sweep", family, "--rows", 600, "--signal-fraction", 0.3, "--repeats", 1, "--out", tmp_path, *quick).out
    assert "SIMULATED" in shown
    assert summary_of(tmp_path)["data"]["simulated"] and "SIMULATED" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("metric", ["cost", "auc"])
def test_with_no_options_a_common_signal_gets_a_sensible_cut_and_honest_probabilities(cli, tmp_path, metric):
    cli("sweep", "xgb", "--signal-fraction", 0.27, "--metric", metric, "--out", tmp_path, *small_xgb(n_estimators=5))
    fresh, model = simulate(20_000, 0.27, seed=1), load_model(tmp_path)
    assert summary_of(tmp_path)["fn_cost"] == 3 and 0.25 < model.predict(fresh.x).mean() < 0.4
    assert model.predict_proba(fresh.x)[:, 1].mean() == pytest.approx(0.27, abs=0.015)


def test_a_holdout_groups_and_weights(cli, events_file, tmp_path):
    frame = pd.read_parquet(events_file).assign(
        batch=np.arange(3000) // 10, w=np.where(np.arange(3000) % 50, 2.0, -1.0)
    )
    frame.to_parquet(tmp_path / "weighted.parquet")
    options = "--holdout", 0.2, "--group", "batch", "--weight", "w", "--metric", "auc", *sets(degree="1,2")
    shown = cli("sweep", "ridge", "--data", tmp_path / "weighted.parquet", "--out", tmp_path / "run", *options).out
    fold = pd.read_parquet(tmp_path / "run/folds.parquet").fold
    assert (
        "60" in shown
        and summary_of(tmp_path / "run")["data"]["negative_weights"] == 60
        and (fold.groupby(frame.batch).nunique() == 1).all()
    )
    assert scores_of(tmp_path / "run")[["tp", "fp", "tn", "fn"]].sum(axis=1).eq(frame.w[fold == 0].sum()).all()
    assert summary_of(tmp_path / "run")["winner"]["se"] > 0


def test_the_same_command_again_fits_no_fold_and_a_larger_grid_only_new_ones(cli, xgb_run, events_file, tmp_path):
    again = shutil.copytree(xgb_run, tmp_path / "again")
    arguments = "sweep", "xgb", "--data", events_file, "--out", again
    cli(*arguments, *SMALL_XGB)
    assert fits_stored(again) == fits_stored(xgb_run)
    assert_same_result(again, xgb_run)

    # A trial is fitted again on a fold only if one of its three cells lacks that fold.
    whole = (scores_of(xgb_run).groupby([*AXES[1:], "repeat", "fold"]).size() == 3).sum()
    cli(*arguments, *small_xgb(max_depth="1,2,3", repeats=3), "--scheduler=none", "--engine=ray")
    assert whole >= 4 and len(scores_of(again)) == 18 * 9
    assert fits_stored(again) == fits_stored(xgb_run) + 6 * 9 - whole


class Faulty(Family):
    name, open_axes = "faulty", True

    def fit(self, train, params):
        if params["fault"] == "raises":
            raise ZeroDivisionError("no luck")
        return {"shift": np.array(np.nan if params["fault"] == "nan" else 0)}

    def predictor(self, state, params):
        return lambda x: x[:, 0] / 2 + state["shift"]


@pytest.mark.parametrize("engine", ["local", pytest.param("ray", marks=pytest.mark.slow)])
@pytest.mark.parametrize(("fault", "message"), [("raises", "fault=raises.*ZeroDivisionError: no luck"), ("nan", "NaN")])
def test_a_failing_cell_gives_an_error_and_no_winner_but_keeps_finished_work(tmp_path, engine, fault, message):
    def run(*faults):
        plan = plan_of(Faulty(), {"fault": faults}, scheduler="none")
        Sweep(plan, simulate(300, 0.2)).run(tmp_path, EngineOptions(engine))

    with pytest.raises(SweepError, match=message):
        run("a", "b", "c", fault)
    assert not (tmp_path / "summary.json").exists() and fits_stored(tmp_path) >= 2
    run("a", "b", "c")
    assert fits_stored(tmp_path) == 9
