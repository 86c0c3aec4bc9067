"""Intervals for a class with few independent events: few rows, few groups or uneven weights.

A bootstrap draws only the events that it has. With n of them, a fraction of about 2.5 / n of the class may be unlike
any that was seen. The change in the metric from such a fraction is added in quadrature to the bootstrap's half-width,
so it vanishes on large samples with no threshold. Where that does not suffice, a flag makes the score unquotable.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from higgs_tune.data.events import Events
from higgs_tune.data.folds import TRAIN_ONLY, Folds
from higgs_tune.runs.result import Flag, Interval
from higgs_tune.scoring import terms
from higgs_tune.scoring.metrics import YIELDED, Metric
from higgs_tune.scoring.samples import Sample, Samples
from higgs_tune.selection.out_of_fold import OutOfFold

_UNSEEN_EVENT_COUNT = 2.51  # the 97.5% Jeffreys bound on a Poisson mean, after a count of zero
_MIXTURE_ROW_COUNT = 32  # quantiles of the scores that stand for the unseen rows
# Effective counts below which no interval is quoted; set by benchmarks/coverage.py.
_MIN_EVENT_COUNT = 2.5  # of each class
_MIN_PASSING_BACKGROUND = 5  # for a metric that divides by it
_MIN_SCORER_ROW_COUNT = 25  # of each class, for a scorer with no formula
_MIN_SCORER_BLOCK_COUNT = 8


@dataclass(frozen=True)
class EffectiveSize:
    """The number of independent, equally weighted units that carry as much information as one class's rows."""

    event_count: float
    block_count: float

    @property
    def unseen_fraction(self) -> float:
        return float(-np.expm1(-_UNSEEN_EVENT_COUNT / self.event_count))


def compute_effective_sizes(winner: OutOfFold, metric: Metric) -> list[EffectiveSize]:
    """Return the sizes of the held-out signal and background, under the metric's weights."""
    return [_compute_effective_size(sample, winner.repeats_per_row) for sample in winner.samples.weighted_for(metric)]


def _compute_effective_size(sample: Sample, repeats_per_row: float) -> EffectiveSize:
    """The event count lies between those of blocks and of rows, by how alike the ranks within a block are."""
    block_count = _count_effective(np.bincount(sample.block, sample.weight))
    row_count = max(block_count, _count_effective(sample.weight) / repeats_per_row)
    ranks = terms.compute_fraction_below(sample, sample.scores) - 0.5
    block_ranks = np.bincount(sample.block, sample.weight * ranks)
    variance_of_mean = block_ranks @ block_ranks / sample.total**2
    if variance_of_mean < 1e-15:
        return EffectiveSize(block_count, block_count)
    event_count = (sample.weight @ ranks**2 / sample.total) / variance_of_mean * (1 - 1 / block_count)
    return EffectiveSize(float(np.clip(event_count, block_count, row_count)), block_count)


def _count_effective(weights: np.ndarray) -> float:
    """Return Kish's effective sample size, at least 1."""
    return max(1.0, float(weights.sum() ** 2 / (weights @ weights))) if weights.any() else 1.0


def compute_student_factor(sizes: list[EffectiveSize]) -> float:
    """Return the ratio of Student's 97.5% quantile to the normal one, for a variance estimated from few blocks."""
    from scipy.special import ndtri, stdtrit

    degrees_of_freedom = max(1.0, min(size.block_count for size in sizes) - 1)
    return float(stdtrit(degrees_of_freedom, 0.975) / ndtri(0.975))


def compute_unseen_shifts(
    samples: Samples, sizes: list[EffectiveSize], metric: Metric, cut: float, split_count: int, signed: bool
) -> np.ndarray:
    """Return by how much unseen events could lower and raise the loss, with the two classes added in quadrature."""
    if metric.uses_cut:
        losses = _compute_losses_at_cut(samples, sizes, metric, cut, split_count)
    else:
        losses = _compute_losses_of_mixtures(samples, sizes, metric, signed)
    changes = losses[1:].reshape(2, 2) - losses[0]  # classes × extremes
    gains = (-changes).max(axis=1).clip(0)
    drops = changes.max(axis=1).clip(0)
    return np.array([np.hypot(*gains), np.hypot(*drops)])


def _compute_losses_at_cut(
    samples: Samples, sizes: list[EffectiveSize], metric: Metric, cut: float, split_count: int
) -> np.ndarray:
    """Return the observed loss, then for each class the losses if its unseen rows all fail the cut and all pass it."""
    observed = samples.compute_rates(metric, cut)
    variants = [observed]
    for class_index, size in enumerate(sizes):
        sum_indices = slice(0, 1) if class_index == 0 else slice(1, None)  # the background has any variance too
        for extreme_cut in (np.inf, -np.inf):
            change = size.unseen_fraction * (samples.compute_rates(metric, extreme_cut) - observed)
            rates = observed.copy()
            rates[sum_indices] += change[sum_indices]
            variants.append(rates)
    if samples.has_mc_variance(metric):
        # The variance comes from heavier events than b does, so one unseen event may be as heavy as those.
        background = samples.weighted_for(metric).background
        squared_weights = background.weight**2
        heavy_squared_weight = np.average(squared_weights, weights=squared_weights)
        variants[-1][2] = max(variants[-1][2], observed[2] + heavy_squared_weight / background.expected)
    return metric.loss(np.transpose(variants), samples.totals(metric, split_count))


