"""Training losses for many weight vectors at once. Each row of `w` is one run of descent."""

from abc import ABC, abstractmethod

import numpy as np

from higgs_tune.models.threads import in_threads

_TILE = 1 << 15  # margins in one piece of work, so that it stays in the L2 cache


def sigmoid(z: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(0.5 * z)


def pointwise_loss(z: np.ndarray, target: np.ndarray, logistic: bool) -> np.ndarray:
    return np.logaddexp(0, z) - target * z if logistic else 0.5 * (z - target) ** 2


class Objective(ABC):
    """The mean loss without its penalty. `weight` has mean 1."""

    def __init__(self, x: np.ndarray, target: np.ndarray, weight: np.ndarray, logistic: bool) -> None:
        self.x, self.target, self.weight, self.logistic = x, target, weight, logistic

    @abstractmethod
    def gradient(self, w: np.ndarray, iteration: int, restart: np.ndarray) -> np.ndarray: ...

    def step_loss(self, w: np.ndarray, iteration: int, restart: np.ndarray) -> np.ndarray:
        """The loss whose gradient this iteration follows."""
        return self.loss(w)

    def loss(self, w: np.ndarray) -> np.ndarray:
        total = np.zeros(len(w))
        for rows in self._tiles(len(w)):
            total += pointwise_loss(w @ self.x[rows].T, self.target[rows], self.logistic) @ self.weight[rows]
        return total / len(self.x)

    def rough_loss(self, w: np.ndarray) -> np.ndarray:
        """Good to five digits, which is enough to tell divergence."""
        return self.loss(w)

    def _tiles(self, runs: int) -> list[slice]:
        step = max(256, _TILE // runs)
        return [slice(start, start + step) for start in range(0, len(self.x), step)]


class LeastSquares(Objective):
    """Needs only the Gram matrix, so an iteration does not touch the rows."""

    def __init__(self, x: np.ndarray, target: np.ndarray, weight: np.ndarray) -> None:
        super().__init__(x, target, weight, logistic=False)
        weighted = x.T * (weight / len(x))
        self.gram, self.moment = weighted @ x, weighted @ target

    def gradient(self, w: np.ndarray, iteration: int, restart: np.ndarray) -> np.ndarray:
        return w @ self.gram - self.moment

    def loss(self, w: np.ndarray) -> np.ndarray:
        return np.einsum("ij,ij->i", w, 0.5 * w @ self.gram - self.moment) + 0.5


class Logistic(Objective):
    """σ(z) = ½ + ½ tanh(z/2), so only the tanh term depends on w. Rows are single precision, sums double."""

    def __init__(self, x: np.ndarray, target: np.ndarray, weight: np.ndarray, threads: int) -> None:
        super().__init__(x, target, weight, logistic=True)
        self.threads = threads
        self.constant = ((0.5 - target) * weight) @ x / len(x)
        self.single = x.astype(np.float32)
        self.weighted = self.single if (weight == 1).all() else self.single * weight[:, None].astype(np.float32)

    def gradient(self, w: np.ndarray, iteration: int, restart: np.ndarray) -> np.ndarray:
        half = np.ascontiguousarray(w.T / 2, np.float32)

        def of_tile(rows: slice) -> np.ndarray:
            margins = self.single[rows] @ half
            # `dot`, since `@` holds the GIL when its result is small.
            return np.dot(np.tanh(margins, out=margins).T, self.weighted[rows])

        total = np.zeros(w.shape)
        for term in in_threads(of_tile, self._tiles(len(w)), self.threads):
            total += term
        return self.constant + total / (2 * len(self.x))

    def rough_loss(self, w: np.ndarray) -> np.ndarray:
        # log(1 + e^z) = z/2 + |z|/2 + log(1 + e^-|z|), and the z/2 is in `constant`.
        columns, total = np.ascontiguousarray(w.T, np.float32), np.zeros(len(w))
        for rows in self._tiles(len(w)):
            size = abs(self.single[rows] @ columns)
            total += self.weight[rows].astype(np.float32) @ (size / 2 + np.log(1 + np.exp(-size)))
        return w @ self.constant + total / len(self.x)


class OneRow(Objective):
    """SGD with a batch of one. `draws[restart, iteration]` is the row, so a shorter run is a prefix of a longer."""

    def __init__(
        self, x: np.ndarray, target: np.ndarray, weight: np.ndarray, logistic: bool, draws: np.ndarray
    ) -> None:
        super().__init__(x, target, weight, logistic)
        self.draws = draws

    def gradient(self, w: np.ndarray, iteration: int, restart: np.ndarray) -> np.ndarray:
        rows = self.draws[restart, iteration]
        z = np.einsum("ij,ij->i", w, self.x[rows])
        error = (sigmoid(z) if self.logistic else z) - self.target[rows]
        return (error * self.weight[rows])[:, None] * self.x[rows]

    def step_loss(self, w: np.ndarray, iteration: int, restart: np.ndarray) -> np.ndarray:
        rows = self.draws[restart, iteration]
        z = np.einsum("ij,ij->i", w, self.x[rows])
        return pointwise_loss(z, self.target[rows], self.logistic) * self.weight[rows]
