"""Random folds on rows in date order: the flag that names --time, and the forward split behind it."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.metrics import roc_auc_score

from benchmarks.coverage_sources import DatedTable
from benchmarks.in_process import InProcess
from higgs_tune.estimators.date_order import add_date_order
from higgs_tune.selection import time_order
from tests.helpers import frame_of, plan_of, sets, summary_of

PLAN = plan_of("ridge", {"degree": [1], "lambda": [1e-3]}, "auc", folds=5)


def simulate_dated_events(drift):
    return DatedTable(3000, drift)(np.random.default_rng(0))[0]


@pytest.mark.parametrize("step", [1, -1])
def test_drift_flag_reports_the_auc_of_a_plain_forward_split(step):
    events = simulate_dated_events(2.5)
    result = InProcess(PLAN, events.take(np.arange(3000)[::step])).result
    (flag,) = result.flags
    assert flag.kind == "drift" and "--time date" in flag.text and not result.quotable

    design = np.column_stack([events.x, np.ones(3000)])
    coefficients = np.linalg.lstsq(design[:2400], events.y[:2400])[0]
    expected = roc_auc_score(events.y[2400:], design[2400:] @ coefficients)
    assert float(re.search(r"AUC ([\d.]+)", flag.text)[1]) == pytest.approx(expected, abs=1e-3)


def test_stationary_rows_in_date_order_name_the_option_and_stay_quotable():
    events = simulate_dated_events(0)
    result = InProcess(PLAN, events).result
    (flag,) = result.flags
    assert flag.kind == "time_order" and "--time date" in flag.text and result.quotable
    assert result.corrected == InProcess(PLAN, replace(events, ordered_by=(), row_time=None)).result.corrected


def test_no_forward_fit_without_a_date_order_or_without_late_signal(monkeypatch):
    monkeypatch.setattr(time_order, "fit_forward_split", None)
    events = simulate_dated_events(0)
    assert not InProcess(PLAN, replace(events, ordered_by=(), row_time=None)).result.flags
    (flag,) = InProcess(PLAN, replace(events, y=events.y & (events.row_time < 0.7))).result.flags
    assert flag.kind == "time_order" and "could not be scored" in flag.text


def test_command_line_quotes_nothing_under_drift_until_time_is_named(cli, tmp_path):
    frame = frame_of(simulate_dated_events(2.5)).assign(day=np.datetime64("2020-01-01") + np.arange(3000))
    frame.to_parquet(tmp_path / "dated.parquet")
    arguments = ["sweep", "ridge", "--data", tmp_path / "dated.parquet", *sets(degree=1, **{"lambda": 0.1})]
    output = cli(*arguments, "--repeats=1", "--out", tmp_path / "random").out
    assert "--time day" in output and "figure to quote" not in output
    assert not summary_of(tmp_path / "random")["quotable"]
    cli(*arguments, "--time=day", "--out", tmp_path / "forward")
    assert not {"drift", "time_order"} & {flag["kind"] for flag in summary_of(tmp_path / "forward")["flags"]}


@pytest.mark.parametrize("convert", [pd.DataFrame, pa.table])
def test_date_order_is_found_in_an_estimators_frame(convert):
    events = replace(simulate_dated_events(0), ordered_by=(), row_time=None)
    days = np.datetime64("2020-01-01", "s") + 86_400 * np.arange(3000)
    assert add_date_order(events, convert({"a": events.x[:, 0], "sold": days})).ordered_by == ("sold",)
    shuffled = np.random.default_rng(0).permutation(days)
    assert not add_date_order(events, convert({"counter": np.arange(3000), "sold": shuffled})).ordered_by
