"""The signal's share among the k nearest rows, exactly, for several k at once.

Rows are cut into compact blocks. A query meets the signal's blocks first and then the others, near before
far, and skips a block whose bounding box is out of reach. A single-precision matrix product gives a lower
bound on each distance, and only pairs that pass it are measured in double precision. Once a query's nearest
rows so far are all background, its share is zero at every k and it leaves the search: on rare signal most
queries leave early, nearly all in a first pass that only counts bounds. Equal distances go to the
earlier row.

The kernels assign no whole arrays and sort nothing: numba takes seconds to compile either, which a first run waits for.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import njit

from higgs_tune.models.tiles import HEIGHT, LANES, multiply_tile

_ROWS = 512  # of a block; HEIGHT lines of so many bounds fit the L1 cache
_STRIP = 32
_GROUP = 640  # queries that lie close enough together to meet the blocks in the same order
_SCREENED = 0.7  # of the blocks: the pace at which a query must find nearer background to go on being screened
_EAGER_K = 64  # up to here, trimming after every block costs less than leaving late


def _kernel(**options: Any) -> Callable[[Callable], Any]:
    def compiled(function: Callable) -> Any:
        try:
            return njit(function, cache=True, nogil=True, **options)
        except RuntimeError:  # neither the install nor the user's cache folder can be written to
            return njit(function, nogil=True, **options)

    return compiled


class _Rows(NamedTuple):
    """Training rows in the order of their blocks, signal first."""

    panels: np.ndarray  # times a query's [x, 1], this gives the squared distance less the query's squared length
    exact: np.ndarray
    original: np.ndarray  # each row's place in the training set
    weight: np.ndarray
    starts: np.ndarray
    low: np.ndarray  # each block's bounding box
    high: np.ndarray
    signal_rows: int


def vote_shares(x: np.ndarray, y: np.ndarray, weight: np.ndarray, queries: np.ndarray, ks: list[int]) -> np.ndarray:
    """ks × queries. `ks` is rising."""
    x, queries = np.ascontiguousarray(x, float), np.ascontiguousarray(queries, float)
    centre = np.median(x[:: max(1, len(x) // 1000)], axis=0)
    reach = max(abs(x.max() - centre.min()), abs(x.min() - centre.max()), abs(queries - centre).max(), 1e-150)
    scale = 2.0 ** -np.ceil(np.log2(reach))
    slack = 1 - 4 * (x.shape[1] + 8) * float(np.finfo(np.float32).eps)

    signal_blocks = _compact_sets(x, np.flatnonzero(y), _ROWS)
    blocks = signal_blocks + _compact_sets(x, np.flatnonzero(~y), _ROWS)
    order, starts = np.concatenate(blocks), np.cumsum([0, *map(len, blocks)])
    exact = x[order]
    single, norms = _single(exact, centre, scale)
    low, high, middles = _boxes(exact, starts)
    rows = _Rows(
        _panels(single, slack * norms, starts),
        exact,
        order,
        weight[order].astype(float),
        starts,
        low,
        high,
        int(y.sum()),
    )
    longest = np.maximum.reduceat(norms, starts[:-1])
    screens = ks[-1] * rows.signal_rows < len(x)  # otherwise few queries are without signal

    shares = np.zeros((len(ks), len(queries)), np.float32)
    for group in _compact_sets(queries, np.arange(len(queries)), _GROUP):
        exact_points = queries[group]
        apart = ((middles - exact_points.mean(axis=0)) ** 2).sum(axis=1)
        visits = np.lexsort((apart, starts[:-1] >= rows.signal_rows))
        points, norms = _single(exact_points, centre, scale)
        kept = _screen(rows, visits, points, norms, longest, 2 * (1 - slack), ks[-1]) if screens else slice(None)
        held = _search(rows, visits, points[kept], exact_points[kept], slack * norms[kept], scale**2, ks[-1])
        shares[:, group[kept]] = _count_votes(rows, *held, np.array(ks)).T
    return shares


def _compact_sets(x: np.ndarray, rows: np.ndarray, size: int) -> list[np.ndarray]:
    """Split the rows along their widest feature, again and again, into sets of `size`."""
    if len(rows) <= size:
        return [rows] if len(rows) else []
    widest = x[rows[:: len(rows) // 128]].var(axis=0).argmax()
    half = size * (-(-len(rows) // size) // 2)
    rows = rows[np.argpartition(x[rows, widest], half)]
    return _compact_sets(x, rows[:half], size) + _compact_sets(x, rows[half:], size)


@_kernel()
def _boxes(x: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    low, high, middle = x[starts[:-1]], x[starts[:-1]], np.zeros((len(starts) - 1, x.shape[1]))
    for block in range(len(low)):
        share = 1 / (starts[block + 1] - starts[block])
        for row in range(starts[block], starts[block + 1]):
            for column in range(x.shape[1]):
                low[block, column] = min(low[block, column], x[row, column])
                high[block, column] = max(high[block, column], x[row, column])
                middle[block, column] += share * x[row, column]
    return low, high, middle


@_kernel()
def _single(x: np.ndarray, centre: np.ndarray, scale: float) -> tuple[np.ndarray, np.ndarray]:
    """Centred, scaled rows in single precision with a last column of ones, and their squared lengths."""
    rows = np.ones((len(x), x.shape[1] + 1), np.float32)
    norms = np.zeros(len(x))
    for row in range(len(x)):
        for column in range(x.shape[1]):
            value = (x[row, column] - centre[column]) * scale
            rows[row, column] = value
            norms[row] += value * value
    return rows, norms


@_kernel()
def _panels(single: np.ndarray, norms: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """[-2x, |x|²] of each row, LANES rows to a panel. Each block has room for _ROWS."""
    panels = np.zeros(((len(starts) - 1) * (_ROWS // LANES), single.shape[1], LANES), np.float32)
    for block in range(len(starts) - 1):
        for row in range(starts[block], starts[block + 1]):
            panel, lane = divmod(block * _ROWS + row - starts[block], LANES)
            for column in range(single.shape[1] - 1):
                panels[panel, column, lane] = -2 * single[row, column]
            panels[panel, -1, lane] = norms[row]
    return panels


@_kernel()
def _bounds(points: np.ndarray, top: int, panels: np.ndarray, block: int, width: int, tile: np.ndarray) -> None:
    """The bounds of HEIGHT points from `top` on, all of which must exist, in lines that are _ROWS apart."""
    first = block * (_ROWS // LANES)
    for panel in range(-(-width // LANES)):
        multiply_tile(points, top, panels, first + panel, tile, panel * LANES, _ROWS)  # type: ignore[call-arg]


@_kernel()
def _screen(
    rows: _Rows, visits: np.ndarray, points: np.ndarray, norms: np.ndarray, longest: np.ndarray, error: float, k: int
) -> np.ndarray:
    """A mask of the queries that need a search. The others surely have k background rows before any signal.

    A bound falls short by at most `error` times the squared lengths of the query and of its block's longest row.
    """
    kept = np.ones(len(points), np.bool_)
    nearest_signal = np.full(len(points), np.inf)
    nearer = np.zeros(len(points), np.int64)
    active, count = np.arange(len(points)), len(points)
    gathered = np.zeros((count + HEIGHT, points.shape[1]), np.float32)
    for query in range(count):
        _copy_row(points, query, gathered, query)
    tile = np.empty(HEIGHT * _ROWS, np.float32)
    pace, due = k / (_SCREENED * len(visits)), -1.0
    for visit in visits:
        first, width = rows.starts[visit], rows.starts[visit + 1] - rows.starts[visit]
        due += pace * (first >= rows.signal_rows)
        staying = 0
        for top in range(0, count, HEIGHT):
            height = min(HEIGHT, count - top)
            _bounds(gathered, top, rows.panels, visit, width, tile)
            for line in range(height):
                query = active[top + line]
                if first < rows.signal_rows:
                    nearest_signal[query] = min(nearest_signal[query], _least(tile, line * _ROWS, width))
                else:
                    limit = nearest_signal[query] - error * (norms[query] + longest[visit]) - 1e-35
                    nearer[query] += _count_within(tile, line * _ROWS, width, np.float32(limit))
                kept[query] = nearer[query] < k
                # One that falls behind is likely to need the search anyway.
                if due <= nearer[query] < k:
                    active[staying] = query
                    _copy_row(points, query, gathered, staying)
                    staying += 1
        count = staying
    return kept


@_kernel(inline="always")
def _copy_row(source: np.ndarray, row: int, target: np.ndarray, place: int) -> None:
    for column in range(source.shape[1]):
        target[place, column] = source[row, column]


@_kernel(fastmath=True)
def _least(bounds: np.ndarray, start: int, length: int) -> np.float32:
    least = bounds[start]
    for column in range(length):
        value = bounds[np.uint64(start + column)]
        least = value if value < least else least
    return least


@_kernel()
def _search(
    rows: _Rows,
    visits: np.ndarray,
    points: np.ndarray,
    exact_points: np.ndarray,
    point_norms: np.ndarray,
    squared_scale: float,
    k: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distances and positions of each query's k nearest rows, unsorted, and the queries that did not leave."""
    count, capacity = len(points), 2 * k + _STRIP
    exact, order, low, high = rows.exact, rows.original, rows.low, rows.high
    distances = np.empty((count, capacity))
    positions = np.empty((count, capacity), np.int32)
    held = np.zeros(count, np.int64)
    radius = np.full(count, np.inf)
    active, callers = np.arange(count), np.arange(count)
    gathered = np.zeros((count + HEIGHT, points.shape[1]), np.float32)
    tile = np.empty(HEIGHT * _ROWS, np.float32)
    passed = np.empty(_STRIP, np.int32)
    scratch = np.empty(2 * capacity)

    for visit in visits:
        first, width = rows.starts[visit], rows.starts[visit + 1] - rows.starts[visit]
        staying = calling = 0
        for at in range(count):
            query = active[at]
            # Positions stay in the order they were met, so any signal that is held comes first.
            if first < rows.signal_rows or (held[query] and positions[query, 0] < rows.signal_rows):
                active[staying] = query
                staying += 1
                if _box_distance(low, high, visit, exact_points, query) <= radius[query] * 1.000001:
                    callers[calling] = query
                    _copy_row(points, query, gathered, calling)
                    calling += 1
        count = staying
        for top in range(0, calling, HEIGHT):
            height = min(HEIGHT, calling - top)
            _bounds(gathered, top, rows.panels, visit, width, tile)
            for line in range(height):
                query = callers[top + line]
                limit = np.float32(radius[query] * squared_scale * 1.000001 - point_norms[query] + 1e-35)
                if not _count_within(tile, line * _ROWS, width, limit):
                    continue
                near, where, size = distances[query], positions[query], held[query]
                for strip in range(0, width, _STRIP):
                    start, length, found = line * _ROWS + strip, min(_STRIP, width - strip), 0
                    if length == _STRIP and not _count_within(tile, start, _STRIP, limit):
                        continue
                    for column in range(length):
                        passed[np.uint64(found)] = first + strip + column
                        found += tile[np.uint64(start + column)] <= limit
                    for candidate in range(found):
                        near[size] = _distance(exact, passed[candidate], exact_points, query)
                        where[size] = passed[candidate]
                        size += near[size] <= radius[query]
                    if size >= 2 * k:
                        radius[query], size = _keep_nearest(near, where, size, k, order, scratch), k
                        limit = np.float32(radius[query] * squared_scale * 1.000001 - point_norms[query] + 1e-35)
                if size > k and k <= _EAGER_K:
                    radius[query], size = _keep_nearest(near, where, size, k, order, scratch), k
                held[query] = size
    stayed = active[:count][held[active[:count]] >= k]
    for query in stayed:
        _keep_nearest(distances[query], positions[query], held[query], k, order, scratch)
    return distances, positions, stayed


