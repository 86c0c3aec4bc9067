"""The errors that users see as one line, and the warning that Python callers get."""

from collections.abc import Iterable


class InputError(ValueError):
    """The data or the options cannot be used. The message names the cause and the fix."""


class SweepError(RuntimeError):
    """The sweep started and could not finish. Its finished folds are stored."""


class SweepWarning(UserWarning):
    """A flag or note that the command line prints, raised as a warning for callers in Python."""


def listing(items: Iterable[object], most: int = 12) -> str:
    names = [str(item) for item in items]
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
