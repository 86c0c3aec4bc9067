"""The command that scores files with a saved model."""

from pathlib import Path

import click
from click import option

from higgs_tune.cli import data_options
from higgs_tune.cli.repeats import Command
from higgs_tune.cli.saved_model import open_model
from higgs_tune.cli.types import PATH, SHARE, together

_ABOVE_ZERO = click.FloatRange(0, min_open=True)
another_cut = together(
    option("--cut", type=float, metavar="VALUE", help="Call signal above this score, in place of the saved cut."),
    option("--fn-cost", type=_ABOVE_ZERO, metavar="N", help="Cut where a missed signal costs N false alarms."),
    option("--at-fpr", type=SHARE, metavar="SHARE", help="Cut where this share of background passes."),
)


@click.command(cls=Command)
@click.argument("folder", metavar="DIR", type=PATH)
@click.argument("files", metavar="FILE", nargs=-1, required=True)
@option("--out", type=PATH, metavar="FILE", required=True, help="The .csv, .parquet or .root file to write.")
@option("--format", "layout", type=click.Choice(["table", "aicrowd", "kaggle"]), default="table")
@another_cut
@option("--missing", metavar="VALUE", help="The marker of a missing value, or none, if not the sweep's.")
@data_options.tree
@data_options.date_format
def predict(
    folder: Path,
    files: tuple[str, ...],
    out: Path,
    layout: str,
    cut: float | None,
    fn_cost: float | None,
    at_fpr: float | None,
    missing: str | None,
    tree: str | None,
    date_format: str | None,
) -> None:
    """Score a file of any size with a run's model. Columns are matched by name."""
    from higgs_tune.commands.predict import describe_counts, predict_files
    from higgs_tune.files import is_stream

    model = open_model(folder, cut, fn_cost, at_fpr, missing)
    counts = predict_files(model, files, out, layout, tree, date_format)
    wrote = f"Wrote {counts.rows:,} rows to {out}; {counts.signal:,} are called signal, at the cut {model.cut:.4g}."
    click.echo("\n".join([wrote, *describe_counts(model, counts)]), err=is_stream(out))
