"""Exact 64-bit integers in expressions, which are otherwise evaluated in double precision."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

MAX_EXACT_DOUBLE = 2**53


@dataclass(frozen=True)
class WideNumbers:
    """Numbers whose integer part is exact from -2**63 to 2**64 - 1, so that int64 and uint64 operands can mix."""

    reals: Any  # the nearest doubles, with NaN where missing
    bits: Any  # the integer parts modulo 2**64, as int64


def get_reals(value: Any) -> Any:
    return value.reals if isinstance(value, WideNumbers) else value


def make_constant(value: float) -> float | WideNumbers:
    if isinstance(value, int) and value >= MAX_EXACT_DOUBLE:
        return WideNumbers(float(value), np.uint64(value).astype(np.int64))
    return float(value)


def map_arrays(function: Callable, value: Any) -> Any:
    """Apply `function`, which only rearranges elements, to each array of `value`."""
    if isinstance(value, WideNumbers):
        return WideNumbers(function(value.reals), function(value.bits))
    return function(value)


def truncate(value: Any) -> WideNumbers:
    """Round towards zero. A value that does not fit in 64 bits becomes missing."""
    reals = np.trunc(get_reals(value)).astype(float)
    if isinstance(value, WideNumbers):
        fits = (reals >= -(2.0**63)) & (reals <= 2.0**64)  # 2**64 is the nearest double to 2**64 - 1
        return WideNumbers(np.where(fits, reals, np.nan), value.bits)
    fits = (reals >= -(2.0**63)) & (reals < 2.0**64)
    signed = np.where(reals >= 2.0**63, reals - 2.0**64, reals)
    return WideNumbers(np.where(fits, reals, np.nan), np.where(fits, signed, 0.0).astype(np.int64))


def select(condition: Any, if_true: Any, if_false: Any) -> Any:
    """`np.where` that keeps wide integers exact."""
    reals = np.where(condition, get_reals(if_true), get_reals(if_false))
    if isinstance(if_true, WideNumbers) or isinstance(if_false, WideNumbers):
        return WideNumbers(reals, np.where(condition, truncate(if_true).bits, truncate(if_false).bits))
    return reals


def compare(comparison: np.ufunc, left: Any, right: Any) -> Any:
    if not (isinstance(left, WideNumbers) and isinstance(right, WideNumbers)):
        return comparison(get_reals(left), get_reals(right))
    # Integers that round to one double are close, so their difference does not overflow.
    is_tied = np.equal(left.reals, right.reals)
    difference = np.subtract(left.bits, right.bits).astype(float)
    return comparison(np.where(is_tied, difference, left.reals), np.where(is_tied, 0.0, right.reals))


def negate(value: Any) -> Any:
    return map_arrays(np.negative, value)


def cast_to_int64(value: Any) -> WideNumbers:
    integers = truncate(value)
    return WideNumbers(np.where(np.isnan(integers.reals), np.nan, integers.bits.astype(float)), integers.bits)


def apply_bitwise(operator: np.ufunc, left: Any, right: Any) -> WideNumbers:
    """Apply `operator` to unsigned 64-bit operands, as TTreeFormula does."""
    left = truncate(left)
    right = truncate(right)
    is_missing = np.isnan(left.reals) | np.isnan(right.reals)
    if operator in (np.left_shift, np.right_shift):
        is_missing = is_missing | (right.reals < 0) | (right.reals > 63)
        result = operator(left.bits.astype(np.uint64), (right.bits & 63).astype(np.uint64))
    else:
        result = operator(left.bits, right.bits).astype(np.uint64)
    return WideNumbers(np.where(is_missing, np.nan, result.astype(float)), result.astype(np.int64))


def compute_modulo(dividend: Any, divisor: Any) -> Any:
    """Return the remainder of the truncated operands, which has the sign of `dividend`."""
    if not (isinstance(dividend, WideNumbers) or isinstance(divisor, WideNumbers)):
        return np.fmod(np.trunc(dividend), np.trunc(divisor)) + 0.0  # turns -0 into 0
    dividend = truncate(dividend)
    divisor = truncate(divisor)
    is_missing = np.isnan(dividend.reals) | np.isnan(divisor.reals) | (divisor.reals == 0)
    is_negative = dividend.reals < 0
    dividend_magnitude = np.where(is_negative, -dividend.bits, dividend.bits)
    divisor_magnitude = np.where(divisor.reals < 0, -divisor.bits, divisor.bits)
    divisor_magnitude = np.where(divisor.bits == 0, 1, divisor_magnitude)
    remainder = np.remainder(dividend_magnitude.astype(np.uint64), divisor_magnitude.astype(np.uint64))
    reals = np.where(is_missing, np.nan, remainder.astype(float))
    bits = remainder.astype(np.int64)
    return WideNumbers(np.where(is_negative, 0.0 - reals, reals), np.where(is_negative, -bits, bits))


def compute_fmod(dividend: Any, divisor: Any) -> Any:
    reals = np.fmod(get_reals(dividend), get_reals(divisor))
    if not (isinstance(dividend, WideNumbers) or isinstance(divisor, WideNumbers)):
        return reals
    are_integers = (truncate(dividend).reals == get_reals(dividend)) & (truncate(divisor).reals == get_reals(divisor))
    return select(are_integers, compute_modulo(dividend, divisor), reals)
