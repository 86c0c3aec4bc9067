"""What the winning cell relies on: it is fitted on one fold, and each column is shuffled in rows that it never saw."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain

import numpy as np

from higgs_tune.data.shards import Shards
from higgs_tune.errors import SweepError
from higgs_tune.models.model import Model, fit_model
from higgs_tune.runs.result import Importance
from higgs_tune.scoring.blocks import BlockSums, jackknife_error, sum_by_block
from higgs_tune.scoring.metrics import Metric
from higgs_tune.scoring.samples import HeldOut
from higgs_tune.scoring.terms import row_terms
from higgs_tune.search.plan import Plan
from higgs_tune.search.units import Cell

_TRAINING_ROWS = 20_000  # of each class, at most
_SCORED_ROWS = 60_000  # over all columns
_TESTED_ROWS = 50, 1000  # of each class, at least and at most
_MOST_SHUFFLED = 200  # columns that are each shuffled alone; a wider table is first narrowed down
_BEAM = 16  # groups of columns that are followed up
_VALUES_AT_ONCE = 1 << 21
_AUC = Metric("auc")


def fold_model(plan: Plan, shards: Shards, cell: Cell) -> tuple[Model, int] | None:
    """The cell fitted on some of the first fold's training rows, and their number."""
    rows = _drawn(shards, shards.split_rows(shards.splits.order[0])[0], _TRAINING_ROWS, plan.seed)
    try:
        return fit_model(shards, rows, plan.family, cell.steps, cell.own, plan.setting(shards.schema)), len(rows)
    except SweepError:  # a step that suits all rows may diverge on these
        return None


def _drawn(shards: Shards, rows: np.ndarray, most: int, seed: int) -> np.ndarray:
    random, y = np.random.default_rng([seed, 5]), shards.column("y").view(bool)[rows]
    classes = [random.choice(own, min(most, len(own)), replace=False) for own in (rows[y], rows[~y])]
    return np.sort(np.concatenate(classes))


def held_out_importance(model: Model, trained_on: int, shards: Shards, seed: int) -> Importance | None:
    """Of a model of the first fold. None where that fold is too little to go by."""
    sources: dict[str, list[int]] = {}
    for column, feature in enumerate(shards.schema.features):
        sources.setdefault(shards.schema.source(feature), []).append(column)
    random, y = np.random.default_rng([seed, 6]), shards.column("y").view(bool)
    most = int(np.clip(_SCORED_ROWS // (2 * min(len(sources), _MOST_SHUFFLED)), *_TESTED_ROWS))
    held_out = _drawn(shards, shards.split_rows(shards.splits.order[0])[1], most, seed)

    x, order = shards.features(held_out), random.permutation(len(held_out))
    plain = model.score_matrix(x)

    def shuffling(groups: Sequence[Sequence[str]]) -> list[np.ndarray]:
        columns = [list(chain.from_iterable(sources[name] for name in group)) for group in groups]
        return list(_shuffled_scores(model, x, order, columns))

    names = list(sources)
    if len(names) > _MOST_SHUFFLED:
        names = _narrowed(names, lambda groups: [abs(scores - plain).mean() for scores in shuffling(groups)])
    scores = [plain, *shuffling([[name] for name in names])]
    tested = HeldOut(y, shards.optional("weight"), None, shards.column("block"), held_out)
    with np.errstate(all="ignore"):
        table = _auc_by_block(tested, scores, shards.splits.blocks)
        whole, left_out = table.on_all(), table.without_each_block()
        losses, errors = whole[1:] - whole[0], jackknife_error(left_out[:, 1:] - left_out[:, :1])
    if not np.isfinite([losses, errors]).all():
        return None
    by_name = [dict(zip(names, values.tolist(), strict=True)) for values in (losses, errors)]
    return Importance(by_name[0], by_name[1], trained_on, len(held_out))


def _shuffled_scores(model: Model, x: np.ndarray, order: np.ndarray, groups: list[list[int]]) -> Iterator[np.ndarray]:
    """With each group of columns shuffled in turn. Many are scored in one call, which may be slow to start."""
    step = max(1, _VALUES_AT_ONCE // x.size)
    for start in range(0, len(groups), step):
        batch = groups[start : start + step]
        copies = np.tile(x, (len(batch), 1, 1))
        for copy, columns in zip(copies, batch, strict=True):
            copy[:, columns] = x[:, columns][order]
        yield from model.score_matrix(copies.reshape(-1, x.shape[1])).reshape(len(batch), -1)


def _narrowed(names: list[str], moves: Callable[[list[list[str]]], list[float]]) -> list[str]:
    """The columns that move the scores most, found by halving the groups of columns that do."""
    groups = [names[start :: 2 * _BEAM] for start in range(2 * _BEAM)]
    while max(map(len, groups)) > 1:
        strongest = [groups[at] for at in np.argsort(moves(groups), kind="stable")[-_BEAM:]]
        groups = [half for group in strongest for half in (group[::2], group[1::2]) if half]
    return [name for (name,) in groups]


def _auc_by_block(tested: HeldOut, scores: list[np.ndarray], blocks: int) -> BlockSums:
    sums = []
    for samples in map(tested.sort, scores):
        sums.append(sum_by_block(samples, _AUC, row_terms(samples, _AUC, 0, False), blocks))
    return BlockSums(_AUC, np.stack(sums, axis=-1), sum_by_block(samples, _AUC, [1, 1], blocks), 1)
