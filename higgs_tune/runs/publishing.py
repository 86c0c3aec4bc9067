"""Replaces a run's result atomically: after a failure or a kill, the directory holds the old result or the new one."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from higgs_tune.files import read_json
from higgs_tune.models.storage import DESCRIPTION, MODEL_DIRECTORY, model_files
from higgs_tune.runs import format1
from higgs_tune.runs.artifacts import (
    OUT_OF_FOLD,
    PREVIOUS_JOURNAL,
    REPORT,
    get_figure_directory,
    list_derived_files,
    list_figure_files,
)
from higgs_tune.runs.folder import DETAILS, SUMMARY
from higgs_tune.transactions import open_transaction, recover_transaction

MODEL = MODEL_DIRECTORY
_PROVENANCE_KEYS = ("command", "engine", "work")  # of summary.json; no figure shows them


@contextmanager
def publishing(run_directory: Path) -> Iterator[Path]:
    """Yield an empty staging directory. If the block succeeds, its files replace the result in `run_directory`."""
    recover_transaction(run_directory / MODEL)
    with open_transaction(run_directory, index_files=[f"{MODEL}/{DESCRIPTION}", SUMMARY]) as transaction:
        yield transaction.staging_directory
        obsolete_paths = _list_obsolete_files(run_directory, transaction.staging_directory)
        transaction.obsolete_files.update(path.relative_to(run_directory).as_posix() for path in obsolete_paths)


def _list_obsolete_files(run_directory: Path, staging_directory: Path) -> list[Path]:
    """Return the previous result's files that the new result may not replace."""
    paths = [run_directory / name for name in (OUT_OF_FOLD, PREVIOUS_JOURNAL, format1.SET_ASIDE)]
    paths += [run_directory / MODEL / name for name in model_files(run_directory / MODEL)]
    derived_paths = list_derived_files(run_directory)
    if derived_paths and _read_content(run_directory) != _read_content(staging_directory):
        paths += derived_paths
    elif get_figure_directory(staging_directory / REPORT).exists():
        paths += list_figure_files(get_figure_directory(run_directory / REPORT))
    return paths


def _read_content(run_directory: Path) -> list[Any] | None:
    """Return everything that figures are drawn from, or None if the result is absent or damaged."""
    try:
        summary = read_json(run_directory / SUMMARY)
        details = read_json(run_directory / DETAILS)
        return [{key: value for key, value in summary.items() if key not in _PROVENANCE_KEYS}, details]
    except OSError, ValueError, AttributeError:
        return None
