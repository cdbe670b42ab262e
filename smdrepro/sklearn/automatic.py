"""`fit` with step="auto"."""

from typing import Any

import numpy as np

from smdrepro.sklearn.conditioning import Conditioning, centrable, centres_and_spreads
from smdrepro.sklearn.local_loss import complaint_of
from smdrepro.sklearn.model import Coefficients, Model
from smdrepro.sklearn.objective import Objective
from smdrepro.sklearn.rounds import Budget, minimise
from smdrepro.sklearn.samples import Samples
from smdrepro.sklearn.stream import Stream
from smdrepro.sklearn.tracker import Tracker

_LARGE = 2**20  # Stored entries, from which a copy of X is worth avoiding.


@np.errstate(all="ignore")  # A round that overflows is thrown away.
def fit_automatically(
    model: Model,
    samples: Samples,
    start: Coefficients | None,
    remembered: dict[str, Any] | None,
    budget: Budget,
    seed: int,
) -> tuple[Stream, int, str | None]:
    """The fit, as a stream that can go on; the passes made; and how it falls short, if it does."""
    X, targets, weights = samples = samples.merged() if budget.shuffle else samples
    weights = weights / weights.mean()
    constants = [model.best_constant(y, weights) for y in targets]
    conditioning = conditioning_for(model, X, model.unit(targets[0] - constants[0]))
    rows, conditioned = conditioning.rows(X), model.rescaled(conditioning.scale)
    earlier = start and Stream.resumed(model, samples, start, remembered)

    trackers, outcomes = [], []
    for k, (y, constant) in enumerate(zip(targets, constants, strict=True)):
        if start is None or earlier is None:
            point = conditioned.start(X.shape[1], constant * model.fit_intercept)
        else:
            w, intercept = conditioning.weights(start.coef[k], start.intercept[k])
            point = conditioned.point(w, intercept, earlier.trackers[k].point)
        outcomes.append(
            outcome := minimise(
                Objective(conditioned, rows, y, weights, constant), point, budget, seed
            )
        )
        age = len(y) * outcome.n_passes
        trackers.append(
            Tracker(*outcome.point, conditioning.centre, conditioning.scale, age, outcome.step)
        )

    some = np.random.default_rng(seed).choice(len(weights), min(len(weights), 200), replace=False)
    stream = Stream.after(model, trackers, samples.rows(some))
    shortfall, complaint = max(outcome.shortfall for outcome in outcomes), None
    if budget.tol is not None and not shortfall <= 3 * budget.tol:
        keeps_units = not (model.can_rescale and model.is_determined(X))
        remedy = "scale the features" if keeps_units else "drop features that are nearly collinear"
        complaint = complaint_of(budget.max_iter, shortfall, f"raise max_iter, or {remedy}")
    return stream, max(outcome.n_passes for outcome in outcomes), complaint


def conditioning_for(model: Model, X: Any, unit: float) -> Conditioning:
    """Even out the features, unless their units decide which of many exact fits is chosen."""
    size = X.shape[1]
    centre, spread = centres_and_spreads(X, model.fit_intercept)
    is_even = spread.max() < 1.5 * spread.min()
    if not model.is_determined(X):  # With the mean, the intercept affects no choice.
        centre = X.mean(axis=0, dtype=float) * centrable(X) * model.fit_intercept
        return Conditioning(centre, np.ones(size))
    is_large = X.size >= _LARGE
    if is_large and np.sum((centre / spread) ** 2) < 1 + size / 200:
        centre = np.zeros(size)
    if not model.can_rescale or (is_large and is_even and 0.1 < spread.max() / unit < 10):
        return Conditioning(centre, np.ones(size))
    return Conditioning(centre, spread / unit)
