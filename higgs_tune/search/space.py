"""Axes, their values and ranges, and how they are typed on a command line."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from higgs_tune.errors import InputError


@dataclass(frozen=True)
class Range:
    """An axis that Optuna samples. Whole-number bounds give whole numbers."""

    low: float
    high: float
    log: bool = False

    def __post_init__(self) -> None:
        for name in ("low", "high"):
            bound = getattr(self, name)
            if not isinstance(bound, Real):
                raise InputError(f"{name} of a Range must be a number, got {bound!r}")
            # NumPy scalars become Python's, which JSON and Optuna can store.
            object.__setattr__(self, name, int(bound) if isinstance(bound, Integral) else float(bound))
        if not -math.inf < self.low < self.high < math.inf or (self.log and self.low <= 0):
            raise InputError(
                f"the range {self.low}..{self.high} must rise between finite bounds, "
                "and stay above 0 if it is logarithmic"
            )

    @property
    def whole(self) -> bool:
        return isinstance(self.low, int) and isinstance(self.high, int)


Grid = Mapping[str, Sequence[Any] | Range]
_WORDS = {"true": True, "false": False}


def parse_axis(text: str) -> tuple[str, list[Any] | Range]:
    """NAME=V1,V2 or NAME=LOW..HIGH[:log]."""
    name, _, values = (part.strip() for part in text.partition("="))
    if not name or not values:
        raise InputError(f"--set {text}: write NAME=V1,V2 or NAME=LOW..HIGH[:log]")
    if ".." in values:
        bounds = [_parse_value(bound) for bound in values.removesuffix(":log").split("..")]
        if len(bounds) != 2 or not all(type(bound) in (int, float) for bound in bounds):
            raise InputError(f"--set {text}: a range is LOW..HIGH or LOW..HIGH:log")
        return name, Range(bounds[0], bounds[1], values.endswith(":log"))
    # Commas inside brackets belong to the value, as in monotone_constraints=(1,0,-1).
    items = re.findall(r"(?:\[\[.*?\]\]|\(.*?\)|\[.*?\]|[^,])+", values)
    return name, [_parse_value(item.strip()) for item in items if item.strip()]


def _parse_value(text: str) -> Any:
    for number in (int, float):
        try:
            return number(text)
        except ValueError:
            continue
    return _WORDS.get(text.lower(), text)


def cell_key(params: Mapping[str, Any]) -> str:
    """The same text for the same parameters, in any order and whether 1 is typed as 1 or 1.0."""
    whole = {name: int(value) for name, value in params.items() if isinstance(value, float) and value.is_integer()}
    return json.dumps(dict(params) | whole, sort_keys=True, default=_object_key)


def _object_key(value: Any) -> str:
    from higgs_tune.provenance.fingerprint import compute_digest

    return f"{type(value).__name__} {compute_digest(value)}"


def primitive(value: Any) -> Any:
    """A value as JSON and Optuna can hold it."""
    value = value.item() if isinstance(value, np.generic) else value
    if value is None or isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    return " ".join(repr(value).split())


def show_value(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value).lower() if type(value) is bool else str(value)


def show_params(params: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={show_value(value)}" for name, value in params.items())
