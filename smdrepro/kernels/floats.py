"""Primitives that depend on the floating-point format: bits, rounding and polynomials."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numpy.polynomial import Chebyshev, Polynomial

from smdrepro.kernels.jit import formula
from smdrepro.kernels.pack import (
    Pack,
    bits_of,
    call_intrinsic,
    constant,
    emit_maximum,
    emit_minimum,
    lanewise,
    on_gpu,
    primitive,
    select,
)


def _format(x: ir.Value) -> "np.finfo[Any]":
    return np.finfo(np.float32 if isinstance(x.type.element, ir.FloatType) else np.float64)


def _limit(of_format: Callable[[Any], Any]) -> Callable[[Pack], Pack]:
    @lanewise(lambda builder, x: constant(x, float(of_format(_format(x)))))
    def limit(x: Pack) -> Pack:
        return np.full_like(x, of_format(np.finfo(x.dtype)))

    return limit


epsilon = _limit(lambda form: form.eps)
smallest = _limit(lambda form: form.smallest_subnormal)
largest = _limit(lambda form: form.max)
exponent_range = _limit(lambda form: form.maxexp - 8)  # 2ⁿ is comfortably normal within ±this.


@lanewise(lambda builder, x: call_intrinsic(builder, "sqrt", x))
def sqrt(x: Pack) -> Pack:
    return np.sqrt(x)


def _emit_fma(builder: ir.IRBuilder, *values: ir.Value) -> ir.Value:
    return call_intrinsic(builder, "fmuladd", *values)


@lanewise(_emit_fma)
def fma(a: Pack, b: Any, c: Any) -> Pack:
    """a * b + c, rounded once."""
    return (np.asarray(a, np.longdouble) * b + c).astype(a.dtype)


def _emit_copysign(builder: ir.IRBuilder, size: ir.Value, sign: ir.Value) -> ir.Value:
    sign_bit = builder.and_(bits_of(builder, sign), bits_of(builder, constant(sign, -0.0)))
    return builder.bitcast(builder.or_(bits_of(builder, size), sign_bit), size.type)


@lanewise(_emit_copysign)
def with_sign(size: Any, sign: Pack) -> Pack:
    """`size`, which must not be negative, with the sign of `sign`."""
    return np.copysign(size, sign)


def _emit_rint(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    shifter = constant(x, 1.5 * 2.0 ** _format(x).nmant)
    return builder.fsub(builder.fadd(x, shifter, flags=("contract",)), shifter)


@lanewise(_emit_rint)
def rint(x: Pack) -> Pack:
    """The nearest whole number, for |x| < 2²²."""
    return np.rint(x)


def _emit_ldexp(builder: ir.IRBuilder, x: ir.Value, n: ir.Value) -> ir.Value:
    form = _format(x)
    bias = form.maxexp - 1
    n = emit_maximum(builder, n, constant(n, 2.0 - 2 * bias))
    n = emit_minimum(builder, n, constant(n, 2.0 * bias))
    # Two factors, so that results that are subnormal or near overflow come out right.
    both = bits_of(builder, builder.fadd(n, constant(n, 2.0**form.nmant + 2 * bias)))
    half = builder.lshr(both, constant(both, 1))
    for exponent in (half, builder.sub(both, half)):
        factor = builder.shl(exponent, constant(both, form.nmant))
        x = builder.fmul(x, builder.bitcast(factor, x.type))
    return x


@lanewise(_emit_ldexp)
def ldexp(x: Pack, n: Pack) -> Pack:
    """x · 2ⁿ for whole n."""
    return np.ldexp(x, np.nan_to_num(n).clip(-4096, 4096).astype(np.int32))


def _emit_add_exponent(builder: ir.IRBuilder, x: ir.Value, n: ir.Value) -> ir.Value:
    digits = _format(x).nmant
    whole = bits_of(builder, builder.fadd(n, constant(n, 1.5 * 2.0**digits)))
    shifted = builder.shl(whole, constant(whole, digits))
    return builder.bitcast(builder.add(bits_of(builder, x), shifted), x.type)


@lanewise(_emit_add_exponent)
def add_exponent(x: Pack, n: Pack) -> Pack:
    """A quick `ldexp`, for x near 1 and |n| within `exponent_range`."""
    return ldexp(x, n)


def _emit_frexp(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
    (x,) = values
    form = _format(x)
    shifter, bias = 2.0**form.nmant, form.maxexp - 1
    one, lowest = (bits_of(builder, constant(x, value)) for value in (1.0, math.sqrt(0.5)))
    bits = builder.add(bits_of(builder, x), builder.sub(one, lowest))
    fraction = builder.add(builder.and_(bits, constant(bits, (1 << form.nmant) - 1)), lowest)
    biased = builder.lshr(bits, constant(bits, form.nmant))
    exponent = builder.bitcast(builder.or_(biased, bits_of(builder, constant(x, shifter))), x.type)
    offset = constant(x, shifter + bias)
    parts = builder.bitcast(fraction, x.type), builder.fsub(exponent, offset)
    return context.make_tuple(builder, signature.return_type, parts)


@primitive(lambda x: types.UniTuple(x, 2), _emit_frexp)
def normal_frexp(x: Pack) -> tuple[Pack, Pack]:
    """A quick `frexp` for normal numbers. For any other, |e| is beyond `exponent_range`."""
    fraction, exponent = np.frexp(x)
    exponent = np.where(np.isfinite(x), exponent, 4096)
    low = fraction < math.sqrt(0.5)
    return np.where(low, 2 * fraction, fraction), (exponent - low).astype(fraction.dtype)


@formula
def frexp(x: Pack) -> tuple[Pack, Pack]:
    """(m, e) with x = m · 2ᵉ and √½ ≤ m < √2, for finite x > 0."""
    small = x < 1e-30
    fraction, exponent = normal_frexp(select(small, x * 2.0**64, x))
    return fraction, select(small, exponent - 64, exponent)


def _two_chains(builder: ir.IRBuilder, terms: list[ir.Value], x: ir.Value) -> ir.Value:
    """Horner's rule for the even powers and for the odd: the fewest operations but one."""
    square = builder.fmul(x, x)
    even, odd = (
        functools.reduce(lambda total, c: _emit_fma(builder, total, square, c), half[::-1])
        for half in (terms[::2], terms[1::2])
    )
    return _emit_fma(builder, odd, x, even)


def _estrin(builder: ir.IRBuilder, terms: list[ir.Value], x: ir.Value) -> ir.Value:
    """Pair the terms, then the pairs: the shortest wait."""
    while len(terms) > 1:
        pairs, odd_one = zip(terms[::2], terms[1::2], strict=False), terms[len(terms) // 2 * 2 :]
        terms = [_emit_fma(builder, high, x, low) for low, high in pairs] + odd_one
        x = builder.fmul(x, x)
    return terms[0]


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

    def emit(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
        head, *terms = (constant(x, number) for number in coefficients(_format(x).dtype))
        # A narrow pack has no other work to hide a long chain of operations behind.
        scheme = _estrin if x.type.count <= 8 and not on_gpu(builder) else _two_chains
        return _emit_fma(builder, scheme(builder, terms, x), x, head)

    @lanewise(emit)
    def polynomial(x: Pack) -> Pack:
        x = np.asarray(x)
        return np.polyval(np.array(coefficients(x.dtype)[::-1], x.dtype), x)

    return polynomial
