"""`auto`: a sweep that paces itself, and saves a blend of its finalists' fold models in place of a refit."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from higgs_tune.commands.sweep import Sweep
from higgs_tune.data.events import Events
from higgs_tune.engines import EngineOptions
from higgs_tune.engines.machine import granted_cpus
from higgs_tune.models.constraints import get_constraint_params
from higgs_tune.models.model import Model
from higgs_tune.runs.result import COMPLETE, CellResult, Flag, Importance, Result
from higgs_tune.runs.scoreboard import Scoreboard
from higgs_tune.runs.store import Store
from higgs_tune.scoring.metrics import Metric
from higgs_tune.search.assembly import Component, assemble_model, get_cell_records, join_components
from higgs_tune.search.auto import AutoProposer
from higgs_tune.search.auto_race import AutoRace, with_fitted_params
from higgs_tune.search.loop import Watcher
from higgs_tune.search.pacing import PacedWaves, keeps_fold_models
from higgs_tune.search.plan import Plan
from higgs_tune.search.race import Race
from higgs_tune.search.score_sheet import ScoreSheet
from higgs_tune.search.space import cell_key
from higgs_tune.search.stopping import SECONDS, get_fitted_params
from higgs_tune.search.units import Cell, Engine, Round
from higgs_tune.search.work import peak_memory
from higgs_tune.selection.blend import MOST_MODELS, blended, choose_weights, share_out
from higgs_tune.selection.importance import held_out_importance
from higgs_tune.selection.out_of_fold import OutOfFold
from higgs_tune.selection.ranking import rank

Members = dict[Cell, float]  # with their weights, heaviest first
_ONE_ERROR = 0.32  # as a two-sided p-value


@dataclass(frozen=True)
class Clock:
    """Made when the budget starts to run."""

    started: float = field(default_factory=time.monotonic)
    cpu_started: float = field(default_factory=time.process_time)

    def slowness(self) -> float:
        """The wall time of a CPU second so far. A little waiting, as for the disk, is no sign of a busy machine."""
        seconds, cpu_seconds = time.monotonic() - self.started, time.process_time() - self.cpu_started
        return float(np.clip((seconds + 0.1) / (1.15 * cpu_seconds + 0.1), 1, 6))


class AutoSweep(Sweep):
    """Its plan has an AutoProposer."""

    def __init__(self, plan: Plan, events: Events, clock: Clock | None = None) -> None:
        assert isinstance(plan.proposer, AutoProposer)
        plan.proposer.set_default_cut(plan.metric)
        super().__init__(plan, events)
        self.clock, self._cpus = clock or Clock(), 1
        self._finalists: list[Cell] = []

    def run(
        self, out: Path | None = None, options: EngineOptions | None = None, watcher: Watcher | None = None
    ) -> tuple[Result, Model]:
        self._cpus = (options and options.cpus) or granted_cpus()
        return super().run(out, options, watcher)

    def race(self, store: Store) -> AutoRace:
        return AutoRace(self.plan, self.shards, Scoreboard(store, self.folds.splits, self.plan.metric))

    def search_rounds(self, race: Race) -> Iterator[Round]:
        assert isinstance(race, AutoRace)
        checks_time_order = bool(self.events.ordered_by) and not self.folds.splits.forward
        refits_for_importance = self.reports and not race.family.is_blendable
        self.waves = PacedWaves(race, self._cpus, self.clock.slowness(), checks_time_order + refits_for_importance)
        return self.waves.rounds()

    def conclude(self, race: Race, engine: Engine) -> tuple[Result, Model, OutOfFold]:
        assert isinstance(race, AutoRace)
        if race.leader() is None:
            return super().conclude(race, engine)
        cells, members, winner = self._choose(race, engine)
        self._heaviest = next(iter(members))
        memory = max(peak_memory(self.plan, self.shards, [cell]) for cell in members)
        assembled = engine.submit("the saved model", memory, assemble_model, self._select_components(race, members))

        cells = [race.label_result(cell) if cell.key in race.cells else cell for cell in cells]
        if race.family.is_blendable:  # the correction counts them; they are described once they are fitted
            cells[0] = replace(cells[0], members=[{} for _ in members])
        result = replace(self._result(cells, race, winner, engine), ended_early=self.waves.ended_early)
        model, inspection, components = assembled()
        return self._with_model(self._label_winner(race, result, members, components), winner, model, inspection)

    def _label_winner(self, race: AutoRace, result: Result, members: Members, components: list[Component]) -> Result:
        """Give the winner the parameters of the fits in the saved model."""
        winner = with_fitted_params(result.winner, get_cell_records(components, self._heaviest))
        descriptions = [_describe_member(race, cell, weight, components) for cell, weight in members.items()]
        flags = result.flags
        if race.family.is_blendable:
            winner = replace(winner, members=descriptions)
        elif descriptions[0]["hurried"]:
            text = "Time was short, so the winner's fits had fewer trees or rows. A larger budget may help."
            flags = [*flags, Flag("time_limit", text)]
        return replace(result, cells=[winner, *result.cells[1:]], flags=flags)

    def _choose(self, race: AutoRace, engine: Engine) -> tuple[list[CellResult], Members, OutOfFold]:
        """The ranked cells. The blend or cell with the lowest log loss wins a near tie in the metric."""
        board, results = race.board, race.results()
        cells = rank(results, board, self.plan.select)
        best = race.cells[cells[0].key]
        self._finalists = race.finalists()
        single = self._out_of_fold(best, race, engine)
        if not race.family.is_blendable:
            return cells, {best: 1.0}, single
        whole = [cell for cell in self._finalists if len(board.store.splits_with_scores(cell.key)) == race.splits]
        found = {cell: single if cell == best else self._out_of_fold(cell, race, engine) for cell in whole}
        # Scores of models with another class weight mean something else, and a blend keeps only common constraints.
        finalists = [
            cell
            for cell in found
            if found[cell].own_cut == single.own_cut and _get_constraint_key(cell) == _get_constraint_key(best)
        ]

        chosen = choose_weights([found[cell].scores[0] for cell in finalists], self.events.y, self.events.weight)
        members = {finalists[at]: weight for at, weight in chosen.items()}
        if len(members) > 1:
            smooth = replace(single, scores=blended([found[cell].scores for cell in members], list(members.values())))
            results.append(self._enter(race, members, smooth))
            key = results[-1].key
        elif members:
            (only,) = members
            smooth, key = found[only], only.key
        else:
            return cells, {best: 1.0}, single
        ranked = rank(results, board, self.plan.select, chosen=key)
        if len(ranked) > 1 and _is_clearly_ahead(ranked[1], ranked[0], self.plan.metric):
            return rank(results, board, self.plan.select), {best: 1.0}, single
        return ranked, members, smooth

    def _enter(self, race: AutoRace, members: Members, mixed: OutOfFold) -> CellResult:
        """Store a blend's folds as those of a cell. It shows its heaviest member's axes."""
        key, store = cell_key({"blend": [(cell.key, weight) for cell, weight in members.items()]}), race.board.store
        splits, lead = self.folds.splits, next(iter(members))
        for split in range(splits.count):
            if not store.has(key, split):
                rows = self.shards.split_rows(split)[1]
                sheet = ScoreSheet(self.plan, self.shards, split, rows)
                sheet.add(replace(lead, key=key), mixed.scores[split // splits.folds, rows])
                store.add(replace(sheet.result(0), scores={}, host=""))
        complexity = np.sum([self.plan.family.complexity(cell.own) for cell in members], axis=0).tolist()
        params = {"blend": len(members)} | lead.params
        result = race.board.scored(CellResult(key, params, complexity, COMPLETE), splits.count)
        return with_fitted_params(result, list(race.get_records(lead).values()))

    def _select_components(self, race: AutoRace, members: Members) -> list[list[Component]]:
        """Return those of the saved model's one fit, or under --fold-by of each fold's."""
        if self.shards.fold_by:
            return [
                [_get_fold_component(race, cell, split, weight) for cell, weight in members.items()]
                for split in range(race.splits)
            ]
        if not keeps_fold_models(race):
            return [[_get_refit_component(race, cell, weight) for cell, weight in members.items()]]
        work = np.array([_estimate_prediction_costs(race, cell) for cell in members])
        member_splits = share_out(list(members.values()), work, MOST_MODELS * work.max())
        components = []
        for (cell, weight), splits in zip(members.items(), member_splits, strict=True):
            components += [_get_fold_component(race, cell, split, weight / len(splits)) for split in splits]
        return [components]

    def _importance(self, race: Race, winner: CellResult) -> Importance | None:
        """By the heaviest member's model of one fold. Where that is stored, the budget pays for no further fit."""
        assert isinstance(race, AutoRace)
        split = race.board.order[0]
        model, _ = join_components(self.plan, self.shards, [[_get_fold_component(race, self._heaviest, split, 1.0)]])
        return held_out_importance(model, len(self.shards.split_rows(split)[0]), self.shards, self.plan.seed)

    def _worth_keeping(self, result: Result) -> list[str]:
        return [*super()._worth_keeping(result), *(cell.key for cell in self._finalists)]