def _compute_losses_of_mixtures(
    samples: Samples, sizes: list[EffectiveSize], metric: Metric, signed: bool
) -> np.ndarray:
    """As `_compute_losses_at_cut`, where unseen rows score like the other class, or as well as any row did."""
    signal, background = samples
    highest = max(signal.scores[-1], background.scores[-1])
    lowest = min(signal.scores[0], background.scores[0])
    signal_fraction, background_fraction = (size.unseen_fraction for size in sizes)
    # Log loss has no bound, and its mean hinges on rare sure mistakes, so those come from the other class's far half.
    extent = 0.5 if metric.name == "logloss" else 1.0
    variants = [samples]
    for scores in (_select_quantiles(background, 0, extent), np.array([highest])):
        variants.append(Samples(_mix_in(signal, scores, signal_fraction), background))
    for scores in (_select_quantiles(signal, 1 - extent, 1), np.array([lowest])):
        variants.append(Samples(signal, _mix_in(background, scores, background_fraction)))
    return metric.sign * np.array([terms.value(variant, metric, signed=signed) for variant in variants])


def _select_quantiles(sample: Sample, start: float, stop: float) -> np.ndarray:
    fractions = start + (stop - start) * (np.arange(_MIXTURE_ROW_COUNT) + 0.5) / _MIXTURE_ROW_COUNT
    return sample.scores[(fractions * len(sample.scores)).astype(int)]


def _mix_in(sample: Sample, scores: np.ndarray, fraction: float) -> Sample:
    """Return `sample` with `fraction` of its weight moved to new rows that have these rising `scores`."""
    indices = np.searchsorted(sample.scores, scores)
    return replace(
        sample,
        scores=np.insert(sample.scores, indices, scores),
        weight=np.insert(sample.weight * (1 - fraction), indices, sample.total * fraction / len(scores)),
        block=np.insert(sample.block, indices, 0),
    )


def flag_few_events(winner: OutOfFold, metric: Metric) -> Iterator[Flag]:
    """Yield a flag if the held-out events are too few for even the widened interval of `metric` to hold."""
    samples = winner.samples.weighted_for(metric)
    for class_name, sample in zip(Samples._fields, samples, strict=True):
        event_count = _count_effective(np.bincount(sample.block, sample.weight))
        if event_count < _MIN_EVENT_COUNT:
            text = (
                f"The held-out {class_name} amounts to {event_count:.1f} independent events, too few for an interval."
            )
            yield Flag("few_events", f"{text} Add {class_name} rows, and check that no one weight or group dominates.")
            return
    if metric.name in ("rejection", *YIELDED) and not metric.tuned:  # a tuned cut has a minimum of its own
        cut = winner.cut_for(replace(metric, cut="tuned") if metric.name == "rejection" else metric)
        passing_weights = samples.background.weight[samples.background.scores > samples.as_cut(cut)]
        if _count_effective(passing_weights) / winner.repeats_per_row < _MIN_PASSING_BACKGROUND:
            text = (
                f"Fewer than {_MIN_PASSING_BACKGROUND} background events pass, too few to measure the {metric.title}."
            )
            yield Flag("few_events", f"{text} Add background rows, or use a looser working point.")


def flag_subset(events: Events, metric: Metric) -> Iterator[Flag]:
    """A subset keeps the yields, but its Monte Carlo error is not that of the whole table."""
    is_weighted = events.weight is not None or events.ams_weight is not None
    selected_count = events.origin.rows_passed or 0
    if metric.name == "significance" and is_weighted and len(events.y) < selected_count:
        text = (
            f"This is the significance with the Monte Carlo error of {len(events.y):,} of the {selected_count:,} rows, "
            "so it is too low. Sweep without --rows and --signal-fraction for the figure to quote."
        )
        yield Flag("subset", text)


def flag_few_events_for_scorer(events: Events, folds: Folds, corrected: Interval) -> Iterator[Flag]:
    """As `flag_few_events`, for a scorer with no formula, on which the effect of unseen events is unknown."""
    weight = np.ones(len(events.y)) if events.weight is None else events.weight
    is_held_out = (folds.assignment != TRAIN_ONLY).any(axis=0)
    remedy = "Add rows, or use a scorer that SweepCV knows by name, such as 'roc_auc' or 'f1'."
    for class_name, mask in (("signal", is_held_out & events.y), ("background", is_held_out & ~events.y)):
        row_count = _count_effective(weight[mask])
        block_count = _count_effective(np.bincount(folds.block[mask], weight[mask]))
        if row_count < _MIN_SCORER_ROW_COUNT or block_count < _MIN_SCORER_BLOCK_COUNT:
            text = f"The held-out {class_name} amounts to {block_count:.0f} independent events"
            yield Flag("few_events", f"{text}, too few for an interval of this scorer. {remedy}")
            return
    if corrected.mean is not None and corrected.low == corrected.high:
        yield Flag("few_events", f"Every fold has the same score, so this scorer's interval is unknown. {remedy}")
