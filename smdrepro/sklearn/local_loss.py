"""Judge a fit by how much lower its loss on all the data could be."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import optimize, sparse
from scipy.sparse.linalg import LinearOperator, cg

from smdrepro.inputs.checks import Array
from smdrepro.sklearn.conditioning import (
    Conditioning,
    centrable,
    column_squares,
    dense,
    spaced,
)
from smdrepro.sklearn.model import Model, Point
from smdrepro.sklearn.objective import Objective

_ALWAYS_FACTORED, _MOST_FACTORED = 128, 1000  # Columns.
_MOST_FACTORING_WORK = 1e10  # Rows × columns².
_MOST_ENTRIES_MADE_DENSE = 2**25
_COLLINEAR = 1e-13  # An eigenvalue of the correlations that is only rounding.


class Shortfall(NamedTuple):
    found: float  # A point that much better exists.
    predicted: float  # By the quadratic model, which overstates it near a kink.


class LocalLoss:
    """The loss around a point, to second order."""

    def __init__(self, objective: Objective, point: Point, without_outliers: bool = False) -> None:
        self.objective, self.point, self.model = objective, point, objective.model
        self.without_outliers = without_outliers  # Whether to play down their curvature.
        self.predictions = objective.predictions(point.w, point.intercept)

    @cached_property
    def losses(self) -> Array:
        return self.objective.losses(self.predictions)

    @cached_property
    def loss(self) -> float:
        return self.objective.mean(self.losses)

    @cached_property
    def avoidable(self) -> float:
        """The loss above that of perfect predictions, which no shortfall can exceed."""
        objective = self.objective
        if self.model.loss.is_linear or not self.model.loss.convex:
            return np.inf
        return self.loss - (
            0 if self.model.loss.needs_signs else objective.mean(objective.losses(objective.y))
        )

    @cached_property
    def _size(self) -> float:
        return self.objective.size_of(self.losses)

    @cached_property
    def _scale(self) -> float:
        """The best constant's loss, which a shortfall is measured against."""
        objective = self.objective
        scale = objective.constant_loss
        if scale == 0:  # Only the size of the targets is left to go by.
            scale = objective.size_of(objective.losses(2 * objective.y + (objective.y == 0)))
        return max(scale, self._size)

    def relative(self, gap: float) -> float:
        return float(np.divide(gap, self._scale)) if gap else 0.0

    def goal(self, tol: float) -> float:
        """A regression that can be nearly exact is held to more, or its weights would be rough."""
        share = 1 if self.model.loss.needs_signs else min(10 * self.relative(self._size), 1) ** 0.5
        return tol * share * self._scale

    @cached_property
    def slopes(self) -> Array:
        return self.model.loss.slope(self.predictions, self.objective.y)

    @cached_property
    def curvatures(self) -> Array:
        """Weighted. They are secants, so that a kink counts for the rows that are near it."""
        loss, y, predictions = self.model.loss, self.objective.y, self.predictions
        if loss.is_quadratic:
            return loss.curvature * self.objective.weights
        residuals = predictions - y
        width = self.model.unit(residuals, min(0.1 + len(self.point.w) / len(y), 0.7))
        if loss.needs_signs and np.isinf(loss.curvature) and np.isfinite(loss.steepest):
            # Too few rows near the kink would leave most directions without any curvature.
            rank = min(3 * len(self.point.w), len(y) // 2)
            width = max(width, np.partition(abs(residuals), rank)[rank])
        width = max(width, 1e-12 * np.median(abs(y[spaced(len(y))])))
        secants = (loss.slope(predictions + width, y) - loss.slope(predictions - width, y)) / width
        curvatures = np.fmax(secants, abs(self.slopes) / (abs(residuals) + width)) / 2
        if loss.needs_signs:  # Or a direction that separates the classes would get endless steps.
            curvatures += 1e-8 * curvatures.mean() * self.objective.ordinariness
        if self.without_outliers:
            curvatures *= self.objective.ordinariness
        return (curvatures if curvatures.any() else curvatures + 1) * self.objective.weights

    @cached_property
    def _centre(self) -> Array:
        """Seen from here, the weights and the intercept are uncoupled."""
        if not self.model.fit_intercept:
            return np.zeros(len(self.point.w))
        return self.objective.column_sums(self.curvatures / self.curvatures.sum())

    @cached_property
    def _hessian(self) -> Array | None:
        rows, shares = self.objective.rows, self.curvatures / len(self.curvatures)
        n_rows, size = rows.shape
        is_cheap = size <= _MOST_FACTORED and n_rows * size**2 <= _MOST_FACTORING_WORK
        if size > _ALWAYS_FACTORED and not (is_cheap and size < n_rows):
            return None
        if sparse.issparse(rows):
            products = dense(rows.T @ (sparse.diags_array(shares) @ rows))
            return products - shares.sum() * np.outer(self._centre, self._centre)
        rooted = (rows - self._centre) * np.sqrt(shares)[:, None]
        return rooted.T @ rooted

    @cached_property
    def _spreads(self) -> Array:
        """The roots of the Hessian's diagonal. A column with no curvature gets an ordinary one."""
        shares = self.curvatures / len(self.curvatures)
        if self._hessian is None:
            raw = column_squares(self.objective.rows, shares)
            squares = np.maximum(raw - shares.sum() * self._centre**2, 1e-9 * raw)
        else:
            squares = np.diag(self._hessian)
        ordinary = np.median(squares[squares > 0]) if (squares > 0).any() else 1
        return np.sqrt(np.where(squares > 1e-24 * ordinary, squares, ordinary))

    @cached_property
    def _spectrum(self) -> tuple[Array, Array]:
        assert self._hessian is not None
        return np.linalg.eigh(self._hessian / np.outer(self._spreads, self._spreads))

    def adapted(self) -> Conditioning:
        """Features in which the loss bends equally in each direction, or else along each axis."""
        rows = self.objective.rows
        is_free = np.isinf(self.model.bounds(rows.shape[1])).all()
        has_room = not sparse.issparse(rows) or np.prod(rows.shape) <= _MOST_ENTRIES_MADE_DENSE
        if self._hessian is None or not (is_free and has_room):
            return Conditioning(self._centre * centrable(rows), self._spreads)
        values, axes = self._spectrum
        mixing = axes / np.sqrt(np.where(values > _COLLINEAR, values, 1))
        return Conditioning(self._centre, self._spreads, mixing)

    def shortfall(self, enough: float, from_glimpse: bool) -> Shortfall:
        """Try Newton's step for the full gradient. A fall of `enough` needs no refining."""
        objective = self.objective
        is_sampled = from_glimpse and objective.glimpse is not objective
        local = LocalLoss(objective.glimpse, self.point) if is_sampled else self
        weighted = objective.weights * self.slopes / len(self.slopes)
        of_intercept = weighted.sum() * self.model.fit_intercept
        gradient = objective.column_sums(weighted) - of_intercept * local._centre
        move = local._newton_move(gradient, enough)
        shift = -of_intercept / local.curvatures.mean()
        predicted = -(gradient @ move + of_intercept * shift) / 2
        change = objective.predictions(move, shift - local._centre @ move)

        def fall(length: float) -> float:
            w = self.point.w + length * move
            if length > 1 and not np.allclose(self.model.nearest(w), w, rtol=1e-12, atol=0):
                return 0.0
            return self.loss - objective.mean(objective.losses(self.predictions + length * change))

        found, length = fall(1), 1.0
        if not 0.8 * predicted < found < 1.1 * predicted:  # The model is poor, so search the line.
            factor = 3 if found > predicted else 1 / 3
            while 1e-3 < length < 1e12 and ((trial := fall(length * factor)) > found or found < 0):
                found, length = trial, length * factor
        return Shortfall(max(found, 0), predicted)

    def _newton_move(self, gradient: Array, enough: float) -> Array:
        w, spreads = self.point.w, self._spreads
        low, high = self.model.bounds(len(w))
        if not self.model.region.is_box:
            return _projected_descent(
                self._product, gradient, self.model, w, float(spreads @ spreads)
            )
        if np.isfinite([low, high]).any():
            return _bounded_minimum(self._product, gradient, spreads, low - w, high - w, enough)
        if self._hessian is not None:
            values, axes = self._spectrum
            along = axes.T @ (gradient / spreads) / np.maximum(values, _COLLINEAR / 10)
            return -(axes @ along) / spreads
        hessian = LinearOperator((len(w),) * 2, self._product, dtype=float)
        options = {"rtol": 0.01, "M": sparse.diags_array(spreads**-2)}
        move, unfinished = cg(hessian, -gradient, maxiter=8, **options)
        if unfinished and -gradient @ move < 2 * enough:
            move = cg(hessian, -gradient, move, maxiter=60, **options)[0]
        return move

    def _product(self, move: Array) -> Array:
        if self._hessian is not None:
            return self._hessian @ move
        change = self.objective.predictions(move, -float(self._centre @ move))
        return self.objective.column_sums(self.curvatures * change) / len(change)


def complaint_of(n_passes: int, shortfall: float, remedy: str) -> str:
    return (
        f"after {n_passes} passes, the loss is above its least by about {shortfall:.1%} of the best"
        f" constant's loss: {remedy}"
    )


Product = Callable[[Array], Array]


def _bounded_minimum(
    product: Product, gradient: Array, spreads: Array, low: Array, high: Array, size: float
) -> Array:
    units = np.sqrt(size or 1) / spreads

    def quadratic(scaled: Array) -> tuple[float, Array]:
        move = scaled * units
        bend = product(move)
        return move @ (gradient + bend / 2) / (size or 1), (gradient + bend) * units / (size or 1)

    bounds = optimize.Bounds(low / units, high / units)
    options = {"maxiter": 100, "ftol": 1e-6}
    start = np.zeros(len(units))
    return units * optimize.minimize(quadratic, start, jac=True, bounds=bounds, options=options).x


def _projected_descent(
    product: Product, gradient: Array, model: Model, w: Array, trace: float
) -> Array:
    """Projected gradients with Barzilai and Borwein's step, on the quadratic model."""
    move, step = np.zeros(len(w)), 1 / trace
    for _ in range(50):
        direction = model.nearest(w + move - step * gradient) - w - move
        bend = product(direction)
        if not direction @ bend > 0:
            return move + direction
        length = np.clip(-(gradient @ direction) / (direction @ bend), 0, 1)
        move, gradient = move + length * direction, gradient + length * bend
        step = (direction @ direction) / (direction @ bend)
    return move
