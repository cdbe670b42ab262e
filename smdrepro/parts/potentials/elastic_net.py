"""The potential of sparse Kaczmarz."""

from math import inf

from smdrepro.parts.base import parameter
from smdrepro.parts.constraints.base import Extent
from smdrepro.parts.potentials.base import Convexity, Potential
from smdrepro.simd import Pack, clip, like, select
from smdrepro.simd.elementary import sign


class ElasticNet(Potential):
    """ψ(w) = l1‖w‖₁ + ½‖w‖², which gives sparse Kaczmarz. The mirror map takes 0 to 0."""

    dual_range = (-inf, inf)
    cost = 1

    def __init__(self, l1: float) -> None:
        self.l1 = parameter("l1", l1, at_least=0)

    def value(self, w: Pack) -> Pack:
        return abs(w) * (self.l1 + 0.5 * abs(w))

    def mirror(self, w: Pack) -> Pack:
        return w + self.l1 * sign(w)

    def primal(self, z: Pack) -> Pack:
        return z - clip(z, -self.l1, self.l1)

    def primal_slope(self, z: Pack, w: Pack) -> Pack:
        return select(w == 0, 0.0, like(z, 1.0))

    def divergence(self, w: Pack, v: Pack) -> Pack:
        return self.divergence_from_dual(w, v, self.mirror(v))

    def divergence_from_dual(self, u: Pack, w: Pack, z: Pack) -> Pack:
        subgradient = clip(z, -self.l1, self.l1)
        return 0.5 * (u - w) * (u - w) + abs(u) * (self.l1 - sign(u) * subgradient)

    def convexity(self, extent: Extent) -> Convexity:
        return Convexity(1.0, 2.0)
