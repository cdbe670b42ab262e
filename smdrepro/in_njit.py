"""The functions of `maps.py`, under the same names inside users' `@njit` code.

There, shapes must match without broadcasting, and every bad value raises ValueError. Numba loses
an exception inside `prange`, so in a parallel function the result is NaN instead.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import TypingError, types
from numba.extending import overload, register_jitable

from smdrepro import maps
from smdrepro.inputs.checks import Array
from smdrepro.kernels import single_maps
from smdrepro.kernels.bregman import divergence_rows
from smdrepro.parts.constraints.base import Constraint
from smdrepro.parts.constraints.unconstrained import Unconstrained
from smdrepro.parts.potentials.base import Potential
from smdrepro.simd.numba_types import (
    NodeType,
    is_compiling_parallel_function,
    kernel_on_nodes,
    on_python_thread,
)

_OPTIONS = {"fastmath": False}
_BAD_VALUE = (
    "an argument is not finite or is outside the potential's domain, or the result overflows"
)
_BAD_SHAPE = "the arrays must have the same shape, and must not be empty"
_EVERYWHERE = Unconstrained()
_in_njit = functools.partial(overload, target="cpu", jit_options=_OPTIONS, strict=False)


def _part(name: str, kind: Any, family: type, wanted: str) -> Any:
    if not (isinstance(kind, NodeType) and isinstance(kind.example(), family)):
        raise TypingError(f"{name} must be {wanted}, not {kind}")
    return kind.example()


def potential_of(kind: Any) -> Potential:
    return _part("psi", kind, Potential, "a potential such as smd.QNorm(3)")


def is_absent(kind: Any) -> bool:
    return kind is None or isinstance(kind, types.NoneType | types.Omitted)


def region_of(constraint: Any, psi: Any) -> tuple[NodeType, Callable[[Any], Any]]:
    """The type of the set, and compiled code that gives the leaves of the argument."""
    absent = is_absent(constraint)
    kind = numba.typeof(_EVERYWHERE) if absent else constraint
    region = _part("constraint", kind, Constraint, "a set such as smd.Box(0, 1)")
    if not region.supports(potential_of(psi)):
        raise TypingError(f"constraint {type(region).__name__} has no Bregman projection for {psi}")
    return kind, register_jitable((lambda given: ()) if absent else (lambda given: given.leaves))


def _refusal(message: str) -> Callable[[Array], None]:
    """Compiled code that raises with this message, or if it can't, fills a result with NaN."""
    raises = not is_compiling_parallel_function()

    @register_jitable(**_OPTIONS)
    def refuse(result: Array) -> None:
        if raises and on_python_thread():
            raise ValueError(message)
        result[:] = math.nan

    return refuse


@register_jitable(**_OPTIONS)
def _flattened(value: Any) -> tuple[Array, Any, int]:
    """The float64 numbers, their shape, and the length of the last axis."""
    array = np.asarray(value, np.float64)
    return array.ravel(), array.shape, ((1,) + array.shape)[-1]  # noqa: RUF005


@register_jitable(**_OPTIONS)
def _is_on_edge(points: Array, lowest: float, highest: float, results: Array) -> bool:
    """An infinity is a true answer only on the edge of the domain."""
    on_edge = False
    for x in points:
        if not (lowest <= x <= highest and math.isfinite(x)):
            return False
        on_edge |= x in (lowest, highest)
    for x in results:
        on_edge &= not math.isnan(x)
    return on_edge


@_in_njit(maps.potential_value)
def _potential_value(psi: Any, w: Any) -> Callable[..., Any]:
    lowest, highest = potential_of(psi).domain
    kernel = kernel_on_nodes(single_maps.value_rows, psi)
    bad_shape, bad_value = _refusal(_BAD_SHAPE), _refusal(_BAD_VALUE)

    def potential_value(psi: Any, w: Any) -> Any:
        flat, shape, size = _flattened(w)
        values = np.empty(shape[:-1])
        if flat.size == 0:
            bad_shape(values.ravel())
        elif not kernel((psi.leaves, size, flat, values.ravel())) and not _is_on_edge(
            flat, lowest, highest, values.ravel()
        ):
            bad_value(values.ravel())
        return values[()]

    return potential_value


