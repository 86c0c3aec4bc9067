"""What cells mean in each role: missing values, levels, groups, numbers, durations and dates."""

import datetime
import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from higgs_tune.data.arrays import events_from_arrays
from higgs_tune.data.bookkeeping import find_bookkeeping_columns
from higgs_tune.data.events import Origin, class_sums
from higgs_tune.data.load import load_events, load_labelled
from higgs_tune.data.roles import DataOptions
from higgs_tune.data.schema import RARE, DateRule, Schema
from higgs_tune.errors import InputError

ROW_COUNT = 60
LABELS = np.arange(ROW_COUNT) % 3 == 0
THIS_YEAR = datetime.date.today().year


def make_frame(cells):
    """Return a table whose column `v` repeats `cells`."""
    values = pd.Series(cells).take(np.arange(ROW_COUNT) % len(cells)).reset_index(drop=True)
    return pd.DataFrame({"v": values, "n": np.arange(ROW_COUNT) * 7 % 11, "label": LABELS})


@pytest.fixture
def write(tmp_path):
    def write_table(frame, file_name="a.csv", **options):
        path = tmp_path / file_name
        frame.to_parquet(path) if path.suffix == ".parquet" else frame.to_csv(path, index=False, **options)
        return str(path)

    return write_table


def load(*paths, **options):
    return load_events(DataOptions(paths, **options))


def load_with_schema(path, schema, **options):
    return load_labelled(DataOptions((path,), **options), schema)


def fit_frame(x, groups=None, categorical=None, missing="-999"):
    return events_from_arrays(x, LABELS, None, groups, Origin("X", missing=missing), False, categorical)


def test_typed_na_is_a_level_and_a_text_file_follows_the_model(write):
    frame = make_frame(["NA", "EU", None])
    typed = load(write(frame, "a.parquet"))
    assert typed.schema.levels == {"v": ["EU", "NA"]}
    np.testing.assert_array_equal(typed.x[:3, 0], [1, 0, np.nan])
    np.testing.assert_array_equal(load_with_schema(write(frame, na_rep="null"), typed.schema).x, typed.x)

    text = load(write(frame))
    assert text.schema.levels == {"v": ["EU"]}
    np.testing.assert_array_equal(text.schema.matrix(frame), text.x)


def test_rare_typed_na_differs_from_null():
    events = fit_frame(make_frame(["NA", None, "rare", *["EU"] * 57])[["v"]])
    assert events.schema.levels == {"v": ["EU", "NA", RARE]}
    np.testing.assert_array_equal(events.x[:4, 0], [1, np.nan, 2, 0])


def test_nan_among_mixed_objects_is_null():
    assert fit_frame(make_frame(["a", "a", 1, np.nan, pd.NA, pd.NaT])[["v"]]).schema.levels == {"v": ["1", "a"]}


@pytest.mark.parametrize("marker", ["-999", "-999.0", "-9.99e2", "-999,0"])
def test_every_spelling_of_the_marker_is_missing_in_a_categorical_column(write, marker):
    events = load(write(make_frame([marker, "7", "8.0"])), categorical=("v",))
    assert events.schema.levels == {"v": ["7", "8"]}
    np.testing.assert_array_equal(events.x[:3, 0], [np.nan, 0, 1])


@pytest.mark.parametrize("dtypes", [("float32",), ("float32", "float64"), ("float64",)])
def test_marker_matches_in_either_precision(dtypes):
    column = np.resize([-99.9, 1.5], ROW_COUNT)
    for dtype in dtypes:
        column = column.astype(dtype)
    for x in ({"v": column, "other": np.zeros(ROW_COUNT)}, column[:, None]):
        assert np.isnan(fit_frame(x, missing="-99.9").x[:, 0]).tolist() == [True, False] * 30


def test_spellings_in_one_file_stay_distinct_versions_and_merge_across_files(write):
    assert load(write(make_frame(["1.1", "1.10", "007", "7"])), categorical=("v",)).schema.levels["v"] == [
        "007",
        "1.1",
        "1.10",
        "7",
    ]
    paths = write(make_frame(["0.50", "2.00"])), write(make_frame([0.5, 2.0]), "b.parquet")
    assert load(*paths, categorical=("v",)).x[:, 0].tolist() == [0, 1] * ROW_COUNT
    assert load(*paths, group="v").group.tolist() == [0, 1] * ROW_COUNT


