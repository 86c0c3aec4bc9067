"""Excel and OpenDocument workbooks, through python-calamine."""

import csv
import datetime
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from higgs_tune.data.delimited import Delimited
from higgs_tune.data.table import Source
from higgs_tune.errors import InputError, listing


def open_workbook(source: Source, missing: str | None) -> Delimited:
    """Open one sheet by way of a temporary CSV file: a sheet has titles and mixed columns, as a text file does."""
    directory = TemporaryDirectory(prefix="higgs-tune-")
    csv_path = Path(directory.name, "sheet.csv")
    try:
        with source.path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            sheet = _select_sheet(workbook, source)
    except CalamineError as error:
        raise InputError(f"{source.name} cannot be read as a workbook: {error}") from None
    with csv_path.open("w", encoding="utf-8", newline="") as csv_file:
        csv.writer(csv_file).writerows(map(_format_cell, row) for row in sheet.iter_rows())
    converted = replace(source, path=csv_path, unpacked=directory, archive=source.container)
    return Delimited(converted, missing, is_sheet=True)


def _select_sheet(workbook: CalamineWorkbook, source: Source) -> CalamineSheet:
    if source.tree:
        names = [source.tree] if source.tree in workbook.sheet_names else []
    else:
        names = [sheet.name for sheet in workbook.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
    sheets = [workbook.get_sheet_by_name(name, load_merged_cells=False) for name in names]
    sheets = [sheet for sheet in sheets if sheet.height]
    if len(sheets) == 1:
        return sheets[0]
    if names and not sheets:
        raise InputError(f"{source.name} is empty")
    raise InputError(f"{source.name} holds the sheets {listing(workbook.sheet_names)}; name one as FILE:SHEET")


def _format_cell(value: Any) -> str:
    if isinstance(value, datetime.timedelta):
        value = value.total_seconds()
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return str(value)
