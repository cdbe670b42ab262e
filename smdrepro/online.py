"""Online mirror descent: on gradients that arrive one by one, or on a given sequence of them."""

import copy
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from smdrepro.engine.threads import PIECE, map_pieces
from smdrepro.errors import DivergenceError, NoBoundError
from smdrepro.inputs import checks
from smdrepro.inputs.algorithm import checked_schedules, convexity_on
from smdrepro.inputs.arguments import BatchArguments
from smdrepro.inputs.axes import RunAxis, is_list_of_parts
from smdrepro.inputs.checks import Array
from smdrepro.inputs.start import require_start
from smdrepro.kernels import single_maps
from smdrepro.maps import can_split, mirror_map
from smdrepro.parts.base import parameter
from smdrepro.parts.constraints.base import Constraint
from smdrepro.parts.losses.linear import LinearLoss
from smdrepro.parts.potentials.base import Potential
from smdrepro.parts.potentials.euclidean import Euclidean
from smdrepro.parts.schedules import Schedule
from smdrepro.runs import only_run, run_batch
from smdrepro.simd.jit import quick_kernel

_step = quick_kernel(single_maps.dual_step_rows, 2)
_UNSTORED = "_spares", "_splits", "_copies_of_w"


def _own_schedule(value: Any) -> Schedule | None:
    return next(iter(checked_schedules(copy.copy(value), RunAxis(False))), None)


