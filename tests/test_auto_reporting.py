"""`auto` keeps every fit to its time limit, and reports what it fitted."""

import json

import numpy as np
import pytest
import xgboost

from higgs_tune.data.simulate import simulate
from higgs_tune.models.boosting import load_booster
from higgs_tune.search import pacing, stopping
from higgs_tune.search.space import Range
from tests.helpers import events_of, frame_of, sets, summary_of
from tests.test_auto import MIXED, auto, mixed_events

SECONDS_PER_TREE = 5
FEW_BINS = {"max_bin": [16], "max_depth": [2]}


@pytest.fixture
def slow_trees(monkeypatch):
    """Each tree advances the fits' clock by SECONDS_PER_TREE. The list holds the learning rate of each tree."""
    learning_rates = []
    update = xgboost.Booster.update

    def record_update(booster, *arguments):
        update(booster, *arguments)
        config = json.loads(booster.save_config())["learner"]["gradient_booster"]
        learning_rates.append(float(config.get("tree_train_param", {}).get("eta", "nan")))

    monkeypatch.setattr(xgboost.Booster, "update", record_update)
    monkeypatch.setattr(stopping.time, "perf_counter", lambda: SECONDS_PER_TREE * len(learning_rates))
    monkeypatch.setattr(pacing, "PATIENCE", 0)
    return learning_rates


@pytest.mark.filterwarnings("ignore:.*deprecated")
@pytest.mark.parametrize(
    "axes",
    [
        {},
        {"transform": ["log"]},
        {"per": ["x2"]},
        {"rate_drop": [0.1]},
        {"objective": ["reg:squarederror"]},
        {"booster": ["gblinear"]},
    ],
)
def test_fixed_tree_count_keeps_to_the_time_limit(slow_trees, axes):
    events = mixed_events(300)
    events.x[:, 2] = events.x[:, 2] > 0
    sweep = auto(events, axes | {"n_estimators": [5000], "linear": [0]}, points=1)
    sweep.reports = True
    slow_trees.clear()
    result, model, _ = sweep.conclusion
    assert SECONDS_PER_TREE * len(slow_trees) < 600
    assert result.winner.requested_params["n_estimators"] == 5000
    if axes:
        tree_counts = {load_booster(state["booster"]).num_boosted_rounds() for state in model.states}
        assert tree_counts == {result.winner.params["n_estimators"]} == {model.params["n_estimators"]}
        assert "time_limit" in [flag.kind for flag in result.flags]


def test_summary_gives_the_trees_and_learning_rate_of_the_refit(cli, tmp_path, slow_trees):
    frame_of(mixed_events(400)).to_parquet(tmp_path / "events.parquet")
    axes = sets(n_estimators="199..200", learning_rate="0.06..0.5", max_depth=2, max_bin=16, linear=0, focus="false")
    axes += sets(subsample=1, colsample_bynode=1, reg_lambda=1, min_child_weight=1)
    arguments = "auto", "--data", tmp_path / "events.parquet", "--out", tmp_path / "run", "--holdout=0.3"
    output = cli(*arguments, "--budget=300", "--cpus=1", *axes).out
    summary = summary_of(tmp_path / "run")
    tree_count = xgboost.Booster(model_file=tmp_path / "run/model/xgboost.ubj").num_boosted_rounds()
    members = summary["members"]
    assert sum(member["params"]["n_estimators"] for member in members) == tree_count < 199
    assert (
        f"has {tree_count} trees" in output and f"has {tree_count} trees" in (tmp_path / "run/report.html").read_text()
    )
    last_fit = members[-1]["params"]
    assert last_fit["learning_rate"] == pytest.approx(np.mean(slow_trees[-last_fit["n_estimators"] :]), rel=1e-3)
    assert last_fit["learning_rate"] > members[-1]["requested_params"]["learning_rate"]
    saved_params = json.loads((tmp_path / "run/model/model.json").read_text())["params"]
    for name in ("n_estimators", "learning_rate"):
        assert summary["winner"]["params"][name] == members[0]["params"][name] == saved_params[name]


def test_fits_of_the_members_add_up_to_the_saved_booster():
    sweep = auto(mixed_events(500), MIXED, points=3, metric="logloss")
    fits = [fit for member in sweep.result.winner.members for fit in member["fits"]]
    tree_count = load_booster(sweep.model.states[0]["booster"]).num_boosted_rounds()
    assert sum(fit["n_estimators"] + fit["linear_trees"] for fit in fits) == tree_count
    for cell in sweep.result.cells[1:]:
        assert cell.params["n_estimators"] == max(sweep.racing.facts(sweep.racing.cells[cell.key], "trees"))


def test_dropped_linear_start_and_rows_are_reported(monkeypatch):
    monkeypatch.setattr(stopping, "_VALUES_PER_SECOND", 1)
    axes = FEW_BINS | {"n_estimators": Range(5, 6), "linear": [3], "focus": [True]}
    (member,) = auto(mixed_events(), axes, points=1).result.winner.members
    assert (member["params"]["linear"], member["params"]["focus"]) == (0, False)
    assert member["params"]["background"] < 1 and all(fit["row_fraction"] < 1 for fit in member["fits"])


def test_blend_has_members_with_the_same_constraints_only():
    random = np.random.default_rng(0)
    x = random.normal(size=(600, 2))
    events = events_of(x, abs(x[:, 0]) + abs(x[:, 1]) + 0.3 * random.logistic(size=600) > 1.6)
    constraints = [{"x0": 1}, {"x1": 1}]  # each setting learns one column, so a blend of both would win
    sweep = auto(events, FEW_BINS | {"n_estimators": Range(9, 10), "monotone_constraints": constraints}, points=2)
    starts = sweep.plan.proposer.starts
    starts[:] = [starts[0] | {"monotone_constraints": index, "learning_rate": 0.5} for index in (0, 1)]
    assert len(sweep.result.winner.members) == 1


@pytest.mark.parametrize(("metric", "expected"), [("cost", 0.2), ("auc", 0.2), ("accuracy", 0.5)])
def test_default_cut_follows_fn_cost_unless_the_metric_has_its_own(metric, expected):
    assert auto(simulate(300, 0.2), points=1, metric=metric).result.cut.own == pytest.approx(expected)
