"""Bad input gets one line, before any fit."""

import resource
import subprocess
import sys

import pytest

from tests.helpers import command, write_events


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("xgb --data absent.csv", "no such file: absent.csv"),
        ("forest", "no family 'forest'"),
        ("xgb --set max_dept=3", "unknown axis 'max_dept'"),
        ("xgb --set subsample=0.5,2", "subsample"),
        ("xgb --set n_jobs=4", "--cpus"),
        ("xgb --set n_estimators=0", "whole number"),
        ("xgb --set gamma=nan", "finite"),
        ("knn --set transfrom=log", "did you mean transform"),
        ("knn --set k=3500", "training rows"),
        ("ridge --set lambda=-1", "above 0"),
        ("ridge --per colour", "no column 'colour'"),
        ("xgb --data few.csv", "3 signal rows, fewer than the 5 folds"),
        ("xgb --data one.csv", "one class only"),
        ("xgb --metric luck", "no metric 'luck'"),
        ("xgb --scheduler fast", "no scheduler"),
        ("xgb --fn-cost 0", "above 0"),
        ("xgb --folds 1", "at least 2 folds"),
        ("xgb --trials 9", "needs an axis with a range"),
        ("xgb --metric auc --metric f1", "--metric is given 2 times"),
        ("xgb --set gamma=0 --set gamma=1", "set twice"),
        ("xgb --set eta=0.1 --set learning_rate=0.2", "the same axis"),
        ("xgb --at-fpr 0.1", "belongs to --metric recall"),
        ("xgb --metric rejection --at-efficiency 50", "at most at 1"),
        ("xgb --label y", "add --data"),
        ("xgb --out .", "not a run"),
    ],
)
def test_one_line_names_the_cause(cli, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("higgs_tune.commands.sweep.open_engine", lambda *_: pytest.fail("an engine was started"))
    write_events(tmp_path / "few.csv", 100, 0.03)
    (tmp_path / "one.csv").write_text("a,label\n1,0\n2,0\n")
    refusal = cli("sweep", *arguments.split(), ok=False)
    assert refusal.status == 2 and message in refusal.err and refusal.err.count("\n") == 1
    assert not (tmp_path / "runs").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")
@pytest.mark.parametrize(
    "arguments",
    [
        "ridge --set degree=100000",
        "xgb " + " ".join(f"--set {name}={','.join(map(str, range(300)))}" for name in ("gamma", "alpha", "lambda")),
        "xgb --set gamma=0..1 --trials 1000000000",
        "xgb --repeats 1000000000",
        "xgb --rows 100000000000",
        "xgb --data wide.csv",
    ],
    ids=["degree", "cells", "trials", "repeats", "simulated rows", "columns"],
)
def test_input_past_a_limit_is_refused_under_a_memory_cap(tmp_path, arguments):
    (tmp_path / "wide.csv").write_text(
        "\n".join(",".join(f"{mark}{at}" for at in range(200_000)) for mark in ("c", ""))
    )

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))

    done = subprocess.run(
        command("sweep", *arguments.split()), cwd=tmp_path, preexec_fn=cap, capture_output=True, text=True
    )
    assert done.returncode == 2 and ("limit" in done.stderr or "from 1 to 30" in done.stderr), done.stderr


def test_help_loads_no_heavy_library():
    code = "import sys, higgs_tune.cli; print({'numpy', 'ray', 'pyarrow', 'rich'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
