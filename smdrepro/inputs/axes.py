"""The axis of runs, which many arguments of a batch may have and all must agree on."""

import math
import operator
from typing import Any

import numpy as np

from smdrepro.inputs import checks
from smdrepro.inputs.checks import Array
from smdrepro.parts.base import Part


def is_list_of_parts(value: Any) -> bool:
    if isinstance(value, np.ndarray) and value.dtype != object:
        return False
    return isinstance(value, (list, tuple, np.ndarray)) and any(isinstance(x, Part) for x in value)


def of_run(values: Any, run: int) -> Any:
    """A run's entry, where there is one for each run or one for all."""
    return values[run if len(values) > 1 else 0]


class RunAxis:
    def __init__(self, is_batch: bool) -> None:
        self.is_batch, self.n_runs = is_batch, 1
        self.lengths: dict[str, int] = {}
        self.varied: dict[str, Any] = {}  # The numbers that tell the runs apart.

    def note(self, name: str, length: int) -> None:
        if length == 1 and name != "n_runs":
            return
        if not self.is_batch:
            raise ValueError(f"{name} has an axis of {length} runs: use run_batch for a batch")
        self.lengths[name] = self.n_runs = length
        if len(set(self.lengths.values())) > 1:
            found = ", ".join(f"{name} has {count}" for name, count in self.lengths.items())
            raise ValueError(f"the numbers of runs differ: {found}")

    def numbers(self, name: str, value: Any, remedy: str = "use run_batch for several") -> Array:
        """Shape (1,), or in a batch perhaps (runs,)."""
        if type(value) is float and math.isfinite(value):
            return np.array([value])
        array = checks.finite_floats(name, value)
        if array.ndim > self.is_batch:
            hint = "or one per run" if self.is_batch else remedy
            raise ValueError(f"{name} must be a number ({hint}), not of shape {array.shape}")
        self.note(name, array.size)
        if array.size > 1:
            self.varied[name] = array.copy()
        return array.flatten()

    def vectors(self, name: str, value: Any, length: int, dtype: Any = checks.FLOAT64) -> Array:
        """Shape (1, length), or in a batch perhaps (runs, length)."""
        array = checks.finite_floats(name, value, dtype)
        if array.shape[-1:] != (length,) or array.ndim > 1 + self.is_batch:
            wanted = f"({length},)" + (f" or (runs, {length})" if self.is_batch else "")
            raise ValueError(f"{name} must have shape {wanted} to match X, not {array.shape}")
        array = array.reshape(-1, length)
        self.note(name, len(array))
        return array

    def parts[P: Part](self, name: str, value: Any, kind: type[P], example: str) -> list[P]:
        """One part for all runs, or one for each."""
        if isinstance(value, kind):
            return [value]
        parts = list(value) if is_list_of_parts(value) else [value]
        for part in {type(part): part for part in parts}.values():
            checks.part(name, part, kind, example)
        self.note(name, len(parts))
        for argument, first in parts[0].arguments.items():
            values: list[Any] = [getattr(part, argument, None) for part in parts]
            same = operator.eq if all(type(x) is float for x in values) else np.array_equal
            if not all(same(x, first) for x in values):
                self.varied[argument] = values
        return parts
