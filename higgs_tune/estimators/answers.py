"""What a fitted estimator says about some rows."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from higgs_tune.errors import InputError

PREDICT = ("predict",)
PROBABILITY = ("predict_proba",)
RANKING = ("decision_function", "predict_proba", "predict")  # margins first, since probabilities can saturate
ANY_SCORE = ("predict_proba", "decision_function", "predict")
_LARGEST = float(np.finfo(np.float32).max) / 2  # cuts begin at the lowest single-precision number


class Answers:
    """Stands in for a model before scorers. Each method runs once, on these rows, whichever rows it is handed."""

    def __init__(self, model: Any, x: Any, known: dict[str, Any] | None = None) -> None:
        self._model, self._x, self._known = model, x, known or {}

    def __getattr__(self, name: str) -> Any:
        attribute = getattr(self._model, name)
        return self._remembering(name, attribute) if name in (*ANY_SCORE, "predict_log_proba") else attribute

    def _remembering(self, name: str, method: Callable[[Any], Any]) -> Callable[[Any], Any]:
        def answer(x: Any) -> Any:
            if name not in self._known:
                self._known[name] = method(self._x)
            return self._known[name].copy()  # a scorer may write to it

        answer.__name__ = name
        return answer


def first_method(model: Any, methods: Sequence[str]) -> str:
    for method in methods:
        if hasattr(model, method):
            return method
    raise InputError(f"this metric needs {' or '.join(methods)}, which the estimator does not have")


def own_cut(model: Any, methods: Sequence[str]) -> float:
    return 0.0 if first_method(model, methods) == "decision_function" else 0.5


def signal_scores(model: Any, x: Any, signal: Any, methods: Sequence[str]) -> np.ndarray:
    """In double precision, and higher for signal, from the first of the methods that the model has."""
    method = first_method(model, methods)
    answer = np.asarray(getattr(model, method)(x))
    if method == "predict":
        return (answer.ravel() == signal).astype(float)
    position = list(model.classes_).index(signal)
    if answer.ndim == 2 and answer.shape[1] == 2:
        scores = answer[:, position]
    else:
        scores = answer.ravel() if position else -answer.ravel()
    return scores.astype(float).clip(-_LARGEST, _LARGEST)
