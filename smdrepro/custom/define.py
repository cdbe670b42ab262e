"""Build a `Potential` or a `Loss` from scalar functions."""

import functools
import hashlib
from collections.abc import Callable
from math import inf, isnan, nan
from typing import Any

from numpy.typing import ArrayLike

from smdrepro import checks
from smdrepro.custom.checker import check_loss, check_potential, points_inside
from smdrepro.custom.tracing import trace
from smdrepro.kernels.floats import epsilon, sqrt
from smdrepro.kernels.losses import Loss
from smdrepro.kernels.pack import Pack, maximum, select
from smdrepro.kernels.parts import parameter
from smdrepro.kernels.potentials import Convexity, Potential, primal
from smdrepro.kernels.tapes import Tape, as_primitive

Scalar = Callable[[float], float]


def _instance(base: type, build: Any, recipe: tuple[Any, ...], members: dict[str, Any]) -> Any:
    """The one object of a new class that `build(*recipe)` makes again, in any process."""
    digest = hashlib.sha256(repr(recipe).encode()).hexdigest()[:16]
    members |= {
        "cacheable": False,  # Numba's disk cache finds classes by importing them.
        "__reduce__": lambda self: (build, recipe),
        "__repr__": lambda self: f"{recipe[0]}()",
    }
    # Numba tells named tuples apart by name, so another definition must get another name.
    return type(f"Custom{digest}", (base,), members)()


@functools.cache
def _potential(name: str, low: float, high: float, modulus: float, *tapes: Tape) -> Potential:
    value, mirror, inverse = map(as_primitive, tapes)
    centre, at_zero = float(inverse(0.0)), float(mirror(0.0))
    floor, padding = -inf if isnan(at_zero) else at_zero, float(mirror(points_inside(low, high)[8]))

    def guarded_inverse(self: Potential, z: Pack) -> Pack:
        w = inverse(z)
        return select((w < low) | (w > high), nan, w)

    def primal_slope(self: Potential, z: Pack, w: Pack) -> Pack:
        h = sqrt(epsilon(z)) * select(z == 0, 1.0, abs(z))
        return (primal(self, z + h) - w) / h

    def divergence(self: Potential, w: Pack, v: Pack) -> Pack:
        slope, at_w, at_v = mirror(v), value(w), value(v)
        direct = at_w - at_v - slope * (w - v)
        # Simpson's rule on ψ′ loses half as many digits for near points. It is used where the
        # direct form cannot tell the two apart.
        simpson = (4 * (mirror(0.5 * w + 0.5 * v) - slope) + (mirror(w) - slope)) * (w - v) / 6
        rounding = 8 * epsilon(w) * (abs(at_w) + abs(at_v) + abs(slope * v))
        return maximum(select(abs(simpson - direct) <= rounding, simpson, direct), 0.0)

    members = {
        "lowest": low,
        "highest": high,
        "minimiser": centre if low < centre < high else None,
        "value": lambda self, w: value(w),
        "mirror": lambda self, w: mirror(w),
        "primal": guarded_inverse if (low, high) != (-inf, inf) else lambda self, z: inverse(z),
        "primal_slope": primal_slope,
        "divergence": divergence,
        "dual_of_zero": lambda self: floor,
        "dual_padding": lambda self: padding,
        "convexity": lambda self, extent: Convexity(modulus, 2.0),
    }
    return _instance(Potential, _potential, (name, low, high, modulus, *tapes), members)


@functools.cache
def _loss(name: str, *tapes: Tape) -> Loss:
    value, slope = map(as_primitive, tapes)
    members = {
        "value": lambda self, prediction, target: value(prediction, target),
        "slope": lambda self, prediction, target: slope(prediction, target),
    }
    return _instance(Loss, _loss, (name, *tapes), members)


def custom_potential(
    value: Scalar,
    mirror: Scalar,
    inverse: Scalar,
    *,
    domain: tuple[float, float] = (-inf, inf),
    modulus: float = 0.0,
    points: ArrayLike | None = None,
    name: str = "CustomPotential",
) -> Potential:
    """The potential ψ(w) = Σ value(w_j), checked with `check_potential`.

    Args:
        mirror: The derivative of `value`.
        inverse: The inverse of `mirror`.
        domain: The interval in which each coordinate must lie.
        modulus: A lower bound on the second derivative, for regret bounds.
        points: Where to check. Defaults to points of the domain with magnitudes near 1.

    >>> import math
    >>> psi = custom_potential(math.cosh, math.sinh, math.asinh, name="Cosh")
    """
    if checks.floats("domain", domain).shape != (2,) or not domain[0] < domain[1]:
        raise ValueError(f"domain must be (lowest, highest), not {domain!r}")
    tapes = trace("value", value, 1), trace("mirror", mirror, 1), trace("inverse", inverse, 1)
    modulus = parameter("modulus", modulus, at_least=0)
    psi = _potential(str(name), float(domain[0]), float(domain[1]), modulus, *tapes)
    check_potential(psi, points)
    return psi


def custom_loss(
    value: Callable[[float, float], float],
    slope: Callable[[float, float], float],
    *,
    targets: ArrayLike = (-1.0, 1.0),
    name: str = "CustomLoss",
) -> Loss:
    """The loss value(prediction, target), with its slope in the prediction, checked at `targets`.

    >>> from math import log1p
    >>> cauchy = custom_loss(
    ...     lambda f, y: log1p((f - y) ** 2) / 2, lambda f, y: (f - y) / (1 + (f - y) ** 2)
    ... )
    """
    loss = _loss(str(name), trace("value", value, 2), trace("slope", slope, 2))
    check_loss(loss, targets)
    return loss
