"""A potential's maps and divergence on whole vectors."""

from typing import Any

from smdrepro.kernels.coupled import coupled_divergence, coupled_value, norm_gradient
from smdrepro.kernels.jit import by_class
from smdrepro.kernels.pack import Pack
from smdrepro.kernels.potentials import (
    Potential,
    divergence,
    divergence_from_dual,
    mirror,
    potential,
    primal,
)
from smdrepro.kernels.teams import Team, View, load, masked, store, team_sum


def _by_coupling(separable: Any, coupled: Any) -> Any:
    return by_class(lambda psi, *_: separable if psi.separable else coupled)


def _fill_dual(psi: Potential, team: Team, w: View, z: View) -> None:
    for chunk in range(team.n_chunks):
        store(z, team, chunk, mirror(psi, load(w, team, chunk)))


def _fill_primal(psi: Potential, team: Team, z: View, w: View) -> None:
    for chunk in range(team.n_chunks):
        store(w, team, chunk, primal(psi, load(z, team, chunk)))


def _value(psi: Potential, team: Team, w: View) -> Pack:
    total = team.zero
    for chunk in range(team.n_chunks):
        total = total + masked(team, chunk, potential(psi, load(w, team, chunk)), 0.0)
    return team_sum(team, total)


def _divergence(psi: Potential, team: Team, w: View, v: View) -> Pack:
    total = team.zero
    for chunk in range(team.n_chunks):
        term = divergence(psi, load(w, team, chunk), load(v, team, chunk))
        total = total + masked(team, chunk, term, 0.0)
    return team_sum(team, total)


def _divergence_to_iterate(psi: Potential, team: Team, u: View, w: View, z: View) -> Pack:
    total = team.zero
    for chunk in range(team.n_chunks):
        term = divergence_from_dual(
            psi, load(u, team, chunk), load(w, team, chunk), load(z, team, chunk)
        )
        total = total + masked(team, chunk, term, 0.0)
    return team_sum(team, total)


fill_dual = _by_coupling(_fill_dual, lambda psi, team, w, z: norm_gradient(psi.up, team, w, z))
fill_primal = _by_coupling(
    _fill_primal, lambda psi, team, z, w: norm_gradient(psi.down, team, z, w)
)
total_value = _by_coupling(_value, coupled_value)
total_divergence = _by_coupling(_divergence, coupled_divergence)
divergence_to_iterate = _by_coupling(
    _divergence_to_iterate, lambda psi, team, u, w, z: coupled_divergence(psi, team, u, w)
)
