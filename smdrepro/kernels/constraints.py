"""Constraint sets. `projections.py` holds the Bregman projections onto them."""

from math import inf
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from smdrepro.kernels.parts import Part, parameter


class Extent(NamedTuple):
    """What a potential needs to know of a set to state its strong convexity there."""

    size: int
    nearest: float  # The least |w_j| over the set.
    farthest: float  # The greatest.
    is_simplex: bool = False


class Constraint(Part):
    """A closed convex set."""

    def extent(self, size: int) -> Extent:
        raise NotImplementedError

    def linear_minimiser(self, direction: NDArray[Any], tie: NDArray[Any]) -> NDArray[Any]:
        """argmin ⟨direction, u⟩ over the set, taken from `tie` where any value would do.

        It is infinite where the set is unbounded.
        """
        raise NotImplementedError


class Unconstrained(Constraint):
    """All of ℝᵈ, which is what `constraint=None` means."""

    def extent(self, size: int) -> Extent:
        return Extent(size, 0.0, inf)

    def linear_minimiser(self, direction: NDArray[Any], tie: NDArray[Any]) -> NDArray[Any]:
        return Box(-inf, inf).linear_minimiser(direction, tie)


class Simplex(Constraint):
    """The probability simplex: w ≥ 0 and Σw = 1."""

    def extent(self, size: int) -> Extent:
        return Extent(size, 0.0, 1.0, is_simplex=True)

    def linear_minimiser(self, direction: NDArray[Any], tie: NDArray[Any]) -> NDArray[Any]:
        return (np.arange(len(direction)) == direction.argmin()).astype(float)


class Ball(Constraint):
    """The Euclidean ball ‖w‖₂ ≤ radius."""

    radius: float

    def __new__(cls, radius: float) -> Self:
        return cls._make(parameter("radius", radius, above=0))

    def extent(self, size: int) -> Extent:
        return Extent(size, 0.0, self.radius)

    def linear_minimiser(self, direction: NDArray[Any], tie: NDArray[Any]) -> NDArray[Any]:
        if not direction.any():
            return tie
        direction = direction / np.abs(direction).max()
        return -self.radius * direction / np.linalg.norm(direction)


class Box(Constraint):
    """lower ≤ w ≤ upper. Each bound is a number or one per coordinate, and may be infinite."""

    lower: Any
    upper: Any

    def __new__(cls, lower: ArrayLike, upper: ArrayLike) -> "Box":
        low, high = _bound("lower", lower), _bound("upper", upper)
        if low.ndim and high.ndim and low.shape != high.shape:
            raise ValueError(f"lower has {low.size} entries but upper has {high.size}")
        if np.any((low > high) | (low == inf) | (high == -inf)):
            raise ValueError("the box is empty: no finite number is between lower and upper")
        if low.ndim == high.ndim == 0:
            return Box._make(float(low), float(high))
        return VectorBox._make(*(bound.copy() for bound in np.broadcast_arrays(low, high)))

    def __repr__(self) -> str:
        return f"Box({self.lower}, {self.upper})"

    def extent(self, size: int) -> Extent:
        nearest = np.abs(np.clip(0.0, self.lower, self.upper)).min()
        return Extent(size, float(nearest), float(np.abs([self.lower, self.upper]).max()))

    def linear_minimiser(self, direction: NDArray[Any], tie: NDArray[Any]) -> NDArray[Any]:
        return np.where(direction > 0, self.lower, np.where(direction < 0, self.upper, tie))


class VectorBox(Box):
    """What `Box` returns when its bounds are arrays, which compile differently."""


def _bound(name: str, value: ArrayLike) -> NDArray[np.float64]:
    try:
        bound = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} is ragged: it must be a number or a vector") from error
    if bound.dtype.kind not in "fiu":
        raise TypeError(f"{name} must hold real numbers, not {value!r}")
    if bound.ndim > 1 or bound.size == 0 or np.isnan(bound).any():
        raise ValueError(f"{name} must be a number or a vector, without NaN")
    return bound.astype(np.float64)
