"""The fingerprint of the user's code: a digest for each function, class and variable that some objects depend on."""

import importlib.util
import os
import sys
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from inspect import isgetsetdescriptor, ismemberdescriptor
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any
from uuid import uuid4

from higgs_tune.provenance.bytecode import CodeSummary, hash_values, summarize_code
from higgs_tune.provenance.hashing import ObjectHasher, get_closure, is_user_class
from higgs_tune.provenance.libraries import get_package_name, is_third_party, is_user_module, is_user_namespace

# Libraries that read no file, environment variable or service, unless asked through one of the names below.
_SELF_CONTAINED_PACKAGES = {
    *("numpy", "scipy", "pandas", "polars", "pyarrow", "numba", "joblib"),
    *("sklearn", "imblearn", "xgboost", "lightgbm", "catboost"),
}
# Code that uses one of these names can depend on state that no object graph shows.
_EXTERNAL_PREFIXES = ("read", "load", "scan_", "from_file", "fromfile", "genfrom", "getenv", "environ", "import_")
_EXTERNAL_NAMES = {
    *("eval", "exec", "globals", "vars", "getattr", "__dict__", "__import__", "modules", "input", "stdin", "argv"),
    *("open", "memmap", "Booster", "exists", "is_file", "isfile", "stat", "glob", "rglob", "listdir", "iterdir"),
    *("connect", "urlopen", "run", "check_output", "popen", "Popen", "CDLL", "now", "today"),
}
_WRITE_MODES = {"a", "ab", "at", "w", "wb", "wt"}
# Python and its standard library derive these from the rest of a class.
_DERIVED_CLASS_ATTRIBUTES = {
    *("__module__", "__doc__", "__firstlineno__", "__static_attributes__", "__slotnames__", "__signature__"),
    *("__annotations__", "__annotate_func__", "__annotations_cache__", "__abstractmethods__", "_abc_impl"),
    *("__dataclass_fields__", "__dataclass_params__", "__orig_bases__", "__parameters__", "__type_params__"),
    *("__classdictcell__", "_member_map_", "_member_names_", "_value2member_map_", "_hashable_values_"),
}


@dataclass(frozen=True)
class Fingerprint:
    # By a label such as "global MISS_COST". A number stands for itself; other values, which may be secret, are hashed.
    digests: dict[str, str]
    path_labels: frozenset[str]  # of the values that are absolute paths, which change when a project is moved
    package_names: frozenset[str]  # of the third-party libraries that it refers to
    has_user_code: bool
    has_unhashable_object: bool
    is_complete: bool  # False if the code may depend on more, such as a file or an environment variable


def compute_fingerprint(roots: Mapping[str, Any], optional_attributes: Collection[str] = ()) -> Fingerprint:
    """Follow the labelled `roots` through the user's functions, classes and modules.

    A class attribute or a root "attribute NAME" whose name is in `optional_attributes` is
    covered only if the user's code reads it.
    """
    return Fingerprinter(optional_attributes).run(roots)


def compute_digest(value: Any) -> str:
    """Return a digest of `value` and of the user's code behind it. Different values never have the same one."""
    fingerprint = compute_fingerprint({"value": value})
    return _combine_digests(fingerprint) if fingerprint.has_user_code else hash_data(value)


def hash_data(value: Any) -> str:
    """As `compute_digest`, for a value that holds no code of the user's."""
    import joblib

    try:
        return str(joblib.hash(value))
    except Exception:  # it cannot be pickled
        return _combine_digests(compute_fingerprint({"value": value}))


def _combine_digests(fingerprint: Fingerprint) -> str:
    return uuid4().hex[:16] if fingerprint.has_unhashable_object else hash_values(fingerprint.digests)


def is_absolute_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike) and os.path.isabs(value)  # noqa: PTH117 - any string, however long


