"""Categories, dates and numbers as people write them, in files and in frames."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from higgs_tune.data import delimited, kinds
from higgs_tune.data.arrays import events_from_arrays
from higgs_tune.data.events import Origin
from higgs_tune.data.load import load_events, load_labelled
from higgs_tune.data.roles import DataOptions
from higgs_tune.data.schema import RARE, Schema
from higgs_tune.errors import InputError, SweepWarning

ROWS = 300
RANDOM = np.random.default_rng(0)
WHEN = pd.Series(pd.Timestamp("2023-11-20") + pd.to_timedelta(RANDOM.integers(0, 200_000, ROWS), "min"))
FRAME = pd.DataFrame(
    {
        "amount": RANDOM.integers(0, 40_000_000, ROWS) / 4,
        "city": RANDOM.choice(["Zürich", "Bern", "Genève", None], ROWS),
        "when": WHEN,
        "label": np.arange(ROWS) % 3 // 2,
    }
)
CITIES = ["Bern", "Genève", "Zürich"]
CODES = FRAME.city.map({city: code for code, city in enumerate(CITIES)})
CALENDAR = [
    WHEN.dt.year,
    WHEN.dt.month,
    WHEN.dt.day,
    WHEN.dt.day_of_year,
    WHEN.dt.day_of_week,
    WHEN.dt.hour + WHEN.dt.minute / 60,
]
RIGHT = np.column_stack([FRAME.amount, CODES, *CALENDAR]).astype(np.float32)


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 1024)
    monkeypatch.setattr(delimited, "_HEAD_BYTES", 4096)
    monkeypatch.setattr(delimited, "batch_rows", lambda columns: 90)


@pytest.fixture
def read(tmp_path):
    def read(frame, saving=None, **options):
        frame.to_csv(tmp_path / "events.csv", index=False, **saving or {})
        return load_events(DataOptions((str(tmp_path / "events.csv"),), **options))

    return read


def assert_right(x):
    np.testing.assert_array_equal(x.astype(np.float32), RIGHT)


def test_text_and_dates_become_features(read):
    events = read(FRAME)
    assert_right(events.x)
    schema = Schema.from_json(json.loads(json.dumps(events.schema.to_json())), 3)
    assert schema == events.schema and schema.levels == {"city": CITIES} and events.x.dtype == np.float32
    assert [schema.source(name) for name in schema.features] == ["amount", "city", *["when"] * 6]


FRAMES = {
    "pandas": lambda frame: frame,
    "categorical": lambda frame: frame.astype({"city": pd.CategoricalDtype(["Zürich", "Basel", "Genève", "Bern"])}),
    "objects": lambda frame: frame.astype(object),
    "time zone": lambda frame: frame.assign(when=frame.when.dt.tz_localize("Asia/Tokyo")),
    "polars": pl.from_pandas,
    "polars categorical": lambda frame: pl.from_pandas(frame).cast({"city": pl.Categorical}),
    "arrow": pa.table,
    "dict": lambda frame: {name: frame[name].tolist() for name in frame},
    "array": lambda frame: frame.to_numpy(),
}


@pytest.mark.parametrize("kind", FRAMES)
def test_every_kind_of_frame_gives_the_matrix_of_the_file(read, kind):
    frame = FRAMES[kind](FRAME.drop(columns="label"))
    assert_right(read(FRAME).schema.matrix(frame))
    assert_right(events_from_arrays(frame, FRAME.label.to_numpy() == 1, None, None, Origin("X"), False).x)


def test_both_encodings_of_an_accent_are_one_level(read):
    split = FRAME.assign(city=FRAME.city.str.normalize("NFD"))
    assert read(split).fingerprint == read(FRAME).fingerprint


def test_a_single_event_as_a_dict(read):
    assert np.array_equal(read(FRAME).schema.matrix(FRAME.iloc[1].to_dict()), RIGHT[1:2], equal_nan=True)


@pytest.mark.parametrize(
    "layout",
    [
        "%d/%m/%Y %H:%M",
        "%m/%d/%y %I:%M %p",
        "%d.%m.%Y %H:%M:%S",
        "%Y-%m-%dT%H:%M:%S.%f+05:30",
        "%a, %d %b %Y %H:%M",
        "%B %d, %Y %H:%M",
        "%d-%b-%y %H:%M",
        "%Y/%m/%d %H:%MZ",
    ],
)
def test_dates_mean_the_same_however_they_are_written(read, layout):
    assert_right(read(FRAME, {"date_format": layout}).x)


def test_an_order_of_day_and_month_that_is_not_settled_is_refused(read):
    early = FRAME.assign(when=[f"0{row % 9 + 1}/03/2024" for row in range(ROWS)])
    with pytest.raises(InputError, match="column 'when': dates such as '01/03/2024' do not show whether the day"):
        read(early)
    settled = early.assign(when=[*early.when[:-1], "13/04/2024"])
    schema = read(settled).schema
    assert schema.matrix(early)[1, 2:].tolist() == [3, 2, 62, 5]  # Saturday, 2 March
    with pytest.raises(InputError, match="some dates have the day first"):
        read(settled.assign(when=["04/13/2024", *settled.when[1:]]))
    with pytest.raises(InputError, match="line 2, column 'when': '31/02/2024' is not a date"):
        read(settled.assign(when=["31/02/2024", *settled.when[1:]]))


@pytest.mark.parametrize(
    ("thousands", "decimal", "separator"), [(" ", ",", ";"), ("\u202f", ",", "\t"), (",", ".", ","), (".", ",", ";")]
)
def test_thousands_marks_are_read(read, thousands, decimal, separator):
    marks = str.maketrans({",": thousands, ".": decimal})
    written = FRAME.assign(amount=[f"{value:,.2f}".translate(marks) for value in FRAME.amount])
    assert_right(read(written, {"sep": separator}).x)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([*FRAME.amount[:-1], "oops"], "line 301, column 'amount': 'oops' is not a number"),
        (["unknown"] * 220 + [*FRAME.amount[220:]], "line 2, column 'amount': 'unknown' is not a number"),
        ([f"{row % 7}%" for row in range(ROWS)], "'0%' is not a number"),
        ([f"{row * 10:,}" for row in range(ROWS)], "line 102, column 'amount': the mark in '1,000'"),
    ],
    ids=["one word", "mostly one word", "percent", "thousands or decimals"],
)
def test_numbers_never_turn_into_categories(read, cells, message):
    with pytest.raises(InputError, match=message):
        read(FRAME.assign(amount=cells))


@pytest.mark.parametrize("first", ["", "007"])
def test_the_kind_of_a_column_does_not_depend_on_its_first_rows(read, first):
    cells = [first] * 250 + ["red", "blue"] * 175
    frame = pd.concat([FRAME, FRAME]).assign(city=cells)
    forward, backward = read(frame), read(frame[::-1])
    assert forward.schema == backward.schema and forward.schema.levels["city"] == sorted(set(cells) - {""})
    np.testing.assert_array_equal(forward.x, backward.x[::-1])


@pytest.mark.parametrize("plain_rows", [0, 250])
def test_windows_1252_is_read_wherever_its_first_accent_is(read, plain_rows):
    frame = FRAME.assign(city=["Bern"] * plain_rows + [*FRAME.city[plain_rows:]])
    events = read(frame, {"encoding": "cp1252"})
    assert events.schema.levels == {"city": CITIES} and events.fingerprint == read(frame).fingerprint


def test_rare_unseen_and_missing_levels(read, monkeypatch, tmp_path):
    frame = FRAME.assign(city=["a"] * 200 + ["b"] * 90 + ["c"] * 5 + ["d"] * 4 + [None])
    new = frame[:5].assign(city=["c", "d", "new", None, " B"])
    schema = read(frame).schema
    assert schema.levels == {"city": ["a", "b", "c", RARE]}
    with pytest.warns(SweepWarning, match="city: 2 rows have a level that was unseen or rare"):
        np.testing.assert_array_equal(schema.matrix(new)[:, 1], [2, 3, 3, np.nan, 1])
    with pytest.warns(SweepWarning, match="they count as missing"):
        np.testing.assert_array_equal(read(frame[:295]).schema.matrix(new)[:, 1], [2, np.nan, np.nan, np.nan, 1])
    new.to_parquet(tmp_path / "new.parquet")
    assert load_labelled(DataOptions((str(tmp_path / "new.parquet"),)), schema).origin.unseen == {"city": 2}
    monkeypatch.setattr(kinds, "MAX_LEVELS", 2)
    assert read(frame).schema.levels == {"city": ["a", "b", RARE]}
    with pytest.raises(InputError, match="trained on text"):
        schema.matrix(new.assign(city=1))


def test_nearly_unique_text_is_left_out_and_ranks_are_not_measurements(read):
    events = read(FRAME.assign(city=[f"Person {row % 200}" for row in range(ROWS)], deck=["1st", "2nd", "3rd"] * 100))
    assert events.origin.left_out == {"city": "nearly unique, like a name or free text (200 values in 300 rows)"}
    assert events.schema.levels == {"deck": ["1st", "2nd", "3rd"]}


def test_codes_are_the_same_levels_whatever_their_type(read):
    frame = FRAME.assign(city=CODES + 123_456_789_000)
    events = read(frame, categorical=("city",))
    assert events.schema.levels == {"city": ["123456789000", "123456789001", "123456789002"]}
    assert_right(events.x)
    assert_right(events.schema.matrix(frame))
    assert_right(events.schema.matrix(frame.astype({"city": "Int64"})))


def test_pandas_categoricals_of_numbers_and_intervals_are_categories(tmp_path):
    frame = FRAME.assign(city=pd.Categorical([7, 8, 9] * 100))
    frame.to_parquet(tmp_path / "a.parquet")
    assert load_events(DataOptions((str(tmp_path / "a.parquet"),))).schema.levels == {"city": ["7", "8", "9"]}
    bands = pd.DataFrame({"band": pd.qcut(FRAME.amount, 2)})
    events = events_from_arrays(bands, FRAME.label.to_numpy() == 1, None, None, Origin("X"), False)
    assert np.array_equal(events.x[:, 0] == events.x[0, 0], bands.band == bands.band[0])


def test_time_is_read_from_dates_and_numbers(read):
    zoned = FRAME.assign(when=WHEN.dt.tz_localize("UTC").dt.tz_convert("Europe/Zurich"))
    assert np.array_equal(read(zoned, time="when").time, WHEN.astype("M8[s]").astype(int))
    events = read(FRAME, time="amount")
    assert np.array_equal(events.time, FRAME.amount) and events.origin.left_out == {"amount": "the time"}
    with pytest.raises(InputError, match="'city' holds other text"):
        read(FRAME, time="city")
    with pytest.raises(InputError, match="line 3, column 'when': the time is missing"):
        read(FRAME.assign(when=WHEN.mask(WHEN.index == 1)), time="when")


def test_reading_parquet_does_not_import_pandas(tmp_path):
    FRAME.assign(id=range(ROWS), w=1.0, ok=True, day=WHEN.astype(str)).to_parquet(tmp_path / "events.parquet")
    code = f"""
import sys
from higgs_tune.data.load import DataOptions, load_events
load_events(DataOptions())
load_events(DataOptions(({str(tmp_path / "events.parquet")!r},), weight="w", where="amount > 9", fold_by="id", rows=99))
assert "pandas" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)
