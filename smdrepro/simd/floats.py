"""Primitives that depend on the floating-point format: bits, rounding and polynomials."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numpy.polynomial import Chebyshev, Polynomial

from smdrepro.simd.packs import (
    Pack,
    call_intrinsic,
    for_symbols,
    lanewise,
    on_gpu,
    select,
    write_maximum,
    write_minimum,
)
from smdrepro.simd.symbols import (
    FLOAT32,
    FLOAT64,
    WRITING,
    Symbol,
    bits_of,
    element_of,
    filled,
    lanes_in,
    pack_type,
)


def _format(x: ir.Value) -> np.finfo[Any]:
    return np.finfo(np.float32 if element_of(x.type) == FLOAT32 else np.float64)


def _limit(of_format: Callable[[Any], Any]) -> Callable[[Pack], Pack]:
    @lanewise(lambda builder, x: filled(x, float(of_format(_format(x)))))
    def limit(x: Pack) -> Pack:
        return np.full_like(x, of_format(np.finfo(x.dtype)))

    return limit


epsilon = _limit(lambda form: form.eps)
smallest = _limit(lambda form: form.smallest_subnormal)
largest = _limit(lambda form: form.max)
exponent_range = _limit(lambda form: form.maxexp - 8)  # 2ⁿ is comfortably normal within ±this.


@lanewise(lambda builder, x: call_intrinsic("sqrt", x))
def sqrt(x: Pack) -> Pack:
    return np.sqrt(x)


def _write_fma(builder: ir.IRBuilder, *values: ir.Value) -> ir.Value:
    return call_intrinsic("fmuladd", *values)


@lanewise(_write_fma)
def fma(a: Pack, b: Any, c: Any) -> Pack:
    """a * b + c, rounded once."""
    return (np.asarray(a, np.longdouble) * b + c).astype(a.dtype)


def _write_copysign(builder: ir.IRBuilder, size: ir.Value, sign: ir.Value) -> ir.Value:
    sign_bit = builder.and_(bits_of(builder, sign), bits_of(builder, filled(sign, -0.0)))
    return builder.bitcast(builder.or_(bits_of(builder, size), sign_bit), size.type)


@lanewise(_write_copysign)
def with_sign(size: Any, sign: Pack) -> Pack:
    """`size`, which must not be negative, with the sign of `sign`."""
    return np.copysign(size, sign)


def _write_rint(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    shifter = filled(x, 1.5 * 2.0 ** _format(x).nmant)
    return builder.fsub(builder.fadd(x, shifter, flags=("contract",)), shifter)


@lanewise(_write_rint)
def rint(x: Pack) -> Pack:
    """The nearest whole number, for |x| < 2²²."""
    return np.rint(x)


def _write_ldexp(builder: ir.IRBuilder, x: ir.Value, n: ir.Value) -> ir.Value:
    form = _format(x)
    bias = form.maxexp - 1
    n = write_maximum(builder, n, filled(n, 2.0 - 2 * bias))
    n = write_minimum(builder, n, filled(n, 2.0 * bias))
    # Two factors, so that results that are subnormal or near overflow come out right.
    both = bits_of(builder, builder.fadd(n, filled(n, 2.0**form.nmant + 2 * bias)))
    half = builder.lshr(both, filled(both, 1))
    for exponent in (half, builder.sub(both, half)):
        factor = builder.shl(exponent, filled(both, form.nmant))
        x = builder.fmul(x, builder.bitcast(factor, x.type))
    return x


@lanewise(_write_ldexp)
def ldexp(x: Pack, n: Pack) -> Pack:
    """x · 2ⁿ for whole n."""
    return np.ldexp(x, np.nan_to_num(n).clip(-4096, 4096).astype(np.int32))


def _write_add_exponent(builder: ir.IRBuilder, x: ir.Value, n: ir.Value) -> ir.Value:
    digits = _format(x).nmant
    whole = bits_of(builder, builder.fadd(n, filled(n, 1.5 * 2.0**digits)))
    shifted = builder.shl(whole, filled(whole, digits))
    return builder.bitcast(builder.add(bits_of(builder, x), shifted), x.type)


@lanewise(_write_add_exponent)
def add_exponent(x: Pack, n: Pack) -> Pack:
    """A quick `ldexp`, for x near 1 and |n| within `exponent_range`."""
    return ldexp(x, n)


def _write_frexp(pack: Symbol) -> tuple[Symbol, Symbol]:
    builder, x = WRITING.builder, pack.llvm
    form = _format(x)
    shifter, bias = 2.0**form.nmant, form.maxexp - 1
    one, lowest = (bits_of(builder, filled(x, value)) for value in (1.0, math.sqrt(0.5)))
    bits = builder.add(bits_of(builder, x), builder.sub(one, lowest))
    fraction = builder.add(builder.and_(bits, filled(bits, (1 << form.nmant) - 1)), lowest)
    biased = builder.lshr(bits, filled(bits, form.nmant))
    exponent = builder.bitcast(builder.or_(biased, bits_of(builder, filled(x, shifter))), x.type)
    offset = filled(x, shifter + bias)
    fraction, exponent = builder.bitcast(fraction, x.type), builder.fsub(exponent, offset)
    return Symbol(fraction, pack.is_pack), Symbol(exponent, pack.is_pack)


@for_symbols(_write_frexp)
def normal_frexp(x: Pack) -> tuple[Pack, Pack]:
    """A quick `frexp` for normal numbers. For any other, |e| is beyond `exponent_range`."""
    fraction, exponent = np.frexp(x)
    exponent = np.where(np.isfinite(x), exponent, 4096)
    low = fraction < math.sqrt(0.5)
    return np.where(low, 2 * fraction, fraction), (exponent - low).astype(fraction.dtype)


def frexp(x: Pack) -> tuple[Pack, Pack]:
    """(m, e) with x = m · 2ᵉ and √½ ≤ m < √2, for finite x > 0."""
    small = x < 1e-30
    fraction, exponent = normal_frexp(select(small, x * 2.0**64, x))
    return fraction, select(small, exponent - 64, exponent)


def _reinterpret(x: Symbol, element: ir.Type) -> Symbol:
    kind = pack_type(element, lanes_in(x.llvm.type))
    return Symbol(WRITING.builder.bitcast(x.llvm, kind), x.is_pack)


@for_symbols(lambda bits: _reinterpret(bits, FLOAT64))
def float_from_bits(bits: Pack) -> Pack:
    return np.asarray(bits, np.int64).view(np.float64)


@for_symbols(lambda x: Symbol(bits_of(WRITING.builder, x.llvm), x.is_pack))
def bits_from_float(x: Pack) -> Pack:
    return np.asarray(x, np.float64).view(np.int64)


# Before AVX-512, no instruction converts packs between int64 and float64. From 0 to 2⁵², a whole
# number is the low bits of its sum with 2⁵².
_BITS_OF_2_52 = 0x433 << 52


def whole_to_float(n: Pack) -> Pack:
    return float_from_bits(n | _BITS_OF_2_52) - 2.0**52


def small_divmod(n: Pack, divisor: Any) -> tuple[Pack, Pack]:
    """divmod for 0 ≤ n < 2⁵¹, without the division of whole numbers that packs lack."""
    estimate = (whole_to_float(n) + 0.5) / divisor - 0.5
    quotient = bits_from_float(estimate + 1.5 * 2.0**52) & (2**51 - 1)
    return quotient, n - quotient * divisor


def _horner(builder: ir.IRBuilder, terms: Sequence[ir.Value], x: ir.Value) -> ir.Value:
    return functools.reduce(lambda total, c: _write_fma(builder, total, x, c), terms[::-1])


def _two_chains(builder: ir.IRBuilder, terms: list[ir.Value], x: ir.Value) -> ir.Value:
    """Horner's rule for the even powers and for the odd: the fewest operations but one."""
    square = builder.fmul(x, x)
    even, odd = (_horner(builder, half, square) for half in (terms[::2], terms[1::2]))
    return _write_fma(builder, odd, x, even)


