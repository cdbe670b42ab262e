"""The basic operations on packs. Each has a NumPy body, and a way to write it for symbols."""

import functools
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import binding, ir

from smdrepro.simd.symbols import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT64,
    WRITING,
    Symbol,
    assemble,
    combine,
    common_type,
    compare,
    convert,
    element_of,
    lanes_in,
    lanes_of,
    pack_type,
    shuffle,
)

type Pack = Any  # A symbol, or a NumPy array.
VECTOR_BYTES = 64 if binding.get_host_cpu_features().get("avx512f") else 32


def keep_registers_narrow() -> None:
    """Have this kernel use registers of 32 bytes. Wider ones do more at once, but answer later."""
    if WRITING.builder is not None:
        for name in ("prefer-vector-width", "min-legal-vector-width"):
            # llvmlite's own `add` refuses the attributes that it does not list.
            set.add(WRITING.builder.function.attributes, f'"{name}"="256"')


def for_symbols[F: Callable[..., Any]](write: Callable[..., Any]) -> Callable[[F], F]:
    """Call `write` in place of the decorated NumPy function, if an argument is a symbol."""

    def decorate(on_arrays: F) -> F:
        @functools.wraps(on_arrays)
        def either(*arguments: Any) -> Any:
            symbolic = any(isinstance(x, Symbol) for x in arguments)
            return (write if symbolic else on_arrays)(*arguments)

        return cast(F, either)

    return decorate


def lanewise[F: Callable[..., Any]](write: Callable[..., ir.Value]) -> Callable[[F], F]:
    """`for_symbols`, where `write(builder, *values)` sees all its arguments in one type."""
    return for_symbols(functools.partial(combine, write))


def on_gpu() -> bool:
    return WRITING.builder is not None and WRITING.builder.module.triple.startswith("nvptx")


def call_llvm(name: str, result: ir.Type, *values: ir.Value) -> ir.Value:
    module = WRITING.builder.module
    if name not in module.globals:
        ir.Function(module, ir.FunctionType(result, [value.type for value in values]), name)
    return WRITING.builder.call(module.globals[name], values)


def type_name(kind: ir.Type) -> str:
    return (f"v{kind.count}" if lanes_in(kind) > 1 else "") + element_of(kind).intrinsic_name


def call_intrinsic(name: str, *values: ir.Value) -> ir.Value:
    kind = values[0].type
    if lanes_in(kind) > 1 and on_gpu():  # NVVM has scalar intrinsics only.
        columns = zip(*map(lanes_of, values), strict=True)
        return assemble([call_intrinsic(name, *lane) for lane in columns])
    return call_llvm(f"llvm.{name}.{type_name(kind)}", kind, *values)


def assume(condition: Any) -> None:
    """Let the compiler drop the code for the case that this is false."""
    if isinstance(condition, Symbol) and not on_gpu():
        call_llvm("llvm.assume", ir.VoidType(), condition.llvm)


def zeros(width: int, dtype: Any) -> Pack:
    if WRITING.builder is None:
        return np.zeros(width, dtype)
    element = {"f": FLOAT32, "d": FLOAT64, "?": BOOL}.get(np.dtype(dtype).char, INT64)
    return Symbol(pack_type(element, int(width))(None), True)


def lane_numbers(width: int) -> Pack:
    """The pack 0, 1, 2, …"""
    if WRITING.builder is None:
        return np.arange(width)
    return Symbol(pack_type(INT64, int(width))(list(range(width)) if width > 1 else 0), True)


@for_symbols(lambda x: lanes_in(x.llvm.type))
def width_of(x: Pack) -> int:
    return np.size(x)


@for_symbols(lambda x: Symbol(shuffle(x.llvm, x.llvm, [0]) if width_of(x) > 1 else x.llvm))
def first_lane(x: Pack) -> Any:
    return np.ravel(x)[0]


def _write_like(prototype: Symbol, value: Any) -> Symbol:
    kind, is_pack = common_type(prototype, value)
    wanted = pack_type(element_of(prototype.llvm.type), lanes_in(kind))
    return Symbol(convert(value, wanted), is_pack)


@for_symbols(_write_like)
def like(prototype: Pack, value: Any) -> Pack:
    """`value` with the dtype of `prototype`, and at least its width."""
    blank = np.zeros_like(prototype)
    return np.asarray(value).astype(blank.dtype) - blank


