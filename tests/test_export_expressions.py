"""Expressions have the same values in an ONNX graph as in NumPy."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from benchmarks.root_expressions import build_rows, build_table
from higgs_tune.data.expression_integers import get_reals
from higgs_tune.data.expressions import column_names, parse
from higgs_tune.data.functions import ELEMENTWISE, SELECTION_OVERRIDES
from higgs_tune.data.load import load_events
from higgs_tune.data.operands import add_defined_columns, select_rows
from higgs_tune.data.roles import DataOptions
from higgs_tune.data.schema import Schema
from higgs_tune.export.arrays import GraphArray
from higgs_tune.export.columns import Columns
from higgs_tune.export.graph import Graph

_INPUT_DTYPES = {"tensor(double)": float, "tensor(int64)": np.int64, "tensor(uint64)": np.uint64}
_FUNCTIONS = {name: function for name, (_, function) in ELEMENTWISE.items()}
_FUNCTIONS |= {f"{name} in a selection": function for name, function in SELECTION_OVERRIDES.items()}


def run_graph(graph, outputs, columns):
    """Feed the lists in `columns` to `graph`, padding each column of lists to its own width."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph.model(outputs).SerializeToString(), options)
    feeds = {}
    for declared in session.get_inputs():
        cells = columns[declared.name]
        if len(declared.shape) == 2:
            cells = [cell if isinstance(cell, list) else [cell] for cell in cells]
            width = max(map(len, cells))
            cells = [cell + [np.nan] * (width - len(cell)) for cell in cells]
        feeds[declared.name] = np.array(cells, _INPUT_DTYPES[declared.type])
    return session.run(list(outputs), feeds)


@pytest.mark.parametrize("name", _FUNCTIONS)
def test_every_function_agrees_with_numpy(name):
    argument_count, _ = ELEMENTWISE[name.split()[0]]
    edges = np.array([np.nan, 0, -0.0, 1, -1, 0.5, -2.5, 2, 8, 63, 64, 1000, -1000, 1e-9, -1e-9, 37.25])
    if name in ("%", "&", "|", "<<", ">>", "int"):
        edges = np.append(edges, [np.inf, 1e30, 2.0**64, 1.5e19, 2.0**63, -(2.0**63), -1.5e19])
    columns = {
        f"v{index}": np.append(grid, np.random.default_rng(index).normal(0, 2, 200))
        for index, grid in enumerate(np.meshgrid(*[edges] * argument_count))
    }
    graph = Graph()
    result = _FUNCTIONS[name](*(GraphArray(graph.input(input_name, float, ["rows"])) for input_name in columns))
    (actual,) = run_graph(graph, {"out": get_reals(result).tensor}, columns)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(actual, get_reals(_FUNCTIONS[name](*columns.values())), 1e-12, 1e-15)


def assert_graph_agrees(text, table):
    rows = build_rows(table)
    add_defined_columns(rows, {"defined": text})
    expected_values = rows.columns["defined"].to_numpy(zero_copy_only=False)
    expected_indices, _ = select_rows(text, rows)

    operand_types = rows.rules.operand_types
    schema = Schema(("defined",), "float64", "-999", defines={"defined": text}, where=text, operand_types=operand_types)
    graph = Graph()
    columns = Columns(graph, schema, None)
    outputs = {"values": columns.number("defined"), "passes": columns.expressions.compile_selection(text)}
    values, passes = run_graph(graph, outputs, table.to_pydict())
    np.testing.assert_allclose(values, expected_values, 1e-9, 1e-12, err_msg=text)
    assert np.flatnonzero(passes).tolist() == expected_indices.tolist(), text


def test_random_expressions_agree_with_numpy():
    header, *results = map(json.loads, Path(__file__).with_name("root_expressions.jsonl").read_text().splitlines())
    table = build_table(header["columns"])
    for result in results[::6]:
        if column_names(parse(result["text"])):
            assert_graph_agrees(result["text"], table)


@pytest.mark.parametrize(
    "text",
    [
        "trigger & 3",
        "trigger >> 62 << 1",
        "trigger % 10 + fmod(trigger, 7) + offset % 10",
        "trigger == 0x8000000000000002",
        "offset > -9223372036854775807",
        "int(trigger) == -1",
        "(cut > 0 ? trigger : offset) & 1",
        "Sum$(trigger >> other & 1)",
        "Sum$(pt * other) + Length$(pt * other)",
        "Max$(pt * cut)",
        "pt[1] + @pt.size()",
        "Min$(pt) + Sum$(pt < 5)",
    ],
)
def test_wide_integers_and_lists_agree_with_numpy(text):
    columns = {
        "trigger": pa.array([2**64 - 1, 2**63 + 2, 2**63 + 3, 5], pa.uint64()),
        "offset": [-(2**63), -999, 2**63 - 1, -(2**63) + 1],
        "cut": [1.0, -1.0, None, 2.0],
        "pt": [[50.0, 20.0, -999], [], [7.0], [None, 4.0]],
        "other": [[2.0], [1.0], [], [0.0]],
    }
    assert_graph_agrees(text, pa.table(columns))


def test_input_is_an_integer_only_where_a_double_would_round_it(tmp_path):
    indices = np.arange(40, dtype=np.uint64)
    table = pa.table({"trigger": indices + 2**63, "flags": indices, "time": indices + 2**60, "label": indices % 4 // 2})
    pq.write_table(table, tmp_path / "events.parquet")
    defines = ("fired=(trigger & 1) + (flags & 4) + (time > 5)",)
    events = load_events(DataOptions((str(tmp_path / "events.parquet"),), define=defines, features=("fired",)))
    graph = Graph()
    columns = Columns(graph, events.schema, None)
    dtypes = {name: tensor.dtype for name, tensor in columns.inputs.items()}
    assert dtypes == {"trigger": np.uint64, "flags": float, "time": float}
    (values,) = run_graph(graph, {"x": columns.matrix().along("Reshape", -1)}, table.to_pydict())
    assert np.array_equal(values, events.x[:, 0])


def test_chain_of_defines_is_compiled_once_per_column():
    defines = {"d0": "a"} | {f"d{index + 1}": f"d{index} + d{index}" for index in range(500)}
    graph = Graph()
    columns = Columns(graph, Schema(("d500",), "float64", defines=defines), None)
    assert run_graph(graph, {"x": columns.number("d500")}, {"a": [1.0]})[0].tolist() == [2.0**500]
