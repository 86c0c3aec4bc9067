"""What a fitted search shows, in a notebook and in the terminal."""

from collections.abc import Iterator

from higgs_tune.report.page import Page, PagePart, Text, rounded, with_error
from higgs_tune.report.ranking_table import all_cells, best_cells
from higgs_tune.report.run_page import run_page, terminal_result
from higgs_tune.report.search_figures import Search
from higgs_tune.report.setup_table import setup_table
from higgs_tune.runs.result import Result
from higgs_tune.search.space import show_params


def search_page(result: Result, by_family: bool) -> Page:
    if by_family or result.cut.tuned:
        return run_page(result)
    setup, parts = result.setup, list(_verdict(result))
    if _has_winner(result):
        table = all_cells(result.cells, result.metric, setup.scheduler, bool(setup.data.origin.weight))
        parts += [Text("The search", "heading"), *table, *Search(result.cells, result.metric).parts()]
    parts += [Text("Data and method", "heading"), setup_table(result.setup), Text(f"Engine: {result.engine}.")]
    return Page(f"{result.setup.family} on X", parts, setup.data.origin)


def search_lines(result: Result, by_family: bool) -> list[PagePart]:
    parts = terminal_result(result) if by_family or result.cut.tuned else [*_ranking(result, 10), *_verdict(result)]
    return [*parts, Text(f"Engine: {result.engine}.", "note")]


def _has_winner(result: Result) -> bool:
    return result.winner.tied  # as every winner is with itself


def _ranking(result: Result, most: int) -> Iterator[PagePart]:
    if _has_winner(result):
        yield from best_cells(result.cells, result.metric, most)


def _verdict(result: Result) -> Iterator[PagePart]:
    """Where the estimator's own `predict` decides."""
    if not _has_winner(result):
        yield Text("No one score ranks the cells on every split; see cv_results_.", "verdict")
        return
    winner, corrected, title = result.winner, result.corrected, result.metric.title
    yield Text(f"Winner: {show_params(winner.params)}", "verdict")
    if corrected.low is not None and corrected.high is not None:
        width = (corrected.high - corrected.low) / 4
        mean, low, high = (rounded(value, width) for value in (corrected.mean, corrected.low, corrected.high))
        yield Text(f"Corrected for the choice of cell: {title} {mean}, 95% interval {low} to {high}", "verdict")
    yield Text(f"Uncorrected: {with_error(winner.mean, winner.se)}.")
    yield from (Text(flag.text, "flag") for flag in result.flags)
