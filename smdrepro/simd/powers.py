"""Powers xᵖ for x ≥ 0."""

import functools
from math import factorial, inf
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyfromroots

from smdrepro.simd.control import inline, rarely
from smdrepro.simd.elementary import LN2, log_near_one
from smdrepro.simd.floats import (
    add_exponent,
    bits_from_float,
    exponent_range,
    float_from_bits,
    fma,
    frexp,
    ldexp,
    normal_frexp,
    rint,
    series,
    sqrt,
    with_sign,
)
from smdrepro.simd.memory import gather
from smdrepro.simd.packs import Pack, any_lane, clip, for_symbols, like, maximum, select
from smdrepro.simd.trees import Fixed

_LARGEST_MULTIPLIED = 128
_LARGEST_FITTED, _FITTED_DEGREE, _SERIES_TERMS = 8.0, 16, 48
_BITS_OF_ONE, _BITS_OF_ROOT_HALF = np.array([1, 0.5**0.5]).view(np.int64).tolist()
_exp2_reduced = series(lambda k: LN2**k / factorial(k), -0.51, 0.51)


def _power_parts(fraction: Pack, e: Pack, p: Pack) -> tuple[Pack, Pack]:
    """(m, n) with (fraction · 2ᵉ)ᵖ = m · 2ⁿ."""
    rest = log_near_one(fraction, like(e, 1.0)) * (p * (1 / LN2))
    n = rint(e * p + rest)
    # The whole part leaves e·p before rounding, so the error does not grow with log x.
    return _exp2_reduced(fma(e, p, -n) + rest), n


@inline
def _write_general_power(x: Pack, exponent: Any) -> Pack:
    p = like(x, exponent)
    fraction, e = normal_frexp(x)
    unusual = any_lane(~(abs(e) < exponent_range(x) / maximum(abs(p), 1.0) - 1) & (x != 0))
    if rarely(unusual):
        fraction, e = frexp(x)
    m, n = _power_parts(fraction, e, p)
    if rarely(unusual):
        return select((x > 0) & (x < inf), ldexp(clip(m, 0.5, 2.0), n), x)
    return select(x == 0, x, add_exponent(m, n))


@for_symbols(_write_general_power)
def general_power(x: Pack, exponent: Any) -> Pack:
    """Zero and infinity stay as they are, whatever the exponent's sign."""
    ordinary = (x > 0) & (x < inf)
    return select(ordinary, np.where(ordinary, x, 1) ** like(x, exponent), x)


def _multiplied(x: Pack, halves: int) -> Pack:
    if halves <= 2:
        return sqrt(x) if halves == 1 else x
    if odd_part := halves % 2 or halves % 4:
        return _multiplied(x, halves - odd_part) * _multiplied(x, odd_part)
    half = _multiplied(x, halves // 2)
    return half * half


class Fit(NamedTuple):
    """For one exponent, xᵖ = mᵖ · 2ᵉᵖ in float64, by a polynomial in m − 1 and a table over e.

    That is half the arithmetic of `general_power`, for one more load, which suits a GPU.
    """

    coefficients: tuple[float, ...]  # From the highest power down.
    scales: Any  # By the exponent's bits.
    reach: int  # The table serves for |e| up to this.

    @inline
    def raised(self, x: Pack, exponent: Any) -> Pack:
        # On the bits, since a GPU would compare floats in its float64 unit.
        bits = bits_from_float(x)
        shifted = bits + (_BITS_OF_ONE - _BITS_OF_ROOT_HALF)
        e = shifted >> 52
        if rarely(any_lane(((e < 1023 - self.reach) | (e > 1023 + self.reach)) & (bits != 0))):
            return general_power(x, exponent)
        t = float_from_bits((shifted & (2**52 - 1)) + _BITS_OF_ROOT_HALF) - 1.0
        total = like(t, self.coefficients[0])
        for coefficient in self.coefficients[1:]:
            total = fma(total, t, coefficient)
        return fma(total, t, 1.0) * gather(self.scales, e)


@functools.cache
def _ripples() -> list[Any]:
    """The monic Chebyshev polynomials of each degree, on the range of m − 1."""
    low, high = 0.5**0.5 - 1, 2**0.5 - 1
    nodes = (np.cos(np.pi * (np.arange(n) + 0.5) / max(n, 1)) for n in range(_SERIES_TERMS))
    return [polyfromroots((high + low) / 2 + (high - low) / 2 * x) for x in nodes]


@functools.lru_cache(64)
def fit_for(p: float) -> Fit | None:
    """None for an exponent so large that rounding in the polynomial would show."""
    if p > _LARGEST_FITTED:
        return None
    # The binomial series of ((1 + t)ᵖ − 1) / t, economised. So 1ᵖ is exactly 1.
    counts = np.arange(_SERIES_TERMS)
    terms = np.cumprod((p - counts) / (counts + 1))
    for degree in range(_SERIES_TERMS - 1, _FITTED_DEGREE - 1, -1):
        terms = (terms - terms[-1] * _ripples()[degree])[:-1]
    reach = int(1000 / max(p, 1.0))
    scales = np.zeros(1024 + reach)
    scales[1023 - reach :] = np.ldexp(1.0, np.arange(-reach, reach + 1)) ** p
    return Fit(tuple(terms[::-1].tolist()), scales, reach)


class Power(NamedTuple):
    """The function x ↦ xᵖ for a p > 0, which multiplies if p is a small multiple of ½."""

    exponent: Any
    halves: int = Fixed(0)  # 2p if it multiplies.
    fit: Fit | None = None

    @classmethod
    def of(cls, exponent: float) -> "Power":
        """Recognises 1 / (1.1 − 1) as the 10 that was meant."""
        halves = round(2 * min(exponent, _LARGEST_MULTIPLIED))
        # The rounding of q alone moves 1 / (q − 1) by this much.
        if halves and abs(exponent - halves / 2) <= 2**-53 * halves * (1 + halves / 2):
            return cls(halves / 2, Fixed(halves))
        return cls(exponent)

    def fitted(self) -> "Power":
        """The same function, with a `Fit` where one applies."""
        if self.halves or not isinstance(self.exponent, float):
            return self
        return self._replace(fit=fit_for(self.exponent))

    def __call__(self, x: Pack) -> Pack:
        if self.fit is not None and x.dtype == np.float64:
            return self.fit.raised(x, self.exponent)
        return _multiplied(x, self.halves) if self.halves else general_power(x, self.exponent)

    def signed(self, x: Pack) -> Pack:
        """sign(x) |x|ᵖ."""
        if self.halves % 4 == 2:  # An odd power keeps the sign by itself.
            return self(x)
        return x * abs(x) if self.halves == 4 else with_sign(self(abs(x)), x)
