"""The two studies' whole protocols, with our figures beside the papers'."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from higgs_tune.commands.sweep import AllDiverged, Sweep
from higgs_tune.data.events import Events
from higgs_tune.data.folds import TRAIN_ONLY, Splitting, make_folds
from higgs_tune.engines import EngineOptions, shared_ray
from higgs_tune.models import find_family
from higgs_tune.models.family import Params
from higgs_tune.report.page import Page, PagePart, Picture, Text, TextTable, percent, rounded, with_error
from higgs_tune.report.search_figures import Search
from higgs_tune.runs.result import Result
from higgs_tune.scoring.metrics import Metric
from higgs_tune.search.loop import Watcher
from higgs_tune.search.plan import Plan
from higgs_tune.search.proposers import Proposer
from higgs_tune.search.space import show_params

SIMULATED_SIGNAL = {"zhang": 0.02, "epfl": 0.34}
_TERMS = (
    "A cell is one combination of hyperparameter values. FPR is the share of background let through, and FNR the share "
    "of signal missed. As in the papers, each model calls signal at its default cut on the score."
)

# Each paper's chosen cell, and the figures it reports for it.
_ZHANG: dict[str, tuple[Params, str]] = {
    "knn": ({"k": 1, "transform": "none"}, "0.518%, 45.0%"),
    "xgb": (
        {"n_estimators": 100, "max_depth": 4, "gamma": 0.4, "colsample_bytree": 0.8, "scale_pos_weight": 98},
        "6.08%, 34.7%",
    ),
}
_EPFL: dict[str, tuple[Params, str]] = {
    "linear-gd": ({"step": 0.27, "iterations": 100}, "0.72, 0.661"),
    "linear-sgd": ({"step": 0.007, "iterations": 600}, "0.687, 0.612"),
    "ridge": ({"degree": 3, "lambda": 2e-6}, "0.78, 0.647"),
    "logistic-sgd": ({"step": 0.08, "iterations": 1700}, "0.74, 0.39"),
    "logistic-gd": ({"step": 0.2, "lambda": 0.01, "iterations": 5000}, "0.74, 0.363"),
}


@dataclass(frozen=True)
class Protocol:
    """Both papers judge a model at its own cut, and Zhang's miss costs 100."""

    out: Path
    seed: int
    scheduler: str
    engine: EngineOptions
    watcher: Watcher

    def grid(self, name: str, events: Events, splitting: Splitting, **fixed: Any) -> Result:
        family = find_family(name)
        grid = dict(family.grid) | {axis: [value] for axis, value in fixed.items()}
        # kNN's cells cost no more than its largest k, and the study's figure shows them all.
        scheduler = "none" if name == "knn" else self.scheduler
        plan = Plan(Proposer(family, [grid]), Metric(family.metric, 100, "own"), splitting, scheduler, seed=self.seed)
        return Sweep(plan, events).run(self.out / name, self.engine, self.watcher)[0]

    def cell(self, name: str, params: Params, events: Events, splitting: Splitting, folds: Any = None) -> Result | None:
        """One cell by accuracy, or None if it diverged. It leaves no run folder that could be quoted."""
        proposer = Proposer(find_family(name), [{axis: [value] for axis, value in params.items()}])
        plan = Plan(proposer, Metric("accuracy", 100, "own"), splitting, seed=self.seed)
        try:
            return Sweep(plan, events, folds).run(None, self.engine)[0]
        except AllDiverged:
            return None


def reproduce_study(study: str, events: Events, protocol: Protocol) -> Page:
    with shared_ray(protocol.engine, protocol.out / "ray.log"):
        parts = list({"zhang": _zhang, "epfl": _epfl}[study](protocol, events))
    parts.insert(0, Text(_TERMS, "note"))
    if events.origin.simulated:
        parts.insert(
            0, Text("These are SIMULATED events, so the figures cannot match the paper's; use --data.", "flag")
        )
    return Page(f"the {study} study on {events.origin.source}", parts, events.origin)


