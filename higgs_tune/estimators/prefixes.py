"""Estimators whose first n trees or neighbours equal a separate fit of n, so that one fit serves every size."""

import weakref
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any

from higgs_tune.models.boosting import adds_trees

# Any other argument of `fit`, such as a callback or a model to go on from, might make a prefix differ.
_HARMLESS = {
    *("sample_weight", "verbose", "feature_name", "categorical_feature", "X_val", "y_val", "sample_weight_val"),
    *("eval_set", "eval_X", "eval_y", "eval_metric", "eval_names", "eval_sample_weight", "sample_weight_eval_set"),
}
_LIGHTGBM_SIZES = ("num_iter", "n_iter", "num_tree", "num_round", "nrounds", "num_boost_round", "max_iter")


@dataclass(frozen=True)
class Prefix:
    axis: str
    shorten: Callable[[Any, int], None]  # a fitted model, in place
    holds: Callable[[Any], bool] = lambda model: True  # before the fit
    serves: Callable[[Any, Any], bool] = lambda model, held_out: True  # after it; may get ready for those rows
    grows: bool = True  # a larger size takes longer to fit, and makes a more complex model


def _keeping(*attributes: str) -> Callable[[Any, int], None]:
    def shorten(model: Any, size: int) -> None:
        for attribute in attributes:
            setattr(model, attribute, getattr(model, attribute)[:size])

    return shorten


def _shorten_gradient_boosting(model: Any, size: int) -> None:
    _keeping("estimators_", "train_score_")(model, size)
    model.n_estimators_ = len(model.estimators_)


def _shorten_lightgbm(model: Any, size: int) -> None:
    model.booster_.best_iteration = size  # where its predictions and importances stop


def _xgboost_holds(model: Any) -> bool:
    stops = model.early_stopping_rounds or model.callbacks
    return not stops and adds_trees(model.get_params())


def _lightgbm_holds(model: Any) -> bool:
    params = model.get_params()
    kinds = {params.get(name, "gbdt") for name in ("boosting_type", "boosting", "boost")}
    return kinds <= {"gbdt", "goss"} and not any(name.startswith(("early_stop", *_LIGHTGBM_SIZES)) for name in params)


def _search_once(model: Any, held_out: Any) -> bool:
    """Let one search of the held-out rows answer for every k at which no two neighbours tie for the last place."""
    # Weakly, since a model that held itself would keep its rows until the garbage collector came by.
    search, held, most = type(model).kneighbors, weakref.ref(model), model.n_neighbors
    if 2 * (most + 1) >= model.n_samples_fit_:  # scikit-learn takes another algorithm for so many
        return False
    found = cache(lambda: search(held(), held_out, most + 1))

    def kneighbors(X: Any = None, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
        own: Any = held()
        k = own.n_neighbors
        if X is held_out and n_neighbors is None:
            distances, rows = found()
            if (distances[:, k - 1] < distances[:, k]).all():
                return (distances[:, :k].copy(), rows[:, :k].copy()) if return_distance else rows[:, :k].copy()
        return search(own, X, n_neighbors, return_distance)

    model.kneighbors = kneighbors
    return True


_NEIGHBOURS = Prefix("n_neighbors", _keeping(), lambda model: model.metric != "precomputed", _search_once, grows=False)
_FOREST = Prefix("n_estimators", _keeping("estimators_"), lambda model: not model.oob_score)
# scikit-learn's boosters stop early at the same tree whatever their size, and keep all trees up to it.
PREFIXES = {
    "sklearn.RandomForestClassifier": _FOREST,
    "sklearn.ExtraTreesClassifier": _FOREST,
    "sklearn.GradientBoostingClassifier": Prefix("n_estimators", _shorten_gradient_boosting),
    "sklearn.HistGradientBoostingClassifier": Prefix("max_iter", _keeping("_predictors")),
    "sklearn.AdaBoostClassifier": Prefix("n_estimators", _keeping("estimators_", "estimator_weights_")),
    "sklearn.KNeighborsClassifier": _NEIGHBOURS,
    "xgboost.XGBClassifier": Prefix("n_estimators", _keeping("_Booster"), _xgboost_holds),
    "lightgbm.LGBMClassifier": Prefix("n_estimators", _shorten_lightgbm, _lightgbm_holds),
}


def class_name(model: Any) -> str:
    """By name, so that no library is imported. A subclass may fit in another way, and has another name."""
    return f"{type(model).__module__.partition('.')[0]}.{type(model).__name__}"


def find_prefix(model: Any, fit_arguments: Iterable[str]) -> Prefix | None:
    prefix = PREFIXES.get(class_name(model))
    harmless = all(name.rpartition("__")[2] in _HARMLESS for name in fit_arguments)
    return prefix if prefix and harmless and prefix.holds(model) else None
