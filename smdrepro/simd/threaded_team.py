"""One long run on several CPU threads, which each take a stretch of the coordinates.

Every thread runs the whole loop, and they meet at each sum. A sum is added up in pieces that the
problem alone decides, so the number of threads changes no result.
"""

import operator
from collections.abc import Callable, Iterable, Sequence
from math import inf, nan
from typing import Any, NamedTuple

import numpy as np

from smdrepro.simd.control import Cell, inline, rarely, symbolic_range
from smdrepro.simd.floats import bits_from_float, float_from_bits
from smdrepro.simd.memory import Memory, at, load_pack, store_pack
from smdrepro.simd.packs import Pack, as_float64, lane_max, lane_sum, like, maximum, minimum, select
from smdrepro.simd.spinning import clock, load_shared, pause, store_shared
from smdrepro.simd.teams import OneRun, PerRun, Team

_LEAST_WORK = 1536  # In a piece. It takes as long as a meeting of cores that share no cache.
_MOST_PIECES = 32
_LINE = 8  # Numbers in a cache line.
_PATIENCE = 2**21  # Clock ticks, or just under a millisecond.


def piece_count(work: int) -> int:
    """For a pass that takes as long as a multiply-add on so many coordinates."""
    return min(1 << max(work // _LEAST_WORK, 1).bit_length() - 1, _MOST_PIECES)


class Meeting(NamedTuple):
    """What the threads share in one call: a cache line for each piece, in even and in odd turns.

    A line begins with a stamp, and the bits of the piece's sums follow. The stamp is twice the
    number of turns, plus 1 as a complaint if the piece's thread has waited too long.
    """

    lines: Any
    n_threads: int

    @classmethod
    def of(cls, n_pieces: int, n_threads: int) -> Meeting:
        room = np.zeros((2 * n_pieces + 1) * _LINE, np.int64)
        aligned = room[-room.ctypes.data // 8 % _LINE :][: 2 * n_pieces * _LINE]
        return cls(aligned.reshape(n_pieces, 2, _LINE), n_threads)

    @property
    def broke_up(self) -> bool:
        return bool((self.lines[:, :, 0] & 1).any())

    def cancel(self) -> None:
        """Free the threads that wait for one that will not come."""
        self.lines[:, :, 0] = 2**62 + 1


class OneRunOnThreads(OneRun):
    """Threads wait by spinning, which is ruinous on a busy machine or between distant cores.

    So once waiting has cost more than sharing has saved, thread 0 takes over all pieces. The others
    then have none, and see NaN for every sum, which ends their loops.
    """

    def __init__(self, *arguments: Any, meeting: Meeting, thread: Any) -> None:
        super().__init__(*arguments)
        (self.lines, n_threads), self.thread = meeting, thread
        self.n_pieces = self.lines.shape[0]
        self.n_others, self.turn = Cell(n_threads - 1), Cell(0)
        self.time_lost, self.last_met = Cell(0), Cell(clock())
        self.first_piece = Cell(self.n_pieces * thread // n_threads)
        self.last_piece = Cell(self.n_pieces * (thread + 1) // n_threads)
        self.piece_length = (self.n_chunks - 1) // self.n_pieces + 1

    def _chunks_of(self, first_piece: Any, last_piece: Any) -> Iterable[Any]:
        last = last_piece * self.piece_length
        return symbolic_range(first_piece * self.piece_length, minimum(last, self.n_chunks))

    def chunks(self) -> Iterable[Any]:
        return self._chunks_of(self.first_piece.value, self.last_piece.value)

    def _line(self, piece: Any) -> Memory:
        return at(self.lines, (2 * piece + (self.turn.value & 1)) * _LINE)

    def _post(self, piece: Any, sums: Sequence[Pack]) -> None:
        for k, x in enumerate(sums, 1):
            store_pack(at(self._line(piece), k), bits_from_float(as_float64(x)))

    def _posted(self, piece: Any, count: int) -> list[Pack]:
        line = self._line(piece)
        return [float_from_bits(load_pack(at(line, 1 + k), 1)) for k in range(count)]

    @inline
    def _meet(self) -> None:
        due, complaints = 2 * (self.turn.value + 1), 0
        for piece in range(self.first_piece.value, self.last_piece.value):
            store_shared(self._line(piece), due + (self.time_lost.value > _PATIENCE))
        arrived = clock()
        for piece in range(self.n_pieces):
            while load_shared(self._line(piece)) < due:
                pause()
            complaints = complaints | load_shared(self._line(piece)) & 1
        saved, self.last_met.value = self.n_others.value * (arrived - self.last_met.value), clock()
        waited = self.last_met.value - arrived
        self.time_lost.value = maximum(self.time_lost.value + waited - saved, 0)
        if rarely(complaints != 0):  # All threads see the same complaints.
            self.n_others.value = self.first_piece.value = 0
            self.last_piece.value = select(self.thread == 0, self.n_pieces, 0)

    @inline
    def _joined(self, join: Callable[[Pack, Pack], Pack], count: int) -> list[Pack]:
        """Wait for the other threads' pieces, and join all pieces in order."""
        if self.n_others.value > 0:  # After a break-up, the complaints must stay for all to read.
            self._meet()
        found = self._posted(0, count)
        for piece in range(1, self.n_pieces):
            found = list(map(join, found, self._posted(piece, count), strict=True))
        self.turn.value = self.turn.value + 1
        return [like(self.run_zero, select(self.last_piece.value > 0, x, nan)) for x in found]

    @inline
    def totals(
        self, terms: Callable[[Any], Sequence[Pack]], count: int, chunks: Any = None
    ) -> list[Pack]:
        for piece in range(self.first_piece.value, self.last_piece.value):
            found = self.lane_totals(terms, count, self._chunks_of(piece, piece + 1))
            self._post(piece, list(map(lane_sum, found)))
        return self._joined(operator.add, count)

    @inline
    def _of_threads(self, join: Callable[[Pack, Pack], Pack], own: Pack, neutral: Any) -> Pack:
        for piece in range(self.first_piece.value, self.last_piece.value):
            self._post(piece, [select(piece == self.first_piece.value, own, neutral)])
        return self._joined(join, 1)[0]

    def sum(self, x: Pack) -> Pack:
        """Unlike that of `totals`, its rounding depends on the number of threads."""
        return self._of_threads(operator.add, lane_sum(x), 0.0)

    def max(self, x: Pack) -> Pack:
        return self._of_threads(maximum, lane_max(x), -inf)

    def entry(self, vector: Any, index: Any) -> Pack:
        return Team.entry(self, vector, index)

    @inline
    def write(self, array: PerRun, x: Any, offset: Any = 0) -> None:
        if self.thread == 0:
            OneRun.write(self, array, x, offset)
