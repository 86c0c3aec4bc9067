"""Timing whole commands, and printing each figure beside its target."""

import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import click
import psutil

ROOT = Path(__file__).parents[1]
DATA = Path(os.environ.get("HIGGS_TUNE_EVENTS", ROOT.parent / "shared" / "data"))
CPUS = os.cpu_count() or 1
ONE_XGB_FIT = ["--set=n_estimators=5", "--set=max_depth=2", "--set=gamma=0", "--set=colsample_bytree=1"]

work_option = click.option(
    "--work",
    type=click.Path(path_type=Path),
    default=lambda: tempfile.mkdtemp(prefix="higgs-tune-bench-"),
    callback=lambda context, option, path: path.mkdir(parents=True, exist_ok=True) or path,
    help="A new folder for inputs and runs.",
)


@dataclass
class Timing:
    seconds: float = 0.0
    output: str = ""
    total_bytes: int = 0  # peak PSS of all processes together
    worker_bytes: int = 0  # peak RSS of the largest process below the driver
    driver_bytes: list[int] = field(default_factory=list)  # the driver's RSS over time


def timed(*command: Any, watch_memory: bool = False, status: int = 0, pinned: int | None = None) -> Timing:
    """`pinned` confines the command and all it starts to so many cores."""
    command = ("taskset", "--cpu-list", f"0-{pinned - 1}", *command) if pinned else command
    timing, ended = Timing(), threading.Event()
    started = time.perf_counter()
    process = psutil.Popen([str(part) for part in command], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)

    def watch() -> None:
        while not ended.wait(0.5):
            with suppress(psutil.Error):
                driver, *others = (each.memory_full_info() for each in (process, *process.children(recursive=True)))
                timing.total_bytes = max(timing.total_bytes, driver.pss + sum(other.pss for other in others))
                timing.worker_bytes = max([timing.worker_bytes, *(other.rss for other in others)])
                timing.driver_bytes.append(driver.rss)

    if watch_memory:
        threading.Thread(target=watch, daemon=True).start()
    timing.output = process.communicate()[0]
    timing.seconds = time.perf_counter() - started
    ended.set()
    if process.returncode != status:
        raise SystemExit(f"{command} failed:\n{timing.output}")
    return timing


def higgs_tune(*arguments: Any, **options: Any) -> Timing:
    """Of two arguments such as --set=NAME=VALUES for one axis, the later holds."""
    last = {str(argument).rpartition("=")[0]: argument for argument in arguments}
    kept = [each for each in arguments if not str(each).startswith("--set=") or last[each.rpartition("=")[0]] is each]
    return timed(sys.executable, "-m", "higgs_tune", *kept, **options)


def chosen(names: tuple[str, ...], *parts: Callable) -> list[Callable]:
    return [part for part in parts if part.__name__ in names or not names]


def seconds_of(action: Callable[[], Any]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def wait_for(condition: Callable[[], Any], seconds: float = 60, every: float = 0.05) -> Any:
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(every)
    return value


def report(what: str, measured: str, target: str = "", met: bool | None = None) -> None:
    print(f"| {what} | {measured} | {target} | {'' if met is None else 'met' if met else 'MISSED'} |", flush=True)


def report_ratio(what: str, ours: float, peer: float, least: float) -> None:
    report(
        what, f"{peer / ours:.1f}× ({ours:.1f} s against {peer:.1f} s)", f"at least {least:g}×", peer / ours >= least
    )
