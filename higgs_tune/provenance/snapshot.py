"""Makes a worker process run the user's modules as the driver has them.

Pickle sends an importable function or class by name, so a worker would use whatever it imported earlier, or whatever
is on its disk now, and would miss what the driver assigned after the import.
"""

import importlib
import pickle
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.machinery import EXTENSION_SUFFIXES, SourceFileLoader
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from higgs_tune.provenance.bytecode import summarize_code
from higgs_tune.provenance.fingerprint import Fingerprinter, is_absolute_path
from higgs_tune.provenance.hashing import ObjectHasher, is_importable
from higgs_tune.provenance.libraries import get_package_name, is_user_namespace

_SCRIPT_MODULES = ("__main__", "__mp_main__")  # cloudpickle sends what they define by value
_STARTUP_MODULES = (*_SCRIPT_MODULES, "sitecustomize", "usercustomize")


@dataclass(frozen=True)
class _Variable:
    """A module's global or a class's attribute."""

    module_name: str
    class_name: str | None
    name: str
    digest: str
    pickled: bytes
    buffers: list[Any]


@dataclass(frozen=True)
class Snapshot:
    """What some objects reach in the user's importable modules, and in libraries."""

    code_digests: dict[str, dict[str, str]]  # by module: the name of the function with each digest
    variables: list[_Variable]
    lazy_modules: list[str]  # that functions import when they are called
    package_names: frozenset[str]

    @classmethod
    def take(cls, definitions: Sequence[Any]) -> Snapshot:
        fingerprinter = Fingerprinter()
        fingerprint = fingerprinter.run({"definitions": definitions})
        code_digests: dict[str, dict[str, str]] = {}
        for function in filter(_is_compiled_from_module_file, fingerprinter.functions):
            digests = code_digests.setdefault(function.__globals__["__name__"], {})
            digests[summarize_code(function.__code__).digest] = function.__qualname__
        variables = []
        for owner, name in fingerprinter.variables:
            with suppress(Exception):  # a worker makes its own instance of what cannot be pickled, such as a lock
                variables += _capture_variable(owner, name)
        return cls(code_digests, variables, fingerprinter.imported_modules, fingerprint.package_names)

    def find_changed_function(self) -> str | None:
        """In a worker: return the name of a function whose source file here differs from the driver's code."""
        for module_name, names in self.code_digests.items():
            loader = getattr(sys.modules.get(module_name), "__loader__", None)
            code = loader.get_code(module_name) if isinstance(loader, SourceFileLoader) else None
            if code is None:
                continue
            available_digests = {summarize_code(nested).digest for nested in _iterate_nested_code(code)}
            for digest, name in names.items():
                if digest not in available_digests:
                    return f"{module_name}.{name}"
        return None

    def restore_variables(self) -> None:
        """In a worker: assign the driver's value to each variable that has another one after the import."""
        for module_name in self.lazy_modules:
            with suppress(ImportError):  # the function may never reach the statement
                importlib.import_module(module_name)
        for variable in self.variables:
            owner: Any = sys.modules.get(variable.module_name)
            for name in variable.class_name.split(".") if variable.class_name else ():
                owner = getattr(owner, name, None)
            if owner is None:  # what reads the variable was sent by value, with a copy of it
                continue
            if variable.name in vars(owner) and ObjectHasher().hash(vars(owner)[variable.name]) == variable.digest:
                continue
            value = pickle.loads(variable.pickled, buffers=map(bytearray, variable.buffers))
            is_path_of_other_host = is_absolute_path(value) and not Path(value).exists()
            if not (is_path_of_other_host and variable.name in vars(owner)):
                setattr(owner, variable.name, value)


def _is_compiled_from_module_file(function: FunctionType) -> bool:
    """False also where an import hook, such as pytest's, rewrites the code."""
    namespace = function.__globals__
    return (
        namespace.get("__name__") not in _SCRIPT_MODULES
        and _is_sent_by_name(sys.modules.get(namespace.get("__name__", "")))
        and vars(sys.modules[namespace["__name__"]]) is namespace
        and type(namespace.get("__loader__")) is SourceFileLoader
        and function.__code__.co_filename == namespace.get("__file__")
    )


def _is_sent_by_name(module: ModuleType | None) -> bool:
    if module is None or module.__name__ in _SCRIPT_MODULES or sys.modules.get(module.__name__) is not module:
        return False
    by_value_names = cloudpickle.list_registry_pickle_by_value()
    return not any(f"{module.__name__}.".startswith(f"{name}.") for name in by_value_names)


def _capture_variable(owner: type | ModuleType, name: str) -> list[_Variable]:
    module = sys.modules.get(owner.__module__) if isinstance(owner, type) else owner
    if module is None or not _is_sent_by_name(module) or name.startswith("__"):
        return []
    if isinstance(owner, type) and not is_importable(owner):
        return []
    value = vars(owner)[name]
    buffers: list[pickle.PickleBuffer] = []
    pickled = cloudpickle.dumps(value, protocol=5, buffer_callback=buffers.append)
    class_name = owner.__qualname__ if isinstance(owner, type) else None
    return [_Variable(module.__name__, class_name, name, ObjectHasher().hash(value), pickled, buffers)]


def _iterate_nested_code(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _iterate_nested_code(constant)


def forget_user_modules() -> None:
    """In a worker: make the next import of each of the user's modules read its file again."""
    files = {
        name: vars(module).get("__file__") or ""
        for name, module in list(sys.modules.items())
        if type(module) is ModuleType and vars(module).get("__spec__") and is_user_namespace(vars(module))
    }
    # An extension module cannot be loaded twice.
    kept_packages = {get_package_name(name) for name, file in files.items() if file.endswith(tuple(EXTENSION_SUFFIXES))}
    for name in files:
        if get_package_name(name) not in (*kept_packages, *_STARTUP_MODULES):
            del sys.modules[name]
    importlib.invalidate_caches()
