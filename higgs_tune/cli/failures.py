"""Every failure that a user can mend ends as one line and a non-zero exit."""

import contextlib
import re
import signal
import sys
import threading
from typing import NoReturn

import click

from higgs_tune.errors import InputError, SweepError
from higgs_tune.files import escape_surrogates
from higgs_tune.invocation import recording_command_line
from higgs_tune.streams import protect_standard_streams

_KEPT = "Finished folds are kept, and the same command continues from them."
# What Python, the dynamic loader and C++ libraries raise in place of MemoryError.
_ALLOCATION_FAILURE = re.compile(
    r"can't start new thread|failed to map segment|cannot map zero-fill|cannot allocate memory|bad_alloc"
    r"|failed to launch worker thread",
    re.IGNORECASE,
)


def run_command(command: click.Command, name: str | None) -> None:
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # as a batch system sends at its time limit
    protect_standard_streams()
    try:
        with recording_command_line():
            command.main(prog_name=name, standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        _exit(2, error.format_message())
    except click.ClickException as error:
        _exit(2, f"error: {error.format_message()}")
    except InputError as error:
        _exit(2, f"error: {' '.join(str(error).splitlines())}")
    except SweepError as error:
        _exit(1, f"error: {str(error).rstrip('.')}. {_KEPT}")
    except OSError as error:
        _exit(1, f"error: {error}")
    except click.Abort, KeyboardInterrupt:
        _exit(130, f"Interrupted. {_KEPT}")
    except Exception as error:
        if not isinstance(error, MemoryError) and not _ALLOCATION_FAILURE.search(str(error)):
            raise
        cause = str(error).strip().partition("\n")[0] or "an allocation failed"
        _exit(1, f"error: out of memory ({cause}); allow more memory, or use fewer --rows, --features or --cpus")


def _exit(status: int, message: str) -> NoReturn:
    with contextlib.suppress(OSError):
        click.echo(escape_surrogates(message), err=True)
    sys.exit(status)
