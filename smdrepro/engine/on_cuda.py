"""Carry out a plan on an NVIDIA GPU."""

import functools
import importlib
import importlib.util
import warnings
from collections.abc import Iterator
from typing import Any

import numba
import numpy as np

from smdrepro.checks import Array
from smdrepro.engine.plan import Plan, Report, arrays_in, map_leaves
from smdrepro.engine.threads import share_out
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
_BYTES_PER_TOUCH = 2**23

_compiled: dict[Any, Any] = {}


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


class NoneAsZero:
    """numba-cuda compiles a None among a kernel's arguments, but cannot pass one."""

    def prepare_args(self, kind: Any, value: Any, **context: Any) -> tuple[Any, Any]:
        return (numba.int64, 0) if value is None else (kind, value)


def _kernel(layout: Any, job: Job, span: Span) -> Any:
    backend, key = _backend(), (layout, variant_of(job))
    if key not in _compiled:
        source = backend.kernel_source(layout, job)
        if backend.SIMULATED:
            return backend.cuda.jit(source)
        signature = (signature_of(job), signature_of(span))
        dispatcher = backend.cuda.jit(named_for_cache(source, signature), extensions=[NoneAsZero()])
        compile_with_cache(dispatcher, signature, is_cacheable(job))
        dispatcher.disable_compile()
        _compiled[key] = dispatcher
    return _compiled[key]


def _to_device(array: Array, copy: bool) -> Any:
    # An axis of length 1 may have a stride of 0, which would change the array's type there.
    return _backend().cuda.to_device(array.reshape(-1).reshape(array.shape), copy=copy)


def _touch(arrays: list[Array]) -> None:
    """Fault in fresh pages on all cores while the GPU works. The copy back would do it on one."""

    def touch(piece: Array) -> Iterator[None]:
        piece[::4096] = 0
        yield

    flat = [array.reshape(-1).view(np.uint8) for array in arrays if array.size]
    starts = [(raw, start) for raw in flat for start in range(0, raw.size, _BYTES_PER_TOUCH)]
    share_out(touch, (raw[start : start + _BYTES_PER_TOUCH] for raw, start in starts))


def _run_part(plan: Plan, layout: Any, report: Report) -> None:
    cuda, job = _backend().cuda, plan.job
    blanks = {id(array): array for array in plan.blanks}
    on_device: dict[int, Any] = {}

    def send(leaf: Any) -> Any:
        if isinstance(leaf, np.ndarray) and id(leaf) not in on_device:
            on_device[id(leaf)] = _to_device(leaf, copy=id(leaf) not in blanks)
        return on_device.get(id(leaf), leaf)

    device_job = map_leaves(send, job)
    work = max(plan.n_runs, _FEWEST_BUSY_RUNS) * plan.work_per_step
    length = int(min(max(_WORK_PER_LAUNCH / work, 4), _LONGEST_SPAN))
    threads = layout.threads_per_block
    blocks = -(-plan.n_runs * layout.group // threads)
    for start in range(0, max(plan.n_steps, 1), length):
        span = plan.span(start, length)
        kernel = _kernel(layout, job, span)
        factors = _to_device(span.multipliers, copy=True)
        kernel[blocks, threads](
            device_job, span._replace(multipliers=factors, source=map_leaves(send, span.source))
        )
        if span.start == 0:
            _touch(list(blanks.values()))
        cuda.synchronize()
        report(plan.n_runs * (span.stop - span.start))
        if span.stop < plan.n_steps and not device_job.state.step.copy_to_host().any():
            report(plan.n_runs * (plan.n_steps - span.stop))
            break
    for place, array in {id(array): array for array in plan.outputs if array.size}.items():
        on_device[place].copy_to_host(array)


def run_on_cuda(plan: Plan, report: Report) -> None:
    backend = _backend()
    if isinstance(plan.job.data.matrix, SparseMatrix):
        raise ValueError("X must be dense for device='cuda': pass X.toarray(), or use the CPU")
    if plan.size > backend.LARGEST_SIZE:
        limit = f"device='cuda' takes at most {backend.LARGEST_SIZE:,}"
        raise ValueError(f"X has {plan.size:,} features, and {limit}")
    layout = backend.choose_layout(plan.job)
    count = _runs_that_fit(plan, _free_bytes(layout, plan.job))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s).*Grid size")  # A small batch is the user's choice.
        for first in range(0, plan.n_runs, count):
            _run_part(plan.subset(slice(first, first + count)), layout, report)
