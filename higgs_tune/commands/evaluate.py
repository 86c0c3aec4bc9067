"""A saved model's scores on labelled files."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from higgs_tune.commands.predict import Counts, describe_counts
from higgs_tune.data.load import load_labelled
from higgs_tune.data.roles import DataOptions
from higgs_tune.errors import listing
from higgs_tune.models.model import Model
from higgs_tune.report.page import PagePart, Text, TextTable, percent, rounded
from higgs_tune.runs.folder import read_result
from higgs_tune.scoring import terms
from higgs_tune.scoring.metrics import COUNTED, METRICS, YIELDED
from higgs_tune.scoring.samples import HeldOut
from higgs_tune.scoring.yield_weights import find_unused_weight_columns

_ROWS_AT_ONCE = 1 << 17


def evaluate_files(folder: Path, model: Model, options: DataOptions, changes: dict[str, float]) -> Iterator[PagePart]:
    """The label, its signal value and the weights are the sweep's, unless `options` names others.

    `changes` are to the run's metric.
    """
    result = read_result(folder)
    swept, metric = result.setup.data.origin, replace(result.metric, **changes)  # type: ignore[arg-type]
    events = load_labelled(options, model.schema, swept.label, swept.positive, swept.weight, model.fold_by)
    origin = events.origin
    counts = Counts(undecided=origin.rows_undecided, unseen=Counter(origin.unseen), loose_matches=origin.loose_matches)
    scores = np.empty(len(events.y), np.float32)
    for start in range(0, len(scores), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        scores[rows] = model.score_matrix(events.x[rows], None if events.fold_key is None else events.fold_key[rows])
        counts.trained_on += int(model.trained_on(events.x[rows]).sum())

    samples = HeldOut(events.y, events.weight, events.ams_weight).sort(scores)
    tp, fp, tn, fn = terms.numbers(samples, metric, model.cut, model.family.signed)[:4]
    weighted = f"weighted by {origin.weight}" if origin.weight else "unweighted"
    selected = f" of {origin.rows_read:,} pass {origin.where}" if origin.where else ""
    which = "saved cut" if model.cut == result.cut.value else "cut"
    yield Text(
        f"{len(scores):,} rows{selected}, {events.positives:,} signal, {weighted}, at the {which} {model.cut:.4g}"
    )
    lines = [(name, f"{count:,.8g}") for name, count in {"TP": tp, "FP": fp, "TN": tn, "FN": fn}.items()]
    lines += [("FPR", percent(fp / (fp + tn))), ("FNR", percent(fn / (fn + tp)))]
    # Beside an unused weight column, row counts are not yields.
    unused_weights = [] if origin.weight else find_unused_weight_columns(swept)
    names = [name for name in dict.fromkeys((*METRICS, metric.name)) if not (unused_weights and name in YIELDED)]
    for each in (replace(metric, name=name) for name in names):
        lines.append((each.title, rounded(terms.value(samples, each, model.cut, model.family.signed))))
    yield TextTable((), lines)
    if unused_weights:
        yield Text(f"AMS and significance need yields: give --weight, such as {listing(unused_weights, 3)}.", "note")
    if metric.name in COUNTED and bool(origin.weight) == bool(swept.weight):
        totals = np.array([result.curves.positives, result.curves.negatives])
        rescaled = float(metric.sign * metric.loss(np.array([tp / (tp + fn), fp / (fp + tn)]), totals))
        yield Text(f"At the size and class ratio of one of the sweep's folds, {metric.title} is {rounded(rescaled)}.")
    yield from (Text(note, "flag") for note in describe_counts(model, counts))
