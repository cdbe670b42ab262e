"""Teams and views: how the coordinates of a run are dealt out to lanes.

A team walks a vector in `n_chunks` packs, and a view says where the packs of one vector lie.
A per-run number, such as a prediction, is a pack with a lane for each run that the team holds.
Every loop is written against these few operations, so it serves the CPU's two layouts here
and the GPU's in `cuda.py`.
"""

from typing import Any, NamedTuple

from smdrepro.kernels.jit import by_class, formula, method
from smdrepro.kernels.memory import (
    Pointer,
    at,
    gather,
    gather_four,
    load_head,
    load_pack,
    prefetch,
    scatter,
    store_head,
    store_pack,
)
from smdrepro.kernels.pack import (
    Pack,
    first_lane,
    lane_max,
    lane_numbers,
    lane_sum,
    like,
    select,
    usually,
    width_of,
)

Team = Any
View = Any
_LONG_ROW = 2048

load = method("load")  # (view, team, chunk) → pack, with zeros past the last coordinate
store = method("store")  # (view, team, chunk, pack)

team_sum = method("sum")  # (team, pack) → a number per run
team_max = method("max")
masked = method("masked")  # (team, chunk, pack, padding) → padding past the last coordinate
view_of = method("view_of")  # (team, array, offset per run) → a view of memory
shared_view = method("shared_view")  # (team, array) → a view of a vector common to all runs
row_view = method("row_view")  # (team, array, offset, spare view) → a view to read twice
row_chooser = method("row_chooser")  # (team, runs) → the runs that each pick their own row
expect_row = method("expect_row")  # (team, array, offset): that row will be wanted soon


class Scratch(NamedTuple):
    """The team's own copy of a vector, padded to whole packs."""

    pointer: Pointer

    def load(self, team: Team, chunk: int) -> Pack:
        return load_pack(at(self.pointer, chunk * width_of(team.zero)), team.zero)

    def store(self, team: Team, chunk: int, x: Pack) -> None:
        store_pack(at(self.pointer, chunk * width_of(team.zero)), x)


class Contiguous(NamedTuple):
    """A vector in an ordinary array, whose last pack may be partial."""

    pointer: Pointer

    def load(self, team: Team, chunk: int) -> Pack:
        start = chunk * width_of(team.zero)
        if usually(chunk < team.n_whole):
            return like(team.zero, load_pack(at(self.pointer, start), team.zero))
        return like(team.zero, load_head(at(self.pointer, start), team.zero, team.n_left))

    def store(self, team: Team, chunk: int, x: Pack) -> None:
        start = chunk * width_of(team.zero)
        if usually(chunk < team.n_whole):
            store_pack(at(self.pointer, start), x)
        else:
            store_head(at(self.pointer, start), x, team.n_left)


class Scattered(NamedTuple):
    """A vector for each lane, each at its own offset."""

    pointer: Pointer
    offsets: Pack

    def load(self, team: Team, chunk: int) -> Pack:
        return like(team.zero, gather(at(self.pointer, chunk), self.offsets))

    def store(self, team: Team, chunk: int, x: Pack) -> None:
        scatter(at(self.pointer, chunk), self.offsets, x)


class Broadcast(NamedTuple):
    """One vector that every lane reads."""

    pointer: Pointer

    def load(self, team: Team, chunk: int) -> Pack:
        return like(team.zero, self.pointer[chunk])


class Held(NamedTuple):
    """The view of a vector that is one pack, still in registers."""

    pack: Pack

    def load(self, team: Team, chunk: int) -> Pack:
        return self.pack


def _read_ahead(row: Contiguous, team: Team, chunk: int) -> None:
    if team.size > _LONG_ROW:
        for start in range(0, width_of(team.zero), 8):
            prefetch(at(row.pointer, chunk * width_of(team.zero) + start + _LONG_ROW // 4))


# While a loop works on one chunk of a long row, have the memory send a later one.
read_ahead = by_class(
    lambda row, *_: _read_ahead if row is Contiguous else lambda row, team, chunk: None
)


@formula
def copy(team: Team, source: View, target: View) -> None:
    for chunk in range(team.n_chunks):
        store(target, team, chunk, load(source, team, chunk))


@formula
def rescale(team: Team, vector: View, factor: Pack) -> None:
    for chunk in range(team.n_chunks):
        store(vector, team, chunk, factor * load(vector, team, chunk))


class AcrossCoordinates(NamedTuple):
    """One run, with neighbouring coordinates in the lanes."""

    zero: Pack
    size: int
    n_chunks: int
    n_whole: int
    n_left: int

    def sum(self, x: Pack) -> Pack:
        return lane_sum(x)

    def max(self, x: Pack) -> Pack:
        return lane_max(x)

    def masked(self, chunk: int, x: Pack, padding: float) -> Pack:
        if usually(chunk < self.n_whole):
            return x
        return select(lane_numbers(x) < self.n_left, x, padding)

    def view_of(self, array: Any, offset: Pack) -> View:
        return Contiguous(at(array, first_lane(offset)))

    def shared_view(self, array: Any) -> View:
        return Contiguous(at(array, 0))

    def row_view(self, array: Any, offset: Pack, spare: View) -> View:
        return Contiguous(at(array, first_lane(offset)))

    def row_chooser(self, run: Pack) -> Pack:
        return run

    def expect_row(self, array: Any, offset: Pack) -> None:
        # The hardware follows a long row by itself once it has seen the start.
        for start in range(0, min(self.size + 7, 64), 8):
            prefetch(at(array, first_lane(offset) + start))


@formula
def across_coordinates(zero: Pack, size: int) -> AcrossCoordinates:
    width = width_of(zero)
    return AcrossCoordinates(zero, size, (size + width - 1) // width, size // width, size % width)


class AcrossRuns(NamedTuple):
    """A run in each lane, one coordinate at a time: no sums across lanes, and no padding."""

    zero: Pack
    size: int
    n_chunks: int

    def sum(self, x: Pack) -> Pack:
        return x

    def max(self, x: Pack) -> Pack:
        return x

    def masked(self, chunk: int, x: Pack, padding: float) -> Pack:
        return x

    def view_of(self, array: Any, offset: Pack) -> View:
        return Scattered(at(array, 0), offset)

    def shared_view(self, array: Any) -> View:
        return Broadcast(at(array, 0))

    def row_view(self, array: Any, offset: Pack, spare: View) -> View:
        if self.size < 4:
            copy(self, Scattered(at(array, 0), offset), spare)
            return spare
        for block in range(0, self.size, 4):
            first = min(block, self.size - 4)  # The last block overlaps the one before.
            a, b, c, d = gather_four(at(array, first), offset)
            store(spare, self, first, like(self.zero, a))
            store(spare, self, first + 1, like(self.zero, b))
            store(spare, self, first + 2, like(self.zero, c))
            store(spare, self, first + 3, like(self.zero, d))
        return spare

    def row_chooser(self, run: Pack) -> Pack:
        return run

    def expect_row(self, array: Any, offset: Pack) -> None:
        pass


class AcrossRunsInStep(AcrossRuns):
    """A run in each lane, all reading the same row at each step."""

    def row_view(self, array: Any, offset: Pack, spare: View) -> View:
        return Broadcast(at(array, first_lane(offset)))

    def row_chooser(self, run: Pack) -> Pack:
        return lane_max(run)
