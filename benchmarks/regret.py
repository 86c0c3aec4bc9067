"""What the race gives up against `--scheduler none`, replayed in many fold orders.

About ten minutes on two cores, and seventeen more with `higgs`. Runs that `--work` holds already are reused.
"""

from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np

from benchmarks.harness import DATA, higgs_tune, report, work_option
from benchmarks.public_tables import TABLES, public_file
from benchmarks.replay import Exhaustive

_TREES = "--set=n_estimators=25,50,100,200 --set=max_depth=2,4,6 --set=learning_rate=0.05,0.2 --set=gamma=0"
_TREES += " --set=colsample_bytree=0.5,1"
_STEPS = "--set=step=0.001,0.003,0.01,0.03,0.1 --set=iterations=500,1000,2000 --set=lambda=0,0.001,0.01"
# Each case's data and sweep.
CASES = {
    "higgs": ("higgs_rare.parquet", "xgb --set=scale_pos_weight=98"),
    "atlas-500": ("atlas_kaggle_train_500.csv", "xgb"),
    "atlas-weighted-ams": ("atlas_cern.csv", f"xgb --weight=Weight --metric=ams {_TREES}"),
    "atlas-sgd": ("atlas_cern.csv", f"logistic-sgd {_STEPS}"),
    "atlas-weighted-sgd": ("atlas_cern.csv", f"logistic-sgd --weight=Weight --metric=cost {_STEPS}"),
    "atlas-ridge": ("atlas_cern.csv", "ridge"),
    "simulated-ridge": (None, "ridge --metric=cost"),
    "churn-f1": ("wa_churn", f"xgb --metric=f1 {_TREES}"),
    "credit-sgd": ("credit_data", "linear-sgd --metric=cost"),
    "caravan-knn": ("Caravan", "knn --set=k=5,11,25,51,101,201,401"),
    "injury-auc": ("headInjury", f"xgb --metric=auc {_TREES}"),
    "lending-ap": ("lending_club", f"xgb --metric=ap {_TREES}"),
}


def exhaustive_runs(names: tuple[str, ...], work: Path) -> Iterator[tuple[str, Exhaustive]]:
    for name in names or [name for name in CASES if name != "higgs"]:
        data, options = CASES[name]
        if not (work / name / "summary.json").exists():
            source = ["--data", public_file(data, work) if data in TABLES else DATA / data] if data else []
            higgs_tune("sweep", *options.split(), *source, "--scheduler=none", "--engine=local", "--out", work / name)
        yield name, Exhaustive(work / name)


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(CASES)))
@click.option("--orders", default=100)
@work_option
def main(names: tuple[str, ...], orders: int, work: Path) -> None:
    for name, run in exhaustive_runs(names, work):
        outcomes = [run.race(seed) for seed in range(orders)]
        regrets = np.array([outcome.regret for outcome in outcomes])
        mean, small = regrets.mean(), np.mean(regrets < 0.5)
        share = np.mean([outcome.work for outcome in outcomes])
        measured = f"regret {mean:.3f} SE, under 0.5 in {small:.0%}; {share:.0%} of the work"
        report(name, measured, "at most 0.1; 95%", mean <= 0.1 and small >= 0.95)


if __name__ == "__main__":
    main()
