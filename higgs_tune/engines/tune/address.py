"""Whether there is a Ray to join, and whether one could start here. Neither question imports Ray."""

import os
import socket
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from higgs_tune.engines.machine import allow_open_files, granted_memory, iterate_own_processes, ulimit
from higgs_tune.errors import InputError

_ANSWER_SECONDS = 5
_ADDRESS_FLAG = "--gcs-address="
_OPEN_FILES = 1024
_THREADS = 1024
_ADDRESS_SPACE = 16 << 30  # beside the object store, which every process of Ray maps


def address_to_join() -> str | None:
    """Return RAY_ADDRESS, or else the address of a running Ray that this user began here with `ray start`."""
    named = os.environ.get("RAY_ADDRESS", "")
    if named == "local":
        return None
    if named == "auto":
        return _find_own_address()
    if named:
        _check(named)
        return named
    return _read_started_address()


def _check(address: str) -> None:
    if address.startswith("ray://"):
        raise InputError("Ray Client (ray://) is not supported; run on the head, or use `ray job submit`")
    if _host_and_port(address) is None:
        raise InputError(
            f"RAY_ADDRESS is {address!r}, but a sweep needs the head's HOST:PORT, such as 10.0.0.1:6379; "
            "a dashboard's address is for `ray job submit`"
        )
    if not _answers(address):
        raise InputError(f"no Ray cluster answers at RAY_ADDRESS={address}; start it, or set RAY_ADDRESS=local")


def _find_own_address() -> str:
    """For RAY_ADDRESS=auto, which Ray itself resolves to any user's cluster."""
    address = _read_started_address() or next(filter(_answers, _list_own_cluster_addresses()), None)
    if address is None:
        raise InputError(
            "RAY_ADDRESS is 'auto', but this user runs no Ray on this machine; set it to the head's HOST:PORT"
        )
    return address


def _read_started_address() -> str | None:
    """`ray start` writes its address to a directory that all users share, and the file remains if Ray is killed."""
    try:
        with (_system_temp() / "ray" / "ray_current_cluster").open(encoding="utf-8") as file:
            if sys.platform != "win32" and os.fstat(file.fileno()).st_uid != os.getuid():
                return None
            address = file.read().strip()
    except OSError, ValueError:
        return None
    # Since the file was written, another user's Ray may have taken the port.
    is_own = address in _list_own_cluster_addresses() or _is_own_listener(address)
    return address if is_own and _answers(address) else None


def _list_own_cluster_addresses() -> list[str]:
    """Return the head's address for each Ray node that this user runs on this machine."""
    addresses = []
    for process in iterate_own_processes():
        executable, *arguments = process.info["cmdline"] or [""]
        if Path(executable).stem == "raylet":
            addresses += [text.removeprefix(_ADDRESS_FLAG) for text in arguments if text.startswith(_ADDRESS_FLAG)]
    return addresses


def _is_own_listener(address: str) -> bool:
    """Return whether a process of this user listens at exactly `address`, or at its port on all local interfaces."""
    import psutil

    target = _host_and_port(address)
    if target is None:
        return False
    try:
        socket.create_server((target[0], 0)).close()
    except OSError:  # it is another machine's
        return False
    for process in iterate_own_processes():
        with suppress(psutil.Error):
            listeners = [link.laddr for link in process.net_connections("tcp") if link.status == psutil.CONN_LISTEN]
            if any((host, target[1]) in listeners for host in (target[0], "0.0.0.0", "::")):
                return True
    return False


def _system_temp() -> Path:
    """As Ray chooses it."""
    if "RAY_TMPDIR" in os.environ:
        return Path(os.environ["RAY_TMPDIR"])
    if sys.platform == "linux":
        return Path(os.environ.get("TMPDIR", "/tmp"))
    return Path("/tmp" if sys.platform == "darwin" else tempfile.gettempdir())


def _host_and_port(address: str) -> tuple[str, int] | None:
    try:
        parts = urlsplit(f"//{address}")
        return (parts.hostname, parts.port) if parts.hostname and parts.port else None
    except ValueError:
        return None


def _answers(address: str) -> bool:
    target = _host_and_port(address)
    if target is None:
        return False
    try:
        socket.create_connection(target, _ANSWER_SECONDS).close()
    except OSError:
        return False
    return True


def object_store_bytes() -> int:
    """Ray's own share of the memory, which it takes of the whole machine even inside a batch job."""
    return max(100 << 20, min(int(0.3 * granted_memory()), 200 << 30))


def limit_against_ray() -> str | None:
    """The limit of this process under which Ray would hang, if there is one."""
    files = allow_open_files(8 * _OPEN_FILES)
    if files < _OPEN_FILES:
        return f"`ulimit -n` allows {files:.0f} open files, and Ray needs {_OPEN_FILES}"
    if ulimit("NPROC") < _THREADS:
        return f"`ulimit -u` allows {ulimit('NPROC'):.0f} threads, and Ray needs {_THREADS}"
    needed = _ADDRESS_SPACE + object_store_bytes()
    if ulimit("AS") < needed:
        return f"`ulimit -v` allows {ulimit('AS') / 1e9:.0f} GB of address space, and Ray needs {needed / 1e9:.0f}"
    return None
