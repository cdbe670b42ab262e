"""Stochastic mirror descent on the model f(x, w) = g(xᵀw): one run, or many at once."""

import warnings
from collections.abc import Iterable
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from smdrepro import sampling
from smdrepro.engine.on_cpu import run_on_cpu
from smdrepro.engine.on_cuda import run_on_cuda
from smdrepro.engine.plan import Engine, Plan, per_run
from smdrepro.errors import DivergenceError, DivergenceWarning
from smdrepro.kernels.constraints import Constraint, Unconstrained
from smdrepro.kernels.job import CONVERGED, DIVERGED, RUNNING, UNWANTED
from smdrepro.kernels.links import Link
from smdrepro.kernels.losses import Loss, SquareLoss
from smdrepro.kernels.potentials import Euclidean, Potential
from smdrepro.kernels.rows import SparseMatrix
from smdrepro.maps import clip_to_box
from smdrepro.matrices import as_scipy_or_numpy, require_finite_matrix
from smdrepro.recording import history_of
from smdrepro.request import Request
from smdrepro.results import BatchResult, Bookmark, Result
from smdrepro.schedules import PowerDecay


def run(
    X: Any,
    y: ArrayLike,
    *,
    potential: Potential = Euclidean(),
    loss: Loss = SquareLoss(),
    step: float | str = 0.01,
    schedule: PowerDecay | ArrayLike | None = None,
    n_steps: int | None = None,
    order: str | ArrayLike = "cyclic",
    w0: ArrayLike | None = None,
    constraint: Constraint | None = None,
    rng: Any = None,
    link: Link | None = None,
    intercept: bool | float = False,
    tol: float | None = None,
    record: str | Iterable[str] | None = None,
    record_every: int | None = None,
    record_at: ArrayLike | None = None,
    reference: ArrayLike | None = None,
    comparator: ArrayLike | None = None,
    resume: Result | None = None,
    dtype: DTypeLike = np.float64,
    progress: bool = False,
) -> Result:
    """Iterate ∇ψ(w_t) = ∇ψ(w_{t−1}) − η_t ∇ℓ(g(xᵢᵀw_{t−1}), yᵢ), then project onto the set.

    Args:
        X: (n, d) array, memory map or SciPy sparse matrix.
        y: (n,) targets.
        step: η, or "exact" to project onto each sample's equation (Bregman–Kaczmarz).
        schedule: `PowerDecay`, or a multiplier of `step` for each step.
        n_steps: Defaults to one pass.
        order: "cyclic", "shuffle" (anew each pass), "iid", or row indices, repeated as needed.
        w0: Defaults to the minimiser of ψ over the set.
        rng: A seed or generator for the random orders.
        link: g. Defaults to the identity.
        intercept: Also learn b in g(xᵀw + b), by plain SGD. A number scales its step.
        tol: Stop after a pass once the loss's slope is at most this on every row. For the
            square loss the slope is the residual.
        record: Names of `History`'s fields, to be returned as `result.history`.
        record_every: Record at the start, after each so many steps (default 1), and at the end.
        record_at: Record after these numbers of steps instead.
        reference: The point to which "divergence" is measured.
        comparator: The point against which "regret" is measured. Defaults to the best fixed
            point in hindsight.
        resume: An earlier result, whose dual state, schedule and order this run continues.
        dtype: The precision of the arithmetic, float64 or float32.
        progress: Show a progress bar.

    Raises:
        DivergenceError: The iterates overflowed.

    >>> run([[1, 0], [1, 1]], [1, 2], step=0.5).w
    array([1.25, 0.75])
    """
    arguments = dict(locals())
    del arguments["progress"]
    batch = _carry_out(Request(**arguments), run_on_cpu, progress)
    taken = int(batch.n_steps[0])
    if batch.diverged[0]:
        if isinstance(step, str):
            raise DivergenceError(taken, "no weights in the potential's domain fit that sample")
        raise DivergenceError(taken)
    history = batch.history and batch.history.of_run(0, taken)
    bias, converged = float(batch.intercept[0]), bool(batch.converged[0])
    return Result(batch.w[0], batch.dual[0], bias, taken, converged, history, batch.bookmark)


