"""No constraint at all."""

from typing import Any

import numpy as np

from smdrepro.parts.constraints.base import Array, Constraint, Rescaling
from smdrepro.simd.teams import Team
from smdrepro.simd.views import View


class Unconstrained(Constraint):
    """All of ℝᵈ, which is what `constraint=None` means."""

    is_box = True

    def supports(self, psi: Any) -> bool:
        return True

    def project(self, psi: Any, z: View, w: View) -> None:
        psi.fill_primal(z, w)

    def rescaling(self, psi: Any, team: Team) -> Rescaling | None:
        return psi.rescaling()

    def bounds(self, size: int) -> tuple[Array, Array]:
        return np.broadcast_to(-np.inf, size), np.broadcast_to(np.inf, size)

    def violation(self, w: Array) -> Array:
        return np.zeros(w.shape[:-1])

    def linear_minimiser(self, direction: Array, tie: Array) -> Array:
        return np.where(direction == 0, tie, np.copysign(np.inf, -direction))
