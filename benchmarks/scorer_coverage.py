"""Coverage of `corrected_` under scorers that read an amount for each row. About 5 minutes on one core."""

import warnings
from dataclasses import dataclass
from typing import Any

import click
import numpy as np
import pandas as pd
from sklearn import config_context
from sklearn.metrics import make_scorer
from sklearn.naive_bayes import GaussianNB

from benchmarks.harness import report
from higgs_tune import SweepCV, SweepWarning

_POPULATION_ROW_COUNT = 100_000
_ALERT_COST = 3.0
_LOG_AMOUNT_MEAN = 3.0


@dataclass(frozen=True)
class Scenario:
    """The scorer is the mean saving: a signal row that is found saves its amount, and each alert has a cost."""

    amount_source: str = "index"  # or "sample_weight" or "metadata"
    response_method: str = "predict"
    row_count: int = 3000
    signal_fraction: float = 0.1
    log_amount_deviation: float = 1.5
    signal_priors: tuple[float, ...] = (0.5,)
    fold_count: int = 5
    repeat_count: int | None = None


_PRIORS = (0.2, 0.35, 0.5, 0.6, 0.7, 0.8, 0.9)
SCENARIOS = {
    "amounts by index": Scenario(),
    "amounts by index, 7 cells": Scenario(signal_priors=_PRIORS),
    "amounts by index, 3 folds": Scenario(fold_count=3),
    "amounts by index, 10 folds": Scenario(fold_count=10),
    "amounts by index, 3 repeats": Scenario(repeat_count=3),
    "amounts by index, similar amounts": Scenario(log_amount_deviation=0.5),
    "amounts by index, 50 signal rows": Scenario(row_count=1000, signal_fraction=0.05),
    "amounts by index, probabilities": Scenario(response_method="predict_proba"),
    "amounts as sample_weight": Scenario("sample_weight"),
    "amounts as routed metadata": Scenario("metadata"),
}


def draw_table(row_count: int, signal_fraction: float, generator: np.random.Generator) -> tuple[np.ndarray, pd.Series]:
    y = (generator.random(row_count) < signal_fraction).astype(int)
    x = generator.normal(size=(row_count, 3))
    x[:, :2] += y[:, None]
    return x, pd.Series(y)


def compute_savings(y_true: Any, y_pred: np.ndarray, sample_weight: Any) -> float:
    return float(np.mean(y_pred * (np.asarray(y_true) * sample_weight - _ALERT_COST)))


def simulate_search(scenario: Scenario, seed: int) -> tuple[float, dict[str, Any]]:
    """Return the refitted model's score on the population, and `corrected_`."""
    generator = np.random.default_rng([seed, 102])
    x, y = draw_table(scenario.row_count, scenario.signal_fraction, generator)
    amounts = generator.lognormal(_LOG_AMOUNT_MEAN, scenario.log_amount_deviation, len(y))

    def score_by_index(y_true: pd.Series, y_pred: np.ndarray) -> float:
        return compute_savings(y_true, y_pred, amounts[y_true.index])

    def score_by_metadata(y_true: pd.Series, y_pred: np.ndarray, amount: np.ndarray) -> float:
        return compute_savings(y_true, y_pred, amount)

    with config_context(enable_metadata_routing=scenario.amount_source == "metadata"), warnings.catch_warnings():
        warnings.simplefilter("ignore", SweepWarning)
        if scenario.amount_source == "metadata":
            scorer = make_scorer(score_by_metadata).set_score_request(amount=True)
            fit_arguments = {"amount": amounts}
        elif scenario.amount_source == "sample_weight":
            scorer = make_scorer(compute_savings)
            fit_arguments = {"sample_weight": amounts}
        else:
            scorer = make_scorer(score_by_index, response_method=scenario.response_method)
            fit_arguments = {}
        grid = {"priors": [[1 - prior, prior] for prior in scenario.signal_priors]}
        search = SweepCV(GaussianNB(), grid, scoring=scorer, cv=scenario.fold_count, repeats=scenario.repeat_count)
        search.set_params(n_jobs=1, engine="local").fit(x, y, **fit_arguments)

    new_x, new_y = draw_table(_POPULATION_ROW_COUNT, scenario.signal_fraction, generator)
    y_pred = search.predict(new_x) if scenario.response_method == "predict" else search.predict_proba(new_x)[:, 1]
    mean_amount = np.exp(_LOG_AMOUNT_MEAN + scenario.log_amount_deviation**2 / 2)
    return compute_savings(new_y, y_pred, mean_amount), search.corrected_


def measure_coverage(scenario: Scenario, seeds: range) -> tuple[float, float]:
    """Return the fraction of quotable intervals that contain the true score, and the fraction that are quotable."""
    results = [simulate_search(scenario, seed) for seed in seeds]
    covered = [interval["low"] <= score <= interval["high"] for score, interval in results if interval["quotable"]]
    return float(np.mean(covered)), len(covered) / len(results)


@click.command(help=__doc__)
@click.argument("words", nargs=-1)
@click.option("--simulations", "simulation_count", default=200)
@click.option("--first-seed", default=1000, help="The method was developed on seeds below 1,000.")
def main(words: tuple[str, ...], simulation_count: int, first_seed: int) -> None:
    for name in (name for name in SCENARIOS if all(word in name for word in words)):
        seeds = range(first_seed, first_seed + simulation_count)
        coverage, quotable_fraction = measure_coverage(SCENARIOS[name], seeds)
        report(name, f"covers {coverage:.1%}; {quotable_fraction:.0%} quotable", "90 to 99%", 0.9 <= coverage <= 0.99)


if __name__ == "__main__":
    main()
