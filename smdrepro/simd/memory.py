"""Move packs to and from memory. Nothing here checks an index.

Memory is a C-contiguous NumPy array, or in a kernel that is being written, a `Pointer`.
"""

import functools
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np
from llvmlite import ir

from smdrepro.simd.packs import Pack, call_llvm, for_symbols, lane_numbers, type_name, width_of
from smdrepro.simd.symbols import (
    FLOAT32,
    FLOAT64,
    INT32,
    INT64,
    WRITING,
    Symbol,
    assemble,
    convert,
    lanes_in,
    lanes_of,
    pack_type,
    shuffle,
)

type Memory = Any


def stored_type(dtype: np.dtype[Any]) -> ir.Type:
    return {"f": FLOAT32, "d": FLOAT64}.get(dtype.char) or ir.IntType(8 * dtype.itemsize)


class Pointer(Symbol):
    """The address of some numbers. One that stands for a whole array has its shape too."""

    def __init__(self, llvm: ir.Value, dtype: np.dtype[Any], shape: tuple[Any, ...] = ()) -> None:
        self.llvm, self._dtype, self.shape = llvm, dtype, shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    @property
    def size(self) -> Any:
        return functools.reduce(operator.mul, self.shape)

    def __getitem__(self, offset: Any) -> Symbol:
        return Symbol(load_pack(at(self, offset), 1).llvm)

    def __setitem__(self, offset: Any, value: Any) -> None:
        WRITING.builder.store(_narrowed(self, value, 1), at(self, offset).llvm)


def _widened(pointer: Pointer, value: ir.Value) -> Symbol:
    """Whole numbers of any size are read as int64."""
    builder, width = WRITING.builder, lanes_in(value.type)
    if pointer.dtype == np.uint64:
        value = builder.uitofp(value, pack_type(FLOAT64, width))
    elif pointer.dtype.kind != "f" and pointer.dtype.itemsize < 8:
        extend = builder.sext if pointer.dtype.kind == "i" else builder.zext
        value = extend(value, pack_type(INT64, width))
    return Symbol(value, True)


def _narrowed(pointer: Pointer, x: Any, width: int) -> ir.Value:
    kind = pack_type(stored_type(pointer.dtype), width)
    if pointer.dtype.kind == "f" or pointer.dtype.itemsize == 8:
        return convert(x, kind)
    return WRITING.builder.trunc(convert(x, pack_type(INT64, width)), kind)


def _as_packs(pointer: Pointer, width: int) -> ir.Value:
    kind = pack_type(stored_type(pointer.dtype), int(width))
    return WRITING.builder.bitcast(pointer.llvm, kind.as_pointer())


def _write_at(pointer: Pointer, offset: Any) -> Pointer:
    return Pointer(WRITING.builder.gep(pointer.llvm, [convert(offset, INT64)]), pointer.dtype)


@for_symbols(_write_at)
def at(memory: Memory, offset: Any) -> Memory:
    """The memory from `offset` numbers on."""
    return np.asarray(memory).reshape(-1)[np.ravel(offset)[0] :]


def stack_slot(kind: ir.Type) -> ir.Value:
    """Room on the stack, which LLVM turns into registers where it can."""
    builder = WRITING.builder
    with builder.goto_block(builder.function.entry_basic_block):
        builder.position_at_start(builder.block)
        return builder.alloca(kind)


def local_memory(length: int, dtype: Any) -> Memory:
    """Room for a few numbers. `length` must be known when the kernel is written."""
    if WRITING.builder is None:
        return np.zeros(length, dtype)
    element = stored_type(np.dtype(dtype))
    slot = stack_slot(ir.ArrayType(element, int(length)))
    slot.align = 64
    return Pointer(WRITING.builder.bitcast(slot, element.as_pointer()), np.dtype(dtype))


