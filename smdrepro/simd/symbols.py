"""Symbols: numbers that are not known yet. Arithmetic on them writes LLVM instructions.

Numba has no vector maths, and LLVM vectorises a loop only when it feels safe. So a symbol may be a
pack, an explicit vector of lanes. The rules are NumPy's: a lone number adopts a pack's precision,
which keeps float32 code in float32, and a pack of one lane broadcasts.
"""

import functools
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from llvmlite import ir

BOOL, INT32, INT64 = ir.IntType(1), ir.IntType(32), ir.IntType(64)
FLOAT32, FLOAT64 = ir.FloatType(), ir.DoubleType()
_BY_RANK = (BOOL, INT64, FLOAT32, FLOAT64)


class _Writing(threading.local):
    """What this thread is compiling. With no builder, kernels run as plain Python."""

    builder: Any = None
    call_numba: Any = None
    n_scratch_vectors = 0


WRITING = _Writing()


def element_of(kind: ir.Type) -> ir.Type:
    return getattr(kind, "element", kind)


def lanes_in(kind: ir.Type) -> int:
    return getattr(kind, "count", 1)


def pack_type(element: ir.Type, width: int) -> ir.Type:
    """One lane is an ordinary number to LLVM, which optimises those best."""
    return element if width == 1 else ir.VectorType(element, width)


def is_float(kind: ir.Type) -> bool:
    return not isinstance(element_of(kind), ir.IntType)


@functools.lru_cache(4096)
def _constant(rank: int, width: int, text: str) -> ir.Constant:
    element = _BY_RANK[rank]
    with np.errstate(over="ignore"):
        number = int(text) if rank < 2 else float(np.float32(text) if rank == 2 else text)
    return element(number) if width == 1 else ir.VectorType(element, width)([number] * width)


def constant(kind: ir.Type, number: Any) -> ir.Constant:
    text = repr(float(number) if is_float(kind) else int(number))
    return _constant(_BY_RANK.index(element_of(kind)), lanes_in(kind), text)


def shuffle(first: ir.Value, second: ir.Value, lanes: Any) -> ir.Value:
    lanes = list(lanes)
    if len(lanes) == 1:
        return WRITING.builder.extract_element(first, INT32(lanes[0]))
    mask = ir.VectorType(INT32, len(lanes))(lanes if any(lanes) else None)
    return WRITING.builder.shuffle_vector(first, second, mask)


def assemble(lanes: list[ir.Value]) -> ir.Value:
    if len(lanes) == 1:
        return lanes[0]
    vector = ir.VectorType(lanes[0].type, len(lanes))(ir.Undefined)
    for position, lane in enumerate(lanes):
        vector = WRITING.builder.insert_element(vector, lane, INT32(position))
    return vector


def lanes_of(vector: ir.Value) -> list[ir.Value]:
    width = lanes_in(vector.type)
    return [vector] if width == 1 else [shuffle(vector, vector, [lane]) for lane in range(width)]


def convert(x: Any, to: ir.Type) -> ir.Value:
    """A symbol or a Python number as an LLVM value of this type."""
    if not isinstance(x, Symbol):
        return constant(to, x)
    builder, value = WRITING.builder, x.llvm
    own, wanted = element_of(value.type), element_of(to)
    if own != wanted:
        if is_float(own) and is_float(wanted):
            cast = builder.fpext if wanted == FLOAT64 else builder.fptrunc
        elif own == BOOL:
            cast = builder.uitofp if is_float(wanted) else builder.zext
        else:
            cast = builder.sitofp if is_float(wanted) else builder.fptosi
        value = cast(value, pack_type(wanted, lanes_in(value.type)))
    if lanes_in(value.type) == lanes_in(to):
        return value
    if lanes_in(value.type) != 1:
        raise TypeError(f"a pack of {lanes_in(value.type)} lanes cannot become {lanes_in(to)}")
    single = builder.insert_element(to(ir.Undefined), value, INT32(0))
    return shuffle(single, to(ir.Undefined), [0] * lanes_in(to))


def _rank(x: Any) -> int:
    if isinstance(x, Symbol):
        return _BY_RANK.index(element_of(x.llvm.type))
    if not isinstance(x, (int, float, np.generic)):
        raise TypeError(f"a kernel can compute with numbers, but not with {type(x).__name__}")
    return 0 if isinstance(x, (bool, np.bool_)) else 1 if isinstance(x, (int, np.integer)) else 3


def common_type(*operands: Any) -> tuple[ir.Type, bool]:
    """The type in which to combine these, and whether the result is a pack."""
    symbols = [x for x in operands if isinstance(x, Symbol)]
    packs = [x for x in symbols if x.is_pack]
    rank = max(map(_rank, packs or symbols), default=0)
    if rank < 2:
        rank = max(map(_rank, operands))
    width = max((lanes_in(x.llvm.type) for x in packs), default=1)
    return pack_type(_BY_RANK[rank], width), bool(packs)


