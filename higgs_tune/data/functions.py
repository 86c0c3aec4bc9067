"""The element-wise operators and functions of expressions.

NaN is a missing value, and makes a result missing unless the other operand decides it, as in `0 && NaN`. True is 1.

ONNX export traces these functions with `export.arrays.GraphArray`, so none may branch on the values of an array.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from higgs_tune.data import expression_integers as integers
from higgs_tune.data.expression_integers import get_reals, select


def _on_reals(function: Callable) -> Callable:
    return lambda *values: function(*map(get_reals, values))


def _propagate_missing(result: Any, a: Any, b: Any) -> Any:
    return np.where(np.isnan(a) | np.isnan(b), np.nan, result)


def _compare(comparison: np.ufunc, a: Any, b: Any) -> Any:
    return _propagate_missing(integers.compare(comparison, a, b), get_reals(a), get_reals(b))


def _and(a: Any, b: Any) -> Any:
    return np.where((a == 0) | (b == 0), 0.0, _propagate_missing(1.0, a, b))


def _not(a: Any) -> Any:
    return np.where(np.isnan(a), np.nan, a == 0)


def _choose(condition: Any, if_true: Any, if_false: Any) -> Any:
    condition = get_reals(condition)
    return select(np.isnan(condition), np.nan, select(condition == 0, if_false, if_true))


def _round_half_away_from_zero(a: Any) -> Any:
    integer_part = np.trunc(a)
    return np.where(np.abs(a - integer_part) == 0.5, a + (a - integer_part), np.rint(a))


def _wrap_angle(angle: Any) -> Any:
    return angle - 2 * np.pi * np.rint(angle / (2 * np.pi))


def _wrap_angle_below_pi(angle: Any) -> Any:
    wrapped = _wrap_angle(angle)
    return np.where(wrapped >= np.pi, -np.pi, wrapped)


_UNARY_UFUNCS = "abs sqrt exp log log2 log10 sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh floor ceil"
COMPARISONS = {
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
}
BIT_OPERATORS = {"&": np.bitwise_and, "|": np.bitwise_or, "<<": np.left_shift, ">>": np.right_shift}
# The argument count and the implementation of each function.
ELEMENTWISE: dict[str, tuple[int, Callable]] = {
    **{name: (1, _on_reals(getattr(np, name))) for name in _UNARY_UFUNCS.split()},
    **{symbol: (2, partial(_compare, ufunc)) for symbol, ufunc in COMPARISONS.items()},
    **{symbol: (2, partial(integers.apply_bitwise, ufunc)) for symbol, ufunc in BIT_OPERATORS.items()},
    "+": (2, _on_reals(np.add)),
    "-": (2, _on_reals(np.subtract)),
    "*": (2, _on_reals(np.multiply)),
    "/": (2, _on_reals(np.divide)),
    "%": (2, integers.compute_modulo),
    "&&": (2, _on_reals(_and)),
    "||": (2, _on_reals(lambda a, b: _not(_and(_not(a), _not(b))))),
    "!": (1, _on_reals(_not)),
    "?:": (3, _choose),
    "negative": (1, integers.negate),
    "int": (1, integers.cast_to_int64),
    "fmod": (2, integers.compute_fmod),
    "pow": (2, _on_reals(lambda a, b: _propagate_missing(np.power(a, b), a, b))),
    "atan2": (2, _on_reals(np.atan2)),
    "hypot": (2, _on_reals(np.hypot)),
    "min": (2, _on_reals(np.minimum)),
    "max": (2, _on_reals(np.maximum)),
    "round": (1, _on_reals(_round_half_away_from_zero)),
    "nint": (1, _on_reals(np.rint)),
    "phi_mpi_pi": (1, _on_reals(_wrap_angle)),
    "isnan": (1, _on_reals(lambda a: np.isnan(a).astype(float))),
    "alt$": (2, lambda a, b: select(np.isnan(get_reals(a)), b, a)),
    "strict$": (1, lambda a: a),
}

# TTreeFormula substitutes a number where these have none. Their `TMath::` forms do not.
_GUARDED: dict[str, Callable] = {
    "/": lambda a, b: np.where(b == 0, 0.0, np.divide(a, b)),
    "sqrt": lambda a: np.sqrt(np.abs(a)),
    "exp": lambda a: np.where(a < -700, 0.0, np.exp(np.minimum(a, 700.0))),
    "log": lambda a: np.where(a <= 0, 0.0, np.log(a)),
    "log10": lambda a: np.where(a <= 0, 0.0, np.log10(a)),
    "asin": lambda a: np.where(np.abs(a) > 1, 0.0, np.asin(a)),
    "acos": lambda a: np.where(np.abs(a) > 1, 0.0, np.acos(a)),
    "acosh": lambda a: np.where(a < 1, 0.0, np.acosh(a)),
    "atanh": lambda a: np.where(np.abs(a) > 1, 0.0, np.atanh(a)),
}
ELEMENTWISE |= {f"TMath::{name}": ELEMENTWISE[name] for name in _GUARDED if name.isalnum()}
# The implementations that a selection uses in place of those in ELEMENTWISE.
SELECTION_OVERRIDES = {name: _on_reals(function) for name, function in _GUARDED.items()}
SELECTION_OVERRIDES["phi_mpi_pi"] = _on_reals(_wrap_angle_below_pi)
SELECTION_OVERRIDES["atan2"] = _on_reals(lambda y, x: np.atan2(y, np.where(x == 0, 0.0, x)))  # ROOT has no -0 for x

REDUCTIONS = ("length$", "sum$", "min$", "max$")
# The argument count of each function whose first argument is a list.
LIST_FUNCTIONS = {"[]": 2, "@size": 1, **dict.fromkeys(REDUCTIONS, 1)}
