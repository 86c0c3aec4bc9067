import json
import time
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.base import clone
from sklearn.metrics import log_loss, roc_auc_score

from benchmarks.in_process import InProcessAuto
from higgs_tune import AutoClassifier, InputError, load_model
from higgs_tune.commands.auto import _is_clearly_ahead
from higgs_tune.data.folds import Splitting
from higgs_tune.data.simulate import simulate
from higgs_tune.models.boosting import start_booster
from higgs_tune.models.family import Training
from higgs_tune.runs.result import COMPLETE, STOPPED
from higgs_tune.scoring.metrics import Metric
from higgs_tune.search import pacing, stopping
from higgs_tune.search.auto import AutoProposer
from higgs_tune.search.plan import Plan
from higgs_tune.search.space import Range
from higgs_tune.selection import correction
from tests.helpers import events_of, frame_of, query, scores_of, sets, states, summary_of

EVENTS = simulate(900, 0.2)
SMALL = {"n_estimators": Range(6, 14), "kinematics": [False], "focus": [False], "max_bin": [16]}
QUICK = sets(n_estimators="20..40", learning_rate="0.3..0.5", focus="false", kinematics="false", max_bin=16)


def auto(events=EVENTS, axes=SMALL, budget=600, points=5, metric="cost", folds=3, store=None):
    proposer = AutoProposer(events, axes, (), time.monotonic(), budget)
    proposer.most_points = points
    return InProcessAuto(Plan(proposer, Metric(metric, 4), Splitting(folds, 1)), events, store)