def combine(write: Callable[..., ir.Value], *operands: Any) -> Symbol:
    """The result of `write(builder, *values)`, which sees every operand in their common type."""
    kind, is_pack = common_type(*operands)
    return Symbol(write(WRITING.builder, *(convert(x, kind) for x in operands)), is_pack)


class Symbol:
    """A number, a truth value, or a pack of either."""

    ufuncs: ClassVar[dict[str, Callable[..., Any]]] = {}  # NumPy's names, filled by `ufuncs.py`.

    def __init__(self, llvm: ir.Value, is_pack: bool = False) -> None:
        self.llvm, self.is_pack = llvm, is_pack

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(("?", "i8", "f4", "f8")[_rank(self)])

    if TYPE_CHECKING:  # The operators are defined below, all alike.

        def __neg__(self) -> Any: ...
        def __invert__(self) -> Any: ...

    def __bool__(self) -> bool:
        raise TypeError(
            "a formula works on many numbers at once, so it cannot branch on one: use np.where"
        )

    def __float__(self) -> float:
        raise TypeError(
            "a formula works on many numbers at once: use NumPy's functions, not math's"
        )

    def __pow__(self, exponent: Any) -> Symbol:
        return self.ufuncs["power"](self, exponent)

    def __rpow__(self, base: Any) -> Symbol:
        return self.ufuncs["power"](base, self)

    def __array_ufunc__(self, function: Any, method: str, *operands: Any) -> Symbol:
        if function.__name__ not in self.ufuncs:
            raise TypeError(f"a formula cannot use np.{function.__name__}")
        plain = (x.item() if isinstance(x, (np.generic, np.ndarray)) else x for x in operands)
        return self.ufuncs[function.__name__](*plain)

    def __array_function__(self, function: Any, kinds: Any, operands: Any, options: Any) -> Any:
        return self.__array_ufunc__(function, "__call__", *operands)


def compare(builder: ir.IRBuilder, relation: str, a: ir.Value, b: ir.Value) -> ir.Value:
    if not is_float(a.type):
        return builder.icmp_signed(relation, a, b)
    return (builder.fcmp_unordered if relation == "!=" else builder.fcmp_ordered)(relation, a, b)


def bits_of(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    whole = INT32 if element_of(x.type) == FLOAT32 else INT64
    return builder.bitcast(x, pack_type(whole, lanes_in(x.type)))


def filled(like: ir.Value, number: Any) -> ir.Constant:
    """`number` in every lane of a value like this one."""
    if element_of(like.type) == INT32:
        return like.type([number] * like.type.count if lanes_in(like.type) > 1 else number)
    return constant(like.type, number)


def _arithmetic(floating: str, whole: str) -> Callable[..., ir.Value]:
    def write(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
        if is_float(a.type):
            # Fusing a * b + c is the only liberty taken: NaN and infinity keep their meaning.
            return getattr(builder, floating)(a, b, flags=("contract",))
        return getattr(builder, whole)(a, b)

    return write


def _divide(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    if not is_float(a.type):
        a, b = (builder.sitofp(x, pack_type(FLOAT64, lanes_in(a.type))) for x in (a, b))
    return builder.fdiv(a, b)


def _abs(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    bits = bits_of(builder, x)
    all_but_sign = filled(bits, (1 << element_of(bits.type).width - 1) - 1)
    return builder.bitcast(builder.and_(bits, all_but_sign), x.type)


def _on_whole_numbers(name: str, instruction: str) -> Callable[..., ir.Value]:
    def write(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
        if is_float(a.type):
            raise TypeError(f"a formula cannot use {name} on real numbers")
        return getattr(builder, instruction)(a, b)

    return write


def _define_operators() -> None:
    binary = {name: _arithmetic("f" + name, name) for name in ("add", "sub", "mul")}
    binary["truediv"] = _divide
    # // and % are for numbers that are not negative.
    whole = {"floordiv": "udiv", "mod": "urem", "rshift": "ashr", "lshift": "shl", "xor": "xor"}
    whole |= {"and": "and_", "or": "or_"}
    binary |= {name: _on_whole_numbers(name, instruction) for name, instruction in whole.items()}
    for name, write in binary.items():
        setattr(Symbol, f"__{name}__", lambda a, b, write=write: combine(write, a, b))
        setattr(Symbol, f"__r{name}__", lambda a, b, write=write: combine(write, b, a))
    for name, relation in dict(lt="<", le="<=", gt=">", ge=">=", eq="==", ne="!=").items():
        test = functools.partial(lambda r, builder, a, b: compare(builder, r, a, b), relation)
        setattr(Symbol, f"__{name}__", lambda a, b, test=test: combine(test, a, b))
    unary = {
        "neg": lambda builder, a: binary["sub"](builder, filled(a, -0.0), a),
        "invert": lambda builder, a: builder.xor(a, filled(a, -1)),
        "abs": _abs,
    }
    for name, write in unary.items():
        setattr(Symbol, f"__{name}__", lambda a, write=write: combine(write, a))


_define_operators()
