"""One target of a stream: a step that falls with time, and rises when the stream changes."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from smdrepro.inputs.checks import Array
from smdrepro.sklearn.conditioning import Conditioning, column_squares
from smdrepro.sklearn.descent import descend
from smdrepro.sklearn.model import Model, Point, intercept_rate_for
from smdrepro.sklearn.running_scales import RECENT, Scales

_USUAL = 1000  # Rows.
_MARGIN_CURVATURE = 0.1  # Of a classifier's loss, on average.
_BLUNDER = 8.0  # A calibrated classifier errs by this margin on under one row in 2,000.
_SIGNIFICANT = 4  # Standard deviations.


@dataclass
class Tracker:
    """The learner of one target. Its point is for the features (x − centre) / scale."""

    w: Array
    intercept: float
    dual: Array
    centre: Array
    scale: Array
    age: float = 0.0  # The step falls with it. A change in the stream lowers it.
    step: float = math.nan
    n_rows: int = 0
    is_learnt: bool = (
        True  # Whether the point means anything yet, or is only the potential's start.
    )
    # Running means, which are NaN until there is something to go by.
    log_error: float = math.nan
    target: float = math.nan
    log_target_spread: float = math.nan
    squared_length: float = math.nan
    # Fading sums of the gradients, and of their squares.
    drift: Any = 0.0
    noise: Any = 0.0
    n_blunders: float = 0.0  # A fading count of a classifier's confident mistakes.

    @property
    def point(self) -> Point:
        return Point(self.w, self.intercept, self.dual)

    def coefficients(self) -> tuple[Array, float]:
        return Conditioning(self.centre, self.scale).coefficients(self.w, self.intercept)

    def move_to(self, model: Model, coef: Array, intercept: float) -> None:
        """Take on these coefficients, keeping the dual of each one that is as it was."""
        own_coef, own_intercept = self.coefficients()
        if intercept != own_intercept or not np.array_equal(coef, own_coef):
            w, intercept = Conditioning(self.centre, self.scale).weights(coef, intercept)
            point = model.rescaled(self.scale).point(w, intercept, self.point)
            self.w, self.intercept, self.dual = point

    def observe_targets(self, y: Array) -> None:
        self.n_rows += len(y)
        self.target = self._blended(self.target, y, _USUAL)
        self.log_target_spread = self._blended(
            self.log_target_spread, _logs(y - self.target), _USUAL
        )

    def learn(self, model: Model, X: Any, y: Array, weights: Array, scales: Scales) -> None:
        """Take one step on each row."""
        if scales.have_jumped:
            self.age /= 16
        self.observe_targets(y)
        rows = self._recondition(model, X, y, weights, scales.centres, scales.spreads)
        model, predictions = model.rescaled(self.scale), rows @ self.w + self.intercept
        if model.loss.needs_signs and self._is_overconfident(y, predictions):
            halved = model.point(model.nearest(self.w / 2), self.intercept / 2)
            (self.w, self.intercept, self.dual), self.n_blunders = halved, 0.0
            predictions = rows @ self.w + self.intercept
        unit, curvature = self._unit_and_curvature(model, predictions - y)

        squares = column_squares(rows, np.full(len(y), 1 / len(y)))
        metric = model.metric(self.point, unit / math.sqrt(squares.sum() or 1))
        lengths = np.full(len(y), squares @ metric)
        self.squared_length = self._blended(self.squared_length, lengths, RECENT)
        length = self.squared_length or metric.mean()
        intercept_rate = intercept_rate_for(model, length, len(metric))
        largest = 1 / (curvature * (length + intercept_rate))

        slopes = weights * np.clip(model.loss.slope(predictions, y), -1e100, 1e100)
        self._watch_gradients(model, rows, slopes, largest * metric, largest * intercept_rate)
        order = np.arange(len(y))
        steps = largest * self._fraction(self.age + order)
        point = descend(model, rows, y, weights, self.point, order, steps, intercept_rate)
        self.w, self.intercept, self.dual = point
        self.age, self.step = self.age + len(y), float(steps[-1])
        self.is_learnt = True

    def _is_overconfident(self, y: Array, predictions: Array) -> bool:
        """Bounded slopes would take for ever to undo weights that are far too large."""
        wrong = y * predictions < -_BLUNDER
        n_new = np.count_nonzero(wrong & (y * (predictions - self.intercept) < -_BLUNDER))
        self.n_blunders = self.n_blunders * math.exp(-len(y) / RECENT) + n_new
        return bool(self.n_blunders > max(RECENT, len(y)) / 20)

    def _fraction(self, age: Any) -> Any:
        """Of the largest step. It falls like 1/t at first, and later like 1/√t."""
        turns = age / (len(self.w) + 1)
        return 1 / (1 + turns / np.sqrt(4 + turns / 16))

    def _blended(self, mean: float, values: Array, memory: float) -> float:
        """A running mean over about `memory` rows, or over all while there are fewer."""
        if not len(values):
            return mean
        share = max(-math.expm1(-len(values) / memory), len(values) / self.n_rows)
        return float(values.mean() if math.isnan(mean) else mean + share * (values.mean() - mean))

    def _unit_and_curvature(self, model: Model, errors: Array) -> tuple[float, float]:
        """The size of a change in the predictions that matters, and the loss's bend over it."""
        if model.loss.needs_signs:
            return model.unit(errors), _MARGIN_CURVATURE
        self.log_error = self._blended(self.log_error, _logs(errors), RECENT)
        unit = max(3 * math.exp(np.nan_to_num(self.log_error)), 1e-12 * abs(self.target), 1e-100)
        target = np.full(2, self.target)
        rise = np.diff(model.loss.slope(target + np.array([-unit, unit]), target))[0]
        return unit, (rise if rise > 1e-200 else 2) / (2 * unit)

    def _recondition(
        self, model: Model, X: Any, y: Array, weights: Array, centre: Array, spread: Array
    ) -> Any:
        """Restate the point for the latest centres and spreads, and return the rows to train on."""
        known, scale = self.point, self.scale
        if model.can_rescale and not math.isnan(self.log_target_spread):
            unit = model.unit(np.exp([self.log_target_spread]))
            # Each change of scale changes the potential's geometry, so small ones are left out.
            is_off = (spread > 1.5 * unit * scale) | (1.5 * spread < unit * scale)
            scale = np.where(is_off & (spread > 0), spread / unit, scale)
        rows, growth = Conditioning(centre, scale).rows(X), scale / self.scale
        shift = centre - self.centre
        growth = growth**self.is_learnt
        w = known.w * growth
        intercept = known.intercept + known.w @ (shift / self.scale) * self.is_learnt

        def loss(w: Array, intercept: float) -> float:
            losses = abs(model.loss.value(rows @ w + intercept, y))
            return np.nan_to_num(weights @ losses, nan=np.inf)

        # Do the features range further than before, or have their units or origins changed?
        has_grown = growth.max() > 1.5 or (abs(shift) > spread)[spread > 0].any()
        timid = np.minimum(growth, 1) * known.w, known.intercept
        plain = 0 * w, 0 if model.loss.needs_signs else self.target
        if has_grown and loss(w, intercept) > 4 * max(loss(*timid), loss(*plain) / 2):
            w, intercept = timid
        if (scale != self.scale).any():
            self.w, _, self.dual = model.rescaled(scale).point(w, intercept, known)
        self.intercept, self.centre, self.scale = intercept, centre, scale
        return rows

    def _watch_gradients(
        self, model: Model, rows: Any, slopes: Array, rates: Array, intercept_rate: float
    ) -> None:
        """Gradients that keep pointing one way, beyond chance, show that the step is too small."""
        fraction, size = self._fraction(self.age), len(rates) + 1
        gradient = rows.T @ slopes
        if np.isfinite(model.bounds(len(rates))).any() or not model.region.is_box:
            reach = fraction * (rates if model.region.is_box else rates.mean())
            gradient = (self.w - model.nearest(self.w - reach * gradient)) / reach
        shares = np.r_[rates, intercept_rate] / (rates.sum() + intercept_rate)
        fade = math.exp(-len(slopes) * fraction / size)  # As fast as the point forgets.
        self.drift = fade * self.drift + np.r_[gradient, slopes.sum()]
        self.noise = fade**2 * self.noise + np.r_[column_squares(rows, slopes**2), slopes @ slopes]
        # Each ratio is above 1 only rarely by chance: that of all the weights, and that of any one.
        overall = (self.drift**2 @ shares) / (self.noise @ shares)
        overall /= 1 + _SIGNIFICANT * math.sqrt(2 / min(size, 20))
        single = np.fmax.reduce(self.drift**2 / self.noise) / (6 + 2 * math.log(size))
        if (ratio := np.fmax(overall, single)) > 1:
            self.age /= 2 * float(ratio) ** 2
            self.drift, self.noise = 0.0, 0.0


def _logs(values: Array) -> Array:
    """Their mean is a typical size that outliers hardly move."""
    return np.log(abs(values[values != 0]))
