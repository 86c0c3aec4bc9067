"""The tables of cells: the best few for a terminal, and all of them for a page."""

from collections import Counter
from collections.abc import Iterator, Sequence

from higgs_tune.errors import listing
from higgs_tune.report.page import PagePart, Text, TextTable, counted, percent, rounded, with_error
from higgs_tune.runs.result import COMPLETE, DIVERGED, STOPPED, CellResult
from higgs_tune.scoring.metrics import Metric
from higgs_tune.search.space import show_params, show_value

_STOPPED_BY = {"asha": "stopped by ASHA", "optuna": "stopped by Optuna's pruner"}


def varying_axes(cells: Sequence[CellResult]) -> list[str]:
    names = dict.fromkeys(name for cell in cells for name in cell.params)
    return [name for name in names if len({repr(cell.params.get(name)) for cell in cells}) > 1]


def at_which_cut(metric: Metric) -> str:
    if not metric.uses_cut:
        return ""
    return " at the best cut on the score" if metric.tuned else " at the model's default cut on the score"


def best_cells(cells: Sequence[CellResult], metric: Metric, most: int) -> Iterator[PagePart]:
    """`cells` are ranked, with the winner first."""
    axes, states = varying_axes(cells), Counter(cell.state for cell in cells)
    # A column for each axis reads best, while the table still fits a terminal.
    axes = axes if len("  ".join(axes)) <= 55 else []
    rows = []
    for place, cell in enumerate(cells[: min(most, states[COMPLETE])], 1):
        values = [show_value(cell.params.get(name, "")) for name in axes]
        rows.append([f"{place}{'=' * (cell.tied and place > 1)}", with_error(cell.mean, cell.se), *values])
    if axes:
        yield TextTable(["", f"{metric.name} ± error", *axes], rows)
    words = f"Of {counted(len(cells), 'cell')}, {states[COMPLETE]:,} ran on every fold."
    if axes:
        ties = any(cell.tied for cell in cells[1 : len(rows)])
        words += f" The best are above, uncorrected{'; = marks a tie' * ties}."
    yield Text(words, "note")
    diverged = [show_params(cell.params) for cell in cells if cell.state == DIVERGED]
    if diverged:
        yield Text(f"Diverged, and cannot win: {listing(diverged, 2)}.", "note")


def all_cells(cells: Sequence[CellResult], metric: Metric, scheduler: str, weighted: bool) -> Iterator[PagePart]:
    """`cells` are ranked. Those that were stopped follow by how far they got, and then by how far they trailed."""
    winner, axes, states = cells[0], varying_axes(cells), Counter(cell.state for cell in cells)
    stopped = [cell for cell in cells if cell.state not in (COMPLETE, DIVERGED)]
    stopped.sort(key=lambda cell: (-cell.folds, metric.sign * cell.less(winner)))
    diverged = [cell for cell in cells if cell.state == DIVERGED]
    rows = []
    for place, cell in enumerate([*cells[: states[COMPLETE]], *stopped, *diverged], 1):
        score = rounded(cell.mean, winner.se) if cell.se is None else with_error(cell.mean, cell.se)
        behind = None if cell.mean is None else round(metric.sign * cell.less(winner), 12) + 0.0
        row = [str(place) if cell.state == COMPLETE else "–", score, rounded(behind, winner.se), str(cell.folds)]
        row.append("winner" if cell is winner else _outcome(cell, scheduler))
        row += [show_value(cell.params.get(name, "")) for name in axes]
        rows.append(row + [percent(cell.fpr), percent(cell.fnr)] * metric.uses_cut)

    words = f"{counted(len(cells), 'cell')} in all, and {states[COMPLETE]:,} ran on every fold."
    if stopped and scheduler == "race":
        words += " The rest stopped once they were unlikely to beat the leader by a useful margin."
    yield Text(f"A cell is one combination of hyperparameter values. {words}")
    header = ["rank", metric.name, "behind", "folds", "outcome", *axes, *["FPR", "FNR"] * metric.uses_cut]
    hint = f"{axes[0]}={show_value(winner.params.get(axes[0], ''))} folds>1" if axes else "folds>1"
    yield TextTable(header, rows, filter_hint=hint)
    words = f"Each score is a mean over the cell's folds{at_which_cut(metric)}, ± its standard error, and is not"
    words += " corrected for the luck of winning. Folds differ, so compare cells by “behind”: how much worse than the"
    words += " winner a cell did on the same folds. Tied cells cannot be told from the winner (paired t-test at 5%)."
    if metric.uses_cut:
        words += " FPR is the share of background let through and FNR the share of signal missed,"
        words += " by weight." if weighted else " counted in rows."
    yield Text(words, "note")


def _outcome(cell: CellResult, scheduler: str) -> str:
    if cell.state == COMPLETE:
        return "tied" if cell.tied else "worse"
    if cell.state == DIVERGED:
        return "diverged"
    if cell.out_of_time or cell.state != STOPPED:
        return "stopped: out of time"
    return _STOPPED_BY.get(scheduler, "stopped: unlikely to win")
