"""Replace several files of a directory atomically, with renames only, so that it needs no links.

The new files are written to a staging directory. Writing a manifest there commits them, and they are then moved into
place. If the process dies before the commit, the old files are intact. If it dies after, `recover_transaction`
completes the moves.
"""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from higgs_tune.errors import InputError
from higgs_tune.files import read_json, write_json

_STAGING = ".publishing"
_MANIFEST = ".manifest.json"
_LOCK = ".publishing.lock"


@dataclass
class Transaction:
    staging_directory: Path
    obsolete_files: set[str] = field(default_factory=set)  # relative paths; deleted unless a staged file replaces them


@contextmanager
def open_transaction(directory: Path, index_files: Sequence[str]) -> Iterator[Transaction]:
    """If the block succeeds, move the staged files into `directory`. Its other files are not touched.

    `index_files` are the relative paths that readers open first. They are absent while the others are moved, and return
    last, in the given order. So a program that does not call `recover_transaction` never reads a mixture either.
    """
    from filelock import FileLock

    staging_directory = directory / _STAGING
    with FileLock(directory / _LOCK):
        _resolve_transaction(directory)
        try:
            staging_directory.mkdir()
            transaction = Transaction(staging_directory)
            yield transaction
            _commit(transaction, directory, index_files)
            _resolve_transaction(directory)
        except BaseException:  # includes Ctrl-C and SIGTERM between two moves
            _resolve_transaction(directory)
            raise


def recover_transaction(directory: Path) -> None:
    """Complete a committed transaction in `directory`, or wait for the process that is completing it."""
    if not (directory / _STAGING / _MANIFEST).exists():
        return
    from filelock import FileLock

    try:
        with FileLock(directory / _LOCK):
            _resolve_transaction(directory)
    except OSError as error:
        raise InputError(f"{directory} has an interrupted update that cannot be completed: {error}") from error


def _commit(transaction: Transaction, directory: Path, index_files: Sequence[str]) -> None:
    staging_directory = transaction.staging_directory
    staged_paths = [path for path in staging_directory.rglob("*") if path.is_file()]
    staged_files = {path.relative_to(staging_directory).as_posix() for path in staged_paths}
    for name in staged_files:
        destination = directory / name
        if destination.is_dir():
            raise InputError(f"cannot write the file {destination}: a directory has that name; move it away")
        destination.parent.mkdir(exist_ok=True)
    manifest = {
        "index_files": [name for name in index_files if name in staged_files],
        "data_files": sorted(staged_files - set(index_files)),
        "obsolete_files": sorted(transaction.obsolete_files - staged_files),
    }
    write_json(staging_directory / _MANIFEST, manifest)


def _resolve_transaction(directory: Path) -> None:
    """Apply the staged files if they are committed, and discard them otherwise. The caller holds the lock."""
    staging_directory = directory / _STAGING
    if (staging_directory / _MANIFEST).exists():
        _apply_manifest(staging_directory, directory)
    shutil.rmtree(staging_directory, ignore_errors=True)


def _apply_manifest(staging_directory: Path, directory: Path) -> None:
    """Idempotent: a file that is no longer staged has been moved already."""
    manifest = read_json(staging_directory / _MANIFEST)
    # A directory from elsewhere must not make a reader delete or replace files outside it.
    for name in chain.from_iterable(manifest.values()):
        if Path(name).is_absolute() or ".." in Path(name).parts:
            raise InputError(f"{staging_directory / _MANIFEST} is damaged: {name!r} is outside {directory}")
    index_files = [name for name in manifest["index_files"] if (staging_directory / name).exists()]
    data_files = [name for name in manifest["data_files"] if (staging_directory / name).exists()]
    for name in reversed(index_files):
        (directory / name).unlink(missing_ok=True)
    for name in manifest["obsolete_files"]:
        _delete_file(directory, name)
    for name in [*data_files, *index_files]:
        (directory / name).parent.mkdir(exist_ok=True)
        shutil.move(staging_directory / name, directory / name)  # a subdirectory may be on another file system
    (staging_directory / _MANIFEST).unlink()


def _delete_file(directory: Path, name: str) -> None:
    """Also delete the subdirectory that this leaves empty."""
    path = directory / name
    if path.is_file():
        path.unlink()
    if path.parent != directory:
        with suppress(OSError):  # not empty
            path.parent.rmdir()
