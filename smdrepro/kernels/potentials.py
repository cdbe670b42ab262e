"""Potentials ψ. Each class holds every formula of one potential, for one coordinate."""

from math import inf
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from smdrepro.kernels.constraints import Extent
from smdrepro.kernels.elementary import (
    asinh_ratio,
    clip,
    exp,
    exp_remainder,
    hypot,
    log,
    log1p,
    log_ratio,
    scaled_sinh,
    sign,
)
from smdrepro.kernels.floats import sqrt
from smdrepro.kernels.jit import formula, method
from smdrepro.kernels.pack import Pack, any_lane, like, maximum, minimum, select
from smdrepro.kernels.parts import Part, parameter
from smdrepro.kernels.powers import Exponent, exponent, power, signed_power

potential = method("value")
mirror = method("mirror")
primal = method("primal")
primal_slope = method("primal_slope")
divergence = method("divergence")
divergence_from_dual = method("divergence_from_dual")
dual_of_zero = method("dual_of_zero")
dual_padding = method("dual_padding")


class Convexity(NamedTuple):
    """D_ψ(w, v) ≥ (modulus / 2) ‖w − v‖² in the ℓ_norm norm."""

    modulus: float
    norm: float

    @property
    def dual_norm(self) -> float:
        return inf if self.norm == 1 else 1 + exponent(1 / (self.norm - 1)).value


class Potential(Part):
    """A strictly convex ψ(w) = Σ value(w_j). The methods act lane by lane."""

    separable: ClassVar[bool] = True
    lowest: ClassVar[float] = -inf  # The domain of each coordinate.
    highest: ClassVar[float] = inf
    minimiser: ClassVar[float | None] = 0.0

    def value(self, w: Pack) -> Pack:
        raise NotImplementedError

    def mirror(self, w: Pack) -> Pack:
        """z = ψ′(w)."""
        raise NotImplementedError

    def primal(self, z: Pack) -> Pack:
        """The w with ψ′(w) = z."""
        raise NotImplementedError

    def primal_slope(self, z: Pack, w: Pack) -> Pack:
        """dw/dz, given both. It only guides Newton's method."""
        raise NotImplementedError

    def divergence(self, w: Pack, v: Pack) -> Pack:
        """D_ψ(w, v), never negative, and accurate when w is near v."""
        raise NotImplementedError

    def divergence_from_dual(self, u: Pack, w: Pack, z: Pack) -> Pack:
        """D_ψ(u, w) for an iterate, whose dual z may know more than w does."""
        return divergence(self, u, w)

    def dual_of_zero(self) -> float:
        return 0.0

    def dual_padding(self) -> float:
        """A valid z for the lanes past the last coordinate."""
        return 0.0

    def convexity(self, extent: Extent) -> Convexity:
        """The strong convexity of ψ on a set. A modulus of zero means that there is none."""
        return Convexity(0.0, 2.0)


class Euclidean(Potential):
    """ψ(w) = ½‖w‖², which gives SGD."""

    def value(self, w: Pack) -> Pack:
        return 0.5 * w * w

    def mirror(self, w: Pack) -> Pack:
        return w

    def primal(self, z: Pack) -> Pack:
        return z

    def primal_slope(self, z: Pack, w: Pack) -> Pack:
        return like(z, 1.0)

    def divergence(self, w: Pack, v: Pack) -> Pack:
        return 0.5 * (w - v) * (w - v)

    def convexity(self, extent: Extent) -> Convexity:
        return Convexity(1.0, 2.0)


@formula
def _relative_entropy(w: Pack, v: Pack, log_quotient: Pack) -> Pack:
    """w log(w / v) − w + v."""
    near = w * exp_remainder(-log_quotient)
    return select(abs(log_quotient) < 1, near, w * (log_quotient - 1) + v)