def _rates(result: Result | None) -> str:
    return "diverged" if result is None else f"{percent(result.winner.fpr)}, {percent(result.winner.fnr)}"


def _figure(name: str, result: Result) -> Iterator[Picture]:
    search = Search(result.cells, result.metric)
    for picture in islice(chain(search.grid(), search.by_axis()), 1):
        yield replace(picture, name=name, title=f"{name}: {picture.title}")


def _zhang(protocol: Protocol, events: Events) -> Iterator[PagePart]:
    splitting, with_copies = Splitting(5, 3), Splitting(5, 3, duplicates="together")
    grids = {
        "knn": protocol.grid("knn", events, splitting),
        "xgb": protocol.grid("xgb", events, splitting, scale_pos_weight=98),
    }
    redrawn = events.x.copy()
    redrawn[events.y] = np.random.default_rng(protocol.seed).choice(events.x[events.y], events.positives)
    copied, careless = replace(events, x=redrawn), make_folds(events, splitting, protocol.seed).assignment

    papers, winners, leaks = [], [], []
    for name, (cell, paper) in _ZHANG.items():
        winner, corrected = grids[name].winner, grids[name].corrected
        papers.append((f"{name} {show_params(cell)}", paper, _rates(protocol.cell(name, cell, events, splitting))))
        scores = with_error(winner.mean, winner.se), rounded(corrected.mean, winner.se)
        winners.append((f"{name} {show_params(winner.params)}", *scores))
        rates = (_rates(protocol.cell(name, cell, copied, with_copies, folds)) for folds in (careless, None))
        leaks.append((name, paper, *rates))
    yield Text("The paper's cells: FPR, FNR", "heading")
    yield TextTable(("cell", "paper", "ours"), papers)
    yield Text("Our winners: cost, FP + 100·FN", "heading")
    yield TextTable(("cell", "mean over folds", "without the luck of winning"), winners)
    yield Text("Demonstration, not a result: copies of signal rows across folds", "heading")
    yield Text("The signal rows were redrawn with replacement. Folds that split the copies flatter both models.")
    yield TextTable(("model", "paper", "copies across folds (wrong)", "copies share a fold"), leaks)
    for name, result in grids.items():
        yield from _figure(name, result)


def _accuracy_and_f1(result: Result | None) -> str:
    if result is None:
        return "diverged"
    totals = np.array([result.curves.positives, result.curves.negatives])
    f1 = -Metric("f1").loss(np.array([1 - result.cut.fnr, result.cut.fpr]), totals)
    return f"{result.winner.mean:.3f}, {f1:.3f}"


def _epfl(protocol: Protocol, events: Events) -> Iterator[PagePart]:
    five_fold, holdout = Splitting(5, 1), Splitting(repeats=1, holdout=0.1)
    # Cells are chosen on the nine tenths, so the tenth that compares the methods has no part in the choice.
    training = events.take(np.flatnonzero(make_folds(events, holdout, protocol.seed).assignment[0] == TRAIN_ONLY))
    papers, winners, grids = [], [], {}
    for name, (cell, paper) in _EPFL.items():
        grids[name] = protocol.grid(name, training, five_fold)
        best = grids[name].winner.params
        ours = (_accuracy_and_f1(protocol.cell(name, cell, events, splitting)) for splitting in (five_fold, holdout))
        papers.append((name, show_params(cell), paper, *ours))
        winners.append((name, show_params(best), _accuracy_and_f1(protocol.cell(name, best, events, holdout))))
    yield Text("The paper's cells: accuracy, F1", "heading")
    yield TextTable(("method", "cell", "paper", "ours, 5-fold", "ours, 90/10"), papers)
    yield Text("Our winners, chosen by 5-fold CV on 90% and compared on the other 10%: accuracy, F1", "heading")
    yield TextTable(("method", "cell", "90/10"), winners)
    for name, result in grids.items():
        yield from _figure(name, result)
