"""A fitted model with its preparation and cut."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from higgs_tune.data.extras import read_fold_keys
from higgs_tune.data.frames import named_columns, open_frame
from higgs_tune.data.rows import ValueRules
from higgs_tune.data.scan import Scan
from higgs_tune.data.schema import Schema
from higgs_tune.data.shards import Shards
from higgs_tune.errors import InputError
from higgs_tune.models.calibration import Calibration
from higgs_tune.models.family import Family, Params, Predictor, Setting, State
from higgs_tune.models.pipeline import Prepared, Routing, as_scores
from higgs_tune.models.preparation import Preparation
from higgs_tune.models.row_hashes import RowHashes
from higgs_tune.models.weights import with_odds


@dataclass(eq=False)
class Part:
    """What was fitted for one value of the `per` column, or for all rows."""

    preparation: Preparation
    state: State
    odds: float = 1.0  # see `with_odds`
    exports: dict[str, bytes] = field(default_factory=dict, repr=False)

    def export(self, family: Family, params: Params) -> dict[str, bytes]:
        """The files that the family's own library opens."""
        features = [*self.preparation.features, *self.preparation.derived]
        self.exports = self.exports or family.exports(self.state, params, features, self.odds)
        return self.exports


@dataclass(eq=False)
class Fit:
    """What was fitted on one set of training rows."""

    routing: Routing
    parts: list[Part]


@dataclass(eq=False)
class Model:
    family: Family
    params: Params
    steps: Params
    schema: Schema
    cut: float
    fits: list[Fit] = field(repr=False)  # one, or one for each fold
    calibration: Calibration | None = field(default=None, repr=False)
    fold_by: str | None = None  # the column whose remainder picks the fit
    row_hashes: RowHashes | None = field(default=None, repr=False)

    @classmethod
    def of_folds(cls, models: Sequence[Model], column: str) -> Model:
        """One model that scores a row with `models[key % len(models)]`, the one that was not trained on its fold."""
        return replace(models[0], fits=[model.fits[0] for model in models], fold_by=column, row_hashes=None)

    @property
    def features(self) -> tuple[str, ...]:
        return self.schema.features

    @property
    def states(self) -> list[State]:
        return [part.state for fit in self.fits for part in fit.parts]

    @cached_property
    def _predictors(self) -> dict[Part, Predictor]:
        return {part: self.family.predictor(part.state, self.params) for fit in self.fits for part in fit.parts}

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_predictors"}

    def score_matrix(self, x: np.ndarray, fold_key: np.ndarray | None = None) -> np.ndarray:
        """Scores of rows that are already the model's features, with NaN where missing."""
        if self.fold_by is None:
            return self._scores(self.fits[0], x)
        if fold_key is None:
            raise InputError(f"this model needs a table with the column {self.fold_by!r}, which picks each row's fold")
        scores, folds = np.empty(len(x), np.float32), fold_key % len(self.fits)
        for fold, fit in enumerate(self.fits):
            scores[folds == fold] = self._scores(fit, x[folds == fold])
        return scores

    def _scores(self, fit: Fit, x: np.ndarray) -> np.ndarray:
        scores = np.empty(len(x), np.float32)
        for rows, part in zip(fit.routing.rows(x), fit.parts, strict=True):
            chosen = x[rows]
            if len(chosen):
                raw = self._predictors[part](part.preparation(chosen))
                scores[rows] = as_scores(with_odds(raw, part.odds, self.family.signed))
        return scores

    def calls_signal(self, scores: np.ndarray) -> np.ndarray:
        return scores > np.float32(self.cut)

    def probability(self, scores: np.ndarray) -> np.ndarray:
        if self.calibration:
            return self.calibration(scores)
        scores = scores.astype(float)
        return np.clip((scores + 1) / 2 if self.family.signed else scores, 0, 1)

    def trained_on(self, x: np.ndarray) -> np.ndarray:
        """A mask of the feature matrix's rows that the model was trained on. Rows equal by chance are not counted."""
        if self.row_hashes is None:
            return np.zeros(len(x), bool)
        return self.row_hashes.find(x.astype(self.schema.dtype, copy=False))

    def decision_function(self, x: Any) -> np.ndarray:
        """Scores for an array, or for a pandas, polars or Arrow table whose columns are matched by name."""
        return self.score_matrix(self.schema.matrix(x), self._fold_key(x))

    def _fold_key(self, x: Any) -> np.ndarray | None:
        columns = None if self.fold_by is None else named_columns(x)
        if self.fold_by is None or columns is None:
            return None
        frame = open_frame(columns, [self.fold_by], self.schema)
        scan = Scan(
            {self.fold_by: None}, ValueRules(self.schema), self.schema.defines, purpose="which picks each row's fold"
        )
        keys = [read_fold_keys(rows, self.fold_by) for rows in scan.rows(frame)]
        return np.concatenate([np.empty(0, np.int64), *keys])

    def predict_proba(self, x: Any) -> np.ndarray:
        """Columns for background and signal, calibrated on out-of-fold scores."""
        signal = self.probability(self.decision_function(x))
        return np.column_stack([1 - signal, signal])

    def predict(self, x: Any) -> np.ndarray:
        """1 for signal and 0 for background, at the saved cut."""
        return self.calls_signal(self.decision_function(x)).astype(np.int8)

    def save(self, folder: str | Path) -> None:
        """For `load_model` to open."""
        from higgs_tune.models.storage import write_model

        write_model(self, Path(folder))


def fit_model(
    shards: Shards, rows: np.ndarray, family: Family, steps: Params, params: Params, setting: Setting, threads: int = 1
) -> Model:
    """The model of one cell on these rows, at the family's own cut."""
    prepared = Prepared.fit(shards, rows, steps, family, setting, threads)
    parts = [
        Part(preparation, family.fit(training, params), family.odds(training, params))
        for preparation, training in zip(prepared.preparations, prepared.trainings, strict=True)
    ]
    for part in parts:
        part.export(family, params)  # here, so that saving needs no import of the family's library
    model = Model(family, params, steps, setting.schema, family.cut(params, setting), [Fit(prepared.routing, parts)])
    model.row_hashes = RowHashes.of(shards.matrices(), rows, shards.column("y").view(bool)[rows])
    return model
