"""A sweep as an expert would write it without us: `python by_hand.py CASE.json`. It imports nothing of ours.

It shares what the libraries let it share, keeps every core busy, and refits the winner. It stores nothing, and
has no tuned cut, error bar or report.
"""

import json
import os
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import RepeatedStratifiedKFold
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

CPUS = os.cpu_count() or 1
Grid = dict[str, list]


def read(path: str) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    table = pq.read_table(path)
    x = np.column_stack([table[name] for name in table.column_names if name.startswith("x")])
    return x, table["label"].to_numpy(), table["weight"].to_numpy() if "weight" in table.column_names else None


def loss(metric: str, y: np.ndarray, chance: np.ndarray, weight: np.ndarray | None) -> float:
    if metric == "auc":
        return -roc_auc_score(y, chance, sample_weight=weight)
    if metric == "mse":
        return np.average((chance - y) ** 2, weights=weight)
    if metric == "logloss":
        return -np.average(np.log(abs(np.clip(chance, 1e-7, 1 - 1e-7) - 1 + y)), weights=weight)
    _, fp, fn, tp = np.bincount(2 * y + (chance > 0.5), weight, 4)
    losses = {"cost": fp + 100 * fn, "accuracy": fp + fn, "f1": -2 * tp / (2 * tp + fp + fn)}
    return losses.get(metric, -np.sqrt(abs(2 * ((tp + fp + 10) * np.log1p(tp / (fp + 10)) - tp))))


def points(grid: Grid) -> list[dict[str, Any]]:
    return [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]


