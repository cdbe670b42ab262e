"""Sample orders. A row index is a pure function of a run's key and its place in the run.

So no runs × steps array exists, and every device and thread count visits the same rows.
"""

from typing import Any, NamedTuple

from smdrepro.kernels.jit import formula
from smdrepro.kernels.memory import gather
from smdrepro.kernels.pack import Pack, any_lane, like, select

CYCLIC, GIVEN, IID, SHUFFLE = range(4)

# SplitMix64's constants (Steele, Lea and Flood), as signed integers.
_GOLDEN = 0x9E3779B97F4A7C15 - 2**64
_MIX_1, _MIX_2 = 0xBF58476D1CE4E5B9 - 2**64, 0x94D049BB133111EB - 2**64
_LOW_HALF = 2**32 - 1


class Order(NamedTuple):
    kind: int
    period: int  # Steps in one pass.
    table: Any  # The row indices if they are given, and otherwise a random key for each run.
    run_stride: int
    height: int  # A shuffle permutes a height × width grid that just covers the rows.
    width: int


@formula
def _mix(x: Pack) -> Pack:
    x = (x ^ ((x >> 30) & (2**34 - 1))) * _MIX_1
    x = (x ^ ((x >> 27) & (2**37 - 1))) * _MIX_2
    return x ^ ((x >> 31) & (2**33 - 1))


@formula
def _high_half(x: Pack) -> Pack:
    return (x >> 32) & _LOW_HALF


@formula
def pass_key(order: Order, run: Pack, epoch: Any) -> Pack:
    return _mix(gather(order.table, run * order.run_stride) + like(run, epoch) * _GOLDEN)


@formula
def _rotate(x: Pack, by: Pack, key: Pack, size: int) -> Pack:
    """Add to x, modulo `size`, a hash of `by`. Products of 32 bits are the quick ones in lanes."""
    hashed = ((by + key) & _LOW_HALF) * 0x9E3779B1
    hashed = ((hashed ^ _high_half(hashed)) & _LOW_HALF) * 0x85EBCA6B
    hashed = (hashed ^ _high_half(hashed)) & _LOW_HALF
    x = x + _high_half(hashed * (size & _LOW_HALF))
    return select(x >= size, x - size, x)


@formula
def _shuffled(order: Order, key: Pack, position: Any) -> Pack:
    """A Feistel permutation of the grid, applied again while it lands past the last row."""
    line, column = like(key, position // order.width), like(key, position % order.width)
    index = like(key, order.period)
    while any_lane(index >= order.period):
        new_line, new_column, round_key = line, column, key
        # A small grid has few hash inputs, and takes more rounds to look uniform.
        for _ in range(2 if order.period > 4096 else 3 if order.period > 64 else 8):
            new_line = _rotate(new_line, new_column, round_key, order.height)
            new_column = _rotate(new_column, new_line, _high_half(round_key), order.width)
            round_key = round_key + (round_key >> 17) + _GOLDEN
        line = select(index >= order.period, new_line, line)
        column = select(index >= order.period, new_column, column)
        index = (line & _LOW_HALF) * (order.width & _LOW_HALF) + column
    return index


@formula
def row_index(order: Order, run: Pack, key: Pack, position: Any) -> Pack:
    if order.kind == CYCLIC:
        return like(run, position)
    if order.kind == GIVEN:
        return gather(order.table, run * order.run_stride + position)
    if order.kind == SHUFFLE:
        return _shuffled(order, key, position)
    # ⌊bits · n / 2⁶⁴⌋, for n below 2³¹.
    bits, n_rows = _mix(key + like(key, position) * _GOLDEN), order.period & _LOW_HALF
    return _high_half(_high_half(bits) * n_rows + _high_half((bits & _LOW_HALF) * n_rows))
