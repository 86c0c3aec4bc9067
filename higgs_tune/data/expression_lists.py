"""Operands that hold a list in each row, such as the pt of an event's jets."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from higgs_tune.data.expression_integers import WideNumbers, get_reals, map_arrays, select
from higgs_tune.errors import InputError


class ShapeError(InputError):
    """An expression has a list where it needs a number, or the reverse."""


class Lists(ABC):
    @abstractmethod
    def get_sizes(self) -> Any:
        """Return the length of each row's outermost list, as doubles."""

    @abstractmethod
    def get_element(self, index: Any) -> Any:
        """Return each row's element at `index`, which is missing where `index` is out of range."""

    @abstractmethod
    def apply_elementwise(self, function: Callable, arguments: Sequence[Any]) -> Lists:
        """Apply `function` to `arguments`, which include this object. A row's shortest list sets the length."""

    @abstractmethod
    def reduce_rows(self, reduction: str) -> Any:
        """Apply one of `functions.REDUCTIONS` to each row. Missing elements are skipped, and an empty list gives 0."""


@dataclass(frozen=True)
class JaggedLists(Lists):
    counts: np.ndarray
    values: np.ndarray | WideNumbers | JaggedLists  # the elements of all rows, concatenated

    def get_sizes(self) -> np.ndarray:
        return self.counts.astype(float)

    def get_element(self, index: Any) -> Any:
        index = np.broadcast_to(index, self.counts.shape)
        in_range = (index >= 0) & (index < self.counts)
        indices = _compute_offsets(self.counts) + np.where(in_range, index, 0).astype(np.int64)
        if isinstance(self.values, JaggedLists):
            counts = np.zeros_like(self.counts)
            counts[in_range] = self.values.counts[indices[in_range]]
            starts = np.zeros_like(self.counts)
            starts[in_range] = _compute_offsets(self.values.counts)[indices[in_range]]
            return JaggedLists(counts, self.values._take_ranges(starts, counts))
        if not in_range.any():
            return np.full(len(in_range), np.nan)
        return select(in_range, map_arrays(lambda array: array.take(indices, mode="clip"), self.values), np.nan)

    def apply_elementwise(self, function: Callable, arguments: Sequence[Any]) -> JaggedLists:
        counts = reduce(np.minimum, [argument.counts for argument in arguments if isinstance(argument, JaggedLists)])

        def repeat_for_elements(array: Any) -> Any:
            return np.repeat(array, counts) if np.ndim(array) else array

        elements = []
        for argument in arguments:
            if not isinstance(argument, JaggedLists):
                elements.append(map_arrays(repeat_for_elements, argument))
            elif np.array_equal(argument.counts, counts):
                elements.append(argument._get_scalars())
            else:
                elements.append(argument._take_ranges(_compute_offsets(argument.counts), counts))
        return JaggedLists(counts, function(*elements))

    def reduce_rows(self, reduction: str) -> np.ndarray:
        if isinstance(self.values, JaggedLists):
            inner_ends = np.concatenate([[0], np.cumsum(self.values.counts)])
            counts = np.diff(inner_ends[np.cumsum(self.counts)], prepend=0)
            return JaggedLists(counts, self.values.values).reduce_rows(reduction)
        if reduction == "length$":
            return self.get_sizes()
        elements = get_reals(self.values)
        if reduction == "sum$":
            elements = np.where(np.isnan(elements), 0.0, elements)
        ufunc = {"sum$": np.add, "min$": np.fmin, "max$": np.fmax}[reduction]
        has_elements = self.counts > 0
        result = np.zeros(len(self.counts))
        result[has_elements] = ufunc.reduceat(elements, _compute_offsets(self.counts)[has_elements])
        return result

    def _get_scalars(self) -> np.ndarray | WideNumbers:
        if isinstance(self.values, JaggedLists):
            raise ShapeError("a list of lists needs an index, as in hits[0][1]")
        return self.values

    def _take_ranges(self, starts: np.ndarray, counts: np.ndarray) -> Any:
        """Return the `counts[i]` elements from `starts[i]` on, for each i."""
        indices = np.arange(counts.sum()) + np.repeat(starts - _compute_offsets(counts), counts)
        return map_arrays(lambda array: array[indices], self._get_scalars())


def _compute_offsets(counts: np.ndarray) -> np.ndarray:
    return np.cumsum(counts) - counts
