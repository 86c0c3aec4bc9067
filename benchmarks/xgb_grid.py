"""The main job beside its peers, on the same folds and cores. About 13 minutes on two cores, or 50 with all peers."""

import sys
from collections.abc import Callable
from pathlib import Path

import click
import numpy as np
from sklearn.model_selection import GridSearchCV, ParameterGrid
from xgboost import XGBClassifier

from benchmarks.harness import DATA, ROOT, higgs_tune, report, report_ratio, seconds_of, timed, work_option
from benchmarks.peers import COST, Search, optuna_with_pruner, read_events, read_splits, tune_with_asha
from benchmarks.replay import Exhaustive
from higgs_tune.runs.folder import read_result
from higgs_tune.search.space import cell_key
from sweeps.xgb_grid import GRID

EVENTS = DATA / "higgs_rare.parquet"
# Each way to run it: its options, and how many times faster than GridSearchCV it should be.
RUNS = {
    "default engine": (["--engine=auto"], 35),
    "Tune": ([], 30),
    "own cut": (["--engine=auto", "--cut=own"], 38),
}
_REGRET = 0.1  # standard errors
_PEER_TIME = 2.5  # times ours, after which a peer is cut off


def one_fold_of_grid_search(run: Path) -> float:
    """Its seconds. The counts must be ours."""
    import pandas as pd

    search = GridSearchCV(
        XGBClassifier(n_jobs=1, random_state=0), GRID, cv=read_splits(run)[:1], scoring=COST, n_jobs=-1, refit=False
    )
    seconds = seconds_of(lambda: search.fit(*read_events(EVENTS)))
    theirs = pd.DataFrame(search.cv_results_["params"]).assign(cost=-search.cv_results_["split0_test_score"])
    both = pd.read_parquet(run / "scores.parquet").query("repeat == 0 and fold == 0").merge(theirs)
    equal = len(both) == 180 and np.array_equal(both.fp + 100 * both.fn, both.cost)
    report(f"all 180 counts on fold 0 equal `XGBClassifier`'s, which took {seconds:.0f} s", str(equal), "True", equal)
    return seconds


def against_peer(peer: Callable, work: Path, ours: float, exhaustive: Exhaustive, seeds: int) -> None:
    """How soon it has scored, on all folds, a cell as close to the exhaustive winner as the race's must be."""
    regrets = {cell_key(cell.params): exhaustive.regret(cell.mean) for cell in exhaustive.result.cells}
    goals = [cell for cell in ParameterGrid(GRID) if regrets[cell_key(cell)] <= _REGRET]
    limit, times = _PEER_TIME * ours, []
    for seed in range(seeds):
        finished = peer(Search(EVENTS, read_splits(work / "Tune"), GRID, goals, limit, seed))
        lowest, course = np.inf, []
        for seconds, regret in sorted((seconds, regrets[cell_key(cell)]) for seconds, cell in finished):
            if regret < lowest:
                lowest = regret
                course.append(f"{regret:.2f} SE at {seconds:.0f} s")
        times.append(min([limit, *(seconds for seconds, cell in finished if cell in goals)]))
        report(f"{peer.__name__}, seed {seed}: its least regret, up to {times[-1]:.0f} s", ", ".join(course) or "none")
    what = f"default engine, against {peer.__name__} to a regret of {_REGRET} SE (median; cut off at {limit:.0f} s)"
    report_ratio(what, ours, float(np.median(times)), 2)


@click.command(help=__doc__)
@click.option(
    "--exhaustive",
    type=click.Path(exists=True, path_type=Path),
    help="The folder `higgs` of benchmarks.regret. With it, Optuna with a pruner and Tune with ASHA are run too.",
)
@click.option("--seeds", default=3, help="Of each of those peers.")
@work_option
def main(exhaustive: Path | None, seeds: int, work: Path) -> None:
    seconds, every_cell = {}, exhaustive and Exhaustive(exhaustive)
    for name, (options, _) in RUNS.items():
        script = sys.executable, ROOT / "sweeps/xgb_grid.py"
        run = timed(*script, "--data", EVENTS, "--out", work / name, *options, watch_memory=True)
        result, seconds[name] = read_result(work / name), run.seconds
        fits = sum(host["fits"] for host in result.work.values())
        measured = f"{run.seconds:.0f} s, {fits} fits, {run.total_bytes / 1e9:.2f} GB; {result.winner.params}"
        if every_cell and result.metric.tuned:
            measured += f"; regret {every_cell.regret(result.winner.mean):.2f} SE"
        report(name, measured)
    ending = higgs_tune("sweep", "xgb", "--set=scale_pos_weight=98", "--data", EVENTS, "--out", work / "Tune").seconds
    report("refit, statistics and report, with start-up", f"{ending:.1f} s", "at most 8 s", ending <= 8)

    grid_search = 15 * one_fold_of_grid_search(work / "Tune")
    for name, (_, least) in RUNS.items():
        report_ratio(f"{name}, against `GridSearchCV` (one fold × 15)", seconds[name], grid_search, least)
    for peer in (optuna_with_pruner, tune_with_asha) if every_cell else ():
        against_peer(peer, work, seconds["default engine"], every_cell, seeds)


if __name__ == "__main__":
    main()
