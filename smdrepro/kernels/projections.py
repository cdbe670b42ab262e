"""Bregman projections. `settle` projects the dual variable z in place and fills in its w."""

from collections.abc import Callable
from math import inf
from typing import Any

from smdrepro.kernels.constraints import Ball, Box, Simplex, Unconstrained, VectorBox
from smdrepro.kernels.elementary import clip, exp, log
from smdrepro.kernels.floats import epsilon, sqrt
from smdrepro.kernels.jit import by_class
from smdrepro.kernels.pack import Pack, any_lane, like, maximum, minimum
from smdrepro.kernels.potentials import (
    Euclidean,
    NegativeEntropy,
    Potential,
    dual_of_zero,
    dual_padding,
    primal,
)
from smdrepro.kernels.roots import Hyperplane, Ones, shift_onto
from smdrepro.kernels.rows import in_units, largest_entry, load_beside, sum_of_squares, unit_for
from smdrepro.kernels.teams import (
    Team,
    View,
    copy,
    load,
    masked,
    rescale,
    shared_view,
    store,
    team_max,
    team_sum,
)
from smdrepro.kernels.vectors import fill_primal

_MOST_RECENTRINGS = 24


def _clip_to_vectors(box: Box, team: Team, row: View, chunk: int, x: Pack) -> Pack:
    lower = load_beside(row, shared_view(team, box.lower), team, chunk)
    return clip(x, lower, load_beside(row, shared_view(team, box.upper), team, chunk))


@by_class
def confine(constraint: type, *_: type) -> Callable[..., Pack]:
    """(constraint, team, row, chunk, x) → x clipped to a box, or as it is for any other set."""
    if constraint is Box:
        return lambda box, team, row, chunk, x: clip(x, box.lower, box.upper)
    return _clip_to_vectors if constraint is VectorBox else lambda _, team, row, chunk, x: x


def _nowhere(psi: Potential, everywhere: Unconstrained, team: Team, z: View, w: View) -> None:
    fill_primal(psi, team, z, w)


def _onto_box(psi: Potential, dual_box: Box, team: Team, z: View, w: View) -> None:
    """The mirror map is increasing in each coordinate, so it takes a box to a box."""
    for chunk in range(team.n_chunks):
        dual = confine(dual_box, team, z, chunk, load(z, team, chunk))
        store(z, team, chunk, dual)
        store(w, team, chunk, primal(psi, dual))


def _onto_ball(psi: Euclidean, ball: Ball, team: Team, z: View, w: View) -> None:
    square = sum_of_squares(team, z)
    scale = ball.radius / sqrt(square)
    if any_lane((square > 1e30) | (square < 1e-30)):
        unit, total = unit_for(largest_entry(team, z)), team.zero
        for chunk in range(team.n_chunks):
            u = in_units(load(z, team, chunk), unit)
            total = total + u * u
        scale = ball.radius / sqrt(team_sum(team, total)) / unit.size
    rescale(team, z, minimum(scale, 1.0))
    copy(team, z, w)


def _normalise(psi: NegativeEntropy, simplex: Simplex, team: Team, z: View, w: View) -> None:
    peaks = like(team.zero, -inf)
    for chunk in range(team.n_chunks):
        peaks = maximum(peaks, masked(team, chunk, load(z, team, chunk), -inf))
    peak, weights = team_max(team, peaks), team.zero
    for chunk in range(team.n_chunks):
        weight = masked(team, chunk, exp(load(z, team, chunk) - peak), 0.0)
        store(w, team, chunk, weight)
        weights = weights + weight
    total = team_sum(team, weights)
    share, shift = 1 / total, log(total)
    for chunk in range(team.n_chunks):
        store(z, team, chunk, load(z, team, chunk) - peak - shift)
        store(w, team, chunk, load(w, team, chunk) * share)


def _onto_simplex(psi: Potential, simplex: Simplex, team: Team, z: View, w: View) -> None:
    one = team_sum(team, team.zero) + 1
    plane = Hyperplane(Ones(), one, dual_of_zero(psi))
    # When z is large beside the duals of the answer, no single float is an accurate shift.
    # Subtracting the best one leaves small numbers, for which the next search is accurate.
    for _ in range(_MOST_RECENTRINGS):
        shift, miss = shift_onto(psi, team, z, plane)
        unfinished = any_lane(~(miss <= 64 * epsilon(one)) & (shift != 0))
        floor = -inf if unfinished else plane.floor
        for chunk in range(team.n_chunks):
            dual = maximum(load(z, team, chunk) - shift, floor)
            store(z, team, chunk, masked(team, chunk, dual, dual_padding(psi)))
        if not unfinished:
            break
    fill_primal(psi, team, z, w)


def projection_for(psi: Any, constraint: Any, *_: type) -> Any:
    """The projection for a pair of classes, or None if the pair has none."""
    if constraint is Unconstrained:
        return _nowhere
    if constraint is Simplex:
        return _normalise if psi is NegativeEntropy else _onto_simplex
    if constraint is Ball and psi is Euclidean:
        return _onto_ball
    return _onto_box if issubclass(constraint, Box) and psi.separable else None


settle = by_class(projection_for)
