"""Seeded, stratified folds and blocks that keep copies and groups together; or folds by time, or by a key."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from higgs_tune import limits
from higgs_tune.data.duplicates import RULES, Duplicates, find_duplicates
from higgs_tune.data.events import Events, class_sums
from higgs_tune.errors import InputError, listing

BLOCKS = 400
TRAIN_ONLY = -1
_STRETCHES = 60  # of time, as blocks: few, since rows close in time are alike
SplitRows = tuple[np.ndarray, np.ndarray]  # the rows that a split trains on, and those that it holds out


@dataclass(frozen=True)
class Splitting:
    """What the user asks for."""

    folds: int = 5
    repeats: int = 3
    holdout: float | None = None  # the share held out, in place of folds
    duplicates: str = "auto"

    def __post_init__(self) -> None:
        if self.folds < 2 or self.repeats < 1:
            raise InputError(f"at least 2 folds and 1 repeat are needed, not {self.folds} and {self.repeats}")
        if self.duplicates not in RULES:
            raise InputError(f"there is no rule {self.duplicates!r} for duplicates; choose from {listing(RULES)}")
        limits.refuse_above(limits.FOLDS, self.folds, "the number of folds")
        limits.refuse_above(limits.REPEATS, self.repeats, "the number of repeats")


@dataclass(frozen=True)
class Splits:
    """The shape of the folds, without their rows. Split `s` is fold `s % folds` of repeat `s // folds`."""

    folds: int
    repeats: int
    test_share: float
    blocks: int
    fingerprints: list[str]  # of each repeat
    forward: bool = False  # each fold trains on the earlier ones only

    @property
    def count(self) -> int:
        return self.folds * self.repeats

    @property
    def order(self) -> list[int]:
        """In which to score them. The latest folds say most about the saved model."""
        return list(range(self.count))[:: -1 if self.forward else 1]

    def passes(self, splits: int) -> float:
        """How often so many splits go through the events that are ever held out."""
        return splits * self.test_share / min(1, self.count * self.test_share)

    def training(self, assignment: np.ndarray, fold: int) -> np.ndarray:
        return assignment < fold if self.forward else assignment != fold


@dataclass(frozen=True, eq=False)
class Folds:
    splits: Splits
    assignment: np.ndarray  # repeats × rows: the fold that holds each row out, or TRAIN_ONLY
    block: np.ndarray
    duplicates: int  # rows that repeat an earlier row
    copies: bool  # whether those are taken for copies of one event
    dealt: bool  # False where the user's splitter or key made the folds
    listed: Sequence[SplitRows] | None = None  # from the user's splitter, which may leave rows out or repeat them

    def held_out(self, split: int) -> np.ndarray:
        repeat, fold = divmod(split, self.splits.folds)
        return self.assignment[repeat] == fold

    def training(self, split: int) -> np.ndarray:
        if self.listed is not None:
            return np.bincount(self.listed[split][0], minlength=len(self.block)) > 0
        repeat, fold = divmod(split, self.splits.folds)
        return self.splits.training(self.assignment[repeat], fold)

    def digest(self) -> str:
        """Changes with the rows of any split, and with their order."""
        digest = hashlib.sha256(self.assignment.tobytes())
        for split, (training, held_out) in enumerate(self.listed or ()):
            mask = self.held_out(split)
            if not (np.array_equal(training, np.flatnonzero(~mask)) and np.array_equal(held_out, np.flatnonzero(mask))):
                digest.update(np.concatenate([[split, len(training)], training, held_out]).tobytes())
        return digest.hexdigest()[:16]


def make_folds(events: Events, splitting: Splitting, seed: int, given: np.ndarray | None = None) -> Folds:
    """Deal the rows, or adopt an assignment that is `given`."""
    if events.time is not None:
        folds = _forward_folds(events, events.time, splitting)
    else:
        folds = _unordered_folds(events, splitting, seed, given)
    require_both_classes(events, folds)
    return folds


def adopt_splits(events: Events, listed: Sequence[SplitRows], duplicates: str, seed: int) -> Folds:
    """The splits of a scikit-learn splitter, as they are. They may lack a class."""
    rows = len(events.y)
    folds = _unordered_folds(events, Splitting(duplicates=duplicates), seed, _assignment_of(listed, rows))
    held = float(np.mean([len(held_out) for _, held_out in listed]))
    folds = replace(folds, splits=replace(folds.splits, test_share=min(held, rows - 1) / rows), listed=listed)
    if len(listed) == 1 or any(training.max() >= held_out.min() for training, held_out in listed):
        return folds
    block = _stretches(np.arange(rows) / rows, min(held_out.min() for _, held_out in listed) / rows)
    return replace(folds, splits=replace(folds.splits, forward=True, blocks=int(block.max()) + 1), block=block)


def _assignment_of(listed: Sequence[SplitRows], rows: int) -> np.ndarray:
    """Splits that follow each other and share no held-out row make one repeat, if all splits fall into such runs."""
    sizes = [len(np.unique(held_out)) for _, held_out in listed]
    for folds in (min(int(np.searchsorted(np.cumsum(sizes), rows)) + 1, len(listed)), 1):
        assignment = np.full((-(-len(listed) // folds), rows), TRAIN_ONLY, np.int8 if folds < 127 else np.int32)
        for split, (_, held_out) in enumerate(listed):
            assignment[split // folds, held_out] = split % folds
        if len(listed) % folds == 0 and np.count_nonzero(assignment != TRAIN_ONLY) == sum(sizes):
            break
    return assignment


def _unordered_folds(events: Events, splitting: Splitting, seed: int, given: np.ndarray | None) -> Folds:
    if events.fold_key is not None:
        given = _by_key(events, events.fold_key, splitting)
    duplicates = find_duplicates(events.x, events.y, splitting.duplicates)
    bundle = duplicates.event if events.group is None else _merged(duplicates.event, events.group)
    signal = np.bincount(bundle, events.y).astype(np.int64)
    background = np.bincount(bundle) - signal
    # Bundles of a like make-up lie side by side, so dealing them out in turn stratifies.
    make_up = -(signal * (background.max() + 1) + background)

    def order(*stream: int) -> np.ndarray:
        shuffled = np.random.default_rng([seed, *stream]).permutation(len(make_up))
        position = np.empty(len(make_up), np.int64)
        position[shuffled[np.argsort(make_up[shuffled], kind="stable")]] = np.arange(len(make_up))
        return position

    block = _back_and_forth(order(0), min(BLOCKS, len(make_up)))[bundle]
    if given is not None:
        return _described(given, block, duplicates, dealt=False)
    _require_enough(events, signal, background, splitting)
    repeats = [_deal(order(1, repeat), signal == 0, splitting)[bundle] for repeat in range(splitting.repeats)]
    return _described(np.stack(repeats), block, duplicates, dealt=True)


def _forward_folds(events: Events, time: np.ndarray, splitting: Splitting) -> Folds:
    """Stretches of equal size, of which the first only trains. Rows of the same moment stay together."""
    if splitting.repeats > 1 or events.group is not None or events.fold_key is not None:
        raise InputError("time alone decides the folds, so --time does not go with --repeats, --group or --fold-by")
    _, moment, rows = np.unique(time, return_inverse=True, return_counts=True)
    elapsed = (np.cumsum(rows) - rows / 2) / len(time)
    if splitting.holdout:
        wanted, stretch = 1, (elapsed > 1 - splitting.holdout).astype(int)
    else:
        wanted, stretch = splitting.folds, (elapsed * (splitting.folds + 1)).astype(int)
    if len(np.unique(stretch)) <= wanted:
        raise InputError(
            f"the {len(rows):,} different times in {events.origin.time!r} do not fill {wanted + 1} stretches of "
            "about equal size; lower --folds"
        )
    assignment = (stretch - 1).astype(np.int8)[moment]
    block = _stretches(elapsed, elapsed[stretch > 0][0])
    duplicates = Duplicates(0, True, moment)  # a copy has its original's time, and so its fold
    return _described(assignment[None], block[moment], duplicates, dealt=True, forward=True)


def _stretches(elapsed: np.ndarray, start: float) -> np.ndarray:
    """Blocks in time. Only the rows that are held out need them, which begin at `start`."""
    stretch = (_STRETCHES * (elapsed - start).clip(0) / (1 - start)).astype(int)
    return np.unique(stretch, return_inverse=True)[1].astype(np.int16)


def _by_key(events: Events, key: np.ndarray, splitting: Splitting) -> np.ndarray:
    if splitting.repeats > 1 or splitting.holdout or events.group is not None:
        raise InputError(
            "its column alone decides the folds, so --fold-by does not go with --repeats, --holdout or --group"
        )
    assignment = (key % splitting.folds).astype(np.int8)
    if empty := np.flatnonzero(np.bincount(assignment, minlength=splitting.folds) == 0).tolist():
        raise InputError(f"{events.origin.fold_by} % {splitting.folds} is never {listing(empty)}; choose other --folds")
    return assignment[None]


def _deal(position: np.ndarray, is_background: np.ndarray, splitting: Splitting) -> np.ndarray:
    if splitting.holdout is None:
        if is_background.sum() < 2 * splitting.folds:  # so few reach every fold only if they start a turn
            position = position + is_background * (-np.sum(~is_background) % splitting.folds)
        return _back_and_forth(position, splitting.folds).astype(np.int8)
    held_out = np.floor((position + 1) * splitting.holdout + 0.5) > np.floor(position * splitting.holdout + 0.5)
    return np.where(held_out, 0, TRAIN_ONLY).astype(np.int8)


def _back_and_forth(position: np.ndarray, hands: int) -> np.ndarray:
    # Turning round at each end evens out bundles of falling size.
    turn = position % (2 * hands)
    return np.minimum(turn, 2 * hands - 1 - turn)


def _merged(bundle: np.ndarray, group: np.ndarray) -> np.ndarray:
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    bundles = int(bundle.max()) + 1
    nodes = bundles + int(group.max()) + 1
    links = coo_array((np.ones(len(bundle), bool), (bundle, bundles + group)), shape=(nodes, nodes))
    return np.unique(connected_components(links, directed=False)[1][bundle], return_inverse=True)[1]


def _require_enough(events: Events, signal: np.ndarray, background: np.ndarray, splitting: Splitting) -> None:
    needed = 2 if splitting.holdout else splitting.folds
    for name, sizes in (("signal", signal), ("background", background)):
        found = np.count_nonzero(sizes)
        if found < needed:
            kind = f"{name} rows" if found == sizes.sum() else f"separate groups or distinct rows of {name}"
            raise InputError(
                f"{events.origin.source} has {found} {kind}, fewer than the {needed} folds; lower --folds or add data"
            )


def _described(
    assignment: np.ndarray, block: np.ndarray, duplicates: Duplicates, dealt: bool, forward: bool = False
) -> Folds:
    count = int(assignment.max()) + 1
    test_share = float(np.mean(assignment[0] != TRAIN_ONLY)) / count
    fingerprints = [hashlib.sha256(repeat.tobytes()).hexdigest()[:16] for repeat in assignment]
    splits = Splits(count, len(assignment), test_share, int(block.max()) + 1, fingerprints, forward)
    return Folds(splits, assignment, block.astype(np.int16), duplicates.rows, duplicates.together, dealt)


def split_lacking_a_class(events: Events, folds: Folds) -> int | None:
    weights = [weight for weight in (events.weight, events.ams_weight) if weight is not None]
    for split in range(folds.splits.count):
        for part in (folds.held_out(split), folds.training(split)):
            if not ((part & events.y).any() and (part & ~events.y).any()):
                return split
            if any(min(class_sums(events.y, part * weight)) <= 0 for weight in weights):
                return split
    return None


def require_both_classes(events: Events, folds: Folds) -> None:
    split = split_lacking_a_class(events, folds)
    if split is not None:
        raise InputError(
            f"split {split} has no signal or no background (by weight) on one side; "
            "use fewer folds, a larger holdout or more data"
        )
