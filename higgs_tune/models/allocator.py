"""Returns freed memory to the operating system, around the large allocations of a fit."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

# From glibc's malloc.h.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
# The values that glibc's dynamic thresholds reach once a process frees large arrays. Any `mallopt` makes them fixed.
_MMAP_THRESHOLD_BYTES = 1 << 25
_TRIM_THRESHOLD_BYTES = 1 << 26
_TRIM_TRIGGER_BYTES = 100_000  # freeing a chunk of 64 KiB or more makes glibc check its heap for trimming


def release_freed_memory() -> None:
    """Under glibc each thread has its own heap, and keeps freed pages that no other thread can use."""
    with trim_heaps_on_free():
        bytearray(_TRIM_TRIGGER_BYTES)


@contextmanager
def trim_heaps_on_free() -> Iterator[None]:
    """Release the free pages of each heap that the block frees memory in."""
    libc = _load_glibc()
    if libc is None:
        yield
        return
    # `malloc_trim` skips the top of a worker thread's heap, which only `free` trims.
    libc.mallopt(_M_MMAP_THRESHOLD, _MMAP_THRESHOLD_BYTES)
    libc.mallopt(_M_TRIM_THRESHOLD, 0)
    try:
        yield
    finally:
        libc.mallopt(_M_TRIM_THRESHOLD, _TRIM_THRESHOLD_BYTES)
        libc.malloc_trim(0)


@cache
def _load_glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
