"""Without --out, each search has a directory of its own, and finds it again."""

import re
import shutil
import sys
from pathlib import Path

import pytest

from higgs_tune import run_script
from tests.helpers import files_of, fits_stored, summary_of
from tests.small_runs import build_ridge_arguments, write_small_table


@pytest.fixture
def find_output(cli, tmp_path, monkeypatch):
    """Run a command, and return the name of the directory that it reports."""
    monkeypatch.chdir(tmp_path)
    write_small_table("train.csv")
    return lambda *arguments: re.search(r"is runs/(\S+)/report\.html", cli(*arguments).out)[1]


def test_each_search_gets_and_finds_its_own_directory(find_output):
    Path("other").mkdir()
    write_small_table("other/train.csv", seed=1)
    first_command = build_ridge_arguments()
    commands = [first_command, build_ridge_arguments(2), build_ridge_arguments("1,2")]
    commands += [build_ridge_arguments(data="other/train.csv")]
    commands += [[*first_command, option] for option in ("--seed=1", "--metric=auc", "--select=simplest")]
    names = [find_output(*first_command)]
    first_files = files_of(Path("runs/ridge-train"))
    names += [find_output(*command) for command in commands[1:]]
    assert names == ["ridge-train", *(f"ridge-train-{number}" for number in range(2, 8))]
    assert files_of(Path("runs/ridge-train")) == first_files

    shutil.rmtree("runs/ridge-train")
    fit_count = fits_stored(Path("runs", names[4]))
    assert find_output(*commands[4]) == names[4] and fits_stored(Path("runs", names[4])) == fit_count
    assert find_output(*build_ridge_arguments("2.0,1"), "--engine=local") == "ridge-train-3"


def test_more_work_continues_and_less_work_replaces_nothing(find_output):
    assert find_output(*build_ridge_arguments()) == "ridge-train"
    assert find_output(*build_ridge_arguments(repeats=2), "--scheduler=none") == "ridge-train"
    assert find_output(*build_ridge_arguments()) == "ridge-train-2"
    assert find_output(*build_ridge_arguments(repeats=2), "--scheduler=none") == "ridge-train"
    sampled = build_ridge_arguments("0.1..10")
    assert [find_output(*sampled, f"--trials={count}") for count in (2, 3)] == ["ridge-train-3"] * 2


def test_grid_published_through_out_is_not_replaced(find_output):
    find_output(*build_ridge_arguments(1))
    find_output(*build_ridge_arguments(2), "--out=runs/ridge-train")
    assert find_output(*build_ridge_arguments(1)) == "ridge-train-2"
    assert find_output(*build_ridge_arguments(2)) == "ridge-train"


def test_interrupted_run_keeps_its_directory(cli, find_output, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("higgs_tune.commands.sweep.publishing", interrupt)
        cli(*build_ridge_arguments(1), ok=False)
    assert find_output(*build_ridge_arguments(2)) == "ridge-train-2"
    assert find_output(*build_ridge_arguments(1)) == "ridge-train"


def test_directory_of_the_user_s_is_skipped(find_output):
    Path("runs/ridge-train").mkdir(parents=True)
    Path("runs/ridge-train/notes.txt").touch()
    assert find_output(*build_ridge_arguments()) == "ridge-train-2"


def test_directory_of_format_2_is_continued_by_its_own_grid_only(find_output):
    stored_directory = Path(__file__).parent / "stored/format-2"
    shutil.copy(stored_directory / "simulated.csv", ".")
    command = re.sub(r" --out[ =]\S+", "", summary_of(stored_directory / "run")["command"]).split()[1:]
    name = f"{command[1]}-simulated"
    shutil.copytree(stored_directory / "run", f"runs/{name}")
    assert find_output(*command, "--set=subsample=0.5") == f"{name}-2"
    assert find_output(*command) == name


@pytest.mark.slow
def test_auto_continues_with_a_larger_budget(find_output):
    command = ["auto", "--data=train.csv", "--cpus=1"]
    assert find_output(*command, "--budget=1") == find_output(*command, "--budget=2") == "auto-train"
    assert find_output(*command, "--budget=1", "--set=max_depth=2") == "auto-train-2"


def test_reproduce_separates_seeds(cli, find_output, monkeypatch):
    from higgs_tune.report.page import Page

    monkeypatch.setattr(
        "higgs_tune.commands.reproduce.reproduce_study", lambda _, events, __: Page("study", [], events.origin)
    )
    names = [find_output("reproduce", "zhang", "--data=train.csv", f"--seed={seed}") for seed in (0, 1, 0, 1)]
    assert names == ["zhang-train", "zhang-train-2"] * 2


@pytest.mark.slow
def test_script_with_an_edited_grid_gets_its_own_directory(find_output, monkeypatch):
    def run(grid, *options):
        monkeypatch.setattr(sys, "argv", ["script.py", "--data=train.csv", "--engine=local", "--repeats=1", *options])
        run_script("ridge", grid, metric="accuracy")

    for degree in (1, 2, 1):
        run({"degree": [degree]})
    run({"degree": [1]}, "--fn-cost=3")
    summaries = [summary_of(directory) for directory in sorted(Path("runs").iterdir())]
    results = [(summary["winner"]["params"]["degree"], summary["metric"]) for summary in summaries]
    assert results == [(1, "accuracy"), (2, "accuracy"), (1, "cost")]
