"""The potential of exponential weights."""

from collections.abc import Callable
from math import inf
from typing import Any

from smdrepro.parts.constraints.base import Extent
from smdrepro.parts.potentials.base import Convexity, Potential
from smdrepro.simd import Pack, any_lane, inline, maximum, select
from smdrepro.simd.elementary import exp, exp_remainder, log, log_ratio
from smdrepro.simd.views import View


def relative_entropy(w: Pack, v: Pack, log_quotient: Pack) -> Pack:
    """w log(w / v) − w + v."""
    near = w * exp_remainder(-log_quotient)
    return select(abs(log_quotient) < 1, near, w * (log_quotient - 1) + v)


class NegativeEntropy(Potential):
    """ψ(w) = Σ w log w − w on w ≥ 0, which gives exponential weights."""

    lowest = 0.0
    dual_range = (-inf, inf)
    is_exponential = True

    def value(self, w: Pack) -> Pack:
        return select(w == 0, 0.0, w * (log(w) - 1))

    def mirror(self, w: Pack) -> Pack:
        return log(w)

    def primal(self, z: Pack) -> Pack:
        return exp(z)

    def primal_slope(self, z: Pack, w: Pack) -> Pack:
        return w

    def divergence(self, w: Pack, v: Pack) -> Pack:
        return select(w == 0, v, select(v == 0, inf, relative_entropy(w, v, log_ratio(w, v))))

    @inline
    def divergence_from_dual(self, u: Pack, w: Pack, z: Pack) -> Pack:
        if not any_lane(u != 0):  # As is usual when u is a corner of the simplex.
            return w
        # w underflows long before its logarithm z loses meaning.
        return select(u == 0, w, relative_entropy(u, w, log(u) - z))

    def distance_from(self, u: View) -> Callable[[View, View], Pack]:
        # D(u, w) = ψ(u) + Σ w − ⟨u, z⟩ takes no logarithm at each step.
        at_u = self.total(u)

        def distance(w: View, z: View) -> Pack:
            def term(chunk: Any) -> Pack:
                return u.team.masked(
                    chunk, w[chunk] - select(u[chunk] == 0, 0.0, u[chunk] * z[chunk])
                )

            return maximum(at_u + u.team.total(term), 0.0)

        return distance

    def convexity(self, extent: Extent) -> Convexity:
        if extent.is_simplex:
            return Convexity(1.0, 1.0)  # Pinsker's inequality.
        return Convexity(1 / extent.farthest if extent.farthest else 0.0, 2.0)
