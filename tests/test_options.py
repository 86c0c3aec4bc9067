"""Every option has an effect or is refused."""

import json
import re
import shutil
import sys

import click
import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

from higgs_tune import InputError, Range, SweepCV
from higgs_tune.cli import commands
from tests.helpers import scores_of, summary_of
from tests.small_runs import build_ridge_arguments, write_small_table


@pytest.fixture(scope="module")
def auc_run(cli, tmp_path_factory):
    directory = tmp_path_factory.mktemp("options")
    write_small_table(directory / "train.csv")
    cli(*build_ridge_arguments(data=directory / "train.csv"), "--metric=auc", "--out", directory / "run")
    return directory / "run"


@pytest.mark.parametrize("value", ["nan", "inf", "-inf"])
def test_every_numeric_option_refuses_non_finite_values(cli, tmp_path, monkeypatch, value):
    monkeypatch.chdir(tmp_path)
    operands = {"sweep": ["xgb"], "reproduce": ["zhang"], "fetch": ["higgs"], "predict": ["run", "a.csv", "--out=b"]}
    operands |= {"auto": [], "explore": []}
    option_count = 0
    for name, command in commands.commands.items():
        for parameter in command.params:
            if isinstance(parameter.type, click.types.FloatParamType | click.types.IntParamType):
                result = cli(name, *operands.get(name, ["run"]), f"{parameter.opts[0]}={value}", ok=False)
                assert result.status == 2 and parameter.opts[0] in result.err and result.err.count("\n") == 1
                option_count += 1
    assert option_count > 40


def test_compare_by_fn_cost_on_auc_runs(cli, auc_run, monkeypatch):
    monkeypatch.chdir(auc_run.parent)
    scores = scores_of(auc_run)
    output = cli("compare", "run", "--fn-cost=7", "--cut=own").out
    assert "By cost (FP + 7·FN)" in output
    cost = float(re.search(r"run ([\d.]+) ±", output)[1])
    assert cost == pytest.approx((scores.fp + 7 * scores.fn).mean(), abs=0.5)


def test_compare_does_not_quote_a_flagged_score(cli, auc_run, tmp_path):
    run = shutil.copytree(auc_run, tmp_path / "run")
    assert "not quotable" not in cli("compare", run).out
    summary = summary_of(run) | {"flags": [{"kind": "leak", "text": "a leaks"}], "quotable": False}
    (run / "summary.json").write_text(json.dumps(summary))
    assert "quotable" in cli("compare", run).out


@pytest.mark.parametrize("command", ["report", "compare"])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--metric=f1 --fn-cost=7", "--fn-cost belongs to --metric cost"),
        ("--cut=own", "--cut has no effect on auc"),
        ("--at-fpr=0.1", "belongs to --metric recall"),
    ],
)
def test_ineffective_scoring_option_is_refused(cli, auc_run, command, options, message):
    assert message in cli(command, auc_run, *options.split(), ok=False).err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("sweep xgb --object=pt,eta,phi", "--object has no effect"),
        ("sweep xgb --time=day --duplicates=apart", "--duplicates has no effect"),
        ("reproduce zhang --time=day", "--time does not apply"),
        ("reproduce epfl --fold-by=event", "--fold-by does not apply"),
        ("reproduce zhang --scheduler=fast", "no scheduler"),
        ("export run --out=a.onnx --out=b.onnx", "given 2 times"),
    ],
)
def test_ineffective_option_is_refused_before_any_output(cli, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    assert message in cli(*arguments.split(), ok=False).err
    assert not any(tmp_path.iterdir())


def test_fn_cost_replaces_a_family_s_default_metric(cli, auc_run, tmp_path):
    arguments = [*build_ridge_arguments(data=auc_run.parent / "train.csv"), "--fn-cost=7"]
    cli(*arguments, "--out", tmp_path / "implied")
    cli(*arguments, "--out", tmp_path / "explicit", "--metric=accuracy")
    assert [summary_of(tmp_path / name)["metric"] for name in ("implied", "explicit")] == ["cost", "accuracy"]


def test_range_converts_numpy_bounds():
    assert repr(Range(np.int64(1), np.uint8(5))) == repr(Range(1, 5)) and Range(np.int64(1), 5).whole
    assert repr(Range(np.float32(0.5), np.float64(2))) == repr(Range(0.5, 2.0))
    with pytest.raises(InputError, match="high of a Range"):
        Range(1, "5")


class AnyValueClassifier(DecisionTreeClassifier):
    def __init__(self, value=None):
        super().__init__(max_depth=2)
        self.value = value


@pytest.mark.parametrize("values", [[2, sys.maxsize], [2, 2**70], [0.5, 2**60 + 1]])
def test_grid_may_hold_large_integers(tmp_path, values):
    table = write_small_table(tmp_path / "train.csv")
    SweepCV(AnyValueClassifier(), {"value": values}, cv=2, out=tmp_path / "run").fit(table[["a", "b"]], table.label)
    stored_values = pd.read_parquet(tmp_path / "run/scores.parquet")["value"]
    assert set(map(str, stored_values)) == set(map(str, values))
