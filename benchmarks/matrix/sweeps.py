"""Sweeps: each family on each table, with the interfaces, schedulers and metrics dealt among them."""

import json
import os
import shlex
import shutil
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks.harness import ROOT, higgs_tune, seconds_of, timed
from benchmarks.hosts import can_boot, cluster
from benchmarks.matrix.tables import LONG, MIDDLE, SMALL, TABLES, WIDE, Table

Row = tuple["Case", str, float, float]  # with its peer, our time and the peer's
METRICS = ("cost", "accuracy", "f1", "auc", "ams", "mse", "logloss")  # those that the peers know
BY_HAND = Path(__file__).with_name("by_hand.py")

_ONE_VALUE = {"gamma": [0], "colsample_bytree": [1], "scale_pos_weight": [1]}
_GD = {"step": [0.01, 0.03, 0.1, 0.2], "lambda": [0, 0.01], "iterations": [50, 150]}
_SGD = {"step": [0.0003, 0.001, 0.002, 0.004], "lambda": [0, 0.01], "iterations": [1000, 2000]}
# Each family's grid, its script in sweeps/, and its peer in by_hand.py.
_FAMILIES = {
    "xgb": (
        {"n_estimators": [15, 30], "max_depth": [3, 6], "learning_rate": [0.1, 0.3]} | _ONE_VALUE,
        "xgb_grid",
        "xgb",
    ),
    "knn": ({"k": list(range(1, 16)), "transform": ["none", "zscore"]}, "knn_transforms", "knn"),
    "ridge": ({"degree": [1, 2, 3, 4], "lambda": np.geomspace(1e-7, 0.1, 25).tolist()}, "ridge_search", "ridge"),
    "linear-gd": (_GD, "linear_gd", "descent"),
    "linear-sgd": (_SGD, "linear_sgd", "descent"),
    "logistic-gd": (_GD, "logistic_gd", "descent"),
    "logistic-sgd": (_SGD, "logistic_sgd", "descent"),
    "LogisticRegression": ({"alpha": np.geomspace(1e4, 0.1, 20).tolist()}, None, "estimator"),
    "RandomForestClassifier": ({"n_estimators": [10, 20, 40], "max_depth": [3, 6]}, None, "estimator"),
    "HistGradientBoostingClassifier": ({"max_depth": [3, 6], "learning_rate": [0.1, 0.3]}, None, "estimator"),
}
_PEERS = {
    "xgb": "XGBoost loop",
    "knn": "faiss or k-d tree loop",
    "ridge": "`RidgeCV`",
    "descent": "NumPy loop",
    "estimator": "`GridSearchCV`",
}
_THROUGH_THE_API = """
import json, sys
from benchmarks.matrix.by_hand import estimator, read
from higgs_tune import SweepCV
case = json.load(open(sys.argv[1]))
model = estimator(case["family"]) if case["peer"] == "estimator" else case["family"]
search = SweepCV(model, case["grid"], scoring=case["metric"], cv=5, repeats=case["repeats"], scheduler=sys.argv[2])
search.fit(*read(case["data"]))
"""


@dataclass(frozen=True)
class Case:
    family: str
    table: Table
    interface: str
    metric: str
    scheduler: str = "race"
    repeats: int = 1
    trials: int | None = None
    resumed: bool = False  # a first run has done one repeat, and the timed run adds another
    quick: bool = False
    engine: str = "auto"  # for a script, whose own default is Tune

    @property
    def what(self) -> str:
        notes = [f"{self.repeats} repeats"] * (self.repeats > 1) + [f"{self.trials} TPE points"] * bool(self.trials)
        return ", ".join(
            [
                f"`{self.family}`",
                self.metric,
                self.scheduler,
                *notes,
                *["resumed"] * self.resumed,
                *["on Tune"] * self.on_ray,
            ]
        )

    @property
    def on_ray(self) -> bool:
        return self.engine == "ray" or "submit" in self.interface

    @property
    def grid(self) -> dict[str, list]:
        return _FAMILIES[self.family][0] | ({"max_depth": [4], "learning_rate": ["0.02..0.5"]} if self.trials else {})

    @property
    def script(self) -> str:
        return f"sweeps/{_FAMILIES[self.family][1]}.py"

    @property
    def peer(self) -> str:
        return _FAMILIES[self.family][2]

    def options(self, data: Path | str, out: Path | str) -> list[str]:
        given = {"data": data, "out": out, "metric": self.metric, "scheduler": self.scheduler, "repeats": self.repeats}
        options = [f"--{name}={value}" for name, value in (given | {"trials": self.trials}).items() if value]
        axes = (f"--set={name}={','.join(map(str, values))}" for name, values in self.grid.items())
        return [*options, *axes, *self.table.options]

    def describe(self, path: Path, data: Path | str) -> Path:
        described = {name: getattr(self, name) for name in ("family", "grid", "metric", "repeats", "trials")}
        path.write_text(json.dumps(described | {"data": str(data), "peer": self.peer}))
        return path

    def row(self, ours: float, theirs: float) -> Row:
        peer = "Optuna over the " * bool(self.trials) + _PEERS[self.peer]
        return self, peer, ours, theirs


