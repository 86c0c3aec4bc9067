"""Which cells race: every point of a grid, or waves of points that Optuna's TPE proposes."""

import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np

from higgs_tune.errors import InputError
from higgs_tune.models.family import Family, Params
from higgs_tune.search.space import Grid, Range

DEFAULT_TRIALS = 60
_WAVE = 6  # points that TPE proposes before it hears results; fixed, so that --cpus does not change the search
_RANDOM_POINTS = 4  # fewer than a wave, so TPE takes over as soon as the first results are in
History = Sequence[tuple[Params, float]]  # earlier proposals, and how far each was behind the leader


class Proposer:
    """Proposes whole grids, as one wave of one proposal. Its subclasses adapt to results."""

    most_points = 1
    deadline: float | None = None  # on the monotonic clock, for the whole run

    def __init__(self, family: Family, grids: Sequence[Grid]) -> None:
        self.family, self.grids = family, grids

    @property
    def identity(self) -> dict[str, str] | None:
        """What its waves are stored under, where they depend on results."""
        return None

    @property
    def most_cells(self) -> int:
        return sum(math.prod(len(sample_values(axis)) for axis in grid.values()) for grid in self.grids)

    def examples(self) -> Iterator[Params]:
        """Cells that cover every value, to be checked before any fit."""
        return self.cells({})

    def propose(self, history: History, seed: int, wave: int) -> list[Params]:
        return [{}]

    def cells(self, proposal: Params) -> Iterator[Params]:
        for grid in self.grids:
            # The cells of one trial come side by side.
            names = sorted(grid, key=lambda name: name in self.family.shared)
            for point in combinations_of({name: grid[name] for name in names}):
                yield {name: point[name] for name in grid}


class ListProposer(Proposer):
    """Proposes these points, which need not make up a grid."""

    def __init__(self, family: Family, points: Sequence[Params]) -> None:
        axes: dict[str, dict[int, Any]] = {}
        for point in points:
            for name, value in point.items():
                axes.setdefault(name, {})[id(value)] = value
        super().__init__(family, [{name: list(values.values()) for name, values in axes.items()}])
        self.points = points

    @property
    def most_cells(self) -> int:
        return len(self.points)

    def cells(self, proposal: Params) -> Iterator[Params]:
        return iter(self.points)


class TpeProposer(Proposer):
    """A proposal holds a value for each range and a position in each list, so lists may hold any object."""

    def __init__(self, family: Family, grid: Grid, trials: int) -> None:
        super().__init__(family, [grid])
        self.grid, self.most_points = grid, trials
        # These come free with one fit, so that no one needs to propose them.
        self.free = {name: axis for name, axis in grid.items() if name in family.shared and not isinstance(axis, Range)}
        self.axes = {name: axis for name, axis in grid.items() if name not in self.free}

    @property
    def identity(self) -> dict[str, str]:
        return {name: repr(axis) for name, axis in self.grid.items()}

    @property
    def most_cells(self) -> int:
        return self.most_points * math.prod(map(len, self.free.values()))

    def examples(self) -> Iterator[Params]:
        first = {name: sample_values(axis)[0] for name, axis in self.grid.items()}
        for name, axis in self.grid.items():
            yield from (first | {name: value} for value in sample_values(axis))

    def propose(self, history: History, seed: int, wave: int) -> list[Params]:
        from higgs_tune.search.study import CategoricalDistribution, distribution, new_study, optuna

        distributions = {
            name: distribution(axis) if isinstance(axis, Range) else CategoricalDistribution(range(len(axis)))
            for name, axis in self.axes.items()
        }
        seed = int(np.random.SeedSequence([seed, wave]).generate_state(1)[0])
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
            tpe = optuna.samplers.TPESampler(
                n_startup_trials=_RANDOM_POINTS, multivariate=True, constant_liar=True, seed=seed
            )
        study = new_study(sampler=tpe)
        for proposal, gap in history:
            study.add_trial(optuna.trial.create_trial(params=proposal, distributions=distributions, value=gap))
        return [study.ask(distributions).params for _ in range(_WAVE)]

    def cells(self, proposal: Params) -> Iterator[Params]:
        point = self.decode(proposal)
        for free in combinations_of(self.free):
            yield {name: (point | free)[name] for name in self.grid}

    def encode(self, point: Params) -> Params:
        axes = self.axes.items()
        return {name: point[name] if isinstance(axis, Range) else axis.index(point[name]) for name, axis in axes}

    def decode(self, proposal: Params) -> Params:
        axes = self.axes.items()
        return {name: proposal[name] if isinstance(axis, Range) else axis[proposal[name]] for name, axis in axes}


def make_proposer(family: Family, grids: Sequence[Grid], trials: int | None = None) -> Proposer:
    grids = [canonical_axes(family, grid) for grid in grids]
    if not any(isinstance(axis, Range) for grid in grids for axis in grid.values()):
        if trials:
            raise InputError("--trials needs an axis with a range, such as --set learning_rate=0.01..0.3:log")
        return Proposer(family, grids)
    if len(grids) > 1:
        raise InputError("ranges work in a single grid, not in a list of grids")
    return TpeProposer(family, grids[0], trials or DEFAULT_TRIALS)


def canonical_axes(family: Family, grid: Grid) -> dict[str, Sequence[Any] | Range]:
    """The grid with each axis under its one name."""
    spelt: dict[str, str] = {}
    for name in grid:
        other = spelt.setdefault(family.canonical(name), name)
        if other != name:
            raise InputError(f"{other} and {name} are the same axis; give one of them")
    return {canonical: grid[name] for canonical, name in spelt.items()}


def merge_axes(family: Family, defaults: Grid, overrides: Grid) -> dict[str, Sequence[Any] | Range]:
    """Return `overrides` on top of the axes of `defaults` that still have an effect."""
    overrides = canonical_axes(family, overrides)
    return dict(family.filter_default_axes(canonical_axes(family, defaults), overrides)) | overrides


def combinations_of(axes: Mapping[str, Any]) -> Iterator[Params]:
    return (dict(zip(axes, values, strict=True)) for values in product(*axes.values()))


def sample_values(axis: Sequence[Any] | Range) -> Sequence[Any]:
    if not isinstance(axis, Range):
        return axis
    return (axis.low, axis.high) if axis.whole else (float(axis.low), float(axis.high))
