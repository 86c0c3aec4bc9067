import json
import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pandas as pd

from higgs_tune.data.events import Events, Origin
from higgs_tune.data.folds import Splitting
from higgs_tune.data.simulate import simulate
from higgs_tune.models import find_family
from higgs_tune.scoring.metrics import Metric
from higgs_tune.search.plan import Plan
from higgs_tune.search.proposers import make_proposer


def sets(**axes):
    return [f"--set={name}={values}" for name, values in axes.items()]


def small_xgb(**changes):
    """An option may be given only once, so a test changes the small sweep through here."""
    options = {"folds": 3, "repeats": 2} | {name: changes.pop(name) for name in ("folds", "repeats") if name in changes}
    axes = {"n_estimators": "1,10,30", "max_depth": "1,3", "gamma": 0, "colsample_bytree": "0.6,1"} | changes
    return [*sets(**axes), *(f"--{name}={value}" for name, value in options.items())]


SMALL_XGB = small_xgb()


def frame_of(events):
    return pd.DataFrame(events.x, columns=events.features).assign(label=events.y.astype(int))


def write_events(path, rows=3000, signal_fraction=0.05, seed=0):
    frame = frame_of(simulate(rows, signal_fraction, seed)).assign(EventId=np.arange(rows) + 1000)
    frame.to_parquet(path) if path.suffix == ".parquet" else frame.to_csv(path, index=False)
    return path


def events_of(x, y, **columns):
    return Events(np.ascontiguousarray(x), y, tuple(f"x{at}" for at in range(x.shape[1])), Origin("test"), **columns)


def awkward_events(seed, rows=240, weighted=False):
    """Gaps, a constant column, a column with no values, few distinct values, and a column far from zero."""
    random = np.random.default_rng(seed)
    y = random.permutation(rows) < rows * random.choice([0.1, 0.4])
    x = random.normal(size=(rows, 7)) + 0.8 * y[:, None]
    x[:, 1] = np.round(x[:, 1])
    x[:, 2] = 3.7
    x[:, 3] = np.nan
    x[:, 4] += 1e7
    x[random.random(rows) < 0.2, 5] = np.nan
    x[:, 6] = np.exp(x[:, 6])
    return events_of(x, y, weight=random.uniform(0.2, 3, rows) if weighted else None)


def plan_of(family, grid, metric="cost", folds=3, repeats=1, trials=None, cut="tuned", **options):
    metric = Metric(metric, cut=cut) if isinstance(metric, str) else metric
    return Plan(make_proposer(find_family(family), [grid], trials), metric, Splitting(folds, repeats), **options)


def states(sweep):
    return {cell.key: (cell.state, cell.folds) for cell in sweep.racing.results()}


def files_of(run):
    return {path.relative_to(run): path.read_bytes() for path in run.rglob("[!.]*") if path.is_file()}


def summary_of(run):
    return json.loads((run / "summary.json").read_text())


def scores_of(run):
    return pd.read_parquet(run / "scores.parquet")


def query(run, sql):
    with closing(sqlite3.connect(f"file:{run / 'evidence.sqlite'}?mode=ro", uri=True, timeout=30)) as database:
        return database.execute(sql).fetchall()


def fits_stored(run):
    try:
        return query(run, "select count(*) from units")[0][0]
    except sqlite3.OperationalError:
        return 0


def assert_same_result(run, reference):
    pd.testing.assert_frame_equal(scores_of(run), scores_of(reference))
    for part in ("winner", "corrected", "cut"):
        assert summary_of(run)[part] == summary_of(reference)[part]


def command(*arguments):
    return [sys.executable, "-m", "higgs_tune", *map(str, arguments)]


def spawn(*arguments, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command(*arguments), start_new_session=True, **pipes | options)


def finish(process, status=0, timeout=300):
    out, err = process.communicate(timeout=timeout)
    assert process.returncode == status, f"{out}\n{err}"
    return out, err


def write_ntuples(folder, rows=6000):
    """Simulated: the files that docs/physics.md describes."""
    import awkward
    import uproot

    def tree(seed, scale, mc):
        random = np.random.default_rng(seed)
        jets = random.integers(0, 5, rows)
        met = random.gamma(4, 12 * scale, rows)
        branches = {"eventNumber": seed * 10**9 + np.arange(rows), "nJet": jets, "MET_pt": met}
        branches |= {"Jet_pt": awkward.unflatten(random.gamma(3, 20 * scale**2, jets.sum()), jets)}
        branches |= {"mass": met + random.normal(60, 20, rows)}
        return branches | ({"mcWeight": random.normal(1, 0.2, rows), "xsec": np.full(rows, mc)} if mc else {})

    files = {"mc.root": {"sig": tree(1, 1.4, 0.02), "bkg": tree(2, 1, 0.5)}, "data.root": {"events": tree(3, 1, 0)}}
    for name, trees in files.items():
        with uproot.recreate(folder / name) as file:
            for key, branches in trees.items():
                file.mktree(key, branches)
