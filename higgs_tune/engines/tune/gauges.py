"""The sweep's progress as Ray metrics, for the dashboard and Prometheus."""

import math

from ray.util.metrics import Gauge

from higgs_tune.search.units import Round, Trial


class Gauges:
    def __init__(self, sign: int) -> None:
        """`sign` turns a score into a loss."""
        self._sign = sign
        self._folds_done = Gauge("higgs_tune_folds_done")
        self._cells_alive = Gauge("higgs_tune_cells_alive")
        self._best_score = Gauge("higgs_tune_best_score")
        self._folds = 0
        self._losses: dict[Trial, float] = {}

    def round_started(self, current: Round) -> None:
        self._losses.clear()
        self._cells_alive.set(len(current.alive))

    def fold_stored(self, trial: Trial, progress: dict[str, float]) -> None:
        self._folds += 1
        self._folds_done.set(self._folds)
        score = next((value for name, value in progress.items() if name != "folds"), math.nan)
        if not math.isnan(score):
            self._losses[trial] = self._sign * score
            self._best_score.set(self._sign * min(self._losses.values()))
