"""Stochastic mirror descent on the model f(x, w) = g(xᵀw): one run, or many at once."""

import warnings

from smdrepro.engine.on_cpu import run_on_cpu
from smdrepro.engine.on_cuda import OnCuda
from smdrepro.engine.outcome import carry_out
from smdrepro.engine.plan import Engine
from smdrepro.errors import DivergenceError, DivergenceWarning
from smdrepro.inputs import checks
from smdrepro.inputs.arguments import BatchArguments, RunArguments, taking
from smdrepro.inputs.request import checked_request
from smdrepro.results import BatchResult, Result, collect, placed


@taking(RunArguments)
def run(given: RunArguments) -> Result:
    """Iterate ∇ψ(w_t) = ∇ψ(w_{t−1}) − η_t ∇ℓ(g(xᵢᵀw_{t−1}), yᵢ), then project onto the set.

    The data:
        X: (n, d) array, memory map or SciPy sparse matrix. Or a `GaussianStream`, without y.
        y: (n,) targets.
        order: "cyclic" (the default), "shuffle" (anew each pass), "iid", or row indices.
        rng: A seed or generator, for a random order or a stream.

    The algorithm:
        potential, loss, link, constraint: ψ, ℓ, g and the set.
        step: η. By default 0.01, or less if that is not stable on the data. "exact" projects
            onto each sample's equation (Bregman–Kaczmarz).
        schedule: `PowerDecay`, `AdaGradNorm`, or a multiplier of `step` for each step.
        batch_size: Each step takes the mean gradient of so many samples.
        momentum: β in m ← β m + g, z ← z − η m.
        dual_averaging: Step from the start along the sum of all gradients so far.
        intercept: Also learn b in g(xᵀw + b), by Euclidean steps. A number scales them.
        dtype: The precision of the arithmetic, float64 or float32.

    The start and the end:
        w0: Defaults to the minimiser of ψ over the set.
        resume: An earlier result, whose state and settings this run continues.
        n_steps: The most updates to make. Defaults to one pass.
        tol: Stop after a pass once every row is fitted to within this.
        progress: Show a progress bar.

    The records, which become `result.history`:
        record: Names of `History`'s fields.
        record_every: Record at the start, after each so many steps (default 1), and at the end.
        record_at: Record after these numbers of steps instead.
        reference: The point to which "divergence" and "squared_error" are measured.
        comparator: The point against which "regret" is measured. Defaults to the best fixed
            point in hindsight, or to the best for a stream's population.
        continue_records: With `resume`, go on with the earlier run's sums and step numbers.

    Raises:
        DivergenceError: The iterates blew up.

    >>> run([[1, 0], [1, 1]], [1, 2], step=0.5).w
    array([1.25, 0.75])
    """
    return only_run(given)


def only_run(given: RunArguments) -> Result:
    batch = results_of(given)
    taken = int(batch.n_steps[0])
    if batch.diverged[0]:
        if isinstance(given.step, str):
            raise DivergenceError(taken, "no weights in the potential's domain fit that sample")
        raise DivergenceError(taken)
    history = batch.history and batch.history.of_run(0, batch.bookmark.n_recorded_steps[0])  # type: ignore[index]
    bias, converged = float(batch.intercept[0]), bool(batch.converged[0])
    return Result(batch.w[0], batch.dual[0], bias, taken, converged, history, batch.bookmark)


@taking(BatchArguments)
def run_batch(given: BatchArguments) -> BatchResult:
    """Many independent runs, with the keywords of `run`.

    Each of `X`, `y`, `step`, `momentum`, `w0`, `order`, `reference`, `comparator` and an array
    `schedule` may have a leading axis of runs. So may a part or a stream, as a list of objects of
    one class. Each run draws its own random order. A run that diverges is marked in `diverged`,
    with one warning for the batch. A run's records are NaN after it ends.

    Args:
        n_runs: The number of replicates, if no argument has an axis of runs.
        summarise: Keep only the records' mean and standard deviation over the runs.
        device: "cpu", which uses all cores, "cuda", or a card such as "cuda:1".
        keep_on_device: Leave `w`, `dual` and the records on the GPU, for PyTorch or CuPy.
        executor: Spread the runs over this executor's workers, each using `device`.

    >>> run_batch([[1.0]], [1.0], step=[0.25, 0.5]).w
    array([[0.25],
           [0.5 ]])
    """
    batch = results_of(given)
    if count := batch.n_diverged:
        message = f"{count} of {len(batch.w)} runs diverged and have NaN weights: see .diverged"
        warnings.warn(message, DivergenceWarning, stacklevel=3)
    return batch


def _engine(given: BatchArguments) -> Engine:
    engine: Engine = run_on_cpu
    is_remote = given.executor is not None
    if not isinstance(given.device, str) or given.device != "cpu":
        engine = OnCuda.named(given.device, is_remote)
        for name, value in vars(given).items():  # These are checked on the host.
            if name != "X" and hasattr(value, "__cuda_array_interface__"):
                setattr(given, name, checks.real_array(name, value))
    if checks.flag("keep_on_device", given.keep_on_device) and (is_remote or engine is run_on_cpu):
        raise ValueError("keep_on_device needs device='cuda', and no executor")
    if given.executor is None:
        return engine
    from smdrepro.engine.on_executor import through

    return through(given.executor, engine)


def results_of(given: RunArguments) -> BatchResult:
    """Check, plan, run and collect. It neither raises nor warns if a run diverges."""
    engine: Engine = run_on_cpu
    summarise = False
    if isinstance(given, BatchArguments):
        engine, summarise = _engine(given), checks.flag("summarise", given.summarise)
    request = checked_request(given)
    plan = request.plan
    if summarise and not plan.job.records:
        raise ValueError("summarise needs record= to say what to summarise")
    if not given.progress:
        outcome = carry_out(plan, engine, lambda n: None, request.may_cut_steps, summarise)
    else:
        from tqdm.auto import tqdm

        with tqdm(total=plan.n_runs * plan.n_steps, unit="step", unit_scale=True) as bar:
            outcome = carry_out(plan, engine, bar.update, request.may_cut_steps, summarise)
    batch = collect(request, outcome)
    if not isinstance(engine, OnCuda):
        return batch
    return placed(batch, engine.card_for(plan) if getattr(given, "keep_on_device", False) else None)
