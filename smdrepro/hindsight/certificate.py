"""A duality gap: a bound on how much less loss any point of the set can have than u.

Take any slope s_i that row i's loss has somewhere. The tangent with that slope lies below the
loss, and the tangents add up to a linear function with gradient g = Σ weight_i s_i x_i. So

    L(u) − min L  ≤  Σ weight_i (loss − tangent)_i(u)  +  max over the set of ⟨g, u − v⟩.

The maximum is over the whole set, so no far-away point escapes the bound.
"""

from typing import NamedTuple

import numpy as np

from smdrepro.hindsight.problem import ROUNDING, Problem
from smdrepro.parts.constraints.base import Array


class DualGuess(NamedTuple):
    """A guess at the dual solution. A poor one gives a poor bound, but never a wrong one."""

    slopes: Array
    of_bounds: Array  # Outward normals, scaled to cancel the gradient.
    of_region: Array


def relative_gap(problem: Problem, u: Array, multipliers: DualGuess) -> float:
    """The gap over the loss at u, leaving out what rounding the predictions would cost."""
    predictions, errors = problem.X @ u, problem.prediction_errors(u)
    slopes = np.clip(multipliers.slopes, *problem.far_slopes)
    gap = _above_tangents(problem, predictions, slopes) + _fall(problem, u, slopes, multipliers)
    # Where the data can be fitted exactly, level tangents are the best.
    gap = np.fmin(gap, _above_tangents(problem, predictions, np.zeros_like(slopes)))
    steepest = np.maximum(*(abs(problem.slopes(predictions + side * errors)) for side in (-1, 1)))
    excess = gap - problem.weights @ (steepest * errors)
    if excess <= 0:
        return 0.0
    loss = problem.weights @ abs(problem.loss.value(predictions, problem.y))
    # A wide margin or an exact fit makes the loss too small to measure against.
    without_features = np.median(abs(problem.loss.value(0 * predictions, problem.y)))
    loss += without_features * (1e-6 if problem.loss.needs_signs else 1e-15)
    return float(np.nan_to_num(excess / loss, nan=np.inf))


def _above_tangents(problem: Problem, predictions: Array, slopes: Array) -> float:
    """A tangent that touches within δ of a prediction is at most δ |slope − s| below the loss."""
    surplus = problem.slopes(predictions) - slopes
    rows = np.flatnonzero(surplus)
    side = np.sign(surplus[rows])
    start = predictions[rows]
    wanted = slopes[rows]
    y = problem.y[rows]

    def touches_within(exponent: Array) -> Array:
        return side * (problem.loss.slope(start - side * np.exp2(exponent), y) - wanted) <= 0

    exponent = np.full(len(rows), np.log2(problem.typical) + 256)
    if not touches_within(exponent).all():
        return np.inf
    for stride in 2.0 ** np.arange(8, -3, -1):  # Bisection on log₂ δ.
        exponent -= stride * touches_within(exponent - stride)
    return float(problem.weights[rows] @ (abs(surplus[rows]) * np.exp2(exponent)))


def _fall(problem: Problem, u: Array, slopes: Array, multipliers: DualGuess) -> float:
    """The least of several bounds on max ⟨g, u − v⟩, each over a set that holds the true one."""
    region, weighted = problem.region, problem.weights * slopes
    gradient, noise = problem.X.T @ weighted, ROUNDING * (problem.magnitudes.T @ abs(weighted))

    def within_bounds(direction: Array) -> float:
        # What is left of a sum that cancels to its last digits counts as zero.
        moves = ~(abs(direction) <= noise)
        return direction[moves] @ (u - np.where(direction > 0, problem.low, problem.high))[moves]

    falls = [within_bounds(gradient)]
    if not region.is_box:
        tilted = gradient + multipliers.of_bounds
        vertex = region.linear_minimiser(tilted, u)
        falls.append(tilted @ (u - vertex) + within_bounds(-multipliers.of_bounds))
        # An unbounded set has no vertex, but lies behind the plane that touches it at any point.
        outside = u + multipliers.of_region * (abs(u).max() / abs(multipliers.of_region).max())
        if np.isfinite(outside).all():
            touching = region.nearest(outside)
            normal = outside - touching
            normal = normal * max(-(tilted @ normal) / (normal @ normal), 0)
            falls.append(normal @ (touching - u) + within_bounds(gradient + normal))
    return np.fmin.reduce(falls)
