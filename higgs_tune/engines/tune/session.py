"""Joining a Ray that is running, or starting a private one that talks to loopback only."""

import logging
import os
import secrets
import signal
import socket
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from higgs_tune.engines.feedback import one_line
from higgs_tune.engines.interrupts import wait_despite_ctrl_c
from higgs_tune.engines.machine import granted_cpus, granted_memory
from higgs_tune.engines.options import EngineOptions
from higgs_tune.engines.packing import import_paths
from higgs_tune.engines.shared import Shared
from higgs_tune.engines.tune.address import address_to_join, limit_against_ray, object_store_bytes
from higgs_tune.engines.tune.cleanup import cleaned_up
from higgs_tune.engines.tune.logs import logging_to, rerouted
from higgs_tune.errors import InputError, SweepError
from higgs_tune.files import escape_surrogates

_IMPORT_ENVIRONMENT = {
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # under `uv run`, Ray would build a second environment
    "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1",  # it answers SIGTERM with a native stack
    "RAY_BACKEND_LOG_LEVEL": "warning",
}
_SESSION_ENVIRONMENT = {
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",  # older versions warn unless it is set
    "RAY_AIR_NEW_OUTPUT": "0",  # the new one prints a table even with verbose=0
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "30",  # also how often the loggers' files reach their folder
    "TUNE_MAX_PENDING_TRIALS_PG": "10000",  # the scheduler decides how many trials start
}
_PRIVATE_ENVIRONMENT = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name, this puts every listener on loopback
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_idle_worker_killing_time_threshold_ms": "30000",  # a worker that rests between rounds keeps its libraries
    "RAY_enable_worker_prestart": "0",  # fits and trials have environments of their own, so none could use these
    "OPENBLAS_NUM_THREADS": "1",
}
_PROXY_VARIABLES = ("http_proxy", "https_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")
_LONGEST_TEMP_PATH = 26  # a socket's path holds 107 bytes, and Ray and the folder's own name take the rest
_START_SECONDS = 180
_END_SECONDS = 60


@dataclass(frozen=True)
class Session:
    dashboard_url: str | None = None
    folder: Path | None = None  # of a private Ray; it is removed even if the driver is killed


_session: Shared[Session] = Shared()
_kept_options: list[EngineOptions] = []
_connected = threading.Event()  # by this module, not by the caller


@contextmanager
def ray_session(options: EngineOptions, log: Path | None) -> Iterator[Session]:
    """The process has one connection to Ray, so its sweeps share it. A Ray that ran before is left running."""
    start_with = _kept_options[-1] if _kept_options else options
    with logging_to(log), _session.use(lambda: _open(start_with)) as session:
        yield session


@contextmanager
def keep_ray(options: EngineOptions, log: Path | None) -> Iterator[None]:
    _kept_options.append(options)
    try:
        with logging_to(log), _session.kept():
            yield
    finally:
        _kept_options.pop()


def caller_runs_ray() -> bool:
    # Another thread may be half-way through importing it.
    is_initialized = getattr(sys.modules.get("ray"), "is_initialized", lambda: False)
    return is_initialized() and not _connected.is_set()


def worker_proxies(session: Session) -> dict[str, str]:
    """A private Ray is started without the user's proxies. Fits get them back."""
    return {name: os.environ.get(name, "") for name in _PROXY_VARIABLES} if session.folder else {}


@contextmanager
def _open(options: EngineOptions) -> Iterator[Session]:
    running = caller_runs_ray()
    address = None if running else address_to_join()
    obstacle = None if running else limit_against_ray()
    if obstacle:
        raise InputError(f"{obstacle}; raise the limit, or use the engine local")
    with _environment(_IMPORT_ENVIRONMENT):
        import ray  # noqa: F401

    with ExitStack() as stack:
        stack.enter_context(rerouted("ray"))
        stack.enter_context(_environment(_SESSION_ENVIRONMENT))
        if running:
            session = Session()
        elif address is not None:
            session = Session(stack.enter_context(_connection(f"join Ray at {address}", address=address)))
        else:
            session = stack.enter_context(_private_ray(options))
        _import_tune()
        stack.enter_context(rerouted("ray.tune"))
        yield session


