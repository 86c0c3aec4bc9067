"""What comes before and after the fits, each beside a floor: the least that plain libraries need for the job."""

import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import ONE_XGB_FIT, higgs_tune, timed
from benchmarks.matrix.tables import Table

_READ = """
import sys, numpy as np, pyarrow as pa, pyarrow.csv, pyarrow.parquet
table = (pyarrow.csv.read_csv if ".csv" in sys.argv[1] else pyarrow.parquet.read_table)(sys.argv[1])
x = np.column_stack([table[name] for name in table.column_names if name.startswith("x")])
"""
_LOAD = """
import sys
from higgs_tune.data.load import DataOptions, load_events
load_events(DataOptions((sys.argv[1],), weight="weight" if sys.argv[3:] else None))
"""
_SCORE = """
import xgboost
scores = xgboost.Booster(model_file=sys.argv[2] + "/model/xgboost.ubj").inplace_predict(x)
"""
_WRITE = "pyarrow.csv.write_csv(pa.table({'score': scores, 'called': scores > 0.5}), sys.argv[2] + '.csv')"
_MEASURE = """
from sklearn import metrics
metrics.roc_auc_score(table["label"], scores), metrics.log_loss(table["label"], scores)
metrics.confusion_matrix(table["label"], scores > 0.5)
"""
_PREDICT = """
import sys, pyarrow.parquet, higgs_tune
higgs_tune.load_model(sys.argv[2]).predict(pyarrow.parquet.read_table(sys.argv[1]))
"""
# Refit, then bootstrap one model's cost at its best cut from the counts, which is far less than BBC-CV does.
_CONCLUDE = """
import xgboost
from sklearn.metrics import roc_curve
y = table["label"].to_numpy()
xgboost.XGBClassifier(n_estimators=30, max_depth=4).fit(x, y)
fpr, tpr, _ = roc_curve(y, pyarrow.parquet.read_table(sys.argv[2] + "/out_of_fold.parquet")["score"])
best = np.argmin(fpr * (y == 0).sum() - 100 * tpr * y.sum())
np.percentile(np.random.default_rng(0).binomial(len(y), fpr[best], 1000), [2.5, 97.5])
"""
_DRAW = """
import io
from matplotlib.figure import Figure
for _ in range({}):
    figure = Figure()
    figure.add_subplot().plot(range(100))
    figure.savefig(io.BytesIO(), format="svg")
"""
_TEST = """
import sys, pandas, scipy.stats
first = pandas.read_parquet(sys.argv[2] + "/scores.parquet")["score"][:5]
scipy.stats.ttest_rel(first, first[::-1])
"""


def time_around(work: Path, table: Table) -> Iterator[tuple[str, str, float, float]]:
    """What is timed, its floor, and the seconds of each."""
    run, parquet, csv = work / f"model-{table.name}", table.file(work), table.file(work, "csv")

    def python(code: str, data: Path = parquet) -> float:
        return timed(sys.executable, "-c", code, data, run, *table.options).seconds

    def drawing(page: Path) -> str:
        return _DRAW.format(page.read_text().count("<figure"))

    for kind in ("parquet", "csv", "csv.gz"):
        data = table.file(work, kind)
        yield f"loading {kind}", "Arrow's read", python(_LOAD, data), python(_READ, data)

    axes = *ONE_XGB_FIT, "--set=n_estimators=10,20,30", "--set=max_depth=4"
    sweep = "sweep", "xgb", "--data", parquet, "--out", run, "--repeats=1", *axes, *table.options
    higgs_tune(*sweep)
    figures = drawing(run / "report.html")
    ours, floor = higgs_tune(*sweep).seconds, python(_READ + _CONCLUDE + figures)
    yield "a finished sweep again: refit, statistics, report", "refit, ROC, plain figures", ours, floor
    yield "`report`", "plain figures", higgs_tune("report", run).seconds, python(figures)
    ours = higgs_tune("report", run, "--fn-cost=7.5").seconds  # no default has two figures
    (reranked,) = run.glob("report-*.html")
    yield "`report --fn-cost`", "plain figures", ours, python(drawing(reranked))
    yield "`compare`", "SciPy's paired test", higgs_tune("compare", run, run).seconds, python(_TEST)
    ours = higgs_tune("explore", parquet, "--out", page := work / "explore.html", *table.options).seconds
    yield "`explore`", "read, plain figures", ours, python(_READ + drawing(page))

    ours = higgs_tune("predict", run, csv, "--out", work / "scores.csv").seconds
    yield "`predict` on CSV", "Arrow, XGBoost", ours, python(_READ + _SCORE + _WRITE, csv)
    yield "`load_model().predict`", "Arrow, XGBoost", python(_PREDICT), python(_READ + _SCORE)
    ours = higgs_tune("evaluate", run, parquet).seconds
    yield "`evaluate`", "Arrow, XGBoost, scikit-learn", ours, python(_READ + _SCORE + _MEASURE)
