"""The files that `predict` writes: CSV, Parquet, a ROOT friend tree, and the two kinds of submission."""

import csv
import io
import re
import shutil
import struct
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from higgs_tune.data.arrow import as_text, from_numpy, from_texts, is_number_type, matches
from higgs_tune.data.extras import keys
from higgs_tune.data.root import import_uproot
from higgs_tune.data.rows import Rows
from higgs_tune.errors import InputError
from higgs_tune.files import is_stream, writing_through

TREE = "scores"
_FILE_AND_TREE = re.compile(r"(.+?\.(root|parquet|pq|csv)):(.*)", re.IGNORECASE)
_NOT_WRITTEN = (".arrow", ".feather", ".xlsx", ".xls", ".json", ".h5", ".gz", ".bz2", ".xz", ".zst", ".zip")


@dataclass(frozen=True)
class Scored:
    ids: pa.Array | None
    scores: np.ndarray
    called: np.ndarray  # True where the score passes the cut


Writer = Callable[[Path, Iterable[Scored], str | None], None]  # the path, the rows, and the name of the ids


@dataclass(frozen=True)
class ScoreFile:
    """The destination that `predict --out` names."""

    path: Path  # without the :TREE suffix
    writer: Writer
    is_updated: bool = False  # whether the writer keeps part of the existing file

    def write(self, parts: Iterable[Scored], id_column: str | None) -> None:
        """Write atomically: if `parts` raises, an existing file is unchanged."""
        with self._lock(), writing_through(self.path) as target:
            if self.is_updated and self.path.is_file():
                shutil.copyfile(self.path, target)
            self.writer(target, parts, id_column)

    def _lock(self) -> AbstractContextManager[object]:
        """Serialize updates, so that concurrent jobs that write different trees do not drop each other's."""
        if not self.is_updated:
            return nullcontext()
        from filelock import FileLock

        path = self.path.resolve()
        return FileLock(path.with_name(f".{path.name}.lock"))


def parse_score_file(out: Path, layout: str) -> ScoreFile:
    """Validate `out`, which is FILE or FILE.root:TREE, before any row is scored."""
    path, tree_name = _split_tree_name(out)
    suffix = path.suffix.lower()
    if path.is_dir() or suffix in _NOT_WRITTEN:
        raise InputError(f"--out {out} must name a .csv, .parquet or .root file")
    if suffix in (".root", ".parquet", ".pq") and layout != "table":
        raise InputError(f"a {layout} submission is a CSV file, so --out cannot be {out}")
    if suffix == ".root":
        import_uproot(path)
        if is_stream(path):
            raise InputError(f"--out {out} is a pipe or a device, and a ROOT file must be seekable")
        return ScoreFile(path, partial(_write_root, tree_name=tree_name), is_updated=True)
    if suffix in (".parquet", ".pq"):
        return ScoreFile(path, _write_parquet)
    return ScoreFile(path, {"table": _write_table, "aicrowd": _write_aicrowd, "kaggle": _write_kaggle}[layout])


def _split_tree_name(out: Path) -> tuple[Path, str]:
    """Return the file and the tree. A colon in the name of an existing directory is part of the path."""
    for prefix in (*reversed(out.parents), out):
        match = _FILE_AND_TREE.fullmatch(prefix.name)
        if match is None or prefix.is_dir():
            continue
        file_name, suffix, first_part = match.groups()
        if suffix.lower() != "root":
            raise InputError(f"--out {out} names a tree, which only a .root file has")
        if not first_part or re.search(r"[;:]", first_part):
            raise InputError(f"--out {out} needs a tree name without ';' or ':', as in scores.root:JES_up")
        return prefix.with_name(file_name), Path(first_part, out.relative_to(prefix)).as_posix()
    return out, TREE


def refuse_totals(rows: Rows) -> None:
    if rows.ids is None or is_number_type(rows.ids.type):
        return
    ids = as_text(rows.ids)
    totals = np.flatnonzero(matches(ids, r"\s*((grand )?totals?|sum):?\s*"))
    if len(totals):
        place = rows.table.place(rows.span[totals[0]])
        raise InputError(f"{place}: {ids[int(totals[0])]} is a row of totals, not an event; delete it")


def _write_root(path: Path, parts: Iterable[Scored], id_column: str | None, tree_name: str) -> None:
    """Add or replace one tree, and keep the other objects of an existing ROOT file."""
    uproot = import_uproot(path)
    path.touch()
    class_names = _read_class_names(path)
    replaced_keys = _find_tree_keys(class_names, tree_name)
    # uproot would parse a path as a URL.
    with path.open("rb+") as stream, uproot.update(stream) if class_names else uproot.recreate(stream) as file:
        for key in replaced_keys:
            directory_name, _, name = key.rpartition("/")
            del (file[directory_name] if directory_name else file)[name]
        tree = file.mktree(tree_name, {"score": np.float32, "prediction": np.int32})
        for part in parts:
            tree.extend({"score": part.scores, "prediction": part.called.astype(np.int32)})


