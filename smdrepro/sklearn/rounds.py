"""Minimise one loss by rounds of falling steps, each round twice as long as the last."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from smdrepro.inputs.checks import Array
from smdrepro.sklearn.conditioning import spaced, squared_lengths
from smdrepro.sklearn.descent import descend
from smdrepro.sklearn.local_loss import LocalLoss
from smdrepro.sklearn.model import Model, Point, reach_of, step_scales
from smdrepro.sklearn.objective import Objective

# In steps for each feature: the first round, the most of a first look, and how long a potential
# may make slow progress.
_FIRST_ROUND, _FIRST_LOOK, _PATIENCE = 100, 10_000, 2000
_MOST_STEPS_AT_ONCE = 2**20
_LAST_STEP = 5e-4


@dataclass(frozen=True)
class Budget:
    max_iter: int
    tol: float | None
    shuffle: bool


class Fitted(NamedTuple):
    point: Point
    n_passes: int
    step: float
    shortfall: float  # As a fraction of the best constant's loss.


@dataclass
class _Pace:
    """A round's steps, as fractions of one that would fit an average row at once.

    Such a fraction is also about twice the share of the loss that the steps' noise adds.
    """

    first: float = 1.0
    last: float = _LAST_STEP
    # Both fall when a round ends worse than it began.
    finest: float = _LAST_STEP
    daring: float = 1.0

    def fractions(self, progress: Array, boost: float = 1.0) -> Array:
        """Equal time at each size of step, since the size that suits the data is not known."""
        first = self.first * self.daring * boost
        fall = min(self.last / (self.first * max(self.daring * boost, 1)), 1)
        return first * np.exp(progress * math.log(fall)) * np.minimum(8 * (1 - progress), 1)


def minimise(objective: Objective, start: Point, budget: Budget, seed: int) -> Fitted:
    if not math.isfinite(objective.constant_loss):
        raise ValueError(f"y is so large that {objective.model.loss!r} overflows: scale it")
    search, (n_rows, size) = _Search(objective, start, budget, seed), objective.rows.shape
    if objective.glimpse is not objective:
        search.first_look()
    n_passes = max(min(math.ceil(_FIRST_ROUND * (size + 10) / n_rows), budget.max_iter // 64), 1)
    while search.n_passes < budget.max_iter and not search.has_converged:
        search.round(min(n_passes, budget.max_iter - search.n_passes))
        n_passes *= 2
    shortfall = search.best.relative(max(search.gap, search.doubt))
    return Fitted(search.best.point, search.n_passes, search.step, shortfall)


class _Search:
    """The best point so far, and what the rounds have shown about the next."""

    def __init__(self, objective: Objective, start: Point, budget: Budget, seed: int) -> None:
        self.objective, self.model, self.budget = objective, objective.model, budget
        self.rng = np.random.default_rng(seed) if budget.shuffle else None
        # With one best fit, the potential has only the path to decide.
        self.can_adapt = self.model.region.is_box and self.model.is_determined(objective.rows)
        self.best = LocalLoss(objective, start)
        for _ in range(30 * self.can_adapt):  # The entropy's start may be wildly off.
            if not self.best.point.w.any() or self.best.loss < 100 * objective.constant_loss:
                break
            nearer = self.model.nearest(self.best.point.w / 10)
            self.best = LocalLoss(objective, self.model.point(nearer, start.intercept))
        self.pace, self.step = _Pace(), math.nan
        self.gains: list[float] = []  # How much each round lowered the loss.
        self.gap = math.inf  # The estimate of how much lower it can go.
        self.doubt = 0.0  # What a last round that went wrong may have hidden.
        self.n_passes, self.n_adapted, self.adapts, self.has_converged = 0, 0, False, False

    def first_look(self) -> None:
        """At most one pass, with scales from a sample. Large data often needs no more."""
        objective, start = self.objective, self.best.point
        (n_rows, size), glimpse = objective.rows.shape, LocalLoss(objective.glimpse, start)
        self.step, intercept_rate, _ = _scales(self.model, objective.glimpse.rows, start, glimpse)
        n_steps = min(n_rows, _FIRST_LOOK * (size + 1))
        if self.rng is None:
            order = np.arange(n_rows)[spaced(n_rows, n_steps)]
        else:
            order = self.rng.choice(n_rows, n_steps, replace=False)
        steps = self.step * self.pace.fractions(np.arange(n_steps) / n_steps)
        data = objective.rows, objective.y, objective.weights
        point = descend(self.model, *data, start, order, steps, intercept_rate)
        self._review(point, 1, is_first_look=True)

    def round(self, n_passes: int) -> None:
        objective, model, local, point = self.objective, self.model, self.best, self.best.point
        # An outlier's curvature may vanish after the smallest move, so odd rounds ignore it.
        is_odd = len(self.gains) % 2 == 1
        if is_bold := is_odd and not model.loss.is_quadratic and objective.ordinariness.min() < 1:
            local = LocalLoss(objective, point, without_outliers=True)
        rows = objective.rows
        if self.adapts:
            conditioning, self.n_adapted = local.adapted(), self.n_adapted + 1
            rows = conditioning.rows(rows)
            model = model.euclidean(len(point.w)).rescaled(conditioning.scale)
            point = model.point(*conditioning.weights(point.w, point.intercept))
        self.step, intercept_rate, metric = _scales(model, rows, point, local)
        visits = _visits(local, squared_lengths(rows, metric) + intercept_rate)
        data, boost = (rows, objective.y, objective.weights / visits), 1.0
        if model.loss.needs_signs and local.loss > 0:
            # The rows that a rare class holds at a kink bend the loss less than they seem to.
            boost = np.clip(local.curvatures.mean() / local.loss, 1, 1000)
        for order, progress in _passes(visits, n_passes, self.rng):
            steps = self.step * self.pace.fractions(progress, boost)
            point = descend(model, *data, point, order, steps, intercept_rate)
        if self.adapts:
            point = self.model.point(*conditioning.coefficients(point.w, point.intercept))
        self._review(point, n_passes, is_bold=is_bold)

    def _review(
        self, point: Point, n_passes: int, is_first_look: bool = False, is_bold: bool = False
    ) -> None:
        """Keep the point if it is better, and judge whether the best is good enough."""
        loss, latest = self.model.loss, LocalLoss(self.objective, point)
        gain = self.best.loss - latest.loss if math.isfinite(latest.loss) else -math.inf
        self.gains.append(gain if self.gains else math.inf)
        self.n_passes += n_passes
        self.best = best = latest if gain >= 0 else self.best
        sought = best.goal(self.budget.tol or 0.0)
        found, predicted = best.shortfall(sought, from_glimpse=is_first_look)

        # Newton's model says little at a kink, while the loss still falls fast, or where a far
        # outlier walls a classifier in. Then the rounds themselves must have stopped gaining.
        is_settled = loss.is_quadratic or is_first_look or gain < 20 * sought
        is_trusted = is_settled and math.isfinite(loss.curvature)
        if is_trusted and loss.needs_signs and predicted <= sought:
            is_trusted = self.objective.ordinariness.min() > 0.01
        bound = min(best.avoidable, predicted if is_trusted else math.inf)
        earlier_gap, self.gap = self.gap, max(found, min(bound, max(0, *self.gains[-2:])))
        got_worse = -gain > max(sought, 1e-12 * abs(best.loss))
        is_steady = is_bold or not got_worse
        # A rare class can hold every row of the other at its kink, which only looks like the end.
        is_tested = self.n_adapted >= 4 or not (self.can_adapt and loss.needs_signs)
        is_done = self.gap <= sought and (bound <= sought or (is_steady and is_tested))
        self.has_converged = is_done and self.budget.tol is not None
        self.doubt = 0.0 if is_done or is_steady else min(bound, -gain)
        self._plan(found, earlier_gap, got_worse, is_bold)

    def _plan(self, found: float, earlier_gap: float, got_worse: bool, is_bold: bool) -> None:
        objective = self.objective
        loss = self.model.loss
        pace = self.pace
        size = abs(self.best.loss)
        n_rows, n_features = objective.rows.shape
        has_waited = self.n_passes >= min(
            _PATIENCE * n_features / n_rows, self.budget.max_iter / 32
        )
        if self.can_adapt and has_waited and self.gap >= earlier_gap / 8:
            # Classes that are separated have many exact fits, and the potential is to choose.
            self.adapts |= not (
                loss.needs_signs and (self.best.predictions * objective.y > 0).all()
            )
        if not got_worse:
            pace.daring = min(2 * pace.daring, 1)
        elif not is_bold:
            pace.daring, pace.finest = pace.daring / 8, pace.finest / 4
        # A fit that is closing in keeps what it has. One that is not starts large again.
        is_closing_in = math.isfinite(loss.curvature) and 0 < self.gap < min(earlier_gap / 2, size)
        pace.first = min(6 * self.gap / size, 1) if is_closing_in else 1
        # While most of the loss is avoidable, there is little noise to average out.
        pace.last = max(pace.finest, (found / size if found < size else 1) ** 2 / 4)


def _scales(model: Model, rows: Any, point: Point, local: LocalLoss) -> tuple[float, float, Array]:
    metric = model.metric(point, reach_of(rows, model.unit(local.predictions - local.objective.y)))
    return *step_scales(rows, local.curvatures, metric, model), metric


def _visits(local: LocalLoss, lengths: Array) -> Array:
    """Rare classes and outliers get many small steps in a pass, and not one that is cut short."""
    stiffness = local.curvatures * lengths
    force = local.objective.weights * abs(local.slopes) * np.sqrt(lengths)
    need = sum(
        part / part.mean() for part in (stiffness, force, lengths) if 0 < part.mean() < np.inf
    )
    return np.maximum(np.rint(np.zeros(len(lengths)) + need / 3), 1).astype(int)


def _passes(
    visits: Array, n_passes: int, rng: np.random.Generator | None
) -> Iterator[tuple[Array, Array]]:
    """The rows to visit, a few passes at a time, and how far through the round each visit is."""
    one_pass = np.arange(len(visits)).repeat(visits)
    if rng is None:  # Space each row's visits evenly.
        turns = np.arange(len(one_pass)) - (np.cumsum(visits) - visits)[one_pass]
        one_pass = one_pass[np.argsort((turns + one_pass / len(visits)) / visits[one_pass])]
    at_once = max(_MOST_STEPS_AT_ONCE // len(one_pass), 1)
    for done in range(0, n_passes, at_once):
        order = np.tile(one_pass, (min(at_once, n_passes - done), 1))
        order = (order if rng is None else rng.permuted(order, axis=1, out=order)).ravel()
        yield order, (done + np.arange(len(order)) / len(one_pass)) / n_passes
