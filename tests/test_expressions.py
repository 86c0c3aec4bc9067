"""Expressions as defined columns and as selections, and their agreement with ROOT's TTree::Draw."""

import json
import math
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest

from benchmarks.root_expressions import build_rows, build_table, find_mismatches
from higgs_tune.data.expressions import column_names, parse, renamed
from higgs_tune.data.load import load_events
from higgs_tune.data.operands import add_defined_columns, select_rows
from higgs_tune.data.roles import DataOptions
from higgs_tune.errors import InputError

NAN = np.nan
TABLE = pa.table(
    {
        "a": [1.0, -2.0, None],
        "n": [2, 0, 1],
        "mass": [91.0, -999.0, 125.0],
        "missing pt": [10.0, 20.0, 30.0],
        "event": [2**60 + 1, 2**60 + 2, 7],
        "offset": [-(2**63), None, 2**63 - 1],
        "trigger": pa.array([2**64 - 1, 2**63 + 2, None], pa.uint64()),
        "kind": ["ee", "mm", None],
        "pt": [[50.0, 20.0], [], [40.0]],
        "tag": [[0.9, -999], [], [None]],
        "other": [[1.0], [1.0], [2.0, 3.0]],
        "masks": pa.array([[2**63 + 1, 2], [], [2**63]], pa.list_(pa.uint64())),
        "hits": [[[1.0], [2.0, 3.0]], [], [[4.0]]],
    }
)
DEFINED_VALUES = {
    "n >= 1 && `missing pt` > 15": [0, 0, 1],
    "a > 0": [1, 0, NAN],
    "!(a > 0)": [0, 1, NAN],
    "a > 0 || n == 1": [1, 0, 1],
    "a > 0 && n == 2": [1, 0, 0],
    "a > 0 && n == 1": [0, 0, NAN],
    "mass < 100": [1, NAN, 0],
    "-a^2 + 2**3**0": [0, -3, NAN],
    "a^0": [1, 1, NAN],
    "n/4 - 1 - 1": [-1.5, -2, -1.75],
    "1/n": [0.5, NAN, 1],
    "sqrt(a)": [1, NAN, NAN],
    "event % 2": [1, 0, 1],
    "event % n": [1, NAN, 0],
    "(a * 3.5) % 2.9": [1, -1, NAN],
    "fmod(a * 3.5, 2)": [1.5, -1, NAN],
    "fmod(event, 4)": [1, 2, 3],
    "int(a * 0.75)": [0, -1, NAN],
    "round(n + 0.5) + 10 * TMath::Nint(n + 0.5)": [23, 1, 22],
    "event == 1152921504606846977": [1, 0, 0],
    "(event & 2) != 0": [0, 1, 1],
    "trigger & 3": [3, 2, NAN],
    "trigger >> 62": [3, 2, NAN],
    "trigger % 10": [5, 0, NAN],
    "trigger == 18446744073709551615": [1, 0, NAN],
    "trigger > 0x8000000000000001": [1, 1, NAN],
    "trigger == 0xFFFFFFFFFFFFFFFE": [0, 0, NAN],
    "(trigger & (1 << 63 | 1)) == 0x8000000000000001": [1, 0, NAN],
    "(n ? trigger : event) & 7": [7, 2, NAN],
    "int(trigger) == -1": [1, 0, NAN],
    "offset % 10": [-8, NAN, 7],
    "offset > -9223372036854775807": [0, NAN, 1],
    "offset < 9223372036854775808": [1, NAN, 1],
    "1 << (n + 62) > 0": [NAN, 1, 1],
    "(a * 1e30) & 1": [NAN, NAN, NAN],
    "masks[0] & 1": [1, NAN, 0],
    "Sum$(masks & 3)": [3, 0, 0],
    "TMath::Abs(a) + fabs(a) + std::max(n, 1)": [4, 5, NAN],
    "TMath::Pi()": [math.pi] * 3,
    "TVector2::Phi_mpi_pi(n * 2)": [4 - math.tau, 0, 2],
    "a > 0 ? n : 5": [2, 5, NAN],
    "TMath::IsNaN(a) == true": [0, 0, 1],
    'kind == "ee"': [1, 0, NAN],
    "kind != 'ee'": [0, 1, NAN],
    "pt[0]": [50, NAN, 40],
    "pt[1]/`missing pt`": [2, NAN, NAN],
    "pt[n - 1]": [20, NAN, 40],
    "pt[a]": [20, NAN, NAN],
    "n > 1 ? pt[1] : 0": [20, 0, 0],
    "Alt$(pt[1], 0)": [20, 0, 0],
    "Sum$(pt > 30)": [1, 0, 1],
    "Sum$(pt * n)": [140, 0, 40],
    "Sum$(pt * other)": [50, 0, 80],
    "Max$(pt) - Min$(pt) + Length$(pt)": [32, 0, 1],
    "Sum$(tag > 0.5)": [1, 0, 0],
    "Min$(tag)": [0.9, 0, NAN],
    "hits[1][1]": [3, NAN, NAN],
    "Sum$(hits[0])": [1, 0, 4],
    "Sum$(hits) + 10 * Length$(hits) + 100 * @hits.size()": [236, 0, 114],
}
# The rows that pass, and the number of rows that a missing value removed.
SELECTIONS = {
    "mass < 100": ([0, 1], 0),
    "mass > 100": ([2], 1),
    "mass == -999": ([1], 0),
    "mass != -999": ([0, 2], 1),
    "IsNaN(mass) || IsNaN(a)": ([1, 2], 0),
    "IsNaN(pt[1])": ([1, 2], 0),
    "Alt$(mass, 0) == 0": ([1], 0),
    "Strict$(mass < 100)": ([0], 1),
    "a": ([0, 1], 1),
    "a != 1": ([1], 1),
    "!(a > 0)": ([1], 1),
    "a > 0 || n == 1": ([0, 2], 0),
    "a > 0 && n == 2": ([0], 0),
    "n < 2 || pt[1] > 10": ([0], 2),
    "n < 2 || Alt$(pt[1], 0) > 10": ([0, 1, 2], 0),
    "n == 2 && pt[1] > 10": ([0], 0),
    "pt[n - 1]": ([0, 2], 1),
    "Max$(pt) < 45": ([1, 2], 0),
    "Min$(tag) < 0": ([0], 1),
    "1/n < 0.6 && sqrt(a) > 0": ([0, 1], 0),
    "TMath::Sqrt(a) > 0": ([0], 2),
    "trigger & 1": ([0], 1),
    "trigger >> 63 > 0": ([0, 1], 1),
    # TTreeFormula computes 49 * (1 / 49), which is below 1, and 0.1 + (0.2 - 0.3).
    "49 * n / 49 >= n": ([1], 0),
    "(49 * n) / 49 >= n": ([0, 1, 2], 0),
    "n * 0.1 + 0.2 - 0.3 > 4e-17": ([0], 0),
    "1": ([0, 1, 2], 0),
}


