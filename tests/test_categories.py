"""Categorical features in every family."""

import json

import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.metrics import roc_auc_score

from higgs_tune.errors import InputError
from higgs_tune.models import kinematics
from higgs_tune.models.storage import load_model
from tests.fitting import CELLS, Bench, events_from

every_family = pytest.mark.parametrize("family", CELLS)


def table(rows=1800, seed=0):
    """Every other town has more signal, so the order of the codes tells nothing."""
    random = np.random.default_rng(seed)
    town = random.integers(30, size=rows)
    y = random.random(rows) < np.where(town % 2, 0.7, 0.1)
    frame = pd.DataFrame({"noise": random.normal(size=rows), "town": [f"town {at:02}" for at in town]})
    frame["shift"] = random.choice(["day", "night", "night", None], rows)
    return frame, y


@every_family
@pytest.mark.parametrize("steps", [{}, {"transform": "log-zscore"}, {"per": "shift"}])
def test_categories_are_learnt_and_saved(family, steps, tmp_path):
    frame, y = table()
    bench = Bench(events_from(frame, y), family, "auc")
    (scores,) = bench.scores(CELLS[family] | steps)
    assert roc_auc_score(y[::3], scores) > 0.75
    bench.model(CELLS[family] | steps).save(tmp_path)
    model = load_model(tmp_path)
    assert model.decision_function(frame[::3]) == pytest.approx(scores, abs=1e-6)
    assert np.isfinite(model.decision_function(frame[:3].assign(town="elsewhere", shift="dusk"))).all()


@pytest.mark.parametrize("family", ["ridge", "logistic-gd"])
def test_many_levels_make_one_column_that_gives_no_label_away(family):
    random = np.random.default_rng(0)
    y = random.random(6000) < 0.3
    frame = pd.DataFrame({"code": [f"c{at % 1000}x" for at in range(6000)]})
    train = Bench(events_from(frame, y, categorical=["code"]), family).prepared({}).trainings[0]
    assert train.x.shape == (4000, 1) and train.x.std() > 0.5
    assert roc_auc_score(train.y, train.x[:, 0]) == pytest.approx(0.5, abs=0.04)


@pytest.mark.parametrize("transform", ["none", "log", "minmax", "log-zscore"])
def test_xgb_gets_the_codes_and_scores_as_its_own_classifier(transform):
    frame, y = table()
    bench = Bench(events_from(frame, y), "xgb", "auc")
    train = bench.prepared({"transform": transform}).trainings[0]
    assert np.array_equal(train.x[:, 1:], bench.events.x[bench.training, 1:], equal_nan=True)
    typed = frame.astype({"town": "category", "shift": "category"})
    plain = xgboost.XGBClassifier(**CELLS["xgb"], enable_categorical=True, n_jobs=1)
    expected = plain.fit(typed.iloc[bench.training], y[bench.training]).predict_proba(typed[::3])[:, 1]
    assert np.array_equal(bench.scores(CELLS["xgb"])[0], expected)


def test_plain_xgboost_opens_the_model_with_the_saved_levels(tmp_path):
    frame, y = table()
    model = Bench(events_from(frame, y), "xgb").model(CELLS["xgb"])
    model.save(tmp_path)
    levels = json.loads((tmp_path / "model.json").read_text())["schema"]["levels"]
    typed = frame[:9].astype({name: pd.CategoricalDtype(known) for name, known in levels.items()})
    plain = xgboost.Booster(model_file=tmp_path / "xgboost.ubj").inplace_predict(typed)
    assert np.array_equal(plain, model.decision_function(frame[:9]))


def test_a_level_that_training_lacked_goes_to_the_largest_part():
    frame, y = table()
    frame.loc[:59:3, "shift"] = "dawn"  # in held-out rows only
    model = Bench(events_from(frame, y), "xgb").model(CELLS["xgb"] | {"per": "shift"})
    dawn, night, day = (model.decision_function(frame.assign(shift=shift)) for shift in ("dawn", "night", "day"))
    assert np.array_equal(dawn, night) and not np.array_equal(dawn, day)


def test_kinematics_leave_categories_alone():
    features = ["pt", "eta", "phi", "mass", "mass_bin", "jet_pt", "jet_eta", "jet_phi"]
    assert kinematics.find_objects(features, (), ["mass_bin", "jet_eta"]) == [[0, 1, 2], [3]]
    with pytest.raises(InputError, match="not of categories"):
        kinematics.find_objects(features, ["jet_pt,jet_eta,jet_phi"], ["jet_eta"])


@pytest.mark.parametrize("cell", [{"booster": "gblinear"}, {"tree_method": "exact"}])
def test_boosters_without_categories_say_so(cell):
    with pytest.raises(InputError, match="takes no categories; leave out town, shift"):
        Bench(events_from(*table()), "xgb").check(cell)
