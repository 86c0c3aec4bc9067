"""What each column of a file is for."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from higgs_tune.data import names
from higgs_tune.data.bookkeeping import find_bookkeeping_columns
from higgs_tune.data.events import DEFAULT_MISSING
from higgs_tune.data.expressions import column_names, parse, quoted, renamed
from higgs_tune.data.names import Names
from higgs_tune.data.rows import ValueRules
from higgs_tune.data.scan import Scan, inputs_of
from higgs_tune.data.schema import Schema
from higgs_tune.data.table import Table
from higgs_tune.errors import InputError, listing


@dataclass(frozen=True)
class DataOptions:
    data: tuple[str, ...] = ()
    signal: tuple[str, ...] = ()
    background: tuple[str, ...] = ()
    label: str | None = None
    positive: str | None = None
    weight: str | tuple[str, ...] | None = None  # several are multiplied
    group: str | None = None
    drop: tuple[str, ...] = ()
    features: tuple[str, ...] = ()
    missing: str | None = DEFAULT_MISSING
    tree: str | None = None
    rows: int | None = None
    signal_fraction: float | None = None
    categorical: tuple[str, ...] = ()
    time: str | None = None
    fold_by: str | None = None
    spectator: tuple[str, ...] = ()
    where: str | tuple[str, ...] | None = None  # a row must pass all
    define: tuple[str, ...] = ()  # each is NAME=EXPRESSION
    date_format: str | None = None


@dataclass(frozen=True)
class Roles:
    label: str | None = None
    weight: str | None = None  # an expression
    atlas_weight: str | None = None
    group: str | None = None
    id_column: str | None = None
    time: str | None = None
    fold_by: str | None = None
    spectators: list[str] = field(default_factory=list)
    defines: dict[str, str] = field(default_factory=dict)
    where: str | None = None
    features: list[str] = field(default_factory=list)
    categorical: list[str] = field(default_factory=list)
    named: list[str] = field(default_factory=list)  # the features that the user asked for by their whole name
    left_out: dict[str, str] = field(default_factory=dict)
    unused_dates: list[str] = field(default_factory=list)  # left out, but read to see whether the rows are sorted


def split_name_lists(options: DataOptions, tables: Sequence[Table]) -> DataOptions:
    """Split the options that take `A,B`. That needs the tables, since a column's name may hold a comma."""
    columns = Names([name for table in tables for name in table.columns.names], tables[0].name)
    lists: dict[str, Any] = {
        option: columns.split_lists(getattr(options, option))
        for option in ("drop", "features", "categorical", "spectator")
    }
    return replace(options, **lists)


def find_id(tables: Sequence[Table]) -> str | None:
    first = tables[0]
    name = first.columns.first(names.IDS) or next(iter(first.index), None)
    return name if name and name not in first.unusable and all(table.columns.find(name) for table in tables) else None


def _as_spelt(text: str, columns: Names, option: str) -> str:
    """An expression with the names that the columns have. A name alone needs no backticks."""
    whole = columns.find(text)
    if whole is not None:
        return quoted(whole)
    used = column_names(parse(text))
    return renamed(text, dict(zip(used, columns.require(used, f"named by {option}"), strict=True)))


def _joined(given: str | tuple[str, ...] | None, mark: str, columns: Names, option: str) -> str | None:
    texts = [given] if isinstance(given, str) else given or ()
    terms = [_as_spelt(text, columns, option) for text in texts]
    if len(terms) > 1:
        terms = [term if term in columns.names else f"({term})" for term in terms]
    return f" {mark} ".join(terms) or None


def _with_defines(table: Table, given: Sequence[str], saved: dict[str, str]) -> tuple[Names, dict[str, str]]:
    defines = dict(saved)
    columns = table.columns.with_names(defines)
    for text in given:
        parts = re.fullmatch(r"\s*([^\W\d]\w*)\s*=(?!=)(.+)", text, re.DOTALL)
        if not parts:
            raise InputError(f"--define takes NAME=EXPRESSION, such as 'ratio=a/b', not {text!r}")
        if parts[1] in columns.names:
            raise InputError(f"--define names {parts[1]!r}, which is a column already; choose another name")
        defines[parts[1]] = _as_spelt(parts[2].strip(), columns, "--define")
        columns = columns.with_names([parts[1]])
    return columns, defines


