"""A result and a saved model are replaced atomically, and nothing derived from the previous result survives."""

import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from higgs_tune import InputError, load_model
from higgs_tune.runs.artifacts import record_figure_files
from higgs_tune.runs.folder import read_result
from higgs_tune.runs.publishing import publishing
from tests.helpers import files_of
from tests.small_runs import build_ridge_arguments, write_small_table

USER_FILES = ("notes.txt", "model/notes.txt", "figures/mine.png", "report-final.html")
UNPUBLISHED_FILES = ("run.json", "evidence.sqlite", "optuna.journal", ".*")


@pytest.fixture(scope="module")
def runs(cli, tmp_path_factory):
    """The runs `old` and `new`, whose models differ, and their table."""
    directory = tmp_path_factory.mktemp("publishing")
    write_small_table(directory / "train.csv")
    for name, penalty in {"old": 10, "new": 0.0001}.items():
        cli(*build_ridge_arguments(penalty, directory / "train.csv"), "--metric=cost", "--out", directory / name)
    return directory


@pytest.fixture
def run(runs, tmp_path):
    """A copy of `old`, with a figure and with files of the user's."""
    run = shutil.copytree(runs / "old", tmp_path / "run")
    record_figure_files(run / "figures", ["roc.png"])
    for name in ("figures/roc.png", *USER_FILES):
        (run / name).write_text(name)
    return run


@pytest.fixture
def rerun(cli, runs, run):
    return lambda penalty, *options: cli(
        *build_ridge_arguments(penalty, runs / "train.csv"), "--metric=cost", "--out", run, *options
    )


def read_published_files(directory):
    return {path: content for path, content in files_of(directory).items() if ".publishing" not in path.parts}


def compute_scores(directory):
    return tuple(load_model(directory).decision_function(np.eye(2)))


def is_interrupted(function, operation_index, signal_number):
    """Call `function` in a child process that signals itself before its n-th rename or deletion."""
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # the child starts no thread
        process_id = os.fork()
    if process_id == 0:
        operation_indices = itertools.count()

        def send_signal(event, _):
            if event in ("os.rename", "os.remove", "os.rmdir") and next(operation_indices) == operation_index:
                signal.raise_signal(signal_number)

        exit_code = 2
        try:
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            sys.addaudithook(send_signal)
            function()
            exit_code = 0
        except KeyboardInterrupt:
            exit_code = 1
        finally:
            os._exit(exit_code)
    exit_code = os.waitstatus_to_exitcode(os.waitpid(process_id, 0)[1])
    assert exit_code in (0, 1, -signal.SIGKILL)
    return exit_code != 0


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, pytest.param(signal.SIGTERM, marks=pytest.mark.slow)])
def test_publishing_is_atomic_at_every_file_operation(runs, run, tmp_path, signal_number):
    def publish(directory):
        with publishing(directory) as staging_directory:
            ignore = shutil.ignore_patterns(*UNPUBLISHED_FILES)
            shutil.copytree(runs / "new", staging_directory, ignore=ignore, dirs_exist_ok=True)

    publish(expected_run := shutil.copytree(run, tmp_path / "expected"))
    assert all((expected_run / name).read_text() == name for name in USER_FILES)
    assert not (expected_run / "figures/roc.png").exists()
    expected_states = [read_published_files(run), read_published_files(expected_run)]
    readers = itertools.cycle([load_model, read_result, lambda directory: load_model(directory / "model")])
    observed_states = set()
    for operation_index in itertools.count():
        directory = shutil.copytree(run, tmp_path / str(operation_index))
        if not is_interrupted(lambda: publish(directory), operation_index, signal_number):  # noqa: B023
            break
        if (directory / "summary.json").exists():  # all that a program other than ours checks
            assert read_published_files(directory) in expected_states
        else:
            assert signal_number == signal.SIGKILL
        next(readers)(directory)
        observed_states.add(expected_states.index(read_published_files(directory)))
    assert observed_states == {0, 1}


def test_save_over_a_model_is_atomic_at_every_file_operation(runs, run, tmp_path):
    model = load_model(runs / "new")
    expected_scores = {compute_scores(runs / "old"), compute_scores(runs / "new")}
    observed_scores = set()
    for operation_index in itertools.count():
        directory = shutil.copytree(run / "model", tmp_path / str(operation_index))
        if not is_interrupted(lambda: model.save(directory), operation_index, signal.SIGKILL):  # noqa: B023
            break
        observed_scores.add(compute_scores(directory))
        assert (directory / "notes.txt").exists()
    assert observed_scores == expected_scores and len(expected_scores) == 2


def test_load_during_concurrent_saves_returns_a_whole_model(runs, run):
    models = [load_model(runs / name) for name in ("old", "new")]
    expected_scores = {compute_scores(runs / name) for name in ("old", "new")}
    with ThreadPoolExecutor(2) as executor:
        saves = [executor.submit(model.save, run / "model") for model in models * 5]
        while not all(save.done() for save in saves):
            assert compute_scores(run) in expected_scores
    assert not any(save.exception() for save in saves)


