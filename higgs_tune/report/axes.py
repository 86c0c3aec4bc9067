"""Where values fall along an axis, and its ticks."""

import math
import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from higgs_tune.report.chart import ChartAxis


def shortened(text: str, most: int) -> str:
    """The middle goes, since names often differ at their ends."""
    text = re.sub(r"[\x00-\x1f]", " ", text)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-((most - 1) // 2) :]}"


def _stretched(axis: ChartAxis, values: ArrayLike) -> np.ndarray:
    values = np.asarray(values, float)
    if axis.scale == "linear":
        return values
    with np.errstate(divide="ignore"):
        if axis.scale == "log":
            return np.log10(values.clip(0))
        return np.log10(values.clip(0, 1)) - np.log10(1 - values.clip(0, 1))


@dataclass(frozen=True)
class Ruler:
    axis: ChartAxis
    low: float  # both ends are on the axis's scale
    high: float

    @classmethod
    def around(cls, axis: ChartAxis, values: np.ndarray) -> Ruler:
        if axis.names:
            return cls(axis, -0.5, len(axis.names) - 0.5)
        known = _stretched(axis, axis.limits or values)
        known = known[np.isfinite(known)]
        low, high = (known.min(), known.max()) if len(known) else (0, 1)
        if high - low <= 1e-12 * abs(high):
            return cls(axis, low - (abs(high) / 10 or 1), high + (abs(high) / 10 or 1))
        margin = 0 if axis.limits else (high - low) / 25
        return cls(axis, low - margin, high + margin)

    def share(self, values: ArrayLike) -> np.ndarray:
        """Of the way along the axis."""
        return ((_stretched(self.axis, values) - self.low) / (self.high - self.low)).clip(0, 1)

    def ticks(self) -> list[tuple[float, str]]:
        """Each one's share of the way, and its words."""
        if self.axis.names:
            values, words = np.arange(len(self.axis.names)), [shortened(name, 26) for name in self.axis.names]
        else:
            values = self._round_values()
            words = [f"{100 * value:.8g}%" if self.axis.percent else _number(value) for value in values.tolist()]
        return list(zip(self.share(values).tolist(), words, strict=True))

    def _round_values(self) -> np.ndarray:
        if self.axis.scale == "linear":
            return _evenly(self.low, self.high, self.axis.whole)
        for multiples in ([1], [1, 3], [1, 2, 5]):
            values = np.outer(10.0 ** np.arange(-40, 40), multiples).ravel()
            if self.axis.scale == "logit":
                small = values[(values < 0.5) & (values > 1e-8)]
                values = np.concatenate([small, [0.5], 1 - small[::-1]])
            places = _stretched(self.axis, values)
            inside = values[(places >= self.low - 1e-9) & (places <= self.high + 1e-9)]
            if len(inside) >= 3:
                return inside[:: 1 + len(inside) // 9]
        ends = 10.0 ** np.array([self.low, self.high])
        return _evenly(*(ends / (1 + ends) if self.axis.scale == "logit" else ends))


def _evenly(low: float, high: float, whole: bool = False) -> np.ndarray:
    rough = (high - low) / 6 or 1
    power = 10.0 ** math.floor(math.log10(rough))
    step = max(next(power * multiple for multiple in (1, 2, 5, 10) if power * multiple >= rough), whole)
    return step * np.arange(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)


def _number(value: float) -> str:
    return (f"{value:,.10g}" if abs(value) < 1e7 else f"{value:.6g}").replace("e-0", "e-")
