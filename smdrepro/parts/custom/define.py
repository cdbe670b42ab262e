"""Build a `Potential` or a `Loss` from scalar functions."""

from collections.abc import Callable
from math import inf

from numpy.typing import ArrayLike

from smdrepro.parts.base import frozen_array, parameter
from smdrepro.parts.constraints.base import Extent
from smdrepro.parts.custom.checker import check_loss, check_potential
from smdrepro.parts.custom.tapes import Tape, play
from smdrepro.parts.custom.tracing import trace
from smdrepro.parts.losses.base import Loss
from smdrepro.parts.potentials.base import Convexity, Potential
from smdrepro.simd import Pack
from smdrepro.simd.trees import Whole

Scalar = Callable[[float], float]


class CustomPotential(Potential):
    """What `custom_potential` makes. It holds the recorded functions as plain data."""

    def __init__(
        self, name: str, lowest: float, highest: float, modulus: float, tapes: tuple[Tape, ...]
    ) -> None:
        self.name, self.lowest, self.highest, self.modulus = name, lowest, highest, modulus
        self._tapes = Whole(tapes)

    @property
    def tapes(self) -> tuple[Tape, ...]:
        return self._tapes.value

    def __repr__(self) -> str:
        return f"{self.name}()"

    def value(self, w: Pack) -> Pack:
        return play(self.tapes[0], w)

    def mirror(self, w: Pack) -> Pack:
        return play(self.tapes[1], w)

    def primal(self, z: Pack) -> Pack:
        return play(self.tapes[2], z)

    def convexity(self, extent: Extent) -> Convexity:
        return Convexity(self.modulus, 2.0)


class CustomLoss(Loss):
    """What `custom_loss` makes. It holds the recorded functions as plain data."""

    def __init__(self, name: str, tapes: tuple[Tape, ...]) -> None:
        self.name, self._tapes = name, Whole(tapes)

    @property
    def tapes(self) -> tuple[Tape, ...]:
        return self._tapes.value

    def __repr__(self) -> str:
        return f"{self.name}()"

    def value(self, prediction: Pack, target: Pack) -> Pack:
        return play(self.tapes[0], prediction, target)

    def slope(self, prediction: Pack, target: Pack) -> Pack:
        return play(self.tapes[1], prediction, target)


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
    if frozen_array("domain", domain, infinite=True).shape != (2,) or not domain[0] < domain[1]:
        raise ValueError(f"domain must be (lowest, highest), not {domain!r}")
    tapes = trace("value", value, 1), trace("mirror", mirror, 1), trace("inverse", inverse, 1)
    modulus = parameter("modulus", modulus, at_least=0)
    psi = CustomPotential(str(name), float(domain[0]), float(domain[1]), modulus, tapes)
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
    loss = CustomLoss(str(name), (trace("value", value, 2), trace("slope", slope, 2)))
    check_loss(loss, targets)
    return loss
