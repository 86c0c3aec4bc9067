"""A finished run, as reports read it. summary.json and details.json hold it."""

from dataclasses import asdict, dataclass, field, fields
from typing import Any

import numpy as np

from higgs_tune.data.events import Origin
from higgs_tune.data.folds import Splits
from higgs_tune.errors import InputError
from higgs_tune.models.storage import FORMAT_VERSION
from higgs_tune.scoring.confusion import FORMULAS
from higgs_tune.scoring.metrics import METRICS, Metric

RUNNING, COMPLETE, STOPPED, DIVERGED = "running", "complete", "stopped", "diverged"


@dataclass(frozen=True)
class CellResult:
    """How far one cell got, and what it scored at the cut that ranks the cells."""

    key: str
    params: dict[str, Any]
    complexity: list[float]
    state: str
    scores: list[float | None] = field(default_factory=list)  # on each of its folds, in the order they were scored
    mean: float | None = None
    fpr: float | None = None
    fnr: float | None = None
    # Of complete cells, once they are ranked:
    se: float | None = None
    p: float | None = None  # of its difference from the winner
    tied: bool = False
    # Of stopped cells:
    winner_then: float | None = None  # the winner's mean, judged on the same folds alone
    out_of_time: bool = False
    # Of `auto`'s winner: each member's `params` and `weight`, whose `splits` are saved, and if it was `hurried`.
    members: list[dict[str, Any]] = field(default_factory=list)
    # Of `auto`'s cells whose fits stopped early or hit their time limit: the proposal. `params` is what was fitted.
    requested_params: dict[str, Any] | None = None

    @property
    def folds(self) -> int:
        return len(self.scores)

    def less(self, winner: CellResult) -> float:
        """Its score less the winner's, on the folds that they share. NaN if it diverged."""
        if self.mean is None:
            return np.nan
        if self.winner_then is not None:
            return self.mean - self.winner_then
        if self.folds == winner.folds and winner.mean is not None:
            return self.mean - winner.mean
        return self.mean - float(winner.running_mean[self.folds - 1])

    @property
    def running_mean(self) -> np.ndarray:
        return np.cumsum(np.array(self.scores, float)) / np.arange(1, self.folds + 1)


@dataclass(frozen=True)
class Flag:
    """A reason to doubt the result."""

    kind: str
    text: str

    @property
    def forbids_quoting(self) -> bool:
        return self.kind in ("leak", "constant", "few_events", "drift", "subset", "outdated")


@dataclass(frozen=True)
class Data:
    origin: Origin
    rows: int
    positives: int
    features: list[str]
    fingerprint: str
    missing_values: int
    negative_weights: int
    duplicates: int
    duplicates_are: str  # "together" or "apart"
    categorical: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Setup:
    """What is known of a run before any fit."""

    family: str
    metric: Metric
    scheduler: str
    select: str
    seed: int
    axes: list[str]
    data: Data
    splits: Splits


@dataclass(frozen=True)
class Interval:
    """With 95% confidence. All None where too few separate events allow no estimate."""

    mean: float | None = None
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class Cut:
    value: float
    own: float
    tuned: bool
    fpr: float
    fnr: float
    cross_fitted: float | None = None  # the metric, with each event cut where the others say
    gain: float | None = None  # of that over the own cut


@dataclass(frozen=True)
class Curves:
    """The mean fold at each cut."""

    cuts: list[float]
    tp: list[float]
    fp: list[float]
    ams: list[float]
    ams_trusted: list[bool]
    positives: float
    negatives: float


@dataclass(frozen=True)
class Distribution:
    """One class's scores on rows that the model was trained on, and on held-out ones."""

    edges: list[float]
    train: list[int]
    test: list[int]
    ks_p: float
    scale: str = "linear"  # on which the bins are even: this or "logit"
    # The shares of the rows that pass the saved cut:
    train_passing: float | None = None
    test_passing: float | None = None


@dataclass(frozen=True)
class WorkingPoint:
    """What passes a cut, with standard errors."""

    name: str
    cut: float
    tpr: float
    fpr: float
    precision: float | None
    tpr_error: float | None
    fpr_error: float | None
    precision_error: float | None


@dataclass(frozen=True)
class Reliability:
    """By bins of the probability of signal: its mean, and the share of signal that was found."""

    predicted: list[float]
    observed: list[float]
    errors: list[float]


@dataclass(frozen=True)
class Performance:
    """The winner's out-of-fold scores, under the weights of the run's metric."""

    weighted: bool
    auc: float
    auc_error: float | None
    tp: list[float]  # at rising cuts
    fp: list[float]
    positives: float
    negatives: float
    points: list[WorkingPoint]  # the saved cut is the first
    reliability: Reliability | None

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Performance:
        reliability = stored["reliability"] and Reliability(**stored["reliability"])
        points = [WorkingPoint(**point) for point in stored["points"]]
        return _record(cls, stored, points=points, reliability=reliability)


@dataclass(frozen=True)
class Importance:
    """The AUC that is lost on held-out rows when one of the user's columns is shuffled."""

    losses: dict[str, float]
    errors: dict[str, float]
    trained_on: int  # rows
    tested_on: int


