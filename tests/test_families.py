"""The contract that every family keeps."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from benchmarks.in_process import InProcess
from higgs_tune.data.simulate import simulate
from higgs_tune.errors import InputError
from higgs_tune.models import FAMILIES, kinematics, pipeline
from higgs_tune.models.storage import load_model
from tests.fitting import Bench, cells_of
from tests.helpers import awkward_events, events_of, plan_of

DESCENT = {"step": [0.01, 0.03], "iterations": [20, 50]}
GRIDS = {
    "xgb": {"n_estimators": [3, 8], "subsample": [0.7]},
    "knn": {"k": [1, 4, 9], "vote": ["majority", "cost"]},
    "ridge": {"degree": [1, 3], "lambda": [1e-3, 0.1]},
} | {name: DESCENT for name in FAMILIES if name.endswith("gd")}
STEPS = [{}, {"transform": ["log-zscore"], "background": [0.5]}, {"per": ["x2"], "transform": ["minmax"]}]
every_family = pytest.mark.parametrize("family", FAMILIES)


@every_family
@pytest.mark.parametrize("steps", STEPS)
def test_a_shared_fit_scores_as_separate_fits_do(family, steps):
    bench, cells = Bench(awkward_events(1, weighted=bool(steps)), family), cells_of(GRIDS[family] | steps)
    for cell, together in zip(cells, bench.scores(*cells), strict=True):
        assert together == pytest.approx(bench.scores(cell)[0], abs=1e-5)


@every_family
@pytest.mark.parametrize("transform", ["none", "zscore", "minmax"])
def test_nothing_is_fitted_on_held_out_rows(family, transform):
    events, cells = awkward_events(2, weighted=True), cells_of(GRIDS[family] | {"transform": [transform]})
    bench = Bench(events, family)
    changed = bench.held_out[1::2]
    x, y, weight = events.x.copy(), events.y.copy(), events.weight.copy()
    x[changed], y[changed], weight[changed] = 1e3, ~y[changed], 50
    before, after = bench.scores(*cells), Bench(replace(events, x=x, y=y, weight=weight), family).scores(*cells)
    assert np.array_equal(before[:, ::2], after[:, ::2]) and (before != after).any(axis=1).all()


@every_family
def test_threads_may_share_a_family(family):
    benches, cells = [Bench(awkward_events(seed), family) for seed in range(4)], cells_of(GRIDS[family])
    with ThreadPoolExecutor(4) as pool:
        at_once = list(pool.map(lambda bench: bench.scores(*cells), benches))
    assert np.array_equal(at_once, [bench.scores(*cells) for bench in benches])


@every_family
def test_only_a_large_fit_takes_threads_and_it_finds_the_same_model(family, monkeypatch):
    bench, cell = Bench(awkward_events(7, rows=6000, weighted=True), family), cells_of(GRIDS[family])[-1]
    assert bench.prepared(cell, threads=3).trainings[0].threads == 1
    monkeypatch.setattr(pipeline, "THREADED_ROWS", len(bench.training))
    monkeypatch.setattr("higgs_tune.models.objectives._TILE", 512)
    assert bench.prepared(cell, threads=3).trainings[0].threads == 3
    one, three = (bench.model(cell, threads=threads).score_matrix(bench.events.x) for threads in (1, 3))
    assert three == pytest.approx(one, abs=1e-5)


@every_family
@pytest.mark.parametrize("transform", ["none", "log"])
def test_a_feature_far_from_zero_is_learnt(family, transform):
    random = np.random.default_rng(0)
    y = random.random(3000) < 0.3
    bench = Bench(events_of(1.7e9 + random.normal(3 * y)[:, None], y), family)
    cell = cells_of(GRIDS[family] | {"transform": [transform]})[-1]
    assert roc_auc_score(y[bench.held_out], bench.scores(cell)[0]) > 0.9
    assert np.array_equal(bench.model(cell).score_matrix(bench.events.x[bench.held_out]), bench.scores(cell)[0])


@every_family
@pytest.mark.parametrize("steps", STEPS)
def test_the_saved_model_predicts_as_the_fitted_one_and_holds_no_pickle(family, steps, tmp_path):
    events = awkward_events(3)
    model = InProcess(plan_of(family, GRIDS[family] | steps, "auc"), events).model
    model.save(tmp_path)
    scores = load_model(tmp_path).decision_function(events.x)
    assert np.array_equal(scores, model.decision_function(events.x))
    chances = load_model(tmp_path).predict_proba(events.x)[np.argsort(scores)]
    assert (np.diff(chances[:, 1]) >= 0).all() and chances.min() >= 0 and chances.sum(axis=1) == pytest.approx(1)
    assert scores[events.y].mean() > scores[~events.y].mean()
    assert {path.suffix for path in tmp_path.iterdir()} <= {".json", ".npz", ".ubj"}


@every_family
def test_the_unit_of_the_weights_does_not_matter(family):
    events = awkward_events(4, weighted=True)
    first, second = (
        InProcess(plan_of(family, GRIDS[family]), replace(events, weight=events.weight * scale)).model
        for scale in (1, 1e-6)
    )
    assert first.params == second.params and first.cut == second.cut
    assert np.array_equal(first.decision_function(events.x), second.decision_function(events.x))


def test_thinning_keeps_all_signal_and_the_background_s_total_weight():
    events = simulate(2000, 0.05)
    train = Bench(events, "ridge", training=np.arange(2000)).prepared({"background": 0.1}).trainings[0]
    assert train.y.sum() == 100 and 140 < (~train.y).sum() < 240
    assert train.weight[~train.y].sum() == pytest.approx(1900) and (train.weight[train.y] == 1).all()


def test_per_fits_a_model_for_each_value():
    random = np.random.default_rng(0)
    events = awkward_events(6, rows=600)
    events.x[:, 2] = random.choice([0, 1, np.nan], 600)
    events.x[:, 0] = np.where(events.y == (events.x[:, 2] == 1), 1, -1) + random.normal(0, 0.1, 600)
    model = InProcess(plan_of("ridge", {"degree": [1], "per": ["none", "x2"]}, "accuracy"), events).model
    assert model.steps["per"] == "x2" and len(model.states) == 3
    assert (model.predict(events.x) == events.y).mean() > 0.99
    with pytest.raises(InputError, match="limit is 32"):
        InProcess(plan_of("ridge", {"per": ["x0"]}), events)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("lepton_pT lepton_eta lepton_phi missing_energy_magnitude missing_energy_phi m_bb", [[0, 1, 2], [3, 4], [5]]),
        ("PRI_tau_pt PRI_tau_eta PRI_tau_phi PRI_met PRI_met_phi DER_met_phi_centrality", [[0, 1, 2], [3, 4]]),
        ("Jet_pt_0 Jet_eta_0 Jet_phi_0 MET_pt MET_phi pt1 eta1 phi1", [[0, 1, 2], [5, 6, 7], [3, 4]]),
        ("age body_mass philosophy", []),
    ],
)
def test_objects_are_found_by_name(names, expected):
    assert kinematics.find_objects(names.split()) == expected


@pytest.mark.parametrize("half", [np.pi, 1.743, 180])
def test_kinematics_wrap_phi_in_the_file_s_own_unit(half):
    x = np.array([[40, 1.0, 0.95 * half, 10, -1.0, -0.95 * half, 5, 0]])
    names = list("abcdefgh")
    objects = kinematics.find_objects(names, ["a,b,c", "d,e,f", "g,h"])
    expressions = kinematics.derived_features(names, objects, kinematics.half_turn(x, objects))
    derived = kinematics.with_derived(x, names, expressions)[0, 8:]
    mass = np.sqrt(2 * 40 * 10 * (np.cosh(2) - np.cos(0.1 * np.pi)))
    assert derived == pytest.approx([1, 1, np.hypot(2, 0.1 * np.pi), mass, 0.95 * np.pi, 0.95 * np.pi, 50, 55])


def test_kinematics_are_saved_with_the_model_and_idle_on_other_tables(tmp_path):
    events, grid = simulate(600, 0.2), {"n_estimators": [5], "kinematics": [True]}
    model = InProcess(plan_of("xgb", grid), events).model
    model.save(tmp_path)
    assert model.fits[0].parts[0].preparation(events.x).shape[1] > 60
    assert np.array_equal(load_model(tmp_path).decision_function(events.x), model.decision_function(events.x))
    plain = Bench(awkward_events(0), "xgb")
    assert np.array_equal(*(plain.scores({"n_estimators": 5, "kinematics": on}) for on in (True, False)))


def test_derived_columns_have_names_of_their_own():
    features = ["el pt", "el eta", "el phi", "Jet_pt_0", "Jet_eta_0", "Jet_phi_0", "MET_pt", "MET_phi", "sum_pt"]
    derived = kinematics.derived_features(features, kinematics.find_objects(features), np.pi)
    names = "abs_eta_el abs_eta_Jet_0 dR_el_Jet_0 mass_el_Jet_0 dphi_el_MET dphi_Jet_0_MET sum_pt_ sum_pt_with_MET"
    assert list(derived) == names.split() and derived["abs_eta_el"] == "abs(`el eta`)"
