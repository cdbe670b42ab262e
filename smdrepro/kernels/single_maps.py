"""Single maps and steps, on each row of a flat array. A `size` of zero means one row.

Each returns whether everything it read and wrote was ordinary: finite, and inside the domain.
That costs far less here than a pass in NumPy, and the caller looks closer only when it is false.
"""

from typing import Any

from smdrepro.kernels.mirror_step import Iterate, Move, dual_update, is_coordinatewise, mirror_step
from smdrepro.parts.constraints.base import Constraint
from smdrepro.parts.potentials.base import Potential
from smdrepro.simd import Pack, any_lane, inline, select
from smdrepro.simd.memory import at, store_pack
from smdrepro.simd.packs import on_gpu, zeros
from smdrepro.simd.teams import OneRun, Team
from smdrepro.simd.views import Computed, Contiguous, View

_WIDTH = 16


def team_for(array: Any, size: Any) -> Team:
    width = 1 if on_gpu() else _WIDTH  # In a user's CUDA kernel, one thread does it all.
    return OneRun(zeros(1, int), select(size > 0, size, array.size), width, array.dtype)


def row_of(array: Any, team: Team, row: Any) -> View:
    return Contiguous(team, at(array, row * team.size))


def taint(team: Team, chunk: Any, x: Pack) -> Pack:
    """Zero where x is finite, and NaN where it is not, so that one sum checks a vector."""
    return team.masked(chunk, 0.0 * x)


def is_clean(taints: Pack) -> Any:
    return select(any_lane(taints != 0), False, True)


def _all_finite(*vectors: View) -> Any:
    team = vectors[0].team
    return is_clean(team.total(lambda chunk: sum(taint(team, chunk, x[chunk]) for x in vectors)))


@inline
def _map_rows(
    psi: Potential, formula: Any, on_vectors: Any, size: Any, source: Any, to: Any
) -> Any:
    team, ordinary = team_for(source, size), True
    for row in range(source.size // team.size):
        given, found = row_of(source, team, row), row_of(to, team, row)
        if psi.separable:
            taints = team.zero
            for chunk in team.chunks():
                x = given[chunk]
                found[chunk] = image = formula(x)
                taints = taints + taint(team, chunk, 0.0 * x + image)
            ordinary = ordinary & is_clean(taints)
        else:
            on_vectors(given, found)
            ordinary = ordinary & _all_finite(given, found)
    return ordinary


def _in_domain(psi: Potential, w: Pack) -> Pack:
    """`w`, or NaN where it is outside the domain."""
    lowest, highest = psi.domain
    bounded = (lowest, highest) != (-float("inf"), float("inf"))
    return select((w < lowest) | (w > highest), float("nan"), w) if bounded else w


def mirror_rows(psi: Potential, size: int, w: Any, z: Any) -> Any:
    return _map_rows(
        psi, lambda x: psi.mirror(x) + 0.0 * _in_domain(psi, x), psi.fill_dual, size, w, z
    )


def primal_rows(psi: Potential, size: int, z: Any, w: Any) -> Any:
    return _map_rows(psi, psi.weight, psi.fill_primal, size, z, w)


@inline
def value_rows(psi: Potential, size: int, w: Any, values: Any) -> Any:
    team, ordinary = team_for(w, size), True
    for row in range(values.size):
        point = row_of(w, team, row)
        value = psi.total(point)
        store_pack(at(values, row), value)
        inside = Computed(team, lambda chunk: _in_domain(psi, point[chunk]))  # noqa: B023
        ordinary = ordinary & _all_finite(inside) & is_clean(0.0 * value)
    return ordinary


class _Padded(Contiguous):
    """A dual variable, which reads as a valid one past its last coordinate."""

    def __init__(self, psi: Potential, vector: Any) -> None:
        self.team = vector.team
        self.memory = vector.memory
        self.padding = psi.padding(vector.team.zero)

    def __getitem__(self, chunk: Any) -> Pack:
        return self.team.masked(chunk, super().__getitem__(chunk), self.padding)


def checked_step(psi: Potential, region: Constraint, move: Move, z: View, w: View) -> Any:
    """The mirror step, from and to dual variables that lie in arrays."""
    # The product of w with 0 · direction is NaN exactly if either is not finite.
    witness = Computed(z.team, lambda chunk: 0.0 * move.direction[chunk])
    point = Iterate(psi, region, _Padded(psi, z), w)
    return is_clean(mirror_step(point, move._replace(origin=_Padded(psi, move.origin)), witness))


@inline
def dual_step_rows(
    psi: Potential,
    region: Constraint,
    size: int,
    steps: Any,
    origin: Any,
    grad: Any,
    z: Any,
    w: Any,
) -> Any:
    """z ← the projection of origin − step · grad, with a step for each row."""
    team, ordinary = team_for(z, size), True
    for row in range(z.size // team.size):
        move = Move(row_of(origin, team, row), steps[row], row_of(grad, team, row))
        ordinary = ordinary & checked_step(
            psi, region, move, row_of(z, team, row), row_of(w, team, row)
        )
    return ordinary


@inline
def _step_coordinatewise(
    psi: Potential, box: Constraint, w: View, step: Any, grad: View, new: View
) -> Any:
    team, taints, box = w.team, w.team.zero, box.for_team(psi, w.team)
    for chunk in team.chunks():
        old, gradient = _in_domain(psi, w[chunk]), grad[chunk]
        dual = psi.mirror(old)
        moved = dual_update(dual, step, gradient)
        # Where the step cannot change the dual, w stays as it is, even if the dual overflowed.
        new[chunk] = point = box.clip_primal(select(moved == dual, old, psi.weight(moved)), chunk)
        taints = taints + taint(team, chunk, 0.0 * old + 0.0 * (step * gradient) + point)
    return is_clean(taints)


@inline
def primal_step_rows(
    psi: Potential,
    region: Constraint,
    step: float,
    size: int,
    w: Any,
    grad: Any,
    room: Any,
    new: Any,
) -> Any:
    """The step from w. Unless it is coordinatewise, `room` holds one row's dual."""
    team, ordinary = team_for(w, size), True
    for row in range(w.size // team.size):
        old, gradient, found = row_of(w, team, row), row_of(grad, team, row), row_of(new, team, row)
        if is_coordinatewise(psi, region):
            ordinary = ordinary & _step_coordinatewise(psi, region, old, step, gradient, found)
        else:
            z = row_of(room, team, 0)
            ordinary = ordinary & _all_finite(Computed(team, lambda i: _in_domain(psi, old[i])))  # noqa: B023
            psi.fill_dual(old, z)
            ordinary = ordinary & checked_step(psi, region, Move(z, step, gradient), z, found)
    return ordinary
