"""Clears away a private Ray once its driver has ended, even by SIGKILL.

Ray's own processes die with the driver, but its agents then spend a minute trying to report that.
"""

import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil


@contextmanager
def cleaned_up(folder: Path) -> Iterator[None]:
    """`folder` is the temporary folder of one Ray, which marks the processes that belong to it."""
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen([sys.executable, "-m", __name__, folder], start_new_session=True, **streams)  # type: ignore[call-overload]
    try:
        yield
    finally:
        process.communicate(b"end\n")


def _belongs(process: psutil.Process, inside: str) -> bool:
    command = process.cmdline()
    if command and command[0].startswith(("ray::", "ray-")):  # it has replaced its arguments with a title
        return any(file.path.startswith(inside) for file in process.open_files())
    return any(argument.startswith("--") and f"={inside}" in argument for argument in command)


def _clear(folder: Path) -> None:
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if _belongs(process, f"{folder}/"):
                process.kill()
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    sys.stdin.readline()  # returns when the driver says so, or dies
    _clear(Path(sys.argv[1]))
