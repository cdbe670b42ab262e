"""Newton's equations (Xᵀ diag(h) X + P) Δ = −g, by the most accurate method that is affordable."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, cg

from smdrepro.parts.constraints.base import Array

_MOST_QR_WORK = 2e9  # The longer side × the shorter side².
_MOST_FACTORED, _MOST_FACTORED_IF_STIFF = 1000, 4000  # Columns.
_MOST_CG_STEPS = 500
_EPS = np.finfo(float).eps

Linear = Callable[[Array], Array]
# Takes the right-hand side, and the relative singular value below which it may ignore a direction.
Inverse = Callable[[Array, float], Array]


class Hessian(NamedTuple):
    of_rows: Array  # h
    of_bounds: Array  # P is this diagonal, plus the next map if there is one.
    of_region: Linear | None


def inverse(X: Any, hessian: Hessian, is_stiff: bool) -> Inverse:
    """`is_stiff` says that h spans many orders of magnitude, which iterations cannot bear."""
    n_rows, size = X.shape
    rooted = sparse.diags_array(np.sqrt(hessian.of_rows)) @ X
    squares = (rooted * rooted).sum(axis=0) + hessian.of_bounds
    n_rows += np.count_nonzero(hessian.of_bounds) + size * bool(hessian.of_region)
    by_qr = not sparse.issparse(X) and n_rows * size * min(n_rows, size) <= _MOST_QR_WORK
    if not by_qr and size > (_MOST_FACTORED_IF_STIFF if is_stiff else _MOST_FACTORED):
        return _by_conjugate_gradients(rooted, hessian, squares)
    coupling = None
    if hessian.of_region:
        # It comes from differences, so its least eigenvalues are only noise.
        columns = np.array([hessian.of_region(axis) for axis in np.eye(size)])
        values, axes = np.linalg.eigh((columns + columns.T) / 2)
        kept = values > 1e-7 * values[-1] * np.sqrt(size)
        coupling = (axes[:, kept] * np.sqrt(values[kept])).T
        squares = squares + (coupling * coupling).sum(axis=0)
    units = 1 / np.sqrt(np.where(squares > 0, squares, np.inf))
    return (_by_qr if by_qr else _by_cholesky)(rooted, hessian.of_bounds, coupling, units)


def _by_qr(rooted: Array, diagonal: Array, coupling: Array | None, units: Array) -> Inverse:
    """It never forms XᵀX, which would lose half of the digits."""
    blocks = [rooted, sparse.diags_array(np.sqrt(diagonal), format="csr")[diagonal > 0].toarray()]
    root = np.vstack(blocks if coupling is None else [*blocks, coupling]) * units
    if len(root) > len(units):
        root = np.linalg.qr(root, mode="r")
    _, values, axes = np.linalg.svd(root, full_matrices=False)
    kept = values > 32 * _EPS * values[0]
    half, relative = axes[kept] * units / values[kept, None], values[kept] / values[0]
    return lambda gradient, cutoff: half.T @ ((half @ gradient) * (relative >= cutoff))


def _by_cholesky(rooted: Any, diagonal: Array, coupling: Array | None, units: Array) -> Inverse:
    matrix = rooted.T @ rooted + np.diag(diagonal)
    if coupling is not None:
        matrix += coupling.T @ coupling
    matrix = matrix * units * units[:, None] + np.eye(len(units)) * (16 * _EPS * len(units))
    factor = linalg.cho_factor(matrix, overwrite_a=True)
    return lambda gradient, _: (
        units * linalg.cho_solve(factor, units * gradient, check_finite=False)
    )


def _by_conjugate_gradients(rooted: Any, hessian: Hessian, squares: Array) -> Inverse:
    _, diagonal, coupling = hessian

    def product(v: Array) -> Array:
        return rooted.T @ (rooted @ v) + diagonal * v + (coupling(v) if coupling else 0)

    if coupling:  # Its diagonal is not known, so its size in some direction stands in.
        probe = np.cos(np.arange(len(squares)))
        squares = squares + np.linalg.norm(coupling(probe)) / np.linalg.norm(probe)
    operator = LinearOperator((len(squares),) * 2, product, dtype=float)
    jacobi = sparse.diags_array(1 / np.where(squares > 0, squares, np.inf))
    solve = partial(cg, operator, rtol=1e-5, maxiter=_MOST_CG_STEPS, M=jacobi)
    return lambda gradient, _: solve(gradient)[0]
