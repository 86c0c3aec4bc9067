"""How the current run was started, for its summary and report."""

import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from higgs_tune.files import escape_surrogates

# A program that calls the Python API has arguments of its own, which may hold secrets. They are never recorded.
_command = ContextVar("command", default="Python API")


def get_command() -> str:
    return _command.get()


@contextmanager
def recording_command_line() -> Iterator[None]:
    """Record `sys.argv` within the block. Use it only where higgs-tune parses every argument itself."""
    program = Path(sys.argv[0]).name.replace("__main__.py", "higgs-tune")
    with _command.set(" ".join(map(_quote_argument, [program, *sys.argv[1:]]))):
        yield


def _quote_argument(argument: str) -> str:
    """Quote for a shell. Bytes that are not UTF-8 need the $'...' form."""
    if escape_surrogates(argument) == argument:
        return shlex.quote(argument)
    escaped = argument.replace("\\", "\\\\").replace("'", "\\'")
    return f"$'{escape_surrogates(escaped)}'"
