"""The loss of online linear optimisation."""

import math

from smdrepro.parts.losses.base import Loss
from smdrepro.simd import Pack, like


class LinearLoss(Loss):
    """The prediction itself: each row of X is a gradient, and the target is ignored."""

    convex = is_linear = True
    curvature, steepest = 0.0, 1.0

    def value(self, prediction: Pack, target: Pack) -> Pack:
        return prediction

    def slope(self, prediction: Pack, target: Pack) -> Pack:
        return like(prediction, 1.0)

    def misfit(self, prediction: Pack, target: Pack) -> Pack:
        return like(prediction, math.inf)