@_kernel(inline="always")
def _count_within(bounds: np.ndarray, start: int, length: int, limit: np.float32) -> np.int32:
    found = np.int32(0)
    for column in range(length):
        # Unsigned indices spare the check for negative ones, which would keep the loop from vectorising.
        found = np.int32(found + np.int32(bounds[np.uint64(start + column)] <= limit))
    return found


@_kernel(fastmath=True)
def _box_distance(low: np.ndarray, high: np.ndarray, block: int, points: np.ndarray, point: int) -> float:
    total = 0.0
    for column in range(points.shape[1]):
        value = points[point, column]
        outside = max(max(low[block, column] - value, value - high[block, column]), 0.0)
        total += outside * outside
    return total


@_kernel(fastmath={"reassoc"})
def _distance(rows: np.ndarray, row: int, points: np.ndarray, point: int) -> float:
    total = 0.0
    for column in range(rows.shape[1]):
        difference = rows[row, column] - points[point, column]
        total += difference * difference
    return total


@_kernel()
def _kth_smallest(values: np.ndarray, size: int, k: int, scratch: np.ndarray) -> float:
    """Quickselect without branches on the data, which a processor could not predict."""
    lower, upper = scratch[:size], scratch[size : 2 * size]
    source = values
    while True:
        first, middle, last = source[0], source[size // 2], source[size - 1]
        pivot = max(min(first, middle), min(max(first, middle), last))
        below = above = 0
        for at in range(size):
            value = source[at]
            lower[below] = upper[above] = value
            below += value < pivot
            above += value > pivot
        if k <= below:
            source, size = lower, below
        elif k > size - above:
            source, k, size = upper, k - (size - above), above
        else:
            return pivot


@_kernel()
def _nearest_edge(
    near: np.ndarray, where: np.ndarray, size: int, k: int, order: np.ndarray, scratch: np.ndarray
) -> tuple[float, int]:
    """The distance of the k-th nearest, and the last row at that distance that is among the k."""
    edge = _kth_smallest(near, size, k, scratch)
    within = 0
    for at in range(size):
        within += near[at] <= edge
    if within == k:
        return edge, len(order)
    tied, ties = np.empty(size), np.int64(0)
    for at in range(size):
        tied[ties] = order[where[at]]
        ties += near[at] == edge
    return edge, int(_kth_smallest(tied, ties, ties - (within - k), scratch))


@_kernel()
def _keep_nearest(
    near: np.ndarray, where: np.ndarray, size: int, k: int, order: np.ndarray, scratch: np.ndarray
) -> float:
    """Move the k nearest to the front, keeping their order, and return the distance of the farthest."""
    edge, last_row = _nearest_edge(near, where, size, k, order, scratch)
    kept = 0
    for at in range(size):
        distance, position = near[at], where[at]
        if distance == edge and order[position] > last_row:
            continue
        near[kept], where[kept] = distance, position
        kept += distance <= edge
    return edge


@_kernel()
def _count_votes(
    rows: _Rows, distances: np.ndarray, positions: np.ndarray, stayed: np.ndarray, ks: np.ndarray
) -> np.ndarray:
    order, weight, signal_rows = rows.original, rows.weight, rows.signal_rows
    shares = np.zeros((len(distances), len(ks)))
    scratch = np.empty(2 * ks[-1])
    for query in stayed:
        near, where, size = distances[query], positions[query], ks[-1]
        for column in range(len(ks) - 1, -1, -1):
            if ks[column] < size:
                _keep_nearest(near, where, size, ks[column], order, scratch)
                size = ks[column]
            signal = total = 0.0
            for position in where[:size]:
                total += weight[position]
                signal += weight[position] * (position < signal_rows)
            shares[query, column] = signal / total
    return shares
