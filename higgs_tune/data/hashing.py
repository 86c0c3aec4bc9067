"""A 64-bit hash of each row of a matrix."""

import numpy as np


def row_hashes(x: np.ndarray) -> np.ndarray:
    hashes = np.empty(len(x), np.uint64)
    multipliers = np.random.default_rng(0).integers(1 << 63, size=x.shape[1], dtype=np.uint64) * 2 + 1
    step = max(1, (1 << 17) // x.shape[1])
    for start in range(0, len(x), step):
        values = x[start : start + step].astype(np.float64, order="C") + 0.0  # -0.0 equals 0.0
        values[np.isnan(values)] = np.nan
        bits = values.view(np.uint64)
        for _ in range(2):
            bits ^= bits >> np.uint64(31)
            bits *= multipliers
        hashes[start : start + step] = bits.sum(axis=1)
    return hashes
