"""The ONNX file gives what `predict` gives."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pyarrow as pa
import pytest

from higgs_tune.data.dates import CALENDAR, Dates
from higgs_tune.data.load import load_events
from higgs_tune.data.roles import DataOptions
from higgs_tune.data.schema import Schema
from higgs_tune.errors import InputError
from higgs_tune.export.columns import Columns
from higgs_tune.export.graph import Graph
from higgs_tune.models.model import Model
from tests.fitting import CELLS, Bench
from tests.helpers import sets

STORED = Path(__file__).parent / "stored" / "format-1"


def saved(folder, data, family, cell, **options):
    """A model without a sweep around it, cut where a tenth of the rows pass."""
    events = load_events(DataOptions((str(data),), **options))
    if events.fold_key is None:
        model = Bench(events, family).model(cell)
    else:
        trainings = [np.flatnonzero(events.fold_key % 3 != fold) for fold in range(3)]
        models = [Bench(events, family, training=rows).model(cell) for rows in trainings]
        model = Model.of_folds(models, options["fold_by"])
    model.cut = float(np.quantile(model.score_matrix(events.x, events.fold_key), 0.9)) * (1 + 1e-4)
    model.save(folder)
    return folder


@pytest.fixture
def compare(cli, tmp_path):
    def run(folder, data, columns, share=0.0):
        """`share` of the events may differ."""
        said = cli("export", folder, "--out", tmp_path / "model.onnx").out
        onnx.checker.check_model(tmp_path / "model.onnx", full_check=True)
        cli("predict", folder, data, "--out", tmp_path / "predicted.parquet")
        arrays = {name: np.asarray(values) for name, values in columns.items()}
        arrays |= {name: values.astype(str) for name, values in arrays.items() if values.dtype == object}
        np.savez(tmp_path / "columns.npz", **arrays)
        python = os.environ.get("HIGGS_TUNE_ONNX_PYTHON", sys.executable)
        runner = Path(__file__).with_name("onnx_runner.py")
        done = subprocess.run([python, "-I", runner, tmp_path], capture_output=True, text=True)
        assert done.returncode == 0 and "higgs-tune" not in done.stderr, done.stderr  # no warning about a node

        expected, found = pd.read_parquet(tmp_path / "predicted.parquet"), np.load(tmp_path / "outputs.npz")
        assert 0 < expected["prediction"].mean() < 1
        assert (~np.isclose(found["score"], expected["score"], 1e-5, 1e-7, equal_nan=True)).mean() <= share
        assert (found["prediction"] != expected["prediction"]).mean() <= share
        np.testing.assert_allclose(found["singly"], found["score"][:20], 1e-5, 1e-7)
        return said

    return run


@pytest.mark.parametrize(
    ("family", "cell", "options"),
    [
        *[(family, CELLS[family], {}) for family in ("xgb", "ridge", "linear-gd", "logistic-sgd")],
        ("xgb", CELLS["xgb"] | {"transform": "log-zscore", "per": "PRI_jet_num"}, {"weight": "Weight"}),
        ("xgb", {"n_estimators": 9, "booster": "dart", "rate_drop": 0.3}, {"fold_by": "EventId"}),
        ("xgb", {"n_estimators": 9, "tree_method": "exact", "gamma": 30, "scale_pos_weight": 1}, {}),
        ("xgb", {"n_estimators": 9, "objective": "reg:squarederror", "scale_pos_weight": 1}, {}),
        ("xgb", {"n_estimators": 9, "booster": "gblinear", "transform": "minmax"}, {}),
        ("ridge", {"degree": 7, "transform": "log", "per": "PRI_jet_num"}, {"weight": "Weight", "fold_by": "EventId"}),
        ("logistic-gd", {"step": 0.2}, {"where": "PRI_met > 20", "define": ("ratio=DER_mass_MMC/PRI_lep_pt",)}),
    ],
)
def test_atlas_events_score_as_in_predict(real_events, compare, tmp_path, family, cell, options):
    data = real_events / "atlas_cern.csv"
    compare(saved(tmp_path / "model", data, family, cell, **options), data, pd.read_csv(data))


def test_a_swept_model_with_kinematics_scores_other_events_as_in_predict(real_events, cli, compare, tmp_path):
    axes = sets(n_estimators=60, max_depth=5, gamma=0, colsample_bytree=1, kinematics="true", focus="true")
    data, other = real_events / "higgs_rare.parquet", real_events / "higgs_holdout.parquet"
    cli(
        "sweep",
        "xgb",
        "--data",
        data,
        "--rows=9000",
        "--folds=2",
        "--repeats=1",
        "--out",
        tmp_path / "run",
        *axes,
        "--engine=local",
    )
    # NumPy's cosine in single precision is not always the nearest number, so a rare event lies across a split.
    said = compare(tmp_path / "run", other, pd.read_parquet(other), share=0.001)
    assert "input double[rows]: lepton_pT, lepton_eta" in said


def test_a_model_of_format_1(compare):
    compare(STORED / "run", STORED / "simulated.csv", pd.read_csv(STORED / "simulated.csv"))


def shop(rows, seed):
    random = np.random.default_rng(seed)
    town, code = random.zipf(1.3, rows) % 300, random.integers(40, size=rows)
    names = [f"Tøwn {chr(97 + at % 20) * (1 + at // 20)}" for at in town]
    return pd.DataFrame(
        {
            "town": np.where(random.random(rows) < 0.1, "", names),
            "code": np.where(code == 7, -999, 3 * code),
            "shift": random.choice(["day", "night", "NA", f"only in {seed}"], rows),
            "opened": pd.to_datetime(random.integers(-(10**8), 10**9, rows), unit="s"),
            "stamp": 1.7e9 + random.normal(size=rows),
            "score": random.normal(size=rows),
            "label": random.random(rows) < 0.1 + 0.4 * (town % 2) + 0.3 * (code % 3 == 0),
        }
    )


@pytest.mark.parametrize(
    ("family", "cell"),
    [("xgb", {"n_estimators": 30}), ("xgb", {"n_estimators": 9, "per": "shift"}), ("ridge", {"transform": "log"})],
)
def test_categories_and_dates_score_as_in_predict(compare, tmp_path, family, cell):
    shop(4000, 0).to_parquet(tmp_path / "train.parquet")
    options = {"categorical": ("code",), "define": ("late=shift == 'night' ? 2 : code % 2",)}
    options["drop"] = ("stamp",) if family == "ridge" else ()  # its logarithm varies in the last few digits only
    folder = saved(tmp_path / "model", tmp_path / "train.parquet", family, cell, **options)
    other = shop(1000, 1)
    other.loc[::50, "code"] = 1
    other.to_parquet(tmp_path / "other.parquet")
    columns = other.assign(opened=other["opened"].to_numpy("M8[s]").astype(float), input_score=other["score"])
    said = compare(folder, tmp_path / "other.parquet", columns)
    assert "string[rows]: town, shift" in said and "seconds since 1970: opened" in said and "input_score" in said


def evaluated(schema, columns):
    graph = Graph()
    x = Columns(graph, schema, None).matrix()
    model = graph.model({"x": x.along("Reshape", -1)})
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return session.run(None, columns)[0].reshape(-1, len(schema.features))


def test_every_part_of_the_calendar():
    seconds = np.append(np.arange(-30_000, 50_000) * 86_399.0, np.nan)
    schema = Schema(
        CALENDAR, "float64", sources=dict.fromkeys(CALENDAR, "when"), calendar={part: part for part in CALENDAR}
    )
    expected = np.column_stack([Dates(seconds, seconds).part(part) for part in CALENDAR])
    assert np.array_equal(evaluated(schema, {"when": seconds}), expected, equal_nan=True)


def test_lists_come_padded_with_nan():
    pt, cut = [[50.0, 20.0, 31.0], [], [7.0], [-999.0, 4.0]], np.array([25.0, 1, 9, 0])
    texts = [
        "pt[0] / cut",
        "pt[2]",
        "pt[Length$(pt) - 1]",
        "Sum$(pt > cut)",
        "Max$(pt)",
        "Min$(pt * 2 / pt[0])",
        "pt[9]",
    ]
    defines = {f"d{at}": text for at, text in enumerate(texts)}
    schema = Schema(tuple(defines), "float64", "-999", defines=defines)
    expected = schema.matrix(pa.table({"pt": pt, "cut": cut}))
    padded = np.array([row + [np.nan] * (3 - len(row)) for row in pt])
    assert np.array_equal(evaluated(schema, {"pt": padded, "cut": cut}), expected, equal_nan=True)
    for row, elements in enumerate(pt):
        alone = evaluated(schema, {"pt": np.array([elements]), "cut": cut[[row]]})
        assert np.array_equal(alone, expected[[row]], equal_nan=True)
    with pytest.raises(InputError, match="lists of lists"):
        evaluated(Schema(("first",), defines={"first": "hits[0][1]"}), {})


def test_what_cannot_be_exported_is_named_and_nothing_is_written(cli, events_file, tmp_path):
    folder = saved(tmp_path / "model", events_file, "knn", CELLS["knn"])
    assert "cannot export a knn model" in cli("export", folder, "--out", tmp_path / "model.onnx", ok=False).err
    assert "must end in .onnx" in cli("export", folder, "--out", tmp_path / "model.json", ok=False).err
    assert [path.name for path in tmp_path.iterdir()] == ["model"]
