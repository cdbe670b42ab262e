"""The loss of logistic regression."""

from smdrepro.parts.losses.base import MarginLoss
from smdrepro.simd import Pack
from smdrepro.simd.elementary import sigmoid, softplus


class LogisticLoss(MarginLoss):
    """log(1 + exp(−target · prediction)), for targets of ±1."""

    convex = True
    curvature, steepest = 0.25, 1.0

    def value(self, prediction: Pack, target: Pack) -> Pack:
        return softplus(-target * prediction)

    def slope(self, prediction: Pack, target: Pack) -> Pack:
        return -target * sigmoid(-target * prediction)
