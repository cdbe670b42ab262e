"""The Bregman divergence:

    D_ψ(w, v) = ψ(w) − ψ(v) − ⟨∇ψ(v), w − v⟩.

That form cancels when w is near v, so each potential has its own, in `divergence`.
"""

from math import inf
from typing import Any

from smdrepro.kernels.records import ToReference
from smdrepro.kernels.run import Run
from smdrepro.kernels.single_maps import is_clean, row_of, taint, team_for
from smdrepro.parts.potentials.base import Potential
from smdrepro.simd import Pack, inline, select
from smdrepro.simd.memory import at, store_pack
from smdrepro.simd.views import View


class Divergence(ToReference):
    """The record D_ψ(reference, w)."""

    may_be_infinite = True

    def value(self, run: Run) -> Pack:
        return run.point.psi.total_divergence(self.point, run.point.w, run.point.z)


def bregman(psi: Potential, w: View, v: View) -> Pack:
    """D_ψ(w, v), which is NaN unless both points are finite and in the domain."""
    team, (lowest, highest) = w.team, psi.domain

    def fault(chunk: Any) -> Pack:
        pair = w[chunk], v[chunk]
        if (lowest, highest) != (-inf, inf):
            pair = [select((x < lowest) | (x > highest), inf, x) for x in pair]  # type: ignore[assignment]
        return taint(team, chunk, 0.0 * pair[0] + pair[1])

    if not psi.separable:
        return psi.total_divergence(w, v) + team.total(fault)
    return team.total(lambda i: team.masked(i, psi.divergence(w[i], v[i])) + fault(i))


@inline
def divergence_rows(psi: Potential, size: int, w: Any, v: Any, values: Any) -> Any:
    """Return whether every value is finite."""
    team, ordinary = team_for(w, size), True
    for row in range(values.size):
        value = bregman(psi, row_of(w, team, row), row_of(v, team, row))
        store_pack(at(values, row), value)
        ordinary = ordinary & is_clean(0.0 * value)
    return ordinary
