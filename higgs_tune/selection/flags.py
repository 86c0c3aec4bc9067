"""Reasons to doubt a result, which stand beside it."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from higgs_tune.data.events import Events
from higgs_tune.data.folds import Folds
from higgs_tune.errors import listing
from higgs_tune.runs.result import COMPLETE, CellResult, Distribution, Flag, Interval
from higgs_tune.scoring.metrics import Metric
from higgs_tune.scoring.samples import Samples
from higgs_tune.search.space import show_value
from higgs_tune.selection.leaks import giveaways

_LOPSIDED = 3  # times by which one class outweighs the other
_NEGLIGIBLE = 0.05  # standard errors
_OVERTRAINED = 0.1  # of a class's rows


def constants(metric: Metric, samples: Samples, split_count: int, signed: bool) -> dict[str, float]:
    """Return the scores of ignoring the features, on `samples` that were held out by `split_count` splits."""
    totals = samples.totals(metric, split_count)
    if metric.uses_cut:
        all_passing = samples.compute_rates(metric, -np.inf)
        return {
            "calling everything signal": float(metric.sign * metric.loss(all_passing, totals)),
            "calling nothing signal": float(metric.value(0 * totals[0], 0 * totals[1], totals)),
        }
    share = totals[0] / totals.sum()
    if metric.name in ("mse", "logloss"):
        entropy = -share * np.log(share) - (1 - share) * np.log1p(-share)
        variance = share * (1 - share) * (4 if signed else 1)
        return {"one score for every row": float(entropy if metric.name == "logloss" else variance / 2)}
    by_chance = {"auc": 0.5, "ap": share, "recall": metric.at_fpr, "rejection": 1 / metric.at_efficiency}
    return {"scoring at random": float(by_chance[metric.name])}


def best_constant(constants: Mapping[str, float], metric: Metric) -> str:
    return min(constants, key=lambda name: metric.sign * constants[name])


def constant_flag(
    corrected: Interval, constants: Mapping[str, float], metric: Metric, advice: str, separates: bool = False
) -> Iterator[Flag]:
    """`advice` is for a weak model. `separates` says that its scores do tell the classes apart."""
    name = best_constant(constants, metric)
    bar = constants[name]

    def beats(value: float | None) -> bool:
        return value is not None and metric.sign * value < metric.sign * bar - 1e-9 * abs(bar)

    if beats(corrected.high if metric.sign > 0 else corrected.low):
        return
    if corrected.mean is None:
        text = f"There are too few separate events to show that the model beats {name}. Add rows, above all of signal."
        yield Flag("constant", text)
        return
    if beats(corrected.mean):
        text = f"The model looks better than {name}, but that may be chance: its interval reaches {bar:,.5g}."
    else:
        text = f"The model does no better than {name}."

    if metric.uses_cut and not metric.tuned:
        remedy = f"It is judged at its default cut. Try --cut tuned, or {advice}."
    elif metric.name == "cost" and max(constants.values()) > _LOPSIDED * bar:
        balanced = metric.fn_cost * constants["calling everything signal"] / constants["calling nothing signal"]
        remedy = f"At --fn-cost {metric.fn_cost:g} one class outweighs the other; they balance at {balanced:,.3g}."
    elif metric.name == "accuracy" and bar > _LOPSIDED / (1 + _LOPSIDED):
        remedy = "Accuracy rewards ignoring a rare class. Try --metric cost or --metric auc."
    elif beats(corrected.mean):
        remedy = "More signal rows would settle it."
    elif separates:
        remedy = f"Its scores do separate the classes, but not enough to gain by this metric. See the ROC, or {advice}."
    else:
        remedy = f"Its scores hardly separate the classes. Look at the features with `higgs-tune explore`, or {advice}."
    yield Flag("constant", f"{text} {remedy}")


def edge_flag(cells: Sequence[CellResult], metric: Metric) -> Iterator[Flag]:
    """`cells` are ranked, with the winner first."""
    winner, edges, options = cells[0], [], []
    for name, value in winner.params.items():
        tried = [cell.params[name] for cell in cells if name in cell.params]
        if any(type(other) not in (int, float) for other in tried):
            continue
        further = _value_beyond(value, sorted(set(tried)))
        if further is not None and not makes_no_difference(name, cells, metric):
            edges.append(f"{'lowest' if further < value else 'highest'} {name}")
            options.append(f"--set {name}={show_value(value)},{show_value(further)}")
    if edges:
        yield Flag("edge", f"The winner has the {listing(edges)} tried. Look further with {' '.join(options)}")


def makes_no_difference(name: str, cells: Sequence[CellResult], metric: Metric) -> bool:
    """Whether a cell that differs from the winner in this hyperparameter alone does as well."""
    winner = cells[0]
    slack = _NEGLIGIBLE * (winner.se or 0) + 1e-9 * abs(winner.mean or 0)
    for cell in cells[1:]:
        if cell.state == COMPLETE and metric.sign * cell.less(winner) <= slack:
            differing = [axis for axis, value in winner.params.items() if repr(cell.params.get(axis)) != repr(value)]
            if differing == [name]:
                return True
    return False


def _value_beyond(value: float, tried: list[float]) -> float | None:
    """One step past the end of the rising values where `value` lies, if there is such a step."""
    if len(tried) < 2 or value not in (tried[0], tried[-1]) or value in (0, 1):  # 0 and 1 bound counts and shares
        return None
    inner = tried[1] if value == tried[0] else tried[-2]
    further = value * value / inner if value * inner > 0 else 2 * value - inner
    if all(type(other) is int for other in tried):
        return math.floor(further) if value < inner else math.ceil(further)
    return min(further, 1.0) if value < 1 else further


def overtraining_flag(distributions: Mapping[str, Distribution]) -> Iterator[Flag]:
    for name, own in distributions.items():
        if own.train_passing is None or own.test_passing is None:
            continue
        excess = (own.train_passing - own.test_passing) * (1 if name == "signal" else -1)
        share = (own.train_passing + own.test_passing) / 2
        error = math.sqrt(share * (1 - share) * (1 / sum(own.train) + 1 / sum(own.test)))
        if excess > max(_OVERTRAINED, 3 * error):
            text = f"Overtraining: {own.train_passing:.0%} of the {name} rows it trained on pass the cut, against"
            text += (
                f" {own.test_passing:.0%} of held-out ones. The figures above come from held-out rows and still hold,"
            )
            yield Flag("overtraining", f"{text} but do not reuse the training rows to measure it.")
            return


def data_flags(events: Events, folds: Folds) -> Iterator[Flag]:
    """These are known before any fit."""
    if folds.duplicates and folds.copies:
        effect = "They share its fold." if folds.dealt else "Your own folds may part them, which flatters scores."
        yield Flag("duplicates", f"{folds.duplicates:,} rows are taken for copies of another row. {effect}")
    yield from leak_flags(events)


def leak_flags(events: Events) -> Iterator[Flag]:
    columns = [f"{name} (AUC {auc:.3f})" for name, auc in giveaways(events).items()]
    if columns:
        text = f"One column alone all but gives away the label: {listing(columns)}. If it is a leak, use --drop."
        yield Flag("leak", text)
