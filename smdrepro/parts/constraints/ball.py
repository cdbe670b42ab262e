"""The Euclidean ball."""

from typing import Any

import numpy as np

from smdrepro.parts.base import parameter
from smdrepro.parts.constraints.base import Array, Constraint, Rescaling
from smdrepro.simd import Cell, Pack, any_lane, inline, like, minimum
from smdrepro.simd.floats import sqrt
from smdrepro.simd.norms import TwoNorm, Unit, largest_entry
from smdrepro.simd.teams import Team
from smdrepro.simd.views import Computed, View


class _IntoBall(Rescaling):
    """Unless z is read, the next step shrinks it in passing."""

    def __init__(self, radius: Any, team: Team) -> None:
        self.radius, self.owed = radius, Cell(team.run_zero + 1)

    def current(self, z: Pack) -> Pack:
        return self.owed.value * z

    def forget(self) -> None:
        self.owed.value = like(self.owed.value, 1.0)

    @inline
    def factor(self, z: View, total: Pack, is_read: Any) -> Pack:
        self.forget()
        if not any_lane(total > self.radius * self.radius):
            return like(total, 1.0)
        scale = minimum(self.radius / sqrt(total), 1.0)
        if is_read:
            z.rescale(scale)
        else:
            self.owed.value = scale
        return scale


class Ball(Constraint):
    """‖w‖₂ ≤ radius."""

    def __init__(self, radius: float) -> None:
        self.radius = parameter("radius", radius, above=0)

    def project(self, psi: Any, z: View, w: View) -> None:
        unit = Unit.of(largest_entry(z))
        length = sqrt(TwoNorm().squared(Computed(z.team, lambda chunk: unit.measure(z[chunk]))))
        z.rescale(minimum(self.radius / length / unit.size, 1.0))
        w.copy_from(z)

    def rescaling(self, psi: Any, team: Team) -> Rescaling:
        return _IntoBall(self.radius, team)

    def bounds(self, size: int) -> tuple[Array, Array]:
        return np.full(size, -self.radius), np.full(size, self.radius)

    def violation(self, w: Array) -> Array:
        return np.linalg.norm(w / self.radius, axis=-1) - 1

    def linear_minimiser(self, direction: Array, tie: Array) -> Array:
        peak = np.abs(direction).max(axis=-1, keepdims=True)
        with np.errstate(invalid="ignore"):
            unit = direction / peak / np.linalg.norm(direction / peak, axis=-1, keepdims=True)
        return np.where(peak > 0, -self.radius * unit, tie)
