"""CSV and TSV files. The first records give the layout, and Arrow parses the rest."""

import codecs
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from higgs_tune import limits
from higgs_tune.data.arrow import Words, filled, from_numpy, from_texts, is_number_type
from higgs_tune.data.csv_records import SEPARATORS, Record, detect_encoding, read_lines, read_records, score_separator
from higgs_tune.data.formats import open_decompressed
from higgs_tune.data.header import split_header
from higgs_tune.data.numerals import AMBIGUOUS_NUMBER, NON_NUMBERS, NUMBER, find_decimal_marks
from higgs_tune.data.table import EMPTY_ROW_MASK, WORDS, Batch, Source, Table, batch_rows
from higgs_tune.errors import InputError

_HEAD_BYTES = 1 << 19
_HEAD_ROWS = 200
_BLOCK_BYTES = limits.LINE_BYTES  # Arrow needs a line end in every block
_BLOCKS_PER_CHUNK = 8
_DATE_PREFIX = re.compile(r"\d{1,4}[-/. ](\d\d?|[a-z]{3,9})[-/. ]\d\d", re.IGNORECASE)


class Delimited(Table):
    is_text = True

    def __init__(self, source: Source, missing: str | None, is_sheet: bool = False) -> None:
        """`is_sheet` marks a converted workbook sheet, whose encoding, separator and decimal mark are known."""
        self.source = source
        self.name = source.name
        self.has_trees = is_sheet
        self._line_label = "row" if is_sheet else "line"
        self._encoding = "utf-8" if is_sheet else self._detect_encoding()
        self._separator = "," if is_sheet else self._detect_separator()
        self._has_checked_quotes = False

        head = list(islice((record for record in self._read_records() if record.has_values), _HEAD_ROWS))
        if not head:
            raise InputError(f"{self.name} is empty")
        rows = [[cell.strip() for cell in record.cells] for record in head]
        missing_words = {*NON_NUMBERS, *filter(None, [missing])}
        self._has_multiline_cells = any(record.last_line > record.first_line for record in head)
        self._names, header_index, data_index = split_header(rows, missing_words)
        self._skipped_line_count = (
            head[data_index].first_line - 1 if header_index is None else head[header_index].last_line
        )
        if next(self._read_data_records(), None) is None:
            raise InputError(f"{self.name} has no data rows")
        super().__init__(source, self._names, missing)

        rows = [row for row in rows[data_index:] if len(row) == len(self._names)]
        samples = {
            name: set(cells) - missing_words for name, cells in zip(self._names, zip(*rows, strict=True), strict=False)
        }
        self.decimal_mark = "." if is_sheet else _infer_decimal_mark(list(samples.values()), self._separator)
        # Only a guess at what Arrow can parse fastest: a column's type follows from all of its rows.
        self._numeric_names = {name for name, cells in samples.items() if all(map(self._is_plain_number, cells))}
        self.date_columns = [name for name, cells in samples.items() if cells and all(map(_DATE_PREFIX.match, cells))]

    def _is_plain_number(self, cell: str) -> bool:
        return bool(NUMBER.fullmatch(cell.replace(".", "?").replace(",", ".") if self.decimal_mark == "," else cell))

    def _detect_encoding(self) -> str:
        with open_decompressed(self.source.path) as stream:
            return detect_encoding(stream.read(_HEAD_BYTES), self.name)

    def _detect_separator(self) -> str:
        lines = list(islice(filter(str.strip, read_lines(self.source, self._encoding)), _HEAD_ROWS))
        if not lines:
            raise InputError(f"{self.name} is empty")
        scores = {separator: score_separator(lines, separator) for separator in SEPARATORS}
        separator = max(scores, key=scores.__getitem__)
        if not scores[separator]:
            # An unclosed quote joins the lines after it, and `read_records` then names its line.
            separator = max(SEPARATORS, key=lines[0].count)
            return separator if separator in lines[0] and any('"' in line for line in lines[1:]) else "\t"
        has_one_name = separator not in lines[0]
        if separator == "," and has_one_name and all(re.fullmatch(r"-?\d+(,\d+)?\s*", line) for line in lines[1:]):
            return ";"  # a single column with decimal commas
        return separator

    def _read_records(self) -> Iterator[Record]:
        return read_records(self.source, self._encoding, self._separator)

    def _read_data_records(self) -> Iterator[Record]:
        """Yield the records that `batches` yields as rows."""
        for record in self._read_records():
            is_row = record.has_values or len(record.cells or [""]) == len(self._names)
            if is_row and record.first_line > self._skipped_line_count:
                yield record

    def place(self, row: int) -> str:
        return self._format_location(next(islice(self._read_data_records(), row, None)))

    def _format_location(self, record: Record) -> str:
        return f"{self.name}, {self._line_label} {record.first_line}"

    def batches(self, wanted: dict[str, pa.DataType | None]) -> Iterator[Batch]:
        text_types = {name: WORDS if dtype else pa.string() for name, dtype in wanted.items()}
        number_types = {
            name: dtype if self.decimal_mark else pa.int64()  # without a known mark, Arrow must not interpret one
            for name, dtype in wanted.items()
            if dtype not in (None, WORDS) and name in self._numeric_names
        }
        row_count = 0
        with suppress(pa.ArrowInvalid, UnicodeDecodeError):
            for batch in self._parse(text_types | number_types, in_parallel=not self._has_multiline_cells):
                if EMPTY_ROW_MASK in batch.column_names and len(number_types) == len(self._names):
                    break  # only the text tells an empty row from one of NA
                yield dict(zip(batch.column_names, batch.columns, strict=True))
                row_count += len(batch)
            else:
                return

        # The first rows were unlike the rest, which is read as text and converted batch by batch.
        if codecs.lookup(self._encoding).name == "utf-8":
            self._encoding = detect_encoding(self._read_non_ascii_lines(), self.name)
        try:
            for batch in self._parse(text_types | dict.fromkeys(number_types, pa.string()), in_parallel=False):
                remainder = batch.slice(min(row_count, len(batch)))
                row_count = max(row_count - len(batch), 0)
                yield {name: self._try_cast(remainder[name], number_types.get(name)) for name in batch.column_names}
        except (pa.ArrowInvalid, UnicodeDecodeError) as error:
            self._validate_records()
            raise InputError(f"{self.name} cannot be read: {error}") from None

    def _read_non_ascii_lines(self) -> bytes:
        lines = (line for line in read_lines(self.source, "latin-1") if not line.isascii())
        return "".join(islice(lines, _HEAD_ROWS)).encode("latin-1")

    def _try_cast(self, cells: pa.Array, dtype: pa.DataType | None) -> pa.Array:
        if dtype and self.decimal_mark != ",":
            with suppress(pa.ArrowInvalid):
                return cells.cast(dtype)
        return cells

    def _parse(self, types: dict[str, pa.DataType], in_parallel: bool) -> Iterator[pa.RecordBatch]:
        """Yield the columns in `types`, with `EMPTY_ROW_MASK` if a row holds only separators.

        `in_parallel` splits the file at line breaks, so it raises `ArrowInvalid` if a cell holds one.
        """
        padding = self._separator + ' \t"'
        # NaN and a numeric marker are parsed as numbers, so that only an empty cell or a word is null.
        null_words = [word for word in (*NON_NUMBERS, self.missing or "") if not NUMBER.fullmatch(word)]
        read_options = pyarrow.csv.ReadOptions(
            column_names=self._names,
            skip_rows=self._skipped_line_count,
            block_size=_BLOCK_BYTES,
        )
        parse_options = pyarrow.csv.ParseOptions(
            delimiter=self._separator,
            newlines_in_values=True,  # otherwise an unclosed quote drops the rest of its block with no error
            ignore_empty_lines=len(self._names) > 1,  # a single column has no other way to write a missing value
            invalid_row_handler=lambda row: "error" if row.text.strip(padding) else "skip",
        )
        convert_options = pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(self._names, pa.string()) | types,
            null_values=[space + word for word in null_words for space in ("", " ")],
            decimal_point=self.decimal_mark or ".",
        )
        read_blocks = _read_blocks_in_parallel if in_parallel else pyarrow.csv.open_csv
        with open_decompressed(self.source.path) as stream:
            encoding = codecs.lookup(self._encoding).name.removesuffix("-sig")  # Arrow skips that BOM itself
            utf8_stream = pa.transcoding_input_stream(pa.input_stream(stream), encoding, "utf-8")
            blocks: list[pa.RecordBatch] = []
            empty_masks: list[np.ndarray] = []
            for block in chain(read_blocks(utf8_stream, read_options, parse_options, convert_options), [None]):
                if block is not None:
                    self._check_quotes(block, in_parallel)
                    blocks.append(block.select(list(types)))
                    empty_masks.append(_find_empty_rows(block))
                if blocks and (block is None or sum(map(len, blocks)) >= batch_rows(len(types))):
                    batch = pa.concat_batches(blocks)
                    is_empty = np.concatenate(empty_masks)
                    yield batch.append_column(EMPTY_ROW_MASK, from_numpy(is_empty)) if is_empty.any() else batch
                    blocks.clear()
                    empty_masks.clear()

    def _check_quotes(self, block: pa.RecordBatch, in_parallel: bool) -> None:
        """Arrow lets an unclosed quote take in later rows. The sign of that is a line break in a cell."""
        if (in_parallel or not self._has_checked_quotes) and any(map(_has_line_break, block.columns)):
            if not self._has_checked_quotes:
                self._validate_records()
            self._has_checked_quotes = True
            if in_parallel:
                self._has_multiline_cells = True
                raise pa.ArrowInvalid("a cell spans several lines")

    def _validate_records(self) -> None:
        """Raise `InputError` for the first record with a broken quote or the wrong number of cells."""
        for record in self._read_data_records():
            if len(record.cells or [""]) < len(self._names):
                problem = f"the row ends before column {self._names[len(record.cells)]!r}; complete or delete it"
            elif len(record.cells) > len(self._names):
                problem = f"the row goes on past the last column, {self._names[-1]!r}; correct or delete it"
            else:
                continue
            raise InputError(f"{self._format_location(record)}: {problem}")