class QNorm(Potential):
    """ψ(w) = Σ|w|^q / q, for q > 1."""

    q: float
    up: Exponent
    down: Exponent

    def __new__(cls, q: float, *derived: Exponent) -> Self:
        if not all(isinstance(field, Exponent) for field in derived):  # As in dataclasses.asdict.
            raise TypeError(f"{cls.__name__} takes only q")
        q = parameter("q", q, above=1)
        down = exponent(1 / (q - 1))
        return cls._make(q, exponent(1 / down.value if down.halves else q - 1), down)

    @property
    def variant(self) -> Any:
        return type(self), self.up.halves, self.down.halves

    def value(self, w: Pack) -> Pack:
        return power(abs(w), self.up) * (abs(w) / self.q)

    def mirror(self, w: Pack) -> Pack:
        return signed_power(w, self.up)

    def primal(self, z: Pack) -> Pack:
        return signed_power(z, self.down)

    def primal_slope(self, z: Pack, w: Pack) -> Pack:
        return select(z == 0, 0.0, self.down.value * w / z)

    def divergence(self, w: Pack, v: Pack) -> Pack:
        # With a = |w|, b = |v|, r = q − 1 and equal signs, q D is the sum of two terms that are
        # never negative: a (aʳ − bʳ − r bʳ log(a/b)) + r bʳ KL(a, b). Each power is held as two
        # square roots, so nothing overflows before the result does.
        r, a, b = self.up.value, abs(w), abs(v)
        root_a, root_b = power(sqrt(a), self.up), power(sqrt(b), self.up)
        quotient = log_ratio(a, b)
        growth = r * quotient
        a_term = root_a * (a / self.q) * root_a
        cross = root_b * (a / self.q) * root_b
        curvature = select(
            abs(growth) < 1,
            root_b * (a / self.q * exp_remainder(growth)) * root_b,
            a_term - cross * (1 + growth),
        )
        scale = maximum(a, b)
        entropy = _relative_entropy(a / scale, b / scale, quotient)
        aligned = curvature + root_b * (scale * (r / self.q * entropy)) * root_b
        opposed = a_term + self.q * cross + root_b * (b * (r / self.q)) * root_b
        result = select((minimum(w, v) > 0) | (maximum(w, v) < 0), aligned, opposed)
        return select(w == v, 0.0, select(result == result, result, inf))

    def convexity(self, extent: Extent) -> Convexity:
        if self.q == 2:
            return Convexity(1.0, 2.0)
        if self.q < 2 and extent.is_simplex:
            return Convexity(self.q - 1, self.q)
        flattest = extent.farthest if self.q < 2 else extent.nearest
        return Convexity(float((self.q - 1) * np.float64(flattest) ** (self.q - 2)), 2.0)


class SquaredQNorm(QNorm):
    """ψ(w) = ½‖w‖_q², for q > 1: the p-norm algorithm.

    It is a function of QNorm's sum, so `coupled.py` builds it from QNorm's formulas.
    """

    separable: ClassVar[bool] = False

    def convexity(self, extent: Extent) -> Convexity:
        return Convexity(self.q - 1 if self.q <= 2 else 0.0, self.q)


class NegativeEntropy(Potential):
    """ψ(w) = Σ w log w − w on w ≥ 0, which gives exponential weights."""

    lowest: ClassVar[float] = 0.0
    minimiser: ClassVar[float | None] = 1.0

    def value(self, w: Pack) -> Pack:
        return select(w == 0, 0.0, w * (log(w) - 1))

    def mirror(self, w: Pack) -> Pack:
        return log(w)

    def primal(self, z: Pack) -> Pack:
        return exp(z)

    def primal_slope(self, z: Pack, w: Pack) -> Pack:
        return w

    def divergence(self, w: Pack, v: Pack) -> Pack:
        return select(w == 0, v, select(v == 0, inf, _relative_entropy(w, v, log_ratio(w, v))))

    def divergence_from_dual(self, u: Pack, w: Pack, z: Pack) -> Pack:
        if not any_lane(u != 0):  # As is usual when u is a corner of the simplex.
            return w
        # w underflows long before its logarithm z loses meaning.
        return select(u == 0, w, _relative_entropy(u, w, log(u) - z))

    def convexity(self, extent: Extent) -> Convexity:
        if extent.is_simplex:
            return Convexity(1.0, 1.0)  # Pinsker's inequality.
        return Convexity(1 / extent.farthest if extent.farthest else 0.0, 2.0)


