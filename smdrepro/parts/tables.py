"""Stored samples: the rows of X, dense or sparse, with their targets, in some order."""

from typing import Any, NamedTuple

import numpy as np

from smdrepro.parts.orders import Cyclic, Order, pass_key
from smdrepro.simd import Cell, Pack, first_lane, inline, like, rarely, width_of
from smdrepro.simd.lookahead import REACH, Lookahead
from smdrepro.simd.memory import Memory, at, gather, prefetch
from smdrepro.simd.packs import zeros
from smdrepro.simd.random import LOW_HALF
from smdrepro.simd.teams import PerRun, Team
from smdrepro.simd.trees import Node
from smdrepro.simd.views import SparseRow, View

_CACHED = 2**15  # So many numbers stay in a core's own cache, and need no prefetching.


class Sample(NamedTuple):
    row: View
    target: Pack
    row_index: Pack  # Its place in X.


def _located(array: PerRun, runs: Pack, index: Pack, size: Any) -> tuple[Memory, Pack]:
    """Where these runs' rows of this size begin. Offsets that never change need no unpacking."""
    if width_of(index) == 1:
        return at(array.values, first_lane(index) * size), array.starts(runs)
    # Both factors fit 32 bits, whose product is the quick one in lanes.
    return array.values, array.starts(runs) + (index & LOW_HALF) * (size & LOW_HALF)


class DenseRows(NamedTuple):
    array: PerRun  # (runs or 1, rows, features)

    @property
    def is_dense(self) -> bool:
        return True

    @property
    def n_rows(self) -> Any:
        return self.array.values.shape[1]

    @property
    def stored_per_row(self) -> float:
        return self.array.values.shape[2]

    @property
    def n_matrices(self) -> int:
        return len(self.array.values)

    def row(self, team: Team, index: Pack, turn: Any) -> View:
        return team.row_at(*_located(self.array, team.readers, index, team.size), turn)

    def prefetch_row(self, team: Team, index: Pack) -> None:
        team.prefetch_row(*_located(self.array, team.readers, index, team.size))

    def of_run(self, run: int, size: int) -> Any:
        """One run's matrix, for code outside the kernels."""
        return self.array.values[run % len(self.array.values)]


class SparseRows(NamedTuple):
    """Compressed rows, with no column twice in a row."""

    values: Any
    columns: Any
    starts: Any

    @property
    def is_dense(self) -> bool:
        return False

    @property
    def n_matrices(self) -> int:
        return 1

    @property
    def n_rows(self) -> Any:
        return self.starts.shape[0] - 1

    @property
    def stored_per_row(self) -> float:
        return len(self.columns) / self.n_rows

    def row(self, team: Team, index: Pack, turn: Any) -> View:
        start, stop = self.starts[first_lane(index)], self.starts[first_lane(index) + 1]
        return SparseRow(team, at(self.values, start), at(self.columns, start), stop - start)

    @inline
    def prefetch_row(self, team: Team, index: Pack) -> None:
        for entry in range(self.starts[first_lane(index)], self.starts[first_lane(index) + 1], 16):
            prefetch(self.values, entry)
            prefetch(self.values, entry + 8)
            prefetch(self.columns, entry)

    def of_run(self, run: int, size: int) -> Any:
        from scipy.sparse import csr_array

        values = self.values[: len(self.columns)]
        return csr_array((values, self.columns, self.starts), shape=(self.n_rows, size))


class StoredSamples(Node):
    """A source of samples, like a stream."""

    def __init__(self, rows: DenseRows | SparseRows, targets: PerRun, order: Order) -> None:
        self.rows, self.targets, self.order = rows, targets, order
        # Only where it changes the kernel, so that the others serve tables of any size.
        self.is_cached = not order.is_sequential and rows.n_rows * rows.stored_per_row < _CACHED

    @property
    def n_rows(self) -> Any:
        return self.rows.n_rows

    @property
    def is_shared(self) -> bool:
        """Whether all runs read the same row at each step."""
        return self.order.is_shared and self.rows.n_matrices == 1

    def sample(self, team: Team, index: Pack, turn: Any) -> Sample:
        return Sample(self.rows.row(team, index, turn), self._target(team, index), index)

    @inline
    def _target(self, team: Team, index: Pack) -> Pack:
        values = self.targets.values
        if width_of(index) < width_of(team.runs) and values.shape[0] == 1:
            return like(team.run_zero, gather(values, index))  # One load for all lanes.
        return like(team.run_zero, gather(*_located(self.targets, team.runs, index, 1)))

    def reader(self, team: Team, keys: Pack, first: Any) -> Any:
        """Gives the team's samples, from the `first`-th on."""
        if team.works_ahead and width_of(team.runs) == 1 and not self.order.is_sequential:
            return _ReaderAhead(self, team, keys, first)
        return _Reader(self, team, keys, first)

    def whole_pass(self, team: Team) -> Any:
        """A reader of each of the `n_rows` rows in turn."""
        return _Reader(
            StoredSamples(self.rows, self.targets, Cyclic(self.n_rows)), team, team.readers, 0
        )


class _Reader:
    def __init__(self, table: StoredSamples, team: Team, keys: Pack, first: Any) -> None:
        self.table, self.team, self.keys, period = table, team, keys, table.order.period
        self.count, self.position = Cell(first), Cell(first % period)
        self.epoch = Cell(zeros(1, np.int64) + first // period)
        self.key = Cell(pass_key(keys, self.epoch.value))

    def blank(self) -> View:
        """A row of the same kind as the samples', with finite entries."""
        return self.table.rows.row(self.team, 0 * self.team.readers, 0)

    def next(self) -> Sample:
        k = self.count.value
        self.count.value = k + 1
        return self.table.sample(self.team, self._index(k), k)

    @inline
    def _index(self, k: Any) -> Pack:
        order, position = self.table.order, self.position.value
        index = order.row(self.team.readers, self.key.value, zeros(1, np.int64) + position)
        self.position.value = position + 1
        if rarely(position + 1 == order.period):
            self.position.value, self.epoch.value = 0, self.epoch.value + 1
            self.key.value = pass_key(self.keys, self.epoch.value)
        return index


class _ReaderAhead(_Reader):
    """Works out a pack of row indices at a time, and asks the memory for later rows."""

    def __init__(self, table: StoredSamples, team: Team, keys: Pack, first: Any) -> None:
        super().__init__(table, team, keys, first)
        self.indices = Lookahead(
            lambda k: table.order.row_of_sample(team.readers, keys, k), first, np.int64
        )

    def _index(self, k: Any) -> Pack:
        index, targets = self.indices.at(k), self.table.targets
        if self.table.is_cached:
            return index
        later = self.indices.peek(k + REACH)
        prefetch(targets.values, first_lane(targets.starts(self.team.runs) + later))
        if isinstance(self.table.rows, SparseRows):  # First where the row is, and then the row.
            prefetch(self.table.rows.starts, first_lane(later))
        self.table.rows.prefetch_row(self.team, self.indices.peek(k + REACH // 2))
        return index
