"""What a resumed run must share with the stored one."""

import sys
from dataclasses import asdict
from typing import Any

import higgs_tune
from higgs_tune.data.folds import Folds
from higgs_tune.models.family import SEARCH_ATTRIBUTES, Family
from higgs_tune.provenance.fingerprint import Fingerprint, compute_fingerprint
from higgs_tune.provenance.libraries import get_library_versions
from higgs_tune.runs.identity import PROVENANCE, Provenance
from higgs_tune.runs.result import Data
from higgs_tune.scoring.metrics import PARAMETERS
from higgs_tune.search.plan import Plan
from higgs_tune.search.space import Range


def build_run_identity(plan: Plan, data: Data, folds: Folds) -> dict[str, Any]:
    """Return everything that a stored fold score depends on, other than its cell and split."""
    metric = plan.metric
    splits: Any = f"{plan.splitting.holdout:g} held out" if plan.splitting.holdout else plan.splitting.folds
    if not folds.dealt:
        splits = f"given as {folds.digest()}"
    identity = {
        "family": plan.family.identity,
        "data": f"{data.rows:,} rows × {len(data.features)} features with fingerprint {data.fingerprint}",
        "features": data.features,
        "folds": splits,
        "duplicates": data.duplicates_are,
        "seed": plan.seed,
        "metric": metric.name,
        "fn-cost": metric.fn_cost,
        "objects": " ".join(plan.objects) or "found by name",
    }
    if metric.uses_cut:
        identity["cut"] = metric.cut
    if metric.name in PARAMETERS:
        identity[PARAMETERS[metric.name].replace("_", "-")] = getattr(metric, PARAMETERS[metric.name])
    identity[PROVENANCE] = asdict(_build_provenance(plan))
    return identity


def compute_code_digests(family: Family) -> dict[str, str]:
    return _fingerprint_family(family).digests


def _fingerprint_family(family: Family) -> Fingerprint:
    return compute_fingerprint(family.get_definition(), SEARCH_ATTRIBUTES)


def _build_provenance(plan: Plan) -> Provenance:
    family_fingerprint = _fingerprint_family(plan.family)
    # The code of an axis value is part of its cell's key, so only its libraries and completeness matter here.
    axes = [axis for grid in plan.proposer.grids for axis in grid.values() if not isinstance(axis, Range)]
    grid_fingerprint = compute_fingerprint({"grid": axes})

    package_names = {*plan.family.libraries, *family_fingerprint.package_names}
    if grid_fingerprint.package_names != {"numpy"}:  # otherwise they are only the grid's arrays and scalars
        package_names |= grid_fingerprint.package_names
    libraries = get_library_versions(package_names)
    environment = get_library_versions(["numpy"]) | {"higgs-tune": higgs_tune.__version__}
    python_version = f"{sys.version_info.major}.{sys.version_info.minor}"
    (libraries if family_fingerprint.has_user_code else environment)["python"] = python_version
    return Provenance(
        code=family_fingerprint.digests,
        libraries=libraries,
        environment=environment,
        is_complete=family_fingerprint.is_complete and grid_fingerprint.is_complete,
        volatile_labels=sorted(family_fingerprint.path_labels),
    )
