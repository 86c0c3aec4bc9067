"""The commands that need no Ray: they read a file or a finished run."""

from pathlib import Path
from typing import Any

import click

from higgs_tune.cli import data_options, options, predicting
from higgs_tune.cli.repeats import Command
from higgs_tune.cli.saved_model import open_model
from higgs_tune.cli.types import COUNT, PATH
from higgs_tune.errors import InputError


@click.command(cls=Command, epilog=options.METRICS_HELP)
@click.argument("folder", metavar="DIR", type=PATH)
@click.argument("data", metavar="FILE", nargs=-1)
@data_options.classes
@data_options.labelling
@predicting.another_cut
@options.metric_parameters
@click.option("--missing", metavar="VALUE", help="The marker of a missing value, or none, if not the sweep's.")
def evaluate(folder: Path, cut: float | None, **given: Any) -> None:
    """Score a labelled file with a run's model, by every metric. DIR is the --out folder of a sweep."""
    from higgs_tune.commands.evaluate import evaluate_files
    from higgs_tune.report.terminal import Terminal

    model = open_model(folder, cut, given["fn_cost"], given["at_fpr"], given["missing"])
    Terminal().show(evaluate_files(folder, model, data_options.data_options(given), options.metric_changes(given)))


@click.command(cls=Command, epilog=options.METRICS_HELP)
@click.argument("folder", metavar="DIR", type=PATH)
@options.scoring
@options.figures
def report(folder: Path, figures: bool, **given: Any) -> None:
    """Show a finished run, or re-rank it. DIR is the --out folder of a sweep.

    Another --metric, --fn-cost or --cut ranks its stored scores again, and fits nothing.
    """
    from higgs_tune.commands.rerank import override_metric, rerank
    from higgs_tune.report.run_page import run_page, terminal_result
    from higgs_tune.report.terminal import Terminal
    from higgs_tune.runs.folder import read_result

    result = read_result(folder)
    terminal = Terminal()
    metric = override_metric(result.metric, options.metric_changes(given))
    if metric == result.metric:
        terminal.publish(run_page(result), folder / "report.html", figures, shown=terminal_result(result))
    else:
        name = f"cost-{metric.fn_cost:g}" if metric.name == "cost" else metric.name
        name += f"-{metric.cut}" * (metric.cut != result.metric.cut)
        page, shown = rerank(folder, result, metric)
        terminal.publish(page, folder / f"report-{name}.html", figures, shown)


@click.command(cls=Command, epilog=options.METRICS_HELP)
@click.argument("folders", metavar="DIR...", type=PATH, nargs=-1, required=True)
@options.scoring
def compare(folders: tuple[Path, ...], **given: Any) -> None:
    """Set runs side by side. Where they share data and folds, the differences are tested fold by fold."""
    from higgs_tune.commands.compare import compare_runs
    from higgs_tune.report.terminal import Terminal

    Terminal().show(compare_runs(folders, options.metric_changes(given)))


@click.command(cls=Command)
@click.argument("data", metavar="FILE", nargs=-1)
@data_options.classes
@data_options.columns
@click.option(
    "--out", type=PATH, metavar="FILE", default="explore.html", help="The page to write.  [default: explore.html]"
)
@options.figures
def explore(out: Path, figures: bool, **given: Any) -> None:
    """Rank a table's features by how well they separate the classes. Also shows what is missing or correlated."""
    from higgs_tune.data.load import load_events
    from higgs_tune.report.explore import explore_page
    from higgs_tune.report.terminal import Terminal
    from higgs_tune.runs.artifacts import validate_output_path

    validate_output_path(out)
    page_path = out if out.suffix.lower() in (".html", ".htm") else out / "explore.html"
    if page_path.is_dir() or page_path.parent.is_file():
        raise InputError(f"--out {out} must name an .html file or a directory")
    page, shown = explore_page(load_events(data_options.data_options(given)))
    Terminal().publish(page, page_path, figures, shown)


@click.command(cls=Command)
@click.argument("name", type=click.Choice(["higgs", "atlas"]))
@click.option("--rows", type=COUNT, metavar="N", help="Stop after so many rows.")
@click.option("--url", help="A mirror of the same .csv.gz file.")
def fetch(name: str, rows: int | None, url: str | None) -> None:
    """Download a public set: UCI's HIGGS or the ATLAS challenge. It goes into your cache, where --data finds it."""
    from functools import partial

    from higgs_tune.data import fetch as sets
    from higgs_tune.report.terminal import Terminal

    terminal = Terminal()
    try:
        path, stored = sets.fetch(name, rows, url, partial(terminal.show_progress, name))
    finally:
        terminal.ended()
    terminal.note(f"{stored:,} rows are in {path}. Use them with --data {name}.")
    terminal.note(f"Credit: {sets.SETS[name].credit}")


COMMANDS = (evaluate, report, compare, explore, fetch)