def test_save_deletes_the_previous_exports_without_links(runs, xgb_run, tmp_path, monkeypatch):
    for name in ("link", "symlink"):
        monkeypatch.setattr(os, name, lambda *_, **__: pytest.fail("a link was created"))
    load_model(xgb_run).save(tmp_path)
    assert (tmp_path / "xgboost.ubj").exists()
    load_model(runs / "new").save(tmp_path)
    assert set(map(str, files_of(tmp_path))) == {"model.json", "arrays.npz"}


def test_save_to_a_run_directory_is_refused(runs, run):
    with pytest.raises(InputError, match="load_model would open"):
        load_model(runs / "new").save(run)


def test_manifest_cannot_name_files_outside_the_directory(run):
    (outside_path := run.parent / "outside.txt").touch()
    (run / ".publishing").mkdir()
    manifest = {"index_files": [], "data_files": [], "obsolete_files": ["../outside.txt"]}
    (run / ".publishing/.manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(InputError, match="damaged"):
        load_model(run)
    assert outside_path.exists()


def test_derived_files_are_deleted_only_when_the_result_changes(cli, run, rerun):
    cli("report", run, "--fn-cost=7")
    record_figure_files(run / "report-cost-7-figures", ["race.png"])
    (run / "report-cost-7-figures/race.png").touch()
    shutil.copy(run / "report.html", run / "report-auc.html")  # the user's copy
    derived_paths = [run / name for name in ("figures/roc.png", "report-cost-7.html", "report-cost-7-figures")]
    rerun(10)
    cli("report", run)
    assert all(path.exists() for path in derived_paths)
    rerun(0.0001)
    assert not any(path.exists() for path in derived_paths)
    assert all((run / name).exists() for name in (*USER_FILES, "report-auc.html"))


def test_figures_of_format_2_are_recognized_by_name(run, rerun):
    (run / "figures/.figures.json").unlink()
    for name in ("roc.pdf", "mine.pdf", "race.png"):
        (run / "figures" / name).touch()
    summary = json.loads((run / "summary.json").read_text())
    (run / "summary.json").write_text(json.dumps(summary | {"format_version": 2}))
    rerun(0.0001)
    assert {path.name for path in (run / "figures").iterdir()} == {"mine.png", "mine.pdf", "race.png"}


def test_replacing_a_page_deletes_its_figures(cli, run):
    cli("report", run, "--metric=recall", "--at-fpr=0.1")
    record_figure_files(run / "report-recall-figures", ["race.png"])
    (figure_path := run / "report-recall-figures/race.png").touch()
    cli("report", run, "--metric=recall", "--at-fpr=0.1")
    assert figure_path.exists()
    cli("report", run, "--metric=recall", "--at-fpr=0.3")
    assert not figure_path.exists()


DAMAGE = {
    "empty": lambda content: b"",
    "truncated": lambda content: content[: len(content) // 2],
    "zeroed": lambda content: content[:200] + bytes(100) + content[300:],
    "other JSON": lambda content: b"[]",
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("name", ["model/model.json", "model/arrays.npz", "out_of_fold.parquet"])
def test_damaged_file_is_a_one_line_error(cli, runs, run, name, damage):
    (run / name).write_bytes(DAMAGE[damage]((run / name).read_bytes()))
    error = cli("predict", run, runs / "train.csv", "--out", run / "new.csv", "--fn-cost=3", ok=False).err
    assert f"{name} is damaged" in error and error.count("\n") == 1


def test_arrays_of_another_model_are_refused_and_a_rerun_repairs_them(runs, run, rerun):
    shutil.copy(runs / "new/model/arrays.npz", run / "model")
    with pytest.raises(InputError, match="checksum"):
        load_model(run)
    rerun(10)
    assert compute_scores(run) == compute_scores(runs / "old")


KILLED_SWEEP = """
import os, signal, sys
from higgs_tune.cli import main

def kill_before_model_json(event, arguments):
    if event == "os.rename" and str(arguments[1]).endswith("run/model/model.json"):
        os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(kill_before_model_json)
main()
"""


@pytest.mark.slow
def test_sweep_killed_while_publishing_is_completed_by_the_next_command(cli, runs, run):
    arguments = [*build_ridge_arguments(0.0001, runs / "train.csv"), "--metric=cost", "--figures", "--out", run]
    process = subprocess.run([sys.executable, "-c", KILLED_SWEEP, *arguments], capture_output=True)
    assert process.returncode == -signal.SIGKILL and not (run / "summary.json").exists()
    assert "lambda=0.0001" in cli("report", run).out
    assert compute_scores(run) == compute_scores(runs / "new")
    assert Path(run, "figures/roc.png").read_bytes()[1:4] == b"PNG"
    assert all((run / name).read_text() == name for name in USER_FILES)
