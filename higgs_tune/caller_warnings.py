"""Warnings that are attributed to the user's own line."""

import os
import sys
import warnings
from pathlib import Path

from higgs_tune.errors import SweepWarning

# A Pipeline or cross_val_score puts the frames of the last two between the user and this package.
_SKIPPED_PACKAGES = ("higgs_tune", "sklearn", "joblib")


def warn_caller(message: str, category: type[Warning] = SweepWarning) -> None:
    modules = [sys.modules[name] for name in _SKIPPED_PACKAGES if name in sys.modules]
    directories = tuple(f"{Path(str(module.__file__)).parent}{os.sep}" for module in modules)
    warnings.warn(message, category, skip_file_prefixes=directories)
