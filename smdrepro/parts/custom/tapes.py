"""Tapes: users' scalar functions, recorded as plain data that can be played on packs."""

from typing import Any

import numpy as np

from smdrepro.simd import Pack, like
from smdrepro.simd.packs import for_symbols
from smdrepro.simd.powers import general_power
from smdrepro.simd.ufuncs import FUNCTIONS

# A named operation on the results of earlier lines, and then on plain numbers.
type Line = tuple[str, tuple[int, ...], tuple[float, ...]]
# The number of arguments, the lines, and which result is the answer, counting from the arguments.
type Tape = tuple[int, tuple[Line, ...], int]

# Tapes are stored in pickles, so these names must stay.
NUMPY_NAMES = {
    **dict(abs="absolute", neg="negative", sub="subtract", mul="multiply", truediv="divide"),
    **dict(lt="less", le="less_equal", gt="greater", ge="greater_equal", eq="equal"),
    **dict(ne="not_equal", and_="bitwise_and", or_="bitwise_or", select="where", pow="power"),
    **dict(asinh="arcsinh", acosh="arccosh", atanh="arctanh", atan="arctan"),
}
OPERATIONS: dict[str, Any] = {
    **FUNCTIONS,
    **{own: FUNCTIONS[numpy] for own, numpy in NUMPY_NAMES.items()},
    "like": like,
    "raise": general_power,
}


def _play_on_symbols(tape: Tape, *arguments: Pack) -> Pack:
    _, lines, answer = tape
    results = [like(arguments[0], x) for x in arguments]
    for name, operands, numbers in lines:
        results.append(OPERATIONS[name](*(results[i] for i in operands), *numbers))
    return results[answer]


@for_symbols(_play_on_symbols)
def play(tape: Tape, *arguments: Pack) -> Pack:
    arrays = (np.asarray(x, np.result_type(x, 1.0)) for x in np.broadcast_arrays(*arguments))
    with np.errstate(all="ignore"):  # Both sides of every branch are computed.
        return _play_on_symbols(tape, *arrays)