def _read_class_names(path: Path) -> dict[str, str]:
    """Map each NAME;CYCLE key to its class. A file in another format has none, and is overwritten."""
    uproot = import_uproot(path)
    with path.open("rb") as stream:
        if stream.read(4) != b"root":
            return {}
        try:
            return dict(uproot.open(stream).classnames())
        except (OSError, ValueError, struct.error, uproot.DeserializationError) as error:
            raise InputError("--out names a damaged ROOT file; delete it or choose another name") from error


def _find_tree_keys(class_names: dict[str, str], tree_name: str) -> list[str]:
    """Return the keys of every cycle of `tree_name`. Raise InputError if an object of another class is in the way."""
    tree_keys = []
    for key, class_name in class_names.items():
        name = key.rpartition(";")[0]
        if name == tree_name and class_name == "TTree":
            tree_keys.append(key)
        elif name == tree_name or (tree_name.startswith(f"{name}/") and not class_name.startswith("TDirectory")):
            raise InputError(f"--out cannot write the tree {tree_name!r}: {name!r} is a {class_name} in that file")
    return tree_keys


def _joined(parts: Iterable[Scored]) -> Scored:
    held = list(parts)
    ids = None if held[0].ids is None else keys([part.ids for part in held])
    return Scored(ids, np.concatenate([part.scores for part in held]), np.concatenate([part.called for part in held]))


def _score_columns(part: Scored) -> dict[str, pa.Array]:
    return {"score": from_numpy(part.scores), "prediction": from_numpy(part.called.view(np.int8))}


def _write_parquet(path: Path, parts: Iterable[Scored], id_column: str | None) -> None:
    whole = _joined(parts)  # whether ids are numbers shows only at the end
    ids = {id_column: whole.ids} if id_column else {}
    with path.open("wb") as file:
        pq.write_table(pa.table(ids | _score_columns(whole)), file)


def _write_table(path: Path, parts: Iterable[Scored], id_column: str | None) -> None:
    def tables() -> Iterator[pa.Table]:
        for part in parts:
            ids = {id_column: _for_spreadsheets(part.ids)} if id_column else {}
            yield pa.table(ids | _score_columns(part))

    _write_csv(path, tables())


def _write_aicrowd(path: Path, parts: Iterable[Scored], id_column: str | None) -> None:
    _write_csv(
        path, (pa.table({"Id": _for_spreadsheets(part.ids), "Prediction": 2 * part.called - 1}) for part in parts)
    )


def _write_kaggle(path: Path, parts: Iterable[Scored], id_column: str | None) -> None:
    whole = _joined(parts)  # ranks need every score
    rank = np.empty(len(whole.scores), np.int64)
    rank[np.argsort(np.nan_to_num(whole.scores, nan=-np.inf), kind="stable")] = np.arange(1, len(rank) + 1)
    ids = _for_spreadsheets(pa.chunked_array(whole.ids).combine_chunks())
    _write_csv(path, [pa.table({"EventId": ids, "RankOrder": rank, "Class": pc.if_else(whole.called, "s", "b")})])


def _for_spreadsheets(cells: pa.Array) -> pa.Array:
    if is_number_type(cells.type):
        return as_text(cells)
    text = pc.utf8_trim_whitespace(as_text(cells))
    if pc.all(pc.utf8_is_digit(text)).as_py():
        return text
    text = pc.replace_substring_regex(text, r"^(\d+)\.0+$", r"\1")
    # A spreadsheet would run these as formulas. A leading apostrophe keeps them text.
    return pc.replace_substring_regex(text, r"(?s)^([=@].*|[+-].*[^\d.].*)$", r"'\1")


def _write_csv(path: Path, tables: Iterable[pa.Table]) -> None:
    with path.open("ab") as file:  # standard output may lead to a file that holds lines already
        for number, table in enumerate(tables):
            if number == 0:
                header = io.StringIO()
                names = _for_spreadsheets(from_texts(table.column_names)).to_pylist()
                csv.writer(header, lineterminator="\n").writerow(names)
                file.write(header.getvalue().encode())
            first = table.column(0)
            quotes = first.type == pa.string() and pc.any(pc.match_substring_regex(first, r'[",;\t\r\n]')).as_py()
            style = pyarrow.csv.WriteOptions(include_header=False, quoting_style="needed" if quotes else "none")
            pyarrow.csv.write_csv(table, file, style)
