"""What --out may name, for each command."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import uproot

from higgs_tune.data.score_files import Scored, parse_score_file
from higgs_tune.files import is_stream
from tests.helpers import files_of, summary_of
from tests.small_runs import build_ridge_arguments, write_small_table

LATIN_1_NAME = os.fsdecode(b"donn\xe9es")


@pytest.fixture
def run(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_small_table("train.csv")
    cli(*build_ridge_arguments(), "--out=run")
    return Path("run")


def read_trees(path):
    with uproot.open(path) as file:
        keys = [key for key, class_name in file.classnames().items() if class_name == "TTree"]
        return {key: file[key].arrays(library="np") for key in keys}


def test_no_command_overwrites_a_file_of_a_run(cli, run):
    Path("link.parquet").symlink_to(run / "folds.parquet")
    Path("link.onnx").symlink_to(run / "model/arrays.npz")
    expected_files = files_of(run)
    outputs = ["run/scores.parquet", "run/model/../out_of_fold.parquet", "run/evidence.sqlite", "link.parquet"]
    commands = [["predict", run, "train.csv", "--out", output] for output in (*outputs, "run/model/arrays.npz")]
    commands += [["explore", "train.csv", "--out=run/report.html"], ["export", run, "--out=link.onnx"]]
    for command in commands:
        assert "would overwrite a file of the run" in cli(*command, ok=False).err
    assert files_of(run) == expected_files
    cli("predict", run, "train.csv", "--out=run/predictions.parquet")
    cli("predict", run, "train.csv", "--out=scores.parquet")


def test_file_in_a_directory_named_fd_is_replaced(cli, run):
    for _ in range(2):
        cli("predict", run, "train.csv", "--out=fd/2024.csv")
    assert len(pd.read_csv("fd/2024.csv")) == 300


def test_descriptor_of_a_regular_file_is_a_stream(tmp_path):
    with (tmp_path / "log").open("w") as log:
        (tmp_path / "link").symlink_to(f"/dev/fd/{log.fileno()}")
        assert is_stream(Path(f"/dev/fd/{log.fileno()}")) and is_stream(tmp_path / "link")
    assert not is_stream(tmp_path / "log")


def test_predict_writes_the_named_tree_and_keeps_the_others(cli, run):
    for output in ("scores.root:JES_up", "scores.root:systematics/JES_down", "scores.root"):
        cli("predict", run, "train.csv", "--out", output, "--cut=-100")
    for output in ("scores.root:JES_up", "scores.root:systematics/JES_down"):
        cli("predict", run, "train.csv", "--out", output, "--cut=100")
    predictions = {key: tree["prediction"].sum() for key, tree in read_trees("scores.root").items()}
    assert predictions == {"JES_up;1": 0, "systematics/JES_down;1": 0, "scores;1": 300}

    content = Path("scores.root").read_bytes()
    Path("bad.csv").write_text("a,b\n1,oops\n")
    cli("predict", run, "bad.csv", "--out=scores.root:JES_up", ok=False)
    for output, message in {
        "scores.root:systematics": "is a TDirectory",
        "scores.root:JES_up/inner": "is a TTree",
        "scores.root:": "needs a tree name",
        "scores.parquet:JES_up": "only a .root file",
    }.items():
        assert message in cli("predict", run, "train.csv", "--out", output, ok=False).err
    assert Path("scores.root").read_bytes() == content

    Path("scores.root").write_bytes(content[:150])
    assert "damaged" in cli("predict", run, "train.csv", "--out=scores.root:JES_up", ok=False).err


def test_concurrent_writers_keep_each_other_s_trees(tmp_path):
    def write_tree(index):
        scored = Scored(None, np.full(3, index, np.float32), np.ones(3, bool))
        parse_score_file(tmp_path / f"scores.root:tree{index}", "table").write([scored], None)

    with ThreadPoolExecutor(4) as executor:
        list(executor.map(write_tree, range(4)))
    scores = {key: tree["score"][0] for key, tree in read_trees(tmp_path / "scores.root").items()}
    assert scores == {f"tree{index};1": index for index in range(4)}


@pytest.mark.parametrize("name", ["run:1", "s3:a?b#c%41", LATIN_1_NAME], ids=["colon", "URI", "Latin-1"])
def test_output_path_may_hold_any_bytes(cli, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    write_small_table("train.csv")
    cli(*build_ridge_arguments(), "--out", name)
    cli("report", name, "--metric=f1")
    cli("compare", name, name)
    cli("explore", "train.csv", "--out", name)
    for suffix in ("csv", "parquet", "root"):
        cli("predict", name, "train.csv", "--fn-cost=2", "--out", f"{name}/{name}.{suffix}")
        assert Path(name, f"{name}.{suffix}").stat().st_size


def test_input_name_that_is_not_utf8_is_escaped(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_small_table(f"{LATIN_1_NAME}.csv")
    output = cli(*build_ridge_arguments(data=f"{LATIN_1_NAME}.csv"), "--out=run").out
    summary = summary_of(Path("run"))
    (file_name,) = pd.read_parquet("run/out_of_fold.parquet").file.unique()
    for text in (output, Path("run/report.html").read_text(), summary["data"]["source"], file_name):
        assert r"donn\xe9es.csv" in text
    arguments = subprocess.check_output(["bash", "-c", f"printf '%s\n' {summary['command']}"]).splitlines()
    assert b"--data=donn\xe9es.csv" in arguments
