"""The potential of plain SGD."""

from math import inf

from smdrepro.parts.constraints.base import Extent
from smdrepro.parts.potentials.base import Convexity, Potential
from smdrepro.simd import Pack, like


class Euclidean(Potential):
    """ψ(w) = ½‖w‖², which gives SGD."""

    dual_range = (-inf, inf)
    is_euclidean = True
    cost = 1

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
