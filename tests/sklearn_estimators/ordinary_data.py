"""Seeded data sets with the awkwardness of real ones, and the least loss that each allows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import optimize, sparse, special

import smdrepro as smd
from smdrepro.sklearn import SMDClassifier, SMDRegressor

POTENTIALS = [
    smd.Euclidean(),
    smd.Euclidean(),
    smd.QNorm(1.1),
    smd.QNorm(1.5),
    smd.QNorm(3),
    smd.Hypentropy(0.1),
    smd.ElasticNet(1),
    smd.NegativeEntropy(),
]
# Each loss and its slope in NumPy, as functions of the prediction f and the target y.
FORMULAS = {
    "square": (lambda f, y: (f - y) ** 2 / 2, lambda f, y: f - y),
    "huber": (lambda f, y: special.huber(1, f - y), lambda f, y: np.clip(f - y, -1, 1)),
    "log-cosh": (
        lambda f, y: np.where(
            abs(f - y) < 9,
            np.log1p(2 * np.sinh(np.clip(f - y, -9, 9) / 2) ** 2),
            abs(f - y) - np.log(2),
        ),
        lambda f, y: np.tanh(f - y),
    ),
    "quartic": (lambda f, y: (f - y) ** 4 / 4, lambda f, y: (f - y) ** 3),
    "absolute": (lambda f, y: abs(f - y), lambda f, y: np.sign(f - y)),
    "logistic": (lambda f, y: np.logaddexp(0, -y * f), lambda f, y: -y * special.expit(-y * f)),
    "hinge": (lambda f, y: np.maximum(1 - y * f, 0), lambda f, y: -y * (y * f < 1)),
    "exponential": (lambda f, y: np.exp(-y * f), lambda f, y: -y * np.exp(-y * f)),
}
LOSSES = {
    "square": smd.SquareLoss(),
    "huber": smd.HuberLoss(1),
    "log-cosh": smd.LogCoshLoss(),
    "quartic": smd.QuarticLoss(),
    "absolute": smd.AbsoluteLoss(),
    "logistic": smd.LogisticLoss(),
    "hinge": smd.HingeLoss(),
    "exponential": smd.ExponentialLoss(),
}


@dataclass
class DataSet:
    X: Any
    y: np.ndarray
    loss: str
    potential: Any
    traits: list
    plain: np.ndarray  # X before its offsets and units.

    def fitted_predictions(self):
        loss = LOSSES[self.loss]
        estimator = SMDClassifier if loss.needs_signs else SMDRegressor
        model = estimator(self.potential, loss, random_state=0).fit(self.X, self.y)
        return self.X @ model.coef_.ravel() + model.intercept_

    def mean_loss(self, predictions):
        return FORMULAS[self.loss][0](predictions, self.y).mean()

    def shortfall(self, predictions):
        """How far their loss is above the least, in units of the best constant's."""
        positive = self.potential.lowest == 0
        least, constant = (_least_loss(self, X, positive) for X in (self.plain, self.plain[:, :0]))
        return (self.mean_loss(predictions) - least) / constant


