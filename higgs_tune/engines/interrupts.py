"""Ctrl-C, where threads are involved."""

import threading
import time


def wait_despite_ctrl_c(done: threading.Event, seconds: float) -> None:
    """For a step of cleaning up that must not be cut short. A Ctrl-C meanwhile is raised afterwards."""
    give_up_at, interrupted = time.monotonic() + seconds, False
    while not done.is_set() and time.monotonic() < give_up_at:
        try:
            done.wait(0.1)
        except KeyboardInterrupt:
            interrupted = True
    if interrupted:
        raise KeyboardInterrupt
