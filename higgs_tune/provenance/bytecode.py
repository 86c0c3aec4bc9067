"""A code object's digest and the names that it uses, independent of comments, docstrings, layout and file name."""

import dis
import hashlib
from bisect import bisect_left
from dataclasses import dataclass, field
from inspect import CO_VARARGS, CO_VARKEYWORDS
from types import CodeType
from typing import Any

# Whether the compiler emits these depends on line breaks, or on the rest of the file.
_IGNORED_OPERATIONS = {"NOP", "EXTENDED_ARG", "NOT_TAKEN", "PUSH_NULL"}
_IGNORED_CLASS_ATTRIBUTES = {"__firstlineno__", "__doc__"}
_ATTRIBUTE_OPERATIONS = {"LOAD_ATTR", "LOAD_SUPER_ATTR", "IMPORT_FROM"}


@dataclass
class CodeSummary:
    """Covers nested functions and classes too."""

    digest: str = ""
    global_names: set[str] = field(default_factory=set)
    attribute_names: set[str] = field(default_factory=set)
    strings: set[str] = field(default_factory=set)
    imports: list[tuple[str, tuple[str, ...], int]] = field(default_factory=list)  # name, fromlist, level


def hash_values(*values: Any) -> str:
    """Hash values whose `repr` is the same in every process."""
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:16]


def summarize_code(code: CodeType) -> CodeSummary:
    summary = CodeSummary()
    summary.digest = _hash_code(code, summary)
    return summary


def _hash_code(code: CodeType, summary: CodeSummary) -> str:
    """Return the digest of `code`, and add the names that it uses to `summary`."""
    bytecode = dis.Bytecode(code)
    operations: list[tuple[str, Any]] = []
    offsets: list[int] = []
    jump_indices = []
    for instruction in bytecode:
        if instruction.opname == "STORE_NAME" and instruction.argval in _IGNORED_CLASS_ATTRIBUTES:
            del operations[-1], offsets[-1]
            continue
        if instruction.opcode in dis.hasjump:
            jump_indices.append(len(operations))
        for operation in _normalize_instruction(instruction):
            operations.append(operation)
            offsets.append(instruction.offset)

    _collect_names(operations, summary)
    for index in jump_indices:
        name, target = operations[index]
        operations[index] = name, bisect_left(offsets, target)
    handlers = [
        [bisect_left(offsets, offset) for offset in (entry.start, entry.end, entry.target)]
        for entry in bytecode.exception_entries  # type: ignore[attr-defined]
    ]
    variadic_flags = code.co_flags & (CO_VARARGS | CO_VARKEYWORDS)
    argument_names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount + variadic_flags.bit_count()]
    described = [(name, _describe_argument(argument, summary)) for name, argument in operations]
    return hash_values(argument_names, code.co_argcount, variadic_flags, described, handlers)


def _normalize_instruction(instruction: dis.Instruction) -> list[tuple[str, Any]]:
    name = instruction.opname.replace("_BORROW", "")
    if name in _IGNORED_OPERATIONS:
        return []
    if name.count("_FAST") == 2:  # two instructions, which are fused only if they are on one line
        first, second, _ = name.split("_FAST")
        return [(f"{first}_FAST", instruction.argval[0]), (f"{second[1:]}_FAST", instruction.argval[1])]
    return [(name, instruction.argval)]


def _collect_names(operations: list[tuple[str, Any]], summary: CodeSummary) -> None:
    for index, (name, argument) in enumerate(operations):
        if name in ("LOAD_GLOBAL", "LOAD_NAME"):
            summary.global_names.add(argument)
        elif name in _ATTRIBUTE_OPERATIONS:
            summary.attribute_names.add(argument)
        elif name == "LOAD_CONST" and isinstance(argument, str):
            summary.strings.add(argument)
        elif name == "IMPORT_NAME":
            (_, level), (_, fromlist) = operations[index - 2 : index]
            summary.imports.append((argument, fromlist or (), level))


def _describe_argument(argument: Any, summary: CodeSummary) -> Any:
    if isinstance(argument, CodeType):
        return _hash_code(argument, summary)
    if isinstance(argument, frozenset):  # its order depends on the hash seed
        return sorted(map(repr, argument))
    return repr(argument)