@dataclass(frozen=True)
class Yield:
    """The summed weights of one class of one file, before the saved cut and after it."""

    file: str
    signal: bool
    rows: int
    before: float
    after: float
    error: float  # of `after`, from the finite number of rows


@dataclass(frozen=True)
class Sculpting:
    """The background's shape in a spectator, before the saved cut and after it."""

    edges: list[float]
    before: list[float]
    after: list[float]
    distance: float  # Kolmogorov and Smirnov's
    p: float
    window: list[float]  # the range whose share grows most
    window_before: float
    window_after: float


@dataclass(frozen=True)
class Result:
    setup: Setup
    cells: list[CellResult]  # the winner, the other complete ones from best to worst, then the rest
    corrected: Interval
    cut: Cut
    constants: dict[str, float]
    flags: list[Flag]
    curves: Curves
    distributions: dict[str, Distribution]
    importance: Importance | None
    engine: str
    work: dict[str, dict[str, float]]
    command: str
    versions: dict[str, str]
    yields: list[Yield] = field(default_factory=list)
    spectators: dict[str, Sculpting | None] = field(default_factory=dict)
    performance: Performance | None = None  # format 1 has none
    ended_early: bool = False  # `auto` left some of its budget, since more search had stopped helping

    @property
    def winner(self) -> CellResult:
        return self.cells[0]

    @property
    def metric(self) -> Metric:
        return self.setup.metric

    @property
    def quotable(self) -> bool:
        return self.corrected.mean is not None and not any(flag.forbids_quoting for flag in self.flags)

    def summary(self) -> dict[str, Any]:
        setup = asdict(self.setup)
        metric, data = setup.pop("metric"), setup.pop("data")
        origin = data.pop("origin")
        return {
            "format_version": FORMAT_VERSION,
            "metric": metric.pop("name"),
            "ranked_at": metric.pop("cut"),
            **metric,
            **setup,
            "data": data | origin,
            "winner": {name: getattr(self.winner, name) for name in ("params", "mean", "se", "fpr", "fnr", "key")},
            "members": self.winner.members,
            "ended_early": self.ended_early,
            "corrected": asdict(self.corrected),
            "quotable": self.quotable,
            "cut": asdict(self.cut),
            "working_points": [asdict(point) for point in self.performance.points] if self.performance else [],
            "tied": [cell.params for cell in self.cells if cell.tied],
            "yields": [asdict(sample) for sample in self.yields],
            "spectators": {name: shape and asdict(shape) for name, shape in self.spectators.items()},
            "flags": [asdict(flag) for flag in self.flags],
            **{name: getattr(self, name) for name in ("constants", "engine", "work", "command", "versions")},
        }

    def details(self) -> dict[str, Any]:
        return {
            "cells": [vars(cell) | {"folds": cell.folds} for cell in self.cells],
            "curves": vars(self.curves),
            "distributions": {name: vars(own) for name, own in self.distributions.items()},
            "held_out_importance": self.importance and asdict(self.importance),
            "performance": self.performance and asdict(self.performance),
        }

    @classmethod
    def from_json(cls, summary: dict[str, Any], details: dict[str, Any]) -> Result:
        if summary["metric"] not in (*METRICS, *FORMULAS):
            raise InputError("this run was scored by a scorer that only SweepCV can evaluate; open its report.html")
        metric = _record(Metric, summary, name=summary["metric"], cut=summary["ranked_at"])
        data = _record(Data, summary["data"], origin=_record(Origin, summary["data"]))
        cells = [_record(CellResult, cell) for cell in details["cells"]]
        importance, performance = details.get("held_out_importance"), details.get("performance")
        return _record(
            cls,
            summary,
            setup=_record(Setup, summary, metric=metric, data=data, splits=Splits(**summary["splits"])),
            cells=cells,
            corrected=Interval(**summary["corrected"]),
            cut=Cut(**summary["cut"]),
            flags=[Flag(**flag) for flag in summary["flags"]] + _find_outdated_flags(summary, performance),
            yields=[Yield(**sample) for sample in summary.get("yields", [])],
            spectators={name: shape and Sculpting(**shape) for name, shape in summary.get("spectators", {}).items()},
            curves=Curves(**details["curves"]),
            distributions={name: Distribution(**own) for name, own in details["distributions"].items()},
            importance=importance and Importance(**importance),
            performance=performance and Performance.from_json(performance),
        )


def _find_outdated_flags(summary: dict[str, Any], performance: dict[str, Any] | None) -> list[Flag]:
    """Return a flag for a stored `significance` that omits the Monte Carlo error of b, as format 2 did."""
    if (
        summary["format_version"] < 3
        and summary["metric"] == "significance"
        and performance
        and performance["weighted"]
    ):
        text = "This run's significance omits the Monte Carlo error of the background. Run its command again."
        return [Flag("outdated", text)]
    return []


def _record[Record](kind: type[Record], stored: dict[str, Any], **parts: Any) -> Record:
    names = {item.name for item in fields(kind)}  # type: ignore[arg-type]
    return kind(**{name: value for name, value in stored.items() if name in names} | parts)


def plain(value: float | np.floating | np.ndarray) -> float | None:
    """A number as JSON can hold it."""
    return float(value) if np.isfinite(value) else None
