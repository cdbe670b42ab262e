"""CPU kernels for single maps and steps, on each row of a C-contiguous array.

Each returns whether everything it read and wrote was ordinary: finite, and inside the domain.
That costs far less here than a pass in NumPy, and the caller looks closer only when it is false.
"""

from math import inf
from typing import Any

from smdrepro.kernels.constraints import Constraint
from smdrepro.kernels.jit import by_class, formula
from smdrepro.kernels.memory import at, store_pack
from smdrepro.kernels.pack import Pack, any_lane, select, zeros
from smdrepro.kernels.potentials import Potential, divergence, mirror, primal
from smdrepro.kernels.projections import confine, settle
from smdrepro.kernels.steps import is_coordinatewise
from smdrepro.kernels.teams import (
    Contiguous,
    Team,
    View,
    across_coordinates,
    copy,
    load,
    masked,
    store,
    team_sum,
)
from smdrepro.kernels.vectors import fill_dual, fill_primal, total_divergence, total_value

WIDTH = 16


@formula
def team_for(array: Any, size: int) -> Team:
    return across_coordinates(zeros(array, WIDTH), size)


@formula
def _team_for_rows(array: Any, size: int) -> Team:
    """A size of zero means one row, however long the array is."""
    return team_for(array, size if size else array.size)


@formula
def _row(array: Any, team: Team, row: int) -> View:
    return Contiguous(at(array, row * team.size))


@formula
def _taint(team: Team, chunk: int, x: Pack) -> Pack:
    """Zero where x is finite, and NaN where it is not, so that one sum checks a vector."""
    return masked(team, chunk, 0.0 * x, 0.0)


@formula
def _is_clean(taint: Pack) -> bool:
    return not any_lane(taint != 0)


@formula
def _is_within(team: Team, vector: View, lowest: float) -> bool:
    taint = team.zero
    for chunk in range(team.n_chunks):
        x = load(vector, team, chunk)
        taint = taint + _taint(team, chunk, select(x < lowest, inf, x))
    return _is_clean(taint)


@formula
def _all_finite(source: Any, target: Any) -> bool:
    team = team_for(source, source.size)
    return _is_within(team, _row(source, team, 0), -inf) & _is_within(
        team, _row(target, team, 0), -inf
    )


