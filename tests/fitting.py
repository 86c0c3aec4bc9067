"""Fits a family directly, without a sweep around it."""

from itertools import product

import numpy as np

from higgs_tune.data.arrays import events_from_arrays
from higgs_tune.data.events import Origin
from higgs_tune.data.folds import Splitting, make_folds
from higgs_tune.data.shards import Shards
from higgs_tune.models import FAMILIES
from higgs_tune.models.family import Setting
from higgs_tune.models.model import fit_model
from higgs_tune.models.pipeline import Prepared, as_scores, split_steps

CELLS = {
    "xgb": {"n_estimators": 20, "max_depth": 3},
    "knn": {"k": 25, "transform": "zscore"},
    "ridge": {"degree": 2, "lambda": 1e-4},
    "linear-gd": {"step": 0.05},
    "linear-sgd": {"step": 0.003, "iterations": 1000},
    "logistic-gd": {"step": 0.3},
    "logistic-sgd": {"step": 0.02, "iterations": 1000},
}


def cells_of(grid):
    return [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]


def events_from(frame, y, weight=None, **options):
    return events_from_arrays(frame, np.asarray(y), weight, None, Origin("test", missing="-999"), False, **options)


class Bench:
    """Trains on two rows of every three, unless told which, and holds out the rest."""

    def __init__(self, events, family, metric="cost", fn_cost=100, seed=0, training=None):
        self.events, self.family = events, FAMILIES[family]
        self.setting = Setting(events.schema, seed, metric, fn_cost)
        self.shards = Shards.of(events, make_folds(events, Splitting(2, 1), 0))
        rows = np.arange(len(events.y))
        self.training = rows[rows % 3 > 0] if training is None else training
        self.held_out = np.setdiff1d(rows, self.training)

    def split(self, cell):
        return split_steps(cell, self.family, self.setting)

    def check(self, *cells):
        self.family.check([self.split(cell)[1] for cell in cells], len(self.training), self.setting)

    def prepared(self, cell, threads=1):
        return Prepared.fit(self.shards, self.training, self.split(cell)[0], self.family, self.setting, threads)

    def scores(self, *cells):
        """Cells of one trial × held-out rows, with NaN for a cell that diverged."""
        scores = np.full((len(cells), len(self.held_out)), np.nan, np.float32)
        own, x = [self.split(cell)[1] for cell in cells], self.events.x[self.held_out]
        for position, found in self.prepared(cells[0]).score_cells(self.family, x, own):
            if found is not None:
                scores[position] = as_scores(found)
        return scores

    def model(self, cell, threads=1):
        return fit_model(self.shards, self.training, self.family, *self.split(cell), self.setting, threads)
