import bz2
import gzip
import lzma
import zipfile

import numpy as np
import pandas as pd
import pytest
import uproot

from higgs_tune.data import delimited
from higgs_tune.data.load import load_events
from higgs_tune.data.names import ATLAS_TOTALS, HIGGS_FEATURES
from higgs_tune.data.roles import DataOptions
from higgs_tune.errors import InputError

RANDOM = np.random.default_rng(0)
FRAME = pd.DataFrame(RANDOM.normal(size=(60, 3)).round(4), columns=["mass", "jet_pt", "eta"]).assign(
    label=[0, 0, 1] * 20
)
FRAME.loc[3, "mass"] = np.nan
CLEAN = FRAME.to_csv(index=False)
LINES = CLEAN.splitlines()
SEMICOLONS = FRAME.to_csv(index=False, sep=";", decimal=",")


def load(*paths, **options):
    return load_events(DataOptions(tuple(map(str, paths)), **options))


@pytest.fixture
def read(tmp_path):
    def read(content, name="events.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return load(tmp_path / name, **options)

    return read


def assert_clean(events, rows=slice(None)):
    assert np.array_equal(events.x, FRAME.iloc[rows, :3].to_numpy(np.float32), equal_nan=True)
    assert np.array_equal(events.y, FRAME.label[rows] == 1)


def with_line(number, text):
    return "\n".join([*LINES[: number - 1], text, *LINES[number:]])


AS_SAVED = {
    "semicolons and decimal commas": SEMICOLONS,
    "semicolons and points": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 5),
    "blank rows": "\n\n" + "\n".join([*LINES[:9], "", "  ", ",,,", *LINES[9:], ",,,", ""]),
    "a title": "Run 3, as exported\n\n" + CLEAN,
    "a padded title": "Run 3,,,\n,,,\n" + CLEAN,
    "a title over semicolons": "Run 3, 2024\r\n" + SEMICOLONS,
    "comments": "# made on Monday\n# by a script\n" + CLEAN,
    "a commented header": "# " + CLEAN,
    "spaces and case": with_line(1, " MASS , Jet PT,Eta , LABEL "),
    "spaces after commas": CLEAN.replace(",", ", "),
    "a saved index": FRAME.to_csv(),
    "an index saved twice": FRAME.reset_index(names="Unnamed: 0").to_csv(),
    "R's row names": FRAME.to_csv(index_label=False),
    "all quoted": FRAME.to_csv(index=False, quoting=1),
    "a trailing separator": CLEAN.replace("\n", ",\n"),
    "NA": FRAME.to_csv(index=False, na_rep="NA"),
    "-999": FRAME.to_csv(index=False, na_rep="-999.0"),
    "free text": FRAME.assign(note=[f'say "a,\nb" {row}' for row in range(60)]).to_csv(index=False),
    "semicolons and quotes": FRAME.assign(label=FRAME.label.map({0: "no", 1: "yes"})).to_csv(
        index=False, sep=";", quoting=2
    ),
    "tabs and decimal commas": FRAME.to_csv(index=False, sep="\t", decimal=","),
    "a comma in a name": SEMICOLONS.replace("jet_pt", "pt, GeV"),
    "two header rows": "V1,V2,V3,V4\n" + CLEAN,
    "years as names": with_line(1, "2019,2020,2021,label"),
    "UTF-16": CLEAN.encode("utf-16"),
    "numbered columns": FRAME.set_axis([0, 1, 2, "label"], axis=1).to_csv(index=False),
}


