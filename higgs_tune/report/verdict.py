"""What a run achieved, in the words that open both its page and its result in the terminal."""

from collections.abc import Iterator

from higgs_tune.report.members import member_lines, winner_name
from higgs_tune.report.page import Text, percent, rounded
from higgs_tune.report.rates import is_weighted, saved_rates
from higgs_tune.runs.result import Result
from higgs_tune.scoring.histograms import LOWEST
from higgs_tune.selection.flags import best_constant


def verdict(result: Result) -> Iterator[Text]:
    tpr, fpr = saved_rates(result)
    subject = "On SIMULATED events, the model" if result.setup.data.origin.simulated else "The model"
    words = f"{subject} finds {percent(tpr)} of the signal and lets through {percent(fpr)} of the background"
    yield Text(f"{words}{', by weight' * is_weighted(result)}.", "verdict")
    yield Text(_figure(result), "verdict")
    yield Text(_meaning(result))
    name = best_constant(result.constants, result.metric)
    yield Text(f"To beat: {rounded(result.constants[name], _precision(result))}, from {name}. {_trust(result)}")
    gravest_first = sorted(
        result.flags, key=lambda flag: (flag.kind != "leak", not flag.forbids_quoting, flag.kind == "edge")
    )
    yield from (Text(flag.text, "flag") for flag in gravest_first)


def _precision(result: Result) -> float | None:
    low, high = result.corrected.low, result.corrected.high
    return None if low is None or high is None else (high - low) / 4


def _figure(result: Result) -> str:
    corrected, metric = result.corrected, result.metric
    if corrected.mean is None:
        return f"There are too few separate events to measure its {metric.title}."
    mean, low, high = (rounded(value, _precision(result)) for value in (corrected.mean, corrected.low, corrected.high))
    opening = "The figure to quote" if result.quotable else "Do not publish this score"
    name = "cost" if metric.name == "cost" else metric.title
    return f"{opening}: {name} {mean} (95% interval {low} to {high})."


def _meaning(result: Result) -> str:
    metric, setup = result.metric, result.setup
    fold = f"{round(setup.splits.test_share * setup.data.rows):,} rows ({percent(setup.splits.test_share)} of the data)"
    meanings = {
        "cost": f"Cost is false alarms + {metric.fn_cost:g} × missed signal, in {fold}",
        "accuracy": "Accuracy is the share of events called correctly",
        "f1": "F1 is the harmonic mean of precision and signal efficiency",
        "ams": "AMS is the approximate median significance of the whole data, in σ",
        "significance": "It is the median discovery significance of the whole data, in σ",
        "auc": "AUC is the chance that a signal event outscores a background one",
        "ap": "It is the share of signal in what passes, averaged over all signal efficiencies",
        "recall": f"It is the share of signal found when {percent(metric.at_fpr)} of the background passes",
        "rejection": "It is 1 over the share of background that passes, at that signal efficiency",
        "mse": "MSE is half the mean squared difference between score and label",
        "logloss": "Log loss is minus the mean log of the probability given to the true class",
    }
    if is_weighted(result) and not any(flag.kind == "outdated" for flag in result.flags):
        meanings["significance"] += ", with the background's Monte Carlo error"
    meaning = meanings.get(metric.name, f"It is scikit-learn's {metric.title}")
    direction = "Lower" if metric.sign > 0 else "Higher"
    return f"{meaning}{', by weight' * is_weighted(result)}. {direction} is better."


def _trust(result: Result) -> str:
    kinds = {flag.kind for flag in result.flags}
    if "leak" in kinds:
        return "Do not trust the score until you have ruled out a leak."
    if "constant" in kinds:
        return "The model does not clearly beat that."
    if not result.quotable:
        return "The score does not show whether the model beats that."
    return "The model clearly beats that."


def winner_lines(result: Result, brief: bool = False) -> Iterator[Text]:
    how = " (the simplest within one standard error of the best)" * (result.setup.select == "simplest")
    yield Text(f"Winner of the search{how}: {winner_name(result.winner)}")
    yield from member_lines(result, brief)


def cut_words(result: Result) -> str:
    cut, metric = result.cut, result.metric
    if cut.value == LOWEST:
        return "The saved cut calls every row signal."
    words = f"The saved cut calls a score above {cut.value:.4g} signal"
    if not cut.tuned or cut.value == cut.own:
        return f"{words}, which is the model's default."
    if cut.gain is not None and cut.gain > 0:
        return f"{words}; that gains {rounded(cut.gain, result.winner.se)} over the default, {cut.own:.3g}."
    if not metric.uses_cut and metric.name not in ("recall", "rejection"):
        return f"{words}, as suits a miss that costs {metric.fn_cost:g} false alarms (--fn-cost)."
    return f"{words}."
