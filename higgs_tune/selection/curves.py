"""The numbers behind the report's figures, so that it can be drawn again without the data."""

import numpy as np

from higgs_tune.models.inspection import Inspection
from higgs_tune.runs.result import Curves, Distribution
from higgs_tune.scoring.metrics import Metric
from higgs_tune.selection.out_of_fold import OutOfFold

_BINS = 30


def cut_curves(winner: OutOfFold) -> Curves:
    counts, ams = winner.scan(Metric("cost")), winner.scan(Metric("ams"))
    tp, fp = (counts.rates * counts.totals[:, None]).tolist()
    positives, negatives = counts.totals.tolist()
    return Curves(counts.cuts.tolist(), tp, fp, (-ams.losses).tolist(), ams.allowed.tolist(), positives, negatives)


def distributions(winner: OutOfFold, block: np.ndarray, inspection: Inspection, cut: float) -> dict[str, Distribution]:
    """Histograms of training and held-out scores by class, and a Kolmogorov-Smirnov test between them."""
    held_out = winner.scores[0]
    usable = (block % 2 == 1) & ~np.isnan(held_out)
    pairs = {
        "signal": (inspection.signal, held_out[usable & winner.y]),
        "background": (inspection.background, held_out[usable & ~winner.y]),
    }
    pairs = {name: pair for name, pair in pairs.items() if min(map(len, pair))}
    edges, scale = _bins([sample for pair in pairs.values() for sample in pair] or [np.zeros(1)])
    classes = {}
    for name, pair in pairs.items():
        train, test = (np.histogram(np.clip(sample.astype(float), edges[0], edges[-1]), edges)[0] for sample in pair)
        passing = [float(np.mean(sample > np.float32(cut))) for sample in pair]
        ks_p = kolmogorov_smirnov(*pair)
        classes[name] = Distribution(edges.tolist(), train.tolist(), test.tolist(), ks_p, scale, *passing)
    return classes


def _bins(samples: list[np.ndarray]) -> tuple[np.ndarray, str]:
    """Probabilities crowd at 0 when signal is rare, so theirs are even in log-odds."""
    ends = [np.percentile(sample, [0.5, 99.5]) for sample in samples]
    low, high = float(np.min(ends)), float(np.max(ends))
    scores = np.concatenate(samples).astype(float)
    inside = np.unique(scores[(scores > 0) & (scores < 1)])
    if low >= 0 and high <= 1 and len(inside) > _BINS:
        reach = np.clip([low, high], max(inside[0], 1e-8), inside[-1])
        if reach[1] > 1.01 * reach[0]:
            first, last = np.log(reach / (1 - reach))
            return 1 / (1 + np.exp(-np.linspace(first, last, _BINS + 1))), "logit"
    return np.linspace(low, max(high, low + 1e-6 * max(1, abs(low))), _BINS + 1), "linear"


def kolmogorov_smirnov(first: np.ndarray, second: np.ndarray) -> float:
    """The asymptotic p-value. Importing scipy.stats for it would add a second to every run."""
    both = np.sort(np.concatenate([first, second]))
    below = [np.searchsorted(np.sort(sample), both, side="right") / len(sample) for sample in (first, second)]
    return kolmogorov_p(abs(below[0] - below[1]).max(), len(first), len(second))


def kolmogorov_p(distance: float, first: float, second: float) -> float:
    """For samples of these sizes."""
    from scipy.special import kolmogorov

    return float(kolmogorov(distance * np.sqrt(first * second / (first + second))))
