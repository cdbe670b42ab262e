"""The ball of the ℓ₁ norm."""

from typing import Any

import numpy as np

from smdrepro.parts.base import parameter
from smdrepro.parts.constraints.base import Array, Constraint
from smdrepro.parts.roots import shrink_to_total
from smdrepro.simd import any_lane, inline, like, select
from smdrepro.simd.views import View


class L1Ball(Constraint):
    """‖w‖₁ ≤ radius."""

    def __init__(self, radius: float) -> None:
        self.radius = parameter("radius", radius, above=0)

    def supports(self, psi: Any) -> bool:
        return True

    @inline
    def project(self, psi: Any, z: View, w: View) -> None:
        """Soft-threshold the dual variable, about the dual of zero."""
        team, centre = z.team, psi.dual_of(z.team.run_zero)
        psi.fill_primal(z, w)
        outside = ~(team.total(lambda chunk: team.masked(chunk, abs(w[chunk]))) <= self.radius)
        if any_lane(outside):
            signs = w.fill(lambda chunk: select(z[chunk] < centre, -1.0, like(team.zero, 1.0)))
            shrink_to_total(psi, signs, z, team.run_zero + self.radius, outside)
            psi.fill_primal(z, w)

    def bounds(self, size: int) -> tuple[Array, Array]:
        return np.full(size, -self.radius), np.full(size, self.radius)

    def violation(self, w: Array) -> Array:
        return np.abs(w / self.radius).sum(axis=-1) - 1

    def linear_minimiser(self, direction: Array, tie: Array) -> Array:
        steepest = np.arange(direction.shape[-1]) == np.abs(direction).argmax(
            axis=-1, keepdims=True
        )
        corner = np.where(steepest, -self.radius * np.sign(direction), 0.0)
        return np.where(direction.any(axis=-1, keepdims=True), corner, tie)