class Fingerprinter(ObjectHasher):
    """A function's or class's digest is its label, so that an edit changes one entry of `digests`, and names it."""

    def __init__(self, optional_attributes: Collection[str] = ()) -> None:
        super().__init__()
        self.functions: list[FunctionType] = []
        self.variables: list[tuple[type | ModuleType, str]] = []  # the owner and name of each one that was read
        self.imported_modules: list[str] = []  # the user's, by import statements inside functions
        self._optional_attributes = optional_attributes
        self._entries: dict[str, str] = {}
        self._path_labels: set[str] = set()
        self._visited: set[tuple[int, str]] = set()
        self._used_names: set[str] = set()
        # Attributes that count once some code uses their name: the label's prefix, the owner and the name.
        self._deferred: list[tuple[str, Any, str]] = []
        self._has_user_code = False
        self._reads_external_state = False

    def run(self, roots: Mapping[str, Any]) -> Fingerprint:
        for label, value in roots.items():
            name = label.removeprefix("attribute ")
            if name in self._optional_attributes:
                self._deferred.append(("attribute ", SimpleNamespace(**{name: value}), name))
            else:
                self._add_entry(label, value)
        while used := [entry for entry in self._deferred if entry[2] in self._used_names]:
            self._deferred = [entry for entry in self._deferred if entry[2] not in self._used_names]
            for prefix, owner, name in used:
                self._add_variable(prefix, vars(owner), name, owner)

        uses_unknown_library = not self.package_names <= _SELF_CONTAINED_PACKAGES
        return Fingerprint(
            digests=self._entries,
            path_labels=frozenset(self._path_labels),
            package_names=frozenset(self.package_names),
            has_user_code=self._has_user_code,
            has_unhashable_object=self.has_unhashable_object,
            is_complete=not (self.has_unhashable_object or self._reads_external_state or uses_unknown_library),
        )

    def _reserve_label(self, label: str) -> str:
        """Labels hold no module name, since a file may be renamed, so they can collide."""
        unique_label = label
        count = 1
        while unique_label in self._entries:
            count += 1
            unique_label = f"{label} #{count}"
        self._entries[unique_label] = ""
        return unique_label

    def _add_entry(self, label: str, value: Any) -> None:
        label = self._reserve_label(label)
        is_number = value is None or type(value) in (bool, int, float)
        self._entries[label] = repr(value) if is_number else f"#{self.hash(value)}"
        if is_absolute_path(value):
            self._path_labels.add(label)

    def _add_variable(self, prefix: str, namespace: Mapping[str, Any], name: str, owner: Any) -> None:
        key = id(namespace if owner is None else owner), name
        if key in self._visited:
            return
        self._visited.add(key)
        if isinstance(owner, type | ModuleType):
            self.variables.append((owner, name))
        self._add_entry(prefix + name, namespace[name])

    def _hash_user_function(self, function: FunctionType) -> str:
        self._has_user_code = True
        self.functions.append(function)
        name = function.__qualname__.replace("<locals>.", "")
        label = self._reserve_label(f"code of {name}")
        summary = summarize_code(function.__code__)
        self._entries[label] = f"#{summary.digest}"
        self._note_names(summary)

        if function.__defaults__ or function.__kwdefaults__:
            self._add_entry(f"default arguments of {name}", (function.__defaults__, function.__kwdefaults__))
        for attribute, value in vars(function).items():
            self._add_entry(f"attribute {name}.{attribute}", value)
        for variable, cell in get_closure(function).items():
            try:
                self._add_entry(f"variable {variable} of {name}", cell.cell_contents)
            except ValueError:  # not assigned yet
                continue
        module = sys.modules.get(function.__globals__.get("__name__", ""))
        owner = module if getattr(module, "__dict__", None) is function.__globals__ else None
        for variable in sorted((summary.global_names & function.__globals__.keys()) - {"__name__"}):
            self._add_variable("global ", function.__globals__, variable, owner)
        for module_name, fromlist, level in summary.imports:
            self._follow_import(function, module_name, fromlist, level)
        return hash_values(label)

    def _note_names(self, summary: CodeSummary) -> None:
        names = summary.global_names | summary.attribute_names
        self._used_names |= summary.attribute_names | summary.strings  # a string may be an argument of `getattr`
        if summary.strings & _WRITE_MODES and not summary.strings & {"r", "rb", "rt"}:
            names -= {"open"}  # a log file
        if names & _EXTERNAL_NAMES or any(name.startswith(_EXTERNAL_PREFIXES) for name in names):
            self._reads_external_state = True

    def _follow_import(self, function: FunctionType, module_name: str, fromlist: tuple[str, ...], level: int) -> None:
        """Cover an import statement inside `function`. Only the user's own modules are imported for that."""
        package_name = get_package_name(module_name)
        try:
            if level or _is_user_package(package_name):
                self.hash(__import__(module_name, function.__globals__, None, fromlist, level))
                name = importlib.util.resolve_name("." * level + module_name, function.__globals__.get("__package__"))
                candidates = [name, *(f"{name}.{member}" for member in fromlist)]
                self.imported_modules += [candidate for candidate in candidates if candidate in sys.modules]
            elif is_third_party(package_name):
                self.package_names.add(package_name)
        except Exception:  # the function may never reach the statement, or may catch the error
            self._reads_external_state = True

    def _hash_class(self, cls: type) -> str:
        if not is_user_class(cls):
            return super()._hash_class(cls)
        self._has_user_code = True
        name = cls.__qualname__.replace("<locals>.", "")
        label = self._reserve_label(f"base classes of {name}")
        self._entries[label] = f"#{self.hash((type(cls), cls.__bases__))}"
        for attribute, value in sorted(vars(cls).items()):
            if attribute in _DERIVED_CLASS_ATTRIBUTES or isgetsetdescriptor(value) or ismemberdescriptor(value):
                continue
            if attribute in self._optional_attributes:
                self._deferred.append((f"attribute {name}.", cls, attribute))
            else:
                self._add_variable(f"attribute {name}.", vars(cls), attribute, cls)
        return hash_values(label)

    def _hash_module(self, module: ModuleType) -> str:
        if not is_user_namespace(vars(module)):
            return super()._hash_module(module)
        self._has_user_code = True
        self._deferred += [("global ", module, name) for name in sorted(vars(module)) if not name.startswith("__")]
        return hash_values("module")

    def _hash_instance(self, value: Any) -> str:
        if type(value) is not getattr(sys.modules.get("argparse"), "Namespace", None):
            return super()._hash_instance(value)
        # A script's options, of which a fit reads few.
        self._deferred += [("option ", value, name) for name in sorted(vars(value))]
        return hash_values("options")


def _is_user_package(package_name: str) -> bool:
    if package_name in sys.modules:
        return is_user_namespace(vars(sys.modules[package_name]))
    spec = importlib.util.find_spec(package_name)
    if spec is None:
        raise ModuleNotFoundError(package_name)
    if spec.has_location or not spec.submodule_search_locations:
        return is_user_module(package_name, spec.origin if spec.has_location else None)
    return is_user_module(package_name, f"{next(iter(spec.submodule_search_locations))}/__init__.py")