def mixed_events(rows=1500, seed=0):
    """Many small additive effects and one interaction, which no one depth suits."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, 8))
    margin = 0.6 * x[:, 2:].sum(axis=1) + 2 * np.sign(x[:, 0] * x[:, 1]) + x[:, 0] - 1
    return events_of(x, random.logistic(size=rows) < margin)


MIXED = {"n_estimators": Range(20, 40), "learning_rate": Range(0.3, 0.5), "focus": [False], "max_bin": [16]}


@pytest.fixture(scope="module")
def blend():
    return auto(mixed_events(), MIXED, metric="logloss")


@pytest.fixture
def few_points(monkeypatch):
    """The search ends after its portfolio, however busy the machine."""
    monkeypatch.setattr(pacing, "PATIENCE", 0)


@pytest.mark.parametrize("fits", [3, 7, 18])
def test_a_search_cut_off_anywhere_uses_the_folds_it_has_and_continues_unharmed(fits):
    cut_off = auto(points=11)
    for current in cut_off.rounds:
        for unit in current.units[: fits - len(cut_off.fitted)]:
            cut_off.store.add(cut_off.fit(unit))

    fitted = {(cell.key, unit.split) for unit in cut_off.fitted for cell in unit.cells}
    assert len(cut_off.fitted) == fits and set(states(cut_off)) == {key for key, _ in fitted}
    assert (COMPLETE, 3) in states(cut_off).values() and (STOPPED, 3) not in states(cut_off).values()
    continued, whole = auto(points=11, store=cut_off.store).result, auto(points=11).result
    assert [(cell.params, cell.scores) for cell in continued.cells] == [(c.params, c.scores) for c in whole.cells]


def test_a_fit_stops_where_more_trees_do_not_help_unless_their_number_is_fixed():
    random = np.random.default_rng(0)
    x = random.normal(size=(600, 4))
    events, axes = events_of(x, x[:, 0] + random.normal(size=600) > 0), {"learning_rate": [0.5], "reg_lambda": [0.1]}
    free = auto(events, axes, points=1).search()
    longest = max(free.racing.cells.values(), key=lambda cell: cell.own["n_estimators"])
    assert longest.own["n_estimators"] == 600 and max(free.racing.facts(longest, "trees")) < 150
    fixed = auto(events, axes | {"n_estimators": [60]}, points=1).search()
    assert fixed.racing.facts(fixed.racing.leader(), "trees") == [60] * 3


def test_a_fit_short_of_time_covers_the_same_ground_in_longer_steps(monkeypatch):
    events, clock, update = mixed_events(), [0.0], xgboost.Booster.update
    axes = {"n_estimators": Range(199, 200), "learning_rate": Range(0.06, 0.5), "max_depth": [2], "max_bin": [16]}
    roomy = auto(events, axes, points=1, metric="logloss").result.winner.mean

    def slowly(*arguments):
        clock[0] += 1.5  # the allowance, of about 80 s, then holds a quarter of the trees
        update(*arguments)

    monkeypatch.setattr(xgboost.Booster, "update", slowly)
    monkeypatch.setattr(stopping.time, "perf_counter", lambda: clock[0])
    short = auto(events, axes, points=1, metric="logloss")
    assert short.result.winner.members[0]["hurried"] and short.result.winner.mean == pytest.approx(roomy, rel=0.04)
    assert 0.9 * 240 < sum(seconds for _, _, seconds in short.store.fits()) < 1.05 * 240


@pytest.mark.parametrize("signal", [300, 10_000])
def test_a_table_too_large_for_the_allowance_loses_background_first(signal):
    shards = auto(events_of(np.arange(20_000.0)[:, None], np.arange(20_000) < signal)).shards
    rows, background = stopping._fewer_rows(shards, np.arange(20_000), 1.0, 2000, 0)
    assert np.sum(rows < signal) == pytest.approx(min(signal, 1000), rel=0.1)
    assert np.sum(rows < signal) + background * np.sum(rows >= signal) == pytest.approx(2000, rel=0.1)


def test_a_hurried_start_is_tried_again_under_a_larger_budget():
    events = mixed_events(4000)
    short = auto(events, MIXED, budget=1, points=1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stopping, "_VALUES_PER_SECOND", 1)
        assert short.result.winner.members[0]["hurried"]
    longer = auto(events, MIXED, points=2, store=short.store).search()
    assert [proposal["start"] for proposal, _ in longer.waves.proposed] == [0, 0]


def test_a_blend_wins_as_the_first_row_and_its_score_is_that_of_its_members_fold_models(blend):
    result, _, out_of_fold = blend.conclusion
    winner, events = result.winner, blend.events
    assert len(winner.members) == winner.params["blend"] > 1 and winner.mean < min(c.mean for c in result.cells[1:])
    assert sum(member["weight"] for member in winner.members) == pytest.approx(1)
    losses = []
    for split in range(3):
        train, test = blend.shards.split_rows(split)
        margin = 0
        for member in winner.members:
            (cell,) = (cell for cell in blend.racing.cells.values() if cell.params == member["requested_params"])
            options = {k: v for k, v in cell.params.items() if k not in ("cut", "focus", "background", "n_estimators")}
            matrix = xgboost.QuantileDMatrix(events.x[train], events.y[train], max_bin=16, nthread=1)
            options |= {"objective": "binary:logistic", "seed": 0, "nthread": 1}
            start = None
            if linear := options.pop("linear"):
                rows = Training(events.x[train], events.y[train], None, 0)
                start = start_booster(rows, options | {"linear": linear})[0].save_raw()
            booster = xgboost.train(options, matrix, blend.racing.facts(cell, "trees")[split], xgb_model=start)
            margin += member["weight"] * booster.inplace_predict(events.x[test], predict_type="margin")
        assert out_of_fold.scores[0, test] == pytest.approx(1 / (1 + np.exp(-margin)), abs=1e-5)
        losses.append(log_loss(events.y[test], out_of_fold.scores[0, test]))
    assert winner.scores == pytest.approx(losses, rel=1e-4)


def test_a_lucky_number_of_trees_gives_way_to_the_one_with_the_lowest_log_loss():
    axes = {"n_estimators": Range(10, 60), "learning_rate": [0.1], "kinematics": [False], "max_bin": [16]}
    overruled = 0
    for seed in range(4):
        sweep = auto(simulate(900, 0.05, seed), axes, points=1)
        winner, race = sweep.result.winner, sweep.racing
        (smoothest,) = race.finalists()
        assert winner.key == smoothest.key or sweep.result.winner.key == race.leader().key
        overruled += winner.key == smoothest.key != race.leader().key
    assert overruled


def test_a_blend_is_charged_the_luck_of_the_best_single_cell(blend, monkeypatch):
    result, _, winner = blend.conclusion
    monkeypatch.setattr(correction, "luck_of_choice", lambda cells, *_: 0.0 if cells[0].members else 0.5)
    corrected = correction.corrected_score(result.cells, blend.racing.board, winner, 0)
    assert corrected.mean == pytest.approx(result.winner.mean + 0.5, abs=0.01)


def test_a_lost_fold_model_is_fitted_again(blend):
    model = blend.model
    blend.store.drop_models(blend.racing.cells)
    again = auto(blend.events, MIXED, metric="logloss", store=blend.store).model
    assert again.score_matrix(blend.events.x) == pytest.approx(model.score_matrix(blend.events.x), abs=1e-6)


def test_the_search_ends_early_once_it_stops_gaining(monkeypatch):
    monkeypatch.setattr(pacing, "PATIENCE", 6)
    x = np.random.default_rng(0).normal(size=(300, 2))
    sweep = auto(events_of(x.round(), x[:, 0] > 0.5), points=100, metric="accuracy")
    assert sweep.result.ended_early and len(sweep.waves.proposed) == len(sweep.plan.proposer.starts) + 6


def test_a_wide_table_gets_fewer_bins():
    proposer = auto(events_of(np.eye(40, 1000), np.arange(40) < 20), {}).plan.proposer
    assert max(proposer.grid["max_bin"]) == 64
    assert {proposer.decode(start)["max_bin"] for start in proposer.starts} == {64}


def test_an_alias_takes_the_place_of_its_axis():
    grid = auto(axes={"eta": [0.5]}).plan.proposer.grid
    assert grid["learning_rate"] == [0.5] and "eta" not in grid


def test_auto_ends_with_a_model_and_a_larger_budget_continues(cli, events_file, tmp_path, few_points):
    arguments = "auto", "--data", events_file, "--out", tmp_path, "--folds=3", *QUICK
    cli(*arguments, "--budget", 1)
    first = scores_of(tmp_path).drop(columns=["score", "state"])
    assert not summary_of(tmp_path)["ended_early"]
    said = cli(*arguments, "--budget", 600).out
    summary = summary_of(tmp_path)
    assert len(first.merge(scores_of(tmp_path))) >= len(first) and len(scores_of(tmp_path)) > len(first)
    assert summary["ranked_at"] == "tuned" and summary["corrected"]["high"] < min(summary["constants"].values())
    assert summary["ended_early"] and "ended early" in said and "fold models" in said

    fits = query(tmp_path, "select count(*) from units")
    cli(*arguments, "--budget", 700)
    assert query(tmp_path, "select count(*) from units") == fits and summary_of(tmp_path)["cut"] == summary["cut"]
    cli("report", tmp_path, "--metric=auc")


@pytest.fixture(scope="module")
def mixed_file(tmp_path_factory):
    frame, random = frame_of(mixed_events()), np.random.default_rng(1)
    frame["kind"] = np.where(frame["x2"] > 0, random.choice(["a", "b"], len(frame)), "c")
    frame["w"] = random.uniform(0.5, 2, len(frame)) * np.where(frame["label"], 0.3, 1)
    path = tmp_path_factory.mktemp("mixed") / "events.parquet"
    frame.assign(key=np.arange(len(frame))).to_parquet(path)
    return path


def run_on(cli, mixed_file, out, *options):
    cli("auto", "--data", mixed_file, "--out", out, "--weight=w", "--metric=logloss", "--budget=600", *QUICK, *options)
    return summary_of(out), load_model(out), pd.read_parquet(mixed_file)


@pytest.mark.parametrize("engine", ["local", pytest.param("ray", marks=pytest.mark.slow)])
def test_a_blend_is_one_booster_for_plain_xgboost_and_onnx(cli, mixed_file, tmp_path, few_points, engine):
    from higgs_tune.export.model import to_onnx

    summary, model, frame = run_on(cli, mixed_file, tmp_path, "--drop=key", "--folds=3", f"--engine={engine}")
    assert len(summary["members"]) > 1 and summary["engine"] == engine
    booster, scores = xgboost.Booster(model_file=tmp_path / "model/xgboost.ubj"), model.decision_function(frame)
    assert booster.inplace_predict(model.schema.matrix(frame)) == pytest.approx(scores, abs=1e-5)
    assert model.trained_on(model.schema.matrix(frame)).all()
    assert json.loads((tmp_path / "model/model.json").read_text())["family"] == "xgb"

    session = pytest.importorskip("onnxruntime").InferenceSession(to_onnx(model).SerializeToString())
    feed = {column.name: frame[column.name].to_numpy() for column in session.get_inputs()}
    assert session.run(["score"], feed)[0] == pytest.approx(scores, abs=1e-5)


def test_a_blend_by_folds_gives_each_row_its_out_of_fold_score(cli, mixed_file, tmp_path, few_points):
    summary, model, frame = run_on(cli, mixed_file, tmp_path, "--fold-by=key", "--folds=3")
    out_of_fold = pd.read_parquet(tmp_path / "out_of_fold.parquet")["score"].to_numpy()
    assert len(summary["members"]) > 1 and model.decision_function(frame) == pytest.approx(out_of_fold, abs=1e-5)


@pytest.mark.parametrize("options", [["--time=key", "--folds=3"], ["--holdout=0.3", "--drop=key"]])
def test_fold_models_that_miss_rows_give_way_to_a_refit(cli, mixed_file, tmp_path, few_points, options):
    summary, model, _frame = run_on(cli, mixed_file, tmp_path, *options)
    assert summary["members"] and not any(member["splits"] for member in summary["members"])
    fresh = frame_of(mixed_events(seed=5)).assign(kind="c")
    assert roc_auc_score(fresh["label"], model.decision_function(fresh)) > 0.8


@pytest.mark.parametrize("axis", ["per=kind", "booster=dart", "rate_drop=0.1", "transform=log"])
def test_axes_that_rule_out_one_booster_give_a_single_refit(cli, mixed_file, tmp_path, few_points, axis):
    summary, model, frame = run_on(cli, mixed_file, tmp_path, "--drop=key", "--folds=2", f"--set={axis}")
    assert not summary["members"] and roc_auc_score(frame["label"], model.decision_function(frame)) > 0.8


def test_the_classifier_speaks_in_the_users_labels(few_points):
    train, test = (frame_of(mixed_events(seed=seed)) for seed in (0, 1))
    labels, truth = (frame.pop("label").map({0: "stay", 1: "churn"}) for frame in (train, test))
    model = clone(AutoClassifier(600, scoring="roc_auc", positive="churn", axes=MIXED, cv=3)).fit(train, labels)
    auc = roc_auc_score(truth == "churn", model.predict_proba(test)[:, 0])
    assert list(model.classes_) == ["churn", "stay"] and model.score(test, truth) == pytest.approx(auc, abs=1e-4)
    assert model.corrected_["low"] < auc < model.corrected_["high"] + 0.04 and model.ended_early_
    assert (model.predict(test) == truth).mean() > 0.75
    assert ((model.decision_function(test) > 0) == (model.predict(test) == "stay")).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [({"budget": 0}, "budget"), ({"cv": []}, "cv is"), ({"axes": {"eta": 1}}, "list"), ({"scoring": "x"}, "scoring")],
)
def test_the_classifier_refuses_bad_parameters(options, message):
    with pytest.raises(InputError, match=message):
        AutoClassifier(**options).fit(EVENTS.x, EVENTS.y)


@pytest.mark.parametrize(("mean", "p", "ahead"), [(9, 0.1, True), (9, 0.6, False), (11, 0.1, False)])
def test_a_single_cell_displaces_a_blend_only_by_a_clear_lead(blend, mean, p, ahead):
    winner = replace(blend.result.winner, mean=10)
    assert _is_clearly_ahead(replace(winner, mean=mean, p=p), winner, Metric("cost")) == ahead
