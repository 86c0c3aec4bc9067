"""`auto`'s fits. They stop where more trees do not help, keep to an allowance of seconds, and keep their model."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from higgs_tune.data.shards import Shards
from higgs_tune.models import blending
from higgs_tune.models.boosting import StagedPredictor, add_tree, start_booster
from higgs_tune.models.family import Params
from higgs_tune.models.model import Fit, Part
from higgs_tune.models.pipeline import Prepared, as_scores
from higgs_tune.models.weights import with_odds
from higgs_tune.models.xgb import Xgb
from higgs_tune.runs.store import FoldResult, Tally
from higgs_tune.scoring.metrics import NUMBERS
from higgs_tune.search.fold_cache import prepare_fold
from higgs_tune.search.plan import Plan
from higgs_tune.search.score_sheet import ScoreSheet
from higgs_tune.search.units import Cell, Unit
from higgs_tune.search.work import SelfScoring

SECONDS = "seconds"  # among a cell's own parameters: the allowance of one fit
_VALUES_PER_SECOND = 2.5e6  # of allowance: reading and binning so many takes a small part of it
_LINEAR_SHARE = 0.25  # of so many values, above which a linear start would take much of the allowance
_LEAST_ROWS = 400
_TREES_BETWEEN_LOOKS = 16  # at the clock
_LOG_LOSS, _AUC = NUMBERS.index("logloss"), NUMBERS.index("auc")


@dataclass(frozen=True)
class FitRecord:
    """What a fit did, which a time limit or early stopping may make differ from its cell."""

    trees: int  # boosting rounds after the linear start
    linear_trees: int
    hurried: bool  # the time limit changed the fit
    changed_params: Params  # other than n_estimators
    row_fraction: float  # of the training rows, before `background` applies

    @classmethod
    def from_extras(cls, extras: dict[str, Any]) -> FitRecord:
        # Format 2 stored neither of the last two.
        changed_params = extras.get("changed_params", {})
        row_fraction = extras.get("row_fraction", 1.0)
        return cls(extras["trees"], extras["linear_trees"], extras["hurried"], changed_params, row_fraction)


def get_fitted_params(params: Params, records: Sequence[FitRecord]) -> Params:
    """Return the requested `params` with the values of the fit that has the most trees."""
    record = max(records, key=lambda record: record.trees)
    return params | record.changed_params | {"n_estimators": record.trees}


class StoppingXgb(Xgb, SelfScoring):
    """A tally's `extras` hold a FitRecord, the fit's `seconds` and `slowness`, and the key of its stored `model`."""

    def __init__(self, stops: bool, highest_rate: float, is_blendable: bool) -> None:
        """`stops` is False if the user fixed n_estimators, and `highest_rate` 0 if they fixed learning_rate.

        `is_blendable` is False if their axes give models that cannot be joined into one booster.
        """
        self.stops = stops
        self.highest_rate = highest_rate
        self.is_blendable = is_blendable

    def score_unit(self, plan: Plan, shards: Shards, unit: Unit) -> FoldResult:
        started, cpu_started = time.perf_counter(), time.thread_time()
        cells = sorted(unit.cells, key=lambda cell: cell.own["n_estimators"])
        training, rows = shards.split_rows(unit.split)
        sheet = ScoreSheet(plan, shards, unit.split, rows)
        fit = TimeLimitedFit(plan, shards, cells[-1], training, unit.split)
        stages = fit.score_stages([cell.own["n_estimators"] for cell in cells], shards.features(rows))

        records: dict[str, FitRecord] = {}
        earlier, resting = None, False
        for cell in cells:
            scores = None if resting else next(stages, None)
            if scores is None:
                sheet.repeat(cell)
            else:
                tally = sheet.add(cell, scores)
                resting = self.stops and earlier is not None and not _improves(earlier, tally)
                earlier = tally
            records[cell.key] = fit.get_record()

        model = blending.pack(fit.to_fit().parts[0]) if self.is_blendable else b""
        seconds = time.perf_counter() - started
        slowness = seconds / max(time.thread_time() - cpu_started, 1e-3)
        extras = {"model": cells[-1].key, "hurried": fit.hurried, "seconds": seconds, "slowness": slowness}
        for key, record in records.items():
            sheet.tallies[key] = replace(sheet.tallies[key], extras=asdict(record) | extras)
        return sheet.result(seconds, model)


def _improves(earlier: Tally, later: Tally) -> bool:
    """By either of two smooth measures, since a count of rare events is too jagged to stop on."""
    return bool(later.numbers[_LOG_LOSS] < earlier.numbers[_LOG_LOSS] or later.numbers[_AUC] > earlier.numbers[_AUC])


class TimeLimitedFit:
    """One fit. If its trees would exceed the time limit, it grows fewer, at a higher learning rate."""

    def __init__(self, plan: Plan, shards: Shards, cell: Cell, rows: np.ndarray, split: int | None = None) -> None:
        """`split` is the one that trains on `rows`, if any."""
        assert isinstance(plan.family, StoppingXgb)
        self.family = plan.family
        time_limit = cell.own.get(SECONDS, math.inf)
        self.deadline = time.perf_counter() + time_limit
        self.hurried = False
        self._tree_count = 0
        self._progress = 0.0  # in trees at the requested learning rate
        self._rate_factor = 1.0
        self._row_fraction = 1.0
        self._changed_params: Params = {}

        column_count = len(shards.schema.features) * (2 if cell.steps["kinematics"] else 1)
        max_row_count = max(_LEAST_ROWS, time_limit * _VALUES_PER_SECOND / column_count)
        subsample = _fewer_rows(shards, rows, cell.steps["background"], max_row_count, plan.seed)
        if cell.own.get("linear") and len(rows) * cell.steps["background"] > _LINEAR_SHARE * max_row_count:
            self.hurried = True
            self._changed_params["linear"] = 0
        if subsample and cell.own.get("focus"):
            self._changed_params["focus"] = False  # its pilot fit would take much of the time
        self.params = {name: value for name, value in cell.own.items() if name != SECONDS} | self._changed_params

        setting = plan.setting(shards.schema)
        if subsample:
            sampled_rows, background = subsample
            self.hurried = True
            self._row_fraction = _round(len(sampled_rows) / len(rows))
            self._changed_params["background"] = _round(background)
            steps = cell.steps | {"background": background}
            self.prepared = Prepared.fit(shards, sampled_rows, steps, self.family, setting)
        elif split is None:
            self.prepared = Prepared.fit(shards, rows, cell.steps, self.family, setting)
        else:
            self.prepared = prepare_fold(plan, shards, split, cell.steps, rows)
        # One of each for every value of the `per` column.
        self._boosters = [start_booster(train, self.params) for train in self.prepared.trainings]
        self._odds = [self.family.odds(train, self.params) for train in self.prepared.trainings]
        self._linear_tree_count = max(booster.num_boosted_rounds() for booster, _ in self._boosters)

    def score_stages(self, stages: Sequence[int], x: np.ndarray) -> Iterator[np.ndarray]:
        """Yield the scores of `x` at each of the ascending tree counts in `stages`, until the deadline."""
        prepared = self.prepared
        predictors = []
        for part, rows in enumerate(prepared.routing.rows(x)):
            part_x = prepared.preparations[part](x[rows])
            if len(part_x):
                predictor = StagedPredictor(self._boosters[part][0], prepared.trainings[part], self.params, part_x)
                predictors.append((rows, predictor, self._odds[part]))

        started = time.perf_counter()
        for stage in stages:
            while self._progress < stage and self._rate_factor:
                self._add_trees(stage)
                for _, predictor, _ in predictors:
                    if predictor.is_incremental:
                        predictor.predict_margins()  # now, so that the measured throughput includes it
                self._adjust_learning_rate(stages[-1], started)
            scores = np.empty(len(x), np.float32)
            for rows, predictor, odds in predictors:
                scores[rows] = as_scores(with_odds(predictor.predict_scores(), odds, False))
            yield scores
            if not self._rate_factor:
                return

    def _add_trees(self, stage: int) -> None:
        """Add trees up to `stage`, the next adjustment or the deadline."""
        # The first adjustment comes early, in case a single tree takes long.
        max_count = min(_TREES_BETWEEN_LOOKS, 2 + self._tree_count)
        for _ in range(min(math.ceil((stage - self._progress) / self._rate_factor), max_count)):
            for booster, matrix in self._boosters:
                add_tree(booster, matrix, self._tree_count)
            self._tree_count += 1
            self._progress += self._rate_factor
            if time.perf_counter() >= self.deadline:
                return

    def _adjust_learning_rate(self, last_stage: int, started: float) -> None:
        """Set the factor that reaches `last_stage` by the deadline, at the throughput so far, or 0 after it."""
        now = time.perf_counter()
        remaining = last_stage - self._progress
        if remaining <= 0 or math.isinf(self.deadline):
            return
        if now >= self.deadline:
            self.hurried = True
            self._rate_factor = 0
            return
        affordable_count = (self.deadline - now) * self._tree_count / (now - started)
        rate = self.params["learning_rate"]
        factor = max(1.0, min(remaining / affordable_count, self.family.highest_rate / rate))
        if now - started <= 0.1 * (self.deadline - started):
            factor = 1.0  # one pause among the first few trees says little about the throughput
        if factor != self._rate_factor:
            self.hurried = True
            self._rate_factor = factor
            for booster, _ in self._boosters:
                booster.set_param("learning_rate", rate * factor)

    def get_record(self) -> FitRecord:
        changed_params = dict(self._changed_params)
        if self._progress != self._tree_count:
            mean_rate = self.params["learning_rate"] * self._progress / self._tree_count
            changed_params["learning_rate"] = _round(mean_rate)
        return FitRecord(self._tree_count, self._linear_tree_count, self.hurried, changed_params, self._row_fraction)

    def to_fit(self) -> Fit:
        parts = []
        for preparation, (booster, _), odds in zip(self.prepared.preparations, self._boosters, self._odds, strict=True):
            parts.append(Part(preparation, {"booster": np.frombuffer(booster.save_raw("ubj"), np.uint8)}, odds))
        return Fit(self.prepared.routing, parts)


def _round(value: float) -> float:
    return float(f"{value:.4g}")


def _fewer_rows(
    shards: Shards, rows: np.ndarray, background: float, most: float, seed: int
) -> tuple[np.ndarray, float] | None:
    """Rows and a share of their background that come to `most`. Signal goes only once it would be over half."""
    y = shards.column("y").view(bool)[rows]
    signal = int(y.sum())
    others = len(rows) - signal
    if signal + background * others <= most:
        return None
    share = min(1.0, max(most / 2, most - background * others) / signal)
    luck = np.random.default_rng([seed, 5]).random(len(rows))
    kept = luck <= max(share, luck[y].min(), luck[~y].min())
    return rows[kept], min(background, (most - share * signal) / (share * others))
