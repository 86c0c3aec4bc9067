"""Fits a pipeline on one split. Its leading steps are fitted once for all the cells that set them alike."""

import copy
import math
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn import get_config
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, get_tags  # documented API, despite its name

CACHE_BYTES = 1 << 29  # in each process


@dataclass(frozen=True, eq=False)
class Subset:
    """Some rows of the user's X and y."""

    all_x: Any
    all_y: Any
    rows: np.ndarray
    training: np.ndarray

    def x(self, model: Any) -> Any:
        rows = _safe_indexing(self.all_x, self.rows)
        return rows[:, self.training] if get_tags(model).input_tags.pairwise else rows

    @cached_property
    def y(self) -> Any:
        return _safe_indexing(self.all_y, self.rows)

    def arguments(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """An argument that is as long as the table has a value for each row."""
        return {
            name: _safe_indexing(value, self.rows) if _length(value) == len(self.all_y) else value
            for name, value in arguments.items()
        }


def _length(value: Any) -> int | None:
    if hasattr(value, "shape"):
        return value.shape[0] if value.shape else None
    return len(value) if isinstance(value, list | tuple) else None


@dataclass(frozen=True, eq=False)
class Stage:
    """A split's rows as they leave some steps."""

    steps: list[tuple[str, Any]]  # fitted
    training: Any
    held_out: Any  # None if a step cannot transform them
    seconds: float = 0.0

    @cached_property
    def nbytes(self) -> int:
        learnt = getattr(self.steps[-1][1], "__dict__", {}).values()
        return sum(map(size_of, [self.training, self.held_out, *learnt]))


def size_of(value: Any) -> int:
    """Roughly, in bytes."""
    if issparse(value):
        return 16 * value.nnz
    if isinstance(value, np.ndarray) and value.dtype != object:
        return value.nbytes
    if isinstance(value, dict | list | np.ndarray):
        return 128 * getattr(value, "size", len(value))
    shape = getattr(value, "shape", None)  # of a frame
    return 16 * math.prod(shape) if isinstance(shape, tuple) else 0


class StageCache:
    """Keeps the stages that were used last. It is never sent to another process."""

    def __init__(self) -> None:
        self._stages: OrderedDict[Hashable, Stage] = OrderedDict()
        self._making: dict[Hashable, threading.Lock] = {}
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type, tuple]:
        return StageCache, ()

    def get(self, key: Hashable, make: Callable[[], Stage]) -> Stage:
        with self._making.setdefault(key, threading.Lock()):
            stage = self._stages.get(key) or make()
            with self._lock:
                self._stages[key] = stage
                self._stages.move_to_end(key)
                held = sum(kept.nbytes for kept in self._stages.values())
                while held > CACHE_BYTES:
                    held -= self._stages.popitem(last=False)[1].nbytes
        return stage


@dataclass(frozen=True, eq=False)
class Fitted:
    model: Any
    last: Any  # the model itself, or what follows the shared steps
    held_out: Any  # as `last` takes them
    seconds: float  # of `last`
    shared_seconds: float = 0.0


def last_step(model: Any) -> tuple[str, Any]:
    """The prefix of its parameters, and the estimator that ends a pipeline."""
    if not isinstance(model, Pipeline):
        return "", model
    name, step = model.steps[-1]
    path, last = last_step(step)
    return f"{name}__{path}", last


def shares_steps(model: Any, arguments: dict[str, Any]) -> bool:
    """Whether fitting the steps one by one is all that the model's own `fit` does."""
    if type(model) is not Pipeline or model.transform_input not in (None, (), ("X_val",)):
        return False
    if hasattr(model, "_skl_callbacks"):  # `set_callbacks` has no public getter
        return False
    if get_config()["enable_metadata_routing"]:
        return not arguments
    if any(name.endswith("__X_val") for name in arguments):  # the pipeline may transform it on the way
        return False
    return all("__" in name and name.partition("__")[0] in model.named_steps for name in arguments)


def with_weights_for_last_step(model: Any, arguments: dict[str, Any]) -> dict[str, Any]:
    """Without routing, a pipeline takes no argument that does not name a step."""
    if "sample_weight" not in arguments or get_config()["enable_metadata_routing"]:
        return arguments
    arguments = dict(arguments)
    weight = arguments.pop("sample_weight")
    return {f"{last_step(model)[0]}sample_weight": weight} | arguments


def fit_whole(model: Any, training: Subset, held_out: Subset, arguments: dict[str, Any]) -> Fitted:
    started = time.perf_counter()
    model.fit(training.x(model), training.y, **training.arguments(arguments))
    return Fitted(model, model, held_out.x(model), time.perf_counter() - started)


def fit_in_steps(
    model: Pipeline,
    training: Subset,
    held_out: Subset,
    arguments: dict[str, Any],
    keys: Sequence[Hashable],
    cache: StageCache,
) -> Fitted:
    """`keys` tell the split, and for each leading step its setting with those of the steps before it."""
    arguments = training.arguments(arguments)

    def stage_after(steps: int) -> Stage:
        if not steps:
            return Stage([], training.x(model), held_out.x(model))
        name, step = model.steps[steps - 1]
        own = _arguments_of(name, arguments)
        return cache.get(keys[steps - 1], lambda: _advance(stage_after(steps - 1), name, step, training.y, own))

    stage, (name, last) = stage_after(len(model.steps) - 1), model.steps[-1]
    started = time.perf_counter()
    last.fit(_copied(stage.training), training.y, **_arguments_of(name, arguments))
    seconds = time.perf_counter() - started
    model.steps = [*stage.steps, (name, last)]
    if stage.held_out is None:  # the scorers will meet the same error, and report it
        return Fitted(model, model, held_out.x(model), seconds, stage.seconds)
    return Fitted(model, last, _copied(stage.held_out), seconds, stage.seconds)


def _advance(stage: Stage, name: str, step: Any, y: Any, arguments: dict[str, Any]) -> Stage:
    steps = [*stage.steps, (name, step)]
    if step is None or isinstance(step, str):
        return Stage(steps, stage.training, stage.held_out, stage.seconds)
    started, x = time.perf_counter(), _copied(stage.training)
    if hasattr(step, "fit_transform"):
        training = step.fit_transform(x, y, **arguments)
    else:
        training = step.fit(x, y, **arguments).transform(x)
    seconds = stage.seconds + time.perf_counter() - started
    try:
        held_out = None if stage.held_out is None else step.transform(_copied(stage.held_out))
    except Exception:
        held_out = None
    return Stage(steps, training, held_out, seconds)


def _arguments_of(step: str, arguments: dict[str, Any]) -> dict[str, Any]:
    return {name.partition("__")[2]: value for name, value in arguments.items() if name.partition("__")[0] == step}


def _copied(x: Any) -> Any:
    """A step may write to its input, which other cells still need."""
    if isinstance(x, np.ndarray):
        return x.copy(order="K")
    return list(x) if isinstance(x, list) else copy.deepcopy(x)
