"""The logarithmic barrier."""

from math import inf

import numpy as np

from smdrepro.parts.constraints.base import Extent
from smdrepro.parts.potentials.base import Convexity, Potential
from smdrepro.simd import Pack, select
from smdrepro.simd.elementary import (
    exp_remainder,
    log,
    log_ratio,
)


class Burg(Potential):
    """ψ(w) = −Σ log w on w > 0. Its divergence is Itakura and Saito's."""

    lowest = 0.0

    def value(self, w: Pack) -> Pack:
        return -log(w)

    def mirror(self, w: Pack) -> Pack:
        return select(w < 0, np.nan, -1 / abs(w))

    def primal(self, z: Pack) -> Pack:
        return -1 / z

    def primal_slope(self, z: Pack, w: Pack) -> Pack:
        return w * w

    def divergence(self, w: Pack, v: Pack) -> Pack:
        growth = log_ratio(w, v)
        inside = select(abs(growth) < 1, exp_remainder(growth), w / v - 1 - growth)
        return select(w == v, 0.0, select((w == 0) | (v == 0), inf, inside))

    def convexity(self, extent: Extent) -> Convexity:
        if extent.is_simplex:  # By Cauchy and Schwarz, ‖h‖₁² ≤ Σ (h / w)² · Σ w².
            return Convexity(1.0, 1.0)
        return Convexity(float(np.float64(extent.farthest) ** -2), 2.0)
