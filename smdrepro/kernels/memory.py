"""Primitives that move packs to and from memory. Nothing here checks an index."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from smdrepro.kernels.pack import (
    INT32,
    Pack,
    PackType,
    assemble,
    lanes_of,
    primitive,
    shuffle,
    widen,
)

Pointer: TypeAlias = Any


def _base(context: Any, builder: ir.IRBuilder, kind: types.Type, value: ir.Value) -> ir.Value:
    is_array = isinstance(kind, types.Array)
    return context.make_array(kind)(context, builder, value).data if is_array else value


def _emit_at(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
    offset = context.cast(builder, values[1], signature.args[1], types.intp)
    return builder.gep(_base(context, builder, signature.args[0], values[0]), [offset])


@primitive(lambda memory, offset: types.CPointer(memory.dtype), _emit_at)
def at(memory: Any, offset: int) -> Pointer:
    """A pointer `offset` elements into a C-contiguous array, or past another pointer."""
    return np.asarray(memory).reshape(-1)[offset:]


def _alignment(kind: PackType) -> int:
    return kind.dtype.bitwidth // 8


def _emit_load(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
    kind = signature.return_type
    pointer = builder.bitcast(values[0], context.get_value_type(kind).as_pointer())
    return builder.load(pointer, align=_alignment(kind))


def _loaded_type(pointer: types.CPointer, prototype: PackType, *_: Any) -> PackType:
    return PackType(pointer.dtype, prototype.width)


@primitive(_loaded_type, _emit_load)
def load_pack(pointer: Pointer, prototype: Pack) -> Pack:
    return pointer[: len(prototype)].copy()


def _emit_store(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
    pointer, x = values
    pointer = builder.bitcast(pointer, x.type.as_pointer())
    builder.store(x, pointer, align=_alignment(signature.args[1]))
    return context.get_dummy_value()


@primitive(lambda pointer, x: types.none, _emit_store)
def store_pack(pointer: Pointer, x: Pack) -> None:
    pointer[: len(x)] = x


def _call_masked(builder: ir.IRBuilder, verb: str, result: ir.Type, *values: ir.Value) -> ir.Value:
    vector = values[-1 if verb == "load" else 0].type
    name = f"llvm.masked.{verb}.v{vector.count}{vector.element.intrinsic_name}.p0"
    declared = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, declared, name), values)


def _first_lanes(builder: ir.IRBuilder, count: ir.Value, width: int) -> ir.Value:
    counts = assemble(builder, [count])
    counts = shuffle(builder, counts, counts, [0] * width)
    return builder.icmp_signed("<", counts.type(list(range(width))), counts)


def _emit_load_head(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
    pointer, _, count = values
    vector = context.get_value_type(signature.return_type)
    pointer = builder.bitcast(pointer, vector.as_pointer())
    mask = _first_lanes(builder, count, vector.count)
    return _call_masked(builder, "load", vector, pointer, INT32(1), mask, vector(None))


@primitive(_loaded_type, _emit_load_head)
def load_head(pointer: Pointer, prototype: Pack, count: int) -> Pack:
    """Load the first `count` lanes and leave the others zero. CPU only."""
    return np.pad(pointer[:count], (0, len(prototype) - count))


def _emit_store_head(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
    pointer, x, count = values
    pointer = builder.bitcast(pointer, x.type.as_pointer())
    mask = _first_lanes(builder, count, x.type.count)
    _call_masked(builder, "store", ir.VoidType(), x, pointer, INT32(1), mask)
    return context.get_dummy_value()


@primitive(lambda pointer, x, count: types.none, _emit_store_head)
def store_head(pointer: Pointer, x: Pack, count: int) -> None:
    """Store the first `count` lanes. CPU only."""
    pointer[:count] = x[:count]


def _addresses(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> list[ir.Value]:
    base = _base(context, builder, signature.args[0], values[0])
    return [builder.gep(base, [offset]) for offset in lanes_of(builder, values[1])]


def _emit_gather(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
    addresses = _addresses(context, builder, signature, values)
    return assemble(builder, [builder.load(address) for address in addresses])


@primitive(_loaded_type, _emit_gather)
def gather(memory: Any, offsets: Pack) -> Pack:
    return at(memory, 0)[offsets]


def _emit_gather_four(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
    kind = signature.return_type.dtype
    four = context.get_value_type(PackType(kind.dtype, 4)).as_pointer()
    loaded = [
        builder.load(builder.bitcast(address, four), align=_alignment(kind))
        for address in _addresses(context, builder, signature, values)
    ]

    def joined(parts: list[ir.Value]) -> ir.Value:
        if len(parts) == 1:
            return parts[0]
        halves = joined(parts[: len(parts) // 2]), joined(parts[len(parts) // 2 :])
        return shuffle(builder, *halves, range(4 * len(parts)))

    def mixed(first: ir.Value, second: ir.Value, *pattern: int) -> ir.Value:
        """In each block of four, 0 to 3 pick from `first` and 4 to 7 from `second`."""
        blocks = range(0, kind.width, 4)
        picks = [block + n % 4 + n // 4 * kind.width for block in blocks for n in pattern]
        return shuffle(builder, first, second, picks)

    # The usual 4 × 4 transposition, on all blocks at once.
    a, b, c, d = (joined(loaded[lane::4]) for lane in range(4))
    pairs = [(mixed(a, b, *p), mixed(c, d, *p)) for p in ((0, 4, 2, 6), (1, 5, 3, 7))]
    columns = [mixed(*pair, *p) for p in ((0, 1, 4, 5), (2, 3, 6, 7)) for pair in pairs]
    return context.make_tuple(builder, signature.return_type, columns)


@primitive(lambda *kinds: types.UniTuple(_loaded_type(*kinds), 4), _emit_gather_four)
def gather_four(memory: Any, offsets: Pack) -> tuple[Pack, ...]:
    """`gather` at the offsets and at the next three, with a quarter of the loads."""
    return tuple(gather(memory, offsets + shift) for shift in range(4))


def _emit_scatter(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
    memory, offsets, kind = signature.args
    x = widen(context, builder, values[2], kind, PackType(memory.dtype, offsets.width))
    addresses = _addresses(context, builder, signature, values)
    for address, lane in reversed(list(zip(addresses, lanes_of(builder, x), strict=True))):
        builder.store(lane, address)
    return context.get_dummy_value()


@primitive(lambda memory, offsets, x: types.none, _emit_scatter)
def scatter(memory: Any, offsets: Pack, x: Any) -> None:
    """Store lane by lane. Where offsets repeat, the earlier lane wins."""
    at(memory, 0)[offsets[::-1]] = np.broadcast_to(x, offsets.shape)[::-1]


def _each_stride(builder: ir.IRBuilder, kind: PackType, stride: Any, end: Any) -> Iterator[Any]:
    """Yield (lane, offset), each under its own condition, which a GPU turns into a predicate."""
    for lane in range(kind.width):
        offset = builder.mul(stride, stride.type(lane))
        with builder.if_then(builder.icmp_signed("<", offset, end)):
            yield INT32(lane), offset


def _emit_load_strided(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
    pointer, _, stride, end = values
    result = cgutils.alloca_once(builder, context.get_value_type(signature.return_type), zfill=True)
    for lane, offset in _each_stride(builder, signature.return_type, stride, end):
        element = builder.load(builder.gep(pointer, [offset]))
        builder.store(builder.insert_element(builder.load(result), element, lane), result)
    return builder.load(result)


@primitive(_loaded_type, _emit_load_strided)
def load_strided(pointer: Pointer, prototype: Pack, stride: int, end: int) -> Pack:
    """Load every `stride`-th element before `end`, and leave the other lanes zero."""
    found = pointer[: max(end, 0) : stride][: len(prototype)]
    return np.pad(found, (0, len(prototype) - len(found)))


def _emit_store_strided(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
    pointer, x, stride, end = values
    for lane, offset in _each_stride(builder, signature.args[1], stride, end):
        builder.store(builder.extract_element(x, lane), builder.gep(pointer, [offset]))
    return context.get_dummy_value()


@primitive(lambda pointer, x, stride, end: types.none, _emit_store_strided)
def store_strided(pointer: Pointer, x: Pack, stride: int, end: int) -> None:
    places = pointer[: max(end, 0) : stride][: len(x)]
    places[:] = x[: len(places)]


def _emit_prefetch(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
    address = builder.bitcast(values[0], cgutils.voidptr_t)
    declared = ir.FunctionType(ir.VoidType(), [address.type, INT32, INT32, INT32])
    function = cgutils.get_or_insert_function(builder.module, declared, "llvm.prefetch.p0")
    for_reading, keep_close, as_data = INT32(0), INT32(3), INT32(1)
    builder.call(function, [address, for_reading, keep_close, as_data])
    return context.get_dummy_value()


@primitive(lambda pointer: types.none, _emit_prefetch)
def prefetch(pointer: Pointer) -> None:
    """Ask the CPU for a cache line early. Any address is safe."""
