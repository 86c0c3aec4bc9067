"""What the search hands to an engine: rounds of units."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from higgs_tune.models.family import Params
from higgs_tune.runs.store import FoldResult


@dataclass(frozen=True)
class Trial:
    """All the cells that one fit can score."""

    key: str
    name: str = field(compare=False)
    config: Params = field(compare=False)  # the hyperparameters; a list where one fit serves several values


@dataclass(frozen=True)
class Cell:
    """One point of the grid."""

    key: str
    trial: Trial = field(compare=False)
    params: Params = field(compare=False)  # the axes, as the user gave them
    steps: Params = field(compare=False)
    own: Params = field(compare=False)  # the family's parameters, with defaults


@dataclass(frozen=True)
class Unit:
    """One trial on one split. It holds no state, so it can run anywhere and be run again."""

    cells: tuple[Cell, ...]
    split: int
    effort: float  # relative to the sweep's other units
    memory: int  # bytes at its peak

    @property
    def trial(self) -> Trial:
        return self.cells[0].trial

    @property
    def name(self) -> str:
        return f"{self.trial.name}, split {self.split}"


@dataclass(frozen=True)
class Round:
    """Units that do not depend on each other. Cells are compared once all are stored."""

    title: str
    units: Sequence[Unit]  # in the order to start them, with a trial's units side by side
    alive: Sequence[Cell]  # a trial with no cell here has ended
    splits: int  # of the whole sweep
    progress: Callable[[Trial], dict[str, float]]  # from the store: `folds`, and the best live cell's score by name
    stop_at: float | None = None  # on the monotonic clock


class Engine(Protocol):
    """Where work runs. A failure there is raised as a SweepError that names the unit and has the cause chained."""

    @property
    def name(self) -> str:
        """`local` or `ray`: where the latest work ran."""

    @property
    def cpus(self) -> int: ...

    def score(self, current: Round) -> Iterator[tuple[Unit, FoldResult]]:
        """Each unit's result as it arrives, which the caller stores before it asks for the next.

        It ends early if `stop_at` passes.
        """

    def submit(self, name: str, memory: int, work: Callable[..., Any], *arguments: Any) -> Callable[[], Any]:
        """Start `work(plan, shards, *arguments, threads=n)` on the n cores that one machine grants.

        Calling the result waits for its value.
        """
