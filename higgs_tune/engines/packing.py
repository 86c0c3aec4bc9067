"""Packs a workload for other processes, and loads it there under the driver's code and library versions."""

import io
import pickle
import socket
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle

from higgs_tune.engines.workload import Workload, warm_up
from higgs_tune.errors import SweepError
from higgs_tune.provenance.hashing import is_user_class
from higgs_tune.provenance.libraries import get_library_versions, is_library_path, is_user_namespace
from higgs_tune.provenance.snapshot import Snapshot, forget_user_modules


@dataclass(frozen=True)
class _Context:
    """What a worker needs before it can unpickle the workload."""

    import_paths: list[str]
    library_versions: dict[str, str]
    snapshot: Snapshot


@dataclass(frozen=True)
class PackedWorkload:
    parts: list[memoryview]  # the context, the pickle, and then views of arrays and Arrow tables, which are not copied
    library_versions: dict[str, str]


class _RecordingPickler(cloudpickle.Pickler):
    """Records the code that the pickle refers to: the user's, and the classes of libraries' estimators."""

    def __init__(self, file: io.BytesIO, buffers: list[pickle.PickleBuffer]) -> None:
        super().__init__(file, protocol=5, buffer_callback=buffers.append)
        self.definitions: list[Any] = []

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, type):
            is_recorded = is_user_class(obj) or hasattr(obj, "fit")
        elif isinstance(obj, FunctionType):
            is_recorded = is_user_namespace(obj.__globals__) or hasattr(obj, "__wrapped__")
        else:  # a decorated function, as from numba.njit
            is_recorded = not isinstance(obj, ModuleType) and callable(obj) and hasattr(obj, "__wrapped__")
        if is_recorded:
            self.definitions.append(obj)
        return super().reducer_override(obj)


def import_paths() -> list[str]:
    return [str(Path(entry).absolute()) for entry in sys.path]


def pack_workload(workload: Workload) -> PackedWorkload:
    file = io.BytesIO()
    buffers: list[pickle.PickleBuffer] = []
    pickler = _RecordingPickler(file, buffers)
    pickler.dump(workload)

    snapshot = Snapshot.take(pickler.definitions)
    package_names = {*getattr(workload.plan.family, "libraries", ()), *snapshot.package_names}
    library_versions = get_library_versions(package_names)
    context_buffers: list[pickle.PickleBuffer] = []
    context = _Context(import_paths(), library_versions, snapshot)
    pickled_context = pickle.dumps(context, protocol=5, buffer_callback=context_buffers.append)
    views = [buffer.raw() for buffer in context_buffers + buffers]
    return PackedWorkload([memoryview(pickled_context), file.getbuffer(), *views], library_versions)


def load_workload(parts: Sequence[Any]) -> Workload:
    """In a worker, which may have served other workloads. Raises SweepError if it cannot run the driver's code."""
    pickled_context, pickled, *views = parts
    buffers = iter(views)
    context: _Context = pickle.loads(pickled_context, buffers=buffers)
    _use_import_paths(context.import_paths)
    forget_user_modules()
    workload: Workload = pickle.loads(pickled, buffers=buffers)
    context.snapshot.restore_variables()

    host = socket.gethostname()
    if function_name := context.snapshot.find_changed_function():
        raise SweepError(
            f"the source of {function_name} on node {host} differs from the code that the driver has imported; "
            "reload the module or restart Python, and give every node the same file"
        )
    (outcome,) = warm_up(workload)
    if outcome.error is not None:
        raise outcome.error
    validate_library_versions(host, get_library_versions(context.library_versions), context.library_versions)
    return workload


def validate_library_versions(host: str, versions: Mapping[str, str], driver_versions: Mapping[str, str]) -> None:
    for name, version in versions.items():
        if version != driver_versions[name]:
            raise SweepError(
                f"node {host} has {name} {version}, but the driver has {driver_versions[name]}; "
                "install the same version on every node"
            )


@cache
def _get_initial_import_paths() -> list[str]:
    return list(sys.path)


def _use_import_paths(driver_paths: list[str]) -> None:
    """The driver's order decides between two user modules of one name. The worker's own libraries keep their order."""
    initial_paths = _get_initial_import_paths()
    leading_paths = [path for path in driver_paths if path not in initial_paths or not is_library_path(path)]
    sys.path[:] = dict.fromkeys([*leading_paths, *initial_paths])
