"""What every loss has."""

import math
from typing import Any

from smdrepro.parts.base import Part
from smdrepro.simd import Pack, maximum, select
from smdrepro.simd.elementary import exp
from smdrepro.simd.floats import sqrt
from smdrepro.simd.ufuncs import FUNCTIONS


class Loss(Part):
    """A loss of one prediction. A new one needs `value` and `slope`.

    The defaults of the rest claim nothing, so they are safe for any loss.
    """

    formulas = ("value", "slope")
    follow_from_formulas = (
        *("convex", "is_linear", "is_quadratic", "is_symmetric", "curvature", "steepest"),
        *("misfit", "gaussian_mean"),
    )

    convex: bool | None = None  # None if it is not known.
    is_linear = False  # Whether it is the prediction itself.
    is_quadratic = False  # Whether it is ½(prediction − target)².
    is_symmetric = False  # Whether it depends only on |prediction − target|.
    needs_signs = False  # Whether each target must be −1 or +1.
    curvature = math.inf  # A bound on the second derivative.
    steepest = math.inf  # A bound on |slope|.
    # (mean, variance) ↦ the mean loss for a normal prediction − target, if it has a closed form.
    gaussian_mean: Any = None

    def value(self, prediction: Pack, target: Pack) -> Pack:
        raise NotImplementedError

    def slope(self, prediction: Pack, target: Pack) -> Pack:
        """The derivative of `value` in the prediction."""
        raise NotImplementedError

    def misfit(self, prediction: Pack, target: Pack) -> Pack:
        """What `tol` bounds. The slope alone will not do, as it may be small far from a fit."""
        excess = self.value(prediction, target) - self.value(target, target)
        return maximum(abs(self.slope(prediction, target)), excess)


class ResidualLoss(Loss):
    """A loss that rises with |prediction − target|."""

    is_symmetric = True

    def misfit(self, prediction: Pack, target: Pack) -> Pack:
        return abs(prediction - target)


class MarginLoss(Loss):
    """A loss that falls with target · prediction."""

    needs_signs = True

    def misfit(self, prediction: Pack, target: Pack) -> Pack:
        return exp(-target * prediction)  # The odds against the target.


def normal_tail(mean: Pack, variance: Pack) -> tuple[Pack, Pack]:
    """E max(r, 0) and E max(r, 0)² for a normal r."""
    spread = sqrt(variance)
    ratio = select(mean == 0, 0.0, mean / spread)
    chance = 0.5 * FUNCTIONS["erfc"](-ratio / math.sqrt(2))
    density = spread * exp(-0.5 * ratio * ratio) / math.sqrt(2 * math.pi)
    return mean * chance + density, (mean * mean + variance) * chance + mean * density
