"""Constraints, class weights and fn_cost reach the saved XGBoost model, and unused parameters are refused."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xgboost

from higgs_tune.errors import InputError
from higgs_tune.models import FAMILIES
from higgs_tune.models.family import Setting
from higgs_tune.scoring.metrics import Metric
from higgs_tune.search.plan import Plan
from higgs_tune.search.proposers import make_proposer, merge_axes
from tests.fitting import Bench, events_from
from tests.helpers import summary_of

XGB = FAMILIES["xgb"]


def make_particles(row_count=900):
    """Signal peaks in lep_pt, and depends on its product with jet_pt and on Δη."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame()
    for particle in ("lep", "jet"):
        frame[f"{particle}_pt"] = random.uniform(20, 120, row_count)
        frame[f"{particle}_eta"] = random.normal(size=row_count)
        frame[f"{particle}_phi"] = random.uniform(-np.pi, np.pi, row_count)
    frame["channel"] = random.choice(["e", "mu"], row_count)
    margin = 2 - abs(frame["lep_pt"] - 50) / 10 + np.sign((frame["lep_pt"] - 70) * (frame["jet_pt"] - 70))
    margin += 2 * (1 - abs(frame["lep_eta"] - frame["jet_eta"]))
    return frame, random.logistic(size=row_count) < margin


@pytest.fixture(scope="module")
def particles():
    frame, y = make_particles()
    return frame, Bench(events_from(frame, y), "xgb", "auc")


@pytest.mark.parametrize(
    "params",
    [
        {"monotone_constraints": {"lep_pt": 1}},
        {"monotone_constraints": "(1)", "linear": 1},
        {"monotone_constraints": [1, 0, 0, 0, 0, 0, 0], "transform": "log-zscore", "per": "channel"},
        {"monotone_constraints": {"lep_pt": 1}, "objective": "reg:squarederror", "scale_pos_weight": 2},
    ],
)
def test_monotone_constraint_holds_through_derived_columns(particles, params):
    frame, bench = particles

    def get_min_step(cell):
        model = bench.model(cell | {"n_estimators": 10, "kinematics": True})
        scores = [model.decision_function(frame.assign(lep_pt=value)) for value in np.linspace(20, 120, 6)]
        return np.diff(scores, axis=0).min()

    assert get_min_step(params) >= 0
    assert get_min_step(params | {"monotone_constraints": None}) < -0.1


@pytest.mark.parametrize("linear", [0, 1])
def test_interaction_constraint_holds_through_derived_columns(particles, linear):
    frame, bench = particles
    groups = [["lep_pt"], ["lep_eta", "lep_phi", "jet_eta", "jet_phi"]]
    model = bench.model({"interaction_constraints": groups, "n_estimators": 10, "kinematics": True, "linear": linear})
    margins = []
    for value in (40.0, 100.0):
        scores = model.decision_function(frame.assign(lep_pt=value)).astype(float)
        margins.append(np.log(scores / (1 - scores)))
    assert np.ptp(margins[1] - margins[0]) < 1e-4
    booster = xgboost.Booster(model_file=bytearray(model.fits[0].parts[0].exports["xgboost.ubj"]))
    assert "dR_lep_jet" in booster.get_score()  # its inputs are all in one group


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--set=monotone_constraints=(0,0,0,0,0,0,1)"], "'channel', whose categories have no order"),
        (["--set=monotone_constraints=(1)", "--define=ratio=lep_pt/jet_pt"], "the feature 'ratio' is defined"),
        (["--set=monotone_constraints=(0,0,0,0,0,0,0,1)", "--per=jet_count"], "per fits a model for each value"),
        (["--set=monotone_constraints=(1)", "--set=booster=gbtree,gblinear", "--drop=channel"], "does not support"),
    ],
)
def test_monotone_constraint_that_cannot_hold_is_refused(cli, tmp_path, options, message):
    frame, y = make_particles(200)
    frame.assign(jet_count=np.arange(200) % 2, label=y).to_parquet(tmp_path / "events.parquet")
    arguments = "sweep", "xgb", "--data", tmp_path / "events.parquet", "--out", tmp_path / "run"
    assert message in " ".join(cli(*arguments, *options, ok=False).err.split())


def test_squared_error_applies_scale_pos_weight_as_row_weights(particles):
    _, bench = particles
    params = {"objective": "reg:squarederror", "n_estimators": 5}
    bench.check(params | {"scale_pos_weight": 20})
    x = bench.events.x
    y = bench.events.y[bench.training]
    types = {"feature_types": ["q"] * 6 + ["c"], "enable_categorical": True}
    matrix = xgboost.QuantileDMatrix(x[bench.training], y, weight=np.where(y, 20, 1), nthread=1, **types)
    expected = xgboost.train({"objective": "reg:squarederror", "nthread": 1}, matrix, 5).inplace_predict(
        x[bench.held_out]
    )
    np.testing.assert_array_equal(bench.scores(params | {"scale_pos_weight": 20})[0], expected)


@pytest.mark.filterwarnings("ignore:.*deprecated")
def test_parameter_must_be_used_by_some_cell():
    bench = Bench(events_from(np.eye(4), np.arange(4) < 2), "xgb")
    bench.check({"booster": "gblinear", "subsample": 0.5}, {}, {"subsample": 0.5})
    for cells in ([{"max_depth": 3}, {"max_dept": 1}], [{"max_dept": 1}, {"max_depth": 3}]):
        with pytest.raises(InputError, match="unknown axis 'max_dept'"):
            bench.check(*cells)
    with pytest.raises(InputError, match=r"'max_depth'.* with booster=gblinear"):
        bench.check({"booster": "gblinear", "max_depth": 4})


def test_gblinear_drops_the_default_tree_axes():
    assert list(merge_axes(XGB, XGB.grid, {"booster": ["gblinear"]})) == ["n_estimators", "booster"]
    assert "max_depth" in merge_axes(XGB, XGB.grid, {"booster": ["gblinear", "gbtree"]})


@pytest.mark.parametrize("metric", ["cost", "auc", "f1"])
def test_cost_cut_follows_fn_cost_under_every_metric(particles, metric):
    setting = Setting(particles[1].events.schema, metric=metric, fn_cost=9)
    assert XGB.cut({"cut": "cost", "scale_pos_weight": 3}, setting) == 0.25
    assert FAMILIES["knn"].cut({"vote": "cost"}, setting) == 0.1


def test_saved_cut_follows_fn_cost_under_auc(cli, events_file, tmp_path):
    axes = ["--set=cut=cost", "--set=n_estimators=2", "--set=max_depth=2", "--set=gamma=0", "--set=colsample_bytree=1"]
    options = ["--metric=auc", "--fn-cost=9", "--cut=own", "--folds=2", "--repeats=1"]
    cli("sweep", "xgb", "--data", events_file, "--out", tmp_path, *axes, *options)
    assert summary_of(tmp_path)["cut"]["value"] == pytest.approx(0.1)


def test_only_cells_whose_scores_changed_since_format_2_get_new_keys(particles):
    schema = particles[1].events.schema
    plan = Plan(make_proposer(XGB, [{"cut": ["half", "cost"]}]), Metric("f1", 9))
    half, cost = plan.cells(plan.proposer.cells({}), schema)
    assert "revision" in cost.key and "revision" not in half.key
    assert cost.trial == half.trial
    (under_cost,) = replace(plan, metric=Metric("cost", 9)).cells([{"cut": "cost"}], schema)
    assert "revision" not in under_cost.key
