"""What passes a cut, under the weights that the run's metric uses."""

from collections.abc import Iterator

from higgs_tune.report.page import PagePart, Text, TextTable, percent_with_error
from higgs_tune.runs.result import Result
from higgs_tune.scoring.histograms import LOWEST
from higgs_tune.scoring.metrics import YIELDED, Metric


def is_weighted(result: Result) -> bool:
    return result.performance.weighted if result.performance else bool(result.setup.data.origin.weight)


def cells_are_weighted(result: Result, metric: Metric) -> bool:
    """Weights that serve yields alone reach a cell's FPR and FNR only through a tuned cut."""
    if result.setup.data.origin.weight:
        return True
    by_yields = metric.name in YIELDED and metric.tuned
    return by_yields and any(sample.before != sample.rows for sample in result.yields)


def counted_how(result: Result) -> str:
    return "by weight" if is_weighted(result) else "counted in rows"


def saved_rates(result: Result) -> tuple[float, float]:
    """The shares of signal and of background that pass the saved cut."""
    if result.performance:
        return result.performance.points[0].tpr, result.performance.points[0].fpr
    return 1 - result.cut.fnr, result.cut.fpr


def working_points(result: Result) -> Iterator[PagePart]:
    if result.performance is None:
        return
    rows = []
    saved, *others = result.performance.points
    for point in [saved, *(other for other in others if other.tpr > 1e-9 and other.cut != LOWEST)]:
        rates = (point.tpr, point.tpr_error), (point.fpr, point.fpr_error), (point.precision, point.precision_error)
        cut = "none" if point.cut == LOWEST else f"{point.cut:.5g}"
        rows.append([point.name, cut, *(percent_with_error(*rate) for rate in rates)])
    yield TextTable(("working point", "cut", "signal efficiency", "background efficiency", "precision"), rows)
    words = (
        "A row passes if its score is above the cut. An efficiency is the share of a class that passes, and precision"
    )
    words += (
        f" the share of signal in what passes. All are of held-out rows, {counted_how(result)}, ± one standard error."
    )
    yield Text(f"{words} To use another cut, pass it to predict with --cut.", "note")
