"""A page as one HTML file that needs no network."""

import base64
import hashlib
from importlib.resources import files
from pathlib import Path

from higgs_tune.files import write_text
from higgs_tune.report.drawing import WIDTH, lay_out, svg_path
from higgs_tune.report.page import Page


def render_page(page: Page) -> str:
    import jinja2

    script = files(__package__).joinpath("page.js").read_text("utf-8")
    loader = jinja2.PackageLoader(__package__, ".")
    templates = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    return templates.get_template("page.html.jinja").render(
        page=page,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        width=WIDTH,
        lay_out=lay_out,
        svg_path=svg_path,
    )


def write_page(path: Path, page: Page) -> None:
    write_text(path, render_page(page))


def write_figures(folder: Path, page: Page) -> None:
    from higgs_tune.report import figure_files

    figure_files.write_figures(folder, page)
