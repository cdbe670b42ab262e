"""The Bregman projection onto a hyperplane ⟨x, w⟩ = y: the t with ⟨x, ∇ψ*(z − t·x)⟩ = y.

It is both the exact step and, with x = 1 and z held above a floor, the simplex projection.
"""

from math import inf
from typing import NamedTuple

from smdrepro.kernels.coupled import norm_factor
from smdrepro.kernels.floats import epsilon, largest, smallest, sqrt, with_sign
from smdrepro.kernels.jit import by_class, formula
from smdrepro.kernels.pack import Pack, any_lane, like, maximum, rarely, select
from smdrepro.kernels.potentials import Potential, SquaredQNorm, primal, primal_slope
from smdrepro.kernels.rows import Unit, in_units, load_beside, n_row_chunks, unit_for
from smdrepro.kernels.teams import Team, View, load, masked, team_max, team_sum

_TRUSTED_NEWTON_STEPS = 8
_MOST_STEPS = 150


class Ones(NamedTuple):
    """Stands for x = (1, …, 1)."""


class Hyperplane(NamedTuple):
    normal: View
    level: Pack
    floor: float  # The shifted dual variable is held at or above this.


def _along_ones(ones: Ones, team: Team, z: View, t: Pack, chunk: int) -> tuple[Pack, Pack]:
    dual = load(z, team, chunk) - t
    return like(dual, 1.0), masked(team, chunk, dual, -inf)


def _along_row(row: View, team: Team, z: View, t: Pack, chunk: int) -> tuple[Pack, Pack]:
    x = load(row, team, chunk)
    return x, load_beside(row, z, team, chunk) - t * x


_along = by_class(lambda normal, *_: _along_ones if normal is Ones else _along_row)


@formula
def _shifted(team: Team, z: View, plane: Hyperplane, t: Pack, chunk: int) -> tuple[Pack, Pack]:
    x, dual = _along(plane.normal, team, z, t, chunk)
    return x, maximum(dual, plane.floor)


def _probe_separable(
    psi: Potential, team: Team, z: View, plane: Hyperplane, t: Pack
) -> tuple[Pack, Pack, Pack]:
    level = slope = size = team.zero
    for chunk in range(n_row_chunks(plane.normal, team)):
        x, dual = _shifted(team, z, plane, t, chunk)
        w = primal(psi, dual)
        term, rate = x * w, select(dual > plane.floor, primal_slope(psi, dual, w), 0.0)
        level, size, slope = level + term, size + abs(term), slope + x * x * rate
    return team_sum(team, level), team_sum(team, slope), team_sum(team, size)


@formula
def _unit_after_shift(team: Team, z: View, plane: Hyperplane, t: Pack) -> Unit:
    peak = team.zero
    for chunk in range(team.n_chunks):
        peak = maximum(peak, abs(_shifted(team, z, plane, t, chunk)[1]))
    return unit_for(team_max(team, peak))


def _probe_coupled(
    psi: SquaredQNorm, team: Team, z: View, plane: Hyperplane, t: Pack
) -> tuple[Pack, Pack, Pack]:
    unit = _unit_after_shift(team, z, plane, t)
    level = slope = size = norm = team.zero
    for chunk in range(team.n_chunks):
        x, dual = _shifted(team, z, plane, t, chunk)
        u = in_units(dual, unit)
        raised = primal(psi, u)
        level = level + x * raised
        size = size + abs(x * raised)
        slope = slope + x * x * primal_slope(psi, u, raised)
        norm = norm + raised * u
    total, inner = team_sum(team, norm), team_sum(team, level)
    factor = norm_factor(total, psi.down)
    curvature = team_sum(team, slope) + (1 - psi.down.value) * inner * inner / total
    return unit.size * factor * inner, factor * curvature, unit.size * factor * team_sum(team, size)


# ⟨x, w⟩ at the shift t, how fast it falls with t, and the size of its terms.
_probe = by_class(lambda psi, *_: _probe_separable if psi.separable else _probe_coupled)


@formula
def shift_onto(psi: Potential, team: Team, z: View, plane: Hyperplane) -> tuple[Pack, Pack]:
    """Return t, and the relative miss that is left: rounding-sized unless no float t is better.

    Newton's method runs inside a bracket on |t|. The bracket starts as every positive float and
    is halved in the exponent, so the search needs no guess at the data's scale. If there is no
    solution, t is infinite.
    """
    zero = team_sum(team, team.zero)
    tolerance = 8 * epsilon(zero)
    side = reach = miss = zero
    low, high, last_move = smallest(zero), largest(zero), like(zero, inf)
    searching = zero == 0
    for iteration in range(_MOST_STEPS):
        level, slope, size = _probe(psi, team, z, plane, side * reach)
        if iteration == 0:
            side = with_sign(1.0, level - plane.level)
            searching = level == level
        short = side * (level - plane.level)
        miss = select(short == 0, 0.0, abs(short) / (size + abs(plane.level)))
        low = select(short > 0, maximum(reach, low), low)
        high = select(short > 0, high, reach)
        searching = searching & ~(miss <= tolerance) & (high - low > epsilon(zero) * high)
        if not any_lane(searching):
            break
        newton = reach + short / slope
        usable = (newton > low) & (newton < high)
        if iteration >= _TRUSTED_NEWTON_STEPS:
            usable = usable & (abs(newton - reach) < 0.5 * last_move)
        searching = searching & ~((newton == reach) & (slope < inf))
        guess = newton
        if rarely(any_lane(~usable | ~searching)):  # A branch, so the next probe need not wait.
            middle = select(high > 4 * low, sqrt(low) * sqrt(high), 0.5 * low + 0.5 * high)
            guess = select(searching, select(usable, newton, middle), reach)
        last_move, reach = abs(guess - reach), guess
    return side * select(reach > 0.5 * largest(zero), inf, reach), miss
