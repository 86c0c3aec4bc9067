"""PED-ANOVA hyperparameter importance, with the density estimates of Optuna's `PedAnovaImportanceEvaluator`.

Importing `optuna.importance` loads scikit-learn, which would add most of a second to every report.
"""

import math

import numpy as np

_MAX_GRID_SIZE = 50  # of a numeric axis
_MIN_BANDWIDTH = 0.5 / 1.64  # 90% of the kernel lies within one grid step
_erf = np.vectorize(math.erf, otypes=[float])


def compute_divergence(level_indices: np.ndarray, level_count: int, is_top: np.ndarray, is_ordered: bool) -> float:
    """Return the Pearson divergence of an axis's density among the top cells from its density among all cells."""
    if level_count == 1:
        return 0.0
    if is_ordered and level_count > _MAX_GRID_SIZE:
        step = (level_count - 1) / (_MAX_GRID_SIZE - 1)
        level_indices = np.ceil(level_indices / step - 0.5).astype(int)
        level_count = _MAX_GRID_SIZE
    top_density = _estimate_density(np.bincount(level_indices[is_top], minlength=level_count), is_ordered)
    density = _estimate_density(np.bincount(level_indices, minlength=level_count), is_ordered)
    return float(density @ (top_density / density - 1) ** 2)


def _estimate_density(counts: np.ndarray, is_ordered: bool) -> np.ndarray:
    """Return a Parzen estimate: one kernel for each observed level, and a wide prior of weight 1."""
    observed = np.flatnonzero(counts)
    if is_ordered:
        means = np.append(observed, (len(counts) - 1) / 2)
        bandwidths = np.append(np.full(len(observed), _select_bandwidth(observed, counts[observed])), len(counts))
        edges = np.arange(len(counts) + 1) - 0.5
        kernels = np.diff(_erf((edges - means[:, None]) / (math.sqrt(2) * bandwidths[:, None])))
    else:
        kernels = np.full((len(observed) + 1, len(counts)), 1 / (len(observed) + 1))
        kernels[np.arange(len(observed)), observed] += 1
    weights = np.append(counts[observed], 1)
    return np.average(kernels / kernels.sum(axis=1, keepdims=True), axis=0, weights=weights)


def _select_bandwidth(observed: np.ndarray, counts: np.ndarray) -> float:
    """Apply Scott's rule."""
    samples = np.repeat(observed, counts)
    sample_count = len(samples)
    standard_deviation = math.sqrt(samples.var() * sample_count / max(1, sample_count - 1))
    interquartile_range = samples[3 * sample_count // 4] - samples[max(0, sample_count // 4 - 1)]
    return float(max(_MIN_BANDWIDTH, 1.059 * min(interquartile_range / 1.34, standard_deviation) * sample_count**-0.2))
