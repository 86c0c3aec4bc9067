"""Threads within one large fit, and ending a fit that is no longer wanted."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

# Threads may add up in another order, so a smaller fit keeps to one and gives the same model on any machine.
THREADED_ROWS = 1_000_000


class Cancelled(BaseException):
    pass


def end_if_cancelled() -> None:
    """A long fit asks now and then. An exception forced on it from outside can corrupt its library's memory."""
    if getattr(threading.current_thread(), "cancelled", False):
        raise Cancelled


def in_threads[Item, Result](function: Callable[[Item], Result], items: Iterable[Item], threads: int) -> list[Result]:
    if threads == 1:
        return [function(item) for item in items]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, items))


def shares(length: int, threads: int) -> list[slice]:
    step = max(1, -(-length // threads))
    return [slice(start, start + step) for start in range(0, length, step)]
