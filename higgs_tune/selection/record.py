"""The record of how a run was made."""

import platform
from functools import cache
from importlib.metadata import version

import numpy as np

import higgs_tune
from higgs_tune.data.events import Events
from higgs_tune.data.folds import Folds
from higgs_tune.invocation import get_command
from higgs_tune.runs.result import Data, Setup
from higgs_tune.search.plan import Plan

_PACKAGES = ("ray", "optuna", "xgboost", "scikit-learn", "numpy", "scipy", "pyarrow")


def describe(plan: Plan, events: Events, folds: Folds) -> Setup:
    weight = events.weight if events.weight is not None else events.ams_weight
    step = 1 + (1 << 22) // events.x.shape[1]
    missing = sum(np.count_nonzero(np.isnan(events.x[at : at + step])) for at in range(0, len(events.y), step))
    data = Data(
        origin=events.origin,
        rows=len(events.y),
        positives=events.positives,
        features=list(events.features),
        fingerprint=events.fingerprint,
        missing_values=int(missing),
        negative_weights=0 if weight is None else int(np.count_nonzero(weight < 0)),
        duplicates=folds.duplicates,
        duplicates_are="together" if folds.copies else "apart",
        categorical=list(events.schema.levels),
    )
    names = plan.axis_names
    return Setup(plan.family.name, plan.metric, plan.scheduler, plan.select, plan.seed, names, data, folds.splits)


def command() -> str:
    return get_command()


@cache
def versions() -> dict[str, str]:
    ours = {"higgs-tune": higgs_tune.__version__, "python": platform.python_version()}
    return ours | {name: version(name) for name in _PACKAGES}
