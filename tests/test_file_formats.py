"""Recognising a file's format, and reading every row of a text file or refusing it with the line."""

import gzip
import io
import os
import tracemalloc

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
import uproot

from higgs_tune import limits
from higgs_tune.data import delimited
from higgs_tune.data.encoder import Encoder, wanted_columns
from higgs_tune.data.rows import ValueRules
from higgs_tune.data.scan import Scan
from higgs_tune.data.schema import Schema
from higgs_tune.data.sources import open_tables
from higgs_tune.errors import InputError
from tests.test_reading import CLEAN, FRAME, assert_clean, load


def write_bytes(directory, content, file_name="a.csv"):
    (directory / file_name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return directory / file_name


def read_for_prediction(path, features, levels=None):
    """Return the matrix that `predict` scores."""
    schema = Schema(features, missing="-999", levels=levels or {})
    (table,) = open_tables([str(path)], schema.missing)
    return np.vstack(
        [Encoder(schema).matrix(rows) for rows in Scan(wanted_columns(schema), ValueRules(schema), {}).rows(table)]
    )


def serialize(write):
    buffer = io.BytesIO()
    write(buffer)
    return buffer.getvalue()


def write_arrow_stream(file):
    with pa.ipc.new_stream(file, pa.table(FRAME).schema) as writer:
        writer.write_table(pa.table(FRAME))


@pytest.mark.parametrize(
    ("file_name", "content"),
    [
        ("a.parquet.gzip", FRAME.to_parquet(compression="gzip")),
        ("a.parquet.gz", gzip.compress(FRAME.to_parquet())),
        ("000000_0", FRAME.to_parquet()),
        ("a.arrow", serialize(write_arrow_stream)),
        ("a.csv", gzip.compress(CLEAN.encode())),
        ("a.csv.gz", CLEAN),
        ("a.csv", CLEAN.replace("mass,jet_pt", "root,PAR1")),
        ("a.xlsx", serialize(lambda file: FRAME.to_excel(file, index=False, startrow=2, startcol=1))),
        (os.fsdecode(b"donn\xe9es:1.csv"), CLEAN),
        (os.fsdecode(b"donn\xe9es:1.parquet"), FRAME.to_parquet()),
        (os.fsdecode(b"donn\xe9es:1.feather"), serialize(FRAME.to_feather)),
    ],
    ids=lambda value: ascii(value) if len(value) < 30 else "",
)
def test_format_is_known_by_content_alone_and_in_a_directory(tmp_path, file_name, content):
    assert_clean(load(write_bytes(tmp_path, content, file_name)))
    assert_clean(load(tmp_path))


def test_root_file_with_an_attempt_number(tmp_path):
    with uproot.recreate(tmp_path / "a.root.1") as file:
        file.mktree("events", {name: FRAME[name].to_numpy() for name in FRAME})
    for path in (tmp_path, f"{tmp_path}/a.root.1:events"):
        assert_clean(load(path))


@pytest.mark.parametrize("backup_name", ["a.csv.bak", "a.csv~", "a.bak.csv", "a.csv.old", "a.csv.1", "a.csv.gz"])
def test_backups_are_skipped_unless_named(tmp_path, backup_name):
    write_bytes(tmp_path, CLEAN)
    backup = write_bytes(tmp_path, CLEAN, backup_name)
    for path in (tmp_path, tmp_path / "*", backup):
        assert_clean(load(path))


@pytest.mark.parametrize(
    ("content", "format_name"),
    [
        ("% by Weka\n\n@RELATION r\n@attribute a real\n@data\n1\n", "ARFF"),
        ("1 1:0.5 2:3\n-1 2:1e-3\n", "LIBSVM"),
        ('{"a": 1, "label": 0}\n', "JSON"),
        (serialize(lambda file: np.save(file, np.ones(3))), "NumPy"),
    ],
    ids=lambda value: value if len(value) < 7 else "",
)
def test_unsupported_formats_are_named(tmp_path, content, format_name):
    with pytest.raises(InputError, match=f"{format_name} files are not supported"):
        load(write_bytes(tmp_path, content, "a.txt"))


def test_workbook_sheets_and_row_numbers(tmp_path):
    path = tmp_path / "a.xlsx"
    with pd.ExcelWriter(path) as writer:
        FRAME.to_excel(writer, sheet_name="events", index=False)
        FRAME.astype(object).mask(FRAME.index.to_series() == 5, "oops", axis=0).assign(label=FRAME.label).to_excel(
            writer, sheet_name="draft", index=False, startrow=2
        )
    assert_clean(load(f"{path}:events"))
    with pytest.raises(InputError, match="holds the sheets events, draft"):
        load(path)
    with pytest.raises(InputError, match="row 9, column 'mass': 'oops' is not a number"):
        load(path, tree="draft")
    openpyxl.Workbook().save(path)
    with pytest.raises(InputError, match="is empty"):
        load(path)


@pytest.mark.parametrize("empty_row", [",", "NaN,NaN", "NA,NA", "-999,-999", '"",""', " , "])
@pytest.mark.parametrize("index", [0, 1, 300, 400])
def test_prediction_has_a_row_for_each_line_that_is_not_blank(tmp_path, empty_row, index):
    lines = [f"{row},1" for row in range(400)]
    lines.insert(index, empty_row)
    x = read_for_prediction(write_bytes(tmp_path, "\n".join(["a,b", "", *lines, "", "  ", ""])), ("a", "b"))
    np.testing.assert_array_equal(x[:, 0], np.insert(np.arange(400.0), index, np.nan))


def test_training_keeps_a_row_of_na_and_skips_a_row_of_separators(tmp_path):
    signal = write_bytes(tmp_path, "a,b\n1,2\nNA,NA\n,\n3,4\n")
    events = load(signal=(str(signal),), background=(str(write_bytes(tmp_path, "a,b\n5,6\n", "b.csv")),))
    np.testing.assert_array_equal(events.x[:, 0], [1, np.nan, 3, 5])
    assert events.entry.tolist() == [0, 1, 3, 0]


@pytest.mark.parametrize("content", ["a\n1.5\n\n2\n", 'a\r\n1.5\r\n""\r\n2', "a\n1,5\n\n2\n"])
def test_single_column_is_read_with_its_missing_values(tmp_path, content):
    np.testing.assert_array_equal(read_for_prediction(write_bytes(tmp_path, content), ("a",)), [[1.5], [np.nan], [2]])


def test_first_row_of_a_sorted_text_table_is_not_a_second_header(tmp_path):
    path = write_bytes(tmp_path, "a,b\nhigh,east\n" + "low,west\n" * 20)
    assert read_for_prediction(path, ("a",), {"a": ["high", "low"]})[:, 0].tolist() == [0] + [1] * 20


@pytest.mark.parametrize("broken_lines", [[3], [500], [500, 800], [1001]])
@pytest.mark.parametrize("template", ['{},1,"cut', '"{},1,ok'])
@pytest.mark.parametrize("block_bytes", [2048, 1 << 20])
def test_unclosed_quote_raises_with_its_line(tmp_path, monkeypatch, broken_lines, template, block_bytes):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", block_bytes)
    lines = [template.format(line) if line in broken_lines else f"{line},{line % 2},ok" for line in range(2, 1002)]
    with pytest.raises(InputError, match=f"line {broken_lines[0]}: a quote is not closed"):
        load(write_bytes(tmp_path, "\n".join(["a,label,note", *lines, ""])), drop=("note",))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-16-le"])
def test_unicode_is_decoded_whatever_the_sample_holds(tmp_path, monkeypatch, encoding):
    monkeypatch.setattr(delimited, "_HEAD_BYTES", 301)
    content = FRAME.assign(kind=["A+"] * 30 + ["A−"] * 30).to_csv(index=False)
    assert load(write_bytes(tmp_path, content.encode(encoding))).schema.levels == {"kind": ["A+", "A−"]}


def test_long_cell_is_read_and_a_line_past_the_limit_is_refused_unread(tmp_path):
    notes = ["word " * 40_000 if row == 10 else "text" for row in range(60)]
    assert_clean(load(write_bytes(tmp_path, FRAME.assign(note=notes).to_csv(index=False)), drop=("note",)))

    path = write_bytes(tmp_path, gzip.compress(CLEAN.encode()) + gzip.compress(b"0" * limits.LINE_BYTES) * 50)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="line 62 is longer than the limit, 2,097,152 bytes"):
            load(path)
        assert tracemalloc.get_traced_memory()[1] < 10 * limits.LINE_BYTES
    finally:
        tracemalloc.stop()


