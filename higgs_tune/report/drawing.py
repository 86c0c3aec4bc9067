"""Lays a chart out as strokes and labels in pixels, from the top left. The legend has its own rows, above the data."""

from dataclasses import dataclass, field, replace

import numpy as np

from higgs_tune.report.axes import Ruler, shortened
from higgs_tune.report.chart import GREY, Chart, Mark, boxes, segments

WIDTH, FONT = 430, 12
_LETTER = 6.9  # the mean width of one, in a wide font
_LINE = 17
_PLOT_HEIGHT = 220


@dataclass(frozen=True)
class Label:
    x: float
    y: float  # of its middle
    text: str
    anchor: str = "middle"
    turn: int = 0  # degrees, anticlockwise
    size: int = FONT


@dataclass
class Drawing:
    height: float = 0
    marks: list[Mark] = field(default_factory=list)
    labels: list[Label] = field(default_factory=list)


def pieces(mark: Mark) -> list[np.ndarray]:
    """Each unbroken run of a mark's points, as rows of x and y."""
    points = np.column_stack([mark.x, mark.y])
    gaps = np.isnan(points).any(axis=1)
    runs = np.split(points[~gaps], np.flatnonzero(gaps) - np.arange(gaps.sum()))
    return [run for run in runs if len(run)]


def lay_out(chart: Chart, title: str, stamp: str) -> Drawing:
    """`stamp` names the data."""
    drawing = Drawing(labels=[Label(4, 11, shortened(title, 52), "start", size=FONT + 2)])
    across = Ruler.around(chart.x, np.concatenate([np.ravel(mark.x) for mark in chart.marks]))
    up = Ruler.around(chart.y, np.concatenate([np.ravel(mark.y) for mark in chart.marks]))
    top = _legend(drawing, chart)
    height = max(_LINE * len(chart.y.names), 120) if chart.y.names else _PLOT_HEIGHT
    left = 30 + _LETTER * max((len(words) for _, words in up.ticks()), default=0)
    right, bottom = WIDTH - 22, top + height

    def x_at(share: np.ndarray | float) -> np.ndarray:
        return np.asarray(left + share * (right - left))

    def y_at(share: np.ndarray | float) -> np.ndarray:
        return np.asarray(top + height * (share if chart.y.names else 1 - share))

    for share, words in up.ticks():
        y = float(y_at(share))
        drawing.labels.append(Label(left - 6, y, words, "end"))
        if not chart.y.names:
            drawing.marks.append(replace(segments(left, right, y, y, GREY), opacity=0.2))
    ticks = [(float(x_at(share)), words) for share, words in across.ticks()]
    below = _lower_ticks(drawing, ticks, bottom, bool(chart.x.names))
    drawing.marks.append(Mark("line", [left, left, right], [top, bottom, bottom], GREY, size=1))
    for mark in chart.marks:
        drawing.marks.append(replace(mark, x=x_at(across.share(mark.x)), y=y_at(up.share(mark.y))))
    for x, y, words in chart.words:
        drawing.labels.append(Label(float(x_at(across.share(x))), float(y_at(up.share(y))), words))

    x_title = shortened(chart.x.title, 58)
    drawing.labels += [
        Label(min((left + right) / 2, WIDTH - _LETTER * len(x_title) / 2), below + 10, x_title),
        Label(9, top + height / 2, shortened(chart.y.title, 42), turn=90),
        Label(WIDTH - 4, below + 28, shortened(stamp, 70), "end", size=FONT - 2),
    ]
    drawing.height = round(below + 38)
    return drawing


def _legend(drawing: Drawing, chart: Chart) -> float:
    """Returns where the plot may start."""
    x, y = 4.0, 14.0
    for number, mark in enumerate(mark for mark in chart.marks if mark.label):
        words = shortened(mark.label, 50)
        width = 32 + _LETTER * len(words)
        if not number or x + width > WIDTH + 10:
            x, y = 4, y + _LINE
        if mark.kind == "area":
            key = boxes(x, x + 16, y - 5, y + 5)
        else:
            key = Mark("dots", [x + 8], [y]) if mark.kind == "dots" else segments(x, x + 16, y, y)
        drawing.marks.append(replace(mark, x=key.x, y=key.y))
        drawing.labels.append(Label(x + 21, y, words, "start"))
        x += width
    return y + 20


def _lower_ticks(drawing: Drawing, ticks: list[tuple[float, str]], bottom: float, named: bool) -> float:
    """Crowded names are turned, and crowded numbers left out. Returns where they end."""
    longest = _LETTER * max((len(words) for _, words in ticks), default=0)
    turned = named and len(ticks) > 1 and longest > ticks[1][0] - ticks[0][0]
    free = 0.0
    for x, words in ticks:
        half = FONT / 2 if turned else _LETTER * len(words) / 2 + 3 * (not named)
        if x - half >= free:
            free = x + half
            drawing.marks.append(segments(x, x, bottom, bottom + 4, GREY))
            middle = min(x, WIDTH - half)
            drawing.labels.append(
                Label(x, bottom + 7, words, "end", 90) if turned else Label(middle, bottom + 14, words)
            )
    return bottom + (longest + 12 if turned else 23)


def svg_path(mark: Mark) -> str:
    if mark.kind == "dots":  # a round cap on a stroke of no length
        points = np.column_stack([mark.x, mark.y]).round()
        return "".join(dict.fromkeys(f"M{x:g} {y:g}h0" for x, y in points[np.isfinite(points).all(axis=1)].tolist()))
    runs = []
    for run in pieces(mark):
        runs.append("M" + " ".join(f"{value:g}" for value in run.round(1).ravel().tolist()))
    return "".join(runs)
