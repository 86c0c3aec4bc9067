"""Figures of the search. A stopped cell is placed by its gap to the winner on the folds that they share."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from higgs_tune.errors import listing
from higgs_tune.report.chart import (
    BLUE,
    COLOURS,
    GREY,
    ORANGE,
    YELLOW,
    Chart,
    ChartAxis,
    Mark,
    bar_chart,
    segments,
    tiles,
)
from higgs_tune.report.influence import influences, is_numeric, levels
from higgs_tune.report.page import PagePart, Picture, Text, rounded
from higgs_tune.report.ranking_table import varying_axes
from higgs_tune.runs.result import COMPLETE, CellResult
from higgs_tune.scoring.metrics import Metric
from higgs_tune.search.space import show_value
from higgs_tune.selection.flags import makes_no_difference

_MOST_DOTS = 1500
_MOST_LINES = 200
_MOST_TILES = 60  # along each side


class Search:
    """The cells that did not diverge, with the winner first."""

    def __init__(self, ranked: Sequence[CellResult], metric: Metric) -> None:
        self.cells = [cell for cell in ranked if cell.mean is not None]
        self.metric, self.winner, self.axes = metric, ranked[0], varying_axes(self.cells)
        if len(self.winner.members) > 1:  # a blend's size is shown among its parameters, but was not searched
            self.axes = varying_axes(self.cells[1:])
        self.levels = {axis: levels(self.cells, axis) for axis in self.axes}
        self.complete = np.array([cell.state == COMPLETE for cell in self.cells])
        self.behind = metric.sign * np.array([cell.less(self.winner) for cell in self.cells])
        # How far behind a plot reaches, so that a few wild cells do not flatten it.
        self.reach = max(4 * float(np.median(self.behind)), 3 * (self.winner.se or 0)) or np.inf
        self.scores = (self.winner.mean or 0) + metric.sign * self.behind.clip(max=self.reach)

    @cached_property
    def influences(self) -> dict[str, float]:
        return influences(self.cells, self.axes, self.behind)

    def parts(self) -> Iterator[PagePart]:
        if self.influences:
            leading = [f"{axis} ({share:.0%})" for axis, share in self.influences.items() if share >= 0.1]
            yield Text(f"What mattered most: {listing(leading or list(self.influences)[:1])}.")
            caption = "How much each hyperparameter decides whether a cell is among the best, by PED-ANOVA."
            caption += " The shares add up to 100%, also where all cells are close."
            caption += " With so few cells they are rough." * (len(self.cells) < 50)
            chart = bar_chart("share of the importance", "hyperparameter", self.influences)
            yield Picture("hyperparameters", "Which hyperparameters mattered", caption, chart)
        yield from self.grid()
        yield from self.by_axis()
        if len(self.cells) > 1 and self.winner.folds > 1:
            yield self._race()

    def next_steps(self) -> str:
        """For a winner that lies on no edge."""
        if self.winner.members:
            return "More rows or better features usually gain more than a larger --budget."
        flat = [
            axis
            for axis in self.axes
            if axis in self.winner.params and makes_no_difference(axis, self.cells, self.metric)
        ]
        open_axes = [axis for axis in self.influences or self.axes if axis not in flat]
        words = (
            f"Another value of {listing(flat)} does as well as the winner's, so pushing there is unlikely to help. "
            * bool(flat)
        )
        if self.complete.all() and all(cell.tied for cell in self.cells) and self.axes:
            return f"{words}No cell can be told from the winner: try other features, more rows or another family."
        if open_axes:
            return f"{words}Try more values of {open_axes[0]} near the winner's, with --set."
        return f"{words}Vary other hyperparameters with --set, or try `higgs-tune auto`."

    def by_axis(self) -> Iterator[Picture]:
        shown = slice(None, None, 1 + len(self.cells) // _MOST_DOTS)
        for number, name in enumerate(self.influences or self.axes, 1):
            axis, x = self._along(name, spread=True)
            caption = f"Each dot is a cell{', of a sample' * (shown.step > 1)}." + self._footing()
            chart = Chart(axis, self._score_axis(), self._dots(x, shown))
            yield Picture(f"axis-{number}", f"{self.metric.name} against {name}", caption, chart)

    def grid(self) -> Iterator[Picture]:
        """Two hyperparameters together, where most of their pairs were tried."""
        sizes = {axis: len(values) for axis, (values, _) in self.levels.items()}
        pair = sorted(list(self.influences or self.axes)[:2], key=lambda axis: -sizes[axis])
        if len(pair) < 2:
            return
        across, down = pair
        pairs = set(zip(self.levels[across][1].tolist(), self.levels[down][1].tolist(), strict=True))
        if 2 * len(pairs) < sizes[across] * sizes[down]:
            return
        name = "degree-lambda" if set(pair) == {"degree", "lambda"} else "grid"
        if len(self.axes) == 2 and sizes[down] <= len(COLOURS) and is_numeric(self.levels[across][0]):
            caption = f"Each line joins the cells that differ in {across} alone." + self._footing()
            yield Picture(name, f"{across} and {down}", caption, self._lines(across, down))
        elif sizes[across] <= _MOST_TILES:
            caption = (
                f"How far the best cell of each pair is behind the winner in {self.metric.title}, on the same folds."
            )
            yield Picture(name, f"{across} and {down}", caption, self._heat_map(across, down))

    def _score_axis(self) -> ChartAxis:
        return ChartAxis(f"{self.metric.name} ({'lower' if self.metric.sign > 0 else 'higher'} is better)")

    def _footing(self) -> str:
        words = " A stopped cell is placed by its gap to the winner on the few folds it ran, so it scatters more."
        return words * (not self.complete.all()) + " The winner's bar is its standard error." * bool(self.winner.se)

    def _along(self, name: str, spread: bool = False) -> tuple[ChartAxis, np.ndarray]:
        """With `spread`, cells that share one of a few values stand side by side."""
        values, positions = self.levels[name]
        if not is_numeric(values) or (spread and len(values) <= 8):
            offsets = np.random.default_rng(0).uniform(-0.25, 0.25, len(positions)) * (len(positions) > len(values))
            offsets[0] = 0
            return ChartAxis(name, names=[show_value(value) for value in values]), positions + offsets
        wide = 0 < 30 * values[0] <= values[-1]
        whole = all(type(value) is int for value in values)
        return ChartAxis(name, "log" if wide else "linear", whole=whole), np.array(values, float)[positions]

    def _dots(self, x: np.ndarray, shown: slice) -> list[Mark]:
        beyond = self.behind > self.reach
        groups = {
            "stopped early": (~self.complete & ~beyond, GREY),
            "ran on every fold": (self.complete & ~beyond, BLUE),
            "worse than the axis shows": (beyond, YELLOW),
        }
        marks = []
        for label, (own, colour) in groups.items():
            if own[shown].any():
                marks.append(Mark("dots", x[shown][own[shown]], self.scores[shown][own[shown]], colour, label, 5, 0.75))
        return marks + self._winner_marks(x[0])

    def _winner_marks(self, x: float) -> list[Mark]:
        score, error = self.scores[0], self.winner.se or 0
        return [segments(x, x, score - error, score + error, ORANGE), Mark("dots", [x], [score], ORANGE, "winner", 10)]

    def _lines(self, across: str, series: str) -> Chart:
        (axis, x), (values, members) = self._along(across), self.levels[series]
        marks = []
        for member, (value, colour) in enumerate(zip(values, COLOURS, strict=False)):
            own = np.flatnonzero(members == member)
            own = own[x[own].argsort()]
            scores = np.where(self.behind[own] > self.reach, np.nan, self.scores[own])
            marks.append(Mark("line", x[own], scores, colour, f"{series}={show_value(value)}"))
            marks.append(Mark("dots", x[own], scores, colour, size=5))
        beyond = self.behind > self.reach
        if beyond.any():
            marks.append(Mark("dots", x[beyond], self.scores[beyond], YELLOW, "worse than the axis shows", 5))
        return Chart(axis, self._score_axis(), marks + self._winner_marks(x[0]))

    def _heat_map(self, across: str, down: str) -> Chart:
        (columns, column), (rows, row) = self.levels[across], self.levels[down]
        best = np.full((len(rows), len(columns)), np.nan)
        np.fmin.at(best, (row, column), self.behind.clip(0))
        bounds = np.unique(np.nanquantile(best, [0.1, 0.3, 0.6, 1]))
        marks, lower = [], -np.inf
        for bound, opacity in zip(bounds, (1, 0.6, 0.3, 0.1), strict=False):
            label = f"within {rounded(float(f'{bound:.2g}'), bound)}" if bound < bounds[-1] or lower < 0 else "further"
            marks.append(tiles((best > lower) & (best <= bound), BLUE, opacity, label))
            lower = bound
        marks.append(Mark("dots", column[:1], row[:1], ORANGE, "winner", 10))
        x, y = (
            ChartAxis(name, names=list(map(show_value, values))) for name, values in ((across, columns), (down, rows))
        )
        return Chart(x, y, marks)

    def _running_gap(self, cell: CellResult) -> np.ndarray:
        """It ends where the table says, with both cells' cuts tuned on the same folds."""
        gaps = cell.running_mean - self.winner.running_mean[: cell.folds]
        return np.asarray(self.metric.sign * (gaps - gaps[-1] + cell.less(self.winner)))

    def _race(self) -> Picture:
        shown = self.cells[1 :: 1 + len(self.cells) // _MOST_LINES]
        marks, opacity = [], 0.45 if len(shown) > 30 else 0.8
        for complete, colour, label in ((False, GREY, "stopped early"), (True, BLUE, "ran on every fold")):
            own = [cell for cell in shown if (cell.state == COMPLETE) == complete]
            gaps = list(map(self._running_gap, own))
            if own:
                x = np.concatenate([np.arange(1, cell.folds + 2) for cell in own])
                y = np.concatenate([np.append(gap, np.nan) for gap in gaps]).clip(-self.reach, self.reach)
                ends = np.flatnonzero(np.isnan(y)) - 1
                line = Mark("line", np.where(np.isnan(y), np.nan, x), y, colour, size=0.8, opacity=opacity)
                marks += [line, replace(line, kind="dots", x=x[ends], y=y[ends], label=label, size=5, opacity=0.8)]
        marks.append(Mark("line", [1, self.winner.folds], [0, 0], ORANGE, "winner", 2))
        caption = (
            f"Each line is a cell{', of a sample' * (len(shown) < len(self.cells) - 1)}: how far its mean so far is"
        )
        caption += " behind the winner's. A dot marks its last fold. Far outliers are drawn on the edge."
        chart = Chart(ChartAxis("folds scored", whole=True), ChartAxis(f"{self.metric.name} behind the winner"), marks)
        return Picture("race", "The cells fold by fold", caption, chart)
