"""Where units run: on this machine's cores, or on Ray Tune. Only `engines.tune` imports Ray."""

from higgs_tune.engines.choice import open_engine, shared_ray
from higgs_tune.engines.options import ENGINES, EngineOptions

__all__ = ["ENGINES", "EngineOptions", "open_engine", "shared_ray"]
