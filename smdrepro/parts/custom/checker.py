"""Find the usual slips in a potential or a loss: a wrong derivative, or a wrong inverse."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from smdrepro.parts.base import checked_part, frozen_array
from smdrepro.parts.constraints.base import Array
from smdrepro.parts.losses.base import Loss
from smdrepro.parts.potentials.base import Potential

# Uneven, so that they are unlikely to sit on a kink.
_MAGNITUDES = np.geomspace(0.0213, 4.37, 17)
_BOTH_SIGNS = np.concatenate([-_MAGNITUDES[::-1], _MAGNITUDES])
_EPSILON = np.finfo(float).eps


def points_inside(lowest: float, highest: float) -> Array:
    if np.isfinite(lowest) and np.isfinite(highest):
        return lowest + (highest - lowest) * np.linspace(0.0213, 0.9637, 17)
    if np.isfinite(lowest):
        return lowest + _MAGNITUDES
    return highest - _MAGNITUDES[::-1] if np.isfinite(highest) else _BOTH_SIGNS


def _require(good: Array, problem: str, at: Array, found: Array, expected: Array) -> None:
    if not good.all():
        i = np.argmin(good)
        raise ValueError(
            f"{problem}: at {at[i]:.6g} it gives {found[i]:.9g}, not {expected[i]:.9g}"
        )


def _require_derivative(problem: str, f: Callable[[Array], Array], slope: Array, at: Array) -> None:
    """The slope must lie between the two one-sided differences, which allows for kinks."""
    h = 1e-6 * np.maximum(np.abs(at), 1e-3 * np.abs(at).max())
    left, right = (f(at) - f(at - h)) / h, (f(at + h) - f(at)) / h
    slack = 1e-7 * np.abs(slope) + 64 * _EPSILON * (np.abs(f(at)) + np.abs(f(at)).mean()) / h
    good = (slope >= np.minimum(left, right) - slack) & (slope <= np.maximum(left, right) + slack)
    _require(good, problem, at, slope, (left + right) / 2)


@np.errstate(all="ignore")
def check_potential(psi: Potential, points: ArrayLike | None = None) -> None:
    """Raise ValueError unless, at the points, ψ′ is right and increasing, and is inverted."""
    psi = checked_part("psi", psi, Potential, "QNorm(3)")
    w = points_inside(psi.lowest, psi.highest)
    if points is not None:
        w = np.unique(frozen_array("points", points))
    z = psi.mirror(w)
    if not (finite := np.isfinite(z + psi.value(w))).all():
        raise ValueError(f"value or mirror is not finite at {w[~finite][0]:.6g}: set the domain")
    _require_derivative("mirror is not the derivative of value", psi.value, z, w)
    if np.any(falling := np.diff(z) <= 0):
        raise ValueError(
            f"value is not strictly convex: mirror fails to rise at {w[1:][falling][0]}"
        )
    back = psi.primal(z)
    blur = np.abs(psi.primal(z * (1 + 16 * _EPSILON)) - back)
    good = np.abs(back - w) <= 1e-9 * np.abs(w) + np.nan_to_num(blur)
    _require(good, "inverse does not undo mirror", w, back, w)


@np.errstate(all="ignore")
def check_loss(loss: Loss, targets: ArrayLike = (-1.0, 1.0)) -> None:
    """Raise ValueError unless the slope is the derivative wherever the loss is finite."""
    loss = checked_part("loss", loss, Loss, "SquareLoss()")
    n_checked = 0
    for target in frozen_array("targets", targets).ravel():

        def value(prediction: Array, target: float = target) -> Array:
            return loss.value(prediction, np.full_like(prediction, target))

        at = _BOTH_SIGNS[np.isfinite(value(_BOTH_SIGNS))]
        n_checked += len(at)
        if len(at):
            problem = f"slope is not the derivative of value in the prediction, for target {target}"
            _require_derivative(problem, value, loss.slope(at, np.full_like(at, target)), at)
    if not n_checked:
        raise ValueError(f"value is not finite at any prediction tried, for targets {targets!r}")
