"""What is fitted: the parts, a point, and the scales that the loss and the potential give them."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize

from smdrepro import Box, Constraint, Euclidean, Loss, Potential
from smdrepro.inputs.checks import Array
from smdrepro.maps import inverse_mirror_map, mirror_map, project
from smdrepro.sklearn.conditioning import column_squares, spaced


class Point(NamedTuple):
    w: Array
    intercept: float
    dual: Array


class Coefficients(NamedTuple):
    """For the features as given, with an axis of models first."""

    coef: Array
    intercept: Array


@dataclass(frozen=True)
class Model:
    psi: Potential
    loss: Loss
    region: Constraint
    fit_intercept: bool

    def bounds(self, size: int) -> tuple[Array, Array]:
        low, high = self.region.bounds(size)
        return np.maximum(low, self.psi.lowest), np.minimum(high, self.psi.highest)

    def nearest(self, w: Array) -> Array:
        return np.clip(w if self.region.is_box else self.region.nearest(w), *self.bounds(len(w)))

    @property
    def can_rescale(self) -> bool:
        """Whether the features' units can change while the same predictions stay allowed."""
        return self.region.is_box and {self.psi.lowest, self.psi.highest} <= {-np.inf, 0, np.inf}

    def is_determined(self, X: Any) -> bool:
        """Whether there are more rows than unknowns, so that an exact fit is not to be expected."""
        return X.shape[0] > X.shape[1] + self.fit_intercept

    def rescaled(self, scale: Array) -> Model:
        """The model for the weights coef · scale."""
        low, high = self.region.bounds(len(scale))
        if (scale == 1).all() or np.isinf([low, high]).all():
            return self
        return replace(self, region=Box(low * scale, high * scale))

    def euclidean(self, size: int) -> Model:
        """Plain gradient steps, among the same weights. The set must be a box."""
        bounds = self.bounds(size)
        region = Box(*bounds) if np.isfinite(bounds).any() else self.region
        return replace(self, psi=Euclidean(), region=region)

    def start(self, size: int, intercept: float) -> Point:
        """Where ψ is least on the set, or if it has no least, at a dual of ±1."""
        dual = self.psi.padding(np.zeros(size)) * (self.psi.minimiser is None)
        return self.point(inverse_mirror_map(self.psi, dual), intercept)

    def point(self, w: Array, intercept: float, known: Point | None = None) -> Point:
        """The point nearest these weights. `known` may hold more of its dual than they show."""
        is_known = known is not None and np.allclose(w, known.w, rtol=1e-13, atol=0)
        if (
            known is not None
            and is_known
            and np.allclose(w, self.nearest(w), rtol=1e-9, atol=1e-12 * abs(w).max())
        ):
            return known._replace(intercept=intercept)
        # The dual is infinite on the edge of the domain, from where no step would return.
        margin = 1e-9 * min(abs(w).max() or 1, self.psi.highest - self.psi.lowest)
        w = np.clip(w, self.psi.lowest + margin, self.psi.highest - margin)
        w = project(self.psi, w, self.region)
        dual = mirror_map(self.psi, w)
        if known is not None and self.psi.separable:
            dual = np.where(w == known.w, known.dual, dual)
        return Point(w, intercept, dual)

    def metric(self, point: Point, reach: float) -> Array:
        """dw/dz for each weight, over a move of `reach`. At a point it may be zero or infinite."""
        w, (lowest, highest) = point.w, (self.psi.lowest, self.psi.highest)
        upward = np.where(np.isinf([lowest, highest]).all(), w >= 0, highest - w > w - lowest)
        move = np.where(
            upward, np.minimum(reach, (highest - w) / 2), -np.minimum(reach, (w - lowest) / 2)
        )
        with np.errstate(all="ignore"):
            metric = abs(move / (mirror_map(self.psi, w + move) - point.dual))
        usable = np.isfinite(metric) & (metric > 0)
        return np.where(usable, metric, metric[usable].min() if usable.any() else 1)

    def best_constant(self, y: Array, weights: Array) -> float:
        if self.loss.needs_signs:
            y, weights = np.array([-1.0, 1.0]), np.array([weights @ (y < 0), weights @ (y > 0)])
            low, high = -10.0, 10.0
        else:
            y, weights = y[spaced(len(y))], weights[spaced(len(y))]
            low, high = y.min(), y.max()

        def slope(constant: float) -> float:
            return weights @ self.loss.slope(np.full(len(y), constant), y)

        with np.errstate(over="ignore"):
            if not slope(low) < 0 < slope(high):
                return float(np.clip(0, low, high) if slope(low) * slope(high) else np.median(y))
            return optimize.bisect(slope, low, high, xtol=1e-15 * (high - low))

    def unit(self, residuals: Array, quantile: float = 0.5) -> float:
        """The size of a change in the predictions that matters."""
        return 0.5 if self.loss.needs_signs else typical_size(residuals, quantile)


def typical_size(values: Array, quantile: float = 0.5) -> float:
    """Among those that are not zero."""
    sizes = abs(values[spaced(len(values))])
    return float(np.quantile(sizes[sizes > 0], quantile)) if sizes.any() else 1.0


def step_scales(rows: Any, curvatures: Array, metric: Array, model: Model) -> tuple[float, float]:
    """The step that would fit a row of mean length at once, and the intercept's multiple of it."""
    total = curvatures.sum()
    length = column_squares(rows, curvatures) @ metric / total or 1.0
    intercept_rate = intercept_rate_for(model, length, rows.shape[1])
    return len(curvatures) / total / (length + intercept_rate), intercept_rate


def intercept_rate_for(model: Model, squared_length: float, size: int) -> float:
    """The intercept moves like one more feature, and is not drowned by very many."""
    return model.fit_intercept * squared_length * max(1 / size, 0.02)


def reach_of(rows: Any, unit: float) -> float:
    """The size of weights that give predictions of size `unit`."""
    sample = rows[spaced(rows.shape[0], 200)]
    return unit / math.sqrt(
        column_squares(sample, np.ones(sample.shape[0])).sum() / sample.shape[0] or 1
    )
