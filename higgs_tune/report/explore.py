"""A table's features before any model: which separate the classes, what is missing, and which go together."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from higgs_tune.data.events import Events
from higgs_tune.report.chart import BLUE, CLASS_COLOURS, ORANGE, Chart, ChartAxis, bar_chart, boxes, steps, tiles
from higgs_tune.report.page import Page, PagePart, Picture, Text, TextTable, counted, percent, rounded
from higgs_tune.report.separation import Separation, rank_correlations, separation
from higgs_tune.report.spreads import spread_pictures

_MOST_ROWS = 50_000  # of each class
_MOST_VALUES = 20_000_000  # so that a wide table gives up rows
_MOST_FEATURES = 60  # that are plotted
_MOST_LISTED = 15  # features or levels along an axis


@dataclass(frozen=True, eq=False)
class Feature:
    name: str
    column: int
    values: np.ndarray  # in the sampled rows
    levels: list[str] | None
    separation: Separation


def explore_page(events: Events) -> tuple[Page, list[PagePart]]:
    """Also the parts that fit a terminal."""
    random, most = np.random.default_rng(0), min(_MOST_ROWS, _MOST_VALUES // (2 * len(events.features)))
    rows = np.concatenate([random.permutation(np.flatnonzero(own))[:most] for own in (events.y, ~events.y)])
    y, weight = events.y[rows], np.ones(len(rows)) if events.weight is None else events.weight[rows]
    features = []
    for column, name in enumerate(events.features):
        values, levels = events.x[rows, column].astype(float), events.schema.levels.get(name)
        features.append(Feature(name, column, values, levels, separation(values, y, weight, levels is not None)))
    features.sort(key=lambda feature: -feature.separation.strength)
    plotted = features[:_MOST_FEATURES]
    numeric = [feature for feature in plotted if feature.levels is None]

    size = f"{len(events.y):,} rows, {events.positives:,} signal, {counted(len(features), 'feature')}"
    opening = [
        Text(f"{'SIMULATED events: ' * events.origin.simulated}{size}. {features[0].name} separates best.", "verdict"),
        *(Text(f"Left out: {name}: {why}", "note") for name, why in events.origin.left_out.items()),
    ]
    header = ["feature", "separation", "AUC", "missing in signal", "in background", "least", "median", "greatest"]
    facts = [_facts(feature, events) for feature in features]
    how = "by weight" if events.weight is not None else "counted in rows"
    key = (
        "Separation is 0 where a feature looks the same in both classes, and 100% where they do not overlap. AUC is the"
    )
    key += f" chance that a signal event has the higher value, so 0.5 says nothing. Both are {how}"
    key += f", from up to {most:,} rows of each class." if len(rows) < len(events.y) else "."
    strengths = {feature.name: feature.separation.strength for feature in features[:_MOST_LISTED]}
    ranking = bar_chart("separation", "feature", strengths)
    parts = [
        *opening,
        TextTable(header, facts, filter_hint="separation>1"),
        Text(key, "note"),
        Picture("separation", "What separates the classes", f"The best {len(strengths)}, each taken alone.", ranking),
        *_correlations(numeric, y),
        Text("Each feature by class", "heading"),
        Text(f"The best {len(plotted)} of {len(features):,} features, in order, {how}.", "note"),
        *(_density(number, feature, y, weight) for number, feature in enumerate(plotted, 1)),
        *spread_pictures(events, sorted(feature.column for feature in numeric)),
    ]
    best = TextTable(header[:5], [row[:5] for row in facts[:10]])
    shown: list[PagePart] = [*opening, best, Text(f"The best {len(best.rows)} of {len(features):,}. {key}", "note")]
    return Page(f"the features of {events.origin.source}", parts, events.origin), shown


def _facts(feature: Feature, events: Events) -> list[str]:
    values, found = events.x[:, feature.column], feature.separation
    absent = np.isnan(values)
    missing = [percent(float(absent[own].mean())) for own in (events.y, ~events.y)]
    if feature.levels is not None:
        spread = ["–", counted(len(feature.levels), "level"), "–"]
    else:
        spread = (
            ["–"] * 3 if absent.all() else list(map(_amount, np.percentile(values[~absent], [0, 50, 100]).tolist()))
        )
    return [feature.name, f"{found.strength:.1%}", "–" if found.auc is None else f"{found.auc:.3f}", *missing, *spread]


def _amount(value: float) -> str:
    return f"{value:,.0f}" if value.is_integer() and abs(value) < 1e15 else rounded(value)


def _correlations(features: list[Feature], y: np.ndarray) -> Iterator[PagePart]:
    if len(features) < 2:
        return
    x, names = np.column_stack([feature.values for feature in features]), [feature.name for feature in features]
    matrices = {"signal": rank_correlations(x[y]), "background": rank_correlations(x[~y])}
    yield Text("Correlations", "heading")
    strongest = np.maximum(*map(abs, matrices.values()))
    pairs = sorted(zip(*np.triu_indices(len(names), 1), strict=True), key=lambda pair: -strongest[pair])[:10]
    rows = []
    for first, second in pairs:
        rows.append([names[first], names[second], *(f"{own[first, second]:.2f}" for own in matrices.values())])
    yield TextTable(("feature", "with", "in signal", "in background"), rows)
    words = f"The most correlated pairs among the best {len(names)} numeric features, by Spearman's rank correlation,"
    yield Text(f"{words} counted in rows. Near 1 or −1, one of the two adds little.", "note")

    axis = ChartAxis("feature", names=names[:_MOST_LISTED])
    for name, whole in matrices.items():
        matrix, marks = whole[:_MOST_LISTED, :_MOST_LISTED], []
        for sign, colour, mark in ((1, ORANGE, "+"), (-1, BLUE, "−")):
            for low, high, opacity in ((0.1, 0.4, 0.25), (0.4, 0.7, 0.6), (0.7, 1, 1)):
                chosen = (sign * matrix > low) & (sign * matrix.clip(-1, 1) <= high)
                marks.append(tiles(chosen, colour, opacity, f"{mark}{low:g} to {mark}{high:g}"))
        caption = (
            f"Rank correlations of the best {len(axis.names)} numeric features in the {name}. Blank is within ±0.1."
        )
        yield Picture(f"correlations-{name}", f"Correlations in the {name}", caption, Chart(axis, axis, marks))


def _density(number: int, feature: Feature, y: np.ndarray, weight: np.ndarray) -> Picture:
    present = ~np.isnan(feature.values)
    values, y, weight = feature.values[present], y[present], weight[present]
    classes = {"signal": y, "background": ~y}
    shares = {name: weight * own / weight[own].sum() for name, own in classes.items() if weight[own].sum() > 0}
    share_axis, caption = (
        ChartAxis("share of the class", percent=True),
        f"Separation {feature.separation.strength:.1%}.",
    )
    marks = []
    if feature.levels is not None:
        codes, count = values.astype(int), len(feature.levels)
        common = np.argsort(-np.bincount(codes, minlength=count), kind="stable")[:_MOST_LISTED]
        for side, (name, share) in enumerate(shares.items()):
            top = np.arange(len(common)) + 0.4 * (side - 1)
            marks.append(boxes(0, np.bincount(codes, share, count)[common], top, top + 0.4, CLASS_COLOURS[name], name))
        chart = Chart(share_axis, ChartAxis("level", names=[feature.levels[at] for at in common]), marks)
        caption += f" The {len(common)} most common of {count:,} levels." * (count > len(common))
    else:
        whole = not (values % 1).any()
        edges = _edges(values, int(np.clip(np.sqrt(min(y.sum(), (~y).sum())), 8, 40)), whole)
        for name, share in shares.items():
            heights = np.histogram(values.clip(edges[0], edges[-1]), edges, weights=share)[0]
            marks.append(steps(edges, heights, CLASS_COLOURS[name], name, filled=name == "background"))
        chart = Chart(ChartAxis(feature.name, whole=whole), share_axis, marks[::-1])
        caption += " The end bins hold the tails."
    return Picture(
        f"density-{number}", feature.name, caption + " Missing values are left out." * (not present.all()), chart
    )


def _edges(values: np.ndarray, bins: int, whole: bool) -> np.ndarray:
    """Bins of whole numbers hold equally many of them."""
    low, high = np.percentile(values, [0.5, 99.5]) if len(values) else (0, 1)
    if whole:
        width = np.ceil((high - low + 1) / max(bins, 20))
        return np.floor(low) - 0.5 + width * np.arange(np.ceil((np.ceil(high) - np.floor(low) + 1) / width) + 1)
    return np.linspace(low, max(high, low + 1e-6 * max(1e-30, abs(low))), bins + 1)
