"""Teams of GPU threads, and their launch. This is the only module that imports `numba.cuda`.

A group of threads takes one run, and each thread holds a pack of its coordinates in registers.
Only the reductions and the memory layout are written here; the loops are the CPU's.

A kernel is given only numbers: an array is its address and its shape. So many arrays can share one
allocation, and the simulator runs the same address arithmetic as a card does.
"""

import functools
import hashlib
import operator
import warnings
from collections.abc import Callable, Iterator
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import cuda

from smdrepro.simd import cache
from smdrepro.simd.addresses import memory_at
from smdrepro.simd.control import inline
from smdrepro.simd.jit import as_intrinsic, draft, numba_type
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
    def for_size(cls, size: int, widest: int) -> Groups:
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


# For loops over memory of any length, which keep no vectors of their own.
STREAMING = Groups(2 if SIMULATED else 128, 4, 2)


class Strided(View):
    """A thread's share of a vector. Neighbouring threads read neighbouring numbers."""

    def __init__(self, team: ThreadGroup, memory: Memory) -> None:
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
        self.groups, self.n_threads = groups, groups.n_threads
        self.thread, self.shared = thread, shared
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

    def resized(self, size: Any) -> ThreadGroup:
        """The same threads, for vectors of another length."""
        run, dtype = first_lane(self.runs), self.zero.dtype
        return ThreadGroup(self.groups, run, self.thread, size, dtype, self.shared)


def allocate(n_bytes: int) -> tuple[int, Any]:
    """The address of new memory on the current card, and the object that keeps it."""
    memory = cuda.device_array(max(n_bytes, 1), np.uint8)
    interface = memory.__array_interface__ if SIMULATED else memory.__cuda_array_interface__
    return interface["data"][0], memory


def _bytes_of(array: Any) -> Any:
    if isinstance(array, np.ndarray):
        return array.reshape(-1).view(np.uint8)
    if SIMULATED:
        return memory_at(array.address, (array.nbytes,), np.uint8)
    layout = array.part(0, (array.nbytes,), np.uint8).__cuda_array_interface__
    return cuda.from_cuda_array_interface(layout, owner=array)


def copy_bytes(target: Any, source: Any) -> None:
    """Between C-contiguous arrays of one size, on the card or the host. It waits for the end."""
    if not target.nbytes:
        return
    if SIMULATED:
        _bytes_of(target)[:] = _bytes_of(source)
    elif isinstance(target, np.ndarray):
        _bytes_of(source).copy_to_host(_bytes_of(target))
    else:
        _bytes_of(target).copy_to_device(_bytes_of(source))
        cuda.synchronize()  # Otherwise another library's stream could overtake the copy.


class KernelSpec(NamedTuple):
    """All that decides the kernel that calls function(team, *arguments) for each run."""

    function: Callable[..., None]
    groups: Groups
    dtype: Any
    structure: Structure
    arrays: tuple[Any, ...]  # For each leaf, its dtype and number of axes, or None for a number.

    def _leaves(self, numbers: Iterator[Any]) -> Iterator[Any]:
        for number, kind in zip(numbers, self.arrays, strict=False):
            if kind is None:
                yield number
            else:
                yield memory_at(number, tuple(next(numbers) for _ in range(kind[1])), kind[0])

    def for_run(self, run: Any, thread: Any, size: Any, shared: Memory, numbers: Any) -> None:
        team = ThreadGroup(self.groups, run, thread, size, self.dtype, shared)
        self.function(team, *rebuild(self.structure, self._leaves(iter(numbers))))

    def source(self) -> Callable[..., None]:
        n_threads, n_warps = self.groups.n_threads, max(self.groups.n_threads // WARP, 1)

        def simulated(given: tuple[Any, ...]) -> None:
            with np.errstate(all="ignore"):
                self.for_run(*given)

        body = simulated if SIMULATED else as_intrinsic(self.for_run)

        def run_groups(n_runs: int, size: int, numbers: Any) -> None:
            thread = numba.int64(cuda.threadIdx.x)
            run = (cuda.blockIdx.x * numba.int64(cuda.blockDim.x) + thread) // n_threads
            shared = cuda.shared.array(n_warps, numba.float64)
            if run < n_runs:
                body((run, thread, size, shared, numbers))

        return run_groups

    def digest(self, numbers: Any) -> str:
        """Of the kernel's instructions, of this file that wraps them, and of the compilers."""
        written = draft(
            lambda run, thread, size, shared, *rest: self.for_run(run, thread, size, shared, rest),
            (0, 0, 0, np.empty(1), *numbers),
            triple="nvptx64-nvidia-cuda",
        )
        tools = metadata.version("numba-cuda"), cuda.runtime.get_version()
        setting = written.digest, self.groups, tools, Path(__file__).read_bytes()
        return hashlib.sha256(repr(setting).encode()).hexdigest()


def _compile(recipe: KernelSpec, numbers: Any) -> Any:
    if SIMULATED:
        return cuda.jit(recipe.source())
    dispatcher = cuda.jit(recipe.source(), lto=False)  # There is nothing to link with.
    signature = numba.int64, numba.int64, numba_type(numbers)
    major, minor = cuda.get_current_device().compute_capability
    cache.load_or_build(
        cache.path_for(recipe.digest(numbers), f"sm_{major}{minor}"),
        build=lambda: dispatcher.compile(signature),
        pack=lambda kernel: kernel,
        unpack=lambda kernel: dispatcher.add_overload(kernel, signature),
    )
    dispatcher.disable_compile()
    return dispatcher


_compiled: dict[tuple[int, KernelSpec], Any] = {}


@functools.cache
def _stream(handle: int) -> Any:
    return cuda.external_stream(handle) if handle else 0


class Launch:
    """A call of function(team, *arguments) for each run. `card` is current, and has the arrays."""

    def __init__(
        self, card: int, function: Any, groups: Groups, dtype: Any, *arguments: Any
    ) -> None:
        structure, leaves = flatten(arguments)
        kinds = tuple(None if isinstance(x, int | float) else (x.dtype, x.ndim) for x in leaves)
        self.recipe = KernelSpec(function, groups, np.dtype(dtype), structure, kinds)
        self.numbers: list[Any] = []
        for leaf, kind in zip(leaves, kinds, strict=True):
            self.numbers += [leaf] if kind is None else [leaf.address, *leaf.shape]
        self._arguments = arguments  # Which own the memory.
        if (kernel := _compiled.get((card, self.recipe))) is None:
            kernel = _compiled[card, self.recipe] = _compile(self.recipe, self.numbers)
        self._kernel = kernel

    def start(self, n_runs: int, size: int, stream: int = 0) -> None:
        """Queue it on the stream with this handle."""
        groups = self.recipe.groups
        threads = groups.threads_per_block
        blocks = -(-n_runs * groups.n_threads // threads)
        self._kernel[blocks, threads, _stream(stream)](n_runs, size, tuple(self.numbers))
