"""Zips, partitions, ROOT files and headers."""

import gzip
import zipfile

import awkward as ak
import numpy as np
import pandas as pd
import pytest
import uproot

from higgs_tune.data import root
from higgs_tune.data.load import load_events
from higgs_tune.data.roles import DataOptions
from higgs_tune.errors import InputError
from tests.test_reading import CLEAN, FRAME, assert_clean, load

HALVES = [FRAME[:30].to_csv(index=False), FRAME[30:].to_csv(index=False)]
ZIPS = {
    "several files": {"a.csv": HALVES[0], "b.csv": HALVES[1], "README.txt": "about"},
    "a folder": {"set/a.csv": HALVES[0], "set/b.csv": HALVES[1], "__MACOSX/set/._a.csv": "x"},
    "around a gzip": {"a.csv.gz": gzip.compress(CLEAN.encode())},
    "parquet": {"a.parquet": FRAME.to_parquet()},
    "one file of any name": {"a.data": CLEAN},
}


@pytest.mark.parametrize("how", ZIPS)
def test_a_zip_is_read_as_its_folder_would_be(tmp_path, how):
    with zipfile.ZipFile(tmp_path / "set.zip", "w") as archive:
        for name, content in ZIPS[how].items():
            archive.writestr(name, content)
    assert_clean(load(tmp_path / "set.zip"))


@pytest.mark.parametrize("pattern", ["", "*/*/*.parquet"])
def test_the_folders_of_a_partitioned_table_are_columns(tmp_path, pattern):
    folder = tmp_path / "run=1" / "set"
    FRAME.assign(site=["a/b"] * 30 + ["c"] * 30).to_parquet(folder, partition_cols=["site", "label"])
    events = load(folder / pattern)
    order = np.lexsort([FRAME.label, np.arange(60) // 30])
    assert events.schema.levels == {"site": ["a/b", "c"]} and events.x[:, 3].tolist() == [0] * 30 + [1] * 30
    assert np.array_equal(events.x[:, 1], FRAME.jet_pt[order].astype("f4")) and events.features[4:] == ()
    assert np.array_equal(events.y, FRAME.label[order])


def test_a_saved_pandas_index_is_the_id(tmp_path):
    FRAME.set_axis(pd.Index(np.arange(60) ** 2, name="customer")).to_parquet(tmp_path / "a.parquet")
    events = load(tmp_path / "a.parquet")
    assert_clean(events)
    assert events.origin.id_column == "customer" and events.ids.to_pylist()[:3] == [0, 1, 4]


@pytest.mark.parametrize("first", ["0,red,round,0.5,high", "0,rare,odd,,high"])
def test_a_file_of_mostly_text_without_a_header_keeps_its_first_row(tmp_path, first):
    lines = [first, *(f"{row},red,round,{row % 7}.5,{'low' if row % 4 else 'high'}" for row in range(1, 60))]
    (tmp_path / "a.csv").write_text("\n".join(lines))
    assert len(load(tmp_path / "a.csv", label="column_5", positive="high").y) == 60


def test_a_table_of_text_alone_with_and_without_a_header(tmp_path):
    frame = pd.DataFrame({"cap": ["x", "b"] * 30, "odor": ["a", "l", "n"] * 20, "label": ["no", "no", "yes"] * 20})
    for header, label in ((True, None), (False, "column_3")):
        frame.to_csv(tmp_path / "a.csv", index=False, header=header)
        assert load(tmp_path / "a.csv", label=label).x.shape == (60, 2)


def test_one_feature_with_a_comma_in_its_name_and_decimal_commas(tmp_path):
    FRAME[["label", "eta"]].to_csv(tmp_path / "a.csv", index=False, header=["label", "pt, GeV"], sep=";", decimal=",")
    events = load(tmp_path / "a.csv")
    assert events.features == ("pt, GeV",) and np.array_equal(events.x[:, 0], FRAME.eta.astype("f4"))


def test_y_beside_class_needs_label_unless_it_is_a_coordinate(tmp_path):
    FRAME.rename(columns={"label": "class", "eta": "y"}).to_csv(tmp_path / "a.csv", index=False)
    assert_clean(load(tmp_path / "a.csv"))
    FRAME.rename(columns={"label": "y"}).assign(**{"class": [0, 1] * 30}).to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(InputError, match=r"any of class, y.*--label"):
        load(tmp_path / "a.csv")


def test_two_trees_of_one_file_and_a_feature_named_signal(tmp_path, monkeypatch):
    monkeypatch.setattr(root, "batch_rows", lambda columns: 2)
    path = tmp_path / "a.root"
    with uproot.recreate(path) as file:
        for name, label in (("sig", 1), ("in/bkg", 0)):
            rows = FRAME[FRAME.label == label].rename(columns={"eta": "signal"})
            file.mktree(name, {column: rows[column].to_numpy() for column in rows})
    events = load_events(DataOptions(signal=(f"{path}:sig",), background=(f"{tmp_path}/*.root:in/bkg",)))
    assert_clean(events, np.argsort(-FRAME.label, kind="stable"))
    assert events.origin.left_out == {"label": "repeats the label"}
    assert events.origin.files == (f"{path}:sig", f"{path}:in/bkg")
    assert events.file.tolist() == [0] * 20 + [1] * 40 and events.entry.tolist() == [*range(20), *range(40)]


@pytest.mark.parametrize("name", ["a.root", "a.parquet"])
def test_the_fields_of_records_are_columns(tmp_path, name):
    jets = ak.unflatten(ak.zip({"pt": FRAME.eta.to_numpy()}), 1)
    met = ak.zip({"px": FRAME.mass.to_numpy(), "py": FRAME.jet_pt.to_numpy()})
    table = ak.Array({"met": met, "jets": jets, "label": FRAME.label.to_numpy()})
    if name == "a.root":
        with uproot.recreate(tmp_path / name) as file:
            file.mkrntuple("events", table)
    else:
        ak.to_parquet(table, tmp_path / name, extensionarray=False)
    events = load(tmp_path / name, define=("lead=jets.pt[0]",))
    assert_clean(events)
    assert events.features == ("met.px", "met.py", "lead") and list(events.origin.left_out) == ["jets.pt"]


def test_real_objects_and_leaf_lists(real_events):
    path = real_events / "root/uproot-HZZ-objects.root"
    events, tree = (
        load(path, label="busy", define=("e=jetp4.fE[1]", "busy=Length$(jetbtag) > 1")),
        uproot.open(path)["events"],
    )
    columns = dict(zip(events.features, events.x.T, strict=True))
    second = ak.fill_none(ak.pad_none(tree["jetp4"].array().fE, 2)[:, 1], np.nan)
    np.testing.assert_allclose(columns["MET.fX"], tree["MET"].array().fX, rtol=1e-6)
    np.testing.assert_allclose(columns["e"], second.to_numpy(), rtol=1e-6)
    leaves = load(real_events / "root/uproot-leaflist.root", label="odd", define=("odd=leaflist.y % 2",))
    assert leaves.features == ("leaflist.x", "leaflist.y", "leaflist.z") and leaves.x[:, 1].tolist() == [1, 2, 3, 4, 5]
