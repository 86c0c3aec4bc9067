"""The seeded subset that --rows and --signal-fraction ask for."""

from dataclasses import dataclass

import numpy as np

from higgs_tune.data.events import class_sums
from higgs_tune.errors import InputError


@dataclass(frozen=True)
class Subset:
    indices: np.ndarray  # among the rows that pass the selection, in rising order
    weight_factors: np.ndarray | None  # for signal and background, which keep their yields when scaled by these

    def scale_weights(self, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
        return weight if self.weight_factors is None else weight * np.where(y, *self.weight_factors)


def draw_subset(
    y: np.ndarray, weight: np.ndarray | None, row_count: int | None, signal_fraction: float | None, seed: int
) -> Subset:
    signal = np.flatnonzero(y)
    background = np.flatnonzero(~y)
    fraction = signal_fraction or len(signal) / len(y)
    row_count = row_count or int(min(len(signal) / fraction, len(background) / (1 - fraction)))
    signal_count = round(row_count * fraction)
    background_count = row_count - signal_count
    if signal_count > len(signal) or background_count > len(background):
        raise InputError(
            f"--rows and --signal-fraction ask for {signal_count:,} signal and {background_count:,} background rows, "
            f"but the data has {len(signal):,} and {len(background):,}"
        )
    generator = np.random.default_rng(seed)
    drawn_signal = generator.choice(signal, signal_count, replace=False)
    drawn_background = generator.choice(background, background_count, replace=False)
    indices = np.sort(np.concatenate([drawn_signal, drawn_background]))
    if weight is None:
        return Subset(indices, None)
    drawn_yields = class_sums(y[indices], weight[indices])
    # `Events` refuses a class whose weights do not add up to more than zero.
    return Subset(indices, class_sums(y, weight) / drawn_yields if (drawn_yields > 0).all() else None)
