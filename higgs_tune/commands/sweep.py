"""One sweep from start to finish. The command line, the scripts and SweepCV all come through here."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from higgs_tune.commands.resume import open_run_store
from higgs_tune.data.events import Events
from higgs_tune.data.folds import Folds, make_folds
from higgs_tune.data.shards import Shards
from higgs_tune.engines import EngineOptions, open_engine
from higgs_tune.errors import SweepError
from higgs_tune.files import write_json
from higgs_tune.models.inspection import Inspection
from higgs_tune.models.model import Model
from higgs_tune.report.html import write_figures, write_page
from higgs_tune.report.page import Page
from higgs_tune.report.run_page import run_page
from higgs_tune.runs import folder, tables
from higgs_tune.runs.publishing import MODEL, publishing
from higgs_tune.runs.result import COMPLETE, CellResult, Flag, Importance, Result
from higgs_tune.runs.scoreboard import Scoreboard
from higgs_tune.runs.store import Store
from higgs_tune.scoring.yield_weights import require_yield_weights
from higgs_tune.search.journal import open_journal
from higgs_tune.search.loop import Watcher, run_rounds
from higgs_tune.search.plan import Plan
from higgs_tune.search.race import Race
from higgs_tune.search.score_sheet import score_quota
from higgs_tune.search.units import Cell, Engine, Round
from higgs_tune.search.waves import Waves
from higgs_tune.search.work import peak_memory, refit
from higgs_tune.selection import checks, curves, flags, record
from higgs_tune.selection.correction import corrected_score
from higgs_tune.selection.importance import fold_model, held_out_importance
from higgs_tune.selection.out_of_fold import OutOfFold
from higgs_tune.selection.performance import performance, separates
from higgs_tune.selection.ranking import rank
from higgs_tune.selection.small_samples import flag_few_events, flag_subset
from higgs_tune.selection.stopped import with_winner_then
from higgs_tune.selection.time_order import check_forward_split

_KEPT_CELLS = 16  # whose scores for each row stay in the store, since a longer run may prefer one of them


class AllDiverged(SweepError):
    pass


class Sweep:
    """Making one checks the plan against the events. Nothing is fitted before `run`."""

    score_type = "<f4"  # of each row's score in the store
    writes_figures = False  # whether the report's figures are published as PNG and PDF too
    reports = False  # whether a page is written, for which one more fit is worth while

    def __init__(self, plan: Plan, events: Events, given_folds: Folds | np.ndarray | None = None) -> None:
        self.plan, self.events = plan, events
        require_yield_weights(plan.metric, events.origin)
        if not isinstance(given_folds, Folds):
            given_folds = make_folds(events, plan.splitting, plan.seed, given_folds)
        self.folds = given_folds
        plan.check(events, self.folds)
        self.shards = Shards.of(events, self.folds)
        self.setup = record.describe(plan, events, self.folds)
        self.flags = self._data_flags()

    def _data_flags(self) -> list[Flag]:
        return list(flags.data_flags(self.events, self.folds))

    def run(
        self, out: Path | None = None, options: EngineOptions | None = None, watcher: Watcher | None = None
    ) -> tuple[Result, Model]:
        """Run the plan, or as much of it as `out` does not hold yet. With no `out`, nothing is written."""
        options, watcher = options or EngineOptions(), watcher or Watcher()
        self.reports = out is not None
        if out is None:
            with closing(Store(":memory:")) as store:
                result, model, _ = self._search(self.race(store), options, None, watcher)
            return result, model
        with open_run_store(self, out, options.cpus, watcher.note) as store:
            race = self.race(store)
            with open_journal(out, race) as journal:
                result, model, winner = self._search(race, options, out / folder.LOG, watcher, journal)
                journal.finish(result.cells)
                with publishing(out) as staging:
                    self._write(staging, result, model, winner, store)
            store.keep_scores_of(self._worth_keeping(result))
        return result, model

    def _worth_keeping(self, result: Result) -> list[str]:
        return [cell.key for cell in result.cells[:_KEPT_CELLS] if cell.state == COMPLETE]

    def _search(
        self, race: Race, options: EngineOptions, log: Path | None, watcher: Watcher, *others: Watcher
    ) -> tuple[Result, Model, OutOfFold]:
        watcher.began(self.setup, self.flags)
        with open_engine(options, self.plan, self.shards, log, watcher.note) as engine:
            try:
                rounds = self.search_rounds(race)
                run_rounds(rounds, engine, race.board.store, score_quota(self.shards), watcher, *others)
            finally:
                watcher.ended()
            return self.conclude(race, engine)

    def search_rounds(self, race: Race) -> Iterator[Round]:
        return Waves(race).rounds()

    def race(self, store: Store) -> Race:
        return Race(self.plan, self.shards, Scoreboard(store, self.folds.splits, self.plan.metric))

    def conclude(self, race: Race, engine: Engine) -> tuple[Result, Model, OutOfFold]:
        """From a finished search to its ranking, the winner's cut and honest score, and its model."""
        if race.leader() is None:
            raise AllDiverged("every cell diverged; try smaller steps with --set step=...")
        return self._refit_winner(rank(race.results(), race.board, self.plan.select), race, engine)

    def _refit_winner(self, cells: list[CellResult], race: Race, engine: Engine) -> tuple[Result, Model, OutOfFold]:
        """`cells` are ranked. The statistics are worked out while the engine refits."""
        cell = race.cells[cells[0].key]
        winner = self._out_of_fold(cell, race, engine)
        refitted = engine.submit("the refit", peak_memory(self.plan, self.shards, [cell]), refit, cell)
        if engine.cpus == 1:
            refitted()  # wait, so that the fit for feature importance does not run beside it and double the memory
        return self._with_model(self._result(cells, race, winner, engine), winner, *refitted())

    def _with_model(
        self, result: Result, winner: OutOfFold, model: Model, inspection: Inspection
    ) -> tuple[Result, Model, OutOfFold]:
        """Give the model its cut and calibration, and the result its check for overtraining."""
        model.cut, model.calibration = result.cut.value, winner.calibration(self.plan.family.signed)
        distributions = curves.distributions(winner, self.folds.block, inspection, result.cut.value)
        doubts = [*result.flags, *flags.overtraining_flag(distributions)]
        return replace(result, distributions=distributions, flags=doubts), model, winner

    def _result(self, cells: list[CellResult], race: Race, winner: OutOfFold, engine: Engine) -> Result:
        """All that needs no refit."""
        plan, metric = self.plan, self.plan.metric
        time_order_flags = self._check_time_order(cells, race, engine)
        cut = winner.saved_cut(metric)
        constants = flags.constants(metric, winner.samples, self.folds.splits.count, plan.family.signed)
        corrected = corrected_score(
            cells, race.board, winner, plan.seed, constants.values(), cut.value, plan.family.signed
        )

        advice = "try a larger --budget" if plan.deadline else plan.family.advice
        found = performance(winner, metric, cut.value, plan.family)
        doubts = [*flag_few_events(winner, metric), *flag_subset(self.events, metric)]
        doubts += flags.constant_flag(corrected, constants, metric, advice, separates(found))
        if not plan.deadline:
            doubts += flags.edge_flag(cells, metric)
        spectators = checks.spectator_shapes(self.events, winner.scores[0], cut.value)
        doubts += checks.sculpting_flags(spectators)
        return Result(
            setup=self.setup,
            cells=with_winner_then(cells, race.board),
            corrected=corrected,
            cut=cut,
            constants=constants,
            flags=doubts + time_order_flags + self.flags,
            curves=curves.cut_curves(winner),
            distributions={},
            importance=self._importance(race, cells[0]) if self.reports else None,
            engine=engine.name,
            work=race.board.store.work(),
            command=record.command(),
            versions=record.versions(),
            yields=checks.sample_yields(self.events, winner.scores[0], cut.value),
            spectators=spectators,
            performance=found,
        )

    def _check_time_order(self, cells: list[CellResult], race: Race, engine: Engine) -> list[Flag]:
        """Return the flag for random folds on rows in date order. It costs one fit, and none on other tables."""
        if not self.events.ordered_by or self.folds.splits.forward:
            return []
        # A blend is not among the race's cells, so the best single cell stands for it.
        cell = next(race.cells[result.key] for result in cells if result.key in race.cells)
        out_of_fold = self._out_of_fold(cell, race, engine) if race.board.has_blocks else None
        return [check_forward_split(self.plan, self.events, self.shards, cell, out_of_fold, engine)]

    def _importance(self, race: Race, winner: CellResult) -> Importance | None:
        fitted = fold_model(self.plan, self.shards, race.cells[winner.key])
        return fitted and held_out_importance(*fitted, self.shards, self.plan.seed)

    def _out_of_fold(self, cell: Cell, race: Race, engine: Engine) -> OutOfFold:
        store, events, folds = race.board.store, self.events, self.folds
        run_rounds(race.rescore(cell), engine, store, None)
        scores = np.full(folds.assignment.shape, np.nan, self.score_type)
        for split in range(folds.splits.count):
            held_out = self.shards.split_rows(split)[1]
            scores[split // folds.splits.folds, held_out] = store.scores(cell.key, split, self.score_type)
        own_cut = self.plan.family.cut(cell.own, self.plan.setting(events.schema))
        return OutOfFold(scores, events.y, events.weight, events.ams_weight, folds.block, folds.splits, own_cut)

    def _write(self, out: Path, result: Result, model: Model, winner: OutOfFold, store: Store) -> None:
        tables.write_out_of_fold(out / tables.OUT_OF_FOLD, self.events, winner.scores)
        model.save(out / MODEL)
        self._write_result(out, result, run_page(result), store)

    def _write_result(self, out: Path, result: Result, page: Page, store: Store) -> None:
        tables.write_scores(out / "scores.parquet", result.cells, store, self.setup)
        tables.write_folds(out / "folds.parquet", self.events, self.folds)
        write_json(out / folder.DETAILS, result.details())
        write_page(out / "report.html", page)
        if self.writes_figures:
            write_figures(out / "figures", page)
        write_json(out / folder.SUMMARY, result.summary())