def find_roles(tables: Sequence[Table], options: DataOptions, saved_defines: dict[str, str]) -> Roles:
    """Every role but that of the features."""
    columns, defines = _with_defines(tables[0], options.define, saved_defines)

    def named(name: str | None, option: str) -> str | None:
        return None if name is None else columns.require([name], f"named by {option}")[0]

    label = named(options.label, "--label")
    if label is None and not options.signal:
        label = _evident_label(tables[0], columns)
    weight = _joined(options.weight, "*", columns, "--weight")
    return Roles(
        label=label,
        weight=weight,
        atlas_weight=columns.first(["weight"]) if columns.is_atlas and not weight else None,
        group=named(options.group, "--group"),
        id_column=find_id(tables),
        time=named(options.time, "--time"),
        fold_by=named(options.fold_by, "--fold-by"),
        spectators=columns.require(options.spectator, "named by --spectator"),
        defines=defines,
        where=_joined(options.where, "&&", columns, "--where"),
    )


def with_features(roles: Roles, tables: Sequence[Table], options: DataOptions) -> Roles:
    first = tables[0]
    columns = first.columns.with_names(roles.defines)
    everywhere = first.columns.with_names(name for table in tables for name in table.columns.names)
    bookkeeping = find_bookkeeping_columns(everywhere.with_names(roles.defines).names)
    chosen = columns.expand(options.features, "named by --features")
    categorical = columns.expand(options.categorical, "named by --categorical")
    named = [name for name in map(columns.find, options.features + options.categorical) if name]
    dropped = set()
    for pattern in options.drop:
        dropped.update(columns.matching(pattern) or everywhere.expand([pattern], "named by --drop"))

    taken = {roles.label: "the label", roles.group: "the group", roles.fold_by: "named by --fold-by"}
    taken |= dict.fromkeys(roles.spectators, "a spectator")
    for name in named:
        why = taken.get(name) or first.unusable.get(name)
        if why:
            raise InputError(f"{name!r} cannot be a feature, since it is {why}")
    in_weight = inputs_of(column_names(parse(roles.weight)), roles.defines) if roles.weight else []

    def why_not(name: str, table: Table) -> str | None:
        if name in dropped:
            return "named by --drop"
        if options.features and name not in chosen:
            return "not named by --features"
        if name in named:
            return None
        if name == roles.atlas_weight:
            return "an event weight, used for AMS only (see --weight)"
        if name in in_weight:
            return "part of the weight"
        if name in table.index:
            return "a saved row index"
        return taken.get(name) or bookkeeping.get(name) or table.unusable.get(name)

    features, left_out = [], {}
    stated = {roles.label, roles.group} | ({roles.weight} - set(named))
    for name in dict.fromkeys([*chosen, *columns.names]):
        if name in stated or quoted(name) in stated:
            continue
        why = taken.get(name) or why_not(name, first)
        if not why and _is_label_name(name, options) and not all(table.columns.find(name) for table in tables):
            why = "a label, which --signal and --background replace"
        if why:
            left_out[name] = why
        else:
            features.append(name)
    if not features:
        raise InputError(f"{first.name} has no column left to use as a feature")
    for table in tables[1:]:
        extra = [name for name in table.columns.names if not (why_not(name, table) or _is_label_name(name, options))]
        first.columns.require(extra, f"which {table.name} has")
    dates = [] if roles.time else [name for name in first.date_columns if name in left_out and name not in taken]
    unused_dates = [name for name in dates if all(name in table.date_columns for table in tables)]
    return replace(
        roles, features=features, categorical=categorical, named=named, left_out=left_out, unused_dates=unused_dates
    )


def _is_label_name(name: str, options: DataOptions) -> bool:
    return bool(options.signal) and names.loose(name) in names.LABELS


def _evident_label(table: Table, columns: Names) -> str:
    candidates = [name for name in map(columns.find_loosely, names.LABELS) if name]
    if table.is_text and len(columns.names) == 1:
        raise InputError(f"{table.name} has a single column; separate columns with commas, semicolons, tabs or |")
    if not candidates:
        raise InputError(
            f"{table.name} has no evident label among {listing(columns.names)}; name it with --label, "
            "or score an unlabelled file with `higgs-tune predict`"
        )
    # "y" is also a coordinate, and "prediction" another model's score. Beside a rival, their values must show it.
    vague = [name for name in candidates if names.loose(name) in ("y", "prediction") and name in table.columns.names]
    if len(candidates) > 1:
        candidates = [name for name in candidates if name not in vague or _is_two_valued(table, name)] or candidates
    if len(candidates) > 1:
        raise InputError(f"{table.name}: the label could be any of {listing(candidates)}; name it with --label")
    return candidates[0]


def _is_two_valued(table: Table, name: str) -> bool:
    rows = (
        None
        if name in table.unusable
        else next(Scan({name: None}, ValueRules(Schema((), missing=table.missing)), {}).rows(table), None)
    )
    return rows is not None and int((rows.words(name).counts() > 0).sum()) <= 2
