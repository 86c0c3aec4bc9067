"""A run's result, as a page and for the terminal. Both start with the verdict."""

from higgs_tune.report import model_figures
from higgs_tune.report.checks import spectator_lines, spectator_pictures, yield_table
from higgs_tune.report.page import Page, PagePart, Text, TextTable
from higgs_tune.report.ranking_table import all_cells, best_cells
from higgs_tune.report.rates import cells_are_weighted, working_points
from higgs_tune.report.search_figures import Search
from higgs_tune.report.setup_table import setup_table
from higgs_tune.report.verdict import cut_words, verdict, winner_lines
from higgs_tune.runs.result import Result

_YIELDS = "A yield is a sample's summed weight. Its Monte Carlo (MC) error comes from the finite number of rows."


def run_page(result: Result) -> Page:
    setup, search = result.setup, Search(result.cells, result.metric)
    edges = [flag.text for flag in result.flags if flag.kind == "edge"]
    record = [
        ("Command", result.command),
        ("Engine", result.engine),
        ("Seed", str(setup.seed)),
        ("Data fingerprint", setup.data.fingerprint),
        ("Versions", ", ".join(f"{name} {version}" for name, version in result.versions.items())),
    ]
    parts = [
        *verdict(result),
        Text("The model", "heading"),
        Text(cut_words(result)),
        *working_points(result),
        *model_figures.pictures(result),
        *yield_table(result),
        *[Text(_YIELDS, "note")] * bool(result.yields),
        *spectator_lines(result),
        *spectator_pictures(result),
        Text("The search", "heading"),
        *winner_lines(result),
        Text(f"What to try next: {edges[0] if edges else search.next_steps()}"),
        *all_cells(result.cells, result.metric, setup.scheduler, cells_are_weighted(result, result.metric)),
        *search.parts(),
        Text("Data and method", "heading"),
        TextTable((), [*setup_table(setup).rows, *record]),
    ]
    return Page(f"{setup.family} on {setup.data.origin.source}", parts, setup.data.origin)


def terminal_result(result: Result) -> list[PagePart]:
    """It fits one screen. The page has the rest."""
    origin = result.setup.data.origin
    yields = list(yield_table(result, most=4)) if origin.weight or len(origin.files) > 1 else []
    cells = best_cells(result.cells, result.metric, most=3) if len(result.cells) > 1 else ()
    settings = [Text(cut_words(result)), *winner_lines(result, brief=True)]
    return [*verdict(result), *spectator_lines(result), Text(""), *yields, *settings, *cells]
