"""Copies of an event share a fold. Rows that are equal by chance do not."""

import numpy as np
import pytest
from sklearn.model_selection import StratifiedKFold, cross_val_score
from xgboost import XGBClassifier

from benchmarks.in_process import InProcess
from benchmarks.public_tables import public_file
from higgs_tune.data.duplicates import find_duplicates
from higgs_tune.data.load import load_events
from higgs_tune.data.roles import DataOptions
from tests.helpers import events_of, frame_of, plan_of, sets, summary_of


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    work = tmp_path_factory.mktemp("public")
    return lambda name: load_events(DataOptions((str(public_file(name, work)),)))


def discrete(columns, values=2, rows=3000):
    random = np.random.default_rng(columns)
    x = random.integers(values, size=(rows, columns)).astype(float)
    return events_of(x, random.random(rows) < 0.02 + 0.3 * (x[:, 0] == 0) * (x[:, -1] == 0))


@pytest.mark.parametrize("name", [1, 2, 3, 10, "headInjury"])
def test_yes_no_columns_score_as_under_plain_cross_validation(table, name):
    events, cell = table(name) if name == "headInjury" else discrete(name), {"n_estimators": 20, "max_depth": 2}
    result = InProcess(plan_of("xgb", {axis: [value] for axis, value in cell.items()}, "auc", folds=5), events).result
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    plain = cross_val_score(XGBClassifier(**cell, n_jobs=1), events.x, events.y, scoring="roc_auc", cv=folds)
    assert result.setup.data.duplicates_are == "apart" and result.corrected.high - result.corrected.low < 0.1
    assert result.corrected.mean == pytest.approx(plain.mean(), abs=0.015)


@pytest.mark.parametrize(("columns", "values"), [(1, 500), (2, 100), (4, 10), (16, 2)])
def test_rounded_values_are_equal_by_chance(columns, values):
    events = discrete(columns, values)
    found = find_duplicates(events.x, events.y, "auto")
    assert found.rows > 20 and not found.together


@pytest.mark.parametrize("name", ["credit_data", "Caravan", "wa_churn", "stackoverflow"])
@pytest.mark.parametrize("how", ["pasted", "a third pasted", "oversampled"])
def test_signal_rows_that_were_added_again_stay_with_their_originals(table, name, how):
    events = table(name)
    signal = np.flatnonzero(events.y)
    drawn = np.random.default_rng(0).choice(signal, 2 * len(signal))
    added = {"pasted": signal, "a third pasted": signal[::3], "oversampled": drawn}[how]
    rows = np.append(np.arange(len(events.y)), added)
    found = find_duplicates(events.x[rows], events.y[rows], "auto")
    assert found.together and np.array_equal(found.event[added], found.event[len(events.y) :])


def test_a_row_that_very_many_events_share_is_no_copy_even_among_copies():
    random = np.random.default_rng(0)
    x = random.normal(size=(2000, 4))[random.integers(2000, size=2000)]
    x[:500] = 0
    found = find_duplicates(x, random.random(2000) < 0.2, "auto")
    assert found.together and len(set(found.event[:500])) == 500 and len(set(found.event[500:])) < 1200


@pytest.mark.parametrize(
    ("option", "rule", "words"), [([], "apart", "by chance"), (["--duplicates=together"], "together", "copies")]
)
def test_the_run_says_what_it_assumed_and_the_user_can_say_otherwise(cli, tmp_path, option, rule, words):
    frame_of(discrete(8)).to_csv(tmp_path / "table.csv", index=False)
    shown = cli(
        "sweep",
        "ridge",
        "--data",
        tmp_path / "table.csv",
        "--out",
        tmp_path / "run",
        *sets(degree=1, **{"lambda": 1}),
        *option,
    )
    assert words in shown.out and summary_of(tmp_path / "run")["data"]["duplicates_are"] == rule
    assert any(flag["kind"] == "duplicates" for flag in summary_of(tmp_path / "run")["flags"]) == (rule == "together")
