"""What a run understood of its data and options. It is shown before any fit."""

from collections.abc import Iterator

from higgs_tune.data.events import LABEL_BY_FILE
from higgs_tune.errors import listing
from higgs_tune.report.page import TextTable, percent
from higgs_tune.report.ranking_table import at_which_cut
from higgs_tune.runs.result import Data, Setup

_SCHEDULERS = {
    "race": "those that are unlikely to win stop early",
    "asha": "ASHA stops the worse ones early",
    "optuna": "Optuna's pruner stops the worse ones early",
    "none": "all run on every fold",
}


def setup_table(setup: Setup) -> TextTable:
    metric = setup.metric
    title = f"cost (false alarms + {metric.fn_cost:g} × missed signal)" if metric.name == "cost" else metric.title
    sweep = f"{setup.family} by {title}{at_which_cut(metric)}; {_folds(setup)}"
    cells = f"each is one combination of hyperparameter values; {_SCHEDULERS[setup.scheduler]}"
    return TextTable((), [*_data_rows(setup.data), ("Sweep", sweep), ("Cells", cells)])


def _data_rows(data: Data) -> Iterator[tuple[str, str]]:
    origin = data.origin
    yield "Data", "SIMULATED events (a toy; name your own with --data)" if origin.simulated else origin.source
    if origin.where:
        undecided = f"; {origin.rows_undecided:,} fail because of a missing value" if origin.rows_undecided else ""
        yield "Selection", f"{origin.rows_passed:,} of {origin.rows_read:,} rows pass {origin.where}{undecided}"
    if origin.loose_matches:
        yield "Names", listing(f"{column!r} is read for {name!r}" for name, column in origin.loose_matches.items())
    yield "Rows", f"{data.rows:,}, of which {data.positives:,} signal ({percent(data.positives / data.rows)})"
    by_file = origin.label == LABEL_BY_FILE
    yield "Label", "the rows of --signal are signal" if by_file else f"{origin.label} = {origin.positive} is signal"
    yield "Features", f"{len(data.features)}: {listing(data.features, 40)}"
    if data.categorical:
        yield "Categories", listing(data.categorical, 40)
    for why in dict.fromkeys(origin.left_out.values()):
        yield "Left out", f"{listing(name for name, own in origin.left_out.items() if own == why)}: {why}"
    if data.missing_values:
        share = percent(data.missing_values / data.rows / len(data.features))
        marker = f" or {origin.missing}" if origin.missing else ""
        yield "Missing", f"{data.missing_values:,} values ({share}) are empty, NaN{marker}"
    if origin.weight:
        yield "Weights", f"{origin.weight}, in training and in scoring"
    if data.negative_weights:
        yield "Weights", f"{data.negative_weights:,} are negative: scored, but left out of training"
    if data.duplicates:
        assumed = {
            "together": "taken for copies, which share a fold (--duplicates apart parts them)",
            "apart": "taken for separate events that are equal by chance (--duplicates together if they are copies)",
        }
        yield "Duplicates", f"{data.duplicates:,} rows equal an earlier row: {assumed[data.duplicates_are]}"


def _folds(setup: Setup) -> str:
    splits, origin = setup.splits, setup.data.origin
    words = f"{splits.folds} folds" if splits.folds > 1 else f"{percent(splits.test_share)} held out"
    if splits.repeats > 1:
        words += f" × {splits.repeats} repeats"
    if origin.time:
        return f"{words}, forward in {origin.time}"
    if origin.fold_by:
        return f"{words} by {origin.fold_by} % {splits.folds}"
    return f"{words} by {origin.group}" if origin.group else words
