"""The mirror step:

    ∇ψ(w′) = ∇ψ(w) − η g,    w_new = argmin of D_ψ(u, w′) over u in the set.

The state is the dual variable z = ∇ψ(w), from which w is derived.
"""

from functools import partial
from typing import Any, NamedTuple

from smdrepro.parts.constraints.base import Constraint
from smdrepro.parts.potentials.base import Potential
from smdrepro.simd import Pack, any_lane, inline, rarely
from smdrepro.simd.views import View


def dual_update(z: Pack, step: Pack, gradient: Pack) -> Pack:
    return z - step * gradient


class Move(NamedTuple):
    """The next dual variable, before its projection, is origin − step · direction."""

    origin: View
    step: Pack
    direction: View


class Iterate:
    def __init__(self, psi: Potential, region: Constraint, z: View, w: View) -> None:
        self.psi, self.region = psi, region.for_team(psi, z.team)
        self.rescaling = region.rescaling(psi, z.team)
        self.z, self.w = z, w  # w is current only after a step that was asked to keep it.


def is_coordinatewise(psi: Potential, region: Constraint) -> bool:
    """Whether a step moves each coordinate without regard to the others."""
    return psi.separable and region.is_box


def mirror_step(point: Iterate, move: Move, next_row: View, keep_w: Any = True) -> Pack:
    """Update and project. Return ⟨next_row, w⟩, which is nearly free in the same pass."""
    psi, region = point.psi, point.region
    dense = move.direction.is_dense and next_row.is_dense
    if dense and (point.rescaling or is_coordinatewise(psi, region)):
        return _in_one_pass(point, move, next_row, keep_w)
    direction = move.direction
    origin, z = direction.beside(move.origin), direction.beside(point.z)
    z.fill(lambda chunk: _updated(region, origin[chunk], move, chunk))
    if is_coordinatewise(psi, region):
        return _sparse_product(point, next_row, keep_w)
    region.project(psi, point.z, point.w)
    return next_row.dot(point.w)


def _updated(region: Constraint, origin: Pack, move: Move, chunk: Any) -> Pack:
    z = dual_update(origin, move.step, move.direction[chunk])
    return region.clip_dual(z, move.direction, chunk) if region.is_box else z


@inline
def _step_chunk(point: Iterate, move: Move, next_row: View, keep_w: Any, chunk: Any) -> list[Pack]:
    """Return its terms of the product, and of the rescaling's sum."""
    region, rescaling, team = point.region, point.rescaling, point.z.team
    origin = move.origin[chunk] if rescaling is None else rescaling.current(move.origin[chunk])
    point.z[chunk] = dual = team.adopt(_updated(region, origin, move, chunk))
    weights = point.psi.weight(dual)
    # In registers, a branch costs more than it spares.
    if point.w is not point.z and (team.is_short or rarely(keep_w)):
        point.w[chunk] = region.clip_primal(weights, chunk) if region.is_box else weights
    next_row.read_ahead(chunk)
    row = next_row[chunk]
    terms = [] if rescaling is None else [rescaling.term(team, chunk, dual, weights)]
    return [weights * row, *terms]


@inline
def _in_one_pass(point: Iterate, move: Move, next_row: View, keep_w: Any) -> Pack:
    z, w, rescaling = point.z, point.w, point.rescaling
    step_chunk = partial(_step_chunk, point, move, next_row, keep_w)
    if rescaling is None:
        return z.team.totals(step_chunk, 1)[0]
    product, total = z.team.totals(step_chunk, 2)
    limit = rescaling.limit(total)
    if rarely(any_lane((total > limit) | (total < 1 / limit))):
        point.region.project(point.psi, z, w)
        rescaling.forget()
        return next_row.dot(w)
    factor = rescaling.factor(z, total, keep_w)
    if keep_w:
        w.rescale(factor)
    return product * factor


@inline
def _sparse_product(point: Iterate, row: View, keep_w: Any) -> Pack:
    """Touch only the coordinates where the row is not zero."""
    psi, team, z = point.psi, row.team, row.beside(point.z)
    if point.w is not point.z and keep_w:
        point.region.project(psi, point.z, point.w)
    a = b = c = d = team.zero  # Four sums take turns, so that none waits for the last.
    for chunk in row.chunks():
        a, b, c, d = b, c, d, a + psi.weight(z[chunk]) * row[chunk]
    return team.sum((a + b) + (c + d))
