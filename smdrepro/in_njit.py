"""The functions of `maps.py`, under the same names inside users' `@njit` code.

There, shapes must match without broadcasting, and every bad value raises ValueError.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.core.errors import TypingError
from numba.extending import overload, register_jitable

from smdrepro import maps
from smdrepro.checks import Array
from smdrepro.kernels import pointwise
from smdrepro.kernels.constraints import Constraint, Unconstrained, VectorBox
from smdrepro.kernels.potentials import Potential
from smdrepro.kernels.projections import projection_for

_OPTIONS = {"fastmath": False}
_BAD_VALUE = (
    "an argument is not finite or is outside the potential's domain, or the result overflows"
)
_BAD_SHAPE = "the arrays must have the same shape, and must not be empty"


def _class_of(psi: Any) -> Any:
    kind = getattr(psi, "instance_class", object)
    if not issubclass(kind, Potential):
        raise TypingError(f"psi must be a potential such as smd.QNorm(3), not {psi}")
    return kind


@register_jitable(**_OPTIONS)
def _flattened(value: Any, partner: Any) -> tuple[Array, Any, int]:
    """The float64 numbers, their shape, and the length of the last axis."""
    array = np.asarray(value, np.float64)
    if array.size == 0 or array.shape != np.shape(partner):
        raise ValueError(_BAD_SHAPE)
    return array.ravel(), array.shape, ((1,) + array.shape)[-1]  # noqa: RUF005


@register_jitable(**_OPTIONS)
def _require_edge(points: Array, edge: float, results: Array) -> None:
    """An infinity is a true answer only on the edge of the domain."""
    if not (edge > -math.inf and points.min() == edge and not np.isnan(results.sum())):
        raise ValueError(_BAD_VALUE)


@overload(maps.mirror_map, jit_options=_OPTIONS, strict=False)
def _mirror_map(psi: Any, w: Any) -> Callable[..., Any]:
    lowest = _class_of(psi).lowest

    def mirror_map(psi: Any, w: Any) -> Any:
        flat, shape, size = _flattened(w, w)
        z = np.empty(flat.size)
        if not pointwise.mirror_rows(psi, size, flat, z):
            _require_edge(flat, lowest, z)
        return z.reshape(shape)

    return mirror_map


@overload(maps.inverse_mirror_map, jit_options=_OPTIONS, strict=False)
def _inverse_mirror_map(psi: Any, z: Any) -> Callable[..., Any]:
    lowest = _class_of(psi).lowest

    def inverse_mirror_map(psi: Any, z: Any) -> Any:
        flat, shape, size = _flattened(z, z)
        w = np.empty(flat.size)
        if not pointwise.primal_rows(psi, size, flat, w):
            _require_edge(w, lowest, 0 * w)
        return w.reshape(shape)

    return inverse_mirror_map


@overload(maps.bregman, jit_options=_OPTIONS, strict=False)
def _bregman(psi: Any, w: Any, v: Any) -> Callable[..., Any]:
    lowest = _class_of(psi).lowest

    def bregman(psi: Any, w: Any, v: Any) -> Any:
        (first, shape, size), (second, _, _) = _flattened(w, v), _flattened(v, w)
        values = np.empty(first.size // size)
        if not pointwise.divergence_rows(psi, lowest, first, second, values, size):
            _require_edge(second, lowest, np.sqrt(first - lowest) + values.sum())
        return values.reshape(shape[:-1])[()]

    return bregman


@overload(maps.mirror_step, jit_options=_OPTIONS, strict=False)
def _mirror_step(psi: Any, w: Any, grad: Any, step: Any, constraint: Any = None) -> Any:
    absent = constraint is None or isinstance(constraint, types.NoneType | types.Omitted)
    kind: Any = Unconstrained if absent else getattr(constraint, "instance_class", object)
    if not issubclass(kind, Constraint):
        raise TypingError(f"constraint must be a set such as smd.Box(0, 1), not {constraint}")
    if projection_for(_class_of(psi), kind) is None:
        raise TypingError(f"constraint {kind.__name__} has no Bregman projection for {psi}")
    everywhere = Unconstrained()
    region_for = register_jitable(
        (lambda given: everywhere) if kind is Unconstrained else (lambda given: given)
    )
    fits = register_jitable(
        (lambda box, size: box.lower.size == size) if kind is VectorBox else (lambda _, size: True)
    )

    def mirror_step(psi: Any, w: Any, grad: Any, step: Any, constraint: Any = None) -> Any:
        (old, shape, size), (gradient, _, _) = _flattened(w, grad), _flattened(grad, w)
        region, room, new = region_for(constraint), np.empty(size), np.empty(old.size)
        if not fits(region, size):
            raise ValueError("constraint must have a bound for each coordinate")
        if not step >= 0:
            raise ValueError("step must be at least 0")
        if not pointwise.primal_step_rows(psi, region, float(step), size, old, gradient, room, new):
            raise ValueError(_BAD_VALUE)
        return new.reshape(shape)

    return mirror_step
