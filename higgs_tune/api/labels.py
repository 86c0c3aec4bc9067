"""The two classes of y, and which of them is the signal."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils.multiclass import type_of_target

from higgs_tune.data.labels import choose_signal
from higgs_tune.errors import InputError, listing


@dataclass(frozen=True, eq=False)
class Labels:
    values: np.ndarray
    classes: np.ndarray
    signal: Any

    @classmethod
    def of(cls, y: Any, positive: Any, sklearn_rule: bool = False) -> Labels:
        """Without `positive`, the signal is chosen as on the command line, or with `sklearn_rule` the greater class."""
        if y is None:
            raise InputError("SweepCV requires y to be passed, but the target y is None")
        require_unmasked(y=y)
        values = np.asarray(y)
        values = values[:, 0] if values.ndim == 2 and values.shape[1] == 1 else values
        try:
            kind = type_of_target(values, "y")
        except TypeError:
            raise InputError("y must hold two classes, but it mixes text with numbers or missing values") from None
        if kind.startswith("continuous"):
            raise InputError("y is continuous, and SweepCV does no regression: it takes two classes")
        if kind == "unknown" and values.ndim == 1:
            raise InputError("Unknown label type: y holds objects that are not text; give it a type, as with astype")
        if values.ndim != 1:
            raise InputError(f"y must be one column that holds two classes, but its shape is {values.shape}")
        classes, row_counts = np.unique(values, return_counts=True)
        if len(classes) > 2:
            raise InputError(f"Only binary classification is supported. y holds {listing(classes)}, not two classes")
        if len(classes) < 2:
            raise InputError(
                f"y must hold two classes, but it holds {f'one class, {classes[0]}' if len(classes) else 'none'}"
            )
        if positive is not None and positive not in classes.tolist():
            raise InputError(f"positive={positive!r} is not among the classes {listing(classes)}")
        if positive is not None:
            return cls(values, classes, positive)
        if sklearn_rule:
            return cls(values, classes, classes.tolist()[1])
        signal = choose_signal(dict(zip(classes.tolist(), row_counts.tolist(), strict=True)))
        if signal is None:
            raise InputError(
                f"y holds {classes[0]} and {classes[1]} in {row_counts[0]:,} rows each, so neither class is rarer; "
                "say which is the signal with positive"
            )
        return cls(values, classes, signal)

    @property
    def is_signal(self) -> np.ndarray:
        return np.asarray(self.values == self.signal)


def require_unmasked(**arrays: Any) -> None:
    """Raise for a masked entry, since `np.asarray` would expose the value beneath the mask."""
    for name, values in arrays.items():
        if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
            masked_count = np.ma.count_masked(values)
            raise InputError(f"{name} has {masked_count:,} masked values; fill them in, or drop those rows")


def classes_at_cut(scores: np.ndarray, cut: float, classes: np.ndarray, signal: Any) -> np.ndarray:
    return classes[(margins(scores, cut, classes, signal) > 0).astype(int)]


def margins(scores: np.ndarray, cut: float, classes: np.ndarray, signal: Any) -> np.ndarray:
    """Above 0 for the greater class, as scikit-learn expects. A score at the cut itself is background."""
    beyond = scores.astype(float) - float(scores.dtype.type(cut))
    return beyond if signal == classes[1] else np.where(beyond == 0, np.finfo(float).tiny, -beyond)
