"""One BLAS thread in the caller's process while an engine is open, so that sums round the same on every engine."""

import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from threadpoolctl import LibController, ThreadpoolController

from higgs_tune.engines.shared import Shared


class ThreadLimits:
    """Holds BLAS and OpenMP to one thread. BLAS has one limit for the process, and OpenMP one for each thread."""

    def __init__(self) -> None:
        self._libraries: list[LibController] = []
        self._modules = 0
        self._blas_before: dict[str, tuple[LibController, int]] = {}
        self._lock = threading.Lock()
        self._restored = False

    def apply(self, openmp: bool) -> None:
        with self._lock:
            if self._restored:
                return
            if self._modules != len(sys.modules):  # the search takes milliseconds, and only an import adds a library
                self._modules = len(sys.modules)
                self._libraries = ThreadpoolController().lib_controllers
            for library in self._libraries:
                if library.user_api == "blas":
                    self._blas_before.setdefault(library.filepath, (library, library.num_threads))
                if library.user_api == "blas" or openmp:
                    library.set_num_threads(1)

    def restore(self) -> None:
        with self._lock:
            self._restored = True
            for library, threads in self._blas_before.values():
                library.set_num_threads(threads)


@contextmanager
def _restored_at_the_end() -> Iterator[ThreadLimits]:
    limits = ThreadLimits()
    try:
        yield limits
    finally:
        limits.restore()


_limits: Shared[ThreadLimits] = Shared()


def thread_limits() -> AbstractContextManager[ThreadLimits]:
    """The caller has its own limits back when the last sweep ends."""
    return _limits.use(_restored_at_the_end)
