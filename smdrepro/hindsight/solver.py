"""The method of multipliers, with Newton's method inside.

Kinks of the loss are rounded off, and the bounds and the set become quadratic penalties. Each
round minimises that smooth function, shifts it by the multipliers found, and sharpens it.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import optimize

from smdrepro.hindsight.certificate import DualGuess
from smdrepro.hindsight.conditions import Kinks, find_kinks
from smdrepro.hindsight.newton import Hessian, Linear, inverse
from smdrepro.hindsight.problem import Problem
from smdrepro.parts.constraints.base import Array

_N_ROUNDS, _MOST_UNSETTLED_ROUNDS, _MOST_NEWTON_STEPS = 24, 6, 60
_SHARPENING, _SHARPEST = 5.0, 1e10
_FLATTEST = 1e-9  # Newton's method takes a straight piece of a loss to bend this much.


def candidates(problem: Problem) -> Iterator[tuple[Array, DualGuess]]:
    """Better and better points of the set, with the multipliers that may certify them."""
    u, X = problem.start, problem.X
    # A row's natural curvature: its slope changes over a typical prediction, or more if it is long.
    steepness = np.maximum(*(abs(problem.slopes_beside_targets(side / 2)) for side in (-1, 1)))
    natural = np.maximum(steepness, 1e-3 * np.median(steepness)) / (
        problem.typical + abs(problem.y)
    )
    natural = natural / problem.row_lengths
    stiffness = (X * X).T @ (problem.weights * natural)
    stiffness = np.where(stiffness > 0, stiffness, stiffness.max())
    multipliers = DualGuess(np.zeros(len(natural)), np.zeros(len(u)), np.zeros(len(u)))
    kinks, region_penalty = find_kinks(problem), float(np.median(stiffness))
    n_unsettled = 0
    for turn in range(_N_ROUNDS):
        sharpness = min(_SHARPENING**turn, _SHARPEST)
        model = _Smoothed(
            problem, multipliers, kinks, sharpness, natural, sharpness * stiffness, region_penalty
        )
        u, multipliers, corrected, settled = _minimise(model, u)
        yield problem.feasible(u), corrected
        n_unsettled += not settled
        is_penalised = multipliers.of_bounds.any() or multipliers.of_region.any()
        # Without kinks or penalties, more rounds would only minimise the same function again.
        if n_unsettled >= _MOST_UNSETTLED_ROUNDS or (turn >= 2 and not (kinks or is_penalised)):
            return
        if multipliers.of_region.any():
            # Any stiffer, and the set's own curvature would be lost in differences of `nearest`.
            stiffest = 1e4 * abs(multipliers.of_region).max() / abs(u).max()
            region_penalty = min(20 * region_penalty, stiffest)


@dataclass(frozen=True)
class _Smoothed:
    """The augmented Lagrangian. Its derivatives are the next multipliers."""

    problem: Problem
    centre: DualGuess
    kinks: Kinks | None
    sharpness: float
    natural: Array  # A curvature for each row, which `sharpness` multiplies at a kink.
    bound_penalty: Array
    region_penalty: float

    def derivatives(self, u: Array, predictions: Array) -> DualGuess:
        problem, penalty = self.problem, self.bound_penalty
        of_region = np.zeros(len(u))
        shifted = u + self.centre.of_bounds / penalty
        of_bounds = penalty * (shifted - np.clip(shifted, problem.low, problem.high))
        if not problem.region.is_box:
            of_region = self.region_penalty * self._outside(self._shifted(u))
        return DualGuess(self._slopes(predictions), of_bounds, of_region)

    def hessian(self, u: Array, predictions: Array, at: DualGuess) -> Hessian:
        problem, ceiling = self.problem, self.sharpness * self.natural
        if self.kinks is Kinks.AT_THE_TARGETS:
            least, greatest = problem.far_slopes
            of_rows = ceiling * ((least < at.slopes) & (at.slopes < greatest))
        else:
            distance = 1 if problem.loss.needs_signs else abs(predictions - problem.y)
            h = 1e-5 * distance / (self.sharpness if self.kinks else 1)
            h = h + problem.prediction_errors(u) + 1e-100 * problem.typical
            above, below = predictions + h, predictions - h
            of_rows = np.fmax((self._slopes(above) - self._slopes(below)) / (above - below), 0)
        of_bounds = self.bound_penalty * (at.of_bounds != 0)
        return Hessian(of_rows, of_bounds, self._coupling(u) if at.of_region.any() else None)

    def _shifted(self, u: Array) -> Array:
        return u + self.centre.of_region / self.region_penalty

    def _outside(self, point: Array) -> Array:
        return point - self.problem.region.nearest(point)

    def _coupling(self, u: Array) -> Linear:
        point = self._shifted(u)
        here, h = self._outside(point), 3e-8 * abs(point).max()

        def product(v: Array) -> Array:
            length = h / (abs(v).max() or 1)
            return self.region_penalty * (self._outside(point + length * v) - here) / length

        return product

    def _slopes(self, predictions: Array) -> Array:
        """With kinks, the slope s that the loss has at prediction − (s − centre) / curvature."""
        problem, centre = self.problem, self.centre.slopes
        if not self.kinks:
            return problem.slopes(predictions)
        curvature = self.sharpness * self.natural
        if self.kinks is Kinks.AT_THE_TARGETS:
            return np.clip(centre + curvature * (predictions - problem.y), *problem.far_slopes)
        ends = centre, problem.slopes(predictions)
        low, high = np.minimum(*ends), np.maximum(*ends)
        for _ in range(52):  # The slope found at a guess is on the other side of s.
            guess = (low + high) / 2
            found = np.clip(problem.slopes(predictions - (guess - centre) / curvature), low, high)
            low, high = np.minimum(guess, found), np.maximum(guess, found)
        return (low + high) / 2


def _minimise(model: _Smoothed, u: Array) -> tuple[Array, DualGuess, DualGuess, bool]:
    """The minimiser, its multipliers, those cleared of rounding, and whether Newton settled."""
    X, weights = model.problem.X, model.problem.weights

    def gradient_of(multipliers: DualGuess) -> Array:
        slopes, of_bounds, of_region = multipliers
        return X.T @ (weights * slopes) + of_bounds + of_region

    settled, last_decrement = False, np.inf
    for steps_left in reversed(range(_MOST_NEWTON_STEPS)):
        predictions = X @ u
        at = model.derivatives(u, predictions)
        hessian, gradient = model.hessian(u, predictions, at), gradient_of(at)
        scale = float(weights @ abs(at.slopes * (predictions - model.problem.y)))
        floor = _FLATTEST * (weights @ abs(at.slopes)) / model.problem.typical
        floor = np.minimum(floor, _FLATTEST * model.natural) / model.problem.row_lengths
        curvatures = weights * np.maximum(hessian.of_rows, floor)
        if not (np.isfinite(gradient).all() and np.isfinite(curvatures).all()):
            return u, at, at, False
        solve = inverse(X, hessian._replace(of_rows=curvatures), is_stiff=bool(model.kinks))
        step = -solve(gradient, 0)
        decrement = float(-gradient @ step)
        noise = float(weights @ (hessian.of_rows * model.problem.prediction_errors(u) ** 2)) / 256
        noise += 1e-30 * model.region_penalty * float(u @ u) * bool(hessian.of_region)
        settled = (
            decrement <= 1e-26 * scale or last_decrement / 4 < decrement <= noise + 1e-18 * scale
        )
        if settled or not steps_left:
            break
        moved = u + _line_search(model, u, predictions, step) * step
        if settled := np.array_equal(moved, u):
            break
        u, last_decrement = moved, decrement

    # Rounding u leaves a gradient that no step can remove. The multipliers can take that step.
    corrected = at
    for cutoff in (0, 1e-6, 1e-3, 1):  # A long step in a flat direction brings rounding of its own.
        corrected = DualGuess(
            corrected.slopes + hessian.of_rows * (X @ step),
            corrected.of_bounds + hessian.of_bounds * step,
            corrected.of_region + (hessian.of_region(step) if hessian.of_region else 0),
        )
        step = -solve(gradient_of(corrected), cutoff)
    return u, at, corrected, settled


def _line_search(model: _Smoothed, u: Array, predictions: Array, step: Array) -> float:
    """Where the derivative along `step` vanishes. Values would lose the last digits."""
    change = model.problem.X @ step
    weighted = model.problem.weights * change

    def derivative(length: float) -> float:
        at = model.derivatives(u + length * step, predictions + length * change)
        value = weighted @ at.slopes + step @ (at.of_bounds + at.of_region)
        return float(np.nan_to_num(value, nan=1e300, posinf=1e300))

    first, length = derivative(0), 1.0
    if first >= 0:
        return 0.0
    last = derivative(length)
    if abs(last) <= -1e-3 * first:
        return length
    if last < 0:
        return 4.0 if derivative(4) <= 0 else optimize.brentq(derivative, 1, 4, rtol=1e-3)
    while derivative(length / 16) > 0:
        length /= 16
    return optimize.brentq(derivative, length / 16, length, xtol=1e-12 * length, disp=False)
