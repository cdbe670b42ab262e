"""A sequence of numbers, one for each step, that is worked out a pack at a time."""

from collections.abc import Callable
from typing import Any

from smdrepro.simd.control import inline, rarely
from smdrepro.simd.memory import at, load_pack, local_memory, store_pack
from smdrepro.simd.packs import Pack, lane_numbers

_BLOCK = 8
REACH = _BLOCK  # How far beyond the latest number `peek` can see.


class Lookahead:
    """`function(k)` for k = first, first + 1, …, read in that order."""

    def __init__(self, function: Callable[[Pack], Pack], first: Any, dtype: Any) -> None:
        self._function, self._first = function, first
        self._ring = local_memory(2 * _BLOCK, dtype)

    @inline
    def at(self, k: Any) -> Pack:
        done = k - self._first
        if rarely(done & (_BLOCK - 1) == 0):
            for block in range(done + _BLOCK * (done > 0), done + 2 * _BLOCK, _BLOCK):
                numbers = self._function(lane_numbers(_BLOCK) + (self._first + block))
                store_pack(at(self._ring, block & _BLOCK), numbers)
        return self.peek(k)

    def peek(self, k: Any) -> Pack:
        return load_pack(at(self._ring, (k - self._first) & (2 * _BLOCK - 1)), 1)