def ordinary_data(seed):
    rng = np.random.default_rng([11, seed])
    loss, potential = rng.choice(list(LOSSES)), POTENTIALS[rng.integers(len(POTENTIALS))]
    n_rows, size = int(10 ** rng.uniform(2, 3.7)), int(10 ** rng.uniform(0, 1.5))
    share = rng.choice([0.5, 0.2, 0.03, 0.001]) if LOSSES[loss].needs_signs else None
    n_rows = max(n_rows, int(10 / share)) if share else n_rows
    traits = [f"{share:.1%} positive"] if share else []

    def has(trait, chance=0.3):
        if found := rng.random() < chance:
            traits.append(trait)
        return found

    X = rng.standard_normal((n_rows, size))
    if has("heavy tails"):
        X = rng.standard_t(2, X.shape) if rng.random() < 0.5 else rng.lognormal(0, 1.5, X.shape)
    if has("correlated"):
        X = X + rng.uniform(0.5, 4) * rng.standard_normal((n_rows, 1))
    if has("mostly zero"):
        X = X * (rng.random(X.shape) < rng.uniform(0.02, 0.4, size))
    if has("one-hot"):
        n_levels = rng.integers(2, 15)
        levels = rng.choice(n_levels, n_rows, p=rng.dirichlet(np.full(n_levels, 0.7)))
        X = np.c_[X, np.eye(n_levels)[levels]]
    signal = X @ (rng.standard_normal(X.shape[1]) * (rng.random(X.shape[1]) < 0.8))
    noise = rng.standard_t(2, n_rows) if has("heavy noise") else rng.standard_normal(n_rows)
    y = signal / (signal.std() or 1) + 10 ** rng.uniform(-2, 0.3) * noise
    if has("outlying cells"):
        for _ in range(rng.integers(1, 4)):
            X[rng.integers(n_rows), rng.integers(size)] = rng.choice([-1, 1]) * 10 ** rng.uniform(
                2, 5
            )

    def in_other_units(values, shape):
        """Offsets reach 1e9, but leave at least seven digits of each value."""
        units = 10 ** rng.uniform(-6, 9, shape)
        offsets = np.minimum(10 ** rng.uniform(-6, 9, shape), 1e8 * units)
        return values * units + offsets * rng.choice([-1, 0, 1], shape)

    if share:
        y = np.where(y > np.quantile(y, 1 - share), 1.0, -1.0)
    elif has("units of y", 0.6):
        y = in_other_units(y, ())
    given = in_other_units(X, X.shape[1]) if has("units of X", 0.6) else X
    given = sparse.csr_array(given) if has("sparse") else given
    return DataSet(given, y, str(loss), potential, traits, X)


def _least_loss(data, X, positive):
    """By HiGHS for losses with a kink, and by L-BFGS-B for the rest."""
    X = X[:, X.std(axis=0) > 0]
    X, n_rows = np.c_[X - np.median(X, axis=0), np.ones(len(X))], len(X)
    is_class = LOSSES[data.loss].needs_signs
    origin, unit = (0, 1) if is_class else (np.median(data.y), data.y.std())
    y, is_bounded = data.y - origin, np.r_[np.full(X.shape[1] - 1, positive), False]
    if data.loss in ("absolute", "hinge"):  # The dual programme, which has a row for each column.
        lowest, highest = (np.minimum(y, 0), np.maximum(y, 0)) if is_class else (-1, 1)
        dual = optimize.milp(
            -y / unit,
            bounds=(lowest, highest),
            constraints=(X.T, np.where(is_bounded, -np.inf, 0), 0),
        )
        return -dual.fun * unit / n_rows
    value, slope = FORMULAS[data.loss]
    size, w = value(np.zeros(n_rows), y).mean(), np.zeros(X.shape[1])

    def objective(scaled, units):
        predictions = X @ (scaled * units)
        with np.errstate(all="ignore"):
            gradient = X.T @ slope(predictions, y) / n_rows * units
            total = np.minimum(value(predictions, y).mean() / size, 1e30)
        return np.log(total + 1e-9), np.nan_to_num(gradient / size / (total + 1e-9))

    # Outliers make a different scale right at different points, so take each in turn.
    for spread in [X.std(axis=0), abs(X).mean(axis=0), np.ones(len(w))] * 2:
        units = unit / np.where(spread > 0, spread, 1)
        bounds = optimize.Bounds(np.where(is_bounded, 0, -np.inf))
        options = {"ftol": 1e-10, "gtol": 1e-9, "maxiter": 300, "maxls": 60}
        result = optimize.minimize(
            objective, w / units, (units,), jac=True, bounds=bounds, options=options
        )
        w = result.x * units
    return value(X @ w, y).mean()
