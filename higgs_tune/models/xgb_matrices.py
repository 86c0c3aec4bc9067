"""XGBoost's training matrices. That of a large fold is built in batches, with no full copy of its rows."""

import hashlib
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from higgs_tune.data.shards import RowSelection
from higgs_tune.errors import InputError
from higgs_tune.models.allocator import release_freed_memory
from higgs_tune.models.family import Params, Training
from higgs_tune.models.threads import end_if_cancelled

if TYPE_CHECKING:
    from xgboost import DMatrix

_SKETCHED_COLUMNS = 128  # at once: XGBoost's quantile sketch takes 100 to 500 kB a column
_BIN_EDGE_CACHE_BYTES = 1 << 25

_bin_edge_cache: dict[tuple[str, str, int], np.ndarray] = {}
_bin_edge_lock = threading.Lock()
_reference_lock = threading.Lock()  # one at a time, since its short sketch takes 22 kB a column


def library() -> ModuleType:
    try:
        import xgboost
    except ValueError as error:  # its advice, such as to install libomp, comes many lines down
        raise InputError(" ".join(str(error).split())) from None
    return xgboost


def get_feature_types(categorical: Sequence[int], columns: range) -> Params:
    """Return the DMatrix arguments that mark the `categorical` ones among `columns`."""
    if not categorical:
        return {}
    return {"feature_types": ["c" if column in categorical else "q" for column in columns], "enable_categorical": True}


def build_matrix(train: Training, max_bin: int | None) -> DMatrix:
    """Return `train` as a QuantileDMatrix, or as a DMatrix if `max_bin` is None."""
    xgboost = library()
    if max_bin and isinstance(train.x, RowSelection):
        return _build_streamed_matrix(train, train.x, max_bin)
    feature_types = get_feature_types(train.categorical, range(train.x.shape[1]))
    options = {"weight": train.weight, "nthread": train.threads, **feature_types}
    if max_bin:
        return xgboost.QuantileDMatrix(train.x, train.y, max_bin=max_bin, **options)
    return xgboost.DMatrix(np.asarray(train.x), train.y, **options)


def _build_streamed_matrix(train: Training, x: RowSelection, max_bin: int) -> DMatrix:
    """Return a matrix equal to `QuantileDMatrix(x)`. Its bin edges are cached, since the sketch takes most time."""
    release_freed_memory()
    digest = hashlib.sha256(np.ascontiguousarray(x.row_indices).data)
    if train.weight is not None:
        digest.update(np.ascontiguousarray(train.weight).data)
    key = x.shards.token, digest.hexdigest(), max_bin

    edges = _bin_edge_cache.get(key)
    if edges is None:
        block_edges = []
        for start in range(0, len(x.columns), _SKETCHED_COLUMNS):
            block = replace(x, columns=x.columns[start : start + _SKETCHED_COLUMNS])
            matrix = _quantise(train, block, max_bin)
            block_edges.append(_get_bin_edges(matrix, block, train.categorical, max_bin))
        edges = np.hstack(block_edges)
        _cache_bin_edges(key, edges)
        if len(block_edges) == 1:
            return matrix
        del matrix, block_edges

    # The sketch of these edges has the cut points that they were taken from.
    feature_types = get_feature_types(train.categorical, x.columns)
    with _reference_lock:
        reference = library().QuantileDMatrix(edges, max_bin=max_bin, nthread=train.threads, **feature_types)
        release_freed_memory()
    matrix = _quantise(train, x, max_bin, reference)
    del reference
    release_freed_memory()
    return matrix


def _quantise(train: Training, x: RowSelection, max_bin: int, reference: DMatrix | None = None) -> DMatrix:
    end_if_cancelled()
    feature_types = get_feature_types(train.categorical, x.columns).get("feature_types")

    def generate_batches() -> Iterator[Params]:
        for rows, batch in x.iterate_batches():
            weight = None if train.weight is None else train.weight[rows]
            yield {"data": batch, "label": train.y[rows], "weight": weight, "feature_types": feature_types}

    batches = _get_iterator_class()(generate_batches)
    return library().QuantileDMatrix(
        batches, ref=reference, max_bin=max_bin, nthread=train.threads, enable_categorical=bool(feature_types)
    )


@cache
def _get_iterator_class() -> type:
    """Defined on first use, since its base class needs the slow import of XGBoost."""

    class BatchIterator(library().DataIter):  # type: ignore[misc]
        def __init__(self, generate_batches: Callable[[], Iterator[Params]]) -> None:
            super().__init__()
            self._generate_batches = generate_batches
            self.reset()

        def reset(self) -> None:
            self._batches = self._generate_batches()

        def next(self, input_data: Callable[..., Any]) -> bool:
            batch = next(self._batches, None)
            if batch is not None:
                input_data(**batch)
            return batch is not None

    return BatchIterator


def _get_bin_edges(matrix: DMatrix, x: RowSelection, categorical: Sequence[int], max_bin: int) -> np.ndarray:
    """Return each column's minimum, its inner cut points in `matrix`, and its maximum up to `max_bin + 1` rows."""
    edges = np.full((max_bin + 1, len(x.columns)), np.nan, np.float32)
    for _, batch in x.iterate_batches():
        edges[0] = np.fmin(edges[0], np.fmin.reduce(batch))
        edges[1:] = np.fmax(edges[-1], np.fmax.reduce(batch))
    offsets, cuts = matrix.get_quantile_cut()
    for index, column in enumerate(x.columns):
        if column not in categorical:
            inner_cuts = cuts[offsets[index] : offsets[index + 1]][1:-1]
            edges[1 : 1 + len(inner_cuts), index] = inner_cuts
    return edges


def _cache_bin_edges(key: tuple[str, str, int], edges: np.ndarray) -> None:
    with _bin_edge_lock:
        if any(token != key[0] for token, _, _ in _bin_edge_cache):
            _bin_edge_cache.clear()  # of an earlier sweep
        # No eviction: trials visit the folds in a cycle, so an LRU cache that is too small would never hit.
        if sum(cached.nbytes for cached in _bin_edge_cache.values()) < _BIN_EDGE_CACHE_BYTES:
            _bin_edge_cache[key] = edges
