"""The corrected score, the choice of a winner, and flags."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks import coverage
from benchmarks.in_process import InProcess
from higgs_tune.commands.sweep import Sweep
from higgs_tune.data.simulate import simulate
from higgs_tune.runs.result import COMPLETE
from higgs_tune.selection.leaks import giveaways
from tests.helpers import awkward_events, events_of, plan_of


@pytest.mark.slow
@pytest.mark.parametrize("scheduler", ["race", "optuna"])
def test_choosing_among_noise_flatters_the_winner_but_not_the_corrected_score(scheduler):
    source = coverage.Simulation(600, 0.05, 0, fresh_row_count=4000)
    scenario = replace(coverage.SCENARIOS["noise, cost"], scheduler=scheduler, source=source)
    study = coverage.study(scenario, range(30))
    assert study.naive_bias > 0.7 and abs(study.bias) < 0.45 and study.coverage >= 0.84


def test_simplest_takes_the_least_complex_cell_within_one_error_and_the_race_keeps_it():
    events, grid = simulate(1500, 0.3), {"degree": [1, 4, 6, 7, 8, 9], "lambda": [1e-4, 1e-3]}
    best = InProcess(plan_of("ridge", grid, "auc", scheduler="none"), events).result
    simple = InProcess(plan_of("ridge", grid, "auc", select="simplest"), events).result
    within = [cell for cell in best.cells if cell.state == COMPLETE and cell.mean >= best.winner.mean - best.winner.se]
    assert best.winner.mean == max(cell.mean for cell in best.cells)
    assert simple.winner.key == min(within, key=lambda cell: cell.complexity).key != best.winner.key


def test_a_model_that_does_not_beat_a_constant_is_not_to_be_quoted():
    random = np.random.default_rng(0)
    noise, plan = (
        events_of(random.normal(size=(900, 3)), np.arange(900) < 200),
        plan_of("ridge", {"degree": [1, 2]}, "auc"),
    )
    result = InProcess(plan, noise).result
    assert "constant" in [flag.kind for flag in result.flags] and not result.quotable
    assert InProcess(plan, awkward_events(0)).result.quotable


@pytest.mark.parametrize("rows", [400, 30_000])
@pytest.mark.parametrize("start", [0, 0.45])
def test_a_row_counter_is_flagged_before_any_fit_wherever_the_signal_lies(rows, start):
    counter = np.arange(rows)
    y = (counter >= start * rows) & (counter < (start + 0.1) * rows)
    x = np.column_stack([np.random.default_rng(0).normal(size=rows), counter, np.zeros(rows), counter % 2])
    (flag,) = Sweep(plan_of("ridge", {"degree": [1]}), events_of(x, y)).flags
    assert flag.kind == "leak" and "x1 " in flag.text and list(giveaways(events_of(x, y))) == ["x1"]


def test_a_column_that_is_missing_for_one_class_is_a_leak_and_its_run_is_not_to_be_quoted():
    events = awkward_events(1)
    assert not giveaways(events)
    events.x[events.y, 6] = np.nan
    assert giveaways(events) == {"x6": 1}
    assert not InProcess(plan_of("xgb", {"n_estimators": [3]}), events).result.quotable
