"""Teams: how the coordinates of one or several runs are dealt out to lanes.

A team walks a vector in chunks of one pack each. A number that belongs to a run, such as a sum
over its coordinates, is a pack with a lane for each of the team's runs. Every loop is written
against these few operations, so it serves the CPU's teams here and the GPU's in `cuda.py`.
"""

import copy
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from smdrepro.simd.control import inline, symbolic_range, usually
from smdrepro.simd.memory import (
    Memory,
    at,
    gather,
    gather_four,
    local_memory,
    prefetch,
    scatter,
    scratch_memory,
)
from smdrepro.simd.packs import (
    Pack,
    any_lane,
    assume,
    first_lane,
    lane_max,
    lane_numbers,
    lane_sum,
    like,
    maximum,
    minimum,
    select,
    width_of,
    zeros,
)
from smdrepro.simd.trees import map_trees
from smdrepro.simd.views import Broadcast, Contiguous, Held, Scattered, Scratch, View


class PerRun(NamedTuple):
    """An array with a leading axis of runs. If that has length 1, all runs share the entry."""

    values: Any

    def starts(self, runs: Pack) -> Pack:
        """Where each run's entry begins."""
        n_runs, stride = self.values.shape[0], 1
        for length in self.values.shape[1:]:
            stride = stride * length
        return runs * select(n_runs > 1, stride, 0)


class Swept(PerRun):
    """A parameter of a part, where it differs between runs."""


class Team:
    is_short = False  # Whether a whole vector is one pack, which can stay in registers.
    works_ahead = True  # Whether it pays to work out several steps' numbers at once.

    def __init__(self, runs: Pack, size: Any, width: int, dtype: Any, room: Memory = None) -> None:
        self.runs, self.size, self.width, self.room = runs, size, int(width), room
        self.zero = zeros(width, dtype)  # A chunk of a vector.
        self.run_zero = zeros(width_of(runs), dtype)  # A number for each run.
        self.readers = runs  # The runs that each read a row of their own.
        self.n_chunks: Any = 1
        assume(size > 0)

    def in_float64(self) -> Self:
        """The same team, with views that do not round what they read."""
        if self.zero.dtype == np.float64:
            return self
        wide = copy.copy(self)
        wide.zero = zeros(self.width, np.float64)
        wide.run_zero = zeros(width_of(self.runs), np.float64)
        return wide

    def chunks(self) -> Iterable[Any]:
        return symbolic_range(self.n_chunks)

    def adopt(self, x: Any) -> Pack:
        """`x` as a chunk in the team's precision."""
        return like(self.zero, x)

    def spread(self, x: Any) -> Pack:
        """`x` as a chunk in its own precision."""
        return like(zeros(self.width, getattr(x, "dtype", np.float64)), x)

    def sum(self, x: Pack) -> Pack:
        return lane_sum(x)

    def max(self, x: Pack) -> Pack:
        return lane_max(x)

    @inline
    def lane_totals(
        self, terms: Callable[[Any], Sequence[Pack]], count: int, chunks: Any
    ) -> list[Pack]:
        sums = [-self.zero] * count  # Unlike adding +0, adding −0 can be left out.
        for chunk in chunks:
            sums = list(map(operator.add, sums, terms(chunk), strict=True))
        return sums

    def totals(
        self, terms: Callable[[Any], Sequence[Pack]], count: int, chunks: Any = None
    ) -> list[Pack]:
        """The sums over the coordinates of the `count` packs in terms(chunk), in one pass.

        A product fuses with its sum only if nothing between them branches, as a load may.
        """
        found = self.lane_totals(terms, count, self.chunks() if chunks is None else chunks)
        return [self.sum(x) for x in found]

    def total(self, term: Callable[[Any], Pack], chunks: Any = None) -> Pack:
        return self.totals(lambda chunk: [term(chunk)], 1, chunks)[0]

    @inline
    def peak(self, term: Callable[[Any], Pack], chunks: Any = None, least: float = 0.0) -> Pack:
        """The largest term(chunk) over the coordinates."""
        peak = self.adopt(least)
        for chunk in self.chunks() if chunks is None else chunks:
            peak = maximum(peak, term(chunk))
        return self.max(peak)

    def coordinates(self, chunk: Any) -> Pack:
        """The index of the coordinate in each lane."""
        raise NotImplementedError

    def masked(self, chunk: Any, x: Pack, padding: Any = 0.0) -> Pack:
        """`x`, with `padding` in the lanes past the last coordinate."""
        return select(self.coordinates(chunk) < self.size, x, padding)

    def entry(self, vector: Any, index: Any) -> Pack:
        """One coordinate of a vector, for each run."""
        return self.total(
            lambda chunk: select(self.coordinates(chunk) == index, vector[chunk], 0.0)
        )

    def memory_for(self, n_packs: Any) -> Memory:
        if self.is_short:
            return local_memory(self.width, self.zero.dtype)
        return scratch_memory(self.room, n_packs * self.width, self.zero.dtype)

    def vector(self) -> View:
        """Room for a vector of the team's own."""
        return Scratch(self, self.memory_for(self.n_chunks))

    def computed_row(self, pack_at: Callable[[Any], Pack], turn: Any) -> View:
        """Work out a row, and keep it for this turn and the next."""
        return Held(self, pack_at(0)) if self.is_short else self._row_room(turn).fill(pack_at)

    @inline
    def _row_room(self, turn: Any) -> View:
        even, odd = self.vector(), self.vector()
        if turn & 1 == 0:
            return even
        return odd

    def view_at(self, memory: Memory, offsets: Pack) -> View:
        """The vector that begins at each run's offset."""
        raise NotImplementedError

    def view(self, array: Any, offset: Any = 0) -> View:
        """The vector at this offset into a shared array, or into each run's entry of a `PerRun`."""
        if isinstance(array, PerRun):
            return self.view_at(array.values, array.starts(self.runs) + offset)
        return self.view_at(array, self.runs * 0 + offset)

    def row_at(self, memory: Memory, offsets: Pack, turn: Any) -> View:
        """The row at each reader's offset, to be read more than once in this turn and the next."""
        row = self.view_at(memory, offsets)
        return Held(self, row[0]) if self.is_short else row

    def prefetch_row(self, memory: Memory, offsets: Pack) -> None:
        """That row will be wanted soon."""

    def read(self, array: PerRun, offset: Any = 0) -> Pack:
        """A number for each run, in the array's own precision."""
        return gather(array.values, array.starts(self.runs) + offset)

    def write(self, array: PerRun, x: Any, offset: Any = 0) -> None:
        scatter(array.values, array.starts(self.runs) + offset, x)

    def write_vector(self, array: PerRun, vector: View, wanted: Pack) -> None:
        """Store the vectors of the runs that are `wanted`, of which there is at least one."""
        self.view(array).copy_from(vector)

    def own(self, tree: Any) -> Any:
        """Parts, with each number that is swept replaced by its values for the team's runs."""

        def pick(leaf: Any) -> Any:
            is_number = isinstance(leaf, Swept) and len(leaf.values.shape) == 1
            return like(self.run_zero, self.read(leaf)) if is_number else leaf

        return map_trees(pick, tree, stop_at=PerRun)


