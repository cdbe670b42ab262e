"""Packs: short vectors of numbers that live in registers.

Numba has no vector maths, and LLVM vectorises a loop only when it feels safe. A pack is an
explicit LLVM vector, so a formula written for one number runs on all its lanes. Python numbers
adopt a pack's precision, which keeps float32 code in float32, and a one-lane pack broadcasts.

Each primitive has a NumPy body, which is what runs outside compiled code.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

from smdrepro.kernels.jit import Function

Pack: TypeAlias = Any
INT32 = ir.IntType(32)


class PackType(types.Type):
    def __init__(self, dtype: types.Type, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"Pack({dtype}, {width})")


@register_model(PackType)
class _PackModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: PackType) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.width))


def declare(function: Callable[..., Any], result: Callable[..., types.Type | None]) -> None:
    """Tell Numba that `function` returns `result(*argument_types)`, unless that is None."""

    class Template(AbstractTemplate):
        key = staticmethod(function)

        def generic(self, kinds: tuple[types.Type, ...], keywords: Any) -> Any:
            kind = result(*kinds)
            return None if kind is None else kind(*kinds)

    infer_global(function, types.Function(Template))


def primitive(
    result: Callable[..., types.Type | None], emit: Callable[..., ir.Value]
) -> Callable[[Function], Function]:
    """Compile calls to the decorated function as `emit(context, builder, signature, values)`."""

    def register(function: Function) -> Function:
        declare(function, result)
        lower_builtin(function, types.VarArg(types.Any))(emit)
        return function

    return register


def common_type(*kinds: types.Type) -> PackType | None:
    packs = [kind for kind in kinds if isinstance(kind, PackType)]
    if not packs or not all(isinstance(k, PackType | types.Number | types.Boolean) for k in kinds):
        return None
    dtype = next((pack.dtype for pack in packs if pack.dtype != types.boolean), types.boolean)
    return PackType(dtype, max(pack.width for pack in packs))


def shuffle(builder: ir.IRBuilder, first: ir.Value, second: ir.Value, lanes: Any) -> ir.Value:
    lanes = list(lanes)
    return builder.shuffle_vector(first, second, ir.VectorType(INT32, len(lanes))(lanes))


def assemble(builder: ir.IRBuilder, lanes: list[ir.Value]) -> ir.Value:
    vector = ir.VectorType(lanes[0].type, len(lanes))(ir.Undefined)
    for position, lane in enumerate(lanes):
        vector = builder.insert_element(vector, lane, INT32(position))
    return vector


def lanes_of(builder: ir.IRBuilder, vector: ir.Value) -> list[ir.Value]:
    return [builder.extract_element(vector, INT32(lane)) for lane in range(vector.type.count)]


def widen(context: Any, builder: ir.IRBuilder, value: ir.Value, kind: Any, to: PackType) -> Any:
    if not isinstance(kind, PackType):
        value = assemble(builder, [context.cast(builder, value, kind, to.dtype)])
    elif kind.dtype not in (to.dtype, types.boolean):
        convert = builder.fpext if kind.dtype.bitwidth < to.dtype.bitwidth else builder.fptrunc
        if isinstance(kind.dtype, types.Integer):
            convert = builder.sitofp if kind.dtype.signed else builder.uitofp
        value = convert(value, context.get_value_type(PackType(to.dtype, kind.width)))
    if value.type.count == to.width:
        return value
    return shuffle(builder, value, value, [0] * to.width)


def constant(like: ir.Value, number: float) -> ir.Constant:
    return like.type([like.type.element(number)] * like.type.count)


def is_float(vector: ir.Value) -> bool:
    return not isinstance(vector.type.element, ir.IntType)


def on_gpu(builder: ir.IRBuilder) -> bool:
    return builder.module.triple.startswith("nvptx")


def call_intrinsic(builder: ir.IRBuilder, name: str, *values: ir.Value) -> ir.Value:
    kind = values[0].type
    if isinstance(kind, ir.VectorType):
        if on_gpu(builder):  # NVVM has scalar intrinsics only.
            columns = zip(*(lanes_of(builder, value) for value in values), strict=True)
            return assemble(builder, [call_intrinsic(builder, name, *lane) for lane in columns])
        suffix = f"v{kind.count}{kind.element.intrinsic_name}"
    else:
        suffix = kind.intrinsic_name
    declared = ir.FunctionType(kind, [kind] * len(values))
    function = cgutils.get_or_insert_function(builder.module, declared, f"llvm.{name}.{suffix}")
    return builder.call(function, values)


def _widened(emit: Callable[..., ir.Value]) -> Callable[..., ir.Value]:
    def lower(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        to = common_type(*signature.args)
        assert to is not None
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(widen(context, builder, value, kind, to) for value, kind in pairs))

    return lower


def lanewise(emit: Callable[..., ir.Value]) -> Callable[[Function], Function]:
    """A primitive whose `emit(builder, *vectors)` sees all its arguments as packs of one type."""
    return primitive(common_type, _widened(emit))


def _arithmetic(floating: str, whole: str) -> Callable[..., ir.Value]:
    def emit(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
        if is_float(a):
            # Fusing a * b + c is the only liberty taken: NaN and infinity keep their meaning.
            return getattr(builder, floating)(a, b, flags=("contract",))
        return getattr(builder, whole)(a, b)

    return emit


def compare(builder: ir.IRBuilder, symbol: str, a: ir.Value, b: ir.Value) -> ir.Value:
    if not is_float(a):
        return builder.icmp_signed(symbol, a, b)
    return (builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered)(symbol, a, b)


def _mask_type(*kinds: types.Type) -> PackType | None:
    kind = common_type(*kinds)
    return kind and PackType(types.boolean, kind.width)


def _define_binary(name: str, emit: Callable[..., ir.Value], result: Any = common_type) -> None:
    in_place = "i" + name.rstrip("_")
    for function in (getattr(operator, n) for n in (name, in_place) if hasattr(operator, n)):
        declare(function, result)
        for kinds in ((PackType, PackType), (PackType, types.Any), (types.Any, PackType)):
            lower_builtin(function, *kinds)(_widened(emit))


def bits_of(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    size = 32 if isinstance(x.type.element, ir.FloatType) else 64
    return builder.bitcast(x, ir.VectorType(ir.IntType(size), x.type.count))


def _emit_abs(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    bits = bits_of(builder, x)
    all_but_sign = constant(bits, (1 << bits.type.element.width - 1) - 1)
    return builder.bitcast(builder.and_(bits, all_but_sign), x.type)


def _define_operators() -> None:
    for name in ("add", "sub", "mul"):
        _define_binary(name, _arithmetic("f" + name, name))
    _define_binary("truediv", ir.IRBuilder.fdiv)
    _define_binary("rshift", ir.IRBuilder.ashr)
    for name in ("and_", "or_", "xor"):
        _define_binary(name, getattr(ir.IRBuilder, name))
    for name, symbol in dict(lt="<", le="<=", gt=">", ge=">=", eq="==", ne="!=").items():
        _define_binary(name, lambda builder, a, b, s=symbol: compare(builder, s, a, b), _mask_type)
    unary: dict[Any, Callable[..., ir.Value]] = {
        operator.neg: lambda builder, a: builder.fsub(constant(a, -0.0), a),
        operator.invert: lambda builder, a: builder.xor(a, constant(a, -1)),
        abs: _emit_abs,
    }
    for function, emit in unary.items():
        declare(function, common_type)
        lower_builtin(function, PackType)(_widened(emit))


_define_operators()


def _emit_zeros(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
    return context.get_value_type(signature.return_type)(None)


def _zeros_type(array: types.Array, width: types.Type) -> PackType | None:
    is_constant = isinstance(width, types.IntegerLiteral)
    return PackType(array.dtype, width.literal_value) if is_constant else None


@primitive(_zeros_type, _emit_zeros)
def zeros(array: Any, width: int) -> Pack:
    """A pack with the dtype of `array`. `width` must be a compile-time constant."""
    return np.zeros(width, array.dtype)


@primitive(lambda x: types.intp, lambda c, b, sig, values: cgutils.intp_t(sig.args[0].width))
def width_of(x: Pack) -> int:
    return len(x)


@primitive(
    lambda x: PackType(types.int64, x.width),
    lambda context, b, sig, values: context.get_value_type(sig.return_type)(
        list(range(sig.return_type.width))
    ),
)
def lane_numbers(x: Pack) -> Pack:
    return np.arange(len(x))


@primitive(lambda x: x.dtype, lambda c, builder, s, values: lanes_of(builder, values[0])[0])
def first_lane(x: Pack) -> Any:
    return x[0]


@lanewise(lambda builder, prototype, value: value)
def like(prototype: Pack, value: Any) -> Pack:
    """`value` with the width and dtype of `prototype`."""
    return np.zeros_like(prototype) + np.asarray(value).astype(prototype.dtype)


@lanewise(ir.IRBuilder.select)
def select(condition: Pack, when_true: Any, when_false: Any) -> Pack:
    """Choose lane by lane. Both sides are computed, and one must be a pack."""
    return np.where(condition, when_true, when_false)


def emit_minimum(builder: ir.IRBuilder, x: ir.Value, limit: ir.Value) -> ir.Value:
    return builder.select(compare(builder, "<", limit, x), limit, x)


def emit_maximum(builder: ir.IRBuilder, x: ir.Value, limit: ir.Value) -> ir.Value:
    return builder.select(compare(builder, ">", limit, x), limit, x)


@lanewise(emit_minimum)
def minimum(x: Pack, limit: Any) -> Pack:
    """The smaller of the two. A NaN in `x` survives."""
    return np.where(limit < x, limit, x)


@lanewise(emit_maximum)
def maximum(x: Pack, limit: Any) -> Pack:
    """The larger of the two. A NaN in `x` survives."""
    return np.where(limit > x, limit, x)


def _fold(combine: Callable[..., ir.Value]) -> Callable[..., ir.Value]:
    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        (x,) = values
        while (width := x.type.count) % 2 == 0:
            halves = range(width // 2), range(width // 2, width)
            x = combine(builder, *(shuffle(builder, x, x, half) for half in halves))
        singles = [shuffle(builder, x, x, [lane]) for lane in range(width)]
        return functools.reduce(functools.partial(combine, builder), singles)

    return emit


@primitive(lambda x: PackType(x.dtype, 1), _fold(ir.IRBuilder.fadd))
def lane_sum(x: Pack) -> Pack:
    return x.sum(keepdims=True)


@primitive(lambda x: PackType(x.dtype, 1), _fold(emit_maximum))
def lane_max(x: Pack) -> Pack:
    return x.max(keepdims=True)


def _emit_any(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
    return lanes_of(builder, _fold(ir.IRBuilder.or_)(context, builder, signature, values))[0]


@primitive(lambda mask: types.boolean, _emit_any)
def any_lane(mask: Pack) -> bool:
    return bool(np.any(mask))


def _expectation(outcome: bool) -> Callable[[bool], bool]:
    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        return call_intrinsic(builder, "expect", values[0], values[0].type(outcome))

    return primitive(lambda condition: types.boolean, emit)(lambda condition: condition)


# Hints that let the usual path through a loop run straight on, with no jump taken.
usually, rarely = _expectation(True), _expectation(False)
