"""`SweepCV`: a sweep in scikit-learn's conventions."""

from higgs_tune.api.search import SweepCV

__all__ = ["SweepCV"]
