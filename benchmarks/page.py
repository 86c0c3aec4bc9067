"""Writing the report of 5,000 cells: its time, imports included, and its size.

    python -m benchmarks.page

The model's part comes from a small sweep on simulated events. The cells are simulated too, with 10 hyperparameters.
"""

import sys
from dataclasses import replace
from pathlib import Path

import click
import numpy as np

from benchmarks.harness import ONE_XGB_FIT, higgs_tune, report, timed, work_option
from higgs_tune.files import write_json
from higgs_tune.runs.folder import DETAILS, read_result
from higgs_tune.runs.result import COMPLETE, STOPPED, CellResult, Result

_WRITE = """
import sys, time
from pathlib import Path
from higgs_tune.runs.folder import read_result
run = Path(sys.argv[1])
result, started = read_result(run), time.perf_counter()
from higgs_tune.report.html import write_page
from higgs_tune.report.run_page import run_page
write_page(run / "report.html", run_page(result))
print(time.perf_counter() - started)
"""


def with_simulated_cells(result: Result, count: int) -> Result:
    """Their scores worsen with `rate_0` alone. All but the best five stop early."""
    random, folds, cells = np.random.default_rng(0), result.winner.folds, []
    trees = (10 * random.permutation(count)).tolist()
    for at, first in enumerate(np.sort(random.random(count)).tolist()):
        params = {f"rate_{axis}": random.random() for axis in range(7)} | {"rate_0": first}
        params |= {
            "max_depth": int(random.integers(1, 9)),
            "n_estimators": trees[at],
            "growth": ["wide", "deep"][at % 2],
        }
        own = np.array(result.winner.scores[: folds if at < 5 else random.integers(1, 3)], float)
        own *= 1 + result.metric.sign * first / 3
        state, error = (COMPLETE, result.winner.se) if at < 5 else (STOPPED, None)
        cells.append(CellResult(str(at), params, [], state, own.tolist(), float(own.mean()), first / 7, first, error))
    return replace(result, cells=cells)


@click.command()
@work_option
def main(work: Path) -> None:
    run = work / "run"
    higgs_tune("sweep", "xgb", *ONE_XGB_FIT, "--rows=20000", "--engine=local", "--out", run)
    write_json(run / DETAILS, with_simulated_cells(read_result(run), 5000).details())
    seconds = float(np.median([float(timed(sys.executable, "-c", _WRITE, run).output) for _ in range(3)]))
    size = (run / "report.html").stat().st_size / 1e6
    report("writing the page of 5,000 simulated cells", f"{seconds:.2f} s", "at most 1.2 s", seconds <= 1.2)
    report("its size", f"{size:.2f} MB", "under 2 MB", size < 2)


if __name__ == "__main__":
    main()
