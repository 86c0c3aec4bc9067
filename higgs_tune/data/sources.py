"""Resolves the values of --data to open tables."""

import glob
import lzma
import re
import shutil
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import unquote

import pyarrow as pa

from higgs_tune.data import columnar, fetch
from higgs_tune.data.formats import TEXT, detect_compression, detect_format, open_decompressed
from higgs_tune.data.table import Source, Table
from higgs_tune.errors import InputError
from higgs_tune.files import escape_surrogates

_BINARY_SUFFIXES = {
    **dict.fromkeys((".parquet", ".pq", ".parq"), "Parquet"),
    **dict.fromkeys((".arrow", ".feather", ".ipc"), "Arrow"),
    ".root": "ROOT",
}
_TABLE_SUFFIXES = {*_BINARY_SUFFIXES, ".csv", ".tsv"}
_WORKBOOK_SUFFIXES = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
_UNSUPPORTED_SUFFIXES = {".h5", ".hdf5", ".npy", ".npz", ".pkl", ".json", ".jsonl"}
# What may follow a table's suffix: a codec, or the attempt number that grid storage appends to a ROOT file.
_TRAILING_SUFFIX = re.compile(r"(\.(gz|gzip|bz2|xz|zst|zstd|snappy|lz4|brotli)|(?<=\.root)\.\d+)$")
_BACKUP_NAME = re.compile(r"^~\$|[~#]$|\.(bak\d*|backup|old|orig|save|swp|tmp|partial|crdownload)(\.\w+)?$")
_EMPTY_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def open_tables(patterns: Sequence[str], missing: str | None, tree: str | None = None) -> list[Table]:
    """Open every file that `patterns` match. `tree` applies to the patterns that are not FILE:TREE."""
    tables = []
    for pattern in patterns:
        file_pattern, named_tree = _split_tree_name(pattern)
        for source in _find_sources(file_pattern):
            name = escape_surrogates(f"{source.name}:{named_tree}" if named_tree else source.name)
            with translate_read_errors(name):
                tables.append(_open_table(replace(source, name=name, tree=named_tree or tree), missing))
    return tables


@contextmanager
def translate_read_errors(name: str) -> Iterator[None]:
    """Raise the failures of the libraries that read the file `name` as `InputError`."""
    try:
        yield
    except MemoryError:
        raise  # Arrow's is an ArrowException too, but the file is not at fault
    except (pa.ArrowException, OSError, EOFError, lzma.LZMAError, zlib.error, zipfile.BadZipFile) as error:
        first_line = str(error).partition("\n")[0]
        raise InputError(f"{name} cannot be read: {first_line}") from None


def require_tree_is_used(tree: str | None, tables: Sequence[Table]) -> None:
    if tree and not any(table.has_trees for table in tables):
        raise InputError(f"--tree {tree} has no effect, since no input is a ROOT file or a workbook")


def _split_tree_name(pattern: str) -> tuple[str, str | None]:
    match = None if Path(pattern).exists() else re.fullmatch(r"(.+?\.root|.+):([^:]+)", pattern)
    if match and _match_paths(match[1]):
        return match[1], match[2]
    return pattern, None


