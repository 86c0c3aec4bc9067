"""Running tasks in another process, be it joblib's or Ray's: what is sent, and what the worker does with it."""

import io
import pickle
import sys
import traceback
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import cloudpickle

from higgs_tune.engines.packing import load_workload
from higgs_tune.engines.workload import FitWarning, Outcome, Task, Workload

_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)
WORKER_ENVIRONMENT = dict.fromkeys(_THREAD_VARIABLES, "1") | {
    # glibc then keeps freed arrays for the next cell. Mapping them anew each time doubles the time to score one.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(64 << 20),
}
MOST_RETRIES = 5  # of work whose process died

_loaded: dict[str, Workload] = {}  # in a worker: the latest sweep's, by its key


def pack_task(task: Task, *arguments: Any) -> bytes:
    return cloudpickle.dumps((task, arguments))


def pack_failure(error: BaseException) -> bytes:
    return cloudpickle.dumps([Outcome(error=_portable(error))])


class _OutcomePickler(cloudpickle.Pickler):
    """Sends the family back as a reference.

    Unpickling a class of a script or notebook would replace its methods in the driver with copies, whose globals no
    longer follow the user's assignments.
    """

    def __init__(self, file: io.BytesIO, family: Any) -> None:
        super().__init__(file)
        self._family = family

    def persistent_id(self, obj: Any) -> str | None:
        return "family" if obj is self._family else None


def _pack_outcomes(outcomes: list[Outcome], family: Any) -> bytes:
    file = io.BytesIO()
    _OutcomePickler(file, family).dump(outcomes)
    return file.getvalue()


def unpack_outcomes(packed: bytes, family: Any) -> list[Outcome]:
    unpickler = pickle.Unpickler(io.BytesIO(packed))
    unpickler.persistent_load = lambda persistent_id: family  # type: ignore[method-assign,assignment]
    return unpickler.load()


def serve(key: str, workload_parts: Callable[[], Sequence[Any]], packed_task: bytes) -> bytes:
    """In a worker: run one task, and pack its outcomes with the warnings that it gave."""
    try:
        workload = _load(key, workload_parts)
        task, arguments = pickle.loads(packed_task)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("default")  # the caller's own filters judge them
            outcomes = task(workload, *arguments)
        outcomes[0].warnings = _distinct(caught)
        for outcome in outcomes:
            if outcome.error is not None:
                outcome.error = _portable(outcome.error)
        return _pack_outcomes(outcomes, workload.plan.family)
    except Exception as error:
        return pack_failure(error)


def _load(key: str, workload_parts: Callable[[], Sequence[Any]]) -> Workload:
    if key not in _loaded:
        unload()
        _loaded[key] = load_workload(workload_parts())
    return _loaded[key]


def unload() -> None:
    _loaded.clear()


def _distinct(caught: Sequence[warnings.WarningMessage]) -> list[FitWarning]:
    found = {}
    for warning in caught:
        text = str(warning.message)
        if (text, warning.category) not in found:
            place = warning.filename, warning.lineno, _module_of(warning.filename)
            found[text, warning.category] = FitWarning(text, warning.category, *place)
    return list(found.values())


def _module_of(filename: str) -> str | None:
    """Filters can name a module, which a recorded warning does not keep."""
    for name, module in list(sys.modules.items()):
        if getattr(module, "__dict__", {}).get("__file__") == filename:
            return name
    return None


def _portable(error: BaseException) -> BaseException:
    """The error with its traceback as a note, or a stand-in if it does not survive pickling."""
    trace = "".join(traceback.format_exception(error))
    try:
        error = pickle.loads(cloudpickle.dumps(error))
    except Exception:
        error = RuntimeError(f"{type(error).__name__}: {error}")
    error.add_note(f"\nIn the worker:\n{trace}")
    return error
