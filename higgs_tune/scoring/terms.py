"""A metric on held-out rows, and each row's term in it.

Summed by block, terms give the metric on any draw of blocks. A metric of the scores' order is no sum over rows,
so there a term is the metric's value plus the row's first-order influence on it.
"""

from collections.abc import Callable

import numpy as np

from higgs_tune.scoring.cuts import cut_at_efficiency, cut_at_fpr
from higgs_tune.scoring.metrics import NUMBERS, RANKED, Metric
from higgs_tune.scoring.samples import Sample, Samples

Terms = list[np.ndarray]  # for the rows of the signal and of the background
_SURE = 1e-7  # probabilities are kept this far from 0 and 1, the resolution of a single-precision score
_STORED = [Metric(name) for name in NUMBERS[4:-1]]


def numbers(samples: Samples, metric: Metric, cut: float, signed: bool) -> np.ndarray:
    """NUMBERS. With `signed`, scores estimate a label of ±1 and not a probability."""
    tp, fp = (sample.above(samples.as_cut(cut)) for sample in samples)
    values = {stored.name: value(samples, stored, cut, signed) for stored in _STORED}
    score = values[metric.name] if metric.name in values else value(samples, metric, cut, signed)
    return np.array([tp, fp, samples.background.total - fp, samples.signal.total - tp, *values.values(), score])


def value(samples: Samples, metric: Metric, cut: float = 0.5, signed: bool = False) -> float:
    samples = samples.weighted_for(metric)
    if metric.name == "auc":
        return _mean(samples.signal, compute_fraction_below(samples.background, samples.signal.scores))
    if metric.uses_cut:
        rates = samples.compute_rates(metric, cut)
    else:
        rates = np.array(list(map(_mean, samples, row_terms(samples, metric, cut, signed), strict=True)))
    return float(metric.sign * metric.loss(rates, samples.totals(metric)))


def row_terms(samples: Samples, metric: Metric, cut: float, signed: bool) -> Terms:
    if metric.uses_cut:
        return [sample.scores > samples.as_cut(cut) for sample in samples]
    if metric.name in RANKED:
        whole, influences = _INFLUENCES[metric.name](samples, metric)
        # Doubled, since the metric is read as the mean of the two classes' mean terms.
        return [whole + 2 * (own - _mean(sample, own)) for sample, own in zip(samples, influences, strict=True)]
    signal, background = (sample.scores.astype(float) for sample in samples)
    if metric.name == "mse":
        return [0.5 * (signal - 1) ** 2, 0.5 * (background + signed) ** 2]
    right = [(1 + signal) / 2, (1 - background) / 2] if signed else [signal, 1 - background]
    return [-np.log(chance.clip(_SURE, 1 - _SURE)) for chance in right]


def _mean(sample: Sample, values: np.ndarray) -> float:
    return float(sample.weight @ values / sample.total)


def compute_fraction_below(sample: Sample, scores: np.ndarray) -> np.ndarray:
    """Ties count half."""
    return 1 - (sample.above(scores) + sample.above(scores, inclusive=True)) / (2 * sample.total)


def _auc(samples: Samples, metric: Metric) -> tuple[float, Terms]:
    signal, background = samples
    beaten = compute_fraction_below(background, signal.scores)
    return _mean(signal, beaten), [beaten, -compute_fraction_below(signal, background.scores)]


def _average_precision(samples: Samples, metric: Metric) -> tuple[float, Terms]:
    signal, background = samples
    # Negative weights can leave a count below zero.
    tp, fp = (sample.above(signal.scores, inclusive=True).clip(0) for sample in samples)
    called = np.where(tp + fp > 0, tp + fp, np.inf)
    precision = tp / called

    def over_signal_up_to(sample: Sample, values: np.ndarray) -> np.ndarray:
        sums = np.append(0, np.cumsum(signal.weight * values / called))
        return sums[np.searchsorted(signal.scores, sample.scores, "right")]

    # A row also moves the precision at every signal row that it outscores.
    raised = over_signal_up_to(signal, 1 - precision)
    lowered = over_signal_up_to(background, precision) * background.total / signal.total
    return _mean(signal, precision), [precision + raised, -lowered]


def _recall(samples: Samples, metric: Metric) -> tuple[float, Terms]:
    cut = cut_at_fpr(samples, metric.at_fpr)
    signal, background = (sample.scores > cut for sample in samples)
    return _mean(samples.signal, signal), [signal, -_roc_slope(samples, metric.at_fpr) * background]


def _rejection(samples: Samples, metric: Metric) -> tuple[float, Terms]:
    cut = cut_at_efficiency(samples, metric.at_efficiency)
    signal, background = (sample.scores > cut for sample in samples)
    row_count = samples.background.row_count or len(background)
    fpr = max(_mean(samples.background, background), 1 / row_count)  # no sample shows more than its size
    slope = _roc_slope(samples, fpr)
    return 1 / fpr, [signal / (slope * fpr**2) if slope else 0.0 * signal, background / -(fpr**2)]


def _roc_slope(samples: Samples, fpr: float) -> float:
    """Signal gained for background let in, around this false-positive rate."""
    reach = max(min(fpr, 1 - fpr) / 2, 3 / len(samples.background.scores))
    ends = np.array([cut_at_fpr(samples, max(0, fpr - reach)), cut_at_fpr(samples, fpr + reach)])
    signal, background = np.diff(samples.rates(ends))[:, 0]
    return float(signal / background) if background > 0 else 0.0


_INFLUENCES: dict[str, Callable[[Samples, Metric], tuple[float, Terms]]] = {
    "auc": _auc,
    "ap": _average_precision,
    "recall": _recall,
    "rejection": _rejection,
}
