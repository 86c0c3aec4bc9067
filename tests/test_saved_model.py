"""The model's probabilities, its folds, the rows that it remembers, and its files."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.special import expit

from higgs_tune.data.hashing import row_hashes
from higgs_tune.data.simulate import simulate
from higgs_tune.errors import InputError
from higgs_tune.models.calibration import Calibration
from higgs_tune.models.model import Model
from higgs_tune.models.row_hashes import RowHashes
from higgs_tune.models.storage import load_model, model_files
from tests.fitting import CELLS, Bench
from tests.helpers import frame_of

STORED = Path(__file__).parent / "stored" / "format-1"
DISTORTIONS = {  # scores from the true log-odds, and whether they are signed
    "calibrated": (expit, False),
    "class weight": (lambda z: expit(z + np.log(100)), False),
    "overconfident": (lambda z: expit(4 * z), False),
    "tiny": (lambda z: expit(z - 20), False),
    "shares": (lambda z: np.round(expit(z) * 15) / 15, False),
    "heavy tails": (lambda z: np.sinh(4 * z), True),
}


def drawn(rows, seed, shift=-2):
    random = np.random.default_rng(seed)
    z = random.normal(shift, 1.5, rows)
    return z, random.random(rows) < expit(z)


@pytest.mark.parametrize("name", DISTORTIONS)
def test_calibration_finds_the_probability_and_keeps_the_order(name):
    (distort, signed), (z, y), (new, _) = DISTORTIONS[name], drawn(30_000, 0), drawn(30_000, 1)
    calibration = Calibration.fit(distort(z).astype("f4"), y, None, signed)
    chances = calibration(distort(new).astype("f4"))
    assert abs(chances - expit(new)).mean() < 0.02 and chances.mean() == pytest.approx(y.mean(), rel=0.03)
    beyond = np.concatenate([new, np.linspace(-12, 8, 500)])
    rising = calibration(np.unique(distort(beyond).astype("f4")))
    assert (np.diff(rising) > 0).all() and rising[0] > 0 and rising[-1] < 1


@pytest.mark.parametrize("negative", [0, 0.3])
def test_calibration_follows_the_weights(negative):
    z, y = drawn(100_000, 2, shift=0)
    weight = np.where(y, 1e-3, 1) * np.where(np.random.default_rng(3).random(len(y)) < negative, -1, 1)
    calibration, at = Calibration.fit(expit(z).astype("f4"), y, weight, False), np.linspace(-2, 2, 41)
    ratio = calibration(expit(at).astype("f4")) / expit(at + np.log(1e-3))
    assert abs(np.log(ratio)).mean() < 0.15
    assert np.average(calibration(expit(z).astype("f4")), weights=weight) == pytest.approx(
        np.average(y, weights=weight), rel=0.1
    )


@pytest.mark.parametrize("seed", range(40))
def test_calibration_stays_strict_on_any_small_sample(seed):
    random = np.random.default_rng(seed)
    rows = random.choice([4, 30, 300])
    y = random.permutation(rows) < max(1, rows * random.choice([0.02, 0.5]))
    scores = [random.random(rows), y * 1.0, 1.0 - y, np.full(rows, 0.3)][seed % 4].astype("f4")
    weight = random.normal(1, 1.5, rows) if seed % 3 else None
    chances = Calibration.fit(scores, y, weight, False)(np.linspace(0, 1, 1001, dtype="f4"))
    assert (np.diff(chances) > 0).all() and chances[0] > 0 and chances[-1] < 1


@pytest.mark.parametrize("family", CELLS)
def test_a_model_of_folds_gives_the_out_of_fold_scores(family, tmp_path):
    events = simulate(600, 0.3)
    key = 2**60 + np.random.default_rng(0).integers(10**6, size=600)
    benches = [Bench(events, family, training=np.flatnonzero(key % 3 != fold)) for fold in range(3)]
    expected = np.empty(600, np.float32)
    for bench in benches:
        expected[bench.held_out] = bench.scores(CELLS[family])[0]
    Model.of_folds([bench.model(CELLS[family]) for bench in benches], "event").save(tmp_path)
    model, frame = load_model(tmp_path), frame_of(events).assign(event=key)
    assert np.array_equal(model.score_matrix(events.x, key), expected) and not model.trained_on(events.x).any()
    for table in (frame, pa.table(frame), dict(frame.items())):
        assert np.array_equal(model.decision_function(table), expected)
    for faulty in (events.x, frame.drop(columns="event"), frame.assign(event=0.5)):
        with pytest.raises(InputError, match="'event'"):
            model.predict(faulty)


def test_the_model_knows_the_rows_it_was_trained_on(tmp_path):
    events = simulate(3000, 0.3)
    events.x[::7, 3], events.x[::5, 4] = np.nan, 0
    Bench(events, "ridge").model(CELLS["ridge"]).save(tmp_path)
    model, x = load_model(tmp_path), events.x.astype(float)
    x[::7, 3], x[::5, 4] = -np.nan, -0.0
    assert np.array_equal(model.trained_on(x), np.arange(3000) % 3 > 0)
    assert model.trained_on(x[1:3]).all() and not model.trained_on(x[::3]).any() and not len(model.trained_on(x[:0]))


def test_the_hash_of_a_row_is_that_of_saved_models():
    assert row_hashes(np.array([[1.5, np.nan, -2.0]])).tolist() == [13153153727406845228]


@pytest.mark.parametrize("columns", [1, 3, 10, 16, 24, 40])
@pytest.mark.parametrize("rows", [60, 3000])
def test_rows_that_are_equal_by_chance_raise_no_alarm(columns, rows):
    for seed in range(10):
        random = np.random.default_rng(seed)
        y = random.random(2 * rows) < 0.2
        x = (random.random((2 * rows, columns)) < 0.15 + 0.1 * y[:, None]).astype("f4")
        hashes = RowHashes.of([x], np.arange(rows), y[:rows])
        assert not hashes.find(x[rows:]).any() and not hashes.find(x[rows:][y[rows:]]).any()
        assert columns < 40 or hashes.find(x[:rows]).all()


def test_signal_that_was_pasted_in_again_is_still_known():
    events = simulate(1000, 0.3)
    rows = np.concatenate([np.arange(1000), np.flatnonzero(events.y)])
    assert RowHashes.of([events.x[rows]], np.arange(len(rows)), events.y[rows]).find(events.x).all()


def test_only_our_files_are_named(tmp_path):
    events = simulate(300, 0.3)
    events.x[:, 8] = np.arange(300) % 2
    Bench(events, "xgb").model({"n_estimators": 2, "per": events.features[8]}).save(tmp_path / "new")
    shutil.copytree(STORED / "run" / "model", tmp_path / "old")
    ours = {folder: sorted(path.name for path in folder.iterdir()) for folder in tmp_path.iterdir()}
    for folder, names in ours.items():
        for theirs in ("notes.txt", "best-xgboost.ubj", "part-7-xgboost.ubj"):
            (folder / theirs).touch()
        assert model_files(folder) == names and len(names) > 2
    assert model_files(tmp_path / "absent") == []


def test_a_model_of_format_1_predicts_as_it_did(tmp_path):
    frame, expected = pd.read_csv(STORED / "simulated.csv"), pd.read_csv(STORED / "predictions.csv")
    load_model(STORED / "run").save(tmp_path)
    for model in (load_model(STORED / "run"), load_model(tmp_path)):
        scores = model.decision_function(frame)
        assert scores == pytest.approx(expected["score"], rel=1e-6)
        assert np.array_equal(model.predict_proba(frame)[:, 1], scores)


def test_kinematics_of_format_1_keep_every_bit(tmp_path):
    """The model reads one derived column, the mass of a pair."""
    part = {"objects": [[0, 1, 2], [3, 4, 5]], "half_turn": 1.743, "log": False}
    saved = json.loads((STORED / "run" / "model" / "model.json").read_text())
    saved |= {
        "family": "linear-gd",
        "features": list("abcdef"),
        "parts": [part | dict.fromkeys(("fill", "shift", "scale"))],
    }
    (tmp_path / "model.json").write_text(json.dumps(saved))
    np.savez(tmp_path / "arrays.npz", **{"0/weights": np.eye(11)[9]})
    x = np.random.default_rng(0).uniform(-1.7, 1.7, (500, 6)).astype("f4")
    turn = abs(x[:, 2] - x[:, 5]) * (np.pi / 1.743)
    around = abs(turn - 2 * np.pi * np.round(turn / (2 * np.pi)))
    mass = np.sqrt(np.maximum(2 * abs(x[:, 0] * x[:, 3]) * (np.cosh(abs(x[:, 1] - x[:, 4])) - np.cos(around)), 0))
    assert np.array_equal(load_model(tmp_path).decision_function(x), mass)
