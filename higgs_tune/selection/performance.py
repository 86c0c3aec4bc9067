"""The winner at any cut: its ROC, working points and calibration, from out-of-fold scores."""

import numpy as np

from higgs_tune.models.calibration import Calibration
from higgs_tune.models.family import Family
from higgs_tune.runs.result import Performance, Reliability, WorkingPoint, plain
from higgs_tune.scoring.blocks import BlockSums, jackknife_error
from higgs_tune.scoring.cuts import cut_at_efficiency, cut_at_fpr
from higgs_tune.scoring.histograms import cuts_around, score_levels
from higgs_tune.scoring.metrics import YIELDED, Metric
from higgs_tune.scoring.samples import Samples
from higgs_tune.selection.out_of_fold import OutOfFold

_LEVELS = 128  # for each class
_FPRS = (0.001, 0.01, 0.1)
_EFFICIENCIES = (0.5, 0.9)
_LEAST_PASSING = 5  # background rows, for a working point to be worth its line
_CALIBRATION_ROWS = 200_000
_CALIBRATION_BINS = 10


def performance(winner: OutOfFold, metric: Metric, saved_cut: float, family: Family) -> Performance:
    """Errors come from leaving out each block, which holds all repeats and copies of its events."""
    samples, splits = winner.samples.weighted_for(metric), winner.splits
    named = {"saved cut": samples.as_cut(saved_cut)} | _usual_cuts(samples, splits.repeats)
    cuts = np.union1d(cuts_around(score_levels(samples, _LEVELS)), list(named.values()))
    table = BlockSums.at_cuts(winner.samples, metric, cuts, splits.blocks, splits.count)

    # classes × (all blocks, then all but each one) × cuts
    passing = table.sums[:2].sum(axis=1, keepdims=True) - np.pad(table.sums[:2], ((0, 0), (1, 0), (0, 0)))
    positives, negatives = table.fold_totals.tolist()
    with np.errstate(all="ignore"):
        tpr, fpr = passing / passing[..., :1]
        precision = tpr * positives / (tpr * positives + fpr * negatives)
        auc = -np.trapezoid(tpr, fpr)
        points = []
        for name, cut in named.items():
            columns = np.column_stack([rate[:, np.searchsorted(cuts, cut)] for rate in (tpr, fpr, precision)])
            values, errors = columns[0].tolist(), map(plain, jackknife_error(columns[1:]))
            points.append(WorkingPoint(name, float(cut), values[0], values[1], plain(values[2]), *errors))
    return Performance(
        weighted=winner.weight is not None or (metric.name in YIELDED and winner.ams_weight is not None),
        auc=float(auc[0]),
        auc_error=plain(jackknife_error(auc[1:])),
        tp=(tpr[0] * positives).tolist(),
        fp=(fpr[0] * negatives).tolist(),
        positives=positives,
        negatives=negatives,
        points=points,
        reliability=_reliability(winner, family.signed) if family.calibrated else None,
    )


def separates(found: Performance) -> bool:
    """Whether the scores tell the classes apart, beyond chance and by more than a little."""
    return found.auc - 2 * (found.auc_error or 0) > 0.55


def _usual_cuts(samples: Samples, repeats: int) -> dict[str, np.ndarray]:
    """From tight to loose. Where few scores are distinct, several aims give one cut, which is named once."""
    rows = len(samples.background.scores) / repeats
    cuts = {f"background ≤ {100 * fpr:g}%": cut_at_fpr(samples, fpr) for fpr in _FPRS if fpr * rows >= _LEAST_PASSING}
    cuts |= {f"signal ≥ {share:.0%}": cut_at_efficiency(samples, share) for share in _EFFICIENCIES}
    names = {float(cut): name for name, cut in reversed(cuts.items())}
    return {names[value]: cuts[names[value]] for value in sorted(names, reverse=True)}


def _reliability(winner: OutOfFold, signed: bool) -> Reliability | None:
    """Each half of the blocks is calibrated on the other, since a calibration always suits the rows it came from."""
    if winner.block is None:
        return None
    rows = np.flatnonzero(~np.isnan(winner.scores[0]))
    rows = np.random.default_rng(0).choice(rows, min(len(rows), _CALIBRATION_ROWS), replace=False)
    scores, y, odd = winner.scores[0, rows], winner.y[rows], winner.block[rows] % 2 == 1
    weight = np.ones(len(rows)) if winner.weight is None else winner.weight[rows]
    predicted = np.empty(len(rows))
    for half in (odd, ~odd):
        if np.bincount(y[half], weight[half], 2).min() <= 0:
            return None
        predicted[~half] = Calibration.fit(scores[half], y[half], weight[half], signed)(scores[~half])

    # Each bin holds as much of the rarer class as the next.
    rare = min(predicted[y], predicted[~y], key=len)
    shares = np.linspace(0, 1, np.clip(len(rare) // 10, 2, _CALIBRATION_BINS) + 1)[1:-1]
    bins = np.searchsorted(np.quantile(rare, shares), predicted)
    totals = np.bincount(bins, weight)
    used = totals > 0
    totals[~used] = 1
    mean, observed = (np.bincount(bins, weight * values) / totals for values in (predicted, y))
    errors = np.sqrt(np.bincount(bins, (weight * (y - mean[bins])) ** 2)) / totals
    return Reliability(mean[used].tolist(), observed[used].tolist(), errors[used].tolist())