def test_quote_left_open_by_a_truncated_file_raises(tmp_path):
    content = "a,label,note\n" + "1,0,ok\n2,1,ok\n" * 150 + '3,1,"cu'
    with pytest.raises(InputError, match="line 302: a quote is not closed"):
        load(write_bytes(tmp_path, content))


@pytest.mark.parametrize("seed", range(12))
def test_chunked_parsing_agrees_with_pandas(tmp_path, monkeypatch, seed):
    generator = np.random.default_rng(seed)
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", int(generator.integers(64, 300)))
    monkeypatch.setattr(delimited, "batch_rows", lambda columns: 50)
    frame = pd.DataFrame({"a": np.arange(900.0), "note": generator.choice(["é", 'a "b", c'], 900)})
    frame.loc[generator.integers(200, 900, seed % 3 * 2), "note"] = "two\n1,lines"
    line_end = generator.choice(["\n", "\r\n", "\r"])
    content = frame.to_csv(index=False, lineterminator=line_end, quoting=2).removesuffix(line_end * (seed % 2))
    path = write_bytes(tmp_path, content.encode(generator.choice(["utf-8", "utf-16", "cp1252"])))
    levels = sorted(set(frame.note))
    x = read_for_prediction(path, ("a", "note"), {"note": levels})
    assert x.tolist() == np.column_stack([frame.a, frame.note.map(levels.index)]).tolist()
