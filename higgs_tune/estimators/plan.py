"""An estimator's cells, and which of them one fit can score."""

import json
import math
from ast import literal_eval
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from higgs_tune.data.events import Events
from higgs_tune.data.folds import Folds
from higgs_tune.data.schema import Schema
from higgs_tune.errors import InputError, listing
from higgs_tune.estimators import answers
from higgs_tune.estimators.estimator import Estimator, is_size
from higgs_tune.estimators.prefixes import find_prefix
from higgs_tune.estimators.scorers import MetricScorer
from higgs_tune.estimators.steps import last_step, shares_steps, with_weights_for_last_step
from higgs_tune.estimators.work import EstimatorCell, Sharing
from higgs_tune.models.family import Params
from higgs_tune.provenance.fingerprint import compute_digest
from higgs_tune.search.plan import Plan
from higgs_tune.search.space import Range, primitive, show_params
from higgs_tune.search.units import Cell, Trial


@dataclass(frozen=True)
class EstimatorPlan(Plan):
    # With so many settings of a pipeline's leading steps, each makes one trial, so that only one worker fits it.
    settings_to_group: float = math.inf
    _described: dict[int, tuple[Any, str, Any]] = field(default_factory=dict, compare=False, repr=False)

    @property
    def estimator(self) -> Estimator:
        assert isinstance(self.family, Estimator)
        return self.family

    def _check_axis(self, name: str, values: Sequence[Any] | Range) -> None:
        """An estimator judges its own values."""

    def check(self, events: Events, folds: Folds) -> None:
        """`cells` checks the names of the axes, also before any fit."""

    def key(self, params: Params) -> str:
        """Differs wherever the estimator can tell values apart, as with 1 and 1.0."""
        return json.dumps({name: self._describe(value)[0] for name, value in params.items()}, sort_keys=True)

    def parse_key(self, key: str) -> Params:
        """Invert `key`. Raises ValueError for a value that is neither a literal nor in the grid."""
        axes = [axis for grid in self.proposer.grids for axis in grid.values() if not isinstance(axis, Range)]
        values = {self._describe(value)[0]: value for axis in axes for value in axis}
        try:
            return {
                name: values[text] if text in values else literal_eval(text) for name, text in json.loads(key).items()
            }
        except SyntaxError as error:
            raise ValueError(f"cannot parse the cell key {key}") from error

    def _describe(self, value: Any) -> tuple[str, Any]:
        """A value's key, and the value as JSON can hold it."""
        if value is None or isinstance(value, np.generic) or type(value) in (bool, int, float, str):
            return repr(value), primitive(value)
        if id(value) not in self._described:  # it is kept, so that no other object gets its id
            self._described[id(value)] = value, compute_digest(value)[:16], primitive(value)
        return self._described[id(value)][1:]

    def cells(self, points: Iterable[Params], schema: Schema) -> list[Cell]:
        distinct = {self.key(params): params for params in points}
        sharings = {key: self._sharing(params) for key, params in distinct.items()}
        depth = self._depth_to_group(list(sharings.values()))
        members: dict[str, list[str]] = {}
        for key, sharing in sharings.items():
            members.setdefault(sharing.fit if depth is None else sharing.steps[depth], []).append(key)

        cells: list[EstimatorCell] = []
        for trial_key, keys in members.items():
            shown = [{name: self._describe(value)[1] for name, value in distinct[key].items()} for key in keys]
            config = _config(shown)
            named = show_params({name: value for name, value in config.items() if not isinstance(value, list)})
            trial = Trial(trial_key, f"{self.family.name} {named}".strip(), config)
            for key, params in zip(keys, shown, strict=True):
                cells.append(EstimatorCell(key, trial, params, {}, distinct[key], sharings[key]))
        # Cells that share leading steps come side by side, while those are still in memory.
        places = {steps: at for at, steps in enumerate(dict.fromkeys(cell.sharing.steps for cell in cells))}
        cells.sort(key=lambda cell: places[cell.sharing.steps])
        return list(cells)

    def _sharing(self, params: Params) -> Sharing:
        inputs, scoring = self.estimator.inputs, self.estimator.scoring
        try:
            model = inputs.configured(params)
        except ValueError as error:
            raise InputError(f"unknown axis among {listing(params)}: {error}") from None
        if scoring.metric.tuned or isinstance(scoring.scorers.get(scoring.raced), MetricScorer):
            answers.first_method(model, scoring.methods)
        arguments = with_weights_for_last_step(model, inputs.fit_arguments)
        steps = self._step_keys(model, params) if shares_steps(model, arguments) else ()
        path, last = last_step(model)
        prefix = find_prefix(last, arguments)
        axis = prefix and path + prefix.axis
        if axis not in self.family.shared or not is_size(params.get(axis)):
            return Sharing(self.key(params), steps)
        return Sharing(self.key(params | {axis: "any"}), steps, int(params[axis]))

    def _step_keys(self, model: Any, params: Params) -> tuple[str, ...]:
        names, keys = [name for name, _ in model.steps], []
        for steps in range(1, len(names)):
            earlier = {name: value for name, value in params.items() if name.partition("__")[0] not in names[steps:]}
            keys.append(f"{steps} {self.key(earlier)}")
        return tuple(keys)

    def _depth_to_group(self, sharings: Sequence[Sharing]) -> int | None:
        if any(sharing.size for sharing in sharings):
            return None  # the last step takes the time
        for depth in range(min(len(sharing.steps) for sharing in sharings)):
            if len({sharing.steps[depth] for sharing in sharings}) >= self.settings_to_group:
                return depth
        return None


def _config(cells: Sequence[Params]) -> Params:
    """An axis along which a trial's cells differ lists its values."""
    values: dict[str, dict[str, Any]] = {}
    for params in cells:
        for name, value in params.items():
            values.setdefault(name, {})[repr(value)] = value
    return {name: list(own.values()) if len(own) > 1 else next(iter(own.values())) for name, own in values.items()}
