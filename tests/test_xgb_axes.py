"""XGBoost's parameters do what they say, or are refused."""

import builtins
import shutil

import numpy as np
import pandas as pd
import pytest
import xgboost

from higgs_tune.data.simulate import simulate
from higgs_tune.errors import InputError
from higgs_tune.models import FAMILIES
from higgs_tune.models.boosting import _PILOT, _PILOT_TREES
from higgs_tune.models.family import Training
from tests.fitting import Bench, events_from


@pytest.fixture(scope="module")
def frame():
    random = np.random.default_rng(0)
    return pd.DataFrame(random.normal(size=(600, 3)).astype("f4"), columns=["age", "net income", "debt"])


@pytest.fixture(scope="module")
def bench(frame):
    return Bench(events_from(frame, frame["age"] * frame["debt"] + frame["net income"] > 0), "xgb", "auc")


@pytest.mark.parametrize("alias", ["eta", "min_split_loss", "lambda", "alpha", "seed"])
def test_an_alias_is_the_same_axis(bench, alias):
    name, base = FAMILIES["xgb"].canonical(alias), {"n_estimators": 3, "subsample": 0.5}
    by_alias, by_name, neither = (bench.scores(base | axis) for axis in ({alias: 2}, {name: 2}, {}))
    assert name != alias and np.array_equal(by_alias, by_name) and not np.array_equal(by_name, neither)
    with pytest.raises(InputError, match="are one axis"):
        bench.check({alias: 1, name: 2})


def test_silence_hides_no_typo_now_or_later(bench):
    bench.check({"verbosity": 0})
    bench.scores({"verbosity": 0, "n_estimators": 1})
    assert xgboost.get_config()["verbosity"] == 1
    with xgboost.config_context(verbosity=0), pytest.raises(InputError, match="unknown axis 'max_dept'"):
        bench.check({"verbosity": 0, "max_dept": 3})


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ({"objective": "binary:logitraw"}, "gives no probabilities"),
        ({"objective": "binary:hinge"}, "gives no probabilities"),
        ({"objective": "rank:pairwise"}, "gives no probabilities"),
        ({"scale_pos_weight": 0}, "above 0"),
        ({"nthread": 2}, "not an axis"),
        ({"max_depth": -1}, "XGBoost refuses"),
        ({"monotone_constraints": {"agee": 1}}, "no column 'agee'"),
        ({"monotone_constraints": {"age": 2}}, "takes 1, 0 or -1"),
        ({"monotone_constraints": [1]}, "each of the 3 features"),
        ({"interaction_constraints": ["age", "debt"]}, "lists of columns"),
    ],
)
def test_what_would_mislead_is_refused(bench, cell, message):
    with pytest.raises(InputError, match=message):
        bench.check(cell)


@pytest.mark.skipif(bool(shutil.which("nvidia-smi")), reason="this machine may have a GPU")
def test_a_gpu_that_is_not_there_is_refused(bench):
    with pytest.raises(InputError, match="GPU"):
        bench.check({"device": "cuda"})


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"monotone_constraints": {"net income": -1, "debt": 1}},) * 2,
        ({"monotone_constraints": [0, -1, 1]}, {"monotone_constraints": (0, -1, 1)}),
        ({"monotone_constraints": "(1,0,0)"},) * 2,
        ({"interaction_constraints": [["age", "net income"], ["debt"]]},) * 2,
        ({"interaction_constraints": [[0, 1], [2]]}, {"interaction_constraints": "[[0, 1], [2]]"}),
    ],
)
def test_constraints_go_by_column_name(frame, bench, ours, theirs):
    bench.check(ours)
    plain = xgboost.XGBClassifier(n_estimators=9, n_jobs=1, **theirs)
    plain.fit(frame.iloc[bench.training], bench.events.y[bench.training])
    scores, free = (bench.scores({"n_estimators": 9} | cell)[0] for cell in (ours, {}))
    assert np.array_equal(scores, plain.predict_proba(frame[::3])[:, 1]) and not np.array_equal(scores, free)


def test_a_library_that_cannot_load_keeps_its_advice(bench, monkeypatch):
    def without_openmp(name, *arguments, real=builtins.__import__):
        if name == "xgboost":
            raise xgboost.core.XGBoostError("\nThe library could not be loaded.\n  Run `brew install libomp`\n")
        return real(name, *arguments)

    monkeypatch.setattr(builtins, "__import__", without_openmp)
    with pytest.raises(InputError, match=r"^The library could not be loaded. Run `brew install libomp`$"):
        bench.check({"max_depth": 3})


def test_focus_equals_a_pilot_and_a_weighted_fit_by_hand_and_leaves_other_fits_alone():
    events = simulate(900, 0.2)
    x, y, family = events.x, events.y, FAMILIES["xgb"]
    params, train = {"n_estimators": 10, "colsample_bynode": 0.2}, Training(x, y, None, 3)
    before, focused, after = (
        family.predictor(family.fit(train, params | {"focus": focus}), params)(x) for focus in (False, True, False)
    )
    gains = xgboost.train(_PILOT | {"seed": 3}, xgboost.DMatrix(x, y), _PILOT_TREES).get_score("", "total_gain")
    gain = np.array([gains.get(f"f{column}", 0) for column in range(x.shape[1])])
    matrix = xgboost.DMatrix(x, y, feature_weights=gain / gain.max() + 1e-3)
    by_hand = xgboost.train({"objective": "binary:logistic", "colsample_bynode": 0.2, "seed": 3}, matrix, 10)
    assert focused == pytest.approx(by_hand.inplace_predict(x), abs=1e-6)
    assert np.array_equal(before, after) and not np.allclose(before, focused)
