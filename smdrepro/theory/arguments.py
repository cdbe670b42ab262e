"""Argument checks that the theory helpers share."""

from typing import Any

import numpy as np

from smdrepro.inputs import checks
from smdrepro.inputs.checks import Array


def matrix(name: str, value: Any) -> Array:
    array = checks.finite_floats(name, value)
    if array.ndim != 2:
        raise ValueError(f"{name} must have shape (rows, features), not {array.shape}")
    return array


def shaped(name: str, value: Any, *shape: int, batched: bool = False) -> Array:
    """`value` as finite floats of this shape, after any leading axes if it is `batched`."""
    array = checks.finite_floats(name, value)
    if (array.shape[-len(shape) :] if batched else array.shape) != shape:
        leading = ", after any axes of runs" if batched else ""
        raise ValueError(f"{name} must have shape {shape}{leading}, not {array.shape}")
    return array


def step_sizes(name: str, value: Any, n_steps: int) -> Array:
    """One size for each step, from a number or a vector."""
    steps = checks.finite_floats(name, value)
    if steps.shape not in ((), (n_steps,)):
        raise ValueError(f"{name} must be a number or {n_steps} numbers, not shape {steps.shape}")
    if steps.min() < 0:
        raise ValueError(f"{name} must not be negative, but holds {steps.min()}")
    return np.broadcast_to(steps, (n_steps,))
