"""Check the arguments of `run` and `run_batch`, and turn them into a plan."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from smdrepro import checks, recording, sampling
from smdrepro.capacity import room_for
from smdrepro.checks import Array
from smdrepro.engine.plan import Plan, per_run
from smdrepro.errors import NoBoundError
from smdrepro.kernels.constraints import Box, Constraint, Unconstrained
from smdrepro.kernels.job import Comparison, Data, Job, State
from smdrepro.kernels.links import IdentityLink, Link
from smdrepro.kernels.losses import HuberLoss, Loss, SquareLoss
from smdrepro.kernels.orders import CYCLIC, SHUFFLE, Order
from smdrepro.kernels.parts import parameter
from smdrepro.kernels.potentials import Euclidean, Potential
from smdrepro.kernels.rows import DenseMatrix, TwoNorm, norm_of_index
from smdrepro.kernels.steps import Algorithm, ExactRule, GradientRule, InterceptRule
from smdrepro.maps import dual_region, starting_dual
from smdrepro.matrices import checked_matrix, require_finite_matrix
from smdrepro.results import BatchResult, Result
from smdrepro.schedules import PowerDecay, checked_schedule


@dataclass
class Request:
    """The arguments as they were passed. `run` documents them."""

    X: Any
    y: ArrayLike
    potential: Potential
    loss: Loss
    step: ArrayLike | str
    schedule: PowerDecay | ArrayLike | None
    n_steps: int | None
    order: str | ArrayLike
    w0: ArrayLike | None
    constraint: Constraint | None
    rng: Any
    link: Link | None
    intercept: bool | float
    tol: float | None
    record: str | Iterable[str] | None
    record_every: int | None
    record_at: ArrayLike | None
    reference: ArrayLike | None
    comparator: ArrayLike | None
    resume: Result | BatchResult | None
    dtype: DTypeLike
    n_runs: int | None = 1
    batched: bool = False
    _batch_sizes: dict[str, int] = field(default_factory=dict)

    def plan(self) -> Plan:
        dtype = checks.precision(self.dtype)
        matrix, size = checked_matrix("X", self.X, dtype, self.batched)
        self._note_batch("X", len(matrix.values) if isinstance(matrix, DenseMatrix) else 1)
        psi = checks.potential(self.potential, "potential")
        region = checks.constraint(self.constraint, psi, size)
        algorithm = self._algorithm(psi, region)
        targets = self._targets(algorithm.loss, matrix.n_rows, dtype)
        order = sampling.checked_order(self.order, matrix.n_rows)
        self._note_batch("order", len(order.table))
        n_steps = order.period
        if self.n_steps is not None:
            n_steps = checks.whole_number("n_steps", self.n_steps, 0)
        steps, start = self._steps(dtype), self._start(algorithm, region, size, dtype)
        names = recording.checked_names(self.record)
        reference = self._reference(names, psi, size, dtype)
        comparison = self._comparison(names, algorithm, region, size, dtype)

        state = self._state(psi, steps, size)
        tolerance = None if self.tol is None else parameter("tol", self.tol, at_least=0)
        if isinstance(algorithm.loss, HuberLoss) and (tolerance or 0) >= algorithm.loss.delta:
            raise ValueError(f"tol must be below the largest slope of {algorithm.loss!r}")
        log = recording.new_log(
            names, self.record_every, self.record_at, tolerance, n_steps, state.dual
        )
        order, steps_before, order_before = self._resumed(order, len(state.dual))
        schedule = checked_schedule(self.schedule, steps_before + n_steps)
        if "bound" in names and isinstance(schedule, np.ndarray) and not schedule.all():
            raise NoBoundError("the regret bound needs every multiplier of schedule to be above 0")
        # A NaN in a row that is visited ends the run, and is diagnosed then at no cost now.
        if order.kind not in (CYCLIC, SHUFFLE) or n_steps < order.period or order_before:
            require_finite_matrix("X", matrix)
        data = Data(matrix, per_run(targets), order)
        job = Job(algorithm, data, state, log, reference, comparison)
        return Plan(job, per_run(start), n_steps, schedule, steps_before, order_before)

    def _note_batch(self, name: str, n_runs: int) -> None:
        if n_runs > 1 and not self.batched:
            raise ValueError(f"{name} has an axis of {n_runs} runs: use run_batch for a batch")
        if n_runs > 1:
            self._batch_sizes[name] = n_runs

    def _vectors(self, name: str, value: Any, length: int, dtype: np.dtype[Any]) -> Array:
        """Shape (1, length), or in a batch perhaps (runs, length)."""
        array = checks.finite_floats(name, value, dtype)
        if array.shape[-1:] != (length,) or array.ndim > 1 + self.batched:
            wanted = f"({length},)" + (f" or (runs, {length})" if self.batched else "")
            raise ValueError(f"{name} must have shape {wanted} to match X, not {array.shape}")
        array = array.reshape(-1, length)
        self._note_batch(name, len(array))
        return array

    def _algorithm(self, psi: Potential, region: Constraint) -> Algorithm:
        loss = checks.part("loss", self.loss, Loss, "SquareLoss()")
        link: Link = IdentityLink()
        if self.link is not None:
            link = checks.part("link", self.link, Link, "TanhLink()")
        rate = (
            int(self.intercept) if isinstance(self.intercept, bool | np.bool_) else self.intercept
        )
        rate = parameter("intercept", rate, at_least=0)
        rule = InterceptRule(rate) if rate else GradientRule()
        if isinstance(self.step, str):
            if self.step != "exact":
                raise ValueError(f"step must be a number or 'exact', not {self.step!r}")
            plain = (SquareLoss, IdentityLink, Unconstrained)
            if (type(loss), type(link), type(region)) != plain or self.intercept:
                raise ValueError(
                    "step='exact' solves each equation xᵀw = y, so it takes no other loss, and no"
                    " link, constraint or intercept"
                )
            rule = ExactRule()
        return Algorithm(psi, loss, link, dual_region(psi, region), rule)

    def _targets(self, loss: Loss, n_rows: int, dtype: np.dtype[Any]) -> Array:
        targets = self._vectors("y", self.y, n_rows, dtype)
        if loss.needs_signs and np.any(np.abs(targets) != 1):
            raise ValueError(f"y must hold only −1 and +1 for {loss!r}: for 0 and 1, pass 2·y − 1")
        return targets

    def _steps(self, dtype: np.dtype[Any]) -> Array:
        steps = checks.finite_floats("step", 1 if isinstance(self.step, str) else self.step, dtype)
        if steps.ndim > self.batched:
            per = "one per run" if self.batched else "use schedule= to vary it"
            raise ValueError(f"step must be a number ({per}), not of shape {steps.shape}")
        if steps.min() <= 0:
            raise ValueError(f"step must be greater than 0, not {steps.min()}")
        self._note_batch("step", steps.size)
        return steps

    def _start(self, algorithm: Algorithm, region: Constraint, size: int, dtype: Any) -> Array:
        psi, box = algorithm.psi, algorithm.constraint
        if self.resume is not None:
            start = self._resumed_dual(psi, size)
        elif self.w0 is not None:
            start = starting_dual(psi, self._vectors("w0", self.w0, size, checks.FLOAT64), region)
        elif psi.minimiser is None:
            raise ValueError(f"w0 is needed, because {psi!r} has no minimiser to start from")
        else:
            start = np.zeros((1, size))  # ∇ψ = 0, whose projection minimises ψ over the set.
        if isinstance(box, Box):  # A sparse step clips only the coordinates that it touches.
            start = np.clip(start, box.lower, box.upper)
        return checks.floats("w0", start, dtype)

    def _resumed_dual(self, psi: Potential, size: int) -> Array:
        if not isinstance(self.resume, Result | BatchResult):
            raise TypeError(f"resume must be the result of an earlier run, not {self.resume!r}")
        if self.w0 is not None:
            raise ValueError("give w0 or resume, not both")
        if np.any(np.nan_to_num(self.resume.intercept)) and not self.intercept:
            raise ValueError("resume comes from a run with an intercept: pass intercept=True")
        dual, earlier = np.atleast_2d(self.resume.dual), self.resume.bookmark.potential
        if earlier != psi:
            raise ValueError(f"resume comes from a run with {earlier!r}, but potential is {psi!r}")
        if dual.ndim != 2 or dual.shape[1] != size:
            raise ValueError(f"resume has {dual.shape[-1]} weights, but X has {size} features")
        if not self.batched and np.isnan(dual).any():
            raise ValueError("resume comes from a run that diverged")
        self._note_batch("resume", len(dual))
        return dual

    def _resumed(self, order: Order, n_runs: int) -> tuple[Order, int, int]:
        """The order with its keys, and how far the schedule and the order have already gone."""
        order = sampling.with_keys(order, self.rng, n_runs)
        if self.resume is None:
            return order, 0, 0
        _, n_steps, n_passes, position, period, keys = self.resume.bookmark
        reusable = keys is not None and len(keys) == n_runs
        if reusable and sampling.is_random(order) and self.rng is None:
            order = order._replace(table=keys)
        if position and period != order.period:  # Other data: start a fresh pass.
            n_passes, position = n_passes + 1, 0
        return order, n_steps, n_passes * order.period + position

    def _reference(self, names: set[str], psi: Potential, size: int, dtype: Any) -> Any:
        if ("divergence" in names) != (self.reference is not None):
            raise ValueError("record='divergence' and reference= go together: give both")
        if self.reference is None:
            return None
        reference = self._vectors("reference", self.reference, size, dtype)
        checks.require_in_domain("reference", reference, psi)
        return per_run(reference)

    def _comparison(
        self, names: set[str], algorithm: Algorithm, region: Constraint, size: int, dtype: Any
    ) -> Comparison | None:
        """The comparator is left as None if it is to be found in hindsight."""
        if "regret" not in names:
            if self.comparator is not None:
                raise ValueError("comparator needs record='regret' or 'bound'")
            return None
        if self.intercept:
            raise ValueError("record='regret' takes no intercept: add a column of ones to X")
        linear = type(algorithm.link) is IdentityLink
        comparator: Any = None
        if self.comparator is not None:
            comparator = per_run(self._vectors("comparator", self.comparator, size, dtype))
            checks.require_in_set("comparator", comparator.values, algorithm.psi, region)
        elif not linear:
            raise ValueError("comparator is needed with a link, whose loss need not be convex")
        if "bound" not in names:
            return Comparison(comparator, TwoNorm(), 1.0)
        if not linear or type(algorithm.rule) is ExactRule:
            raise NoBoundError("the regret bound holds for neither a link nor step='exact'")
        convexity = recording.strong_convexity(algorithm.psi, region, size)
        return Comparison(comparator, norm_of_index(convexity.dual_norm), convexity.modulus)

    def _state(self, psi: Potential, steps: Array, size: int) -> State:
        sizes = self._batch_sizes
        if self.n_runs is not None:
            sizes["n_runs"] = checks.whole_number("n_runs", self.n_runs, 1)
        if len(set(sizes.values())) > 1:
            found = ", ".join(f"{name} has {count}" for name, count in sizes.items())
            raise ValueError(f"the numbers of runs differ: {found}")
        n_runs, dtype = max(sizes.values(), default=1), steps.dtype
        with room_for("the weights", 2 * n_runs * size * dtype.itemsize, "lower n_runs"):
            dual = np.empty((n_runs, size), dtype)
            primal = dual if type(psi) is Euclidean else np.empty_like(dual)
        earlier = 0.0 if self.resume is None else self.resume.intercept
        steps, intercept = np.full(n_runs, steps), np.full(n_runs, earlier, dtype)
        return State(dual, primal, steps, intercept, np.zeros((n_runs, 2), np.int64))
