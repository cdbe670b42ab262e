"""Potentials, mirror maps, divergences and single steps.

The last axis holds the coordinates, and any leading axes are a batch. Results are float64.
One that is an array can be written to `out`, which a CUDA kernel needs.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from smdrepro.engine.threads import PIECE, map_pieces
from smdrepro.errors import OutOfRangeError
from smdrepro.inputs import checks
from smdrepro.inputs.checks import Array
from smdrepro.kernels import single_maps
from smdrepro.kernels.bregman import divergence_rows
from smdrepro.kernels.mirror_step import dual_update, is_coordinatewise
from smdrepro.parts.base import parameter
from smdrepro.parts.constraints.base import Constraint
from smdrepro.parts.potentials.base import Potential
from smdrepro.simd.jit import quick_kernel

_mirror = quick_kernel(single_maps.mirror_rows, 1)
_primal = quick_kernel(single_maps.primal_rows, 1)
_value = quick_kernel(single_maps.value_rows, 1)
_divergence = quick_kernel(divergence_rows, 1)
_step = quick_kernel(single_maps.primal_step_rows, 2)


def _size(array: Array) -> int:
    return array.shape[-1] if array.ndim else 1


def can_split(psi: Potential, region: Constraint) -> bool:
    """Whether any piece of a vector can take its step alone, knowing only its numbers."""
    return is_coordinatewise(psi, region) and region.is_uniform


def _map(kernel: Callable[..., bool], psi: Potential, source: Array, target: Array) -> bool:
    if psi.separable:
        return all(map_pieces(kernel, (psi, 0), source.ravel(), target.ravel(), cost=psi.cost))
    return kernel(psi, _size(source), source.ravel(), target.ravel())


def _pieces_divergence(psi: Potential, w: Array, v: Array) -> float:
    value = np.empty(1)
    _divergence(psi, 0, w, v, value)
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


def _into(out: Any, result: Array) -> Any:
    if getattr(out, "shape", None) != result.shape or out.dtype.kind != "f":
        raise ValueError(f"out must be an array of floats with the shape {result.shape}")
    out[...] = result
    return out


def _overflow(what: str, psi: Potential) -> OverflowError:
    return OverflowError(f"{what} is beyond the floating-point range for {psi!r}, or is undefined")


def _on_edge(psi: Potential, w: Array) -> Array:
    return (w == psi.lowest) | (w == psi.highest)


def _require_in_range(psi: Potential, name: str, z: Array) -> None:
    low, high = psi.dual_ends
    if len(outside := z[np.isfinite(z) & ((z <= low) | (z >= high))]):
        raise OutOfRangeError(
            f"{name} holds {outside[0]:g}, which has left the range of the mirror map of {psi!r},"
            f" from {low:g} to {high:g}: no weight has that dual"
        )


def potential_value(psi: Potential, w: ArrayLike) -> Any:
    """ψ(w).

    >>> float(potential_value(smd.Euclidean(), [3, 4]))
    12.5
    """
    psi, w = checks.potential(psi), checks.floats("w", w)
    values = np.empty(w.shape[:-1])
    if not _value(psi, _size(w), w.ravel(), values.ravel()):
        checks.require_in_domain("w", w, psi)
        on_edge = np.atleast_1d(_on_edge(psi, w)).any(axis=-1)
        if not np.all(np.isfinite(values) | on_edge & (values > 0)):
            raise _overflow("the value at w", psi)
    return values[()]


def mirror_map(psi: Potential, w: ArrayLike, out: Any = None) -> Array:
    """The dual point z = ∇ψ(w). It is −∞ where w is on the edge of a domain such as the entropy's.

    >>> mirror_map(smd.Euclidean(), [3, 4])
    array([3., 4.])
    """
    psi, w = checks.potential(psi), checks.floats("w", w)
    z = np.empty(w.shape)
    if not _map(_mirror, psi, w, z):
        checks.require_in_domain("w", w, psi)
        if not np.all(np.isfinite(z) | _on_edge(psi, w) & ~np.isnan(z)):
            raise _overflow("the mirror map of w", psi)
    return z if out is None else _into(out, z)


def inverse_mirror_map(psi: Potential, z: ArrayLike, out: Any = None) -> Array:
    """The point w with ∇ψ(w) = z."""
    psi, z = checks.potential(psi), checks.floats("z", z)
    w = np.empty(z.shape)
    if not _map(_primal, psi, z, w):
        checks.require_finite("z", np.where(np.isinf(z) & _on_edge(psi, w), 0.0, z))
        if not np.isfinite(w).all():
            _require_in_range(psi, "z", z)
            raise _overflow("the inverse mirror map of z", psi)
    return w if out is None else _into(out, w)


def bregman(psi: Potential, w: ArrayLike, v: ArrayLike) -> Any:
    """D_ψ(w, v) = ψ(w) − ψ(v) − ⟨∇ψ(v), w − v⟩, computed without that form's cancellation.

    It is +∞ where v is on the edge of a domain such as the entropy's and w is not.

    >>> float(bregman(smd.Euclidean(), [1, 2], [1, 0]))
    2.0
    """
    psi = checks.potential(psi)
    w, v = checks.floats("w", w), checks.floats("v", v)
    if w.shape != v.shape:
        w, v = _broadcast("w and v", w, v)
    values = np.empty(w.shape[:-1])
    if w.size > PIECE and values.size == 1 and psi.separable:
        pieces = map_pieces(_pieces_divergence, [psi], w.ravel(), v.ravel(), cost=psi.cost)
        values[...] = total = sum(pieces)
        ordinary = math.isfinite(total)
    else:
        ordinary = _divergence(psi, _size(w), w.ravel(), v.ravel(), values.ravel())
    if not ordinary:
        checks.require_in_domain("w", w, psi)
        checks.require_in_domain("v", v, psi)
        leaves_edge = np.atleast_1d((_on_edge(psi, v) | _on_edge(psi, w)) & (w != v))
        unreachable = leaves_edge.any(axis=-1) & (values > 0)
        if not np.all(np.isfinite(values) | unreachable):
            raise _overflow("the divergence between w and v", psi)
    return values[()]


def mirror_step(
    psi: Potential,
    w: ArrayLike,
    grad: ArrayLike,
    step: float,
    constraint: Constraint | None = None,
    out: Any = None,
) -> Array:
    """argmin of step·⟨grad, u⟩ + D_ψ(u, w) over u in the constraint set.

    For many steps use `Learner`, which keeps the dual variable between them.

    >>> mirror_step(smd.Euclidean(), [1, 2], [1, -1], 0.5)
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
        fixed = psi, region, step, 0
        ordinary = all(map_pieces(_step, fixed, old, gradient, flat, flat, cost=psi.cost))
    if not ordinary:
        checks.require_in_domain("w", w, psi)
        checks.require_finite("grad", grad)
        if np.all(np.atleast_1d(w == psi.lowest), axis=-1).any():
            raise ValueError(f"w is at an infinite divergence from every point of {region!r}")
        if region.is_box and psi.separable:
            with np.errstate(all="ignore"):
                moved = dual_update(psi.mirror(w), step, grad)
            _require_in_range(psi, "the dual after this step", moved[~np.isfinite(new)])
        raise _overflow("the step from w", psi)
    return new if out is None else _into(out, new)


def project(psi: Potential, w: ArrayLike, constraint: Constraint) -> Array:
    """The Bregman projection: the point u of the set with the least D_ψ(u, w)."""
    w = checks.floats("w", w)
    return mirror_step(psi, w, np.zeros(w.shape), 0.0, constraint)
