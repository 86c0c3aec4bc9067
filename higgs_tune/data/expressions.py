"""Parses expressions in the syntax of ROOT's TTreeFormula to a small tree. No text is run as Python."""

import math
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from higgs_tune.data.expression_integers import MAX_EXACT_DOUBLE
from higgs_tune.data.functions import BIT_OPERATORS, COMPARISONS, ELEMENTWISE, LIST_FUNCTIONS
from higgs_tune.errors import InputError, listing
from higgs_tune.limits import refuse_above

MOST_CHARACTERS = 10_000
MOST_DEPTH = 200  # operations within operations


@dataclass(frozen=True)
class Number:
    value: int | float


@dataclass(frozen=True)
class String:
    value: str


@dataclass(frozen=True)
class Column:
    name: str


@dataclass(frozen=True)
class Call:
    function: str  # a key of ELEMENTWISE or LIST_FUNCTIONS
    arguments: tuple[Node, ...]
    is_parenthesized: bool = field(default=False, compare=False)


Node = Number | String | Column | Call


_ARGUMENT_COUNTS = {name: count for name, (count, _) in ELEMENTWISE.items()} | LIST_FUNCTIONS
_ALIASES = {"fabs": "abs", "power": "pow", "^": "pow", "**": "pow"}
_CONSTANTS = {"pi": math.pi, "twopi": math.tau, "piover2": math.pi / 2, "e": math.e, "quietnan": math.nan}
_TRUTHS = {"true": 1, "false": 0, "kTRUE": 1, "kFALSE": 0}
_PLAIN_NAME = r"[^\W\d]\w*(\.\w+)*"
_LOOSER_OPERATORS = {"*": "*", "/": "*", "-": "+"}
_INTEGER_FUNCTIONS = ("%", "fmod", "int", "==", "!=", *BIT_OPERATORS)

TERMINALS = rf"""
NAME: /(\w+::)*{_PLAIN_NAME}\$?/
QUOTED: /`[^`]+`/
TEXT: /"[^"]*"|'[^']*'/
%import common.NUMBER
%ignore /\s+/
"""
# Precedence and associativity are TTreeFormula's, except for what `regroup_like_root` changes.
_GRAMMAR = rf"""
?start: either | either "?" start ":" start -> choice
!?either: both | either "||" both -> binary
!?both: bit_or | both "&&" bit_or -> binary
!?bit_or: bit_and | bit_or "|" bit_and -> binary
!?bit_and: comparison | bit_and "&" comparison -> binary
!?comparison: sum | sum ("==" | "!=" | "<" | "<=" | ">" | ">=") sum -> binary
!?sum: signed{{modulo}} | sum ("+" | "-") signed{{modulo}} -> binary
!?modulo: right_shift | right_shift "%" signed{{modulo}} -> binary
!?right_shift: left_shift | left_shift ">>" right_shift -> binary
!?left_shift: product | product "<<" left_shift -> binary
!?product: power | product ("*" | "/") signed{{power}} -> binary
!?power: negation | power ("^" | "**") signed{{negation}} -> binary
!?negation: atom | "!" signed{{negation}} -> unary
!?signed{{operand}}: operand | ("+" | "-") signed{{operand}} -> unary
?atom: NUMBER -> number | HEXADECIMAL -> number | TEXT -> text | NAME -> name | QUOTED -> quoted | SIZE -> size
    | "(" start ")" -> group | atom "[" start "]" -> element | NAME "(" (start ("," start)*)? ")" -> call
HEXADECIMAL.2: /0x[0-9a-f]+/i
SIZE: /@({_PLAIN_NAME}|`[^`]+`)\.size\(\)/
{TERMINALS}
"""


class _Builder:
    """Lark calls the method that a rule of the grammar names, with the rule's parts."""

    def number(self, parts: list) -> Node:
        (literal,) = parts
        if literal.type == "HEXADECIMAL":
            if int(literal, 16) >= 2**64:
                raise InputError(f"the literal {literal} has more than 64 bits")
            return Number(int(literal, 16))
        is_exact = literal.isdigit() and len(literal) <= 20 and int(literal) < 2**64
        return Number(int(literal) if is_exact else float(literal))

    def text(self, parts: list) -> Node:
        return String(parts[0][1:-1])

    def name(self, parts: list) -> Node:
        return Number(_TRUTHS[parts[0]]) if parts[0] in _TRUTHS else Column(str(parts[0]))

    def quoted(self, parts: list) -> Node:
        return Column(parts[0][1:-1])

    def size(self, parts: list) -> Node:
        return call("@size", Column(parts[0].removeprefix("@").removesuffix(".size()").strip("`")))

    def group(self, parts: list) -> Node:
        (node,) = parts
        return replace(node, is_parenthesized=True) if isinstance(node, Call) else node

    def unary(self, parts: list) -> Node:
        mark, operand = parts
        return operand if mark == "+" else call("negative" if mark == "-" else "!", operand)

    def binary(self, parts: list) -> Node:
        left, mark, right = parts
        return call(str(mark), left, right)

    def choice(self, parts: list) -> Node:
        return call("?:", *parts)

    def element(self, parts: list) -> Node:
        return call("[]", *parts)

    def call(self, parts: list) -> Node:
        spelt, *arguments = parts
        function = spelt.split("::")[-1].lower()
        if function in _CONSTANTS and not arguments:
            return Number(_CONSTANTS[function])
        if function not in _ARGUMENT_COUNTS and function not in _ALIASES:
            known = sorted(name for name in _ARGUMENT_COUNTS if name[0].islower())
            raise InputError(f"there is no function {spelt}; there are {listing(known, len(known))}")
        if "::" in spelt and f"TMath::{function}" in ELEMENTWISE:
            function = f"TMath::{function}"
        return call(function, *arguments)


