"""Per-fit copies of the arguments of `fit`, since callbacks such as `lightgbm.early_stopping` hold state."""

import copy
from collections.abc import Iterator
from functools import partial
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

_MAX_COPIED_LENGTH = 1000  # a longer array, frame or list is data, and is passed by reference


def copy_fit_arguments(arguments: dict[str, Any]) -> dict[str, Any]:
    """Return a deep copy of `arguments` that shares large arrays, and objects that cannot be copied."""
    return {name: _copy_value(value) for name, value in arguments.items()}


def has_shared_state(arguments: dict[str, Any]) -> bool:
    """Return whether copies of `arguments` still share state, so that one process must run one fit at a time."""
    if any(isinstance(value, FunctionType) and value.__closure__ for value in _walk_objects(arguments, {})):
        return True
    try:
        _deepcopy_without_data(arguments)
    except Exception:
        return True
    return False


def _copy_value(value: Any) -> Any:
    try:
        return _deepcopy_without_data(value)
    except Exception:  # it holds a lock or an open file; other items of its list are still copied
        return type(value)(map(_copy_value, value)) if type(value) in (list, tuple) else value


def _deepcopy_without_data(value: Any) -> Any:
    memo = {id(inner): inner for inner in _walk_objects(value, {}) if _is_data(inner)}
    return copy.deepcopy(value, memo)


def _is_data(value: Any) -> bool:
    shape = getattr(value, "shape", None)
    if isinstance(shape, tuple):
        return bool(np.prod(shape) > _MAX_COPIED_LENGTH)
    return isinstance(value, list | tuple) and len(value) > _MAX_COPIED_LENGTH


def _walk_objects(value: Any, visited: dict[int, Any]) -> Iterator[Any]:
    """Yield `value` and the objects that it holds. Do not descend into data, classes, functions or modules."""
    if id(value) in visited:
        return
    visited[id(value)] = value
    yield value
    if _is_data(value) or isinstance(value, type | FunctionType | ModuleType):
        return
    children: Any
    if isinstance(value, dict):
        children = value.values()
    elif isinstance(value, list | tuple | set):
        children = value
    elif isinstance(value, partial):
        children = (value.func, value.args, value.keywords)
    elif isinstance(value, MethodType):
        children = (value.__self__,)
    else:
        children = getattr(value, "__dict__", {}).values()
    for child in list(children):
        yield from _walk_objects(child, visited)
