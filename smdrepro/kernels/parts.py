"""The base of potentials, losses, links and constraints."""

import inspect
import math
import numbers
from operator import itemgetter
from typing import Any, ClassVar, Self

import numpy as np


class Part(tuple[Any, ...]):
    """A named tuple with inheritance: its class picks the formulas, and its fields are numbers.

    Numba passes such a tuple into a kernel for free, and caches the kernel on disk by class.
    Annotated attributes become fields. A constructor's parameters must be the leading fields.
    """

    _fields: ClassVar[tuple[str, ...]] = ()
    cacheable: ClassVar[bool] = True

    def __init_subclass__(cls) -> None:
        own = [n for n, t in inspect.get_annotations(cls).items() if "ClassVar" not in str(t)]
        for position, name in enumerate(own, len(cls._fields)):
            setattr(cls, name, property(itemgetter(position)))
        cls._fields += tuple(name for name in own if name not in cls._fields)

    def __new__(cls) -> Self:
        return cls._make()

    @classmethod
    def _make(cls, *fields: Any) -> Self:
        return tuple.__new__(cls, fields)

    def _asdict(self) -> dict[str, Any]:
        return dict(zip(self._fields, self, strict=True))

    @property
    def variant(self) -> Any:
        """What decides the part's compiled type."""
        return type(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._make, tuple(self)

    def _parameters(self) -> tuple[Any, ...]:
        return self[: type(self).__new__.__code__.co_argcount - 1]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self._parameters()))})"

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Part) or type(other) is not type(self):
            return False
        return all(map(np.array_equal, self._parameters(), other))

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash((type(self), *(field for field in self if isinstance(field, float))))

    def __bool__(self) -> bool:
        return True


def parameter(
    name: str, value: Any, *, above: float = -math.inf, at_least: float = -math.inf
) -> float:
    """`value` as a float, or an error that names it."""
    if type(value) is float and above < value < math.inf and value >= at_least:
        return value
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, float | numbers.Real):
        raise TypeError(f"{name} must be a real number, not {value!r}")
    number = float(value)
    if not (math.isfinite(number) and number > above and number >= at_least):
        limit = f"greater than {above:g}" if above > at_least else f"at least {at_least:g}"
        raise ValueError(f"{name} must be finite and {limit}, not {value!r}")
    return number
