"""The protocol that every model family follows."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np

from higgs_tune.data.schema import Schema
from higgs_tune.errors import listing

Params = dict[str, Any]
State = dict[str, np.ndarray]
Predictor = Callable[[np.ndarray], np.ndarray]
CellScores = Iterator[tuple[int, np.ndarray | None]]  # a cell's position, and its scores or None if it diverged
# A family's attributes that choose, order or check cells. Editing one does not change the score of a stored cell.
SEARCH_ATTRIBUTES = frozenset(
    {"axes", "grid", "metric", "advice", "fold_cache", "releases_gil", "check", "effort", "complexity", "memory"}
    | {"filter_default_axes"}
)


@dataclass(frozen=True)
class Setting:
    """What a family may know of the run."""

    schema: Schema
    seed: int = 0
    metric: str = "cost"
    fn_cost: float = 100.0
    objects: tuple[str, ...] = ()  # for the kinematics step: PT,ETA,PHI or MET,PHI

    @property
    def features(self) -> tuple[str, ...]:
        return self.schema.features

    @property
    def levels(self) -> dict[int, int]:
        """The number of levels of each categorical feature, by its column."""
        levels = self.schema.levels
        return {column: len(levels[name]) for column, name in enumerate(self.features) if name in levels}


@dataclass(eq=False)
class Training:
    """Prepared training rows. `cache` lives as long as they do, across all trials of a fold."""

    x: np.ndarray  # or a RowSelection, if the family `streams_rows`
    y: np.ndarray
    weight: np.ndarray | None  # positive, with a mean of 1 in each class before any thinning
    seed: int
    odds: float = 1.0  # what that took off the signal's weight, relative to the background's
    features: tuple[str, ...] = ()  # the names of the first columns; derived ones follow
    categorical: Sequence[int] = ()  # columns of codes, for a family that takes them
    threads: int = 1
    cache: dict[Any, Any] = field(default_factory=dict)
    derived: Mapping[str, str] = field(default_factory=dict)  # the expression of each column after `features`


@dataclass(frozen=True)
class Axis:
    default: Any
    expects: str
    accepts: Callable[[Any], bool]

    @classmethod
    def choice(cls, *options: Any) -> Axis:
        return cls(options[0], f"one of {listing(str(option).lower() for option in options)}", options.__contains__)

    @classmethod
    def count(cls, default: int, most: int = 10**6) -> Axis:
        def accepts(value: Any) -> bool:
            return isinstance(value, Integral) and not isinstance(value, bool) and 1 <= int(value) <= most

        return cls(default, f"a whole number from 1 to {most:,}", accepts)

    @classmethod
    def number(cls, default: float | None, most: float = math.inf, zero: bool = False) -> Axis:
        def accepts(value: Any) -> bool:
            if not isinstance(value, Real) or not math.isfinite(value):
                return value is None and default is None
            return 0 < float(value) <= most or (zero and value == 0)

        bound = f" and at most {most:g}" if most < math.inf else ""
        return cls(default, f"a number {'of at least' if zero else 'above'} 0{bound}", accepts)


class Family(ABC):
    """A kind of model. `fit` and `predictor` are all it needs; `score_cells` lets one fit serve many cells.

    Several threads may call one family at once, each with its own `Training`.
    """

    name: str
    axes: ClassVar[Mapping[str, Axis]] = {}
    grid: ClassVar[Mapping[str, Sequence[Any]]] = {}  # swept by default
    metric = "cost"
    shared: tuple[str, ...] = ()  # axes along which cells form one trial
    open_axes = False  # whether `check` vouches for axes beyond `axes`
    calibrated = True  # the saved model's probabilities are fitted to its out-of-fold scores
    fold_cache = 0  # bytes of prepared folds that a worker keeps for later trials
    releases_gil = False  # fits spend nearly all their time outside the GIL, so threads can run them side by side
    streams_rows = False  # it takes a large fold's training and held-out rows as a RowSelection, with no copy
    takes_categories = False  # as codes; otherwise they are encoded as numbers
    single_precision = False  # it rounds features to float32, so columns far from 0 are centred first
    fills_missing = True
    standardises = False
    signed = False  # scores estimate a label of ±1, not a probability
    advice = "try `sweep xgb`"  # for when the winner does not beat a constant
    libraries: tuple[str, ...] = ("numpy",)  # the packages that fit, by import name, besides those in a user's code

    @property
    def identity(self) -> str:
        """Differs between families whose scores must not share a run folder."""
        return self.name

    def get_definition(self) -> dict[str, Any]:
        """Return the objects that determine the scores, by label. A run's fingerprint starts from them."""
        if type(self).__module__.startswith("higgs_tune."):  # covered by `identity` and the package's version
            return {}
        return {"class of the family": type(self)} | {f"attribute {name}": value for name, value in vars(self).items()}

    @abstractmethod
    def fit(self, train: Training, params: Params) -> State:
        """Arrays that describe the fitted model."""

    @abstractmethod
    def predictor(self, state: State, params: Params) -> Predictor:
        """A function from prepared rows to scores, higher for signal."""

    def score_cells(self, train: Training, x: np.ndarray, cells: Sequence[Params]) -> CellScores:
        for position, params in enumerate(cells):
            yield position, self.predictor(self.fit(train, params), params)(x)

    def canonical(self, name: str) -> str:
        """The one name of an axis that has several."""
        return name

    def filter_default_axes(self, defaults: Mapping[str, Any], overrides: Mapping[str, Any]) -> Mapping[str, Any]:
        """Return the axes of `defaults` that still have an effect under the user's `overrides`."""
        return defaults

    def get_revision(self, steps: Params, params: Params, setting: Setting) -> int:
        """Return a number above 0 for a cell whose scores differ from an earlier release's, so that it is refitted."""
        return 0

    def odds(self, train: Training, params: Params) -> float:
        """The factor on the odds of the family's scores that brings them back to the user's weights."""
        return train.odds

    def defaults(self, setting: Setting) -> Params:
        return {name: axis.default for name, axis in self.axes.items()}

    def cut(self, params: Params, setting: Setting) -> float:
        """The family's own cut: a higher score is called signal."""
        return 0.0 if self.signed else 0.5

    def check(self, cells: Sequence[Params], rows: int, setting: Setting) -> None:  # noqa: B027
        """Refuse, before the sweep starts, cells that cannot be fitted on so many training rows."""

    def effort(self, params: Params) -> float:
        """Relative time of a fit: long trials start first, and the time left is estimated from it."""
        return 1.0

    def complexity(self, params: Params) -> tuple[float, ...]:
        """Orders cells from simple to complex."""
        return (self.effort(params),)

    def memory(self, rows: int, features: int, params: Params) -> int:
        """Bytes that a fit needs at its peak."""
        return rows * (24 * features + 200)

    def exports(self, state: State, params: Params, features: Sequence[str], odds: float) -> dict[str, bytes]:
        """Files that the model's own library opens, by name. `odds` is what `self.odds` gave."""
        return {}

    def warm_up(self) -> None:  # noqa: B027
        """Import what a fit needs, while the driver is still busy with its own start."""
