"""Powers of the coordinates."""

from math import inf
from typing import Self

import numpy as np

from smdrepro.parts.base import parameter
from smdrepro.parts.constraints.base import Extent
from smdrepro.parts.potentials.base import Convexity, Potential
from smdrepro.parts.potentials.negative_entropy import relative_entropy
from smdrepro.simd import Pack, like, maximum, minimum, select
from smdrepro.simd.elementary import exp_remainder, log_ratio
from smdrepro.simd.floats import sqrt
from smdrepro.simd.powers import Power

_HIGHEST_EXPANDED = 20  # Beyond this q, a factor of the polynomial can overflow before D does.


class QNorm(Potential):
    """ψ(w) = Σ|w|^q / q, for q > 1."""

    dual_range = (-inf, inf)
    step_powers: tuple[str, ...] = ("to_primal",)

    def __init__(self, q: float) -> None:
        self.q = parameter("q", q, above=1)
        self.to_primal = Power.of(1 / (self.q - 1))
        self.to_dual = Power.of(
            1 / self.to_primal.exponent if self.to_primal.halves else self.q - 1
        )

    @property
    def cost(self) -> int:  # type: ignore[override]
        halves = self.to_primal.halves
        return 1 if halves and halves % 2 == 0 else super().cost

    def general(self) -> Self:
        return self.with_attributes(
            to_primal=Power(self.to_primal.exponent), to_dual=Power(self.to_dual.exponent)
        )

    def value(self, w: Pack) -> Pack:
        return self.to_dual(abs(w)) * (abs(w) / self.q)

    def mirror(self, w: Pack) -> Pack:
        return self.to_dual.signed(w)

    def primal(self, z: Pack) -> Pack:
        return self.to_primal.signed(z)

    def primal_slope(self, z: Pack, w: Pack) -> Pack:
        p, halves = self.to_primal.exponent, self.to_primal.halves
        if halves > 2:  # Multiplying is quicker than dividing.
            return p * Power(p - 1, halves - 2)(abs(z))
        return select(z == 0, 0.0, p * w / z)

    def divergence(self, w: Pack, v: Pack) -> Pack:
        halves = self.to_dual.halves
        is_whole = 0 < halves < 2 * _HIGHEST_EXPANDED and halves % 2 == 0
        aligned, opposed = (self._polynomials if is_whole else self._any_powers)(abs(w), abs(v))
        result = select((minimum(w, v) > 0) | (maximum(w, v) < 0), aligned, opposed)
        return select(w == v, 0.0, select(result == result, result, inf))

    def _polynomials(self, a: Pack, b: Pack) -> tuple[Pack, Pack]:
        """D for a whole q, from a = |w| and b = |v|: if the signs agree, and if they don't."""
        # q D = (a − b)² Σ (k + 1) a^(q−2−k) b^k, whose terms cannot cancel.
        r, q = self.to_dual.halves // 2, self.to_dual.halves // 2 + 1
        total, b_power = like(a, 1 / q), like(a, 1.0)
        for k in range(1, r):
            b_power = b_power * b
            total = total * a + (k + 1) / q * b_power
        opposed = self.to_dual(a) * (a / q) + self.to_dual(b) * (a + b * (r / q))
        return (a - b) * total * (a - b), opposed

    def _any_powers(self, a: Pack, b: Pack) -> tuple[Pack, Pack]:
        """The same for any q."""
        # With r = q − 1 and equal signs, q D is the sum of two terms that are
        # never negative: a (aʳ − bʳ − r bʳ log(a/b)) + r bʳ KL(a, b). Each power is held as two
        # square roots, so nothing overflows before the result does.
        r = self.to_dual.exponent
        root_a, root_b = self.to_dual(sqrt(a)), self.to_dual(sqrt(b))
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
        entropy = relative_entropy(a / scale, b / scale, quotient)
        aligned = curvature + root_b * (scale * (r / self.q * entropy)) * root_b
        opposed = a_term + self.q * cross + root_b * (b * (r / self.q)) * root_b
        return aligned, opposed

    def convexity(self, extent: Extent) -> Convexity:
        if self.q == 2:
            return Convexity(1.0, 2.0)
        if self.q < 2 and extent.is_simplex:
            return Convexity(self.q - 1, self.q)
        flattest = extent.farthest if self.q < 2 else extent.nearest
        return Convexity(float((self.q - 1) * np.float64(flattest) ** (self.q - 2)), 2.0)
