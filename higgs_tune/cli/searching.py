"""The commands that fit models: sweep, auto, reproduce and the scripts in sweeps/."""

import os
import shlex
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from higgs_tune.cli import data_options, options
from higgs_tune.cli.repeats import Command
from higgs_tune.errors import InputError, listing

if TYPE_CHECKING:
    from higgs_tune.data.events import Events
    from higgs_tune.data.folds import Splitting
    from higgs_tune.engines import EngineOptions
    from higgs_tune.models.family import Family
    from higgs_tune.scoring.metrics import Metric
    from higgs_tune.search.plan import Plan


@click.command(cls=Command, epilog=options.METRICS_HELP)
@click.argument("family")
@options.sweeping
def sweep(family: str, **given: Any) -> None:
    """Search a grid of hyperparameters, and save the best model.

    Each combination of values, called a cell, is scored by cross-validation. With no --data it runs on simulated
    events.

    \b
    FAMILY is the kind of model:
      xgb                        boosted trees, by XGBoost
      knn                        nearest neighbours
      ridge                      ridge regression on polynomial features
      linear-gd, linear-sgd      least squares, by full or stochastic gradient descent
      logistic-gd, logistic-sgd  logistic regression, by the same
    """
    _sweep(family, None, given)


def script_command(family: Any, grid: Mapping[str, Any] | None, defaults: dict[str, Any]) -> click.Command:
    words = "Score each combination of this script's hyperparameter values, called a cell, and save the best model."

    @click.command(
        cls=Command, help=f"{words} With no --data it runs on simulated events.", epilog=options.METRICS_HELP
    )
    @options.sweeping
    def script(**given: Any) -> None:
        applied_defaults = {name: value for name, value in defaults.items() if given.get(name) is None}
        if given["fn_cost"] is not None and applied_defaults.get("metric"):
            applied_defaults["metric"] = _metric(given, applied_defaults["metric"]).name
        _sweep(family, grid, given | applied_defaults)

    return script


def _sweep(named: Any, grid: Mapping[str, Any] | None, given: dict[str, Any]) -> None:
    from higgs_tune.models import find_family
    from higgs_tune.search.plan import Plan
    from higgs_tune.search.proposers import make_proposer, merge_axes

    family = find_family(named)
    axes = merge_axes(family, family.grid if grid is None else grid, _axes(family, given))
    if given["objects"] and isinstance(named, str) and "kinematics" not in axes:
        raise InputError("--object has no effect without --set kinematics=true")
    proposer = make_proposer(family, [axes], given["trials"])
    metric, splitting = _metric(given, family.metric), _splitting(given, repeats=3)
    plan = Plan(proposer, metric, splitting, given["scheduler"], given["select"], given["seed"], given["objects"])
    _run(plan, _load(given), family.name, given)


@click.command(cls=Command, epilog=options.METRICS_HELP)
@click.option(
    "--budget",
    type=click.FloatRange(min=1),
    metavar="SECONDS",
    default=120,
    help="The time that the whole run may take.  [default: 120]",
)
@options.searching
def auto(budget: float, **given: Any) -> None:
    """Find a good XGBoost model in a given time. A larger budget on the same --out continues the search."""
    started = time.monotonic(), time.process_time()
    from higgs_tune.commands.auto import AutoSweep, Clock
    from higgs_tune.models import find_family
    from higgs_tune.search.auto import AutoProposer
    from higgs_tune.search.plan import Plan

    axes, metric, splitting = _axes(find_family("xgb"), given), _metric(given, "cost"), _splitting(given, repeats=1)
    events, clock = _load(given), Clock(*started)
    proposer = AutoProposer(events, axes, given["objects"], clock.started, budget)
    plan = Plan(proposer, metric, splitting, seed=given["seed"], objects=given["objects"])
    _run(plan, events, "auto", given, partial(AutoSweep, clock=clock))


