"""Which modules are installed libraries and which are the user's, and the versions of the libraries."""

import os
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

_OWN_PACKAGE = "higgs_tune"
_INSTALL_DIRECTORIES = {"site-packages", "dist-packages"}
_STANDARD_LIBRARY = Path(os.__file__).parent


def get_package_name(module_name: str) -> str:
    return module_name.partition(".")[0]


@cache
def is_library_path(path: str) -> bool:
    """Return whether `path` is inside the standard library or an installed package."""
    return bool(_INSTALL_DIRECTORIES & set(Path(path).parts)) or Path(path).is_relative_to(_STANDARD_LIBRARY)


@cache
def _is_library_file(module_name: str, file: str) -> bool:
    if is_library_path(file):
        return True
    # `pip install --target` puts a package in any directory, beside its metadata.
    depth = module_name.count(".") + (Path(file).stem == "__init__")
    parents = Path(file).parents
    return depth < len(parents) and any(parents[depth].glob(f"{get_package_name(module_name)}*.dist-info"))


def is_user_module(module_name: str, file: str | None) -> bool:
    """Return whether the module, loaded from `file`, is code that can change without a new version number."""
    package_name = get_package_name(module_name)
    if package_name == _OWN_PACKAGE:
        return False
    if module_name == "__main__":
        return True
    if file is not None:
        return not _is_library_file(module_name, file)
    if package_name != module_name and package_name in sys.modules:
        return is_user_namespace(vars(sys.modules[package_name]))
    return package_name not in sys.stdlib_module_names


def is_user_namespace(namespace: Mapping[str, Any]) -> bool:
    """As `is_user_module`, for a module's `__dict__` or a function's `__globals__`."""
    file = namespace.get("__file__")
    if file is None:  # a namespace package has only directories
        directory = next(iter(getattr(namespace.get("__spec__"), "submodule_search_locations", None) or ()), None)
        file = directory and str(Path(directory, "__init__.py"))
    return is_user_module(namespace.get("__name__") or "__main__", file)


def is_third_party(package_name: str) -> bool:
    return package_name != _OWN_PACKAGE and package_name not in sys.stdlib_module_names


def get_library_version(package_name: str) -> str | None:
    """Return the version that this process runs, without importing the package. None if it has no known version."""
    # After an upgrade under a running interpreter, the metadata describes other code than the loaded module.
    version = getattr(sys.modules.get(package_name), "__version__", None)
    if not isinstance(version, str):
        version = _read_installed_version(package_name)
    return version and version.partition("+")[0]  # a build tag such as +cpu is often in only one of the two


def _read_installed_version(package_name: str) -> str | None:
    with suppress(metadata.PackageNotFoundError):
        return metadata.version(package_name)
    distribution_names = metadata.packages_distributions().get(package_name)  # slow, and needed for xgboost-cpu
    return metadata.version(distribution_names[0]) if distribution_names else None


def get_library_versions(package_names: Iterable[str]) -> dict[str, str]:
    versions = {name: get_library_version(name) for name in sorted(package_names)}
    return {name: version for name, version in versions.items() if version is not None}
