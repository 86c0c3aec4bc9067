"""One peer on one split, for benchmarks/auto.py. It needs nothing of the project, so any environment can run it."""

import json
import sys
import time
from pathlib import Path

import pandas as pd


def autogluon(train: pd.DataFrame, test: pd.DataFrame, budget: int, seed: int, cpus: int, out: Path) -> dict:
    from autogluon.tabular import TabularPredictor

    started = time.perf_counter()
    predictor = TabularPredictor(
        "label", eval_metric="roc_auc", path=str(out / "models"), verbosity=1, learner_kwargs={"random_state": seed}
    )
    # Folds are fitted in turn, each on all cores, which needs no Ray.
    in_turn = {"fold_fitting_strategy": "sequential_local"}
    predictor.fit(train, time_limit=budget, num_bag_folds=5, num_cpus=cpus, ag_args_ensemble=in_turn)
    seconds = time.perf_counter() - started
    return {"seconds": seconds, "models": predictor.model_names(), "scores": predictor.predict_proba(test)[1].tolist()}


def flaml(train: pd.DataFrame, test: pd.DataFrame, budget: int, seed: int, cpus: int, out: Path) -> dict:
    from flaml import AutoML

    started, search = time.perf_counter(), AutoML()
    y = train.pop("label")
    search.fit(train, y, task="classification", metric="roc_auc", time_budget=budget, seed=seed, n_jobs=cpus, verbose=0)
    seconds = time.perf_counter() - started
    return {"seconds": seconds, "models": [search.best_estimator], "scores": search.predict_proba(test)[:, 1].tolist()}


def main(tool: str, train: str, test: str, budget: str, seed: str, cpus: str, out: str) -> None:
    frames = [pd.read_parquet(train), pd.read_parquet(test).drop(columns="label")]
    for frame in frames:  # as plain objects, which every version of pandas and both peers take for categories
        for name in frame.columns:
            if pd.api.types.is_string_dtype(frame[name].dtype):
                frame[name] = frame[name].astype(object)
    Path(out).mkdir(parents=True)
    answer = {"autogluon": autogluon, "flaml": flaml}[tool](*frames, int(budget), int(seed), int(cpus), Path(out))
    Path(out, "answer.json").write_text(json.dumps(answer))


if __name__ == "__main__":
    main(*sys.argv[1:])