@pytest.mark.parametrize(
    ("texts", "typed"),
    [
        (["7.0", "8"], [7, 8]),
        (["True", "FALSE"], [1, 0]),
        (["2024-01-05", "2024-01-05T10:00"], pd.to_datetime(["2024-01-05 00:00", "2024-01-05 10:00"])),
        (["0 days 01:00:00", "2:00:00"], pd.to_timedelta([1, 2], "h")),
    ],
)
def test_equal_groups_in_two_formats_are_one_group(write, texts, typed):
    events = load(write(make_frame(texts)), write(make_frame(typed), "b.parquet"), group="v")
    assert events.group.tolist() == [0, 1] * ROW_COUNT


def test_uuid_and_bytes_columns_are_groups(tmp_path):
    ids = pa.array([uuid.UUID(int=255 - index % 2).bytes for index in range(ROW_COUNT)], pa.binary(16))
    for column in (ids, ids.cast(pa.uuid())):
        pq.write_table(pa.table(make_frame([0.5])).append_column("user", column), tmp_path / "a.parquet")
        assert load(str(tmp_path / "a.parquet"), group="user").group.tolist() == [0, 1] * 30


@pytest.mark.parametrize(
    "groups", [np.resize([5, 3], 60).astype(">i8"), [7, "a", 7.0, "a"] * 15, np.resize([5, 3], (60, 1))]
)
def test_groups_of_any_dtype_are_encoded(groups):
    assert fit_frame(np.ones((ROW_COUNT, 1)), groups).group.tolist() == [0, 1] * 30


@pytest.mark.parametrize(
    "groups", [pd.array(["a", None] * 30, "string"), [1.0, np.nan] * 30, np.ma.masked_equal([1, 2] * 30, 2)]
)
def test_missing_group_raises(groups):
    with pytest.raises(InputError, match="groups has empty cells"):
        fit_frame(np.ones((ROW_COUNT, 1)), groups)


@pytest.mark.parametrize(
    ("cells", "separator", "expected"),
    [
        (["$67349", "-$5.50", "($1,200.00)", "$67,349"], ",", [67349, -5.5, -1200, 67349]),
        (["12,50 €", "45.000 €", "3 €"], ";", [12.5, 45000, 3]),
        (["R$ 1.234,50", "R$ 7"], ";", [1234.5, 7]),
        (["?", "1.5", "?", "?"], ",", [np.nan, 1.5, np.nan, np.nan]),
        (["45.000", "1.234.567", "950"], ";", [45000, 1234567, 950]),
        (["45,000", "1,234,567"], ",", [45000, 1234567]),
        (["45.000", "0.125"], ";", [45, 0.125]),
        (["45.000", "1.125"], "\t", [45, 1.125]),
        (["1 days 02:00:00", "-1 days +23:00:00", "PT1M30.5S", "0:00:07"], ",", [93600, -3600, 90.5, 7]),
    ],
    ids=str,
)
def test_numbers_as_people_write_them(write, cells, separator, expected):
    events = load(write(make_frame(cells), sep=separator))
    np.testing.assert_array_equal(events.x[: len(cells), 0], expected)


@pytest.mark.parametrize(
    ("cells", "separator", "message"),
    [
        (["45.000", "38.211"], ";", "line 2, column 'v': the mark in '45.000' may be for thousands"),
        (["950", "45,000"], ";", "line 3, column 'v': the mark in '45,000' may be for thousands"),
        (["950", "45.000"], "\t", "line 3, column 'v': the mark in '45.000' may be for thousands"),
        (["$5", "€6"], ",", "line 3, column 'v': '€6' is not in \\$"),
        (["1", "2", "12:30"], ",", "line 4, column 'v': '12:30' is not a number"),
    ],
    ids=str,
)
def test_ambiguous_numbers_raise(write, cells, separator, message):
    with pytest.raises(InputError, match=message):
        load(write(make_frame(cells), sep=separator))


def test_model_refuses_another_currency(write):
    schema = load(write(make_frame(["$5", "$6"]))).schema
    assert schema.matrix(make_frame([5, 6]))[:2, 0].tolist() == [5, 6]
    with pytest.raises(InputError, match="'£5' is not in"):
        schema.matrix(make_frame(["£5"]))


def test_durations_and_times_of_day_are_seconds():
    x = {"gap": pd.to_timedelta([90, None] * 30, "s"), "clock": [datetime.time(1, 30), None] * 30}
    x["hours"] = np.array([2, "NaT"] * 30, "m8[h]")
    np.testing.assert_array_equal(fit_frame(x).x[:2], [[90, 5400, 7200], [np.nan] * 3])


