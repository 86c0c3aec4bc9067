"""A drawn table gives the same rows, folds, groups and scores in every format and frame."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest

from higgs_tune import SweepCV, load_model
from higgs_tune.data.folds import Splitting, make_folds
from higgs_tune.data.load import load_events
from higgs_tune.data.roles import DataOptions
from higgs_tune.export.model import to_onnx
from tests.helpers import sets
from tests.table_spellings import (
    CATEGORICAL,
    FRAME_CONVERTERS,
    MARKER,
    ROW_COUNT,
    TRAINING_WRITERS,
    WRITERS,
    draw_table,
    make_onnx_inputs,
)

DEFINES = ('is_paid=paid == "True"', 'is_seven=code == "7"', "rate=income/age")
GRID = {"n_estimators": 25, "max_depth": 4, "gamma": 0, "colsample_bytree": 0.5}
SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2, 3))]


@pytest.fixture(scope="module", params=SEEDS)
def drawn(request, tmp_path_factory):
    """The seed, its table, and the directory of that table's files."""
    table = draw_table(request.param)
    directory = tmp_path_factory.mktemp("spellings")
    for file_name, write in WRITERS.items():
        write(table, directory / file_name)
    return request.param, table, directory


def compute_expected_features(table):
    """The plain oracle: each feature from pandas alone."""
    features = {name: table[name].astype(float) for name in ("size", "income", "paid")}
    for name in ("code", "grade", "city"):
        levels = sorted(table[name].dropna().unique(), key=str)
        features[name] = table[name].astype(object).map({level: code for code, level in enumerate(levels)})
    for name in ("born", "created"):
        dates = table[name].dt
        parts = {"year": dates.year, "month": dates.month, "day": dates.day, "day of year": dates.day_of_year}
        parts |= {"weekday": dates.day_of_week, "hour": dates.hour + dates.minute / 60}
        features |= {f"{name} ({unit})": values for unit, values in parts.items() if values.nunique() > 1}
    features["age"] = table.age.dt.total_seconds()
    features["is_paid"] = features["paid"]
    features["is_seven"] = (table.code == 7).astype(float)
    features["rate"] = table.income / features["age"]
    return pd.DataFrame(features).astype("float32")


def test_every_file_loads_as_the_same_features_groups_and_folds(drawn):
    _, table, directory = drawn
    expected = compute_expected_features(table)
    assignments = set()
    for file_name in TRAINING_WRITERS:
        options = {"categorical": CATEGORICAL, "group": "user", "missing": str(MARKER), "define": DEFINES}
        events = load_events(DataOptions((str(directory / file_name),), **options))
        actual = pd.DataFrame(events.x, columns=events.features)
        pd.testing.assert_frame_equal(actual, expected, check_like=True, check_exact=True, obj=file_name)
        assert events.y.tolist() == table.label.tolist(), file_name
        assert events.group.tolist() == pd.factorize(table.user)[0].tolist(), file_name
        assignments.add(make_folds(events, Splitting(), seed=0).digest())
    assert len(assignments) == 1


def test_model_from_a_file_scores_every_spelling_equally(drawn, cli, tmp_path):
    seed, table, directory = drawn
    training_name = np.random.default_rng(seed).choice(list(TRAINING_WRITERS))
    options = [f"--missing={MARKER}", f"--categorical={','.join(CATEGORICAL)}", "--group=user", "--repeats=1"]
    options += [f"--define={define}" for define in DEFINES]
    cli("sweep", "xgb", "--data", directory / training_name, "--out", tmp_path / "run", *options, *sets(**GRID))
    model = load_model(tmp_path / "run")
    expected = model.score_matrix(compute_expected_features(table)[list(model.features)].to_numpy())
    assert len(np.unique(expected)) > ROW_COUNT * 0.9

    for file_name in WRITERS:
        cli("predict", tmp_path / "run", directory / file_name, "--out", tmp_path / "scores.parquet")
        np.testing.assert_array_equal(pd.read_parquet(tmp_path / "scores.parquet").score, expected, file_name)
    for name, convert in FRAME_CONVERTERS.items():
        np.testing.assert_array_equal(model.decision_function(convert(table)), expected, name)


def test_model_from_a_frame_scores_every_spelling_equally_and_onnx_agrees(drawn, cli, tmp_path):
    _, table, directory = drawn
    scores = {}
    for name in ("pandas", "respelled pandas", "polars"):
        x = FRAME_CONVERTERS[name](table)
        grid = {axis: [value] for axis, value in GRID.items()}
        search = SweepCV("xgb", grid, cv=3, missing=MARKER, categorical=CATEGORICAL, out=tmp_path / name, n_jobs=1)
        search.fit(x[list(table.columns[:-2])], x["label"], groups=x["user"])
        scores[name] = pd.read_parquet(tmp_path / name / "out_of_fold.parquet").score
        np.testing.assert_array_equal(scores[name], scores["pandas"], name)

    model = load_model(tmp_path / "polars")
    expected = model.decision_function(table)
    for file_name in WRITERS:
        cli("predict", tmp_path / "polars", directory / file_name, "--out", tmp_path / "scores.parquet")
        np.testing.assert_array_equal(pd.read_parquet(tmp_path / "scores.parquet").score, expected, file_name)
    session = onnxruntime.InferenceSession(to_onnx(model).SerializeToString())
    inputs = make_onnx_inputs(table, {value.name: value.type for value in session.get_inputs()})
    np.testing.assert_allclose(session.run(["score"], inputs)[0], expected, atol=1e-5)
