"""The loss of support vector machines."""

from smdrepro.parts.losses.base import MarginLoss
from smdrepro.simd import Pack, maximum, select


class HingeLoss(MarginLoss):
    """max(0, 1 − target · prediction), for targets of ±1, with slope 0 at the kink."""

    convex = True
    steepest = 1.0

    def value(self, prediction: Pack, target: Pack) -> Pack:
        return maximum(1 - target * prediction, 0.0)

    def slope(self, prediction: Pack, target: Pack) -> Pack:
        return select(target * prediction < 1, -target, 0.0)

    def misfit(self, prediction: Pack, target: Pack) -> Pack:
        return self.value(prediction, target)
