"""The rule of Ray Tune's ASHAScheduler, written out so that a local sweep need not import Ray."""

import math
from collections.abc import Callable

import numpy as np

_REDUCTION = 3


def asha(splits: int) -> Callable[[str, int, float], bool]:
    """A function of a trial's key, its folds so far and its mean loss, which says whether to stop the trial.

    At 1, 3, 9, … folds, a trial goes on only if it is in the best third of those that got there before it.
    """
    levels = int(math.log(splits) / math.log(_REDUCTION) + 1)
    rungs: dict[int, dict[str, float]] = {_REDUCTION**level: {} for level in reversed(range(levels))}

    def should_stop(trial: str, folds: int, loss: float) -> bool:
        if folds >= splits:
            return True
        for milestone, rewards in rungs.items():
            if folds < milestone or trial in rewards:
                continue
            earlier = [reward for reward in rewards.values() if not math.isnan(reward)]
            rewards[trial] = -loss
            return bool(earlier) and bool(-loss < np.percentile(earlier, (1 - 1 / _REDUCTION) * 100))
        return False

    return should_stop
