"""The leak check for an estimator, which may read only some columns of X."""

from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.sparse import issparse
from sklearn.utils import _safe_indexing, get_tags

from higgs_tune.data.arrays import events_from_arrays
from higgs_tune.data.events import Events
from higgs_tune.estimators.prefixes import class_name
from higgs_tune.estimators.work import Inputs
from higgs_tune.runs.result import Flag
from higgs_tune.scoring import terms
from higgs_tune.scoring.metrics import Metric
from higgs_tune.selection.flags import leak_flags
from higgs_tune.selection.out_of_fold import OutOfFold

_MAX_ROWS_PER_CLASS = 2000
# A model that uses a leaking column reaches this AUC. Predicted classes rank rows worse than scores do.
_MIN_AUC_OF_SCORES = 0.95
_MIN_AUC_OF_CLASSES = 0.85


def find_leak_flags(inputs: Inputs, events: Events, winner: OutOfFold | None) -> list[Flag]:
    """Return a flag if one column of a dense X determines the label, and the estimator may be using it."""
    is_table = len(getattr(inputs.x, "shape", ())) == 2 and not issparse(inputs.x)
    if not is_table or not _may_use_leak(inputs.estimator, winner) or get_tags(inputs.estimator).input_tags.pairwise:
        return []
    generator = np.random.default_rng(0)
    by_class = [generator.permutation(np.flatnonzero(mask))[:_MAX_ROWS_PER_CLASS] for mask in (events.y, ~events.y)]
    # Shuffled, since text is coded in order of appearance.
    row_indices = generator.permutation(np.concatenate(by_class))
    with suppress(pa.ArrowException):  # X may hold objects that only the estimator can read
        x = _safe_indexing(inputs.x, row_indices)
        return list(leak_flags(events_from_arrays(x, events.y[row_indices], None, None, events.origin, True)))
    return []


def _may_use_leak(estimator: Any, winner: OutOfFold | None) -> bool:
    if winner is None:  # the scorer gives only fold scores
        return not any(class_name(value) == "sklearn.ColumnTransformer" for value in estimator.get_params().values())
    has_only_classes = all(np.isin(sample.scores, (0, 1)).all() for sample in winner.samples)
    min_auc = _MIN_AUC_OF_CLASSES if has_only_classes else _MIN_AUC_OF_SCORES
    return terms.value(winner.samples, Metric("auc")) >= min_auc
