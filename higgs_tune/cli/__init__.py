"""The command line. Commands import what they need when they run, so that --help is quick."""

import atexit
import gc
from collections.abc import Mapping, Sequence
from typing import Any

import click

from higgs_tune import __version__
from higgs_tune.cli import exporting, predicting, searching, using
from higgs_tune.cli.failures import run_command


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__)
def commands() -> None:
    """Cross-validated hyperparameter sweeps on Ray, for rare signals."""


for command in (
    searching.sweep,
    searching.auto,
    searching.reproduce,
    predicting.predict,
    exporting.export,
    *using.COMMANDS,
):
    commands.add_command(command)


def main() -> None:
    atexit.register(gc.freeze)  # Python's last search for garbage would walk every library, after the work is done
    run_command(commands, "higgs-tune")


def run_script(
    family: Any,
    grid: Mapping[str, Any] | None = None,
    metric: str | None = None,
    fn_cost: float | None = None,
    callbacks: Sequence[Any] = (),
) -> None:
    """Give a script the options of `higgs-tune sweep`, with these as its defaults. It runs on Ray Tune."""
    defaults = {"metric": metric, "fn_cost": fn_cost, "callbacks": callbacks, "engine": "ray"}
    run_command(searching.script_command(family, grid, defaults), None)
