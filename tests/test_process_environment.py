"""Closed streams, exhausted memory, and state that belongs to the calling process."""

import io
import os
import resource
import subprocess
import sys

import numpy as np
import optuna
import pytest

from higgs_tune import SweepCV
from higgs_tune.report.influence import influences
from higgs_tune.report.terminal import Terminal
from higgs_tune.runs.result import COMPLETE, CellResult
from tests.helpers import command, summary_of
from tests.small_runs import build_ridge_arguments, write_small_table


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_small_table("train.csv")


@pytest.fixture
def broken_pipe():
    read_descriptor, write_descriptor = os.pipe()
    os.close(read_descriptor)
    with open(write_descriptor, "w") as stream:  # noqa: PTH123
        yield stream


def test_python_api_records_no_arguments(cli, table, tmp_path, monkeypatch):
    cli(*build_ridge_arguments(), "--out=cli")
    assert summary_of(tmp_path / "cli")["command"] == f"higgs-tune {' '.join(build_ridge_arguments())} --out=cli"
    monkeypatch.setattr(sys, "argv", ["train.py", "--password=SYNTHETIC-SECRET"])
    search = SweepCV("ridge", {"degree": [1]}, cv=2, out="run").fit(table[["a", "b"]], table.label)
    assert summary_of(tmp_path / "run")["command"] == "Python API"
    contents = [path.read_bytes() for path in (tmp_path / "run").rglob("*") if path.is_file()]
    assert not any(b"SYNTHETIC-SECRET" in content for content in [*contents, search._repr_html_().encode()])


def test_verbose_search_survives_a_broken_pipe(table, broken_pipe, monkeypatch):
    monkeypatch.setattr(sys, "stdout", broken_pipe)
    search = SweepCV("ridge", {"degree": [1]}, cv=2, verbose=1).fit(table[["a", "b"]], table.label)
    assert search.best_params_["degree"] == 1


@pytest.mark.slow
@pytest.mark.parametrize("redirection", ["2>&1", "<&- >&- 2>&-"])
def test_sweep_survives_closed_streams(table, tmp_path, broken_pipe, redirection):
    arguments = command(*build_ridge_arguments(), "--out=run")
    subprocess.run(["bash", "-c", f'"$@" {redirection}', "bash", *arguments], stdout=broken_pipe, check=True)
    assert summary_of(tmp_path / "run")["winner"]["params"]["degree"] == 1


def test_terminal_escapes_what_its_encoding_lacks(monkeypatch):
    monkeypatch.setattr(sys, "stdout", stdout := io.TextIOWrapper(io.BytesIO(), "ascii"))
    Terminal().note("1 ± 2")
    assert stdout.buffer.getvalue() == b"1 \\xb1 2\n"


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="RLIMIT_DATA limits mmap on Linux only")
def test_out_of_memory_is_a_one_line_error(tmp_path):
    process = subprocess.run(
        command("sweep", "xgb", "--rows=50000000", "--cpus=1"),
        cwd=tmp_path,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30)),
        capture_output=True,
        text=True,
    )
    assert process.returncode == 1 and process.stderr.startswith("error: out of memory")
    assert process.stderr.count("\n") == 1


@pytest.mark.slow
def test_fanova_works_after_a_report(xgb_run):
    code = f"""
import pathlib
from higgs_tune.report import html, run_page
from higgs_tune.report.terminal import Terminal
from higgs_tune.runs.folder import read_result
assert "PED-ANOVA" in html.render_page(run_page.run_page(read_result(pathlib.Path({str(xgb_run)!r}))))
import optuna
optuna.importance.FanovaImportanceEvaluator()
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(("seed", "cell_count"), list(enumerate([10, 13, 37, 70, 200])))
def test_influences_equal_optuna_s_ped_anova(seed, cell_count):
    generator = np.random.default_rng(seed)
    columns = {
        "depth": generator.permutation(cell_count) % 4,
        "rate": generator.permutation(cell_count),
        "mode": generator.permutation(cell_count) % 3,
    }
    losses = np.round(columns["depth"] + columns["rate"] / cell_count + generator.normal(size=cell_count), 1)
    distributions = {
        "depth": optuna.distributions.IntDistribution(0, 3),
        "rate": optuna.distributions.IntDistribution(0, cell_count - 1),
        "mode": optuna.distributions.CategoricalDistribution(list("abc")),
    }
    study = optuna.create_study()
    cells = []
    for depth, rate, mode, loss in zip(*(values.tolist() for values in (*columns.values(), losses)), strict=True):
        params = {"depth": depth, "rate": rate, "mode": "abc"[mode]}
        study.add_trial(optuna.trial.create_trial(params=params, distributions=distributions, value=loss))
        cells.append(CellResult(str(params), params, [], COMPLETE))
    evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=max(0.1, 5 / cell_count))
    expected = optuna.importance.get_param_importances(study, evaluator=evaluator)
    actual = influences(cells, list(columns), losses)
    assert actual == pytest.approx(expected, rel=1e-6) and list(actual) == list(expected)