def as_float64(x: Any) -> Pack:
    return like(zeros(1, np.float64), x)


def _write_select(condition: Any, when_true: Any, when_false: Any) -> Any:
    if not isinstance(condition, Symbol):
        return when_true if condition else when_false
    kind, is_pack = common_type(condition, when_true, when_false)
    mask = convert(condition, pack_type(BOOL, lanes_in(kind)))
    sides = convert(when_true, kind), convert(when_false, kind)
    return Symbol(WRITING.builder.select(mask, *sides), is_pack)


@for_symbols(_write_select)
def select(condition: Pack, when_true: Any, when_false: Any) -> Pack:
    """Choose lane by lane. Both sides are computed."""
    return np.where(condition, when_true, when_false)[()]


def write_minimum(builder: ir.IRBuilder, x: ir.Value, limit: ir.Value) -> ir.Value:
    return builder.select(compare(builder, "<", limit, x), limit, x)


def write_maximum(builder: ir.IRBuilder, x: ir.Value, limit: ir.Value) -> ir.Value:
    return builder.select(compare(builder, ">", limit, x), limit, x)


@lanewise(write_minimum)
def minimum(x: Pack, limit: Any) -> Pack:
    """The smaller of the two. A NaN in `x` survives."""
    return select(limit < x, limit, x)


@lanewise(write_maximum)
def maximum(x: Pack, limit: Any) -> Pack:
    """The larger of the two. A NaN in `x` survives."""
    return select(limit > x, limit, x)


def clip(x: Pack, low: Any, high: Any) -> Pack:
    return minimum(maximum(x, low), high)


def _fold(join: Callable[..., ir.Value], is_pack: bool = True) -> Callable[[Symbol], Symbol]:
    def write(pack: Symbol) -> Symbol:
        x, builder = pack.llvm, WRITING.builder
        while (width := lanes_in(x.type)) % 2 == 0:
            halves = range(width // 2), range(width // 2, width)
            x = join(builder, *(shuffle(x, x, half) for half in halves))
        return Symbol(functools.reduce(functools.partial(join, builder), lanes_of(x)), is_pack)

    return write


@for_symbols(_fold(ir.IRBuilder.fadd))
def lane_sum(x: Pack) -> Pack:
    return x.sum(keepdims=True)


@for_symbols(_fold(write_maximum))
def lane_max(x: Pack) -> Pack:
    return x.max(keepdims=True)


def _four_lanes(mask: ir.Value, first: int) -> ir.Value:
    """Part of a mask, compared afresh: before AVX-512, a wide mask is slowly packed into bytes."""
    builder, lanes = WRITING.builder, range(first, first + 4)
    if isinstance(mask, ir.CompareInstr):
        a, b = (shuffle(x, x, lanes) for x in mask.operands)
        piece = type(mask)(builder.block, mask.op, a, b)
    elif getattr(mask, "opname", None) in ("and", "or", "xor"):
        operands = [_four_lanes(x, first) for x in mask.operands]
        piece = ir.Instruction(builder.block, operands[0].type, mask.opname, operands)
    else:
        return shuffle(mask, mask, lanes)
    builder._insert(piece)
    return piece


def _write_any(mask: Symbol) -> Symbol:
    builder, width = WRITING.builder, width_of(mask)
    if width % 4 or on_gpu():
        return _fold(ir.IRBuilder.or_, is_pack=False)(mask)
    joined = mask.llvm
    if VECTOR_BYTES < 64:
        joined = functools.reduce(builder.or_, (_four_lanes(joined, i) for i in range(0, width, 4)))
    bits = builder.bitcast(joined, ir.IntType(lanes_in(joined.type)))
    return Symbol(builder.icmp_unsigned("!=", bits, bits.type(0)))


@for_symbols(_write_any)
def any_lane(mask: Pack) -> Any:
    """A truth value that a branch can take, as all lanes must go the same way."""
    return bool(np.any(mask))


def lane_by_lane(function: Callable[..., Any]) -> Callable[..., Pack]:
    """For a function of numbers that Numba can compile, and that has no vector form here."""

    def write(x: Symbol) -> Symbol:
        lanes = [WRITING.call_numba(function, Symbol(lane)).llvm for lane in lanes_of(x.llvm)]
        return Symbol(assemble(lanes), x.is_pack)

    return for_symbols(write)(lambda x: np.vectorize(function, [np.result_type(x, 1.0)])(x))
