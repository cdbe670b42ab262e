"""Teams of GPU threads, and their launch. This is the only module that imports `numba.cuda`.

A group of threads takes one run, and each thread holds a pack of its coordinates in registers.
Only the reductions and the memory layout are written here; the loops are the CPU's.
"""

import operator
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import cuda

from smdrepro.simd.control import inline
from smdrepro.simd.jit import as_intrinsic, numba_type
from smdrepro.simd.memory import Memory, at, load_strided, local_memory, store_strided
from smdrepro.simd.packs import Pack, first_lane, lane_max, lane_numbers, lane_sum, like, maximum
from smdrepro.simd.symbols import WRITING
from smdrepro.simd.teams import Team
from smdrepro.simd.trees import Structure, flatten, rebuild
from smdrepro.simd.views import View

SIMULATED = bool(numba.config.ENABLE_CUDASIM)
# The simulator has no shuffles, so there every reduction goes through shared memory.
WARP = 1 if SIMULATED else 32
_THREADS_PER_BLOCK = 8 if SIMULATED else 128
_LARGEST_GROUP = 256
LARGEST_SIZE = 2**18  # Beyond this, the threads' local memory would crowd out the data.

warnings.filterwarnings("ignore", "(?s).*Grid size")  # A small batch is the user's choice.


def _power_of_two_from(count: int) -> int:
    return 1 << (count - 1).bit_length()


class Groups(NamedTuple):
    """How a run's coordinates are dealt to threads."""

    n_threads: int  # For each run.
    width: int  # Coordinates in a thread's pack.
    n_chunks: int

    @classmethod
    def for_size(cls, size: int, widest: int) -> "Groups":
        """The choice ignores the number of runs, so that splitting a batch changes no result."""
        n_threads = _power_of_two_from(-(-size // 8))
        if n_threads > 32:
            n_threads = min(max(_power_of_two_from(-(-size // widest)), 32), _LARGEST_GROUP)
        share = -(-size // n_threads)
        if share <= widest:
            return cls(n_threads, share + share % 2, 1)
        return cls(n_threads, 8, _power_of_two_from(-(-share // 8)))

    @property
    def threads_per_block(self) -> int:
        return self.n_threads if self.n_threads > WARP else _THREADS_PER_BLOCK


class Strided(View):
    """A thread's share of a vector. Neighbouring threads read neighbouring numbers."""

    def __init__(self, team: "ThreadGroup", memory: Memory) -> None:
        self.team, self.memory = team, memory

    def _start(self, chunk: Any) -> Any:
        return chunk * self.team.width * self.team.n_threads + self.team.member

    def __getitem__(self, chunk: Any) -> Pack:
        team, start = self.team, self._start(chunk)
        memory = at(self.memory, start)
        return team.adopt(load_strided(memory, team.width, team.n_threads, team.size - start))

    def __setitem__(self, chunk: Any, x: Pack) -> None:
        team, start = self.team, self._start(chunk)
        store_strided(at(self.memory, start), team.spread(x), team.n_threads, team.size - start)


def _synchronise() -> None:
    if WRITING.builder is None:
        cuda.syncthreads()
    else:
        WRITING.call_numba(cuda.syncthreads)


class ThreadGroup(Team):
    """A thread, part of a warp, a warp or a block."""

    works_ahead = False

    def __init__(
        self, groups: Groups, run: Any, thread: Any, size: Any, dtype: Any, shared: Memory
    ) -> None:
        super().__init__(lane_numbers(1) + run, size, groups.width, dtype, room=shared)
        self.groups, self.n_threads, self.shared = groups, groups.n_threads, shared
        self.member, in_warp = thread % self.n_threads, min(self.n_threads, 32)
        self.warp_mask = (2**in_warp - 1) << (thread % 32 // in_warp * in_warp)
        self.is_short = groups.n_chunks == 1  # Otherwise its vectors are in local memory.
        if not self.is_short:
            self.n_chunks = (size - 1) // (self.n_threads * self.width) + 1

    @inline
    def _across_group(self, x: Pack, join: Callable[[Pack, Pack], Pack]) -> Pack:
        """Every thread of the group gets the same bits, so they all branch alike."""
        for shift in reversed(range(min(self.n_threads, WARP).bit_length() - 1)):
            partner = WRITING.call_numba(cuda.shfl_xor_sync, self.warp_mask, x, 1 << shift)
            x = join(x, like(x, partner))
        if self.n_threads > WARP:
            if self.member % WARP == 0:
                self.shared[self.member // WARP] = first_lane(x)
            _synchronise()
            x = like(x, self.shared[0])
            for warp in range(1, self.n_threads // WARP):
                x = join(x, like(x, self.shared[warp]))
            _synchronise()
        return x

    def sum(self, x: Pack) -> Pack:
        return self._across_group(lane_sum(x), operator.add)

    def max(self, x: Pack) -> Pack:
        return self._across_group(lane_max(x), maximum)

    def coordinates(self, chunk: Any) -> Pack:
        return (lane_numbers(self.width) + chunk * self.width) * self.n_threads + self.member

    def memory_for(self, n_packs: Any) -> Memory:
        return local_memory(self.groups.n_chunks * self.width, self.zero.dtype)

    def view_at(self, memory: Memory, offsets: Pack) -> View:
        return Strided(self, at(memory, first_lane(offsets)))


def kernel_source(
    function: Callable[..., None], groups: Groups, dtype: Any, structure: Structure
) -> Callable[..., None]:
    """The CUDA kernel that calls function(team, *arguments) for each run."""
    n_threads, n_warps = groups.n_threads, max(groups.n_threads // WARP, 1)

    def for_run(run: Any, thread: Any, size: Any, shared: Memory, leaves: Any) -> None:
        team = ThreadGroup(groups, run, thread, size, dtype, shared)
        function(team, *rebuild(structure, iter(leaves)))

    def simulated(given: tuple[Any, ...]) -> None:
        run, thread, size, shared, leaves = given
        with np.errstate(all="ignore"):
            for_run(
                run,
                thread,
                size,
                shared,
                [np.asarray(x) if hasattr(x, "strides") else x for x in leaves],
            )

    body = simulated if SIMULATED else as_intrinsic(for_run)

    def run_groups(n_runs: int, size: int, leaves: Any) -> None:
        thread = numba.int64(cuda.threadIdx.x)
        run = (cuda.blockIdx.x * numba.int64(cuda.blockDim.x) + thread) // n_threads
        shared = cuda.shared.array(n_warps, numba.float64)
        if run < n_runs:
            body((run, thread, size, shared, leaves))

    return run_groups


def signature_for(leaves: Any) -> tuple[Any, ...]:
    return numba.int64, numba.int64, numba_type(leaves)


_compiled: dict[Any, Any] = {}


def launch(
    function: Callable[..., None],
    groups: Groups,
    n_runs: int,
    size: int,
    dtype: Any,
    *arguments: Any,
) -> None:
    structure, leaves = flatten(arguments)
    key = function, groups, dtype, structure
    if key not in _compiled:
        source = kernel_source(*key)
        _compiled[key] = cuda.jit(source) if SIMULATED else cuda.jit(signature_for(leaves))(source)
    threads = groups.threads_per_block
    _compiled[key][-(-n_runs * groups.n_threads // threads), threads](n_runs, size, leaves)