class Learner:
    """Mirror descent on any model: read `w`, work out a gradient, and pass it to `update`.

    `w0` may have any shape, and counts as one vector. With `n_runs`, there are so many independent
    games: `w0` is a vector for all or has a leading axis of games, `w` and each gradient have that
    axis, and `step` may have it. The state is the dual variable.

    >>> learner = Learner(smd.Euclidean(), [1.0, 2.0], 0.5)
    >>> learner.update([1.0, -1.0])
    >>> learner.w
    array([0.5, 2.5])
    """

    def __init__(
        self,
        psi: Potential,
        w0: ArrayLike,
        step: ArrayLike,
        schedule: Schedule | ArrayLike | None = None,
        constraint: Constraint | None = None,
        *,
        dual_averaging: bool = False,
        n_runs: int | None = None,
    ) -> None:
        self._psi, start = checks.potential(psi), checks.floats("w0", w0)
        self._n_runs = n_runs if n_runs is None else checks.whole_number("n_runs", n_runs, 1)
        if self._n_runs:
            start = np.tile(start, (self._n_runs, 1)) if start.ndim < 2 else start
            if len(start) != self._n_runs:
                raise ValueError(f"w0 has {len(start)} games, but n_runs is {n_runs}")
        self._shape, self._size = start.shape, start.size // (self._n_runs or 1)
        self._region = checks.constraint(constraint, psi, self._size)
        self.step, self.n_steps = step, 0
        self._schedule = _own_schedule(schedule)
        rows = start.reshape(-1, self._size)
        require_start(psi, self._region, rows)
        self._dual = mirror_map(psi, rows).ravel()
        self._w = self._dual if self._w_is_dual else start.flatten()
        self._squares = np.zeros(len(rows))  # Σ ‖g‖², for a schedule that adapts.
        self._origin = self._gradient_sum = None
        if checks.flag("dual_averaging", dual_averaging):
            self._origin, self._gradient_sum = self._dual.copy(), np.zeros(start.size)
        self._make_spares()

    @property
    def _w_is_dual(self) -> bool:
        return self._psi.is_euclidean and self._region.is_box

    def _make_spares(self) -> None:
        """An update writes to these and swaps on success, so a bad gradient changes nothing."""
        dual = np.empty_like(self._dual)
        self._spares = dual, dual if self._w_is_dual else np.empty_like(dual)
        self._copies_of_w: list[Array] = []  # The update's pass makes one far more cheaply.
        self._splits = (
            not self._n_runs and self._size > PIECE and can_split(self._psi, self._region)
        )

    def __getstate__(self) -> dict[str, Any]:
        state = {name: x for name, x in vars(self).items() if name not in _UNSTORED}
        return state | {"_schedule": self._schedule and self._schedule.as_given()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._schedule = _own_schedule(self._schedule)
        self._make_spares()

    @property
    def step(self) -> Any:
        """The step size, before the schedule's multiplier. It can be set."""
        return self._steps.copy() if self._n_runs else float(self._steps[0])

    @step.setter
    def step(self, value: ArrayLike) -> None:
        self._steps = self._checked_steps(value)
        if not self._steps.all():
            raise ValueError("step must be greater than 0")

    def _checked_steps(self, value: Any) -> Array:
        if not self._n_runs:
            return np.array([parameter("step", value, at_least=0)])
        steps = checks.finite_floats("step", value)
        if steps.shape not in ((), (self._n_runs,)) or steps.min() < 0:
            raise ValueError(f"step must be a number ≥ 0, or one for each of {self._n_runs} games")
        return np.full(self._n_runs, steps)

    @property
    def w(self) -> Array:
        """A copy of the current weights."""
        if self._copies_of_w:
            return self._copies_of_w.pop().reshape(self._shape)
        if not self._splits:
            return self._w.reshape(self._shape).copy()
        w = np.empty_like(self._w)
        map_pieces(np.copyto, (), w, self._w)
        return w.reshape(self._shape)

    @property
    def dual(self) -> Array:
        """A copy of the dual variable z = ∇ψ(w)."""
        return self._dual.reshape(self._shape).copy()

    def _scheduled(self, schedule: Schedule, grad: Array) -> tuple[Array, Array]:
        """This update's step sizes, and the sums of squares after it."""
        squares, t = self._squares, self.n_steps + 1
        if schedule.length is not None and t > schedule.length:
            raise ValueError(f"schedule has only {schedule.length} multipliers, and all are used")
        if schedule.adapts:
            convexity = convexity_on(self._psi, self._region, self._size)
            index = convexity.dual_norm if convexity else 2
            with np.errstate(all="ignore"):
                rows = np.abs(grad).reshape(-1, self._size)
                peaks = rows.max(axis=1)  # The unit in which a high power cannot overflow.
                shares = rows / np.where(peaks > 0, peaks, 1)[:, None]
                squares = squares + (peaks * np.linalg.norm(shares, index, axis=1)) ** 2
        return self._steps * schedule.multiplier(t, squares, 0), squares

    def update(self, grad: ArrayLike, step: ArrayLike | None = None) -> None:
        """Take one step, of size `step` if given. If it raises, the learner is as it was."""
        grad = checks.floats("grad", grad)
        if grad.shape != self._shape:
            raise ValueError(f"grad must have the shape of w, {self._shape}, not {grad.shape}")
        steps, squares = self._steps, self._squares
        if self._schedule is not None:
            steps, squares = self._scheduled(self._schedule, grad)
        if step is not None:
            steps = self._checked_steps(step)
        origin, direction = self._dual, grad.ravel()
        if self._origin is not None:
            origin, direction = self._origin, self._gradient_sum + direction
        copies = [np.empty(self._size)] if self._splits and self._w_is_dual else []
        if self._splits:
            fixed, (dual, w) = (self._psi, self._region, 0, steps), self._spares
            vectors = origin, direction, dual, copies[0] if copies else w
            ordinary = all(map_pieces(_step, fixed, *vectors, cost=self._psi.cost))
        else:
            ordinary = _step(
                self._psi, self._region, self._size, steps, origin, direction, *self._spares
            )
        if not ordinary:
            checks.require_finite("grad", grad)
            raise DivergenceError(self.n_steps + 1)
        self._spares, (self._dual, self._w) = (self._dual, self._w), self._spares
        self._squares, self.n_steps, self._copies_of_w = squares, self.n_steps + 1, copies
        if self._origin is not None:
            self._gradient_sum = direction


@dataclass(frozen=True)
class RegretTrack:
    """Entry t − 1 of `regret` and of `bound` covers rounds 1 to t, after any axis of games."""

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


def regret(
    gradients: ArrayLike,
    *,
    potential: Potential | Sequence[Potential] = Euclidean(),
    constraint: Constraint | Sequence[Constraint] | None = None,
    step: ArrayLike = 0.1,
    schedule: Schedule | Sequence[Schedule] | ArrayLike | None = None,
    momentum: ArrayLike = 0.0,
    dual_averaging: bool = False,
    w0: ArrayLike | None = None,
    comparator: ArrayLike | None = None,
    keep_iterates: bool = False,
    device: str = "cpu",
    executor: Executor | None = None,
) -> RegretTrack:
    """Play mirror descent against the linear losses f_t(w) = ⟨gradients[t], w⟩.

    The regret is Σ f_t(w_t) − f_t(u), where the comparator u defaults to the best fixed point for
    the whole sequence. If ψ is λ-strongly convex on the set, the bound is

        D(u, w_1) / η + η Σ ‖∇_t‖²_* / 2λ             for a constant step, and
        max_t D(u, w_t) / η_T + Σ η_t ‖∇_t‖²_* / 2λ   for decreasing steps.

    This is Abernethy's Theorem 13.7, corrected to bound the plain regret. Dual averaging has

        D(u, w_1) / η_T + Σ η_{t−1} ‖∇_t‖²_* / 2λ.

    `gradients` has shape (rounds, d), or (games, rounds, d) for independent games. The other
    keywords are those of `run_batch`, and may have an axis of games as they may there.

    >>> track = regret(np.ones((100, 1)), constraint=smd.Box(-1, 1), step=0.01)
    >>> print(f"{track.regret[-1]:.1f} ≤ {track.bound[-1]:.1f}")
    50.5 ≤ 50.5
    """
    gradients = checks.floats("gradients", gradients)
    if gradients.ndim not in (2, 3):
        raise ValueError(
            "gradients must have shape (rounds, features) or (games, rounds, features), not"
            f" {gradients.shape}"
        )
    if step is None or isinstance(step, str):
        raise TypeError(f"step must be a real number, not {step!r}")
    options: dict[str, Any] = dict(potential=potential, constraint=constraint, schedule=schedule)
    options |= dict(w0=w0, comparator=comparator)
    is_batch = (
        any(map(is_list_of_parts, options.values()))
        or max(gradients.ndim - 2, np.ndim(step), np.ndim(momentum)) > 0
        or max(np.ndim(options[name]) for name in ("w0", "comparator", "schedule")) > 1
    )
    options |= dict(step=step, momentum=momentum, dual_averaging=dual_averaging)
    options |= dict(loss=LinearLoss(), device=device, executor=executor)

    def play(name: str) -> Any:
        names = [name, "iterates"] if keep_iterates else name
        targets = np.zeros(gradients.shape[-2])
        if is_batch:
            return run_batch(gradients, targets, record=names, **options)
        return only_run(BatchArguments(gradients, targets, record=names, **options))

    try:
        try:
            result = play("bound")
            bound = result.history.bound[..., 1:]
        except NoBoundError as reason:
            result, bound = play("regret"), str(reason)
    except ValueError:
        checks.require_finite("gradients", gradients)  # To name them as the caller does.
        raise
    history = result.history
    return RegretTrack(
        history.regret[..., 1:], history.comparator, result.w, history.iterates, bound
    )
