"""One step of mirror descent on a row: how far to pull, and the update itself."""

from collections.abc import Callable
from math import inf
from typing import Any, NamedTuple

from smdrepro.kernels.constraints import Box, Constraint, Unconstrained
from smdrepro.kernels.jit import by_class, formula, method
from smdrepro.kernels.links import Link, link_slope, link_value
from smdrepro.kernels.losses import Loss, loss_slope
from smdrepro.kernels.pack import Pack, any_lane, rarely, select
from smdrepro.kernels.potentials import Potential, primal
from smdrepro.kernels.projections import confine, settle
from smdrepro.kernels.roots import Hyperplane, shift_onto
from smdrepro.kernels.rows import SparseRow, dot, load_beside, n_row_chunks, store_beside
from smdrepro.kernels.scaling import scaling_factor, scaling_for, scaling_limit, scaling_term
from smdrepro.kernels.teams import Team, View, load, read_ahead, rescale, store, team_sum
from smdrepro.kernels.vectors import fill_primal

pull_for = method("pull")  # z moves by −pull · x
with_intercept = method("with_intercept")  # The activation and the intercept, after a pull


class Iterate(NamedTuple):
    team: Team
    z: View
    w: View  # Current only when something has asked for it.


class Sample(NamedTuple):
    row: View
    target: Pack
    activation: Pack


class GradientRule(NamedTuple):
    intercept_rate: float = 0.0

    def with_intercept(self, activation: Pack, intercept: Pack, pull: Pack) -> tuple[Pack, Pack]:
        return activation, intercept

    def pull(self, psi: Potential, point: Iterate, sample: Sample, eta: Pack, slope: Pack) -> Pack:
        return eta * slope


class InterceptRule(GradientRule):
    """Also learn an intercept, by SGD with `intercept_rate` times the step."""

    def with_intercept(self, activation: Pack, intercept: Pack, pull: Pack) -> tuple[Pack, Pack]:
        intercept = intercept - self.intercept_rate * pull
        return activation + intercept, intercept


class ExactRule(GradientRule):
    """Bregman–Kaczmarz: project onto the sample's equation."""

    def pull(self, psi: Potential, point: Iterate, sample: Sample, eta: Pack, slope: Pack) -> Pack:
        shift, _ = shift_onto(psi, point.team, point.z, Hyperplane(sample.row, sample.target, -inf))
        return select(eta > 0, eta * shift, 0.0)


class Algorithm(NamedTuple):
    psi: Potential
    loss: Loss
    link: Link
    constraint: Constraint  # A box comes in dual coordinates.
    rule: GradientRule


@formula
def activation_slope(loss: Loss, link: Link, activation: Pack, target: Pack) -> Pack:
    return loss_slope(loss, link_value(link, activation), target) * link_slope(link, activation)


@formula
def descend(constraint: Constraint, team: Team, z: View, pull: Pack, row: View) -> None:
    for chunk in range(n_row_chunks(row, team)):
        dual = load_beside(row, z, team, chunk) - pull * load(row, team, chunk)
        store_beside(row, z, team, chunk, confine(constraint, team, row, chunk, dual))


def _advance_fused(
    psi: Potential, box: Constraint, point: Iterate, pull: Pack, row: View, ahead: View, keep: bool
) -> Pack:
    """One pass, in which w need not even be stored."""
    team, total = point.team, point.team.zero
    for chunk in range(team.n_chunks):
        dual = load(point.z, team, chunk) - pull * load(row, team, chunk)
        dual = confine(box, team, row, chunk, dual)
        store(point.z, team, chunk, dual)
        w = primal(psi, dual)
        if rarely(keep) or team.n_chunks == 1:  # In registers, a branch would cost more.
            store(point.w, team, chunk, w)
        total = total + w * load(ahead, team, chunk)
        read_ahead(ahead, team, chunk)
    return team_sum(team, total)


def _advance_sparse(
    psi: Potential, box: Constraint, point: Iterate, pull: Pack, row: View, ahead: View, keep: bool
) -> Pack:
    """Touch only the coordinates where the two rows are not zero."""
    team = point.team
    descend(box, team, point.z, pull, row)
    if keep:
        fill_primal(psi, team, point.z, point.w)
    a = b = c = d = team.zero  # Four sums take turns, so that none waits for the last.
    for chunk in range(n_row_chunks(ahead, team)):
        w = primal(psi, load_beside(ahead, point.z, team, chunk))
        a, b, c, d = b, c, d, a + w * load(ahead, team, chunk)
    return team_sum(team, (a + b) + (c + d))


def _advance_and_project(
    psi: Potential, region: Any, point: Iterate, pull: Pack, row: View, ahead: View, keep: bool
) -> Pack:
    descend(region, point.team, point.z, pull, row)
    settle(psi, region, point.team, point.z, point.w)
    return dot(point.team, ahead, point.w)


def _advance_scaled(
    psi: Potential, region: Any, point: Iterate, pull: Pack, row: View, ahead: View, keep: bool
) -> Pack:
    team, z, w = point
    terms = inner = team.zero
    for chunk in range(team.n_chunks):
        dual = load(z, team, chunk) - pull * load(row, team, chunk)
        store(z, team, chunk, dual)
        raised = primal(psi, dual)
        if rarely(keep) or team.n_chunks == 1:
            store(w, team, chunk, raised)
        terms = terms + scaling_term(psi, region, team, chunk, dual, raised)
        inner = inner + raised * load(ahead, team, chunk)
        read_ahead(ahead, team, chunk)
    total = team_sum(team, terms)
    limit = scaling_limit(psi, region, total)
    if not rarely(any_lane((total > limit) | (total < 1 / limit))):
        factor = scaling_factor(psi, region, team, z, total, keep)
        if keep:
            rescale(team, w, factor)
        return team_sum(team, inner) * factor
    settle(psi, region, team, z, w)
    return dot(team, ahead, w)


def is_coordinatewise(psi: Any, constraint: Any) -> bool:
    """Whether, for these classes, a step moves each coordinate without regard to the others."""
    return psi.separable and issubclass(constraint, Unconstrained | Box)


@by_class
def advance(psi: type, constraint: type, point: type, pull: type, row: type, *_: type) -> Callable:
    """Step along `row` and return ⟨ahead, w⟩ at the new iterate. `keep` asks for point.w too."""
    if not is_coordinatewise(psi, constraint):
        scaled = scaling_for(psi, constraint) and row is not SparseRow
        return _advance_scaled if scaled else _advance_and_project
    return _advance_sparse if row is SparseRow else _advance_fused
