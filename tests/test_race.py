import itertools

import numpy as np
import pytest

from benchmarks.in_process import InProcess
from higgs_tune.data.simulate import simulate
from higgs_tune.errors import InputError
from higgs_tune.models import FAMILIES
from higgs_tune.runs.result import COMPLETE, STOPPED
from higgs_tune.scoring.metrics import METRICS, Metric
from higgs_tune.search.plan import SCHEDULERS
from higgs_tune.search.space import Range, parse_axis
from higgs_tune.selection.ranking import rank
from tests.helpers import awkward_events, events_of, plan_of, states

EVENTS = simulate(2400, 0.25)
GRID = {"n_estimators": [1, 12], "max_depth": [1, 2, 4], "learning_rate": [0.02, 0.4]}


def params_of(sweep):
    return [cell.params for cell in sweep.racing.results()]


@pytest.mark.parametrize("metric", METRICS)
def test_racing_drops_losers_and_keeps_a_cell_as_good_as_the_exhaustive_winner(metric):
    plans = (plan_of("xgb", GRID, Metric(metric, 3), scheduler=name) for name in ("race", "none"))
    raced, full = (InProcess(plan, EVENTS).result for plan in plans)
    assert abs(raced.winner.mean - full.winner.mean) <= 0.25 * (full.corrected.high - full.corrected.low) / 3.92
    assert STOPPED in {cell.state for cell in raced.cells}
    assert {(cell.state, cell.folds) for cell in full.cells} == {(COMPLETE, 3)}


@pytest.mark.parametrize("scheduler", SCHEDULERS)
@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_runs_under_every_scheduler_by_every_metric(family, scheduler):
    grids = {"xgb": {"n_estimators": [1, 3]}, "knn": {"k": [1, 5]}, "ridge": {"degree": [1, 2], "lambda": [0.1, 1]}}
    grid, events = grids.get(family, {"step": [0.01, 0.1], "iterations": [5]}), awkward_events(0, 120)
    for at, metric in enumerate(METRICS):
        # One trial, or several.
        plan = plan_of(family, grid | {"transform": ["none", "log"][: 1 + at % 2]}, metric, scheduler=scheduler)
        race = InProcess(plan, events).search().racing
        assert np.isfinite(rank(race.results(), race.board, "best")[0].se)


def test_equal_cells_do_not_race_to_the_last_fold():
    grid = {"n_estimators": [12], "max_depth": [2], "gamma": [0, 1e-9, 2e-9]}
    sweep = InProcess(plan_of("xgb", grid, "auc", folds=5), EVENTS).search()
    assert list(states(sweep).values()) == [(STOPPED, 1), (STOPPED, 1), (COMPLETE, 5)]


@pytest.mark.parametrize("scheduler", ["race", "asha", "optuna"])
def test_every_cell_gets_a_fold_and_only_complete_cells_are_ranked(scheduler):
    cells = InProcess(plan_of("xgb", GRID, "auc", repeats=2, scheduler=scheduler), EVENTS).result.cells
    order = [cell.state for cell in cells]
    assert len(cells) == 12 and min(cell.folds for cell in cells) == 1
    assert order == sorted(order) and order[0] == COMPLETE and order[-1] == STOPPED
    assert all((cell.folds == 6) == (cell.state == COMPLETE) == (cell.se is not None) for cell in cells)


@pytest.mark.parametrize(
    ("family", "grid", "fits"),
    [
        ("ridge", {"lambda": [1e-4, 1e3]}, [2, 8]),
        ("xgb", {"n_estimators": [12], "max_depth": [4], "learning_rate": [1e-9, 0.4]}, [2, 9]),
    ],
)
def test_no_round_is_a_single_fit_and_a_cell_without_rivals_runs_straight_through(family, grid, fits):
    sweep, sizes = InProcess(plan_of(family, grid, "auc", folds=5, repeats=2), EVENTS), []
    for current in sweep.rounds:
        sizes.append(len(current.units))
        for _, result in sweep.score(current):
            sweep.store.add(result)
    assert sizes == fits


def test_a_trial_boosts_only_as_far_as_its_live_cells():
    plan = plan_of("xgb", {"n_estimators": [2, 60], "learning_rate": [1.0]}, "logloss", folds=5)
    random = np.random.default_rng(0)
    sweep = InProcess(plan, events_of(random.normal(size=(900, 5)), random.random(900) < 0.5)).search()
    assert [max(cell.own["n_estimators"] for cell in unit.cells) for unit in sweep.fitted] == [60, 60, 2, 2, 2]


