"""Letter-value and box plots of a table's features, raw and under each `transform`."""

from collections.abc import Iterator

import numpy as np

from higgs_tune.data.events import Events
from higgs_tune.data.schema import Schema
from higgs_tune.models import find_family
from higgs_tune.models.family import Setting
from higgs_tune.models.preparation import Preparation
from higgs_tune.report.chart import BLUE, ORANGE, Chart, ChartAxis, Mark, boxes, segments
from higgs_tune.report.page import PagePart, Picture, Text

_MOST_ROWS = 100_000
_VIEWS = {"none": "raw", "zscore": "z-score", "log": "log", "minmax": "min-max"}


def spread_pictures(events: Events, columns: list[int]) -> Iterator[PagePart]:
    rows = np.random.default_rng(0).choice(len(events.y), min(len(events.y), _MOST_ROWS), replace=False)
    x = events.x[np.ix_(rows, np.array(columns, int))].astype(float)
    filled = ~np.isnan(x).all(axis=0)
    x, names = x[:, filled], [events.features[column] for column in np.compress(filled, columns)]
    if not names:
        return
    yield Text("Ranges under each transform", "heading")
    words = (
        f"What a sweep's --set transform does to the numeric features, in {len(x):,} rows of both classes, unweighted."
    )
    yield Text(words, "note")
    for transform, view in _VIEWS.items():
        steps = {"transform": transform, "kinematics": False}
        _, shown = Preparation.fit(x, steps, find_family("xgb"), Setting(Schema(tuple(names))))  # it fills no gaps
        values = [np.sort(column[~np.isnan(column)]) for column in shown.T]
        axes, at = (ChartAxis(f"value, {view}"), ChartAxis("feature", names=names)), np.arange(len(names))
        medians = [np.median(own) for own in values]
        median = segments(medians, medians, at - 0.42, at + 0.42, ORANGE, "median")
        caption = "The thickest box holds the middle half, and each thinner one half of what is left."
        chart = Chart(*axes, [*_letter_values(values), median])
        yield Picture(f"letter-values-{transform}", f"Letter values, {view}", caption, chart)
        caption = "Quartiles, whiskers to the last value within 1.5 times their range, and the furthest outliers."
        yield Picture(f"boxes-{transform}", f"Box plots, {view}", caption, Chart(*axes, [*_boxes(values), median]))


def _letter_values(columns: list[np.ndarray]) -> Iterator[Mark]:
    tails, at = 0.5 ** np.arange(2, max(3, int(np.log2(max(map(len, columns)))) + 2)), np.arange(len(columns))
    ends = np.array([np.quantile(column, [tails, 1 - tails]) for column in columns])
    for depth, (low, high) in enumerate(ends.T):
        half = 0.42 * 0.72**depth + 0.015
        yield boxes(low, high, at - half, at + half, opacity=0.45)


def _boxes(columns: list[np.ndarray]) -> Iterator[Mark]:
    """Each column is sorted."""
    quartiles, whiskers, outliers = [], [], []
    for row, column in enumerate(columns):
        low, high = np.quantile(column, [0.25, 0.75])
        inside = (column >= low - 1.5 * (high - low)) & (column <= high + 1.5 * (high - low))
        quartiles.append((low, high))
        whiskers.append(column[inside][[0, -1]])
        outliers += [(value, row) for value in (*column[~inside][:10], *column[~inside][-10:])]
    at = np.arange(len(columns))
    (low, high), (first, last) = np.transpose(quartiles), np.transpose(whiskers)
    yield segments(first, last, at, at, BLUE)
    yield boxes(low, high, at - 0.35, at + 0.35, opacity=0.6)
    yield Mark("dots", [value for value, _ in outliers], [row for _, row in outliers], size=3)