class Hypentropy(Potential):
    """ψ(w) = Σ w asinh(w / β) − √(w² + β²): entropy-like for |w| ≫ β, Euclidean for |w| ≪ β."""

    beta: float

    def __new__(cls, beta: float) -> Self:
        return cls._make(parameter("beta", beta, above=0))

    def value(self, w: Pack) -> Pack:
        return 2 * (0.5 * w * mirror(self, w) - 0.5 * hypot(w, like(w, self.beta)))

    def mirror(self, w: Pack) -> Pack:
        return asinh_ratio(w, like(w, self.beta))

    def primal(self, z: Pack) -> Pack:
        return scaled_sinh(z, self.beta)

    def primal_slope(self, z: Pack, w: Pack) -> Pack:
        return hypot(w, like(w, self.beta))

    def divergence(self, w: Pack, v: Pack) -> Pack:
        # w is the difference of two positive weights (β/2) e^(±z), and D is the sum of their
        # relative entropies. Halves keep the sums finite.
        beta = like(w, self.beta)
        flip = w + v < 0
        w, v = select(flip, -w, w), select(flip, -v, v)
        mean_w, mean_v = 0.5 * hypot(w, beta), 0.5 * hypot(v, beta)
        plus_w, plus_v = mean_w + 0.5 * w, mean_v + 0.5 * v
        minus_w = (0.5 * beta) * (0.5 * beta / plus_w)
        gain = (w - v) / plus_v * ((0.5 * plus_w + 0.5 * plus_v) / (mean_w + mean_v))
        far_gap = mirror(self, w) - mirror(self, v)
        gap = log1p(gain)
        near = plus_w * exp_remainder(-gap) + minus_w * exp_remainder(gap)
        far = 2 * (0.5 * w * far_gap - (mean_w - mean_v))
        return select(abs(far_gap) < 0.9, near, far)

    def convexity(self, extent: Extent) -> Convexity:
        if extent.is_simplex:
            return Convexity(1 / (1 + self.beta * extent.size), 1.0)
        return Convexity(float(1 / np.hypot(extent.farthest, self.beta)), 2.0)


class ElasticNet(Potential):
    """ψ(w) = l1‖w‖₁ + ½‖w‖², which gives sparse Kaczmarz. The mirror map takes 0 to 0."""

    l1: float

    def __new__(cls, l1: float) -> Self:
        return cls._make(parameter("l1", l1, at_least=0))

    def value(self, w: Pack) -> Pack:
        return abs(w) * (self.l1 + 0.5 * abs(w))

    def mirror(self, w: Pack) -> Pack:
        return w + self.l1 * sign(w)

    def primal(self, z: Pack) -> Pack:
        return z - clip(z, -self.l1, self.l1)

    def primal_slope(self, z: Pack, w: Pack) -> Pack:
        return select(w == 0, 0.0, like(z, 1.0))

    def divergence(self, w: Pack, v: Pack) -> Pack:
        return divergence_from_dual(self, w, v, mirror(self, v))

    def divergence_from_dual(self, u: Pack, w: Pack, z: Pack) -> Pack:
        subgradient = clip(z, -self.l1, self.l1)
        return 0.5 * (u - w) * (u - w) + abs(u) * (self.l1 - sign(u) * subgradient)

    def convexity(self, extent: Extent) -> Convexity:
        return Convexity(1.0, 2.0)