def _is_clearly_ahead(single: CellResult, smooth: CellResult, metric: Metric) -> bool:
    """The best of many single cells owes a small lead to luck."""
    return metric.sign * single.less(smooth) < 0 and single.p is not None and single.p < _ONE_ERROR


def _get_constraint_key(cell: Cell) -> str:
    return cell_key(get_constraint_params(cell.own))


def _estimate_prediction_costs(race: AutoRace, cell: Cell) -> list[int]:
    """Of each split's model, in relative units."""
    depth = cell.own["max_depth"] or 10
    return [(record.linear_trees + record.trees) * (2 + depth) for _, record in sorted(race.get_records(cell).items())]


def _get_fold_component(race: AutoRace, cell: Cell, split: int, weight: float) -> Component:
    """Its model is the stored one, or else is fitted again."""
    stored = race.board.store.model(race.facts(cell, "model")[split], split)
    if stored:
        return Component(cell, split, weight, race.get_records(cell)[split], stored)
    return Component(race.get_replay_cell(cell, split), split, weight)


def _get_refit_component(race: AutoRace, cell: Cell, weight: float) -> Component:
    """On all rows, with the trees of the split that trained on most."""
    params = dict(race.get_replay_cell(cell, race.board.order[0]).own)
    params[SECONDS] = min(cell.own[SECONDS], max(1.0, 2.5 * max(race.facts(cell, "seconds"))))
    return Component(replace(cell, own=params), None, weight)


def _describe_member(race: AutoRace, cell: Cell, weight: float, components: list[Component]) -> dict[str, Any]:
    records = get_cell_records(components, cell)
    splits = [component.split for component in components if component.cell == cell]
    fits = []
    for split, record in zip(splits, records, strict=True):
        fitted = get_fitted_params({"learning_rate": cell.params["learning_rate"]}, [record])
        fits.append(
            {"split": split, **fitted, "linear_trees": record.linear_trees, "row_fraction": record.row_fraction}
        )
    return {
        "params": get_fitted_params(cell.params, records),
        "requested_params": cell.params,
        "weight": weight,
        "splits": [split for split in splits if split is not None],
        "fits": fits,
        "hurried": any(record.hurried for record in [*records, *race.get_records(cell).values()]),
    }
