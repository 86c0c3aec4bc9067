"""What happens to features before a family sees them. All of it is fitted on training rows only."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from higgs_tune.models import kinematics
from higgs_tune.models.encoding import encode, fit_encoding
from higgs_tune.models.family import Family, Params, Setting
from higgs_tune.models.threads import in_threads, shares

TRANSFORMS = ("none", "zscore", "log", "minmax", "log-zscore")
_ARRAYS = ("fill", "shift", "scale")
_COLUMNS_AT_ONCE = 8
_BLOCK_BYTES = 1 << 24  # of columns measured at once, which takes three copies of them
_FINEST_STEPS = 1024  # single precision must cut a column's spread into at least so many


@dataclass(eq=False)
class Preparation:
    """The steps, in the order of the fields."""

    features: Sequence[str] = ()
    derived: dict[str, str] = field(default_factory=dict)  # the expression of each column that is appended
    categorical: list[int] = field(default_factory=list)  # columns
    encodings: list[list[float]] = field(default_factory=list)  # one for each of those, unless they stay codes
    fill: np.ndarray | None = None
    log: bool = False
    shift: np.ndarray | None = None
    scale: np.ndarray | None = None

    @classmethod
    def fit(
        cls,
        x: np.ndarray,
        steps: Params,
        family: Family,
        setting: Setting,
        y: np.ndarray | None = None,
        weight: np.ndarray | None = None,
        threads: int = 1,
    ) -> tuple[Preparation, np.ndarray]:
        """The preparation, and the training rows prepared by it. Categories are encoded only if `y` is given."""
        self, transform = cls(setting.features), steps["transform"]
        self.categorical = list(setting.levels)
        if steps["kinematics"]:
            objects = kinematics.find_objects(setting.features, setting.objects, setting.schema.levels)
            self.derived = kinematics.derived_features(setting.features, objects, kinematics.half_turn(x, objects))
        x = kinematics.with_derived(x, self.features, self.derived)

        if self.categorical and y is not None and not family.takes_categories:
            x = x.astype(float)
            for column, levels in setting.levels.items():
                values, x[:, column] = fit_encoding(x[:, column], levels, y, weight, setting.seed)
                self.encodings.append(values)
        if family.fills_missing:
            self.fill = np.array(in_threads(_median, x.T, threads))
        self.log = transform.startswith("log")
        standardise = family.standardises or transform.endswith("zscore")
        scaled = standardise or transform == "minmax"
        x = self._filled(x, scaled, threads)

        if scaled:
            measure = partial(_shift_and_scale, standardise=standardise, has_gaps=not family.fills_missing)
            block_count = max(threads, x.shape[1] // _COLUMNS_AT_ONCE, x.nbytes // _BLOCK_BYTES)
            blocks = [x[:, columns] for columns in shares(x.shape[1], block_count)]
            shift, scale = np.hstack(in_threads(measure, blocks, threads))
            if not self.encodings:
                shift[self.categorical], scale[self.categorical] = 0, 1
            self.shift, self.scale = shift, scale
        elif family.single_precision and x.dtype == float:
            offsets = np.array([_offset(column) for column in np.asarray(x[:: max(1, len(x) // 2000)]).T])
            if offsets.any():
                self.shift, self.scale, x = offsets, np.ones(len(offsets)), np.array(x)
        return self, self._scaled(x)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        x = kinematics.with_derived(x, self.features, self.derived)
        if self.encodings:
            x = x.astype(float)
            for column, values in zip(self.categorical, self.encodings, strict=True):
                x[:, column] = encode(x[:, column], values)
        return self._scaled(self._filled(x, copy=self.scale is not None))

    def _filled(self, x: np.ndarray, copy: bool, threads: int = 1) -> np.ndarray:
        if self.fill is None and not self.log and not copy:
            return x
        filled = np.empty(x.shape)

        def work(rows: slice) -> None:
            values = filled[rows]
            values[:] = x[rows]
            if self.fill is not None:
                np.copyto(values, self.fill, where=np.isnan(values))
            if self.log:
                categories = values[:, self.categorical]
                np.copysign(np.log1p(abs(values)), values, out=values)
                values[:, self.categorical] = categories

        in_threads(work, shares(len(x), threads), threads)
        return filled

    def _scaled(self, x: np.ndarray) -> np.ndarray:
        if self.shift is not None and self.scale is not None:
            x -= self.shift
            x /= self.scale
        return x

    def to_json(self) -> dict[str, Any]:
        steps = {name: value for name, value in vars(self).items() if name != "features"}
        return steps | {name: steps[name].tolist() for name in _ARRAYS if steps[name] is not None}

    @classmethod
    def from_json(cls, saved: dict[str, Any], features: Sequence[str]) -> Preparation:
        arrays: dict[str, Any] = {name: np.array(saved[name]) for name in _ARRAYS if saved[name]}
        return cls(features, **saved | arrays)


def _shift_and_scale(x: np.ndarray, standardise: bool, has_gaps: bool) -> tuple[np.ndarray, np.ndarray]:
    x = np.asfortranarray(x)  # NumPy sums a few columns several times faster if each lies in one piece
    low, high = np.fmin.reduce(x), np.fmax.reduce(x)
    shift, scale = low, high - low
    if standardise and has_gaps:
        empty = np.isnan(low)
        present = np.where(empty, 0, x) if empty.any() else x  # NumPy warns of a column with no values
        shift, scale = np.nanmean(present, axis=0), np.nanstd(present, axis=0)
    elif standardise:
        shift, scale = x.mean(axis=0), x.std(axis=0)
    varies = high > low
    return np.nan_to_num(np.where(varies, shift, low)), np.where(varies, scale, 1.0)


def _offset(column: np.ndarray) -> float:
    """The column's middle if it lies so far from 0 that single precision would blur it, as with timestamps."""
    column = column[~np.isnan(column)]
    middle = _median(column)
    distances = abs(column - middle)
    spread = _median(distances[distances > 0])
    if spread > abs(middle) * float(np.finfo(np.float32).eps) * _FINEST_STEPS:
        return 0.0
    with np.errstate(over="ignore"):
        return 0.0 if np.array_equal(column, column.astype(np.float32)) else middle


def _median(column: np.ndarray) -> float:
    # NumPy's sort is vectorised and puts NaN last; it beats nanmedian several times over.
    ordered = np.sort(column)
    present = int(np.searchsorted(ordered, np.nan))
    return (float(ordered[(present - 1) // 2]) + float(ordered[present // 2])) / 2 if present else 0.0
