"""Rewrites the expressions that formats 1 and 2 store, so that they keep their values."""

from functools import cache
from typing import Any

from higgs_tune.data.expressions import TERMINALS, Column, parse
from higgs_tune.errors import InputError

# Formats 1 and 2 follow the precedence of C++, with ^ as a right-associative power.
_GRAMMAR = rf"""
?start: either | either "?" start ":" start -> choice
!?either: both | either "||" both -> binary
!?both: bit_or | both "&&" bit_or -> binary
!?bit_or: bit_and | bit_or "|" bit_and -> binary
!?bit_and: equality | bit_and "&" equality -> binary
!?equality: order | equality ("==" | "!=") order -> binary
!?order: sum | sum ("<" | "<=" | ">" | ">=") sum -> binary
!?sum: product | sum ("+" | "-") product -> binary
!?product: signed | product ("*" | "/" | "%") signed -> binary
!?signed: power | ("+" | "-" | "!") signed -> unary
!?power: atom | atom ("^" | "**") signed -> binary
?atom: NUMBER | TEXT | NAME | QUOTED | "(" start ")"
    | atom "[" start "]" -> element | NAME "(" (start ("," start)*)? ")" -> call
{TERMINALS}
"""


def migrate_expression(text: str) -> str:
    """Return an expression with the values that `text`, a define, has in formats 1 and 2."""
    migrated = _rewrite(text)
    return text if _is_unchanged(text, migrated) else migrated


def migrate_selection(where: str) -> str:
    """Return a selection that passes the rows that `where` passes in formats 1 and 2."""
    return f"Strict$({migrate_expression(where)})"


def migrate_weight(weight: str) -> str:
    """As `migrate_expression`, for a run's weight, which may be a column's name without backticks."""
    from lark import UnexpectedInput

    try:
        return migrate_expression(weight)
    except UnexpectedInput, InputError:
        return weight


def _is_unchanged(text: str, migrated: str) -> bool:
    migrated_tree = parse(migrated)
    try:
        return parse(text) == migrated_tree
    except InputError:  # a chain of comparisons now needs parentheses
        return False


@cache
def _build_parser() -> Any:
    from lark import Lark

    return Lark(_GRAMMAR, parser="lalr", transformer=_Rewriter())


def _rewrite(text: str) -> str:
    return str(_build_parser().parse(text))


class _Operation(str):
    """Text that needs parentheses to be an operand."""


def _parenthesize(text: str) -> str:
    return f"({text})" if isinstance(text, _Operation) else text


class _Rewriter:
    """Lark calls the method that a rule of the grammar names, with the rewritten text of the rule's parts."""

    def unary(self, parts: list[str]) -> str:
        operator, operand = parts
        return _Operation(f"{operator}{_parenthesize(operand)}")

    def binary(self, parts: list[str]) -> str:
        left, operator, right = parts
        if operator == "%":  # did not truncate its operands
            return f"fmod({left}, {right})"
        operation = _Operation(f"{_parenthesize(left)} {operator} {_parenthesize(right)}")
        return f"int({operation})" if operator in ("&", "|") else operation  # bit operators were signed

    def choice(self, parts: list[str]) -> str:
        return _Operation("{} ? {} : {}".format(*map(_parenthesize, parts)))

    def element(self, parts: list[str]) -> str:
        lists, index = parts
        return f"{_parenthesize(lists)}[{index}]"

    def call(self, parts: list[str]) -> str:
        name, *arguments = parts
        function = name.split("::")[-1].lower()
        argument_text = ", ".join(arguments)
        text = f"{name}({argument_text})"
        if function == "round":  # rounded halves to even
            return f"TMath::Nint({argument_text})"
        if function == "length$" and isinstance(parse(argument_text), Column):  # counted the outermost list only
            return f"@{argument_text}.size()"
        if function == "sum$":  # was missing if any element was
            return _Operation(f"Sum$(IsNaN({argument_text})) ? TMath::QuietNaN() : {text}")
        if function in ("min$", "max$"):  # were missing for an empty list
            return _Operation(f"Length$({argument_text}) ? {text} : TMath::QuietNaN()")
        return text
