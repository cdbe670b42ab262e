"""The time loop's CUDA entry point. This is the only module that imports `numba.cuda`.

A group of threads takes one run, and each thread holds a pack of its coordinates in registers.
Only the reductions and the memory layout are written here; the loop is the CPU's.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numba
from numba import cuda

from smdrepro.kernels.jit import formula
from smdrepro.kernels.job import Job, Span
from smdrepro.kernels.loop import run_span
from smdrepro.kernels.memory import Pointer, at, load_strided, store_strided
from smdrepro.kernels.pack import (
    Pack,
    first_lane,
    lane_max,
    lane_numbers,
    lane_sum,
    like,
    maximum,
    select,
    width_of,
    zeros,
)
from smdrepro.kernels.records import N_TALLIES, PRIMAL, REFERENCE
from smdrepro.kernels.steps import is_coordinatewise
from smdrepro.kernels.teams import Held, Team, View, load, view_of

SIMULATED = bool(numba.config.ENABLE_CUDASIM)
# The simulator has no shuffles, so there every reduction goes through shared memory.
WARP = 1 if SIMULATED else 32
_THREADS_PER_BLOCK = 8 if SIMULATED else 128
_LARGEST_GROUP = 256
LARGEST_SIZE = 2**18  # Beyond this, the threads' local memory would crowd out the data.


class Strided(NamedTuple):
    """A thread's share of a vector. Neighbouring threads read neighbouring numbers."""

    pointer: Pointer

    def load(self, team: Team, chunk: int) -> Pack:
        start = chunk * width_of(team.zero) * team.group + team.member
        x = load_strided(at(self.pointer, start), team.zero, team.group, team.size - start)
        return like(team.zero, x)

    def store(self, team: Team, chunk: int, x: Pack) -> None:
        start = chunk * width_of(team.zero) * team.group + team.member
        store_strided(at(self.pointer, start), x, team.group, team.size - start)


@formula
def _combine(a: Pack, b: Pack, is_sum: bool) -> Pack:
    return a + b if is_sum else maximum(a, b)


@formula
def _across_group(team: Team, x: Pack, is_sum: bool) -> Pack:
    """Every thread of the group gets the same bits, so they all branch alike."""
    distance = min(team.group, WARP) // 2
    while distance > 0:
        partner = cuda.shfl_xor_sync(team.mask, first_lane(x), distance)
        x = _combine(x, like(x, partner), is_sum)
        distance //= 2
    if team.group > WARP:
        if team.member % WARP == 0:
            team.shared[team.member // WARP] = first_lane(x)
        cuda.syncthreads()
        x = like(x, team.shared[0])
        for warp in range(1, team.group // WARP):
            x = _combine(x, like(x, team.shared[warp]), is_sum)
        cuda.syncthreads()
    return x


class ThreadGroup(NamedTuple):
    """A thread, part of a warp, a warp or a block, with one pack for each thread."""

    zero: Pack
    size: int
    n_chunks: int
    group: int
    member: int
    mask: int  # The group's threads within their warp.
    shared: Pointer

    def sum(self, x: Pack) -> Pack:
        return _across_group(self, lane_sum(x), True)

    def max(self, x: Pack) -> Pack:
        return _across_group(self, lane_max(x), False)

    def masked(self, chunk: int, x: Pack, padding: float) -> Pack:
        lanes = lane_numbers(self.zero) + chunk * width_of(self.zero)
        return select(lanes * self.group < self.size - self.member, x, padding)

    def view_of(self, array: Any, offset: Pack) -> View:
        return Strided(at(array, first_lane(offset)))

    def shared_view(self, array: Any) -> View:
        return Strided(at(array, 0))

    def row_view(self, array: Any, offset: Pack, spare: View) -> View:
        return Held(load(view_of(self, array, offset), self, 0))

    def row_chooser(self, run: Pack) -> Pack:
        return run

    def expect_row(self, array: Any, offset: Pack) -> None:
        pass


class SpillingGroup(ThreadGroup):
    """A block whose run is too long for its registers: several packs each, in local memory."""

    def row_view(self, array: Any, offset: Pack, spare: View) -> View:
        return view_of(self, array, offset)


class Layout(NamedTuple):
    group: int  # Threads for each run.
    width: int  # Coordinates in a thread's pack.
    n_chunks: int

    @property
    def threads_per_block(self) -> int:
        return self.group if self.group > WARP else _THREADS_PER_BLOCK

    def scratch_length(self, job: Job) -> int:
        n_vectors = 1 + (PRIMAL if job.log is None else REFERENCE)
        return (N_TALLIES + n_vectors * self.n_chunks) * self.width


def _power_of_two_from(count: int) -> int:
    return 1 << (count - 1).bit_length()


def choose_layout(job: Job) -> Layout:
    """The choice ignores the number of runs, so that splitting a batch changes no result."""
    size = job.state.dual.shape[1]
    plain = is_coordinatewise(type(job.algorithm.psi), type(job.algorithm.constraint))
    widest = 16 if plain and job.log is None else 8  # The others keep more vectors in registers.
    group = _power_of_two_from(-(-size // 8))
    if group > 32:
        group = min(max(_power_of_two_from(-(-size // widest)), 32), _LARGEST_GROUP)
    share = -(-size // group)
    if share <= widest:
        return Layout(group, share + share % 2, 1)
    return Layout(group, 8, _power_of_two_from(-(-share // 8)))


def kernel_source(layout: Layout, job: Job) -> Callable[[Job, Span], None]:
    group, width, n_chunks = layout
    length, n_warps = layout.scratch_length(job), max(group // WARP, 1)
    in_warp, dtype = min(group, 32), numba.from_dtype(job.state.dual.dtype)
    team_class = ThreadGroup if n_chunks == 1 else SpillingGroup

    def run_groups(job: Job, span: Span) -> None:
        n_runs, size = job.state.dual.shape
        thread = numba.int64(cuda.threadIdx.x)
        run = (cuda.blockIdx.x * numba.int64(cuda.blockDim.x) + thread) // group
        scratch, shared = cuda.local.array(length, dtype), cuda.shared.array(n_warps, dtype)
        mask = (2**in_warp - 1) << (thread % 32 // in_warp * in_warp)
        if run < n_runs:
            zero = zeros(scratch, width)
            used = 1 if n_chunks == 1 else (size + group * width - 1) // (group * width)
            team = team_class(zero, size, used, group, thread % group, mask, at(shared, 0))
            runs = lane_numbers(zeros(scratch, 1)) + run
            run_span(job, job.log, span, team, runs, at(scratch, 0))

    return run_groups
