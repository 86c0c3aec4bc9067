"""Figures of the saved model, from scores on rows that were held out."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from higgs_tune.report.chart import (
    BLUE,
    CLASS_COLOURS,
    GREY,
    ORANGE,
    Chart,
    ChartAxis,
    Mark,
    Scale,
    bar_chart,
    segments,
    steps,
    tiles,
)
from higgs_tune.report.page import Picture, chance, percent, rounded, with_error
from higgs_tune.report.rates import counted_how, saved_rates
from higgs_tune.runs.result import Importance, Reliability, Result
from higgs_tune.scoring.cuts import LEAST_BACKGROUND
from higgs_tune.scoring.metrics import COUNTED, YIELDED, Metric
from higgs_tune.scoring.yield_weights import find_unused_weight_columns

_TOP_FEATURES = 15
_SIGNAL_FOUND = ChartAxis("signal efficiency (recall)", limits=(0, 1), percent=True)


def pictures(result: Result) -> Iterator[Picture]:
    yield roc(result)
    yield precision_recall(result)
    for name in dict.fromkeys((result.metric.name if result.metric.name in COUNTED else "cost", "cost", "ams")):
        if name != "ams" or not find_unused_weight_columns(result.setup.data.origin):
            yield against_cut(result, Metric(name, result.metric.fn_cost))
    yield confusion(result)
    if result.performance and result.performance.reliability:
        yield calibration(result.performance.reliability, bool(result.setup.data.origin.weight))
    if result.distributions:
        yield train_and_test(result)
    if result.importance:
        yield importance(result.importance, len(result.setup.data.features))


def _saved_cut(x: float, y: float) -> Mark:
    return Mark("dots", [x], [y], ORANGE, "saved cut", 9)


def roc(result: Result) -> Picture:
    counts, (saved_tpr, saved_fpr) = result.performance or result.curves, saved_rates(result)
    tpr, fpr = np.divide(counts.tp, counts.positives), np.divide(counts.fp, counts.negatives)
    seen = fpr > 1e-9
    telling = fpr[seen & (tpr >= 0.01)].min()
    least = 10 ** np.floor(np.log10(np.clip(min(telling, saved_fpr or 1), 1e-6, 0.01)))
    seen &= fpr >= least
    diagonal, label = np.geomspace(least, 1, 60), "the model"
    if result.performance:
        label += f", AUC {with_error(result.performance.auc, result.performance.auc_error)}"
    marks = [Mark("line", fpr[seen], tpr[seen], BLUE, label), Mark("dashed", diagonal, diagonal, GREY, "guessing")]
    if seen.sum() < 30:
        marks.append(Mark("dots", fpr[seen], tpr[seen], size=5))
    x = ChartAxis("background efficiency (false alarms), log scale", "log", (least, 1), percent=True)
    caption = f"The signal found against the background let through, {counted_how(result)}, as the cut moves."
    caption += " AUC is the chance that a signal event outscores a background one." * bool(result.performance)
    return Picture("roc", "ROC curve", caption, Chart(x, _SIGNAL_FOUND, [*marks, _saved_cut(saved_fpr, saved_tpr)]))


def precision_recall(result: Result) -> Picture:
    counts, (tpr, fpr) = result.performance or result.curves, saved_rates(result)
    tp, fp = np.array([counts.tp, counts.fp]).clip(0)
    seen = (tp > 0) & (tp + fp > 1e-9 * counts.positives)
    share = counts.positives / (counts.positives + counts.negatives)
    marks = [
        Mark("line", tp[seen] / counts.positives, tp[seen] / (tp + fp)[seen], BLUE, "the model"),
        Mark("dashed", [0, 1], [share, share], GREY, "guessing"),
    ]
    if tpr > 0:
        marks.append(_saved_cut(tpr, tpr * share / (tpr * share + fpr * (1 - share))))
    y = (
        ChartAxis("precision, log scale", "log", percent=True)
        if share < 0.05
        else ChartAxis("precision", limits=(0, 1), percent=True)
    )
    caption = f"Precision is the share of signal in what passes the cut, {counted_how(result)}."
    caption += f" It holds for this data's {percent(share)} of signal. At the far left it rests on few events."
    return Picture("precision-recall", "Precision and recall", caption, Chart(_SIGNAL_FOUND, y, marks))


def against_cut(result: Result, metric: Metric) -> Picture:
    curves, cut, is_ams = result.curves, result.cut, metric.name == "ams"
    cuts, tp, fp = np.array([curves.cuts, curves.tp, curves.fp])
    totals = np.array([curves.positives, curves.negatives])
    values = np.array(curves.ams) if is_ams else metric.value(tp, fp, totals)
    # The first cut lies below every score, and the outermost ones would squeeze the rest into a line.
    shown = (np.arange(len(cuts)) > 0) & (fp / totals[1] < 0.99) & (tp / totals[0] > 0.005)
    shown = shown if shown.sum() > 2 else np.arange(len(cuts)) > 0
    trusted = shown & (np.array(curves.ams_trusted) if is_ams else True)
    marks = [Mark("line", cuts[trusted], values[trusted])]
    if (shown != trusted).any():
        marks.append(Mark("dashed", cuts[shown], values[shown], label=f"under {LEAST_BACKGROUND} background events"))
    if shown.sum() < 30:
        marks.append(Mark("dots", cuts[shown], values[shown], size=5))
    span = values[shown].min(), values[shown].max()
    marks.append(replace(segments(cut.own, cut.own, *span, GREY, "the model's default cut"), kind="dashed"))
    if cut.value > cuts[0]:
        marks.append(segments(cut.value, cut.value, *span, ORANGE, "saved cut"))

    x = np.concatenate([np.ravel(mark.x) for mark in marks])
    scale: Scale = "logit" if 0 < np.nanmin(x) < 0.02 and np.nanmax(x) < 1 else "linear"
    if is_ams:
        caption = "AMS, the approximate median significance of the whole file's signal, at each cut."
    else:
        caption = f"The {metric.title} of one held-out fold at each cut,"
        caption += " by weight." if result.setup.data.origin.weight else " counted in rows."
        caption += " FP are false alarms, and FN missed signal." * (metric.name == "cost")
    if metric.name == result.metric.name:
        caption += " The curve's best point is partly luck, so the saved cut may lie beside it."
    chart = Chart(_score_axis("cut on the score", scale), ChartAxis(metric.title), marks)
    return Picture(f"{metric.name}-against-cut", f"{metric.title} against the cut", caption, chart)


def _score_axis(title: str, scale: Scale) -> ChartAxis:
    return ChartAxis(title + ", log-odds scale" * (scale == "logit"), scale)


def confusion(result: Result) -> Picture:
    counts, (tpr, fpr) = result.performance or result.curves, saved_rates(result)
    shares = np.array([[tpr, 1 - tpr], [fpr, 1 - fpr]])
    amounts = shares * [[counts.positives], [counts.negatives]]
    marks, words = [], []
    for (row, column), share in np.ndenumerate(shares):
        marks.append(tiles(np.arange(4).reshape(2, 2) == 2 * row + column, BLUE, round(0.05 + 0.5 * share, 2)))
        words.append((column, row, f"{rounded(amounts[row, column])} ({percent(share)})"))
    classes = list(CLASS_COLOURS)
    chart = Chart(ChartAxis("called by the model", names=classes), ChartAxis("truth", names=classes), marks, words)
    extent = "the whole file" if result.performance and result.metric.name in YIELDED else "an average held-out fold"
    caption = f"What the saved cut does to {extent}, {counted_how(result)}, with shares of each true class."
    return Picture("confusion", "Calls at the saved cut", caption, chart)


def calibration(bins: Reliability, weighted: bool) -> Picture:
    predicted, observed, errors = np.array([bins.predicted, bins.observed, bins.errors])
    rare = 0 < 20 * predicted.min() < predicted.max() < 0.5 and observed.min() > 0
    ends = (predicted.min() / 3, min(1, 3 * predicted.max())) if rare else (0, min(1, 1.1 * (observed + errors).max()))
    ends = ends[0], max(ends[1], predicted.max())
    marks = [
        Mark("dashed", ends, ends, GREY, "perfect"),
        segments(predicted, predicted, observed - errors, observed + errors, BLUE),
        Mark("dots", predicted, observed, BLUE, "held-out rows ± standard error", 6),
    ]
    x = ChartAxis("predicted probability of signal", "log" if rare else "linear", ends, percent=True)
    caption = f"Whether the model's probabilities mean what they say, {'by weight' if weighted else 'counted in rows'}."
    caption += " Each half of the rows is calibrated on the other half."
    return Picture("calibration", "Calibration", caption, Chart(x, replace(x, title="observed share of signal"), marks))


def train_and_test(result: Result) -> Picture:
    marks, tests, least = [], [], 1.0
    for name, counts in result.distributions.items():
        edges, train, test = np.array(counts.edges), np.array(counts.train), np.array(counts.test)
        middles = (edges[1:] + edges[:-1]) / 2
        x, y, errors = middles[test > 0], test[test > 0] / test.sum(), np.sqrt(test[test > 0]) / test.sum()
        marks.append(steps(edges, train / train.sum(), CLASS_COLOURS[name], f"{name}, training", filled=True))
        marks.append(segments(x, x, y - errors, y + errors, CLASS_COLOURS[name]))
        marks.append(Mark("dots", x, y, CLASS_COLOURS[name], f"{name}, held out", 5))
        tests.append(f"{name} {chance(counts.ks_p)}")
        least = min(least, 0.5 / train.sum())
    marks.sort(key=lambda mark: mark.kind != "area")  # so that no area covers a dot
    x_axis = _score_axis("score", "logit" if counts.scale == "logit" else "linear")
    chart = Chart(x_axis, ChartAxis("share of the class, log scale", "log", (least, 1), percent=True), marks)
    caption = (
        "Scores of rows that the model trained on, and of held-out ones, counted in rows. If they differ, it has partly"
    )
    caption += f" learnt its training rows by heart (Kolmogorov-Smirnov test: {', '.join(tests)})."
    return Picture("train-and-test", "Overtraining check", caption, chart)


def importance(found: Importance, features: int) -> Picture:
    top = sorted(found.losses, key=lambda name: -found.losses[name])[:_TOP_FEATURES]
    losses, errors = {name: found.losses[name] for name in top}, [found.errors[name] for name in top]
    chart = bar_chart("AUC lost when it is shuffled", "feature", losses, errors)
    caption = f"The top {len(top)} of {features:,} features. " * (len(top) < len(found.losses))
    caption += (
        f"The winning cell was fitted on {found.trained_on:,} rows, and each feature shuffled in {found.tested_on:,}"
    )
    caption += " others. Lines are standard errors. Features that say the same thing hide each other."
    return Picture("importance", "What the model relies on", caption, chart)
