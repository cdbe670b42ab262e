"""The solution closest to a start in D_ψ, by solvers that take no mirror-descent step."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg, optimize

from smdrepro import Euclidean, Potential, QNorm
from smdrepro.inputs import checks
from smdrepro.inputs.checks import Array
from smdrepro.theory import arguments
from smdrepro.theory.closed_forms import ConvexFunction, require_interior, with_conjugate
from smdrepro.theory.models import Model, evaluate

_TOLERANCE = 1e-9  # Relative, on the conditions for optimality.
_START_SCALES = np.append(np.geomspace(1 / 16, 2, 41), 0)  # The last is in any domain.


def _minimise(f: ConvexFunction, origin: Array, basis: Array, tilt: Array, guess: Array) -> Array:
    """The minimiser u = origin + basis·c of f(u) − ⟨tilt, u⟩, for an orthonormal basis."""
    slope, scale = basis.T @ tilt, float(np.linalg.norm(guess)) or 1.0
    force = float(np.linalg.norm(tilt) or np.linalg.norm(f.gradient(origin))) or 1.0

    def point(c: Array) -> Array:
        return origin + scale * (basis @ c)

    # In these units, the solvers' absolute tolerances suit data of any size.
    def value(c: Array) -> float:
        return (f.value(point(c)) / scale - slope @ c) / force

    def gradient(c: Array) -> Array:
        return (basis.T @ f.gradient(point(c)) - slope) / force

    def hessian(c: Array) -> Array:
        curvature = np.nan_to_num(f.hessian(point(c), basis) * (scale / force), posinf=0, neginf=0)
        # Near a sparse solution this is singular to rounding, and the solver must factorise it.
        return curvature + (1e-13 * np.trace(curvature) + 1e-30) * np.eye(len(c))

    start = min((factor / scale * (basis.T @ guess) for factor in _START_SCALES), key=value)
    options = {"gtol": 1e-10, "maxiter": 1000}
    c = optimize.minimize(
        value, start, jac=gradient, hess=hessian, method="dogleg", options=options
    ).x
    if np.linalg.norm(gradient(c)) > options["gtol"]:
        # Values stop improving at half the digits. The gradient's root has the rest.
        polished = optimize.root(gradient, c, jac=hessian, method="lm", tol=1e-15).x
        c = min(c, polished, key=lambda c: float(np.linalg.norm(gradient(c))))
    if not np.linalg.norm(gradient(c)) <= _TOLERANCE:
        raise ArithmeticError(
            "the solver did not converge: X w = y may have no solution in the potential's domain"
        )
    return point(c)


def _checked_start(w0: ArrayLike | None, psi: Potential, size: int) -> Array:
    if w0 is None and psi.minimiser is None:
        raise ValueError(f"w0 is needed, because {psi!r} has no minimiser")
    start = np.full(size, psi.minimiser) if w0 is None else arguments.shaped("w0", w0, size)
    return require_interior("w0", start, psi)


def project_onto_solutions(
    X: ArrayLike, y: ArrayLike, *, potential: Potential = Euclidean(), w0: ArrayLike | None = None
) -> Array:
    """argmin D_ψ(w, w_0) subject to Xw = y, by Newton's method in a trust region.

    `w0` defaults to the minimiser of ψ. Powers above 2 are solved over the null space of X, and
    the other potentials through the dual problem, min ψ*(∇ψ(w_0) + Xᵀλ) − yᵀλ.

    Raises:
        ValueError: Xw = y has no solution.
        ArithmeticError: The solver did not converge, as when no solution is in ψ's domain.

    >>> project_onto_solutions([[1, 1]], [2], w0=[1, 0])
    array([1.5, 0.5])
    """
    X, psi = arguments.matrix("X", X), checks.potential(potential, "potential")
    y, start = arguments.shaped("y", y, len(X)), _checked_start(w0, psi, X.shape[1])
    lengths = np.linalg.norm(X, axis=1)
    lengths[lengths == 0] = 1
    X, y = X / lengths[:, None], y / lengths
    rows = linalg.orth(X.T)
    shortest = rows @ np.linalg.lstsq(X @ rows, y)[0]
    if np.linalg.norm(X @ shortest - y) > _TOLERANCE * np.linalg.norm(y):
        raise ValueError("y is not in the range of X, so X w = y has no solution")
    if rows.shape[1] == X.shape[1]:
        checks.require_in_domain("the only solution of X w = y", shortest, psi)
        return shortest
    nearest = shortest + start - rows @ (rows.T @ start)
    if np.array_equal(nearest, start):
        return nearest
    primal, conjugate = with_conjugate(psi)
    with np.errstate(all="ignore"):  # A trial step may overflow, and is then rejected.
        dual = primal.gradient(start)
        if isinstance(psi, QNorm) and psi.q > 2:
            return _minimise(primal, shortest, linalg.null_space(X), dual, nearest)
        inside = np.where(nearest > psi.lowest, nearest, start)
        guess = primal.gradient(inside) - dual
        return conjugate.gradient(_minimise(conjugate, dual, rows, shortest, guess))


def nearby_closest_solution(
    X: ArrayLike,
    y: ArrayLike,
    guess: ArrayLike,
    *,
    model: Model,
    potential: Potential = Euclidean(),
    w0: ArrayLike | None = None,
) -> Array:
    """A local minimiser of D_ψ(w, w_0) subject to f(x_i, w) = y_i, by SLSQP from `guess`.

    The solutions of a nonlinear model are not a convex set, so a closer one may lie elsewhere.
    """
    X, psi = arguments.matrix("X", X), checks.potential(potential, "potential")
    y, guess = arguments.shaped("y", y, len(X)), checks.floats("guess", guess)
    guess = require_interior("guess", arguments.shaped("guess", guess, guess.size), psi)
    start, primal = _checked_start(w0, psi, guess.size), with_conjugate(psi)[0]
    equations: dict[str, str | Callable] = {
        "type": "eq",
        "fun": lambda w: evaluate(model, X, w[None])[0] - y,
        "jac": lambda w: evaluate(model, X, w[None])[1],
    }
    fit = optimize.minimize(
        lambda w: primal.divergence(w, start),
        guess,
        jac=lambda w: primal.gradient(w) - primal.gradient(start),
        method="SLSQP",
        bounds=[(np.nextafter(psi.lowest, 1), None)] * guess.size if psi.lowest > -np.inf else None,
        constraints=equations,
        options={"ftol": 1e-12, "maxiter": 1000},
    )
    if not fit.success:
        raise ArithmeticError(f"the solver did not converge from guess: {fit.message}")
    return fit.x
