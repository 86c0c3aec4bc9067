"""From one cell's scores on one fold to what the store keeps of them."""

import numpy as np

from higgs_tune.data.folds import Splits
from higgs_tune.runs.scoreboard import needs_own_blocks
from higgs_tune.runs.store import Tally, pack_blocks
from higgs_tune.scoring import terms
from higgs_tune.scoring.blocks import sum_by_block
from higgs_tune.scoring.cuts import CutScan
from higgs_tune.scoring.histograms import Histogram, cuts_around
from higgs_tune.scoring.metrics import NUMBERS, Metric
from higgs_tune.scoring.samples import Samples

DIVERGED_TALLY = Tally(np.full(len(NUMBERS), np.nan))
_COUNTS = Metric("cost", cut="own")


def make_tally(samples: Samples, metric: Metric, cut: float, signed: bool, splits: Splits) -> tuple[Tally, float]:
    """Also the cell's loss on this fold alone."""
    numbers, histogram = terms.numbers(samples, metric, cut, signed), Histogram.of(samples)
    loss = metric.sign * numbers[NUMBERS.index("score")]
    channels = [sum_by_block(samples, _COUNTS, terms.row_terms(samples, _COUNTS, cut, signed), splits.blocks)]
    if metric.tuned:
        scan = CutScan.of_histogram(histogram, metric, 1, splits.passes(1))
        weights = scan.weights(scan.losses)
        loss = weights @ scan.losses
        # A row's term is the weight of the cuts that it passes.
        cuts, passes = cuts_around(histogram.levels)[1:-1], np.cumsum(weights)[:-1]
        own = [np.repeat(passes, sample.bin_sizes(cuts)) for sample in samples]
        channels += _sum_metric_by_block(samples, metric, own, splits.blocks)
    elif needs_own_blocks(metric):
        channels += _sum_metric_by_block(samples, metric, terms.row_terms(samples, metric, cut, signed), splits.blocks)
    return Tally(numbers, pack_blocks(np.array(channels)), histogram.pack()), float(loss)


def _sum_metric_by_block(
    samples: Samples, metric: Metric, row_terms: terms.Terms, block_count: int
) -> list[np.ndarray]:
    """Return the metric's channel and, if b has a Monte Carlo variance, a channel with that in the background's row."""
    channels = [sum_by_block(samples, metric, row_terms, block_count)]
    if samples.has_mc_variance(metric):
        variance_terms = row_terms[1] * samples.weighted_for(metric).background.weight
        channels.append(sum_by_block(samples, metric, [0, variance_terms], block_count))
    return channels


def block_totals(samples: Samples, metric: Metric, splits: Splits) -> np.ndarray:
    metrics = [_COUNTS, metric] if needs_own_blocks(metric) else [_COUNTS]
    return np.array([sum_by_block(samples, each, [1, 1], splits.blocks) for each in metrics])
