"""Where w is ∇ψ*(z) coordinate by coordinate, times one factor that a single sum decides.

That covers the ball, exponential weights and ½‖w‖_q². A step can then be one pass, as long as the
sum stays in a range where it is accurate. Otherwise `settle` does the work with care.
"""

from typing import Any

from smdrepro.kernels.constraints import Ball, Simplex, Unconstrained
from smdrepro.kernels.coupled import norm_factor
from smdrepro.kernels.elementary import log
from smdrepro.kernels.floats import largest, sqrt
from smdrepro.kernels.jit import by_class
from smdrepro.kernels.pack import Pack, any_lane, like, minimum
from smdrepro.kernels.potentials import NegativeEntropy, Potential, SquaredQNorm
from smdrepro.kernels.teams import Team, View, load, masked, rescale, store


class _NormScaling:
    @staticmethod
    def term(psi: Potential, region: Any, team: Team, chunk: int, z: Pack, raised: Pack) -> Pack:
        return z * raised

    @staticmethod
    def limit(psi: Potential, region: Any, total: Pack) -> Pack:
        return sqrt(largest(total))

    @staticmethod
    def factor(psi: Any, region: Any, team: Team, z: View, total: Pack, keep: bool) -> Pack:
        return norm_factor(total, psi.down)


class _BallScaling(_NormScaling):
    @staticmethod
    def factor(psi: Any, region: Any, team: Team, z: View, total: Pack, keep: bool) -> Pack:
        if not any_lane(total > region.radius * region.radius):
            return like(total, 1.0)
        scale = minimum(region.radius / sqrt(total), 1.0)
        rescale(team, z, scale)
        return scale


class _WeightScaling:
    """z is left unnormalised, which spares a logarithm, until it is wanted or has drifted."""

    @staticmethod
    def term(psi: Potential, region: Any, team: Team, chunk: int, z: Pack, raised: Pack) -> Pack:
        return masked(team, chunk, raised, 0.0)

    @staticmethod
    def limit(psi: Potential, region: Any, total: Pack) -> Pack:
        return like(total, 1e3)

    @staticmethod
    def factor(psi: Any, region: Any, team: Team, z: View, total: Pack, keep: bool) -> Pack:
        if keep:
            shift = log(total)
            for chunk in range(team.n_chunks):
                store(z, team, chunk, load(z, team, chunk) - shift)
        return 1 / total


def scaling_for(psi: type, constraint: type) -> Any:
    known: dict[Any, type] = {
        (SquaredQNorm, Unconstrained): _NormScaling,
        (NegativeEntropy, Simplex): _WeightScaling,
    }
    return _BallScaling if constraint is Ball else known.get((psi, constraint))


scaling_term = by_class(lambda psi, region, *_: scaling_for(psi, region).term)
scaling_limit = by_class(lambda psi, region, *_: scaling_for(psi, region).limit)
scaling_factor = by_class(lambda psi, region, *_: scaling_for(psi, region).factor)
