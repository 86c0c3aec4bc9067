"""XGBoost's monotone and interaction constraints, extended to the columns that are computed from constrained ones."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from higgs_tune.data.expressions import column_names, parse
from higgs_tune.data.names import Names
from higgs_tune.data.scan import inputs_of
from higgs_tune.errors import InputError, listing
from higgs_tune.models.family import Params, Setting

MONOTONE = "monotone_constraints"
INTERACTION = "interaction_constraints"


@dataclass(frozen=True)
class Constraints:
    options: Params  # in XGBoost's string syntax
    excluded_columns: tuple[int, ...]  # derived columns on which a split would violate a constraint


def get_constraint_params(params: Params) -> Params:
    return {name: params[name] for name in (MONOTONE, INTERACTION) if params.get(name) is not None}


def resolve_constraints(params: Params, features: Sequence[str], derived: Mapping[str, str]) -> Constraints:
    """Resolve the constraints in `params` for a matrix of `features` followed by the `derived` expressions."""
    if not get_constraint_params(params):
        return Constraints({}, ())
    derived_inputs = {
        column: {features.index(name) for name in column_names(parse(expression))}
        for column, expression in enumerate(derived.values(), start=len(features))
    }
    options: Params = {}
    excluded: set[int] = set()
    if params.get(MONOTONE) is not None:
        directions = _parse_directions(params[MONOTONE], features)
        options[MONOTONE] = f"({','.join(map(str, directions))})"
        excluded |= {column for column, inputs in derived_inputs.items() if any(directions[i] for i in inputs)}
    if params.get(INTERACTION) is not None:
        groups = _parse_groups(params[INTERACTION], features)
        for group in groups:
            group += [column for column, inputs in derived_inputs.items() if inputs.issubset(group)]
        options[INTERACTION] = json.dumps(groups)
        # XGBoost may split on a column that is in no group, and a function of several columns is an interaction.
        grouped = set().union(*groups)
        excluded |= {column for column, inputs in derived_inputs.items() if len(inputs) > 1 and column not in grouped}
    return Constraints(options, tuple(sorted(excluded)))


def validate_monotone_constraints(params: Params, setting: Setting, per_column: int | None) -> None:
    """Raise InputError for a direction that the saved model cannot guarantee."""
    if params.get(MONOTONE) is None:
        return
    features = setting.features
    directions = _parse_directions(params[MONOTONE], features)
    constrained = [name for name, direction in zip(features, directions, strict=True) if direction]
    for name in constrained:
        if name in setting.schema.levels:
            raise InputError(f"{MONOTONE} names {name!r}, whose categories have no order")
    if per_column is not None and directions[per_column]:
        raise InputError(f"{MONOTONE} cannot hold for {features[per_column]!r}, since per fits a model for each value")
    defines = setting.schema.defines
    for name in features:
        if name in defines and name not in constrained:
            inputs = [column for column in inputs_of([name], defines) if column in constrained]
            if inputs:
                raise InputError(
                    f"{MONOTONE} cannot hold for {listing(inputs)}, from which the feature {name!r} is defined; "
                    f"give {name!r} a direction too, or leave it out with --drop"
                )


def _parse_directions(value: Any, features: Sequence[str]) -> list[int]:
    """Return -1, 0 or 1 for each feature, from a mapping by column, a sequence, or a string such as "(1,0,-1)"."""
    if isinstance(value, str):
        with suppress(ValueError):
            value = [int(item) for item in re.findall(r"[^\s,()\[\]]+", value)]
            value += [0] * (len(features) - len(value))  # as XGBoost does
    elif isinstance(value, Mapping):
        by_column = dict(zip(_find_columns(list(value), features, MONOTONE), value.values(), strict=True))
        value = [by_column.get(column, 0) for column in range(len(features))]
    directions = list(value) if np.iterable(value) else []
    if len(directions) != len(features) or any(direction not in (-1, 0, 1) for direction in directions):
        raise InputError(f"{MONOTONE} takes 1, 0 or -1, by column name or for each of the {len(features)} features")
    return [int(direction) for direction in directions]


def _parse_groups(value: Any, features: Sequence[str]) -> list[list[int]]:
    if isinstance(value, str):
        with suppress(ValueError):
            value = json.loads(value)
    if not np.iterable(value) or any(isinstance(group, str) or not np.iterable(group) for group in value):
        raise InputError(f'{INTERACTION} takes lists of columns, such as [["a", "b"], ["c", "d"]]')
    return [_find_columns(group, features, INTERACTION) for group in value]


def _find_columns(requested: Sequence[str | int], features: Sequence[str], axis: str) -> list[int]:
    names = Names(features, "the data")
    columns = []
    for name in requested:
        if isinstance(name, int | np.integer) and 0 <= name < len(features):
            columns.append(int(name))
        else:
            columns.append(features.index(names.require([str(name)], f"named by {axis}")[0]))
    return columns