@contextmanager
def _private_ray(options: EngineOptions) -> Iterator[Session]:
    short = len(tempfile.gettempdir()) <= _LONGEST_TEMP_PATH or sys.platform == "win32"
    folder = Path(tempfile.mkdtemp(prefix="ht", dir=None if short else "/tmp")).resolve()
    store = object_store_bytes()
    _make_token()
    with ExitStack() as stack:
        stack.enter_context(cleaned_up(folder))
        stack.enter_context(_loopback_only())
        stack.enter_context(_environment({"no_grpc_proxy": "127.0.0.1"}))  # or Ray's metrics would try the user's proxy
        proxies = stack.enter_context(_dead_end_proxies())
        connection = _connection(
            "start Ray",
            address="local",
            num_cpus=options.cpus or granted_cpus(),
            num_gpus=0,
            include_dashboard=options.dashboard,
            object_store_memory=store,
            _memory=max(store, granted_memory() - store),
            _temp_dir=str(folder),
        )
        with _environment(_PRIVATE_ENVIRONMENT | proxies | {"PYTHONPATH": os.pathsep.join(import_paths())}):
            dashboard_url = stack.enter_context(connection)
        yield Session(dashboard_url, folder)


def _make_token() -> None:
    """The file that Ray would make on a machine's first run, where its C++ would announce it on the terminal."""
    if os.environ.keys() & {"RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH"} or os.environ.get("RAY_AUTH_MODE") == "disabled":
        return
    path = Path.home() / ".ray/auth_token"
    with suppress(OSError):  # such as that it is there already
        path.parent.mkdir(0o700, exist_ok=True)
        path.touch(0o600, exist_ok=False)
        path.write_text(secrets.token_hex(32), encoding="ascii")


@contextmanager
def _loopback_only() -> Iterator[None]:
    """Ray reads this setting once, on import, which the caller may have done. There is no public way to set it."""
    from ray._private import ray_constants

    before, ray_constants.ENABLE_RAY_CLUSTER = ray_constants.ENABLE_RAY_CLUSTER, False
    try:
        yield
    finally:
        ray_constants.ENABLE_RAY_CLUSTER = before


@contextmanager
def _dead_end_proxies() -> Iterator[dict[str, str]]:
    """Ray asks cloud metadata services who it is, whatever the settings. So its proxy is a port that never answers."""
    with socket.socket() as dead_end:
        dead_end.bind(("127.0.0.1", 0))
        proxy = f"http://127.0.0.1:{dead_end.getsockname()[1]}"
        yield {name: "127.0.0.1,localhost,::1" if name.lower() == "no_proxy" else proxy for name in _PROXY_VARIABLES}


@contextmanager
def _connection(purpose: str, **settings: Any) -> Iterator[str | None]:
    """`ray.init` until the end; yields the dashboard's address."""
    holder = _RayHolder(settings)
    holder.start()
    try:
        _import_tune()  # meanwhile
        try:
            dashboard = holder.dashboard.result(_START_SECONDS)
        except Exception as error:
            reason = one_line(error) if holder.dashboard.done() else f"no answer in {_START_SECONDS} s"
            raise SweepError(f"could not {purpose}: {reason}") from error
        _take_back_sigterm()
        yield f"http://{dashboard.removeprefix('http://')}" if dashboard else None
    finally:
        holder.unwanted.set()
        # A start that is under way runs to its end, under the settings that keep it on loopback.
        wait_despite_ctrl_c(holder.ended, _END_SECONDS)


class _RayHolder(threading.Thread):
    """Ray's processes die with the thread that started them, and a sweep's own thread may end before another's."""

    def __init__(self, settings: dict[str, Any]) -> None:
        super().__init__(name="higgs-tune ray", daemon=True)
        self.settings = settings
        self.dashboard: Future[str | None] = Future()
        self.unwanted, self.ended = threading.Event(), threading.Event()

    def run(self) -> None:
        import ray

        _connected.set()
        try:
            _escape_process_title()
            context = ray.init(log_to_driver=False, logging_level=logging.WARNING, **self.settings)
            self.dashboard.set_result(context.dashboard_url)
            self.unwanted.wait()
        except Exception as error:
            self.dashboard.set_exception(error)
        finally:
            ray.shutdown()
            _connected.clear()
            self.ended.set()


def _escape_process_title() -> None:
    """`ray.init` describes the job by the process's command line, and fails unless that is valid UTF-8."""
    title = " ".join(psutil.Process().cmdline())
    if escape_surrogates(title) != title:
        from ray._raylet import setproctitle  # type: ignore[attr-defined]

        setproctitle(escape_surrogates(title))


def _import_tune() -> None:
    import ray.tune  # noqa: F401


def _take_back_sigterm() -> None:
    """Ray's C++ may have put its own handler in place of Python's."""
    handler = signal.getsignal(signal.SIGTERM)
    if handler is not None and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, handler)


@contextmanager
def _environment(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
