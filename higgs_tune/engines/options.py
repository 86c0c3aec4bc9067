"""What a user can say about where a sweep runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from higgs_tune.errors import InputError, listing

ENGINES = ("auto", "local", "ray")


@dataclass(frozen=True)
class EngineOptions:
    name: str = "auto"
    cpus: int | None = None  # None for all that the machine or the cluster grants
    dashboard: bool = False
    callbacks: Sequence[Any] = ()  # Ray Tune's, such as its loggers

    def __post_init__(self) -> None:
        if self.name not in ENGINES:
            raise InputError(f"there is no engine {self.name!r}; choose from {listing(ENGINES)}")
        if self.cpus is not None and not (isinstance(self.cpus, Integral) and self.cpus >= 1):
            raise InputError(f"cpus must be a whole number of at least 1, not {self.cpus!r}")
        if not isinstance(self.callbacks, Sequence):
            raise InputError(f"callbacks must be a list of Ray Tune callbacks, not {self.callbacks!r}")
        if self.name == "local" and self.dashboard:
            raise InputError("the dashboard is Ray's, so it needs the engine ray or auto, not local")
        if self.name == "local" and self.callbacks:
            raise InputError("callbacks are Ray Tune's, so they need the engine ray or auto, not local")
