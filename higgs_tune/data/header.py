"""Which of a text file's first rows names the columns, and where the data begins."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

from higgs_tune.data.names import HIGGS_FEATURES, LABELS

Row = list[str]
# A number, an amount of money or a date, in any spelling.
_NUMERIC = re.compile(r"[-+−]?([$€£¥₹] ?-?)?[.,]?\d[\d.,:/\-+e\s'TZ]*[$€£¥₹]?", re.IGNORECASE)


@dataclass(frozen=True)
class _Column:
    """What a column's cells are like, well below any header."""

    numeric: bool
    repeats: bool
    values: Counter[str]

    @classmethod
    def of(cls, cells: list[str]) -> _Column:
        values = Counter(cells)
        numbers = sum(count for cell, count in values.items() if _NUMERIC.fullmatch(cell))
        return cls(2 * numbers > len(cells), 0 < 3 * len(values) <= len(cells), values)

    def fits(self, cell: str) -> bool | None:
        """Whether a cell is like the column's data, or None if one cannot tell."""
        if self.numeric:
            return bool(_NUMERIC.fullmatch(cell))
        return cell in self.values if self.repeats else None


class _Body:
    """The lower half of the first rows, which shows what a row of data is like."""

    def __init__(self, rows: list[Row], blanks: Collection[str]) -> None:
        lower = rows[len(rows) // 2 :]
        self.width = Counter(map(len, lower)).most_common(1)[0][0]
        self.rows = [row for row in lower if len(row) == self.width]
        self.blanks = blanks
        self.in_use = [any(cells) for cells in zip(*self.rows, strict=True)]
        self.columns = [_Column.of(self._filled(cells)) for cells in zip(*self.rows, strict=True)]

    def _filled(self, cells: Collection[str]) -> list[str]:
        return [cell for cell in cells if cell not in self.blanks]

    def _votes(self, row: Row) -> Counter[bool | None]:
        pairs = zip(self.columns, row, strict=False)
        return Counter(column.fits(cell) for column, cell in pairs if cell not in self.blanks)

    def is_data(self, row: Row) -> bool:
        numbers = [cell for cell in row if _NUMERIC.fullmatch(cell)]
        if len(numbers) > 2 and numbers == [str(position) for position in range(len(numbers))]:
            return False  # pandas names columns 0, 1, 2 and so on
        if any(cell.lower() in LABELS and column.numeric for column, cell in zip(self.columns, row, strict=False)):
            return False  # the other names may be years or wavelengths
        votes = self._votes(row)
        return len(row) >= min(self.width, 2) and (votes[True] > votes[False] or votes[True] == votes[False] >= 2)

    def is_title(self, row: Row) -> bool:
        """A title fills a cell or two; a header names every column in use, except perhaps a saved index."""
        return sum(map(bool, row)) < min(max(sum(self.in_use) - 1, 2), self.width) and not self.is_data(row)

    def is_lower_header(self, row: Row) -> bool:
        names = [cell for cell in row if cell]
        if len(row) != self.width or len(set(names)) < len(names) or sum(map(bool, row[1:])) < sum(self.in_use[1:]):
            return False
        # In a sorted file the first row's levels may not recur further down, so new text alone proves nothing.
        cells = [(column, cell) for column, cell in zip(self.columns, row, strict=True) if cell not in self.blanks]
        if not any(column.numeric or cell.lower() in LABELS for column, cell in cells):
            return False
        votes = self._votes(row)
        return votes[False] >= 2 and not votes[True]


def split_header(rows: list[Row], blanks: Collection[str]) -> tuple[list[str], int | None, int]:
    """Return the column names, the index of the header in `rows` or None, and the index of the first data row."""
    body = _Body(rows, blanks)
    index = next((index for index, row in enumerate(rows) if not body.is_title(row)), 0)
    if body.is_data(rows[index]) and len(rows) > 1:
        return _names_by_position(body), None, index
    while index + 1 < len(rows) and body.is_lower_header(rows[index + 1]):
        index += 1
    return _names_from(rows[index], body), index, index + 1


def _names_by_position(body: _Body) -> list[str]:
    names = [f"column_{position + 1}" for position in range(body.width)]
    higgs = ["label", *HIGGS_FEATURES]
    numbers = [column.numeric for column in body.columns[: len(higgs)]]
    if numbers == [True] * len(higgs) and not any(body.in_use[len(higgs) :]):
        names[: len(higgs)] = higgs
    return names


def _names_from(header: Row, body: _Body) -> list[str]:
    names = [re.sub(r"^#\s*", "", header[0]), *header[1:]]
    first_is_unique = len({row[0] for row in body.rows}) == len(body.rows)
    if len(names) == body.width - 1 and first_is_unique and body.in_use[-1]:
        names.insert(0, "")  # R writes row names without a heading
    return [name or f"(unnamed {position + 1})" for position, name in enumerate(names)]
