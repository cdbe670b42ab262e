"""Turn what users pass into clean arrays and parts, or raise an error that names the argument."""

import math
import numbers
import operator
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

from smdrepro.kernels.constraints import Ball, Box, Constraint, Simplex, Unconstrained, VectorBox
from smdrepro.kernels.parts import Part
from smdrepro.kernels.potentials import Potential
from smdrepro.kernels.projections import projection_for

Array: TypeAlias = NDArray[Any]
SomePart = TypeVar("SomePart", bound=Part)

FLOAT64 = np.dtype(np.float64)
_UNCONSTRAINED = Unconstrained()
# A point typed to six digits, or held in float32, still counts as inside its set.
_MEMBERSHIP_TOLERANCE = 1e-5


def real_array(name: str, value: Any) -> Array:
    """`value` as a non-empty array of real numbers, in whatever dtype and layout it has."""
    if np.ma.is_masked(value):
        raise ValueError(f"{name} has masked entries: drop or fill them first")
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} is ragged: its rows differ in length") from error
    if array.dtype == object and all(isinstance(x, numbers.Real | np.bool_) for x in array.flat):
        try:
            array = array.astype(np.float64)
        except OverflowError:
            raise ValueError(f"{name} holds a number beyond the floating-point range") from None
    if array.dtype.kind not in "fiub":
        found = type(value).__name__ if array.ndim == 0 else f"entries of type {array.dtype}"
        raise TypeError(f"{name} must hold real numbers and none may be missing, but got {found}")
    if array.size == 0:
        raise ValueError(f"{name} is empty: its shape is {array.shape}")
    return array


def floats(name: str, value: Any, dtype: np.dtype[Any] = FLOAT64) -> Array:
    """`value` as a C-contiguous array of `dtype`, copied only if it is not one. May hold NaN."""
    if type(value) is np.ndarray and value.dtype is dtype and value.flags.carray and value.size:
        return value
    with np.errstate(over="ignore"):  # What overflows is reported as infinite, by name.
        return np.require(real_array(name, value), dtype, ["C", "A", "E"])


def require_finite(name: str, array: Array) -> Array:
    with np.errstate(all="ignore"):
        # The sum needs no temporary array, but may overflow though every entry is finite.
        if math.isfinite(array.sum()) or (np.isfinite(array.min()) and np.isfinite(array.max())):
            return array
    where = [int(i) for i in np.unravel_index(np.argmin(np.isfinite(array)), array.shape)]
    raise ValueError(f"{name} must be finite, but {name}{where or ''} is {array[tuple(where)]}")


def finite_floats(name: str, value: Any, dtype: np.dtype[Any] = FLOAT64) -> Array:
    return require_finite(name, floats(name, value, dtype))


def whole_number(name: str, value: Any, at_least: int) -> int:
    """`value` as an int. A whole float such as 1e6 will do."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if not at_least <= cast(float, value) < 2**62 or value != math.floor(value):
        raise ValueError(f"{name} must be a whole number from {at_least} to 2**62, not {value!r}")
    return operator.index(math.floor(value))


def indices(name: str, value: Any, limit: int) -> Array:
    """`value` as int64 indices from 0 to limit − 1."""
    array = real_array(name, value)
    if array.dtype == bool or (array.dtype.kind == "f" and np.any(array != np.floor(array))):
        raise TypeError(f"{name} must hold whole numbers")
    if array.min() < 0 or array.max() >= limit:
        worst = array.min() if array.min() < 0 else array.max()
        raise ValueError(f"{name} holds {worst}, which is outside 0 to {limit - 1}")
    return np.require(array, np.int64, ["C", "A", "E"])


def precision(value: DTypeLike) -> np.dtype[Any]:
    for dtype in (FLOAT64, np.dtype(np.float32)):
        if dtype == value:
            return dtype
    raise ValueError(f"dtype must be float64 or float32, not {value!r}")


def part(name: str, value: Any, kind: type[SomePart], example: str) -> SomePart:
    if isinstance(value, kind) and type(value) is not kind:
        return value
    hint = " (call it, with parentheses)" if isinstance(value, type) else ""
    raise TypeError(f"{name} must be an object such as smd.{example}, not {value!r}{hint}")


def potential(value: Any, name: str = "psi") -> Potential:
    return part(name, value, Potential, "QNorm(3)")


def constraint(value: Any, psi: Potential, size: int) -> Constraint:
    """The set, checked against the potential and the number of coordinates."""
    if value is None:
        return _UNCONSTRAINED
    region = part("constraint", value, Constraint, "Simplex()")
    if projection_for(type(psi), type(region)) is None:
        raise ValueError(
            f"constraint {region!r} has no Bregman projection for {psi!r} here: Simplex works with"
            " every potential, Box with all but SquaredQNorm, and Ball with Euclidean"
        )
    if isinstance(region, VectorBox) and region.lower.size != size:
        raise ValueError(f"constraint has {region.lower.size} bounds for {size} coordinates")
    bounded = (psi.lowest, psi.highest) != (-math.inf, math.inf)
    if bounded and isinstance(region, Box):
        if np.any((region.upper < psi.lowest) | (region.lower > psi.highest)):
            raise ValueError(f"constraint {region!r} lies outside the domain of {psi!r}")
    elif isinstance(region, Simplex) and not psi.lowest <= 1 / size <= psi.highest:
        raise ValueError(f"constraint {region!r} lies outside the domain of {psi!r}")
    return region


def require_in_domain(name: str, w: Array, psi: Potential) -> None:
    require_finite(name, w)
    if psi.lowest > -math.inf and w.min() < psi.lowest:
        raise ValueError(f"{name} holds {w.min()}, but {psi!r} needs {psi.lowest:g} or more")
    if psi.highest < math.inf and w.max() > psi.highest:
        raise ValueError(f"{name} holds {w.max()}, but {psi!r} needs {psi.highest:g} or less")


def require_in_set(name: str, w: Array, psi: Potential, region: Constraint) -> None:
    """`w` has coordinates on its last axis."""
    require_in_domain(name, w, psi)
    if isinstance(region, Simplex):
        excess = max(np.abs(w.sum(axis=-1) - 1).max(), -w.min())
    elif isinstance(region, Ball):
        excess = np.linalg.norm(w / region.radius, axis=-1).max() - 1
    elif isinstance(region, Box):
        nearest = np.clip(w, region.lower, region.upper)
        excess = np.abs(w - nearest).max() / (np.abs(nearest).max() or 1)
    else:
        return
    if excess > _MEMBERSHIP_TOLERANCE:
        raise ValueError(f"{name} lies outside the constraint {region!r}: see smd.project")