def _read_blocks_in_parallel(
    stream: pa.NativeFile, read_options: pyarrow.csv.ReadOptions, *options: Any
) -> Iterator[pa.RecordBatch]:
    """Arrow's streaming reader parses on one core. Its other reader uses all, so it gets a chunk of lines at a time."""
    buffer = bytearray(_BLOCKS_PER_CHUNK * _BLOCK_BYTES)
    view = memoryview(buffer)
    size = 0
    is_at_end = False
    while not is_at_end:
        read_size = stream.readinto(view[size:])
        size += read_size
        is_at_end = not read_size
        if is_at_end and size:
            buffer[size] = ord("\n")  # this also shows a quote that the last line leaves open
            size += 1
        end = buffer.rfind(b"\n", 0, size) + 1 or buffer.rfind(b"\r", 0, size) + 1
        if size - end > _BLOCK_BYTES:
            raise pa.ArrowInvalid("a line is longer than a block")
        if end:
            yield from pyarrow.csv.read_csv(pa.py_buffer(view[:end]), read_options, *options).to_batches()
            read_options.skip_rows = 0
        buffer[: size - end] = buffer[end:size]
        size -= end


def _infer_decimal_mark(samples: list[set[str]], separator: str) -> str | None:
    """Return the decimal mark that the first rows show, or None if `45.000` could be 45 or 45,000."""
    cells = set().union(*samples)
    marks = find_decimal_marks(from_texts(list(cells)))
    if marks == {","} or (separator == ";" and "," in marks):
        return ","
    if marks or separator == ",":
        return "."
    if separator == ";":
        return None
    # A program that writes 45.000 for 45 does not write 950 in the same column.
    is_ambiguous = re.compile(AMBIGUOUS_NUMBER["."]).fullmatch
    return None if any(any(map(is_ambiguous, cells)) and any(map(str.isdigit, cells)) for cells in samples) else "."


def _has_line_break(column: pa.Array) -> bool:
    texts = column.dictionary if pa.types.is_dictionary(column.type) else column
    if not pa.types.is_string(texts.type) or not len(texts):
        return False
    _, offsets, data = texts.buffers()
    content = data[: np.frombuffer(offsets, np.int32)[len(texts)]].to_pybytes()
    return b"\n" in content or b"\r" in content


def _find_empty_rows(block: pa.RecordBatch) -> np.ndarray:
    is_empty = np.ones(len(block), bool)
    for column in sorted(block.columns, key=lambda column: not is_number_type(column.type)):
        if is_number_type(column.type):
            is_empty &= ~filled(column)
        else:
            words = Words.of(column, [""])
            is_empty &= words.blank[words.codes]
        if not is_empty.any():
            break
    return is_empty
