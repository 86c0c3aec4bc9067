"""From `param_grid` to the points of a search, in the order of GridSearchCV or RandomizedSearchCV."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import ParameterGrid, ParameterSampler

from higgs_tune import limits
from higgs_tune.errors import InputError
from higgs_tune.models.family import Family, Params
from higgs_tune.search.proposers import ListProposer, Proposer, canonical_axes, make_proposer
from higgs_tune.search.space import Grid, Range

DEFAULT_DRAWS = 10  # as in RandomizedSearchCV


@dataclass(frozen=True)
class Space:
    grids: list[Grid]  # with a distribution as the values drawn from it
    points: list[Params] | None  # None where Optuna proposes them
    trials: int | None
    is_sampled: bool = False  # as by RandomizedSearchCV

    @classmethod
    def of(cls, given: Any, sampled: bool, n_iter: int | None, random_state: Any, trials: int | None) -> Space:
        grids = [given] if isinstance(given, Mapping) else given
        if not (isinstance(grids, Sequence) and grids and all(isinstance(grid, Mapping) for grid in grids)):
            raise InputError(f"param_grid takes a dict of axes, or a list of such dicts, not {given!r}")
        grids = [{name: _axis(name, values) for name, values in grid.items()} for grid in grids]
        axes = [axis for grid in grids for axis in grid.values()]
        sampled = sampled or n_iter is not None or any(hasattr(axis, "rvs") for axis in axes)
        if trials is not None and (not isinstance(trials, Integral) or trials < 1):
            raise InputError(f"trials must be an integer >= 1, got {trials!r}")
        if any(isinstance(axis, Range) for axis in axes):
            if sampled:
                raise InputError("Optuna proposes the points of a Range, so give trials, and no n_iter or distribution")
            return cls(grids, None, trials)
        if trials:
            raise InputError("trials needs an axis that is a Range; n_iter draws from lists and distributions")
        if not sampled:
            limits.refuse_above(limits.CELLS, len(ParameterGrid(grids)), "the number of cells")
            return cls(grids, list(ParameterGrid(grids)), None)

        n_iter = DEFAULT_DRAWS if n_iter is None else n_iter
        if not isinstance(n_iter, Integral) or n_iter < 1:
            raise InputError(f"n_iter must be a whole number of at least 1, not {n_iter!r}")
        limits.refuse_above(limits.CELLS, n_iter, "n_iter")
        points = list(ParameterSampler(grids, n_iter, random_state=random_state))
        names = dict.fromkeys(name for point in points for name in point)
        drawn_grid: Grid = {name: [point[name] for point in points if name in point] for name in names}
        return cls([drawn_grid], points, None, is_sampled=True)

    def proposer(self, family: Family) -> Proposer:
        if self.points is None:
            return make_proposer(family, self.grids, self.trials)
        return ListProposer(family, self.points)

    def in_terms_of(self, family: Family) -> Space:
        """A family's axes have one name each, and its values are stored as JSON."""
        grids: list[Grid] = [{name: _plain(axis) for name, axis in grid.items()} for grid in self.grids]
        if self.points is None:
            return Space(grids, None, self.trials)
        return Space(grids, [dict(canonical_axes(family, _plain(point))) for point in self.points], None)


def _axis(name: str, values: Any) -> Any:
    if isinstance(values, Range) or hasattr(values, "rvs"):
        return values
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable) or getattr(values, "ndim", 1) != 1:
        raise InputError(f"the axis {name!r} takes a list of values, a distribution or a Range, not {values!r}")
    values = list(values)
    if not values:
        raise InputError(f"the axis {name!r} needs a list of one value or more")
    return values


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _plain(inner) for name, inner in value.items()}
    if isinstance(value, list):
        return [_plain(inner) for inner in value]
    return value.item() if isinstance(value, np.generic) else value
