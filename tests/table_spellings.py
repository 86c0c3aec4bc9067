"""Draws a table of every column type, and writes it in the ways that each format and frame can spell it."""

import datetime

import awkward as ak
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import uproot

ROW_COUNT = 240
MARKER = -99.9
CATEGORICAL = ("code", "grade")
ZONES = ("America/New_York", "Asia/Kolkata", "Europe/Zurich", "UTC")


def draw_table(seed):
    """Return a frame in which each column says something about the label, so that a misread one changes scores."""
    generator = np.random.default_rng(seed)
    label = generator.random(ROW_COUNT) < 0.4

    def draw(values):
        shift = label * generator.integers(0, len(values) // 2 + 1, ROW_COUNT)
        return pd.Series(
            np.array(values, object)[
                (generator.integers(0, len(values) // 2 + 1, ROW_COUNT) + shift).clip(max=len(values) - 1)
            ]
        )

    def draw_seconds(limit):
        return pd.to_timedelta((generator.random(ROW_COUNT) ** (1 + label) * limit).astype(int), "s")

    table = pd.DataFrame(
        {
            "size": generator.normal(label, 1).round(3),
            "income": generator.integers(1_000, 2_000_000, ROW_COUNT) * (1 + label) / 4,
            "code": draw([7, 8, 10, 123_456_789_012]).astype("Int64"),
            "grade": draw([0.5, 1.0, 1.25, 2.5]).astype(float),
            "city": draw(["Zürich", "A−", 'say "a, b"', "Bern"]).astype("str"),
            "paid": draw([False, False, True]).astype("boolean"),
            "born": pd.Timestamp("1945-01-01") + draw_seconds(55 * 365 * 86_400).floor("D"),
            "created": (pd.Timestamp("2024-01-01", tz="UTC") + draw_seconds(400 * 86_400)).tz_convert(
                ZONES[seed % len(ZONES)]
            ),
            "age": draw_seconds(4 * 86_400) - pd.Timedelta(hours=5),
        }
    )
    table = table.mask(generator.random(table.shape) < 0.08)
    table.iloc[generator.integers(ROW_COUNT)] = None  # a row with no feature at all
    return table.assign(user=generator.integers(0, ROW_COUNT // 3, ROW_COUNT), label=label)


def fill_with_marker(column, dtype):
    return column.astype(float).fillna(MARKER).astype(dtype)


def format_cells(column, formatter):
    return column.astype(object).map(formatter, na_action="ignore")


def respell_typed(table):
    """Return equal values in other dtypes."""
    return table.assign(
        size=fill_with_marker(table["size"], "float32"),
        code=fill_with_marker(table.code, float),
        grade=table.grade.astype("float32"),
        city=table.city.astype("category"),
        paid=table.paid.astype("Int8"),
        created=table.created.dt.as_unit("ms"),
        age=table.age.dt.as_unit("ns"),
        user=table.user.astype(float),
        label=table.label.astype("int8"),
    )


def write_pandas_csv(table, path):
    table.to_csv(path, index=False)


def write_european_csv(table, path):
    marks = str.maketrans(",.", ".,")
    table.assign(
        income=format_cells(table.income, lambda value: f"{value:,.2f} €".translate(marks)),
        code=fill_with_marker(table.code, float),
        paid=table.paid.map({True: "TRUE", False: "FALSE"}),
        born=table.born.dt.strftime("%d.%m.%Y"),
        age=format_cells(table.age, lambda value: str(value.to_pytimedelta())),
    ).to_csv(path, index=False, sep=";", decimal=",", na_rep="NA", encoding="utf-16")


def write_american_csv(table, path):
    table.assign(
        size=table["size"].astype(object).fillna("?"),
        income=format_cells(table.income, lambda value: f"${value:,.2f}"),
        grade=format_cells(table.grade, lambda value: f"{value:.3f}"),
        paid=table.paid.map({True: "yes", False: "no"}),
        born=table.born.dt.strftime("%m/%d/%y"),
        age=table.age.dt.total_seconds(),
        user=format_cells(table.user, lambda value: f"{value}.0"),
    ).to_csv(path, index=False, lineterminator="\r\n", encoding="utf-8-sig")


def write_arrow_csv(table, path):
    pyarrow.csv.write_csv(pa.table(table.assign(age=table.age.dt.total_seconds())), path)


def write_polars_csv(table, path):
    pl.from_pandas(table).with_columns(pl.col("age").dt.to_string("iso")).write_csv(path)


def write_parquet(table, path):
    table.to_parquet(path)


def write_respelled_parquet(table, path):
    respell_typed(table).assign(born=table.born.dt.date).to_parquet(path, compression="gzip")


def write_polars_ipc(table, path):
    pl.from_pandas(table).write_ipc(path)


def write_root(table, path):
    """ROOT has neither null nor dates."""
    columns = {name: fill_with_marker(table[name], float).to_numpy() for name in ("income", "code", "grade", "paid")}
    columns |= {
        "size": fill_with_marker(table["size"], "float32").to_numpy(),
        "age": table.age.dt.total_seconds().to_numpy(),
    }
    columns |= {
        name: ak.Array(format_cells(table[name], str).fillna("").tolist()) for name in ("city", "born", "created")
    }
    columns |= {"user": table.user.to_numpy("u4"), "label": table.label.to_numpy()}
    with uproot.recreate(path) as file:
        file.mktree("events", {name: columns[name] for name in table})


def write_xlsx(table, path):
    """A workbook has no time zones, so those dates are text."""
    with pd.ExcelWriter(path, engine="openpyxl") as writer:
        table.assign(created=format_cells(table.created, datetime.datetime.isoformat), age=None).to_excel(
            writer, index=False
        )
        for row, age in enumerate(table.age, start=2):  # pandas would write a number of days
            writer.book.active.cell(
                row, table.columns.get_loc("age") + 1, None if pd.isna(age) else age.to_pytimedelta()
            )


def write_spark_parquet(table, path):
    """INT96 instants and no Arrow schema. It has no durations, and no time zone to train in."""
    converted = pa.table(table.assign(age=table.age.dt.total_seconds(), born=table.born.dt.date))
    pq.write_table(converted.replace_schema_metadata(), path, store_schema=False, use_deprecated_int96_timestamps=True)


def write_utc_csv(table, path):
    table.assign(created=table.created.dt.tz_convert("UTC").dt.strftime("%Y-%m-%dT%H:%M:%SZ")).to_csv(path, index=False)


# These keep the time zone, so that training on any of them gives the same model.
TRAINING_WRITERS = {
    "pandas.csv": write_pandas_csv,
    "european.csv": write_european_csv,
    "american.csv": write_american_csv,
    "arrow.csv": write_arrow_csv,
    "polars.csv": write_polars_csv,
    "plain.parquet": write_parquet,
    "respelled.parquet.gzip": write_respelled_parquet,
    "polars.arrow": write_polars_ipc,
    "tree.root.1": write_root,
    "sheet.xlsx": write_xlsx,
}
WRITERS = TRAINING_WRITERS | {"spark.parquet": write_spark_parquet, "utc.csv": write_utc_csv}
FRAME_CONVERTERS = {
    "pandas": lambda table: table,
    "respelled pandas": respell_typed,
    "pandas objects": lambda table: table.astype(object),
    "pandas in Tokyo": lambda table: table.assign(created=table.created.dt.tz_convert("Asia/Tokyo")),
    "polars": pl.from_pandas,
    "arrow": pa.table,
    "records": lambda table: table.to_dict("records"),
}


def make_onnx_inputs(table, declared_types):
    """Return the columns as docs/export.md asks for them."""
    seconds = {
        "born": (table.born - pd.Timestamp(0)).dt.total_seconds(),
        "created": (table.created.dt.tz_localize(None) - pd.Timestamp(0)).dt.total_seconds(),
        "age": table.age.dt.total_seconds(),
    }
    table = table.assign(**seconds)
    return {
        name: format_cells(table[name], str).fillna("").to_numpy(object)
        if "string" in dtype
        else fill_with_marker(table[name], float).to_numpy()
        for name, dtype in declared_types.items()
    }