class Search:
    def __init__(self, case: dict[str, Any]) -> None:
        self.case, self.grid = case, case["grid"]
        self.x, self.y, self.weight = read(case["data"])
        splitter = RepeatedStratifiedKFold(n_splits=5, n_repeats=case["repeats"], random_state=0)
        self.folds = list(splitter.split(self.x, self.y))

    def rows(self, rows: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        return self.x[rows], self.y[rows], None if self.weight is None else self.weight[rows]

    def best(self, trials: list, chances: Callable[[Any, int], Iterator[np.ndarray]]) -> tuple[float, Any, int]:
        """The lowest mean loss, its trial, and its place among the cells of that trial."""

        def losses(job: tuple[Any, int]) -> list[float]:
            _, y, weight = self.rows(self.folds[job[1]][1])
            return [loss(self.case["metric"], y, chance, weight) for chance in chances(*job)]

        with threadpool_limits(1, "blas"), ThreadPoolExecutor(CPUS) as pool:
            table = np.array(list(pool.map(losses, product(trials, range(len(self.folds))))))
        means = table.reshape(len(trials), len(self.folds), -1).mean(axis=1)
        trial, cell = np.unravel_index(np.nanargmin(means), means.shape)
        return means[trial, cell], trials[trial], cell

    def xgb(self) -> None:
        """One quantised matrix for each fold, and one booster for all its numbers of trees."""
        import xgboost

        def quantised(rows: np.ndarray | slice) -> xgboost.DMatrix:
            x, y, weight = self.rows(rows)
            return xgboost.QuantileDMatrix(x, y, weight=weight)

        stages, matrices = self.grid.pop("n_estimators"), [quantised(train) for train, _ in self.folds]
        binary = {"objective": "binary:logistic"}

        def chances(params: dict, fold: int) -> Iterator[np.ndarray]:
            booster = xgboost.train(binary | params | {"nthread": 1}, matrices[fold], max(stages))
            return (booster.inplace_predict(self.x[self.folds[fold][1]], (0, stage)) for stage in stages)

        if self.case["trials"]:
            import optuna

            optuna.logging.set_verbosity(optuna.logging.ERROR)
            low, high = map(float, self.grid.pop("learning_rate")[0].split(".."))
            (fixed,), study = points(self.grid), optuna.create_study()
            study.optimize(
                lambda trial: self.best([fixed | {"eta": trial.suggest_float("eta", low, high)}], chances)[0],
                self.case["trials"],
            )
            params, stage = fixed | study.best_params, -1
        else:
            _, params, stage = self.best(points(self.grid), chances)
        xgboost.train(binary | params, quantised(slice(None)), stages[stage])

    def knn(self) -> None:
        """One search for every k: a k-d tree in few dimensions, and faiss in many."""
        most = max(self.grid["k"])

        def chances(transform: str, fold: int) -> Iterator[np.ndarray]:
            (x, y, weight), queries = self.rows(self.folds[fold][0]), self.x[self.folds[fold][1]]
            if transform == "zscore":
                x, queries = map(StandardScaler().fit(x).transform, (x, queries))
            if x.shape[1] <= 12:
                from scipy.spatial import KDTree

                near = KDTree(x, balanced_tree=False).query(queries, most)[1]
            else:
                import faiss

                faiss.omp_set_num_threads(1)
                near = faiss.knn(queries, x, most)[1]
            votes = np.ones(near.shape) if weight is None else weight[near]
            return iter(((votes * y[near]).cumsum(axis=1) / votes.cumsum(axis=1)).T)

        self.best(self.grid["transform"], chances)

    def ridge(self) -> None:
        """`RidgeCV` for each degree, once on all rows: it scores by leave-one-out, and needs no folds."""
        from sklearn.linear_model import RidgeCV

        x = StandardScaler().fit_transform(self.x.astype(float))
        for degree in self.grid["degree"]:
            powers = np.hstack([x**power for power in range(1, degree + 1)])
            RidgeCV(2 * len(x) * np.array(self.grid["lambda"])).fit(powers, 2.0 * self.y - 1, self.weight)

    def descent(self) -> None:
        """A NumPy loop for each step and λ, in single precision, scored as it passes each length."""
        family, stages = self.case["family"], self.grid.pop("iterations")
        self.x = StandardScaler().fit_transform(self.x)

        def descend(params: dict, rows: np.ndarray | slice) -> Iterator[np.ndarray]:
            x, y, weight = self.rows(rows)
            weight = np.ones(len(y), "f4") if weight is None else weight
            w, draws = np.zeros(x.shape[1], "f4"), np.random.default_rng(0).integers(len(y), size=max(stages))
            for iteration, row in enumerate(draws, 1):
                batch = slice(row, row + 1) if family.endswith("sgd") else slice(None)
                error = (link(x[batch] @ w) - y[batch]) * weight[batch]
                w = w - params["step"] * (error @ x[batch] / len(error) + 2 * params["lambda"] * w)
                if iteration in stages:
                    yield w

        def link(z: np.ndarray) -> np.ndarray:
            return 0.5 + 0.5 * (np.tanh(z / 2) if family.startswith("logistic") else z)

        def chances(params: dict, fold: int) -> Iterator[np.ndarray]:
            train, test = self.folds[fold]
            return (np.nan_to_num(link(self.x[test] @ w)) for w in descend(params, train))

        list(descend(self.best(points(self.grid), chances)[1], slice(None)))

    def estimator(self) -> None:
        from sklearn.model_selection import GridSearchCV

        weights = {} if self.weight is None else {"sample_weight": self.weight}
        scoring = {"auc": "roc_auc", "logloss": "neg_log_loss"}.get(self.case["metric"], self.case["metric"])
        search = GridSearchCV(estimator(self.case["family"]), self.grid, scoring=scoring, cv=self.folds, n_jobs=-1)
        search.fit(self.x, self.y, **weights)


def estimator(name: str) -> Any:
    if name == "LogisticRegression":
        from sklearn.linear_model import LogisticRegression

        return LogisticRegression()
    from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier

    if name == "RandomForestClassifier":
        return RandomForestClassifier(random_state=0)
    return HistGradientBoostingClassifier(max_iter=30, early_stopping=False)


if __name__ == "__main__":
    given = json.loads(Path(sys.argv[1]).read_text())
    getattr(Search(given), given["peer"])()
