"""The command that writes a saved model as an ONNX file."""

from pathlib import Path

import click

from higgs_tune.cli.repeats import Command
from higgs_tune.cli.types import PATH


@click.command(cls=Command)
@click.argument("folder", metavar="DIR", type=PATH)
@click.option("--out", type=PATH, metavar="FILE", required=True, help="The .onnx file to write.")
def export(folder: Path, out: Path) -> None:
    """Write a run's model as one ONNX file. It goes from raw columns to score and prediction."""
    from higgs_tune.commands.export import export_model
    from higgs_tune.runs.artifacts import validate_output_path

    validate_output_path(out)
    click.echo(export_model(folder, out))
