"""The functions of `maps.py`, under the same names inside users' `numba.cuda` kernels.

One thread does a whole call, on numbers or on vectors. A kernel can neither allocate nor raise, so
a vector goes into `out`, and a bad value or length gives NaN or an infinity.
"""

import functools
from collections.abc import Callable
from math import nan
from typing import Any

import numba
import numpy as np
from numba import TypingError, types
from numba.extending import overload

from smdrepro import maps
from smdrepro.in_njit import is_absent, potential_of, region_of
from smdrepro.kernels import single_maps
from smdrepro.kernels.bregman import divergence_rows
from smdrepro.kernels.mirror_step import is_coordinatewise
from smdrepro.simd import inline
from smdrepro.simd.memory import Pointer, local_memory
from smdrepro.simd.numba_types import kernel_on_nodes

_LONGEST_COUPLED = 256  # A step that couples the coordinates keeps the dual in local memory.
_NUMBERS = types.float32, types.float64, types.int64
_in_kernels = functools.partial(overload, target="cuda", strict=False)


def _are_vectors(**kinds: Any) -> bool:
    """Whether the arguments are all vectors, and not all numbers."""
    if all(types.unliteral(kind) in _NUMBERS for kind in kinds.values()):
        return False
    for name, kind in kinds.items():
        is_vector = isinstance(kind, types.Array) and (kind.ndim, kind.layout) == (1, "C")
        if not (is_vector and kind.dtype in (types.float32, types.float64)):
            raise TypingError(
                f"in a CUDA kernel, {', '.join(kinds)} must be numbers, or else contiguous"
                f" one-dimensional arrays of floats, but {name} is {kind}"
            )
    return True


def _writes_to_out(out: Any, **kinds: Any) -> bool:
    if is_absent(out) and _are_vectors(**kinds):
        raise TypingError("a CUDA kernel cannot allocate: pass an array for the result as out=")
    return not is_absent(out) and _are_vectors(**kinds, out=out)


def _holding(number: Any) -> Pointer:
    """A vector of one float64, which stays in a register."""
    vector = local_memory(1, np.float64)
    vector.shape, vector[0] = (1,), number
    return vector


def _vector(x: Any) -> Any:
    return x if isinstance(x, Pointer) else _holding(x)


@inline
def _fill_with_nan(out: Any) -> None:
    for j in range(out.size):
        out[j] = nan


@inline
def _value(psi: Any, w: Any) -> Any:
    value, w = _holding(nan), _vector(w)
    if w.size > 0:
        single_maps.value_rows(psi, 0, w, value)
    return value[0]


@inline
def _divergence(psi: Any, w: Any, v: Any) -> Any:
    value, w, v = _holding(nan), _vector(w), _vector(v)
    if w.size > 0 and w.size == v.size:
        divergence_rows(psi, 0, w, v, value)
    return value[0]


@inline
def _map(rows: Any, psi: Any, source: Any, out: Any = None) -> Any:
    source, found = _vector(source), _holding(nan) if out is None else out
    if source.size > 0 and source.size == found.size:
        rows(psi, 0, source, found)
    else:
        _fill_with_nan(found)
    return found[0] if out is None else nan


_mirror = functools.partial(_map, single_maps.mirror_rows)
_primal = functools.partial(_map, single_maps.primal_rows)


@inline
def _step(psi: Any, region: Any, step: Any, w: Any, grad: Any, out: Any = None) -> Any:
    w, grad, new = _vector(w), _vector(grad), _holding(nan) if out is None else out
    went_well, room = w.size > 0 and w.size == grad.size and w.size == new.size and step >= 0, new
    if not region.is_uniform:
        went_well = went_well and region.lower.size == w.size
    if not is_coordinatewise(psi, region):
        went_well = went_well and w.size <= _LONGEST_COUPLED
        room = local_memory(1 if out is None else _LONGEST_COUPLED, w.dtype)
    if went_well:
        went_well = single_maps.primal_step_rows(psi, region, step, 0, w, grad, room, new)
    if not went_well:
        _fill_with_nan(new)
    return new[0] if out is None else nan


def _for_numba(kernel: Callable[..., Any], psi: Any, *others: Any) -> Any:
    potential_of(psi)
    return kernel_on_nodes(kernel, psi, *others, result=types.float64)


@_in_kernels(maps.potential_value)
def _potential_value(psi: Any, w: Any) -> Callable[..., Any]:
    _are_vectors(w=w)
    kernel = _for_numba(_value, psi)
    return lambda psi, w: kernel((psi.leaves, w))


@_in_kernels(maps.bregman)
def _bregman(psi: Any, w: Any, v: Any) -> Callable[..., Any]:
    _are_vectors(w=w, v=v)
    kernel = _for_numba(_divergence, psi)
    return lambda psi, w, v: kernel((psi.leaves, w, v))


@_in_kernels(maps.mirror_map)
def _mirror_map(psi: Any, w: Any, out: Any = None) -> Callable[..., Any]:
    kernel = _for_numba(_mirror, psi)

    def into(psi: Any, w: Any, out: Any = None) -> Any:
        kernel((psi.leaves, w, out))
        return out

    return into if _writes_to_out(out, w=w) else lambda psi, w, out=None: kernel((psi.leaves, w))


@_in_kernels(maps.inverse_mirror_map)
def _inverse_mirror_map(psi: Any, z: Any, out: Any = None) -> Callable[..., Any]:
    kernel = _for_numba(_primal, psi)

    def into(psi: Any, z: Any, out: Any = None) -> Any:
        kernel((psi.leaves, z, out))
        return out

    return into if _writes_to_out(out, z=z) else lambda psi, z, out=None: kernel((psi.leaves, z))


@_in_kernels(maps.mirror_step)
def _mirror_step(
    psi: Any, w: Any, grad: Any, step: Any, constraint: Any = None, out: Any = None
) -> Callable[..., Any]:
    kind, leaves_of = region_of(constraint, psi)
    kernel = _for_numba(_step, psi, kind)

    def of_numbers(
        psi: Any, w: Any, grad: Any, step: Any, constraint: Any = None, out: Any = None
    ) -> Any:
        return kernel((psi.leaves, leaves_of(constraint), numba.float64(step), w, grad))

    def of_vectors(
        psi: Any, w: Any, grad: Any, step: Any, constraint: Any = None, out: Any = None
    ) -> Any:
        kernel((psi.leaves, leaves_of(constraint), numba.float64(step), w, grad, out))
        return out

    return of_vectors if _writes_to_out(out, w=w, grad=grad) else of_numbers
