"""NumPy's elementary functions on symbols, so that a part's formulas can be written with them."""

import math
import operator
from collections.abc import Callable
from typing import Any

from smdrepro.simd import elementary
from smdrepro.simd.elementary import LN2, exp, log, log1p
from smdrepro.simd.floats import rint, sqrt, with_sign
from smdrepro.simd.packs import Pack, clip, lane_by_lane, like, maximum, minimum, select
from smdrepro.simd.powers import Power, general_power
from smdrepro.simd.symbols import Symbol


def power(x: Pack, p: Any) -> Pack:
    if not isinstance(p, (int, float)):
        x = like(p, x) if isinstance(x, (int, float)) else x
        p = like(x, p)
        size = select(
            (p < 0) & ((x == 0) | (abs(x) == math.inf)), 1 / abs(x), general_power(abs(x), p)
        )
        signed = select(p != rint(p), math.nan, select(p == 2 * rint(0.5 * p), size, -size))
        return select(p == 0, 1.0, select(x < 0, signed, size))
    if p <= 0:
        return 1 / power(x, -p) if p else like(x, 1.0)
    raised = Power.of(float(p))
    if raised.exponent % 1:
        return select(x < 0, math.nan, raised(abs(x)))
    return raised.signed(x) if raised.exponent % 2 else raised(abs(x))


_OPERATORS = {
    **dict(add="add", subtract="sub", multiply="mul", divide="truediv", negative="neg"),
    **dict(less="lt", less_equal="le", greater="gt", greater_equal="ge", equal="eq"),
    **dict(not_equal="ne", bitwise_and="and_", bitwise_or="or_", invert="invert", absolute="abs"),
}

FUNCTIONS: dict[str, Callable[..., Pack]] = {
    **{name: getattr(operator, own) for name, own in _OPERATORS.items()},
    **{
        name: getattr(elementary, name) for name in ["exp", "expm1", "log", "log1p", "tanh", "sign"]
    },
    **{name: lane_by_lane(getattr(math, name)) for name in ["sin", "cos", "tan", "erf", "erfc"]},
    **dict(sqrt=sqrt, power=power, where=select, clip=clip, minimum=minimum, maximum=maximum),
    "arctan": lane_by_lane(math.atan),
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / x,
    "ones_like": lambda x: like(x, 1.0),
    "zeros_like": lambda x: like(x, 0.0),
    "cbrt": lambda x: with_sign(general_power(abs(x), 1 / 3), x),
    "copysign": lambda x, y: with_sign(abs(x), y),
    "sinh": lambda x: elementary.scaled_sinh(x, 1.0),
    "cosh": lambda x: 0.5 * exp(x) + 0.5 * exp(-x),
    "arcsinh": lambda x: elementary.asinh_ratio(x, like(x, 1.0)),
    "arccosh": lambda x: log1p((x - 1) + sqrt(x - 1) * sqrt(x + 1)),
    "arctanh": lambda x: 0.5 * (log1p(x) - log1p(-x)),
    "hypot": lambda x, y: select(y == 0, abs(x), elementary.hypot(x, abs(y))),
    "log2": lambda x: log(x) / LN2,
    "log10": lambda x: log(x) / math.log(10.0),
    "logaddexp": lambda x, y: maximum(x, y) + log1p(exp(-abs(x - y))),
}
Symbol.ufuncs = FUNCTIONS
