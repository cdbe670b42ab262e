"""The optimiser's step on one piece of a tensor, for a CPU core or a block of GPU threads."""

from typing import Any, NamedTuple

import numpy as np

from smdrepro.kernels.mirror_step import Iterate, Move, dual_update, mirror_step
from smdrepro.parts.constraints.unconstrained import Unconstrained
from smdrepro.parts.potentials.base import Potential
from smdrepro.simd import Pack, any_lane, inline, rarely, select
from smdrepro.simd.addresses import memory_at
from smdrepro.simd.norms import largest_entry
from smdrepro.simd.teams import Team
from smdrepro.simd.views import Computed, Held, View


class Rule(NamedTuple):
    """A parameter group's options. One that is None costs the kernel nothing."""

    psi: Potential
    lr: float
    momentum: float | None
    weight_decay: float | None
    nesterov: bool
    maximize: bool


class Precision(NamedTuple):
    weights: Any  # The dtype of the weights and gradients, as the kernel is given them.
    dual: Any  # That of the dual variable, the momentum and the arithmetic.
    largest: float  # The largest weight that the parameter itself can hold.

    @property
    def dtypes(self) -> Vectors:
        return Vectors(self.weights, self.weights, self.weights, self.dual, self.dual)


class Vectors(NamedTuple):
    w: Any
    seen: Any  # w as it was left. Where they differ, w has been changed from outside.
    grad: Any
    dual: Any
    velocity: Any  # Untouched without momentum.


def pieces_of(rows: Any, precision: Precision, length: int) -> Any:
    """Cut rows of a tensor's size and the addresses of its `Vectors` into rows for short pieces."""
    whole = np.array(rows, np.int64)
    counts = -(-whole[:, 0] // length)
    starts = length * (np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts))
    per_weight = [-1, *(dtype.itemsize for dtype in precision.dtypes)]
    pieces = np.repeat(whole, counts, axis=0) + np.outer(starts, per_weight)
    pieces[:, 0] = pieces[:, 0].clip(max=length)
    return pieces


def _direction(rule: Rule, vectors: Vectors, chunk: Any) -> Pack:
    """What `torch.optim.SGD` would step along."""
    gradient = -vectors.grad[chunk] if rule.maximize else vectors.grad[chunk]
    if rule.weight_decay is not None:
        gradient = gradient + rule.weight_decay * vectors.w[chunk]
    if rule.momentum is None:
        return gradient
    before = vectors.velocity[chunk]
    velocity = rule.momentum * before + gradient
    vectors.velocity[chunk] = select(0.0 * velocity == 0, velocity, before)
    return gradient + rule.momentum * velocity if rule.nesterov else velocity


def _count(team: Team, chunk: Any, condition: Pack) -> Pack:
    return team.masked(chunk, select(condition, 1.0, team.zero))


@inline
def _step_each_weight(team: Team, rule: Rule, largest: Any, vectors: Vectors) -> Any:
    psi, n_refused = rule.psi, team.zero
    for chunk in team.chunks():
        old, dual = vectors.w[chunk], vectors.dual[chunk]
        changed = old != vectors.seen[chunk]
        if rarely(any_lane(changed)):
            dual = select(changed, psi.mirror(old), dual)
        direction = _direction(rule, vectors, chunk)
        moved = dual_update(dual, rule.lr, direction)
        # A dual that underflowed has forgotten its weight, which so stays until the dual moves.
        new = select(moved == dual, old, psi.weight(moved))
        refused = ~(abs(new + 0.0 * direction) <= largest)
        if rarely(any_lane(refused)):
            moved, new = select(refused, dual, moved), select(refused, old, new)
            n_refused = n_refused + _count(team, chunk, refused)
        vectors.dual[chunk] = moved
        vectors.w[chunk] = vectors.seen[chunk] = new
    return not any_lane(n_refused > 0)


@inline
def _step_whole_tensor(team: Team, rule: Rule, largest: Any, vectors: Vectors) -> Any:
    w, seen, dual = vectors.w, vectors.seen, vectors.dual
    if any_lane(team.total(lambda i: _count(team, i, w[i] != seen[i])) > 0):
        rule.psi.fill_dual(w, dual)
    move = Move(dual, rule.lr, Computed(team, lambda i: _direction(rule, vectors, i)))
    zero_or_nan = mirror_step(Iterate(rule.psi, Unconstrained(), dual, seen), move, Held(team, 0.0))
    if any_lane(~(largest_entry(seen) + zero_or_nan <= largest)):
        return False  # As `seen` now differs from w, the next step takes the dual afresh.
    w.copy_from(seen)
    return True


def watchful_step(team: Team, rule: Rule, precision: Precision, addresses: Any) -> Any:
    """Step in place, and return whether all went well. No weight is made infinite or NaN."""

    def view(address: Any, dtype: Any) -> View:
        return team.view(memory_at(address, (team.size,), dtype))

    step = _step_each_weight if rule.psi.separable else _step_whole_tensor
    vectors = Vectors(*map(view, addresses, precision.dtypes, strict=True))
    return step(team, rule, precision.largest, vectors)
