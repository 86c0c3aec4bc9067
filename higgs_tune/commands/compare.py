"""Finished runs side by side, paired fold by fold where their folds match."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from higgs_tune.commands.rerank import override_metric
from higgs_tune.report.page import PagePart, Text, TextTable, percent, rounded, with_error
from higgs_tune.report.ranking_table import at_which_cut
from higgs_tune.runs.folder import open_scoreboard, read_result
from higgs_tune.runs.result import Result, Setup, plain
from higgs_tune.scoring.metrics import Metric
from higgs_tune.scoring.yield_weights import require_yield_weights
from higgs_tune.search.space import show_params
from higgs_tune.selection.ranking import corrected_error, two_sided_p


def compare_runs(folders: Sequence[Path], changes: dict[str, Any]) -> Iterator[PagePart]:
    """By the first run's metric, with `changes`. Cuts are tuned unless a run was ranked at its family's own."""
    results = [read_result(folder) for folder in folders]
    cut = "own" if any(result.metric.cut == "own" for result in results) else "tuned"
    metric = override_metric(results[0].metric.changed(cut=cut), changes)
    values, rows = [], []
    for folder, result in zip(folders, results, strict=True):
        require_yield_weights(metric, result.setup.data.origin)
        with open_scoreboard(folder, result, metric) as board:
            winner = board.scored(result.winner, result.winner.folds)
        values.append(np.array(winner.scores))
        error = plain(corrected_error(values[-1], result.setup.splits.test_share)) if winner.folds > 1 else None
        against = _paired(results[0].setup, result.setup, values[0], values[-1]) if len(values) > 1 else ""
        rates = f"{percent(winner.fpr)}, {percent(winner.fnr)}"
        rows.append((str(folder), with_error(winner.mean, error), rates, against, _saved(result, metric, error)))
    yield TextTable(
        ("run", f"winner's {metric.name} ± error", "FPR, FNR", "less the first", "saved model (95% interval)"), rows
    )
    for folder, result in zip(folders, results, strict=True):
        simulated = " (SIMULATED events)" * result.setup.data.origin.simulated
        yield Text(f"{folder}{simulated}: {result.setup.family} {show_params(result.winner.params)}")
    words = f"By {metric.title}, where {'lower' if metric.sign > 0 else 'higher'} is better. A winner's score is its"
    words += f" mean over held-out folds{at_which_cut(metric)}. The saved model's has the luck of winning taken out."
    yield Text(f"{words} FPR is the share of background let through, and FNR the share of signal missed.", "note")


def _saved(result: Result, metric: Metric, error: float | None) -> str:
    corrected = result.corrected
    if result.metric.title != metric.title or corrected.mean is None:
        return "–"
    if not result.quotable:
        return "not quotable; see its report"
    return f"{rounded(corrected.mean, error)} ({rounded(corrected.low, error)} to {rounded(corrected.high, error)})"


def _paired(first: Setup, other: Setup, base: np.ndarray, values: np.ndarray) -> str:
    if first.data.fingerprint != other.data.fingerprint:
        return "not paired: other data"
    if any(a != b for a, b in zip(first.splits.fingerprints, other.splits.fingerprints, strict=False)):
        return "not paired: other folds"
    shared = min(len(base), len(values))
    difference = values[:shared] - base[:shared]
    if shared == 1:
        return f"{rounded(difference[0])}, paired on one split"
    error = corrected_error(difference, first.splits.test_share)
    p = two_sided_p(difference.mean(), error, shared - 1)
    return f"{with_error(difference.mean(), float(error))}, paired p = {p:.2g}"
