"""The store's SQLite file: writes that no reader can block, and detection of a damaged file.

In SQLite's default journal mode, an open read cursor blocks every commit. Write-ahead logging avoids that, but needs
shared memory, which network file systems lack, and cannot be enabled under an open cursor. So a blocked writer
continues in a copy, which replaces the original when the writer closes.
"""

import sqlite3
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from higgs_tune.files import replacing

_READER_TIMEOUT_SECONDS = 1.0  # that a commit waits for readers
_WRITER_TIMEOUT_SECONDS = 30.0  # that a query waits for another process's commit
# The queries are fixed, so a generic error such as "no such column" means damage. Undecodable text has no code.
_DAMAGE_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR, 0)
_JOURNAL_SUFFIXES = ("-journal", "-wal", "-shm")


class DamagedStoreError(sqlite3.DatabaseError):
    """The file has lost content, as opposed to being locked, write-protected or on a full disk."""


def is_damage(error: sqlite3.Error) -> bool:
    return isinstance(error, DamagedStoreError) or (
        not isinstance(error, sqlite3.ProgrammingError) and _get_primary_code(error) in _DAMAGE_CODES
    )


def _get_primary_code(error: sqlite3.Error) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _get_copy_path(path: Path) -> Path:
    return path.with_stem(f"{path.stem}-latest")


def find_database(path: Path) -> Path:
    """Return the file with the latest content of `path`: the copy, while a writer uses one or after it was killed."""
    return _get_copy_path(path) if _get_copy_path(path).exists() else path


def remove_database(path: Path, backup_path: Path | None = None) -> None:
    """Delete the database at `path`, or move it to `backup_path`."""
    if backup_path is not None:
        find_database(path).replace(backup_path)
    for file in (path, _get_copy_path(path)):
        for suffix in ("", *_JOURNAL_SUFFIXES):
            Path(f"{file}{suffix}").unlink(missing_ok=True)


class Database:
    def __init__(self, path: Path | None, read_only: bool = False) -> None:
        """Without a `path`, the database is in memory."""
        self._path = path
        self._read_only = read_only
        self._connect()

    def _connect(self) -> None:
        self._file = self._path and find_database(self._path)
        if self._file and self._read_only:
            # Unlike mode=ro, this rolls back the journal of a killed writer. It opens write-protected files too.
            uri = f"{self._file.resolve().as_uri()}?mode=rw"
            self._connection = sqlite3.connect(uri, timeout=_WRITER_TIMEOUT_SECONDS, uri=True)
            self._connection.execute("pragma query_only = true")
        else:
            self._connection = sqlite3.connect(self._file or ":memory:", timeout=_READER_TIMEOUT_SECONDS)

    def execute(self, query: str, parameters: Any = ()) -> sqlite3.Cursor:
        """Run a query that only reads."""
        return self._connection.execute(query, parameters)

    def write(self, transaction: Callable[[sqlite3.Connection], Any]) -> None:
        """Run `transaction` and commit it. It may be called again after a rollback."""
        while True:
            try:
                with self._connection:
                    transaction(self._connection)
                return
            except sqlite3.OperationalError as error:
                if _get_primary_code(error) != sqlite3.SQLITE_BUSY:
                    raise
            self._continue_in_copy()

    def _continue_in_copy(self) -> None:
        assert self._path is not None
        with replacing(_get_copy_path(self._path)) as partial_path:
            # As bytes, since a path need not be valid UTF-8.
            self._connection.execute("vacuum into cast(? as text)", (bytes(partial_path.resolve()),))
        self._connection.close()
        self._connect()

    def validate(self) -> None:
        """Raise an error for which `is_damage` holds unless the file's structure is intact."""
        try:
            (problem,) = self.execute("pragma integrity_check(1)").fetchone()
        except UnicodeDecodeError:  # SQLite's message quotes the damaged schema
            problem = "malformed schema"
        (page_size,) = self.execute("pragma page_size").fetchone()
        # SQLite pads a truncated last page with zeros.
        if problem != "ok" or (self._file and self._file.stat().st_size % page_size):
            raise DamagedStoreError("database disk image is malformed")

    def close(self) -> None:
        self._connection.close()
        if self._file and self._path and self._file != self._path and not self._read_only:
            with suppress(PermissionError):  # on Windows, while a reader has the original open
                self._file.replace(self._path)
