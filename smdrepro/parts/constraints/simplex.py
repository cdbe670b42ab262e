"""The probability simplex."""

from collections.abc import Callable
from math import inf
from typing import Any

import numpy as np

from smdrepro.parts.constraints.base import Array, Constraint, Extent, Rescaling
from smdrepro.parts.roots import shrink_to_total
from smdrepro.simd import Cell, Pack, inline, like, maximum, select
from smdrepro.simd.elementary import exp, log
from smdrepro.simd.teams import Team
from smdrepro.simd.views import Held, View


class _Normalising(Rescaling):
    """z is left unnormalised, which spares a logarithm, until it is read or has drifted."""

    def __init__(self, team: Team) -> None:
        self.total = Cell(team.run_zero + 1)  # Σ eᶻ for z as it stands.

    def forget(self) -> None:
        self.total.value = like(self.total.value, 1.0)

    def term(self, team: Team, chunk: Any, z: Pack, raised: Pack) -> Pack:
        return team.masked(chunk, raised)

    def limit(self, total: Pack) -> Pack:
        return like(total, 1e3)

    @inline
    def factor(self, z: View, total: Pack, is_read: Any) -> Pack:
        self.total.value = total
        if is_read:
            self.forget()
            shift = log(total)
            z.fill(lambda chunk: z.team.masked(chunk, z[chunk] - shift))
        return 1 / total

    def distance_from(self, psi: Any, u: View) -> Callable[[View], Pack]:
        # D(u, w) = ψ(u) + Σ w − ⟨u, log w⟩, where Σ w = 1 and log w = z − log Σ eᶻ.
        team = u.team
        at_u, mass = psi.total(u) + 1, team.total(u.__getitem__)

        def distance(z: View) -> Pack:
            inner = team.total(lambda chunk: select(u[chunk] == 0, 0.0, u[chunk] * z[chunk]))
            return maximum(at_u + mass * log(self.total.value) - inner, 0.0)

        return distance


def _softmax(z: View, w: View) -> None:
    team = z.team
    peak = team.peak(lambda chunk: team.masked(chunk, z[chunk], -inf), least=-inf)
    w.fill(lambda chunk: team.masked(chunk, exp(z[chunk] - peak)))
    total = team.total(w.__getitem__)
    shift = log(total)
    z.fill(lambda chunk: team.masked(chunk, z[chunk] - peak - shift))
    w.rescale(1 / total)


class Simplex(Constraint):
    """w ≥ 0 and Σw = 1."""

    def supports(self, psi: Any) -> bool:
        return True

    def project(self, psi: Any, z: View, w: View) -> None:
        if psi.is_exponential:
            _softmax(z, w)
        else:
            shrink_to_total(psi, Held(z.team, 1.0), z, z.team.run_zero + 1)
            psi.fill_primal(z, w)

    def rescaling(self, psi: Any, team: Team) -> Rescaling | None:
        return _Normalising(team) if psi.is_exponential else None

    def bounds(self, size: int) -> tuple[Array, Array]:
        return np.zeros(size), np.ones(size)

    def extent(self, size: int) -> Extent:
        return Extent(size, 0.0, 1.0, is_simplex=True)

    def violation(self, w: Array) -> Array:
        return np.maximum(np.abs(w.sum(axis=-1) - 1), -w.min(axis=-1))

    def linear_minimiser(self, direction: Array, tie: Array) -> Array:
        return 1.0 * (np.arange(direction.shape[-1]) == direction.argmin(axis=-1, keepdims=True))
