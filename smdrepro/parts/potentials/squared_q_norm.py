"""The potential of the p-norm algorithm."""

from collections.abc import Sequence
from typing import Any

from smdrepro.parts.constraints.base import Extent, Rescaling
from smdrepro.parts.potentials.base import Convexity
from smdrepro.parts.potentials.q_norm import QNorm
from smdrepro.parts.roots import Path
from smdrepro.simd import Pack, like, maximum, select
from smdrepro.simd.elementary import exp_remainder, log1p
from smdrepro.simd.floats import frexp, ldexp
from smdrepro.simd.norms import PNorm, Unit, largest_entry
from smdrepro.simd.powers import Power
from smdrepro.simd.views import View


def _norm_factor(r: Power) -> Power:
    """Σ|u|^(1 + r) ↦ ‖u‖^(1 − r), which is 0 for the zero vector."""
    return Power((1 - r.exponent) / (1 + r.exponent))


def _norm_gradient(r: Power, source: View, target: View) -> None:
    """∇½‖v‖² for the norm of index 1 + r. The mirror map and its inverse both have this form."""
    team, unit = source.team, Unit.of(largest_entry(source))

    def term(chunk: Any) -> Pack:
        u = unit.measure(source[chunk])
        target[chunk] = raised = r.signed(u)
        return raised * u

    target.rescale(unit.size * _norm_factor(r)(team.total(term)))


class _ByNorm(Rescaling):
    def __init__(self, to_factor: Power) -> None:
        self.to_factor = to_factor

    def factor(self, z: View, total: Pack, is_read: Any) -> Pack:
        return self.to_factor(total)


class SquaredQNorm(QNorm):
    """ψ(w) = ½‖w‖_q², for q > 1.

    It is a function of QNorm's sum, so its maps on vectors are built from QNorm's formulas.
    """

    separable = False
    step_powers = ("to_primal", "to_factor")

    def __init__(self, q: float) -> None:
        super().__init__(q)
        self.to_factor = _norm_factor(self.to_primal)

    def convexity(self, extent: Extent) -> Convexity:
        return Convexity(self.q - 1 if self.q <= 2 else 0.0, self.q)

    def fill_dual(self, w: View, z: View) -> None:
        _norm_gradient(self.to_dual, w, z)

    def fill_primal(self, z: View, w: View) -> None:
        _norm_gradient(self.to_primal, z, w)

    def rescaling(self) -> Rescaling:
        return _ByNorm(self.to_factor)

    def total(self, w: View) -> Pack:
        return 0.5 * PNorm(self.q).squared(w)

    def total_divergence(self, w: View, v: View, dual: View | None = None) -> Pack:
        """With S = Σ|v|^q and h(S) = ½S^(2/q), D is h's own divergence plus q h′(S) D_QNorm."""
        # A power of two rescales without rounding, which nearly equal points could not afford.
        team, peak = w.team, maximum(largest_entry(w), largest_entry(v))
        shift = frexp(select(peak > 0, peak, 1.0))[1]

        def terms(chunk: Any) -> list[Pack]:
            a, b = ldexp(w[chunk], -shift), ldexp(v[chunk], -shift)
            gradient = self.mirror(b)
            return [self.mirror(a) * a, gradient * b, gradient * (a - b), self.divergence(a, b)]

        total_w, total_v, linear, gap = team.totals(terms, 4)
        factor, k = _norm_factor(self.to_dual)(total_v), 2 / self.q
        growth = log1p(self.q * (gap + linear) / total_v)
        bend = exp_remainder(k * growth) - k * exp_remainder(growth)
        near = factor * (gap + 0.5 * total_v * bend)
        at_w = 0.5 * total_w * _norm_factor(self.to_dual)(total_w)
        far = at_w - factor * (0.5 * total_v + linear)
        scaled = maximum(select(abs(growth) < 0.5, near, far), 0.0)
        return ldexp(scaled, like(scaled, 2 * shift))

    def level_along(self, path: Path, t: Pack) -> Sequence[Pack]:
        team = path.team
        unit = Unit.of(team.peak(lambda chunk: abs(path.at(chunk, t)[1])))

        def terms(chunk: Any) -> list[Pack]:
            x, dual, moves = path.at(chunk, t)
            u = unit.measure(dual)
            raised = self.primal(u)
            slope = select(moves, x * x * self.primal_slope(u, raised), 0.0)
            return [x * raised, slope, abs(x * raised), raised * u]

        inner, slope, size, total = team.totals(terms, 4)
        factor = self.to_factor(total)
        curvature = slope + (1 - self.to_primal.exponent) * inner * inner / total
        return unit.size * factor * inner, factor * curvature, unit.size * factor * size