def evaluate_define(text):
    rows = build_rows(TABLE)
    add_defined_columns(rows, {"defined": text})
    return rows.columns["defined"]


@pytest.mark.parametrize("text", DEFINED_VALUES)
def test_defined_values(text):
    np.testing.assert_allclose(evaluate_define(text).to_numpy(zero_copy_only=False), DEFINED_VALUES[text])


def test_defined_integers_are_exact():
    assert evaluate_define("trigger | 1").to_pylist() == [2**64 - 1, 2**63 + 3, None]
    assert evaluate_define("Alt$(offset, 5)").to_pylist() == [-(2**63), 5, 2**63 - 1]


@pytest.mark.parametrize("text", SELECTIONS)
def test_selected_rows_and_missing_count(text):
    indices, missing_count = select_rows(text, build_rows(TABLE))
    assert (indices.tolist(), missing_count) == SELECTIONS[text]


def test_random_expressions_agree_with_root():
    header, *results = map(json.loads, Path(__file__).with_name("root_expressions.jsonl").read_text().splitlines())
    rows = build_rows(build_table(header["columns"]))
    assert len(results) >= 300
    assert [result["text"] for result in results if find_mismatches(result["text"], result, rows).any()] == []


def test_random_arithmetic_agrees_with_python():
    generator = np.random.default_rng(0)
    for _ in range(200):
        numbers = generator.integers(1, 9, 6).tolist()
        operations = list(zip(generator.choice(list("+-*/"), 5), numbers[1:], strict=True))
        terms = [numbers[0]]
        for operator, number in operations:
            if operator in "+-":
                terms.append(number if operator == "+" else -number)
            else:
                terms[-1] *= number if operator == "*" else 1 / number
        text = str(numbers[0]) + "".join(f"{operator}{number}" for operator, number in operations)
        assert evaluate_define(text)[0].as_py() == pytest.approx(sum(terms))


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize(
    ("where", "predicate"),
    [
        ("trigger & 1", lambda value: value & 1),
        ("forwarded % 3", lambda value: value % 3),
        ("(high_bits & 1) == 0", lambda value: not value >> 1 & 1),
        ("trigger > 9223372036854775828", lambda value: value > 2**63 + 20),
    ],
    ids=range(4),
)
def test_uint64_masks_are_exact_in_files(tmp_path, suffix, where, predicate):
    triggers = [None, 3, *(2**63 + index for index in range(60)), 2**64 - 1]
    table = pa.table({"trigger": pa.array(triggers, pa.uint64()), "x": range(63), "label": np.arange(63) % 5 // 3})
    path = tmp_path / f"events.{suffix}"
    (pyarrow.csv.write_csv if suffix == "csv" else pyarrow.parquet.write_table)(table, path)
    defines = "forwarded=x >= 0 ? trigger : 0", "high_bits=trigger >> 1"
    events = load_events(DataOptions((str(path),), where=where, define=defines, features=("x",)))
    assert events.entry.tolist() == [index for index, value in enumerate(triggers) if value and predicate(value)]
    assert events.origin.rows_undecided == 1


@pytest.mark.parametrize("where", ["mass == -999", "mass < 0"])
def test_marker_in_csv_is_a_number_in_selections(tmp_path, where):
    cells = ["-999", "-999.0", "", "91.5"] * 10
    path = tmp_path / "events.csv"
    path.write_text("mass,x,label\n" + "".join(f"{cell},{index},{index % 2}\n" for index, cell in enumerate(cells)))
    events = load_events(DataOptions((str(path),), where=where))
    assert events.entry.tolist() == [index for index in range(40) if index % 4 < 2]
    assert events.origin.rows_undecided == 10


def test_columns_are_listed_once_and_in_order():
    assert column_names(parse("met.px*b + sqrt(`c d`[class]) - b")) == ["met.px", "b", "c d", "class"]


def test_renaming_covers_list_sizes():
    names = {"jet.pt": "Jet pt", "a b": "c"}
    assert renamed("@jet.pt.size() > @`a b`.size()", names) == "@`Jet pt`.size() > @c.size()"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a >", "ends too soon"),
        ("a = 1", "'= 1' is not expected"),
        ("a > 1 and n", "'and n' is not expected"),
        ("0 < a < 1", "'< 1' is not expected"),
        ("a > 0 == n", "'== n' is not expected"),
        ("__import__('os')", "no function __import__"),
        ("sqrt(a, n)", "takes 1 argument, not 2"),
        ("a + 'x'", "only be compared"),
        ("pt > 30", "a list for each row"),
        ("a[0]", "needs a list"),
        ("Sum$(hits > 0)", "needs an index"),
        ("n & 0x10000000000000000", "more than 64 bits"),
        ("-" * 2000 + "a", "depth of an expression"),
        ("a+" * 9000 + "a", "length of an expression"),
    ],
    ids=lambda value: value[:20],
)
def test_invalid_expression_raises(text, message):
    with pytest.raises(InputError, match=message):
        evaluate_define(text)


def test_deepest_expression_is_evaluated():
    assert select_rows("*".join(["n"] * 200), build_rows(TABLE))[0].tolist() == [0, 2]
    assert select_rows("Strict$(" * 199 + "n" + ")" * 199, build_rows(TABLE))[0].tolist() == [0, 2]
