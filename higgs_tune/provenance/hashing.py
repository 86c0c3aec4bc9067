"""Hashes any object by its content, equally in every process.

Pickle-based hashes, such as joblib's, take a function by its name, and depend on which equal objects are shared.
"""

import copyreg
import hashlib
import io
import logging
import os
import random
import sys
from collections.abc import Iterable
from functools import cached_property
from types import CellType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

import numpy as np

from higgs_tune.provenance.bytecode import hash_values, summarize_code
from higgs_tune.provenance.libraries import get_package_name, is_third_party, is_user_namespace

_SCALAR_TYPES = {type(None), bool, int, float, complex, str, bytes, bytearray, type(...), type(NotImplemented)}
_PICKLE_PROTOCOL = 4


def is_user_class(cls: type) -> bool:
    module = sys.modules.get(cls.__module__)
    if module is None:  # an extension type may name a module that does not exist
        return any(isinstance(value, FunctionType) for value in vars(cls).values())
    if cls.__module__ in ("abc", "types"):  # where `type(...)` and `new_class` place the classes that they create
        return not is_importable(cls)
    return is_user_namespace(vars(module))


def is_importable(definition: Any) -> bool:
    """Return whether the module and qualified name of a class or function resolve to it."""
    target: Any = sys.modules.get(definition.__module__)
    for name in definition.__qualname__.split("."):
        target = getattr(target, name, None)
    return target is definition


def get_closure(function: FunctionType) -> dict[str, CellType]:
    return dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))


def _is_global_generator(value: Any) -> bool:
    """Return whether `value` is behind `random.random` or `np.random.random`, which each process seeds at random."""
    modules = random, sys.modules.get("numpy.random", random)
    return any(value is module.random.__self__ for module in modules)


class ObjectHasher:
    """Takes classes and modules by name, and functions without their globals. `Fingerprinter` follows those too."""

    def __init__(self) -> None:
        self.package_names: set[str] = set()  # of the third-party libraries that the objects come from
        self.has_unhashable_object = False
        self._digests: dict[int, tuple[Any, str]] = {}  # each object is kept, so that its id is not reused

    def hash(self, value: Any) -> str:
        if type(value) in _SCALAR_TYPES:
            return hash_values(value)
        if id(value) not in self._digests:
            self._digests[id(value)] = value, "cycle"
            try:
                digest = self._hash_by_type(value)
            except Exception:  # it cannot be pickled, as a connection, or it is nested too deeply
                self.has_unhashable_object = True
                digest = hash_values("unhashable", type(value).__qualname__)
            self._digests[id(value)] = value, digest
        return self._digests[id(value)][1]

    def _hash_by_type(self, value: Any) -> str:
        if type(value) in (list, tuple):
            return self._hash_sequence(type(value).__name__, value)
        if type(value) in (set, frozenset):
            return hash_values("set", sorted(map(self.hash, value)))
        if type(value) in (dict, MappingProxyType):
            return hash_values(self._hash_sequence("keys", value), self._hash_sequence("values", value.values()))
        if isinstance(value, np.ndarray) and type(value) in (np.ndarray, np.memmap):
            return self._hash_array(value)
        if isinstance(value, FunctionType):
            return self._hash_function(value)
        if isinstance(value, type):
            return self._hash_class(value)
        if isinstance(value, ModuleType):
            return self._hash_module(value)
        return self._hash_instance(value)

    def _hash_sequence(self, tag: str, elements: Iterable[Any]) -> str:
        return hash_values(tag, [item if type(item) in _SCALAR_TYPES else [self.hash(item)] for item in elements])

    def _hash_array(self, array: np.ndarray) -> str:
        if array.dtype.hasobject:
            return self._hash_sequence(str(array.shape), array.ravel().tolist())
        content = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        return hash_values(array.dtype, array.shape, hashlib.sha256(content.data).hexdigest())

    def _hash_function(self, function: FunctionType) -> str:
        if is_user_namespace(function.__globals__):
            return self._hash_user_function(function)
        name = self._hash_library_name(function.__globals__["__name__"], function.__code__.co_qualname)
        if function.__module__ == function.__globals__["__name__"] and is_importable(function):
            return name
        # A library's decorator or factory, which may hold the user's function or values.
        return hash_values(name, self.hash((function.__defaults__, function.__closure__)))

    def _hash_user_function(self, function: FunctionType) -> str:
        bound_values = function.__defaults__, function.__kwdefaults__, function.__closure__, vars(function)
        return hash_values(summarize_code(function.__code__).digest, self.hash(bound_values))

    def _hash_class(self, cls: type) -> str:
        if is_user_class(cls):
            return hash_values(cls.__qualname__)
        return self._hash_library_name(cls.__module__, cls.__qualname__)

    def _hash_module(self, module: ModuleType) -> str:
        if is_user_namespace(vars(module)):
            return hash_values(module.__name__)
        return self._hash_library_name(module.__name__, module.__name__)

    def _hash_library_name(self, module_name: str, name: str) -> str:
        package_name = get_package_name(module_name)
        if is_third_party(package_name):
            self.package_names.add(package_name)
        return hash_values(module_name if package_name != "higgs_tune" else package_name, name)

    def _hash_instance(self, value: Any) -> str:
        value_type = type(value)
        if isinstance(value, logging.Logger) or (isinstance(value, io.IOBase) and not value.readable()):
            return hash_values("output")
        if _is_global_generator(value):  # every distribution of scipy.stats holds NumPy's
            return hash_values("global generator")
        if value is os.environ:  # much of it differs between two sessions
            self.has_unhashable_object = True
            return hash_values("environment")
        if isinstance(value, CellType):
            return self.hash(value.cell_contents)
        if isinstance(value, MethodType):
            return self.hash((value.__func__, value.__self__))
        if isinstance(value, property):
            return self.hash((value.fget, value.fset))
        if isinstance(value, cached_property):
            return self.hash(value.func)
        if not is_user_class(value_type) and hasattr(value, "__wrapped__"):  # staticmethod, lru_cache, numba.njit
            return self.hash((value_type, value.__wrapped__))
        if isinstance(value, set | frozenset):
            return self.hash((value_type, frozenset(iter(value)), getattr(value, "__dict__", None)))
        return self._hash_reduced(value)

    def _hash_reduced(self, value: Any) -> str:
        """Hash the state that pickle would store."""
        reducer = copyreg.dispatch_table.get(type(value))
        reduced: Any = reducer(value) if reducer else value.__reduce_ex__(_PICKLE_PROTOCOL)
        if isinstance(reduced, str):  # a compiled function, which is pickled by name
            module = sys.modules[getattr(value, "__module__", None) or type(value).__module__]
            self.has_unhashable_object |= is_user_namespace(vars(module)) or not reduced.replace(".", "").isidentifier()
            return self._hash_library_name(module.__name__, reduced)
        iterators = [list(iterator or ()) for iterator in reduced[3:5]]
        return self.hash((type(value), *reduced[:3], *iterators))
