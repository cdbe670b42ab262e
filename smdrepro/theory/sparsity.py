"""Compressed sensing: random problems, basis pursuit, and where it starts to succeed."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, special

from smdrepro.inputs import checks
from smdrepro.inputs.checks import Array
from smdrepro.theory import arguments

_INFEASIBLE = 2  # A status of `linprog`.


class SparseProblems(NamedTuple):
    """Each field has a leading axis of problems, and y = X w."""

    X: Array
    y: Array
    w: Array

    def error(self, estimates: Array) -> Array:
        """‖estimate − w‖ / ‖w‖ for each problem."""
        return np.linalg.norm(estimates - self.w, axis=-1) / np.linalg.norm(self.w, axis=-1)


def _sparsity(n_nonzeros: int, n_unknowns: int) -> tuple[int, int]:
    size = checks.whole_number("n_unknowns", n_unknowns, 1)
    count = checks.whole_number("n_nonzeros", n_nonzeros, 1)
    if count > size:
        raise ValueError(f"n_nonzeros must be at most n_unknowns, {size}, not {count}")
    return count, size


def sparse_problems(
    n_problems: int, n_measurements: int, n_unknowns: int, n_nonzeros: int, rng: Any = None
) -> SparseProblems:
    """Standard Gaussian measurements of unit vectors with Gaussian entries on a random support."""
    n_problems = checks.whole_number("n_problems", n_problems, 1)
    n_rows = checks.whole_number("n_measurements", n_measurements, 1)
    (count, size), generator = _sparsity(n_nonzeros, n_unknowns), np.random.default_rng(rng)
    w = generator.standard_normal((n_problems, size)) * (np.arange(size) < count)
    w = generator.permuted(w / np.linalg.norm(w, axis=1, keepdims=True), axis=1)
    X = generator.standard_normal((n_problems, n_rows, size))
    return SparseProblems(X, np.einsum("bij,bj->bi", X, w), w)


def basis_pursuit(X: ArrayLike, y: ArrayLike) -> Array:
    """argmin ‖w‖₁ subject to Xw = y, as a linear programme solved by HiGHS.

    >>> basis_pursuit([[1, 2]], [2])
    array([0., 1.])
    """
    X = arguments.matrix("X", X)
    y = arguments.shaped("y", y, len(X))
    # HiGHS has absolute tolerances, so the rows and the solution are brought to unit size.
    row_sizes = np.where(X.any(axis=1), np.abs(X).max(axis=1), 1)
    X, y = X / row_sizes[:, None], y / row_sizes
    unit = np.abs(y).max() or 1
    fit = optimize.linprog(
        np.ones(2 * X.shape[1]), A_eq=np.hstack([X, -X]), b_eq=y / unit, options={"presolve": False}
    )
    if fit.status == _INFEASIBLE:
        raise ValueError("y is not in the range of X, so X w = y has no solution")
    if not fit.success:
        raise ArithmeticError(f"the solver did not converge: {fit.message}")
    positive, negative = np.split(fit.x, 2)
    return unit * (positive - negative)


def measurements_needed(n_nonzeros: int, n_unknowns: int) -> float:
    """The number of Gaussian measurements at which basis pursuit succeeds about half the time.

    For k non-zeros among d, it is the statistical dimension of the ℓ₁ norm's descent cone:
    min over τ ≥ 0 of k (1 + τ²) + (d − k) E max(|g| − τ, 0)², for a standard Gaussian g.
    """
    count, size = _sparsity(n_nonzeros, n_unknowns)

    def bound(tau: float) -> float:
        density = np.exp(-(tau**2) / 2) / np.sqrt(2 * np.pi)
        excess = 2 * ((1 + tau**2) * special.ndtr(-tau) - tau * density)
        return count * (1 + tau**2) + (size - count) * excess

    return float(optimize.minimize_scalar(bound, bounds=(0, 10)).fun)
