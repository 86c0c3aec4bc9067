"""Which of two labels is the signal, in files and in Python."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.metrics import f1_score
from sklearn.naive_bayes import GaussianNB

from higgs_tune import InputError, SweepCV, SweepWarning
from higgs_tune.api.labels import Labels
from higgs_tune.data.labels import read_labels
from tests.test_grid_search import table

pytestmark = pytest.mark.filterwarnings("ignore::higgs_tune.SweepWarning")
X, IS_FRAUD = table(400, share=0.15)
Y = np.where(IS_FRAUD, "fraud", "legit")


@pytest.mark.parametrize(
    ("rare", "common", "expected"),
    [
        *[(rare, common, rare) for rare, common in [("fraud", "legit"), ("spam", "ham"), (1, 2), (2, 1), ("f", "m")]],
        *[(rare, common, rare) for rare, common in [("b", "m"), (0, 7), (-1, 0)]],
        *[(rare, common, common) for rare, common in [(0, 1), (-1, 1), ("b", "s"), ("No", "Yes"), (False, True)]],
        *[(rare, common, common) for rare, common in [("ttbar", "Signal"), ("background", "higgs")]],
    ],
)
def test_known_labels_keep_their_meaning_and_otherwise_the_rarer_is_signal(rare, common, expected):
    values = [common, rare, common]
    is_signal, _ = read_labels([pa.array([str(value) for value in values])], "y", None)
    labels = Labels.of(values, None)
    assert labels.signal == expected
    assert is_signal.tolist() == labels.is_signal.tolist() == [value == expected for value in values]


def test_tie_of_unknown_labels_requires_positive():
    with pytest.raises(InputError, match=r"cat \(1 rows\), dog \(1 rows\).*neither class is rarer.*--positive"):
        read_labels([pa.array(["cat", "dog"])], "y", None)
    y = np.array(["cat", "dog"] * 200)
    with pytest.raises(InputError, match=r"200 rows each.*with positive"):
        SweepCV("ridge").fit(X, y)
    assert SweepCV(GaussianNB(), {}, cv=2, n_jobs=1).fit(X, y).signal_ == "dog"


def test_later_read_never_chooses_by_class_size():
    assert read_labels([pa.array(["fraud", "fraud", "legit"])], "y", None, "fraud")[1] == "fraud"
    assert read_labels([pa.array(["s", "s", "b"])], "y", None, "1")[1] == "s"
    assert read_labels([pa.array(["True", "False"])], "y", None, "0")[1] == "false"
    with pytest.raises(InputError, match="neither is the run's signal, '1'"):
        read_labels([pa.array(["fraud", "legit", "legit"])], "y", None, "1")


@pytest.mark.parametrize(
    ("estimator", "options"),
    [
        ("ridge", {"scoring": "cost"}),
        (GaussianNB(), {"scoring": "cost"}),
        (GaussianNB(), {"scoring": "roc_auc", "cut": "tuned"}),
    ],
)
def test_fn_cost_applies_to_the_rarer_class(estimator, options):
    search = SweepCV(estimator, {}, fn_cost=20, cv=2, n_jobs=1, **options).fit(X, Y)
    assert search.signal_ == "fraud"
    assert np.mean(search.predict(X)[Y == "fraud"] == "fraud") > 0.8


def test_sklearn_scorer_keeps_the_greater_class_beside_our_metric():
    search = SweepCV(GaussianNB(), {}, scoring=["f1", "cost"], refit="cost", fn_cost=20, cv=2, n_jobs=1)
    with pytest.warns(SweepWarning, match="f1 scores the greater label, 'legit'; pass positive='fraud'"):
        search.fit(X, Y)
    y_pred = search.predict(X)
    assert search.scorer_["f1"](search, X, Y) == f1_score(Y, y_pred, pos_label="legit")
    errors = y_pred != Y
    assert search.score(X, Y) == -(20 * np.sum(errors & (Y == "fraud")) + np.sum(errors & (Y == "legit")))


def test_signal_stays_the_same_where_it_is_the_majority(cli, tmp_path):
    frame = pd.DataFrame(X, columns=list("abcd")).assign(label=Y)
    frame.to_csv(tmp_path / "train.csv", index=False)
    options = ["--set=degree=1", "--set=lambda=1", "--folds=2", "--repeats=1", "--cpus=1", "--engine=local"]
    subset = ["--rows=60", "--signal-fraction=0.7"]
    cli("sweep", "ridge", "--data", tmp_path / "train.csv", "--out", tmp_path / "run", *options, *subset)
    data = json.loads((tmp_path / "run/summary.json").read_text())["data"]
    assert (data["positive"], data["positives"]) == ("fraud", 42)
    pd.concat([frame[Y == "fraud"][:30], frame[Y == "legit"][:10]]).to_csv(tmp_path / "test.csv", index=False)
    assert "40 rows, 30 signal" in cli("evaluate", tmp_path / "run", tmp_path / "test.csv").out
