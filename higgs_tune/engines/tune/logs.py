"""Ray's log messages go to the run folders of the sweeps that use it, not to the terminal."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

# Of Ray in a thread, and of trials that have no JSON logger.
_EXPECTED = ("SIGTERM handler is not set", "Failed to fetch metrics")

_files: list[Path] = []


class _ToFiles(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        for path in set(_files):
            with suppress(OSError), path.open("a", encoding="utf-8") as file:
                file.write(f"{self.format(record)}\n")


@contextmanager
def logging_to(log: Path | None) -> Iterator[None]:
    if log is None:
        yield
        return
    _files.append(log)
    try:
        yield
    finally:
        _files.remove(log)


@contextmanager
def rerouted(name: str) -> Iterator[None]:
    logger, handler = logging.getLogger(name), _ToFiles()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    handler.addFilter(lambda record: not record.getMessage().startswith(_EXPECTED))
    before = logger.handlers, logger.propagate, logger.level
    logger.handlers, logger.propagate = [handler], False
    try:
        yield
    finally:
        logger.handlers, logger.propagate, level = before
        logger.setLevel(level)
