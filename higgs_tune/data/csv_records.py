"""Reads a text file's records with Python's `csv`: slowly, but with line numbers and a check of the quotes."""

import csv
import io
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

import chardet

from higgs_tune import limits
from higgs_tune.data.formats import open_decompressed
from higgs_tune.data.table import Source
from higgs_tune.errors import InputError

SEPARATORS = "\t;,|"  # the first wins a tie, since a comma may also be a decimal mark
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-le", "utf-16-be")
_QUOTE_HINT = 'close it, or write a quote inside a quoted cell as ""'


@dataclass(frozen=True)
class Record:
    first_line: int
    last_line: int
    cells: list[str]

    @property
    def has_values(self) -> bool:
        return any(map(str.strip, self.cells))


def detect_encoding(sample: bytes, file_name: str) -> str:
    encoding = chardet.detect(sample, max_bytes=len(sample) + 1, include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        raise InputError(f"{file_name} is not text in UTF-8, UTF-16 or Windows-1252; save it as CSV UTF-8")
    return "utf-8" if encoding == "ascii" else encoding  # accents may follow the sample


def read_lines(source: Source, encoding: str) -> Iterator[str]:
    """Yield each line, and refuse one that is past the limit before it is held in memory."""
    with open_decompressed(source.path) as stream:
        text = io.TextIOWrapper(stream, encoding, errors="replace", newline="")
        for line_number in count(1):
            line = text.readline(limits.LINE_BYTES + 1)
            if len(line) > limits.LINE_BYTES:
                raise InputError(
                    f"{source.name}, line {line_number} is longer than the limit, {limits.LINE_BYTES:,} bytes"
                )
            if not line:
                return
            yield line


def score_separator(lines: list[str], separator: str) -> float:
    """Return the fraction of records that `separator` splits into the most common number of cells, if over 1."""
    _raise_field_limit()
    try:
        widths = [len(cells) for cells in csv.reader(lines, delimiter=separator)]
    except csv.Error:
        return 0
    common_width, _ = Counter(widths[len(widths) // 2 :]).most_common(1)[0]
    return widths.count(common_width) / len(widths) if common_width > 1 else 0


def read_records(source: Source, encoding: str, separator: str) -> Iterator[Record]:
    """Yield every record, blank lines included. A quote that runs into later records raises `InputError`."""
    record_lines: list[str] = []
    is_at_end = False

    def track_lines() -> Iterator[str]:
        nonlocal is_at_end
        for line in read_lines(source, encoding):
            record_lines.append(line)
            yield line
        is_at_end = True

    _raise_field_limit()
    reader = csv.reader(track_lines(), delimiter=separator)
    first_line = 1
    try:
        for cells in reader:
            # Within one line a stray quote loses no row, so only the other records are held to the standard.
            if is_at_end or len(record_lines) > 1:
                list(csv.reader(record_lines, delimiter=separator, strict=True))
            yield Record(first_line, reader.line_num, cells)
            first_line = reader.line_num + 1
            record_lines.clear()
    except csv.Error:
        raise InputError(f"{source.name}, line {first_line}: a quote is not closed; {_QUOTE_HINT}") from None


def _raise_field_limit() -> None:
    csv.field_size_limit(max(csv.field_size_limit(), limits.LINE_BYTES))
