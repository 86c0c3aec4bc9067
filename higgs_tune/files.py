"""Writes that leave either the whole file or what was there before."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

_DESCRIPTOR_DIRECTORY = re.compile(r"/dev/fd|/proc/\d+(/task/\d+)?/fd")
_MAX_SYMLINK_DEPTH = 40  # as in Linux
_SURROGATE = re.compile("[\ud800-\udfff]")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    try:
        partial.unlink(missing_ok=True)  # left by a process that was killed
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def is_stream(path: Path) -> bool:
    """Return whether `path` is a pipe, a device or an open file descriptor such as /dev/stdout."""
    return _is_file_descriptor(path) or (path.exists() and not path.is_file() and not path.is_dir())


def _is_file_descriptor(path: Path) -> bool:
    """Follow symlinks one at a time: `resolve` would continue to the file that the descriptor has open."""
    for _ in range(_MAX_SYMLINK_DEPTH):
        if _DESCRIPTOR_DIRECTORY.fullmatch(str(path.parent.resolve())):
            return True
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return False


@contextmanager
def writing_through(path: Path) -> Iterator[Path]:
    """As `replacing`, for a path that a user names: a link keeps leading to the file, and a pipe is written to."""
    if is_stream(path):
        yield path
    else:
        with replacing(path.resolve()) as partial:
            yield partial


def escape_surrogates(text: str) -> str:
    """Return `text` encodable as UTF-8. A byte of a file name that is not UTF-8 becomes an escape such as \\xe9."""
    return _SURROGATE.sub(lambda match: f"\\x{ord(match[0]) & 0xFF:02x}", text)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(escape_surrogates(text), encoding="utf-8")


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=1, allow_nan=False, default=repr) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))
