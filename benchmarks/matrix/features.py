"""Text, dates, expressions, ROOT, fold models, blends and export, each beside the same job in plain libraries."""

import sys
from collections.abc import Iterator
from pathlib import Path

import awkward
import numpy as np
import pandas as pd
import uproot

from benchmarks.harness import ONE_XGB_FIT, higgs_tune, timed

SIZES = (2_000, 300_000)
_CELL = *ONE_XGB_FIT, "--set=n_estimators=30", "--set=max_depth=4", "--repeats=1", "--metric=auc"
_START = """
import sys, numpy as np, pandas as pd, xgboost
path, run = sys.argv[1:]
"""
# One cell on five folds in two threads, and the refit.
_SWEEP = """
from joblib import parallel_config
from sklearn.model_selection import TimeSeriesSplit, cross_val_score
y, model = frame.pop("label"), xgboost.XGBClassifier(n_estimators=30, max_depth=4, enable_categorical=True, n_jobs=1)
with parallel_config("threading"):
    cross_val_score(model, frame, y, cv={}, scoring="roc_auc", n_jobs=-1)
model.set_params(n_jobs=-1).fit(frame, y)
"""
_TEXT = "frame = pd.read_csv(path, engine='pyarrow', dtype={'shop': 'category', 'town': 'category'})"
_DATES = """
frame = pd.read_csv(path, engine="pyarrow")
when = pd.to_datetime(frame.pop("when"), format="%d/%m/%Y %H:%M").dt
frame = frame.assign(year=when.year, month=when.month, day=when.day, weekday=when.weekday, hour=when.hour)
"""
_EXPRESSIONS = "frame = pd.read_parquet(path).query('x0 > -1 and abs(x1) < 3').eval('ratio = x2 / (1 + x3**2)')"
_ROOT = """
import awkward, uproot
events = uproot.open(path)["events"].arrays()
frame = pd.DataFrame({name: events[name] for name in events.fields if name != "jets"})
frame["lead"] = awkward.fill_none(awkward.firsts(events.jets), np.nan)
"""
_FRIEND = """
booster = xgboost.Booster(model_file=run + "/model/xgboost.ubj")
scores = booster.inplace_predict(frame[booster.feature_names])
with uproot.recreate(run + ".root") as file:
    file.mktree("scores", {"score": scores, "prediction": scores > 0.5})
"""
_BY_FOLDS = """
frame = pd.read_parquet(path)
for fold in range({}):
    booster = xgboost.Booster(model_file=f"{{run}}/model/{}xgboost.ubj")
    rows = frame["eventNumber"] % {} == fold
    frame.loc[rows, "score"] = booster.inplace_predict(frame.loc[rows, booster.feature_names])
frame[["eventNumber", "score"]].to_parquet(run + ".parquet")
"""
_TREES_AS_JSON = """
import json, onnx
json.loads(xgboost.Booster(model_file=run + "/model/xgboost.ubj").save_raw("json"))
"""


def write_tables(work: Path, rows: int) -> dict[str, Path]:
    random = np.random.default_rng(7)
    numbers = pd.DataFrame(random.standard_normal((rows, 10), "f4")).add_prefix("x")
    shop, town = random.integers(20, size=rows), random.integers(rows // 200, size=rows)
    margin = numbers["x0"] * numbers["x1"] + numbers["x2"] + shop % 3 - 4
    numbers["label"] = (random.logistic(size=rows) < margin).astype("i4")
    when = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.sort(random.integers(2_000_000, size=rows)), "min")
    jets = random.integers(5, size=rows)

    paths = {name: work / f"{rows}-{name}" for name in ("text.csv", "dates.csv", "plain.parquet", "keyed.parquet")}
    numbers.assign(shop=[f"shop {at}" for at in shop], town=[f"town {at}" for at in town]).to_csv(
        paths["text.csv"], index=False
    )
    numbers.assign(when=when.strftime("%d/%m/%Y %H:%M")).to_csv(paths["dates.csv"], index=False)
    numbers.to_parquet(paths["plain.parquet"])
    numbers.assign(eventNumber=np.arange(rows)).to_parquet(paths["keyed.parquet"])
    paths["events.root"] = work / f"{rows}-events.root"
    with uproot.recreate(paths["events.root"]) as file:
        branches = {name: column.to_numpy() for name, column in numbers.items()}
        file.mktree("events", branches | {"jets": awkward.unflatten(random.gamma(3, 20, jets.sum()), jets)})
    return paths


def time_features(work: Path, rows: int) -> Iterator[tuple[str, str, float, float]]:
    """What is timed, its floor, and the seconds of each."""
    paths = write_tables(work, rows)

    def run_of(name: str) -> Path:
        return work / f"{rows}-run-{name.partition('.')[0]}"

    def python(code: str, name: str, run: Path | None = None) -> float:
        return timed(sys.executable, "-c", _START + code, paths[name], run or run_of(name)).seconds

    def sweep(name: str, *options: str) -> float:
        return higgs_tune("sweep", "xgb", "--data", paths[name], "--out", run_of(name), *_CELL, *options).seconds

    def predict(run: Path, name: str, ending: str) -> float:
        return higgs_tune("predict", run, paths[name], "--out", work / f"scores.{ending}").seconds

    peer, folds, forward = "pandas, `cross_val_score`", _SWEEP.format(5), _SWEEP.format("TimeSeriesSplit(5)")
    yield "a cell with text columns", peer, sweep("text.csv"), python(_TEXT + folds, "text.csv")
    yield "a cell with dates, `--time`", peer, sweep("dates.csv", "--time=when"), python(_DATES + forward, "dates.csv")
    ours = sweep("plain.parquet", "--where=x0 > -1 && abs(x1) < 3", "--define=ratio=x2/(1 + x3^2)")
    yield "a cell with `--where` and `--define`", peer, ours, python(_EXPRESSIONS + folds, "plain.parquet")
    ours = sweep("events.root", "--define=lead=jets[0]", "--drop=njets")
    yield "a cell on a ROOT tree", "uproot, `cross_val_score`", ours, python(_ROOT + folds, "events.root")
    ours = predict(run_of("events.root"), "events.root", "root")
    yield "`predict` to a friend tree", "uproot, XGBoost", ours, python(_ROOT + _FRIEND, "events.root")

    sweep("keyed.parquet", "--fold-by=eventNumber")
    ours, floor = predict(run_of("keyed.parquet"), "keyed.parquet", "parquet"), _BY_FOLDS.format(5, "fold-{fold}-", 5)
    yield "`predict` with fold models", "pandas, XGBoost", ours, python(floor, "keyed.parquet")
    higgs_tune("auto", "--data", paths["keyed.parquet"], "--out", blend := run_of("blend"), "--budget=8")
    ours, floor = predict(blend, "keyed.parquet", "parquet"), _BY_FOLDS.format(1, "", 1)
    yield "`predict` with `auto`'s model", "pandas, XGBoost", ours, python(floor, "keyed.parquet", blend)
    ours = higgs_tune("export", blend, "--out", work / "model.onnx").seconds
    yield "`export` of that model", "reading its trees", ours, python(_TREES_AS_JSON, "keyed.parquet", blend)
