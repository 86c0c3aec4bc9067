"""What `predict` writes and says, for a model with categories, a defined column and a selection."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import uproot

from higgs_tune.data import columnar
from higgs_tune.models.storage import load_model

SWEEP = "--engine=local --repeats=1 --set=n_estimators=10 --set=max_depth=2 --set=gamma=0 --set=colsample_bytree=1"


def events(seed, rows=600):
    random = np.random.default_rng(seed)
    label = random.random(rows) < 0.3
    return pd.DataFrame(
        {
            "eventNumber": 2**60 + np.arange(rows),
            "a": random.normal(label),
            "b": random.uniform(1, 2, rows),
            "channel": np.where(random.random(rows) < 0.3 + 0.4 * label, "ee", "mm"),
            "label": label,
        }
    )


NEW = events(1)
PASSES = (NEW.b > 1.2).to_numpy()


def sweep(cli, folder, *options):
    events(0).to_csv(folder / "train.csv", index=False)
    chosen = "--where=b > 1.2", "--define=ratio=a/b", "--drop=a", *options
    cli("sweep", "xgb", "--data", folder / "train.csv", "--out", folder / "run", *SWEEP.split(), *chosen)
    return folder / "run"


@pytest.fixture(scope="module")
def run(cli, tmp_path_factory):
    return sweep(cli, tmp_path_factory.mktemp("predict"))


@pytest.fixture
def new(tmp_path, monkeypatch):
    monkeypatch.setattr(columnar, "batch_rows", lambda columns: 250)
    NEW.to_parquet(tmp_path / "new.parquet")
    return tmp_path / "new.parquet"


def read_root(path):
    tree = uproot.open(path)["scores"]
    assert tree.classname == "TTree" and tree.keys() == ["score", "prediction"]
    return tree.arrays(library="pd")


@pytest.mark.parametrize(
    ("name", "read"), [("a.csv", pd.read_csv), ("a.parquet", pd.read_parquet), ("a.root", read_root)]
)
def test_every_row_is_written_in_order_with_nan_where_the_selection_fails(cli, run, new, tmp_path, name, read):
    said = cli("predict", run, new, "--out", tmp_path / name).out
    written, model = read(tmp_path / name), load_model(run)
    np.testing.assert_array_equal(written.score.astype("f4"), np.where(PASSES, model.decision_function(NEW), np.nan))
    assert np.array_equal(written.prediction, PASSES & (model.predict(NEW) == 1))
    assert name == "a.root" or written.eventNumber.equals(NEW.eventNumber)
    assert f"{(~PASSES).sum()} rows fail 'b > 1.2'" in said and "trained on" not in said


def test_unseen_levels_and_training_rows_are_counted(cli, run, tmp_path):
    NEW[PASSES].assign(channel=["em"] * 7 + ["ee"] * (PASSES.sum() - 7)).to_csv(tmp_path / "new.csv", index=False)
    said = cli("predict", run, tmp_path / "new.csv", "--out", tmp_path / "a.csv").out
    assert "channel: 7 rows have a level that was unseen" in said
    said = cli("predict", run, run.parent / "train.csv", "--out", tmp_path / "a.csv").out
    assert f"trained on {(events(0).b > 1.2).sum()} of these rows" in said


def test_another_cut(cli, run, new, tmp_path):
    def written(*options):
        cli("predict", run, new, "--out", tmp_path / "a.parquet", *options)
        return pd.read_parquet(tmp_path / "a.parquet")

    at_value = written("--cut=0.6")
    assert np.array_equal(at_value.prediction, at_value.score > 0.6)
    assert written("--fn-cost=20").prediction.sum() > written("--fn-cost=0.5").prediction.sum()
    assert written("--at-fpr=0.1").prediction[PASSES & ~NEW.label].mean() == pytest.approx(0.1, abs=0.07)


def test_fold_models_give_the_out_of_fold_scores_on_the_training_file(cli, tmp_path):
    run = sweep(cli, tmp_path, "--fold-by=eventNumber")
    said = cli("predict", run, tmp_path / "train.csv", "--out", tmp_path / "a.parquet").out
    scores = pd.read_parquet(tmp_path / "a.parquet").score.dropna()
    np.testing.assert_allclose(scores, pd.read_parquet(run / "out_of_fold.parquet").score, atol=1e-6)
    assert "trained on" not in said


def test_links_pipes_and_standard_output_are_written_through(cli, run, new, tmp_path):
    (tmp_path / "link.csv").symlink_to(tmp_path / "a.csv")
    cli("predict", run, new, "--out", tmp_path / "link.csv")
    right = (tmp_path / "a.csv").read_text()
    assert (tmp_path / "link.csv").is_symlink() and right.count("\n") == len(NEW) + 1

    os.mkfifo(tmp_path / "pipe")
    with ThreadPoolExecutor(1) as other:
        arrived = other.submit((tmp_path / "pipe").read_text)
        cli("predict", run, new, "--out", tmp_path / "pipe")
        assert arrived.result() == right

    (tmp_path / "log").write_text("earlier\n")
    with (tmp_path / "log").open("a") as log:
        command = [sys.executable, "-m", "higgs_tune", "predict", run, new, "--out", "/dev/stdout"]
        subprocess.run(command, stdout=log, check=True)
    assert (tmp_path / "log").read_text() == "earlier\n" + right


def test_row_of_separators_is_scored_unless_the_file_has_ids(cli, run, tmp_path):
    def predict(content):
        (tmp_path / "new.csv").write_text(content)
        output = cli("predict", run, tmp_path / "new.csv", "--out", tmp_path / "a.csv").out
        return pd.read_csv(tmp_path / "a.csv"), output

    scores, output = predict("A,b,channel\n1,2,ee\n,,\n3,2,mm\n")
    assert scores.score.isna().tolist() == [False, True, False]
    assert "'A' was read for 'a'" in output
    assert "1 rows fail the selection because of a missing value" in output
    with_ids, _ = predict("id,a,b,channel\n7,1,2,ee\n,,,\n8,3,2,mm\n,,,\n")
    assert with_ids.id.tolist() == [7, 8]
    assert with_ids.score.tolist() == scores.score.dropna().tolist()