def call(function: str, *arguments: Node) -> Call:
    function = _ALIASES.get(function, function)
    expected = _ARGUMENT_COUNTS[function]
    if len(arguments) != expected:
        raise InputError(f"{function} takes {expected} argument{'s' * (expected > 1)}, not {len(arguments)}")
    kinds = {type(argument) for argument in arguments}
    if String in kinds and (function not in ("==", "!=") or Column not in kinds):
        raise InputError("text in quotes can only be compared with a column, by == or !=")
    return Call(function, arguments)


@cache
def _parser() -> Any:
    from lark import Lark

    return Lark(_GRAMMAR, parser="lalr", transformer=_Builder())


@cache
def parse(text: str) -> Node:
    if re.fullmatch(_PLAIN_NAME, text) and text not in _TRUTHS:
        return Column(text)
    from lark import UnexpectedInput

    refuse_above(MOST_CHARACTERS, len(text), "the length of an expression")
    try:
        tree: Node = _parser().parse(text)
    except UnexpectedInput as error:
        ended = getattr(error, "token", None) == ""
        fault = "it ends too soon" if ended else f"{text[error.pos_in_stream :][:20]!r} is not expected there"
        raise InputError(
            f"{text!r} is not an expression: {fault}; write it like nJet >= 2 && `missing pt` > 30"
        ) from None
    except InputError as error:
        raise InputError(f"in {text!r}, {error}") from None
    if isinstance(tree, String):
        raise InputError(f"{text} is text, not an expression; leave out the inner quotes")
    refuse_above(MOST_DEPTH, max(depth for _, depth in _walk(tree)), "the depth of an expression")
    return tree


def regroup_like_root(node: Call) -> Call:
    """Group a*b*c as a*(b*c), a*b/c as a*(b/c) and a+b-c as a+(b-c), so that they round as in TTreeFormula."""
    if node.function not in _LOOSER_OPERATORS:
        return node
    left, right = node.arguments
    if isinstance(left, Call) and not left.is_parenthesized:
        left = regroup_like_root(left)
        if left.function == _LOOSER_OPERATORS[node.function]:
            first, rest = left.arguments
            return Call(left.function, (first, Call(node.function, (rest, right))))
    return Call(node.function, (left, right))


def quoted(name: str) -> str:
    """A column's name as an expression."""
    return name if re.fullmatch(_PLAIN_NAME, name) and name not in _TRUTHS else f"`{name}`"


def renamed(text: str, names: Mapping[str, str]) -> str:
    """An expression with other names for its columns."""

    def rename(token: re.Match) -> str:
        name = token[0].strip("`")
        return quoted(names[name]) if name in names and not text[token.end() :].lstrip().startswith("(") else token[0]

    return re.sub(r"""`[^`]+`|"[^"]*"|'[^']*'|(?<=@)[\w.]+(?=\.size\(\))|[\w.$]+(::[\w.]+)*""", rename, text)


def _walk(tree: Node) -> Iterator[tuple[Node, int]]:
    waiting = [(tree, 0)]
    while waiting:
        node, depth = waiting.pop()
        yield node, depth
        if isinstance(node, Call):
            waiting += [(argument, depth + 1) for argument in reversed(node.arguments)]


def column_names(tree: Node) -> list[str]:
    return list(dict.fromkeys(node.name for node, _ in _walk(tree) if isinstance(node, Column)))


def collect_functions(tree: Node) -> set[str]:
    return {node.function for node, _ in _walk(tree) if isinstance(node, Call)}


def text_columns(tree: Node) -> set[str]:
    """The columns that are compared with text."""
    names: set[str] = set()
    for node, _ in _walk(tree):
        if isinstance(node, Call) and any(isinstance(argument, String) for argument in node.arguments):
            names.update(column_names(node))
    return names


def find_integer_columns(trees: Collection[Node]) -> set[str]:
    """Return the columns whose last digit can change a result, however large the number is."""
    names: set[str] = set()
    for tree in trees:
        for node, _ in _walk(tree):
            if isinstance(node, Call) and _is_exact(node):
                names.update(*map(_find_forwarded_columns, node.arguments))
    if names:  # one of these may be a defined column that forwards another
        names.update(*map(_find_forwarded_columns, trees))
    return names


def _is_exact(node: Call) -> bool:
    if node.function in _INTEGER_FUNCTIONS:
        return True
    if node.function not in COMPARISONS:
        return False
    literals = [child.value for child, _ in _walk(node) if isinstance(child, Number)]
    return any(isinstance(value, int) and value >= MAX_EXACT_DOUBLE for value in literals)


def _find_forwarded_columns(node: Node) -> list[str]:
    """Return the columns whose values `node` can yield without arithmetic."""
    if isinstance(node, Column):
        return [node.name]
    if not isinstance(node, Call) or node.function not in ("?:", "alt$", "strict$", "negative"):
        return []
    return [name for argument in node.arguments for name in _find_forwarded_columns(argument)]
