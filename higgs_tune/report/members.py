"""What `auto`'s saved model is made of, and how its search ended."""

from collections.abc import Iterator
from typing import Any

from higgs_tune.report.page import Text
from higgs_tune.runs.result import CellResult, Result
from higgs_tune.search.space import show_params

_CHIEF_AXES = ("n_estimators", "learning_rate", "max_depth", "linear")


def winner_name(winner: CellResult) -> str:
    return f"a blend of {len(winner.members)} settings" if len(winner.members) > 1 else show_params(winner.params)


def member_lines(result: Result, brief: bool) -> Iterator[Text]:
    members = result.winner.members
    if len(members) > 1:
        for member in members:
            params = {name: value for name, value in member["params"].items() if name in _CHIEF_AXES or not brief}
            yield Text(f"{member['weight']:.0%}: {show_params(params)}")
    fits = [fit for member in members for fit in member.get("fits", [])]  # format 2 has none
    model_count = sum(len(member["splits"]) for member in members)
    if result.setup.data.origin.fold_by is None and model_count:
        yield Text(f"It is saved as the mean of {model_count} fold models, in one booster.", "note")
    if fits:
        yield Text(_describe_tree_counts(fits), "note")
    if any(member["hurried"] for member in members):
        yield Text("Time was short, so its fits took longer steps or fewer rows. A larger --budget may help.", "note")
    if result.ended_early:
        yield Text("The search ended early, since more of it had stopped helping.", "note")


def _describe_tree_counts(fits: list[dict[str, Any]]) -> str:
    tree_counts = [fit["n_estimators"] for fit in fits]
    linear_tree_count = sum(fit["linear_trees"] for fit in fits)
    text = f"The saved model has {sum(tree_counts) + linear_tree_count:,} trees"
    if linear_tree_count:
        text += f", of which {linear_tree_count:,} hold a linear start"
    if min(tree_counts) < max(tree_counts):
        text += f". Its fits have an n_estimators of {min(tree_counts):,} to {max(tree_counts):,}"
    return f"{text}."
