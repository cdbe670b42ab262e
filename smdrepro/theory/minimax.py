"""The worst case of the minimax theorems' ratio: exact for linear estimators, else by search."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize

from smdrepro import Euclidean, Link, Loss, Potential, SquareLoss
from smdrepro.inputs import checks
from smdrepro.inputs.checks import Array
from smdrepro.parts.base import parameter
from smdrepro.runs import run_batch
from smdrepro.theory import arguments
from smdrepro.theory.conservation import ConservationTerms, conservation_terms
from smdrepro.theory.models import predict

# From X (T, d) and targets (runs, T) to the iterates (runs, T + 1, d), which start at zero.
type Estimator = Callable[[Array, Array], Array]

_NUDGE = 1e-6  # Of the search's central differences.


@dataclass(frozen=True)
class WorstCase:
    """The largest ratio, and a parameter and noise that attain it."""

    ratio: float
    w: Array
    noise: Array


def sgd_estimator(step: float, **options: Any) -> Estimator:
    """SGD as an estimator. `options`, such as `device`, go to `smd.run_batch`."""
    step = parameter("step", step, above=0)
    return lambda X, y: run_batch(X, y, step=step, record="iterates", **options).history.iterates


def rls_estimator(step: float) -> Estimator:
    """Recursive least squares: w_t minimises ‖w‖² + step · Σ_{i ≤ t} (y_i − x_iᵀw)²."""
    step = parameter("step", step, above=0)

    def iterates(X: Array, y: Array) -> Array:
        grams = np.eye(X.shape[1]) / step + (X[:, :, None] * X[:, None, :]).cumsum(axis=0)
        moments = (y.T[:, None, :] * X[:, :, None]).cumsum(axis=0)
        path = np.linalg.solve(grams, moments).transpose(2, 0, 1)
        return np.pad(path, ((0, 0), (1, 0), (0, 0)))

    return iterates


def _error_operator(X: Array, step: float, estimator: Estimator | None) -> Callable[[int], Array]:
    """For each horizon, the matrix from (w, √η v) to (w − w_T, √η e_p), by unit disturbances."""
    if estimator is not None and not callable(estimator):
        raise TypeError(f"estimator must be a function of (X, y), not {estimator!r}")
    (n_rows, size), root = X.shape, np.sqrt(step)
    w, noise = np.hsplit(np.eye(size + n_rows), [size])
    path = (estimator or sgd_estimator(step))(X, w @ X.T + noise / root)
    path = arguments.shaped("estimator's iterates", path, size + n_rows, n_rows + 1, size)
    errors = w[:, None] - path
    prediction_errors = root * np.einsum("btj,tj->bt", errors[:, :-1], X)
    return lambda horizon: np.hstack([errors[:, horizon], prediction_errors[:, :horizon]]).T


def worst_case(X: ArrayLike, step: float, estimator: Estimator | None = None) -> WorstCase:
    """The exact maximum over w and v, for a linear estimator that starts at w_0 = 0, of

        (‖w − w_T‖² + η Σ (x_iᵀw − x_iᵀw_{i−1})²) / (‖w − w_0‖² + η Σ v_i²).

    It is the squared top singular value of the map from disturbances to errors. `step` is the
    ratio's η. The estimator defaults to SGD with that step.

    >>> round(worst_case([[1.0], [2.0]], 0.25).ratio, 12)
    1.0
    """
    X, step = arguments.matrix("X", X), parameter("step", step, above=0)
    _, gains, disturbances = np.linalg.svd(_error_operator(X, step, estimator)(len(X)))
    w, noise = np.split(disturbances[0], [X.shape[1]])
    return WorstCase(float(gains[0] ** 2), w, noise / np.sqrt(step))


def worst_ratios(X: ArrayLike, step: float, estimator: Estimator | None = None) -> Array:
    """The ratio of `worst_case` for each horizon from 1 to T."""
    X, step = arguments.matrix("X", X), parameter("step", step, above=0)
    operator = _error_operator(X, step, estimator)
    return np.array([np.linalg.norm(operator(t), 2) ** 2 for t in range(1, len(X) + 1)])


def disturbed_run(
    X: ArrayLike,
    w: ArrayLike,
    noise: ArrayLike,
    *,
    w0: ArrayLike,
    step: float,
    potential: Potential = Euclidean(),
    loss: Loss = SquareLoss(),
    link: Link | None = None,
) -> ConservationTerms:
    """Run mirror descent once over y_i = g(x_iᵀw) + v_i, for each row of `w` and of `noise`.

    The result's `ratio` is (D_ψ(w, w_T) + η Σ D_{L_i}(w, w_{i−1})) / (D_ψ(w, w_0) + η Σ l(v_i)).
    """
    X, w = arguments.matrix("X", X), arguments.matrix("w", w)
    y = predict(X, w, link) + arguments.shaped("noise", noise, len(w), len(X))
    method: dict[str, Any] = {"potential": potential, "loss": loss, "step": step}
    path = run_batch(X, y, w0=w0, link=link, record="iterates", **method).history.iterates
    return conservation_terms(X, y, path, w, model=link, **method)


def search_worst_case(
    X: ArrayLike,
    *,
    w0: ArrayLike,
    step: float,
    potential: Potential = Euclidean(),
    loss: Loss = SquareLoss(),
    link: Link | None = None,
    radius: float = 1.0,
    n_starts: int = 4,
    rng: Any = None,
) -> WorstCase:
    """Maximise the ratio of `disturbed_run` by L-BFGS-B from random starts.

    Every entry of w − w_0 and of the noise stays within `radius`. The result is the largest ratio
    at any point tried, so it is a lower bound on the worst case.
    """
    X, psi = arguments.matrix("X", X), checks.potential(potential, "potential")
    (n_rows, size), radius = X.shape, parameter("radius", radius, above=0)
    centre = np.append(arguments.shaped("w0", w0, size), np.zeros(n_rows))
    lower, upper, nudge = centre - radius, centre + radius, _NUDGE * radius
    lower[:size] = np.maximum(lower[:size], psi.lowest + 2 * nudge)
    stencil = nudge * np.vstack([np.zeros(len(centre)), np.eye(len(centre)), -np.eye(len(centre))])
    method: dict[str, Any] = {"step": step, "potential": psi, "loss": loss, "link": link}
    worst = WorstCase(-np.inf, centre[:size], centre[size:])

    def objective(point: Array) -> tuple[float, Array]:
        nonlocal worst
        w, noise = np.hsplit(point + stencil, [size])
        ratios = disturbed_run(X, w, noise, w0=w0, **method).ratio[:, -1]
        if ratios[0] > worst.ratio:
            worst = WorstCase(float(ratios[0]), w[0], noise[0])
        ahead, behind = np.split(ratios[1:], 2)
        return -ratios[0], (behind - ahead) / (2 * nudge)

    generator = np.random.default_rng(rng)
    # Large and small disturbances alternate, since a nonlinear method treats them differently.
    for scale in np.resize([1.0, 0.1], checks.whole_number("n_starts", n_starts, 1)):
        start = centre + scale * (generator.uniform(lower, upper) - centre)
        bounds = optimize.Bounds(lower, upper)
        optimize.minimize(objective, start, jac=True, bounds=bounds, options={"maxfun": 60})
    return worst
