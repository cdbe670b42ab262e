"""The loss that a fit is to minimise."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from smdrepro.inputs.checks import Array
from smdrepro.sklearn.conditioning import spaced, squared_lengths
from smdrepro.sklearn.model import Model, typical_size


@dataclass(frozen=True)
class Objective:
    """The mean loss of one target."""

    model: Model
    rows: Any
    y: Array
    weights: Array  # Their mean is 1.
    constant: float  # The best prediction without features.

    def predictions(self, w: Array, intercept: float) -> Array:
        if not w.any():
            return np.full(len(self.y), intercept)
        return (self.rows @ w.astype(self.rows.dtype)).astype(float, copy=False) + intercept

    def column_sums(self, factors: Array) -> Array:
        return (self.rows.T @ factors.astype(self.rows.dtype, copy=False)).astype(float)

    def losses(self, predictions: Array) -> Array:
        return self.model.loss.value(predictions, self.y)

    def mean(self, values: Array) -> float:
        return float(np.nan_to_num(self.weights @ values / len(values), nan=np.inf, posinf=np.inf))

    @cached_property
    def constant_loss(self) -> float:
        return self.size_of(self.losses(np.full(len(self.y), self.constant)))

    def size_of(self, losses: Array) -> float:
        """The mean, except that a loss chosen to ignore outliers is not measured by them."""
        loss, losses = self.model.loss, abs(losses)
        if np.isfinite(loss.steepest) and not loss.needs_signs:
            losses = np.minimum(losses, 10 * typical_size(losses))
        return self.mean(losses)

    @cached_property
    def ordinariness(self) -> Array:
        """1 for most rows, and for an outlier the factor that makes its squared length ordinary."""
        lengths = squared_lengths(self.rows, np.ones(self.rows.shape[1]))
        longest = 10 * typical_size(lengths, 0.9)
        return longest / np.maximum(lengths, longest)

    @cached_property
    def _sample(self) -> Objective:
        chosen = spaced(len(self.y), self._glimpse_size)
        weights = self.weights[chosen] / self.weights[chosen].mean()
        return Objective(self.model, self.rows[chosen], self.y[chosen], weights, self.constant)

    @property
    def _glimpse_size(self) -> int:
        return 2000 + 100 * self.rows.shape[1]

    @property
    def glimpse(self) -> Objective:
        """Enough of the rows to show the curvature."""
        return self if len(self.y) <= self._glimpse_size else self._sample