def scratch_memory(room: Memory, length: Any, dtype: Any) -> Memory:
    """The next vector of `room`, a float64 array. `Kernel` counts how many are taken."""
    if WRITING.builder is None:
        return np.zeros(length, dtype)
    builder, taken = WRITING.builder, WRITING.n_scratch_vectors
    WRITING.n_scratch_vectors += 1
    to_cache_line = (-Symbol(builder.ptrtoint(room.llvm, INT64)) & 63) >> 3
    start = at(room, to_cache_line + taken * spaced(length)).llvm
    return Pointer(
        builder.bitcast(start, stored_type(np.dtype(dtype)).as_pointer()), np.dtype(dtype)
    )


def spaced(length: Any) -> Any:
    """The room for one vector: whole cache lines, and an odd number so that vectors don't clash."""
    return ((length + 7) // 8 | 1) * 8


def _write_load(pointer: Pointer, width: int) -> Symbol:
    align = pointer.dtype.itemsize
    return _widened(pointer, WRITING.builder.load(_as_packs(pointer, width), align=align))


@for_symbols(_write_load)
def load_pack(memory: Memory, width: int) -> Pack:
    return memory[:width].copy()


def _write_store(pointer: Pointer, x: Symbol) -> None:
    value, target = _narrowed(pointer, x, width_of(x)), _as_packs(pointer, width_of(x))
    WRITING.builder.store(value, target, align=pointer.dtype.itemsize)


@for_symbols(_write_store)
def store_pack(memory: Memory, x: Pack) -> None:
    memory[: len(x)] = x


def _write_load_head(pointer: Pointer, width: int, count: Any) -> Symbol:
    kind, mask = pack_type(stored_type(pointer.dtype), int(width)), lane_numbers(width) < count
    arguments = _as_packs(pointer, width), INT32(1), mask.llvm, kind(None)
    return _widened(pointer, call_llvm(f"llvm.masked.load.{type_name(kind)}.p0", kind, *arguments))


@for_symbols(_write_load_head)
def load_head(memory: Memory, width: int, count: Any) -> Pack:
    """Load the first `count` of several lanes, and leave the others zero. CPU only."""
    return np.pad(memory[:count], (0, width - count))


def _write_store_head(pointer: Pointer, x: Symbol, count: Any) -> None:
    width = width_of(x)
    value, mask = _narrowed(pointer, x, width), lane_numbers(width) < count
    arguments = value, _as_packs(pointer, width), INT32(1), mask.llvm
    call_llvm(f"llvm.masked.store.{type_name(value.type)}.p0", ir.VoidType(), *arguments)


@for_symbols(_write_store_head)
def store_head(memory: Memory, x: Pack, count: Any) -> None:
    """Store the first `count` of several lanes. CPU only."""
    memory[:count] = x[:count]


def _addresses(pointer: Pointer, offsets: Symbol) -> list[ir.Value]:
    return [WRITING.builder.gep(pointer.llvm, [offset]) for offset in lanes_of(offsets.llvm)]


def _write_gather(pointer: Pointer, offsets: Symbol) -> Symbol:
    return _widened(pointer, assemble([*map(WRITING.builder.load, _addresses(pointer, offsets))]))


@for_symbols(_write_gather)
def gather(memory: Memory, offsets: Pack) -> Pack:
    return at(memory, 0)[offsets]


def _write_gather_four(pointer: Pointer, offsets: Symbol) -> list[Symbol]:
    builder, width = WRITING.builder, width_of(offsets)
    four = pack_type(stored_type(pointer.dtype), 4).as_pointer()
    loaded = [
        builder.load(builder.bitcast(address, four), align=pointer.dtype.itemsize)
        for address in _addresses(pointer, offsets)
    ]

    def joined(parts: list[ir.Value]) -> ir.Value:
        if len(parts) == 1:
            return parts[0]
        halves = joined(parts[: len(parts) // 2]), joined(parts[len(parts) // 2 :])
        return shuffle(*halves, range(4 * len(parts)))

    def mixed(first: ir.Value, second: ir.Value, *pattern: int) -> ir.Value:
        """In each block of four, 0 to 3 pick from `first` and 4 to 7 from `second`."""
        picks = [block + n % 4 + n // 4 * width for block in range(0, width, 4) for n in pattern]
        return shuffle(first, second, picks)

    # The usual 4 × 4 transposition, on all blocks at once.
    a, b, c, d = (joined(loaded[lane::4]) for lane in range(4))
    pairs = [(mixed(a, b, *p), mixed(c, d, *p)) for p in ((0, 4, 2, 6), (1, 5, 3, 7))]
    columns = [mixed(*pair, *p) for p in ((0, 1, 4, 5), (2, 3, 6, 7)) for pair in pairs]
    return [_widened(pointer, column) for column in columns]


@for_symbols(_write_gather_four)
def gather_four(memory: Memory, offsets: Pack) -> list[Pack]:
    """`gather` at the offsets and at the next three, with a quarter of the loads."""
    return [gather(memory, offsets + shift) for shift in range(4)]


def _write_scatter(pointer: Pointer, offsets: Symbol, x: Any) -> None:
    lanes = lanes_of(_narrowed(pointer, x, width_of(offsets)))
    for address, lane in reversed(list(zip(_addresses(pointer, offsets), lanes, strict=True))):
        WRITING.builder.store(lane, address)


@for_symbols(_write_scatter)
def scatter(memory: Memory, offsets: Pack, x: Any) -> None:
    """Store lane by lane. Where offsets repeat, the earlier lane wins."""
    at(memory, 0)[offsets[::-1]] = np.broadcast_to(x, offsets.shape)[::-1]


def _each_stride(pointer: Pointer, width: int, stride: int, end: Any) -> Iterator[Any]:
    """Yield (lane, address), each under its own condition, which a GPU turns into a predicate."""
    for lane in range(width):
        with WRITING.builder.if_then((end > lane * stride).llvm):
            yield INT32(lane), at(pointer, lane * stride).llvm


def _write_load_strided(pointer: Pointer, width: int, stride: int, end: Any) -> Symbol:
    builder, kind = WRITING.builder, pack_type(stored_type(pointer.dtype), int(width))
    result = stack_slot(kind)
    builder.store(kind(None), result)
    for lane, address in _each_stride(pointer, width, stride, end):
        found = builder.load(address)
        builder.store(builder.insert_element(builder.load(result), found, lane), result)
    return _widened(pointer, builder.load(result))


@for_symbols(_write_load_strided)
def load_strided(memory: Memory, width: int, stride: int, end: Any) -> Pack:
    """Load every `stride`-th number before `end` into several lanes, and leave the others zero."""
    found = memory[: max(end, 0) : stride][:width]
    return np.pad(found, (0, width - len(found)))


def _write_store_strided(pointer: Pointer, x: Symbol, stride: int, end: Any) -> None:
    value = _narrowed(pointer, x, width_of(x))
    for lane, address in _each_stride(pointer, width_of(x), stride, end):
        WRITING.builder.store(WRITING.builder.extract_element(value, lane), address)


@for_symbols(_write_store_strided)
def store_strided(memory: Memory, x: Pack, stride: int, end: Any) -> None:
    places = memory[: max(end, 0) : stride][: len(x)]
    places[:] = x[: len(places)]


def _write_prefetch(pointer: Pointer, offset: Any) -> None:
    address = WRITING.builder.bitcast(at(pointer, offset).llvm, ir.IntType(8).as_pointer())
    for_reading, keep_close, as_data = INT32(0), INT32(3), INT32(1)
    call_llvm("llvm.prefetch.p0", ir.VoidType(), address, for_reading, keep_close, as_data)


@for_symbols(_write_prefetch)
def prefetch(memory: Memory, offset: Any) -> None:
    """Ask the CPU for a cache line early. Any address is safe."""


def align_stack() -> None:
    """Unless something on the stack needs alignment, LLVM spills vectors across cache lines."""
    prefetch(local_memory(1, np.float64), 0)
