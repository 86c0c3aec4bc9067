"""A change to the whole process, which sweeps in several threads share."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager


class Shared[Value]:
    """One context for all its users: the first to need it enters it, and the last to leave exits it."""

    def __init__(self) -> None:
        self.value: Value | None = None
        self._users = 0
        self._stack = ExitStack()
        self._lock = threading.RLock()

    @contextmanager
    def kept(self) -> Iterator[None]:
        """Keep the context open meanwhile, if anyone enters it."""
        with self._lock:
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self.value = None
                    self._stack.close()

    @contextmanager
    def use(self, context: Callable[[], AbstractContextManager[Value]]) -> Iterator[Value]:
        with self.kept():
            with self._lock:
                if self.value is None:
                    self.value = self._stack.enter_context(context())
            yield self.value
