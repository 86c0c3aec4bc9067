"""ROOT's TTree and RNTuple, through uproot."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from types import ModuleType
from typing import Any

import numpy as np
import pyarrow as pa

from higgs_tune.data.arrow import from_numpy
from higgs_tune.data.columnar import Typed
from higgs_tune.data.table import Batch, Source, batch_rows
from higgs_tune.errors import InputError, listing


def import_uproot(name: object) -> ModuleType:
    try:
        import uproot
    except ImportError:
        raise InputError(f"{name} is a ROOT file, which needs uproot: pip install uproot") from None
    return uproot  # type: ignore[no-any-return]


def _open_tree(source: Source) -> Any:
    uproot = import_uproot(source.name)
    try:
        file = uproot.open(source.path, array_cache=None, handler=uproot.MemmapSource)
    except ValueError, uproot.DeserializationError:
        raise InputError(f"{source.name} cannot be read: it is not a whole ROOT file") from None
    kinds = file.classnames(cycle=False)
    trees = [name for name, kind in kinds.items() if kind.startswith(("TTree", "TNtuple", "ROOT::RNTuple"))]
    if source.tree not in trees and (source.tree or len(trees) != 1):
        raise InputError(
            f"{source.name} holds the trees {listing(trees) or '(none)'}; name one with --tree, or as FILE:TREE"
        )
    return file[source.tree or trees[0]]


def _plain_type(branch: Any) -> np.dtype | None:
    """The type of a branch that holds one number in each entry."""
    from uproot import AsDtype

    how: Any = getattr(branch, "interpretation", None)
    if type(how) is AsDtype and how.to_dtype.names is None and not how.to_dtype.shape:
        return np.dtype(how.to_dtype)
    return None


def _read(branch: Any, start: int, stop: int) -> pa.Array:
    import awkward

    if _plain_type(branch) is not None:
        return from_numpy(branch.array(entry_start=start, entry_stop=stop, library="np"))
    return awkward.to_arrow(branch.array(entry_start=start, entry_stop=stop), extensionarray=False)


def _branch_type(branch: Any) -> pa.DataType | None:
    """None for a class that uproot cannot turn into arrays."""
    import awkward
    from uproot import DeserializationError
    from uproot.interpretation.identify import UnknownInterpretation
    from uproot.interpretation.objects import CannotBeAwkward

    plain = _plain_type(branch)
    if plain is not None:
        return pa.from_numpy_dtype(plain)
    try:
        form = branch.interpretation.awkward_form(branch.file)
    except UnknownInterpretation, CannotBeAwkward, DeserializationError, NotImplementedError:
        return None
    return awkward.to_arrow(form.length_zero_array(), extensionarray=False).type


class Root(Typed):
    has_trees = True

    def __init__(self, source: Source, missing: str | None) -> None:
        self._tree = _open_tree(source)
        if hasattr(self._tree, "cluster_summaries"):
            import awkward

            self._branches = {name: self._tree[name] for name in self._tree.keys(recursive=False)}
            empty = self._tree.to_akform()[0].length_zero_array()
            kinds = {name: awkward.to_arrow(empty[name], extensionarray=False).type for name in self._branches}
        else:
            # A split object is a branch of branches, and only the last ones hold data.
            last = {path: branch for path, branch in self._tree.iteritems() if not branch.branches}
            uses = Counter(branch.name for branch in last.values())
            self._branches = {
                branch.name if uses[branch.name] == 1 else path.replace("/", "."): branch
                for path, branch in last.items()
            }
            kinds = {name: _branch_type(branch) for name, branch in self._branches.items()}
        super().__init__(source, pa.schema({name: kind or pa.binary() for name, kind in kinds.items()}), missing)
        self._unreadable = [name for name, kind in kinds.items() if kind is None]
        for name in self._unreadable:
            self.unusable[name] = f"an object that uproot cannot read ({self._branches[name].typename})"

    def _edges(self, stored: list[str]) -> list[int]:
        """Batches end where blocks of the file end, since a block that is cut is unpacked twice."""
        entries, step = self._tree.num_entries, batch_rows(len(stored))
        if hasattr(self._tree, "cluster_summaries"):
            ends = {cluster.num_first_entry for cluster in self._tree.cluster_summaries}
        else:
            ends = set.intersection(*(set(self._branches[name].entry_offsets) for name in stored))
        edges = [0]
        for end in sorted({*ends, entries}):
            while end - edges[-1] > 16 * step:  # branches may share no end at all
                edges.append(edges[-1] + 8 * step)
            if end - edges[-1] >= step or end == entries > edges[-1]:
                edges.append(end)
        return edges

    def batches(self, wanted: dict[str, pa.DataType | None]) -> Iterator[Batch]:
        stored = self._stored(wanted)
        for name in set(stored) & set(self._unreadable):
            raise InputError(f"{self.name}: the column {name!r} is {self.unusable[name]}")
        for start, stop in pairwise(self._edges(stored)):
            yield self._picked({name: _read(self._branches[name], start, stop) for name in stored}, wanted)
