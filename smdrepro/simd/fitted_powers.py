"""Quick forms of xᵖ in float64, which the host prepares for one exponent.

Each takes half the work of `general_power`, to which it leaves the ends of the range.
"""

import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyfromroots

from smdrepro.simd.control import inline, rarely
from smdrepro.simd.floats import bits_from_float, float_from_bits, fma, polynomial
from smdrepro.simd.memory import gather
from smdrepro.simd.packs import Pack, any_lane, select
from smdrepro.simd.powers import general_power

_LARGEST_FITTED = 8.0  # Beyond this exponent, rounding in the polynomials would show.
_SERIES_TERMS = 48
_BITS_OF_ONE, _BITS_OF_ROOT_HALF = np.array([1, 0.5**0.5]).view(np.int64).tolist()
_GRID_BITS = 5  # The grid's points are the floats with so many bits of mantissa.
_DROPPED_BITS, _GRID_POINTS = 52 - _GRID_BITS, 2048 << _GRID_BITS


@functools.cache
def _ripples(low: float, high: float, count: int) -> list[Any]:
    """The monic Chebyshev polynomials of each degree, on this interval."""
    nodes = (np.cos(np.pi * (np.arange(n) + 0.5) / max(n, 1)) for n in range(count))
    return [polyfromroots((high + low) / 2 + (high - low) / 2 * x) for x in nodes]


def _binomial(p: float, low: float, high: float, n_kept: int) -> tuple[float, ...]:
    """The series of ((1 + t)ᵖ − 1) / t, economised on this interval. So 1ᵖ is exactly 1."""
    counts = np.arange(min(3 * n_kept, _SERIES_TERMS))
    terms = np.cumprod((p - counts) / (counts + 1))
    for ripple in _ripples(low, high, len(counts))[: n_kept - 1 : -1]:
        terms = (terms - terms[-1] * ripple)[:-1]
    return tuple(terms.tolist())


class FineTable(NamedTuple):
    """xᵖ = cᵖ (1 + t)ᵖ, where c is the nearest point of a grid. A CPU's cache suits it."""

    coefficients: tuple[float, ...]
    powers: Any  # cᵖ by the leading bits of c, and NaN near the ends of the range.

    @inline
    def raised(self, x: Pack, exponent: Any) -> Pack:
        rounded = bits_from_float(x) + (1 << _DROPPED_BITS - 1)
        nearest = float_from_bits(rounded & -(1 << _DROPPED_BITS))
        known = gather(self.powers, (rounded >> _DROPPED_BITS) & (_GRID_POINTS - 1))
        t = (x - nearest) / nearest
        found = select(x == 0, 0.0, fma(known * t, polynomial(t, *self.coefficients), known))
        if rarely(any_lane(found != found)):
            return select(found == found, found, general_power(x, exponent))
        return found


@functools.lru_cache(16)
def fine_table(p: float) -> FineTable | None:
    if abs(p) > _LARGEST_FITTED:
        return None
    reach, cell = int(900 / max(abs(p), 1.0)), 0.5**_GRID_BITS
    powers = np.full((2048, 1 << _GRID_BITS), np.nan)
    scales = np.ldexp(1.0, np.arange(-reach, reach + 1)) ** p
    np.outer(scales, np.arange(1, 2, cell) ** p, out=powers[1023 - reach : 1024 + reach])
    return FineTable(_binomial(p, -cell / 2, cell / 2, 7), powers.ravel())


class CoarseTable(NamedTuple):
    """xᵖ = 2ᵉᵖ (1 + t)ᵖ. It needs no division, and a GPU's threads mostly load the same entry."""

    coefficients: tuple[float, ...]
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
        return polynomial(t, 1.0, *self.coefficients) * gather(self.scales, e)


@functools.lru_cache(64)
def coarse_table(p: float) -> CoarseTable | None:
    if not 0 < p <= _LARGEST_FITTED:
        return None
    reach = int(1000 / max(p, 1.0))
    scales = np.zeros(1024 + reach)
    scales[1023 - reach :] = np.ldexp(1.0, np.arange(-reach, reach + 1)) ** p
    return CoarseTable(_binomial(p, 0.5**0.5 - 1, 2**0.5 - 1, 16), scales, reach)
