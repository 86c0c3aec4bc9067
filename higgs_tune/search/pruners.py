"""ASHA and Optuna's successive halving, asked about each trial at the end of a round.

They are asked in the order in which the trials were proposed, so they decide as they would if trials ran
one after another, whatever the number of CPUs and however often the sweep was interrupted.
"""

from collections.abc import Callable

from higgs_tune.search.asha import asha

Pruner = Callable[[str, int, float], bool]  # trial, folds scored, running mean loss -> whether to stop it


def successive_halving(splits: int) -> Pruner:
    from higgs_tune.search.study import new_study, optuna

    study = new_study(pruner=optuna.pruners.SuccessiveHalvingPruner(min_resource=1, reduction_factor=3))
    trials: dict[str, optuna.Trial] = {}

    def should_stop(trial: str, folds: int, loss: float) -> bool:
        if trial not in trials:
            trials[trial] = study.ask()
        trials[trial].report(loss, folds)
        return trials[trial].should_prune()

    return should_stop


PRUNERS = {"asha": asha, "optuna": successive_halving}
