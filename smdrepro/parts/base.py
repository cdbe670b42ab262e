"""What potentials, losses, links, sets, schedules and streams have in common."""

import functools
import inspect
import math
import numbers
import operator
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self, cast

import numpy as np

from smdrepro.simd.teams import Swept
from smdrepro.simd.trees import Frozen, flatten, node_of, rebuild


def _then_frozen(constructor: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(constructor)
    def construct(part: Part, *arguments: Any, **keywords: Any) -> None:
        constructor(part, *arguments, **keywords)
        if type(part).__init__ is construct:  # And not a subclass's call of it.
            part.derive()
            part.freeze()

    return construct


class Part(Frozen):
    """A value that cannot change, whose methods are formulas on packs or on NumPy arrays.

    The constructor keeps each argument in an attribute of the same name. Attributes that are
    numbers or arrays can differ from call to call, and from run to run, without compiling again.
    """

    formulas: ClassVar[tuple[str, ...]] = ()  # The methods that a new kind of part must have.
    # Facts and shortcuts that hold only for the formulas that they were written beside.
    follow_from_formulas: ClassVar[tuple[str, ...]] = ()
    _family: ClassVar[type]

    def __init_subclass__(cls) -> None:
        if "__init__" in vars(cls):
            cls.__init__ = _then_frozen(cls.__init__)  # type: ignore[method-assign]
        if "formulas" in vars(cls):
            cls._family = cls
        elif any(name in vars(cls) for name in cls.formulas):
            # A subclass that changes a formula does not inherit what followed from the old one.
            owners = [base for base in cls.__mro__ if vars(base).keys() & set(cls.formulas)]
            general = [
                base for base in cls.__mro__ if not any(issubclass(base, x) for x in owners[:-1])
            ]
            for name in set(cls.follow_from_formulas) - set(vars(cls)):
                setattr(cls, name, next(vars(b)[name] for b in general if name in vars(b)))

    @_then_frozen
    def __init__(self) -> None:
        pass

    def derive(self) -> None:
        """Check the new part, and work out what follows from its formulas."""
        for name in self.formulas:
            if getattr(type(self), name) is getattr(self._family, name):
                raise TypeError(
                    f"{type(self).__name__} needs the methods {', '.join(self.formulas)}"
                )

    @property
    def arguments(self) -> dict[str, Any]:
        """What the constructor would make this part from."""
        return {name: getattr(self, name) for name in _argument_names(type(self).__init__)}

    def with_attributes(self, **changed: Any) -> Self:
        return node_of(type(self), vars(self) | changed)

    def general(self) -> Self:
        """The same part and numbers, with no shortcut that depends on their values."""
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(self.arguments.values())

    def __repr__(self) -> str:
        shown = (
            x.tolist() if np.size(x) <= 9 and np.ndim(x) else x for x in self.arguments.values()
        )
        return f"{type(self).__name__}({', '.join(map(repr, shown))})"

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Part) or type(other) is not type(self):
            return False
        pairs = zip(self.arguments.values(), other.arguments.values(), strict=True)
        return all(_are_equal(a, b) for a, b in pairs)

    def __hash__(self) -> int:
        return hash((type(self), *(x for x in self.arguments.values() if isinstance(x, float))))


def _are_equal(a: Any, b: Any) -> bool:
    if isinstance(a, float) and isinstance(b, float):  # An optimiser asks at every step.
        return a == b
    return np.array_equal(a, b) if isinstance(a, np.ndarray) else bool(np.all(a == b))


@functools.cache
def _argument_names(constructor: Any) -> list[str]:
    return list(inspect.signature(constructor).parameters)[1:]


def checked_part[P: Part](name: str, value: Any, kind: type[P], example: str) -> P:
    if isinstance(value, kind):
        return value
    hint = " (call it, with parentheses)" if isinstance(value, type) else ""
    raise TypeError(f"{name} must be an object such as smd.{example}, not {value!r}{hint}")


def swept(name: str, parts: Sequence[Part]) -> Any:
    """One part that stands for all of these, one for each run, in a single compiled kernel."""
    if len(parts) == 1:
        return parts[0]
    structures, leaves = zip(*(part._flat for part in parts), strict=True)
    structure, unlike = structures[0], dict(zip(structures, parts, strict=True))
    if len(unlike) > 1:
        structure = flatten(parts[0].general())[0]
        for other in unlike.values():
            if flatten(other.general())[0] != structure:
                raise ValueError(
                    f"{name} may differ between runs only in its numbers, but has {parts[0]!r} and"
                    f" {other!r}: make a call for each"
                )
    return rebuild(structure, map(_stacked, zip(*leaves, strict=True)))


def _stacked(values: tuple[Any, ...]) -> Any:
    if np.ndim(values[0]) and all(np.array_equal(x, values[0]) for x in values):
        return values[0]
    return Swept(np.array(values, np.float64))


def parameter(
    name: str,
    value: Any,
    *,
    above: float = -math.inf,
    at_least: float = -math.inf,
    below: float = math.inf,
) -> float:
    """`value` as a float, or an error that names it."""
    if type(value) is float and above < value < below and value >= at_least:
        return value
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, float | numbers.Real):
        several = isinstance(value, list | tuple | np.ndarray)
        hint = " (for a sweep, give run_batch a list with a part for each run)" if several else ""
        raise TypeError(f"{name} must be a real number, not {value!r}{hint}")
    number = float(value)
    if not (above < number < below and number >= at_least):
        limit = f"greater than {above:g}" if above > at_least else f"at least {at_least:g}"
        limit += f" and below {below:g}" if below < math.inf else ""
        raise ValueError(f"{name} must be finite and {limit}, not {value!r}")
    return number


def whole_number(name: str, value: Any, at_least: int) -> int:
    """`value` as an int. A whole float such as 1e6 will do."""
    if type(value) is int and at_least <= value < 2**62:
        return value
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if not at_least <= cast(float, value) < 2**62 or value != math.floor(value):
        raise ValueError(f"{name} must be a whole number from {at_least} to 2**62, not {value!r}")
    return operator.index(math.floor(value))


def frozen_array(name: str, value: Any, infinite: bool = False) -> Any:
    """A parameter that is an array, as a float64 copy that cannot be written to."""
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} is ragged: its rows differ in length") from error
    if array.dtype.kind not in "fiu":
        raise TypeError(f"{name} must hold real numbers, not {value!r}")
    if array.size == 0 or np.isnan(array).any() or not (infinite or np.isfinite(array).all()):
        raise ValueError(f"{name} must hold numbers, without NaN" + " or infinity" * (not infinite))
    array = np.array(array, np.float64, order="C")
    array.flags.writeable = False
    return array
