"""The commands open a run that SweepCV scored by one of scikit-learn's scorers."""

import pandas as pd
import pytest
from sklearn.metrics import get_scorer
from sklearn.naive_bayes import GaussianNB

from higgs_tune import SweepCV
from higgs_tune.report.page import rounded
from higgs_tune.scoring.confusion import FORMULAS
from tests.test_grid_search import table

pytestmark = pytest.mark.filterwarnings("ignore::higgs_tune.SweepWarning")
ARRAY, Y = table(300)
X = pd.DataFrame(ARRAY, columns=list("abcd"))
QUICK_CASES = [("balanced_accuracy", "tuned"), ("matthews_corrcoef", "own")]
ALL_CASES = [(name, cut) for name in FORMULAS for cut in ("tuned", "own")]


@pytest.mark.parametrize(
    ("scoring", "cut"),
    [pytest.param(*case, marks=() if case in QUICK_CASES else pytest.mark.slow) for case in ALL_CASES],
)
def test_commands_open_a_family_run(cli, tmp_path, scoring, cut):
    run_directory = tmp_path / "run"
    search = SweepCV("ridge", {"degree": [1, 2]}, scoring=scoring, cut=cut, cv=2, n_jobs=1, out=run_directory)
    search.fit(X, Y)
    data_path = tmp_path / "test.csv"
    X.assign(y=Y).to_csv(data_path, index=False)
    name = scoring.removesuffix("_score")
    assert f"{name} {rounded(get_scorer(name)(search, X, Y))}" in cli("evaluate", run_directory, data_path).out
    assert name in cli("report", run_directory).out
    assert "Winner by cost" in cli("report", run_directory, "--fn-cost=3").out
    assert f"By {name}" in cli("compare", run_directory, run_directory).out
    assert "Wrote 300" in cli("predict", run_directory, data_path, "--fn-cost=3", "--out", tmp_path / "scores.csv").out


def test_report_opens_an_estimator_run_or_names_its_page(cli, tmp_path):
    for scoring in ("balanced_accuracy", "neg_brier_score"):
        SweepCV(GaussianNB(), {}, scoring=scoring, cv=2, n_jobs=1, out=tmp_path / scoring).fit(X, Y)
    assert "The figure to quote: balanced_accuracy" in cli("report", tmp_path / "balanced_accuracy").out
    assert "report.html" in cli("report", tmp_path / "neg_brier_score", ok=False).err
