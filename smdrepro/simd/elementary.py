"""Exponentials, logarithms and their relatives, on packs.

Each is within a few units in the last place over the whole range, subnormals included.
"""

import math
from collections.abc import Callable
from functools import wraps
from math import factorial, inf, nan
from typing import Any

import numpy as np

from smdrepro.simd.control import inline, rarely
from smdrepro.simd.floats import (
    add_exponent,
    exponent_range,
    frexp,
    ldexp,
    rint,
    series,
    sqrt,
    with_sign,
)
from smdrepro.simd.packs import (
    Pack,
    any_lane,
    clip,
    for_symbols,
    like,
    maximum,
    minimum,
    select,
)

LN2 = math.log(2)
SQRT2 = math.sqrt(2)
# ln 2 in two pieces. The head has 9 bits, so its whole multiples are exact even in float32.
_LN2_HEAD, _LN2_TAIL = 355 / 512, -2.1219444005469058277e-4
_SATURATED = 1500.0  # Beyond this, every exponential here is 0 or infinite.
_REDUCED = 0.51 * LN2
_ATANH_SQUARE = 1.01 * ((SQRT2 - 1) / (SQRT2 + 1)) ** 2

_exp_reduced = series(lambda k: 1 / factorial(k), -_REDUCED, _REDUCED)
_exp_curvature = series(lambda k: 1 / factorial(k + 2), -1, 1)
_cosh_reduced = series(lambda k: 1 / factorial(2 * k), 0, _REDUCED**2)
_sinh_reduced = series(lambda k: 1 / factorial(2 * k + 1), 0, _REDUCED**2)
_twice_atanh = series(lambda k: 2 / (2 * k + 1), 0, _ATANH_SQUARE)


def _or_numpy[F: Callable[..., Any]](on_arrays: Any) -> Callable[[F], F]:
    """Arrays go to NumPy's own function, which is far quicker on them."""
    return lambda write: wraps(write)(for_symbols(write)(on_arrays))  # type: ignore[return-value]


def sign(x: Pack) -> Pack:
    return select(abs(x) > 0, with_sign(1.0, x), x)


def _reduce(x: Pack) -> tuple[Pack, Pack]:
    """(n, r) with x = n ln 2 + r."""
    n = rint(x * (1 / LN2))
    return n, (x - n * _LN2_HEAD) - n * _LN2_TAIL


def _is_extreme(x: Pack) -> Pack:
    """Whether e to the ±x may leave the normal numbers. Asking first spares registers."""
    return ~(abs(x) < LN2 * exponent_range(x))


@_or_numpy(np.exp)
@inline
def exp(x: Pack) -> Pack:
    if rarely(any_lane(_is_extreme(x))):
        n, r = _reduce(clip(x, -_SATURATED, _SATURATED))
        return ldexp(_exp_reduced(r), n)
    n, r = _reduce(x)
    return add_exponent(_exp_reduced(r), n)


def exp_remainder(x: Pack) -> Pack:
    """eˣ − 1 − x for |x| ≤ 1, without cancellation."""
    return x * x * _exp_curvature(x)


@_or_numpy(np.expm1)
def expm1(x: Pack) -> Pack:
    n, r = _reduce(clip(x, -_SATURATED, _SATURATED))
    half_scale = ldexp(like(x, 0.5), minimum(n, 60.0))
    moderate = 2 * (half_scale * (r + exp_remainder(r)) + (half_scale - 0.5))
    return ldexp(moderate, maximum(n - 60, 0.0))


def _moderate_sinh(x: Pack) -> Pack:
    n, r = _reduce(x)
    up, down = add_exponent(like(x, 0.5), n), add_exponent(like(x, 0.5), -n)
    return (up - down) * _cosh_reduced(r * r) + (up + down) * (r * _sinh_reduced(r * r))


@inline
def scaled_sinh(x: Pack, scale: Any) -> Pack:
    """scale · sinh x, which may be finite where sinh x is not."""
    if rarely(any_lane(_is_extreme(x))):
        n, r = _reduce(minimum(abs(x), _SATURATED))
        extreme = with_sign(ldexp(scale * _exp_reduced(r), n - 1), x)
        return select(_is_extreme(x), extreme, scale * _moderate_sinh(x))
    return scale * _moderate_sinh(x)


@_or_numpy(np.tanh)
def tanh(x: Pack) -> Pack:
    drop = expm1(-2 * abs(x))
    return with_sign(abs(drop) / (drop + 2), x)


def sigmoid(x: Pack) -> Pack:
    small = exp(-abs(x))
    return select(x < 0, small, 1.0) / (1 + small)


def log_near_one(a: Pack, b: Pack) -> Pack:
    """log(a / b) for ratios between √½ and √2."""
    s = (a - b) / (a + b)
    return s * _twice_atanh(s * s)


def log_ratio(a: Pack, b: Pack) -> Pack:
    """log(a / b) for finite a, b > 0, accurate when they are close and when a / b overflows."""
    top, top_exponent = frexp(a)
    bottom, bottom_exponent = frexp(b)
    high, low = top > SQRT2 * bottom, bottom > SQRT2 * top
    n = top_exponent - bottom_exponent
    n = select(high, n + 1, select(low, n - 1, n))
    return n * LN2 + log_near_one(select(low, top + top, top), select(high, 2 * bottom, bottom))


@_or_numpy(np.log)
def log(x: Pack) -> Pack:
    fraction, n = frexp(x)
    ordinary = n * LN2 + log_near_one(fraction, like(x, 1.0))
    return select(x > 0, select(x < inf, ordinary, x), select(x == 0, like(x, -inf), nan))


@_or_numpy(np.log1p)
def log1p(x: Pack) -> Pack:
    rounded = 1 + x
    lost = (x - (rounded - 1)) / rounded
    return log(rounded) + select(abs(lost) < 1, lost, 0.0)


def softplus(x: Pack) -> Pack:
    return maximum(x, 0.0) + log1p(exp(-abs(x)))


def hypot(a: Pack, b: Pack) -> Pack:
    """√(a² + b²) for b > 0."""
    large = maximum(abs(a), b)
    ratio = minimum(abs(a), b) / large
    return large * sqrt(1 + ratio * ratio)


def asinh_ratio(a: Pack, b: Pack) -> Pack:
    """asinh(a / b) for b > 0."""
    u = abs(a) / b
    moderate = log1p(u + u * u / (1 + sqrt(1 + u * u)))
    return with_sign(select((u > 1e9) & (abs(a) < inf), log_ratio(abs(a), b) + LN2, moderate), a)
