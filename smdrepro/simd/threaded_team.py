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
from smdrepro.simd.memory import at, load_pack, load_shared, pause, store_pack, store_shared
from smdrepro.simd.packs import Pack, lane_max, lane_sum, like, maximum, minimum, select
from smdrepro.simd.teams import OneRun, PerRun, Team

_LEAST_WORK = 1280  # In a piece. That takes about twice as long as threads take to meet.
_MOST_PIECES, _MOST_SUMS = 32, 4
_APART = 16  # Numbers between two threads' arrivals, which then share no cache line.
_PATIENCE = 2**15  # Pauses, or about a millisecond.


def piece_count(work: int) -> int:
    """For a pass that takes as long as a multiply-add on so many coordinates."""
    return min(1 << max(work // _LEAST_WORK, 1).bit_length() - 1, _MOST_PIECES)


class Meeting(NamedTuple):
    """What the threads share in one call. Even and odd turns use different halves."""

    sums: Any  # (2, sum, piece)
    arrivals: Any  # (thread, 2, padding): twice its latest turn, plus 1 if it was kept waiting.

    @classmethod
    def of(cls, n_pieces: int, n_threads: int) -> "Meeting":
        sums = np.empty((2, _MOST_SUMS, n_pieces))
        return cls(sums, np.zeros((n_threads, 2, _APART), np.int64))

    @property
    def broke_up(self) -> bool:
        return bool((self.arrivals[:, :, 0] & 1).any())

    def cancel(self) -> None:
        """Free the threads that wait for one that will not come."""
        self.arrivals[:] = 2**62 + 1


class OneRunOnThreads(OneRun):
    """Threads wait by spinning, which is ruinous on a busy machine.

    So once a thread has been kept waiting, thread 0 takes over all pieces. The others then have
    none, and see NaN for every sum, which ends their loops.
    """

    def __init__(self, *arguments: Any, meeting: Meeting, thread: Any) -> None:
        super().__init__(*arguments)
        self.meeting, self.thread, self.n_pieces = meeting, thread, meeting.sums.shape[2]
        n_threads = meeting.arrivals.shape[0]
        self.n_threads, self.turn, self.kept_waiting = Cell(n_threads), Cell(0), Cell(0)
        self.first_piece = Cell(self.n_pieces * thread // n_threads)
        self.last_piece = Cell(self.n_pieces * (thread + 1) // n_threads)
        self.piece_length = (self.n_chunks - 1) // self.n_pieces + 1

    def _chunks_of(self, first_piece: Any, last_piece: Any) -> Iterable[Any]:
        last = last_piece * self.piece_length
        return symbolic_range(first_piece * self.piece_length, minimum(last, self.n_chunks))

    def chunks(self) -> Iterable[Any]:
        return self._chunks_of(self.first_piece.value, self.last_piece.value)

    def _place(self, number: int, piece: Any) -> Any:
        row = (self.turn.value & 1) * _MOST_SUMS + number
        return at(self.meeting.sums, row * self.n_pieces + piece)

    @inline
    def _meet(self) -> None:
        arrivals, turn = self.meeting.arrivals, self.turn.value
        half, due = (turn & 1) * _APART, 2 * (turn + 1)
        store_shared(arrivals, 2 * _APART * self.thread + half, due + self.kept_waiting.value)
        complaints = pauses = 0
        for thread in range(self.n_threads.value):
            place = 2 * _APART * thread + half
            while load_shared(arrivals, place) < due:
                pause()
                pauses = pauses + 1
            complaints = complaints | load_shared(arrivals, place) & 1
        self.kept_waiting.value = select(pauses > _PATIENCE + self.n_chunks, 1, 0)
        if rarely(complaints != 0):  # All threads see the same complaints.
            self.n_threads.value, self.first_piece.value = 1, 0
            self.last_piece.value = select(self.thread == 0, self.n_pieces, 0)

    @inline
    def _joined(self, join: Callable[[Pack, Pack], Pack], count: int) -> list[Pack]:
        """Wait for the other threads' pieces, and join all pieces in order."""
        if self.n_threads.value > 1:  # After a break-up, the complaints must stay for all to read.
            self._meet()
        found = [load_pack(self._place(k, 0), 1) for k in range(count)]
        for piece in range(1, self.n_pieces):
            found = [join(found[k], load_pack(self._place(k, piece), 1)) for k in range(count)]
        self.turn.value = self.turn.value + 1
        return [like(self.run_zero, select(self.last_piece.value > 0, x, nan)) for x in found]

    @inline
    def totals(
        self, terms: Callable[[Any], Sequence[Pack]], count: int, chunks: Any = None
    ) -> list[Pack]:
        for piece in range(self.first_piece.value, self.last_piece.value):
            found = self.lane_totals(terms, count, self._chunks_of(piece, piece + 1))
            for k in range(count):
                store_pack(self._place(k, piece), lane_sum(found[k]))
        return self._joined(operator.add, count)

    @inline
    def _of_threads(self, join: Callable[[Pack, Pack], Pack], own: Pack, neutral: Any) -> Pack:
        for piece in range(self.first_piece.value, self.last_piece.value):
            entry = select(piece == self.first_piece.value, own, neutral)
            store_pack(self._place(0, piece), entry)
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
