"""What every constraint set has."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from smdrepro.parts.base import Part
from smdrepro.simd import Pack
from smdrepro.simd.floats import largest, sqrt
from smdrepro.simd.memory import at
from smdrepro.simd.teams import OneShortRun, Team
from smdrepro.simd.views import Scratch, View

Array = NDArray[Any]


class Extent(NamedTuple):
    """What a potential needs to know of a set to state its strong convexity there."""

    size: int
    nearest: float  # The least |w_j| over the set.
    farthest: float  # The greatest.
    is_simplex: bool = False


class Rescaling:
    """A shortcut, where w is `primal` of each coordinate, times a factor that one sum decides.

    A step can then be one pass, as long as that sum stays in a range where it is accurate.
    """

    def current(self, z: Pack) -> Pack:
        """A stored dual variable, with whatever `factor` left undone."""
        return z

    def forget(self) -> None:
        """Nothing is left undone, as z has been projected in full or replaced."""

    def term(self, team: Team, chunk: Any, z: Pack, raised: Pack) -> Pack:
        return z * raised

    def limit(self, total: Pack) -> Pack:
        """The sum must lie between this and its reciprocal."""
        return sqrt(largest(total))

    def factor(self, z: View, total: Pack, is_read: Any) -> Pack:
        """Also bring z into the set, at least if it `is_read` by anything but the next step."""
        raise NotImplementedError

    def distance_from(self, psi: Any, u: View) -> Callable[[View], Pack] | None:
        """z ↦ D_ψ(u, w), if that can be had without w and with z still outside the set."""
        return None


class Constraint(Part):
    """A closed convex set. In the methods on NumPy arrays, any leading axes are a batch."""

    formulas = ("project", "bounds", "violation", "linear_minimiser")
    follow_from_formulas = ("is_box", "extent", "rescaling", "for_team")

    is_box = False  # Whether the set equals its bounds, so that each coordinate moves alone.
    is_uniform = True  # Whether it treats all coordinates alike.

    def supports(self, psi: Any) -> bool:
        """Whether `project` is right for this potential."""
        return psi.is_euclidean

    def project(self, psi: Any, z: View, w: View) -> None:
        """Replace z by the dual of its Bregman projection onto the set, and put that point in w.

        Threads may share the chunks, so branch only on the team's totals and peaks.
        """
        raise NotImplementedError

    def bounds(self, size: int) -> tuple[Array, Array]:
        """The least box that holds the set."""
        raise NotImplementedError

    def violation(self, w: Array) -> Array:
        """How far w lies outside, as a fraction of the set's own scale. At most 0 inside."""
        raise NotImplementedError

    def linear_minimiser(self, direction: Array, tie: Array) -> Array:
        """argmin ⟨direction, u⟩ over the set, taken from `tie` where any value would do.

        It is infinite where the set is unbounded.
        """
        raise NotImplementedError

    def extent(self, size: int) -> Extent:
        low, high = self.bounds(size)
        nearest = np.abs(np.clip(0.0, low, high)).min()
        return Extent(size, float(nearest), float(np.abs([low, high]).max()))

    @np.errstate(all="ignore")
    def nearest(self, w: Array) -> Array:
        """The Euclidean projection of one vector, in NumPy."""
        from smdrepro.parts.potentials.euclidean import Euclidean

        z, point, psi = np.array(w, np.float64), np.empty(len(w)), Euclidean()
        team = OneShortRun(np.zeros(1, int), len(z), len(z), z.dtype)
        self.for_team(psi, team).project(psi, Scratch(team, at(z, 0)), Scratch(team, at(point, 0)))
        return point

    # Shortcuts, which a set may leave as they are.

    def for_team(self, psi: Any, team: Team) -> Any:
        """The set, with whatever it can work out before the first step."""
        return self

    def rescaling(self, psi: Any, team: Team) -> Rescaling | None:
        return None

    def clip_dual(self, z: Pack, row: View, chunk: Any) -> Pack:
        """If the set is a box, project the coordinates that line up with this chunk of `row`."""
        return z

    def clip_primal(self, w: Pack, chunk: Any) -> Pack:
        return w
