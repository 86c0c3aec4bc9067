"""The peers, and what they share: our folds, and our cost, in scikit-learn's terms."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from sklearn.metrics import make_scorer, roc_curve
from sklearn.model_selection import ParameterGrid

Finished = tuple[float, dict]  # a cell that had all folds: when, and its parameters


@dataclass(frozen=True)
class Search:
    """A peer's task. It ends after `seconds`, or once one of the `goals` has had all folds."""

    data: Path
    splits: list
    grid: dict[str, list]
    goals: list[dict]
    seconds: float
    seed: int


def cost(y: np.ndarray, called: np.ndarray) -> float:
    return float(np.sum((y == 0) & (called == 1)) + 100 * np.sum((y == 1) & (called == 0)))


COST = make_scorer(cost, greater_is_better=False)


def read_events(path: Path) -> tuple[np.ndarray, np.ndarray]:
    table = pq.read_table(path)
    return np.column_stack(table.drop_columns("label").columns), table["label"].to_numpy().astype(int)


def read_splits(run: Path) -> list[tuple[np.ndarray, np.ndarray]]:
    folds = pq.read_table(run / "folds.parquet").to_pandas().pivot(index="repeat", columns="row", values="fold")
    return [
        (np.flatnonzero(repeat != fold), np.flatnonzero(repeat == fold))
        for repeat in folds.to_numpy()
        for fold in range(repeat.max() + 1)
    ]


def running_costs(data: Path, splits: list, params: dict) -> Iterator[float]:
    """After each fold, the mean fold's cost at the best cut for all folds so far."""
    from xgboost import XGBClassifier

    x, y = read_events(data)
    labels, scores = [], []
    for train, test in splits:
        model = XGBClassifier(**params, n_jobs=1, random_state=0).fit(x[train], y[train])
        labels.append(y[test])
        scores.append(model.predict_proba(x[test])[:, 1])
        seen = np.concatenate(labels)
        fpr, tpr, _ = roc_curve(seen, np.concatenate(scores))
        yield float(np.min(fpr * np.sum(seen == 0) + 100 * (1 - tpr) * seen.sum())) / len(labels)


def optuna_with_pruner(search: Search) -> list[Finished]:
    """TPE with a median pruner, for as many trials as the grid has cells. A cell proposed again is not fitted again."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    tried, finished, started = set(), [], time.time()

    def objective(trial: optuna.Trial) -> float:
        params = {name: trial.suggest_categorical(name, values) for name, values in search.grid.items()}
        if repr(params) in tried:
            raise optuna.TrialPruned
        tried.add(repr(params))
        for folds, mean in enumerate(running_costs(search.data, search.splits, params), 1):
            trial.report(mean, folds)
            ended = time.time() > started + search.seconds or any(cell in search.goals for _, cell in finished)
            if folds < len(search.splits) and (ended or trial.should_prune()):
                raise optuna.TrialPruned
        finished.append((time.time() - started, params))
        if params in search.goals:
            trial.study.stop()
        return mean

    sampler = optuna.samplers.TPESampler(seed=search.seed)
    study = optuna.create_study(sampler=sampler, pruner=optuna.pruners.MedianPruner())
    study.optimize(objective, math.prod(map(len, search.grid.values())), timeout=search.seconds, n_jobs=-1)
    return finished


def tune_with_asha(search: Search) -> list[Finished]:
    """The grid is shuffled, since its order must not be what finds the winner."""
    started, data, folds, goals = time.time(), search.data, len(search.splits), search.goals
    import ray
    from ray import tune

    def train(config: dict, splits: list) -> None:
        for mean in running_costs(data, splits, config["cell"]):
            tune.report({"cost": mean, "at": time.time() - started})

    class AtGoal(tune.Stopper):
        reached = False

        def __call__(self, trial_id: str, result: dict) -> bool:
            self.reached |= result["training_iteration"] == folds and result["config"]["cell"] in goals
            return False

        def stop_all(self) -> bool:
            return self.reached

    cells = list(np.random.default_rng(search.seed).permutation(list(ParameterGrid(search.grid))))
    asha = tune.schedulers.ASHAScheduler(metric="cost", mode="min", max_t=folds, reduction_factor=3)
    results = tune.Tuner(
        tune.with_parameters(train, splits=search.splits),
        param_space={"cell": tune.grid_search(cells)},
        tune_config=tune.TuneConfig(scheduler=asha, reuse_actors=True, time_budget_s=search.seconds),
        run_config=tune.RunConfig(verbose=0, stop=AtGoal()),
    ).fit()
    ray.shutdown()
    complete = [result for result in results if (result.metrics or {}).get("training_iteration") == folds]
    return [(each.metrics["at"], each.config["cell"]) for each in complete]
