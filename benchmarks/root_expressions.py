"""Compares random expressions with TTree::Draw, as values and as selections.

    micromamba create -p root-env -c conda-forge root_base
    python -m benchmarks.root_expressions --root-python root-env/bin/python --count 5000

`--save tests/root_expressions.jsonl` stores ROOT's results for the tests.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from higgs_tune.data.expression_evaluator import evaluate_selection
from higgs_tune.data.expression_lists import ShapeError
from higgs_tune.data.expressions import Call, Column, Node, Number, call, parse
from higgs_tune.data.frames import Frame
from higgs_tune.data.operands import RowOperands, select_rows
from higgs_tune.data.rows import Rows, ValueRules
from higgs_tune.data.schema import Schema

ROW_COUNT = 16
COLUMN_TYPES = {
    "mass": pa.float64(),
    "met": pa.float32(),
    "charge": pa.int32(),
    "run": pa.int32(),
    "event": pa.int64(),
    "trigger": pa.uint64(),
    "isolated": pa.bool_(),
    "Jet_pt": pa.list_(pa.float32()),
    "Jet_tag": pa.list_(pa.float32()),
    "Jet_id": pa.list_(pa.int32()),
    "Muon_eta": pa.list_(pa.float64()),
}
_LIST_COLUMNS = [name for name, column_type in COLUMN_TYPES.items() if pa.types.is_list(column_type)]
_SCALAR_COLUMNS = [name for name in COLUMN_TYPES if name not in _LIST_COLUMNS]
_LITERALS = "0 1 2 3 5 30 0.1 0.5 2.5 .3 1e2 2e-1 0x4 0xFF (-999) (-1) TMath::Pi()"
_UNARY_FUNCTIONS = """abs fabs sqrt exp log log2 log10 sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh
floor ceil round int TMath::Abs TMath::Sqrt TMath::Exp TMath::Log TMath::Log10 TMath::ACos TMath::Floor TMath::Nint
TVector2::Phi_mpi_pi"""
_BINARY_FUNCTIONS = "min max pow fmod atan2 hypot TMath::Min TMath::Max TMath::Power TMath::ATan2 TMath::Hypot"
_COMPARISONS = "< <= > >= == !="
_OPERATORS = "+ + - - * * / / % % & | << >> ^ ** && ||"


def generate_columns(generator: random.Random) -> dict[str, list]:
    def draw_column(*choices: float) -> list:
        return generator.choices(choices, k=ROW_COUNT)

    def draw_lists(counts: list[int], *choices: float) -> list[list]:
        return [generator.choices(choices, k=count) for count in counts]

    jet_counts = draw_column(0, 0, 1, 2, 3, 4)
    return {
        "mass": draw_column(-999, -999, 0, 0.5, -2.5, 3.5, 91.25, 125.1),
        "met": draw_column(0, 0.1, 0.3, 2.5, 30, 47.3),
        "charge": draw_column(-2, -1, 0, 1, 2),
        "run": draw_column(1, 2, 3, 4, 5, 7),
        "event": [generator.randrange(10**10) for _ in range(ROW_COUNT)],
        "trigger": [generator.randrange(2**40) for _ in range(ROW_COUNT)],
        "isolated": draw_column(True, False),
        "Jet_pt": draw_lists(jet_counts, 20.5, 30, 31.7, 50, 112.9),
        "Jet_tag": draw_lists(jet_counts, -999, 0, 0.1, 0.5, 0.9),
        "Jet_id": draw_lists(jet_counts, 0, 2, 5, 6),
        "Muon_eta": draw_lists(draw_column(0, 1, 2, 3), -2.4, -0.5, 0, 1, 2.1),
    }


class ExpressionGenerator:
    def __init__(self, generator: random.Random) -> None:
        self._generator = generator

    def generate_expression(self, depth: int, in_list: bool = False) -> str:
        """Return terms joined by operators without parentheses, so that precedence is tested too."""
        operators = self._generator.choices(_OPERATORS.split(), k=self._generator.choice([0, 1, 1, 2, 3]))
        if self._generator.random() < 0.4 and not {"<<", ">>"} & set(operators):
            operators.insert(self._generator.randint(0, len(operators)), self._choose_word(_COMPARISONS))
        text = self._generator.choice(["", "", "", "-"]) + self._generate_term(depth, in_list)
        for operator in operators:
            prefix = self._generator.choice(["", "", "", "", "!", "-" if operator in "*/^<=>" else ""])
            text += f" {operator} {prefix}{self._generate_term(depth, in_list)}"
        return text

    def _choose_word(self, words: str) -> str:
        return self._generator.choice(words.split())

    def _generate_term(self, depth: int, in_list: bool) -> str:
        generator = self._generator
        list_name = generator.choice(_LIST_COLUMNS)
        element = f"{list_name}[{generator.choice([0, 0, 1, 2])}]"
        if depth == 0 or generator.random() < 0.55:
            column = list_name if in_list and generator.random() < 0.7 else generator.choice(_SCALAR_COLUMNS)
            return generator.choices([column, self._choose_word(_LITERALS), element], [5, 4, 1])[0]

        first, second, third = (self.generate_expression(depth - 1, in_list) for _ in range(3))
        reduction = self._choose_word("Sum$ Sum$ Max$ Min$ Length$")
        operator = self._choose_word(f"{_COMPARISONS} + * /")
        return generator.choice(
            [
                f"({first})",
                f"{self._choose_word(_UNARY_FUNCTIONS)}({first})",
                f"{self._choose_word(_UNARY_FUNCTIONS)}({self._generate_term(0, in_list)})",
                f"{self._choose_word(_BINARY_FUNCTIONS)}({first}, {second})",
                f"({first} ? {second} : {third})",
                f"{reduction}({list_name})",
                f"{reduction}({list_name} {operator} ({self.generate_expression(depth - 1, in_list=True)}))",
                f"Alt$({element}, {self._choose_word(_LITERALS)})",
                f"(Length$({list_name}) > 0 ? {list_name}[Length$({list_name}) - 1] : 0)",
            ]
        )


def build_table(columns: dict[str, list]) -> pa.Table:
    return pa.table(columns, pa.schema(COLUMN_TYPES))


def build_rows(table: pa.Table) -> Rows:
    columns = {name: table[name].combine_chunks() for name in table.column_names}
    return Rows(
        Frame(columns, "-999"),
        ValueRules(Schema((), missing="-999")),
        columns,
        np.arange(len(table)),
        range(len(table)),
    )


def find_mismatches(text: str, expected: dict, rows: Rows) -> np.ndarray:
    """Return a mask of the rows whose value or selection differs from ROOT's in `expected`."""
    selection = evaluate_selection(parse(text), RowOperands(rows))
    has_no_value = np.array([value is None for value in expected["values"]])
    values_agree = np.isclose(selection.values, np.array(expected["values"], float), 1e-9, 1e-12) | has_no_value
    entries = np.arange(len(rows))
    selections_agree = np.isin(entries, select_rows(text, rows)[0]) == np.isin(entries, expected["selected"])
    return ~(values_agree & selections_agree & (selection.lacks_element == has_no_value))


