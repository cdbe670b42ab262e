"""Online mirror descent: on gradients that arrive one by one, or on a given sequence of them."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from smdrepro import checks
from smdrepro.checks import Array
from smdrepro.engine.threads import PIECE, map_pieces
from smdrepro.errors import DivergenceError, NoBoundError
from smdrepro.kernels import pointwise
from smdrepro.kernels.constraints import Constraint
from smdrepro.kernels.jit import kernel_for_parts
from smdrepro.kernels.losses import LinearLoss
from smdrepro.kernels.parts import parameter
from smdrepro.kernels.potentials import Euclidean, Potential
from smdrepro.maps import can_split, clip_to_box, dual_region, starting_dual
from smdrepro.runs import run
from smdrepro.schedules import PowerDecay, checked_schedule, multiplier

_step = kernel_for_parts(pointwise.dual_step, 2)


class Learner:
    """Mirror descent on any model: read `w`, work out a gradient, and pass it to `update`.

    `w0` may have any shape, and counts as one vector. The state is the dual variable.

    >>> learner = Learner(Euclidean(), [1.0, 2.0], 0.5)
    >>> learner.update([1.0, -1.0])
    >>> learner.w
    array([0.5, 2.5])
    """

    def __init__(
        self,
        psi: Potential,
        w0: ArrayLike,
        step: float,
        schedule: PowerDecay | ArrayLike | None = None,
        constraint: Constraint | None = None,
    ) -> None:
        self._psi, start = checks.potential(psi), checks.floats("w0", w0)
        self._step, self._schedule = parameter("step", step, above=0), checked_schedule(schedule)
        self._region = checks.constraint(constraint, psi, start.size)
        self._dual_region = dual_region(psi, self._region)
        self._shape, self._w = start.shape, start.flatten()
        self._dual = starting_dual(psi, self._w, self._region).copy()
        # An update writes here and swaps on success, so a bad gradient changes nothing.
        self._next_dual, self._next_w = np.empty_like(self._w), np.empty_like(self._w)
        if type(psi) is Euclidean:  # Its w is its dual, and is stored once.
            self._w, self._next_w = self._dual, self._next_dual
        self._split = start.size > PIECE and can_split(psi, self._region)
        self.n_steps = 0

    @property
    def w(self) -> Array:
        """A copy of the current weights."""
        w = clip_to_box(self._w.copy(), self._region)
        return w if w.shape == self._shape else w.reshape(self._shape)

    @property
    def dual(self) -> Array:
        """A copy of the dual variable z = ∇ψ(w)."""
        return self._dual.reshape(self._shape).copy()

    def update(self, grad: ArrayLike) -> None:
        """Take one step. If it raises, the learner is as it was."""
        grad = checks.floats("grad", grad)
        if grad.shape != self._shape:
            raise ValueError(f"grad must have the shape of w, {self._shape}, not {grad.shape}")
        eta = self._step * multiplier(self._schedule, self.n_steps + 1)
        dual, w = self._next_dual, self._next_w
        given = self._psi, self._dual_region, eta, self._dual, grad.ravel(), dual, w
        if not (all(map_pieces(_step, given[:3], *given[3:])) if self._split else _step(*given)):
            checks.require_finite("grad", grad)
            raise DivergenceError(self.n_steps + 1)
        self._dual, self._next_dual, self._w, self._next_w = dual, self._dual, w, self._w
        self.n_steps += 1


@dataclass(frozen=True)
class RegretTrack:
    """Entry t − 1 of `regret` and of `bound` covers rounds 1 to t."""

    regret: Array
    comparator: Array
    w: Array  # After the last round.
    iterates: Any  # With `keep_iterates`, the (T + 1, d) points from the start to `w`.
    _bound: Array | str = field(repr=False)

    @property
    def bound(self) -> Array:
        """Raises `NoBoundError`, with the reason, where the theorem does not apply."""
        if isinstance(self._bound, str):
            raise NoBoundError(self._bound)
        return self._bound


def _best_for_linear_losses(
    gradients: Array, psi: Potential, region: Constraint, w0: Array | None
) -> Array:
    with np.errstate(all="ignore"):
        # NumPy adds up long rows far quicker than short ones, so join the rounds into strips.
        size, strip = gradients.shape[1], max(512 // gradients.shape[1], 1)
        joined, rest = np.split(gradients, [len(gradients) // strip * strip])
        total = joined.reshape(-1, strip * size).sum(0).reshape(strip, size).sum(0) + rest.sum(0)
    if not np.isfinite(total).all():
        checks.require_finite("gradients", gradients)
        raise OverflowError("the sum of gradients is beyond the floating-point range")
    tie = np.full(size, psi.minimiser or 0.0) if w0 is None else w0
    best = region.linear_minimiser(total, clip_to_box(tie.copy(), region))
    best = best.clip(psi.lowest, psi.highest)
    if not np.isfinite(best).all():
        raise ValueError(
            f"comparator is needed, or a bounded constraint: on {region!r} the total loss has no"
            " minimum"
        )
    return best


def regret(
    gradients: ArrayLike,
    *,
    potential: Potential = Euclidean(),
    constraint: Constraint | None = None,
    step: float = 0.1,
    schedule: PowerDecay | ArrayLike | None = None,
    w0: ArrayLike | None = None,
    comparator: ArrayLike | None = None,
    keep_iterates: bool = False,
) -> RegretTrack:
    """Play mirror descent against the linear losses f_t(w) = ⟨gradients[t], w⟩.

    The regret is Σ f_t(w_t) − f_t(u), where the comparator u defaults to the best fixed point for
    the whole sequence. If ψ is λ-strongly convex on the set, the bound is

        D(u, w_1) / η + η Σ ‖∇_t‖²_* / 2λ             for a constant step, and
        max_t D(u, w_t) / η_T + Σ η_t ‖∇_t‖²_* / 2λ   for decreasing steps.

    This is Abernethy's Theorem 13.7, corrected to bound the plain regret.

    >>> from smdrepro import Box
    >>> track = regret(np.ones((100, 1)), constraint=Box(-1, 1), step=0.01)
    >>> print(f"{track.regret[-1]:.1f} ≤ {track.bound[-1]:.1f}")
    50.5 ≤ 50.5
    """
    psi, gradients = checks.potential(potential, "potential"), checks.floats("gradients", gradients)
    if gradients.ndim != 2:
        raise ValueError(f"gradients must have shape (rounds, features), not {gradients.shape}")
    region = checks.constraint(constraint, psi, gradients.shape[1])
    if w0 is not None:
        w0 = checks.finite_floats("w0", w0)
        if w0.shape != gradients.shape[1:]:
            raise ValueError(f"w0 must have shape {gradients.shape[1:]}, not {w0.shape}")
    if comparator is None:
        comparator = _best_for_linear_losses(gradients, psi, region, w0)
    else:
        checks.require_finite("gradients", gradients)

    def play(*names: str) -> Any:
        return run(
            gradients,
            np.zeros(len(gradients)),
            potential=psi,
            loss=LinearLoss(),
            step=parameter("step", step, above=0),
            schedule=schedule,
            w0=w0,
            constraint=region,
            comparator=comparator,
            record=(*names, "iterates") if keep_iterates else names,
        )

    try:
        result = play("bound")
        bound = result.history.bound[1:]
    except NoBoundError as reason:
        result, bound = play("regret"), str(reason)
    history = result.history
    return RegretTrack(history.regret[1:], history.comparator, result.w, history.iterates, bound)
