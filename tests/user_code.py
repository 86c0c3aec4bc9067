"""A module as a user would write it, which tests edit and reload."""

import importlib
import sys

import pytest

SOURCE = """
import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from higgs_tune import Axis, Family

SIGN = 1
MISS_COST = 2
FIT_LOG = []

class Linear(Family):
    name, metric = "linear", "auc"
    axes = {"scale": Axis.number(1)}
    grid = {"scale": [1]}

    def fit(self, train, params):
        return {"w": SIGN * (train.x[train.y].mean(0) - train.x[~train.y].mean(0))}

    def predictor(self, state, params):
        return lambda x: 0.5 + 0.5 * np.tanh(x @ state["w"] * params["scale"] / 4)

def compute_cost(y_true, y_pred):
    return float((~y_true & y_pred).sum() + MISS_COST * (y_true & ~y_pred).sum())

def select_columns(x):
    return x[:, [2]]

class Shift(TransformerMixin, BaseEstimator):
    offset = 5

    def fit(self, x, y=None):
        return self

    def transform(self, x):
        return x * SIGN + self.offset
"""


@pytest.fixture
def import_user_module(tmp_path, monkeypatch):
    """Writes SOURCE with the given replacements, and imports or reloads it."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")

    def import_module(*replacements, reload=True):
        source = f"SIGN_PATH = {str(tmp_path / 'sign.txt')!r}\n{SOURCE}"
        for old, new in replacements:
            assert old in source
            source = source.replace(old, new)
        (tmp_path / "user_module.py").write_text(source)
        importlib.invalidate_caches()
        if reload and "user_module" in sys.modules:
            return importlib.reload(sys.modules["user_module"])
        return importlib.import_module("user_module")

    yield import_module
    sys.modules.pop("user_module", None)
