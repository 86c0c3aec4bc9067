"""Workers that are threads of the caller's process, and so cost nothing to start."""

import threading
import time
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager
from queue import SimpleQueue
from typing import Any

from higgs_tune.engines.feedback import Feedback
from higgs_tune.engines.shared import Shared
from higgs_tune.engines.thread_limits import ThreadLimits
from higgs_tune.engines.workload import Outcome, Task, Workload


@contextmanager
def _hooked_warnings() -> Iterator[bool]:
    show_before = warnings.showwarning

    def show_once(message: Any, category: type[Warning], *place: Any, **options: Any) -> None:
        thread = threading.current_thread()
        if not isinstance(thread, ThreadWorker) or thread.feedback.is_new(str(message), category):
            show_before(message, category, *place, **options)

    warnings.showwarning = show_once
    try:
        yield True
    finally:
        if warnings.showwarning is show_once:
            warnings.showwarning = show_before


_hook: Shared[bool] = Shared()


def warnings_shown_once() -> AbstractContextManager[bool]:
    """Meanwhile, each distinct warning from a sweep's ThreadWorkers is shown once. Other threads' are left alone."""
    return _hook.use(_hooked_warnings)


class ThreadWorker(threading.Thread):
    """Runs tasks in turn. Unlike a ThreadPoolExecutor's thread, it can be stopped and does not hold up an exit."""

    def __init__(self, workload: Workload, limits: ThreadLimits, feedback: Feedback) -> None:
        super().__init__(name="higgs-tune worker", daemon=True)
        self.workload, self.limits, self.feedback = workload, limits, feedback
        self._tasks: SimpleQueue[tuple[Future, Task, tuple] | None] = SimpleQueue()
        self.cancelled = False  # read by `end_if_cancelled`
        self.start()

    def submit(self, task: Task, *arguments: Any) -> Future:
        future: Future = Future()
        self._tasks.put((future, task, arguments))
        return future

    def outcomes(self, future: Future) -> list[Outcome]:
        return future.result()

    def run(self) -> None:
        for future, task, arguments in iter(self._tasks.get, None):
            if self.cancelled:
                return
            try:
                self.limits.apply(openmp=True)
                future.set_result(task(self.workload, *arguments))
            except BaseException as error:  # the driver would otherwise wait for ever
                future.set_exception(error)

    def stop(self) -> None:
        self.cancelled = True
        self._tasks.put(None)


def stop_threads(threads: Sequence[ThreadWorker], patience: float) -> None:
    """A fit that never asks whether it is cancelled is left to end by itself, after `patience` seconds."""
    give_up_at = time.monotonic() + patience
    for thread in threads:
        thread.stop()
    for thread in threads:
        thread.join(max(0.0, give_up_at - time.monotonic()))
