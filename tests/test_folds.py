import numpy as np
import pytest

from higgs_tune.data import shards
from higgs_tune.data.folds import TRAIN_ONLY, Splitting, make_folds
from higgs_tune.errors import InputError
from tests.helpers import awkward_events, events_of


@pytest.mark.parametrize("seed", range(8))
def test_folds_are_stratified_seeded_and_stable_under_more_repeats(seed):
    events, count = awkward_events(seed, rows=101 + 37 * seed), 2 + seed
    folds = make_folds(events, Splitting(count, 3), seed)
    for repeat in folds.assignment:
        for rows in (events.y, ~events.y):
            assert np.ptp(np.bincount(repeat[rows], minlength=count)) <= 2
    fewer = make_folds(events, Splitting(count, 2), seed)
    assert np.array_equal(fewer.assignment, folds.assignment[:2]) and np.array_equal(fewer.block, folds.block)
    assert not np.array_equal(folds.assignment[0], folds.assignment[1])
    assert not np.array_equal(folds.assignment, make_folds(events, Splitting(count, 3), seed + 1).assignment)


@pytest.mark.parametrize("seed", range(8))
def test_copies_and_groups_share_a_fold_and_a_block(seed):
    random = np.random.default_rng(seed)
    source = random.integers(900, size=600)
    x = random.normal(size=(900, 3))[source]
    x[:, 1] = np.where(random.random(600) < 0.5, 0.0, -0.0)
    x[:, 2] = np.where(random.random(600) < 0.5, np.nan, -np.nan)
    group = np.arange(600) // 2 if seed % 2 else None
    folds = make_folds(
        events_of(x, random.random(600) < 0.3, group=group), Splitting(3, 2, duplicates="together"), seed
    )
    assert folds.duplicates == 600 - len(set(source))
    for labels in (source, group) if seed % 2 else (source,):
        for dealt in (*folds.assignment, folds.block):
            assert len(set(zip(labels, dealt, strict=True))) == len(set(labels))


def test_rows_that_differ_in_sign_or_order_are_not_copies():
    x = np.array([[a, b, c] for a in (-2, -1, 1, 2) for b in (-2, -1, 1, 2) for c in (-2, -1, 1, 2)], np.float32)
    assert make_folds(events_of(x, np.arange(64) % 2 == 0), Splitting(2, 1), 0).duplicates == 0


@pytest.mark.parametrize("share", [0.1, 0.2])
def test_a_holdout_takes_its_share_of_each_class(share):
    events = awkward_events(1, rows=1000)
    folds = make_folds(events, Splitting(repeats=1, holdout=share), 0)
    assert folds.splits.count == 1 and set(folds.assignment[0]) == {0, TRAIN_ONLY}
    for rows in (events.y, ~events.y):
        assert folds.held_out(0)[rows].sum() == pytest.approx(share * rows.sum(), abs=1)


@pytest.mark.parametrize("rows", range(10, 21))
@pytest.mark.parametrize("signal_is_scarce", [True, False])
def test_as_many_rows_of_a_class_as_folds_are_enough(rows, signal_is_scarce):
    scarce = np.arange(rows) < 5
    folds = make_folds(events_of(np.arange(float(rows))[:, None], scarce == signal_is_scarce), Splitting(), 0)
    assert sorted(folds.assignment[0, scarce]) == [0, 1, 2, 3, 4]


def test_too_few_signal_rows_or_groups_are_refused():
    x, y = np.arange(40.0)[:, None], np.arange(40) < 4
    with pytest.raises(InputError, match="4 signal rows, fewer than the 5 folds"):
        make_folds(events_of(x, y), Splitting(), 0)
    with pytest.raises(InputError, match="2 separate groups"):
        make_folds(events_of(x, y, group=np.arange(40) // 2), Splitting(3), 0)


def test_shards_are_views_and_gather_across_their_borders(monkeypatch):
    monkeypatch.setattr(shards, "_SHARD_BYTES", 2000)
    events = awkward_events(0, weighted=True)
    held = shards.Shards.of(events, make_folds(events, Splitting(), 0))
    rows = np.flatnonzero(np.arange(240) % 3)
    assert len(held.tables) > 3 and all(np.shares_memory(matrix, events.x) for matrix in held.matrices())
    assert np.array_equal(held.features(rows), events.x[rows], equal_nan=True)
    assert np.array_equal(held.column("weight"), events.weight)
