"""The winner's score for each event from the fits that never saw it, and the cut that these scores give."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from higgs_tune.data.folds import Splits
from higgs_tune.models.calibration import Calibration
from higgs_tune.runs.result import Cut, plain
from higgs_tune.scoring.blocks import BlockSums, above_by_block, sum_by_block
from higgs_tune.scoring.cuts import CutScan, cut_at_efficiency, cut_at_fpr
from higgs_tune.scoring.metrics import YIELDED, Metric
from higgs_tune.scoring.samples import HeldOut, Samples
from higgs_tune.scoring.terms import row_terms

_CROSS_FIT_PARTS = 5


@dataclass(frozen=True, eq=False)
class OutOfFold:
    scores: np.ndarray  # repeats × rows, NaN where a row was never held out
    y: np.ndarray
    weight: np.ndarray | None
    ams_weight: np.ndarray | None
    block: np.ndarray | None
    splits: Splits
    own_cut: float

    @cached_property
    def samples(self) -> Samples:
        """Of all repeats together."""
        return self.samples_of(self.scores)

    @cached_property
    def repeats_per_row(self) -> float:
        """The mean number of scores of a row that is ever held out."""
        is_held_out = ~np.isnan(self.scores)
        return float(np.count_nonzero(is_held_out) / np.count_nonzero(is_held_out.any(axis=0)))

    def samples_of(self, repeats: np.ndarray) -> Samples:
        held_out = ~np.isnan(repeats)
        rows = np.nonzero(held_out)[-1]
        return HeldOut(self.y, self.weight, self.ams_weight, self.block, rows).sort(repeats[held_out])

    def calibration(self, signed: bool) -> Calibration:
        """From the first repeat, since further ones bring no new events."""
        rows = ~np.isnan(self.scores[0])
        weight = None if self.weight is None else self.weight[rows]
        return Calibration.fit(self.scores[0, rows], self.y[rows], weight, signed)

    def scan(self, metric: Metric) -> CutScan:
        count = self.splits.count
        return CutScan.of_samples(self.samples, metric, count, self.splits.passes(count), self.own_cut)

    def by_block(self, scan: CutScan) -> BlockSums:
        return BlockSums.at_cuts(self.samples, scan.metric, scan.cuts, self.splits.blocks, self.splits.count)

    def sum_terms_by_block(self, metric: Metric, cut: float = 0.0, signed: bool = False) -> BlockSums:
        """Return the block sums of one candidate, with each row's term taken over its whole repeat."""
        block_count = self.splits.blocks
        if metric.uses_cut:
            cuts = np.array([-np.inf, cut], self.scores.dtype)
            table = BlockSums.at_cuts(self.samples, metric, cuts, block_count, self.splits.count)
            return replace(table, sums=table.sums[..., 1:])
        sums, totals = np.zeros((2, 2, block_count))
        for samples in map(self.samples_of, self.scores):
            sums += sum_by_block(samples, metric, row_terms(samples, metric, cut, signed), block_count)
            totals += sum_by_block(samples, metric, [1, 1], block_count)
        return BlockSums(metric, sums[..., None], totals, self.splits.count)

    def allowed_in_draws(self, scan: CutScan, counts: np.ndarray) -> np.ndarray | None:
        """draws × cuts. The limit of the whole file would tell a draw where the rows outside it have heavy events."""
        if scan.metric.name not in YIELDED:
            return None
        background = self.samples.weighted_for(scan.metric).background
        sums = (above_by_block(background, background.weight**n, scan.cuts, self.splits.blocks) for n in (1, 2))
        return scan.allowed_by(*(counts @ by_block for by_block in sums))

    def cut_for(self, metric: Metric) -> float:
        """Where a model that is used by this metric calls signal. A metric that says nothing on that goes by cost."""
        if metric.cut == "own":
            return self.own_cut
        if metric.name == "recall":
            return float(cut_at_fpr(self.samples, metric.at_fpr))
        if metric.name == "rejection":
            return float(cut_at_efficiency(self.samples, metric.at_efficiency))
        return self.scan(metric if metric.uses_cut else replace(metric, name="cost")).tuned_cut(self.own_cut)

    def saved_cut(self, metric: Metric) -> Cut:
        value = self.cut_for(metric)
        tpr, fpr = self.samples.rates(self.samples.as_cut(value)).tolist()
        cut = Cut(value, self.own_cut, metric.cut == "tuned", fpr, 1 - tpr)
        if not metric.tuned:
            return cut
        scan = self.scan(metric)
        loss = self.cross_fitted_loss(scan)
        gain = scan.losses[scan.position(self.own_cut)] - loss
        return replace(cut, cross_fitted=plain(metric.sign * loss), gain=plain(gain))

    def cross_fitted_loss(self, scan: CutScan) -> float:
        """Each part of the blocks is cut where the other parts say, so no row tunes the cut that scores it."""
        table = self.by_block(scan)
        part = np.arange(table.blocks) % _CROSS_FIT_PARTS
        others = (part != np.arange(_CROSS_FIT_PARTS)[:, None]).astype(float)
        chosen = scan.choose(np.nan_to_num(table.on_draws(others)), self.own_cut)
        passed = table.sums[:, np.arange(table.blocks), chosen[part]].sum(axis=1)
        return float(scan.metric.loss(passed / scan.select_totals(table.totals.sum(axis=1)), scan.totals))