def test_a_trial_reports_its_best_cell_at_the_tuned_cut():
    sweep = InProcess(plan_of("ridge", {"degree": [1, 2], "lambda": [0.01]}, scheduler="none"), EVENTS)
    (current,) = itertools.islice(sweep.rounds, 1)
    for unit in current.units:
        sweep.store.add(sweep.fit(unit))
    assert unit.trial.config == {"degree": [1, 2], "lambda": 0.01}
    assert current.progress(unit.trial) == {"folds": 3, "cost": sweep.result.winner.mean}


@pytest.mark.parametrize("scheduler", SCHEDULERS)
@pytest.mark.parametrize("grid", [GRID, {"n_estimators": [2, 6], "learning_rate": Range(0.01, 0.5, log=True)}])
def test_a_sweep_cut_short_anywhere_ends_the_same_and_repeats_nothing(scheduler, grid):
    plan, events = plan_of("xgb", grid, scheduler=scheduler, trials=None if grid is GRID else 9), awkward_events(1, 600)
    whole, store, fits = InProcess(plan, events).search(), None, 0
    while True:
        resumed = InProcess(plan, events, store)
        store, current = resumed.store, next(resumed.rounds, None)
        if current is None:
            break
        for unit in current.units[-4:]:
            store.add(resumed.fit(unit))
            fits += 1
    assert states(resumed) == states(whole) and fits == len(whole.fitted)


def test_a_larger_grid_or_more_repeats_runs_only_the_new_work():
    small = InProcess(plan_of("xgb", GRID | {"max_depth": [1, 2]}, scheduler="none"), EVENTS).search()
    larger = InProcess(plan_of("xgb", GRID, repeats=2, scheduler="none"), EVENTS, small.store).search()
    assert len(larger.fitted) == 6 * 6 - 4 * 3


@pytest.mark.parametrize(
    ("family", "grid"),
    [
        ("ridge", {"lambda": Range(1e-4, 100, log=True), "degree": [2]}),
        ("knn", {"k": Range(1, 40), "transform": ["none", "zscore"]}),
        ("logistic-gd", {"step": Range(1e-4, 1.0, log=True), "iterations": [10]}),
    ],
)
def test_ranges_work_for_every_family_and_more_trials_continue_the_search(family, grid):
    first = InProcess(plan_of(family, grid, "auc", trials=8), EVENTS).search()
    more = InProcess(plan_of(family, grid, "auc", trials=14), EVENTS, first.store).search()
    name, axis = next(iter(grid.items()))
    assert list(states(more))[: len(states(first))] == list(states(first)) and len(states(more)) > len(states(first))
    assert all(axis.low <= params[name] <= axis.high for params in params_of(more))


def test_tpe_moves_towards_the_better_values():
    grid = {"step": Range(1e-6, 1.0, log=True), "iterations": [5]}
    tried = params_of(InProcess(plan_of("logistic-gd", grid, "logloss", trials=30), EVENTS).search())
    assert np.median([params["step"] for params in tried[-12:]]) > 0.02


def test_row_scores_are_capped_and_the_winner_s_are_made_again_if_need_be(monkeypatch):
    grid = {"degree": [2, 3], "lambda": np.geomspace(1e-4, 0.1, 12).tolist()}
    plan = plan_of("ridge", grid, "accuracy", scheduler="none")
    roomy = InProcess(plan, EVENTS).result
    monkeypatch.setattr("higgs_tune.search.score_sheet._ROW_SCORE_BYTES", 1)
    tight = InProcess(plan, EVENTS).search()
    assert sum(len(tight.store.splits_with_scores(key)) for key in tight.racing.cells) == 2 * 3
    assert tight.result.corrected.mean == pytest.approx(roomy.corrected.mean) and len(tight.fitted) > 3


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("k=1, 2", [1, 2]),
        ("x=true,log,1e-3", [True, "log", 0.001]),
        ("c=(1,0),[[0,1],[2]]", ["(1,0)", "[[0,1],[2]]"]),
        ("r=0.01..0.3:log", Range(0.01, 0.3, log=True)),
        ("r=2..9", Range(2, 9)),
    ],
)
def test_axes_are_parsed(text, expected):
    assert parse_axis(text)[1] == expected


@pytest.mark.parametrize("text", ["k", "k=", "k=3..1", "k=0..1:log", "k=a..b"])
def test_malformed_axes_are_refused(text):
    with pytest.raises(InputError):
        parse_axis(text)
