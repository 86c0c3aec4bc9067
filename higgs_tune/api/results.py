"""`cv_results_`, laid out as GridSearchCV's, from what the store holds."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.exceptions import FitFailedWarning

from higgs_tune.caller_warnings import warn_caller
from higgs_tune.errors import InputError
from higgs_tune.estimators.metrics import ANY
from higgs_tune.models.family import Params
from higgs_tune.runs.result import DIVERGED, CellResult, Result

FAILED = "failed"
Extras = dict[int, dict[str, Any]]  # of one cell, by split


@dataclass(frozen=True)
class Row:
    """One point of the search."""

    params: Params
    cell: CellResult
    extras: Extras  # for the splits that it had


def cv_results(rows: Sequence[Row], splits: int, names: Sequence[str], train: bool, missing: float) -> dict[str, Any]:
    """`names` are those of the scores, and `missing` is what a split scores where its fit failed."""
    had = np.array([[split in row.extras for split in range(splits)] for row in rows])
    results: dict[str, Any] = {}
    for name in ("fit_time", "score_time"):
        seconds = np.ma.array(_by_split(rows, splits, name), mask=~had)
        results[f"mean_{name}"], results[f"std_{name}"] = seconds.mean(axis=1).data, seconds.std(axis=1).data
    results |= _param_columns([row.params for row in rows])
    results["params"] = [row.params for row in rows]

    for name in names:
        for side in ("test", "train") if train else ("test",):
            scores = _by_split(rows, splits, side, name, missing)
            results |= {f"split{split}_{side}_{name}": column for split, column in enumerate(scores.T)}
            with np.errstate(invalid="ignore"):
                means = results[f"mean_{side}_{name}"] = scores.mean(axis=1)
                results[f"std_{side}_{name}"] = scores.std(axis=1)
            if side == "test":
                results[f"rank_test_{name}"] = _ranks(means)
            results[f"partial_mean_{side}_{name}"] = np.where(had, scores, 0).sum(axis=1) / had.sum(axis=1)
    results["n_splits_scored"] = had.sum(axis=1)
    results["state"] = np.array([FAILED if row.cell.state == DIVERGED else row.cell.state for row in rows])
    return results


def _by_split(rows: Sequence[Row], splits: int, part: str, name: str | None = None, missing: float = 0.0) -> np.ndarray:
    values = np.full((len(rows), splits), np.nan)
    for own, row in zip(values, rows, strict=True):
        for split, extras in row.extras.items():
            own[split] = extras.get(part, missing) if name is None else extras.get(part, {}).get(name, missing)
    return values


def _ranks(means: np.ndarray) -> np.ndarray:
    """Equal scores share the best rank among them, and NaN comes last."""
    return (1 + np.searchsorted(np.sort(-means), -means)).astype(np.int32)


def _param_columns(points: Sequence[Params]) -> dict[str, np.ma.MaskedArray]:
    columns = {}
    for name in dict.fromkeys(name for point in points for name in point):
        values = {row: point[name] for row, point in enumerate(points) if name in point}
        numbers = all(isinstance(value, int | float | np.number | np.bool_) for value in values.values())
        column = np.ma.masked_all(len(points), np.array(list(values.values())).dtype if numbers else object)
        for row, value in values.items():
            column[row] = value
        columns[f"param_{name}"] = column
    return columns


def names_of_dict_scorer(rows: Sequence[Row]) -> list[str]:
    """Only its results show that a callable gives several scores."""
    for row in rows:
        for extras in row.extras.values():
            if extras.get("several"):
                return list(extras["test"])
    return []


def tell_of_failures(rows: Sequence[Row], error_score: float) -> None:
    fits = [extras for row in rows for extras in row.extras.values()]
    errors = Counter(extras["error"] for extras in fits if "error" in extras)
    reasons = "; ".join(f"{count} with {error}" for error, count in errors.most_common(5))
    if errors.total() == len(fits):
        raise InputError(f"All the {len(fits)} fits failed: {reasons} (error_score='raise' shows the traceback)")
    if errors:
        text = f"{errors.total()} fits failed out of a total of {len(fits)}, and score {error_score}: {reasons}"
        warn_caller(text, FitFailedWarning)


def describe_corrected(result: Result) -> dict[str, Any]:
    """Return `corrected_`, in which greater is better."""
    interval = result.corrected
    metric = result.metric
    values = (interval.mean, interval.low, interval.high)
    mean, low, high = (None if value is None else -metric.sign * value for value in values)
    if metric.sign > 0:
        low, high = high, low
    return {"mean": mean, "low": low, "high": high, "quotable": result.quotable}


def with_scores_of(cell: CellResult, extras: Extras, order: Sequence[int], sign: int) -> Extras:
    """Where no scorer gave them, the scores are the race's own."""
    scores = (np.nan if score is None else -sign * score for score in cell.scores)
    return {split: extras.get(split, {}) | {"test": {ANY: score}} for split, score in zip(order, scores, strict=False)}
