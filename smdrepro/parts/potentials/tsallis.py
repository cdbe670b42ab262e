"""The entropy of bandit algorithms."""

from math import inf
from typing import Self

import numpy as np

from smdrepro.parts.base import parameter
from smdrepro.parts.constraints.base import Extent
from smdrepro.parts.potentials.base import Convexity, Potential
from smdrepro.simd import Pack, select
from smdrepro.simd.elementary import (
    exp_remainder,
    log_ratio,
)
from smdrepro.simd.powers import Power, general_power


class Tsallis(Potential):
    """ψ(w) = −Σ w^α / α(1 − α) on w ≥ 0, for 0 < α < 1."""

    lowest = 0.0
    dual_range = (-inf, 0.0)
    step_powers = ("to_primal",)

    def __init__(self, alpha: float) -> None:
        self.alpha = parameter("alpha", alpha, above=0, below=1)
        self.to_primal = Power.of(1 / (1 - self.alpha))

    def general(self) -> Self:
        return self.with_attributes(to_primal=Power(self.to_primal.exponent))

    def value(self, w: Pack) -> Pack:
        return select(
            w < 0, np.nan, -general_power(w, self.alpha) / (self.alpha * (1 - self.alpha))
        )

    def mirror(self, w: Pack) -> Pack:
        return select(w < 0, np.nan, -1 / (1 - self.alpha) / general_power(abs(w), 1 - self.alpha))

    def primal(self, z: Pack) -> Pack:
        return self.to_primal(1 / (1 - self.alpha) / abs(z))

    def primal_slope(self, z: Pack, w: Pack) -> Pack:
        return self.to_primal.exponent * w / abs(z)

    def divergence(self, w: Pack, v: Pack) -> Pack:
        # With w = v eˣ, α(1 − α) D = v^α (α (eˣ − 1 − x) − (e^αx − 1 − αx)).
        alpha, x, at_v = self.alpha, log_ratio(w, v), general_power(v, self.alpha)
        near = at_v * (alpha * exp_remainder(x) - exp_remainder(alpha * x))
        far = (
            (1 - alpha) * at_v - general_power(w, alpha) + w * (alpha / general_power(v, 1 - alpha))
        )
        inside = select((abs(x) < 1) & (w > 0) & (v > 0), near, far) / (alpha * (1 - alpha))
        return select(w == v, 0.0, select(v == 0, inf, inside))

    def convexity(self, extent: Extent) -> Convexity:
        if extent.is_simplex:  # By Cauchy and Schwarz, ‖h‖₁² ≤ Σ h² w^(α−2) · Σ w^(2−α).
            return Convexity(1.0, 1.0)
        return Convexity(float(np.float64(extent.farthest) ** (self.alpha - 2)), 2.0)
