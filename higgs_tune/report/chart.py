"""A figure as plain data. `drawing.py` lays it out, once for the page and for saved files alike."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

# Okabe and Ito's colours, which colour-blind readers can tell apart. They stand out on white and on black.
BLUE, ORANGE, GREEN, PINK, YELLOW, GREY = "#1580c4", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#8c8c8c"
INK = "currentColor"
COLOURS = (BLUE, GREEN, PINK, YELLOW, GREY)  # orange marks the winner and the saved cut
CLASS_COLOURS = {"signal": ORANGE, "background": BLUE}

Scale = Literal["linear", "log", "logit"]


@dataclass(frozen=True)
class ChartAxis:
    title: str
    scale: Scale = "linear"
    limits: tuple[float, float] | None = None  # what lies beyond them is drawn on them
    names: Sequence[str] = ()  # of the positions 0, 1, 2 and so on, which run down a vertical axis
    percent: bool = False
    whole: bool = False


@dataclass(frozen=True, eq=False)
class Mark:
    """A NaN parts one line or area from the next."""

    kind: Literal["line", "dashed", "area", "dots"]
    x: ArrayLike
    y: ArrayLike
    colour: str = BLUE
    label: str = ""  # in the legend
    size: float = 1.6  # of a line or a dot, in pixels
    opacity: float = 1.0


@dataclass(frozen=True)
class Chart:
    x: ChartAxis
    y: ChartAxis
    marks: Sequence[Mark]
    words: Sequence[tuple[float, float, str]] = ()


def _pieces(*corners: ArrayLike) -> np.ndarray:
    return np.column_stack(np.broadcast_arrays(*corners, np.nan)).ravel()


def segments(x0: ArrayLike, x1: ArrayLike, y0: ArrayLike, y1: ArrayLike, colour: str = INK, label: str = "") -> Mark:
    x0, x1, y0, y1 = np.broadcast_arrays(x0, x1, y0, y1)
    return Mark("line", _pieces(x0, x1), _pieces(y0, y1), colour, label, size=1.2)


def boxes(
    x0: ArrayLike, x1: ArrayLike, y0: ArrayLike, y1: ArrayLike, colour: str = BLUE, label: str = "", opacity: float = 1
) -> Mark:
    x0, x1, y0, y1 = np.broadcast_arrays(x0, x1, y0, y1)
    return Mark("area", _pieces(x0, x1, x1, x0), _pieces(y0, y0, y1, y1), colour, label, opacity=opacity)


def tiles(chosen: np.ndarray, colour: str, opacity: float, label: str = "") -> Mark:
    """The chosen squares of a matrix, on two axes of names."""
    row, column = np.nonzero(chosen)
    return boxes(column - 0.48, column + 0.48, row - 0.48, row + 0.48, colour, label, opacity)


def steps(edges: ArrayLike, heights: ArrayLike, colour: str, label: str, filled: bool = False) -> Mark:
    x, y = np.repeat(edges, 2), np.pad(np.repeat(heights, 2), 1)
    return Mark("area", x, y, colour, label, opacity=0.35) if filled else Mark("line", x, y, colour, label)


def bar_chart(title: str, names: str, values: dict[str, float], errors: Sequence[float] = ()) -> Chart:
    """Of shares if there are no errors."""
    lengths, rows = np.array(list(values.values())), np.arange(len(values))
    marks = [boxes(0, lengths, rows - 0.35, rows + 0.35)]
    if errors:
        marks.append(segments(lengths - errors, lengths + errors, rows, rows))
    return Chart(ChartAxis(title, percent=not errors), ChartAxis(names, names=list(values)), marks)
