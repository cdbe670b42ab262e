"""Sample orders. A row index is a pure function of a run's key and its place in the run.

So no runs × steps array exists, and every device and thread count visits the same rows.
"""

import math
from typing import Any

import numpy as np

from smdrepro.simd import Pack, any_lane, inline, like, select
from smdrepro.simd.floats import small_divmod
from smdrepro.simd.memory import gather
from smdrepro.simd.random import GOLDEN, LOW_HALF, high_half, mix
from smdrepro.simd.teams import PerRun
from smdrepro.simd.trees import Node


class Order(Node):
    is_random = False
    visits_every_row = False  # In each pass.
    n_tables = 1  # More, if each run is given rows of its own.
    is_sequential = False  # Whether the hardware can foresee the next row.

    def __init__(self, period: int) -> None:
        self.period = period  # Samples in one pass.

    @property
    def is_shared(self) -> bool:
        """Whether all runs visit the same rows."""
        return not self.is_random and self.n_tables == 1

    def row(self, runs: Pack, key: Pack, position: Pack) -> Pack:
        """The row at this position in the pass that has this key."""
        raise NotImplementedError

    def row_of_sample(self, runs: Pack, keys: Pack, k: Pack) -> Pack:
        """The row of a run's k-th sample, counting from 0."""
        epoch, position = small_divmod(k, self.period)
        return self.row(runs, pass_key(keys, epoch), position)


def drawn_keys(rng: Any, n_runs: int, needed: bool = True) -> Any:
    """Run b gets the b-th number that `rng` draws, whatever the size of the batch."""
    if rng is None and not needed:
        return np.zeros(1, np.int64)
    try:
        generator = np.random.default_rng(rng)
    except (TypeError, ValueError) as error:
        raise type(error)(f"rng must be a seed ≥ 0 or a Generator, not {rng!r}") from error
    return generator.integers(2**63, size=n_runs) if needed else np.zeros(1, np.int64)


def pass_key(keys: Pack, epoch: Pack) -> Pack:
    return mix(keys + epoch * GOLDEN)


class Cyclic(Order):
    visits_every_row = is_sequential = True

    def row(self, runs: Pack, key: Pack, position: Pack) -> Pack:
        return position


class Given(Order):
    def __init__(self, table: Any) -> None:
        self.period, self.table = table.shape[1], PerRun(table)

    @property
    def n_tables(self) -> int:  # type: ignore[override]
        return len(self.table.values)

    def row(self, runs: Pack, key: Pack, position: Pack) -> Pack:
        return gather(self.table.values, self.table.starts(runs) + position)


class Independent(Order):
    is_random = True

    def row(self, runs: Pack, key: Pack, position: Pack) -> Pack:
        # ⌊bits · n / 2⁶⁴⌋, for n below 2³¹.
        bits, n_rows = mix(key + position * GOLDEN), self.period & LOW_HALF
        return high_half(high_half(bits) * n_rows + high_half((bits & LOW_HALF) * n_rows))


def _rotate(x: Pack, by: Pack, key: Pack, size: Any) -> Pack:
    """Add to x, modulo `size`, a hash of `by`. Products of 32 bits are the quick ones in lanes."""
    hashed = ((by + key) & LOW_HALF) * 0x9E3779B1
    hashed = ((hashed ^ high_half(hashed)) & LOW_HALF) * 0x85EBCA6B
    hashed = (hashed ^ high_half(hashed)) & LOW_HALF
    x = x + high_half(hashed * (size & LOW_HALF))
    return select(x >= size, x - size, x)


class Shuffled(Order):
    """A Feistel permutation of a grid that just covers the rows, repeated until it lands on one."""

    is_random = visits_every_row = True

    def __init__(self, period: int) -> None:
        self.period, self.height = period, math.isqrt(period - 1) + 1
        self.width = -(-period // self.height)
        # A small grid has few hash inputs, and takes more rounds to look uniform.
        self.n_rounds = 2 if period > 4096 else 3 if period > 64 else 8

    @inline
    def row(self, runs: Pack, key: Pack, position: Pack) -> Pack:
        # Rotations of an odd length are even permutations. A swap in half the passes adds the odd.
        swapped = (position < 2) & (key < 0) & (self.period > 1)
        line, column = small_divmod(select(swapped, 1 - position, position), self.width)
        index = like(line, self.period)
        while any_lane(index >= self.period):
            new_line, new_column, round_key = line, column, key
            for _ in range(self.n_rounds):
                new_line = _rotate(new_line, new_column, round_key, self.height)
                new_column = _rotate(new_column, new_line, high_half(round_key), self.width)
                round_key = round_key + (round_key >> 17) + GOLDEN
            line = select(index >= self.period, new_line, line)
            column = select(index >= self.period, new_column, column)
            index = (line & LOW_HALF) * (self.width & LOW_HALF) + column
        return index
