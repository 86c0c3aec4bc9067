"""Which arguments of `fit` go to the estimator, to the splitter and to each scorer."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sklearn import get_config
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from higgs_tune.caller_warnings import warn_caller
from higgs_tune.estimators.scorers import MetricScorer, Scorer, takes_weights


@dataclass(frozen=True)
class Routed:
    fit: dict[str, Any]
    split: dict[str, Any]
    score: dict[str, dict[str, Any]]  # by scorer


def is_routing() -> bool:
    return get_config()["enable_metadata_routing"]


def make_router(search: Any, scorers: Mapping[str, Scorer]) -> MetadataRouter:
    router = MetadataRouter(owner=search)
    router.add(estimator=search.estimator, method_mapping=MethodMapping().add(caller="fit", callee="fit"))
    router.add(splitter=search.cv, method_mapping=MethodMapping().add(caller="fit", callee="split"))
    scoring = MethodMapping().add(caller="fit", callee="score").add(caller="score", callee="score")
    return router.add(**{f"scorer {name}": scorer for name, scorer in scorers.items()}, method_mapping=scoring)


def route(search: Any, scorers: Mapping[str, Scorer], params: dict[str, Any], deals_groups: bool) -> Routed:
    """With `deals_groups` the folds are ours, and take any groups unasked."""
    params = dict(params)
    groups = {"groups": params.pop("groups", None)} if deals_groups or not is_routing() else {}
    if is_routing():
        theirs = {name: scorer for name, scorer in scorers.items() if not isinstance(scorer, MetricScorer)}
        routed = process_routing(make_router(search, theirs), "fit", **params)
        weight = {} if params.get("sample_weight") is None else {"sample_weight": params["sample_weight"]}
        score = {name: dict(routed[f"scorer {name}"]["score"]) if name in theirs else weight for name in scorers}
        return Routed(dict(routed["estimator"]["fit"]), groups or dict(routed["splitter"]["split"]), score)
    if params.get("sample_weight") is None:
        params.pop("sample_weight", None)
        return Routed(params, groups, {name: {} for name in scorers})
    score = {}
    for name, scorer in scorers.items():
        score[name] = {"sample_weight": params["sample_weight"]} if takes_weights(scorer) else {}
        if not score[name]:
            warn_caller(f"The scoring {scorer} does not support sample_weight, so it is unweighted.")
    return Routed(params, groups, score)
