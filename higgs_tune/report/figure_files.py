"""A page's figures as PNG and PDF, for papers. Only this needs matplotlib."""

import warnings
from pathlib import Path

import matplotlib.style
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure

from higgs_tune.files import escape_surrogates, replacing
from higgs_tune.report.chart import INK
from higgs_tune.report.drawing import WIDTH, Drawing, lay_out, pieces
from higgs_tune.report.page import Page, Picture
from higgs_tune.runs.artifacts import FIGURE_FORMATS, delete_figure_files, record_figure_files

# A column name with dollar signs is not a formula.
_STYLE = {"text.parse_math": False, "pdf.fonttype": 42}
_ALIGNMENTS = {"start": "left", "middle": "center", "end": "right"}


def write_figures(directory: Path, page: Page) -> None:
    """Replace the figures that higgs-tune wrote to `directory` before. Other files are kept."""
    pictures = [part for part in page.parts if isinstance(part, Picture)]
    delete_figure_files(directory)
    record_figure_files(directory, [f"{picture.name}.{suffix}" for picture in pictures for suffix in FIGURE_FORMATS])
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():  # type: ignore[list-item]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        for picture in pictures:
            figure = _figure(lay_out(picture.chart, picture.title, page.stamp))
            for suffix in FIGURE_FORMATS:
                with replacing(directory / f"{picture.name}.{suffix}") as partial:
                    figure.savefig(partial, format=suffix, dpi=200)


def _figure(drawing: Drawing) -> Figure:
    """A pixel of the drawing is a point of the figure."""
    figure = Figure(figsize=(WIDTH / 72, drawing.height / 72))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, WIDTH), ylim=(drawing.height, 0))
    axes.set_axis_off()
    for order, mark in enumerate(drawing.marks):
        style = {"color": "black" if mark.colour == INK else mark.colour, "alpha": mark.opacity, "zorder": order}
        if mark.kind == "dots":
            axes.plot(mark.x, mark.y, "o", markersize=mark.size, markeredgewidth=0, **style)  # type: ignore[arg-type]
        elif mark.kind == "area":
            axes.add_collection(PolyCollection(pieces(mark), linewidths=0, **style))  # type: ignore[arg-type]
        else:
            dashes = "--" if mark.kind == "dashed" else "-"
            axes.add_collection(LineCollection(pieces(mark), linewidths=mark.size, linestyles=dashes, **style))  # type: ignore[arg-type]
    for label in drawing.labels:
        place = {"ha": _ALIGNMENTS[label.anchor], "va": "center", "rotation": label.turn, "rotation_mode": "anchor"}
        text = escape_surrogates(label.text)
        axes.text(label.x, label.y, text, place, size=0.93 * label.size, zorder=len(drawing.marks))
    return figure
