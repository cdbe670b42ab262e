"""Carry out a plan on an NVIDIA GPU."""

import functools
import importlib
import importlib.util
from typing import Any

import numba
import numpy as np

from smdrepro.engine.plan import OnProgress, Plan, put_runs
from smdrepro.errors import DeviceError
from smdrepro.kernels.job import HOW, RUNNING, Job, State, Window
from smdrepro.kernels.loop import take_steps
from smdrepro.kernels.mirror_step import is_coordinatewise
from smdrepro.simd.teams import Team
from smdrepro.simd.trees import flatten, map_trees

_WORK_PER_LAUNCH = 2**35  # Coordinates visited: well under a second.
_FEWEST_BUSY_RUNS = 1024  # Fewer leave part of the card idle, and take no less time.
_LONGEST_WINDOW = 2**16
_USABLE_SHARE = 0.8


@functools.cache
def _backend() -> Any:
    """`smdrepro.simd.cuda`, if it can run here."""
    remedy = (
        'install the extra for your driver, with pip install ".[cu13]" or ".[cu12]" in the'
        " checkout, or use device='cpu'"
    )
    if not (numba.config.ENABLE_CUDASIM or importlib.util.find_spec("numba_cuda")):
        raise DeviceError(f"device='cuda' needs numba-cuda: {remedy}")
    try:
        backend = importlib.import_module("smdrepro.simd.cuda")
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


def widest_pack(plan: Plan) -> int:
    algorithm, job = plan.job.algorithm, plan.job
    plain = is_coordinatewise(algorithm.psi, algorithm.constraint) and not job.records
    # The others keep more vectors in registers.
    return 16 if plain and not job.start.carried else 8


def steps_of_team(team: Team, job: Job, state: State, window: Window) -> None:
    take_steps(job, state, window, team)


def _bytes_of(plan: Plan) -> int:
    arrays = {id(leaf): leaf for leaf in flatten(plan)[1] if np.ndim(leaf)}
    state = (2 + len(plan.job.start.carried)) * plan.size * 8 + plan.record_bytes
    return sum(array.nbytes for array in arrays.values()) + plan.n_runs * state


def _free_bytes(groups: Any) -> float:
    context = _backend().cuda.current_context()
    free = context.get_memory_info().free
    if groups.n_chunks > 1 and not _backend().SIMULATED:
        # The driver reserves local memory for as many threads as the card can hold.
        free -= context.device.MULTIPROCESSOR_COUNT * 2048 * groups.n_chunks * groups.width * 64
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


def _each_array_once(change: Any, tree: Any) -> Any:
    """The Euclidean w is the very same array as its dual, and stays so."""
    changed: dict[int, Any] = {}

    def once(leaf: Any) -> Any:
        if hasattr(leaf, "strides") and id(leaf) not in changed:
            changed[id(leaf)] = change(leaf)
        return changed.get(id(leaf), leaf)

    return map_trees(once, tree)


def _to_device(array: Any) -> Any:
    if not isinstance(array, np.ndarray):
        return array
    # An axis of length 1 may have a stride of 0, which would change the array's type there.
    return _backend().cuda.to_device(array.reshape(-1).reshape(array.shape))


def _run_part(plan: Plan, groups: Any, on_progress: OnProgress) -> State:
    backend = _backend()
    job, state = _each_array_once(_to_device, (plan.job, plan.new_state(backend.cuda.device_array)))
    work = max(plan.n_runs, _FEWEST_BUSY_RUNS) * plan.work_per_step
    length = int(min(max(_WORK_PER_LAUNCH / work, 1), _LONGEST_WINDOW))
    for start in range(0, max(plan.n_steps, 1), length):
        window = plan.window(start, length)
        backend.launch(
            steps_of_team, groups, plan.n_runs, plan.size, plan.dtype, job, state, window
        )
        backend.cuda.synchronize()
        on_progress(plan.n_runs * (window.stop - start))
        if window.stop < plan.n_steps and RUNNING not in state.status.values.copy_to_host()[:, HOW]:
            on_progress(plan.n_runs * (plan.n_steps - window.stop))
            break
    return _each_array_once(lambda array: array.copy_to_host(), state)


def run_on_cuda(plan: Plan, on_progress: OnProgress) -> State:
    backend = _backend()
    if plan.is_sparse:
        raise ValueError("X must be dense for device='cuda': pass X.toarray(), or use the CPU")
    if plan.size > backend.LARGEST_SIZE:
        limit = f"device='cuda' takes at most {backend.LARGEST_SIZE:,}"
        raise ValueError(f"X has {plan.size:,} features, and {limit}")
    groups = backend.Groups.for_size(plan.size, widest_pack(plan))
    count = _runs_that_fit(plan, _free_bytes(groups))
    if count == plan.n_runs:
        return _run_part(plan, groups, on_progress)
    state = plan.new_state()
    for first in range(0, plan.n_runs, count):
        runs = slice(first, first + count)
        put_runs(state, runs, _run_part(plan.subset(runs), groups, on_progress))
    return state
