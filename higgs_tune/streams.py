"""Standard output and error that may be closed. Losing the messages must not lose the work."""

import errno
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO, cast

# The reader of a pipe or socket has exited, the terminal has hung up, or the descriptor is closed.
_DISCONNECTED = (errno.EPIPE, errno.ECONNRESET, errno.EIO, errno.EBADF)


class _TolerantStream:
    """A proxy that discards its output once the stream is disconnected."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        with self._discarding_after_disconnect():
            try:
                self._stream.write(text)
            except UnicodeEncodeError:
                self._stream.write(text.encode(self._stream.encoding, "backslashreplace").decode(self._stream.encoding))
        return len(text)

    def flush(self) -> None:
        with self._discarding_after_disconnect():
            self._stream.flush()

    @contextmanager
    def _discarding_after_disconnect(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno not in _DISCONNECTED:
                raise
            # Redirecting also covers native libraries, child processes and the interpreter's flush at exit.
            with suppress(io.UnsupportedOperation):
                _redirect_to_null(self._stream.fileno())


def make_tolerant(stream: TextIO | None) -> TextIO:
    """Wrap `stream` so that neither a disconnected reader nor an unencodable character raises."""
    if stream is None or getattr(stream, "closed", False):
        stream = Path(os.devnull).open("w")  # noqa: SIM115
    return stream if isinstance(stream, _TolerantStream) else cast(TextIO, _TolerantStream(stream))


def protect_standard_streams() -> None:
    """Make `sys.stdout` and `sys.stderr` tolerant for the rest of the process."""
    for descriptor in range(3):
        try:
            os.fstat(descriptor)
        except OSError:  # closed: the next file to be opened would get this number, and the messages of libraries
            _redirect_to_null(descriptor)
    sys.stdout = make_tolerant(sys.stdout)
    sys.stderr = make_tolerant(sys.stderr)


def _redirect_to_null(descriptor: int) -> None:
    null_descriptor = os.open(os.devnull, os.O_RDWR)
    if null_descriptor == descriptor:
        os.set_inheritable(descriptor, True)
    else:
        os.dup2(null_descriptor, descriptor)
        os.close(null_descriptor)
