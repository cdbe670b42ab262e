"""A step for which the minimax theorem's condition holds, whatever the targets are."""

from typing import Any

import numpy as np

from smdrepro import Box, Link, Loss, NoBoundError, Potential, mirror_map
from smdrepro.inputs.checks import Array
from smdrepro.theory.admissible import largest_step

# The second is for a potential that flattens at zero, such as a power above 2.
_BOXES = ((-2.0, 2.0), (0.25, 2.0))
_HUGE_RESIDUALS = np.array([1e6, 2e6])


def guaranteed_step(
    X: Array, w0: Array, *, potential: Potential, loss: Loss, link: Link | None, targets: Array
) -> tuple[float, tuple[float, float]]:
    """A step for one pass from w0, and a range of weights on which ψ − ηL_i is then convex.

    If that is not so on all of space, the step also keeps the weights in the range. That takes a
    separable potential, a loss with a bounded slope, and a link whose slope is at most 1.

    Raises:
        NoBoundError: No such step is known.
    """
    method: dict[str, Any] = {"potential": potential, "loss": loss, "link": link}
    try:
        return largest_step(X, targets=targets, **method), _BOXES[0]
    except NoBoundError:
        steepest, farther_out = loss.slope(_HUGE_RESIDUALS, np.zeros(2))
        if farther_out > steepest:
            raise
    for low, high in _BOXES:
        try:
            step = largest_step(X, targets=targets, within=Box(low, high), **method)
        except NoBoundError:
            continue
        dual = mirror_map(potential, w0)
        room = mirror_map(potential, np.full_like(w0, high)) - dual
        if low > potential.lowest:
            room = np.minimum(room, dual - mirror_map(potential, np.full_like(w0, low)))
        staying = (room / (steepest * np.abs(X).sum(axis=0))).min()
        return min(step, float(staying)), (max(low, potential.lowest), high)
    raise NoBoundError(f"no step is known to suit {potential!r} with {loss!r}")