def run_batch(
    X: Any,
    y: ArrayLike,
    *,
    potential: Potential = Euclidean(),
    loss: Loss = SquareLoss(),
    step: ArrayLike | str = 0.01,
    schedule: PowerDecay | ArrayLike | None = None,
    n_steps: int | None = None,
    order: str | ArrayLike = "cyclic",
    w0: ArrayLike | None = None,
    constraint: Constraint | None = None,
    rng: Any = None,
    link: Link | None = None,
    intercept: bool | float = False,
    tol: float | None = None,
    record: str | Iterable[str] | None = None,
    record_every: int | None = None,
    record_at: ArrayLike | None = None,
    reference: ArrayLike | None = None,
    comparator: ArrayLike | None = None,
    resume: Result | BatchResult | None = None,
    dtype: DTypeLike = np.float64,
    progress: bool = False,
    n_runs: int | None = None,
    device: str = "cpu",
    executor: Executor | None = None,
) -> BatchResult:
    """Many independent runs, with the keywords of `run`.

    Each of `X`, `y`, `step`, `w0`, `order`, `reference` and `comparator` may have a leading axis
    of runs. Each run draws its own random order. A run that diverges is marked in `diverged`,
    with one warning for the batch. A run's records are NaN after it ends.

    Args:
        n_runs: The number of replicates, if no argument has an axis of runs.
        device: "cpu", which uses all cores, or "cuda".
        executor: Spread the runs over this executor's workers, each using `device`.

    >>> run_batch([[1.0]], [1.0], step=[0.25, 0.5]).w
    array([[0.25],
           [0.5 ]])
    """
    arguments = dict(locals())
    for name in ("progress", "device", "executor"):
        del arguments[name]
    batch = _carry_out(Request(**arguments, batched=True), _engine(device, executor), progress)
    if count := np.count_nonzero(batch.diverged):
        message = f"{count} of {len(batch.w)} runs diverged and have NaN weights: see .diverged"
        warnings.warn(message, DivergenceWarning, stacklevel=2)
    return batch


def _engine(device: str, executor: Executor | None) -> Engine:
    engine: Engine = run_on_cpu
    if not isinstance(device, str) or device not in ("cpu", "cuda"):
        raise ValueError(f"device must be 'cpu' or 'cuda', not {device!r}")
    if device == "cuda":
        engine = run_on_cuda
    if executor is None:
        return engine
    from smdrepro.engine.on_executor import through

    return through(executor, engine)


def _carry_out(request: Request, engine: Engine, progress: bool) -> BatchResult:
    plan, region = request.plan(), request.constraint or Unconstrained()
    if plan.job.comparison is not None and plan.job.comparison.comparator is None:
        plan = _with_best_comparator(plan, region)
    if progress:
        from tqdm.auto import tqdm

        with tqdm(total=plan.n_runs * plan.n_steps, unit="step", unit_scale=True) as bar:
            engine(plan, bar.update)
    else:
        engine(plan, lambda n_steps: None)
    return _collect(plan, region)


def _with_best_comparator(plan: Plan, region: Constraint) -> Plan:
    from smdrepro.hindsight import best_fixed_point

    job = plan.job
    matrix, targets, order = job.data
    assert job.comparison is not None
    require_finite_matrix("X", matrix)
    alike = not any(getattr(part, "run_stride", 0) for part in job.data)
    points = np.empty((1 if alike else plan.n_runs, plan.size), job.state.dual.dtype)
    for run, point in enumerate(points):
        X = as_scipy_or_numpy(matrix, run, plan.size)
        y = targets.values[run if targets.run_stride else 0]
        counts = sampling.visit_counts(order, run, plan.order_before, plan.n_steps, len(y))
        point[:] = best_fixed_point(X, y, counts, job.algorithm.loss, job.algorithm.psi, region)
    comparison = job.comparison._replace(comparator=per_run(points))
    return replace(plan, job=job._replace(comparison=comparison))


def _mark_overflows(plan: Plan) -> None:
    """The loop watches the activations. Find what can overflow without showing in them."""
    state, log = plan.job.state, plan.job.log
    how, when = state.ending.T
    when[how == RUNNING] = plan.n_steps
    if isinstance(plan.job.data.matrix, SparseMatrix):
        how[~np.isfinite(state.primal).all(axis=1)] = DIVERGED
    if log is None:
        return
    for slot in {log.slots.loss, log.slots.online_loss, log.slots.regret} - {UNWANTED}:
        finite = np.isfinite(log.curves[:, slot])
        if not finite.all():
            first = log.times[finite.argmin(axis=1)]
            broken = ~finite.all(axis=1) & (first <= when)
            how[broken], when[broken] = DIVERGED, first[broken]


def _collect(plan: Plan, region: Constraint) -> BatchResult:
    job = plan.job
    dual, w, _, intercept, ending = job.state
    _mark_overflows(plan)
    how, when = ending.T
    diverged, n_steps = how == DIVERGED, when.copy()
    if diverged.any():
        require_finite_matrix("X", job.data.matrix)
        w[diverged] = dual[diverged] = intercept[diverged] = np.nan
    comparator = None if job.comparison is None else job.comparison.comparator.values
    history = history_of(job.log, n_steps - diverged, comparator)
    if job.log is not None:
        clip_to_box(job.log.paths, region)
    order, taken = job.data.order, int(n_steps.max())
    bookmark = Bookmark(
        job.algorithm.psi,
        plan.steps_before + taken,
        *divmod(plan.order_before + taken, order.period),
        order.period,
        order.table if sampling.is_random(order) else None,
    )
    w, converged = clip_to_box(w, region), how == CONVERGED
    return BatchResult(w, dual, intercept, n_steps, converged, diverged, history, bookmark)
