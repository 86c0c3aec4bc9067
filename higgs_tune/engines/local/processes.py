"""Workers that are joblib's processes. They outlive a sweep, so that the next one finds them warm."""

import atexit
import mmap
import os
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing import resource_tracker
from pathlib import Path
from typing import Any
from uuid import uuid4

import psutil
from joblib.externals import loky

from higgs_tune.engines import remote
from higgs_tune.engines.packing import pack_workload
from higgs_tune.engines.workload import Outcome, Task, Workload, warm_up
from higgs_tune.streams import protect_standard_streams

_IDLE_SECONDS = 300  # as long as joblib keeps its own
_ALIGNMENT = 64

_spare: list[loky.ProcessPoolExecutor] = []


@dataclass(frozen=True)
class WorkloadFile:
    """A workload on disk. Workers map it, so that they share one copy of the data."""

    path: Path
    spans: list[tuple[int, int]]

    @classmethod
    def write(cls, workload: Workload) -> WorkloadFile:
        parts = pack_workload(workload).parts
        descriptor, name = tempfile.mkstemp(prefix=f"{_file_prefix(os.getpid())}{uuid4().hex}")
        written = cls(Path(name), [])
        try:
            with os.fdopen(descriptor, "wb") as file:
                for part in parts:
                    file.write(bytes(-file.tell() % _ALIGNMENT))
                    written.spans.append((file.tell(), file.tell() + part.nbytes))
                    file.write(part)
        except BaseException:
            written.remove()
            raise
        return written

    def read(self) -> list[memoryview]:
        with self.path.open("rb") as file:
            mapped = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        return [mapped[start:end] for start, end in self.spans]

    def remove(self) -> None:
        with suppress(OSError):
            self.path.unlink()


def _file_prefix(driver: int) -> str:
    return f"higgs-tune-{driver}-"


def spare_processes() -> int:
    return len(_spare)


class ProcessWorker:
    """A pool of one process, since a process that dies takes its whole pool with it."""

    def __init__(self, file: WorkloadFile, family: Any) -> None:
        self.file = file
        self._family = family
        self._latest: Future
        try:
            self._pool = _spare.pop()
            with suppress(loky.BrokenProcessPool):  # the next task reports it
                self._pool.submit(_replace_environment, dict(os.environ))
        except IndexError:
            self._pool = loky.ProcessPoolExecutor(
                max_workers=1,
                timeout=_IDLE_SECONDS,
                initializer=_prepare_worker,
                initargs=(os.getpid(),),
                env=remote.WORKER_ENVIRONMENT,
            )
        with _children_deaf_to_ctrl_c():
            self.loaded = self.submit(warm_up)

    def submit(self, task: Task, *arguments: Any) -> Future:
        packed = remote.pack_task(task, *arguments)
        try:
            self._latest = self._pool.submit(_serve, self.file, Path.cwd(), packed)
        except loky.BrokenProcessPool as error:
            self._latest = Future()
            self._latest.set_exception(error)
        return self._latest

    def outcomes(self, future: Future) -> list[Outcome]:
        """Raises BrokenExecutor if the process died."""
        return remote.unpack_outcomes(future.result(), self._family)

    def release(self) -> None:
        """Leave the process to a later sweep."""
        with suppress(loky.BrokenProcessPool):
            self._pool.submit(remote.unload)
            _spare.append(self._pool)

    def stop(self) -> None:
        # loky's own thread fails with a traceback if the pool is killed before it has passed a task on.
        give_up_at = time.monotonic() + 1
        while not (self._latest.running() or self._latest.done()) and time.monotonic() < give_up_at:
            time.sleep(0.001)
        self._pool.shutdown(kill_workers=True)


@contextmanager
def _children_deaf_to_ctrl_c() -> Iterator[None]:
    """Ctrl-C reaches the whole process group. A child inherits this block, so it is quiet even while it starts."""
    if sys.platform == "win32":
        yield
        return
    resource_tracker.ensure_running()  # its start lifts the block
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _serve(file: WorkloadFile, folder: Path, packed_task: bytes) -> bytes:
    os.chdir(folder)
    return remote.serve(file.path.name, file.read, packed_task)


def _replace_environment(driver_environment: dict[str, str]) -> None:
    """Give a kept worker the variables that a new one would inherit."""
    os.environ.clear()
    os.environ.update(driver_environment | remote.WORKER_ENVIRONMENT)


def _prepare_worker(driver: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    protect_standard_streams()
    # loky restarts a worker that grows by 300 MB, which mapped data and cached folds do on purpose.
    loky.process_executor._MAX_MEMORY_LEAK_SIZE = sys.maxsize
    atexit.register(_exit_at_once)
    threading.Thread(target=_end_with_driver, args=(driver,), daemon=True).start()


def _exit_at_once() -> None:
    """The caller's exit waits for its workers, and unloading their libraries would add a third of a second."""
    sys.stdout.flush()
    os._exit(0)


def _end_with_driver(driver: int) -> None:
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(driver)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    for path in Path(tempfile.gettempdir()).glob(f"{_file_prefix(driver)}*"):
        with suppress(OSError):
            path.unlink()
    os._exit(1)
