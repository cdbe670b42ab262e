"""The loss of boosting."""

from smdrepro.parts.losses.base import MarginLoss
from smdrepro.simd import Pack
from smdrepro.simd.elementary import exp


class ExponentialLoss(MarginLoss):
    """exp(−target · prediction), for targets of ±1."""

    convex = True

    def value(self, prediction: Pack, target: Pack) -> Pack:
        return exp(-target * prediction)

    def slope(self, prediction: Pack, target: Pack) -> Pack:
        return -target * self.value(prediction, target)
