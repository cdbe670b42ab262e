"""The shape of the total loss: whether it is convex, has kinks, and has a minimum."""

from enum import Enum, auto
from functools import partial

import numpy as np
from scipy import optimize, sparse

from smdrepro.hindsight.problem import Problem
from smdrepro.parts.constraints.base import Array

_POWERS = 2.0 ** np.arange(-30, 40, 0.5)
_OFFSETS = np.r_[-_POWERS, _POWERS, np.linspace(-8, 8, 161)]  # In units of a typical prediction.
_TARGETS_AT_ONCE = 1000
_FADED = 1e-7  # A slope this far below its size at the target no longer holds the point in place.
_SECONDS_TO_FIND_A_RAY = 5


def is_convex(problem: Problem) -> bool:
    """For a loss that does not say, whether its slope rises around each target in the data."""
    if problem.loss.convex is not None:
        return problem.loss.convex
    offsets, targets = np.unique([problem.typical * _OFFSETS, _OFFSETS]), np.unique(problem.y)
    for some in np.array_split(targets, -(-len(targets) // _TARGETS_AT_ONCE)):
        predictions, y = (some[:, None] + offsets).ravel(), some.repeat(len(offsets))
        slopes = problem.loss.slope(predictions, y).reshape(len(some), -1)
        highest_so_far = np.fmax.accumulate(slopes, axis=1)
        if (slopes < highest_so_far - 1e-6 * abs(highest_so_far)).any():
            return False
    return True


class Kinks(Enum):
    AT_THE_TARGETS = auto()  # The loss is straight on either side.
    ELSEWHERE = auto()


def find_kinks(problem: Problem) -> Kinks | None:
    """Only the solver relies on this, so a kink that is missed can at worst cause a refusal."""
    if np.isfinite(problem.loss.curvature):
        return None
    beside = (problem.slopes_beside_targets(side * 1e-12) for side in (-1, 1))
    if all(map(np.array_equal, problem.far_slopes, beside, strict=True)):
        return Kinks.AT_THE_TARGETS
    # Close in on the steepest rise of the slope in each cell of a grid. Only a jump outlasts that.
    grid = np.unique(problem.typical * _OFFSETS[abs(_OFFSETS) > 1e-4])
    targets = np.quantile(problem.y, [0, 0.5, 1], method="nearest")
    low, high = ((targets[:, None] + ends).ravel() for ends in (grid[:-1], grid[1:]))
    slope = partial(_slopes, problem, targets.repeat(len(grid) - 1))
    rise = slope(high) - slope(low)
    for _ in range(20):
        middle = (low + high) / 2
        is_left = 2 * slope(middle) > slope(low) + slope(high)
        low, high = np.where(is_left, low, middle), np.where(is_left, middle, high)
    return Kinks.ELSEWHERE if (slope(high) - slope(low) > 0.01 * rise).any() else None


def _slopes(problem: Problem, targets: Array, predictions: Array) -> Array:
    return problem.loss.slope(predictions, targets)


def falls_for_ever(problem: Problem, u: Array) -> bool:
    """Whether the set has a ray on which no row's loss rises and some row's keeps falling.

    `u` is where the solver ended. It has followed any such ray until those rows' slopes faded.
    """
    far_left, far_right = problem.far_slopes
    side = (far_right <= 0) * 1.0 - (far_left >= 0)
    beyond = np.where(side > 0, *(problem.slopes_beside_targets(offset) for offset in (50, -50)))
    falling = side * (side * beyond < 0)
    rays = -1.0 * np.isinf(problem.low), 1.0 * np.isinf(problem.high)
    if not (falling.any() and np.any(rays)):
        return False
    if _is_ray(problem, u - problem.start) and (side * (problem.X @ (u - problem.start)) > 0).all():
        return True
    faded = abs(problem.slopes(problem.X @ u)) <= _FADED * abs(problem.slopes_beside_targets(0))
    faded = (faded | (problem.slopes(problem.y) == 0)) & (side != 0)
    if not falling[faded].any():
        return False

    # HiGHS drops small entries, so give it columns and rows of one size.
    columns = problem.magnitudes.T @ problem.weights
    units = 1 / np.where(columns > 0, columns, 1)
    sizes = problem.magnitudes @ units
    rows = sparse.diags_array(1 / np.where(sizes > 0, sizes, 1)) @ problem.X
    rows = rows @ sparse.diags_array(units)
    held = rows[~faded] if sparse.issparse(rows) else np.linalg.qr(rows[~faded], mode="r")
    outward = sparse.diags_array(side[faded]) @ rows[faded]
    found = optimize.milp(
        -abs(falling[faded]) @ outward,
        bounds=rays,
        constraints=[(held, 0, 0), (outward, 0, np.inf)],
        options={"time_limit": _SECONDS_TO_FIND_A_RAY},
    )
    return found.success and found.fun < -1e-6 and _is_ray(problem, found.x * units)


def _is_ray(problem: Problem, direction: Array) -> bool:
    far = problem.start + 1e9 * direction
    return bool(abs(problem.feasible(far) - far).max() <= 1e-6 * abs(far).max())
