"""The model families, by name."""

from higgs_tune.errors import InputError, listing
from higgs_tune.models.descent import Descent
from higgs_tune.models.family import Family
from higgs_tune.models.knn import Knn
from higgs_tune.models.ridge import Ridge
from higgs_tune.models.xgb import Xgb

FAMILIES: dict[str, Family] = {family.name: family for family in (Xgb(), Knn(), Ridge(), *Descent.variants())}


def find_family(family: str | Family) -> Family:
    if isinstance(family, Family):
        return family
    if family not in FAMILIES:
        raise InputError(f"there is no family {family!r}; choose from {listing(FAMILIES)}")
    return FAMILIES[family]
