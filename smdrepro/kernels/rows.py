"""The rows of X, dense or sparse, and the passes over one row."""

from math import inf
from typing import Any, NamedTuple

from smdrepro.kernels.jit import by_class, formula, method
from smdrepro.kernels.memory import Pointer, at, gather, prefetch, scatter
from smdrepro.kernels.pack import (
    Pack,
    first_lane,
    lane_numbers,
    like,
    maximum,
    minimum,
    select,
    width_of,
)
from smdrepro.kernels.powers import general_power
from smdrepro.kernels.teams import (
    Team,
    View,
    expect_row,
    load,
    row_view,
    store,
    team_max,
    team_sum,
)

row_at = method("row_at")  # (matrix, team, runs, row index, spare view) → a view
expect = method("expect")  # (matrix, team, runs, row index, whether it follows the last in memory)


class DenseMatrix(NamedTuple):
    values: Any
    run_stride: int  # Zero when the runs share the matrix.
    n_rows: int

    def row_at(self, team: Team, run: Pack, index: Pack, spare: View) -> View:
        return row_view(team, self.values, run * self.run_stride + index * team.size, spare)

    def expect(self, team: Team, run: Pack, index: Pack, is_next: bool) -> None:
        if not is_next:
            expect_row(team, self.values, run * self.run_stride + index * team.size)


class SparseRow(NamedTuple):
    values: Pointer
    columns: Pointer
    length: int

    def load(self, team: Team, chunk: int) -> Pack:
        wanted, entries = _entries(self, team, chunk)
        return select(wanted == entries, like(team.zero, gather(self.values, entries)), 0.0)


class SparseMatrix(NamedTuple):
    """Compressed rows, with no column twice in a row."""

    values: Any
    columns: Any
    starts: Any
    n_rows: int

    def row_at(self, team: Team, run: Pack, index: Pack, spare: View) -> View:
        start, stop = self.starts[first_lane(index)], self.starts[first_lane(index) + 1]
        return SparseRow(at(self.values, start), at(self.columns, start), stop - start)

    def expect(self, team: Team, run: Pack, index: Pack, is_next: bool) -> None:
        start, stop = self.starts[first_lane(index)], self.starts[first_lane(index) + 1]
        if is_next and stop - start < 32:  # The hardware keeps up with these by itself.
            return
        for entry in range(start, stop, 16):
            prefetch(at(self.values, entry))
            prefetch(at(self.values, entry + 8))
            prefetch(at(self.columns, entry))


@formula
def _entries(row: SparseRow, team: Team, chunk: int) -> tuple[Pack, Pack]:
    """Spare lanes repeat the last entry. They load zero, and lose to it when stored."""
    wanted = lane_numbers(team.zero) + chunk * width_of(team.zero)
    return wanted, wanted if width_of(team.zero) == 1 else minimum(wanted, row.length - 1)


@formula
def _columns(row: SparseRow, team: Team, chunk: int) -> Pack:
    return gather(row.columns, _entries(row, team, chunk)[1])


def _by_density(sparse: Any, dense: Any) -> Any:
    return by_class(lambda row, *_: sparse if row is SparseRow else dense)


# How many packs a row has, and the entries of a vector that line up with each.
n_row_chunks = _by_density(
    lambda row, team: (row.length + width_of(team.zero) - 1) // width_of(team.zero),
    lambda row, team: team.n_chunks,
)
load_beside = _by_density(
    lambda row, vector, team, chunk: gather(vector.pointer, _columns(row, team, chunk)),
    lambda row, vector, team, chunk: load(vector, team, chunk),
)
store_beside = _by_density(
    lambda row, vector, team, chunk, x: scatter(vector.pointer, _columns(row, team, chunk), x),
    lambda row, vector, team, chunk, x: store(vector, team, chunk, x),
)


@formula
def dot(team: Team, row: View, vector: View) -> Pack:
    total = team.zero
    for chunk in range(n_row_chunks(row, team)):
        total = total + load(row, team, chunk) * load_beside(row, vector, team, chunk)
    return team_sum(team, total)


@formula
def largest_entry(team: Team, row: View) -> Pack:
    peak = team.zero
    for chunk in range(n_row_chunks(row, team)):
        peak = maximum(peak, abs(load(row, team, chunk)))
    return team_max(team, peak)


@formula
def sum_of_squares(team: Team, row: View) -> Pack:
    total = team.zero
    for chunk in range(n_row_chunks(row, team)):
        x = load(row, team, chunk)
        total = total + x * x
    return team_sum(team, total)


class Unit(NamedTuple):
    """Rescales a vector so that its largest entry is 1, in two factors that cannot overflow."""

    size: Pack
    lift: Pack
    shrink: Pack


@formula
def unit_for(peak: Pack) -> Unit:
    lift = select(peak < 1e-30, 2.0**60, peak * 0 + 1)
    return Unit(peak, lift, select(peak > 0, 1 / (peak * lift), 0.0))


@formula
def in_units(x: Pack, unit: Unit) -> Pack:
    return x * unit.lift * unit.shrink


squared_norm = method("squared")  # (norm, team, row)


class TwoNorm(NamedTuple):
    def squared(self, team: Team, row: View) -> Pack:
        return sum_of_squares(team, row)


class MaxNorm(NamedTuple):
    def squared(self, team: Team, row: View) -> Pack:
        peak = largest_entry(team, row)
        return peak * peak


class PNorm(NamedTuple):
    p: float

    def squared(self, team: Team, row: View) -> Pack:
        unit, total = unit_for(largest_entry(team, row)), team.zero
        for chunk in range(n_row_chunks(row, team)):
            total = total + general_power(abs(in_units(load(row, team, chunk), unit)), self.p)
        return unit.size * general_power(team_sum(team, total), 2 / self.p) * unit.size


def norm_of_index(p: float) -> TwoNorm | MaxNorm | PNorm:
    return TwoNorm() if p == 2 else MaxNorm() if p == inf else PNorm(p)
