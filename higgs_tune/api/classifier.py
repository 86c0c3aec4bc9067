"""A family's model as a scikit-learn classifier, which speaks in the user's labels."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils.validation import check_is_fitted

from higgs_tune.api.labels import Labels, classes_at_cut, margins
from higgs_tune.data.frames import column_names
from higgs_tune.models.model import Model


class FamilyClassifier(ClassifierMixin, BaseEstimator):
    """`search` is a SweepCV of one cell, which a new `fit` runs to tune the cut. `model_` is as from `load_model`."""

    def __init__(self, search: Any) -> None:
        self.search = search

    def fit(self, X: Any, y: Any, **params: Any) -> Self:
        fitted = clone(self.search).fit(X, y, **params).best_estimator_
        self.model_, self.classes_, self.signal_ = fitted.model_, fitted.classes_, fitted.signal_
        return self

    def holding(self, model: Model, labels: Labels) -> Self:
        self.model_, self.classes_, self.signal_ = model, labels.classes, labels.signal
        return self

    def signal_scores(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self.model_.decision_function(X)

    def decision_function(self, X: Any) -> np.ndarray:
        return margins(self.signal_scores(X), self.model_.cut, self.classes_, self.signal_)

    def predict(self, X: Any) -> np.ndarray:
        return classes_at_cut(self.signal_scores(X), self.model_.cut, self.classes_, self.signal_)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Calibrated on out-of-fold scores."""
        check_is_fitted(self)
        return self.model_.predict_proba(X)[:, (self.classes_ == self.signal_).astype(int)]


def record_features(fitted: Any, X: Any) -> None:
    """In the attributes where scikit-learn looks for them."""
    names = column_names(X)
    fitted.n_features_in_ = np.shape(X)[1] if names is None else len(names)
    vars(fitted).pop("feature_names_in_", None)
    if names is not None:
        fitted.feature_names_in_ = np.array(names, object)
