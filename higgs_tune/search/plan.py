"""What a sweep will do, checked before any fit."""

import difflib
import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from higgs_tune import limits
from higgs_tune.data.events import Events
from higgs_tune.data.folds import Folds, Splitting
from higgs_tune.data.schema import Schema
from higgs_tune.errors import InputError, listing
from higgs_tune.models import kinematics
from higgs_tune.models.constraints import validate_monotone_constraints
from higgs_tune.models.family import Family, Params, Setting
from higgs_tune.models.pipeline import STEPS, part_values, per_column, split_steps
from higgs_tune.models.xgb import Xgb
from higgs_tune.scoring.metrics import Metric
from higgs_tune.search.proposers import Proposer, sample_values
from higgs_tune.search.space import Range, cell_key, show_params
from higgs_tune.search.units import Cell, Trial

SCHEDULERS = ("race", "asha", "optuna", "none")
SELECTIONS = ("best", "simplest")
_REVISION = "revision"  # in a cell's key; see Family.get_revision


@dataclass(frozen=True)
class Plan:
    proposer: Proposer
    metric: Metric
    splitting: Splitting = field(default_factory=Splitting)
    scheduler: str = "race"
    select: str = "best"
    seed: int = 0
    objects: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.scheduler not in SCHEDULERS:
            raise InputError(f"there is no scheduler {self.scheduler!r}; choose from {listing(SCHEDULERS)}")
        if self.select not in SELECTIONS:
            raise InputError(f"there is no selection {self.select!r}; choose from {listing(SELECTIONS)}")
        if not 0 <= self.seed < 2**31:
            raise InputError(f"the seed must lie between 0 and 2^31, not {self.seed}")
        for grid in self.proposer.grids:
            for name, values in grid.items():
                self._check_axis(name, values)
        limits.refuse_above(limits.CELLS, self.proposer.most_cells, "the number of cells")

    def _check_axis(self, name: str, values: Sequence[Any] | Range) -> None:
        axes = STEPS | dict(self.family.axes)
        if name not in axes and not self.family.open_axes:
            close = difflib.get_close_matches(name, axes, 1)
            hint = f"did you mean {close[0]}?" if close else f"it has {listing(axes, 20)}"
            raise InputError(f"unknown axis {name!r} for {self.family.name}; {hint}")
        if isinstance(values, str) or not (isinstance(values, Range) or len(values)):
            raise InputError(f"the axis {name!r} needs a list of one value or more")
        for value in sample_values(values):
            if name in axes and not axes[name].accepts(value):
                raise InputError(f"{name}={value!r} is not valid: {name} takes {axes[name].expects}")
            if isinstance(value, float) and not math.isfinite(value):
                raise InputError(f"{name}={value} is not valid: a value must be finite")

    @property
    def family(self) -> Family:
        return self.proposer.family

    @property
    def deadline(self) -> float | None:
        return self.proposer.deadline

    @property
    def axis_names(self) -> list[str]:
        return list(dict.fromkeys(name for grid in self.proposer.grids for name in grid))

    def setting(self, schema: Schema) -> Setting:
        """The part of the plan and of the table that a family may know."""
        return Setting(schema, self.seed, self.metric.name, self.metric.fn_cost, self.objects)

    def cells(self, points: Iterable[Params], schema: Schema) -> list[Cell]:
        setting, shared = self.setting(schema), self.family.shared
        trials: dict[str, Trial] = {}
        cells: dict[str, Cell] = {}
        for params in points:
            steps, own = split_steps(params, self.family, setting)
            fit = cell_key(steps | {name: value for name, value in own.items() if name not in shared})
            if fit not in trials:
                named = show_params({name: value for name, value in params.items() if name not in shared})
                trials[fit] = Trial(fit, f"{self.family.name} {named}".strip(), dict(params))
            _widen(trials[fit].config, {name: value for name, value in params.items() if name in shared})
            revision = self.family.get_revision(steps, own, setting)
            key = cell_key(steps | own | ({_REVISION: revision} if revision else {}))
            cells.setdefault(key, Cell(key, trials[fit], params, steps, own))
        return list(cells.values())

    def parse_key(self, key: str) -> Params:
        """Return the parameters from which `cells` made a cell's key."""
        return {name: value for name, value in json.loads(key).items() if name != _REVISION}

    def check(self, events: Events, folds: Folds) -> None:
        """Refuse what would fail inside a trial."""
        setting = self.setting(events.schema)
        cells = [split_steps(params, self.family, setting) for params in self.proposer.examples()]
        usable = np.ones(len(events.y), bool) if events.weight is None else events.weight > 0
        rows = min(np.count_nonzero(usable & folds.training(split)) for split in range(folds.splits.count))
        self.family.check([own for _, own in cells], int(rows), setting)
        if isinstance(self.family, Xgb):
            for steps, params in cells:
                validate_monotone_constraints(params, setting, per_column(steps, setting))
        kinematics.find_objects(events.features, self.objects)
        for column in {per_column(steps, setting) for steps, _ in cells} - {None}:
            part_values(events.x[:, column])


def _widen(config: Params, shared: Params) -> None:
    """An axis along which one fit serves several values lists them all."""
    for name, value in shared.items():
        known = config.setdefault(name, value)
        if not isinstance(known, list) and known != value:
            config[name] = [known, value]
        elif isinstance(known, list) and value not in known:
            known.append(value)
