"""What the caller hears of its fits: each distinct warning once, and a failure as one error with its cause."""

import threading
import traceback
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from higgs_tune.engines.workload import FitWarning, Outcome
from higgs_tune.errors import InputError, SweepError


class Feedback:
    def __init__(self, log: Path | None) -> None:
        self.log = log
        self._warned: set[tuple[str, type[Warning]]] = set()
        self._lock = threading.Lock()

    def value(self, name: str, outcome: Outcome) -> Any:
        """What the call of this name returned."""
        try:
            for warning in outcome.warnings:
                self._warn(warning)
        except Warning as error:  # the caller's filters make it one
            self.fail(name, error)
        if outcome.error is not None:
            self.fail(name, outcome.error)
        return outcome.value

    def fail(self, name: str, error: BaseException) -> NoReturn:
        self.record(f"{name} failed", error)
        if isinstance(error, InputError | SweepError):
            raise error
        raise SweepError(f"{name} failed: {one_line(error)}") from error

    def record(self, heading: str, error: BaseException) -> None:
        if self.log is None:
            return
        with suppress(OSError), self.log.open("a", encoding="utf-8") as file:  # a full disk must not hide the error
            file.write(f"{heading}\n{''.join(traceback.format_exception(error))}\n")

    def is_new(self, text: str, category: type[Warning]) -> bool:
        """True only the first time that it is asked about a warning."""
        with self._lock:
            new = (text, category) not in self._warned
            self._warned.add((text, category))
        return new

    def _warn(self, warning: FitWarning) -> None:
        if self.is_new(warning.text, warning.category):
            module = warning.module or warning.filename
            warnings.warn_explicit(warning.text, warning.category, warning.filename, warning.line, module, registry={})


def one_line(error: BaseException) -> str:
    reason = next(iter(str(error).strip().splitlines()), "")
    return f"{type(error).__name__}: {reason}".removesuffix(": ")