def _each_family_on_each_table() -> Iterator[Case]:
    for (row, family), (column, table) in product(enumerate(list(_FAMILIES)[:7]), enumerate(TABLES)):
        interface, metric = ("CLI", "script", "API")[(row + column) % 3], METRICS[(row + 2 * column) % len(METRICS)]
        yield Case(family, table, interface, metric, quick=column == (3 - row) % 4)


CASES = [
    *_each_family_on_each_table(),
    Case("xgb", SMALL, "script", "cost", "none", repeats=3, quick=True),
    Case("xgb", MIDDLE, "CLI", "auc", "none"),
    Case("xgb", SMALL, "script", "cost", engine="ray"),
    Case("knn", LONG, "script", "cost", engine="ray"),
    Case("xgb", SMALL, "API", "f1", "asha", repeats=3, quick=True),
    Case("xgb", MIDDLE, "script", "ams", "asha"),
    Case("xgb", SMALL, "CLI", "logloss", "optuna", repeats=3, quick=True),
    Case("xgb", MIDDLE, "API", "cost", "optuna"),
    Case("xgb", SMALL, "CLI", "auc", trials=30, quick=True),
    Case("xgb", MIDDLE, "CLI", "cost", resumed=True, quick=True),
    Case("logistic-gd", LONG, "script", "auc", resumed=True),
    Case("LogisticRegression", SMALL, "API", "accuracy", repeats=3, quick=True),
    Case("LogisticRegression", LONG, "API", "logloss"),
    Case("RandomForestClassifier", SMALL, "API", "f1"),
    Case("RandomForestClassifier", WIDE, "API", "auc"),
    Case("HistGradientBoostingClassifier", LONG, "API", "auc"),
    Case("xgb", SMALL, "`ray submit`", "cost", repeats=3, quick=True),
    Case("xgb", LONG, "`ray submit`", "auc"),
    Case("ridge", WIDE, "`ray submit`", "accuracy"),
    Case("logistic-gd", MIDDLE, "`ray submit`", "f1"),
]


def time_sweeps(work: Path, cases: Sequence[Case]) -> Iterator[Row]:
    submitted = [case for case in cases if "submit" in case.interface]
    for number, case in enumerate(case for case in cases if case not in submitted):
        data = case.table.file(work)
        described = case.describe(work / "case.json", data)
        if case.resumed:
            _ours(case, data, described, work / f"run-{number}")
        ours = _ours(replace(case, repeats=case.repeats + case.resumed), data, described, work / f"run-{number}")
        yield case.row(ours, timed(sys.executable, BY_HAND, described).seconds)
    if submitted and can_boot() and "HIGGS_TUNE_WHEELS" in os.environ:
        yield from _submitted(work, submitted)
    elif submitted:
        print("`ray submit` is left out: its test hosts need root, sshd and $HIGGS_TUNE_WHEELS.", file=sys.stderr)


def _ours(case: Case, data: Path, described: Path, out: Path) -> float:
    if case.interface == "CLI":
        return higgs_tune("sweep", case.family, *case.options(data, out)).seconds
    if case.interface == "API":
        return timed(sys.executable, "-c", _THROUGH_THE_API, described, case.scheduler).seconds
    return timed(sys.executable, ROOT / case.script, *case.options(data, out), f"--engine={case.engine}").seconds


def _submitted(work: Path, cases: Sequence[Case]) -> Iterator[Row]:
    """On a head with no workers, since all hosts share this machine's cores. The peer is submitted too."""
    (work / "hosts").mkdir()
    with cluster(work / "hosts", os.environ["HIGGS_TUNE_WHEELS"], []) as hosts:

        def submit(script: str, *arguments: str) -> float:
            return seconds_of(
                lambda: hosts.run("laptop", f"ray submit cluster.yaml {script} -- {shlex.join(arguments)}")
            )

        shutil.copy(BY_HAND, hosts.home("laptop"))
        for number, case in enumerate(cases):
            data = Path(shutil.copy(case.table.file(work), hosts.home("head"))).name
            case.describe(hosts.home("head") / "case.json", data)
            ours = submit(case.script, *case.options(data, f"run-{number}"))
            yield case.row(ours, submit(BY_HAND.name, "case.json"))
