"""Record a scalar function as a tape, by calling it on symbols.

Compiling the function itself would call the scalar maths library once for each number. A tape
runs on packs like the built-in formulas, and fixes the values of the globals that it used.
"""

import math
import numbers
from collections.abc import Callable
from types import CellType, FunctionType, SimpleNamespace
from typing import Any

import numpy as np

from smdrepro.parts.custom.tapes import NUMPY_NAMES, OPERATIONS, Line, Tape

_MOST_BRANCHES = 64
_CONDITIONS = {"lt", "le", "gt", "ge", "eq", "ne", "and_", "or_", "invert"}
_ALIASES = {numpy: own for own, numpy in NUMPY_NAMES.items()}
_ALIASES |= dict(fabs="abs", fmax="maximum", fmin="minimum")


class _Fork(BaseException):
    """The function asked whether a symbol is true. Not an Exception, lest it be caught there."""


class _Recorder:
    def __init__(self, n_arguments: int) -> None:
        self.n_arguments = n_arguments
        self.numbering: dict[Line, int] = {}
        self.answers: dict[int, bool] = {}
        self.n_branches = 0

    def write(self, name: str, *operands: Unknown, numbers: tuple[float, ...] = ()) -> Unknown:
        line = name, tuple(operand.index for operand in operands), numbers
        index = self.numbering.setdefault(line, self.n_arguments + len(self.numbering))
        return Unknown(self, index, name in _CONDITIONS)

    def number(self, value: Any) -> Unknown:
        if not isinstance(value, Unknown):
            return self.write("like", Unknown(self, 0), numbers=(float(value),))
        return self.select(value, 1, 0) if value.is_condition else value

    def condition(self, value: Any) -> Unknown:
        is_one = isinstance(value, Unknown) and value.is_condition
        return value if is_one else self.apply("ne", value, 0)

    def select(self, condition: Any, when_true: Any, when_false: Any) -> Unknown:
        choices = self.number(when_true), self.number(when_false)
        return self.write("select", self.condition(condition), *choices)

    def apply(self, name: str, *operands: Any) -> Unknown:
        name = _ALIASES.get(name, name)
        if name not in OPERATIONS:
            raise TypeError(f"{name} is not supported")
        if name == "log" and len(operands) == 2:  # math.log(x, base)
            return self.apply("truediv", *(self.apply("log", x) for x in operands))
        if name == "pow" and isinstance(operands[1], numbers.Real):
            return self.write("pow", self.number(operands[0]), numbers=(float(operands[1]),))
        coerce = self.condition if name in ("and_", "or_", "invert") else self.number
        return self.write(name, *map(coerce, operands))

    def explore(self, function: Callable[..., Any], answers: dict[int, bool]) -> Unknown:
        """Follow each branch both ways, and choose between the results."""
        self.answers = answers
        try:
            return self.number(function(*(Unknown(self, i) for i in range(self.n_arguments))))
        except _Fork as fork:
            (question,) = fork.args
        self.n_branches += 1
        if self.n_branches > _MOST_BRANCHES:
            raise TypeError(f"it has over {_MOST_BRANCHES} branches; give loops a fixed count")
        sides = [self.explore(function, answers | {question.index: side}) for side in (True, False)]
        return self.select(question, *sides)


class Unknown:
    """A number that is not known yet."""

    def __init__(self, recorder: _Recorder, index: int, is_condition: bool = False) -> None:
        self.recorder, self.index, self.is_condition = recorder, index, is_condition

    def __bool__(self) -> bool:
        question = self.recorder.condition(self)
        if question.index not in self.recorder.answers:
            raise _Fork(question)
        return self.recorder.answers[question.index]

    def __float__(self) -> float:
        raise TypeError("it passes its argument to a function that is not supported")

    def __pos__(self) -> Unknown:
        return self

    def __array_ufunc__(self, ufunc: np.ufunc, how: str, *operands: Any) -> Unknown:
        return self.recorder.apply(ufunc.__name__, *operands)

    def __array_function__(self, function: Any, kinds: Any, operands: Any, options: Any) -> Any:
        apply = self.recorder.apply
        if function is np.where:
            return self.recorder.select(*operands)
        if function is np.clip:
            return apply("minimum", apply("maximum", *operands[:2]), operands[2])
        raise TypeError(f"{function.__name__} is not supported")


def _operator(name: str, order: int) -> Callable[..., Unknown]:
    return lambda *operands: operands[0].recorder.apply(name, *operands[::order])


for _name in _CONDITIONS | {"add", "sub", "mul", "truediv", "pow", "neg", "abs"}:
    setattr(Unknown, f"__{_name.rstrip('_')}__", _operator(_name, 1))
for _name in ("add", "sub", "mul", "truediv", "pow"):
    setattr(Unknown, f"__r{_name}__", _operator(_name, -1))


def _accepting_symbols(value: Any) -> Any:
    """`value`, or a stand-in that takes symbols if it is `math`, one of its functions, or ours."""
    if value is math:
        return SimpleNamespace(**{k: _accepting_symbols(v) for k, v in vars(math).items()})
    value = getattr(value, "py_func", value)  # A Numba function.
    if callable(value) and getattr(value, "__module__", None) == "math":

        def math_function(*operands: Any) -> Any:
            symbol = next((x for x in operands if isinstance(x, Unknown)), None)
            if symbol is None:
                return value(*operands)
            return symbol.recorder.apply(value.__name__, *operands)

        return math_function
    if isinstance(value, FunctionType):
        return lambda *operands, **options: _rebound(value)(*operands, **options)
    return value


def _rebound(function: FunctionType) -> FunctionType:
    names = {name: _accepting_symbols(value) for name, value in function.__globals__.items()}
    cells = tuple(CellType(_accepting_symbols(c.cell_contents)) for c in function.__closure__ or ())
    copy = FunctionType(function.__code__, names, None, function.__defaults__, cells)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def trace(name: str, function: Callable[..., Any], n_arguments: int) -> Tape:
    if not callable(function):
        raise TypeError(f"{name} must be a function, not {function!r}")
    recorder = _Recorder(n_arguments)
    try:
        result = recorder.explore(_accepting_symbols(function), {})
    except TypeError as error:
        raise TypeError(
            f"{name} cannot be compiled: {error}. It should take {n_arguments} number(s) and use"
            " arithmetic, `if`, and the elementary functions of `math` or NumPy"
        ) from error
    return n_arguments, tuple(recorder.numbering), result.index
