"""How a user's columns become the feature matrix. It is saved with the model."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from higgs_tune.errors import InputError

RARE = "(rare)"  # if a column has this level, it is the last, and stands for every level that is not listed


@dataclass(frozen=True)
class DateRule:
    """What the dates of one column leave open, as its training rows decided it."""

    order: str | None = None  # of a date such as 03/04/05: "dmy", "mdy" or "ymd"
    latest_year: int = 2068  # the last year that two digits can mean; the default is that of POSIX
    zone: str | None = None  # whose clock the calendar features follow; None for each date's own


@dataclass(frozen=True)
class Schema:
    features: tuple[str, ...]  # the matrix's columns
    dtype: str = "float32"
    missing: str | None = None
    levels: dict[str, list[str]] = field(default_factory=dict)  # a categorical feature holds indices into its list
    sources: dict[str, str] = field(default_factory=dict)  # the user's column, for a feature with another name
    calendar: dict[str, str] = field(default_factory=dict)  # the part of its source's date that a feature holds
    dates: dict[str, DateRule] = field(default_factory=dict)  # for each column of dates
    date_format: str | None = None
    currencies: dict[str, str] = field(default_factory=dict)  # the sign of each column of amounts such as $12
    literal_words: dict[str, list[str]] = field(default_factory=dict)  # words such as NA that are values in a column
    operand_types: dict[str, str] = field(default_factory=dict)  # in expressions: double, int64, uint64 or list
    defines: dict[str, str] = field(default_factory=dict)  # the expression of each column from --define, in order
    where: str | None = None  # the expression that selected the rows

    def source(self, feature: str) -> str:
        return self.sources.get(feature, feature)

    def matrix(self, x: Any) -> np.ndarray:
        """Return the features of every row of an array, a pandas, polars or Arrow table, or a dict of columns."""
        from higgs_tune.data.frames import build_feature_matrix

        return build_feature_matrix(x, self)

    def with_marker(self, missing: str | None) -> Schema:
        """Return a copy whose missing marker is `missing`, also where training took that word for a value."""
        literal_words = {
            name: [word for word in words if word != missing] for name, words in self.literal_words.items()
        }
        return replace(self, missing=missing, literal_words=literal_words)

    def with_date_format(self, date_format: str | None) -> Schema:
        """Return a copy that reads dates by `date_format`, unless that is None."""
        if date_format and not self.calendar:
            raise InputError("--date-format has no effect, since the model has no date column")
        return replace(self, date_format=date_format or self.date_format)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, saved: dict[str, Any], format_version: int) -> Schema:
        if format_version < 3:
            from higgs_tune.data.schema_migration import migrate_schema

            saved = migrate_schema(saved)
        dates = {name: DateRule(**rule) for name, rule in saved["dates"].items()}
        return replace(cls(**saved), features=tuple(saved["features"]), dates=dates)
