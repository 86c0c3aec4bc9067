"""Hashes of the rows that a model was trained on, to tell when it is given them again."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from higgs_tune.data.hashing import row_hashes

_ONE = np.uint64(1)
_EVIDENCE = 9  # a table of new rows passes for a trained one less than once in e^9 times


@dataclass(frozen=True, eq=False)
class RowHashes:
    hashes: np.ndarray  # sorted; the last bit is set for a witness: a row of the larger class that occurred once
    chance: float  # that a new row equals a witness

    @classmethod
    def of(cls, matrices: Sequence[np.ndarray], rows: np.ndarray, y: np.ndarray) -> RowHashes:
        """`y` holds the labels of `rows`."""
        hashes = np.concatenate([_hashes(matrix) for matrix in matrices])[rows]
        # Signal that was pasted in again says nothing about chance, so the class with more distinct rows is asked.
        classes = [np.unique(hashes[part], return_counts=True) for part in (y, ~y)]
        (other, _), (distinct, counts) = sorted(classes, key=lambda found: len(found[0]))
        both = np.sort(np.concatenate([distinct | (counts == 1), other]))
        last_of_equals = np.append(both[:-1] >> _ONE != both[1:] >> _ONE, True)
        # Good and Turing: a new row meets one that occurred once as often as a training row has exactly one twin.
        return cls(both[last_of_equals], float((2 * np.sum(counts == 2) + 1) / (counts.sum() + 1)))

    def find(self, x: np.ndarray) -> np.ndarray:
        """A mask of the rows that training had, all False unless there are more than chance explains."""
        hashes = _hashes(x)
        nearest = self.hashes[np.minimum(np.searchsorted(self.hashes, hashes), len(self.hashes) - 1)]
        found = nearest >> _ONE == hashes >> _ONE
        witnesses = len(np.unique(nearest[found & (nearest & _ONE == 1)]))
        expected = 2 * self.chance * len(x)  # doubled, since the table may hold more of the rarer rows
        if witnesses <= expected:
            return np.zeros(len(x), bool)
        surprise = witnesses * np.log(witnesses / expected) - (witnesses - expected)  # Chernoff's bound
        return found & (surprise > _EVIDENCE)


def _hashes(x: np.ndarray) -> np.ndarray:
    return row_hashes(x) & ~_ONE
