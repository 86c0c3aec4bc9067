"""Expressions stored in formats 1 and 2 keep their values. The expected ones come from the format 2 evaluator."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from benchmarks.root_expressions import build_rows, build_table
from higgs_tune.data.expression_migration import migrate_expression, migrate_selection, migrate_weight
from higgs_tune.data.operands import add_defined_columns, select_rows
from higgs_tune.data.schema import Schema
from higgs_tune.models.kinematics import derived_features, find_objects


def test_random_expressions_keep_their_values_and_selections():
    header, *results = map(json.loads, Path(__file__).with_name("format2_expressions.jsonl").read_text().splitlines())
    rows = build_rows(build_table(header["columns"]))
    for result in results:
        text = result["text"]
        expected = np.array(result["values"], float)
        add_defined_columns(rows, {"defined": migrate_expression(text)})
        values = rows.columns["defined"].to_numpy(zero_copy_only=False)
        np.testing.assert_allclose(values, np.where(np.isinf(expected), np.nan, expected), 1e-9, err_msg=text)
        indices, _ = select_rows(migrate_selection(text), rows)
        assert indices.tolist() == np.flatnonzero(abs(expected) > 0).tolist(), text


def test_schema_of_format_2_keeps_its_features():
    defines = {"odd": "event % 2", "part": "x % 2 * 3", "lead": "Max$(pt)", "layers": "Length$(hits)"}
    saved = {"features": list(defines), "missing": "-999", "defines": defines, "where": "x < 3"}
    table = pa.table({"event": [2**60 + 1, 4], "x": [2.5, -999], "pt": [[], [7.0]], "hits": [[[1.0, 2.0]], []]})
    schema = Schema.from_json(saved, format_version=2)
    np.testing.assert_array_equal(schema.matrix(table), [[1, 1.5, np.nan, 1], [0, np.nan, 7, 0]])
    assert select_rows(schema.where, build_rows(table))[0].tolist() == [0]
    assert Schema.from_json(schema.to_json(), format_version=3) == schema


@pytest.mark.parametrize("weight", ["w", "mc*xsec/sum * `x y`", "(a*2) * (b)", "weight (pb)", "x sec", "50%"])
def test_weight_with_unchanged_meaning_keeps_its_text(weight):
    assert migrate_weight(weight) == weight


def test_weight_with_changed_meaning_is_rewritten():
    assert migrate_weight("w % 2") == "fmod(w, 2)"


def test_derived_kinematic_features_need_no_migration():
    features = ["a_pt", "a_eta", "a_phi", "b_pt", "b_eta", "b_phi", "met", "met_phi", "m_ab", "m_cd"]
    expressions = list(derived_features(features, find_objects(features), np.pi).values())
    assert len(expressions) == 9
    assert list(map(migrate_expression, expressions)) == expressions
