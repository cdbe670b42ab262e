"""References and controls for the claims that go beyond the two sources."""

import numpy as np
from scipy import optimize, special

from smdrepro import Potential, inverse_mirror_map, mirror_map
from smdrepro.inputs.checks import Array


def largest_margin(X: Array, y: Array, q: float) -> Array:
    """argmin ‖w‖_q subject to y_i x_iᵀw ≥ 1, for separable data.

    It solves the dual problem, min ‖Aᵀα‖_p^p / p − Σα over α ≥ 0, where A has the rows y_i x_i and
    1/p + 1/q = 1. Then w = sign(z) |z|^(p−1) for z = Aᵀα.
    """
    A, p = y[:, None] * X, q / (q - 1)

    def weights(alpha: Array) -> Array:
        return np.sign(alpha @ A) * np.abs(alpha @ A) ** (p - 1)

    # The dual's minimiser is a multiple of this quotient's, which has no units.
    def log_quotient(alpha: Array) -> tuple[float, Array]:
        margins = A @ weights(alpha)
        power, total = alpha @ margins, alpha.sum()
        return np.log(power) / p - np.log(total), margins / power - 1 / total

    limits = {"ftol": 1e-15, "gtol": 1e-12}
    bounds = [(1e-12, None)] * len(A)  # A trial step must not reach α = 0.
    fit = optimize.minimize(log_quotient, np.ones(len(A)), jac=True, bounds=bounds, options=limits)
    w = weights(fit.x)
    margins = A @ w
    # At the optimum, every example with a positive α has the least margin.
    if not 0 < fit.x @ margins / fit.x.sum() <= 1.01 * margins.min():
        raise ArithmeticError("the solver did not converge: the data may not be separable")
    return w / margins.min()


def coordinatewise_adagrad(
    X: Array, y: Array, w0: Array, psi: Potential, step: float, record_at: Array
) -> Array:
    """Mirror descent on a batch of linear systems, with AdaGrad's step for each coordinate.

    The gradients are full ones. The result has the shape (systems, records, weights).
    """
    w, dual, squares, kept = w0, mirror_map(psi, w0), np.zeros_like(w0), []
    for count in np.diff(record_at, prepend=0):
        for _ in range(count):
            gradient = np.einsum("bij,bi->bj", X, np.einsum("bij,bj->bi", X, w) - y)
            squares += gradient**2
            dual = dual - step * gradient / np.sqrt(squares)
            w = inverse_mirror_map(psi, dual)
        kept.append(w)
    return np.stack(kept, axis=1)


def late_leader(n_rounds: int, n_experts: int) -> Array:
    """The first expert loses −1 for a third of the game, and the second for the rest."""
    return -np.eye(n_experts)[(np.arange(n_rounds) >= n_rounds // 3).astype(int)]


def dual_averaging_regret(losses: Array, step: float) -> float:
    """The final regret of the weights ∝ exp(−step · (g_1 + … + g_t) / √t)."""
    totals = losses.cumsum(axis=0)
    etas = step / np.sqrt(np.arange(1, len(losses)))
    later = special.softmax(-etas[:, None] * totals[:-1], axis=1)
    return float(losses[0].mean() + np.vdot(later, losses[1:]) - totals[-1].min())


def dual_averaging_bound(n_rounds: int, n_experts: int, step: float) -> Array:
    """log d / η_T + ½ Σ η_{t−1} after each round, for η_t = step / √t and losses within ±1."""
    etas = step / np.sqrt(np.arange(1, n_rounds + 1))
    return np.log(n_experts) / etas + np.append(step, etas[:-1]).cumsum() / 2
