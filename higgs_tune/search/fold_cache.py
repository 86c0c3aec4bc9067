"""The prepared folds that each worker thread keeps for later trials."""

import threading
from contextlib import nullcontext
from dataclasses import dataclass, field
from weakref import WeakSet

import numpy as np

from higgs_tune.data.shards import Shards
from higgs_tune.models.allocator import trim_heaps_on_free
from higgs_tune.models.family import Params
from higgs_tune.models.pipeline import Prepared
from higgs_tune.search.plan import Plan
from higgs_tune.search.space import cell_key

_MAX_STREAMED_BYTES = 1 << 25  # small, since a streamed fold is rebuilt from its cached bin edges


@dataclass(eq=False)
class _FoldCache:
    token: str  # of the sweep's shards
    folds: dict[tuple[int, str], Prepared] = field(default_factory=dict)

    def is_full(self, max_bytes: int) -> bool:
        total_bytes = sum(prepared.nbytes for prepared in self.folds.values())
        streamed_bytes = sum(prepared.nbytes for prepared in self.folds.values() if prepared.is_streamed)
        return total_bytes > max_bytes or streamed_bytes > _MAX_STREAMED_BYTES


_thread_state = threading.local()
_caches: WeakSet[_FoldCache] = WeakSet()  # of all threads
_lock = threading.Lock()


def prepare_fold(plan: Plan, shards: Shards, split: int, steps: Params, training_rows: np.ndarray) -> Prepared:
    key = split, cell_key(steps)
    with _lock:
        cache: _FoldCache | None = getattr(_thread_state, "cache", None)
        if cache is None or cache.token != shards.token:
            cache = _thread_state.cache = _FoldCache(shards.token)
            _caches.add(cache)
        if key in cache.folds:
            return cache.folds[key]
        # The newest is evicted: trials visit the folds in a cycle, where an LRU cache would never hit.
        while cache.is_full(plan.family.fold_cache):
            cache.folds.popitem()
    prepared = Prepared.fit(shards, training_rows, steps, plan.family, plan.setting(shards.schema))
    with _lock:
        cache.folds[key] = prepared
    return prepared


def clear_fold_caches(shards: Shards) -> None:
    """Free the folds of `shards` in all threads, since idle workers would hold theirs through the final fit."""
    with _lock:
        caches = [cache for cache in _caches if cache.token == shards.token]
        is_large = any(prepared.is_streamed for cache in caches for prepared in cache.folds.values())
        with trim_heaps_on_free() if is_large else nullcontext():
            for cache in caches:
                cache.folds.clear()
