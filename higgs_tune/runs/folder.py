"""The run directory: locking it for a run, and reading a finished one. docs/run-folder.md describes its format."""

import errno
import hashlib
import sqlite3
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from higgs_tune.data.events import Events
from higgs_tune.errors import InputError, SweepError
from higgs_tune.files import read_json, write_json
from higgs_tune.models.storage import FORMAT_VERSION, require_known_format
from higgs_tune.runs import format1, format2
from higgs_tune.runs.database import DamagedStoreError, find_database, is_damage, remove_database
from higgs_tune.runs.identity import PROVENANCE, Provenance, describe_changed_code, describe_changed_settings
from higgs_tune.runs.result import Result
from higgs_tune.runs.scoreboard import Scoreboard
from higgs_tune.runs.store import Store
from higgs_tune.scoring.metrics import Metric
from higgs_tune.transactions import recover_transaction

RUN, STORE, SUMMARY, DETAILS, LOG = "run.json", "evidence.sqlite", "summary.json", "details.json", "ray.log"
_DAMAGED_STORE = "evidence-damaged.sqlite"
_PREVIOUS_STORE_PREFIX = "evidence-previous-"
_REWRITE_HINT = "run the sweep's command again to rewrite it"
# What reading a file raises if it is truncated, or is JSON of another structure.
_CONTENT_ERRORS = (ValueError, LookupError, TypeError, AttributeError)

# Takes the store, and whether nothing is known of the code that filled it. Returns why it cannot be reused, or None.
StoreCheck = Callable[[Store, bool], str | None]


@dataclass(frozen=True)
class _StoredRun:
    """The content of run.json."""

    format_version: int
    identity: dict[str, Any]
    provenance: Provenance | None  # formats 1 and 2 have none


@contextmanager
def claim(
    directory: Path,
    identity: dict[str, Any],
    events: Events,
    check_store: StoreCheck = lambda store, is_unknown: None,
    note: Callable[[str], None] = lambda text: None,
) -> Iterator[Store]:
    """Lock `directory` for one run, and yield a store that holds only scores that the run would compute itself.

    `identity` is all that those depend on, besides cell and split. `check_store` decides where it cannot tell.
    """
    from filelock import FileLock, Timeout

    if directory.is_file() or (directory.is_dir() and not (directory / RUN).exists() and any(directory.glob("[!.]*"))):
        raise InputError(
            f"{directory} already holds something that is not a run; choose a new or empty folder for --out"
        )
    try:
        directory.mkdir(parents=True, exist_ok=True)
        with FileLock(directory / ".lock", blocking=False):
            recover_transaction(directory)
            provenance = Provenance(**identity[PROVENANCE])
            if (directory / RUN).exists():
                stored = _read_run_file(directory)
                _validate_identity(directory, stored, identity)
                is_reused = _reuse_or_discard_store(directory, stored, provenance, events, check_store, note)
                if is_reused and stored.provenance:
                    provenance = stored.provenance.merge(provenance)
            _write_run_file(directory, identity, provenance)
            with closing(Store(directory / STORE)) as store:
                yield store
            for path in directory.glob(f"{_PREVIOUS_STORE_PREFIX}*.sqlite"):
                path.unlink()
    except Timeout:
        raise InputError(f"another run is using {directory}; wait for it, or choose another --out") from None
    except sqlite3.Error as error:
        if is_damage(error):
            raise InputError(f"{directory / STORE} is damaged ({error}); {_REWRITE_HINT}") from error
        raise SweepError(f"cannot use {directory / STORE}: {error}") from error
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise SweepError(f"cannot write to {error.filename or directory}: the disk is full") from error
        raise


def can_continue(directory: Path, identity: dict[str, Any], events: Events) -> bool:
    """Return whether `claim` would accept the run in `directory`."""
    try:
        _validate_identity(directory, _read_run_file(directory), identity)
    except InputError:
        return False
    return True


def record_volatile_labels(directory: Path, code: dict[str, str]) -> None:
    """Record where `code`, the fingerprint after the fits, differs from that before. Call it inside `claim`."""
    stored = _read_run_file(directory)
    assert stored.provenance is not None
    labels = {*stored.provenance.volatile_labels, *stored.provenance.list_changed_labels(code)}
    if labels != set(stored.provenance.volatile_labels):
        _write_run_file(directory, stored.identity, replace(stored.provenance, volatile_labels=sorted(labels)))


def _write_run_file(directory: Path, identity: dict[str, Any], provenance: Provenance) -> None:
    identity = identity | {PROVENANCE: asdict(provenance)}
    write_json(directory / RUN, {"format_version": FORMAT_VERSION, "identity": identity})


def _read_run_file(directory: Path) -> _StoredRun:
    with _reporting_damage(directory / RUN, "restore it from a copy, or sweep again with another --out"):
        content = read_json(directory / RUN)
        require_known_format(content["format_version"], directory)
        provenance = content["identity"].get(PROVENANCE)
        return _StoredRun(content["format_version"], content["identity"], provenance and Provenance(**provenance))


