"""The minimisation that defines the comparator."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from smdrepro.parts.constraints.base import Array, Constraint
from smdrepro.parts.losses.base import Loss

ROUNDING = 16 * np.finfo(float).eps  # Of a sum of products, relative to the sum of their sizes.
FAR = 1e60  # In units of a typical prediction.


@dataclass(frozen=True)
class Problem:
    """Minimise Σ weights[i] · loss(X[i] · u, y[i]) over the u in `region` with low ≤ u ≤ high."""

    X: Any
    y: Array
    weights: Array  # They add up to 1.
    loss: Loss
    region: Constraint
    low: Array
    high: Array

    @cached_property
    def magnitudes(self) -> Any:
        return abs(self.X)

    @cached_property
    def row_lengths(self) -> Array:
        """How many times longer than the median row each is, or 1, whatever the columns' units."""
        columns = self.magnitudes.T @ self.weights
        lengths = self.magnitudes @ (1 / np.where(columns > 0, columns, np.inf))
        return np.maximum(lengths / np.median(lengths[lengths > 0]), 1)

    @cached_property
    def start(self) -> Array:
        return self.feasible(np.zeros(self.X.shape[1]))

    @cached_property
    def typical(self) -> float:
        """The size of an ordinary prediction."""
        sizes = np.maximum(abs(self.y), abs(self.X @ self.start))
        return float(np.median(sizes[sizes > 0])) if sizes.any() else 1.0

    @cached_property
    def far_slopes(self) -> tuple[Array, Array]:
        """The least and the greatest slope of each row's loss."""
        return self.slopes_beside_targets(-FAR), self.slopes_beside_targets(FAR)

    def slopes(self, predictions: Array) -> Array:
        return self.loss.slope(predictions, self.y)

    def slopes_beside_targets(self, offset: float) -> Array:
        return self.slopes(self.y + offset * (self.typical + abs(self.y)))

    def prediction_errors(self, u: Array) -> Array:
        """How far rounding may move each prediction."""
        return ROUNDING * (self.magnitudes @ abs(u) + abs(self.y))

    def feasible(self, u: Array) -> Array:
        """A point near u, by projecting in turn onto the set and the bounds."""
        for _ in range(1 if self.region.is_box else 200):
            nearest = u if self.region.is_box else self.region.nearest(u)
            u = np.clip(nearest, self.low, self.high)
            if np.allclose(u, nearest, rtol=0, atol=ROUNDING * abs(u).max()):
                break
        return u
