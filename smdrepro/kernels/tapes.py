"""Tapes: users' scalar functions, recorded as straight-line code that runs on packs."""

import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from smdrepro.kernels import elementary
from smdrepro.kernels.elementary import LN2, exp, log, log1p, sign
from smdrepro.kernels.floats import sqrt, with_sign
from smdrepro.kernels.jit import formula
from smdrepro.kernels.pack import (
    Pack,
    assemble,
    common_type,
    lanes_of,
    like,
    maximum,
    minimum,
    primitive,
    select,
    widen,
)
from smdrepro.kernels.powers import general_power


class Line(NamedTuple):
    """A named operation on the results of earlier lines, and then on plain numbers."""

    operation: str
    operands: tuple[int, ...]
    numbers: tuple[float, ...] = ()


class Tape(NamedTuple):
    """Results are numbered from the arguments on."""

    n_arguments: int
    lines: tuple[Line, ...]
    result: int


def _call(context: Any, builder: ir.IRBuilder, function: Any, *typed: Any) -> tuple[Any, Any]:
    """Emit a call on (value, type) pairs, and return such a pair."""
    values, kinds = zip(*typed, strict=True)
    callee = context.typing_context.resolve_value_type(function)
    signature = context.typing_context.resolve_function_type(callee, kinds, {})
    return context.get_function(callee, signature)(builder, values), signature.return_type


def _lane_by_lane(function: Callable[[float], float]) -> Callable[[Pack], Pack]:
    """For a `math` function that has no vector form here."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        dtype = signature.return_type.dtype
        lanes = lanes_of(builder, values[0])
        return assemble(builder, [_call(context, builder, function, (x, dtype))[0] for x in lanes])

    @primitive(common_type, emit)
    def each(x: Pack) -> Pack:
        return np.vectorize(function, [x.dtype])(x)

    return each


_OPERATORS = "add sub mul truediv neg lt le gt ge eq ne and_ or_ invert"
_SCALAR_ONLY = "sin cos tan atan erf erfc"
_COMPOSED: dict[str, Callable[..., Pack]] = {
    "raise": lambda x, p: general_power(x, p),
    "pow": lambda x, y: exp(y * log(x)),
    "square": lambda x: x * x,
    "cbrt": lambda x: with_sign(general_power(abs(x), 1 / 3), x),
    "copysign": lambda x, y: with_sign(abs(x), y),
    "sinh": lambda x: elementary.scaled_sinh(x, 1.0),
    "cosh": lambda x: 0.5 * exp(x) + 0.5 * exp(-x),
    "asinh": lambda x: elementary.asinh_ratio(x, like(x, 1.0)),
    "acosh": lambda x: log1p((x - 1) + sqrt(x - 1) * sqrt(x + 1)),
    "atanh": lambda x: 0.5 * (log1p(x) - log1p(-x)),
    "hypot": lambda x, y: select(y == 0, abs(x), elementary.hypot(x, abs(y))),
    "log2": lambda x: log(x) / LN2,
    "log10": lambda x: log(x) / math.log(10.0),
    "logaddexp": lambda x, y: maximum(x, y) + log1p(exp(-abs(x - y))),
}
OPERATIONS: dict[str, Callable[..., Pack]] = {
    **{name: getattr(operator, name) for name in _OPERATORS.split()},
    **{name: _lane_by_lane(getattr(math, name)) for name in _SCALAR_ONLY.split()},
    **{name: formula(body) for name, body in _COMPOSED.items()},
    **{f.__name__: f for f in (abs, exp, log, log1p, sqrt, sign, like, select, minimum, maximum)},
    "expm1": elementary.expm1,
    "tanh": elementary.tanh,
}


def as_primitive(tape: Tape) -> Callable[..., Pack]:
    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        kind, number = signature.return_type, context.typing_context.resolve_value_type(0.0)
        given = zip(values, signature.args, strict=True)
        results = [(widen(context, builder, value, own, kind), kind) for value, own in given]
        for name, operands, numbers in tape.lines:
            typed = [results[i] for i in operands]
            typed += [(context.get_constant(number, value), number) for value in numbers]
            results.append(_call(context, builder, OPERATIONS[name], *typed))
        return results[tape.result][0]

    @primitive(common_type, emit)
    def play(*arguments: Pack) -> Pack:
        results = [np.asarray(x, np.result_type(x, 1.0)) for x in np.broadcast_arrays(*arguments)]
        with np.errstate(all="ignore"):  # Both sides of every branch are computed.
            for name, operands, numbers in tape.lines:
                results.append(OPERATIONS[name](*(results[i] for i in operands), *numbers))
        return results[tape.result]

    return play
