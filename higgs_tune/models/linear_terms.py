"""A ridge logistic regression, as one term for each column. XGBoost can start from it, and so needs fewer trees.

Trees follow a smooth trend only in steps, and each step has to be learnt from a few rows.
"""

import numpy as np

from higgs_tune.models.family import Training
from higgs_tune.models.objectives import pointwise_loss, sigmoid

_TAILS = 0.5, 99.5  # percentiles beyond which a value has no further effect
_SAMPLED_ROWS = 2000  # for those percentiles
_ITERATIONS = 40


def linear_terms(train: Training, weight: np.ndarray, penalty: float) -> tuple[float, np.ndarray]:
    """The mean margin, and what each column adds to it in each training row (columns × rows)."""
    from scipy.optimize import minimize
    from scipy.sparse import csr_array

    numbers, (columns, slots, size) = _scaled(train), _levels(train)
    rows = np.tile(np.arange(len(numbers)), len(columns))
    levels = csr_array((np.ones(len(rows)), (rows, slots.ravel())), shape=(len(numbers), size))
    share = weight @ train.y / weight.sum()
    prior, width = np.log(share / (1 - share)), numbers.shape[1]

    def loss_and_gradient(w: np.ndarray) -> tuple[float, np.ndarray]:
        margin = prior + w[0] + numbers @ w[1 : 1 + width] + levels @ w[1 + width :]
        error = weight * (sigmoid(margin) - train.y)
        loss = weight @ pointwise_loss(margin, train.y, logistic=True) + penalty / 2 * w[1:] @ w[1:]
        return loss, np.r_[error.sum(), np.r_[error @ numbers, error @ levels] + penalty * w[1:]]

    options = {"maxiter": _ITERATIONS, "ftol": 1e-5}
    w = minimize(loss_and_gradient, np.zeros(1 + width + size), method="L-BFGS-B", jac=True, options=options).x
    terms = numbers.T * w[1 : 1 + width, None]
    terms[columns] += w[1 + width :][slots]
    means = terms.mean(axis=1, keepdims=True)
    return float(prior + w[0] + means.sum()), terms - means


def _scaled(train: Training) -> np.ndarray:
    """Two standard deviations are 1, as are the two values of a yes/no column. Gaps and categories are 0."""
    numbers = np.zeros(train.x.shape, order="F")
    for column, values in enumerate(train.x.T):
        present = np.isfinite(values)
        if column in train.categorical or not present.any():
            continue
        values = values[present].astype(float)
        low, high = np.percentile(values[:: 1 + len(values) // _SAMPLED_ROWS], _TAILS)
        values = values.clip(low, high) if low < high else values
        two_valued = np.isin(values, (values.min(), values.max())).all()
        unit = np.ptp(values) if two_valued else 2 * values.std()
        numbers[present, column] = (values - values.mean()) / (unit or 1)
    return numbers


def _levels(train: Training) -> tuple[list[int], np.ndarray, int]:
    """The columns with levels, each row's level in them, and the number of levels. Being missing is one."""
    missing = np.isnan(train.x)
    columns = sorted({*train.categorical, *np.flatnonzero(missing.any(axis=0)).tolist()})
    slots, size = np.empty((len(columns), len(train.y)), int), 0
    for own, column in zip(slots, columns, strict=True):
        codes = train.x[:, column] if column in train.categorical else 0
        own[:] = size + np.where(missing[:, column], 0, 1 + codes)
        size = own.max() + 1
    return columns, slots, size