def _iterate_nodes(node: Node) -> Iterator[Node]:
    yield node
    if isinstance(node, Call):
        for argument in node.arguments:
            yield from _iterate_nodes(argument)


def find_known_differences(text: str, rows: Rows) -> dict[str, np.ndarray]:
    """Return, for each difference that docs/expressions.md lists, a mask of the rows that meet it in `text`."""
    operands = RowOperands(rows)
    masks: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(len(rows), bool))

    def is_list(node: Node) -> bool:
        try:
            evaluate_selection(node, operands)
        except ShapeError:
            return True
        return False

    def evaluate(node: Node) -> np.ndarray:
        return np.broadcast_to(evaluate_selection(node, operands).values, len(rows))

    def test_any(condition: Node) -> np.ndarray:
        return evaluate(call("sum$", condition) if is_list(condition) else condition) > 0

    nodes = list(_iterate_nodes(parse(text)))
    for node in nodes:
        if not isinstance(node, Call):
            continue
        if is_list(node):
            masks["NaN"] |= evaluate(call("length$", node)) > evaluate(call("sum$", call("==", node, node)))
            lengths = np.array([evaluate(call("length$", child)) for child in node.arguments if is_list(child)])
            masks["lists of different lengths"] |= (lengths.min(axis=0) == 1) & (lengths.max(axis=0) > 1)
        else:
            masks["NaN"] |= np.isnan(evaluate(node)) & ~evaluate_selection(node, operands).lacks_element
        if node.function == "alt$":
            masks["Alt$ of the marker"] |= test_any(call("==", node.arguments[0], Number(-999.0)))
        if node.function in ("%", "fmod", "int", "&", "|", "<<", ">>", "nint"):
            limit = Number(2.0**31 if node.function == "nint" else 2.0**53)
            for value in (node, *node.arguments):
                masks["large integer"] |= test_any(call(">=", call("abs", value), limit))
        if node.function == "?:":
            else_nodes = list(_iterate_nodes(node.arguments[2]))
            columns = [child for child in else_nodes if isinstance(child, Column)]
            masks["stale branch"] |= any(nodes.count(column) > else_nodes.count(column) for column in columns)
    return masks