@pytest.mark.parametrize("how", AS_SAVED)
@pytest.mark.parametrize("block_bytes", [256, 1 << 20])
def test_a_file_as_people_save_it_reads_as_the_clean_one(read, how, block_bytes, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", block_bytes)
    monkeypatch.setattr(delimited, "batch_rows", lambda columns: 7)
    assert_clean(read(AS_SAVED[how]))


@pytest.mark.parametrize(
    "pair", ["b s", "B S", "-1 1", "0.0e+00 1.0e+00", "false true", "False True", "background signal", "no yes"]
)
def test_labels_mean_the_same_however_they_are_spelt(read, pair):
    assert_clean(read(FRAME.assign(label=np.array(pair.split())[FRAME.label]).to_csv(index=False)))


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([0, 1, 2], r"0 \(20 rows\), 1 \(20 rows\), 2 \(20 rows\).*two labels"),
        ([0, 1, ""], r"\(empty\) \(20 rows\).*every row needs a label"),
        (["?"] * 3, "higgs-tune predict"),
        ([1] * 3, "one class only"),
    ],
)
def test_unclear_labels_are_refused_with_their_counts(read, labels, message):
    with pytest.raises(InputError, match=message):
        read(FRAME.assign(label=labels * 20).to_csv(index=False))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (with_line(41, "1,oops,3,0"), "events.csv, line 41, column 'jet_pt': 'oops' is not a number"),
        (with_line(2, "oops,2,3,0"), "line 2, column 'mass'"),
        ("A title\n\n" + with_line(41, "\n,,,\n1,2,-inf,0"), "line 45, column 'eta': the value is infinite"),
        (with_line(41, "1,2,1e39,0"), "line 41, column 'eta'"),
        (with_line(2, "1,2"), "line 2: the row ends before column 'eta'"),
        (with_line(61, "1,2,3"), "line 61: the row ends before column 'label'"),
        (with_line(7, "1,2,3,0,5"), "line 7: the row goes on past"),
        (SEMICOLONS + "1,5;x;2;0\n", "line 62, column 'jet_pt'"),
        (SEMICOLONS + "1,5;1.234;2;0\n", "line 62, column 'jet_pt'.*thousands"),
        (FRAME.assign(eta=FRAME.eta.astype(str) + " GeV").to_csv(index=False), "line 2, column 'eta'"),
        (with_line(1, "mass,mass,eta,label"), "more than one column named 'mass'"),
        (with_line(1, "a,b,c,d"), "no evident label.*--label"),
        (with_line(1, "a,b,target,label"), "could be any of"),
        (LINES[0], "no data rows"),
        ("", "is empty"),
        (CLEAN.replace(",", " "), "single column"),
    ],
    ids=lambda value: value if isinstance(value, str) and 0 < len(value) < 70 else "",
)
def test_faults_are_named_with_their_place(read, content, message, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 256)
    monkeypatch.setattr(delimited, "batch_rows", lambda columns: 7)
    with pytest.raises(InputError, match=message):
        read(content)


