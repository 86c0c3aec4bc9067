"""Running again in a folder that holds a result: nothing is lost, and nothing stale is used."""

import errno
import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from filelock import FileLock

from higgs_tune.runs.folder import read_result
from tests.helpers import SMALL_XGB, files_of, small_xgb, summary_of

STORED = Path(__file__).parent / "stored"
# What a released format needs besides its own command, now that defaults have changed.
TO_CONTINUE = {"format-1": ["--cut", "own"]}


@pytest.fixture
def run(xgb_run, tmp_path):
    return shutil.copytree(xgb_run, tmp_path / "run")


@pytest.fixture
def again(cli, events_file, run):
    return lambda *options, data=events_file, ok=True: cli(
        "sweep", "xgb", "--data", data, "--out", run, *options, ok=ok
    )


def test_only_our_files_are_replaced(again, run):
    (run / "model/plots").mkdir()
    own = [run / "model/notes.txt", run / "model/plots/roc.png", run / "model/mine.ubj", run / "todo.md"]
    for path in own:
        path.write_text("mine")
    again(*small_xgb(per="jet_1_b_tag"))
    assert all(path.read_text() == "mine" for path in own)
    assert {path.name for path in run.glob("model/*.ubj")} == {"mine.ubj", "part-0-xgboost.ubj", "part-1-xgboost.ubj"}


def test_a_rerun_that_fails_at_its_last_file_leaves_the_old_result_whole(again, run, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = files_of(run)
    monkeypatch.setattr("higgs_tune.commands.sweep.write_page", full)
    assert "full" in again(*small_xgb(max_depth=2), ok=False).err
    assert {name for name, content in files_of(run).items() if before.get(name) != content} == {Path("evidence.sqlite")}
    assert files_of(run).keys() == before.keys()


def test_a_file_system_without_links_will_do(cli, events_file, tmp_path, monkeypatch):
    def unsupported(*_, **__):
        raise OSError(errno.EPERM, "Operation not permitted")

    for name in ("symlink", "link"):
        monkeypatch.setattr(f"os.{name}", unsupported)
    cli("sweep", "xgb", "--data", events_file, "--out", tmp_path, *small_xgb(n_estimators=2))
    assert (tmp_path / "model/model.json").exists() and (tmp_path / "optuna.journal").stat().st_size


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ([*SMALL_XGB, "--seed=1"], "seed (was 0, now 1)"),
        (small_xgb(folds=4), "folds (was 3, now 4)"),
        ([*SMALL_XGB, "--drop=m_jj"], "had m_jj"),
        ([*SMALL_XGB, "--fn-cost=5"], "continue it with --fn-cost 20, or re-rank it"),
        ([*SMALL_XGB, "--cut=own"], "continue it with --cut tuned"),
    ],
)
def test_another_run_in_the_same_folder_is_refused(again, run, options, named):
    before = files_of(run)
    assert named in again(*options, ok=False).err and files_of(run) == before


def test_the_same_numbers_under_other_names_are_refused(again, events_file, tmp_path):
    pd.read_parquet(events_file).rename(columns={"jet_1_phi": "angle"}).to_parquet(tmp_path / "renamed.parquet")
    assert "had jet_1_phi, now has angle" in again(*SMALL_XGB, data=tmp_path / "renamed.parquet", ok=False).err


def test_two_runs_at_once_are_refused(again, run):
    with FileLock(run / ".lock"):
        assert "another run is using" in again(*SMALL_XGB, ok=False).err


@pytest.fixture
def stored(request, tmp_path, monkeypatch):
    """Each was made by the command in its summary.json, and is never made again."""
    monkeypatch.chdir(shutil.copytree(STORED / request.param, tmp_path / "stored"))
    return request.param


every_format = pytest.mark.parametrize("stored", sorted(path.name for path in STORED.glob("format-*")), indirect=True)


@every_format
def test_a_folder_of_every_format_predicts_reports_compares_and_evaluates(cli, stored):
    cli("predict", "run", "simulated.csv", "--out", "scores.csv")
    expected = pd.read_csv("predictions.csv")
    pd.testing.assert_frame_equal(pd.read_csv("scores.csv"), expected)
    corrected = f"{summary_of(Path('run'))['corrected']['mean']:.1f}"
    assert corrected in cli("report", "run").out and "F1" in cli("report", "run", "--metric=f1").out
    assert "paired p = 1" in cli("compare", "run", "run").out
    found = (expected.prediction & pd.read_csv("simulated.csv").label).sum()
    assert f"TP {found} " in cli("evaluate", "run", "simulated.csv").out
    assert "cut" in cli("predict", "run", "simulated.csv", "--out", "scores.csv", "--at-fpr", 0.3).out


@every_format
def test_a_folder_of_every_format_continues_without_a_new_fit(cli, stored):
    run, options = Path("run"), TO_CONTINUE.get(stored, [])
    content = json.loads((run / "run.json").read_text())
    if "provenance" in content["identity"]:  # with a later XGBoost, the run is then checked instead of refused
        content["identity"]["provenance"].update(libraries={}, environment={})
        (run / "run.json").write_text(json.dumps(content))
    before, files = summary_of(run), files_of(run)
    if options:
        assert f"continue it with {' '.join(options)}" in cli(*before["command"].split()[1:], ok=False).err
        assert files_of(run) == files
    cli(*before["command"].split()[1:], *options)
    assert summary_of(run)["winner"] == before["winner"] and summary_of(run)["work"] == before["work"]


@pytest.mark.parametrize("stored", ["format-1"], indirect=True)
def test_folds_that_the_first_auto_stored_are_fitted_again(cli, stored):
    run = Path("run")
    held = json.loads((run / "run.json").read_text())
    held["identity"]["metric"] = "cost steered by auc"
    (run / "run.json").write_text(json.dumps(held))
    cli(*summary_of(run)["command"].split()[1:])
    assert summary_of(run)["ranked_at"] == "tuned" and [path.name for path in run.glob("*.sqlite")] == [
        "evidence.sqlite"
    ]


@pytest.mark.parametrize("stored", ["format-2"], indirect=True)
def test_a_stored_weight_expression_keeps_its_meaning(stored):
    summary = summary_of(Path("run"))
    summary["data"]["weight"] = "m_jj % 2"
    Path("run/summary.json").write_text(json.dumps(summary))
    assert read_result(Path("run")).setup.data.origin.weight == "fmod(m_jj, 2)"


def test_a_later_format_and_an_unfinished_run_are_named(cli, run):
    (run / "summary.json").unlink()
    assert "has not finished" in cli("report", run, ok=False).err
    (run / "run.json").write_text('{"format_version": 99}')
    assert "upgrade" in cli("report", run, ok=False).err
