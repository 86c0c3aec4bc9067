"""Cross-validated hyperparameter sweeps on Ray for rare signals."""

from importlib import import_module
from typing import Any

__version__ = "0.3.0"

# Imported on first use, so that `--help` and Ray's workers start quickly.
_EXPORTS = {
    "AutoClassifier": "api.auto",
    "Axis": "models.family",
    "Family": "models.family",
    "InputError": "errors",
    "Range": "search.space",
    "SweepCV": "api",
    "SweepError": "errors",
    "SweepWarning": "errors",
    "load_model": "models.storage",
    "run_script": "cli",
}
__all__ = list(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_EXPORTS[name]}"), name)
