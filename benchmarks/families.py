"""Each family beside its peers, with `--scheduler none`. About ten minutes on two cores.

Our times are given whole, and judged net of a tiny run of the same family. Peers use all cores, are timed on
a part of the work, and are scaled up to the whole. `categories` compares single fits on one thread.
"""

import time
from functools import partial
from itertools import product
from pathlib import Path

import click
import faiss
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from joblib import Parallel, delayed
from sklearn.linear_model import RidgeCV
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, StandardScaler, scale
from threadpoolctl import threadpool_limits
from xgboost import XGBClassifier

from benchmarks.harness import CPUS, DATA, Timing, chosen, higgs_tune, report, report_ratio, seconds_of, work_option
from benchmarks.peers import COST, read_events, read_splits
from benchmarks.public_tables import TABLES, public_file
from higgs_tune.data.folds import Splitting, make_folds
from higgs_tune.data.load import load_events
from higgs_tune.data.roles import DataOptions
from higgs_tune.data.shards import Shards
from higgs_tune.data.simulate import simulate
from higgs_tune.models import FAMILIES
from higgs_tune.models.family import Setting
from higgs_tune.models.pipeline import Prepared, split_steps

TRANSFORMS = [
    FunctionTransformer(),
    StandardScaler(),
    FunctionTransformer(lambda x: np.sign(x) * np.log1p(abs(x))),
    MinMaxScaler(),
]
STEPS, PENALTIES, ITERATIONS = np.linspace(0.02, 0.4, 20).round(3), (0, 1e-4, 1e-3, 0.01, 0.1), 100


def write(path: Path, x: np.ndarray, y: np.ndarray) -> Path:
    pq.write_table(pa.table({f"x{at}": column for at, column in enumerate(x.T)} | {"label": y.astype(np.int8)}), path)
    return path


def ours(
    work: Path, name: str, family: str, data: Path, *options: str, watch_memory: bool = False
) -> tuple[Timing, float]:
    """The whole run, and its seconds net of the fixed cost."""
    one_cell = {
        "knn": ["k=1", "transform=none,log"],
        "ridge": ["degree=1", "lambda=1"],
        "logistic-gd": ["iterations=1"],
    }
    tiny = "sweep", family, "--rows=500", "--folds=2", "--repeats=1", *(f"--set={axis}" for axis in one_cell[family])
    fixed = min(
        higgs_tune(*tiny, "--out", work / f"tiny-{name}-{at}").seconds for at in range(1 + (name in ("half", "rare")))
    )
    whole = higgs_tune(
        "sweep", family, "--data", data, "--out", work / name, "--scheduler=none", *options, watch_memory=watch_memory
    )
    report(f"{family} ({name}), whole run", f"{whole.seconds:.1f} s, of which {fixed:.1f} s fixed")
    return whole, whole.seconds - fixed


def faiss_fold(x: np.ndarray, y: np.ndarray, train: np.ndarray, test: np.ndarray, k: int, transforms: list) -> float:
    def search() -> None:
        for transform in transforms:
            index = faiss.IndexFlatL2(x.shape[1])
            index.add(transform.fit_transform(x[train]))
            y[train][index.search(transform.transform(x[test]), k)[1]].cumsum(axis=1)

    with threadpool_limits(1):
        return seconds_of(search)


def faiss_loop(data: Path, run: Path, k: int, transforms: list) -> float:
    """One single-threaded process a core, each timed on one fold and without its start."""
    (x, y), splits = read_events(data), read_splits(run)
    seconds = Parallel(CPUS)(delayed(faiss_fold)(x, y, *split, k, transforms) for split in splits[:CPUS])
    return len(splits) * float(np.mean(seconds)) / CPUS


def knn(work: Path) -> None:
    rare, half = DATA / "higgs_rare.parquet", work / "half.parquet"
    pq.write_table(pq.read_table(rare).slice(0, 50_000), half)
    for name, data, rows in (("half", half, "50,000"), ("rare", rare, "100,000")):
        _, net = ours(work, name, "knn", data)
        peer = faiss_loop(data, work / name, 15, TRANSFORMS)
        report_ratio(f"kNN grid on {rows} rows against faiss flat (a fold for each core, scaled)", net, peer, 4)
    (x, y), splits = read_events(rare), read_splits(work / "rare")
    pipeline = Pipeline([("transform_", "passthrough"), ("knn", KNeighborsClassifier())])
    search = GridSearchCV(
        pipeline,
        {"transform_": TRANSFORMS, "knn__n_neighbors": [8]},
        scoring=COST,
        cv=splits[:1],
        n_jobs=-1,
        refit=False,
    )
    timings = search.fit(x, y).cv_results_  # its own clock, so that its workers' start is not scaled up too
    seconds = 225 * (timings["mean_fit_time"] + timings["mean_score_time"]).sum() / CPUS
    report_ratio("kNN grid against `GridSearchCV` (k = 8, one fold, × 225)", net, seconds, 100)

    events = simulate(100_000, 0.5)
    balanced = write(work / "balanced.parquet", events.x, events.y)
    _, net = ours(work, "balanced", "knn", balanced, "--repeats=1")
    report_ratio(
        "kNN on balanced simulated rows against faiss (a fold for each core, scaled)",
        net,
        faiss_loop(balanced, work / "balanced", 15, TRANSFORMS),
        1,
    )
    _, net = ours(
        work,
        "large-k",
        "knn",
        rare,
        "--repeats=1",
        "--set=k=201,401,801",
        "--set=vote=cost",
        "--set=transform=none,zscore",
    )
    report_ratio(
        "kNN at k up to 801 against faiss (a fold for each core, scaled)",
        net,
        faiss_loop(rare, work / "large-k", 801, TRANSFORMS[:2]),
        1,
    )


