"""How honest `corrected` is, over seeded simulations and halves of real tables. WORDS select scenarios by name."""

import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial

import click
import numpy as np

from benchmarks.coverage_sources import DatedTable, Simulation, SmallSample, Source, split_in_halves
from benchmarks.harness import report
from benchmarks.in_process import InProcess, InProcessAuto
from higgs_tune.data.events import Events
from higgs_tune.data.folds import Splitting
from higgs_tune.models import find_family
from higgs_tune.scoring import terms
from higgs_tune.scoring.metrics import METRICS, Metric
from higgs_tune.scoring.samples import HeldOut
from higgs_tune.search.auto import AutoProposer
from higgs_tune.search.plan import Plan
from higgs_tune.search.proposers import Proposer
from higgs_tune.search.space import Grid, Range


@dataclass(frozen=True)
class Scenario:
    source: Source
    family: str
    grid: Grid
    metric: Metric
    scheduler: str = "race"
    splitting: Splitting = field(default_factory=lambda: Splitting(5, 2))

    def plan(self, events: Events, seed: int) -> Plan:
        if self.family != "auto":
            return Plan(
                Proposer(find_family(self.family), [self.grid]), self.metric, self.splitting, self.scheduler, seed=seed
            )
        proposer = AutoProposer(events, self.grid, (), time.monotonic(), 3600)
        proposer.most_points = 11  # in place of a budget, so that the study does not depend on the machine
        return Plan(proposer, self.metric, replace(self.splitting, repeats=1), seed=seed)


_RIDGE = {"degree": (1, 2, 3, 5), "lambda": (1e-4, 0.03, 1), "transform": ("none", "log")}
_KNN = {"k": (1, 3, 5, 9, 15, 25, 45), "transform": ("none", "log"), "background": (1, 0.8)}
_XGB = {"n_estimators": (10, 30), "max_depth": (1, 2, 4), "learning_rate": (0.2,), "max_bin": (32,)}
# Long steps, so that fits reach the point where they stop within few trees.
_AUTO = {"n_estimators": Range(6, 40), "learning_rate": Range(0.25, 0.5), "focus": (False,), "max_bin": (32,)}
_NOISE = Scenario(Simulation(600, 0.5, 0), "knn", _KNN, Metric("accuracy"))
_RARE = Scenario(Simulation(4000, 0.03, 1), "ridge", _RIDGE, Metric("cost", 30))
_COMMON = Scenario(Simulation(1500, 0.3, 0.8), "ridge", _RIDGE, Metric("auc"))
_WEIGHTED = Scenario(Simulation(4000, 0.3, 1, weighted=True), "xgb", _XGB, Metric("ams"))
SCENARIOS = {
    **{f"noise, accuracy, {name}": replace(_NOISE, scheduler=name) for name in ("race", "asha", "optuna", "none")},
    "noise, cost": replace(_RARE, source=Simulation(2000, 0.05, 0), metric=Metric("cost", 19)),
    "noise, auto": replace(_NOISE, family="auto", grid=_AUTO),
    "rare, cost": _RARE,
    "rare, cost, optuna": replace(_RARE, scheduler="optuna"),
    "rare, cost, own cut, xgb": replace(_RARE, family="xgb", grid=_XGB, metric=Metric("cost", 30, "own")),
    "rare, cost, xgb": replace(_RARE, family="xgb", grid=_XGB),
    "rare, cost, auto": replace(_RARE, family="auto", grid=_AUTO),
    "rare, average precision": replace(_RARE, metric=Metric("ap")),
    "common, AUC": _COMMON,
    "common, AUC, auto": replace(_COMMON, family="auto", grid=_AUTO),
    "common, recall": replace(_COMMON, metric=Metric("recall", at_fpr=0.05)),
    "common, rejection": replace(_COMMON, metric=Metric("rejection")),
    "discrete, F1, xgb": Scenario(Simulation(2000, 0.15, 1, discrete=True), "xgb", _XGB, Metric("f1")),
    "weighted, AMS, xgb": _WEIGHTED,
    "weighted, cost, xgb": replace(_WEIGHTED, metric=Metric("cost", 100)),
    "weighted, significance": replace(
        _WEIGHTED, family="ridge", grid=_RIDGE, metric=Metric("significance", background_error=0.02)
    ),
    "weighted, significance, Monte Carlo error alone": replace(
        _WEIGHTED, family="ridge", grid=_RIDGE, metric=Metric("significance")
    ),
    "weighted, significance, strong signal": Scenario(
        Simulation(8000, 0.3, 2, weighted=True), "ridge", {"degree": (1, 2)}, Metric("significance")
    ),
    "halves of headInjury, AUC": Scenario(partial(split_in_halves, "headInjury"), "xgb", _XGB, Metric("auc")),
    "halves of credit_data, cost": Scenario(partial(split_in_halves, "credit_data"), "xgb", _XGB, Metric("cost", 3)),
    "halves of credit_data, AUC, auto": Scenario(partial(split_in_halves, "credit_data"), "auto", _AUTO, Metric("auc")),
    "halves of wa_churn, F1": Scenario(partial(split_in_halves, "wa_churn"), "xgb", _XGB, Metric("f1")),
    "halves of ATLAS, significance": Scenario(
        partial(split_in_halves, "atlas_cern.csv"), "xgb", _XGB, Metric("significance")
    ),
    "halves of ATLAS, AMS": Scenario(partial(split_in_halves, "atlas_cern.csv"), "xgb", _XGB, Metric("ams")),
}
# In these, the aim is that 90% of the quotable intervals hold.
_SMALL_RIDGE = {"degree": (1, 2), "lambda": (1e-3, 0.1)}
_SMALL_XGB = {"n_estimators": (10, 30), "max_depth": (1, 3), "learning_rate": (0.3,), "max_bin": (32,)}
_SMALL_SAMPLES = {
    **{f"{count} signal rows": SmallSample(count) for count in (3, 5, 10, 20)},
    "20 weak signal rows": SmallSample(20, 0.8),
    "8 background rows": SmallSample(300, background_count=8),
    "five groups": SmallSample(100, group_count=5),
    "one huge signal weight": SmallSample(150, 1.2, heavy_class="signal"),
    "one huge background weight": SmallSample(150, 1.2, heavy_class="background"),
}


