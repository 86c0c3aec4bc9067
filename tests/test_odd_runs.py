"""Small and strange tables must still end with a whole result and a page."""

import json

import numpy as np
import pytest

from benchmarks.in_process import InProcess
from higgs_tune.data.folds import Splitting
from higgs_tune.models import find_family
from higgs_tune.report.html import render_page
from higgs_tune.report.run_page import run_page
from higgs_tune.runs.result import Result
from higgs_tune.scoring.metrics import METRICS, Metric
from higgs_tune.search.plan import Plan
from higgs_tune.search.proposers import Proposer
from tests.helpers import events_of

GRIDS = {
    "xgb": {"n_estimators": [1, 3], "max_depth": [1, 2]},
    "knn": {"k": [1, 3], "transform": ["none", "log"]},
    "ridge": {"degree": [1, 9], "lambda": [1e-6, 1]},
    "logistic-sgd": {"step": [0.01], "iterations": [30], "start": ["zero", "normal"]},
}


@pytest.mark.parametrize("seed", range(22))
def test_a_strange_table(seed):
    random = np.random.default_rng(seed)
    rows, family = random.choice([16, 80]), list(GRIDS)[seed % 4]
    y = np.arange(rows) < random.choice([3, rows // 2, rows - 3])
    noise = random.normal(size=(rows, random.choice([1, 3])))
    x = [noise, noise + 50 * y[:, None], np.exp(8 * noise), noise * 1e-12][random.integers(4)]
    weight = [None, random.lognormal(-10, 3, rows)][random.integers(2)]
    splitting = [Splitting(3, 1), Splitting(2, 2), Splitting(repeats=1, holdout=0.34)][random.integers(3)]
    events = events_of(x, y, weight=weight)
    plan = Plan(Proposer(find_family(family), [GRIDS[family]]), Metric(METRICS[seed % 11]), splitting, seed=seed)

    result = InProcess(plan, events).result
    stored = json.loads(json.dumps([result.summary(), result.details()], allow_nan=False))
    corrected = result.corrected
    assert corrected.mean is None or corrected.low <= corrected.mean <= corrected.high
    assert render_page(run_page(Result.from_json(*stored))) == render_page(run_page(result))
