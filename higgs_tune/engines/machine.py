"""What this machine grants to this process: cores, memory and the limits of `ulimit`."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import psutil


def granted_cpus() -> int:
    from joblib import cpu_count  # it respects CPU affinity and a container's quota

    slurm = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE")
    return min(cpu_count(), int(slurm)) if slurm else cpu_count()


def granted_memory() -> int:
    """Bytes that this process and its children can still take."""
    import psutil

    used = psutil.Process().memory_info().rss
    limits = [*_cgroup_limits(), *_slurm_limits()]
    return max(0, min([psutil.virtual_memory().available, *(limit - used for limit in limits)]))


def iterate_own_processes() -> Iterator[psutil.Process]:
    """Yield this user's processes, each with its `info["cmdline"]`."""
    import psutil

    username = psutil.Process().username()
    return (process for process in psutil.process_iter(["username", "cmdline"]) if process.info["username"] == username)


def _slurm_limits() -> Iterator[int]:
    per_node = int(os.environ.get("SLURM_MEM_PER_NODE", 0))
    per_cpu = int(os.environ.get("SLURM_MEM_PER_CPU", 0))
    megabytes = per_node or per_cpu * int(os.environ.get("SLURM_CPUS_ON_NODE", 1))
    if megabytes:
        yield megabytes << 20


def _cgroup_limits(membership: Path = Path("/proc/self/cgroup"), root: Path = Path("/sys/fs/cgroup")) -> Iterator[int]:
    """The limits of this process's control group and of those above it. Batch systems set one part-way up."""
    if not membership.exists():
        return
    for line in membership.read_text(encoding="utf-8").splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers not in ("", "memory"):
            continue
        group = Path(path.lstrip("/"))
        for level in (group, *group.parents):
            file = root / "memory" / level / "memory.limit_in_bytes" if controllers else root / level / "memory.max"
            with suppress(OSError, ValueError):  # no such file, or the word "max"
                yield int(file.read_text(encoding="utf-8"))


def ulimit(name: str) -> float:
    """The soft limit `RLIMIT_<name>`."""
    if sys.platform == "win32":
        return math.inf
    import resource

    soft, _ = resource.getrlimit(getattr(resource, f"RLIMIT_{name}"))
    return math.inf if soft == resource.RLIM_INFINITY else soft


def allow_open_files(wanted: int) -> float:
    """Raise the soft limit toward `wanted`, as far as the hard one lets it, and return it."""
    if sys.platform != "win32" and ulimit("NOFILE") < wanted:
        import resource

        _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        soft = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    return ulimit("NOFILE")