def _make_small_scenario(source: SmallSample, family: str, metric_name: str) -> Scenario:
    grid = {"ridge": _SMALL_RIDGE, "xgb": _SMALL_XGB, "auto": _AUTO}[family]
    metric = Metric(metric_name, source.background_count / source.signal_count, at_fpr=0.05)
    return Scenario(source, family, grid, metric, splitting=Splitting(min(5, source.signal_count), 1))


QUOTABLE_SCENARIOS = {
    **{
        f"few events, {name}, {metric_name}, {family}": _make_small_scenario(source, family, metric_name)
        for name, source in _SMALL_SAMPLES.items()
        for family, metric_names in (("ridge", METRICS), ("xgb", ("auc", "cost", "logloss")), ("auto", ("auc", "cost")))
        for metric_name in metric_names
        if metric_name != "significance" or not source.heavy_class  # fresh rows cannot give one weight's variance
    },
    "few events, 30 signal rows, rejection": _make_small_scenario(SmallSample(30, 0.9, 3000), "ridge", "rejection"),
    **{
        f"date order, {name}, {metric.name}": Scenario(DatedTable(12_000, drift), "ridge", _SMALL_RIDGE, metric)
        for name, drift in (("no drift", 0), ("drift", 1.5))
        for metric in (Metric("auc"), Metric("cost", 4))
    },
}


@dataclass(frozen=True)
class Study:
    """Biases are in standard errors of the estimate, and positive where it flatters the model."""

    coverage: float
    bias: float
    naive_bias: float
    quotable_count: int
    quotable_covered_count: int


def simulate_once(scenario: Scenario, seed: int) -> list[float]:
    events, others = scenario.source(np.random.default_rng([seed, 101]))
    kind = InProcessAuto if scenario.family == "auto" else InProcess
    sweep, metric = kind(scenario.plan(events, seed), events), scenario.metric
    result, model, winner = sweep.conclusion
    samples = HeldOut(others.y, others.weight, others.ams_weight).sort(model.score_matrix(others.x))
    if metric.uses_cut:
        rates = samples.compute_rates(metric, model.cut)[: 2 + winner.samples.has_mc_variance(metric)]
        truth = metric.sign * metric.loss(rates, winner.samples.totals(metric, winner.splits.count))
    else:
        truth = terms.value(samples, metric, signed=model.family.signed)
    # The other half is no larger than ours, so its score is as uncertain.
    widening = np.sqrt(1 + len(events.y) / len(others.y))
    corrected = result.corrected
    return [truth, result.winner.mean, corrected.mean, corrected.low, corrected.high, widening, result.quotable]


def summarise(rows: list[list[float]], sign: int) -> Study:
    truth, naive, mean, low, high, widening, quotable = np.array(rows, float).T
    error, spread = (truth - mean) / widening, np.std(truth - mean) / widening.mean()
    covered = (low <= mean + error) & (mean + error <= high)
    bias, naive_bias = (float(sign * np.mean(truth - estimate) / spread) for estimate in (mean, naive))
    return Study(float(covered.mean()), bias, naive_bias, int(quotable.sum()), int(quotable @ covered))


def study(scenario: Scenario, seeds: range, mapping: Callable = map) -> Study:
    return summarise(list(mapping(partial(simulate_once, scenario), seeds)), scenario.metric.sign)


def _report_study(name: str, found: Study, simulation_count: int) -> None:
    if name in QUOTABLE_SCENARIOS:
        measured = (
            f"{found.quotable_count} of {simulation_count} quotable, of which {found.quotable_covered_count} hold"
        )
        report(name, measured, "90% of the quotable", found.quotable_covered_count >= 0.9 * found.quotable_count)
    else:
        measured = f"covers {found.coverage:.1%}; bias {found.bias:+.2f} SE (uncorrected {found.naive_bias:+.2f})"
        report(name, measured, "90 to 99%; under 0.25", 0.9 <= found.coverage <= 0.99 and abs(found.bias) < 0.25)


@click.command(help=__doc__)
@click.argument("words", nargs=-1)
@click.option("--simulations", default=200)
@click.option("--first-seed", default=1000, help="The method was worked out on seeds below 1,000.")
def main(words: tuple[str, ...], simulations: int, first_seed: int) -> None:
    with ProcessPoolExecutor() as pool:
        for name, scenario in (SCENARIOS | QUOTABLE_SCENARIOS).items():
            if all(word in name for word in words):
                _report_study(name, study(scenario, range(first_seed, first_seed + simulations), pool.map), simulations)


if __name__ == "__main__":
    main()