@pytest.mark.parametrize(("suffix", "packer"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_compressed_files_are_read_and_cut_ones_refused(read, suffix, packer):
    packed = packer.compress(CLEAN.encode())
    assert_clean(read(packed, f"events.csv.{suffix}"))
    with pytest.raises(InputError, match="cannot be read"):
        read(packed[:-30], f"events.csv.{suffix}")


def test_zip_parquet_arrow_and_root_read_alike(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.csv.zip", "w") as archive:
        archive.writestr("a.csv", CLEAN)
    FRAME.set_axis(FRAME.index[::-1].to_list()).assign(label=FRAME.label.to_numpy() == 1).to_parquet(
        tmp_path / "a.parquet"
    )
    FRAME.astype({"eta": str, "label": "category"}).to_feather(tmp_path / "a.feather")
    with uproot.recreate(tmp_path / "a.root") as file:
        file.mktree("events", {name: FRAME[name].to_numpy() for name in FRAME} | {"hits": np.ones((60, 2))})
    for path in tmp_path.iterdir():
        assert_clean(load(path))
    assert "hits" in load(tmp_path / "a.root").origin.left_out
    with pytest.raises(InputError, match=r"holds the trees events.*--tree"):
        load(tmp_path / "a.root", tree="other")


def test_several_files_a_folder_a_glob_and_signal_apart(tmp_path):
    FRAME[:30].to_csv(tmp_path / "a.csv", index=False)
    FRAME[30:].iloc[:, ::-1].to_parquet(tmp_path / "b.parquet")
    (tmp_path / "README.md").write_text("not a table")
    for paths in ([tmp_path], [tmp_path / "[ab].*"], [tmp_path / "a.csv", tmp_path / "b.parquet"]):
        assert_clean(load(*paths))
    for label in (0, 1):
        FRAME[FRAME.label == label].drop(columns="label").to_csv(tmp_path / f"{label}.csv", index=False)
    apart = load(signal=(str(tmp_path / "1.csv"),), background=(str(tmp_path / "0.csv"),))
    assert_clean(apart, np.argsort(-FRAME.label, kind="stable"))
    FRAME.assign(extra=1).to_csv(tmp_path / "c.csv", index=False)
    for order in ("ac", "ca"):
        with pytest.raises(InputError, match="no column 'extra'"):
            load(*(tmp_path / f"{name}.csv" for name in order))


@pytest.mark.parametrize("end", ["\n", ",\n"])
def test_the_headerless_higgs_layout_gets_its_names(read, end):
    rows = np.column_stack([np.arange(20) % 2, RANDOM.normal(size=(20, 28))])
    events = read("".join(",".join(f"{value:.18e}" for value in row) + end for row in rows))
    assert events.features == HIGGS_FEATURES and np.array_equal(events.x, rows[:, 1:].astype(np.float32))


def test_options_choose_the_columns(read):
    frame = FRAME.assign(
        kind=["x", "y", "z"] * 20, w=2.0, run=np.arange(60) // 6, id=np.arange(60), on=[True, False] * 30
    )
    content = frame.to_csv(index=False, na_rep="?")
    events = read(content, label="KIND", positive="z", weight="w", group="run", drop=("label",), missing="?")
    assert events.features == ("mass", "jet_pt", "eta", "on") and events.x[:2, 3].tolist() == [1, 0]
    assert np.array_equal(events.y, FRAME.label == 1) and events.weight.sum() == 120 and len(set(events.group)) == 10
    assert events.origin.left_out == {"label": "named by --drop", "id": "an id"} and events.ids.to_pylist() == [
        *range(60)
    ]
    assert read(content, features=("eta", "id")).features == ("eta", "id")
    with pytest.raises(InputError, match="'label' cannot be a feature, since it is the label"):
        read(content, features=("label",))
    assert read(FRAME.to_csv(index=False, na_rep="-999"), missing=None).x[3, 0] == -999


def test_columns_of_yes_and_no_are_features_in_files_and_frames_and_r_s_row_names_are_not(read, tmp_path):
    frame = FRAME.assign(paid=["Yes", "no", None] * 20, sure=["yes", "no", "maybe"] * 20, rownames=range(60))
    frame.to_parquet(tmp_path / "events.parquet")
    for events in (read(frame.to_csv(index=False)), load(tmp_path / "events.parquet")):
        assert events.features[3:] == ("paid", "sure") and np.array_equal(
            events.x[:3, 3], [1, 0, np.nan], equal_nan=True
        )
        assert np.array_equal(events.schema.matrix(frame), events.x, equal_nan=True)
        assert events.schema.levels == {"sure": ["maybe", "no", "yes"]}
    with pytest.raises(InputError, match="line 5, column 'eta': 'no' is not a number"):
        read(with_line(5, "1,2,no,0"))


def test_subsets_are_seeded_and_drawn_without_replacement(read, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 256)
    monkeypatch.setattr(delimited, "batch_rows", lambda columns: 7)
    events = read(CLEAN, rows=30, signal_fraction=0.1)
    assert (len(set(events.subset)), events.positives) == (30, 3)
    assert_clean(events, events.subset)
    assert np.array_equal(events.subset, read(CLEAN, rows=30, signal_fraction=0.1).subset)
    assert len(read(CLEAN, signal_fraction=0.2).y) == 50
    with pytest.raises(InputError, match="the data has 20 and 40"):
        read(CLEAN, rows=60, signal_fraction=0.5)


def test_features_far_from_zero_keep_double_precision(read):
    far = FRAME.assign(eta=FRAME.eta + 1e9)
    assert read(CLEAN).x.dtype == np.float32 and np.array_equal(read(far.to_csv(index=False)).x[:, 2], far.eta)


def test_the_three_atlas_layouts_agree(real_events):
    cern, kaggle, epfl = (
        load(real_events / f"atlas_{name}.csv") for name in ("cern", "kaggle_train_500", "epfl_train_500")
    )
    assert len(cern.features) == 30 and cern.features == kaggle.features == epfl.features
    assert np.isnan(cern.x).mean() == pytest.approx(0.212, abs=0.001) and cern.weight is None
    assert np.array_equal(kaggle.x, epfl.x, equal_nan=True) and np.array_equal(kaggle.y, epfl.y)
    assert [cern.ams_weight[rows].sum() for rows in (cern.y, ~cern.y)] == pytest.approx(ATLAS_TOTALS)
    for name in ("epfl_test_200", "kaggle_test_200"):
        with pytest.raises(InputError, match="higgs-tune predict"):
            load(real_events / f"atlas_{name}.csv")