def _estrin(builder: ir.IRBuilder, terms: list[ir.Value], x: ir.Value) -> ir.Value:
    """Pair the terms, then the pairs: the shortest wait."""
    while len(terms) > 1:
        pairs, odd_one = zip(terms[::2], terms[1::2], strict=False), terms[len(terms) // 2 * 2 :]
        terms = [_write_fma(builder, high, x, low) for low, high in pairs] + odd_one
        x = builder.fmul(x, x)
    return terms[0]


def _write_polynomial(builder: ir.IRBuilder, x: ir.Value, *terms: ir.Value) -> ir.Value:
    if on_gpu():  # Other threads hide the wait.
        return _horner(builder, terms, x)
    # A narrow pack has no other work to hide a long chain of operations behind.
    scheme = _estrin if lanes_in(x.type) <= 8 else _two_chains
    return _write_fma(builder, scheme(builder, list(terms[1:]), x), x, terms[0])


@lanewise(_write_polynomial)
def polynomial(x: Pack, *coefficients: Any) -> Pack:
    """With the constant term first."""
    x = np.asarray(x)
    return np.polyval(np.array(coefficients[::-1], x.dtype), x)


def series(term: Callable[[int], float], low: float, high: float) -> Callable[[Pack], Pack]:
    """The primitive for Σ term(k) xᵏ on [low, high], as short as the pack's precision allows."""

    @functools.cache
    def coefficients(dtype: np.dtype[Any]) -> list[float]:
        # Chebyshev economisation: trade the top power for lower ones while the error is unseen.
        kept = np.array([term(k) for k in range(20)])
        while True:
            ripple = Chebyshev.basis(len(kept) - 1, [low, high]).convert(kind=Polynomial).coef
            error = kept[-1] / ripple[-1]
            if abs(error) > np.finfo(dtype).eps * abs(kept[0]) / 4:
                return kept.tolist()
            kept = (kept - error * ripple)[:-1]

    return lambda x: polynomial(x, *coefficients(x.dtype))
