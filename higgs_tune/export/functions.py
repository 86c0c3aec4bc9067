"""NumPy's element-wise functions, as ONNX nodes.

ONNX Runtime has most of trigonometry in single precision only, which would move events across a tree's split. So
those functions are built from the few that it has in double precision.
"""

import math
from collections.abc import Callable

import numpy as np

from higgs_tune.export.graph import Tensor


def _in_double(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda *values: function(*(value.cast(float) for value in values)).cast(values[0].dtype)


def _operator(name: str) -> Callable[..., Tensor]:
    return lambda first, *others: first.op(name, *others)


def _with_sign_of(size: Tensor, sign: Tensor) -> Tensor:
    return size.replaced(sign < 0, -size)


def _log1p(a: Tensor) -> Tensor:
    """Kahan's formula, which undoes the rounding of 1 + a."""
    rounded = a + 1
    return (rounded.op("Log") * (a / (rounded - 1))).replaced(rounded.equals(1) | a.equals(np.inf), a)


def signed_log1p(a: Tensor) -> Tensor:
    return _with_sign_of(_log1p(abs(a)), a)


def _cos(a: Tensor) -> Tensor:
    return (a + math.pi / 2).op("Sin")


def _cosh(a: Tensor) -> Tensor:
    return (a.op("Exp") + (-a).op("Exp")) / 2


def _hypot(a: Tensor, b: Tensor) -> Tensor:
    return (a * a + b * b).op("Sqrt")


def _has_sign_bit(a: Tensor) -> Tensor:
    return (a < 0) | (a.like(1) / a < 0)  # the reciprocal of -0 is -inf


def _atan2(y: Tensor, x: Tensor) -> Tensor:
    """From single precision, and one step of Newton's method."""
    angle = (y / x).cast(np.float32).op("Atan").cast(float)
    half_turn = y.like(math.pi).replaced(_has_sign_bit(y), -math.pi)
    angle = angle.replaced(angle.is_nan() & y.equals(0) & x.equals(0), 0)
    angle = angle.replaced(_has_sign_bit(x), angle + half_turn)
    sin, cos = angle.op("Sin"), _cos(angle)
    step = (y * cos - x * sin) / (x * cos + y * sin)
    return angle + step.replaced(step.is_nan() | y.equals(0), 0)


def _other_side(a: Tensor) -> Tensor:
    return ((1 - a) * (a + 1)).op("Sqrt")


def _asinh(a: Tensor) -> Tensor:
    return _with_sign_of(_log1p(abs(a) + a * a / (_hypot(a, a.like(1)) + 1)), a)


def _log_to(base: int) -> Callable[..., Tensor]:
    def apply(a: Tensor) -> Tensor:
        result = a.op("Log") / math.log(base)
        whole = result.op("Round")
        return result.replaced(a.like(base).op("Pow", whole).equals(a), whole)  # floor(log10(1000)) must be 3

    return apply


def _bitwise(logical_operator: str, integer_operator: str) -> Callable[..., Tensor]:
    return lambda a, b: a.op(logical_operator if a.dtype == bool else integer_operator, b)


_PRECISE: dict[np.ufunc, Callable[..., Tensor]] = {
    np.exp: _operator("Exp"),
    np.log: _operator("Log"),
    np.log2: _log_to(2),
    np.log10: _log_to(10),
    np.sin: _operator("Sin"),
    np.cos: _cos,
    np.tan: lambda a: a.op("Sin") / _cos(a),
    np.asin: lambda a: _atan2(a, _other_side(a)),
    np.acos: lambda a: _atan2(_other_side(a), a),
    np.atan: lambda a: _atan2(a, a.like(1)),
    np.atan2: _atan2,
    np.sinh: lambda a: a.op("Tanh") * _cosh(a),
    np.cosh: _cosh,
    np.tanh: _operator("Tanh"),
    np.asinh: _asinh,
    np.acosh: lambda a: _log1p(a - 1 + (a - 1).op("Sqrt") * (a + 1).op("Sqrt")),
    np.atanh: lambda a: (_log1p(a) - _log1p(-a)) / 2,
    np.hypot: _hypot,
    np.sqrt: _operator("Sqrt"),
    np.power: _operator("Pow"),
}
UFUNCS: dict[np.ufunc, Callable[..., Tensor]] = {
    **{ufunc: _in_double(function) for ufunc, function in _PRECISE.items()},
    np.abs: abs,
    np.floor: _operator("Floor"),
    np.ceil: _operator("Ceil"),
    np.trunc: lambda a: a.op("Floor").replaced(a < 0, a.op("Ceil")),
    np.rint: _operator("Round"),
    np.negative: _operator("Neg"),
    np.add: _operator("Add"),
    np.subtract: _operator("Sub"),
    np.multiply: _operator("Mul"),
    np.divide: _operator("Div"),
    np.fmod: lambda a, b: a.op("Mod", b, fmod=1),
    np.remainder: _operator("Mod"),  # for integers only
    np.bitwise_and: _bitwise("And", "BitwiseAnd"),
    np.bitwise_or: _bitwise("Or", "BitwiseOr"),
    np.invert: _operator("Not"),  # for booleans only
    np.left_shift: lambda a, b: a.op("BitShift", b, direction="LEFT"),
    np.right_shift: lambda a, b: a.op("BitShift", b, direction="RIGHT"),
    np.equal: _operator("Equal"),
    np.not_equal: lambda a, b: ~a.equals(b),
    np.less: _operator("Less"),
    np.less_equal: _operator("LessOrEqual"),
    np.greater: _operator("Greater"),
    np.greater_equal: _operator("GreaterOrEqual"),
    np.minimum: lambda a, b: a.replaced((b < a) | b.is_nan(), b),
    np.maximum: lambda a, b: a.replaced((b > a) | b.is_nan(), b),
    np.isnan: _operator("IsNaN"),
}
