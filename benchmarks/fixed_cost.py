"""What a run costs besides its fits. About three minutes on two cores."""

import sys
from pathlib import Path
from statistics import median

import click

from benchmarks.harness import DATA, ONE_XGB_FIT, higgs_tune, report, timed, work_option

PLAIN_TUNE = """
import xgboost
from ray import tune
def train(config):
    tune.report({"score": len(xgboost.__version__) * config["x"]})
config = tune.TuneConfig(reuse_actors=True)
tune.Tuner(train, param_space={"x": tune.grid_search([1, 2, 3, 4])}, tune_config=config).fit()
"""


def at_most(what: str, seconds: float, limit: float | None) -> None:
    report(what, f"{seconds:.2f} s", *(() if limit is None else (f"at most {limit:g} s", seconds <= limit)))


@click.command(help=__doc__)
@work_option
def main(work: Path) -> None:
    at_most("`--help`", median(higgs_tune("--help").seconds for _ in range(5)), 0.3)
    tiny = "sweep", "xgb", *ONE_XGB_FIT, "--set=max_depth=1,2,3,4", "--folds=2", "--repeats=1"
    for engine, limit in (("auto", 2.5), ("ray", None)):
        runs = [higgs_tune(*tiny, "--engine", engine, "--out", work / f"{engine}{at}").seconds for at in range(3)]
        at_most(f"four tiny trials, report included, `--engine {engine}`", median(runs), limit)
    report("four empty trials in a plain Tune script", f"{timed(sys.executable, '-c', PLAIN_TUNE).seconds:.2f} s")
    at_most("`sweep xgb` on the built-in simulation", higgs_tune("sweep", "xgb", "--out", work / "toy").seconds, 60)
    for family, limit in (("ridge", 12), ("knn", 12), ("xgb", 15)):
        small = higgs_tune("sweep", family, "--data", DATA / "atlas_kaggle_train_500.csv", "--out", work / family)
        at_most(f"`sweep {family}`, whole grid, 500 ATLAS rows", small.seconds, limit)
    few, many = (ridge_cells(work, lambdas) for lambdas in (350, 1000))
    report("10,000 ridge cells against 3,500", f"{many:.1f} s against {few:.1f} s", "in proportion", many <= 3.2 * few)
    for name, data in (("cells", "xgb --set gamma=0..1 --trials 100000"), ("columns", f"xgb --data {wide_file(work)}")):
        at_most(
            f"refusing too many {name}",
            timed(sys.executable, "-m", "higgs_tune", "sweep", *data.split(), status=2).seconds,
            1,
        )


def ridge_cells(work: Path, lambdas: int) -> float:
    axis = "--set=lambda=" + ",".join(str(1e-4 * (1 + at)) for at in range(lambdas))
    return higgs_tune("sweep", "ridge", axis, "--holdout=0.2", "--out", work / f"cells{lambdas}").seconds


def wide_file(work: Path) -> Path:
    (work / "wide.csv").write_text("\n".join(",".join(f"{mark}{at}" for at in range(15_000)) for mark in ("c", "")))
    return work / "wide.csv"


if __name__ == "__main__":
    main()
