"""Bounds on each coordinate."""

from math import inf
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from smdrepro.parts.base import frozen_array
from smdrepro.parts.constraints.base import Array, Constraint
from smdrepro.simd import Pack, clip
from smdrepro.simd.teams import Team
from smdrepro.simd.views import Computed, Held, View


class Box(Constraint):
    """lower ≤ w ≤ upper. Each bound is a number or one per coordinate, and may be infinite."""

    is_box = True

    def __init__(self, lower: ArrayLike, upper: ArrayLike) -> None:
        low, high = frozen_array("lower", lower, True), frozen_array("upper", upper, True)
        if max(low.ndim, high.ndim) > 1:
            raise ValueError("lower and upper must each be a number or a vector")
        if low.ndim and high.ndim and low.shape != high.shape:
            raise ValueError(f"lower has {low.size} entries but upper has {high.size}")
        if np.any((low > high) | (low == inf) | (high == -inf)):
            raise ValueError("the box is empty: no finite number is between lower and upper")
        self.is_uniform = low.ndim == high.ndim == 0
        ends = (frozen_array("bound", end, True) for end in np.broadcast_arrays(low, high))
        self.lower, self.upper = (float(end) if self.is_uniform else end for end in ends)

    def supports(self, psi: Any) -> bool:
        return psi.separable

    def for_team(self, psi: Any, team: Team) -> Box:
        """The mirror map is increasing in each coordinate, so it takes a box to a box."""

        def both_forms(bound: Any) -> tuple[View, View]:
            if self.is_uniform:
                return Held(team, bound), Held(team, psi.dual_of(team.run_zero + bound))
            primal, padding = team.view(bound), psi.padding(team.zero)
            dual = Computed(team, lambda i: team.masked(i, psi.dual_of(primal[i]), padding))
            return primal, dual if team.room is None else team.vector().copy_from(dual)

        walls = zip(both_forms(self.lower), both_forms(self.upper), strict=True)
        return self.with_attributes(**dict(zip(("_walls", "_dual_walls"), walls, strict=True)))

    _walls: tuple[View, View]
    _dual_walls: tuple[View, View]

    def clip_dual(self, z: Pack, row: View, chunk: Any) -> Pack:
        return clip(z, *(row.beside(wall)[chunk] for wall in self._dual_walls))

    def clip_primal(self, w: Pack, chunk: Any) -> Pack:
        """Undo the rounding by which a point from the dual box can overstep this one."""
        return clip(w, *(wall[chunk] for wall in self._walls))

    def project(self, psi: Any, z: View, w: View) -> None:
        z.fill(lambda chunk: self.clip_dual(z[chunk], z, chunk))
        w.fill(lambda chunk: self.clip_primal(psi.weight(z[chunk]), chunk))

    def bounds(self, size: int) -> tuple[Array, Array]:
        if np.shape(self.lower) not in ((), (size,)):
            raise ValueError(f"constraint has {np.size(self.lower)} bounds for {size} coordinates")
        return np.broadcast_to(self.lower, size), np.broadcast_to(self.upper, size)

    def violation(self, w: Array) -> Array:
        inside = np.clip(w, self.lower, self.upper)
        scale = np.abs(inside).max(axis=-1)
        return np.abs(w - inside).max(axis=-1) / np.where(scale > 0, scale, 1)

    def linear_minimiser(self, direction: Array, tie: Array) -> Array:
        return np.where(direction > 0, self.lower, np.where(direction < 0, self.upper, tie))
