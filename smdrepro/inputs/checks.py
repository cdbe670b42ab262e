"""Turn what users pass into clean arrays and parts, or raise an error that names the argument."""

import functools
import math
import numbers
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from smdrepro.parts.base import checked_part as part
from smdrepro.parts.base import whole_number as whole_number
from smdrepro.parts.constraints.base import Constraint
from smdrepro.parts.constraints.unconstrained import Unconstrained
from smdrepro.parts.potentials.base import Potential
from smdrepro.simd.card_arrays import adopt

type Array = NDArray[Any]

FLOAT64 = np.dtype(np.float64)
_ALL_NUMBERS = -math.inf, math.inf
_SHORT = 4096
_UNCONSTRAINED = Unconstrained()
# A point typed to six digits, or held in float32, still counts as inside its set.
_MEMBERSHIP_TOLERANCE = 1e-5


def real_array(name: str, value: Any) -> Array:
    """`value` as a non-empty array of real numbers, in whatever dtype and layout it has."""
    if hasattr(value, "__cuda_ndarray__"):  # Numba's, which in its simulator NumPy cannot inspect.
        value = value.copy_to_host()
    if np.ma.is_masked(value):
        raise ValueError(f"{name} has masked entries: drop or fill them first")
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} is ragged: its rows differ in length") from error
    except TypeError:  # PyTorch and CuPy do not copy from a GPU unasked.
        if not hasattr(value, "__cuda_array_interface__"):
            raise
        array = np.asarray(adopt(value))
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


def ends(array: Array) -> tuple[float, float]:
    """The least and the greatest entry, or NaN if there is one."""
    flat = array.ravel()  # On a short array, these take a fifth of the time of min and max.
    return float(flat[flat.argmin()]), float(flat[flat.argmax()])


def require_finite(name: str, array: Array) -> Array:
    if array.size <= _SHORT and all(map(math.isfinite, ends(array))):
        return array
    with np.errstate(all="ignore"):
        # The sum needs no temporary array, but may overflow though every entry is finite.
        if math.isfinite(array.sum()) or (np.isfinite(array.min()) and np.isfinite(array.max())):
            return array
    where = [int(i) for i in np.unravel_index(np.argmin(np.isfinite(array)), array.shape)]
    raise ValueError(f"{name} must be finite, but {name}{where or ''} is {array[tuple(where)]}")


def finite_floats(name: str, value: Any, dtype: np.dtype[Any] = FLOAT64) -> Array:
    return require_finite(name, floats(name, value, dtype))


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


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def potential(value: Any, name: str = "psi") -> Potential:
    return value if isinstance(value, Potential) else part(name, value, Potential, "QNorm(3)")


def constraint(value: Any, psi: Potential, size: int) -> Constraint:
    """The set, checked against the potential and the number of coordinates."""
    if value is None:
        return _UNCONSTRAINED
    region = part("constraint", value, Constraint, "Simplex()")
    if not (region.is_uniform and psi.domain == _ALL_NUMBERS and region.supports(psi)):
        _require_match(psi, region, size)
    return region


@functools.lru_cache(64)
def _require_match(psi: Potential, region: Constraint, size: int) -> None:
    if not region.supports(psi):
        raise ValueError(
            f"constraint {region!r} has no Bregman projection for {psi!r} here: the manual"
            " lists the pairs that have one"
        )
    low, high = region.bounds(size)
    if psi.domain == _ALL_NUMBERS:
        return
    # Project to and fro. For a box, or a set that treats coordinates alike, once is enough.
    inside = np.clip(0.0, low, high).clip(*psi.domain)
    for _ in range(8):
        if region.violation(inside) <= _MEMBERSHIP_TOLERANCE:
            return
        inside = region.nearest(inside).clip(*psi.domain)
    raise ValueError(f"constraint {region!r} lies outside the domain of {psi!r}")


def require_in_domain(name: str, w: Array, psi: Potential) -> None:
    require_finite(name, w)
    if psi.lowest > -math.inf and w.min() < psi.lowest:
        raise ValueError(f"{name} holds {w.min()}, but {psi!r} needs {psi.lowest:g} or more")
    if psi.highest < math.inf and w.max() > psi.highest:
        raise ValueError(f"{name} holds {w.max()}, but {psi!r} needs {psi.highest:g} or less")


def require_in_set(name: str, w: Array, psi: Potential, region: Constraint) -> None:
    """`w` has coordinates on its last axis."""
    require_in_domain(name, w, psi)
    if np.max(region.violation(w)) > _MEMBERSHIP_TOLERANCE:
        raise ValueError(f"{name} lies outside the constraint {region!r}: see smd.project")
