"""Expressions and roles while files are read."""

import numpy as np
import pandas as pd
import pytest

from higgs_tune.data import columnar, delimited
from higgs_tune.data.load import load_labelled
from higgs_tune.data.roles import DataOptions
from higgs_tune.errors import InputError
from tests.test_reading import load

RANDOM = np.random.default_rng(0)
FRAME = pd.DataFrame(RANDOM.uniform(1, 2, (200, 4)).round(3), columns=["DER_a", "DER_b", "mc", "x sec"]).assign(
    nJet=RANDOM.integers(0, 4, 200),
    channel=RANDOM.choice(["ee", "mm"], 200),
    eventNumber=2**60 + np.arange(200),
    label=RANDOM.integers(0, 2, 200),
)


@pytest.fixture(params=["csv", "parquet"])
def path(request, tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 512)
    for module in (delimited, columnar):
        monkeypatch.setattr(module, "batch_rows", lambda columns: 40)
    path = tmp_path / f"events.{request.param}"
    getattr(FRAME, f"to_{request.param}")(path, index=False)
    return path


def test_selection_defines_weights_and_roles_agree_with_pandas(path):
    events = load(
        path,
        where=("nJet >= 2 && twice > 1.5", "channel == 'ee' || eventNumber % 2 == 1"),
        define=("ratio=DER_a/DER_b", "twice=2*ratio"),
        weight=("mc*2", "x sec"),
        fold_by="eventNumber",
        spectator=("DER_b",),
        drop=("tw*",),
    )
    ratio = FRAME.DER_a / FRAME.DER_b
    passed = (FRAME.nJet >= 2) & (2 * ratio > 1.5) & ((FRAME.channel == "ee") | (FRAME.eventNumber % 2 == 1))
    kept = FRAME[passed]
    assert events.features == ("DER_a", "nJet", "channel", "ratio")
    assert np.array_equal(events.x[:, 3], ratio[passed].astype("f4"))
    assert np.array_equal(events.weight, kept.mc * 2 * kept["x sec"])
    assert np.array_equal(events.fold_key, kept.eventNumber) and events.fold_key.dtype == np.int64
    assert np.array_equal(events.spectators["DER_b"], kept.DER_b)
    assert np.array_equal(events.entry, kept.index) and np.array_equal(events.file_rows, kept.index)
    assert (events.origin.rows_read, events.origin.rows_passed) == (200, len(kept))
    assert np.array_equal(events.schema.matrix(kept), events.x)

    again = load_labelled(DataOptions((str(path),)), events.schema, "label", "1", events.origin.weight, "eventNumber")
    assert again.fingerprint == events.fingerprint


def test_a_subset_is_drawn_from_the_rows_that_pass(path):
    events = load(path, where="nJet == 3", rows=20, features=("DER_*", "mc"), weight="mc")
    assert events.features == ("DER_a", "DER_b", "mc") and (FRAME.nJet[events.entry] == 3).all()
    assert np.array_equal(events.x[:, 0], FRAME.DER_a[events.entry].astype("f4")) and len(events.y) == 20


def test_only_the_columns_that_are_needed_are_read(tmp_path, monkeypatch):
    FRAME.drop(columns="eventNumber").to_parquet(tmp_path / "a.parquet")
    asked, batches = set(), columnar.Parquet.batches
    monkeypatch.setattr(columnar.Parquet, "batches", lambda self, wanted: asked.update(wanted) or batches(self, wanted))
    load(tmp_path / "a.parquet", features=("r",), define=("r=DER_a*2", "unused=mc"), where="nJet > 0")
    assert asked == {"DER_a", "nJet", "label"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"where": "nJet > 9"}, "none of the 200 rows"),
        ({"where": "pt > 9"}, "no column 'pt' .named by --where"),
        ({"where": "channel > 9"}, "column 'channel': '..' is not a number"),
        ({"define": ("mc=1",)}, "a column already"),
        ({"define": ("mc*2",)}, "NAME=EXPRESSION"),
        ({"weight": "1/nJet"}, "the weight is missing or infinite"),
        ({"features": ("PRI_*",)}, r"no column 'PRI_\*'"),
        ({"fold_by": "mc"}, "needs a whole number"),
        ({"spectator": ("mc",), "features": ("mc",)}, "since it is a spectator"),
    ],
    ids=str,
)
def test_faults_are_named(path, options, message):
    with pytest.raises(InputError, match=message):
        load(path, **options)


def test_the_run_s_signal_label_is_tried_first_and_classes_may_come_apart(tmp_path):
    def labelled(frame, **given):
        frame.to_csv(tmp_path / "new.csv", index=False)
        return load_labelled(DataOptions((str(tmp_path / "new.csv"),)), schema, **given)

    FRAME.to_csv(tmp_path / "a.csv", index=False)
    schema = load(tmp_path / "a.csv", features=("DER_a",)).schema
    assert np.array_equal(labelled(FRAME, positive="0").y, FRAME.label == 0)
    spelt = labelled(FRAME.assign(label=FRAME.label.map({0: "b", 1: "s"})), positive="1")
    assert np.array_equal(spelt.y, FRAME.label == 1)
    for weight, absent in (("gone (pb)", r"gone \(pb\)"), ("mc*btagSF", "btagSF")):
        with pytest.raises(InputError, match=f"no column '{absent}' .part of the run's weight"):
            labelled(FRAME, weight=weight)
    apart = DataOptions(signal=(str(tmp_path / "a.csv"),), background=(str(tmp_path / "new.csv"),))
    assert load_labelled(apart, schema, "label", "1").y.tolist() == [True] * 200 + [False] * 200


def test_with_weight_an_atlas_file_keeps_the_user_s_yields(tmp_path):
    FRAME.rename(columns={"DER_a": "DER_mass_MMC", "mc": "Weight"}).to_csv(tmp_path / "a.csv", index=False)
    events = load(tmp_path / "a.csv", weight="Weight*10")
    assert events.ams_weight is None and np.array_equal(events.weight, FRAME.mc * 10)
    assert load(tmp_path / "a.csv").ams_weight is not None
