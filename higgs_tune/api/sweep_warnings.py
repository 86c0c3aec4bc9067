"""Raises the flags and notes of the command line as warnings."""

from collections.abc import Iterable, Iterator

from higgs_tune.api.advice import in_python
from higgs_tune.caller_warnings import warn_caller
from higgs_tune.errors import listing
from higgs_tune.runs.result import DIVERGED, Data, Flag, Result
from higgs_tune.search.space import show_params

# These leave the score valid, and would fire on most searches that replace a GridSearchCV.
_ADVISORY_FLAGS = ("edge", "duplicates")


def warn_about_data(data: Data, flags: Iterable[Flag]) -> None:
    """Warn about what is known before the first fit."""
    for message in (*_describe_data(data), *(flag.text for flag in flags)):
        warn_caller(in_python(message))


def warn_about_result(result: Result, data_flags: Iterable[Flag], replaces_grid_search: bool = False) -> None:
    """Warn about the flags of `result`, except `data_flags`, which `warn_about_data` has raised."""
    raised_messages = {in_python(flag.text) for flag in data_flags}
    skipped_types: set[str] = set()
    if replaces_grid_search:
        skipped_types.update(_ADVISORY_FLAGS)
        if result.metric.name == "recall_score":  # no model can beat a constant at plain recall
            skipped_types.add("constant")
    for flag in result.flags:
        if flag.kind not in skipped_types and flag.text not in raised_messages:
            warn_caller(flag.text)


def warn_about_diverged_cells(result: Result) -> None:
    names = [show_params(cell.params) for cell in result.cells if cell.state == DIVERGED]
    if names:
        warn_caller(f"Diverged, and cannot win: {listing(names, 2)}.")


def _describe_data(data: Data) -> Iterator[str]:
    dropped_columns = data.origin.left_out
    for reason in dict.fromkeys(dropped_columns.values()):
        names = listing(repr(name) for name in dropped_columns if dropped_columns[name] == reason)
        yield f"Left out of the features: {names}: {reason}."
    if data.negative_weights:
        yield f"{data.negative_weights:,} values of sample_weight are negative: scored, but left out of training."
