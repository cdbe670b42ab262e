"""What every potential has, and how it is derived from three formulas."""

from collections.abc import Callable, Sequence
from math import inf
from typing import Any, NamedTuple, Self

import numpy as np

from smdrepro.parts.base import Part
from smdrepro.parts.constraints.base import Extent, Rescaling
from smdrepro.parts.roots import Path
from smdrepro.simd import Pack, like, maximum, select
from smdrepro.simd.floats import epsilon, sqrt
from smdrepro.simd.powers import Power
from smdrepro.simd.trees import Whole
from smdrepro.simd.views import View


class Convexity(NamedTuple):
    """D_ψ(w, v) ≥ (modulus / 2) ‖w − v‖² in the ℓ_norm norm."""

    modulus: float
    norm: float

    @property
    def dual_norm(self) -> float:
        return inf if self.norm == 1 else 1 + Power.of(1 / (self.norm - 1)).exponent


class Potential(Part):
    """A strictly convex ψ(w) = Σ value(w_j).

    A new one needs `value`, `mirror` and `primal`, and `lowest` and `highest` if its domain is not
    all of ℝ. The rest is derived, and may be replaced for speed or accuracy.
    """

    formulas = ("value", "mirror", "primal")
    follow_from_formulas = (
        *("dual_range", "is_euclidean", "is_exponential", "cost", "step_powers", "convexity"),
        *("primal_slope", "divergence", "divergence_from_dual", "distance_from"),
    )

    lowest: Any = -inf  # The domain of each coordinate.
    highest: Any = inf
    dual_range: Any = None  # The limits of `mirror` at the ends of the domain.
    separable = True
    is_euclidean = False  # Whether primal(z) = z.
    is_exponential = False  # Whether primal(z) = eᶻ.
    cost = 5  # A step's time over a Euclidean one's, roughly. It decides when threads pay.
    step_powers: tuple[str, ...] = ()  # The attributes that are a `Power` which each step raises.

    def value(self, w: Pack) -> Pack:
        raise NotImplementedError

    def mirror(self, w: Pack) -> Pack:
        """z = ψ′(w)."""
        raise NotImplementedError

    def primal(self, z: Pack) -> Pack:
        """The w with ψ′(w) = z."""
        raise NotImplementedError

    def primal_slope(self, z: Pack, w: Pack) -> Pack:
        """dw/dz, given both. It only guides Newton's method."""
        h = sqrt(epsilon(z)) * select(z == 0, 1.0, abs(z))
        return (w - self.primal(z - h)) / h

    def divergence(self, w: Pack, v: Pack) -> Pack:
        """D_ψ(w, v), never negative."""
        slope, at_w, at_v = self.mirror(v), self.value(w), self.value(v)
        direct = at_w - at_v - slope * (w - v)
        # Simpson's rule on ψ′ loses half as many digits for near points. It is used where the
        # direct form cannot tell the two apart.
        middle = self.mirror(0.5 * w + 0.5 * v)
        simpson = (4 * (middle - slope) + (self.mirror(w) - slope)) * (w - v) / 6
        rounding = 8 * epsilon(w) * (abs(at_w) + abs(at_v) + abs(slope * v))
        found = select(abs(simpson - direct) <= rounding, simpson, direct)
        return select(w == v, 0.0, maximum(found, 0.0))

    def divergence_from_dual(self, u: Pack, w: Pack, z: Pack) -> Pack:
        """D_ψ(u, w) for an iterate, whose dual z may know more than w does."""
        return self.divergence(u, w)

    def convexity(self, extent: Extent) -> Convexity:
        """The strong convexity of ψ on a set. A modulus of zero means that none is known."""
        return Convexity(0.0, 2.0)

    # What follows from the formulas.

    @np.errstate(all="ignore")
    def derive(self) -> None:
        super().derive()
        ends = np.array([self.lowest, self.highest], float)
        limits = self.dual_range
        if limits is None:
            near = np.where(np.isinf(ends), np.sign(ends) * 1e150, np.nextafter(ends, ends[::-1]))
            limits = np.array([-inf, inf])
            for points in (near, ends):  # At the very end, a formula may give 0 · ∞.
                limits = np.where(np.isnan(found := self.mirror(points)), limits, found)
            if not limits[0] < limits[1]:  # As for −1 / w at −0.
                limits = self.mirror(near)
        self._ends = Whole((*ends.tolist(), *map(float, limits)))

    @property
    def dual_ends(self) -> tuple[float, float]:
        return self._ends.value[2:]

    @property
    def domain(self) -> tuple[float, float]:
        """`lowest` and `highest`, as numbers that are compiled in."""
        return self._ends.value[:2]

    @property
    def minimiser(self) -> float | None:
        """The w at which `value` is least, if there is one."""
        with np.errstate(all="ignore"):
            w = float(self.weight(np.zeros(1))[0])
        return w if np.isfinite(w) else None

    def with_tables(self, table_for: Callable[[float], Any]) -> Self:
        """The same potential, made quicker for a long run in float64."""
        fitted = {name: getattr(self, name).fitted(table_for) for name in self.step_powers}
        return self.with_attributes(**fitted) if fitted else self

    def weight(self, z: Pack) -> Pack:
        """`primal`, but ±∞ where no w has this dual, so that it never falls as z rises."""
        (lowest, highest, low, high), w = self._ends.value, self.primal(z)
        if high < inf:
            w = select(z > high if highest < inf else z >= high, inf, w)
        if low > -inf:
            w = select(z < low if lowest > -inf else z <= low, -inf, w)
        return w

    def dual_of(self, w: Pack) -> Pack:
        """`mirror`, with its limits at the ends of the domain and beyond."""
        lowest, highest, low, high = self._ends.value
        return select(w <= lowest, low, select(w >= highest, high, self.mirror(w)))

    def padding(self, zero: Pack) -> Pack:
        """A valid z, for the lanes past the last coordinate."""
        low, high = self.dual_ends
        margin = min((high - low) / 2, 1.0)
        return like(zero, 0.0 if low < 0 < high else low + margin if low >= 0 else high - margin)

    # The same on whole vectors. A potential that is not separable replaces these.

    def fill_dual(self, w: View, z: View) -> None:
        z.fill(lambda chunk: self.mirror(w[chunk]))

    def fill_primal(self, z: View, w: View) -> None:
        w.fill(lambda chunk: self.weight(z[chunk]))

    def rescaling(self) -> Rescaling | None:
        """If ψ is not separable, how `primal` of each coordinate must be rescaled to give w."""
        return None

    def total(self, w: View) -> Pack:
        return w.team.total(lambda chunk: w.team.masked(chunk, self.value(w[chunk])))

    def total_divergence(self, w: View, v: View, dual: View | None = None) -> Pack:
        """D_ψ(w, v). `dual` is that of v, where v is an iterate."""

        def term(chunk: Any) -> Pack:
            if dual is None:
                return self.divergence(w[chunk], v[chunk])
            return self.divergence_from_dual(w[chunk], v[chunk], dual[chunk])

        return w.team.total(lambda chunk: w.team.masked(chunk, term(chunk)))

    def distance_from(self, u: View) -> Callable[[View, View], Pack]:
        """(w, z) ↦ D_ψ(u, w) for use at every step, so it may trade relative accuracy for speed."""
        return lambda w, z: self.total_divergence(u, w, z)

    def level_along(self, path: Path, t: Pack) -> Sequence[Pack]:
        """⟨x, w⟩ at the shift t, how fast it falls with t, and the size of its terms."""

        def terms(chunk: Any) -> list[Pack]:
            x, dual, moves = path.at(chunk, t)
            w = self.weight(dual)
            return [x * w, select(moves, x * x * self.primal_slope(dual, w), 0.0), abs(x * w)]

        return path.team.totals(terms, 3, path.chunks())
