"""Yields at the saved cut, and the background's shape in each spectator."""

from collections.abc import Iterator

from higgs_tune.report.chart import BLUE, ORANGE, Chart, ChartAxis, steps
from higgs_tune.report.page import PagePart, Picture, Text, TextTable, chance, percent, rounded, with_error
from higgs_tune.runs.result import Result


def yield_table(result: Result, most: int | None = None) -> Iterator[PagePart]:
    rows = []
    for sample in result.yields[:most]:
        kept = percent(sample.after / sample.before if sample.before else None)
        yields = rounded(sample.before), with_error(sample.after, sample.error)
        rows.append((sample.file, "signal" if sample.signal else "background", f"{sample.rows:,}", *yields, kept))
    if rows:
        yield TextTable(("sample", "class", "rows", "yield", "at the cut ± MC error", "kept"), rows)
    if len(rows) < len(result.yields):
        yield Text(f"The report has the yields of {len(result.yields) - len(rows)} more samples.", "note")


def spectator_lines(result: Result) -> Iterator[Text]:
    for name, shape in result.spectators.items():
        if shape is None:
            yield Text(f"Spectator {name}: the cut passes all background or none, so there are no shapes to compare.")
        else:
            words = (
                f"the cut moves the background's shape by {shape.distance:.2g} (Kolmogorov-Smirnov, {chance(shape.p)})"
            )
            yield Text(f"Spectator {name}: {words}.")


def spectator_pictures(result: Result) -> Iterator[Picture]:
    for number, (name, shape) in enumerate(result.spectators.items(), 1):
        if shape:
            marks = [
                steps(shape.edges, shape.before, BLUE, "before the cut", filled=True),
                steps(shape.edges, shape.after, ORANGE, "after the cut"),
            ]
            chart = Chart(ChartAxis(name), ChartAxis("share of the background", percent=True), marks)
            caption = f"The background's shape in {name} before and after the saved cut. The end bins hold the tails."
            yield Picture(f"spectator-{number}", f"Background in {name}", caption, chart)