@contextmanager
def _reporting_damage(path: Path | str, hint: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError(f"{path} is missing; {hint}") from None
    except _CONTENT_ERRORS as error:
        raise InputError(f"{path} is damaged ({type(error).__name__}: {error}); {hint}") from error


def _validate_identity(directory: Path, stored: _StoredRun, identity: dict[str, Any]) -> None:
    stored_identity = stored.identity
    if stored.format_version == 1:
        stored_identity = format1.migrate_identity(stored_identity, directory / SUMMARY)
    if stored.format_version <= 2:
        stored_identity = format2.migrate_identity(stored_identity, identity)
    if difference := describe_changed_settings(stored_identity, identity):
        raise InputError(f"{directory} holds a run with other {difference}")

    if stored.provenance is None:
        return
    difference = describe_changed_code(stored.provenance, Provenance(**identity[PROVENANCE]))
    if difference and _has_stored_folds(directory):  # otherwise the edit may be the fix for a first fit that failed
        raise InputError(
            f"{directory} holds a run with other {difference}; choose another --out, "
            f"or delete {find_database(directory / STORE)} to fit every fold again"
        )


def _has_stored_folds(directory: Path) -> bool:
    if not find_database(directory / STORE).exists():
        return False
    try:
        with closing(Store(directory / STORE, read_only=True)) as store:
            return bool(store.get_splits_by_cell())
    except sqlite3.Error:
        return True


def _reuse_or_discard_store(
    directory: Path,
    stored: _StoredRun,
    provenance: Provenance,
    events: Events,
    check_store: StoreCheck,
    note: Callable[[str], None],
) -> bool:
    """Return whether any stored folds remain."""
    reason = None
    try:
        with closing(Store(directory / STORE)) as store:
            store.validate_content()
            if store.get_splits_by_cell():
                reason = _find_reason_to_discard(store, stored, provenance, events, check_store)
                if reason is None:
                    return True
    except sqlite3.Error as error:
        if not is_damage(error):
            raise
        reason = f"{directory / STORE} is damaged ({error}), and is kept as {_DAMAGED_STORE}"
        remove_database(directory / STORE, directory / _DAMAGED_STORE)
        (directory / STORE).touch()

    # Until the published result is replaced, it must be re-ranked from its own folds or not at all.
    previous_path = _get_previous_store_path(directory)
    remove_database(directory / STORE, previous_path if previous_path and not previous_path.exists() else None)
    if reason:
        note(f"Every fold is fitted again, since {reason}.")
    return False


def _find_reason_to_discard(
    store: Store, stored: _StoredRun, provenance: Provenance, events: Events, check_store: StoreCheck
) -> str | None:
    if stored.provenance is not None:
        return None if stored.provenance.is_certainly_equal(provenance) else check_store(store, False)
    is_usable = stored.format_version != 1 or format1.folds_are_usable(stored.identity, events)
    if not (is_usable and format2.folds_are_usable(stored.identity, events)):
        return "an earlier release of higgs-tune computed the stored ones differently"
    return check_store(store, True)


def _get_previous_store_path(directory: Path) -> Path | None:
    """Return where a discarded store is kept for the published result. Publishing another result changes the path."""
    if not (directory / SUMMARY).is_file():
        return None
    digest = hashlib.sha256((directory / SUMMARY).read_bytes()).hexdigest()
    return directory / f"{_PREVIOUS_STORE_PREFIX}{digest[:8]}.sqlite"


def read_result(directory: Path) -> Result:
    recover_transaction(directory)
    if not (directory / RUN).is_file():
        raise InputError(f"{directory} is not a run folder; name the --out folder of a sweep")
    _read_run_file(directory)
    if not (directory / SUMMARY).is_file():
        raise InputError(f"the sweep in {directory} has not finished; run its command again to continue it")
    with _reporting_damage(directory / SUMMARY, _REWRITE_HINT):
        summary = read_json(directory / SUMMARY)
    with _reporting_damage(directory / DETAILS, _REWRITE_HINT):
        details = read_json(directory / DETAILS)
    with _reporting_damage(f"{directory / SUMMARY} or {DETAILS}", _REWRITE_HINT):
        if summary["format_version"] == 1:
            summary, details = format1.migrate_result(summary, details)
        if summary["format_version"] <= 2:
            summary = format2.migrate_summary(summary)
        return Result.from_json(summary, details)


@contextmanager
def open_scoreboard(directory: Path, result: Result, metric: Metric) -> Iterator[Scoreboard]:
    """Yield the cells of the finished run in `directory`, scored by `metric`."""
    summary = read_json(directory / SUMMARY)
    stored_metric = result.metric
    if summary["format_version"] == 1:
        stored_metric = replace(stored_metric, name=summary["steered_by"])
    if any(flag.kind == "outdated" for flag in result.flags):  # of its stored values, only the histograms still hold
        stored_metric = replace(stored_metric, name="ams")
    with _open_published_store(directory, result) as store:
        board = Scoreboard(store, result.setup.splits, metric, stored_metric)
        if board.needs_histograms and not store.has_histograms():
            raise InputError(
                f"{directory} was begun by higgs-tune 0.1, and holds too little for {metric.title}; sweep again"
            )
        if board.needs_histograms and metric.uses_cut and not metric.tuned:
            raise InputError(f"{directory} does not hold the {metric.title} at the family's own cut; use --cut tuned")
        yield board


@contextmanager
def _open_published_store(directory: Path, result: Result) -> Iterator[Store]:
    candidates = directory / format1.SET_ASIDE, _get_previous_store_path(directory), find_database(directory / STORE)
    path = next((path for path in candidates if path and path.exists()), None)
    if path is None:
        raise InputError(f"{directory / STORE} is missing; {_REWRITE_HINT}")
    try:
        with closing(Store(path, read_only=True)) as store:
            stored_splits = store.get_splits_by_cell()
            if any(len(stored_splits.get(cell.key, ())) < cell.folds for cell in result.cells):
                raise DamagedStoreError("it lacks folds of the result")
            yield store
    except (sqlite3.Error, zlib.error) as error:
        if isinstance(error, sqlite3.Error) and not is_damage(error):
            raise InputError(f"cannot read {path}: {error}") from error
        raise InputError(f"{directory / STORE} is damaged ({error}); {_REWRITE_HINT}") from error
