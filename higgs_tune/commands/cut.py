"""Another cut for a saved model, from the run's out-of-fold scores."""

from pathlib import Path

from higgs_tune.errors import InputError
from higgs_tune.runs.folder import read_result
from higgs_tune.runs.tables import OUT_OF_FOLD, read_out_of_fold
from higgs_tune.scoring.metrics import Metric
from higgs_tune.selection.out_of_fold import OutOfFold


def chosen_cut(folder: Path, cut: float | None, fn_cost: float | None, at_fpr: float | None) -> float | None:
    """None where none of the three is given, and the saved cut holds."""
    if sum(value is not None for value in (cut, fn_cost, at_fpr)) > 1:
        raise InputError("--cut, --fn-cost and --at-fpr each set the cut; give one of them")
    if fn_cost is not None:
        metric = Metric("cost", fn_cost)
    elif at_fpr is not None:
        metric = Metric("recall", at_fpr=at_fpr)
    else:
        return cut
    result = read_result(folder)
    scores, y, weight = read_out_of_fold(folder / OUT_OF_FOLD)
    return OutOfFold(scores, y, weight, None, None, result.setup.splits, result.cut.own).cut_for(metric)
