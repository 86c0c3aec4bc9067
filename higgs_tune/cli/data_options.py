"""The options that say which files to read, and what their columns are for."""

from dataclasses import fields
from typing import TYPE_CHECKING, Any

from click import option

from higgs_tune.cli.types import COUNT, SHARE, together

if TYPE_CHECKING:
    from higgs_tune.data.roles import DataOptions


tree = option("--tree", metavar="NAME", help="The tree of a ROOT file, or a workbook's sheet; or write FILE:TREE.")
date_format = option(
    "--date-format", metavar="FORMAT", help="How dates are written, such as %d/%m/%y, if it is ambiguous."
)
labelling = together(
    option("--label", metavar="COLUMN", help="The label column, where its name does not say so."),
    option("--positive", metavar="VALUE", help="The signal's label.  [default: 1, s, yes; else the rarer class]"),
    option("--weight", metavar="EXPR", multiple=True, help="Event weights: a column or expression. Repeats multiply."),
    tree,
    date_format,
)
columns = together(
    labelling,
    option("--group", metavar="COLUMN", help="Rows with the same value share a fold."),
    option("--drop", metavar="A,B", multiple=True, help="Columns to leave out; * is any text."),
    option("--features", metavar="A,B", multiple=True, help="The only columns to use, such as DER_*."),
    option("--categorical", metavar="A,B", multiple=True, help="Columns of codes, not of amounts."),
    option("--where", metavar="EXPR", multiple=True, help="The rows to use, such as 'nJet >= 2 && MET_pt > 30'."),
    option("--define", metavar="NAME=EXPR", multiple=True, help="A new column, such as 'ratio=Jet_pt[0]/MET_pt'."),
    option("--missing", metavar="VALUE", help="The marker of a missing value, or none.  [default: -999]"),
    option("--rows", type=COUNT, metavar="N", help="Draw a seeded subset of so many rows."),
    option("--signal-fraction", type=SHARE, metavar="SHARE", help="Draw a subset with this share of signal."),
)
classes = together(
    option("--signal", metavar="FILE", multiple=True, help="Signal rows, in place of a file with a label."),
    option("--background", metavar="FILE", multiple=True, help="Background rows, to go with --signal."),
)
data = together(
    option("--data", metavar="FILE", multiple=True, help="A file, folder or glob, or higgs or atlas once fetched."),
    classes,
    columns,
    option("--time", metavar="COLUMN", help="Dates or numbers; each fold trains on earlier rows only."),
    option("--fold-by", metavar="COLUMN", help="Whole numbers whose remainder is the fold; saves each fold's model."),
    option("--spectator", metavar="A,B", multiple=True, help="Not trained on; checked for sculpting."),
)


def marker(given: str) -> str | None:
    return None if given.lower() == "none" else given


def data_options(given: dict[str, Any]) -> DataOptions:
    from higgs_tune.data.roles import DataOptions

    chosen = {item.name: given[item.name] for item in fields(DataOptions) if given.get(item.name) not in (None, ())}
    if "missing" in chosen:
        chosen["missing"] = marker(chosen["missing"])
    return DataOptions(**chosen)
