"""The best fixed point in hindsight, against which regret is measured."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import optimize, sparse

from smdrepro.parts.constraints.ball import Ball
from smdrepro.parts.constraints.base import Array, Constraint
from smdrepro.parts.constraints.box import Box
from smdrepro.parts.constraints.simplex import Simplex
from smdrepro.parts.losses.base import Loss
from smdrepro.parts.losses.linear import LinearLoss
from smdrepro.parts.losses.square import SquareLoss
from smdrepro.parts.potentials.base import Potential

# From predictions to each row's loss and slope, and the point at which that slope is the loss's.
Model = Callable[[Array], tuple[Array, Array, Array]]

_MOST_ENTRIES_MADE_DENSE = 2**22
_FAR = 1e60  # In units of a typical prediction.
_GAP_SOUGHT, _GAP_ACCEPTED = 1e-9, 1e-6
_NO_MINIMUM = "comparator is needed, or a bounded constraint: the total loss has no minimum"
_NOT_REACHED = "comparator is needed: the solver did not reach the best fixed point in hindsight"


def best_fixed_point(
    X: Any, y: Array, counts: Array, loss: Loss, psi: Potential, region: Constraint
) -> Array:
    """The u in the set and in ψ's domain that minimises Σ counts[i] · loss(X[i] · u, y[i]).

    The loss must be convex. Raises `ValueError` if there is no such point, or none was found.
    """
    size, seen = X.shape[1], np.flatnonzero(counts)
    low, high = (region.lower, region.upper) if isinstance(region, Box) else (-np.inf, np.inf)
    low = np.maximum(low, max(psi.lowest, 0.0) if isinstance(region, Simplex) else psi.lowest)
    low, high = np.full(size, low), np.full(size, np.minimum(high, psi.highest))
    start = np.clip(np.full(size, 1 / size if isinstance(region, Simplex) else 0.0), low, high)
    X, y = X[seen].astype(float), np.asarray(y, float)[seen]
    if not len(seen) or not abs(X).max():
        return start
    weights = counts[seen] / counts.sum()
    if type(loss) is LinearLoss:
        best = region.linear_minimiser(X.T @ counts[seen], start).clip(low, high)
        if not np.isfinite(best).all():
            raise ValueError(_NO_MINIMUM)
        return best
    if sparse.issparse(X) and len(seen) * size <= _MOST_ENTRIES_MADE_DENSE:
        X = X.toarray()
    if sparse.issparse(X) or np.isfinite([low, high]).any():
        return _Problem(X, y, weights, loss, region, low, high, start).solve()

    # Neither a ball nor the whole space minds a rotation, so the columns can be made orthogonal.
    stretch = np.ones(size) if isinstance(region, Ball) else 1 / _column_sizes(X)
    left, values, right = np.linalg.svd(np.sqrt(weights)[:, None] * X * stretch, False)
    rank = np.count_nonzero(values > values[0] * max(X.shape) * np.finfo(float).eps)
    basis = stretch[:, None] * right[:rank].T
    if type(loss) is SquareLoss and not isinstance(region, Ball):
        return basis @ ((np.sqrt(weights) * y) @ left[:, :rank] / values[:rank])
    limits = low[:rank], high[:rank]
    return basis @ _Problem(X @ basis, y, weights, loss, region, *limits, start[:rank]).solve()


def _column_sizes(X: Any) -> Array:
    """The largest magnitude in each column. An empty column gets the largest of all."""
    sizes = abs(X).max(axis=0)
    sizes = sizes.toarray().ravel() if sparse.issparse(sizes) else sizes
    return np.where(sizes > 0, sizes, sizes.max())


class _Problem:
    """The solvers see only ratios to the data's own units, so that its scale does not matter."""

    def __init__(
        self,
        X: Any,
        y: Array,
        weights: Array,
        loss: Loss,
        region: Constraint,
        low: Array,
        high: Array,
        start: Array,
    ) -> None:
        self.X, self.y, self.weights, self.loss, self.region = X, y, weights, loss, region
        self.low, self.high, self.start = low, high, start
        if isinstance(region, Ball):
            self.low, self.high = np.maximum(low, -region.radius), np.minimum(high, region.radius)
        self.typical = max(weights @ abs(y), weights @ abs(X @ start)) or 1.0
        # A unit of any coordinate moves a prediction by at most `reach`, and fits in the set.
        columns = _column_sizes(X)
        widths = 1.0 if isinstance(region, Simplex) else self.high - self.low
        self.units = np.minimum(self.typical / columns, np.where(widths > 0, widths, np.inf))
        self.reach = (self.units * columns).max()

    def solve(self) -> Array:
        with np.errstate(all="ignore"):  # The probes and the line searches may overflow.
            far_left, left, right, far_right = map(self._slopes_at, (-_FAR, -1e-12, 1e-12, _FAR))
            self._require_minimum(far_left, far_right)
            one_kink = np.array_equal(far_left, left) and np.array_equal(right, far_right)
            if one_kink and not isinstance(self.region, Ball):
                return self._linear_programme(left, right)
            return self._iterate((left, right) if one_kink else None)

    def _slopes_at(self, offset: float) -> Array:
        return self.loss.slope(self.y + offset * (self.typical + abs(self.y)), self.y)

    def _scaled_matrix(self) -> Any:
        return sparse.csr_array(self.X) @ sparse.diags_array(self.units / self.reach)

    def _require_minimum(self, far_left: Array, far_right: Array) -> None:
        """Look for a ray in the set on which no row's loss rises and some row's keeps falling."""
        side = (far_right <= 0) * 1.0 - (far_left >= 0)
        falling = np.where(side > 0, self._slopes_at(50) < 0, self._slopes_at(-50) > 0) * side
        rays = np.column_stack([-1.0 * np.isinf(self.low), np.isinf(self.high)])
        if isinstance(self.region, Simplex) or not (falling.any() and rays.any()):
            return
        rows = self._scaled_matrix()
        least, most = np.where(far_left >= 0, -np.inf, 0), np.where(far_right <= 0, np.inf, 0)
        ray = optimize.milp(-falling @ rows, bounds=tuple(rays.T), constraints=(rows, least, most))
        if not ray.success or ray.fun < -1e-6:
            raise ValueError(_NO_MINIMUM if ray.success else _NOT_REACHED)

    def _linear_programme(self, left: Array, right: Array) -> Array:
        """For losses that are linear on each side of the target, with these slopes."""
        size, identity = len(self.units), sparse.eye_array(len(self.y))
        blocks, targets = [[self._scaled_matrix(), -identity, identity]], self.y / self.reach
        if isinstance(self.region, Simplex):
            blocks, targets = [*blocks, [self.units[None], None, None]], np.append(targets, 1)
        costs = np.concatenate([np.zeros(size), self.weights * right, -self.weights * left])
        bounds = np.tile([0, np.inf], (len(costs), 1))
        bounds[:size] = np.column_stack([self.low, self.high]) / self.units[:, None]
        matrix, costs = sparse.block_array(blocks), costs / (abs(costs).max() or 1)
        result = optimize.linprog(costs, A_eq=matrix, b_eq=targets, bounds=bounds)
        if not result.success:
            raise ValueError(_NO_MINIMUM if result.status == 3 else _NOT_REACHED)
        u = np.clip(result.x[:size] * self.units, self.low, self.high)
        return u / u.sum() if isinstance(self.region, Simplex) else u

    def _iterate(self, kink: tuple[Array, Array] | None) -> Array:
        """L-BFGS-B on the loss, and if a kink stops that, the method of multipliers."""
        u = best = self.start
        slopes, least_gap = self.loss.slope(self.X @ u, self.y), np.inf
        steepness = self.weights @ abs(slopes)
        if steepness == 0:
            return u
        for attempt in range(0 if kink is None else 3, 20):
            model: Model = self._exact
            if attempt >= 3:
                width = self.reach / steepness * max(0.3 ** (attempt - 2), 1e-5)
                model = partial(self._envelope, slopes, width, kink)
            u = self._descend(model, u)
            _, slopes, touching = model(self.X @ u)
            gap = self._relative_gap(u, slopes, touching, steepness)
            if gap < least_gap:
                best, least_gap = u, gap
            if least_gap <= (_GAP_ACCEPTED if attempt in (1, 2) or attempt > 12 else _GAP_SOUGHT):
                return best
        raise ValueError(_NOT_REACHED)

    def _exact(self, predictions: Array) -> tuple[Array, Array, Array]:
        loss, y = self.loss, self.y
        return loss.value(predictions, y), loss.slope(predictions, y), predictions

    def _envelope(
        self, centre: Array, width: float, kink: tuple[Array, Array] | None, predictions: Array
    ) -> tuple[Array, Array, Array]:
        """The loss with its kinks rounded: the Moreau envelope, shifted by the slopes `centre`."""
        if kink is not None:
            slopes = np.clip(centre + (predictions - self.y) / width, *kink)
        else:  # Bisection, for the slope s that the loss has at prediction − width (s − centre).
            half = (self.loss.slope(predictions, self.y) - centre) / 2
            slopes, half = centre + half, abs(half)
            for _ in range(48):
                half /= 2
                found = self.loss.slope(predictions - width * (slopes - centre), self.y)
                slopes += np.copysign(half, found - slopes)
        shift = width * (slopes - centre)
        values = self.loss.value(predictions - shift, self.y) + shift * (slopes + centre) / 2
        return values, slopes, predictions - shift

    def _relative_gap(self, u: Array, slopes: Array, touching: Array, steepness: float) -> float:
        """A duality gap: how far the tangents at `touching` let the loss fall, within u's size."""
        predictions, gradient = self.X @ u, self.X.T @ (self.weights * slopes)
        tangents = self.loss.value(touching, self.y) + slopes * (predictions - touching)
        above_tangents = self.weights @ (self.loss.value(predictions, self.y) - tangents)
        radius = np.maximum(self.units, abs(u))
        fall = -gradient @ np.clip(-np.sign(gradient) * radius, self.low - u, self.high - u)
        if isinstance(self.region, Simplex | Ball):
            fall = min(fall, gradient @ (u - self.region.linear_minimiser(gradient, u)))
        # Where the data can be fitted exactly, the slopes vanish and only the start gives a scale.
        scale = self.reach * (self.weights @ abs(slopes) + 1e-4 * steepness)
        return (above_tangents + fall) / scale

    def _descend(self, model: Model, u: Array) -> Array:
        """L-BFGS-B takes only boxes, so a point of the other sets is a rescaled direction."""
        values, slopes, _ = model(self.X @ u)
        scale = self.reach * (self.weights @ abs(slopes)) or 1.0

        def objective(point: Array) -> tuple[float, Array]:
            new, slopes, _ = model(self.X @ point)
            change, gradient = self.weights @ (new - values), self.X.T @ (self.weights * slopes)
            return change / scale, gradient / scale

        def on_simplex(w: Array) -> tuple[float, Array]:
            value, gradient = objective(w / w.sum())
            return value, (gradient - gradient @ w / w.sum()) / w.sum()

        def on_ball(polar: Array) -> tuple[float, Array]:
            norm, length = np.linalg.norm(polar[:-1]), polar[-1]
            direction = polar[:-1] / norm
            value, gradient = objective(length * direction)
            outward = gradient @ direction
            return value, np.append((gradient - outward * direction) * (length / norm), outward)

        if isinstance(self.region, Simplex):
            u = _minimise(on_simplex, u, self.units, self.low, self.high)
            return u / u.sum()
        radius = self.region.radius if isinstance(self.region, Ball) else np.inf
        if np.linalg.norm(u) < radius * (1 - 1e-9):
            u = _minimise(objective, u, self.units, self.low, self.high)
            if np.linalg.norm(u) <= radius:
                return u
        polar = np.append(u * (radius / np.linalg.norm(u)), radius)
        units, free = np.append(self.units, self.units.min()), np.full(len(u), np.inf)
        polar = _minimise(on_ball, polar, units, np.append(-free, 0), np.append(free, radius))
        return polar[:-1] * (polar[-1] / np.linalg.norm(polar[:-1]))


def _minimise(
    objective: Callable[[Array], tuple[float, Array]],
    start: Array,
    units: Array,
    low: Array,
    high: Array,
) -> Array:
    def in_units(point: Array) -> tuple[float, Array]:
        value, gradient = objective(point * units)
        return value, gradient * units

    bounds = optimize.Bounds(low / units, high / units)
    options = {"ftol": 0, "gtol": 1e-13, "maxcor": 30, "maxls": 50, "maxiter": 2000}
    result = optimize.minimize(
        in_units, start / units, jac=True, method="L-BFGS-B", bounds=bounds, options=options
    )
    return np.clip(result.x * units, low, high)
