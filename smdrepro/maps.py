"""Potentials, mirror maps, divergences and single steps.

The last axis holds the coordinates, and any leading axes are a batch. Results are float64.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from smdrepro import checks
from smdrepro.checks import Array
from smdrepro.engine.threads import PIECE, map_pieces
from smdrepro.kernels import pointwise
from smdrepro.kernels.constraints import Box, Constraint, Unconstrained, VectorBox
from smdrepro.kernels.jit import kernel_for_parts
from smdrepro.kernels.parts import parameter
from smdrepro.kernels.potentials import Euclidean, Potential

_mirror = kernel_for_parts(pointwise.mirror_rows, 1)
_primal = kernel_for_parts(pointwise.primal_rows, 1)
_value = kernel_for_parts(pointwise.value_rows, 1)
_divergence = kernel_for_parts(pointwise.divergence_rows, 1)
_step = kernel_for_parts(pointwise.primal_step_rows, 2)


def _size(array: Array) -> int:
    return array.shape[-1] if array.ndim else 1


def can_split(psi: Potential, region: Constraint) -> bool:
    """Whether any piece of a vector can take its step alone, knowing only its numbers."""
    return psi.separable and type(region) in (Unconstrained, Box)


def _map(kernel: Callable[..., bool], psi: Potential, source: Array, target: Array) -> bool:
    if psi.separable:
        return all(map_pieces(kernel, (psi, 0), source.ravel(), target.ravel()))
    return kernel(psi, _size(source), source.ravel(), target.ravel())


def _pieces_divergence(psi: Potential, w: Array, v: Array) -> float:
    value = np.empty(1)
    _divergence(psi, psi.lowest, w, v, value, w.size)
    return float(value[0])


def _broadcast(names: str, first: Array, second: Array) -> list[Array]:
    """Broadcast the batch axes. The coordinates must match as they are."""
    problem = f"{names} must have matching shapes, not {first.shape} and {second.shape}"
    if _size(first) != _size(second):
        raise ValueError(problem)
    try:
        shape = np.broadcast_shapes(first.shape, second.shape)
    except ValueError:
        raise ValueError(problem) from None
    return [np.ascontiguousarray(np.broadcast_to(array, shape)) for array in (first, second)]


def _overflow(what: str, psi: Potential) -> OverflowError:
    return OverflowError(f"{what} is beyond the floating-point range for {psi!r}, or is undefined")


def potential_value(psi: Potential, w: ArrayLike) -> Any:
    """ψ(w).

    >>> float(potential_value(Euclidean(), [3, 4]))
    12.5
    """
    psi, w = checks.potential(psi), checks.floats("w", w)
    values = np.empty(w.shape[:-1])
    if not _value(psi, w.ravel(), values.ravel(), _size(w)):
        checks.require_in_domain("w", w, psi)
        raise _overflow("the value at w", psi)
    return values[()]


def mirror_map(psi: Potential, w: ArrayLike) -> Array:
    """The dual point z = ∇ψ(w). It is −∞ where w is on the edge of the entropy's domain.

    >>> mirror_map(Euclidean(), [3, 4])
    array([3., 4.])
    """
    psi, w = checks.potential(psi), checks.floats("w", w)
    z = np.empty(w.shape)
    if not _map(_mirror, psi, w, z):
        checks.require_in_domain("w", w, psi)
        if not np.all(np.isfinite(z) | (w == psi.lowest)):
            raise _overflow("the mirror map of w", psi)
    return z


def inverse_mirror_map(psi: Potential, z: ArrayLike) -> Array:
    """The point w with ∇ψ(w) = z."""
    psi, z = checks.potential(psi), checks.floats("z", z)
    w = np.empty(z.shape)
    if not _map(_primal, psi, z, w):
        checks.require_finite("z", np.where((z == -math.inf) & (w == psi.lowest), 0.0, z))
        if not np.isfinite(w).all():
            raise _overflow("the inverse mirror map of z", psi)
    return w


def bregman(psi: Potential, w: ArrayLike, v: ArrayLike) -> Any:
    """D_ψ(w, v) = ψ(w) − ψ(v) − ⟨∇ψ(v), w − v⟩, computed without that form's cancellation.

    It is +∞ where v is on the edge of the entropy's domain and w is not.

    >>> float(bregman(Euclidean(), [1, 2], [1, 0]))
    2.0
    """
    psi = checks.potential(psi)
    w, v = checks.floats("w", w), checks.floats("v", v)
    if w.shape != v.shape:
        w, v = _broadcast("w and v", w, v)
    values = np.empty(w.shape[:-1])
    if w.size > PIECE and values.size == 1 and psi.separable:
        values[...] = total = sum(map_pieces(_pieces_divergence, [psi], w.ravel(), v.ravel()))
        ordinary = math.isfinite(total)
    else:
        ordinary = _divergence(psi, psi.lowest, w.ravel(), v.ravel(), values.ravel(), _size(w))
    if not ordinary:
        checks.require_in_domain("w", w, psi)
        checks.require_in_domain("v", v, psi)
        unreachable = np.atleast_1d((v == psi.lowest) & (w != v)).any(axis=-1)
        if not np.all(np.isfinite(values) | unreachable):
            raise _overflow("the divergence between w and v", psi)
    return values[()]


def mirror_step(
    psi: Potential, w: ArrayLike, grad: ArrayLike, step: float, constraint: Constraint | None = None
) -> Array:
    """argmin of step·⟨grad, u⟩ + D_ψ(u, w) over u in the constraint set.

    For many steps use `Learner`, which keeps the dual variable between them.

    >>> mirror_step(Euclidean(), [1, 2], [1, -1], 0.5)
    array([0.5, 2.5])
    """
    psi, step = checks.potential(psi), parameter("step", step, at_least=0)
    w, grad = checks.floats("w", w), checks.floats("grad", grad)
    if w.shape != grad.shape:
        w, grad = _broadcast("w and grad", w, grad)
    size = _size(w)
    region = checks.constraint(constraint, psi, size)
    new = np.empty(w.shape)
    old, gradient, flat = w.ravel(), grad.ravel(), new.ravel()
    if not can_split(psi, region):
        ordinary = _step(psi, region, step, size, old, gradient, np.empty(size), flat)
    elif flat.size <= PIECE:  # These steps need no room to work in.
        ordinary = _step(psi, region, step, 0, old, gradient, flat, flat)
    else:
        ordinary = all(map_pieces(_step, (psi, region, step, 0), old, gradient, flat, flat))
    if not ordinary:
        checks.require_in_domain("w", w, psi)
        checks.require_finite("grad", grad)
        if np.all(np.atleast_1d(w == psi.lowest), axis=-1).any():
            raise ValueError(f"w is at an infinite divergence from every point of {region!r}")
        raise _overflow("the step from w", psi)
    return new


def project(psi: Potential, w: ArrayLike, constraint: Constraint) -> Array:
    """The Bregman projection: the point u of the set with the least D_ψ(u, w)."""
    w = checks.floats("w", w)
    return mirror_step(psi, w, np.zeros(w.shape), 0.0, constraint)


def starting_dual(psi: Potential, w0: Array, region: Constraint) -> Array:
    """The dual variable of a start, which must be in the set. It may be w0 itself."""
    checks.require_in_set("w0", w0, psi, region)
    if type(psi) is Euclidean:
        return w0
    try:
        return mirror_map(psi, w0)
    except OverflowError:
        raise ValueError(f"w0 is too large for {psi!r}: its mirror map overflows") from None


def dual_region(psi: Potential, region: Constraint) -> Constraint:
    """The set as the dual-state kernels take it: a box moves to dual coordinates."""
    if not isinstance(region, Box) or type(psi) is Euclidean:
        return region
    bounds = np.array([region.lower, region.upper])
    duals = np.empty(bounds.shape)
    _map(_mirror, psi, bounds, duals)
    duals[0] = np.where(bounds[0] <= psi.lowest, -math.inf, duals[0])
    duals[1] = np.where(bounds[1] >= psi.highest, math.inf, duals[1])
    return (
        VectorBox._make(*duals) if isinstance(region, VectorBox) else Box._make(*map(float, duals))
    )


def clip_to_box(w: Array, region: Constraint) -> Array:
    """Undo, in place, the rounding by which a point from a box's dual can overstep the box."""
    return np.clip(w, region.lower, region.upper, out=w) if isinstance(region, Box) else w
