"""Views: where the packs of one vector lie. `view[chunk]` loads a pack, and assigning stores one.

Past the last coordinate, a view of an array reads zeros.
"""

from collections.abc import Callable, Iterable
from typing import Any

from smdrepro.simd.control import inline, symbolic_range, usually
from smdrepro.simd.memory import (
    Memory,
    at,
    gather,
    load_head,
    load_pack,
    prefetch,
    scatter,
    store_head,
    store_pack,
)
from smdrepro.simd.packs import Pack, lane_numbers, minimum, select
from smdrepro.simd.trees import Node

_LONG_ROW = 2048


class View(Node):
    team: Any
    is_dense = True

    def __getitem__(self, chunk: Any) -> Pack:
        raise NotImplementedError

    def __setitem__(self, chunk: Any, x: Pack) -> None:
        raise NotImplementedError

    def chunks(self) -> Iterable[Any]:
        return self.team.chunks()

    def beside(self, vector: View) -> View:
        """The entries of `vector` that line up with this view's chunks."""
        return vector

    def read_ahead(self, chunk: Any) -> None:
        """While a loop works on this chunk, have the memory send a later one."""

    @inline
    def fill(self, pack_at: Callable[[Any], Pack]) -> View:
        for chunk in self.chunks():
            self[chunk] = pack_at(chunk)
        return self

    def copy_from(self, source: View) -> View:
        return self.fill(source.__getitem__)

    def rescale(self, factor: Pack) -> None:
        self.fill(lambda chunk: factor * self[chunk])

    def dot(self, vector: View) -> Pack:
        other = self.beside(vector)
        return self.team.total(lambda chunk: self[chunk] * other[chunk], self.chunks())


class Computed(View):
    """A vector whose packs are worked out as they are read, and forgotten if they are stored."""

    def __init__(self, team: Any, pack_at: Callable[[Any], Pack]) -> None:
        self.team, self.pack_at = team, pack_at

    def __getitem__(self, chunk: Any) -> Pack:
        return self.pack_at(chunk)

    def __setitem__(self, chunk: Any, x: Pack) -> None:
        pass


class Held(View):
    """The same pack in every chunk, such as a whole short vector that is still in registers."""

    def __init__(self, team: Any, pack: Any) -> None:
        self.team, self.pack = team, team.adopt(pack)

    def __getitem__(self, chunk: Any) -> Pack:
        return self.pack


class _InMemory(View):
    def __init__(self, team: Any, memory: Memory) -> None:
        self.team, self.memory = team, memory


class Scratch(_InMemory):
    """The team's own copy of a vector, padded to whole packs. It keeps its own precision."""

    def __getitem__(self, chunk: Any) -> Pack:
        return load_pack(at(self.memory, chunk * self.team.width), self.team.width)

    def __setitem__(self, chunk: Any, x: Pack) -> None:
        store_pack(at(self.memory, chunk * self.team.width), self.team.spread(x))


class Contiguous(_InMemory):
    """A vector in an ordinary array, whose last pack may be partial."""

    @inline
    def __getitem__(self, chunk: Any) -> Pack:
        team = self.team
        memory = at(self.memory, chunk * team.width)
        if usually(team.is_whole(chunk)):
            return team.adopt(load_pack(memory, team.width))
        return team.adopt(load_head(memory, team.width, team.n_left))

    @inline
    def __setitem__(self, chunk: Any, x: Pack) -> None:
        team = self.team
        if usually(team.is_whole(chunk)):
            store_pack(at(self.memory, chunk * team.width), team.spread(x))
        else:
            store_head(at(self.memory, chunk * team.width), team.spread(x), team.n_left)

    @inline
    def read_ahead(self, chunk: Any) -> None:
        team = self.team
        if not team.is_short and team.size > _LONG_ROW:
            for start in range(0, team.width, 64 // self.memory.dtype.itemsize):
                prefetch(self.memory, chunk * team.width + start + _LONG_ROW // 4)


class Broadcast(_InMemory):
    """One vector that every lane reads."""

    def __getitem__(self, chunk: Any) -> Pack:
        return self.team.adopt(self.memory[chunk])


class Scattered(View):
    """A vector for each lane, each at its own offset."""

    def __init__(self, team: Any, memory: Memory, offsets: Pack) -> None:
        self.team, self.memory, self.offsets = team, memory, offsets

    def __getitem__(self, chunk: Any) -> Pack:
        return self.team.adopt(gather(at(self.memory, chunk), self.offsets))

    def __setitem__(self, chunk: Any, x: Pack) -> None:
        scatter(at(self.memory, chunk), self.offsets, x)


class SparseRow(View):
    """A row's stored entries, with no column twice."""

    is_dense = False

    def __init__(self, team: Any, values: Memory, columns: Memory, length: Any) -> None:
        self.team, self.values, self.columns, self.length = team, values, columns, length

    def entries(self, chunk: Any) -> tuple[Pack, Pack]:
        """Spare lanes repeat the last entry. They load zero, and lose to it when stored."""
        wanted = lane_numbers(self.team.width) + chunk * self.team.width
        return wanted, wanted if self.team.width == 1 else minimum(wanted, self.length - 1)

    def __getitem__(self, chunk: Any) -> Pack:
        wanted, entries = self.entries(chunk)
        return select(wanted == entries, self.team.adopt(gather(self.values, entries)), 0.0)

    def chunks(self) -> Iterable[Any]:
        return symbolic_range((self.length + self.team.width - 1) // self.team.width)

    def beside(self, vector: Any) -> View:
        return vector if isinstance(vector, Held) else _AtColumns(self, vector)


class _AtColumns(View):
    def __init__(self, row: SparseRow, vector: Scratch) -> None:
        self.team, self.row, self.memory = row.team, row, vector.memory

    def chunks(self) -> Iterable[Any]:
        return self.row.chunks()

    def _columns(self, chunk: Any) -> Pack:
        return gather(self.row.columns, self.row.entries(chunk)[1])

    def __getitem__(self, chunk: Any) -> Pack:
        return gather(self.memory, self._columns(chunk))

    def __setitem__(self, chunk: Any, x: Pack) -> None:
        scatter(self.memory, self._columns(chunk), x)
