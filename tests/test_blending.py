import numpy as np
import pytest
import xgboost

from higgs_tune.models import blending, ubj
from higgs_tune.models.boosting import load_booster
from higgs_tune.models.model import Part
from higgs_tune.models.preparation import Preparation
from higgs_tune.selection.blend import choose_weights, share_out


def fitted(x, y, preparation, odds=1.0, **params):
    x = preparation(x)
    types = ["c", *"q" * (x.shape[1] - 1)]
    matrix = xgboost.DMatrix(x, y, feature_types=types, enable_categorical=True, nthread=1)
    booster = xgboost.train({"objective": "binary:logistic", "nthread": 1} | params, matrix, 8)
    return Part(preparation, {"booster": np.frombuffer(booster.save_raw("ubj"), np.uint8)}, odds)


def margin(part, x, trees=0):
    booster = load_booster(part.state["booster"])
    found = booster.inplace_predict(part.preparation(x), predict_type="margin", iteration_range=(0, trees))
    return found + np.log(part.odds)


@pytest.mark.parametrize("seed", range(4))
def test_a_joined_booster_gives_the_mean_margin_of_members_with_other_offsets_columns_and_odds(seed):
    random, features = np.random.default_rng(seed), ("kind", "time", "a")
    x = np.column_stack([random.integers(0, 9, 500), 1.7e9 + random.integers(0, 30, 500) / 10, random.normal(size=500)])
    y = (x[:, 0] % 3 == 0) + (x[:, 1] - 1.7e9) + x[:, 2] ** 2 + random.normal(size=500) > 3
    x[random.random(x.shape) < 0.1] = np.nan
    plain = Preparation(features, shift=np.array([0, 1.7e9 + 1.3, 0]), scale=np.ones(3))
    wide = Preparation(features, {"square": "a * a"}, shift=np.array([0, 1.7e9 + 1.6, 0, 0]), scale=np.ones(4))
    parts = [fitted(x[:300], y[:300], plain, 0.01, gamma=1), fitted(x[200:], y[200:], wide, 0.02, max_depth=3)]

    stored = [blending.unpack(blending.pack(part), features) for part in parts]
    joined = blending.blend(stored, [5, 8], [0.6, 0.4])
    assert margin(joined, x) == pytest.approx(0.6 * margin(parts[0], x, 5) + 0.4 * margin(parts[1], x), abs=1e-5)
    saved = parts[0].state["booster"].tobytes()
    assert bytes(xgboost.Booster(model_file=bytearray(ubj.dumps(ubj.loads(saved)))).save_raw("ubj")) == saved


def test_the_greedy_choice_averages_independent_errors_and_leaves_out_a_poor_model():
    random = np.random.default_rng(0)
    truth = random.normal(0, 2, 5000)
    y = random.logistic(size=5000) < truth
    scores = [1 / (1 + np.exp(-truth - random.normal(0, noise, 5000))) for noise in (1, 8, 1, 0)]
    assert choose_weights(scores[:3], y, None) == {0: 0.5, 2: 0.5}
    assert choose_weights(scores, y, None) == {3: 1}


@pytest.mark.parametrize("seed", range(20))
def test_the_saved_fold_models_stay_within_the_allowed_work_and_take_turns(seed):
    random = np.random.default_rng(seed)
    members, splits = random.integers(1, 6), random.integers(2, 11)
    work = random.lognormal(0, 1, (members, 1)) * random.uniform(0.7, 1, (members, splits))
    taken = share_out(random.dirichlet(np.ones(members)), work, 5 * work.max())
    assert all(taken) and sum(work[member, own].sum() for member, own in enumerate(taken)) <= 5 * work.max()
    assert len(set().union(*taken)) >= min(5, splits) and all(len(own) == len(set(own)) for own in taken)
