"""Mirror descent's definition as an argmin, and three algorithms in their usual forms.

All are plain NumPy, and share no code with the kernels that they are held against. The algorithms
make one pass over a linear model with the square loss, and return the iterates w_0 … w_T.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize

from smdrepro import Potential
from smdrepro.inputs import checks
from smdrepro.inputs.checks import Array
from smdrepro.parts.base import parameter
from smdrepro.theory import arguments
from smdrepro.theory.closed_forms import require_interior, with_conjugate


def argmin_step(psi: Potential, w: ArrayLike, grad: ArrayLike, step: float) -> Array:
    """argmin of step·⟨grad, u⟩ + D_ψ(u, w), found by L-BFGS-B from the objective's values alone.

    It has about seven digits where ψ is smooth and curved around the answer, and w is near 1.
    """
    psi, w = checks.potential(psi), checks.floats("w", w)
    w = require_interior("w", arguments.shaped("w", w, w.size), psi)
    scaled = parameter("step", step, at_least=0) * arguments.shaped("grad", grad, w.size)
    divergence = with_conjugate(psi)[0].divergence
    return optimize.minimize(
        lambda u: scaled @ u + divergence(u, w),
        w,
        jac="3-point",
        bounds=optimize.Bounds(psi.lowest, np.inf),
        method="L-BFGS-B",
        options={"ftol": 0, "gtol": 1e-9},
    ).x


def _one_pass(
    update: Callable[[Array, Array], Array],
    X: ArrayLike,
    y: ArrayLike,
    w0: ArrayLike,
    step: ArrayLike,
) -> Array:
    X = arguments.matrix("X", X)
    y, steps = arguments.shaped("y", y, len(X)), arguments.step_sizes("step", step, len(X))
    iterates = [arguments.shaped("w0", w0, X.shape[1])]
    for x, target, eta in zip(X, y, steps, strict=True):
        iterates.append(update(iterates[-1], eta * (target - x @ iterates[-1]) * x))
    return np.array(iterates)


def least_mean_squares(X: ArrayLike, y: ArrayLike, w0: ArrayLike, step: ArrayLike) -> Array:
    """SGD: w ← w + η (y − xᵀw) x."""
    return _one_pass(np.add, X, y, w0, step)


def exponential_weights(X: ArrayLike, y: ArrayLike, w0: ArrayLike, step: ArrayLike) -> Array:
    """w_j ← w_j exp(η (y − xᵀw) x_j), and then w is divided by its sum."""
    if checks.finite_floats("w0", w0).min() <= 0:
        raise ValueError("w0 must be positive")

    def update(w: Array, push: Array) -> Array:
        weights = w * np.exp(push - push.max())
        return weights / weights.sum()

    return _one_pass(update, X, y, w0, step)


def p_norm_algorithm(X: ArrayLike, y: ArrayLike, w0: ArrayLike, step: ArrayLike, q: float) -> Array:
    """w ← f_p(f_q(w) + η (y − xᵀw) x), with f_r(w) = sign(w) |w|^(r−1) / ‖w‖_r^(r−2).

    The indices are conjugate: 1/p + 1/q = 1.
    """
    q = parameter("q", q, above=1)

    def transfer(w: Array, r: float) -> Array:
        return np.sign(w) * np.abs(w) ** (r - 1) / (np.linalg.norm(w, r) or 1) ** (r - 2)

    return _one_pass(lambda w, push: transfer(transfer(w, q) + push, q / (q - 1)), X, y, w0, step)