def wide_events(work: Path) -> tuple[Path, np.ndarray, np.ndarray]:
    events = simulate(250_000, 0.34)
    x = np.hstack([events.x, events.x[:, :2] * events.x[:, -2:]])
    return write(work / "wide.parquet", x, events.y), scale(x[:200_000].astype(float)), events.y[:200_000]


def ridge(work: Path) -> None:
    data, x, y = wide_events(work)
    whole, net = ours(work, "ridge", "ridge", data, "--repeats=1", watch_memory=True)
    alphas = 2 * len(x) * np.geomspace(1e-8, 0.3, 50)

    def each_degree() -> None:
        for degree in range(1, 11):
            RidgeCV(alphas).fit(np.hstack([x**power for power in range(1, degree + 1)]), 2.0 * y - 1)

    report_ratio("ridge grid against `RidgeCV` for each degree (one fold × 5)", net, 5 * seconds_of(each_degree), 20)
    report("ridge: largest worker", f"{whole.worker_bytes / 1e6:.0f} MB", "at most 700 MB", whole.worker_bytes <= 700e6)


def descent(work: Path) -> None:
    data, x, y = wide_events(work)
    axes = {"step": STEPS, "lambda": PENALTIES, "iterations": [ITERATIONS]}
    options = (f"--set={name}={','.join(map(str, values))}" for name, values in axes.items())
    _, net = ours(work, "descent", "logistic-gd", data, "--repeats=1", *options)
    x = np.column_stack([np.ones(len(x)), x])

    def loop() -> None:
        for step, penalty in product(STEPS[::5], PENALTIES):
            w = np.zeros(x.shape[1])
            for _ in range(ITERATIONS):
                w -= step * ((1 / (1 + np.exp(-(x @ w))) - y) @ x / len(y) + 2 * penalty * w)

    report_ratio("logistic descent against a NumPy loop (20 cells, one fold, × 25)", net, 25 * seconds_of(loop), 5)


def default_cell(shards: Shards, train: np.ndarray, test: np.ndarray) -> np.ndarray:
    family, setting = FAMILIES["xgb"], Setting(shards.schema, metric="auc")
    steps, params = split_steps({}, family, setting)
    prepared = Prepared.fit(shards, train, steps, family, setting)
    return next(prepared.score_cells(family, shards.features(test), [params]))[1]


def plain_classifier(frame: pd.DataFrame, y: np.ndarray, train: np.ndarray, test: np.ndarray) -> np.ndarray:
    classifier = XGBClassifier(enable_categorical=True, n_jobs=1).fit(frame.iloc[train], y[train])
    return classifier.predict_proba(frame.iloc[test])[:, 1]


def categories(work: Path) -> None:
    for name in TABLES:
        events = load_events(DataOptions((str(public_file(name, work)),)))
        if not events.schema.levels:
            continue
        frame = pd.read_parquet(public_file(name, work)).drop(columns="label")
        frame = frame.astype(dict.fromkeys(frame.select_dtypes(exclude=["number", "bool"]), "category"))
        shards = Shards.of(events, make_folds(events, Splitting(5, 1), 0))
        splits = [shards.split_rows(split) for split in range(5)]
        aucs, seconds = [], []
        for fit in (partial(default_cell, shards), partial(plain_classifier, frame, events.y)):
            fit(*splits[0])
            started = time.process_time()
            scores = [fit(*split) for split in splits]
            seconds.append(time.process_time() - started)
            aucs.append([roc_auc_score(events.y[test], each) for (_, test), each in zip(splits, scores, strict=True)])
        (our_auc, their_auc), error = np.mean(aucs, axis=1), np.subtract(*aucs).std(ddof=1) / np.sqrt(5)
        measured = f"{our_auc:.4f} against {their_auc:.4f}, with a paired error of {error:.4f}"
        report(f"{name}: AUC of a default cell against `XGBClassifier`", measured, "no worse", our_auc >= their_auc)
        ratio = seconds[0] / seconds[1]
        report(f"{name}: CPU time of its fits", f"{ratio:.2f}× as long", "at most 1.3×", ratio <= 1.3)


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(["knn", "ridge", "descent", "categories"]))
@work_option
def main(parts: tuple[str, ...], work: Path) -> None:
    for part in chosen(parts, knn, ridge, descent, categories):
        part(work)


if __name__ == "__main__":
    main()
