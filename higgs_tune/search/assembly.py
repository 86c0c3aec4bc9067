"""`auto`'s saved model, assembled on a worker from stored fold models and new fits."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from higgs_tune.data.shards import Shards
from higgs_tune.models import blending, find_family
from higgs_tune.models.inspection import Inspection, inspect
from higgs_tune.models.model import Fit, Model
from higgs_tune.models.pipeline import Routing, split_steps
from higgs_tune.models.row_hashes import RowHashes
from higgs_tune.search.fold_cache import clear_fold_caches
from higgs_tune.search.plan import Plan
from higgs_tune.search.stopping import FitRecord, StoppingXgb, TimeLimitedFit, get_fitted_params
from higgs_tune.search.units import Cell
from higgs_tune.search.work import release_final_fit_memory


@dataclass(frozen=True)
class Component:
    """One fit in the saved model."""

    cell: Cell
    split: int | None  # None for all rows
    weight: float
    record: FitRecord | None = None  # None until it is fitted
    stored: bytes | None = None  # a packed model, whose first trees are those of `record`


def assemble_model(
    plan: Plan, shards: Shards, ensembles: list[list[Component]], threads: int = 1
) -> tuple[Model, Inspection, list[Component]]:
    """Return the model to save, and its components with their records."""
    clear_fold_caches(shards)
    model, components = join_components(plan, shards, ensembles, threads)
    for fit in model.fits:
        for part in fit.parts:
            part.export(model.family, model.params)
    model.fold_by = shards.fold_by
    if not shards.fold_by:
        model.row_hashes = RowHashes.of(shards.matrices(), np.arange(shards.rows), shards.column("y").view(bool))
    inspection = inspect(model, shards, plan.seed)
    release_final_fit_memory(shards)
    return model, inspection, components


def join_components(
    plan: Plan, shards: Shards, ensembles: list[list[Component]], threads: int = 1
) -> tuple[Model, list[Component]]:
    """Return a plain XGBoost model with one fit for each of `ensembles`, and the components with their records."""
    assert isinstance(plan.family, StoppingXgb)
    fits = []
    components: list[Component] = []
    with ThreadPoolExecutor(threads) as pool:
        pending = [pool.map(partial(_load_or_fit, plan, shards), ensemble) for ensemble in ensembles]
        for ensemble, results in zip(ensembles, pending, strict=True):
            member_fits, records = zip(*results, strict=True)
            for component, record in zip(ensemble, records, strict=True):
                components.append(replace(component, record=record, stored=None))
            if not plan.family.is_blendable:
                fits.append(member_fits[0])
                continue
            tree_counts = [record.linear_trees + record.trees for record in records]
            weights = [component.weight for component in ensemble]
            fits.append(Fit(Routing(), [blending.blend([fit.parts[0] for fit in member_fits], tree_counts, weights)]))

    family = find_family("xgb")
    setting = plan.setting(shards.schema)
    heaviest = components[0].cell
    fitted_params = get_fitted_params(heaviest.params, get_cell_records(components, heaviest))
    steps, params = split_steps(fitted_params, family, setting)
    steps["kinematics"] = bool(fits[0].parts[0].preparation.derived)
    return Model(family, params, steps, shards.schema, family.cut(params, setting), fits), components


def get_cell_records(components: list[Component], cell: Cell) -> list[FitRecord]:
    return [component.record for component in components if component.cell == cell and component.record]


def _load_or_fit(plan: Plan, shards: Shards, component: Component) -> tuple[Fit, FitRecord]:
    if component.stored and component.record:
        return Fit(Routing(), [blending.unpack(component.stored, shards.schema.features)]), component.record
    rows = np.arange(shards.rows) if component.split is None else shards.split_rows(component.split)[0]
    fit = TimeLimitedFit(plan, shards, component.cell, rows)
    next(fit.score_stages([component.cell.own["n_estimators"]], shards.features(rows[:0])))
    return fit.to_fit(), fit.get_record()