def draw_in_root(root_python: Path, table: pa.Table, texts: list[str]) -> tuple[str, list[dict | None]]:
    """Return ROOT's version, and the result of `root_draw.draw_expression` for each of `texts`."""
    import awkward
    import uproot

    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "events.root"
        branches = {name: awkward.drop_none(awkward.from_arrow(table[name])) for name in table.column_names}
        with uproot.recreate(path) as file:
            file.mktree("events", {name: array.type.content for name, array in branches.items()}).extend(branches)
        command = [root_python, "-I", Path(__file__).with_name("root_draw.py"), path, "events"]
        output = subprocess.run(command, input=json.dumps(texts), stdout=subprocess.PIPE, text=True, check=True).stdout
    version, *results = map(json.loads, output.splitlines())
    return version, results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--root-python", type=Path, required=True, help="a Python that can import ROOT")
    parser.add_argument("--count", type=int, default=600)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--save", type=Path, help="where to store the results that meet no known difference")
    options = parser.parse_args()

    generator = random.Random(options.seed)
    columns = generate_columns(generator)
    texts: dict[str, None] = {}
    while len(texts) < options.count:
        text = ExpressionGenerator(generator).generate_expression(generator.choice([0, 1, 1, 2]))
        if len(text) <= 120:
            texts[text] = None
    table = build_table(columns)
    rows = build_rows(table)
    version, results = draw_in_root(options.root_python, table, list(texts))

    outcomes: Counter[str] = Counter()
    saved = {}
    for text, expected in zip(texts, results, strict=True):
        if expected is None:
            outcomes["rejected by ROOT, or crashed it"] += 1
            continue
        mismatches = find_mismatches(text, expected, rows)
        differences = find_known_differences(text, rows)
        is_explained = np.any([np.zeros(ROW_COUNT, bool), *differences.values()], axis=0)
        if (mismatches & ~is_explained).any():
            outcomes["unexplained"] += 1
            print(f"{text}: rows {np.flatnonzero(mismatches & ~is_explained).tolist()} differ")
        elif mismatches.any():
            outcomes[next(f"differ: {name}" for name, mask in differences.items() if (mask & mismatches).any())] += 1
        else:
            outcomes["equal"] += 1
            if not is_explained.any():
                saved[text] = expected
    print(f"ROOT {version}, {len(texts):,} expressions on {ROW_COUNT} rows")
    for outcome, count in outcomes.most_common():
        print(f"{count:8,} {outcome}")
    if options.save:
        lines = [{"root": version, "columns": columns}, *({"text": text} | result for text, result in saved.items())]
        options.save.write_text("".join(json.dumps(line, separators=(",", ":")) + "\n" for line in lines))
    sys.exit(1 if outcomes["unexplained"] else 0)


if __name__ == "__main__":
    main()
