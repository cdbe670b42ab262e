"""Powers xᵖ for x ≥ 0. The exponent's type holds the cheapest way to compute them."""

from math import factorial, inf
from typing import Any, NamedTuple

from smdrepro.kernels.elementary import LN2, clip, log_near_one
from smdrepro.kernels.floats import (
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
from smdrepro.kernels.jit import formula, method
from smdrepro.kernels.pack import Pack, any_lane, like, maximum, rarely, select

_LARGEST_MULTIPLIED = 128
_exp2_reduced = series(lambda k: LN2**k / factorial(k), -0.51, 0.51)
_follow = method("follow")


@formula
def _power_parts(fraction: Pack, e: Pack, p: Pack) -> tuple[Pack, Pack]:
    """(m, n) with (fraction · 2ᵉ)ᵖ = m · 2ⁿ."""
    rest = log_near_one(fraction, like(e, 1.0)) * (p * (1 / LN2))
    n = rint(e * p + rest)
    # The whole part leaves e·p before rounding, so the error does not grow with log x.
    return _exp2_reduced(fma(e, p, -n) + rest), n


@formula
def general_power(x: Pack, exponent: float) -> Pack:
    """For an exponent above −1. Zero and infinity stay as they are."""
    p = like(x, exponent)
    fraction, e = normal_frexp(x)
    if not rarely(any_lane(~(abs(e) < exponent_range(x) / maximum(p, 1.0) - 1) & (x != 0))):
        m, n = _power_parts(fraction, e, p)
        return select(x == 0, x, add_exponent(m, n))
    fraction, e = frexp(x)
    m, n = _power_parts(fraction, e, p)
    return select((x > 0) & (x < inf), ldexp(clip(m, 0.5, 2.0), n), x)


class _General(NamedTuple):
    exponent: float

    def follow(self, x: Pack) -> Pack:
        return general_power(x, self.exponent)


class _Itself(NamedTuple):
    def follow(self, x: Pack) -> Pack:
        return x


class _Root(NamedTuple):
    def follow(self, x: Pack) -> Pack:
        return sqrt(x)


class _Square(NamedTuple):
    inner: Any

    def follow(self, x: Pack) -> Pack:
        half = _follow(self.inner, x)
        return half * half


class _Product(NamedTuple):
    left: Any
    right: Any

    def follow(self, x: Pack) -> Pack:
        return _follow(self.left, x) * _follow(self.right, x)


def _recipe(halves: int) -> Any:
    if halves <= 2:
        return _Root() if halves == 1 else _Itself()
    odd_part = halves % 2 or halves % 4
    if odd_part:
        return _Product(_recipe(halves - odd_part), _recipe(odd_part))
    return _Square(_recipe(halves // 2))


class Exponent(NamedTuple):
    value: float
    halves: int  # Twice the value if the recipe multiplies, and otherwise 0.
    recipe: Any


def exponent(value: float) -> Exponent:
    """Describe `value` > 0, recognising 1 / (1.1 − 1) as the 10 that was meant."""
    halves = round(2 * min(value, _LARGEST_MULTIPLIED))
    # The rounding of q alone moves 1 / (q − 1) by this much.
    if halves and abs(value - halves / 2) <= 2**-53 * halves * (1 + halves / 2):
        return Exponent(halves / 2, halves, _recipe(halves))
    return Exponent(value, 0, _General(value))


@formula
def power(x: Pack, p: Exponent) -> Pack:
    return _follow(p.recipe, x)


@formula
def signed_power(x: Pack, p: Exponent) -> Pack:
    return with_sign(_follow(p.recipe, abs(x)), x)
