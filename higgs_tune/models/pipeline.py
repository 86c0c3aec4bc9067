"""The steps that every family shares as axes, and the training rows they produce."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from higgs_tune import limits
from higgs_tune.data.names import Names
from higgs_tune.data.shards import RowSelection, Shards
from higgs_tune.models.family import Axis, CellScores, Family, Params, Setting, Training
from higgs_tune.models.preparation import TRANSFORMS, Preparation
from higgs_tune.models.threads import THREADED_ROWS
from higgs_tune.models.weights import per_class, with_odds

STEPS = {
    "transform": Axis.choice(*TRANSFORMS),
    "kinematics": Axis.choice(False, True),
    "background": Axis.number(1, most=1),
    "per": Axis(None, "a feature's name, or none", lambda value: value is None or isinstance(value, str)),
}
LARGEST_SCORE = float(np.finfo(np.float32).max) / 2
MIN_STREAMED_BYTES = 1 << 24  # of training rows: fewer are copied, and cached for later trials
MISSING_PART = -1e300  # missing is a value of its own in the `per` column


def split_steps(cell: Params, family: Family, setting: Setting) -> tuple[Params, Params]:
    """A cell's shared steps and its family's own parameters, each with the defaults filled in."""
    own = {name: value for name, value in cell.items() if name not in STEPS}
    steps = {name: cell.get(name, axis.default) for name, axis in STEPS.items()}
    return steps, family.defaults(setting) | own


def as_scores(values: np.ndarray) -> np.ndarray:
    """Scores and cuts are compared in single precision, the same in the sweep as in the saved model."""
    return np.clip(values, -LARGEST_SCORE, LARGEST_SCORE).astype(np.float32, copy=False)


def per_column(steps: Params, setting: Setting) -> int | None:
    if steps["per"] in (None, "none"):
        return None
    return setting.features.index(Names(setting.features, "the data").require([steps["per"]], "named by per")[0])


def part_values(column: np.ndarray) -> np.ndarray:
    values = np.unique(_comparable(column))
    limits.refuse_above(limits.PARTS, len(values), "the number of values in the column that `per` names")
    return values


def _comparable(column: np.ndarray) -> np.ndarray:
    return np.nan_to_num(column.astype(float), nan=MISSING_PART)


@dataclass(frozen=True)
class Routing:
    """Which part scores a row: there is one for each value of the `per` column, or one for all."""

    column: int | None = None
    values: list[float] = field(default_factory=lambda: [0.0])
    fallback: int | None = None  # the part for a category that training never saw; a number goes to the nearest

    @classmethod
    def fit(cls, x: np.ndarray, column: int | None, setting: Setting) -> Routing:
        if column is None:
            return cls()
        values = part_values(x[:, column])
        if column not in setting.levels:
            return cls(column, values.tolist())
        sizes = np.bincount(np.searchsorted(values, _comparable(x[:, column])))
        return cls(column, values.tolist(), int(sizes.argmax()))

    @property
    def borders(self) -> np.ndarray:
        return np.add(self.values[:-1], self.values[1:]) / 2

    def rows(self, x: np.ndarray) -> Iterator[slice | np.ndarray]:
        """The rows of each part."""
        if self.column is None:
            yield slice(None)
            return
        column = _comparable(x[:, self.column])
        parts = np.searchsorted(self.borders, column)
        if self.fallback is not None:
            parts[np.take(self.values, parts) != column] = self.fallback
        yield from (np.flatnonzero(parts == part) for part in range(len(self.values)))


@dataclass(eq=False)
class Prepared:
    """Training rows after the shared steps: one part, or one for each value of the `per` column."""

    routing: Routing
    preparations: list[Preparation]
    trainings: list[Training]

    @classmethod
    def fit(
        cls, shards: Shards, rows: np.ndarray, steps: Params, family: Family, setting: Setting, threads: int = 1
    ) -> Prepared:
        threads = threads if len(rows) >= THREADED_ROWS else 1
        rows, y, weight, odds = _training_rows(shards, rows, steps["background"], family, setting)
        x: Any = RowSelection.from_rows(shards, rows)
        has_steps = steps["transform"] != "none" or steps["kinematics"] or steps["per"] not in (None, "none")
        if has_steps or not family.streams_rows or x.nbytes < MIN_STREAMED_BYTES:
            x = np.asarray(x)
        self = cls(Routing.fit(x, per_column(steps, setting), setting), [], [])
        codes = list(setting.levels) if family.takes_categories else []
        for part in self.routing.rows(x):
            labels, weights = y[part], None if weight is None else weight[part]
            preparation, prepared = Preparation.fit(x[part], steps, family, setting, labels, weights, threads)
            self.preparations.append(preparation)
            training = Training(prepared, labels, weights, setting.seed, odds, setting.features, codes, threads)
            training.derived = preparation.derived
            self.trainings.append(training)
        return self

    def score_cells(self, family: Family, x: np.ndarray, cells: Sequence[Params]) -> CellScores:
        if self.routing.column is None:
            yield from self._score_part(0, family, x, cells)
            return
        scores, diverged = np.empty((len(cells), len(x)), np.float32), set()
        for part, rows in enumerate(self.routing.rows(x)):
            chosen = x[rows]
            if not len(chosen):
                continue
            for position, found in self._score_part(part, family, chosen, cells):
                if found is None:
                    diverged.add(position)
                else:
                    scores[position, rows] = as_scores(found)
        yield from ((position, None if position in diverged else row) for position, row in enumerate(scores))

    def _score_part(self, part: int, family: Family, x: np.ndarray, cells: Sequence[Params]) -> CellScores:
        train = self.trainings[part]
        for position, scores in family.score_cells(train, self.preparations[part](x), cells):
            if scores is not None:
                scores = with_odds(scores, family.odds(train, cells[position]), family.signed)
            yield position, scores

    @property
    def is_streamed(self) -> bool:
        return isinstance(self.trainings[0].x, RowSelection)

    @property
    def nbytes(self) -> int:
        """With the family's cached matrices."""
        if self.is_streamed:  # two bytes a value, and each column's bin counts
            row_count, column_count = self.trainings[0].x.shape
            return row_count * (2 * column_count + 24) + 5000 * column_count
        return sum(2 * training.x.nbytes + 64 * len(training.y) for training in self.trainings)


def _training_rows(
    shards: Shards, rows: np.ndarray, background: float, family: Family, setting: Setting
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None, float]:
    """The rows to train on, their labels and weights, and the odds that `per_class` took off."""
    y, weight, odds = shards.column("y").view(bool)[rows], shards.optional("weight"), 1.0
    if weight is not None:
        weight = weight[rows]
        usable = weight > 0
        if family.signed and setting.metric in ("mse", "logloss"):
            weight = weight / weight[usable].mean()  # these judge the score itself, which `with_odds` only shifts
        else:
            weight, odds = per_class(y, weight)
        rows, y, weight = rows[usable], y[usable], weight[usable]
    if background < 1:
        weight = np.ones(len(rows)) if weight is None else weight
        luck = np.where(y, 1, np.random.default_rng([setting.seed, 2]).random(len(rows)))
        kept = y | (luck <= max(background, luck.min()))
        weight = np.where(y, weight, weight * weight[~y].sum() / weight[kept & ~y].sum())[kept]
        rows, y = rows[kept], y[kept]
    if weight is not None:
        weight = weight.astype(np.float32)
    return rows, y, None if weight is None or (weight == 1).all() else weight, odds
