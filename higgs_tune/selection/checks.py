"""What the saved cut does to each input sample, and to the background's shape in a column it never saw.

Both go by the first repeat's out-of-fold scores, and by the weights that give yields.
"""

from collections.abc import Iterator

import numpy as np

from higgs_tune.data.events import Events
from higgs_tune.runs.result import Flag, Sculpting, Yield
from higgs_tune.selection.curves import kolmogorov_p

_BINS = 25
_BEYOND_CHANCE = 0.01


def _weights(events: Events) -> np.ndarray:
    weight = events.weight if events.ams_weight is None else events.ams_weight
    return np.ones(len(events.y)) if weight is None else weight


def sample_yields(events: Events, scores: np.ndarray, cut: float) -> list[Yield]:
    """For each class of each file. Where only some rows were held out, they stand for all."""
    names = events.origin.files or (events.origin.source,)
    sample = 2 * (0 if events.file is None else events.file) + ~events.y
    weight, held_out, passes = _weights(events), ~np.isnan(scores), scores > np.float32(cut)

    def summed(values: np.ndarray | None) -> np.ndarray:
        return np.bincount(sample, values, 2 * len(names))

    rows, before, scored = summed(None), summed(weight), summed(held_out)
    scale = rows / np.maximum(scored, 1)
    after, error = scale * summed(weight * passes), scale * np.sqrt(summed(weight**2 * passes))
    return [
        Yield(names[at // 2], at % 2 == 0, int(rows[at]), float(before[at]), float(after[at]), float(error[at]))
        for at in np.flatnonzero(scored).tolist()
    ]


def spectator_shapes(events: Events, scores: np.ndarray, cut: float) -> dict[str, Sculpting | None]:
    """None where the cut passes all the background that has a value, or none of it."""
    shapes = {}
    for name, values in events.spectators.items():
        rows = ~events.y & ~np.isnan(scores) & np.isfinite(values)
        shapes[name] = _sculpting(values[rows], _weights(events)[rows], scores[rows] > np.float32(cut))
    return shapes


def _sculpting(values: np.ndarray, weight: np.ndarray, passes: np.ndarray) -> Sculpting | None:
    passing, failing = weight * passes, weight * ~passes
    if min(passing.sum(), failing.sum()) <= 0:
        return None
    distinct, level = np.unique(values, return_inverse=True)

    def shares_below(part: np.ndarray) -> np.ndarray:
        return np.append(0, np.cumsum(np.bincount(level, part))) / part.sum()

    before, after = shares_below(weight), shares_below(passing)
    # Those that pass are part of the whole, so the test is between them and those that fail.
    effective = [part.sum() ** 2 / (part @ part) for part in (passing, failing)]
    p = kolmogorov_p(abs(after - shares_below(failing)).max(), *effective)

    gained = after - before
    end = max(1, int((gained - np.minimum.accumulate(gained)).argmax()))
    start = int(gained[:end].argmin())
    low, high = np.percentile(values, [0.5, 99.5])
    edges = np.histogram_bin_edges([], _BINS, (low, high))
    binned = [np.histogram(values.clip(edges[0], edges[-1]), edges, weights=part)[0] for part in (weight, passing)]
    return Sculpting(
        edges=edges.tolist(),
        before=(binned[0] / weight.sum()).tolist(),
        after=(binned[1] / passing.sum()).tolist(),
        distance=float(abs(gained).max()),
        p=p,
        window=[float(distinct[start]), float(distinct[end - 1])],
        window_before=float(before[end] - before[start]),
        window_after=float(after[end] - after[start]),
    )


def sculpting_flags(shapes: dict[str, Sculpting | None]) -> Iterator[Flag]:
    for name, shape in shapes.items():
        if shape and shape.p < _BEYOND_CHANCE:
            low, high = shape.window
            change = f"goes from {shape.window_before:.0%} to {shape.window_after:.0%}"
            text = f"The cut sculpts {name}: the background's share between {low:.4g} and {high:.4g} {change}."
            yield Flag("sculpting", f"{text} To keep its shape, --drop the features that reveal {name}.")
