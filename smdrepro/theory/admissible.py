"""The theorems' condition on the step: ψ − ηL_i must be convex for every sample."""

import numpy as np
from numpy.typing import ArrayLike

from smdrepro import (
    Constraint,
    Euclidean,
    IdentityLink,
    Link,
    Loss,
    Potential,
    SquareLoss,
    strong_convexity,
)
from smdrepro.errors import NoBoundError
from smdrepro.inputs import checks
from smdrepro.inputs.checks import Array
from smdrepro.maps import bregman
from smdrepro.theory import arguments
from smdrepro.theory.models import Model, evaluate

# Every link is straight or flat, to rounding, beyond this range of activations.
_ACTIVATIONS = np.sinh(np.linspace(-4.4, 4.4, 4001))
_GRID_MARGIN = 1.001  # Secants on that grid fall short of the peak curvature, by far less.


def _largest_curvature(loss: Loss, link: Link, targets: ArrayLike | None) -> float:
    """Of a ↦ ℓ(g(a), y)."""
    if loss.curvature == np.inf:
        raise NoBoundError(f"loss {loss!r} has no known bound on its curvature")
    if link.is_identity:
        return loss.curvature
    if targets is None:
        raise ValueError("targets is needed with a link, because the curvature depends on y")
    values, slopes = link.value(_ACTIVATIONS), link.slope(_ACTIVATIONS)
    return _GRID_MARGIN * max(
        float((np.diff(loss.slope(values, y) * slopes) / np.diff(_ACTIVATIONS)).max())
        for y in np.unique(checks.finite_floats("targets", targets))
    )


def largest_step(
    X: ArrayLike,
    *,
    potential: Potential = Euclidean(),
    loss: Loss = SquareLoss(),
    link: Link | None = None,
    targets: ArrayLike | None = None,
    within: Constraint | None = None,
) -> float:
    """η = λ / (c max_i ‖x_i‖²_*), up to which every ψ − ηL_i is convex on the set `within`.

    Here ψ is λ-strongly convex on the set, in a norm whose dual is ‖·‖_*, and c is the largest
    curvature of the loss in xᵀw. For SGD this is 1 / max ‖x_i‖², and no larger step will do.
    In general it is sufficient, and `step_limits` gives upper bounds.

    Args:
        targets: The values of y. With a link, c is found on a grid for each, and raised by 0.1%.
        within: A convex set that holds the iterates. Defaults to all of space.

    Raises:
        NoBoundError: ψ is not strongly convex on the set, or the loss's curvature is unbounded.

    >>> largest_step([[1, 0], [0, 2]])
    0.25
    """
    X, psi = arguments.matrix("X", X), checks.potential(potential, "potential")
    loss = checks.part("loss", loss, Loss, "SquareLoss()")
    link = IdentityLink() if link is None else checks.part("link", link, Link, "TanhLink()")
    if within is not None:
        checks.part("within", within, Constraint, "Box(-1, 1)")
    try:
        convexity = strong_convexity(psi, within, X.shape[1])
    except NoBoundError:
        place = "everywhere" if within is None else f"on {within!r}"
        raise NoBoundError(
            f"potential {psi!r} is not strongly convex {place}, so no step is guaranteed: choose"
            " a smaller set as within"
        ) from None
    longest = np.linalg.norm(X, convexity.dual_norm, axis=1).max()
    curvature = _largest_curvature(loss, link, targets) * longest**2
    return float(convexity.modulus / curvature) if curvature > 0 else np.inf


def step_limits(
    X: ArrayLike,
    y: ArrayLike,
    w: ArrayLike,
    v: ArrayLike,
    *,
    potential: Potential = Euclidean(),
    loss: Loss = SquareLoss(),
    model: Model = None,
) -> Array:
    """min_i D_ψ(w, v) / D_{L_i}(w, v) for each pair of points, which are the rows of w and v.

    A convex function has no negative divergence, so a step above this makes some ψ − ηL_i
    non-convex between w and v. It is infinite where no L_i curves upwards.
    """
    X, w = arguments.matrix("X", X), arguments.matrix("w", w)
    y, v = arguments.shaped("y", y, len(X)), arguments.shaped("v", v, *w.shape)
    loss = checks.part("loss", loss, Loss, "SquareLoss()")
    at_w, (at_v, gradients) = evaluate(model, X, w[:, None])[0], evaluate(model, X, v[:, None])
    tangent = loss.slope(at_v, y) * np.einsum("bij,bj->bi", gradients, w - v)
    bend = (loss.value(at_w, y) - loss.value(at_v, y) - tangent).max(axis=1)
    divergence = bregman(checks.potential(potential, "potential"), w, v)
    return np.divide(divergence, bend, out=np.full(len(w), np.inf), where=bend > 0)
