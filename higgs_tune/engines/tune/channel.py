"""What passes between the caller's thread, which stores results, and the thread in which Tune runs.

They take turns: Tune waits while a result is stored, and between rounds.
"""

import threading
from dataclasses import dataclass
from queue import Empty, SimpleQueue

from higgs_tune.search.units import Round, Unit


@dataclass(frozen=True)
class Finished:
    unit: Unit
    packed_outcomes: bytes


@dataclass(frozen=True)
class Stored:
    progress: dict[str, float]
    seconds: float


class Channel:
    def __init__(self) -> None:
        self.closed = threading.Event()
        self._to_caller: SimpleQueue[Finished | BaseException] = SimpleQueue()
        self._rounds: SimpleQueue[Round | None] = SimpleQueue()
        self._stored: SimpleQueue[Stored | None] = SimpleQueue()

    # In the caller's thread

    def begin(self, current: Round) -> None:
        self._rounds.put(current)

    def receive(self, timeout: float) -> Finished | BaseException | None:
        try:
            return self._to_caller.get(timeout=timeout)
        except Empty:
            return None

    def confirm(self, stored: Stored) -> None:
        self._stored.put(stored)

    def close(self) -> None:
        self.closed.set()
        self._rounds.put(None)
        self._stored.put(None)

    # In Tune's thread. Both that wait return None once the channel is closed.

    def next_round(self) -> Round | None:
        return None if self.closed.is_set() else self._rounds.get()

    def deliver(self, finished: Finished) -> Stored | None:
        self._to_caller.put(finished)
        return None if self.closed.is_set() else self._stored.get()

    def fail(self, error: BaseException) -> None:
        self._to_caller.put(error)