class OneRun(Team):
    """One run, with neighbouring coordinates in the lanes."""

    def __init__(self, runs: Pack, size: Any, width: int, dtype: Any, room: Memory = None) -> None:
        super().__init__(runs, size, width, dtype, room)
        if not self.is_short:
            self.n_chunks = (size + width - 1) // width
        self.n_whole, self.n_left = size // width, size if self.is_short else size % width

    def is_whole(self, chunk: Any) -> Any:
        return self.width == 1 or (not self.is_short and chunk < self.n_whole)

    def coordinates(self, chunk: Any) -> Pack:
        return lane_numbers(self.width) + chunk * self.width

    @inline
    def masked(self, chunk: Any, x: Pack, padding: Any = 0.0) -> Pack:
        if usually(self.is_whole(chunk)):
            return x
        return select(lane_numbers(self.width) < self.n_left, x, padding)

    def entry(self, vector: Any, index: Any) -> Pack:
        return like(self.run_zero, vector.memory[index])

    def view_at(self, memory: Memory, offsets: Pack) -> View:
        return Contiguous(self, at(memory, first_lane(offsets)))

    @inline
    def prefetch_row(self, memory: Memory, offsets: Pack) -> None:
        # The hardware follows a long row by itself once it has seen the start.
        line = 64 // memory.dtype.itemsize
        length = self.width if self.is_short else minimum(self.size, 16 * line)
        for start in range(0, length + line - 1, line):
            prefetch(memory, first_lane(offsets) + start)


class OneShortRun(OneRun):
    """One run of at most `width` coordinates."""

    is_short = True


class ManyRuns(Team):
    """A run in each lane, one coordinate at a time: no sums across lanes, and no padding."""

    def __init__(self, runs: Pack, size: Any, width: int, dtype: Any, room: Memory = None) -> None:
        super().__init__(runs, size, width, dtype, room)
        self.n_chunks = size

    def sum(self, x: Pack) -> Pack:
        return x

    def max(self, x: Pack) -> Pack:
        return x

    def coordinates(self, chunk: Any) -> Pack:
        return zeros(1, np.int64) + chunk

    def masked(self, chunk: Any, x: Pack, padding: Any = 0.0) -> Pack:
        return x

    def entry(self, vector: Any, index: Any) -> Pack:
        return vector[index]

    def view_at(self, memory: Memory, offsets: Pack) -> View:
        return Scattered(self, at(memory, 0), offsets)

    def view(self, array: Any, offset: Any = 0) -> View:
        if isinstance(array, PerRun):
            return super().view(array, offset)
        return Broadcast(self, at(array, offset))

    @inline
    def write_vector(self, array: PerRun, vector: View, wanted: Pack) -> None:
        stored = self.view(array)
        if any_lane(~wanted):
            stored.fill(lambda chunk: select(wanted, vector[chunk], stored[chunk]))
        else:
            stored.copy_from(vector)

    @inline
    def row_at(self, memory: Memory, offsets: Pack, turn: Any) -> View:
        row = self._row_room(turn)
        if self.size < 4:
            return row.copy_from(self.view_at(memory, offsets))
        for block in range(0, self.size, 4):
            first = minimum(block, self.size - 4)  # The last block overlaps the one before.
            columns = gather_four(at(memory, first), offsets)
            for shift in range(4):
                row[first + shift] = self.adopt(columns[shift])
        return row


class ManyRunsInStep(ManyRuns):
    """A run in each lane, all reading the same row at each step."""

    def __init__(self, runs: Pack, size: Any, width: int, dtype: Any, room: Memory = None) -> None:
        super().__init__(runs, size, width, dtype, room)
        self.readers = zeros(1, np.int64)

    def row_at(self, memory: Memory, offsets: Pack, turn: Any) -> View:
        return Broadcast(self, at(memory, first_lane(offsets)))
