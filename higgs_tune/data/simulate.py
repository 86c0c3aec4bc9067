"""A toy simulation of collisions in the HIGGS columns, for trying the tool without a file."""

import numpy as np

from higgs_tune import limits
from higgs_tune.data.events import Events, Origin
from higgs_tune.data.names import HIGGS_FEATURES, HIGGS_HALF_TURN


def simulate(rows: int = 3000, signal_fraction: float = 0.02, seed: int = 0) -> Events:
    """Signal has narrow peaks in m_bb, m_wbb and m_wwbb, harder jets and more b-tags. It is no physics generator."""
    limits.refuse_above(limits.SIMULATED_ROWS, rows, "the number of simulated rows")
    random = np.random.default_rng(seed)
    y = np.zeros(rows, bool)
    y[random.choice(rows, round(rows * signal_fraction), replace=False)] = True
    x = np.empty((rows, len(HIGGS_FEATURES)), np.float32)
    hardness = random.normal(0, 0.2, rows)
    peaks = {"m_bb": (-0.15, 0.08, 0.45), "m_wbb": (0.1, 0.07, 0.3), "m_wwbb": (-0.1, 0.07, 0.3)}
    values: np.ndarray
    for column, name in enumerate(HIGGS_FEATURES):
        noise = random.standard_normal(rows)
        if name.endswith("phi"):
            values = random.uniform(-HIGGS_HALF_TURN, HIGGS_HALF_TURN, rows)
        elif name.endswith("eta"):
            values = np.clip(noise * np.where(y, 0.85, 1), -2.5, 2.5)
        elif name.endswith("b_tag"):
            values = 2.0 * (noise < np.where(y, 0.1, -0.1))
        elif name in peaks:
            peak, narrow, wide = peaks[name]
            values = np.exp(np.where(y, peak + narrow * noise, wide * noise + hardness))
        else:
            shift = 0.1 if name.startswith("jet") else -0.15 if name.startswith("missing") else 0
            values = np.exp(0.4 * noise + hardness + shift * y - 0.1)
        x[:, column] = values
    return Events(x, y, HIGGS_FEATURES, Origin("simulated events", simulated=True))