def test_masks_and_labels_are_respected():
    frame = make_frame([1.0, 2.0])[["v", "n"]]
    schema = fit_frame(frame).schema
    masked = np.ma.array([[1, 2], [3, 4]], mask=[[0, 1], [0, 0]])
    for x in (masked, list(masked), masked.astype(object)):
        np.testing.assert_array_equal(schema.matrix(x), [[1, np.nan], [3, 4]])
    for x in ([pd.Series({"n": 2, "v": 1})], [{"n": 2, "v": 1}], np.array([(2, 1)], [("n", ">i4"), ("v", "f4")])):
        assert schema.matrix(x).tolist() == [[1, 2]]
    with pytest.raises(InputError, match="different indexes"):
        schema.matrix({"v": frame.v, "n": frame.n[::-1]})


@pytest.mark.parametrize("categorical", [[1], 1, [-1], np.array([1]), [False, True], "x0"])
def test_categorical_takes_indices_masks_and_names(categorical):
    frame = make_frame([1, 2])[["n", "v"]].set_axis(["x1", "x0"], axis=1)
    assert list(fit_frame(frame, categorical=categorical).schema.levels) == ["x0"]


def test_categorical_index_out_of_range_raises():
    with pytest.raises(InputError, match="indices below 1, got 1"):
        fit_frame(np.ones((ROW_COUNT, 1)), categorical=[1])


@pytest.mark.parametrize(
    ("first_year", "last_year"), [(1945, 1999), (1935, 2010), (THIS_YEAR - 2, THIS_YEAR + 9), (1998, 2003)]
)
def test_century_of_two_digit_years(write, first_year, last_year):
    years = np.linspace(first_year, last_year, ROW_COUNT).astype(int)
    dates = make_frame([pd.Timestamp(year, 3, 16) for year in years])
    short = dates.assign(v=dates.v.dt.strftime("%d-%b-%y"))
    assert load(write(short)).x[:, 0].tolist() == years.tolist()
    assert load(write(dates)).schema.matrix(short)[:, 0].tolist() == years.tolist()


def test_two_digit_year_is_never_decades_ahead(write):
    schema = load(write(make_frame(pd.to_datetime([f"{THIS_YEAR - 1}-01-20", f"{THIS_YEAR}-03-01"])))).schema
    assert schema.matrix(make_frame([f"16-Mar-{(THIS_YEAR + 30) % 100}"]))[0, 0] == THIS_YEAR - 70


@pytest.mark.parametrize("date_format", ["%y-%m-%d", "%d/%m/%y", "%m/%d/%y", "%y.%m.%d"])
def test_order_is_inferred_from_a_month_of_days_and_else_needs_date_format(write, date_format):
    days = pd.date_range("2011-12-15", periods=ROW_COUNT)
    seconds = days.as_unit("s").astype(int).tolist()
    assert load(write(make_frame(days), date_format=date_format), time="v").time.tolist() == seconds

    path = write(make_frame(days[17:27]), date_format=date_format)
    with pytest.raises(InputError, match=r"column 'v': dates such as .* do not show whether .*--date-format"):
        load(path, time="v")
    events = load(path, time="v", date_format=date_format)
    assert events.time[:10].tolist() == seconds[17:27]
    np.testing.assert_array_equal(load_with_schema(path, events.schema).x, events.x)


def test_date_format_reads_digits_and_overrides_the_model(write):
    days = make_frame(pd.date_range("2024-03-01", periods=5))
    expected = load(write(days))
    for file_name in ("b.csv", "b.parquet"):
        path = write(days.assign(v=days.v.dt.strftime("%Y%m%d").astype(int)), file_name)
        np.testing.assert_array_equal(load(path, date_format="%Y%m%d").x, expected.x)
    path = write(days, date_format="%m/%d/%Y")
    np.testing.assert_array_equal(load_with_schema(path, expected.schema, date_format="%m/%d/%Y").x, expected.x)


@pytest.mark.parametrize(("date_format", "message"), [("dd/mm/yy", "is not valid"), ("%d.%m.%y", "no column of")])
def test_unusable_date_format_raises(write, date_format, message):
    with pytest.raises(InputError, match=message):
        load(write(make_frame(["2024-01-05", "2024-02-06"])), date_format=date_format)


def test_offsets_of_no_one_zone_are_converted_to_the_most_common(write):
    cells = ["2024-01-05T10:00+01:00", "2024-01-05T11:00+01:00", "2024-01-05T07:30-05:00"]
    events = load(write(make_frame(cells)))
    assert events.schema.dates["v"].zone == "+01:00"
    assert events.x[:3, 0].tolist() == [10, 11, 13.5]