def _map(psi: Any, rows: Callable[..., Any], starts_from_w: bool) -> Callable[..., Any]:
    (lowest, highest), kernel = potential_of(psi).domain, kernel_on_nodes(rows, psi)
    bad_shape, bad_value = _refusal(_BAD_SHAPE), _refusal(_BAD_VALUE)

    @register_jitable(**_OPTIONS)
    def apply(psi: Any, point: Any) -> Any:
        flat, shape, size = _flattened(point)
        image = np.empty(flat.size)
        w, z = (flat, image) if starts_from_w else (image, flat)
        if flat.size == 0:
            bad_shape(image)
        elif not kernel((psi.leaves, size, flat, image)) and not _is_on_edge(w, lowest, highest, z):
            bad_value(image)
        return image.reshape(shape)

    return apply


@_in_njit(maps.mirror_map)
def _mirror_map(psi: Any, w: Any) -> Callable[..., Any]:
    apply = _map(psi, single_maps.mirror_rows, True)
    return lambda psi, w: apply(psi, w)


@_in_njit(maps.inverse_mirror_map)
def _inverse_mirror_map(psi: Any, z: Any) -> Callable[..., Any]:
    apply = _map(psi, single_maps.primal_rows, False)
    return lambda psi, z: apply(psi, z)


@_in_njit(maps.bregman)
def _bregman(psi: Any, w: Any, v: Any) -> Callable[..., Any]:
    (lowest, highest), kernel = potential_of(psi).domain, kernel_on_nodes(divergence_rows, psi)
    bad_shape, bad_value = _refusal(_BAD_SHAPE), _refusal(_BAD_VALUE)

    def bregman(psi: Any, w: Any, v: Any) -> Any:
        (first, shape, size), (second, other_shape, _) = _flattened(w), _flattened(v)
        values = np.empty(shape[:-1])
        flat = values.ravel()
        if first.size == 0 or shape != other_shape:
            bad_shape(flat)
        elif not kernel((psi.leaves, size, first, second, flat)) and not (
            _is_on_edge(first, lowest, highest, flat) or _is_on_edge(second, lowest, highest, flat)
        ):
            bad_value(flat)
        return values[()]

    return bregman


@_in_njit(maps.mirror_step)
def _mirror_step(psi: Any, w: Any, grad: Any, step: Any, constraint: Any = None) -> Any:
    kind, leaves_of = region_of(constraint, psi)
    kernel = kernel_on_nodes(single_maps.primal_step_rows, psi, kind)
    fits = register_jitable(
        (lambda leaves, size: True)
        if kind.example().is_uniform
        else (lambda leaves, size: leaves[0].size == size)
    )
    bad_shape, bad_value = _refusal(_BAD_SHAPE), _refusal(_BAD_VALUE)
    bad_box = _refusal("constraint must have a bound for each coordinate")
    bad_step = _refusal("step must be at least 0")

    def mirror_step(psi: Any, w: Any, grad: Any, step: Any, constraint: Any = None) -> Any:
        (old, shape, size), (gradient, other_shape, _) = _flattened(w), _flattened(grad)
        leaves, room, new = leaves_of(constraint), np.empty(size), np.empty(old.size)
        if old.size == 0 or shape != other_shape:
            bad_shape(new)
        elif not fits(leaves, size):
            bad_box(new)
        elif not step >= 0:
            bad_step(new)
        elif not kernel((psi.leaves, leaves, float(step), size, old, gradient, room, new)):
            bad_value(new)
        return new.reshape(shape)

    return mirror_step
