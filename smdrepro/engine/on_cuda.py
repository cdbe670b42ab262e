"""Carry out a plan on an NVIDIA GPU."""

import functools
import importlib
import importlib.util
import threading
import warnings
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numba

from smdrepro.checks import Array
from smdrepro.engine.gpu_memory import KEPT_BYTES, Arena, Marshaller, Workspace, fault_in
from smdrepro.engine.plan import Plan, Report, arrays_in, map_leaves
from smdrepro.errors import DeviceError
from smdrepro.kernels.jit import (
    compile_with_cache,
    is_cacheable,
    named_for_cache,
    signature_of,
    variant_of,
)
from smdrepro.kernels.job import Job, Span
from smdrepro.kernels.rows import SparseMatrix

_WORK_PER_LAUNCH = 2**35  # Coordinates visited: well under a second.
_FEWEST_BUSY_RUNS = 1024  # Fewer leave part of the card idle, and take no less time.
_LONGEST_SPAN = 2**16
_USABLE_SHARE = 0.8

_compiled: dict[Any, Any] = {}
_one_job_at_a_time = threading.Lock()  # They share a workspace.


@functools.cache
def _backend() -> Any:
    """`smdrepro.kernels.cuda`, if it can run here."""
    remedy = (
        'install the extra for your driver, with pip install ".[cu13]" or ".[cu12]" in the'
        " checkout, or use device='cpu'"
    )
    if not (numba.config.ENABLE_CUDASIM or importlib.util.find_spec("numba_cuda")):
        raise DeviceError(f"device='cuda' needs numba-cuda: {remedy}")
    try:
        backend = importlib.import_module("smdrepro.kernels.cuda")
        if not backend.SIMULATED:  # What the first compilation would trip on.
            importlib.import_module("numba.cuda.np.arrayobj")
        available = backend.cuda.is_available()
    except (ImportError, AttributeError) as error:  # The latter on a NumPy that is too new.
        raise DeviceError(f"device='cuda' could not load numba-cuda ({error}): {remedy}") from error
    if not available:
        raise DeviceError(
            "device='cuda' found no usable NVIDIA GPU: check that nvidia-smi lists one, and"
            f" {remedy}"
        )
    return backend


@functools.cache
def _workspace(context: Any) -> Workspace:
    return Workspace(_backend().cuda)


def _bytes_of(plan: Plan) -> int:
    return sum(array.nbytes for array in arrays_in(plan).values())


def _free_bytes(layout: Any, job: Job) -> float:
    cuda = _backend().cuda
    context = cuda.current_context()
    free = context.get_memory_info().free
    if layout.n_chunks > 1 and not _backend().SIMULATED:
        # The driver reserves local memory for as many threads as the card can hold.
        threads = context.device.MULTIPROCESSOR_COUNT * 2048
        free -= threads * layout.scratch_length(job) * job.state.dual.itemsize
    return _USABLE_SHARE * free


def _runs_that_fit(plan: Plan, free: float) -> int:
    if _bytes_of(plan) <= free:
        return plan.n_runs
    one, two = (_bytes_of(plan.subset(slice(count))) for count in (1, 2))
    if one > free:
        raise MemoryError(
            f"one run with its data takes {one / 1e9:,.1f} GB, and the GPU has"
            f" {max(free, 0) / 1e9:,.1f} GB to spare: record less, or use device='cpu'"
        )
    return 1 + int((free - one) // (two - one))


def _kernel(layout: Any, job: Job, span: Span) -> Any:
    backend, key = _backend(), (layout, variant_of(job))
    if key not in _compiled:
        source = backend.kernel_source(layout, job)
        if backend.SIMULATED:
            return backend.cuda.jit(source)
        signature = (signature_of(job), signature_of(span))
        dispatcher = backend.cuda.jit(named_for_cache(source, signature), extensions=[Marshaller()])
        compile_with_cache(dispatcher, signature, is_cacheable(job))
        dispatcher._specialized = True  # As after cuda.jit(signature): no dispatch on types.
        _compiled[key] = dispatcher
    return _compiled[key]


def _distinct(arrays: Iterable[Array], without: Iterable[Array] = ()) -> list[Array]:
    excluded = set(map(id, without))
    return list({id(array): array for array in arrays if id(array) not in excluded}.values())


def _run_part(plan: Plan, layout: Any, workspace: Workspace, report: Report) -> None:
    work = max(plan.n_runs, _FEWEST_BUSY_RUNS) * plan.work_per_step
    length = int(min(max(_WORK_PER_LAUNCH / work, 4), _LONGEST_SPAN))
    span, step, threads = plan.span(0, length), plan.job.state.step, layout.threads_per_block
    blocks = -(-plan.n_runs * layout.group // threads)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s).*Grid size")  # A small batch is the user's choice.
        launch = _kernel(layout, plan.job, span)[blocks, threads, workspace.stream]

    factors, blanks = span.multipliers.copy(), _distinct(plan.blanks)
    inputs = _distinct(arrays_in(replace(plan, schedule=None)).values(), plan.outputs)
    updated = _distinct(plan.outputs, blanks)
    arena = Arena(workspace, [factors, *inputs, *updated, *blanks])
    arena.upload([factors, *inputs, *updated])
    job = map_leaves(arena.resident, plan.job)
    while True:
        launch(job, map_leaves(arena.resident, span._replace(multipliers=factors)))
        if span.start == 0:
            fault_in(blanks)
        workspace.stream.synchronize()
        report(plan.n_runs * (span.stop - span.start))
        if span.stop == plan.n_steps:
            break
        arena.download([step])
        if not step.any():
            report(plan.n_runs * (plan.n_steps - span.stop))
            break
        span = plan.span(span.stop, length)
        factors[: len(span.multipliers)] = span.multipliers
        arena.upload([factors])
    arena.download([*updated, *blanks])


def run_on_cuda(plan: Plan, report: Report) -> None:
    backend = _backend()
    if isinstance(plan.job.data.matrix, SparseMatrix):
        raise ValueError("X must be dense for device='cuda': pass X.toarray(), or use the CPU")
    if plan.size > backend.LARGEST_SIZE:
        limit = f"device='cuda' takes at most {backend.LARGEST_SIZE:,}"
        raise ValueError(f"X has {plan.size:,} features, and {limit}")
    layout, context = backend.choose_layout(plan.job), backend.cuda.current_context()
    with _one_job_at_a_time:
        workspace = _workspace(context)
        large = _bytes_of(plan) > KEPT_BYTES / 2 or layout.n_chunks > 1
        count = _runs_that_fit(plan, _free_bytes(layout, plan.job)) if large else plan.n_runs
        for first in range(0, plan.n_runs, count):
            _run_part(plan.subset(slice(first, first + count)), layout, workspace, report)
            if large and not backend.SIMULATED:  # Numba would sit on the freed memory.
                context.memory_manager.deallocations.clear()