def test_int96_dates_outside_the_nanosecond_range(tmp_path):
    dates = pa.array([datetime.datetime(9999, 12, 31), datetime.datetime(1500, 1, 1)] * 30, pa.timestamp("us"))
    pq.write_table(
        pa.table({"v": dates, "label": LABELS}), tmp_path / "a.parquet", use_deprecated_int96_timestamps=True
    )
    events = load(str(tmp_path / "a.parquet"))
    assert events.x[:2, 0].tolist() == [9999, 1500]
    assert events.schema.matrix({"v": ["9999-12-31"]}).tolist() == events.x[:1].tolist()


def test_schema_of_format_2_reads_cells_as_it_was_trained():
    stored = {"features": ["code", "day (year)", "day (month)"], "dtype": "float32", "missing": "-999"}
    stored |= {"levels": {"code": ["-999", "True"]}, "day_first": {"day": False}, "defines": {}, "where": None}
    stored |= {
        "sources": {"day (year)": "day", "day (month)": "day"},
        "calendar": {"day (year)": "year", "day (month)": "month"},
    }
    schema = Schema.from_json(stored, format_version=2)
    assert schema.dates == {"day": DateRule("mdy", 2068, None)}
    x = schema.matrix({"code": ["-999.0", "True", "NA"], "day": ["03/04/55", "03/04/69", "2024-12-31T23:00-05:00"]})
    np.testing.assert_array_equal(x, [[0, 2055, 3], [1, 1969, 3], [np.nan, 2024, 12]])


def test_typed_names_match_exactly_and_loose_text_names_are_recorded(write):
    frame = make_frame([1.0, 2.0])
    schema = load(write(frame.rename(columns={"v": "mT"}), "a.parquet")).schema
    other = frame.rename(columns={"v": "m_t"})
    for read in (lambda: load_with_schema(write(other, "b.parquet"), schema), lambda: schema.matrix(other)):
        with pytest.raises(InputError, match=r"no column 'mT'.*it has 'm_t', but names must match exactly"):
            read()
    assert load_with_schema(write(other), schema).origin.loose_matches == {"mT": "m_t"}
    both = load(write(other.assign(mT=other.n), "c.parquet")).schema
    with pytest.raises(InputError, match="no column 'mT'"):
        load_with_schema(write(other), both)


def test_name_lists_keep_commas_within_names(write):
    path = write(make_frame([1.0, 2.0]).assign(**{"pt, GeV": 1.5, "w": 2.5}))
    assert load(path, drop=("n,pt, GeV, w",)).features == ("v",)
    assert load(path, features=("pt, GeV,v",)).features == ("pt, GeV", "v")


def test_simulation_weights_are_bookkeeping_and_body_weight_is_not():
    branches = "weight_mc puWeight Generator_weight LHEWeight_originalXWGTUP scaleFactor_PILEUP xsec DSID sumWeights"
    for name in branches.split():
        assert list(find_bookkeeping_columns([name, "pt", "weighted_eta"])) == [name]
    assert list(find_bookkeeping_columns(["genWeight", "weight_custom", "jet_pt"])) == ["genWeight", "weight_custom"]
    assert not find_bookkeeping_columns(
        ["body_weight", "weight_kg", "birthWeight", "cross_section", "SF36", "event_type"]
    )


@pytest.mark.parametrize("options", [{"rows": 20}, {"signal_fraction": 0.1}])
def test_subset_keeps_the_yield_of_each_class(write, options):
    frame = make_frame([1.0, 2.0]).assign(w=np.arange(ROW_COUNT) + 1.0)
    events = load(write(frame), weight="w", where="n > 0", **options)
    selected = frame[frame.n > 0]
    assert len(events.y) < len(selected)
    np.testing.assert_allclose(class_sums(events.y, events.weight), class_sums(selected.label, selected.w))


def test_sorted_dates_are_found_in_features_dropped_columns_and_frames(write):
    frame = make_frame(pd.date_range("2024-01-01", periods=ROW_COUNT))
    assert load(write(frame)).ordered_by == load(write(frame), drop=("v",)).ordered_by == ("v",)
    assert fit_frame(frame[["v"]][::-1]).ordered_by == ("v",)
    assert fit_frame({"unix_time": np.arange(60.0), "pt": np.arange(60.0)}).ordered_by == ("unix_time",)
    assert load(write(frame.sample(frac=1, random_state=0))).ordered_by == load(write(frame), time="v").ordered_by == ()
