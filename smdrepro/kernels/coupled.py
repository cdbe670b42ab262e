"""Whole-vector maps for ½‖w‖_q², whose coordinates are coupled through the norm."""

from smdrepro.kernels.elementary import exp_remainder, log1p
from smdrepro.kernels.floats import frexp, ldexp
from smdrepro.kernels.jit import formula
from smdrepro.kernels.pack import Pack, like, maximum, select
from smdrepro.kernels.potentials import SquaredQNorm, divergence, mirror
from smdrepro.kernels.powers import Exponent, general_power, signed_power
from smdrepro.kernels.rows import PNorm, in_units, largest_entry, squared_norm, unit_for
from smdrepro.kernels.teams import Team, View, load, rescale, store, team_sum


@formula
def norm_factor(total: Pack, r: Exponent) -> Pack:
    """‖u‖^(1 − r) from total = Σ|u|^(1 + r), and 0 for the zero vector."""
    return general_power(total, (1 - r.value) / (1 + r.value))


@formula
def norm_gradient(r: Exponent, team: Team, source: View, target: View) -> None:
    """∇½‖v‖² for the norm of index 1 + r. The mirror map and its inverse both have this form."""
    unit = unit_for(largest_entry(team, source))
    total = team.zero
    for chunk in range(team.n_chunks):
        u = in_units(load(source, team, chunk), unit)
        raised = signed_power(u, r)
        total = total + raised * u
        store(target, team, chunk, raised)
    rescale(team, target, unit.size * norm_factor(team_sum(team, total), r))


@formula
def coupled_value(psi: SquaredQNorm, team: Team, w: View) -> Pack:
    return 0.5 * squared_norm(PNorm(psi.q), team, w)


@formula
def coupled_divergence(psi: SquaredQNorm, team: Team, w: View, v: View) -> Pack:
    """With S = Σ|v|^q and h(S) = ½S^(2/q), D is h's own divergence plus q h′(S) D_QNorm."""
    # A power of two rescales without rounding, which nearly equal points could not afford.
    peak = maximum(largest_entry(team, w), largest_entry(team, v))
    shift = frexp(select(peak > 0, peak, 1.0))[1]
    sum_w = sum_v = inner = plain = team.zero
    for chunk in range(team.n_chunks):
        a, b = ldexp(load(w, team, chunk), -shift), ldexp(load(v, team, chunk), -shift)
        gradient = mirror(psi, b)
        sum_w = sum_w + mirror(psi, a) * a
        sum_v = sum_v + gradient * b
        inner = inner + gradient * (a - b)
        plain = plain + divergence(psi, a, b)
    total_w, total_v = team_sum(team, sum_w), team_sum(team, sum_v)
    linear, gap = team_sum(team, inner), team_sum(team, plain)
    factor, k = norm_factor(total_v, psi.up), 2 / psi.q
    growth = log1p(psi.q * (gap + linear) / total_v)
    bend = exp_remainder(k * growth) - k * exp_remainder(growth)
    near = factor * (gap + 0.5 * total_v * bend)
    far = 0.5 * total_w * norm_factor(total_w, psi.up) - factor * (0.5 * total_v + linear)
    scaled = maximum(select(abs(growth) < 0.5, near, far), 0.0)
    return ldexp(scaled, like(scaled, 2 * shift))