def _match_paths(pattern: str) -> list[Path]:
    path = Path(pattern).expanduser()
    if path.exists():
        return [path]
    paths = sorted(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
    return _exclude_backups(paths) or paths


def _exclude_backups(paths: list[Path]) -> list[Path]:
    """Exclude names such as `a.csv.bak`, and `a.csv.gz` or `a.root.1` where `a.csv` or `a.root` is there too."""
    tables = {path for path in paths if path.suffix.lower() in _TABLE_SUFFIXES}
    return [path for path in paths if not (_BACKUP_NAME.search(path.name.lower()) or path.parent / path.stem in tables)]


def _find_sources(pattern: str) -> Iterator[Source]:
    if pattern in fetch.SETS and not Path(pattern).is_file():
        cached = fetch.cached(pattern)
        yield Source(cached, str(cached))
        return
    paths = _match_paths(pattern)
    if not paths:
        raise InputError(f"no such file: {escape_surrogates(pattern)}")
    parts = Path(pattern).expanduser().parts
    prefix_length = next((index for index, part in enumerate(parts) if re.search(r"[*?\[]", part)), len(parts))
    for path in paths:
        for file in _require_tables(path, str(path)) if path.is_dir() else [path]:
            with translate_read_errors(escape_surrogates(str(file))):
                if _is_archive(file):
                    yield from _extract_archive(file)
                else:
                    yield Source(file, str(file), partition=_parse_partition(file.parts[prefix_length:-1]))


def _list_visible(directory: Path) -> list[Path]:
    paths = sorted(path for path in directory.iterdir() if path.name[0] not in "._" or "=" in path.name)
    return _exclude_backups(paths)


def _is_table(path: Path) -> bool:
    suffix = Path(_TRAILING_SUFFIX.sub("", path.name.lower())).suffix
    if suffix in _TABLE_SUFFIXES:
        return True
    # Hive and Spark write files such as 000000_0, with no suffix.
    return not path.suffix and detect_format(path) in _BINARY_SUFFIXES.values()


def _find_tables(directory: Path) -> list[Path]:
    """Return the tables of `directory` and of its partitions or, if it has none, those of its other subdirectories."""
    entries = _list_visible(directory)
    files = [path for path in entries if path.is_file() and _is_table(path)]
    subdirectories = [path for path in entries if path.is_dir() and ("=" in path.name or not files)]
    for subdirectory in subdirectories:
        files += _find_tables(subdirectory)
    return files


def _require_tables(directory: Path, name: str) -> list[Path]:
    # A workbook beside other tables is usually their codebook.
    workbooks = [path for path in _list_visible(directory) if path.suffix.lower() in _WORKBOOK_SUFFIXES]
    files = _find_tables(directory) or workbooks
    if not files:
        raise InputError(f"{escape_surrogates(name)} holds no CSV, TSV, Parquet, Arrow, ROOT or Excel file")
    return files


def _is_archive(path: Path) -> bool:
    """Return whether `path` is a zip file, other than a workbook or a NumPy archive."""
    if detect_format(path) != "zip" or detect_compression(path) or path.suffix.lower() in _UNSUPPORTED_SUFFIXES:
        return False
    with zipfile.ZipFile(path) as archive:
        return not {"xl/workbook.xml", "xl/workbook.bin", "content.xml"} & set(archive.namelist())


def _extract_archive(path: Path) -> Iterator[Source]:
    unpacked = TemporaryDirectory(prefix="higgs-tune-")
    directory = Path(unpacked.name)
    with zipfile.ZipFile(path) as archive:
        if any(member.flag_bits & 1 for member in archive.infolist()):
            raise InputError(f"{path} is locked with a password; unpack it first")
        archive.extractall(directory)
    entries = _list_visible(directory)
    is_single_file = len(entries) == 1 and entries[0].is_file()
    for file in entries if is_single_file else _require_tables(directory, str(path)):
        member = file.relative_to(directory)
        name = str(path if is_single_file else path / member)
        yield Source(file, name, partition=_parse_partition(member.parts[:-1]), unpacked=unpacked, archive=path)


def _parse_partition(directory_names: Sequence[str]) -> dict[str, str]:
    pairs = (escape_surrogates(name).split("=", 1) for name in directory_names if "=" in name)
    return {unquote(name): "" if value == _EMPTY_PARTITION else unquote(value) for name, value in pairs}


def _decompress(source: Source) -> Source:
    """Return `source` as a temporary file, since the readers of binary formats need to seek."""
    directory = TemporaryDirectory(prefix="higgs-tune-")
    path = Path(directory.name, "table")
    with open_decompressed(source.path) as stream, path.open("wb") as file:
        shutil.copyfileobj(stream, file)
    return replace(source, path=path, unpacked=directory, archive=source.container)


def _open_table(source: Source, missing: str | None) -> Table:
    suffix = source.path.suffix.lower()
    file_format = detect_format(source.path)
    if suffix in _UNSUPPORTED_SUFFIXES and file_format in (TEXT, "zip"):
        file_format = suffix
    if file_format not in (TEXT, "zip", "Excel", *_BINARY_SUFFIXES.values()):
        raise InputError(f"{source.name}: {file_format} files are not supported; save the table as CSV or Parquet")
    if file_format == TEXT and suffix in _BINARY_SUFFIXES:
        raise InputError(f"{source.name} cannot be read: it is not a {_BINARY_SUFFIXES[suffix]} file")
    if file_format == TEXT:
        from higgs_tune.data.delimited import Delimited

        return Delimited(source, missing)

    if detect_compression(source.path):
        source = _decompress(source)
    if file_format == "Parquet":
        return columnar.Parquet(source, missing)
    if file_format == "Arrow":
        return columnar.Arrow(source, missing)
    if file_format == "ROOT":
        from higgs_tune.data.root import Root

        return Root(source, missing)
    from higgs_tune.data.workbook import open_workbook

    return open_workbook(source, missing)
