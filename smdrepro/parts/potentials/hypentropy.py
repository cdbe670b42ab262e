"""The hyperbolic entropy of Ghai, Hazan and Singer."""

from math import inf

import numpy as np

from smdrepro.parts.base import parameter
from smdrepro.parts.constraints.base import Extent
from smdrepro.parts.potentials.base import Convexity, Potential
from smdrepro.simd import Pack, like, select
from smdrepro.simd.elementary import asinh_ratio, exp_remainder, hypot, log1p, scaled_sinh


class Hypentropy(Potential):
    """ψ(w) = Σ w asinh(w / β) − √(w² + β²): entropy-like for |w| ≫ β, Euclidean for |w| ≪ β."""

    dual_range = (-inf, inf)

    def __init__(self, beta: float) -> None:
        self.beta = parameter("beta", beta, above=0)

    def value(self, w: Pack) -> Pack:
        return 2 * (0.5 * w * self.mirror(w) - 0.5 * hypot(w, like(w, self.beta)))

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
        far_gap = self.mirror(w) - self.mirror(v)
        gap = log1p(gain)
        near = plus_w * exp_remainder(-gap) + minus_w * exp_remainder(gap)
        far = 2 * (0.5 * w * far_gap - (mean_w - mean_v))
        return select(abs(far_gap) < 0.9, near, far)

    def convexity(self, extent: Extent) -> Convexity:
        if extent.is_simplex:
            return Convexity(1 / (1 + self.beta * extent.size), 1.0)
        return Convexity(float(1 / np.hypot(extent.farthest, self.beta)), 2.0)
