"""Powers xᵖ for x ≥ 0."""

from collections.abc import Callable
from math import factorial, inf
from typing import Any, NamedTuple

import numpy as np

from smdrepro.simd.control import inline, rarely
from smdrepro.simd.elementary import LN2, log_near_one
from smdrepro.simd.floats import (
    add_exponent,
    exponent_range,
    fma,
    frexp,
    ldexp,
    normal_frexp,
    rint,
    series,
    sqrt,
    with_sign,
)
from smdrepro.simd.packs import Pack, any_lane, clip, for_symbols, like, maximum, select
from smdrepro.simd.trees import Fixed

_LARGEST_MULTIPLIED = 128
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


class Power(NamedTuple):
    """The function x ↦ xᵖ, which multiplies if p is a small positive multiple of ½."""

    exponent: Any
    halves: int = Fixed(0)  # 2p if it multiplies.
    table: Any = None  # See `fitted_powers.py`.

    @classmethod
    def of(cls, exponent: float) -> Power:
        """Recognises 1 / (1.1 − 1) as the 10 that was meant."""
        halves = round(2 * min(exponent, _LARGEST_MULTIPLIED))
        # The rounding of q alone moves 1 / (q − 1) by this much.
        if halves and abs(exponent - halves / 2) <= 2**-53 * halves * (1 + halves / 2):
            return cls(halves / 2, Fixed(halves))
        return cls(exponent)

    def fitted(self, table_for: Callable[[float], Any]) -> Power:
        """The same function, with a table unless it multiplies or is swept."""
        if self.halves or not isinstance(self.exponent, float):
            return self
        return self._replace(table=table_for(self.exponent))

    def __call__(self, x: Pack) -> Pack:
        if self.table is not None and x.dtype == np.float64:
            return self.table.raised(x, self.exponent)
        return _multiplied(x, self.halves) if self.halves else general_power(x, self.exponent)

    def signed(self, x: Pack) -> Pack:
        """sign(x) |x|ᵖ."""
        if self.halves % 4 == 2:  # An odd power keeps the sign by itself.
            return self(x)
        return x * abs(x) if self.halves == 4 else with_sign(self(abs(x)), x)
