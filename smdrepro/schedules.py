"""Step-size schedules: the step at t = 1, 2, … is `step` times the schedule's multiplier."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from smdrepro import checks
from smdrepro.checks import Array
from smdrepro.kernels.parts import parameter


@dataclass(frozen=True)
class PowerDecay:
    """η_t = step / t**power."""

    power: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "power", parameter("power", self.power, at_least=0))


Schedule: TypeAlias = PowerDecay | Array | None


def checked_schedule(value: Any, n_steps: int = 0) -> Schedule:
    if value is None or isinstance(value, PowerDecay):
        return value
    if callable(value):
        raise TypeError(f"schedule must be PowerDecay(power) or an array, not {value!r}")
    array = checks.finite_floats("schedule", value)
    if array.ndim != 1 or array.min() < 0:
        raise ValueError("schedule must be PowerDecay(power) or a vector of multipliers ≥ 0")
    if len(array) < n_steps:
        raise ValueError(f"schedule has {len(array)} multipliers for {n_steps} steps")
    return array


def multipliers(schedule: Schedule, done: int, count: int) -> Array:
    """The multipliers of the `count` steps after the first `done`. Empty for a constant step."""
    if schedule is None:
        return np.empty(0)
    if not isinstance(schedule, PowerDecay):
        return schedule[done : done + count]
    t = np.arange(done + 1, done + count + 1, dtype=np.float64)
    # `**` has quick paths for the powers ½ and 1, but not for their negatives.
    with np.errstate(over="ignore"):
        return np.reciprocal(t**schedule.power, out=t)


def multiplier(schedule: Schedule, t: int) -> float:
    """The multiplier of step t alone."""
    if schedule is None:
        return 1.0
    if isinstance(schedule, PowerDecay):
        return t**-schedule.power
    if t > len(schedule):
        raise ValueError(f"schedule has only {len(schedule)} multipliers, and all are used")
    return float(schedule[t - 1])