@click.command(cls=Command)
@click.argument("study", type=click.Choice(["zhang", "epfl"]))
@data_options.data
@options.scheduler
@options.running
def reproduce(study: str, **given: Any) -> None:
    """Repeat a published study, and compare with its figures.

    zhang compares kNN and XGBoost on a rare signal in HIGGS. epfl compares linear models on the ATLAS challenge.
    """
    from higgs_tune.commands.default_output import find_study_directory
    from higgs_tune.commands.reproduce import SIMULATED_SIGNAL, Protocol, reproduce_study
    from higgs_tune.report.terminal import Terminal
    from higgs_tune.search.plan import SCHEDULERS

    if given["scheduler"] not in SCHEDULERS:  # kNN's sweep runs first, and does not use it
        raise InputError(f"there is no scheduler {given['scheduler']!r}; choose from {listing(SCHEDULERS)}")
    for name in ("time", "fold_by"):
        if given[name] is not None:
            raise InputError(f"reproduce uses the study's own folds, so --{name.replace('_', '-')} does not apply")
    terminal = Terminal()
    engine = _engine(given | {"engine": given["engine"] or "ray"})
    events = _load(given | {"simulated_signal": SIMULATED_SIGNAL[study]})
    out = given["out"] or find_study_directory(study, events, given["seed"], given["scheduler"])
    page = reproduce_study(study, events, Protocol(out, given["seed"], given["scheduler"], engine, terminal))
    terminal.publish(page, out / "report.html", given["figures"])
    _say_how_to_fetch(out)


def _axes(family: Family, given: dict[str, Any]) -> dict[str, Any]:
    from higgs_tune.search.proposers import canonical_axes
    from higgs_tune.search.space import parse_axis

    texts: Sequence[str] = given["axes"]
    parsed = [*map(parse_axis, texts), *([("per", [given["per"]])] if given.get("per") else [])]
    names = [name for name, _ in parsed]
    for name in names:
        if names.count(name) > 1:
            raise InputError(f"the axis {name} is set twice; list its values in one --set {name}=V1,V2")
    return canonical_axes(family, dict(parsed))


def _metric(given: dict[str, Any], default: str) -> Metric:
    from higgs_tune.scoring.metrics import Metric

    # Without --metric, --fn-cost replaces a default such as accuracy, under which it would not change the model.
    name = "cost" if given["fn_cost"] is not None and Metric(default).uses_cut else default
    return Metric(name).changed(**options.metric_changes(given))


def _splitting(given: dict[str, Any], repeats: int) -> Splitting:
    from higgs_tune.data.folds import Splitting

    if given["holdout"] and given["folds"] is not None:
        raise InputError("--holdout takes the place of --folds; give one of them")
    if given["holdout"] or given.get("time") or given.get("fold_by"):
        repeats = 1
    if given.get("time") and given["duplicates"] != "auto":
        raise InputError("--duplicates has no effect with --time, which alone decides the folds")
    chosen = {name: given[name] for name in ("folds", "repeats", "holdout", "duplicates") if given[name] is not None}
    return replace(Splitting(repeats=repeats), **chosen)


def _engine(given: dict[str, Any]) -> EngineOptions:
    from higgs_tune.engines import EngineOptions

    return EngineOptions(given["engine"] or "auto", given["cpus"], given["dashboard"], given.get("callbacks", ()))


def _load(given: dict[str, Any]) -> Events:
    import pyarrow as pa

    from higgs_tune.data.load import load_events
    from higgs_tune.engines.launcher import cluster_data

    if given["cpus"]:
        pa.set_cpu_count(min(given["cpus"], os.cpu_count() or 1))
    chosen = data_options.data_options(given)
    if not (chosen.data or chosen.signal or chosen.background):
        named = cluster_data()
        share = chosen.signal_fraction or given.get("simulated_signal")
        chosen = replace(chosen, data=(named,)) if named else replace(chosen, signal_fraction=share)
    return load_events(chosen, given["seed"])


def _run(plan: Plan, events: Events, name: str, given: dict[str, Any], make_sweep: Any = None) -> None:
    from higgs_tune.commands.default_output import find_sweep_directory, record_sweep
    from higgs_tune.commands.sweep import Sweep
    from higgs_tune.report import run_page
    from higgs_tune.report.terminal import Terminal
    from higgs_tune.scoring.metrics import default_fn_cost

    if given["fn_cost"] is None:
        plan = replace(plan, metric=replace(plan.metric, fn_cost=default_fn_cost(events.y, events.weight)))
    terminal = Terminal()
    engine = _engine(given)
    search = (make_sweep or Sweep)(plan, events)
    search.writes_figures = given["figures"]
    out = given["out"] or find_sweep_directory(name, search)
    result, _ = search.run(out, engine, terminal)
    record_sweep(out, search)
    terminal.show(run_page.terminal_result(result))
    terminal.note(f"Engine: {result.engine}. The report is {out / 'report.html'}, and the model is in {out / 'model'}.")
    _say_how_to_fetch(out)


def _say_how_to_fetch(out: Path) -> None:
    from higgs_tune.engines.launcher import launcher_config

    if launcher_config() is not None:
        there = out.resolve()
        command = shlex.join(["ray", "rsync-down", "cluster.yaml", f"{there}/", f"./{there.name}/"])
        click.echo(f"Fetch the results with: {command}")
