"""Pages and progress in the terminal."""

import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from rich import box, progress, table, text
from rich.console import Console

from higgs_tune.files import escape_surrogates, writing_through
from higgs_tune.report.html import render_page, write_figures
from higgs_tune.report.page import Page, PagePart, Text, TextTable
from higgs_tune.report.setup_table import setup_table
from higgs_tune.runs.artifacts import REPORT, delete_figure_files, get_figure_directory
from higgs_tune.runs.folder import SUMMARY
from higgs_tune.runs.result import Flag, Setup
from higgs_tune.search.loop import Watcher
from higgs_tune.search.units import Round, Unit
from higgs_tune.streams import make_tolerant

_STYLES = {"plain": "", "heading": "bold underline", "verdict": "bold", "flag": "yellow", "note": "dim"}


def _literal(words: str, style: str = "") -> text.Text:
    """A user's text can neither style the output nor move the cursor."""
    return text.Text(re.sub(r"[\x00-\x1f\x7f-\x9f]", "\N{REPLACEMENT CHARACTER}", escape_surrogates(words)), style)


class Terminal(Watcher):
    def __init__(self) -> None:
        stdout = make_tolerant(sys.stdout)
        self.console = Console(file=stdout, highlight=False, width=None if stdout.isatty() else 120)
        self._bar: progress.Progress | None = None

    def show(self, parts: Iterable[PagePart]) -> None:
        for part in parts:
            if isinstance(part, Text):
                line = _literal(("! " if part.kind == "flag" else "") + part.text, _STYLES[part.kind])
                self.console.print(line, soft_wrap=True)
            elif isinstance(part, TextTable):
                lines = box.SIMPLE_HEAD if part.header else None
                shown = table.Table(
                    show_header=bool(part.header), box=lines, pad_edge=False, show_edge=False, collapse_padding=True
                )
                for name in part.header or [""] * len(part.rows[0]):
                    shown.add_column(_literal(name), overflow="fold")
                for row in part.rows:
                    shown.add_row(*map(_literal, row))
                self.console.print(shown)

    def publish(self, page: Page, path: Path, figures: bool, shown: Iterable[PagePart] | None = None) -> None:
        """Show a page and write it as HTML. The figures of a different page that it replaces are deleted."""
        self.show(shown or page.parts)
        html = escape_surrogates(render_page(page)).encode()
        figure_directory = get_figure_directory(path)
        # The figures of a run's own report are deleted when its result changes, not when it is rendered again.
        is_run_report = path.name == REPORT and path.with_name(SUMMARY).exists()
        if not is_run_report and not (path.is_file() and path.read_bytes() == html):
            delete_figure_files(figure_directory)
        with writing_through(path) as partial:
            partial.write_bytes(html)
        self.note(f"The page is {path}.")
        if figures:
            write_figures(figure_directory, page)
            self.note(f"Its figures are in {figure_directory}, as PNG and PDF.")

    def began(self, setup: Setup, flags: Sequence[Flag]) -> None:
        self.show([setup_table(setup), *(Text(flag.text, "flag") for flag in flags if flag.kind == "leak"), Text("")])

    def note(self, text: str) -> None:
        self.show([Text(text)])

    def show_progress(self, title: str, done: float, total: float) -> None:
        if self._bar is None:
            columns = (
                progress.TextColumn("{task.description}", markup=False),
                progress.BarColumn(),
                progress.TaskProgressColumn(),
            )
            self._bar = progress.Progress(
                *columns,
                progress.TimeRemainingColumn(),
                "left",
                console=self.console,
                transient=True,
                refresh_per_second=2,
                speed_estimate_period=600,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._bar.add_task(title)
            self._bar.start()
        if not done:
            self._bar.reset(self._bar.task_ids[0])
        self._bar.update(self._bar.task_ids[0], description=title, completed=done, total=total)

    def round_started(self, current: Round) -> None:
        units = current.units
        self._title = f"{current.title}: {len(current.alive):,} cells, {len(units):,} fits"
        self._done, self._total = 0.0, sum(unit.effort for unit in units)
        if not self.console.is_terminal and current.stop_at is None:
            self.note(self._title)
        self.show_progress(self._title, 0, self._total)

    def unit_done(self, unit: Unit) -> None:
        self._done += unit.effort
        self.show_progress(self._title, self._done, self._total)

    def ended(self) -> None:
        if self._bar is not None:
            self._bar.stop()
            self._bar = None
