"""Which files in a run directory are higgs-tune's, as opposed to the user's."""

import re
from collections.abc import Iterable
from pathlib import Path

from higgs_tune.errors import InputError
from higgs_tune.files import read_json, write_json
from higgs_tune.models.storage import DESCRIPTION, model_files
from higgs_tune.runs.folder import DETAILS, LOG, RUN, STORE, SUMMARY
from higgs_tune.scoring.metrics import METRICS

REPORT = "report.html"
OUT_OF_FOLD = "out_of_fold.parquet"
JOURNAL = "optuna.journal"
PREVIOUS_JOURNAL = f".{JOURNAL}.earlier"  # that of the published result, while a rerun writes a new one
FIGURE_MANIFEST = ".figures.json"  # in a figure directory: the names of the files that higgs-tune wrote there
FIGURE_FORMATS = ("png", "pdf")

_RUN_FILES = {RUN, STORE, SUMMARY, DETAILS, LOG, REPORT, OUT_OF_FOLD, JOURNAL, "scores.parquet", "folds.parquet"}
_STORE_FILES = "evidence*.sqlite*"  # copies of the store, and SQLite's journals
_RERANKED_REPORT = re.compile(rf"report-(cost-[\d.e+-]+?|{'|'.join(METRICS)})(-own|-tuned)?\.html")
_FORMAT_2_FIGURE = re.compile(
    r"roc|precision-recall|\w+-against-cut|confusion|calibration|train-and-test|importance|hyperparameters|grid"
    r"|degree-lambda|race|(axis|spectator)-\d+"
)


def get_figure_directory(page_path: Path) -> Path:
    return page_path.with_name("figures" if page_path.stem == "report" else f"{page_path.stem}-figures")


def record_figure_files(figure_directory: Path, names: Iterable[str]) -> None:
    write_json(figure_directory / FIGURE_MANIFEST, sorted(names))


def list_figure_files(figure_directory: Path) -> list[Path]:
    """Return the figures that higgs-tune wrote to `figure_directory`, followed by their manifest."""
    if not figure_directory.is_dir():
        return []
    manifest_path = figure_directory / FIGURE_MANIFEST
    paths = sorted(figure_directory.iterdir())
    try:
        names = read_json(manifest_path)
    except FileNotFoundError:
        is_unlisted = _has_format_1_or_2(figure_directory.parent)
        return [path for path in paths if is_unlisted and _is_format_2_figure(path)]
    except ValueError:  # a damaged manifest
        names = [path.name for path in paths if _is_format_2_figure(path)]
    return [*(path for path in paths if path.name in names), manifest_path]


def delete_figure_files(figure_directory: Path) -> None:
    for path in list_figure_files(figure_directory):
        path.unlink()


def _has_format_1_or_2(run_directory: Path) -> bool:
    try:
        return bool(read_json(run_directory / SUMMARY)["format_version"] < 3)
    except OSError, ValueError, KeyError, TypeError:
        return False


def _is_format_2_figure(path: Path) -> bool:
    """Formats 1 and 2 have no manifest. They wrote each figure in both file formats, under a fixed name."""
    variants = [path.with_name(f"{path.stem}.{suffix}") for suffix in FIGURE_FORMATS]
    return bool(_FORMAT_2_FIGURE.fullmatch(path.stem)) and path in variants and all(map(Path.is_file, variants))


def list_derived_files(run_directory: Path) -> list[Path]:
    """Return the figures and re-ranked reports, which are valid only for the published result."""
    reranked_reports = [path for path in run_directory.glob("report-*.html") if _is_reranked_report(path)]
    paths = list(reranked_reports)
    for report_path in (run_directory / REPORT, *reranked_reports):
        paths += list_figure_files(get_figure_directory(report_path))
    return paths


def _is_reranked_report(path: Path) -> bool:
    """The title distinguishes it from a user's copy of report.html under the same name."""
    return bool(_RERANKED_REPORT.fullmatch(path.name)) and path.is_file() and b"re-ranked</title>" in path.read_bytes()


def validate_output_path(path: Path) -> None:
    """Raise InputError if writing to `path` would replace a file of any run or saved model."""
    for candidate in (path, path.resolve()):
        directory = candidate.parent
        protected_names: list[str] = []
        if (directory / RUN).is_file():
            protected_names += [*_RUN_FILES, *(store_path.name for store_path in directory.glob(_STORE_FILES))]
        if (directory / DESCRIPTION).is_file():
            protected_names += model_files(directory)
        if (directory / FIGURE_MANIFEST).is_file():
            protected_names += [figure_path.name for figure_path in list_figure_files(directory)]
        # Some file systems ignore case.
        if candidate.name.casefold() in protected_names:
            raise InputError(f"--out {path} would overwrite a file of the run in {directory}; choose another name")