@formula
def mirror_rows(psi: Potential, size: int, w: Any, z: Any) -> bool:
    team = _team_for_rows(w, size)
    for row in range(w.size // team.size):
        fill_dual(psi, team, _row(w, team, row), _row(z, team, row))
    return _all_finite(w, z)


@formula
def primal_rows(psi: Potential, size: int, z: Any, w: Any) -> bool:
    team = _team_for_rows(z, size)
    for row in range(z.size // team.size):
        fill_primal(psi, team, _row(z, team, row), _row(w, team, row))
    return _all_finite(z, w)


@formula
def value_rows(psi: Potential, w: Any, values: Any, size: int) -> bool:
    team, ordinary = team_for(w, size), True
    for row in range(values.size):
        value = total_value(psi, team, _row(w, team, row))
        store_pack(at(values, row), value)
        ordinary &= _is_within(team, _row(w, team, row), -inf) & _is_clean(0.0 * value)
    return ordinary


def _checked_divergence(psi: Potential, lowest: float, team: Team, w: View, v: View) -> Pack:
    total = team.zero
    for chunk in range(team.n_chunks):
        a, b = load(w, team, chunk), load(v, team, chunk)
        term = select((a < lowest) | (b < lowest), inf, divergence(psi, a, b)) + 0.0 * a + 0.0 * b
        total = total + masked(team, chunk, term, 0.0)
    return team_sum(team, total)


def _checked_coupled(psi: Potential, lowest: float, team: Team, w: View, v: View) -> Pack:
    valid = _is_within(team, w, lowest) and _is_within(team, v, lowest)
    return total_divergence(psi, team, w, v) + (0.0 if valid else inf)


checked_divergence = by_class(
    lambda psi, *_: _checked_divergence if psi.separable else _checked_coupled
)


@formula
def divergence_rows(psi: Potential, lowest: float, w: Any, v: Any, values: Any, size: int) -> bool:
    team, ordinary = team_for(w, size), True
    for row in range(values.size):
        value = checked_divergence(psi, lowest, team, _row(w, team, row), _row(v, team, row))
        store_pack(at(values, row), value)
        ordinary &= _is_clean(0.0 * value)
    return ordinary


def _step_coordinatewise(
    psi: Potential, box: Constraint, team: Team, w: View, grad: View, eta: float, z: View, new: View
) -> bool:
    taint = team.zero
    for chunk in range(team.n_chunks):
        old, move = load(w, team, chunk), eta * load(grad, team, chunk)
        dual = mirror(psi, old)
        # Where the step cannot change the dual, w stays as it is, even if the dual overflowed.
        point = select(dual - move == dual, old, primal(psi, dual - move))
        point = confine(box, team, w, chunk, point)
        store(new, team, chunk, point)
        taint = taint + _taint(team, chunk, 0.0 * old + 0.0 * move + point)
    return _is_clean(taint)


def _step_and_project(
    psi: Potential, region: Any, team: Team, w: View, grad: View, eta: float, z: View, new: View
) -> bool:
    fill_dual(psi, team, w, z)
    return step_dual(psi, region, team, z, grad, eta, z, new) and _is_within(team, w, -inf)


# From w, in primal coordinates, a box included. `z` is room to work in.
step_primal = by_class(
    lambda psi, constraint, *_: (
        _step_coordinatewise if is_coordinatewise(psi, constraint) else _step_and_project
    )
)


def _step_dual_fused(
    psi: Potential, box: Constraint, team: Team, z: View, grad: View, eta: float, to: View, w: View
) -> bool:
    taint = team.zero
    for chunk in range(team.n_chunks):
        gradient = load(grad, team, chunk)
        dual = confine(box, team, z, chunk, load(z, team, chunk) - eta * gradient)
        point = primal(psi, dual)
        store(to, team, chunk, dual)
        store(w, team, chunk, point)
        taint = taint + _taint(team, chunk, 0.0 * gradient + point)
    return _is_clean(taint)


def _step_dual_and_project(
    psi: Potential, region: Any, team: Team, z: View, grad: View, eta: float, to: View, w: View
) -> bool:
    taint = team.zero
    for chunk in range(team.n_chunks):
        move = eta * load(grad, team, chunk)
        store(to, team, chunk, load(z, team, chunk) - move)
        taint = taint + 0.0 * move
    settle(psi, region, team, to, w)
    return _is_clean(taint) and _is_within(team, w, -inf)


# From the dual z, writing the new dual to `to` (which may be z) and its point to `w`.
step_dual = by_class(
    lambda psi, constraint, *_: (
        _step_dual_fused if is_coordinatewise(psi, constraint) else _step_dual_and_project
    )
)


@formula
def primal_step_rows(
    psi: Potential, region: Any, eta: float, size: int, w: Any, grad: Any, room: Any, new: Any
) -> bool:
    team, ordinary = _team_for_rows(w, size), True
    for row in range(w.size // team.size):
        old, gradient, z = _row(w, team, row), _row(grad, team, row), _row(room, team, 0)
        ordinary &= step_primal(psi, region, team, old, gradient, eta, z, _row(new, team, row))
    return ordinary


@formula
def dual_step(psi: Potential, region: Any, eta: float, z: Any, grad: Any, to: Any, w: Any) -> bool:
    """A box comes in dual coordinates."""
    team = team_for(z, z.size)
    old, gradient = _row(z, team, 0), _row(grad, team, 0)
    return step_dual(psi, region, team, old, gradient, eta, _row(to, team, 0), _row(w, team, 0))


def _refresh_changed(psi: Potential, team: Team, w: View, seen: View, z: View) -> None:
    for chunk in range(team.n_chunks):
        now = load(w, team, chunk)
        changed = now != load(seen, team, chunk)
        if any_lane(changed):
            store(z, team, chunk, select(changed, mirror(psi, now), load(z, team, chunk)))


def _refresh_all(psi: Potential, team: Team, w: View, seen: View, z: View) -> None:
    for chunk in range(team.n_chunks):
        if any_lane(load(w, team, chunk) != load(seen, team, chunk)):
            fill_dual(psi, team, w, z)
            return


_refresh = by_class(lambda psi, *_: _refresh_changed if psi.separable else _refresh_all)


def watchful_step(
    psi: Potential, region: Any, eta: float, block: int, w: Any, seen: Any, z: Any, grad: Any
) -> bool:
    """A dual step in place, for weights that others may change: `seen` is w as it was left."""
    ordinary = True
    for start in range(0, w.size, block):
        team = team_for(w, min(block, w.size - start))
        point, last = Contiguous(at(w, start)), Contiguous(at(seen, start))
        dual, gradient = Contiguous(at(z, start)), Contiguous(at(grad, start))
        _refresh(psi, team, point, last, dual)
        ordinary &= step_dual(psi, region, team, dual, gradient, eta, dual, point)
        copy(team, point, last)
    return ordinary
